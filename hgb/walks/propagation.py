"""Averaging features and labels along chains of node types."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from scipy import sparse

from hgb.core.errors import HGBError
from hgb.core.graph import Array, Graph, Relation
from hgb.core.pairs import distinct_edges
from hgb.walks.diagonal import product_diagonal
from hgb.walks.metapaths import MetaPath
from hgb.walks.relations import Edited, adjacency, schema_edges

MOST_PATHS = 128
GRID = 2.0**-32
OFF_THE_TIES = (
    0.5 + 1e-2 / np.pi
)  # sums of float32 numbers often lie just halfway, where an error would decide


def by_type_pair(graph: Graph, skipped: Collection[str], loops: bool) -> Graph:
    """One relation for each ordered pair of types that any edge joins, in either direction."""
    whole: Mapping[Relation, Array] = {}
    if isinstance(graph, Edited):
        whole = by_type_pair(Graph(graph.num_nodes, schema_edges(graph), {}), skipped, loops).edges
        graph = replace(graph, original=whole)
    parts: dict[Relation, list[Array]] = {relation: [np.zeros((2, 0), np.int64)] for relation in whole}
    for (head, _, tail), pairs in graph.edges.items():
        if pairs.size and head not in skipped and tail not in skipped:
            parts.setdefault(Relation(head, "to", tail), []).append(pairs)
            parts.setdefault(Relation(tail, "to", head), []).append(pairs[::-1])
    places, edges = {name: at for at, name in enumerate(graph.num_nodes)}, {}
    for relation in sorted(parts, key=lambda each: (places[each.head], places[each.tail])):
        if loops and relation.head == relation.tail:
            parts[relation].append(np.tile(np.arange(graph.num_nodes[relation.head]), (2, 1)))
        edges[relation] = distinct_edges(np.hstack(parts[relation], dtype=np.int64))
    return replace(graph, edges=edges)


def all_paths(graph: Graph, start: str, hops: int, end: str | None = None) -> list[MetaPath]:
    """Every path of 1 to `hops` steps from a node type, or those of them that stop at `end`."""
    found: list[MetaPath] = []
    level: list[MetaPath] = [()]
    for hop in range(1, hops + 1):
        level = [
            (*path, r) for path in level for r in graph.edges if r.head == (path[-1].tail if path else start)
        ]
        found += [path for path in level if end in (None, path[-1].tail)]
        if len(found) > MOST_PATHS or len(level) > MOST_PATHS**2:
            raise HGBError(
                f"{hop} hops from {start} give over {MOST_PATHS} meta-paths. "
                "Use fewer hops, or skip some types."
            )
    return found


def mean_steps(graph: Graph) -> dict[Relation, sparse.csr_array]:
    """For each relation, the matrix that gives a head the mean of its tails."""
    steps = {relation: adjacency(graph, relation).astype(np.float32) for relation in graph.edges}
    for step in steps.values():
        degrees = np.diff(step.indptr)
        step.data /= np.repeat(degrees, degrees)
    return steps


def others_labels(steps: Sequence[sparse.csr_array], nodes: Array, labels: Array) -> Array:
    """The product of `steps` without its diagonal, times the `labels` of `nodes`.

    Subtracting a node's own share leaves a rounding error that would give its label away. So the sums are
    taken in float64, and then rounded to a grid that is a million times coarser than that error.
    """
    steps = [step.astype(np.float64) for step in steps]
    chain = [steps[0][nodes], *steps[1:]]  # only the labelled nodes' own shares matter
    chain[-1] = chain[-1][:, nodes]
    own = np.zeros((steps[0].shape[0], labels.shape[1]))
    np.add.at(own, nodes, labels)
    total = reduce(lambda x, step: step @ x, reversed(steps), own)
    total[nodes] -= product_diagonal(chain)[:, None] * own[nodes]
    return (np.floor(total / GRID + OFF_THE_TIES) * GRID).astype(np.float32)


def others_labels_bytes(graph: Graph, length: int, columns: int) -> int:
    """About the most that `others_labels` takes for a path of this length."""
    edges = max((each.shape[1] for each in graph.edges.values()), default=0)
    nodes = max(graph.num_nodes.values())
    return 8 * (length * 8 * (edges + nodes) + 4 * nodes * columns) if length else 0

"""Averaging features and labels along chains of node types."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from hgb.core.chunks import chunks
from hgb.core.errors import HGBError
from hgb.core.graph import Array, Graph, Relation
from hgb.walks.metapaths import MetaPath
from hgb.walks.relations import Edited, adjacency, schema_edges

MOST_PATHS = 128


def by_type_pair(graph: Graph, skipped: Collection[str], loops: bool) -> Graph:
    """One relation for each ordered pair of types that any edge joins, in either direction."""
    undirected, edges = graph.undirected(), {}
    whole: Mapping[Relation, Array] = {}
    if isinstance(graph, Edited):
        whole = by_type_pair(Graph(graph.num_nodes, schema_edges(graph), {}), skipped, loops).edges
        graph = replace(graph, original=whole)
    kept = [each for each in graph.num_nodes if each not in skipped]
    for head in kept:
        rows = undirected[graph.nodes_of(head)]
        for tail in kept:
            joined = rows[:, graph.nodes_of(tail)]
            if joined.nnz or Relation(head, "to", tail) in whole:
                if loops and head == tail:
                    joined = joined + sparse.eye_array(joined.shape[0], dtype=bool)
                edges[Relation(head, "to", tail)] = np.stack(joined.nonzero()).astype(np.int64)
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
    from sklearn.preprocessing import normalize  # slow to import

    return {
        relation: normalize(adjacency(graph, relation).astype(np.float32), "l1") for relation in graph.edges
    }


def others_labels(steps: Sequence[sparse.csr_array], nodes: Array, labels: Array) -> Array:
    """The product of `steps` without its diagonal, times the `labels` of `nodes`.

    A node's own entry is set to zero before any label is read. Subtracting it afterwards would leave
    a rounding error that gives the label away.
    """
    total = np.zeros((steps[0].shape[0], labels.shape[1]), np.float32)
    for part in chunks(np.full(len(nodes), max(step.shape[0] for step in steps))):
        columns = steps[-1][:, nodes[part]].toarray()
        for step in reversed(steps[:-1]):
            columns = step @ columns
        columns[nodes[part], np.arange(columns.shape[1])] = 0
        total += columns @ labels[part]
    return total

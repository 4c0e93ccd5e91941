"""From a graph's relations to the block that layers pass messages over."""

from dataclasses import replace

import numpy as np

from hgb.core.graph import Graph
from hgb.ops import Block
from hgb.walks.relations import adjacency


def merged_edges(graph: Graph, parallel: bool = False) -> Block:
    """HGB's graph: each stored edge, its reverse and a self loop per node, under 2R + 1 edge types.

    Each ordered pair of nodes keeps one edge. The last relation k that stores the pair gives it type k;
    failing that a self loop has type R; failing that the first relation k that stores its reverse gives
    R + 1 + k. With `parallel`, the pair keeps an edge for each relation of the first rule that applies.
    """
    count, total = len(graph.edges), graph.total_nodes
    stored = [graph.global_edges(relation) for relation in graph.edges]
    loops = np.arange(total)
    by_priority = [
        *((*stored[k], k) for k in reversed(range(count))),
        (loops, loops, count),
        *((tails, heads, count + 1 + k) for k, (heads, tails) in enumerate(stored)),
    ]
    pairs = np.concatenate([destinations * total + sources for sources, destinations, _ in by_priority])
    types = np.concatenate([np.full(len(sources), kind) for sources, _, kind in by_priority])
    _, kept, pair_of_edge = np.unique(pairs, return_index=True, return_inverse=True)
    if parallel:
        rule = np.sign(types - count)
        eligible = np.flatnonzero(rule == rule[kept][pair_of_edge])
        kept = eligible[
            np.unique(pair_of_edge[eligible] * (2 * count + 1) + types[eligible], return_index=True)[1]
        ]
    destinations, sources = np.divmod(pairs[kept], total)
    return Block.from_edges(sources, destinations, types[kept], (total, total, 2 * count + 1))


def typed_edges(graph: Graph) -> Block:
    """Each relation's edges from head to tail, typed by the relation's position, without self loops added."""
    columns = [np.zeros((3, 0), np.int64)]
    for kind, relation in enumerate(graph.edges):
        heads, tails = np.stack(adjacency(graph, relation).nonzero()).astype(np.int64)
        first_head, first_tail = graph.offsets[relation.head], graph.offsets[relation.tail]
        columns.append(np.stack([heads + first_head, tails + first_tail, np.full_like(heads, kind)]))
    sources, destinations, types = np.concatenate(columns, axis=1)
    return Block.from_edges(
        sources, destinations, types, (graph.total_nodes, graph.total_nodes, len(graph.edges))
    )


def with_self_loops(edges: Block) -> Block:
    """Add a loop to every node, under a new last type."""
    count, loops = edges.num_sources, np.arange(edges.num_sources)
    return Block.from_edges(
        np.concatenate([edges.sources, loops]),
        np.concatenate([edges.destinations, loops]),
        np.concatenate([edges.types, np.full(count, edges.num_types)]),
        (count, count, edges.num_types + 1),
    )


def symmetrically_normalised(edges: Block) -> Block:
    """Weigh each edge by 1 / sqrt(source's degree * destination's degree). Every edge must have a reverse."""
    degrees = edges.in_degrees
    return replace(edges, weights=(degrees[edges.sources] * degrees[edges.destinations]) ** -0.5)

"""From a graph's relations to the block that layers pass messages over."""

from dataclasses import replace

import numpy as np

from hgb.core.errors import HGBError
from hgb.core.graph import Array, Graph
from hgb.core.timeline import ALWAYS
from hgb.nn.memory import INDEX, STORED_EDGE, reserve
from hgb.ops.block import NODE_INDEX, Block
from hgb.walks.relations import adjacency, two_way


def merged_edges(graph: Graph, parallel: bool = False) -> Block:
    """HGB's graph: each stored edge, its reverse and a self loop per node, under 2R + 1 edge types.

    Each ordered pair of nodes keeps one edge. The last relation k that stores the pair gives it type k;
    failing that a self loop has type R; failing that the first relation k that stores its reverse gives
    R + 1 + k. With `parallel`, the pair keeps an edge for each relation of the first rule that applies.
    On a graph with a timeline every edge is kept, with its time. So is every edge of an `independent`
    relation, and its reverse, since a pair must look the same whether its link is hidden or held out.

    Args:
        graph: A graph with R relations.
        parallel: Whether a pair of nodes may keep several edges.

    Returns:
        A block from all nodes to all nodes, by global id.
    """
    count, total = len(graph.edges), graph.total_nodes
    if graph.timeline:
        both = with_self_loops(with_inverses(typed_edges(graph)))
        return replace(both, types=np.r_[:count, count + 1 : 2 * count + 1, count][both.types])
    if graph.independent:
        return _with_independent_edges(graph, parallel)
    kinds, relations = 2 * count + 1, list(graph.edges)
    if total * total * kinds >= 2**63:
        raise HGBError(f"{total:,} nodes in {count:,} relations are too many to number their pairs.")
    edges = 2 * _count_edges(graph) + total
    reserve(STORED_EDGE * edges, 3 * INDEX * edges)
    by_priority = np.array([*reversed(range(count)), *range(count, kinds)], NODE_INDEX)

    def keys_of(priority: int, kind: int) -> Array:
        if kind == count:
            sources = destinations = np.arange(total)
        elif kind < count:
            sources, destinations = graph.global_edges(relations[kind])
        else:
            destinations, sources = graph.global_edges(relations[kind - count - 1])
        return (destinations * total + sources) * kinds + priority

    # One number per edge sorts in place, in a fraction of the time and memory that an argsort takes.
    keys = np.concatenate([keys_of(*each) for each in enumerate(by_priority.tolist())])
    keys.sort()
    types, kept = by_priority[keys % kinds], _differs(keys)
    pairs = np.floor_divide(keys, kinds, out=keys)
    first = _differs(pairs)
    rule = np.sign(types.astype(np.int32) - count) if parallel else None
    kept &= first if rule is None else rule == rule[first][np.cumsum(first) - 1]
    pairs = pairs[kept]
    return Block(
        np.searchsorted(pairs, np.arange(total + 1) * total), pairs % total, types[kept], total, kinds
    )


def _with_independent_edges(graph: Graph, parallel: bool) -> Block:
    def part(independent: bool) -> Graph:
        edges = {
            r: e if (r in graph.independent) == independent else e[:, :0] for r, e in graph.edges.items()
        }
        return replace(graph, edges=edges, independent=graph.independent if independent else frozenset())

    merged, apart = merged_edges(part(False), parallel), with_inverses(typed_edges(part(True)))
    kinds = np.delete(np.arange(merged.num_types), len(graph.edges))  # all but the self loops'
    both = Block.from_edges(
        np.concatenate([merged.sources, apart.sources]),
        np.concatenate([merged.destinations, apart.destinations]),
        np.concatenate([merged.types, kinds[apart.types]]),
        (merged.num_sources, merged.num_sources, merged.num_types),
    )
    return replace(both, lasting=tuple(kinds[list(apart.lasting)].tolist()))


def _count_edges(graph: Graph) -> int:
    return sum(each.shape[1] for each in graph.edges.values())


def _differs(values: Array) -> Array:
    """Which values differ from the one before."""
    return np.concatenate([[True], values[1:] != values[:-1]])


def typed_edges(graph: Graph) -> Block:
    """Each relation's edges from head to tail, typed by the relation's position, without self loops added.

    Args:
        graph: The graph. Pass `with_reverse_relations(graph)` for messages in both directions.

    Returns:
        A block from all nodes to all nodes, by global id.
    """
    edges = _count_edges(graph)
    reserve(STORED_EDGE * edges, 10 * INDEX * edges)  # three columns twice, and a sort
    columns, times = [np.zeros((3, 0), np.int64)], None
    if graph.timeline:
        times = np.concatenate([np.zeros(0), *map(graph.edge_times, graph.edges)])
    for kind, relation in enumerate(graph.edges):
        pairs = graph.edges[relation] if graph.timeline else adjacency(graph, relation).nonzero()
        heads, tails = np.asarray(pairs, np.int64)
        first_head, first_tail = graph.offsets[relation.head], graph.offsets[relation.tail]
        columns.append(np.stack([heads + first_head, tails + first_tail, np.full_like(heads, kind)]))
    sources, destinations, types = np.concatenate(columns, axis=1)
    block = Block.from_edges(
        sources, destinations, types, (graph.total_nodes, graph.total_nodes, len(graph.edges)), times
    )
    return replace(block, lasting=tuple(k for k, each in enumerate(graph.edges) if each in graph.independent))


def with_reverse_relations(graph: Graph) -> Graph:
    """The graph with a reverse for each relation that it does not store one for.

    Args:
        graph: The graph, which stays as it is.
    """
    return two_way(graph).graph


def with_inverses(edges: Block) -> Block:
    """Add each edge's reverse, under a type of its own, which doubles the number of types.

    Args:
        edges: A block from all nodes to all nodes.
    """
    count = edges.num_sources
    both = Block.from_edges(
        np.concatenate([edges.sources, edges.destinations]),
        np.concatenate([edges.destinations, edges.sources]),
        np.concatenate([edges.types, edges.types + edges.num_types]),
        (count, count, 2 * edges.num_types),
        None if edges.times is None else np.tile(edges.times, 2),
    )
    return replace(both, lasting=(*edges.lasting, *(each + edges.num_types for each in edges.lasting)))


def with_self_loops(edges: Block) -> Block:
    """Add a loop to every node, under a new last type.

    Args:
        edges: A block from all nodes to all nodes.
    """
    count, loops = edges.num_sources, np.arange(edges.num_sources)
    looped = Block.from_edges(
        np.concatenate([edges.sources, loops]),
        np.concatenate([edges.destinations, loops]),
        np.concatenate([edges.types, np.full(count, edges.num_types)]),
        (count, count, edges.num_types + 1),
        None if edges.times is None else np.append(edges.times, np.full(count, ALWAYS)),
    )
    return replace(looped, lasting=edges.lasting)


def symmetrically_normalised(edges: Block) -> Block:
    r"""Weigh each edge by $1 / \sqrt{d_i d_j}$, as GCN does. Every edge must have a reverse.

    Args:
        edges: A block from all nodes to all nodes.
    """
    degrees = edges.in_degrees
    weights = (degrees[edges.sources] * degrees[edges.destinations]) ** -0.5
    return replace(edges, weights=weights, by_degrees=True)

"""Sparse questions about a graph's edges, and the edge counts of a card."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from hgb.core.chunks import chunks
from hgb.core.graph import Array, Graph, Relation
from hgb.core.pairs import pair_keys, unordered_keys


def neighbours(graph: Graph) -> sparse.csr_array:
    """The undirected adjacency by global id, without self loops."""
    upper = sparse.triu(graph.undirected(), k=1)
    return sparse.csr_array(upper + upper.T)


def stored_keys(graph: Graph) -> dict[Relation, Array]:
    return {relation: pair_keys(graph, *graph.global_edges(relation)) for relation in graph.edges}


def joined_pairs(graph: Graph, independent: Collection[Relation]) -> sparse.csr_array:
    """The undirected adjacency of all relations but the `independent` ones."""
    return replace(
        graph, edges={r: each for r, each in graph.edges.items() if r not in independent}
    ).undirected()


def independent_ids(graph: Graph, independent: Collection[Relation]) -> list[int]:
    """What those relations add to a task's identity: nothing, if there are none."""
    return [-1 - position for position, relation in enumerate(graph.edges) if relation in independent]


def without_links(graph: Graph, links: Mapping[Relation, Array], independent: Collection[Relation]) -> Graph:
    """The graph with no edge between the two nodes of a link, either way, but in `independent` relations."""
    keys = np.unique(np.concatenate([unordered_keys(graph, *each) for each in links.items()]))
    keys, ends = np.append(keys, graph.total_nodes**2), {frozenset(each[::2]) for each in links}
    edges = dict(graph.edges)
    for relation in (
        each for each in graph.edges if frozenset(each[::2]) in ends and each not in independent
    ):
        own = unordered_keys(graph, relation, edges[relation])
        # The last key lies past every pair. np.isin would sort all the keys again for each relation.
        edges[relation] = edges[relation][:, keys[np.searchsorted(keys, own)] != own]
    return replace(graph, edges=edges)


def count_repeats(keys: Array) -> int:
    return len(keys) - len(np.unique(keys))


def share_a_neighbour(adjacency: sparse.csr_array, heads: Array, tails: Array) -> Array:
    """Each pair is searched from its end with fewer neighbours, so a hub costs no more than its partner."""
    degrees = np.diff(adjacency.indptr)
    few, many = np.where(degrees[heads] <= degrees[tails], [heads, tails], [tails, heads])
    shared = np.zeros(len(heads), bool)
    nodes = adjacency.shape[0]
    rows, columns = adjacency.nonzero()
    # The last key lies past every pair, so each search lands on an entry.
    keys = np.append(np.sort(rows.astype(np.int64) * nodes + columns), nodes**2)
    for pairs in chunks(degrees[few]):
        row, middle = adjacency[few[pairs]].nonzero()
        wanted = many[pairs][row] * nodes + middle
        shared[pairs.start + row[keys[np.searchsorted(keys, wanted)] == wanted]] = True
    return shared


def edge_counts(graph: Graph, independent: Collection[Relation] = ()) -> tuple[list[dict[str, Any]], int]:
    """Each relation's part in the graph that HGB's models see, and the number of self loops added to it.

    An ordered pair keeps one edge: that of the last relation to store it, else a self loop, else the
    reverse from the first relation to store it the other way round. Every edge of an `independent`
    relation stays, and so does its reverse.
    """
    apart = {relation: graph.edges[relation].shape[1] for relation in independent}
    graph = replace(graph, edges={r: each[:, :0] if r in apart else each for r, each in graph.edges.items()})
    stored, nodes = stored_keys(graph), np.arange(graph.total_nodes)
    by_priority = [
        *reversed(stored.values()),
        pair_keys(graph, nodes, nodes),
        *(pair_keys(graph, *graph.global_edges(relation)[::-1]) for relation in stored),
    ]
    owners = np.repeat(np.arange(len(by_priority)), [len(keys) for keys in by_priority])
    firsts = np.unique(np.concatenate(by_priority), return_index=True)[1]
    kept = np.bincount(owners[firsts], minlength=len(by_priority)).tolist()
    loops = len(stored)
    rows = [
        {
            "relation": str(relation),
            "stored": apart.get(relation, len(keys)),
            "merged_away": len(keys) - kept[loops - 1 - k],
            "added_reverse": apart.get(relation, kept[loops + 1 + k]),
        }
        for k, (relation, keys) in enumerate(stored.items())
    ]
    return rows, kept[loops]

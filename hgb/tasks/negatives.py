"""Unlinked pairs: HGB's 2-hop negatives, which share a neighbour, and uniform ones."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from hgb.core.errors import HGBError
from hgb.core.graph import Array, Graph, Relation
from hgb.walks.random_walks import random_edges


class Negatives(NamedTuple):
    pairs: Array  # [2, pairs], by ids within the relation's types
    uniform: int  # how many of them are not 2-hop pairs

    @property
    def kind(self) -> str:
        return {0: "two_hop", self.pairs.shape[1]: "uniform"}.get(self.uniform, "partly_uniform")


def draw_negatives(
    graph: Graph,
    relation: Relation,
    heads: Array,
    random: np.random.RandomState,
    adjacency: sparse.csr_array | None = None,
    linked: sparse.csr_array | None = None,
) -> Negatives:
    """One unlinked tail for each entry of `heads`, with replacement. `graph` must hold the positives.

    Tails are two hops from their head. A head that has none, as in a pure user-item graph, gets tails that
    are uniform over the nodes that it is not linked to. Without any, its MRR would be 1 for every model.
    `adjacency` is `graph.undirected()`, which a caller with many relations makes once. `linked` is the
    part of it whose pairs are no negatives, and by default all of it.
    """
    from hgb.tasks.pools import Pools  # numba is slow to import

    adjacency = graph.undirected() if adjacency is None else adjacency
    first_tail, tail_count = graph.offsets[relation.tail], graph.num_nodes[relation.tail]
    distinct, counts = np.unique(heads, return_counts=True)
    first_hop = adjacency[distinct + graph.offsets[relation.head]]
    second_hop = adjacency[:, first_tail : first_tail + tail_count]
    barred = first_hop if linked is None else linked[distinct + graph.offsets[relation.head]]
    barred = barred[:, first_tail : first_tail + tail_count]
    if relation.head == relation.tail:
        itself = (np.ones(len(distinct), bool), (np.arange(len(distinct)), distinct))
        barred = barred + sparse.csr_array(itself, shape=barred.shape)

    pools = Pools(first_hop, second_hop, barred)
    row = np.repeat(np.arange(len(counts)), counts * (pools.sizes > 0))
    pairs = np.stack([distinct[row], pools.columns(row, _below(pools.sizes[row], random))])
    lacking = (pools.sizes == 0) & (np.diff(barred.indptr) < tail_count)
    row = np.repeat(np.arange(len(counts)), counts * lacking)
    tails = free_columns(barred.sorted_indices(), row, random)
    if pairs.size + len(row) == 0:
        raise HGBError(
            f"The heads of {relation} are linked to every {relation.tail}, so there are no negatives."
        )
    return Negatives(np.hstack([pairs, np.stack([distinct[row], tails])]), len(row))


def _below(limits: Array, random: np.random.RandomState) -> Array:
    # One number per draw, whatever its limit, which is part of every fingerprint with drawn negatives.
    return (random.random_sample(len(limits)) * limits).astype(np.int64)


def stored_columns(matrix: sparse.csr_array, row: Array, random: np.random.RandomState) -> Array:
    """For each given row, one of its entries' columns, uniformly. It must have one."""
    return matrix.indices[random_edges(matrix.indptr, row, random)].astype(np.int64)


def free_columns(barred: sparse.csr_array, row: Array, random: np.random.RandomState) -> Array:
    """For each given row, a uniform column that is not barred. It must have one, and sorted indices."""
    width, taken = barred.shape[1], np.diff(barred.indptr)
    ranks = _below(width - taken[row], random)
    # The free column of rank k lies past every barred one that has at most k free columns before it.
    owner = np.repeat(np.arange(len(taken)), taken)
    free_before = barred.indices - (np.arange(barred.nnz) - barred.indptr[owner])
    skipped = (
        np.searchsorted(owner * width + free_before, row * width + ranks, side="right") - barred.indptr[row]
    )
    return ranks + skipped

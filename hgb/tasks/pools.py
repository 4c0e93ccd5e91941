"""Unions of a matrix's rows, which can be counted and drawn from without being listed."""

import numpy as np
from scipy import sparse

from hgb.core.compiling import cached_njit
from hgb.core.graph import Array

_SORTED_BY = 8  # a pool's largest lists
_BARRED = -(2**30)  # outweighs any number of lists
_BITS = 8  # a group has 256 columns, and a supergroup 256 groups


class Pools:
    """The rows of the boolean `(chosen @ lists) > barred`.

    One pool is held at a time, as the number of its lists that have each column. The pools are visited in
    the order of their largest lists, and only the lists in which two differ are added or taken away. So a
    hub's list is read once for all the pools that share it, and not once for each.

    Attributes:
        sizes: Each pool's number of columns.
    """

    def __init__(self, chosen: sparse.csr_array, lists: sparse.csr_array, barred: sparse.csr_array) -> None:
        self._order = _by_largest_lists(chosen, np.diff(lists.indptr))
        own = _BARRED * sparse.eye_array(chosen.shape[0], dtype=np.int64)
        weights = sparse.hstack([chosen.astype(np.int64), own], format="csr")[self._order]
        changes = weights - sparse.eye_array(len(self._order), k=-1, dtype=np.int64, format="csr") @ weights
        lists = sparse.vstack([lists, barred], format="csr")
        parts = changes.indptr, changes.indices, changes.data, lists.indptr
        self._parts = [*(each.astype(np.int64) for each in parts), lists.indices.astype(np.uint32)]
        self._width = lists.shape[1]
        self.sizes = self._visit(np.zeros(0, np.int64), np.zeros(0, np.int64))

    def columns(self, pools: Array, ranks: Array) -> Array:
        """For each of the ascending `pools`, its column with that many smaller ones."""
        columns = ranks.astype(np.int64)
        self._visit(pools, columns)
        return columns

    def _visit(self, pools: Array, ranks: Array) -> Array:
        sizes, firsts = np.zeros_like(self._order), np.searchsorted(pools, np.arange(len(self._order) + 1))
        counts = (np.zeros((self._width >> _BITS * level) + 1, np.int32) for level in range(3))
        _visit(self._order, *self._parts, *counts, firsts, ranks, sizes)
        return sizes


def _by_largest_lists(chosen: sparse.csr_array, sizes: Array) -> Array:
    """An order of the rows in which those with the same largest lists follow each other."""
    ranked = chosen[:, np.argsort(-sizes, kind="stable")].sorted_indices()
    places = ranked.indptr[:-1] + np.arange(_SORTED_BY)[:, None]
    return np.lexsort(np.append(ranked.indices, -1)[np.where(places < ranked.indptr[1:], places, -1)][::-1])


@cached_njit()
def _visit(
    order: Array,
    change_starts: Array,
    changed_lists: Array,
    changes: Array,
    list_starts: Array,
    columns: Array,
    counts: Array,
    groups: Array,
    supergroups: Array,
    firsts: Array,
    ranks: Array,
    sizes: Array,
) -> None:
    """Fill in each pool's size, and replace each of its ranks, from `firsts[pool]` on, by the column."""
    size = 0
    for turn, pool in enumerate(order):
        for at in range(change_starts[turn], change_starts[turn + 1]):
            change, changed = changes[at], changed_lists[at]
            for entry in range(list_starts[changed], list_starts[changed + 1]):
                column = columns[entry]
                gain = (counts[column] + change > 0) - (counts[column] > 0)
                counts[column] += change
                groups[column >> _BITS] += gain
                supergroups[column >> 2 * _BITS] += gain
                size += gain
        sizes[pool] = size
        for draw in range(firsts[pool], firsts[pool + 1]):
            rank, place = ranks[draw], 0
            for level in (supergroups, groups):
                while rank >= level[place]:
                    rank, place = rank - level[place], place + 1
                place <<= _BITS
            while rank or counts[place] <= 0:
                rank, place = rank - (counts[place] > 0), place + 1
            ranks[draw] = place

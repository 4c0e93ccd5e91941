"""Numba kernels that build plans. Plans are built on the host, so these serve every back end."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from hgb.core.compiling import cached_njit
from hgb.core.graph import Array

kernel = cached_njit(error_model="numpy")


@kernel
def counting_sort(keys: Array, starts: Array, order: Array) -> None:
    """Fill `order` with the keys' stable order, and the zeros of `starts` with where each key begins."""
    for key in keys:
        if key >= len(starts) - 1:
            raise IndexError("An edge's end or type is out of range.")
        starts[key] += 1
    for key in range(1, len(starts)):
        starts[key] += starts[key - 1]
    for at in range(len(keys) - 1, -1, -1):
        starts[keys[at]] -= 1
        order[starts[keys[at]]] = at


@kernel
def newly_reached(nodes: Array, seen: Array) -> Array:
    """Those of the nodes that lack their bit in `seen`, sorted and without repeats. It sets their bits."""
    one, marked = np.uint64(1), np.zeros_like(seen)
    for node in nodes:
        marked[node >> 6] |= one << np.uint64(node & 63)
    found, count = np.empty(min(len(nodes), 64 * len(seen)), np.int64), 0
    for word in range(len(seen)):
        bits = marked[word] & ~seen[word]
        seen[word] |= bits
        while bits:
            found[count] = 64 * word + np.int64(trailing_zeros(bits))
            count += 1
            bits &= bits - one
    return found[:count]


@kernel
def _below(limit: int, key: np.uint64, position: int) -> int:
    """A uniform number below `limit`, from a hash of the position."""
    bits = key + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    for factor in (np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(30))) * factor
    return int((bits >> np.uint64(11)) * 2.0**-53 * limit)


@kernel
def draw_edges(firsts: Array, sizes: Array, kept: Array, key: np.uint64, edges: Array) -> None:
    """From each run of edges, draw `kept` distinct ones, each as likely as any other.

    The run lies on a circle, which is turned at random and cut into `kept` arcs, and each arc gives one edge.
    Unlike a shuffle, that costs a hub no more than any other node.
    """
    at = 0
    for run in range(len(firsts)):
        size, arcs, begin = sizes[run], kept[run], 0
        turn = _below(size, key, len(edges) + run)
        for arc in range(1, arcs + 1):
            end = arc * size // arcs
            place = turn + begin + _below(end - begin, key, at)
            edges[at] = firsts[run] + (place if place < size else place - size)
            at, begin = at + 1, end


@kernel
def visible_edges(
    starts: Array, sources: Array, types: Array, lasts: Array, firsts: Array, ends: Array, hidden: Array
) -> tuple[Array, Array]:
    """The positions of the edges that stay, and where each row's begin.

    Row i loses its edges from the sorted `hidden[firsts[i]:ends[i]]`, unless their type `lasts`.
    """
    kept, kept_starts, count = np.empty(len(sources), np.int64), np.zeros_like(starts), 0
    for row in range(len(firsts)):
        for edge in range(starts[row], starts[row + 1]):
            low, high = firsts[row], ends[row]
            while high - low > 1:
                middle = (low + high) >> 1
                low, high = (middle, high) if hidden[middle] <= sources[edge] else (low, middle)
            kept[count] = edge
            count += low == high or hidden[low] != sources[edge] or lasts[types[edge]]
        kept_starts[row + 1] = count
    return kept[:count], kept_starts

"""Closed walks, which give the diagonal of a product of matrices without the product."""

import numpy as np
from scipy import sparse

from hgb.core.chunks import ENTRIES_PER_CHUNK, chunks, spans
from hgb.core.errors import HGBError
from hgb.core.graph import Array
from hgb.walks.random_walks import random_edges

MOST_WALKS = 30_000_000
MOST_CANDIDATES = 500_000_000
_SAMPLES = 2**16


def closed_walks(edges: sparse.csr_array, length: int) -> Array:
    """[length, walks]: each walk that returns to its start, as positions among the sorted entries.

    It has two steps or more, and only its last two may lead to the start.
    """
    count, degrees = edges.shape[0], np.diff(edges.indptr)
    first = last = np.arange(count)
    opened = np.empty((0, count), np.int64)
    for _ in range(length - 2):
        _require_at_most(degrees[last].sum(), MOST_WALKS, length)
        walk, edge = _entries(edges, last)
        is_away = edges.indices[edge] != first[walk]
        walk, edge = walk[is_away], edge[is_away]
        opened, first, last = np.vstack([opened[:, walk], edge]), first[walk], edges.indices[edge]

    # The one node still missing follows `last` and precedes `first`. The shorter of those lists is tried.
    positions = sparse.csr_array((np.arange(1, edges.nnz + 1), edges.indices, edges.indptr), edges.shape)
    both_ways = sparse.vstack([edges, edges.T], format="csr")
    sizes = np.diff(both_ways.indptr)
    lists = np.where(sizes[last] <= sizes[count + first], last, count + first)
    _require_at_most(sizes[lists].sum(), MOST_CANDIDATES, length)
    found = [np.empty((length, 0), np.int64)]
    for part in chunks(sizes[lists]) if len(lists) else ():
        walk, entry = _entries(both_ways, lists[part])
        walk, middle = walk + part.start, both_ways.indices[entry]
        closing = np.stack([positions[last[walk], middle], positions[middle, first[walk]]])
        closes = closing.all(axis=0)
        found.append(np.vstack([opened[:, walk[closes]], closing[:, closes] - 1]))
        _require_at_most(sum(each.shape[1] for each in found), MOST_WALKS, length)
    return np.concatenate(found, axis=1)


def closed_walk_sizes(edges: sparse.csr_array, length: int) -> tuple[int, int]:
    """About how many walks `closed_walks` returns, and the bytes that it takes besides them.

    Some random walks stand for all (Knuth, 1975): each counts by the product of its numbers of choices. Every
    node must have an edge.
    """
    count, degrees = edges.shape[0], np.diff(edges.indptr)
    random, samples = np.random.RandomState(0), min(_SAMPLES, 8 * edges.nnz)
    taken = random.randint(edges.nnz, size=samples)
    first, last = np.searchsorted(edges.indptr, taken, side="right") - 1, edges.indices[taken]
    weights, opened, candidates = np.full(samples, edges.nnz / samples), float(count), float(edges.nnz)
    for _ in range(length - 2):
        weights = weights * (last != first)
        opened, candidates = weights.sum(), weights @ np.minimum(degrees[last], degrees[first])
        weights = weights * degrees[last]
        last = edges.indices[random_edges(edges.indptr, last, random)]
    walks = min(weights @ edges[last, first], MOST_WALKS)
    # The open walks with their ends and lists, a chunk of candidates, three copies of the matrix, and the
    # walks once more while they are joined.
    numbers = (length + 2) * min(opened, MOST_WALKS) + 8 * min(candidates, ENTRIES_PER_CHUNK) + 4 * edges.nnz
    return round(walks), round(8 * (numbers + length * walks))


def _entries(matrix: sparse.csr_array, rows: Array) -> tuple[Array, Array]:
    """For each entry of these rows, its place in `rows` and its position in the matrix."""
    sizes = np.diff(matrix.indptr)[rows].astype(np.int64)
    return np.repeat(np.arange(len(rows)), sizes), spans(matrix.indptr[rows], sizes)


def _require_at_most(size: int, limit: int, length: int) -> None:
    if size > limit:
        raise HGBError(
            f"Listing this graph's closed walks of {length} steps takes {size:,} entries or more, "
            f"past the limit of {limit:,}. Use fewer layers."
        )

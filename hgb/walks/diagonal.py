"""The diagonal of a product of sparse matrices, without the product."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from hgb.core.compiling import cached_njit
from hgb.core.graph import Array


def product_diagonal(steps: Sequence[sparse.csr_array]) -> Array:
    """For each node, the total weight of the walks along `steps` that return to it, in float64.

    Each such walk is found from its node with the most edges, by going half the way in each direction over
    nodes with fewer (Chiba and Nishizeki, 1985). Up to four steps, an edge then costs the degree of its
    smaller end, so a hub costs no more than its edges.
    """
    if len(steps) == 1:
        return steps[0].diagonal().astype(np.float64)
    # One graph holds all steps, with a copy of the nodes for each place, numbered by their degrees.
    firsts = np.cumsum([0, *(step.shape[0] for step in steps)])
    parts, count = [step.tocoo() for step in steps], firsts[-1]
    heads = np.concatenate([part.row + firsts[at] for at, part in enumerate(parts)])
    tails = np.concatenate([part.col + firsts[(at + 1) % len(steps)] for at, part in enumerate(parts)])
    degrees = np.bincount(heads, minlength=count) + np.bincount(tails, minlength=count)
    ranks = np.empty(count, np.int64)
    ranks[np.argsort(degrees, kind="stable")] = np.arange(count)
    weights = np.concatenate([part.data for part in parts], dtype=np.float64)
    ahead = sparse.csr_array((weights, (ranks[heads], ranks[tails])), shape=(count, count))
    ways = sparse.vstack([ahead, ahead.T.tocsr()], format="csr")
    edges = ways.indptr.astype(np.int64), ways.indices.astype(np.int64), ways.data
    totals, sums, reached = np.zeros(count), np.zeros((2, count)), np.empty((2, count), np.int64)
    _add_closed_walks(*edges, len(steps), sums, reached, np.full((2, count), -1), totals)
    return totals[ranks[: firsts[1]]]


@cached_njit()
def _add_closed_walks(
    starts: Array,
    ends: Array,
    weights: Array,
    length: int,
    sums: Array,
    reached: Array,
    seen_by: Array,
    totals: Array,
) -> None:
    """The sorted CSR rows hold each node's edges ahead, and then each one's edges back.

    `sums[way, node]` is the weight of the walks from the top to the node, where `seen_by` has that top.
    """
    for top in range(len(totals)):
        inner_ahead = inner = count = 0  # the inner nodes are reached before the last step
        for way in range(2):
            reached[way, 0], sums[way, top] = top, 1.0
            inner_ahead, inner, count = inner, 0, 1
            for _ in range((length + way) // 2):
                first, inner = inner, count
                for at in range(first, inner):
                    node = reached[way, at]
                    row = way * len(totals) + node
                    for edge in range(starts[row], starts[row + 1]):
                        end = ends[edge]
                        if end >= top:
                            break
                        if seen_by[way, end] != top:
                            seen_by[way, end], sums[way, end], reached[way, count] = top, 0.0, end
                            count += 1
                        sums[way, end] += sums[way, node] * weights[edge]
        for at in range(inner, count):  # where the two ways meet
            node = reached[1, at]
            if seen_by[0, node] == top:
                totals[node] += sums[0, node] * sums[1, node]
                totals[top] += sums[0, node] * sums[1, node]
        # An inner node gets the other way's sum from its successors, the farthest from the top first.
        for way in range(2):
            for at in range((inner if way else inner_ahead) - 1, 0, -1):
                node, total = reached[way, at], 0.0
                row = way * len(totals) + node
                for edge in range(starts[row], starts[row + 1]):
                    end = ends[edge]
                    if end >= top:
                        break
                    if seen_by[1 - way, end] == top:
                        total += sums[1 - way, end] * weights[edge]
                seen_by[1 - way, node], sums[1 - way, node] = top, total
                totals[node] += sums[way, node] * total

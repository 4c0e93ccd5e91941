"""The best few entries of each row, in one pass."""

import numpy as np
from numba import prange
from scipy import sparse

from hgb.core.graph import Array
from hgb.ops.kernels import kernel
from hgb.ops.launching import launch


def best_columns(scores: Array, barred: sparse.csr_array, precedence: Array, count: int) -> Array | None:
    """[rows, count], best first, and -1 once a row has no free column left. None if a score is not finite.

    Of equal scores, the column with the lower `precedence` comes first.
    """
    columns, sound = np.full((len(scores), count), -1), np.ones(len(scores), bool)
    barred = barred.sorted_indices()
    starts, indices = barred.indptr.astype(np.int64), barred.indices.astype(np.int64)
    launch(_insert, np.ascontiguousarray(scores), starts, indices, precedence, columns, sound)
    return columns if sound.all() else None


@kernel
def _insert(scores: Array, starts: Array, barred: Array, precedence: Array, out: Array, sound: Array) -> None:
    count = out.shape[1]
    for row in prange(len(scores)):
        own, best, filled, bar = scores[row], out[row], 0, -np.inf
        next_barred = starts[row]
        for column in range(len(own)):
            score = own[column]
            if -np.inf < score < bar:  # nearly all end here
                continue
            if not np.isfinite(score):
                sound[row] = False
                break
            while next_barred < starts[row + 1] and barred[next_barred] < column:
                next_barred += 1
            if next_barred < starts[row + 1] and barred[next_barred] == column:
                continue
            place = filled
            while place > 0:
                rival = best[place - 1]
                if own[rival] > score or (own[rival] == score and precedence[rival] < precedence[column]):
                    break
                if place < count:
                    best[place] = rival
                place -= 1
            if place < count:
                best[place] = column
                filled = min(filled + 1, count)
            if filled == count:
                bar = own[best[count - 1]]

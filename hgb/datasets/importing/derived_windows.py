"""The times at which derived labels are asked, who is asked at each, and what their windows hold."""

from typing import NamedTuple

import numpy as np

from hgb.core.chunks import spans
from hgb.core.graph import Array
from hgb.core.timeline import Events
from hgb.tables.limits import require_within

FEWER = "Under derive, raise every, or keep fewer with `examples: active`."
REDUCTIONS = {"sum": np.add, "mean": np.add, "min": np.minimum, "max": np.maximum}


class Periods(NamedTuple):
    """Windows (t, t + length], with a step between their times."""

    length: float
    step: float

    def onward(self, start: float, end: float, most: int | None = None) -> Array:
        """The times from `start` on whose windows close by `end`."""
        return start + self.step * np.arange(self._count(end - start, most))

    def backward(self, start: float, end: float) -> Array:
        """The times, ascending and none before `start`, of which the last window closes at `end`."""
        return end - self.length - self.step * np.arange(self._count(end - start, None))[::-1]

    def _count(self, span: float, most: int | None) -> int:
        count = int(np.clip((span - self.length) // self.step + 1, 0, most or 1e18))
        require_within("examples", count, "At one for each time, the target", FEWER)
        return count


def covered(owners: Array, firsts: Array, ends: Array) -> tuple[Array, Array]:
    """Each distinct pair of an owner and a position in one of its ranges, by owner and then by position.

    Of two ranges of one owner, the one that begins later must not end earlier.
    """
    order = np.lexsort((ends, firsts, owners))
    owners, firsts, ends = owners[order], firsts[order], ends[order]
    firsts[1:] = np.where(owners[1:] == owners[:-1], np.maximum(firsts[1:], ends[:-1]), firsts[1:])
    sizes = np.maximum(ends - firsts, 0)
    require_within("examples", int(sizes.sum()), "The target", FEWER)
    return np.repeat(owners, sizes), spans(firsts, sizes)


def summaries(
    kind: str, events: Events, values: Array, subjects: Array, opens: Array, closes: Array
) -> Array:
    """The count, sum, mean, min or max of each subject's values in (open, close]; NaN where there is none.

    The windows are sorted by subject and then by time, so the stretches between them are passed only once.
    """
    firsts, ends = events.before(subjects, opens)[1], events.before(subjects, closes)[1]
    counts = (ends - firsts).astype(np.float64)
    if kind == "count" or not len(counts):
        return counts
    # Differences of a running sum would lose a small window's digits to the rows before it.
    bounds = np.column_stack([firsts, ends]).ravel()
    found = REDUCTIONS[kind].reduceat(np.append(values[events.order], 0.0), bounds)[::2]
    found = np.where(counts > 0, found, 0.0 if kind == "sum" else np.nan)
    return (found / np.maximum(counts, 1) if kind == "mean" else found) + 0.0  # no -0.0 in the fingerprint

"""Times that name only a day, a month or a year, whose rows may be from any moment in it."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from hgb.core.graph import Array
from hgb.core.moments import DAY
from hgb.tables.column import Column

# By NumPy's unit: the period's name, what its cells lack, and the most days that it has.
PERIODS = {"D": ("day", "time of day", 1), "M": ("month", "day", 31), "Y": ("year", "month", 366)}
MOST_MIDNIGHTS = 0.1  # of real times of day. Hourly ones have a 24th


class Periods(NamedTuple):
    """Those of one length that a column's cells name."""

    column: Column
    unit: str
    starts: Array  # distinct and ascending
    ends: Array
    counts: Array  # of rows

    def around(self, moments: Array) -> Array:
        """The moments that lie in one of the periods, after its start."""
        at = np.maximum(np.searchsorted(self.starts, moments, side="right") - 1, 0)
        return moments[(self.starts[at] < moments) & (moments < self.ends[at])]

    def doubt(self, moment: str) -> str:
        name, lacks, _ = PERIODS[self.unit]
        return f"has dates without a {lacks}, so its rows of one {name} may be from before or after {moment}."

    def fix(self, is_described: bool) -> str:
        name, _, days = PERIODS[self.unit]
        if not is_described:
            return f"Give them their times, or the last second of their {name}."
        return (
            f"Count them from the end of their {name} by adding `shift: {days}` to their time, as in `time: "
            f"{{column: {self.column.name}, shift: {days}}}`, or from its start with `shift: 0`."
        )


def periods_of(
    column: Column, times: Array, layout: str | None, no_clock: Array | None, in_utc: Callable[[Array], Array]
) -> Iterator[Periods]:
    """`times` are on the column's own clock. `no_clock` marks the blanks of a column of times of day."""
    midnight = times % DAY == 0
    # An export may write a date as its midnight, which shows only in how many there are.
    are_dates = midnight.sum() > MOST_MIDNIGHTS * np.isfinite(times).sum()
    units = np.where(midnight & are_dates, "D", "")
    if no_clock is not None:
        units[midnight & no_clock] = "D"
    elif column.holds_text and layout in (None, "ISO8601"):
        lengths = np.asarray(pc.utf8_length(column.text()).fill_null(0))
        for unit, longest in (("D", "2024-01-31"), ("M", "2024-01"), ("Y", "2024")):
            units[midnight & (lengths <= len(longest))] = unit
    elif layout and "%" in layout and not re.search("%-?[dejaAuwcxDF]", layout):
        units[midnight] = "M" if re.search("%-?[mbB]", layout) else "Y"
    for unit in PERIODS:
        starts, counts = np.unique(times[units == unit], return_counts=True)
        if len(starts):
            following = starts.astype("datetime64[s]").astype(f"datetime64[{unit}]") + 1
            ends = following.astype("datetime64[s]").astype(np.float64)
            yield Periods(column, unit, in_utc(starts), in_utc(ends), counts)

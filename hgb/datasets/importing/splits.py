"""Each example's part of the split: drawn, named in a column, or by time. 0 is no part."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hgb.core.errors import HGBError
from hgb.core.graph import Array, Graph
from hgb.core.pairs import row_numbers
from hgb.core.problem import Examples
from hgb.datasets.content import TEST, TRAIN, VALID, Content
from hgb.datasets.importing.description import Split
from hgb.datasets.importing.spellings import blanked
from hgb.tables.column import Column, flags, positions_in
from hgb.tables.dates import read_dates, seconds
from hgb.tables.numbers import NUMBER, read_numbers
from hgb.tasks import Task

PARTS = {"train": TRAIN, "training": TRAIN, "valid": VALID, "val": VALID, "validation": VALID, "test": TEST}
QUANTILES = 10  # the strata of a numeric target
DATE_FIX = 'Correct it, or say how dates are written under split, as in `time_format: "%d/%m/%Y"`.'
BLANK = "the cell is blank. Fill it in, or leave such rows out with `blank: drop` under split."


def example_roles(targets: Array, split: Split, when: Column | None) -> Array:
    """For examples that each stand alone, as labelled nodes do. `when` is the split's column."""
    if when is not None and split.by == "column":
        return named_roles(when, split)
    if when is not None:
        clock = Clock.of(when, split)
        times = clock.read(when)
        return timed_roles(times, clock.starts(times))
    if split.by == "random":
        return drawn_roles(len(targets), split)
    if targets.dtype.kind == "f":
        cuts = np.quantile(targets, np.arange(1, QUANTILES) / QUANTILES)
        return drawn_roles(
            len(targets), split, row_numbers(np.searchsorted(cuts, targets)), keep_single=False
        )
    # Each set of classes is a stratum. Many have one node, and the test part needs its share of those.
    return drawn_roles(len(targets), split, row_numbers(targets), keep_single=targets.ndim == 1)


def example_content(task: Task, graph: Graph, examples: Examples, roles: Array, split: Split) -> Content:
    fixed, known = has_fixed_validation(roles, split), np.isin(roles, (TRAIN, VALID))
    require_parts(roles, split, f"labelled {task.prediction_format.noun}s", fixed)
    labelled, test = examples.take(known), examples.take(roles == TEST)
    return Content(
        task, graph, labelled, test, {"split_by": split.by}, roles[known] == VALID if fixed else None
    )


def drawn_roles(count: int, split: Split, strata: Array | None = None, keep_single: bool = True) -> Array:
    """Every so-manyth in a shuffled order, which gives each stratum its share to within a node or two.

    With `keep_single`, a stratum's only member trains.
    """
    random = np.random.RandomState(split.seed)
    order = random.permutation(count)
    if strata is not None:
        order = order[np.argsort(strata[order], kind="stable")]
        if keep_single:
            order = order[np.bincount(strata)[strata[order]] > 1]
    roles, size = np.full(count, TRAIN, np.int8), len(order)
    for role, share in ((TEST, split.test), (VALID, split.valid)):
        wanted = min(round(share * size), len(order))
        chosen = (np.arange(wanted) * len(order) + int(random.random_sample() * len(order))) // max(wanted, 1)
        roles[order[chosen]] = role
        order = np.delete(order, chosen)
    return roles


def named_roles(column: Column, split: Split) -> Array:
    column = blanked(column)
    found = positions_in(pc.utf8_lower(column.text()), pa.array(PARTS, pa.large_string()))
    blank = column.blank()
    column.refuse(blank & (split.blank == "refuse"), BLANK)
    column.refuse((found < 0) & ~blank, "{cell} is not a part of the split. Write train, valid or test.")
    return np.array([*PARTS.values(), 0], np.int8)[found]


@dataclass(frozen=True)
class Clock:
    """Reads times as numbers. All of a dataset's are plain numbers, such as years, or all are dates."""

    split: Split
    dated: bool

    @classmethod
    def of(cls, column: Column, split: Split) -> Self:
        column = blanked(column)
        first = column.take(np.flatnonzero(~column.blank())[:1])
        if not len(first):
            raise column.error("has no time to split by.")
        is_number = re.match(NUMBER, first.text()[0].as_py().replace(",", "."))
        if is_number and not split.time_format:
            _refuse_dates_as_numbers(column)
        return cls(split, dated=bool(split.time_format) or not is_number)

    def read(self, column: Column) -> Array:
        """NaN where blank."""
        column = blanked(column)
        times = read_dates(column, self.split.time_format, DATE_FIX) if self.dated else read_numbers(column)
        column.refuse(np.isnan(times) & (self.split.blank == "refuse"), BLANK)
        return times

    def starts(self, times: Array) -> tuple[float, float]:
        """When validation and test begin. Examples of one time are never parted."""
        split, known = self.split, np.sort(times[~np.isnan(times)])
        if split.test_from is None:
            test = known[min(round((1 - split.test) * len(known)), len(known) - 1)]
        else:
            test = self._moment(split.test_from, "test_from")
        if split.valid_from is None:
            before = int(np.searchsorted(known, test))
            return known[max(before - max(round(split.valid * len(known)), 1), 0)], test
        valid = self._moment(split.valid_from, "valid_from")
        if valid >= test:
            raise HGBError("split: valid_from must be before the start of the test part. Move either.")
        return valid, test

    def _moment(self, text: str, key: str) -> float:
        if not self.dated and re.match(NUMBER, text):
            return float(text)
        if self.dated and not np.isnan(moment := seconds(pd.Series([text]))[0]):
            return float(moment)
        wanted = "a date like 2024-01-31" if self.dated else "a number"
        raise HGBError(f"split.{key}: {text!r} must be {wanted}, to match the column {self.split.column!r}.")


def _refuse_dates_as_numbers(column: Column) -> None:
    """As numbers, 03.2024 comes before 11.2021, and 2024.10 before 2024.9."""
    text = column.text()

    def matching(pattern: str) -> Array:
        return flags(pc.match_substring_regex(text, f"^({pattern})$"))

    year, blank = r"(19|20)\d\d", column.blank()
    year_last = matching(rf"(\d\d?[.,]|\d{{3,4}}){year}")
    short, long = matching(rf"{year}[.,][1-9]"), matching(rf"{year}[.,]1[012]")
    if (year_last | blank).all() or ((short | long | blank).all() and short.any() and long.any()):
        column.refuse(
            ~blank,
            "{cell} looks like a date, which would sort wrongly as a number. Say how dates are written under "
            'split, as in `time_format: "%m.%Y"`.',
        )


def timed_roles(times: Array, starts: tuple[float, float]) -> Array:
    roles = np.select([times >= starts[1], times >= starts[0], times < starts[0]], [TEST, VALID, TRAIN], 0)
    return roles.astype(np.int8)


def has_parts(roles: Array, validates: bool) -> bool:
    return all((roles == role).any() for role in (TRAIN, TEST, *[VALID] * validates))


def require_parts(roles: Array, split: Split, what: str, validates: bool) -> None:
    """`validates` says that the validation part is fixed, and not drawn by each run's seed."""
    if has_parts(roles, validates):
        return
    counts = np.bincount(roles, minlength=TEST + 1)
    fix = {"column": "Mark rows for each part.", "time": "Set valid_from and test_from between its times."}
    raise HGBError(
        f"The split leaves {counts[TRAIN]:,} {what} to train on, {counts[VALID]:,} to validate and "
        f"{counts[TEST]:,} to test. {fix.get(split.by, 'Change the shares valid and test, or add data.')}"
    )


def has_fixed_validation(roles: Array, split: Split) -> bool:
    return bool((roles == VALID).any() if split.by == "column" else split.valid)

"""Examples at a time as people write them: a subject's id, and a time."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from hgb.core.as_of import find_examples
from hgb.core.errors import HGBError
from hgb.core.escaping import printable
from hgb.core.graph import Array
from hgb.core.moments import spelled
from hgb.core.text import quoted
from hgb.core.timeline import Timeline
from hgb.tasks.names import Names, Source
from hgb.tasks.predictions import PredictionFormat

if TYPE_CHECKING:
    from hgb.tasks.table import Sheet

Error = Callable[[int, str], HGBError]
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})(?!\d)")


def examples_in(layout: PredictionFormat, sheet: "Sheet", own: bool) -> Array:
    """Return each row's example. A row that is none is -1, if the test examples are complete without it."""
    timeline, error = _timeline(layout), sheet.source.error
    names = layout.names(timeline.subject)
    if layout.own_ids and not own:
        numbers = layout.graph.nodes_of(timeline.subject).tolist()
        names = Names(map(str, numbers), f"one of HGB's numbers for the type {timeline.subject}")
    ids = names.unescaped(sheet.texts("id", own))
    if "time" not in sheet:
        ids, cells = _split(ids, names, error)
        times = read_times(cells, timeline.is_dated, error)
    else:
        times = read_times(sheet.texts("time"), True, error) if timeline.is_dated else sheet.numbers("time")
    examples = find_examples(timeline, names.positions(ids, error), times)
    is_complete, tested = np.isin(layout.queries, examples).all(), np.unique(timeline.stated[layout.queries])
    if not (is_complete and layout.allows_others(sheet, own) and not sheet.is_cut):
        _refuse_others(layout, ids, times, examples, error)
    if not is_complete and len(np.unique(times)) == 1 and not np.array_equal(tested, times[:1]):
        raise error(
            None, f"has answers as of {spelled(times[:1], timeline.is_dated)[0]} alone. {_advice(layout)}"
        )
    return examples


def examples_of(layout: PredictionFormat, given: Sequence[str]) -> Array:
    """Return the examples of ids such as `u1@2024-01-31`."""
    timeline, error = _timeline(layout), Source().error
    ids, cells = _split(given, names := layout.names(timeline.subject), error)
    times = read_times(cells, timeline.is_dated, error)
    examples = find_examples(timeline, names.positions(ids, error), times)
    _refuse_others(layout, ids, times, examples, error)
    return examples


def read_times(cells: Sequence[str], is_dated: bool, error: Error) -> Array:
    """Return each cell's time. A spreadsheet's 1/31/2024 counts, if the cells can be read in only one way."""
    import pandas as pd  # arrays of positions are scored without it

    from hgb.tables.dates import YEAR_FIRST, seconds

    places, texts = pd.factorize(pd.Series(list(cells), dtype=object).str.strip())

    def dates(order: str) -> Array:
        iso = pd.Series([_YEAR_LAST.sub(order, each) for each in texts], dtype=object)
        return seconds(iso.where(iso.str.match(YEAR_FIRST)))[places]

    readings = [dates(r"\3-\1-\2"), dates(r"\3-\2-\1")] if is_dated else [_numbers(texts)[places]]
    times, *others = sorted(readings, key=lambda each: np.sum(~np.isfinite(each)))
    for row in np.flatnonzero(~np.isfinite(times))[:1]:
        like = "date like 2024-01-31 or 2024-01-31T09:30" if is_dated else "number, as this set's times are"
        raise error(row, f"{quoted(cells[row])} is not a {like}.")
    for other in (each for each in others if np.isfinite(each).all()):
        for row in np.flatnonzero(other != times)[:1]:
            cause = f"{quoted(cells[row])} could have its day or its month first."
            raise error(row, f"{cause} Write dates like 2024-01-31, or keep their column as text.")
    return times


def _split(cells: Sequence[str], names: Names, error: Error) -> tuple[list[str], list[str]]:
    """At the last @, since a subject's id may hold one."""
    parts = [cell.rpartition("@") for cell in cells]
    bare = (
        row
        for row, (start, mark, _) in enumerate(parts)
        if not mark or names.find(start) < 0 <= names.find(cells[row])
    )
    for row in bare:
        raise error(
            row,
            f"{quoted(cells[row])} has no time, and an answer holds only as of one. Add the column time, as "
            "`hgb datasets queries` prints it, or write each id as ID@TIME.",
        )
    return [each[0] for each in parts], [each[2] for each in parts]


def _refuse_others(
    layout: PredictionFormat, ids: Sequence[str], times: Array, examples: Array, error: Error
) -> None:
    for row in np.flatnonzero(examples < 0)[:1]:
        (time,) = spelled(times[[row]], _timeline(layout).is_dated)
        raise error(
            row, f"{printable(ids[row])} at {time} is no example of {layout.title}. {_advice(layout)}"
        )


def _advice(layout: PredictionFormat) -> str:
    timeline = _timeline(layout)
    first, last = spelled(np.sort(timeline.stated[layout.queries])[[0, -1]], timeline.is_dated)
    return (
        f"Each test example is scored as of its own time, {first}{f' to {last}' * (last != first)}. Give the "
        "rows that `hgb datasets queries` lists, which `hgb predict --at examples` answers."
    )


def _timeline(layout: PredictionFormat) -> Timeline:
    assert layout.graph.timeline is not None
    return layout.graph.timeline


def _numbers(texts: Sequence[str]) -> Array:
    def number(text: str) -> float:
        try:
            return float(text)  # pandas' own parser may miss the last digit
        except ValueError:
            return np.nan

    return np.array(list(map(number, texts)), np.float64)

"""From the first rows of a text file or sheet: what parts its cells, and which row is the header, if any."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from hgb.core.errors import FileFormatError
from hgb.core.text import quoted
from hgb.tables.format import Format

HEADER_WITHIN = 20  # rows

Top = list[list[str]]  # the first rows' cells
Readings = Mapping[str | None, Top]  # by separator, the likeliest first. A sheet has none


class Layout(NamedTuple):
    header: list[str]
    above: int  # rows before the data
    format: Format  # with the separator, and the header's row if there is one
    first: list[str]  # the first row that is not blank


def column_key(name: str) -> str:
    """Headers ignore case and the space around them, and a space equals _ and -."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name).strip().casefold())


def is_position(name: str) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,9}", name))


def rows_needed(settings: Format) -> int:
    return (settings.header_row or settings.first_row or 0) + HEADER_WITHIN


def find_layout(place: str, readings: Readings, settings: Format, names: Collection[str]) -> Layout:
    """`names` are columns that the table should have. If all are numbers, they are positions."""
    if not any(_filled(row) for row in next(iter(readings.values()))):
        needs = f" It needs the columns {', '.join(names)}." if names else ""
        raise FileFormatError(place, None, f"is empty, or starts with {HEADER_WITHIN} blank rows.{needs}")
    last = max(map(int, names)) if names and all(map(is_position, names)) else None
    if settings.header is False or isinstance(settings.header, list):
        return _without_header(place, readings, settings, last or 1)
    if last is None or settings.header or settings.header_row:
        return _with_header(place, readings, settings, names)
    layout = _without_header(place, readings, settings, last)
    top = readings[layout.format.separator][layout.above :]
    if last > len(layout.header):  # years, say
        if any(set(names) <= set(_filled(row)) for row in top):
            return _with_header(place, readings, settings, names)
    elif not settings.first_row and (_numbers_columns(layout.first, names) or titles_data(top)):
        raise FileFormatError(
            place,
            None,
            f"the first row, {_shown(layout.first)}, could be a header or data. If it is data, set "
            "`header: false` under format; columns then count from 1. If it is a header, set `header: true` "
            "and call the columns as it does. If it is a title, set first_row.",
        )
    return layout


def titles_data(top: Top) -> bool:
    """Whether the first row has a word above a column in which every cell has digits."""
    first, *rest = (row for row in top if _filled(row))
    for at, title in enumerate(first):
        below = _filled([row[at] for row in rest if at < len(row)])
        if below and re.search(r"[^\W\d]", title):
            if not re.search(r"\d", title) and all(re.search(r"\d", cell) for cell in below):
                return True
            if not is_number(title) and all(map(is_number, below)):
                return True
    return False


def _numbers_columns(row: list[str], names: Collection[str]) -> bool:
    """As the header that pandas writes for columns without names."""
    cells = _filled(row)
    if cells == list(map(str, range(len(cells)))):
        return True
    numbers = filter(is_number, cells)
    return set(names) <= set(cells) and all(each.isdigit() and len(each) < 4 for each in numbers)


def _without_header(place: str, readings: Readings, settings: Format, least: int) -> Layout:
    above = (settings.first_row or 1) - 1
    given = settings.header if isinstance(settings.header, list) else []
    below = {separator: top[above:] for separator, top in readings.items()}
    separator = _regular_separator(place, below, min(len(given) or least, 2), ask=True)
    header = given or [str(at + 1) for at in range(_width(below[separator])[0])]
    found = settings.model_copy(update={"separator": separator, "header": given or False, "header_row": None})
    return Layout(header, above, found, next(filter(_filled, below[separator]), []))


def _with_header(place: str, readings: Readings, settings: Format, names: Collection[str]) -> Layout:
    """The header is the row, and the separator the mark, that give the most of `names`."""
    keys, given = set(map(column_key, names)), settings.header_row
    found = [
        (len(keys & set(map(column_key, set(cells)))), len(cells), -number, separator)
        for separator, top in readings.items()
        for number, cells in enumerate(top[: given or HEADER_WITHIN], 1)
        if _filled(cells) and given in (None, number) and (separator != " " or len(readings) == 1)
    ]
    if not found:
        raise FileFormatError(place, None, f"has no header in row {given}. Correct header_row under format.")
    matches, _, number, separator = max(found, key=lambda candidate: candidate[:3])
    number = -number
    if not matches:
        separator = _regular_separator(place, readings, 1, ask=False)
        number = given or _first_full_row(readings[separator])
    top = readings[separator]
    if not given:
        _refuse_data_above(place, top[: number - 1], top[number - 1])
    settings = settings.model_copy(update={"separator": separator, "header": True, "header_row": number})
    return Layout(top[number - 1], number, settings, next(filter(_filled, top)))


def _refuse_data_above(place: str, above: Top, header: list[str]) -> None:
    """Titles and notes fill few cells. In a single column, only a blank row sets them apart."""
    titles = len(_filled(header))
    for number, row in enumerate(above, 1):
        filled = len(_filled(row))
        is_full = len(row) == len(header) and (filled >= titles or filled > max(titles / 2, 2))
        if is_full and (titles > 1 or number == len(above)):
            raise FileFormatError(
                place,
                None,
                f"row {len(above) + 1} holds the columns' names, but row {number} above it, {_shown(row)}, "
                f"looks like a row of the table. If the rows above are titles, set `header_row: "
                f"{len(above) + 1}` under format. Else put the header first.",
            )


def _first_full_row(top: Top) -> int:
    width, most = _width(top)[0], max(len(_filled(row)) for row in top)
    ranks = [(len(row) == width, 2 * len(_filled(row)) > most, bool(_filled(row))) for row in top]
    return ranks.index(max(ranks)) + 1


def _regular_separator(place: str, readings: Readings, least: int, ask: bool) -> str | None:
    """The one that parts the most rows into equally many cells. Spaces count only if nothing else does."""
    shapes = {separator: _width(top) for separator, top in readings.items()}
    rows = {separator: count for separator, (width, count) in shapes.items() if width > 1}
    if least < 2 or len(rows) > 1:
        rows.pop(" ", None)
    best = [separator for separator, count in rows.items() if count == max(rows.values())]
    if rare := [each for each in ("\t", "::") if each in best]:  # which cells do not hold by chance
        return rare[0]
    if len(best) > 1 and ask:
        cause = f"its cells could be parted by {best[0]!r} or by {best[1]!r}. Set separator under format."
        raise FileFormatError(place, None, cause)
    return best[0] if best else max(shapes, key=lambda each: (each != " ", shapes[each][1]))


def _width(top: Top) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it."""
    counts = Counter(len(row) for row in top if _filled(row))
    return max(counts.items(), key=lambda each: each[::-1], default=(1, 0))


def _filled(row: Sequence[str]) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"\s*[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*", cell))


def _shown(row: Sequence[str]) -> str:
    return quoted(", ".join(row))

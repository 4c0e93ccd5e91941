"""A prediction file's columns, from the one reader of tables. Import it late: it loads pandas and pyarrow."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import pyarrow.compute as pc

from hgb.core.errors import FileFormatError
from hgb.core.graph import Array
from hgb.core.text import PADDING, quoted, read_index, read_number
from hgb.tables.column import Column, flags
from hgb.tables.files import InMemory
from hgb.tables.format import Format
from hgb.tables.header import column_key
from hgb.tables.numbers import read_numbers
from hgb.tables.table import Table, open_table
from hgb.tasks.names import HGB, OWN, TRAINED, Source

LINES = Format(header=False, separator="\t", quotes=False)  # HGB's rows, whose names hold unpaired quotes
BLANK_ROWS = 2**21  # a spreadsheet may save all of its rows
MOST_COLUMNS = 2**14  # as in a spreadsheet
ARRAY_FILES = (".npz", ".npy", ".pt", ".pth", ".safetensors", ".pkl", ".pickle", ".joblib")
_ID_FIRST = re.compile(r"-?\d+\"?\s*(\Z|[,;]|\s\d)")
_ADVICE = re.compile(r" format\b|\AElse ")
_WHOLE = re.compile(r"(?<=\d)\.00?\Z")
_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")


class Layout(Protocol):
    """The columns of a `PredictionFormat`."""

    @property
    def id_columns(self) -> Mapping[str, str]: ...
    @property
    def answer_columns(self) -> tuple[str, ...]: ...
    @property
    def hgb_columns(self) -> tuple[str, ...]: ...
    @property
    def other_columns(self) -> Mapping[str, str]: ...


@dataclass(frozen=True, eq=False)
class Sheet:
    """The rows of a prediction file or DataFrame.

    Attributes:
        file: Its name, for messages.
        columns: Those that its layout knows, by title. Ranked lists are one column, of each row's cells.
        titles: The keys of all the header's titles. HGB's format has none.
        header_line: Where the header is, in a text file or sheet.
        is_cut: Whether it has more rows than these.
        remarks: How it was read, where its writer may have meant something else. Its parts share the set.
    """

    file: str
    columns: dict[str, Column]
    titles: frozenset[str] = frozenset()
    header_line: int | None = None
    is_cut: bool = False
    remarks: set[str] = field(default_factory=set)

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __contains__(self, title: str) -> bool:
        return title in self.columns

    @cached_property
    def source(self) -> Source:
        return Source(self.file, next(iter(self.columns.values())).rows.tolist())

    @property
    def has_header(self) -> bool:
        return bool(self.titles)

    def has_title(self, title: str) -> bool:
        return column_key(title) in self.titles

    def take(self, rows: Array) -> Self:
        return replace(self, columns={title: each.take(rows) for title, each in self.columns.items()})

    def ways(self, titles: list[str]) -> list[bool]:
        """How these columns' titles let them be read: as the user's own (True), as HGB's numbers, or both."""
        if not self.has_header:
            return [False]
        titles = titles[:1] if "" in self else titles  # the first title speaks for a whole list
        own = all(OWN + each in self or each in self for each in titles)
        numbered = all(HGB + each in self or OWN + each not in self for each in titles)
        if not (own or numbered):
            raise self.source.error(None, f"mixes {OWN} and {HGB} in {' and '.join(titles)}. Use one kind.")
        return [True] * own + [False] * numbered

    def texts(self, title: str, own: bool = False) -> list[str]:
        """A column's cells. Of `title`, `own_title` and `hgb_title`, `own` chooses among those there are."""
        column = self._column(title, own)
        with without_settings(self.file):
            if column.has_lists:
                return ["|".join(map(str, cells or ())) for cells in column.cells.to_pylist()]
            return column.text().fill_null("").to_pylist()

    def cells(self) -> list[list[str]]:
        """Each ranked list's cells."""
        return [[cell or "" for cell in row] for row in self.columns[""].cells.to_pylist()]

    def lists(self) -> list[str]:
        """Each ranked list as it is written, since HGB's numbers may have several kinds of separator."""
        return list(map((self.columns[""].format.separator or "\t").join, self.cells()))

    def digits(self, title: str) -> list[str]:
        """HGB's numbers as text. In a table, 1.0 is 1."""
        cells = self.texts(title)
        return [_WHOLE.sub("", cell) if "." in cell else cell for cell in cells] if self.has_header else cells

    def indices(self, title: str) -> Array:
        rows = zip(self.digits(title), self.source.lines, strict=True)
        return np.array([read_index(cell, title, self.file, line) for cell, line in rows], np.int64)

    def is_blank(self, title: str) -> bool:
        return title not in self or bool(self.columns[title].blank().all())

    def trained_lines(self) -> set[int]:
        """The lines of the rows that are marked as the model's own examples."""
        if TRAINED not in self:
            return set()
        rows = zip(self.source.lines, self.texts(TRAINED), strict=True)
        return {line for line, cell in rows if cell.strip().casefold() not in ("", "false", "no", "0", "0.0")}

    def spelled(self, title: str) -> list[str]:
        """The cells of a column of numbers, if they are stored as text."""
        return self.texts(title) if self._column(title).holds_text else []

    def numbers(self, title: str) -> Array:
        """Finite float64. A table may have decimal commas, but HGB's format has none."""
        column, cells = self._column(title), self.spelled(title)
        what = column.name if self.has_title(column.name) and not _NUMBER.fullmatch(column.name) else title
        if cells and not (self.has_header and any("," in cell or "\u2212" in cell for cell in cells)):
            rows = zip(cells, self.source.lines, strict=True)
            return np.array([read_number(cell, what, self.file, line) for cell, line in rows])
        with without_settings(self.file, "Write decimals with a point, and no thousands separators."):
            values = read_numbers(column, np.inf)
        for row in np.flatnonzero(~np.isfinite(values))[:1]:
            raise self.source.error(row, f"the {what} is blank or not a finite number. Give one in each row.")
        return values

    def _column(self, title: str, own: bool = False) -> Column:
        for prefix in (OWN, "", HGB) if own else (HGB, "", OWN):
            if prefix + title in self:
                return self.columns[prefix + title]
        raise FileFormatError(
            self.file, self.header_line, f"has no column {title}. Add it, with a cell in each row."
        )


@contextmanager
def without_settings(file: str, fix: str = "") -> Iterator[None]:
    """The reader advises settings that only an import has. `fix` stands in for that advice."""
    try:
        yield
    except FileFormatError as error:
        sentences = re.split(r"(?<=\.) (?=[A-Z])", error.cause.replace("utf-8 text", "UTF-8 text"))
        kept = [each for at, each in enumerate(sentences) if not (at and _ADVICE.search(each))]
        cause = " ".join([*kept, fix] if len(kept) < len(sentences) else kept).strip()
        row = re.search(r", row (\d+)", error.file.removeprefix(file))
        raise FileFormatError(file, int(row[1]) if row else error.line, cause) from None


def open_sheet(content: Any, file: str, layout: Layout, most: int, limit: int | None = None) -> Sheet:
    """Read the first `most` rows.

    Args:
        content: A file's bytes, or a DataFrame.
        file: Its name, whose suffix says what the bytes are.
        layout: The columns that it may have. Without `hgb_columns`, a row may be a ranked list.
        most: More rows than a sound file can have.
        limit: The most bytes that it may unpack to.
    """
    if file.lower().endswith(ARRAY_FILES):
        kind = (
            "a server's download or saved arrays"
            if file.lower().endswith(".npz")
            else "saved arrays or a model"
        )
        cause = f"is named as {kind}, and not as a table of predictions."
        raise FileFormatError(file, None, f"{cause} Give a run's prediction files, or write yours as CSV.")
    source = InMemory(file, content, limit) if isinstance(content, bytes) else content
    with without_settings(file, "In a spreadsheet, choose CSV UTF-8, with the header first."):
        table = open_table(source, "predictions", LINES)
        if table.size > 4 * most + BLANK_ROWS:
            raise FileFormatError(file, None, f"has {table.size:,} rows, far more than there are test items.")
        if table.format.header is False and _ID_FIRST.match(table.first[0].strip(PADDING)):
            sheet = _hgb_rows(table, file, layout.hgb_columns, most)
        else:
            sheet = _titled(source, file, layout)
    return replace(sheet.take(np.arange(most)), is_cut=True) if len(sheet) >= most else sheet


def _hgb_rows(table: Table, file: str, titles: tuple[str, ...], most: int) -> Sheet:
    lists = table.read_lists()
    lists = lists.take(np.arange(min(most, len(lists))))
    if not titles:
        return Sheet(file, {"": lists})
    lengths = pc.list_value_length(lists.cells).to_numpy()
    filled = np.flatnonzero(flags(pc.not_equal(pc.utf8_trim_whitespace(pc.list_flatten(lists.cells)), "")))
    ends = np.cumsum(lengths)
    widths = filled[np.searchsorted(filled, ends) - 1] + 1 - (ends - lengths)  # up to the last filled cell
    for row in np.flatnonzero((widths < len(titles) - 1) | (widths > len(titles)))[:1]:
        line = "\t".join(cell or "" for cell in lists.cells[row].as_py()).rstrip()
        raise FileFormatError(
            file,
            int(lists.rows[row]),
            f"expected {len(titles)} columns ({', '.join(titles)}) but found {widths[row]} in "
            f"{quoted(line)}. Separate columns with one tab each, or start a CSV file with a header.",
        )
    return Sheet(file, {title: lists.nth(at, title) for at, title in enumerate(titles)})


def _titled(source: Any, file: str, layout: Layout) -> Sheet:
    needed = [*layout.id_columns, layout.answer_columns[0]]
    known = {prefix + title: prefix + title for title in needed for prefix in ("", OWN, HGB)}
    known |= {title: title for title in (*layout.answer_columns, TRAINED)} | dict(layout.other_columns)
    table = open_table(source, "predictions", Format(header=True), list(known))
    titles, line = frozenset(map(column_key, table.header)), table.format.header_row
    if not layout.hgb_columns and "rank" not in titles and not {"item", "score"} <= titles:
        return _ranked_lists(source, table, file, needed[0])
    if len(table.header) > MOST_COLUMNS:
        raise FileFormatError(
            file, line, f"has more than {MOST_COLUMNS:,} columns. Keep those that are scored."
        )
    places: dict[str, int] = {}
    for title, key in known.items():
        if table.header.count(title) > 1:
            raise FileFormatError(file, line, f"the header names {title} twice. Keep one such column.")
        if column_key(title) in titles and places.setdefault(key, at := table.position(title)) != at:
            cause = f"has the columns {table.header[places[key]]} and {title}, which mean the same. Keep one."
            raise FileFormatError(file, line, cause)
    missing = [title for title in needed if not any(each + title in places for each in ("", OWN, HGB))]
    appended = {}
    if missing == needed[-1:]:
        after = range(max(places.values()) + 1, len(table.header))
        appended = dict(zip(layout.answer_columns, after, strict=False))
    columns = _read(table, places | appended) if appended or not missing else {}
    if missing and not (appended and all(_is_appended(columns[title]) for title in appended)):
        raise FileFormatError(
            file,
            line,
            f"{quoted(','.join(table.header))} is neither a row of HGB's numbers nor a header with the "
            f"column {missing[0]}. Start the file with a header that names {', '.join(needed)}.",
        )
    return Sheet(file, columns, titles, line)


def _read(table: Table, places: dict[str, int]) -> dict[str, Column]:
    """By position, since an appended column's title may be blank or another's."""
    times = Counter(table.header)
    header = [f"{at} {title}" if times[title] > 1 else title for at, title in enumerate(table.header)]
    chosen = replace(table, header=header).with_columns(header[at] for at in places.values())
    rows = chosen.read(logging.DEBUG)
    return {key: replace(rows[header[at]], name=table.header[at].strip()) for key, at in places.items()}


def _is_appended(column: Column) -> bool:
    """Whether its title is what a script wrote that added an answer to each line of `datasets queries`."""
    if not column.name or _NUMBER.fullmatch(column.name):
        return True
    return column.holds_text and bool(pc.any(pc.equal(column.text(), column.name)).as_py())


def _ranked_lists(source: Any, table: Table, file: str, owner: str) -> Sheet:
    """The header may be shorter than the rows, and only its first title counts."""
    first = table.header[0]
    if table.format.header:
        table = open_table(source, "predictions", Format(header=False, first_row=table.format.header_row))
    lists = table.read_lists()
    if table.format.header is False:
        first, lists = table.first[0], lists.take(np.arange(1, len(lists)))
    if not (title := re.match(rf"({OWN}|{HGB}|){owner}", column_key(first))):
        cause = f"starts with {quoted(first)}, which is neither one of HGB's numbers nor the title {owner}."
        raise FileFormatError(
            file, None, f"{cause} Start it with that header, and leave out any index column."
        )
    return Sheet(file, {"": lists, title[0]: lists}, frozenset([title[0]]))

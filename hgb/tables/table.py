"""Opening a table of any kind, and finding columns in it by name."""

import logging
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hgb.core.errors import FileFormatError
from hgb.core.graph import Array
from hgb.tables import parquet, sqlite, workbook
from hgb.tables.column import Cells, Column, as_cells, flags
from hgb.tables.delimited import open_delimited
from hgb.tables.files import File, InMemory, choose, listed, locate
from hgb.tables.format import Format
from hgb.tables.header import column_key, is_position
from hgb.tables.limits import require_within

logger = logging.getLogger(__name__)

UNREAD = (".json", ".jsonl", ".7z", ".rar")


@dataclass(frozen=True, eq=False)
class Rows:
    """Some columns of a table, with its rows in some order."""

    columns: dict[str, Column]
    order: Array | None = None  # applied to one column at a time, which spares a copy of the table

    def __getitem__(self, name: str) -> Column:
        return self.columns[name] if self.order is None else self.columns[name].take(self.order)

    def take(self, positions: Array) -> Self:
        return replace(self, order=positions if self.order is None else self.order[positions])


@dataclass(frozen=True, eq=False)
class Table:
    """A table whose header and size are known, and whose cells have not been read."""

    place: str
    header: Sequence[str]
    size: int  # at least its number of rows
    format: Format
    fetch: Callable[[list[int]], tuple[list[Cells], Array]]  # those columns' cells, and the row numbers
    first: Sequence[str]  # the first row that is not blank, be it a title, the header or data
    largest_exact: float = np.inf  # of whole numbers, as the program that wrote them kept them
    fetch_lists: Callable[[], tuple[Cells, Array]] | None = None  # of text, whose rows may differ in length
    names: Sequence[str] = ()  # the columns to read

    def position(self, name: str) -> int:
        found = [at for at, title in enumerate(self.header) if title == name] or [
            at for at, title in enumerate(self.header) if column_key(title) == column_key(name)
        ]
        if len(found) > 1:
            cause = f"columns {found[0] + 1} and {found[1] + 1} are both named {name!r}. Rename one."
            raise FileFormatError(self.place, None, cause)
        if not found:
            raise self._lacks(name)
        return found[0]

    def expand(self, names: Iterable[str], reserved: Collection[str]) -> list[str]:
        """`*` in a name stands for any text. It never gives a column whose key is reserved."""
        found = []
        for name in names:
            if "*" not in name or name in self.header:
                found.append(name)
                continue
            pattern = re.compile(".*".join(map(re.escape, column_key(name).split("*"))))
            keys = {title: column_key(title) for title in self.header if title.strip()}
            matches = [title for title, key in keys.items() if pattern.fullmatch(key) and key not in reserved]
            if not matches:
                raise self._lacks(name)
            found += sorted(matches, key=lambda title: (len(keys[title]), keys[title]))
        return list(dict.fromkeys(found))

    def with_columns(self, more: Iterable[str]) -> Self:
        names = list(dict.fromkeys([*self.names, *more]))
        require_within("rows", self.size, self.place)
        require_within("cells to read", self.size * len(set(map(self.position, names))), self.place)
        return replace(self, names=names)

    def read(self, level: int = logging.INFO, may_be_empty: bool = False) -> Rows:
        """Without the rows that are blank in all its chosen columns."""
        logger.log(level, "Reading %s", self.place)
        positions = {name: self.position(name) for name in self.names}
        wanted = sorted(set(positions.values()))
        cells, numbers = self.fetch(wanted)
        columns = {
            at: Column(self.place, self.header[at].strip(), each, numbers, self.format, self.largest_exact)
            for at, each in zip(wanted, cells, strict=True)
        }
        blank = np.ones(len(numbers), bool)
        for column in columns.values():
            if blank.any():
                blank &= column.blank()
        if blank.all() and not may_be_empty:
            raise FileFormatError(
                self.place, None, f"has no rows{' under its header' * (self.format.header is not False)}."
            )
        if self.format.header and not all(is_position(each.name) for each in columns.values()):
            _refuse_repeated_header(list(columns.values()))
        rows = Rows({name: columns[at] for name, at in positions.items()})
        return rows.take(np.flatnonzero(~blank)) if blank.any() else rows

    def read_lists(self) -> Column:
        """Each row that is not blank as a list of its cells' texts. Rows may differ in length."""
        require_within("rows", self.size, self.place)
        if self.fetch_lists:
            lists, numbers = self.fetch_lists()
        else:
            require_within("cells to read", self.size * len(self.header), self.place)
            cells, numbers = self.fetch(list(range(len(self.header))))
            texts = [
                Column(self.place, name, each, numbers, self.format, self.largest_exact).text().to_pylist()
                for name, each in zip(self.header, cells, strict=True)
            ]
            lists = pa.array(zip(*texts, strict=True), pa.list_(pa.string()))
        column = Column(self.place, "", lists, numbers, self.format)
        return column.take(np.unique(column.items(None)[0]))

    def _lacks(self, name: str) -> FileFormatError:
        fix = "Correct the name"
        if self.format.header is False:
            fix = (
                "Without a header, columns count from 1. Correct it, or set header or separator under format"
            )
        elif self.format.header:
            fix += ", or set header, header_row, separator or encoding under format"
        return FileFormatError(
            self.place, None, f"has no column {name!r}, only {listed(self.header)}. {fix}."
        )


def _refuse_repeated_header(columns: list[Column]) -> None:
    """As where exports were joined. In a single column, the header's word may be a real id."""
    rows = np.arange(len(columns[0]) if len(columns) > 1 else 0)
    for column in columns:
        if not column.holds_text:
            return
        rows = rows[flags(pc.equal(pc.utf8_trim_whitespace(column.take(rows).cells), column.name))]
    columns[0].take(rows).refuse(np.ones(len(rows), bool), "this row repeats the header. Remove it.")


def open_table(source: Any, owner: str, settings: Format, names: Collection[str] = ()) -> Table:
    """Find a table's header and size.

    Args:
        source: A path, bytes `InMemory`, or a DataFrame. A path may lead into a file, as shop.db/orders does.
        owner: What the table is for, as messages say it.
        settings: How it is written.
        names: Columns that it should have, by which the header of a text file or sheet is found.
    """
    typed = settings.model_copy(update={"separator": None, "header": None, "header_row": None})
    if isinstance(source, InMemory):
        return _open_file(File.of(source), None, settings, typed, names)
    if not isinstance(source, Path):
        return _open_frame(source, f"The table of {owner}", typed)
    if source.is_dir():
        folder = parquet.open_parquet(str(source), parquet.folder_parts(source))
        return Table(folder.place, folder.header, folder.size, typed, folder.fetch, folder.header)
    path, inner = locate(source)
    if not path.is_file():
        raise FileFormatError(str(path), None, f"there is no such file. It is named as the table of {owner}.")
    return _open_file(File.of(path), inner, settings, typed, names)


def _open_file(
    file: File, inner: str | None, settings: Format, typed: Format, names: Collection[str]
) -> Table:
    """`typed` is the format of a table that has no text to part and no header to find."""
    if file.is_archive:
        file, inner = file.member(choose(file, file.members(), inner)), None
    file = file.unpacked()
    if file.suffix in workbook.SUFFIXES:
        name = choose(file, workbook.sheet_names(file, hidden=bool(inner)), inner)
        sheet = workbook.open_sheet(file, name, settings, names)
        header, _, found, first = sheet.layout
        return Table(
            f"{file.place}/{name}", header, sheet.size, found, sheet.fetch, first, workbook.LARGEST_EXACT
        )
    if sqlite.is_database(file):
        name = choose(file, sqlite.table_names(file, views=True), inner)
        stored = sqlite.open_sql_table(file, name, settings.decimal)
        return Table(f"{file.place}/{name}", stored.header, stored.size, typed, stored.fetch, stored.header)
    if inner:
        raise file.error(f"is one table, so it has no sheet or table {inner!r}. Name only the file.")
    if file.suffix in parquet.SUFFIXES:
        single = parquet.open_parquet(file.place, [parquet.Part(file, {})])
        return Table(file.place, single.header, single.size, typed, single.fetch, single.header)
    if file.is_archive or file.suffix in UNREAD:
        raise file.error("is not a table that hgb reads. Save it as CSV or Parquet.")
    text = open_delimited(file, settings, names)
    header, _, found, first = text.layout
    return Table(file.place, header, text.size, found, text.fetch, first, fetch_lists=text.fetch_lists)


def tables_in(path: Path) -> list[str] | None:
    """The sheets, tables or members of a file that can hold several, and None for any other."""
    file = File.of(path)
    if file.is_archive:
        return file.members()
    if (file := file.unpacked()).suffix in workbook.SUFFIXES:
        return workbook.sheet_names(file, hidden=False)
    return sqlite.table_names(file, views=False) if sqlite.is_database(file) else None


def identity(source: Any) -> Hashable:
    """Equal for two spellings of one table, and different for two tables of one file."""
    if not isinstance(source, Path):
        return id(source)
    path, inner = locate(source)
    if inner is None and path.is_file():
        inner = _only_table(path.resolve(), path.stat().st_mtime_ns)
    return path.resolve(), inner


@lru_cache(64)
def _only_table(path: Path, _changed: int) -> str | None:
    names = tables_in(path) or []
    return PurePath(names[0]).as_posix() if len(names) == 1 else None


def _open_frame(frame: Any, place: str, settings: Format) -> Table:
    if all(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()

    def fetch(positions: list[int]) -> tuple[list[Cells], Array]:
        return [as_cells(frame.iloc[:, at]) for at in positions], np.arange(1, len(frame) + 1)

    header = list(map(str, frame.columns))
    return Table(place, header, len(frame), settings, fetch, header)

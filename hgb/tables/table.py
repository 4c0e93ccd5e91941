"""Opening a table of any kind, and finding columns in it by name."""

import logging
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from hgb.core.errors import FileFormatError
from hgb.core.graph import Array
from hgb.tables.column import Cells, Column, as_cells, flags, plain
from hgb.tables.delimited import column_key, open_delimited
from hgb.tables.format import Format
from hgb.tables.limits import require_within

logger = logging.getLogger(__name__)

NAMES_SHOWN = 30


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

    def read(self) -> Rows:
        """Without the rows that are blank in all its chosen columns."""
        logger.info("Reading %s", self.place)
        positions = {name: self.position(name) for name in self.names}
        wanted = sorted(set(positions.values()))
        cells, numbers = self.fetch(wanted)
        columns = {
            at: Column(self.place, self.header[at].strip(), each, numbers, self.format)
            for at, each in zip(wanted, cells, strict=True)
        }
        blank = np.ones(len(numbers), bool)
        for column in columns.values():
            if blank.any():
                blank &= column.blank()
        if blank.all():
            raise FileFormatError(self.place, None, "has no rows under its header.")
        if self.format.separator:
            _refuse_repeated_header(list(columns.values()))
        rows = Rows({name: columns[at] for name, at in positions.items()})
        return rows.take(np.flatnonzero(~blank)) if blank.any() else rows

    def _lacks(self, name: str) -> FileFormatError:
        shown = ", ".join(map(repr, self.header[:NAMES_SHOWN])) + ", ..." * (len(self.header) > NAMES_SHOWN)
        fix = "Correct the name"
        if self.format.separator:
            fix += ", or set separator, header_row or encoding under format"
        return FileFormatError(self.place, None, f"has no column {name!r}, only {shown}. {fix}.")


def _refuse_repeated_header(columns: list[Column]) -> None:
    """As where exports were joined. In a single column, the header's word may be a real id."""
    rows = np.arange(len(columns[0]) if len(columns) > 1 else 0)
    for column in columns:
        rows = rows[flags(pc.equal(column.take(rows).text(), column.name))]
    columns[0].take(rows).refuse(np.ones(len(rows), bool), "this row repeats the header. Remove it.")


def open_table(source: Any, owner: str, settings: Format, names: Collection[str]) -> Table:
    """`names` are columns that it should have, by which the header of a text file is found."""
    undelimited = settings.model_copy(update={"separator": None})
    if not isinstance(source, Path):
        return _open_frame(source, f"The table of {owner}", undelimited)
    if not source.is_file():
        raise FileFormatError(
            str(source), None, f"there is no such file. It is named as the table of {owner}."
        )
    if source.suffix.lower() in (".parquet", ".pq"):
        return _open_parquet(source, undelimited)
    if source.suffix.lower() in (".xlsx", ".xls", ".ods", ".zip", ".gz", ".json"):
        raise FileFormatError(str(source), None, "is not a table that hgb reads. Save it as CSV or Parquet.")
    text = open_delimited(source, settings, names)
    return Table(str(source), text.header, text.lines, text.format, text.fetch)


def _open_frame(frame: Any, place: str, settings: Format) -> Table:
    if all(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()

    def fetch(positions: list[int]) -> tuple[list[Cells], Array]:
        return [as_cells(frame.iloc[:, at]) for at in positions], np.arange(1, len(frame) + 1)

    return Table(place, list(map(str, frame.columns)), len(frame), settings, fetch)


def _open_parquet(path: Path, settings: Format) -> Table:
    @contextmanager
    def opened() -> Iterator[parquet.ParquetFile]:
        try:
            with parquet.ParquetFile(path) as file:
                yield file
        except (pa.ArrowException, OSError) as error:
            cause = f"is not a whole Parquet file ({error}). Export it again."
            raise FileFormatError(str(path), None, cause) from None

    def fetch(positions: list[int]) -> tuple[list[Cells], Array]:
        with opened() as file:
            table = file.read([header[at] for at in positions])
        return [plain(table[header[at]]) for at in positions], np.arange(1, len(table) + 1)

    with opened() as file:
        header = file.schema_arrow.names
        return Table(str(path), header, file.metadata.num_rows, settings, fetch)

"""Tables and views of a SQLite file, which is only read."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hgb.core.graph import Array
from hgb.tables.column import Cells
from hgb.tables.files import File
from hgb.tables.limits import LIMITS
from hgb.tables.values import from_values

SUFFIXES = (".db", ".db3", ".sqlite", ".sqlite3")
ROWS_AT_ONCE = 100_000


class ForeignKey(NamedTuple):
    columns: list[str]
    table: str
    references: list[str]  # empty for that table's primary key


@dataclass(frozen=True)
class SqlTable:
    file: File
    name: str
    header: list[str]
    size: int
    decimal: str | None

    def fetch(self, positions: list[int]) -> tuple[list[Cells], Array]:
        pieces: list[list[Cells]] = [[] for _ in positions]
        names = ", ".join(_identifier(self.header[at]) for at in positions)
        with _connected(self.file) as database:
            cursor = database.execute(f"SELECT {names} FROM {_identifier(self.name)}")
            for rows in iter(partial(cursor.fetchmany, ROWS_AT_ONCE), []):
                for column, values in zip(pieces, zip(*rows, strict=True), strict=True):
                    column.append(from_values(values, self.decimal))
        columns = [
            pa.chunked_array(column)
            if len({each.type for each in column}) == 1
            else from_values([value for each in column for value in each.to_pylist()], self.decimal)
            for column in pieces
        ]
        return columns, np.arange(1, len(columns[0]) + 1)


def is_database(file: File) -> bool:
    if file.suffix in SUFFIXES or not file.path:
        return file.suffix in SUFFIXES
    with file.open() as stream:
        return stream.read(16) == b"SQLite format 3\0"


def table_names(file: File, views: bool) -> list[str]:
    query = "SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view') ORDER BY name"
    with _connected(file) as database:
        found = database.execute(query).fetchall()
    return [name for name, kind in found if not name.startswith("sqlite_") and (views or kind == "table")]


def declared_keys(file: File, name: str) -> tuple[list[str], list[ForeignKey]]:
    """The columns of a table's primary key, and its foreign keys."""
    with _connected(file) as database:
        primary = database.execute("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", [name])
        query = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id, seq'
        foreign = []
        for (_, table), rows in groupby(database.execute(query, [name]), lambda row: row[:2]):
            _, _, columns, references = zip(*rows, strict=True)
            foreign.append(ForeignKey(list(columns), table, list(filter(None, references))))
        return [column for (column,) in primary], foreign


def open_sql_table(file: File, name: str, decimal: str | None) -> SqlTable:
    table = _identifier(name)
    with _connected(file) as database:
        header = [each[0] for each in database.execute(f"SELECT * FROM {table} LIMIT 0").description]
        counting = f"SELECT count(*) FROM (SELECT 1 FROM {table} LIMIT ?)"  # a view may never end
        return SqlTable(
            file, name, header, database.execute(counting, [LIMITS["rows"] + 1]).fetchone()[0], decimal
        )


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@contextmanager
def _connected(file: File) -> Iterator[sqlite3.Connection]:
    if not file.path:
        raise file.error("is a packed database. Unpack it first.")
    try:
        with closing(sqlite3.connect(f"{file.path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            yield database
    except sqlite3.Error as error:
        raise file.error(f"cannot be read as a SQLite database ({error}).") from None

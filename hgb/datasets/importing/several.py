"""Several files as one table, in which each file may be a part of the split."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from hgb.core.graph import Array
from hgb.tables.column import Column
from hgb.tables.limits import require_within
from hgb.tables.table import Rows, Table

PART = "(file)"  # a column that holds the part of each row's file
STRIDE = 10**9  # between the row numbers of one file and the next


class Several(NamedTuple):
    sources: tuple[Any, ...]
    parts: tuple[str, ...] = ()  # one for each source, or none


def has_parts(source: Any) -> bool:
    return isinstance(source, Several) and bool(source.parts)


def row_name(column: Column, at: int) -> str:
    """Where a cell is, as in "row 3"."""
    file, row = divmod(int(column.rows[at]), STRIDE)
    return f"row {row}" + (f" of {column.files[file]}" if isinstance(column, JoinedColumn) else "")


@dataclass(frozen=True, eq=False)
class JoinedColumn(Column):
    """A fault is shown under its own file and row."""

    files: Sequence[str] = ()

    def refuse(self, faulty: Array, cause: str | Callable[[int], str]) -> None:
        if np.any(faulty):
            file = int(self.rows[faulty].min()) // STRIDE
            Column.refuse(
                replace(self, table=self.files[file], rows=self.rows - file * STRIDE), faulty, cause
            )


@dataclass(frozen=True, eq=False)
class JoinedTable:
    """As a `Table`. Each file has its own header, so their columns may differ in order."""

    tables: Sequence[Table]
    parts: Sequence[str]

    @property
    def place(self) -> str:
        return " + ".join(each.place for each in self.tables)

    @property
    def size(self) -> int:
        return sum(each.size for each in self.tables)

    def expand(self, names: Iterable[str], reserved: Collection[str]) -> list[str]:
        return self.tables[0].expand(names, reserved)

    def with_columns(self, more: Iterable[str]) -> Self:
        names = [name for name in more if name != PART]
        tables = [each.with_columns(names) for each in self.tables]
        require_within("rows", self.size, self.place)
        require_within("cells to read", self.size * len(tables[0].names), self.place)
        return replace(self, tables=tables)

    def read(self, may_be_empty: bool = False) -> Rows:
        read = [each.read(may_be_empty=may_be_empty) for each in self.tables]
        columns = {name: self._joined([each[name] for each in read]) for name in self.tables[0].names}
        if self.parts:
            first = next(iter(columns.values()))
            parts = pa.array(self.parts, pa.large_string()).take(first.rows // STRIDE)
            columns[PART] = JoinedColumn(self.place, PART, parts, first.rows, files=first.files)
        return Rows(dict(columns))

    def _joined(self, columns: Sequence[Column]) -> JoinedColumn:
        cells = [each.cells for each in columns]
        if len({each.type for each in cells}) > 1:
            cells = [each.text() for each in columns]
        chunks = [chunk for each in cells for chunk in getattr(each, "chunks", [each])]
        rows = np.concatenate([each.rows + file * STRIDE for file, each in enumerate(columns)])
        # Semicolons in any file make a point ambiguous.
        model = max(columns, key=lambda each: each.format.separator == ";")
        own = {"table": self.place, "cells": pa.chunked_array(chunks), "rows": rows}
        return JoinedColumn(**vars(model) | own, files=[each.table for each in columns])


AnyTable = Table | JoinedTable

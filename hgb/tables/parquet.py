"""A Parquet file, or a folder of them as Spark, Hive and pandas write it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from hgb.core.errors import FileFormatError
from hgb.core.graph import Array
from hgb.tables.column import Cells, plain
from hgb.tables.files import File, is_hidden

SUFFIXES = (".parquet", ".pq")
NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class Part(NamedTuple):
    file: File
    keys: dict[str, str | None]  # from folders such as year=2024. They stay text, so 007 is not 7


@dataclass(frozen=True)
class Parquet:
    place: str
    parts: list[Part]
    header: list[str]
    size: int

    def fetch(self, positions: list[int]) -> tuple[list[Cells], Array]:
        names, tables = [self.header[at] for at in positions], []
        for part in self.parts:
            with _opened(part.file) as file:
                stored = file.read([name for name in names if name in file.schema_arrow.names])
                count = file.metadata.num_rows
            columns = [
                plain(stored[name])
                if name in stored.column_names
                else pa.repeat(pa.scalar(part.keys[name], pa.string()), count)
                for name in names
            ]
            tables.append(pa.table(columns, names))
        try:
            table = pa.concat_tables(tables, promote_options="permissive")
        except pa.ArrowException as error:
            cause = f"its files disagree on a column's type ({error}). Export them together."
            raise FileFormatError(self.place, None, cause) from None
        return table.columns, np.arange(1, len(table) + 1)


def folder_parts(folder: Path) -> list[Part]:
    """pyarrow.dataset is not used: it gives blanks for a column that one of the files lacks."""
    parts = []
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not is_hidden(inner := path.relative_to(folder)):
            pairs = (name.split("=", 1) for name in inner.parent.parts if "=" in name)
            keys = {unquote(key): None if value == NO_VALUE else unquote(value) for key, value in pairs}
            parts.append(Part(File.of(path), keys))
    if not parts or any(part.file.suffix in (".csv", ".tsv") for part in parts):
        raise FileFormatError(str(folder), None, "is a folder, but not of Parquet files. Name one file.")
    return parts


def open_parquet(place: str, parts: list[Part]) -> Parquet:
    header, size = list[str](), 0
    for part in parts:
        with _opened(part.file) as file:
            names, size = file.schema_arrow.names, size + file.metadata.num_rows
            if part.file.limit:
                groups = map(file.metadata.row_group, range(file.num_row_groups))
                part.file.require_size(sum(group.total_byte_size for group in groups))
        names += [key for key in part.keys if key not in names]
        header = header or names
        if odd := set(names) ^ set(header):
            raise part.file.error(
                f"only one of this file and {parts[0].file.place} has the column {min(odd)!r}. Keep one "
                "table in the folder, with the same columns in every file."
            )
    return Parquet(place, parts, header, size)


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    try:
        with parquet.ParquetFile(file.seekable()) as opened:
            yield opened
    except (pa.ArrowException, OSError) as error:
        raise file.error(f"is not a whole Parquet file ({error}). Export it again.") from None

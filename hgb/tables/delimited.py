"""CSV and TSV files: where the header is, and every cell as text."""

import codecs
import csv
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from hgb.core.errors import FileFormatError
from hgb.core.graph import Array
from hgb.core.text import quoted
from hgb.tables.column import Cells
from hgb.tables.format import Format
from hgb.tables.limits import require_within

HEADER_WITHIN = 20  # rows
BLOCK = 2**24


def column_key(name: str) -> str:
    """Headers ignore case and the space around them, and a space equals _ and -."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


@dataclass(frozen=True)
class Delimited:
    path: Path
    format: Format  # with the separator and the header's row
    header: list[str]
    lines: int
    has_quotes: bool

    def fetch(self, positions: list[int]) -> tuple[list[Cells], Array]:
        settings, skipped, ragged = self.format, list[int](), list[Any]()
        if self.has_quotes and settings.quotes:
            self._check_quotes()

        def on_other_width(row: Any) -> str:
            is_filler = row.number <= settings.header_row or not row.text.strip(f" \t{settings.separator}")
            (skipped.append(row.number) if is_filler else ragged.append(row))
            return "skip" if is_filler else "error"

        names, wanted = list(map(str, range(len(self.header)))), list(map(str, positions))
        try:
            table = arrow_csv.read_csv(
                self.path,
                # With threads, a faulty row has no number.
                arrow_csv.ReadOptions(
                    column_names=names, encoding=settings.encoding, use_threads=False, block_size=BLOCK
                ),
                arrow_csv.ParseOptions(
                    delimiter=settings.separator,
                    quote_char='"' if settings.quotes else False,
                    newlines_in_values=self.has_quotes,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_other_width,
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted
                ),
            )
        except pa.ArrowException as error:
            if not ragged:
                raise FileFormatError(str(self.path), None, f"cannot be read as a table: {error}") from None
            row = ragged[0]
            raise self._error(
                row.number,
                f"{quoted(row.text)} has {row.actual_columns} cells, but the header has {len(names)}. Give "
                f"each row as many, and put quotes around a cell that holds {settings.separator!r}.",
            ) from None
        numbers = np.delete(np.arange(1, len(table) + len(skipped) + 1), np.array(skipped, int) - 1)
        first = int(np.searchsorted(numbers, settings.header_row or 0, side="right"))
        return [cells[first:] for cells in table.columns], numbers[first:]

    def _check_quotes(self) -> None:
        """pyarrow lets a stray quote swallow the rows after it, without a word."""
        separator = str(self.format.separator)
        with _open(self.path, self.format) as file:
            row = len(list(islice(_rows(file, self.format, separator), (self.format.header_row or 1) - 1)))
            try:
                for _ in _rows(file, self.format, separator, strict=True):
                    row += 1
            except csv.Error as error:
                raise self._error(
                    row + 1,
                    f"a quote is not closed at the end of its cell ({error}). Correct it, or set "
                    "`quotes: false` under format if quotes are ordinary characters in this file.",
                ) from None

    def _error(self, row: int, cause: str) -> FileFormatError:
        return FileFormatError(f"{self.path}, row {row}", None, cause)


def open_delimited(path: Path, settings: Format, names: Collection[str]) -> Delimited:
    """The header is the row, and the separator the mark, that give the most of `names`."""
    require_within("bytes of text", path.stat().st_size, str(path), "Import a part, or save it as Parquet.")
    lines, has_quotes = _scan(path, settings)
    keys, found = set(map(column_key, names)), []
    usual = "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|"
    for separator in settings.separator or usual:
        with _open(path, settings) as file, suppress(csv.Error):  # `fetch` says what is wrong
            rows = islice(_rows(file, settings, separator), settings.header_row or HEADER_WITHIN)
            for number, cells in enumerate(rows, 1):
                titles = set(map(column_key, cells)) - {""}
                if titles and settings.header_row in (None, number):
                    found.append(((len(keys & titles), len(titles), -number), separator, number, cells))
    if not found:
        raise FileFormatError(str(path), None, f"has no header. It needs the columns {', '.join(names)}.")
    _, separator, number, header = max(found, key=lambda candidate: candidate[0])
    settings = settings.model_copy(update={"separator": separator, "header_row": number})
    return Delimited(path, settings, header, lines - number, has_quotes)


def _scan(path: Path, settings: Format) -> tuple[int, bool]:
    """The number of lines, and whether there are quotes."""
    lines, has_quotes, block = 0, False, ""
    try:
        with _open(path, settings, newline=None) as file:
            for block in iter(partial(file.read, BLOCK), ""):
                lines, has_quotes = lines + block.count("\n"), has_quotes or '"' in block
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            lines += error.object[: error.start].decode(settings.encoding, "replace").count("\n")
        cause = (
            f"this is not {settings.encoding} text. Save the file as UTF-8, or name its encoding under "
            "format, as in `encoding: cp1252`, `encoding: utf-16` or `encoding: gb18030`."
        )
        raise FileFormatError(str(path), lines + 1, cause) from None
    return lines + (not block.endswith("\n")), has_quotes


def _open(path: Path, settings: Format, newline: str | None = "") -> IO[str]:
    is_utf8 = codecs.lookup(settings.encoding).name == "utf-8"
    return path.open(encoding="utf-8-sig" if is_utf8 else settings.encoding, newline=newline)


def _rows(file: IO[str], settings: Format, separator: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(file, delimiter=separator, quotechar='"' if settings.quotes else None, strict=strict)

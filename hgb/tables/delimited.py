"""CSV, TSV and other text tables, with every cell as text. pyarrow parses them, a block at a time."""

import codecs
import io
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from hgb.core.errors import FileFormatError
from hgb.core.graph import Array
from hgb.core.text import MAX_LINE_CHARACTERS, quoted
from hgb.tables.column import Cells
from hgb.tables.files import BLOCK, File
from hgb.tables.format import Format
from hgb.tables.header import Layout, Top, find_layout, rows_needed
from hgb.tables.quotes import OVER_ROWS, Quotes, StrayQuoteError

SEPARATORS = (",", ";", "\t", "|", "::", " ")
ROW_END = "\r"  # no text holds it, once its line ends are line feeds
STAND_IN = "\x1f"  # for a separator of several bytes, since pyarrow takes one
SPARE_LINES = 200  # for line breaks in the first rows' cells


@dataclass(frozen=True)
class Dialect:
    separator: str
    quotes: bool

    @property
    def mark(self) -> str:
        return self.separator if len(self.separator.encode()) == 1 else STAND_IN

    def marked(self, text: str) -> str:
        return text.replace(self.separator, self.mark)

    def restored(self, text: str) -> str:
        return text.replace(self.mark, self.separator)

    def parse(self, text: str, width: int, positions: list[int]) -> tuple[Any, list[Any]]:
        """The rows of that width as a pyarrow table, and the other rows."""
        data, others = text.encode() + b"\n" * (not text.endswith("\n")), list[Any]()
        wanted = list(map(str, positions))

        def set_aside(row: Any) -> str:
            others.append(row)
            return "skip"

        table = csv.read_csv(
            pa.BufferReader(data),
            # With threads, a faulty row has no number.
            csv.ReadOptions(
                column_names=list(map(str, range(width))), use_threads=False, block_size=len(data) + 1
            ),
            csv.ParseOptions(
                delimiter=self.mark,
                quote_char='"' if self.quotes else False,
                newlines_in_values=self.quotes and '"' in text,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted),
        )
        return table, others

    def lists(self, text: str) -> Cells:
        """Each row's cells, however many. They are parsed as one column, so width costs nothing."""
        text = text.removesuffix("\n")
        if not self.quotes or '"' not in text:
            return pc.split_pattern(pc.split_pattern(pa.array([text]), "\n").flatten(), self.mark)
        pieces = Quotes(self.mark).cells.split(text + "\n")
        pieces[::2] = [
            each.replace("\n", f'\n"{ROW_END}"\n').replace(self.mark, "\n") for each in pieces[::2]
        ]
        cells = self.parse("".join(pieces), 1, [0])[0].column(0).combine_chunks()
        is_cell = pc.not_equal(cells, ROW_END)
        ends = np.flatnonzero(~np.asarray(is_cell))
        offsets = np.append(0, ends - np.arange(len(ends)))
        return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), cells.filter(is_cell))

    def top(self, text: str, count: int) -> tuple[Top, list[int]]:
        """The cells of the first rows, of any width, and where each row starts."""
        text, quotes, rows, at, starts = self.marked(text), Quotes(self.mark), Top(), 0, [0]
        while at < len(text) and len(rows) < count:
            end = quotes.row_end(text, at) if self.quotes else text.find("\n", at) + 1 or len(text)
            rows.append(list(map(self.restored, self._cells(text[at:end].removesuffix("\n"), quotes))))
            starts.append(starts[-1] + len(self.restored(text[at:end])))
            at = end
        return rows, starts

    def _cells(self, row: str, quotes: Quotes) -> list[str]:
        if not self.quotes or '"' not in row:
            return row.split(self.mark)
        try:
            row = quotes.checked(row, None)
        except StrayQuoteError:  # a title, or else `fetch` says what is wrong
            return row.split(self.mark)
        return self.lists(row)[0].as_py()


@dataclass(frozen=True)
class Delimited:
    file: File
    layout: Layout
    dialect: Dialect
    start: int  # of the data, in characters
    size: int

    def fetch(self, positions: list[int]) -> tuple[list[Cells], Array]:
        tables, numbers, done = [], [], self.layout.above
        with _text(self.file, self.layout.format) as file:
            file.read(self.start)
            while block := self._block(file, done):
                table, rows, count = self._rows(block, positions, done)
                tables.append(table)
                numbers.append(rows)
                done += count
        if not tables:
            return [pa.array([], pa.string()) for _ in positions], np.arange(0)
        columns, dialect = pa.concat_tables(tables).columns, self.dialect
        if dialect.mark != dialect.separator:
            columns = [pc.replace_substring(cells, dialect.mark, dialect.separator) for cells in columns]
        return columns, np.concatenate(numbers)

    def fetch_lists(self) -> tuple[Cells, Array]:
        blocks, done, dialect = [], self.layout.above, self.dialect
        with _text(self.file, self.layout.format) as file:
            file.read(self.start)
            while block := self._block(file, done):
                lists = dialect.lists(block)
                cells = pc.replace_substring(lists.values, dialect.mark, dialect.separator)
                blocks.append(pa.ListArray.from_arrays(lists.offsets, cells))
                done += len(lists)
        return pa.chunked_array(blocks, pa.list_(pa.string())), np.arange(self.layout.above, done) + 1

    def _block(self, file: IO[str], done: int) -> str:
        """Some whole rows. `done` rows lie before them."""
        text, width = self._lines(file), len(self.layout.header)
        while self.dialect.quotes and '"' in text:
            try:
                return Quotes(self.dialect.mark).checked(text, None if self.layout.format.quotes else width)
            except StrayQuoteError as stray:
                is_short = len(text) - len(stray.before) < BLOCK
                if (
                    stray.may_close_later
                    and is_short
                    and len(text) < 16 * BLOCK
                    and (more := self._lines(file))
                ):
                    text += more
                    continue
                raise self._error(done + len(self.dialect.lists(stray.before + "_")), stray.cause) from None
        return text

    def _lines(self, file: IO[str]) -> str:
        return self.dialect.marked(file.read(BLOCK) + _line(file, self.file))

    def _rows(self, block: str, positions: list[int], done: int) -> tuple[Any, Array, int]:
        """The block's table, its rows' numbers, and how many rows the block has with the blank ones."""
        width, mark = len(self.layout.header), self.dialect.mark
        table, others = self.dialect.parse(block, width, positions)
        count = len(table) + len(others)
        numbers = np.delete(np.arange(1, count + 1), np.array([row.number - 1 for row in others], int))
        for row in others:
            if row.text.strip(f" \t{mark}"):
                raise self._error(done + row.number, self._other_width(row))
        return table, numbers + done, count

    def _other_width(self, row: Any) -> str:
        has_header, separator = self.layout.format.header_row, self.dialect.separator
        is_title = not has_header and row.number == 1
        return (
            f"{quoted(self.dialect.restored(row.text))} has {row.actual_columns} cells, but the "
            f"{'header' if has_header else 'table'} has {row.expected_columns}. Give each row as many, and "
            f"put quotes around a cell that holds {separator!r}."
        ) + " To skip titles, set first_row under format." * is_title

    def _error(self, row: int, cause: str) -> FileFormatError:
        return FileFormatError(f"{self.file.place}, row {row}", None, cause)


def open_delimited(file: File, settings: Format, names: Collection[str]) -> Delimited:
    file.measure()
    lines, count = _count_lines(file, settings), rows_needed(settings)
    with _text(file, settings) as text:
        first, size = [], 0
        for line in islice(iter(partial(_line, text, file), ""), count + SPARE_LINES):
            first.append(line)
            if (size := size + len(line)) > MAX_LINE_CHARACTERS:
                break
    head = "".join(first)
    if "\0" in head.partition("\n")[0]:
        raise _not_text(file, settings, 1)
    usual = sorted(SEPARATORS, key=lambda each: each != "\t") if file.suffix == ".tsv" else SEPARATORS
    separators = [settings.separator] if settings.separator else usual
    dialects = {each: Dialect(each, settings.quotes is not False) for each in separators}
    tops = {each: dialect.top(head, count) for each, dialect in dialects.items()}
    layout = find_layout(file.place, {each: rows for each, (rows, _) in tops.items()}, settings, names)
    separator = str(layout.format.separator)
    start = tops[separator][1][: layout.above + 1][-1]
    if layout.format.header_row and settings.quotes is None and _swallows_rows(layout.header, separator):
        raise FileFormatError(f"{file.place}, row {layout.above}", None, OVER_ROWS)
    return Delimited(file, layout, dialects[separator], start, lines - layout.above)


def _swallows_rows(header: list[str], separator: str) -> bool:
    lines = separator.join(header).split("\n")
    return len(lines) > 1 and all(line.count(separator) == len(header) - 1 for line in lines if line)


def _count_lines(file: File, settings: Format) -> int:
    lines, block = 0, ""
    try:
        with _text(file, settings) as text:
            for block in iter(partial(text.read, BLOCK), ""):
                lines += block.count("\n")
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            lines += error.object[: error.start].decode(settings.encoding, "replace").count("\n")
        raise _not_text(file, settings, lines + 1) from None
    return lines + (not block.endswith("\n"))


def _not_text(file: File, settings: Format, line: int) -> FileFormatError:
    cause = (
        f"this is not {settings.encoding} text. Save the file as UTF-8. Or name its "
        "encoding under format, as in `encoding: cp1252`, `encoding: utf-16` or `encoding: gb18030`."
    )
    return FileFormatError(file.place, line, cause)


def _line(text: IO[str], file: File) -> str:
    if len(line := text.readline(MAX_LINE_CHARACTERS)) == MAX_LINE_CHARACTERS:
        raise file.error(f"a line reaches the limit of {MAX_LINE_CHARACTERS:,} characters.")
    return line


@contextmanager
def _text(file: File, settings: Format) -> Iterator[IO[str]]:
    """Every kind of line end reads as a line feed."""
    is_utf8 = codecs.lookup(settings.encoding).name == "utf-8"
    with (
        file.open() as stream,
        io.TextIOWrapper(stream, "utf-8-sig" if is_utf8 else settings.encoding) as text,
    ):
        yield text

"""Sheets of Excel and OpenDocument files."""

import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from hgb.core.errors import FileFormatError
from hgb.core.graph import Array
from hgb.tables.column import Cells
from hgb.tables.files import DAMAGE, File
from hgb.tables.format import Format
from hgb.tables.header import Layout, find_layout, rows_needed
from hgb.tables.limits import require_within
from hgb.tables.values import as_text, from_values

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
LARGEST_EXACT = 10**15 - 1  # a spreadsheet keeps 15 digits


class ShownError(FileFormatError):
    """A cell shows an error, such as #N/A."""

    shown = ""


@dataclass(frozen=True)
class Sheet:
    file: File
    name: str
    layout: Layout
    size: int

    def fetch(self, positions: list[int]) -> tuple[list[Cells], Array]:
        above, has_merges = self.layout.above, self.file.suffix != ".ods"
        with _opened(self.file) as book:
            sheet = book.get_sheet_by_name(self.name, load_merged_cells=has_merges)
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
            merged = sheet.merged_cell_ranges if has_merges else []
        columns = []
        for at in positions:
            values = [row[at] if at < len(row) else None for row in rows]
            for (top, left), (bottom, _) in merged:  # a merged cell stands for each of its rows
                if left == at and above <= top < len(values):
                    values[top : bottom + 1] = [values[top]] * len(values[top : bottom + 1])
            values = [self._value(value, row, at) for row, value in enumerate(values[above:], above + 1)]
            columns.append(from_values(values, self.layout.format.decimal))
        return columns, np.arange(above + 1, len(rows) + 1)

    def _value(self, value: Any, row: int, at: int) -> Any:
        if not isinstance(value, CellError):
            return None if value == "" else value
        if value.value in self.layout.format.missing:
            return None
        error = ShownError(
            f"{self.file.place}/{self.name}, row {row}, column {self.layout.header[at]!r}",
            None,
            f'the cell shows the error {value.value}. Correct it, or set `missing: ["{value.value}"]` under '
            "format if it stands for no value.",
        )
        error.shown = value.value
        raise error


def sheet_names(file: File, hidden: bool) -> list[str]:
    """Without `hidden`, only the sheets that are shown and hold something."""
    with _opened(file) as book:
        sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        names = [each.name for each in sheets if hidden or each.visible == SheetVisibleEnum.Visible]
        if hidden or len(names) == 1:
            return names
        return [name for name in names if book.get_sheet_by_name(name, load_merged_cells=False).height]


def open_sheet(file: File, name: str, settings: Format, names: Collection[str]) -> Sheet:
    place = f"{file.place}/{name}"
    with _opened(file) as book:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        height, width = (each + 1 for each in sheet.end or (-1, -1))
        require_within("cells in a sheet", height * width, place, "Delete stray cells, or save it as CSV.")
        top = sheet.to_python(skip_empty_area=False, nrows=rows_needed(settings))
    layout = find_layout(place, {None: [list(map(as_text, row)) for row in top]}, settings, names)
    return Sheet(file, name, layout, height - layout.above)


@contextmanager
def _opened(file: File) -> Iterator[CalamineWorkbook]:
    source = file.seekable()
    try:
        if file.suffix != ".xls":
            with zipfile.ZipFile(source) as archive:
                size = sum(each.file_size for each in archive.infolist())
            file.require_size(size)
        with CalamineWorkbook.from_object(source) as book:
            yield book
    except (CalamineError, *DAMAGE) as error:
        raise file.error(
            f"cannot be read as a workbook ({error}). Save it again, with no password."
        ) from None

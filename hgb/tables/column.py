"""A table's column, which remembers its rows so that any fault can be shown in its place."""

import logging
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hgb.core.errors import FileFormatError, HGBError
from hgb.core.graph import Array
from hgb.core.text import quoted
from hgb.tables.format import Format

logger = logging.getLogger(__name__)

Cells = Any  # a pyarrow array
UNSEEN = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\0\u200b\ufeff"


@dataclass(frozen=True, eq=False)
class Column:
    table: str
    name: str
    cells: Cells
    rows: Array  # each cell's row number, as a spreadsheet shows it
    format: Format = field(default_factory=Format)
    largest_exact: float = np.inf  # of whole numbers, as the program that wrote them kept them

    @classmethod
    def of(cls, values: Any, table: str, name: str) -> Self:
        """From any sequence in memory."""
        cells = as_cells(pd.Series(values))
        return cls(table, name, cells, np.arange(1, len(cells) + 1))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Array) -> Self:
        return replace(self, cells=self.cells.take(positions), rows=self.rows[positions])

    @property
    def has_lists(self) -> bool:
        kinds = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
        return any(test(self.cells.type) for test in kinds)

    @property
    def holds_text(self) -> bool:
        return bool(pa.types.is_string(self.cells.type) or pa.types.is_large_string(self.cells.type))

    def text(self) -> Cells:
        """Composed (NFC), without the white space around it, and null where blank."""
        return composed(self._trimmed())

    def _trimmed(self) -> Cells:
        cells = self.cells
        if pa.types.is_floating(cells.type):
            # pandas turns integers into floats wherever one is missing.
            cells = pc.if_else(pc.is_nan(cells), None, cells)
            if pc.all(pc.equal(pc.floor(cells), cells)).as_py():
                exact = 2 ** (np.finfo(cells.type.to_pandas_dtype()).nmant + 1)
                self.refuse(
                    flags(pc.greater(pc.abs(cells), float(min(exact, self.largest_exact)))),
                    "{cell} is a float too large to have kept its digits. Store the column as text.",
                )
                cells = cells.cast(pa.int64())
        try:
            text = pc.utf8_trim(cells.cast(pa.large_string()), UNSEEN)
        except pa.ArrowException:
            raise self.error(f"holds {cells.type}, where one text or number per row is needed.") from None
        blank = pc.equal(text, "")
        return pc.if_else(blank, None, text) if pc.any(blank).as_py() else text

    def items(self, joined_by: str | None) -> tuple[Array, Self]:
        """Each text in the cells or their lists, and the position of its cell. Blanks are left out."""
        positions, items = np.arange(len(self)), self
        if self.has_lists or joined_by:
            lists = self.cells if self.has_lists else pc.split_pattern(self.text(), joined_by)
            positions = np.repeat(positions, pc.list_value_length(lists).fill_null(0).to_numpy())
            items = replace(self, cells=pc.list_flatten(lists), rows=self.rows[positions])
        items = replace(items, cells=items.text())
        if not items.cells.null_count:
            return positions, items
        filled = np.flatnonzero(flags(items.cells.is_valid()))
        return positions[filled], items.take(filled)

    def nth(self, at: int, name: str) -> Self:
        """Of a column of lists, each one's item at that position, or a blank where it is shorter."""
        lengths = pc.list_value_length(self.cells).fill_null(0).to_numpy()
        places = pa.array(np.cumsum(lengths) - lengths + at, mask=lengths <= at)
        return replace(self, name=name, cells=pc.list_flatten(self.cells).take(places))

    def blank(self) -> Array:
        if self.has_lists:
            return pc.list_value_length(self.cells).fill_null(0).to_numpy() == 0
        if self.holds_text:
            return flags(self._trimmed().is_null())
        return flags(pc.is_null(self.cells, nan_is_null=True))

    def error(self, cause: str) -> FileFormatError:
        return FileFormatError(f"{self.table}, column {self.name!r}", None, cause)

    def refuse(self, faulty: Array, cause: str | Callable[[int], str]) -> None:
        """Raise for the file's first faulty row, if there is one. `{cell}` in the cause shows its cell."""
        positions = np.flatnonzero(faulty)
        if not len(positions):
            return
        first = int(positions[self.rows[positions].argmin()])
        text = cause if isinstance(cause, str) else cause(first)
        text = text.replace("{cell}", quoted(str(self.cells[first].as_py())))
        if len(positions) > 1:
            text += f" The column has {len(positions) - 1:,} more like it."
        raise FileFormatError(f"{self.table}, row {self.rows[first]}, column {self.name!r}", None, text)


def flags(truths: Cells) -> Array:
    return np.asarray(truths.fill_null(False))


def composed(texts: Cells) -> Cells:
    """In Unicode's form NFC and without no-break spaces, so that texts which look the same are equal."""
    # Older versions of pyarrow's utf8_normalize do not compose.
    others = pc.unique(texts.filter(pc.invert(pc.string_is_ascii(texts)))).to_pylist()
    odd = [text for text in others if _composed(text) != text]
    if not odd:
        return texts
    mended = pa.array(list(map(_composed, odd)), texts.type)
    return pc.coalesce(pc.take(mended, pc.index_in(texts, pa.array(odd, texts.type))), texts)


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").replace("\u202f", " ")


def positions_in(texts: Cells, known: Cells) -> Array:
    """Each text's position among the known ones, or -1."""
    return np.asarray(pc.index_in(texts, value_set=known).fill_null(-1)).astype(np.int64)


def natural_order(texts: Cells) -> Array:
    """Shorter first, so that 9 comes before 10."""
    keys = pa.table({"length": pc.utf8_length(texts), "text": texts})
    order = pc.sort_indices(keys, [("length", "ascending"), ("text", "ascending")])
    return np.asarray(order).astype(np.int64)


def warn_of_lists(texts: Cells, what: str) -> None:
    if len(joined := texts.filter(pc.match_substring(texts, "|"))):
        logger.warning('%r becomes %s. If it is a list, set joined_by: "|".', joined[0].as_py(), what)


def plain(cells: Cells) -> Cells:
    return cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells


def as_cells(series: pd.Series) -> Cells:
    try:
        return plain(pa.array(series, from_pandas=True))
    except (pa.ArrowException, OverflowError):  # texts among numbers, say
        if series.map(pd.api.types.is_list_like).any():
            raise HGBError(
                f"The column {series.name!r} mixes lists with other cells, or holds lists of mixed kinds. "
                "Make every cell a list of texts."
            ) from None
        return pa.array(series.astype(str).mask(series.isna()), pa.large_string(), from_pandas=True)

"""The values of feature columns, in one form for each kind, however their table writes them.

Numbers and dates are floats with NaN for a blank, vectors and categories are lists, and texts are strings.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hgb.core.graph import Array
from hgb.datasets.importing.feature_columns import KINDS, FeatureColumns
from hgb.datasets.importing.spellings import blanked, named_items
from hgb.tables.column import Cells, Column, flags
from hgb.tables.dates import read_dates
from hgb.tables.numbers import NUMBER, read_numbers, refuse_mixed_marks
from hgb.tables.table import Rows

DATE_FIX = (
    'Correct it, say how dates are written beside `dates`, as in `time_format: "%d/%m/%Y"`, or list it in '
    "missing under format if it stands for no value."
)
_ENTRY = f"({NUMBER.strip('^$')}|nan|NaN|None|null|NULL)"
# One kind of gap in a cell, or the decimal commas of 0,1; 0,2 would give four numbers.
VECTOR = "|".join(f"^{_ENTRY}({gap}{_ENTRY})*$" for gap in (",", r"\s*,\s+", r"\s*;\s*", r"\s+"))


def key_of(kind: str, name: str) -> str:
    """What `read_values` calls a column, which may be listed under several kinds."""
    return f"{kind}:{name}"


def listed(spec: FeatureColumns) -> Iterator[tuple[str, str]]:
    """The kind and name of each feature column, in the order of the features."""
    return ((kind, name) for kind in KINDS for name in getattr(spec, kind))


def read_values(rows: Rows, spec: FeatureColumns) -> Rows:
    """Read each of the columns that `spec` lists as its kind."""
    refuse_mixed_marks(rows.columns[name] for name in spec.numeric)
    found = {}
    for kind, name in listed(spec):
        column = rows[name]
        if kind == "numeric":
            cells = _narrowed(read_numbers(column))
        elif kind == "dates":
            cells = pa.array(read_dates(blanked(column), spec.setting("time_format", name), DATE_FIX))
        else:
            cells = {"vectors": _vectors, "categorical": _categories, "text": Column.text}[kind](column)
        found[key_of(kind, name)] = replace(column, cells=cells)
    return Rows(found)


def as_table(values: Rows) -> pa.Table:
    return pa.table({key: values[key].cells for key in values.columns})


def from_table(table: pa.Table, place: str) -> Rows:
    """The reverse of `as_table`. Messages name the columns' table as `place`."""
    rows = np.arange(1, len(table) + 1)
    return Rows({key: Column(place, key.partition(":")[2], table[key], rows) for key in table.column_names})


def lengths(lists: Cells) -> Array:
    return np.asarray(pc.list_value_length(lists).fill_null(0))


def _narrowed(numbers: Array) -> Cells:
    """Half the memory, where that loses nothing."""
    narrow = numbers.astype(np.float32)
    return pa.array(narrow if np.array_equal(narrow, numbers, equal_nan=True) else numbers)


def _categories(column: Column) -> Cells:
    owners, items = named_items(column, None)
    return _lists(np.bincount(owners, minlength=len(column)), items.cells)


def _vectors(column: Column) -> Cells:
    """Lists of float32 that all have one length, or are empty."""
    lists = column.cells if column.has_lists else _split(blanked(column))
    counts = lengths(lists)
    try:
        numbers = np.asarray(pc.list_flatten(lists).cast(pa.float32(), safe=False).fill_null(np.nan))
    except pa.ArrowException:
        raise column.error(
            f"holds {column.cells.type}, where a flat list of numbers per row is needed."
        ) from None
    filled = np.flatnonzero(counts)
    starts = (np.cumsum(counts) - counts)[filled]
    blank = np.logical_and.reduceat(np.isnan(numbers), starts)  # as a join leaves them
    faulty = ~np.logical_and.reduceat(np.isfinite(numbers), starts) & ~blank
    column.take(filled).refuse(
        faulty,
        "{cell} has a blank, or a number that is not finite in float32. Fill it in, or clear the cell.",
    )
    if blank.any():
        numbers, counts = numbers[~np.isnan(numbers)], counts.copy()
        counts[filled[blank]] = 0
    width = int(np.bincount(counts[counts > 0], minlength=1).argmax())
    column.refuse(
        (counts > 0) & (counts != width),
        lambda at: f"{{cell}} has {counts[at]:,} numbers, but other rows have {width:,}. Give each as many.",
    )
    return _lists(counts, pa.array(numbers))


def _split(column: Column) -> Cells:
    """Vectors as JSON, Python, NumPy and SQL write them. Their decimal mark is a point in any locale."""
    text = pc.replace_substring_regex(column.text(), r"np\.\w+\(([^()]*)\)", r"\1")
    text = pc.utf8_trim_whitespace(pc.replace_substring_regex(text, r"(?s)^[\[({](.*)[\])}]$", r"\1"))
    text = pc.if_else(pc.equal(text, ""), None, text)
    column.refuse(
        flags(pc.match_substring(text, "...")),
        "{cell} has lost its middle to `...`, as NumPy prints long arrays. Save the table as Parquet.",
    )
    column.refuse(
        flags(pc.invert(pc.match_substring_regex(text, VECTOR))),
        "{cell} is not a vector like [0.5, -1.2]. Correct it, or list it in missing under format if it "
        "stands for no value.",
    )
    return pc.split_pattern_regex(pc.replace_substring_regex(text, "None|null|NULL", "nan"), r"[\s,;]+")


def _lists(counts: Array, items: Cells) -> Cells:
    items = items.combine_chunks() if isinstance(items, pa.ChunkedArray) else items
    return pa.LargeListArray.from_arrays(np.concatenate([[0], np.cumsum(counts, dtype=np.int64)]), items)

"""Numbers as people and spreadsheets write them. Where a mark could mean two things, a setting decides."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hgb.core.graph import Array
from hgb.tables.column import Cells, Column, composed, flags

NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
LARGEST = float(np.finfo(np.float32).max)
SPACES = "[ '\u00a0\u202f\u2019]"  # these group thousands in any locale that uses them


def read_numbers(column: Column, largest: float = LARGEST) -> Array:
    """As float64, with NaN for blanks. True is 1 and false is 0."""
    kind = column.cells.type
    is_number = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    if any(test(kind) for test in is_number):
        values = _floats(column.cells)
        if missing := [float(text) for text in column.format.missing if re.match(NUMBER, text)]:
            values = np.where(np.isin(values, missing), np.nan, values)
    else:
        text = column.text()
        if column.format.missing:
            text = pc.if_else(
                pc.is_in(text, composed(pa.array(column.format.missing, text.type))), None, text
            )
        values = _parse(column, text)
    column.refuse(np.abs(values) > largest, f"{{cell}} is too large. Numbers must lie within ±{largest:.2g}.")
    return values


def refuse_mixed_marks(columns: Iterable[Column]) -> None:
    """Beside a column with decimal commas, the point in 1.234 more likely groups thousands."""
    unsettled = [each for each in columns if each.format.decimal is None and each.holds_text]
    if any(pc.any(pc.match_substring(each.cells, ",")).as_py() for each in unsettled):
        for each in unsettled:
            _refuse_ambiguous(each, each.text(), ".")


def _parse(column: Column, text: Cells) -> Array:
    decimal = column.format.decimal
    if decimal is None and column.format.separator == ";":
        _refuse_ambiguous(column, text, ".")
    if decimal != ",":
        try:
            values = _floats(text)
            if np.isnan(values).sum() == text.null_count:  # else a cell spells NaN
                return values
        except pa.ArrowInvalid:
            pass
    truths = pc.index_in(pc.ascii_lower(text), pa.array(["false", "true", "0", "1"], text.type))
    if truths.null_count == text.null_count:
        return _floats(truths) % 2
    text = pc.replace_substring(text, "\u2212", "-")  # the typographic minus
    if decimal is None:
        _refuse_ambiguous(column, text, ",")
        decimal = "," if _has(text, ",").any() and not _has(text, r"\.").any() else "."
    # Without the setting, 1,234 beside 1.5 may as well be a slip for 1.234.
    groups = f"({SPACES}|[{'.' if decimal == ',' else ','}])" if column.format.decimal else SPACES
    grouped = pc.match_substring_regex(text, rf"^[-+]?[1-9]\d{{0,2}}({groups}\d{{3}})+([{decimal}]\d*)?$")
    text = pc.if_else(grouped, pc.replace_substring_regex(text, groups, ""), text)
    stray = _has(text, r"\." if decimal == "," else ",")
    text = pc.replace_substring(text, ",", ".")
    column.refuse(
        stray | (flags(text.is_valid()) & ~_has(text, NUMBER)),
        f'{{cell}} is not a number with the decimal mark "{decimal}". Correct it, or under format set '
        "decimal, or list it in missing if it stands for no value.",
    )
    return _floats(text)


def _refuse_ambiguous(column: Column, text: Cells, mark: str) -> None:
    """1,234 may be a thousand or about one, unless another cell shows what the mark does."""
    marked = flags(pc.match_substring(text, mark))
    if marked.any() and (_has(text, rf"^[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+$") == marked).all():
        column.refuse(
            marked,
            f'the "{mark}" in {{cell}} could mark decimals or thousands. Under format, set '
            '`decimal: "."` or `decimal: ","`.',
        )


def _has(text: Cells, pattern: str) -> Array:
    return flags(pc.match_substring_regex(text, pattern))


def _floats(cells: Cells) -> Array:
    return np.asarray(cells.cast(pa.float64(), safe=False).fill_null(np.nan))

"""Which kind of feature a column is, and which of a table's texts stand for no value."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hgb.core.errors import FileFormatError, HGBError
from hgb.core.graph import Array
from hgb.datasets.describing.naming import is_code
from hgb.datasets.describing.schema import Field, Surveyed
from hgb.datasets.importing.feature_columns import FeatureColumns
from hgb.datasets.importing.features.values import read_values
from hgb.datasets.importing.spellings import PLACEHOLDER
from hgb.tables.column import Cells, flags, positions_in
from hgb.tables.numbers import refuse_mixed_marks
from hgb.tables.table import Rows

MOST_CATEGORIES = 200
NUMBER_LIKE = r"^[-+\x{2212}]?[.,]?\d[\d.,' \x{a0}\x{202f}]*([eE][-+]?\d+)?$|^(?i:true|false)$"
ISO_DATE = r"^\d{4}[-/]\d\d?([-/]\d\d?([T ].*)?)?$"
OTHER_DATE = r"^\d\d?[-/.](\d\d?|[A-Za-z]{3})[-/.]\d{4}( .*)?$"
LAYOUTS = [
    day + time
    for day in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y")
    for time in ("", " %H:%M", " %H:%M:%S")
]


def declare_missing(table: Surveyed, fields: list[Field]) -> None:
    """Placeholders are missing, as are a few words among numbers. None, and NA among codes, are values."""
    missing, real = set[str](), set[str]()
    strays, texts = (
        dict[Field, Cells](),
        [each for each in fields if each.column.holds_text and len(each.values)],
    )
    for field in texts:
        suspect = _matching(field.values, PLACEHOLDER)
        found, rest = set(field.values.filter(suspect).to_pylist()), field.values.filter(~suspect)
        words = rest.filter(~_matching(rest, f"{NUMBER_LIKE}|{ISO_DATE}"))
        if 0 < len(words) <= 3 and len(rest) > 20 and _count(field, words) < 0.02 * field.filled:
            strays[field] = words
        are_codes = _matching(rest, "^[A-Z]{2,4}$").all()
        values_too = {"None", "NONE", *["NA"] * int(are_codes)} if len(words) else set()
        missing |= found - values_too
        real |= found & values_too
    for field, words in strays.items():  # `missing` is for the whole table, where they may be categories
        if not is_code(field.name) and all(_count(each, words) < 2 for each in texts if each not in strays):
            missing |= set(words.to_pylist())
    table.declare("missing", list(missing))
    table.declare("not_missing", list(real - missing))


def _count(field: Field, texts: Cells) -> int:
    return int((positions_in(field.items[1].cells, texts) >= 0).sum())


def leave_out_mixed_marks(table: Surveyed) -> None:
    """Beside decimal commas, the import asks what the point in 1.234 does."""
    numbers = [each for each in table.fields if each.kind == "numeric" and each.column.holds_text]
    commas = [each.column for each in numbers if each.share(",")][:1]
    for field in numbers:
        try:
            refuse_mixed_marks([*commas, field.column])
        except FileFormatError as error:
            field.kind, field.note = None, error.cause.rstrip(".")


def sort_column(field: Field) -> bool:
    """Set its kind, or a note on why it has none. Return whether it has values at all."""
    kind = field.column.cells.type
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        field.note = "bytes"
        return False
    try:
        if not len(field.values):
            field.note = "blank"
            return False
    except HGBError as error:
        if not pa.types.is_floating(kind):
            field.note = getattr(error, "cause", str(error)).rstrip(".")
            return False
        field.column = replace(field.column, cells=_as_text(field))
        return _reads_as(field, "numeric")
    if field.column.has_lists:
        is_vector = not pa.types.is_string(kind.value_type) and not is_code(field.name)
        if not (is_vector and _reads_as(field, "vectors")):
            field.kind, field.note = "categorical", ""
    elif len(field.values) == 1 and field.filled == len(field.column):
        field.note = "constant"
    elif not (_sort_numbers(field) or _sort_dates(field)):
        _sort_texts(field)
    return True


def _as_text(field: Field) -> Cells:
    """Whole floats too large to be ids are still amounts."""
    cells = field.column.cells
    return pc.if_else(pc.is_nan(cells), None, cells).cast(pa.large_string())


def _sort_numbers(field: Field) -> bool:
    if field.share(NUMBER_LIKE) < 1 or field.share(r"^0\d|^\d+\.\d+\.\d{4}$") or is_code(field.name):
        return False
    _reads_as(field, "numeric")
    return True


def _sort_dates(field: Field) -> bool:
    if field.share(ISO_DATE) == 1:
        return _reads_as(field, "dates")
    if field.share(OTHER_DATE) < 1:
        return False
    sample = Field(field.name, field.items[1].take(np.arange(min(field.filled, 20))))
    layouts = [
        each for each in LAYOUTS if _reads_as(sample, "dates", each) and _reads_as(field, "dates", each)
    ]
    if len(layouts) == 1:
        field.time_format, field.note = layouts[0], ""
    else:
        field.kind, field.note = None, "dates of an unclear layout; list it under dates, with a time_format"
    return True


def _sort_texts(field: Field) -> None:
    if field.share(r"^[\[{(]\s*[-+.\d]") > 0.9 and _reads_as(field, "vectors"):
        return
    field.note = ""
    if field.share(r"\S\|\S") > 0.2:
        listed = Field(field.name, field.column, joined_by="|")
        if len(listed.values) < listed.filled:
            vars(field).update(vars(listed))
            return
    repeats = 2 * len(field.values) <= field.filled
    if repeats and len(field.values) <= MOST_CATEGORIES:
        field.kind = "categorical"
    elif field.share(r"\pL\pL.*\s+\S") > 0.2 and not is_code(field.name):
        field.kind = "text"
    elif repeats and field.share(r"\pL") > 0.5:
        field.kind = "categorical"
    else:
        field.note = "too few rows share a value"


def _reads_as(field: Field, kind: str, layout: str | None = None) -> bool:
    """By the import's own code, so that the draft imports."""
    spec = FeatureColumns.model_validate({kind: [field.name], "time_format": layout})
    try:
        read_values(Rows({field.name: field.column}), spec)
    except HGBError as error:
        field.note = getattr(error, "cause", str(error)).rstrip(".")
        return False
    field.kind = kind
    return True


def _matching(texts: Cells, pattern: str) -> Array:
    return flags(pc.match_substring_regex(texts, pattern))

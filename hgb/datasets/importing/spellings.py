"""Ids and labels as exports spell them: a placeholder where there is none, and 3.0 for 3."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hgb.core.graph import Array
from hgb.tables.column import Cells, Column, flags, natural_order, positions_in

# What databases, pandas, R and spreadsheets write for no value. A plain "none" is more often a class.
PLACEHOLDER = (
    r"^((?i:null|\(null\)|n/a|n\.a\.|#n/a)|\\N|NaN|nan|NAN|NaT|NA|<NA>|None|NONE|undefined|\?|--?"
    r"|#(NULL|REF|VALUE|NUM|DIV/0)!|#NAME\?)$"
)
SENTINEL = r"^-(1|99+)$"
OPPOSITES = ({"-1", "1"}, {"-1", "+1"}, {"-", "+"})
FLOAT_OF_WHOLE = r"^(-?(0|[1-9]\d{0,14}))[.,]00?$"  # three zeros may be a thousand
ROUNDED = r"^-?(\d{16,}\.0|\d[.,]\d+[eE]\+\d+)$"


def as_texts(names: Sequence[str]) -> Cells:
    """Names from the settings, spelled as cells are."""
    return Column("", "", pa.array(names, pa.large_string()), np.arange(len(names))).text()


def positions_of(texts: Cells, known: Cells) -> Array:
    """Each text's position among the known ones, or -1. 3.0 finds 3, and 3 finds 3.0."""
    found = positions_in(texts, known)
    if len(lost := np.flatnonzero(found < 0)):
        found[lost] = positions_in(whole(texts.take(lost)), whole(known))
    return found


def whole(texts: Cells) -> Cells:
    """With 3 for 3.0, which is how pandas writes whole numbers beside a blank."""
    return pc.replace_substring_regex(texts, FLOAT_OF_WHOLE, r"\1")


def is_missing(column: Column, listed: Cells | None = None) -> Array:
    """Which cells the format's `missing` names. What `not_missing` or `listed` has is a value."""
    missing = np.zeros(len(column), bool)
    if column.format.missing and not column.has_lists:
        is_float = pa.types.is_floating(column.cells.type)  # which may be an amount of any size
        text = column.cells.cast(pa.large_string()) if is_float else column.text()
        at = np.flatnonzero(positions_of(text, as_texts(column.format.missing)) >= 0)
        missing[at] = ~_is_declared(text.take(at), column, listed)
    return missing


def blanked(column: Column, listed: Cells | None = None) -> Column:
    """With a blank in each cell that `is_missing`."""
    missing = is_missing(column, listed)
    return replace(column, cells=pc.if_else(missing, None, column.cells)) if missing.any() else column


def named_items(column: Column, joined_by: str | None, listed: Cells | None = None) -> tuple[Array, Column]:
    """As `Column.items`, without the cells and the items of lists that are missing."""
    positions, items = blanked(column, listed).items(joined_by)
    if (joined_by or column.has_lists) and (missing := is_missing(items, listed)).any():
        return positions[~missing], items.take(np.flatnonzero(~missing))
    return positions, items


def refuse_placeholders(items: Column, what: str, listed: Cells | None = None, fix: str = "") -> None:
    """Refuse an item that looks like no value, unless it is declared as one. `what` is such as "class"."""
    names = pc.unique(items.cells)
    plain = whole(names)
    if len(names) < 5 and set(plain.to_pylist()) in OPPOSITES:
        return
    sentinel = _matches(plain, SENTINEL)
    sentinel &= not (
        _matches(plain, r"^-\d") & ~sentinel
    ).any()  # among other negative numbers, it is one more
    for suspects in (names.filter(_matches(names, PLACEHOLDER)), plain.filter(sentinel)):
        if len(suspects := pc.unique(suspects.filter(~_is_declared(suspects, items, listed)))):
            shown = ", ".join(f"'{each}'" for each in suspects.to_pylist())
            items.refuse(
                positions_in(whole(items.cells), suspects) >= 0,
                f"{{cell}} looks like a placeholder. If it stands for no {what}, set `missing: [{shown}]` "
                f"under format. If it is a real {what}, set `not_missing: [{shown}]` there{fix}.",
            )


def distinct_names(columns: Sequence[Column]) -> Cells:
    """The texts in the columns, in natural order. Where whole numbers have two spellings, 3.0 is 3."""
    names = pc.unique(pa.chunked_array([pc.unique(each.cells) for each in columns], pa.large_string()))
    if _matches(names, ROUNDED).any():
        for column in columns:
            cause = "{cell} is a number that has lost digits on its way. Export the column as text."
            column.refuse(_matches(column.cells, ROUNDED), cause)
    if (floats := _matches(names, FLOAT_OF_WHOLE)).any():
        plain = whole(names)
        if not _matches(plain, r"^-?\d*[.,]\d+$").any():
            is_mixed = _matches(names, r"^-?\d+$").any() or len(pc.unique(plain)) < len(names)
            names = pc.unique(plain) if is_mixed else names
        elif len(twins := names.filter(floats & (positions_in(plain, names) >= 0))):
            _refuse_twins(columns, twins[0].as_py(), whole(twins)[0].as_py())
    return names.take(natural_order(names))


def _refuse_twins(columns: Sequence[Column], spelled: str, plain: str) -> None:
    """Beside 1.5, the names 1 and 1.0 may be two, as those of a chapter and its first section are."""
    other = next(each for each in columns if flags(pc.equal(each.cells, plain)).any())
    for column in columns:
        column.refuse(
            flags(pc.equal(column.cells, spelled)),
            f"{{cell}} may or may not be the '{plain}' of {other.table}, column {other.name!r}. Spell them "
            "alike if they are one, and else rename one.",
        )


def _is_declared(texts: Cells, column: Column, listed: Cells | None) -> Array:
    declared = positions_of(texts, as_texts(column.format.not_missing)) >= 0
    return declared if listed is None else declared | (positions_of(texts, listed) >= 0)


def _matches(texts: Cells, pattern: str) -> Array:
    return flags(pc.match_substring_regex(texts, pattern))

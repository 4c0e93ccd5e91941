"""Cells that each have a type of their own, as in a sheet or SQLite, as one column."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from typing import Any

import pyarrow as pa

from hgb.tables.column import Cells

UUID_BYTES = 16


def from_values(values: Sequence[Any], decimal: str | None) -> Cells:
    """A column of mixed kinds becomes text, in which numbers have the table's `decimal` mark."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {date, datetime}:  # a sheet gives midnight as a date
        return pa.array([datetime(*v.timetuple()[:3]) if type(v) is date else v for v in values])
    are_keys = kinds == {bytes} and all(len(each) == UUID_BYTES for each in values if each is not None)
    if (len(kinds) == 1 and not are_keys) or kinds == {int, float}:
        with suppress(pa.ArrowInvalid):  # an integer that no float holds
            return pa.array(values)
    return pa.array([None if each is None else as_text(each, decimal) for each in values], pa.large_string())


def as_text(value: Any, decimal: str | None = None) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal or ".")
    if isinstance(value, bool):
        return str(value).lower()  # as pyarrow spells it
    return value.hex() if isinstance(value, bytes) else str(value)

"""Dates and times. They are ISO or follow a stated layout, since 01/02/2024 could be either of two days."""

import re

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hgb.core.errors import HGBError
from hgb.core.graph import Array
from hgb.tables.column import Column, flags

YEAR_FIRST = r"^\d{4}(-\d\d?|(\d{4}|[-/. ]\d\d?[-/. ]\d\d?)([T ].*)?)?$"


def read_dates(column: Column, layout: str | None, fix: str) -> Array:
    """Return seconds since 1970 in UTC, with NaN for blanks. `fix` says where a layout is set."""
    if pa.types.is_timestamp(column.cells.type) or pa.types.is_date(column.cells.type):
        return seconds(column.cells.to_pandas())
    text = column.text()
    # pandas would take "now" and "today" for the moment of reading, and 2024.5 for May.
    possible = pc.match_substring_regex(text, r"\d" if layout else YEAR_FIRST)
    times = seconds(pc.if_else(possible, text, None).to_pandas(), layout)
    column.refuse(
        pd.isna(times) & flags(text.is_valid()),
        f"{{cell}} is not a date like {layout or '2024-01-31'}. {fix}",
    )
    return times


def seconds(dates: pd.Series, layout: str | None = None) -> Array:
    """Return seconds since 1970 in UTC, with NaN for what is no date."""
    try:
        moments = pd.to_datetime(dates, format=layout or "ISO8601", utc=True, errors="coerce")
    except (ValueError, re.error) as error:
        raise HGBError(f"time_format: {error}.") from None
    return (moments.dt.as_unit("us") - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds().to_numpy()

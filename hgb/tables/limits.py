"""The sizes beyond which an import is refused. docs/own-data.md states them."""

from hgb.core.errors import HGBError

MAX_CLASSES = 1000

LIMITS = {
    "bytes of text": 4 * 10**9,
    "rows": 100_000_000,
    "cells to read": 500_000_000,
    "cells in a sheet": 100_000_000,
    "nodes": 20_000_000,
    "edges": 100_000_000,
    "examples": 10_000_000,
    "relations": 2_000,
    "feature values": 500_000_000,
    "classes": MAX_CLASSES,
    "pairs of a labelled node and a class": 10**9,
}


def require_within(what: str, count: int, place: str, fix: str = "Import a part of the data.") -> None:
    if count > LIMITS[what]:
        raise HGBError(f"{place} has {count:,} {what}, and the limit is {LIMITS[what]:,}. {fix}")

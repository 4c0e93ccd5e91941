"""Which rows meet the conditions of a derived label."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow.compute as pc

from hgb.core.graph import Array
from hgb.datasets.importing.derived_keys import Condition
from hgb.datasets.importing.spellings import as_texts, blanked, positions_of, refuse_placeholders, whole
from hgb.tables.column import Cells, Column, flags
from hgb.tables.files import listed
from hgb.tables.numbers import read_numbers
from hgb.tables.table import Rows


def meeting(conditions: Mapping[str, Condition], rows: Rows, count: int) -> Array:
    """Whether each of the `count` rows meets them all."""
    met = np.ones(count, bool)
    for name, wanted in conditions.items():
        column = rows[name]
        if wanted.at_most is not None or wanted.at_least is not None:
            numbers = read_numbers(blanked(column))
            met &= numbers <= (np.inf if wanted.at_most is None else wanted.at_most)
            met &= numbers >= (-np.inf if wanted.at_least is None else wanted.at_least)
        for values in (wanted.one_of, None if wanted.equal is None else [wanted.equal]):
            if values:
                met &= _among(column, values)
        if wanted.not_equal is not None:
            named = as_texts([wanted.not_equal])
            column = blanked(column, named)
            refuse_placeholders(column.items(None)[1], "value", named)  # each would count as unequal
            met &= ~_among(column, [wanted.not_equal]) & ~column.blank()
    return met


def _among(column: Column, values: Sequence[str]) -> Array:
    """A value that no row has is refused, since a slip in it would give wrong labels that look right."""
    cells, wanted = _plain(column.text()), _plain(as_texts(values))
    present = pc.unique(cells).drop_null()
    if (lacking := positions_of(wanted, present) < 0).any():
        raise column.error(
            f"no row has {values[int(lacking.argmax())]!r}, only {listed(present[:100].to_pylist())}. "
            "Correct it under where."
        )
    return flags(pc.is_in(cells, wanted))


def _plain(texts: Cells) -> Cells:
    """With 3 for 3.0, and true for TRUE and True."""
    lower = pc.ascii_lower(texts)
    return pc.if_else(pc.is_in(lower, as_texts(["true", "false"])), lower, whole(texts))

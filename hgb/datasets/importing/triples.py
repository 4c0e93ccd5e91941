"""A table of triples: one of its columns names each row's relation."""

from collections.abc import Collection

import numpy as np
import pyarrow.compute as pc

from hgb.core.errors import HGBError
from hgb.core.graph import Array, Relation
from hgb.datasets.importing.spellings import distinct_names, named_items, positions_of, refuse_placeholders
from hgb.tables.column import Column
from hgb.tables.limits import require_within


def rows_by_relation(table: Relation, column: Column, taken: Collection[Relation]) -> dict[Relation, Array]:
    """The positions of each relation's cells. `table` has the types, and `taken` the other relations."""
    if column.has_lists:
        raise column.error("holds lists, but a row has one relation.")
    column.refuse(column.blank(), "the relation is blank. Fill it in, or remove the row.")
    positions, items = named_items(column, None)
    fix = "Check that it is the relations' column, or keep only the commoner ones."
    require_within("relations", len(pc.unique(items.cells)), f"{column.table}, column {column.name!r},", fix)
    refuse_placeholders(items, "relation")
    names = distinct_names([items])
    codes = positions_of(items.cells, names)
    groups = np.split(positions[np.argsort(codes, kind="stable")], np.cumsum(np.bincount(codes))[:-1])
    found = {table._replace(name=name): rows for name, rows in zip(names.to_pylist(), groups, strict=False)}
    for relation in sorted(found.keys() & taken):
        raise HGBError(
            f"The relation {relation} is in {column.table}, and in another table or the description too. "
            "Rename it under edges, or list the files as one table."
        )
    return found

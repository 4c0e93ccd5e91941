"""The ids that a user asks `hgb predict` about."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hgb.core.errors import FileFormatError, HGBError
from hgb.core.graph import Array
from hgb.tasks.names import Names

TITLES = ("id", "own_id", "user", "own_user", "head", "own_head")  # of predict's tables and of queries
FIX = "Write one id on each line, exactly as in the dataset, or give a table with the column id."


class GivenId(NamedTuple):
    """An id, and where it stands."""

    text: str
    file: str | None = None
    line: int | None = None
    whole_line: str = ""  # which may be the id itself, with its commas and quotes
    may_be_title: bool = False


def read_ids(path: Path) -> list[GivenId]:
    """Read one id from each line, or the column `id` of a table, such as one that `hgb predict` wrote."""
    from hgb.tables.files import InMemory
    from hgb.tables.format import Format
    from hgb.tables.header import column_key
    from hgb.tables.table import open_table
    from hgb.tasks.table import LINES, without_settings

    source, file = InMemory(str(path), path.read_bytes()), str(path)
    with without_settings(file, FIX):
        table, titled = open_table(source, "ids", LINES), None
        with suppress(FileFormatError):  # lines of ids need not form a table
            titled = open_table(source, "ids", Format(header=True), TITLES)
        keys = [column_key(each) for each in titled.header if each.strip()] if titled else []
        title = next((each for each in TITLES if each in keys), keys[0] if len(keys) == 1 else None)
        is_typed = table.format.header is None
        if titled and (is_typed or (title in TITLES and (len(keys) > 1 or titled.format.header_row != 1))):
            column = titled.with_columns([title or "id"]).read(logging.DEBUG)[title or "id"]
            cells = zip(column.text().to_pylist(), column.rows.tolist(), strict=True)
            return [GivenId(text, file, line) for text, line in cells]
        lines = table.read_lists()

    texts = ("\t".join(cell or "" for cell in cells).strip() for cells in lines.cells.to_pylist())
    wholes = {
        line: text for line, text in zip(lines.rows.tolist(), texts, strict=True) if text.strip(',;"\t ')
    }
    if not wholes:
        raise FileFormatError(file, None, "the file is empty. It needs one id on each line.")
    rows = {}
    with suppress(FileFormatError):  # as a spreadsheet saves them, between quotes and before commas
        text = InMemory("ids", "\n".join(wholes.values()).encode())
        parsed = open_table(text, "ids", Format(header=False)).read_lists().cells.to_pylist()
        rows = dict(zip(wholes, parsed, strict=True)) if len(parsed) == len(wholes) else {}
    ids = []
    for line, whole in wholes.items():
        filled = [cell.strip() for cell in rows.get(line, ()) if cell and cell.strip()]
        ids.append(GivenId(filled[0] if len(filled) == 1 else whole, file, line, whole))
    key = column_key(ids[0].text)
    return [ids[0]._replace(may_be_title=len(ids) > 1 and (key in TITLES or key.endswith("_id"))), *ids[1:]]


def positions_of(ids: Sequence[str], given: Sequence[GivenId], node_type: str) -> Array:
    """Return the given ids' positions among a type's `ids`, in the order given and without repeats."""
    names, found = Names(ids, f"an id of type {node_type}"), []
    for each, cell in zip(given, names.unescaped([each.text for each in given]), strict=True):
        exact = each.whole_line if each.whole_line != each.text else ""
        # An id that was typed or passed is taken as it is, unless it can only be a copy of predict's cell.
        spellings = exact if each.file else each.text, cell, *names.unescaped([each.text.strip()])
        tried = map(names.find, spellings)
        if (position := next((at for at in tried if at >= 0), None)) is not None:
            found.append(position)
        elif each.file is None:
            raise HGBError(names.unknown(cell))
        elif not each.may_be_title:
            raise FileFormatError(each.file, each.line, f"{names.unknown(cell)} {FIX}")
    return np.array(list(dict.fromkeys(found)), np.int64)

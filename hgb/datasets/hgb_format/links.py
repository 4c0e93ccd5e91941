"""link.dat and link.dat.test: the typed edges."""

import re
from array import array
from typing import IO, NamedTuple

import numpy as np

from hgb.core.errors import FileFormatError
from hgb.core.graph import Array
from hgb.core.text import read_index, read_rows

COLUMNS = ("head", "tail", "relation", "weight")
_NOT_POSITIVE = re.compile(r"-.+|0+([.,]0*)?(e.+)?|false", re.IGNORECASE)


class Links(NamedTuple):
    head_type: int
    tail_type: int
    edges: Array  # ids within each type, sorted
    lines: Array  # where each edge is in the file


def read_links(
    stream: IO[bytes], file: str, node_counts: list[int], tested: bool = False
) -> dict[int, Links]:
    """The edges of each relation, in order of relation id. The protocol ignores weights."""
    table = array("q")
    for line, (head, tail, relation, weight) in read_rows(stream, file, COLUMNS):
        if tested and _NOT_POSITIVE.fullmatch(weight):
            raise FileFormatError(
                file,
                line,
                f"the weight {weight} looks like the label of a negative pair, but every row here counts "
                "as a true link. Remove the row, or give negatives in <dataset>_ini_<relation>_label.txt.",
            )
        table.append(line)
        table.append(read_index(head, "head", file, line))
        table.append(read_index(tail, "tail", file, line))
        table.append(read_index(relation, "relation", file, line))
    rows = np.asarray(table).reshape(-1, 4)
    lines, ends, relations = rows[:, 0], rows[:, 1:3], rows[:, 3]

    offsets = np.cumsum([0, *node_counts])
    for row in np.flatnonzero(ends.max(axis=1) >= offsets[-1])[:1]:
        raise FileFormatError(
            file,
            int(lines[row]),
            f"dangling edge: there is no node {ends[row].max()}, as node ids end at {offsets[-1] - 1}. "
            "Add the node or remove the edge.",
        )
    types = np.searchsorted(offsets, ends, side="right") - 1

    links = {}
    for relation_id in np.unique(relations).tolist():
        own = np.flatnonzero(relations == relation_id)
        head_type, tail_type = types[own[0]].tolist()
        for row in own[(types[own] != types[own[0]]).any(axis=1)][:1]:
            raise FileFormatError(
                file,
                int(lines[row]),
                f"relation {relation_id} goes from node type {types[row, 0]} to {types[row, 1]} here, but "
                f"from {head_type} to {tail_type} on line {lines[own[0]]}. Give each pair of types, and each "
                "direction, a relation id of its own.",
            )
        own = own[np.lexsort((ends[own, 1], ends[own, 0]))]
        edges = np.stack([ends[own, 0] - offsets[head_type], ends[own, 1] - offsets[tail_type]])
        links[relation_id] = Links(head_type, tail_type, edges, lines[own])
    return links

"""node.dat: each node's type and features."""

from array import array
from typing import IO

import numpy as np
from scipy import sparse

from hgb.core.errors import FileFormatError
from hgb.core.graph import Array, Features
from hgb.core.text import PADDING, quoted, read_index, read_rows
from hgb.datasets.content import compact

COLUMNS = ("id", "name", "type", "features")
BATCH_CHARACTERS = 2**21


def read_nodes(stream: IO[bytes], file: str) -> tuple[list[int], list[Features]]:
    """The node count and the features of each type, by type id."""
    lines, ids, types = array("q"), array("q"), array("q")
    features: dict[int, _FeatureRows] = {}
    for line, (id_cell, _, type_cell, values) in read_rows(stream, file, COLUMNS):
        lines.append(line)
        ids.append(read_index(id_cell, "node id", file, line))
        types.append(read_index(type_cell, "node type", file, line))
        if types[-1] not in features:
            features[types[-1]] = _FeatureRows(file)
        features[types[-1]].add(line, values.strip(PADDING))

    id_array, type_array = np.asarray(ids), np.asarray(types)
    order = np.argsort(id_array, kind="stable")
    _check_numbering(id_array[order], type_array[order], np.asarray(lines)[order], file)
    matrices = [features[t].matrix(np.argsort(id_array[type_array == t])) for t in range(len(features))]
    return np.bincount(type_array).tolist(), matrices


def _check_numbering(ids: Array, types: Array, lines: Array, file: str) -> None:
    """Given rows sorted by id."""
    for row in np.flatnonzero(ids != np.arange(len(ids)))[:1]:
        if ids[row] < row:
            cause = f"node id {ids[row]} is repeated from line {lines[row - 1]}. Give each node one row."
        else:
            cause = f"has node id {ids[row]}, but no row has id {row}. Number the nodes from 0 without gaps."
        raise FileFormatError(file, int(lines[row]), cause)
    steps = np.diff(types, prepend=types[0])
    for row in np.flatnonzero(((steps != 0) & (steps != 1)) | ((ids == 0) & (types != 0)))[:1]:
        before = f", but node {row - 1} has type {types[row - 1]}" if row else ""
        raise FileFormatError(
            file,
            int(lines[row]),
            f"node {row} has type {types[row]}{before}. Number the types from 0 without gaps, "
            "and give the first ids to type 0, the next to type 1, and so on.",
        )


class _FeatureRows:
    """One type's features. Text becomes sparse rows a batch at a time, so memory follows the non-zeros."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._first_line = self._width = 0
        self._pending: dict[int, str] = {}  # by line
        self._pending_characters = 0
        self._batches: list[sparse.csr_array] = []

    def add(self, line: int, values: str) -> None:
        width = values.count(",") + 1 if values else 0
        if not self._first_line:
            self._first_line, self._width = line, width
        if width != self._width:
            raise FileFormatError(
                self._file,
                line,
                f"has {width} features, but line {self._first_line}, of the same node type, has "
                f"{self._width}. Give all nodes of a type the same number of features, or none.",
            )
        if values:
            self._pending[line] = values
            self._pending_characters += len(values)
            if self._pending_characters >= BATCH_CHARACTERS:
                self._convert_pending()

    def matrix(self, order: Array) -> Features:
        if not self._width:
            return None
        if self._pending:
            self._convert_pending()
        return compact(sparse.vstack(self._batches, format="csr")[order])

    def _convert_pending(self) -> None:
        rows = list(self._pending.values())
        numbers = _single_digits(rows, self._width)
        if numbers is None:
            numbers = _finite_numbers(rows)
        if numbers is None:
            line, values = next(row for row in self._pending.items() if _finite_numbers([row[1]]) is None)
            cells = enumerate(values.split(","), 1)
            column, cell = next((i, c) for i, c in cells if not c.strip() or _finite_numbers([c]) is None)
            raise FileFormatError(
                self._file,
                line,
                f"feature {column} is {quoted(cell)}, not a finite float32 number. Write numbers like 0.25, "
                "separated by commas, and fill in missing ones.",
            )
        places = np.flatnonzero(numbers != 0)  # several times faster than SciPy's own conversion
        coordinates = tuple(axis.astype(np.int32) for axis in np.divmod(places, self._width))
        nonzero = numbers.ravel()[places].astype(np.float32)
        self._batches.append(sparse.csr_array((nonzero, coordinates), shape=numbers.shape))
        self._pending, self._pending_characters = {}, 0


def _single_digits(rows: list[str], width: int) -> Array | None:
    """Bags of words are mostly rows like `0,0,1`, which need no number parser. Each row has `width` cells."""
    if any(len(row) != 2 * width - 1 or not row.isascii() for row in rows):
        return None
    characters = np.frombuffer("".join(rows).encode(), dtype=np.uint8).reshape(len(rows), -1)
    digits = characters[:, ::2] - np.uint8(ord("0"))  # any other character wraps around to above 9
    return digits if digits.max() <= 9 else None


def _finite_numbers(rows: list[str]) -> Array | None:
    try:
        numbers = np.loadtxt(rows, dtype=np.float32, delimiter=",", comments=None, ndmin=2)
    except ValueError:
        return None
    return numbers if np.isfinite(numbers).all() else None

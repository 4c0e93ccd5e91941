"""Predictions as files and as arrays, checked against the test items. Nothing here needs the answers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hgb.core.errors import FileFormatError, HGBError
from hgb.core.graph import Array, Graph
from hgb.core.pairs import row_numbers
from hgb.core.problem import Examples
from hgb.core.text import read_index, read_number
from hgb.tasks.table import read_table

ITEMS_SHOWN = 5


class Source(NamedTuple):
    """Where rows come from: a file and each one's line in it, or else an array."""

    file: str | None = None
    lines: Sequence[int] = ()

    def place(self, row: int) -> str:
        return f"row {row}" if self.file is None else f"line {self.lines[row]}"

    def error(self, row: int | None, cause: str) -> HGBError:
        if self.file is None:
            return HGBError(f"The predictions{'' if row is None else f', row {row}'}: {cause}")
        return FileFormatError(self.file, None if row is None else self.lines[row], cause)


@dataclass(frozen=True, eq=False)
class PredictionFormat:
    """One dataset's predictions. Checked ones have each test item once, and are sorted by query.

    By default a file's row is the query's ids and one number. A task with another layout overrides
    `query_rows`, `cells`, `parse` and `checked`, and keeps the check that the rows cover the test items.

    Args:
        task: The dataset's task.
        graph: Its graph.
        labelled: Its training examples.
        queries: Its distinct test items, in the order that arrays follow.
        title: Its name, for messages.
    """

    noun: ClassVar[str] = "item"

    task: Any
    graph: Graph
    labelled: Examples
    queries: Array
    title: str

    def query_rows(self, queries: Array) -> list[str]:
        """Return each query's row in a file, without the prediction."""
        return ["\t".join(map(str, row)) for row in queries.reshape(len(queries), -1).tolist()]

    def item(self, query: Array) -> str:
        """Return a query as a message about a file names it."""
        return " ".join(self.query_rows(query[None])[0].split())

    def cells(self, values: Array) -> Iterable[str]:
        """Return each prediction as the end of its row."""
        return map(repr, values.tolist())  # the shortest digits that read back as the same number

    def parse(self, stream: IO[bytes], file: str, most: int | None) -> tuple[Source, Examples]:
        """Return the lines, queries and predictions of a file's first `most` rows."""
        shape = self.queries.shape[1:]
        columns = (*([f"id{at + 1}" for at in range(shape[0])] if shape else ["id"]), "prediction")
        rows = dict(islice(read_table(stream, file, columns, {}), most))
        ids = [[read_index(cell, "id", file, line) for cell in cells[:-1]] for line, cells in rows.items()]
        values = [read_number(cells[-1], "prediction", file, line) for line, cells in rows.items()]
        queries = np.array(ids, np.int64).reshape(len(rows), *shape)
        return Source(file, list(rows)), Examples(queries, self.checked(np.array(values), queries))

    def checked(self, predicted: Array, queries: Array) -> Array:
        """Return an array's predictions for these queries as `task.score` takes them, or raise."""
        fix = f"Give one finite number for each test {self.noun}."
        values = as_scores(predicted, (len(queries),), fix).astype(np.float64)
        are_classes = (
            self.labelled.targets.dtype.kind != "f" and (values == np.clip(values // 1, -1, 2**53)).all()
        )
        return values.astype(np.int64) if are_classes else values

    def with_scores(self, predicted: ArrayLike, scores: ArrayLike) -> Array:
        """Return predicted classes and the positive class's scores as one array."""
        raise HGBError(f"Only a set of two classes takes `scores`, and {self.title} is none. Leave them out.")

    def pack(self, values: Array) -> Array:
        """Return the numbers that a board entry keeps of checked predictions. They must score the same."""
        return values

    def unpack(self, packed: Array) -> Array:
        """Return the predictions that an entry's numbers stand for."""
        return packed

    def text(self, predictions: Examples) -> str:
        """Return the content of a file that `read` reads back as `predictions`."""
        rows = zip(self.query_rows(predictions.queries), self.cells(predictions.targets), strict=True)
        return "".join(f"{start}\t{end}\n" for start, end in rows)

    def read(self, stream: IO[bytes], file: str, listed: Array) -> Examples:
        """Return a file's predictions. `listed` has the test items as often as the test set lists them."""
        # One row more than the test set has is sure to be at fault, so the rest need not fill the memory.
        return self._cover(*self.parse(stream, file, len(listed) + 1), listed)

    def check(
        self, predicted: ArrayLike, ids: ArrayLike | None, scores: ArrayLike | None, listed: Array
    ) -> Examples:
        """Return an array's predictions. Its rows follow `ids`, or else `queries`."""
        queries = self.queries if ids is None else as_array(ids, "ids")
        if not queries.ndim or queries.shape[1:] != self.queries.shape[1:] or queries.dtype.kind not in "iu":
            raise HGBError(
                f"The ids are {queries.dtype} of shape {queries.shape}, not integers like `dataset.queries`, "
                f"of shape {self.queries.shape}. Pass its rows, in any order."
            )
        values = as_array(predicted, "predictions") if scores is None else self.with_scores(predicted, scores)
        return self._cover(
            Source(), Examples(queries.astype(np.int64), self.checked(values, queries)), listed
        )

    def _cover(self, source: Source, given: Examples, listed: Array) -> Examples:
        """The rows must give exactly the test items, each once or as often as listed, with one prediction."""
        noun, name = self.noun, self.item if source.file else lambda query: str(query.tolist())
        lister = "`hgb datasets queries`" if source.file else "`dataset.queries`"
        fix = f"Give one row for each {noun} that {lister} lists."
        numbers = row_numbers(np.concatenate([listed, given.queries]))
        wanted, item_of = np.split(numbers, [len(listed)])
        allowed, times = (np.bincount(each, minlength=numbers.max() + 1) for each in (wanted, item_of))
        for row in np.flatnonzero(allowed[item_of] == 0)[:1]:
            cause = f"extra id: {noun} {name(given.queries[row])} is not a test {noun} of {self.title}."
            raise source.error(row, f"{cause} {fix}")

        first = np.full(len(allowed), len(given))
        np.minimum.at(first, item_of, np.arange(len(given)))
        first_row, values = first[item_of], given.targets
        differs = (values != values[first_row]).any(axis=tuple(range(1, values.ndim)))
        is_repeat = first_row != np.arange(len(given))
        for row in np.flatnonzero(is_repeat & (differs | (times != allowed)[item_of]))[:1]:
            often = "more often than" if (times > allowed)[item_of[row]] else "but not as often as"
            how = " with another prediction" if differs[row] else f", {often} the test set lists it"
            start = f"{noun} {name(given.queries[row])} is repeated from {source.place(first_row[row])}"
            raise source.error(row, f"{start}{how}. {fix}")

        if len(missing := listed[np.unique(wanted, return_index=True)[1][times == 0]]):
            shown = ", ".join(map(name, missing[:ITEMS_SHOWN]))
            shown += f" and {len(missing) - ITEMS_SHOWN} more" * (len(missing) > ITEMS_SHOWN)
            cause = f"missing {len(missing)} of the {len(allowed)} test {noun}s of {self.title}: {shown}."
            raise source.error(None, f"{cause} {fix}")
        return given.take(first)


def as_array(values: ArrayLike, what: str) -> Array:
    try:
        return np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise HGBError(f"The {what} do not form an array ({error}). Pass a NumPy array.") from None


def as_scores(values: ArrayLike, shape: tuple[int, ...], fix: str) -> Array:
    """A finite floating-point copy, in no less precision than it came in."""
    scores = as_array(values, "scores")
    if scores.shape != shape:
        raise HGBError(f"The array has shape {scores.shape}, not {shape}. {fix}")
    if not np.can_cast(scores.dtype, np.float64):
        raise HGBError(f"The values are {scores.dtype}, not real numbers of at most 64 bits. {fix}")
    if not (is_finite := np.isfinite(scores)).all():
        place = np.argwhere(~is_finite)[0]
        raise HGBError(f"The value {scores[tuple(place)]} in row {place[0]} is not finite. {fix}")
    return scores.astype(np.result_type(scores.dtype, np.float32))


def ranks(scores: Array) -> Array:
    """Ties included, they are all that a ranking metric reads of scores, in a fraction of the bytes."""
    return np.unique(scores, return_inverse=True)[1]

"""Scores for pairs, as files and as arrays, checked against the frozen test pairs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import IO

import numpy as np
from numpy.typing import ArrayLike

from hgb.core.errors import FileFormatError, HGBError
from hgb.core.graph import Array
from hgb.core.problem import Examples
from hgb.core.text import PADDING, quoted, read_index
from hgb.datasets import Dataset
from hgb.evaluation.arrays import as_array, as_scores
from hgb.evaluation.table import read_table
from hgb.tasks import LinkPrediction

COLUMNS = ("head", "tail", "relation", "score")


@dataclass(frozen=True)
class _Source:
    """How to speak of the rows of a file, or of an array."""

    pair: Callable[[Array], str]  # a query, in the ids that this source uses
    place: Callable[[int], str]  # a row
    error: Callable[[int | None, str], HGBError]
    fix: str


@dataclass(frozen=True)
class LinkPredictions:
    dataset: Dataset
    task: LinkPrediction

    def query_rows(self) -> list[str]:
        return self._rows(self.dataset.queries)

    def text(self, predictions: Examples) -> str:
        # repr gives the shortest digits that read back as the same number.
        rows = zip(self._rows(predictions.queries), predictions.targets.tolist(), strict=True)
        return "".join(f"{start}\t{score!r}\n" for start, score in rows)

    def read(self, stream: IO[bytes], file: str, listed: Array) -> Examples:
        relation_ids = self.task.relation_ids
        positions = {relation_id: position for position, relation_id in enumerate(relation_ids)}
        defaults = {"relation": str(relation_ids[0])} if len(relation_ids) == 1 else {}
        ids: list[int] = []
        lines, scores = [], []
        # One row more than the test set has is sure to be at fault, so the rest need not fill the memory.
        rows = islice(read_table(stream, file, COLUMNS, defaults), len(listed) + 1)
        for line, (head, tail, relation, score) in rows:
            position = positions.get(read_index(relation, "relation", file, line))
            if position is None:
                raise FileFormatError(
                    file,
                    line,
                    f"relation {relation.strip(PADDING)} is not tested in {self.dataset.name}. Use "
                    f"{' or '.join(map(str, relation_ids))}; the columns are {', '.join(COLUMNS)}.",
                )
            lines.append(line)
            ids += position, read_index(head, "head", file, line), read_index(tail, "tail", file, line)
            scores.append(_read_score(score, file, line))

        queries = np.array(ids, dtype=np.int64).reshape(-1, 3)
        queries[:, 1:] -= self._offsets()[queries[:, 0]]
        source = _Source(
            pair=lambda query: "{} -> {} of relation {}".format(*self._file_ids(query[None])[0]),
            place=lambda row: f"line {lines[row]}",
            error=lambda row, cause: FileFormatError(file, None if row is None else lines[row], cause),
            fix="Give one row for each pair that `hgb datasets queries` lists.",
        )
        return self._cover(queries, np.array(scores), listed, source)

    def check(self, predicted: ArrayLike, ids: ArrayLike | None, listed: Array) -> Examples:
        fix = "Pass the rows of `dataset.queries` as ids, in any order."
        queries = self.dataset.queries if ids is None else as_array(ids, "ids")
        if queries.shape[1:] != (3,) or queries.dtype.kind not in "iu":
            raise HGBError(
                f"The ids are {queries.dtype} of shape {queries.shape}, not integer triples. {fix}"
            )
        scores = as_scores(predicted, (len(queries),), "Give one finite score for each pair.")
        source = _Source(
            pair=lambda query: str(query.tolist()),
            place=lambda row: f"row {row}",
            error=lambda row, cause: HGBError(f"The ids{'' if row is None else f', row {row}'}: {cause}"),
            fix=fix,
        )
        return self._cover(queries.astype(np.int64), scores.astype(np.float64), listed, source)

    def _cover(self, queries: Array, scores: Array, listed: Array, source: _Source) -> Examples:
        """The rows must give exactly the frozen pairs, each once or as often as listed, with one score."""
        name = self.dataset.name
        frozen, example, allowed = np.unique(self._keys(listed), return_index=True, return_counts=True)
        keys = self._keys(queries)
        pair_of = np.minimum(np.searchsorted(frozen, keys), len(frozen) - 1)
        for row in np.flatnonzero(frozen[pair_of] != keys)[:1]:
            raise source.error(row, f"{source.pair(queries[row])} is not a test pair of {name}. {source.fix}")

        given = np.bincount(pair_of, minlength=len(frozen))
        first = np.full(len(frozen), len(keys))
        np.minimum.at(first, pair_of, np.arange(len(keys)))
        first_row = first[pair_of]
        is_repeat = first_row != np.arange(len(keys))

        def refuse_repeats(faulty: Array, cause: str, fix: str) -> None:
            for row in np.flatnonzero(faulty & is_repeat)[:1]:
                start = f"{source.pair(queries[row])} is repeated from {source.place(first_row[row])}"
                raise source.error(row, f"{start}{cause}. {fix}")

        refuse_repeats(scores != scores[first_row], " with another score", "Give each pair one score.")
        refuse_repeats((given > allowed)[pair_of], ", more often than the test set lists it", source.fix)
        refuse_repeats((given < allowed)[pair_of], ", but not as often as the test set lists it", source.fix)

        pairs = listed[example]
        for position, relation in enumerate(self.task.relations):
            if not given[pairs[:, 0] == position].any():
                cause = f"no row has relation {self.task.relation_ids[position]} ({relation})."
                raise source.error(None, f"{cause} {source.fix}")
        if len(missing := pairs[given == 0]):
            cause = f"missing {len(missing)} of the {len(pairs)} test pairs of {name}"
            raise source.error(None, f"{cause}, such as {source.pair(missing[0])}. {source.fix}")
        return Examples(pairs, scores[first])

    def _keys(self, queries: Array) -> Array:
        """One number per row, in the rows' sort order, or -1 for ids that could pass for another pair's."""
        nodes = self.dataset.graph.total_nodes
        in_range = ((queries >= 0) & (queries < [len(self.task.relations), nodes, nodes])).all(axis=1)
        return np.where(in_range, queries @ np.array([nodes * nodes, nodes, 1]), -1)

    def _offsets(self) -> Array:
        offsets = self.dataset.graph.offsets
        return np.array([[offsets[r.head], offsets[r.tail]] for r in self.task.relations])

    def _file_ids(self, queries: Array) -> list[list[int]]:
        heads, tails = self.task.global_pairs(self.dataset.graph, queries)
        return np.column_stack([heads, tails, np.array(self.task.relation_ids)[queries[:, 0]]]).tolist()

    def _rows(self, queries: Array) -> list[str]:
        return [f"{head}\t{tail}\t{relation}" for head, tail, relation in self._file_ids(queries)]


def _read_score(cell: str, file: str, line: int) -> float:
    try:
        score = float(cell.strip(PADDING))
    except ValueError:
        score = math.nan
    if not math.isfinite(score) or "_" in cell:  # float also reads `1_0`
        cause = f"the score {quoted(cell)} is not a finite number. Write it like 0.25 or -3.1e-2."
        raise FileFormatError(file, line, cause)
    return score

"""Scoring predictions against a dataset's sealed test answers."""

import logging
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from hgb.core.errors import FileFormatError, HGBError
from hgb.core.graph import Array
from hgb.core.outputs import verified
from hgb.core.pairs import row_numbers
from hgb.core.problem import Examples
from hgb.core.result import Result, make_result
from hgb.core.writing import write_whole
from hgb.datasets import Dataset, load_dataset
from hgb.datasets.load import split_for_seed
from hgb.datasets.revision import ImportedSet
from hgb.evaluation.jackknife import Shifts, shifts
from hgb.evaluation.lists import read_places, write_lists
from hgb.evaluation.revisions import with_revision_advice
from hgb.tasks.arrays import is_text
from hgb.tasks.link_prediction.all_tails import ScoreTails
from hgb.tasks.names import HGB, OWN
from hgb.tasks.predictions import PredictionFormat

if TYPE_CHECKING:
    from hgb.tasks.table import Sheet

logger = logging.getLogger(__name__)

FRAME = "The DataFrame"


class Evaluator:
    """Scores predictions against a dataset's test answers, which nothing else may open.

    Args:
        dataset: A `Dataset`, or a name or path as for `load_dataset`.
    """

    def __init__(self, dataset: Dataset | str | os.PathLike[str]) -> None:
        self.dataset = dataset if isinstance(dataset, Dataset) else load_dataset(dataset)
        self._by_name = not isinstance(dataset, Dataset)
        if self.dataset.defect is not None:
            raise HGBError(f"{self.dataset.name} can be audited, but not scored. {self.dataset.defect}")
        if heads := self.dataset.provenance.get("heads_without_negatives"):
            logger.warning(
                "%d test heads of %s have no negative pair, and get an MRR of 1 from any model.",
                heads,
                self.dataset.name,
            )
        self._format = self.dataset.prediction_format
        self._answers = self.dataset.entry_with_answers().sealed_answers(self.dataset.fingerprint)
        for caveat in self.dataset.task.caveats(self.dataset.graph, self.dataset.labelled, self._answers):
            logger.warning("In %s, %s", self.dataset.name, caveat)

    def score(
        self,
        predicted: ArrayLike,
        ids: ArrayLike | None = None,
        *,
        scores: ArrayLike | None = None,
        numbered: bool = False,
    ) -> dict[str, float]:
        """Score one run.

        Args:
            predicted: One row for each test item, in the order of `dataset.queries`. Or a DataFrame with the
                columns of a prediction file, such as `hgb.predict` returns.
            ids: The rows of `dataset.queries` in another order, or the same under your own ids, if
                `predicted` follows that one.
            scores: On a set of two classes, a number for each row that is higher where the positive class
                is likelier. They add `roc_auc` and `average_precision`.
            numbered: Whether integers are positions, as in `dataset.queries` and `logits.argmax(1)`. Text
                always stands for your own ids and names. Integers that could be either are refused.

        Returns:
            Each metric's score by its name.

        Shapes:
            predicted: Classes `[nodes]`, 0s and 1s `[nodes, classes]` on a multi-label set, numbers
                `[nodes]` for regression, raw scores `[pairs]` for links, or items `[users, 20 or more]`,
                best first.
        """
        if _is_table(self._format, predicted, ids, scores):
            evaluator, predictions = self._read(_as_frame(predicted), FRAME)
            return evaluator._score(predictions)
        if (ids := _own_index(self._format, predicted) if ids is None else ids) is None and self._by_name:
            self._require_one_split()
        return self._score(self._format.check(predicted, ids, scores, numbered, self._answers.queries))

    def rank_all_tails(self, score_tails: ScoreTails) -> dict[str, float]:
        """Rank each test link against all tails of the right type, other than the head's known ones.

        Args:
            score_tails: `score_tails(position, heads)` returns scores `[heads, tails]` for the relation
                `task.relations[position]`.

        Returns:
            `filtered_mrr` and `filtered_hits@10`.
        """
        return self.dataset.task.rank_all_tails(self.dataset.graph, self._answers, score_tails)

    def evaluate(self, *runs: str | os.PathLike[str] | ArrayLike, numbered: bool = False) -> Result:
        """Score one or more runs, as `hgb evaluate` does.

        Args:
            *runs: For each run, the path of a prediction file, or an array or DataFrame as for `score`.
            numbered: As for `score`.

        Returns:
            The result document, with each run's scores and the mean of those that all runs have.
        """
        if not runs:
            raise HGBError("There is nothing to evaluate. Give at least one prediction file or array.")
        if sum(not (isinstance(run, str | os.PathLike) or _is_table(self._format, run)) for run in runs) > 1:
            self._require_one_split()
        return self.result([self._run(run, numbered) for run in runs])

    def read_run(self, stream: IO[bytes], file: str, limit: int | None = None) -> dict[str, Any]:
        """Internal: one entry of a result's `runs`, from an open prediction file alone.

        Args:
            stream: The file's bytes.
            file: Its name, whose suffix says what the bytes are.
            limit: The most bytes that it may unpack to.
        """
        evaluator, predictions = self._read(stream.read(), file, limit)
        return {"file": file, **evaluator._split_field(), "test": evaluator._score(predictions)}

    def read(self, file: str | os.PathLike[str]) -> tuple["Evaluator", Examples, Array | None]:
        """Internal: the evaluator of a file's split, its checked predictions by query, and their places.

        Args:
            file: A prediction file. The places are in the ranked lists beside it, and None without those.
        """
        own, predictions = self._read(Path(file).read_bytes(), os.fspath(file))
        return own, predictions, read_places(Path(file), own._format, predictions)

    def score_places(self, places: Array | None) -> dict[str, float]:
        """Internal: the metrics of a run's ranked lists.

        Args:
            places: As `read` gives them.
        """
        if places is None:
            return {}
        return self.dataset.task.score_places(self._new_answers, places[row_numbers(self._answers.queries)])

    @cached_property
    def _new_answers(self) -> Examples:
        return self.dataset.task.new_answers(self.dataset.graph, self._answers)

    def shifts(self, predicted: Array, places: Array | None = None) -> Shifts:
        """Internal: how each score moves without each group of test items. It must not leave a server.

        Args:
            predicted: Checked predictions, sorted by query.
            places: As `read` gives them.
        """
        task, rows = self.dataset.task, row_numbers(self._answers.queries)
        of_lists = {} if places is None else shifts(task, self._new_answers, places[rows], task.score_places)
        return of_lists | shifts(task, self._answers, predicted[rows])

    def result(self, runs: Sequence[dict[str, Any]]) -> Result:
        """Internal: the result document for such entries.

        Args:
            runs: Entries as `read_run` gives them.
        """
        return make_result(
            task=self.dataset.task,
            dataset=self.dataset.name,
            fingerprint=self.dataset.fingerprint,
            runs=runs,
            provenance=self.dataset.provenance,
        )

    def _run(self, run: str | os.PathLike[str] | ArrayLike, numbered: bool) -> dict[str, Any]:
        if _is_table(self._format, run):
            evaluator, predictions = self._read(_as_frame(run), FRAME)
            return {**evaluator._split_field(), "test": evaluator._score(predictions)}
        if not isinstance(run, str | os.PathLike):
            return {**self._split_field(), "test": self.score(run, numbered=numbered)}
        file = os.fspath(run)
        try:
            verified(Path(file))
            own, predictions, places = self.read(file)
        except OSError as error:
            raise FileFormatError(
                file, None, f"{error.strerror}. Give one prediction file per run."
            ) from None
        return {
            "file": file,
            **own._split_field(),
            "test": own.score_places(places) | own._score(predictions),
        }

    def _require_one_split(self) -> None:
        """The splits' test sets can be of one size, so an array for another would get a wrong score."""
        if self.dataset.splits > 1:
            name = self.dataset.name
            raise HGBError(
                f"{name} has {self.dataset.splits} splits, and an array does not say which one it is for. "
                f"Name it, as in Evaluator('{name}:0'), or give prediction files."
            )

    def _split_field(self) -> dict[str, int]:
        return {} if self.dataset.split is None else {"split": self.dataset.split}

    def _read(self, content: Any, file: str, limit: int | None = None) -> tuple["Evaluator", Examples]:
        try:
            return self._read_table(content, file, limit)
        except FileFormatError as fault:
            raise with_revision_advice(fault, self.dataset, content, file, limit) from None

    def _read_table(self, content: Any, file: str, limit: int | None) -> tuple["Evaluator", Examples]:
        sheet = self._format.open(content, file, self._answers.queries, limit)
        own = Evaluator(self._split_of(sheet)) if self.dataset.splits > 1 else self
        if not (isinstance(own.dataset.cache, ImportedSet) and own._format.may_omit_answers(sheet)):
            return own, own._format.read(sheet, own._answers.queries)
        cause = (
            f"`hgb predict` lists only new items, and so leaves out the test items of {self.dataset.name}. "
            f"Score the run's own lists instead, such as {self.dataset.name}_1.txt in its folder."
        )
        try:
            predictions = own._format.read(sheet, own._answers.queries)
        except FileFormatError as fault:
            raise FileFormatError(fault.file, fault.line, f"{fault.cause}\nIn any case, {cause}") from None
        if not any(own._score(predictions).values()):
            raise FileFormatError(file, None, f"holds no test item. {cause}")
        return own, predictions

    def _split_of(self, sheet: "Sheet") -> Dataset:
        """The split whose test items a file lists, or else the nearest, which will say what is amiss."""
        listed, gaps = self._format.queries_in(sheet, own=False), list[tuple[int, int]]()
        while len(gaps) < self.dataset.splits and (0, 0) not in gaps:
            tested = split_for_seed(self.dataset, len(gaps)).queries
            gaps.append((len(np.setdiff1d(tested, listed)), len(np.setdiff1d(listed, tested))))
        if (0, 0) not in gaps and sum(not missing for missing, _ in gaps) > 1:
            fix = f"Name the one that the model was trained on, as in {self.dataset.name}:0."
            raise sheet.source.error(None, f"has the test items of several splits. {fix}")
        return split_for_seed(self.dataset, gaps.index(min(gaps)))

    def _score(self, predictions: Examples) -> dict[str, float]:
        # Both sides are sorted, and the checks have shown that they differ only in the answers' repeats.
        task = self.dataset.task
        scores = task.score(self._answers, predictions.targets[row_numbers(self._answers.queries)])
        for name, score in scores.items():
            low, high = task.metric(name).bounds
            if not (np.isfinite(score) and low <= score <= high):
                raise HGBError(f"{name} is {score}, outside {low} to {high}. Correct its function or bounds.")
        return scores


def write_predictions(
    path: str | os.PathLike[str],
    dataset: Dataset,
    predicted: ArrayLike,
    ids: ArrayLike | None = None,
    *,
    scores: ArrayLike | None = None,
    numbered: bool = False,
    score_tails: ScoreTails | None = None,
) -> None:
    """Write one run's predictions as a file for `hgb evaluate`. This needs no test answers.

    The file is in HGB's submission format, or for a set imported with ids or class names, a tab-separated
    table with those and with HGB's numbers.

    Args:
        path: The file to write.
        dataset: The dataset that they are for.
        predicted: As for `Evaluator.score`.
        ids: The same.
        scores: The same. They become a further column.
        numbered: The same.
        score_tails: As for `Evaluator.rank_all_tails`. Each test head's best new tails then go to a second
            file, whose name ends in `.lists`, and add `ndcg@20` and `recall@20`.
    """
    layout, listed = dataset.prediction_format, dataset.queries
    if _is_table(layout, predicted, ids, scores):
        sheet = layout.open(_as_frame(predicted), FRAME, listed)
        if isinstance(dataset.cache, ImportedSet) and layout.may_omit_answers(sheet):
            Evaluator(dataset).score(predicted)  # the file would no longer show where its lists come from
        predictions = layout.read(sheet, listed)
    else:
        ids = _own_index(layout, predicted) if ids is None else ids
        predictions = layout.check(predicted, ids, scores, numbered, listed)
    lists = layout.best_lists(score_tails) if score_tails else None
    if score_tails and lists is None:
        raise HGBError(f"{dataset.name} has no links to rank. Leave out `score_tails`.")
    write_whole(Path(path), layout.text(predictions))
    if lists is not None:
        write_lists(Path(path), predictions, lists)


def _is_pandas(value: object) -> bool:
    """Without importing pandas, or looking into it while another thread does."""
    kinds = {(each.__module__.partition(".")[0], each.__name__) for each in type(value).__mro__}
    return bool(kinds & {("pandas", "DataFrame"), ("pandas", "Series")})


def _as_frame(table: Any) -> Any:
    """A Series holds the answers, whatever its name, unless that says how to read them."""
    if table.ndim > 1:
        return table
    return table.to_frame(table.name if str(table.name).startswith((OWN, HGB, "prediction")) else "")


def _is_table(layout: PredictionFormat, predicted: Any, ids: object = None, scores: object = None) -> bool:
    """Whether a DataFrame or Series names its rows' ids. Any other one counts as an array."""
    if not _is_pandas(predicted):
        return False
    titles = {*layout.id_columns, "node0"}
    found = (str(each).strip().casefold() for each in [*_as_frame(predicted), *predicted.index.names])
    if not any(each.removeprefix(OWN).removeprefix(HGB) in titles for each in found):
        return False
    if predicted.ndim > 1 and (ids is not None or scores is not None):
        raise HGBError("A DataFrame has its ids and scores as columns. Leave out `ids` and `scores`.")
    return ids is None and scores is None


def _own_index(layout: PredictionFormat, predicted: Any) -> Array | None:
    """An index of text, or one named as ids are, holds ids, and the rows need not follow the queries."""
    if not _is_pandas(predicted):
        return None
    index = np.array(predicted.index.tolist())
    return index if is_text(index) or _is_table(layout, predicted) else None

"""Scoring predictions against a dataset's sealed test answers."""

import os
from typing import Any

from numpy.typing import ArrayLike

from hgb.core.errors import HGBError
from hgb.core.problem import Examples
from hgb.core.result import Result, make_result
from hgb.datasets import Dataset, load_dataset
from hgb.evaluation.predictions import check_predictions, read_predictions


class Evaluator:
    """Scores test predictions for a dataset, given as a `Dataset`, a registered name or a path."""

    def __init__(self, dataset: Dataset | str | os.PathLike[str]) -> None:
        self.dataset = dataset if isinstance(dataset, Dataset) else load_dataset(dataset)
        self._answers = self.dataset.cache.sealed_answers(self.dataset.fingerprint)

    def score(self, predicted: ArrayLike, ids: ArrayLike | None = None) -> dict[str, float]:
        """One run's metrics.

        `predicted` holds class ids [nodes], or for a multi-label set 0s and 1s [nodes, classes].
        Its rows follow `dataset.queries`, unless `ids` gives those same values in another order.
        """
        return self._score(check_predictions(self.dataset, predicted, ids))

    def evaluate(self, *runs: str | os.PathLike[str] | ArrayLike) -> Result:
        """The result document for one or more runs, each a prediction file or an array as for `score`."""
        if not runs:
            raise HGBError("There is nothing to evaluate. Give at least one prediction file or array.")
        return make_result(
            task=self.dataset.task.name,
            dataset=self.dataset.name,
            fingerprint=self.dataset.fingerprint,
            runs=[self._run(run) for run in runs],
            provenance={"data": self.dataset.origin},
        )

    def _run(self, run: str | os.PathLike[str] | ArrayLike) -> dict[str, Any]:
        if isinstance(run, str | os.PathLike):
            return {"file": os.fspath(run), "test": self._score(read_predictions(run, self.dataset))}
        return {"test": self.score(run)}

    def _score(self, predictions: Examples) -> dict[str, float]:
        # Both sides are sorted by id, and the checks have shown that the ids are the same.
        return self.dataset.task.score(self._answers, predictions.targets)

"""A loaded dataset."""

from dataclasses import dataclass, field
from typing import Any

from hgb.core.graph import Array, Graph
from hgb.core.problem import Examples, Problem
from hgb.datasets.cache import CacheEntry
from hgb.datasets.registry import Origin
from hgb.tasks import AnyTask


@dataclass(frozen=True, eq=False)
class Dataset:
    """A graph, its training labels and the test items to predict. It holds no test answers."""

    name: str
    origin: Origin
    official_name: str | None  # the registered set that has this content, whatever `name` is
    fingerprint: str
    task: AnyTask
    graph: Graph = field(repr=False)
    labelled: Examples = field(repr=False)
    queries: Array = field(repr=False)  # the distinct test items, shuffled; the task says what a row means
    cache: CacheEntry = field(repr=False)  # internal: where the evaluator finds the answers
    provenance: dict[str, Any] = field(repr=False)  # what a result records about the data
    validates: Array | None = field(default=None, repr=False)  # which of `labelled` do, if the set says so
    split: int | None = None  # the one that it holds, if the set has several
    splits: int = 1  # how many of them a run goes through
    defect: str | None = None  # why it may be audited but not scored

    @property
    def title(self) -> str:
        return self.name if self.split is None else f"{self.name}:{self.split}"

    def problem(self, seed: int) -> Problem:
        """What training may see, with the validation split that every model gets for this seed."""
        if self.validates is not None:
            train, valid = self.labelled.take(~self.validates), self.labelled.take(self.validates)
            return Problem(self.task, self.graph, train, valid)
        return Problem(self.task, *self.task.split(self.graph, self.labelled, seed))

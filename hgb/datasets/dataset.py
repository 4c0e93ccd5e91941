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
    defect: str | None = None  # why it may be audited but not scored

    def problem(self, seed: int) -> Problem:
        """What training may see, with the validation split that every model gets for this seed."""
        return Problem(self.task, *self.task.split(self.graph, self.labelled, seed))

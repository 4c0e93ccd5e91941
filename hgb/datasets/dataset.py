"""A loaded dataset."""

from dataclasses import dataclass, field

from hgb.core.graph import Array, Graph
from hgb.core.problem import Examples, Problem
from hgb.datasets.cache import CacheEntry
from hgb.datasets.registry import Origin
from hgb.tasks.node_classification import NodeClassification


@dataclass(frozen=True, eq=False)
class Dataset:
    """A graph, its training labels and the test items to predict. It holds no test answers."""

    name: str
    origin: Origin
    official_name: str | None  # the registered set that has this content, whatever `name` is
    fingerprint: str
    task: NodeClassification
    graph: Graph = field(repr=False)
    labelled: Examples = field(repr=False)
    queries: Array = field(repr=False)  # test node ids within the target type, shuffled
    cache: CacheEntry = field(repr=False)  # internal: where the evaluator finds the answers

    def problem(self, seed: int) -> Problem:
        """What training may see, with the validation split that every model gets for this seed."""
        return Problem(self.task, *self.task.split(self.graph, self.labelled, seed))

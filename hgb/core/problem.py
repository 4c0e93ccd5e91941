"""What a task is, and all that training may see of a dataset."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from hgb.core.graph import Array, Graph


@dataclass(frozen=True, eq=False)
class Examples:
    """Items to predict, one per row, with their answers. The task says what a row means."""

    queries: Array
    targets: Array

    def __len__(self) -> int:
        return len(self.queries)

    def __add__(self, other: "Examples") -> "Examples":
        return Examples(
            np.concatenate([self.queries, other.queries]), np.concatenate([self.targets, other.targets])
        )

    def take(self, rows: Array) -> "Examples":
        return Examples(self.queries[rows], self.targets[rows])


class Split(NamedTuple):
    graph: Graph  # without whatever would give the validation answers away
    train: Examples
    valid: Examples


class Task(Protocol):
    """Splitting and scoring for one dataset. It holds no answers."""

    name: ClassVar[str]

    @property
    def metrics(self) -> tuple[str, ...]: ...

    @property
    def embedded_types(self) -> frozenset[str]:
        """The node types whose embeddings the decoder reads."""

    def split(self, graph: Graph, labelled: Examples, seed: int) -> Split:
        """Hold out a validation part. It depends on the seed alone, so every model gets the same one."""

    def score(self, truth: Examples, predicted: Array) -> dict[str, float]:
        """The task's metrics, given one prediction for each row of `truth`."""

    def output_width(self, hidden: int) -> int:
        """The width of a last layer that gives class scores if there are classes, and else embeddings."""


@dataclass(frozen=True, eq=False)
class Problem:
    """All that training sees: no test items, no path and no handle on the dataset."""

    task: Task
    graph: Graph
    train: Examples
    valid: Examples

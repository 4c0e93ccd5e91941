"""Node classification, with one class or several per node."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from hgb.core.errors import HGBError
from hgb.core.graph import Array, Graph
from hgb.core.problem import Examples, Split
from hgb.metrics.classification import f1_scores, single_label_f1_scores

NODES_PER_VALIDATION_NODE = 5


@dataclass(frozen=True)
class NodeClassification:
    """A query is a node's id within the target type.

    Targets and predictions are class ids [nodes], or boolean [nodes, classes] if `multi_label`.
    """

    name: ClassVar[str] = "node_classification"

    target: str
    classes: tuple[str, ...]
    multi_label: bool
    with_accuracy: bool = False  # Micro-F1 again, under the name that a set's published figures use

    @property
    def metrics(self) -> tuple[str, ...]:
        return (*(["accuracy"] if self.with_accuracy else []), "macro_f1", "micro_f1")

    @property
    def embedded_types(self) -> frozenset[str]:
        return frozenset([self.target])

    def split(self, graph: Graph, labelled: Examples, seed: int) -> Split:
        held_out = len(labelled) // NODES_PER_VALIDATION_NODE
        if held_out == 0:
            raise HGBError(
                f"The dataset has {len(labelled)} training labels, too few to hold any out for validation. "
                f"Label at least {NODES_PER_VALIDATION_NODE} nodes."
            )
        # NumPy keeps RandomState's stream fixed across its versions; it does not promise that of Generator.
        order = np.argsort(labelled.queries)[np.random.RandomState(seed).permutation(len(labelled))]
        valid, train = np.split(order, [held_out])
        return Split(graph, labelled.take(np.sort(train)), labelled.take(np.sort(valid)))

    def score(self, truth: Examples, predicted: Array) -> dict[str, float]:
        scores = (f1_scores if self.multi_label else single_label_f1_scores)(truth.targets, predicted)
        return {"accuracy": scores["micro_f1"], **scores} if self.with_accuracy else scores

    def output_width(self, hidden: int) -> int:
        return len(self.classes)

    def indicators(self, targets: Array) -> Array:
        """The classes as 0s and 1s [nodes, classes]."""
        chosen = targets if self.multi_label else targets[:, None] == np.arange(len(self.classes))
        return chosen.astype(np.float32)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        return cls(fields["target"], tuple(fields["classes"]), fields["multi_label"], fields["with_accuracy"])

    def identity(self, graph: Graph) -> list[int]:
        """The task without its names, for the dataset's fingerprint."""
        return [list(graph.num_nodes).index(self.target), len(self.classes), self.multi_label]

    def renamed(self, old: Graph, new: Graph, classes: Sequence[str]) -> Self:
        """The task on `new`, which is `old` under other names."""
        target = dict(zip(old.num_nodes, new.num_nodes, strict=True))[self.target]
        return replace(self, target=target, classes=tuple(classes))

    def describe(self) -> dict[str, Any]:
        return {"target": self.target, "classes": list(self.classes), "multi_label": self.multi_label}

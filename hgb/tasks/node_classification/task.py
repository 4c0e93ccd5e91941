"""The task of classifying nodes."""

import re
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from hgb.core.graph import Array, Graph
from hgb.core.pairs import checked_ids
from hgb.core.problem import Examples, Problem
from hgb.tasks import toys
from hgb.tasks.findings import Finding
from hgb.tasks.node_classification.predictions import ClassPredictions, scored_classes
from hgb.tasks.node_task import NodeTask

OF_SCORES = ("roc_auc", "average_precision")
_YES = re.compile(r"t|true|y|yes|pos|positive|\+")
_NO = re.compile(r"(class)?(0|-1)(\.0+)?|false|no|neg|negative|none|-|(no|non|not)[\W_].+")


@dataclass(frozen=True)
class NodeClassification(NodeTask):
    """One class, or several, for each node of a type.

    Args:
        target: The node type that has the labels.
        classes: The classes' names, by id.
        multi_label: Whether a node may have any number of classes.
        with_accuracy: Whether Micro-F1 is also given as `accuracy`, as a set's published figures have it.
        positive: Of two classes, the id of the one that scores are for. Loading a dataset fills it in.
        by_scores: Of two classes, whether ROC-AUC is the first metric, and not Macro-F1.

    Shapes:
        Targets and predictions are class ids `[nodes]`, or boolean `[nodes, classes]` if `multi_label`.
        With two classes, predictions may be records `[nodes]` with the fields `class` and `score`.
    """

    name: ClassVar[str] = "node_classification"
    head = "hgb.heads:ClassHead"
    core_metrics = ("macro_f1", "micro_f1")
    prediction_format = ClassPredictions
    format_version = 1

    classes: tuple[str, ...]
    multi_label: bool
    with_accuracy: bool = False
    positive: int | None = None
    by_scores: bool = False

    @property
    def metrics(self) -> tuple[str, ...]:
        """The F1 scores, and with two classes the metrics of scores."""
        of_scores = OF_SCORES * self.is_binary
        return of_scores + self.class_metrics if self.by_scores else self.class_metrics + of_scores

    @property
    def class_metrics(self) -> tuple[str, ...]:
        """The metrics that need only the predicted classes."""
        return ("accuracy",) * self.with_accuracy + self.core_metrics

    @property
    def is_binary(self) -> bool:
        """Whether each node has exactly one of two classes."""
        return len(self.classes) == 2 and not self.multi_label

    @property
    def positive_class(self) -> int:
        """Of two classes, the id of the one that a higher score speaks for."""
        return 1 if self.positive is None else self.positive

    def output_width(self, hidden: int) -> int:
        return len(self.classes)

    def named_classes(self) -> tuple[str, ...]:
        return self.classes

    def label_matrix(self, targets: Array) -> Array:
        chosen = targets if self.multi_label else targets[:, None] == np.arange(len(self.classes))
        return chosen.astype(np.float32)

    def decide(self, outputs: Array) -> Array:
        """Return the classes of logits `[nodes, classes]`; with two, also the positive one's logit margin.

        Args:
            outputs: The head's outputs, with one row for each query.
        """
        classes = outputs > 0 if self.multi_label else outputs.argmax(axis=1)
        if not self.is_binary:
            return classes
        logits = np.nan_to_num(outputs.astype(np.float32), nan=np.nan).astype(np.float64)  # log 0 is allowed
        return scored_classes(classes, logits[:, self.positive_class] - logits[:, 1 - self.positive_class])

    @staticmethod
    def classes_of(predicted: Array) -> Array:
        """Return the plain class ids, or booleans, of predictions that may carry scores.

        Args:
            predicted: Predictions as `decide` gives them.
        """
        return predicted["class"] if predicted.dtype.names else predicted

    def score(self, truth: Examples, predicted: Array) -> dict[str, float]:
        """The metrics of scores are left out without scores, and where `truth` has only one class.

        Args:
            truth: The queries and their answers.
            predicted: Predictions as `decide` gives them.
        """
        scores = self._scores(self.class_metrics, truth, self.classes_of(predicted))
        if predicted.dtype.names and np.ptp(truth.targets):
            positives = Examples(truth.queries, truth.targets == self.positive_class)
            scores |= self._scores(OF_SCORES, positives, predicted["score"])
        return {name: scores[name] for name in self.metrics if name in scores}

    def for_labels(self, labelled: Examples) -> Self:
        """The positive class is the one whose name says so, and else the rarer one.

        Args:
            labelled: The training and validation examples.
        """
        if not self.is_binary or self.positive is not None:
            return self
        counts, names = np.bincount(labelled.targets, minlength=2), [name.casefold() for name in self.classes]
        claims = [(not _NO.fullmatch(n), bool(_YES.fullmatch(n)), -counts[i], i) for i, n in enumerate(names)]
        return replace(self, positive=max(claims)[-1])

    def check(self, graph: Graph, labelled: Examples, queries: Array) -> None:
        super().check(graph, labelled, queries)
        if not self.multi_label:
            checked_ids(labelled.targets, len(self.classes), "class")

    def identity(self, graph: Graph) -> list[int]:
        # A positive class counts only where a user chose it, since the default follows from the rest.
        chosen = [] if self.positive is None else [self.positive]
        return [
            *super().identity(graph),
            len(self.classes),
            self.multi_label,
            *chosen,
            *[-1] * self.by_scores,
        ]

    def describe(self) -> dict[str, Any]:
        facts = {"target": self.target, "classes": list(self.classes), "multi_label": self.multi_label}
        return facts | ({"positive_class": self.classes[self.positive_class]} if self.is_binary else {})

    def audit(self, graph: Graph, train: Examples, test: Examples) -> list[Finding]:
        from hgb.tasks.node_classification.audit import check_nodes  # SciPy's tests are slow to import

        return check_nodes(self, graph, train, test)

    def split_sizes(self, train: Examples, test: Examples) -> list[dict[str, Any]]:
        known, tested = (
            np.count_nonzero(self.label_matrix(p.targets), axis=0).tolist() for p in (train, test)
        )
        return super().split_sizes(train, test) + [
            {"nodes": f"class {i} ({name})", "train": known[i], "test": tested[i]}
            for i, name in enumerate(self.classes)
        ]

    @classmethod
    def toy_problem(cls) -> Problem:
        task = cls("user", ("a", "b", "c"), False)
        return task._problem(toys.planted_graph(), np.arange(90) % 3, np.r_[:45], np.r_[45:90])

    @classmethod
    def awkward_problems(cls) -> list[Problem]:
        graph, parts = toys.awkward_graph(), (np.r_[0:8, 10], np.r_[8, 9, 11])
        return [
            cls("user", ("even", "odd"), targets.ndim > 1)._problem(graph, targets, *parts)
            for targets in (np.arange(12) % 2, np.eye(12, 2, dtype=bool))
        ]

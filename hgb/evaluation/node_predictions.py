"""Predicted classes, as files and as arrays, checked against the test nodes."""

from dataclasses import dataclass
from typing import IO

import numpy as np
from numpy.typing import ArrayLike

from hgb.core.errors import FileFormatError, HGBError
from hgb.core.graph import Array
from hgb.core.problem import Examples
from hgb.datasets import Dataset
from hgb.datasets.hgb_format.labels import COLUMNS, LabelFile, label_text, parse_labels, query_rows
from hgb.evaluation.arrays import as_array
from hgb.evaluation.table import read_table
from hgb.tasks import NodeClassification

IDS_SHOWN = 5


@dataclass(frozen=True)
class NodePredictions:
    dataset: Dataset
    task: NodeClassification

    def query_rows(self) -> list[str]:
        return query_rows(self.dataset.graph, self.task, self.dataset.queries)

    def text(self, predictions: Examples) -> str:
        return label_text(self.dataset.graph, self.task, predictions)

    def listed_queries(self, stream: IO[bytes], file: str) -> Array:
        return np.array(list(self._parse(stream, file).rows)) - self.dataset.graph.offsets[self.task.target]

    def read(self, stream: IO[bytes], file: str, listed: Array) -> Examples:
        dataset, labels = self.dataset, self._parse(stream, file)
        expected = set((dataset.queries + dataset.graph.offsets[self.task.target]).tolist())
        fix = "Give one row for each node that `hgb datasets queries` lists."
        for node in labels.rows:
            if node not in expected:
                raise labels.error(
                    node, f"extra id: node {node} is not a test node of {dataset.title}. {fix}"
                )
        if missing := sorted(expected - labels.rows.keys()):
            cause = f"missing {len(missing)} of the {len(expected)} test nodes of {dataset.title}"
            raise FileFormatError(file, None, f"{cause}: {_some(missing)}. {fix}")
        return labels.examples(dataset.graph, self.task)

    def check(self, predicted: ArrayLike, ids: ArrayLike | None, listed: Array) -> Examples:
        targets = self._check_targets(as_array(predicted, "predictions"))
        queries = self.dataset.queries if ids is None else self._check_ids(as_array(ids, "ids"))
        return Examples(queries, targets).take(np.argsort(queries))

    def _parse(self, stream: IO[bytes], file: str) -> LabelFile:
        defaults = {"name": "", "type": str(list(self.dataset.graph.num_nodes).index(self.task.target))}
        return parse_labels(read_table(stream, file, COLUMNS, defaults), file)

    def _check_targets(self, predicted: Array) -> Array:
        nodes, classes = len(self.dataset.queries), len(self.task.classes)
        shape: tuple[int, ...]
        if self.task.multi_label:
            shape, kinds, limit = (nodes, classes), "biu", 2
            wanted = "a 0 or 1 for each test node and class, such as `logits > 0`"
        else:
            shape, kinds, limit = (nodes,), "iu", classes
            wanted = f"one class id from 0 to {classes - 1} for each test node, such as `logits.argmax(1)`"
        fix = f"{self.dataset.name} needs {wanted}."
        if predicted.shape != shape:
            raise HGBError(f"The predictions have shape {predicted.shape}, not {shape}. {fix}")
        if predicted.dtype.kind not in kinds:
            raise HGBError(f"The predictions are {predicted.dtype}, not integers. {fix}")
        for place in np.argwhere((predicted < 0) | (predicted >= limit))[:1]:
            raise HGBError(
                f"The prediction {predicted[tuple(place)]} in row {place[0]} is out of range. {fix}"
            )
        return predicted.astype(bool if self.task.multi_label else np.int64)

    def _check_ids(self, ids: Array) -> Array:
        fix = "Pass the values of `dataset.queries`, in any order."
        if ids.shape != self.dataset.queries.shape or ids.dtype.kind not in "iu":
            count = len(self.dataset.queries)
            raise HGBError(f"The ids are {ids.dtype} of shape {ids.shape}, not {count} integers. {fix}")
        if extra := np.setdiff1d(ids, self.dataset.queries).tolist():
            raise HGBError(f"These ids are not test nodes of {self.dataset.title}: {_some(extra)}. {fix}")
        if missing := np.setdiff1d(self.dataset.queries, ids).tolist():
            raise HGBError(f"Some ids are repeated, and these are missing: {_some(missing)}. {fix}")
        return ids


def _some(ids: list[int]) -> str:
    shown = ", ".join(map(str, ids[:IDS_SHOWN]))
    return shown if len(ids) <= IDS_SHOWN else f"{shown} and {len(ids) - IDS_SHOWN} more"

"""Predictions as files and as arrays, checked against the test items. Nothing here needs the answers."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from hgb.core.errors import FileFormatError, HGBError
from hgb.core.graph import Array
from hgb.core.problem import Examples
from hgb.datasets import Dataset
from hgb.datasets.hgb_format.labels import label_text, read_labels

IDS_SHOWN = 5


def write_predictions(path: str | os.PathLike[str], dataset: Dataset, predicted: ArrayLike) -> None:
    """Write one run's predictions, given in the order of `dataset.queries`, in HGB's submission format."""
    text = label_text(dataset.graph, dataset.task, check_predictions(dataset, predicted))
    Path(path).write_text(text, encoding="utf-8", newline="\n")


def read_predictions(path: str | os.PathLike[str], dataset: Dataset) -> Examples:
    """A submission file's predictions, sorted by id. It must cover exactly the test nodes."""
    file = os.fspath(path)
    try:
        with Path(file).open("rb") as stream:
            labels = read_labels(stream, file)
    except OSError as error:
        raise FileFormatError(file, None, f"{error.strerror}. Give one prediction file per run.") from None

    expected = set((dataset.queries + dataset.graph.offsets[dataset.task.target]).tolist())
    fix = "Give one row for each node that `hgb datasets queries` lists."
    for node in labels.rows:
        if node not in expected:
            raise labels.error(node, f"extra id: node {node} is not a test node of {dataset.name}. {fix}")
    if missing := sorted(expected - labels.rows.keys()):
        cause = (
            f"missing {len(missing)} of the {len(expected)} test nodes of {dataset.name}: {_some(missing)}."
        )
        raise FileFormatError(file, None, f"{cause} {fix}")
    return labels.examples(dataset.graph, dataset.task)


def check_predictions(dataset: Dataset, predicted: ArrayLike, ids: ArrayLike | None = None) -> Examples:
    """An array's predictions, sorted by id. Its rows follow `ids`, or else `dataset.queries`."""
    targets = _check_targets(dataset, _as_array(predicted, "predictions"))
    queries = dataset.queries if ids is None else _check_ids(dataset, _as_array(ids, "ids"))
    return Examples(queries, targets).take(np.argsort(queries))


def _as_array(values: ArrayLike, what: str) -> Array:
    try:
        return np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise HGBError(f"The {what} do not form an array ({error}). Pass a NumPy array.") from None


def _check_targets(dataset: Dataset, predicted: Array) -> Array:
    nodes, classes = len(dataset.queries), len(dataset.task.classes)
    shape: tuple[int, ...]
    if dataset.task.multi_label:
        shape, kinds, limit = (nodes, classes), "biu", 2
        wanted = "a 0 or 1 for each test node and class, such as `logits > 0`"
    else:
        shape, kinds, limit = (nodes,), "iu", classes
        wanted = f"one class id from 0 to {classes - 1} for each test node, such as `logits.argmax(1)`"
    fix = f"{dataset.name} needs {wanted}."
    if predicted.shape != shape:
        raise HGBError(f"The predictions have shape {predicted.shape}, not {shape}. {fix}")
    if predicted.dtype.kind not in kinds:
        raise HGBError(f"The predictions are {predicted.dtype}, not integers. {fix}")
    for place in np.argwhere((predicted < 0) | (predicted >= limit))[:1]:
        raise HGBError(f"The prediction {predicted[tuple(place)]} in row {place[0]} is out of range. {fix}")
    return predicted.astype(bool if dataset.task.multi_label else np.int64)


def _check_ids(dataset: Dataset, ids: Array) -> Array:
    fix = "Pass the values of `dataset.queries`, in any order."
    if ids.shape != dataset.queries.shape or ids.dtype.kind not in "iu":
        raise HGBError(
            f"The ids are {ids.dtype} of shape {ids.shape}, not {len(dataset.queries)} integers. {fix}"
        )
    if extra := np.setdiff1d(ids, dataset.queries).tolist():
        raise HGBError(f"These ids are not test nodes of {dataset.name}: {_some(extra)}. {fix}")
    if missing := np.setdiff1d(dataset.queries, ids).tolist():
        raise HGBError(f"Some ids are repeated, and these are missing: {_some(missing)}. {fix}")
    return ids


def _some(ids: list[int]) -> str:
    shown = ", ".join(map(str, ids[:IDS_SHOWN]))
    return shown if len(ids) <= IDS_SHOWN else f"{shown} and {len(ids) - IDS_SHOWN} more"

"""Reading a node classification set, and checking that its files agree with each other."""

from typing import Any

import numpy as np

from hgb.core.errors import FileFormatError
from hgb.core.graph import Graph
from hgb.datasets.content import Content
from hgb.datasets.files import DatasetFiles
from hgb.datasets.hgb_format.graph import INFO, NODES, read_graph
from hgb.datasets.hgb_format.info import class_names
from hgb.tables.limits import MAX_CLASSES
from hgb.tasks.labels import LabelFile, read_labels
from hgb.tasks.node_classification import NodeClassification

LABELS, TEST_LABELS = "label.dat", "label.dat.test"


def read_node_task(files: DatasetFiles, allow_overlap: bool) -> Content:
    train = files.read(LABELS, read_labels)
    test = files.read(TEST_LABELS, read_labels)
    graph, _, info = read_graph(files)

    task = _infer_task(graph, train, info, files.describe(INFO))
    labelled = train.examples(graph, task)
    if not allow_overlap:
        _refuse_overlap(train, test)
    _check_test_labels(task, train, test)
    labelled, tested = (
        part.take(np.argsort(part.queries)) for part in (labelled, test.examples(graph, task))
    )
    return Content(task, graph, labelled, tested)


def _infer_task(graph: Graph, train: LabelFile, info: Any, info_file: str) -> NodeClassification:
    """Models see the task, so the test labels have no say in it."""
    types = list(graph.num_nodes)
    node, first = next(iter(train.rows.items()))
    if first.node_type >= len(types):
        raise train.error(node, f"there is no node type {first.node_type}. Use the types of {NODES}.")

    too_large = f"is out of range. Number the classes from 0; the limit is {MAX_CLASSES:,} classes."
    used = {class_id: node for node, row in train.rows.items() for class_id in row.classes}
    if not used:
        raise train.error(node, "no row has a class. Put class ids in the fourth column.")
    if max(used) >= MAX_CLASSES:
        raise train.error(used[max(used)], f"class {max(used)} {too_large}")
    declared = class_names(info, first.node_type)
    if max(declared, default=0) >= MAX_CLASSES:
        raise FileFormatError(info_file, None, f"class {max(declared)} {too_large}")

    return NodeClassification(
        target=types[first.node_type],
        classes=tuple(declared.get(i, f"class{i}") for i in range(max([*used, *declared]) + 1)),
        multi_label=any(len(row.classes) > 1 for row in train.rows.values()),
    )


def _refuse_overlap(train: LabelFile, test: LabelFile) -> None:
    for node in test.rows:
        if node in train.rows:
            raise test.error(
                node,
                f"node {node} is in both train and test: see line {train.rows[node].line} of {LABELS}. "
                "Remove it from one of them.",
            )


def _check_test_labels(task: NodeClassification, train: LabelFile, test: LabelFile) -> None:
    for node, row in test.rows.items():
        if max(row.classes, default=0) >= len(task.classes):
            raise test.error(
                node,
                f"class {max(row.classes)} is out of range: the classes of {LABELS} end at "
                f"{len(task.classes) - 1}. Correct it, give it a training node, or declare it in {INFO}.",
            )
        if len(row.classes) > 1 and not task.multi_label:
            raise test.error(
                node,
                f"node {node} has several classes, but every node in {LABELS} has one. Keep one, "
                f"or move a node with several to {LABELS} to make the dataset multi-label.",
            )
    used = {class_id for part in (train, test) for row in part.rows.values() for class_id in row.classes}
    if task.multi_label and (unused := set(range(len(task.classes))) - used):
        raise FileFormatError(
            train.file,
            None,
            f"no node has class {min(unused)}, which would count as 0 in every multi-label Macro-F1. "
            f"Number the classes from 0 without gaps, and declare no others in {INFO}.",
        )

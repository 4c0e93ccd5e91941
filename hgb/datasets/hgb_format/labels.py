"""label.dat, label.dat.test and prediction files, which share one layout."""

from dataclasses import dataclass
from typing import IO, NamedTuple

import numpy as np

from hgb.core.errors import FileFormatError
from hgb.core.graph import Array, Graph
from hgb.core.problem import Examples
from hgb.core.text import PADDING, Rows, quoted, read_index, read_rows
from hgb.tasks.node_classification import NodeClassification

COLUMNS = ("id", "name", "type", "class")


class LabelRow(NamedTuple):
    line: int
    node_type: int
    classes: tuple[int, ...]


@dataclass(frozen=True)
class LabelFile:
    file: str
    rows: dict[int, LabelRow]  # by global node id, in file order

    def error(self, node: int, cause: str) -> FileFormatError:
        return FileFormatError(self.file, self.rows[node].line, cause)

    def examples(self, graph: Graph, task: NodeClassification) -> Examples:
        """The rows as the task's examples, sorted by id, once they are found to fit it."""
        type_id = list(graph.num_nodes).index(task.target)
        first = graph.offsets[task.target]
        last = first + graph.num_nodes[task.target] - 1
        for node, row in self.rows.items():
            if not first <= node <= last:
                cause = f"node {node} is not of the labelled type {type_id}, whose ids are {first} to {last}."
                raise self.error(node, f"{cause} Use the ids of node.dat.")
            if row.node_type != type_id:
                cause = f"node {node} has type {type_id}, not {row.node_type}."
                raise self.error(node, f"{cause} The columns are {', '.join(COLUMNS)}.")
            if not task.multi_label and len(row.classes) != 1:
                found = "several classes" if row.classes else "no class"
                cause = f"node {node} has {found}, but the dataset is single-label."
                raise self.error(node, f"{cause} Give exactly one.")
            if max(row.classes, default=0) >= len(task.classes):
                cause = f"class {max(row.classes)} is out of range."
                raise self.error(node, f"{cause} Use the class ids 0 to {len(task.classes) - 1}.")

        nodes = sorted(self.rows)
        targets: Array
        if task.multi_label:
            targets = np.zeros((len(nodes), len(task.classes)), dtype=bool)
            for target, node in zip(targets, nodes, strict=True):
                target[list(self.rows[node].classes)] = True
        else:
            targets = np.array([self.rows[node].classes[0] for node in nodes], dtype=np.int64)
        return Examples(np.array(nodes, dtype=np.int64) - first, targets)


def read_labels(stream: IO[bytes], file: str) -> LabelFile:
    return parse_labels(read_rows(stream, file, COLUMNS), file)


def parse_labels(cells: Rows, file: str) -> LabelFile:
    rows: dict[int, LabelRow] = {}
    for line, (id_cell, _, type_cell, class_cell) in cells:
        node = read_index(id_cell, "node id", file, line)
        if node in rows:
            cause = f"node id {node} is repeated from line {rows[node].line}. Give each node one row."
            raise FileFormatError(file, line, cause)
        node_type = read_index(type_cell, "node type", file, line)
        listed = class_cell.split(",") if class_cell.strip(PADDING) else []
        classes = sorted(read_index(cell, "class", file, line) for cell in listed)
        if len(set(classes)) < len(classes):
            cause = f"{quoted(class_cell)} repeats a class. List each class id once, not a 0 or 1 per class."
            raise FileFormatError(file, line, cause)
        rows[node] = LabelRow(line, node_type, tuple(classes))
    return LabelFile(file, rows)


def query_rows(graph: Graph, task: NodeClassification, queries: Array) -> list[str]:
    """The id, name and type columns for each query."""
    type_id = list(graph.num_nodes).index(task.target)
    return [f"{node}\t\t{type_id}" for node in (queries + graph.offsets[task.target]).tolist()]


def label_text(graph: Graph, task: NodeClassification, examples: Examples) -> str:
    """The content of a file that `read_labels` reads back as `examples`."""
    classes = (np.flatnonzero(target) if task.multi_label else [target] for target in examples.targets)
    rows = zip(query_rows(graph, task, examples.queries), classes, strict=True)
    return "".join(f"{start}\t{','.join(map(str, listed))}\n" for start, listed in rows)

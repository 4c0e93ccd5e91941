"""label.dat, label.dat.test and the prediction files of nodes, which share one layout."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hgb.core.errors import FileFormatError, HGBError
from hgb.core.escaping import printable
from hgb.core.graph import Array, Graph
from hgb.core.moments import spelled
from hgb.core.problem import Examples
from hgb.core.text import PADDING, quoted, read_index, read_rows
from hgb.tasks.arrays import texts_of
from hgb.tasks.names import HGB
from hgb.tasks.predictions import Columns, PredictionFormat
from hgb.tasks.times import examples_in, examples_of

if TYPE_CHECKING:
    from hgb.tasks.table import Sheet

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

    def nodes(self, graph: Graph, target: str) -> Array:
        """The rows' ids within the target type, once they are found to be of it."""
        type_id = list(graph.num_nodes).index(target)
        first = graph.offsets[target]
        last = first + graph.num_nodes[target] - 1
        for node, row in self.rows.items():
            if not first <= node <= last:
                cause = f"node {node} is not of the labelled type {type_id}, whose ids are {first} to {last}."
                raise self.error(node, f"{cause} Ids run through all types in turn, as in node.dat.")
            if row.node_type != type_id:
                cause = f"node {node} has type {type_id}, not {row.node_type}."
                raise self.error(node, f"{cause} The first columns are {', '.join(COLUMNS[:3])}.")
        return np.array(list(self.rows), np.int64) - first

    def examples(self, graph: Graph, task: Any) -> Examples:
        """The rows as a classification task's examples, in file order, once they are found to fit it."""
        nodes, ids = self.nodes(graph, task.target), list(self.rows)
        listed = [row.classes for row in self.rows.values()]
        return Examples(nodes, as_targets(listed, task, lambda at, cause: self.error(ids[at], cause)))


def as_targets(listed: Sequence[Sequence[int]], task: Any, error: Callable[[int, str], HGBError]) -> Array:
    """Each row's class ids as a classification task's targets."""
    count = len(task.classes)
    targets = np.zeros((len(listed), count), bool) if task.multi_label else np.zeros(len(listed), np.int64)
    for at, classes in enumerate(listed):
        if max(classes, default=0) >= count:
            raise error(at, f"class {max(classes)} is out of range. Use the class ids 0 to {count - 1}.")
        if task.multi_label:
            targets[at, list(classes)] = True
        elif len(classes) == 1:
            targets[at] = classes[0]
        else:
            found = "several classes" if classes else "no class"
            raise error(at, f"the row has {found}, but the dataset is single-label. Give exactly one.")
    return targets


def read_classes(cell: str, file: str, line: int) -> tuple[int, ...]:
    """The class ids in a cell, with commas between them."""
    listed = cell.split(",") if cell.strip(PADDING) else []
    classes = sorted(read_index(each, "class", file, line) for each in listed)
    if len(set(classes)) < len(classes):
        cause = f"{quoted(cell)} repeats a class. List each class id once, not a 0 or 1 per class."
        raise FileFormatError(file, line, cause)
    return tuple(classes)


def read_labels(stream: IO[bytes], file: str) -> LabelFile:
    return parse_labels(read_rows(stream, file, COLUMNS), file)


def parse_labels(cells: Iterable[tuple[int, list[str]]], file: str) -> LabelFile:
    rows: dict[int, LabelRow] = {}
    for line, (id_cell, _, type_cell, class_cell, *_) in cells:
        node = read_index(id_cell, "node id", file, line)
        if node in rows:
            cause = f"node id {node} is repeated from line {rows[node].line}. Give each node one row."
            raise FileFormatError(file, line, cause)
        node_type = read_index(type_cell, "node type", file, line)
        rows[node] = LabelRow(line, node_type, read_classes(class_cell, file, line))
    return LabelFile(file, rows)


@dataclass(frozen=True, eq=False)
class NodePredictions(PredictionFormat):
    """Predictions for nodes. HGB's rows start with the node's global id, its name and its type.

    In a table, an example at a time has its subject's id, and the column `time`.
    """

    noun = "node"

    def __post_init__(self) -> None:
        if self.graph.timeline:
            object.__setattr__(self, "noun", "example")

    @property
    def hgb_columns(self) -> tuple[str, ...]:
        return (*COLUMNS[:3], *self.answer_columns)

    @property
    def other_columns(self) -> Mapping[str, str]:
        return {"type": "type"} | ({"time": "time"} if self.graph.timeline else {})

    def most_rows(self, listed: Array) -> int:
        most = self.graph.num_nodes[self.task.target] + 1
        if timeline := self.graph.timeline:  # `hgb predict` answers for all subjects as of each time
            most += self.graph.num_nodes[timeline.subject] * len(np.unique(timeline.stated[listed]))
        return most

    def query_columns(self, queries: Array, own: bool) -> Columns:
        if not (timeline := self.graph.timeline):
            return super().query_columns(queries, own)
        subjects = self.written(timeline.subject, timeline.subjects[queries], own)
        return {"id": subjects, "time": spelled(timeline.stated[queries], timeline.is_dated)}

    def item(self, query: Array, own: bool) -> str:
        return " at ".join(printable(cells[0]) for cells in self.query_columns(query[None], own).values())

    def own_queries(self, ids: Array) -> Array:
        return examples_of(self, texts_of(ids)) if self.graph.timeline else super().own_queries(ids)

    def query_rows(self, queries: Array) -> list[str]:
        return [f"{node}\t\t{self._type_id}" for node in self.written(self.task.target, queries, own=False)]

    def queries_in(self, sheet: "Sheet", own: bool) -> Array:
        if own:
            return super().queries_in(sheet, own)
        types = sheet.texts("type") if "type" in sheet else [self._type_id] * len(sheet)
        rows = zip(sheet.source.lines, sheet.digits("id"), types, strict=True)
        cells = ((line, [node, "", node_type, ""]) for line, node, node_type in rows)
        return parse_labels(cells, sheet.file).nodes(self.graph, self.task.target)

    def test_rows(self, sheet: "Sheet", own: bool) -> tuple["Sheet", Array]:
        """Return the rows and their nodes, less those that `hgb predict` answers besides the test nodes."""
        nodes = examples_in(self, sheet, own) if self._has_times(sheet, own) else self.queries_in(sheet, own)
        if not self.allows_others(sheet, own):
            return sheet, nodes
        kept = np.isin(nodes, self.queries)
        if not self.is_from_predict(sheet):  # which has the labelled nodes too, with --all
            kept |= np.isin(nodes, self.labelled.queries)
        return sheet.take(np.flatnonzero(kept)), nodes[kept]

    def _has_times(self, sheet: "Sheet", own: bool) -> bool:
        """Otherwise it has the examples' own numbers, which must not be mistaken for the user's ids."""
        if not (self.graph.timeline and sheet.has_header):
            return False
        if own or "time" in sheet or any("@" in cell for cell in sheet.texts("id")):
            return True
        is_number = sheet.has_title(HGB + "id") or not self.own_ids
        return not (is_number and (sheet.indices("id") >= self.graph.offsets[self.task.target]).all())

    @property
    def _type_id(self) -> str:
        return str(list(self.graph.num_nodes).index(self.task.target))

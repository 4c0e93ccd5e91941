"""Classifying whole graphs."""

from dataclasses import dataclass
from typing import ClassVar

from hgb.core.graph import Graph, Relation
from hgb.tasks.node_classification import NodeClassification


@dataclass(frozen=True)
class GraphClassification(NodeClassification):
    """All graphs lie in one. Each is a node of the `target` type there, with an edge to each of its members.

    A query is therefore a graph's number, and is split, scored and submitted like a node.
    """

    name: ClassVar[str] = "graph_classification"

    with_accuracy: bool = True

    def membership(self, graph: Graph) -> tuple[Relation, str]:
        """The relation from the graphs to their nodes, and those nodes' type."""
        (relation,) = (each for each in graph.edges if each.head == self.target)
        return relation, relation.tail

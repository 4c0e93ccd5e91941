"""What the tasks with one answer for each node share."""

from dataclasses import dataclass, replace
from typing import Any

from hgb.core.as_of import as_stale_as_the_test
from hgb.core.graph import Array, Graph
from hgb.core.problem import Examples, Problem, Split
from hgb.tasks.base import Task


@dataclass(frozen=True)
class NodeTask(Task):
    """The base of node classification and regression. A query is a node's id within the target type.

    Args:
        target: The node type that has the labels.
    """

    target: str

    @property
    def query_types(self) -> tuple[str, ...]:
        return (self.target,)

    def label_matrix(self, targets: Array) -> Array:
        """Return the labels as a model's input, float32 `[nodes, output_width]`.

        Args:
            targets: The nodes' answers, with one row for each.
        """
        raise NotImplementedError

    def fixed_split(self, graph: Graph, train: Examples, valid: Examples, seed: int) -> Split:
        if graph.timeline:
            timeline = as_stale_as_the_test(graph.timeline, train.queries, valid.queries, seed)
            graph = replace(graph, timeline=timeline)
        return Split(graph, train, valid)

    def file_ids(self, graph: Graph, node_type: str) -> Array:
        return graph.nodes_of(node_type)

    def identity(self, graph: Graph) -> list[int]:
        return [list(graph.num_nodes).index(self.target)]

    def split_sizes(self, train: Examples, test: Examples) -> list[dict[str, Any]]:
        return [{"nodes": f"all labelled ({self.target})", "train": len(train), "test": len(test)}]

    def _problem(self, graph: Graph, targets: Array, train: Array, valid: Array) -> Problem:
        return Problem(self, graph, Examples(train, targets[train]), Examples(valid, targets[valid]))

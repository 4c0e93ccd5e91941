"""The heterogeneous graph, as NumPy and SciPy arrays."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from hgb.core.timeline import ALWAYS, Timeline

Array: TypeAlias = NDArray[Any]
Features: TypeAlias = Array | sparse.csr_array | None


class Relation(NamedTuple):
    """A kind of edge. It equals the tuple `(head, name, tail)`, and prints as `head-name-tail`.

    Attributes:
        head: The node type that the edges start from.
        name: The relation's name.
        tail: The node type that the edges lead to.
    """

    head: str
    name: str
    tail: str

    def __str__(self) -> str:
        return "-".join(self)


@dataclass(frozen=True, eq=False)
class Graph:
    """A heterogeneous graph: typed nodes with features, and directed edges grouped by relation.

    Each type counts its own nodes from 0, and `edges` uses those local ids. Global ids number all the
    nodes, one type after another in the order of `num_nodes`. That is the dataset's order, which need not
    be alphabetical.

    Args:
        num_nodes: Each node type's number of nodes.
        edges: Each relation's heads and tails.
        features: Each node type's features, as a NumPy array or a SciPy CSR array. `None` stands for
            one-hot features.
        timeline: The times of the rows and of the examples, if the labels are split by time.
        independent: The relations that hiding a link leaves whole. A `Problem` sets them from its task.

    Shapes:
        edges: int64 `[2, edges]` per relation, with the heads in the first row.
        features: float32 `[nodes, width]` per node type.
    """

    num_nodes: Mapping[str, int]
    edges: Mapping[Relation, Array]  # int64 [2, edges]: heads, then tails
    features: Mapping[str, Features]  # float32 [nodes, width]; None stands for one-hot
    timeline: Timeline | None = field(default=None, kw_only=True)
    independent: frozenset[Relation] = field(default=frozenset(), kw_only=True)

    @cached_property
    def offsets(self) -> dict[str, int]:
        """Each node type's first global id. Adding it to a local id gives the global one."""
        return dict(zip(self.num_nodes, accumulate(self.num_nodes.values(), initial=0), strict=False))

    @property
    def total_nodes(self) -> int:
        """The number of nodes of all types."""
        return sum(self.num_nodes.values())

    def nodes_of(self, node_type: str) -> Array:
        """List the nodes of one type.

        Args:
            node_type: A key of `num_nodes`.

        Returns:
            Their global ids in ascending order, `[num_nodes[node_type]]`.
        """
        return self.offsets[node_type] + np.arange(self.num_nodes[node_type])

    def nodes_of_types(self, node_types: Collection[str]) -> Array:
        """List the nodes of several types.

        Args:
            node_types: One or more keys of `num_nodes`, in any order.

        Returns:
            Their global ids, in ascending order.
        """
        return np.concatenate([self.nodes_of(each) for each in self.num_nodes if each in node_types])

    def node_types(self) -> Array:
        """Return each node's type as its position in `num_nodes`, `[total_nodes]`, by global id."""
        return np.repeat(np.arange(len(self.num_nodes)), list(self.num_nodes.values()))

    def global_edges(self, relation: Relation) -> tuple[Array, Array]:
        """Give one relation's edges in global ids.

        Args:
            relation: A key of `edges`.

        Returns:
            The heads and the tails, each int64 `[edges]`.
        """
        heads, tails = self.edges[relation]
        return heads + self.offsets[relation.head], tails + self.offsets[relation.tail]

    def node_times(self, node_type: str) -> Array:
        """Return when each node of a type came to be, float64 `[nodes]`. Without a time, that is -inf.

        Args:
            node_type: A key of `num_nodes`.
        """
        times = self.timeline.nodes if self.timeline else {}
        return times[node_type] if node_type in times else np.full(self.num_nodes[node_type], ALWAYS)

    def edge_times(self, relation: Relation) -> Array:
        """Return from when each edge and both its ends exist, float64 `[edges]`, or else -inf.

        Args:
            relation: A key of `edges`.
        """
        (heads, tails), own = self.edges[relation], self.timeline.edges if self.timeline else {}
        ends = np.maximum(self.node_times(relation.head)[heads], self.node_times(relation.tail)[tails])
        return np.maximum(ends, own[relation]) if relation in own and len(ends) else ends

    def without(self, links: Array) -> "Graph":
        """Leave out every edge between the two nodes of a link, either way, but for `independent` relations.

        Args:
            links: `[2, links]`, by global id, as `Encoder.step_plan` gets them.
        """
        ends = np.hstack([links, links[::-1]])
        hidden = sparse.csr_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(self.total_nodes,) * 2)
        edges = {
            relation: each[:, ~hidden[self.global_edges(relation)]]
            if each.size and relation not in self.independent
            else each
            for relation, each in self.edges.items()
        }
        return Graph(self.num_nodes, edges, self.features, independent=self.independent)

    def directed(self) -> sparse.csr_array:
        """Merge all the relations into one adjacency matrix.

        Returns:
            Boolean `[total_nodes, total_nodes]`, by global id: true at `[head, tail]` for each edge.
        """
        ends = np.concatenate([np.zeros((2, 0), np.int64), *map(self.global_edges, self.edges)], axis=1)
        return sparse.csr_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(self.total_nodes,) * 2)

    def undirected(self) -> sparse.csr_array:
        """Merge all the relations and their reverses into one symmetric adjacency matrix.

        Returns:
            Boolean `[total_nodes, total_nodes]`, by global id: true where an edge runs either way.
        """
        stored = self.directed()
        return stored + stored.T

"""The heterogeneous graph, as NumPy and SciPy arrays."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
Features: TypeAlias = Array | sparse.csr_array | None


class Relation(NamedTuple):
    head: str
    name: str
    tail: str

    def __str__(self) -> str:
        return "-".join(self)


@dataclass(frozen=True, eq=False)
class Graph:
    """Typed nodes and edges. Each type counts its nodes from 0, and the mappings keep the dataset's order."""

    num_nodes: Mapping[str, int]
    edges: Mapping[Relation, Array]  # int64 [2, edges]: heads, then tails
    features: Mapping[str, Features]  # float32 [nodes, width]; None stands for one-hot

    @cached_property
    def offsets(self) -> dict[str, int]:
        """Each type's first global id. Global ids number all nodes, one type after another."""
        return dict(zip(self.num_nodes, accumulate(self.num_nodes.values(), initial=0), strict=False))

    @property
    def total_nodes(self) -> int:
        return sum(self.num_nodes.values())

    def nodes_of(self, node_type: str) -> Array:
        """The type's global ids."""
        return self.offsets[node_type] + np.arange(self.num_nodes[node_type])

    def nodes_of_types(self, node_types: Collection[str]) -> Array:
        """The global ids of several types, in ascending order."""
        return np.concatenate([self.nodes_of(each) for each in self.num_nodes if each in node_types])

    def node_types(self) -> Array:
        """By global id, the position of each node's type."""
        return np.repeat(np.arange(len(self.num_nodes)), list(self.num_nodes.values()))

    def global_edges(self, relation: Relation) -> tuple[Array, Array]:
        """The relation's heads and tails as global ids."""
        heads, tails = self.edges[relation]
        return heads + self.offsets[relation.head], tails + self.offsets[relation.tail]

    def directed(self) -> sparse.csr_array:
        """Boolean [heads, tails], by global id: whether any relation has the edge."""
        ends = np.concatenate([np.zeros((2, 0), np.int64), *map(self.global_edges, self.edges)], axis=1)
        return sparse.csr_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(self.total_nodes,) * 2)

    def undirected(self) -> sparse.csr_array:
        stored = self.directed()
        return stored + stored.T

"""Blocks: the one form in which layers and ops see edges."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse

from hgb.core.chunks import spans
from hgb.core.graph import Array

# Unsigned indices spare the kernels a check for negative ones.
NODE_INDEX = np.uint32
EDGE_INDEX = np.uint64


@dataclass(frozen=True, eq=False)
class Groups:
    """Edges grouped by a key: group g holds the edges `order[starts[g]:starts[g + 1]]`."""

    starts: Array
    order: Array

    @classmethod
    def of(cls, keys: Array, count: int) -> "Groups":
        # Turning CSR into CSC is a stable counting sort, several times quicker than argsort.
        one_per_row = (np.ones(len(keys), bool), keys.astype(np.int64), np.arange(len(keys) + 1))
        by_key = sparse.csr_array(one_per_row, shape=(len(keys), count)).tocsc()
        return cls(by_key.indptr.astype(EDGE_INDEX), by_key.indices.astype(EDGE_INDEX))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def parts(self, count: int) -> Array:
        """Boundaries that cut the groups into `count` runs of about equal work, however skewed the sizes."""
        return np.searchsorted(self._work, np.arange(count + 1) * self._work[-1] // count)

    @cached_property
    def _work(self) -> Array:
        return self.starts.astype(np.int64) + 2 * np.arange(len(self.starts))  # a group costs about two edges


@dataclass(frozen=True, eq=False)
class Block:
    """Typed edges from source nodes to destination nodes, in CSR order.

    Destination i receives the edges `starts[i]` to `starts[i + 1]`. In the blocks of a plan,
    destination i is the same node as source i.
    """

    starts: Array
    sources: Array
    types: Array
    num_sources: int
    num_types: int
    weights: Array | None = None  # a fixed number per edge, for layers that use one
    derived: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)  # back ends' caches

    def __post_init__(self) -> None:
        for name, dtype in [("starts", EDGE_INDEX), ("sources", NODE_INDEX), ("types", NODE_INDEX)]:
            object.__setattr__(self, name, np.ascontiguousarray(getattr(self, name), dtype))

    @classmethod
    def from_edges(
        cls, sources: Array, destinations: Array, types: Array, shape: tuple[int, int, int]
    ) -> "Block":
        """`shape` counts the sources, destinations and edge types."""
        num_sources, num_destinations, num_types = shape
        rows = Groups.of(destinations, num_destinations)
        return cls(rows.starts, sources[rows.order], types[rows.order], num_sources, num_types)

    @classmethod
    def from_matrix(cls, matrix: sparse.csr_array) -> "Block":
        """Rows are destinations, columns are sources and entries are weights."""
        types = np.zeros(matrix.nnz, NODE_INDEX)
        return cls(matrix.indptr, matrix.indices, types, matrix.shape[1], 1, matrix.data)

    @property
    def num_destinations(self) -> int:
        return len(self.starts) - 1

    @property
    def num_edges(self) -> int:
        return len(self.sources)

    @cached_property
    def in_degrees(self) -> Array:
        return np.diff(self.starts).astype(np.int64)

    @cached_property
    def destinations(self) -> Array:
        return np.repeat(np.arange(self.num_destinations, dtype=NODE_INDEX), self.in_degrees)

    @cached_property
    def by_destination(self) -> Groups:
        return Groups(self.starts, np.arange(self.num_edges, dtype=EDGE_INDEX))

    @cached_property
    def by_source(self) -> Groups:
        return Groups.of(self.sources, self.num_sources)

    @cached_property
    def by_type(self) -> Groups:
        return Groups.of(self.types, self.num_types)

    @cached_property
    def from_types(self) -> "Block":
        """The same edges, each with its type as its source."""
        return Block(self.starts, self.types, self.types, self.num_types, self.num_types)

    def in_edges(self, destinations: Array) -> Array:
        """The positions of these destinations' edges, one destination after another."""
        return spans(self.starts[destinations].astype(np.int64), self.in_degrees[destinations])

    def into(self, destinations: Array) -> "Block":
        """The block with only these destinations, numbered in this order, and all the sources."""
        edges = self.in_edges(destinations)
        starts = np.concatenate([[0], np.cumsum(self.in_degrees[destinations])])
        weights = None if self.weights is None else self.weights[edges]
        return Block(
            starts, self.sources[edges], self.types[edges], self.num_sources, self.num_types, weights
        )

    def index(self, name: str, device: torch.device) -> torch.Tensor:
        """`starts`, `sources`, `destinations` or `types` as a tensor."""
        if (name, device) not in self.derived:
            self.derived[name, device] = torch.from_numpy(getattr(self, name).astype(np.int64)).to(device)
        return self.derived[name, device]

    def weights_like(self, x: torch.Tensor) -> torch.Tensor:
        """The fixed weights, or ones if there are none, as [edges, 1] with x's dtype and device."""
        key = ("weights", x.dtype, x.device)
        if key not in self.derived:
            weights = torch.ones(self.num_edges) if self.weights is None else torch.tensor(self.weights)
            self.derived[key] = weights.to(x)[:, None]
        return self.derived[key]

"""A dataset's parsed content, and its fingerprint."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from hgb.core.graph import Array, Graph
from hgb.core.problem import Examples
from hgb.tasks import AnyTask

MAX_SPARSE_DENSITY = 0.25
QUERY_ORDER_SEED = 0


@dataclass(frozen=True, eq=False)
class PublicPart:
    """Everything but the test answers."""

    fingerprint: str
    task: AnyTask
    graph: Graph
    labelled: Examples
    queries: Array
    provenance: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Content:
    """What a reader or generator gives. Edges and examples are sorted, so file order leaves no trace."""

    task: AnyTask
    graph: Graph
    labelled: Examples
    test: Examples
    provenance: Mapping[str, Any] = field(default_factory=dict)  # how the test items were chosen

    def public_part(self) -> PublicPart:
        # Shuffled, because ids in ascending order can follow the classes. Distinct, because only negative
        # pairs repeat.
        queries = np.random.RandomState(QUERY_ORDER_SEED).permutation(np.unique(self.test.queries, axis=0))
        return PublicPart(self.fingerprint(), self.task, self.graph, self.labelled, queries, self.provenance)

    def fingerprint(self) -> str:
        """SHA-256 of the numbers alone. Results compare by it, so what it covers must never change."""
        digest = hashlib.sha256(self.task.name.encode())

        def add(values: ArrayLike, dtype: str = "<i8") -> None:
            array = np.ascontiguousarray(values, dtype=dtype)
            digest.update(np.array([array.ndim, *array.shape], dtype="<i8").tobytes())
            digest.update(array.tobytes())

        type_id = list(self.graph.num_nodes).index
        add([*self.graph.num_nodes.values(), len(self.graph.edges)])
        for relation, edges in self.graph.edges.items():
            add([type_id(relation.head), type_id(relation.tail)])
            add(edges)
        for node_type in self.graph.num_nodes:
            features = self.graph.features[node_type]
            add(() if features is None else features.shape)
            if features is not None:
                rows = sparse.csr_array(features).sorted_indices()
                add(rows.indptr)
                add(rows.indices)
                add(rows.data, "<f4")
        add(self.task.identity(self.graph))
        for examples in (self.labelled, self.test):
            add(examples.queries)
            add(examples.targets)
        return digest.hexdigest()


def sorted_edges(heads: Array, tails: Array) -> Array:
    order = np.lexsort((tails, heads))
    return np.stack([heads[order], tails[order]]).astype(np.int64)


def compact(features: sparse.csr_array) -> Array | sparse.csr_array:
    """Sparse where that saves memory and work, else dense."""
    rows, width = features.shape
    return features if features.nnz < MAX_SPARSE_DENSITY * rows * width else features.toarray()

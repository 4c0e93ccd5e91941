"""Feature preprocessing: one linear map per node type, into a space that all types share."""

from collections.abc import Callable, Collection

import torch
from scipy import sparse
from torch import Tensor, nn

from hgb import ops
from hgb.core.graph import Features, Graph
from hgb.nn.init import uniform, xavier_normal

Initialiser = Callable[[int, int], nn.Parameter]


class FeatureMatrix(nn.Module):
    """One type's features, to multiply by a weight. One-hot is a lookup, and sparse stays sparse."""

    dense: Tensor | None

    def __init__(self, features: Features, count: int) -> None:
        super().__init__()
        self.width = count if features is None else features.shape[1]
        self.sparse = ops.Block.from_matrix(features) if sparse.issparse(features) else None
        dense = None if features is None or self.sparse else torch.tensor(features)
        self.register_buffer("dense", dense, persistent=False)

    def forward(self, weight: Tensor, dropout: float = 0.0) -> Tensor:
        """`dropout` acts on the features."""
        if self.sparse is not None:
            entries = ops.dropout(self.sparse.weights_like(weight), dropout, self.training)
            return ops.neighbour_sum(self.sparse, weight[:, None], entries).squeeze(1)
        if self.dense is not None:
            return ops.matmul(ops.dropout(self.dense, dropout, self.training), weight)
        if dropout and self.training:
            return weight * ops.dropout(weight.new_ones(self.width, 1), dropout, self.training)
        return weight


class FeatureMap(nn.Module):
    def __init__(
        self, features: Features, count: int, width: int, init: Initialiser = xavier_normal, bias: bool = True
    ) -> None:
        super().__init__()
        self.features = FeatureMatrix(features, count)
        self.weight = init(self.features.width, width)
        self.bias = uniform(width, bound=max(self.features.width, 1) ** -0.5) if bias else None

    def forward(self, dropout: float = 0.0) -> Tensor:
        rows = self.features(self.weight, dropout)
        return rows if self.bias is None else rows + self.bias


class Zeros(nn.Module):
    zero: Tensor

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.shape = count, width
        self.register_buffer("zero", torch.zeros(()), persistent=False)

    def forward(self, dropout: float = 0.0) -> Tensor:
        return self.zero.expand(self.shape)


class TypeProjection(nn.Module):
    def __init__(
        self,
        graph: Graph,
        width: int,
        init: Initialiser = xavier_normal,
        bias: bool = True,
        unused: Collection[str] = (),
    ) -> None:
        super().__init__()
        self.maps = nn.ModuleList(
            Zeros(count, width)
            if node_type in unused
            else FeatureMap(graph.features[node_type], count, width, init, bias)
            for node_type, count in graph.num_nodes.items()
        )

    def forward(self, dropout: float = 0.0) -> Tensor:
        """One row per node, by global id."""
        return torch.cat([project(dropout) for project in self.maps])

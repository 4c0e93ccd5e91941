"""Feature preprocessing: one linear map per node type, into a space that all types share."""

from collections.abc import Callable

import torch
from scipy import sparse
from torch import Tensor, nn

from hgb import ops
from hgb.core.graph import Features, Graph
from hgb.nn.init import uniform, xavier_normal

Initialiser = Callable[[int, int], nn.Parameter]


class FeatureMap(nn.Module):
    """One type's features times a weight. One-hot features are a lookup, and sparse ones stay sparse."""

    dense: Tensor | None

    def __init__(
        self, features: Features, count: int, width: int, init: Initialiser = xavier_normal, bias: bool = True
    ) -> None:
        super().__init__()
        in_width = count if features is None else features.shape[1]
        self.weight = init(in_width, width)
        self.bias = uniform(width, bound=max(in_width, 1) ** -0.5) if bias else None
        self.sparse = ops.Block.from_matrix(features) if sparse.issparse(features) else None
        dense = None if features is None or self.sparse else torch.tensor(features)
        self.register_buffer("dense", dense, persistent=False)

    def forward(self) -> Tensor:
        if self.sparse is not None:
            rows = ops.neighbour_sum(self.sparse, self.weight[:, None]).squeeze(1)
        elif self.dense is not None:
            rows = ops.matmul(self.dense, self.weight)
        else:
            rows = self.weight
        return rows if self.bias is None else rows + self.bias


class TypeProjection(nn.Module):
    def __init__(
        self, graph: Graph, width: int, init: Initialiser = xavier_normal, bias: bool = True
    ) -> None:
        super().__init__()
        self.maps = nn.ModuleList(
            FeatureMap(graph.features[node_type], count, width, init, bias)
            for node_type, count in graph.num_nodes.items()
        )

    def forward(self) -> Tensor:
        """One row per node, by global id."""
        return torch.cat([project() for project in self.maps])

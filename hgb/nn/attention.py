"""Graph attention, optionally with edge-type embeddings and residuals on nodes and on edges."""

import torch
from torch import Tensor, nn

from hgb import ops
from hgb.nn.init import xavier_normal


class EdgeTypeTerm(nn.Module):
    """Each edge type's part of the attention score. It is computed once per type, not per edge."""

    def __init__(self, num_types: int, width: int, heads: int) -> None:
        super().__init__()
        self.embedding = nn.Parameter(torch.randn(num_types, width))
        self.weight = xavier_normal(width, heads * width)
        self.vector = xavier_normal(1, heads, width)

    def forward(self) -> Tensor:
        return ((self.embedding @ self.weight).unflatten(1, self.vector.shape[1:]) * self.vector).sum(2)


class GraphAttention(nn.Module):
    """One attention layer. The caller applies dropout to its input and the activation to its output."""

    def __init__(
        self,
        in_width: int,
        heads: int,
        width: int,
        *,
        slope: float,
        attention_dropout: float,
        edge_term: EdgeTypeTerm | None = None,
        residual: bool = False,
        edge_residual: float = 0.0,
        bias: bool = False,
    ) -> None:
        super().__init__()
        self.heads, self.width, self.slope = heads, width, slope
        self.attention_dropout, self.residual, self.edge_residual = attention_dropout, residual, edge_residual
        self.weight = xavier_normal(in_width, heads * width)
        self.source_vector = xavier_normal(1, heads, width)
        self.destination_vector = xavier_normal(1, heads, width)
        self.edge_term = edge_term
        self.bias = nn.Parameter(torch.zeros(heads, width)) if bias else None
        # As in HGB, the residual is the identity only if the input is as wide as one head.
        self.residual_weight = (
            xavier_normal(in_width, heads * width) if residual and in_width != width else None
        )

    def forward(self, block: ops.Block, x: Tensor, previous: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """[destinations, heads, width], and the edge weights to hand the next layer as `previous`."""
        weights = self._edge_weights(block, x, previous)
        if x.shape[1] <= self.width:
            # Summing the narrow inputs first gives the same result, and only destinations are transformed.
            per_head = self.weight.unflatten(1, (self.heads, self.width)).transpose(0, 1)
            out = ops.head_matmul(ops.neighbour_sum(block, x[:, None], weights), per_head)
        else:
            out = ops.neighbour_sum(block, self._transform(x, self.weight), weights)
        if self.residual:
            own = x[: block.num_destinations]
            out = out.add_(
                own[:, None] if self.residual_weight is None else self._transform(own, self.residual_weight)
            )
        return out if self.bias is None else out + self.bias, weights.detach()

    def _transform(self, x: Tensor, weight: Tensor) -> Tensor:
        return ops.matmul(x, weight).unflatten(1, (self.heads, self.width))

    def _edge_weights(self, block: ops.Block, x: Tensor, previous: Tensor | None) -> Tensor:
        # a . (xW) = x . (Wa), so the scores need no transformed features.
        per_head = self.weight.unflatten(1, (self.heads, self.width))
        vectors = torch.cat(
            [(per_head * a).sum(2) for a in (self.source_vector, self.destination_vector)], dim=1
        )
        at_source, at_destination = ops.matmul(x, vectors).chunk(2, dim=1)
        at_type = x.new_zeros(block.num_types, self.heads) if self.edge_term is None else self.edge_term()
        weights = ops.attention(
            block, at_source, at_destination[: block.num_destinations], at_type, self.slope
        )
        weights = ops.dropout(weights, self.attention_dropout, self.training)
        if previous is not None and self.edge_residual:
            weights = torch.lerp(weights, previous[: block.num_edges], self.edge_residual)
        return weights

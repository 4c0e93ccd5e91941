"""Graph attention, optionally with edge-type embeddings and residuals on nodes and on edges."""

import torch
from torch import Tensor, nn

from hgb import ops
from hgb.nn.init import xavier_normal

EDGE_COST = 16  # a multiplication along an edge takes as long as this many in a dense product


class EdgeTypeTerm(nn.Module):
    r"""Each edge type's term $a^\top W_r r$ of the attention score, computed once per type and not per edge.

    Args:
        num_types: Number of edge types.
        width: Columns of a type's embedding.
        heads: Number of attention heads.

    Shapes:
        Returns `[num_types, heads]`.
    """

    def __init__(self, num_types: int, width: int, heads: int) -> None:
        super().__init__()
        self.embedding = nn.Parameter(torch.randn(num_types, width))
        self.weight = xavier_normal(width, heads * width)
        self.vector = xavier_normal(1, heads, width)

    def forward(self) -> Tensor:
        return ((self.embedding @ self.weight).unflatten(1, self.vector.shape[1:]) * self.vector).sum(2)


class GraphAttention(nn.Module):
    r"""Graph attention with an edge-type term (Lv et al., KDD 2021, https://arxiv.org/abs/2112.14936).

    $\alpha_{ij} = \mathrm{softmax}_j \, \mathrm{LeakyReLU}(a^\top [W h_i \| W h_j \| W_r r_{ij}])$

    Node $i$ gets $\sum_j \alpha_{ij} W h_j$ in each head. Without the options this is GAT's layer. The caller
    applies dropout to the input and the activation to the output. A variant overrides `score_terms` or
    `edge_weights`.

    Args:
        in_width: Columns of the input.
        heads: Number of attention heads.
        width: Columns of each head's output.
        slope: Negative slope of the LeakyReLU.
        attention_dropout: Dropout on the attention weights.
        edge_term: The edge types' term, or None to ignore their types.
        residual: Whether to add each destination's own input.
        edge_residual: The share of the previous layer's attention weights in this one's.
        bias: Whether to add a bias.

    Shapes:
        x: `[sources, in_width]`. previous: `[edges or more, heads]`. Returns `[destinations, heads, width]`,
        and the attention weights `[edges, heads]` to give the next layer as `previous`.
    """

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
        weights = self.edge_weights(block, x, previous)
        if self._sums_first(block, x.shape[1]):
            # Summing the inputs first gives the same result, and only destinations are transformed.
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

    def _sums_first(self, block: ops.Block, in_width: int) -> bool:
        """It pays for narrow inputs, and where few edges lead from many sources to few destinations."""
        extra_sums = EDGE_COST * block.num_edges * (in_width - self.width)
        spared = (block.num_sources - block.num_destinations) * in_width * self.width
        return extra_sums <= spared and block.num_destinations * in_width <= block.num_sources * self.width

    def _transform(self, x: Tensor, weight: Tensor) -> Tensor:
        return ops.matmul(x, weight).unflatten(1, (self.heads, self.width))

    def score_terms(self, block: ops.Block, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The three terms whose sum is an edge's score before the LeakyReLU.

        Args:
            block: The layer's edges.
            x: The sources' states, `[sources, in_width]`.

        Returns:
            The terms `[sources, heads]`, `[destinations, heads]` and `[edge types, heads]`.
        """
        # a . (xW) = x . (Wa), so the scores need no transformed features.
        per_head = self.weight.unflatten(1, (self.heads, self.width))
        vectors = torch.cat(
            [(per_head * a).sum(2) for a in (self.source_vector, self.destination_vector)], dim=1
        )
        at_source, at_destination = ops.matmul(x, vectors).chunk(2, dim=1)
        at_type = x.new_zeros(block.num_types, self.heads) if self.edge_term is None else self.edge_term()
        return at_source, at_destination[: block.num_destinations], at_type

    def edge_weights(self, block: ops.Block, x: Tensor, previous: Tensor | None) -> Tensor:
        """The attention weights, after dropout and the edge residual.

        Args:
            block: The layer's edges.
            x: The sources' states, `[sources, in_width]`.
            previous: The previous layer's weights, if it has passed them on.

        Returns:
            `[edges, heads]`, in the block's order.
        """
        weights = ops.attention(block, *self.score_terms(block, x), self.slope)
        weights = ops.dropout(weights, self.attention_dropout, self.training)
        if previous is not None and self.edge_residual:
            weights = torch.lerp(weights, previous[: block.num_edges], self.edge_residual)
        return weights

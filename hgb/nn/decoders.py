"""Decoders that score pairs of embeddings."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from hgb import ops
from hgb.nn.init import RELU_GAIN, uniform


class PairDecoder(nn.Module):
    r"""Scores a pair as $q_r(h)^\top t$. Here $q_r$ is the identity, and a subclass overrides `query`.

    Shapes:
        heads: `[pairs.num_destinations, width]`. tails: `[pairs.num_sources, width]`. Returns a raw score for
        each edge of the block `pairs`. `position` is the relation's place in `task.relations`.
    """

    def query(self, position: int, heads: Tensor) -> Tensor:
        """What the tails are multiplied with.

        Args:
            position: The relation's place in `task.relations`.
            heads: The heads' embeddings, `[heads, width]`. The result has the same shape.
        """
        return heads

    def forward(self, position: int, heads: Tensor, tails: Tensor, pairs: ops.Block) -> Tensor:
        return ops.edge_dot(pairs, tails[:, None], self.query(position, heads)[:, None]).squeeze(1)

    def all_pairs(self, position: int, heads: Tensor, tails: Tensor) -> Tensor:
        """Every head's score with every tail, `[heads, tails]`.

        Args:
            position: The relation's place in `task.relations`.
            heads: `[heads, width]`.
            tails: `[tails, width]`.
        """
        return ops.matmul(self.query(position, heads), tails.T)


class DistMult(PairDecoder):
    r"""$h^\top \mathrm{diag}(w_r) \, t$, with a vector per relation (Yang et al., ICLR 2015).

    Args:
        targets: Number of relations to predict.
        width: Columns of the embeddings.
        edge_types: Number of the graph's edge types, which sets the initial scale as in HGB.
    """

    def __init__(self, targets: int, width: int, edge_types: int) -> None:
        super().__init__()
        self.weight = uniform(targets, width, bound=RELU_GAIN * math.sqrt(6 / (edge_types + width)))

    def query(self, position: int, heads: Tensor) -> Tensor:
        return heads * self.weight[position]


class Bilinear(PairDecoder):
    r"""$h^\top W_r t$, with a full matrix per relation. HGB calls this one DistMult.

    Args:
        targets: Number of relations to predict.
        width: Columns of the embeddings.
        edge_types: Number of the graph's edge types, which sets the initial scale as in HGB.
    """

    def __init__(self, targets: int, width: int, edge_types: int) -> None:
        super().__init__()
        deviation = RELU_GAIN * math.sqrt(2 / (width * (width + edge_types)))
        self.weight = nn.Parameter(deviation * torch.randn(targets, width, width))

    def query(self, position: int, heads: Tensor) -> Tensor:
        return ops.matmul(heads, self.weight[position])


def make_decoder(name: str, targets: int, width: int, relations: int, as_dot: bool) -> PairDecoder:
    """With `as_dot` it starts as the dot product, under which neighbours are alike from the first step."""
    if name == "dot":
        return PairDecoder()
    # HGB draws Xavier weights for all 2R + 1 edge types and uses only the targets', which sets their scale.
    decoder: Any = {"distmult": DistMult, "bilinear": Bilinear}[name](targets, width, 2 * relations + 1)
    if as_dot:
        with torch.no_grad():
            decoder.weight.copy_(torch.eye(width) if name == "bilinear" else torch.ones(width))
    return decoder

"""Decoders that score pairs of embeddings."""

import math

import torch
from torch import Tensor, nn

from hgb import ops
from hgb.nn.init import RELU_GAIN, uniform


class PairDecoder(nn.Module):
    """The dot product. Subclasses transform the head first. `position` counts the target relations."""

    def query(self, position: int, heads: Tensor) -> Tensor:
        return heads

    def forward(self, position: int, heads: Tensor, tails: Tensor, pairs: ops.Block) -> Tensor:
        """A raw score for each edge of `pairs`, whose destinations are `heads` and sources are `tails`."""
        return ops.edge_dot(pairs, tails[:, None], self.query(position, heads)[:, None]).squeeze(1)

    def all_pairs(self, position: int, heads: Tensor, tails: Tensor) -> Tensor:
        """[heads, tails]"""
        return self.query(position, heads) @ tails.T


class DistMult(PairDecoder):
    """A diagonal matrix per relation."""

    def __init__(self, targets: int, width: int, edge_types: int) -> None:
        super().__init__()
        self.weight = uniform(targets, width, bound=RELU_GAIN * math.sqrt(6 / (edge_types + width)))

    def query(self, position: int, heads: Tensor) -> Tensor:
        return heads * self.weight[position]


class Bilinear(PairDecoder):
    """A full matrix per relation. HGB calls this one DistMult."""

    def __init__(self, targets: int, width: int, edge_types: int) -> None:
        super().__init__()
        deviation = RELU_GAIN * math.sqrt(2 / (width * (width + edge_types)))
        self.weight = nn.Parameter(deviation * torch.randn(targets, width, width))

    def query(self, position: int, heads: Tensor) -> Tensor:
        return ops.matmul(heads, self.weight[position])


def make_decoder(name: str, targets: int, width: int, relations: int) -> PairDecoder:
    if name == "dot":
        return PairDecoder()
    # HGB draws Xavier weights for all 2R + 1 edge types and uses only the targets', which sets their scale.
    return {"distmult": DistMult, "bilinear": Bilinear}[name](targets, width, 2 * relations + 1)

"""Semantic attention: weighing meta-paths against each other."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hgb import ops
from hgb.nn.init import uniform
from hgb.nn.projection import Initialiser


class PathFusion(nn.Module):
    r"""HAN's semantic attention (Wang et al., WWW 2019, https://arxiv.org/abs/1903.07293).

    $z = \sum_p \beta_p z_p$, where $\beta = \mathrm{softmax}_p \, q^\top \mathrm{mean} \tanh(W z_p + b)$ and
    the mean is over all the rows given.

    Args:
        in_width: Columns of each path's embeddings.
        width: Columns of $q$.
        init: Makes the initial $W$ and $q$.
        sigmoid: Whether a sigmoid replaces the softmax.

    Shapes:
        by_path: One `[nodes, in_width]` for each meta-path, or their stack. Returns `[nodes, in_width]`.
    """

    def __init__(self, in_width: int, width: int, init: Initialiser, sigmoid: bool = False) -> None:
        super().__init__()
        self.weight, self.query, self.sigmoid = init(in_width, width), init(width, 1), sigmoid
        self.bias = uniform(width, bound=in_width**-0.5)

    def forward(self, by_path: Sequence[Tensor] | Tensor) -> Tensor:
        if by_path[0].shape[0] == 0:  # a batch may lack a type, and the mean of nothing is NaN
            return by_path[0]
        if isinstance(by_path, Tensor):
            summaries = self._keys(by_path.flatten(0, 1)).unflatten(0, by_path.shape[:2]).mean(dim=1)
            return (self._weights(summaries) @ by_path.flatten(1)).view(by_path.shape[1:])
        first, *others = self._weights(torch.stack([self._keys(z).mean(dim=0) for z in by_path]))
        fused = first * by_path[0]
        for weight, z in zip(others, by_path[1:], strict=True):
            fused = fused.addcmul_(z, weight)
        return fused

    def _keys(self, z: Tensor) -> Tensor:
        return ops.matmul(z, self.weight).add_(self.bias).tanh_()

    def _weights(self, summaries: Tensor) -> Tensor:
        scores = (summaries @ self.query).squeeze(1)
        return scores.sigmoid() if self.sigmoid else scores.softmax(dim=0)

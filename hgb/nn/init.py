"""Initial weights. Matrices here are [in, out] and act on rows."""

import math

import torch
from torch import nn

RELU_GAIN = math.sqrt(2)


def xavier_normal(*shape: int, gain: float = RELU_GAIN) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_normal_(torch.empty(shape), gain))


def xavier_uniform(*shape: int, gain: float = 1.0) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(shape), gain))


def linear_default(*shape: int) -> nn.Parameter:
    """As `nn.Linear` starts, for [..., in, out]."""
    return uniform(*shape, bound=max(shape[-2], 1) ** -0.5)


def uniform(*shape: int, bound: float) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))

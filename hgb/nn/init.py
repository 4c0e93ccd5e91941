"""Initial weights. Matrices here are [in, out] and act on rows."""

import math

import torch
from torch import nn

RELU_GAIN = math.sqrt(2)


def xavier_normal(*shape: int, gain: float = RELU_GAIN) -> nn.Parameter:
    """A parameter from Glorot and Bengio's normal distribution.

    Args:
        *shape: The parameter's shape.
        gain: What the scale is multiplied by.
    """
    return nn.Parameter(nn.init.xavier_normal_(torch.empty(shape), gain))


def xavier_uniform(*shape: int, gain: float = 1.0) -> nn.Parameter:
    """A parameter from Glorot and Bengio's uniform distribution.

    Args:
        *shape: The parameter's shape.
        gain: What the scale is multiplied by.
    """
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(shape), gain))


def linear_default(*shape: int) -> nn.Parameter:
    """A parameter `[..., in, out]` that starts as `torch.nn.Linear`'s weight does.

    Args:
        *shape: The parameter's shape.
    """
    return uniform(*shape, bound=max(shape[-2], 1) ** -0.5)


def uniform(*shape: int, bound: float) -> nn.Parameter:
    """A parameter that is uniform around 0.

    Args:
        *shape: The parameter's shape.
        bound: The largest absolute value.
    """
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


def zeros(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(shape))

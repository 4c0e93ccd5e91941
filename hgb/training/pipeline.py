"""What the training loop needs from a task: encoder -> decoder -> loss."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from hgb.core.errors import HGBError
from hgb.core.graph import Array
from hgb.nn.encoder import Encoder


class Pipeline(nn.Module):
    """An encoder joined to a task's decoder, examples and loss."""

    encoder: Encoder

    def training_losses(self) -> Iterator[Tensor]:
        """One loss for each step of an epoch."""
        raise NotImplementedError

    def validation_loss(self) -> float:
        raise NotImplementedError

    def predict(self, queries: Array) -> Array:
        """One prediction for each query, in the form that the task scores."""
        raise NotImplementedError


def finite(scores: Tensor) -> Tensor:
    """Guard a prediction, since argmax and ranking would turn NaN into an answer that looks real."""
    if not torch.isfinite(scores).all():
        raise HGBError("The model's outputs are not finite. Lower lr, or scale the features down.")
    return scores

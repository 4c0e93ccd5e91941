"""What validation chose in one fit, so that another fit can do without it."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import torch
from pydantic import BaseModel

from hgb.core.curves import Curves
from hgb.core.problem import Problem
from hgb.heads import Head


class Choices(BaseModel):
    """It is plain JSON, so a model that fits others can report theirs under its own `chosen`."""

    epochs: int
    steps: int | None = None  # in place of the epochs, if the checks fell within those
    plateau: list[float | None] = []  # as in `Curves`
    chosen: dict[str, Any] = {}  # from the encoder's report
    calibration: dict[str, Any] = {}

    @classmethod
    def of(cls, model: Head, best_epoch: int, curves: Curves | None, chosen: Mapping[str, Any]) -> Self:
        """From a trained or loaded model, and the record of its training."""
        curves, fitted = curves or Curves(), getattr(model, "calibration", None)
        return cls(
            epochs=best_epoch,
            steps=curves.best_step if model.config.validate_every else None,
            plateau=curves.plateau,
            chosen=dict(chosen),
            calibration={key: each.tolist() for key, each in fitted.state_dict().items()} if fitted else {},
        )

    def is_reached(self, whole_epochs: int, steps: int) -> bool:
        return whole_epochs >= self.epochs if self.steps is None else steps >= self.steps

    def calibrate(self, model: Head) -> None:
        model._take_calibration({key: torch.tensor(each) for key, each in self.calibration.items()})


class Refit(NamedTuple):
    """For a fit whose validation examples are among its training examples, and so may choose nothing."""

    choices: Choices
    held_out: Problem  # the same data with a true validation part, on which a warm start finds its length

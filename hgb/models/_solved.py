"""What the models share that a library fits in one call, outside the training loop."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import nn

from hgb.core.config import Listed, OnlyFor, Training
from hgb.core.graph import Array
from hgb.nn import Recipe

T = TypeVar("T")
Auto = Literal["auto"]
AUTO: Auto = "auto"  # for a setting that validation chooses within the run
UNUSED = OnlyFor()  # no task has such a setting, so it is neither listed nor accepted


class Solving(Training):
    """Without the settings of the training loop."""

    epochs: Annotated[int, UNUSED] = 1
    patience: Annotated[int, UNUSED] = 1
    min_epochs: Annotated[int, UNUSED] = 1
    stop_on: Annotated[Listed, UNUSED] = "loss"
    validate_every: Annotated[int, UNUSED] = 0
    batch_size: Annotated[int, UNUSED] = 0
    lr: Annotated[float, UNUSED] = 1.0
    weight_decay: Annotated[float, UNUSED] = 0.0
    row_normalise: Annotated[bool, UNUSED] = False
    precision: Annotated[Literal["float32", "bf16"], UNUSED] = "float32"
    ortho: Annotated[bool, UNUSED] = False
    ortho_form: Annotated[Literal["paper", "code"], UNUSED] = "paper"
    ortho_beta: Annotated[float, UNUSED] = 1.0
    ortho_steps: Annotated[int, UNUSED] = 0
    ortho_penalty: Annotated[float, UNUSED] = 0.0
    ortho_blocks: Annotated[Literal["head", "whole"], UNUSED] = "head"
    ortho_groups: Annotated[int, UNUSED] = 1


class Solver(Recipe):
    def solve(self) -> None:
        self.encoder.solve(self.problem, self.refit and self.refit.choices.chosen)


class Arrays(nn.Module):
    """Named arrays that are saved with the model. They are empty until a fit or a file gives their shapes."""

    def __init__(self, *names: str) -> None:
        super().__init__()
        for name in names:
            self.register_buffer(name, torch.empty(0))

    def __getitem__(self, name: str) -> Array:
        return self.get_buffer(name).cpu().numpy()

    def store(self, **arrays: Array) -> None:
        for name, array in arrays.items():
            setattr(self, name, torch.from_numpy(np.array(array, order="C")).to(self.get_buffer(name).device))

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *others: Any) -> None:
        for name, own in list(self.named_buffers(recurse=False)):
            if prefix + name in state:
                setattr(self, name, torch.empty_like(state[prefix + name], device=own.device))
        super()._load_from_state_dict(state, prefix, *others)


def run_threads() -> threadpool_limits:
    """Hold the libraries that are imported by now to the run's threads. They would take every core."""
    return threadpool_limits(torch.get_num_threads())


def climb(values: Sequence[float], attempt: Callable[[float], tuple[Any, T]]) -> tuple[float, Any, T]:
    """Go from the middle value up, or else down, for as long as the merit rises.

    `attempt` returns a merit and a fit. Returns the best value with both.
    """
    at = middle = len(values) // 2
    best = attempt(values[at])
    for step in (1, -1):
        while 0 <= at + step < len(values):
            better = max(best, attempt(values[at + step]), key=itemgetter(0))  # which frees the other fit
            if better is best:
                break
            at, best = at + step, better
        if at != middle:
            break
    return values[at], *best

"""The training loop that every model and task goes through."""

import math
import time
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn
from tqdm import tqdm

from hgb.core.config import Training
from hgb.core.errors import HGBError
from hgb.training.pipeline import Pipeline


@dataclass
class History:
    epochs: int = 0
    best_epoch: int = 0
    epoch_seconds: list[float] = field(default_factory=list)  # of the epochs that ran to their end


class EarlyStopping:
    """Keeps a copy of the weights with the lowest validation loss. As in HGB, a tie counts as progress."""

    def __init__(self, module: nn.Module, patience: int) -> None:
        self.module, self.patience = module, patience
        self.best, self.misses = math.inf, 0
        self.weights: dict[str, Tensor] | None = None

    def improved(self, loss: float) -> bool:
        if math.isfinite(loss) and loss <= self.best:
            self.best, self.misses = loss, 0
            self.weights = {name: value.clone() for name, value in self.module.state_dict().items()}
            return True
        self.misses += 1
        return False

    @property
    def exhausted(self) -> bool:
        return self.misses >= self.patience

    def restore(self) -> None:
        if self.weights is None:
            raise HGBError(
                "Training diverged: no validation loss was finite. Lower lr, or scale the features down."
            )
        self.module.load_state_dict(self.weights)


def train(pipeline: Pipeline, config: Training, label: str) -> History:
    """Train until validation stops improving, and leave the best weights in place."""
    history, parameters = History(), list(pipeline.parameters())
    if not parameters:
        return history
    optimiser = torch.optim.Adam(parameters, config.lr, weight_decay=config.weight_decay, fused=True)
    stopping, steps = EarlyStopping(pipeline, config.patience), 0

    def validate() -> None:
        with torch.no_grad():
            if stopping.improved(pipeline.eval().validation_loss()):
                history.best_epoch = history.epochs
        pipeline.train()

    pipeline.train()
    with tqdm(total=config.epochs, desc=label, unit="epoch", leave=False, disable=None) as progress:
        while history.epochs < config.epochs and not stopping.exhausted:
            history.epochs += 1
            started = time.perf_counter()
            for loss in pipeline.training_losses():
                loss.backward()
                optimiser.step()
                optimiser.zero_grad()
                steps += 1
                if config.validate_every and steps % config.validate_every == 0:
                    validate()
                if stopping.exhausted:
                    break
            else:
                if not config.validate_every:
                    validate()
                history.epoch_seconds.append(time.perf_counter() - started)
            progress.set_postfix_str(f"best validation loss {stopping.best:.4f}", refresh=False)
            progress.update()
    if config.validate_every and steps % config.validate_every:
        validate()  # the steps since the last check count too
    stopping.restore()
    return history

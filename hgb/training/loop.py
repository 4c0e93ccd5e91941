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
    epoch_seconds: list[float] = field(default_factory=list)
    best_epoch: int = 0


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
    optimiser = torch.optim.Adam(
        pipeline.parameters(), config.lr, weight_decay=config.weight_decay, fused=True
    )
    stopping, history = EarlyStopping(pipeline, config.patience), History()
    with tqdm(range(1, config.epochs + 1), desc=label, unit="epoch", leave=False, disable=None) as epochs:
        for epoch in epochs:
            started = time.perf_counter()
            pipeline.train()
            for loss in pipeline.training_losses():
                loss.backward()
                optimiser.step()
                optimiser.zero_grad()
            pipeline.eval()
            with torch.no_grad():
                if stopping.improved(pipeline.validation_loss()):
                    history.best_epoch = epoch
            history.epoch_seconds.append(time.perf_counter() - started)
            epochs.set_postfix_str(f"best validation loss {stopping.best:.4f}", refresh=False)
            if stopping.exhausted:
                break
    stopping.restore()
    return history

"""Lazy Adam for a sampled run's embeddings, so that a step's cost does not grow with the graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Adam, AdamW, Optimizer

from hgb import ops
from hgb.core.graph import Array
from hgb.nn import Phase
from hgb.nn.projection import FeatureMap
from hgb.ops.lazy_adam import Rates, RowGradients, summed, update_rows


class LazyTable:
    """Before each of the optimiser's steps, it takes that step for the rows of a table that have been read.

    The other rows and their moments stay as they are. A row takes the weight decay of all the steps since it
    last moved, or else a rare node would be penalised less than a common one.
    """

    def __init__(self, table: Tensor, optimizer: Optimizer, group: dict[str, Any]) -> None:
        self.table, self.group, self.state = table, group, optimizer.state[table]
        self.is_decoupled = group.get("decoupled_weight_decay", isinstance(optimizer, AdamW))
        self.gradients: RowGradients = []
        self.steps, self.moved = 0, np.zeros(len(table), np.int64)  # each row's last step
        self.state["step"] = torch.zeros((), device=table.device if group["fused"] else "cpu")
        self.state["exp_avg"], self.state["exp_avg_sq"] = torch.zeros_like(table), torch.zeros_like(table)

    @torch.no_grad()
    def __call__(self, *_: Any) -> None:
        if self.table.grad is not None:  # a loss has read the whole table, so the optimiser moves all of it
            self.moved[:] = self.steps = self.steps + 1
            for rows, grad in self.gradients:
                self.table.grad.index_add_(0, ops.to_device(rows, grad.device, torch.int64), grad)
        elif self.gradients:
            self._step(*summed(self.gradients))
        self.gradients.clear()

    def _step(self, rows: Array, grad: Tensor) -> None:
        self.steps += 1
        self.state["step"] += 1
        waited, self.moved[rows] = self.steps - self.moved[rows], self.steps
        lr, decay, eps = (float(self.group[each]) for each in ("lr", "weight_decay", "eps"))
        beta1, beta2 = map(float, self.group["betas"])
        penalty = np.zeros(len(rows)) if self.is_decoupled else decay * waited
        shrink = (1 - lr * decay) ** waited if self.is_decoupled else np.ones(len(rows))
        rates = Rates(lr / (1 - beta1**self.steps), (1 - beta2**self.steps) ** -0.5, beta1, beta2, eps)
        moments = self.state["exp_avg"], self.state["exp_avg_sq"]
        update_rows(rows, grad, penalty, shrink, rates, self.table, *moments)


def update_lazily(model: nn.Module, optimizer: Optimizer, phases: Sequence[Phase]) -> None:
    """From now on, have the optimiser move only those of the model's embeddings that a step reads.

    Nothing changes unless it is plain Adam or AdamW, and no hook or other optimiser needs the gradients.
    """
    groups = optimizer.param_groups
    if type(optimizer) not in (Adam, AdamW) or any(each["amsgrad"] or each["maximize"] for each in groups):
        return
    if optimizer._optimizer_step_pre_hooks or any(each.each_epoch for each in phases):
        return
    group_of = {id(each): group for group in groups for each in group["params"] if each.requires_grad}
    for each in _embeddings(model):
        if group := group_of.pop(id(each.weight), None):
            optimizer.register_step_pre_hook(lazy := LazyTable(each.weight, optimizer, group))
            each.row_gradients = lazy.gradients


def stop_lazy_updates(model: nn.Module) -> None:
    for each in _embeddings(model):
        each.row_gradients = None


def _embeddings(model: nn.Module) -> list[FeatureMap]:
    return [each for each in model.modules() if isinstance(each, FeatureMap) and each.features.is_one_hot]

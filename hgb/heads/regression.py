"""Node regression's loss."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from hgb import ops
from hgb.core.graph import Array
from hgb.core.problem import Problem
from hgb.heads.nodes import NodeHead
from hgb.nn import Encoder
from hgb.tasks import NodeRegression


class RegressionHead(NodeHead):
    """A value for each node, under the mean absolute error.

    The model learns the target less its training median, in units of its mean absolute deviation. So the
    same settings suit any unit. `forward` gives those scaled values, and `predict` the target's own.
    """

    task: NodeRegression

    def __init__(self, encoder: Encoder, problem: Problem, config: Any) -> None:
        super().__init__(encoder, problem, config)
        self.centre, self.scale = self.task.scaling(problem.train.targets)

    def loss(self, outputs: Tensor, targets: Array) -> Tensor:
        scaled = (ops.to_device(targets, outputs.device, torch.float64) - self.centre) / self.scale
        return functional.l1_loss(outputs[:, 0], scaled.to(outputs))

    def _decided(self, outputs: Tensor) -> Array:
        # In float64, or a target such as a timestamp would lose its last digits.
        return outputs[:, 0].cpu().double().numpy() * self.scale + self.centre

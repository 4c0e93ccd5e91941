"""Node classification's decoder and loss."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from hgb.core.config import Training
from hgb.core.graph import Array
from hgb.core.problem import Problem
from hgb.nn.encoder import Encoder
from hgb.tasks.node_classification import NodeClassification
from hgb.training.pipeline import Pipeline, finite


class NodePipeline(Pipeline):
    def __init__(self, encoder: Encoder, problem: Problem, config: Training) -> None:
        super().__init__()
        assert isinstance(problem.task, NodeClassification)
        self.encoder, self.problem, self.task = encoder, problem, problem.task
        self.decoder = (
            nn.Identity() if encoder.emits_logits else nn.Linear(encoder.width, len(self.task.classes))
        )

    def training_losses(self) -> Iterator[Tensor]:
        yield self._loss(self._train_plan, self.problem.train.targets)

    def validation_loss(self) -> float:
        return self._loss(self._valid_plan, self.problem.valid.targets).item()

    def predict(self, queries: Array) -> Array:
        logits = finite(self.decoder(self.encoder(self._plan(queries))))
        return (logits > 0 if self.task.multi_label else logits.argmax(dim=1)).cpu().numpy()

    @cached_property
    def _train_plan(self) -> Any:
        return self._plan(self.problem.train.queries)

    @cached_property
    def _valid_plan(self) -> Any:
        return self._plan(self.problem.valid.queries)

    def _plan(self, queries: Array) -> Any:
        return self.encoder.plan(queries + self.problem.graph.offsets[self.task.target])

    def _loss(self, plan: Any, targets: Array) -> Tensor:
        logits = self.decoder(self.encoder(plan))
        answers = torch.tensor(targets, device=logits.device)
        if self.task.multi_label:
            return functional.binary_cross_entropy_with_logits(logits, answers.to(logits.dtype))
        return functional.cross_entropy(logits, answers.long())

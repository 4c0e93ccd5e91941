"""Classes of nodes and of graphs: their loss, their probabilities and the decision between them."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from hgb import ops
from hgb.core.config import Listed, Training
from hgb.core.graph import Array
from hgb.core.problem import Problem
from hgb.heads.base import Columns, finite
from hgb.heads.calibration import (
    Calibration,
    best_share,
    class_counts,
    fit_temperature,
    prior_logits,
    with_drawn_labels,
)
from hgb.heads.nodes import NodeHead
from hgb.nn import Encoder
from hgb.tasks import NodeClassification
from hgb.tasks.node_classification.predictions import joined_classes

BALANCED_LOSS = "balanced_loss"
BALANCES = {"published": (0.0, 0.5, 1.0), "validated": (0.0, 0.25, 0.5, 0.75, 1.0)}
# Logits that need a larger scale, such as those of length 1, are so small that every share would overshoot.
MOST_OWN_SCALE = 2.0
FEW = 5  # validation nodes. A class with fewer weighs less than the others, or its noise would stop training.

Balance = Annotated[float, Field(ge=0, le=2)] | Literal["auto"]


class ClassConfig(Training):
    stop_on: Listed = BALANCED_LOSS
    protocol: Literal["validated", "published"] = Field(
        "validated",
        description="classes from the calibrated logits, or the model's own (published, on registered sets)",
    )
    balance: Balance = Field(
        "auto", description="share of the log prior taken off for the class: 0 none, 1 all; or auto"
    )


class ClassHead(NodeHead):
    """Classes, under the cross-entropy, or its binary form for each class of a multi-label set.

    `forward` gives the model's own logits. After training, `calibrate` fits on validation how those become
    probabilities and classes, which is saved with the model.
    """

    Config: ClassVar[type[Training]] = ClassConfig
    task_defaults = {
        f"{task} if protocol=published": {"stop_on": "loss", "balance": 0.0}
        for task in ("node_classification", "graph_classification")
    }
    _before_the_settings = {"protocol": "published", "balance": 0}
    _losses = ("loss", BALANCED_LOSS)
    task: NodeClassification

    def __init__(self, encoder: Encoder, problem: Problem, config: Any) -> None:
        super().__init__(encoder, problem, config)
        self.calibration = Calibration(len(self.task.classes))

    def loss(self, outputs: Tensor, targets: Array) -> Tensor:
        answers = ops.to_device(targets, outputs.device)
        if self.task.multi_label:
            return functional.binary_cross_entropy_with_logits(outputs, answers.to(outputs.dtype))
        return functional.cross_entropy(outputs, answers.long())

    def calibrate(self) -> None:
        outputs = self(self.problem.valid.queries).detach().cpu()
        if outputs.isfinite().all():  # or else predicting will say so
            self.calibration.store(**self._calibration_for(outputs.numpy()))

    def calibrated_logits(self, queries: Array) -> Tensor:
        """Logits `[queries, classes]` of the calibrated probabilities, at the data's own frequencies.

        They are log-probabilities, or on a multi-label set each class's log-odds.

        Args:
            queries: Nodes by id within the target type.
        """
        logits = self.calibration(finite(self(queries)))
        return logits if self.task.multi_label else logits.log_softmax(dim=1)

    def _calibration_for(self, logits: Array) -> dict[str, Any]:
        """From the validation part's logits, the values of the `Calibration`."""
        scale, bias = fit_temperature(
            self.task, logits, self.problem.valid.targets, self.problem.train.targets
        )
        fitted = {"scale": scale, "bias": bias, "centre": logits.mean(axis=0)}
        if self._rule[0] == "published":  # a share of 0 still gives the model's own classes
            scale, bias = scale if scale > MOST_OWN_SCALE else 1.0, np.zeros_like(bias)
        return fitted | self._decision(logits, scale, bias)

    def _decision(self, logits: Array, scale: float, bias: Array) -> dict[str, Any]:
        """The `balance` and the `offset`, for classes that come from `scale * logits + bias`."""
        task, truth, (protocol, balance) = self.task, self.problem.valid, self._rule
        prior = np.multiply(*prior_logits(task, self.problem.train.targets))
        if balance == "auto":
            logits = scale * logits + bias
            if protocol != "published":
                logits, truth = with_drawn_labels(task, logits, truth)
            balance = best_share(task, logits, truth, prior, BALANCES[protocol])
        # A scale changes no class, so the decision needs only an offset to the model's own logits.
        return {"balance": balance, "offset": (bias - balance * prior) / scale}

    def _take_calibration(self, state: Mapping[str, Tensor]) -> None:
        """A scale above 1 would magnify a mere drift of the new model's mean logits, so that is undone."""
        super()._take_calibration(state)
        if (fitted := self.calibration).scale > 1:
            drift = self(self.problem.valid.queries).mean(dim=0).to(fitted.centre) - fitted.centre
            fitted.bias -= (fitted.scale - 1) * drift
            fitted.offset -= (1 - 1 / fitted.scale) * drift * (self._rule[0] != "published")
            fitted.centre += drift

    @property
    def _rule(self) -> tuple[str, Any]:
        """A head with a `Config` of its own may lack the settings, and then takes the highest logit."""
        return getattr(self.config, "protocol", "published"), getattr(self.config, "balance", 0)

    def _validation_losses(self, outputs: Tensor, targets: Array, wanted: set[str]) -> dict[str, Tensor]:
        balanced = {BALANCED_LOSS: self._balanced_loss(outputs, targets)} if BALANCED_LOSS in wanted else {}
        return super()._validation_losses(outputs, targets, wanted) | balanced

    def _decided_in_check(self, outputs: Tensor) -> Array:
        if self._rule != ("published", 0):  # a metric judges the decision that the model would end with
            outputs = outputs + torch.tensor(self._calibration_for(outputs.numpy())["offset"]).to(outputs)
        return super()._decided(outputs)

    def _balanced_loss(self, outputs: Tensor, targets: Array) -> Tensor:
        """The cross-entropy if each class had its weight, of logits that are shifted to those frequencies.

        Like the loss, it is lowest for the true probabilities. It equals the loss if the classes are even.
        """
        weights = ops.to_device(self._class_weights, outputs.device, outputs.dtype)
        answers = ops.to_device(targets, outputs.device)
        if not self.task.multi_label:
            return functional.cross_entropy(outputs + weights.log(), answers.long(), weights)
        without, with_it = weights
        each = torch.where(answers, with_it, without)
        shifted = outputs + (with_it / without).log()
        return functional.binary_cross_entropy_with_logits(shifted, answers.to(outputs), each / each.mean(0))

    @cached_property
    def _class_weights(self) -> Array:
        """`[classes]`, or on a multi-label set `[2, classes]`: of the nodes without a class and with it."""
        train = self.problem.train
        shares = class_counts(self.task, train.targets) / len(train)
        shares = np.stack([1 - shares, shares]) if self.task.multi_label else shares
        return 1 / (shares * len(self.problem.valid) + FEW)

    def _decided(self, outputs: Tensor) -> Array:
        return super()._decided(outputs + self.calibration.offset)

    def _report(self) -> dict[str, Any]:
        fitted = {
            "temperature": 1 / self.calibration.scale.item(),
            "balance": self.calibration.balance.item(),
        }
        return super()._report() | {"calibration": {key: float(f"{x:.4g}") for key, x in fitted.items()}}

    def _columns(self, outputs: Tensor) -> Columns:
        task, names = self.task, np.array(self.task.classes, object)
        chosen, logits = task.classes_of(self._decided(outputs)), self.calibration(outputs)
        if task.is_binary:  # from the numbers that the run ranked by; float32 would merge close ones
            logits = self.calibration((outputs + self.calibration.offset).double() - self.calibration.offset)
        texts = (
            np.array([joined_classes(names[row]) for row in chosen], object)
            if task.multi_label
            else names[chosen]
        )
        shares = (logits.sigmoid() if task.multi_label else logits.softmax(dim=1)).cpu().numpy()
        return {"class": texts, **{f"p_{name}": each for name, each in zip(names, shares.T, strict=True)}}


class GraphConfig(ClassConfig):
    features: str = "node:zeros"


class GraphHead(ClassHead):
    """Classes of whole graphs.

    By default a graph's own node gets zeros. A one-hot input would let a model learn the training graphs by
    heart, and give each test graph an untrained vector.
    """

    Config = GraphConfig

"""The base of the heads that answer for one node, or one graph, at a time."""

import logging
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor, nn

from hgb.core.errors import HGBError
from hgb.core.graph import Array
from hgb.core.problem import Problem
from hgb.heads.base import NO_LAYERS, Columns, Head, Request, finite
from hgb.nn import Encoder, FeatureMap, FeatureMatrix
from hgb.nn.init import zeros
from hgb.nn.memory import INDEX
from hgb.tasks import NodeTask

log = logging.getLogger(__name__)

SKIP_PACE = 5  # Adam moves a weight by about lr a step, and a path of one layer would lag behind the others
NOT_SHOWN = (
    "This model gives its outputs directly, and shows no hidden state for these items. "
    "A model of your own can show one with hgb.nn.traced."
)


class NodeHead(Head):
    """A linear layer on the target node's embedding, unless the encoder `emits_logits`.

    If the model has the setting `feature_skip`, a linear map of the node's own features is added.

    Shapes:
        queries: `[nodes]`, by id within the target type. Returns `[nodes, task.output_width(...)]`.
    """

    task: NodeTask
    export_options = ("ids", "all")

    def __init__(self, encoder: Encoder, problem: Problem, config: Any) -> None:
        super().__init__(encoder, problem, config)
        width = self.task.output_width(encoder.width)
        if encoder.emits_logits and encoder.width != width:
            raise HGBError(
                f"{type(encoder).__name__} sets `emits_logits`, so its width must be {width}, which is "
                f"`problem.task.output_width(hidden)`, not {encoder.width}."
            )
        self.decoder = nn.Identity() if encoder.emits_logits else nn.Linear(encoder.width, width)
        self.skip, features = None, self.graph.features[self.task.target]
        if getattr(config, "feature_skip", False) and features is not None:
            self.skip = FeatureMap(features, features.shape[0], width, zeros, bias=False)

    def step_bytes(self) -> int:
        # Predicting holds each node's global id twice, and its answer.
        return super().step_bytes() + 3 * INDEX * self.graph.num_nodes[self.task.target]

    def export(self, request: Request) -> Iterator[Columns]:
        nodes = request.chosen(self.task.target)
        if not request.options:
            nodes = np.setdiff1d(nodes, (self.problem.train + self.problem.valid).queries)
            if not len(nodes):
                log.warning(
                    "There is no row to write, since the model learnt the label of every %s. Give newer "
                    "tables with --dataset FILE.yaml, or ask for labelled nodes with --all or --id.",
                    self.task.target,
                )
        yield {"id": request.ids(self.task.target)[nodes], **self._columns(finite(self(nodes)))}

    def _decoded(self, embeddings: Tensor, queries: Array) -> Tensor:
        outputs = super()._decoded(embeddings, queries)
        return outputs if self.skip is None else outputs + SKIP_PACE * self._skipped(self.skip, queries)

    def _skipped(self, skip: FeatureMap, queries: Array) -> Tensor:
        """The features of the parts that every epoch reads whole are selected, and uploaded, only once."""
        if queries is self.problem.train.queries:
            return self._train_features(skip.weight)
        if queries is self.problem.valid.queries:
            return self._valid_features(skip.weight)
        return skip.rows(queries)

    @cached_property
    def _train_features(self) -> FeatureMatrix:
        return self._features_of(self.problem.train.queries)

    @cached_property
    def _valid_features(self) -> FeatureMatrix:
        return self._features_of(self.problem.valid.queries)

    def _features_of(self, queries: Array) -> FeatureMatrix:
        features: Any = self.graph.features[self.task.target]
        return FeatureMatrix(features[queries], len(queries))

    def _hidden_states(self, nodes: Array) -> Tensor:
        if not self.encoder.emits_logits:
            return super()._hidden_states(nodes)
        if (states := self.encoder.last_hidden_states(nodes)) is None:
            raise HGBError(NOT_SHOWN if list(self.parameters()) else NO_LAYERS)
        return states

    def _columns(self, outputs: Tensor) -> Columns:
        return {"prediction": self._decided(outputs)}

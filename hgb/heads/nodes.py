"""The base of the heads that answer for one node, or one graph, at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor, nn

from hgb.core.errors import HGBError
from hgb.core.problem import Problem
from hgb.heads.base import Columns, Head, Request, finite
from hgb.nn import Encoder
from hgb.nn.memory import INDEX
from hgb.tasks import NodeTask


class NodeHead(Head):
    """A linear layer on the target node's embedding, unless the encoder `emits_logits`.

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

    def step_bytes(self) -> int:
        # Predicting holds each node's global id twice, and its answer.
        return super().step_bytes() + 3 * INDEX * self.graph.num_nodes[self.task.target]

    def export(self, request: Request) -> Iterator[Columns]:
        nodes = request.chosen(self.task.target)
        if not request.options:
            nodes = np.setdiff1d(nodes, (self.problem.train + self.problem.valid).queries)
        yield {"id": request.ids(self.task.target)[nodes], **self._columns(finite(self(nodes)))}

    def _columns(self, outputs: Tensor) -> Columns:
        return {"prediction": self._decided(outputs)}

"""A layered encoder's inputs for examples at a time."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from hgb import ops
from hgb.core.config import SampledTraining
from hgb.core.errors import HGBError
from hgb.core.graph import Array
from hgb.core.timeline import FADING, recency
from hgb.nn.projection import TypeProjection
from hgb.nn.typed import Runs, typed_linear
from hgb.ops.past import AGE_WIDTH, PastPlan, Pasts


class Past(nn.Module):
    """Plans each example's past, and adds to each row's features how long ago it was."""

    def __init__(self, projection: TypeProjection, edges: ops.Block, config: SampledTraining) -> None:
        super().__init__()
        graph = projection.graph
        if graph.timeline is None or config.plan != "past":
            raise HGBError("A set whose labels are split by time needs plan=past, and no other set takes it.")
        if edges.times is None:
            raise HGBError(
                "This model's edges have no times, so it would see the future. Make them with merged_edges "
                "or typed_edges, or give Block.from_edges the times from graph.edge_times."
            )
        self.graph, self.timeline, self.node_types = graph, graph.timeline, graph.node_types()
        self.pasts = Pasts(edges, config.fanout, graph.timeline.unit)
        self.born = graph.node_times(graph.timeline.subject)
        self.weight = nn.Parameter(
            torch.zeros(len(graph.num_nodes), AGE_WIDTH + len(FADING), projection.width)
        )

    def plan(self, nodes: Array, depth: int) -> PastPlan:
        timeline, examples = self.timeline, nodes - self.graph.offsets[self.timeline.example]
        if (examples < 0).any():
            raise HGBError(f"Only {timeline.example} has a time, so no other type can be embedded.")
        subjects = timeline.subjects[examples]
        roots = subjects + self.graph.offsets[timeline.subject]
        times = timeline.times[examples]
        plan = self.pasts.plan(roots, times, np.minimum(self.born[subjects], times), depth)
        lags = np.zeros((len(plan.inputs), len(FADING)), np.float32)
        lags[: len(roots)] = 1 - recency((timeline.stated[examples] - times) / timeline.unit)
        return replace(plan, ages=np.hstack([plan.ages, lags]))

    def forward(self, projection: TypeProjection, plan: PastPlan) -> Tensor:
        distinct, places = np.unique(plan.inputs, return_inverse=True)
        rows, kinds = ops.take_rows(projection.rows(distinct), places), Runs.of(self.node_types[plan.inputs])
        return rows + typed_linear(ops.to_device(plan.ages, rows.device, rows.dtype), kinds, self.weight)

"""GCN (Kipf and Welling, ICLR 2017) on the merged graph, blind to edge types."""

import torch
from torch import Tensor, nn

from hgb import ops
from hgb.core.config import Dropout, Hidden, Layers, LearningRate, Training, WeightDecay
from hgb.core.problem import Problem
from hgb.core.spec import ModelSpec
from hgb.nn.edges import merged_edges, symmetrically_normalised
from hgb.nn.encoder import BlockEncoder
from hgb.nn.init import xavier_uniform
from hgb.nn.projection import TypeProjection
from hgb.tasks.node_classification import NodeClassification


class Config(Training):
    lr: LearningRate = 1e-3
    weight_decay: WeightDecay = 1e-6
    layers: Layers = 2
    hidden: Hidden = 64
    dropout: Dropout = 0.5


class GraphConvolution(nn.Module):
    def __init__(self, weight: nn.Parameter | None, width: int) -> None:
        super().__init__()
        self.weight, self.bias = weight, nn.Parameter(torch.zeros(width))

    def forward(self, block: ops.Block, x: Tensor) -> Tensor:
        total = ops.neighbour_sum(block, x[:, None]).squeeze(1)
        return (total if self.weight is None else ops.matmul(total, self.weight)) + self.bias


class GCN(BlockEncoder):
    emits_logits = True

    def __init__(self, problem: Problem, config: Config) -> None:
        assert isinstance(problem.task, NodeClassification)
        edges = symmetrically_normalised(merged_edges(problem.graph))
        super().__init__(TypeProjection(problem.graph, config.hidden), edges, config.layers + 1, config)
        self.dropout, self.width = config.dropout, len(problem.task.classes)
        widths = [config.hidden] * (config.layers - 1) + [self.width]
        # The projection is the first layer's weight.
        self.layers = nn.ModuleList([GraphConvolution(None, config.hidden)])
        self.layers.extend(GraphConvolution(xavier_uniform(config.hidden, width), width) for width in widths)

    def forward(self, plan: ops.Plan) -> Tensor:
        h = self.inputs(plan)
        for index, (layer, block) in enumerate(zip(self.layers, plan.blocks, strict=True)):
            drop = ops.elu_dropout if index else ops.dropout
            h = layer(block, drop(h, self.dropout, self.training))
        return plan.pick(h)


SPEC = ModelSpec(
    name="gcn",
    summary="Graph convolution, blind to edge types (Kipf and Welling 2017)",
    configs={NodeClassification.name: Config},
    build=GCN,
    presets={
        "DBLP": {"features": "none"},
        "IMDB": {"layers": 3, "weight_decay": 1e-4},
        "Freebase": {"features": "none", "lr": 5e-4, "weight_decay": 1e-4},
    },
)

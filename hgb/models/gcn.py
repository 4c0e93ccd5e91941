"""GCN (Kipf and Welling, ICLR 2017) on the merged graph, blind to edge types."""

import torch
from torch import Tensor, nn

from hgb import ops
from hgb.core.config import (
    BatchSize,
    BlockTraining,
    Dropout,
    Epochs,
    Hidden,
    Layers,
    LearningRate,
    LinkTraining,
    Patience,
    ValidateEvery,
    WeightDecay,
)
from hgb.core.problem import Problem
from hgb.core.spec import ModelSpec
from hgb.nn.edges import merged_edges, symmetrically_normalised
from hgb.nn.encoder import BlockEncoder
from hgb.nn.init import xavier_normal, xavier_uniform
from hgb.nn.projection import TypeProjection
from hgb.tasks.link_prediction import LinkPrediction
from hgb.tasks.node_classification import NodeClassification


class Config(BlockTraining):
    lr: LearningRate = 1e-3
    weight_decay: WeightDecay = 1e-6
    layers: Layers = 2
    hidden: Hidden = 64
    dropout: Dropout = 0.5


class LinkConfig(Config, LinkTraining):
    epochs: Epochs = 100
    patience: Patience = 3
    validate_every: ValidateEvery = 10
    batch_size: BatchSize = 512
    lr: LearningRate = 5e-3
    weight_decay: WeightDecay = 0.0
    layers: Layers = 1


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
        edges = symmetrically_normalised(merged_edges(problem.graph))
        super().__init__(TypeProjection(problem.graph, config.hidden), edges, config.layers + 1, config)
        self.dropout, self.width = config.dropout, problem.task.output_width(config.hidden)
        widths = [config.hidden] * config.layers + [self.width]
        if isinstance(config, LinkConfig):
            self.input_dropout = 0.0
            layers = [GraphConvolution(xavier_normal(config.hidden, width), width) for width in widths]
        else:
            self.input_dropout = config.dropout
            layers = [GraphConvolution(None, config.hidden)]  # the projection serves as its weight
            layers += [GraphConvolution(xavier_uniform(config.hidden, width), width) for width in widths[1:]]
        self.layers = nn.ModuleList(layers)

    def forward(self, plan: ops.Plan) -> Tensor:
        h = ops.dropout(self.inputs(plan), self.input_dropout, self.training)
        for index, (layer, block) in enumerate(zip(self.layers, plan.blocks, strict=True)):
            h = layer(block, ops.elu_dropout(h, self.dropout, self.training) if index else h)
        return plan.pick(h)


SPEC = ModelSpec(
    name="gcn",
    summary="Graph convolution, blind to edge types (Kipf and Welling 2017)",
    configs={NodeClassification.name: Config, LinkPrediction.name: LinkConfig},
    build=GCN,
    presets={
        "DBLP": {"features": "none"},
        "IMDB": {"layers": 3, "weight_decay": 1e-4},
        "Freebase": {"features": "none", "lr": 5e-4, "weight_decay": 1e-4},
        "LastFM": {"features": "none"},
        "amazon": {"features": "none"},
        "PubMed": {"features": "none"},
    },
)

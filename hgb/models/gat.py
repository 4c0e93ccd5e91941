"""GAT (Velickovic et al., ICLR 2018) on the merged graph, blind to edge types."""

from torch import Tensor, nn

from hgb import ops
from hgb.core.config import AttentionDropout, Dropout, Heads, Hidden, Layers, Slope, Training
from hgb.core.problem import Problem
from hgb.core.spec import ModelSpec
from hgb.nn.attention import GraphAttention
from hgb.nn.edges import merged_edges
from hgb.nn.encoder import BlockEncoder
from hgb.nn.projection import TypeProjection
from hgb.tasks.node_classification import NodeClassification


class Config(Training):
    layers: Layers = 2
    hidden: Hidden = 64
    heads: Heads = 8
    dropout: Dropout = 0.5
    attention_dropout: AttentionDropout = 0.5
    slope: Slope = 0.05


class GAT(BlockEncoder):
    emits_logits = True

    def __init__(self, problem: Problem, config: Config) -> None:
        assert isinstance(problem.task, NodeClassification)
        graph = problem.graph
        super().__init__(TypeProjection(graph, config.hidden), merged_edges(graph), config.layers + 1, config)
        self.dropout, self.width = config.dropout, len(problem.task.classes)
        shapes = [(config.heads, config.hidden)] * config.layers + [(1, self.width)]
        self.layers = nn.ModuleList(
            GraphAttention(
                config.heads * config.hidden if index else config.hidden,
                *shape,
                slope=config.slope,
                attention_dropout=config.attention_dropout,
            )
            for index, shape in enumerate(shapes)
        )

    def forward(self, plan: ops.Plan) -> Tensor:
        h = self.inputs(plan)
        for index, (layer, block) in enumerate(zip(self.layers, plan.blocks, strict=True)):
            drop = ops.elu_dropout if index else ops.dropout
            h, _ = layer(block, drop(h.flatten(1), self.dropout, self.training))
        return plan.pick(h.flatten(1))


SPEC = ModelSpec(
    name="gat",
    summary="Graph attention, blind to edge types (Velickovic et al. 2018)",
    configs={NodeClassification.name: Config},
    build=GAT,
    presets={
        "DBLP": {"features": "none"},
        "ACM": {"features": "paper:onehot"},
        "IMDB": {"layers": 4, "slope": 0.1, "lr": 1e-3},
        "Freebase": {"features": "none"},
    },
)

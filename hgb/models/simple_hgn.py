"""Simple-HGN (Lv et al., KDD 2021): GAT with edge-type embeddings, residuals and normalised outputs."""

from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import normalize

from hgb import ops
from hgb.core.config import AttentionDropout, Dropout, Heads, Hidden, Layers, Slope, Training
from hgb.core.problem import Problem
from hgb.core.spec import ModelSpec
from hgb.nn.attention import EdgeTypeTerm, GraphAttention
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
    edge_types: bool = Field(True, description="add an edge-type embedding to the attention score")
    edge_width: int = Field(64, ge=1, le=1024, description="width of the edge-type embeddings")
    node_residual: bool = Field(True, description="add each layer's input to its output, from layer 2 on")
    edge_residual: float = Field(0.05, ge=0, lt=1, description="share of the previous layer's attention")
    l2_norm: bool = Field(True, description="scale outputs to length 1")
    parallel_edges: bool = Field(False, description="keep one edge per relation between two nodes")


class SimpleHGN(BlockEncoder):
    emits_logits = True

    def __init__(self, problem: Problem, config: Config) -> None:
        assert isinstance(problem.task, NodeClassification)
        edges = merged_edges(problem.graph, config.parallel_edges)
        super().__init__(TypeProjection(problem.graph, config.hidden), edges, config.layers + 1, config)
        self.config, self.width = config, len(problem.task.classes)
        shapes = [(config.heads, config.hidden)] * config.layers + [(1, self.width)]
        self.layers = nn.ModuleList(
            GraphAttention(
                config.heads * config.hidden if index else config.hidden,
                heads,
                width,
                slope=config.slope,
                attention_dropout=config.attention_dropout,
                edge_term=EdgeTypeTerm(edges.num_types, config.edge_width, heads)
                if config.edge_types
                else None,
                residual=config.node_residual and index > 0,
                edge_residual=config.edge_residual if index < config.layers else 0.0,
            )
            for index, (heads, width) in enumerate(shapes)
        )

    def forward(self, plan: ops.Plan) -> Tensor:
        h, weights = self.inputs(plan), None
        for index, (layer, block) in enumerate(zip(self.layers, plan.blocks, strict=True)):
            drop = ops.elu_dropout if index else ops.dropout
            h, weights = layer(block, drop(h.flatten(1), self.config.dropout, self.training), weights)
        logits = plan.pick(h.flatten(1))
        return normalize(logits) if self.config.l2_norm else logits


SPEC = ModelSpec(
    name="simple_hgn",
    summary="GAT with edge-type embeddings, residuals and L2 normalisation (Lv et al. 2021)",
    configs={NodeClassification.name: Config},
    build=SimpleHGN,
    presets={
        "DBLP": {"features": "none"},
        "ACM": {"features": "paper:onehot"},
        "IMDB": {"layers": 5, "slope": 0.1, "lr": 1e-3, "weight_decay": 2e-4},
        "Freebase": {"features": "none"},
    },
)

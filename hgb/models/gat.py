"""GAT (Velickovic et al., ICLR 2018) on the merged graph, blind to edge types."""

from torch import Tensor, nn

from hgb import ops
from hgb.core.config import SampledTraining
from hgb.core.graph import Array
from hgb.models._settings import (
    DROPOUTS,
    FEATURELESS,
    NODE_TASKS,
    RANKING,
    WITH_OWN_FEATURES,
    AttentionDropout,
    Dropout,
    FeatureSkip,
    Heads,
    Hidden,
    Layers,
    Slope,
    link_defaults,
    node_defaults,
)
from hgb.nn import GraphAttention, LayeredEncoder, Transform, TypeProjection, merged_edges, traced
from hgb.tasks import LinkPrediction, Problem


class GATConfig(SampledTraining):
    layers: Layers = 2
    hidden: Hidden = 64
    heads: Heads = 8
    dropout: Dropout = 0.5
    attention_dropout: AttentionDropout = 0.5
    slope: Slope = 0.05
    feature_skip: FeatureSkip = False


GENERAL = WITH_OWN_FEATURES | {"layers": 1, "heads": 4, "hidden": 32, "attention_dropout": 0.0}


class GAT(LayeredEncoder):
    """Graph attention, blind to edge types (Velickovic et al. 2018).

    Paper: https://arxiv.org/abs/1710.10903. It is `layers` of `hgb.nn.GraphAttention` on `merged_edges`, and
    an output layer with one head.
    """

    Config = GATConfig
    tasks = (*NODE_TASKS, "link_prediction")
    task_defaults = node_defaults(GATConfig, GENERAL) | link_defaults(
        GATConfig,
        {
            "epochs": 100,
            "patience": 3,
            "validate_every": 10,
            "batch_size": 512,
            "lr": 5e-3,
            "weight_decay": 0.0,
            "layers": 1,
            "heads": 4,
            "attention_dropout": 0.0,
            "slope": 0.2,
        },
        RANKING | {"dropout": 0.2, "heads": 2},
    )
    space = {"layers": (1, 2, 3, 4), "hidden": (16, 32, 64), "heads": (2, 4, 8), "dropout": DROPOUTS}
    presets = {
        **FEATURELESS,
        "DBLP": {"features": "none"},
        "ACM": {"features": "paper:onehot"},
        "IMDB": {"layers": 5, "slope": 0.1, "lr": 1e-3},
    }
    emits_logits = True

    def __init__(self, problem: Problem, config: GATConfig) -> None:
        graph = problem.graph
        super().__init__(TypeProjection(graph, config.hidden), merged_edges(graph), config.layers + 1, config)
        self.heads, self.hidden_width = config.heads, config.heads * config.hidden
        self.dropout, self.width = config.dropout, problem.task.output_width(config.hidden)
        # HGB's link form has biases, and no dropout before its first layer.
        for_links = isinstance(problem.task, LinkPrediction)
        self.input_dropout = 0.0 if for_links else config.dropout
        shapes = [(config.heads, config.hidden)] * config.layers + [(1, self.width)]
        self.layers = nn.ModuleList(
            GraphAttention(
                config.heads * config.hidden if index else config.hidden,
                *shape,
                slope=config.slope,
                attention_dropout=config.attention_dropout,
                bias=for_links,
            )
            for index, shape in enumerate(shapes)
        )

    def transforms(self) -> list[Transform]:
        return [Transform(layer, heads=self.heads) for layer in self.layers[:-1]]

    def layer(
        self, index: int, block: ops.Block, h: Tensor, nodes: Array, edge_state: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        drop, rate = (ops.elu_dropout, self.dropout) if index else (ops.dropout, self.input_dropout)
        return self.layers[index](block, traced(nodes, drop(h.flatten(1), rate, self.training)))[0], None

"""GCN (Kipf and Welling, ICLR 2017) on the merged graph, blind to edge types."""

from typing import Annotated, Any, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from hgb import ops
from hgb.core.config import SampledTraining
from hgb.core.graph import Array
from hgb.models._backbone import (
    Directed,
    HiddenDecay,
    HiddenDecayRecipe,
    InputSteps,
    authors_ortho,
    by_output_width,
    normalised_adjacency,
    ortho_by_depth,
    orthogonalise_inputs,
)
from hgb.models._settings import (
    AS_IN_HGB,
    DROPOUTS,
    FEATURELESS,
    FOR_NODES,
    GATNE_SETS,
    NODE_TASKS,
    RANKING,
    WITH_OWN_FEATURES,
    Dropout,
    FeatureSkip,
    Hidden,
    Layers,
    link_defaults,
    node_defaults,
)
from hgb.nn import (
    LayeredEncoder,
    Transform,
    TypeProjection,
    merged_edges,
    symmetrically_normalised,
    traced,
    xavier_normal,
    xavier_uniform,
)
from hgb.tasks import LinkPrediction, Problem


class GCNConfig(SampledTraining):
    lr: float = 1e-3
    weight_decay: float = 1e-6
    layers: Layers = 2
    hidden: Hidden = 64
    dropout: Dropout = 0.5
    layout: Annotated[Literal["hgb", "guo"], FOR_NODES] = Field(
        "hgb", description="hgb, or guo for the Ortho-GConv paper's"
    )
    directed: Annotated[Directed, FOR_NODES] = False
    hidden_decay: Annotated[HiddenDecay, FOR_NODES] = 1.0
    ortho_input_steps: Annotated[InputSteps, FOR_NODES] = 0
    feature_skip: FeatureSkip = False

    @model_validator(mode="after")
    def _layout_has_the_settings(self) -> Self:
        if self.layout == "hgb" and (self.directed or self.ortho_input_steps or self.hidden_decay != 1):
            raise ValueError("layout=hgb needs directed=false, hidden_decay=1 and ortho_input_steps=0")
        if self.layout == "guo" and self.plan == "sampled":
            raise ValueError("plan=sampled needs layout=hgb")
        return self


class GraphConvolution(nn.Module):
    def __init__(self, weight: nn.Parameter | None, width: int) -> None:
        super().__init__()
        self.weight, self.bias = weight, nn.Parameter(torch.zeros(width))

    def forward(self, block: ops.Block, x: Tensor) -> Tensor:
        total = ops.propagate(block, x)
        return (total if self.weight is None else ops.matmul(total, self.weight)) + self.bias


# HGB's, from its check of GATNE's results. On those sets the fixed validation negatives are GATNE's own.
_BESIDE_GATNE = {
    "hidden": 200,
    "decoder": "distmult",
    "lr": 0.01,
    "batch_size": 5000,
    "epochs": 50,
    "patience": 20,
    "stop_on": "roc_auc",
    "valid_negatives": "two_hop",
}


def _guo(layers: int, decay: float, first: int, steps: int, beta: float, **more: object) -> dict[str, object]:
    shared = {"layout": "guo", "row_normalise": True, "lr": 0.01, "epochs": 1500, "patience": 200}
    ortho = authors_ortho(first, steps, beta)
    return {**shared, "layers": layers, "weight_decay": decay, **ortho, **more}


class GCN(LayeredEncoder):
    r"""Graph convolution, blind to edge types (Kipf and Welling 2017).

    Paper: https://arxiv.org/abs/1609.02907. A layer is $\sigma(D^{-1/2} (A + I) D^{-1/2} H W + b)$. With
    `layout=guo` it has an input convolution, `layers` hidden ones without a bias, and an output convolution.
    """

    Config = GCNConfig
    Recipe = HiddenDecayRecipe
    tasks = (*NODE_TASKS, "link_prediction")
    task_defaults = node_defaults(GCNConfig, WITH_OWN_FEATURES | {"weight_decay": 1e-4}) | link_defaults(
        GCNConfig,
        {
            "epochs": 100,
            "patience": 3,
            "validate_every": 10,
            "batch_size": 512,
            "lr": 5e-3,
            "weight_decay": 0.0,
            "layers": 1,
        },
        RANKING | {"dropout": 0.2},
    )
    space = {"layers": (1, 2, 3, 4), "hidden": (32, 64, 128), "dropout": DROPOUTS}
    presets = {
        **FEATURELESS,
        "DBLP": {"features": "none"},
        "IMDB": {"layers": 3, "weight_decay": 1e-4},
        "Freebase": {"features": "none", "lr": 5e-4, "weight_decay": 1e-4},
        **dict.fromkeys(GATNE_SETS, AS_IN_HGB),
        **{f"{name} if loss=bce": _BESIDE_GATNE for name in GATNE_SETS},
        "Cora": _guo(2, 1e-4, 1, 1, 0.2),
        "CiteSeer": _guo(2, 1e-4, 1, 1, 0.1),
        "PubMed-Planetoid": _guo(2, 5e-6, 2, 2, 0.5),
        "Cornell": _guo(4, 1e-3, 2, 4, 0.2, patience=20, directed=True),
        "Cornell-2020": _guo(4, 1e-3, 2, 4, 0.2, patience=20, directed=True),
        "Texas": _guo(2, 1e-3, 1, 1, 0.5, directed=True),
        "Wisconsin": _guo(2, 1e-3, 1, 1, 0.5, directed=True),
        "Cora-semi": _guo(2, 5e-4, 4, 4, 0.5, dropout=0.6, hidden_decay=0.2, ortho_penalty=5e-4),
        "CiteSeer-semi": _guo(2, 5e-4, 4, 4, 0.5, dropout=0.6, hidden_decay=0.0),
        "PubMed-Planetoid-semi": _guo(2, 5e-4, 1, 4, 0.5, dropout=0.6, hidden_decay=0.0),
        "ogbn-arxiv": _guo(2, 0.0, 0, 2, 0.1, ortho_groups=2, ortho_penalty=0.0, row_normalise=False)
        | {"hidden": 256, "dropout": 0.1, "lr": 1e-3, "epochs": 1000},
    }
    presets |= ortho_by_depth(presets, {4: (4, 0.1), 8: (4, 0.1)})
    emits_logits = True

    def __init__(self, problem: Problem, config: GCNConfig) -> None:
        graph, hidden, self.is_guo = problem.graph, config.hidden, config.layout == "guo"
        if self.is_guo:
            projection = TypeProjection(graph, hidden, init=by_output_width, bias=False)
            edges = normalised_adjacency(graph, config.directed)
        else:
            projection, edges = TypeProjection(graph, hidden), symmetrically_normalised(merged_edges(graph))
        super().__init__(projection, edges, config.layers + 1 + self.is_guo, config)
        self.dropout, self.width = config.dropout, problem.task.output_width(hidden)
        for_links, widths = isinstance(problem.task, LinkPrediction), [hidden] * config.layers + [self.width]
        self.input_dropout = 0.0 if for_links else config.dropout
        if self.is_guo:
            orthogonalise_inputs(projection, config)
            self.input_bias = by_output_width(hidden)
            self.layers: Any = nn.ParameterList(by_output_width(hidden, hidden) for _ in range(config.layers))
            self.out, self.bias = by_output_width(hidden, self.width), by_output_width(self.width)
        elif for_links:
            self.layers = nn.ModuleList(
                GraphConvolution(xavier_normal(hidden, each), each) for each in widths
            )
        else:
            self.layers = nn.ModuleList([GraphConvolution(None, hidden)])  # the projection is its weight
            self.layers.extend(GraphConvolution(xavier_uniform(hidden, each), each) for each in widths[1:])

    def transforms(self) -> list[Transform]:
        if self.is_guo:
            return Transform.each_of(self.layers)
        return [Transform(layer) for layer in self.layers[:-1] if layer.weight is not None]

    def inputs(self, plan: ops.Plan, dropout: float = 0.0) -> Tensor:
        return super().inputs(plan, self.dropout if self.is_guo else dropout)

    def layer(
        self, index: int, block: ops.Block, h: Tensor, nodes: Array, edge_state: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        if not self.is_guo:
            drop, rate = (ops.elu_dropout, self.dropout) if index else (ops.dropout, self.input_dropout)
            return self.layers[index](block, traced(nodes, drop(h, rate, self.training))), None
        if index == self.depth - 1:
            return ops.propagate(block, ops.matmul(h, self.out)), None
        total = ops.propagate(block, h)
        h = ops.matmul(total, self.layers[index - 1]) if index else total + self.input_bias
        return ops.dropout(traced(nodes, h.relu()), self.dropout, self.training), None

    def readout(self, parts: list[Tensor]) -> Tensor:
        return parts[0] + self.bias if self.is_guo else parts[0]

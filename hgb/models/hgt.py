"""HGT (Hu et al., WWW 2020): transformer attention with weights by node type and by relation."""

import math
from typing import Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import LRScheduler, OneCycleLR

from hgb import ops
from hgb.core.config import SampledTraining
from hgb.core.graph import Array, Graph
from hgb.core.problem import Problem
from hgb.models._settings import (
    DROPOUTS,
    FEATURELESS,
    NODE_TASKS,
    Dropout,
    Heads,
    Hidden,
    Layers,
    ReverseEdges,
    link_defaults,
)
from hgb.nn import (
    LayeredEncoder,
    Recipe,
    Runs,
    Transform,
    TypeProjection,
    linear_default,
    relation_rows,
    traced,
    typed_edges,
    typed_linear,
    uniform,
    with_reverse_relations,
)

WARM_UP_SHARE = 0.05
SHORTEST_CYCLE = 40  # in a shorter one, the warm-up would be less than a step


class HGTConfig(SampledTraining):
    lr: float = Field(1e-3, description="peak of the one-cycle learning rate")
    weight_decay: float = Field(1e-4, description="AdamW's decoupled decay")
    layers: Layers = 3
    hidden: Hidden = Field(64, description="hidden width of all heads together")
    heads: Heads = 8
    dropout: Dropout = 0.2
    layer_norm: bool = Field(True, description="normalise each layer's output")
    reverse_edges: ReverseEdges = True

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.hidden % self.heads:
            raise ValueError(f"heads={self.heads} must divide hidden={self.hidden}")
        return self


class TypeWeights(nn.Module):
    def __init__(self, types: int, width: int) -> None:
        super().__init__()
        self.weight, self.bias = linear_default(types, width, width), uniform(types, width, bound=width**-0.5)


class Layer(nn.Module):
    def __init__(self, graph: Graph, config: HGTConfig) -> None:
        super().__init__()
        types, relations, width = len(graph.num_nodes), len(graph.edges), config.hidden
        self.shape = heads, side = config.heads, width // config.heads
        self.query, self.value, self.out = (TypeWeights(types, width) for _ in range(3))
        self.key = linear_default(types, width, width)  # a bias would cancel in the softmax
        bound = math.sqrt(6 / (relations + heads)) / side
        self.attention, self.message = (uniform(relations, heads, side, side, bound=bound) for _ in range(2))
        self.prior, self.gate = nn.Parameter(torch.ones(relations, heads)), nn.Parameter(torch.ones(types))
        self.scale = nn.Parameter(torch.ones(types, width)) if config.layer_norm else None
        self.shift = nn.Parameter(torch.zeros(types, width)) if config.layer_norm else None
        self.tail_types = np.array([list(graph.num_nodes).index(each.tail) for each in graph.edges], int)
        self.shares = 1 / np.bincount(self.tail_types)[self.tail_types]

    def transforms(self) -> list[Transform]:
        return [Transform(self.value, heads=self.shape[0]), Transform(self, "message"), Transform(self.out)]

    def forward(self, block: ops.Block, h: Tensor, node_types: Array) -> Tensor:
        rows, senders = relation_rows(block), Runs.of(node_types[: block.num_sources])
        gates = self.gate.sigmoid()
        queries = typed_linear(ops.take_rows(h, rows.destinations), rows.relations, *self._query_maps())
        keys = typed_linear(h, senders, self.key)
        values = typed_linear(h, senders, self.value.weight, self.value.bias)
        scores = ops.edge_dot(rows.messages, keys.unflatten(1, self.shape), queries.unflatten(1, self.shape))
        sums = ops.neighbour_sum(
            rows.messages, values.unflatten(1, self.shape), ops.edge_softmax(rows.messages, scores)
        )
        messages = typed_linear(sums.flatten(1), rows.relations, self._output_maps())
        received = ops.propagate(rows.merge, messages)

        receivers, parts = Runs.of(node_types[: block.num_destinations]), []
        for (kind, new), old in zip(
            receivers.split(received), h[: len(received)].split(receivers.sizes), strict=True
        ):
            part = torch.lerp(old, new + self.out.bias[kind], gates[kind])
            if self.scale is not None and self.shift is not None:
                part = functional.layer_norm(part, part.shape[1:], self.scale[kind], self.shift[kind])
            parts.append(part)
        return torch.cat(parts)

    def _query_maps(self) -> tuple[Tensor, Tensor]:
        """Each relation's attention matrix and prior, folded into its tails' query map."""
        affine = ops.take_rows(
            torch.cat([self.query.weight, self.query.bias[:, None]], dim=1), self.tail_types
        )
        scaled = self.attention * (self.prior / math.sqrt(self.shape[1]))[:, :, None, None]
        folded = torch.einsum("rihq,rhkq->rihk", affine.unflatten(2, self.shape), scaled).flatten(2)
        return folded[:, :-1], folded[:, -1]

    def _output_maps(self) -> Tensor:
        """Each relation's message matrix and share of the mean, folded into its tails' output map."""
        shares = ops.to_device(self.shares, self.gate.device, self.gate.dtype)
        out = ops.take_rows(self.out.weight, self.tail_types) * shares[:, None, None]
        return (self.message @ out.unflatten(1, self.shape)).flatten(1, 2)


class OneCycle(Recipe):
    def optimizer(self, parameters: list[nn.Parameter]) -> Optimizer:
        return AdamW(parameters, self.config.lr, weight_decay=self.config.weight_decay, fused=True)

    def scheduler(self, optimizer: Optimizer) -> LRScheduler:
        return OneCycleLR(
            optimizer, self.config.lr, max(self.config.epochs, SHORTEST_CYCLE), pct_start=WARM_UP_SHARE
        )


class HGT(LayeredEncoder):
    """Transformer attention with weights by node type and relation (Hu et al. 2020).

    Paper: https://arxiv.org/abs/2003.01332. As in HGB, the softmax is within each relation, and a node takes
    the mean over its relations. It trains with AdamW under a one-cycle schedule.
    """

    Config = HGTConfig
    Recipe = OneCycle
    tasks = (*NODE_TASKS, "link_prediction")
    # Under the softmax, normalised layers start with nearly equal rows, and may never leave that plateau.
    task_defaults = link_defaults(
        HGTConfig,
        {"lr": 1e-2, "weight_decay": 1e-2, "layers": 2},
        {"epochs": 100, "layers": 1, "layer_norm": False},
    )
    space = {"layers": (1, 2, 3, 4), "hidden": (32, 64, 128), "heads": (2, 4, 8), "dropout": DROPOUTS}
    presets = {
        **FEATURELESS,
        "DBLP": {"features": "author:onehot"},
        "ACM": {"layers": 2, "layer_norm": False},
        "IMDB": {"layers": 5},
        "Freebase": {"features": "none", "weight_decay": 0.0, "epochs": 100},
    }
    state_copies = 10

    def __init__(self, problem: Problem, config: HGTConfig) -> None:
        graph = with_reverse_relations(problem.graph) if config.reverse_edges else problem.graph
        projection = TypeProjection(graph, config.hidden, init=linear_default)
        super().__init__(projection, typed_edges(graph), config.layers, config)
        self.width, self.dropout, self.node_types = config.hidden, config.dropout, graph.node_types()
        self.heads = config.heads
        self.layers = nn.ModuleList(Layer(graph, config) for _ in range(config.layers))

    def transforms(self) -> list[Transform]:
        return [each for layer in self.layers if isinstance(layer, Layer) for each in layer.transforms()]

    def layer(
        self, index: int, block: ops.Block, h: Tensor, nodes: Array, edge_state: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        x = h if index else traced(nodes, h.tanh())
        h = self.layers[index](block, x, self.node_types[nodes[: block.num_sources]])
        return ops.dropout(traced(nodes, h), self.dropout, self.training), None

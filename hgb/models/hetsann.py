"""HetSANN (Hong et al., AAAI 2020): neighbours are mapped into the receiver's type before attention."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from hgb import ops
from hgb.core.config import Training
from hgb.core.graph import Array
from hgb.core.problem import Problem
from hgb.models._settings import DROPOUTS, NODE_TASKS, AttentionDropout, Dropout, Heads, Hidden, Layers, Slope
from hgb.nn import (
    Encoder,
    FeatureMatrix,
    Recipe,
    Step,
    Transform,
    traced,
    typed_edges,
    with_self_loops,
    xavier_uniform,
)
from hgb.nn.memory import FLOAT, INDEX, STORED_EDGE, TRAINED_EDGE
from hgb.nn.projection import feature_bytes
from hgb.walks.relations import TwoWay, two_way


class HetSANNConfig(Training):
    patience: int = 100
    lr: float = 5e-3
    row_normalise: bool = True
    layers: Layers = 1
    hidden: Hidden = 64
    heads: Heads = 4
    dropout: Dropout = 0.6
    attention_dropout: AttentionDropout = Field(0.6, description="dropout on scores, before the softmax")
    slope: Slope = 0.2
    penalty: float = Field(1e-3, ge=0, description="weight of the cycle-consistency and inverse losses")


class Receivers(NamedTuple):
    """Some nodes' in-edges. Their sources are rows of a table: each node, once per type that it sends to."""

    nodes: Array
    block: ops.Block
    own_rows: Array
    node_types: Array


class Layer(nn.Module):
    signs: Tensor

    def __init__(
        self,
        in_widths: Sequence[int],
        heads: int,
        sends_to: list[list[int]],
        schema: TwoWay,
        config: HetSANNConfig,
    ) -> None:
        super().__init__()
        self.sends_to, self.config, self.shape = sends_to, config, (heads, config.hidden)
        self.weights = nn.ParameterList(
            torch.cat([xavier_uniform(width, config.hidden) for _ in range(len(to) * heads)], 1).detach()
            for width, to in zip(in_widths, sends_to, strict=True)
        )
        self.inverses = nn.ParameterList(
            torch.stack([xavier_uniform(config.hidden, width) for _ in range(heads)]).detach()
            for width in in_widths
        )
        self.bias = nn.Parameter(torch.zeros(len(in_widths), heads * config.hidden))
        self.relation_vectors = nn.Parameter(torch.randn(len(schema.forwards), *self.shape))
        signs = torch.zeros(len(schema.graph.edges) + 1, len(schema.forwards))  # the last row is the loops'
        for index, relation in enumerate(schema.graph.edges):
            pair, sign = schema.direction(relation)
            signs[index, pair] = sign * (relation.head != relation.tail)
        self.register_buffer("signs", signs, persistent=False)

    def forward(self, receivers: Receivers, by_type: Sequence[Tensor]) -> Tensor:
        """`by_type` has each type's inputs times its weights."""
        block, config = receivers.block, self.config
        table = torch.cat([rows.view(-1, *self.shape) for rows in by_type])
        own = traced(receivers.nodes, ops.take_rows(table, receivers.own_rows))
        vectors = torch.einsum("rp,phw->hwr", self.signs, self.relation_vectors)
        by_relation = ops.head_matmul(own, vectors).mT.flatten(0, 1)
        places = block.destinations.astype(np.int64) * block.num_types + block.types
        scores = ops.edge_dot(block, table, own) + ops.take_rows(by_relation, places)
        scores = functional.leaky_relu(scores, config.slope)
        weights = ops.edge_softmax(block, ops.dropout(scores, config.attention_dropout, self.training))
        sums = ops.neighbour_sum(block, ops.dropout(table, config.dropout, self.training), weights)
        return ops.elu(sums.flatten(1) + ops.take_rows(self.bias, receivers.node_types))

    def penalty(self, by_type: Sequence[Tensor]) -> Tensor:
        """Going to any type and back should end at a node's own row."""
        identity = torch.eye(self.config.hidden).to(self.bias)
        # returns[t][s] is [heads, width, width]: t's inverse, then t's map into s.
        returns = [
            dict(zip(to, (inverse @ each.transpose(0, 1) for each in self._slots(weight)), strict=True))
            for to, inverse, weight in zip(self.sends_to, self.inverses, self.weights, strict=True)
        ]
        terms = []
        for source, (to, rows) in enumerate(zip(self.sends_to, by_type, strict=True)):
            sent = dict(zip(to, self._slots(rows), strict=True))
            own = sent[source]
            terms.append((returns[source][source] - identity).square().sum())
            for target, there in sent.items():
                back = ops.head_matmul(there, returns[target][source])
                terms.append(functional.mse_loss(back, own, reduction="sum") / len(rows))
        return torch.stack(terms).sum()

    def _slots(self, x: Tensor) -> tuple[Tensor, ...]:
        return x.unflatten(1, (-1, *self.shape)).unbind(1)


class CycleLosses(Recipe):
    def extra_loss(self, step: Step) -> Tensor:
        mapped, self.encoder.mapped = self.encoder.mapped, []
        return self.config.penalty * torch.stack(list(map(Layer.penalty, self.encoder.layers, mapped))).sum()


class HetSANN(Encoder):
    """Attention over neighbours mapped into the receiver's type (Hong et al. 2020).

    Paper: https://arxiv.org/abs/1912.10832. It has `layers` attention layers with all heads, then one with a
    single head. The extra losses cover every node, so only the last layer's attention is pruned.
    """

    Config = HetSANNConfig
    Recipe = CycleLosses
    tasks = NODE_TASKS
    task_defaults = {"node_classification if protocol=published": {"stop_on": "loss,micro_f1"}}
    space = {"layers": (1, 2, 3), "hidden": (16, 32, 64), "heads": (2, 4, 8), "dropout": DROPOUTS}
    presets = {
        "ACM": {"features": "paper:onehot", "layers": 2, "heads": 8, "lr": 1e-3},
        "IMDB": {"hidden": 32, "weight_decay": 0.0},
    }

    def __init__(self, problem: Problem, config: HetSANNConfig) -> None:
        super().__init__()
        schema = two_way(problem.graph)
        graph, types = schema.graph, list(schema.graph.num_nodes)
        self.config, self.width = config, config.hidden
        self.counts, self.node_types = list(graph.num_nodes.values()), graph.node_types()
        joined = np.eye(len(types), dtype=bool)
        for relation in graph.edges:
            joined[types.index(relation.head), types.index(relation.tail)] = True
        slots, sizes = joined.cumsum(axis=1) - 1, joined.sum(axis=1)[self.node_types]

        def rows(senders: Array, receivers: Array) -> Array:
            return (sizes.cumsum() - sizes)[senders] + slots[
                self.node_types[senders], self.node_types[receivers]
            ]

        edges, nodes = with_self_loops(typed_edges(graph)), np.arange(graph.total_nodes)
        edges = replace(edges, sources=rows(edges.sources, edges.destinations), num_sources=int(sizes.sum()))
        self.everyone = Receivers(nodes, edges, rows(nodes, nodes), self.node_types)

        inputs = [
            FeatureMatrix(given, count)
            for given, count in zip(graph.features.values(), self.counts, strict=True)
        ]
        widths = [[each.width for each in inputs]] + [
            [config.heads * config.hidden] * len(types)
        ] * config.layers
        sends_to = [np.flatnonzero(row).tolist() for row in joined]
        self.inputs = nn.ModuleList(inputs)
        shapes = zip(widths, [config.heads] * config.layers + [1], strict=True)
        self.layers = nn.ModuleList(Layer(*shape, sends_to, schema, config) for shape in shapes)
        self.mapped: list[list[Tensor]] = []

    def transforms(self) -> list[Transform]:
        return [
            each._replace(heads=len(to) * layer.shape[0])
            for layer in self._layers
            for each, to in zip(Transform.each_of(layer.weights), layer.sends_to, strict=True)
        ]

    def step_bytes(self, nodes: Array) -> int:
        config, block, total = self.config, self.everyone.block, len(self.node_types)
        heads = config.heads * config.layers
        # Each layer keeps its table before and after dropout, and twice for the penalty, and three states of
        # each node. Two gradients of one table pass.
        rows = block.num_sources * (4 * (heads + 1) + 2 * config.heads) + 3 * total * heads
        weights = 3 * block.num_edges * (heads + config.heads)
        indices = (STORED_EDGE + TRAINED_EDGE + INDEX * config.layers) * block.num_edges
        return 2 * feature_bytes(self) + FLOAT * (rows * config.hidden + weights) + indices

    def plan(self, nodes: Array) -> list[Receivers]:
        _, block, own_rows, node_types = self.everyone
        last = Receivers(nodes, block.into(nodes), own_rows[nodes], node_types[nodes])
        return [self.everyone] * self.config.layers + [last]

    def forward(self, plan: list[Receivers]) -> Tensor:
        rate, h, self.mapped = self.config.dropout, None, []
        for layer, receivers in zip(self._layers, plan, strict=True):
            if h is None:
                by_type = [
                    each(weight, rate) for each, weight in zip(self.inputs, layer.weights, strict=True)
                ]
            else:
                by_type = list(map(ops.matmul, h.split(self.counts), layer.weights))
            self.mapped.append(by_type)
            h = ops.dropout(traced(receivers.nodes, layer(receivers, by_type)), rate, self.training)
        assert h is not None
        return h

    @property
    def _layers(self) -> list[Layer]:
        return [each for each in self.layers if isinstance(each, Layer)]

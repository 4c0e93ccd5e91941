"""SeHGNN (Yang et al., AAAI 2023): mean features and labels along every meta-path, fused by attention."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import torch
from pydantic import Field
from scipy import sparse
from torch import Tensor, nn

from hgb import ops
from hgb.core.chunks import ENTRIES_PER_CHUNK
from hgb.core.config import Listed, Training
from hgb.core.graph import Array, Features, Graph
from hgb.models._settings import DROPOUTS, Dropout, Hidden, SkipTypes, skipped_types
from hgb.nn import Encoder, FeatureMatrix, Transform, run_random, traced, uniform, xavier_uniform
from hgb.nn.init import RELU_GAIN
from hgb.nn.memory import FLOAT, STORED_EDGE, TRAINED_EDGE, reserve
from hgb.tasks import NodeRegression, NodeTask, Problem
from hgb.walks.metapaths import MetaPath, choose_metapaths
from hgb.walks.propagation import all_paths, by_type_pair, mean_steps, others_labels
from hgb.walks.relations import two_way

SPARSE_SLOWDOWN = 8  # a sparse product's cost per entry, against a dense one's
MOST_PRECOMPUTED = 2**24  # entries per channel
NODES_PER_PASS = 2048
REFERENCE_NODES = 512


class SeHGNNConfig(Training):
    epochs: int = 200
    patience: int = 50
    lr: float = 1e-3
    weight_decay: float = 0.0
    hops: int = Field(2, ge=0, le=16, description="longest meta-path that carries features")
    label_hops: int = Field(4, ge=0, le=16, description="longest meta-path that carries training labels")
    label_metapaths: Listed = Field("", description="the only meta-paths that may carry labels")
    skip_types: SkipTypes = ""
    self_loops: bool = Field(False, description="add loops to the edges within a type")
    shared_tables: bool = Field(True, description="a featureless type has one table for all its channels")
    hidden: Hidden = 512
    input_dropout: Dropout = Field(0.5, description="dropout on the channels' first projections")
    dropout: Dropout = 0.5
    task_layers: int = Field(3, ge=1, le=256, description="linear layers after the channels are joined")
    residual: bool = Field(True, description="add the target's own channel to the joined ones")
    residual_blocks: bool = Field(False, description="residual task layers, and LayerNorm on the logits")


def _widest(steps: Sequence[sparse.csr_array], count: int) -> int:
    return max([count, *(step.shape[0] for step in steps)])


def _is_precomputed(steps: Sequence[sparse.csr_array], features: Features, rows_per_step: int) -> bool:
    """The means are taken once if they are small, and else after the weight, at every step."""
    if features is None:
        return False
    (count, width), entries = features.shape, sum(step.nnz for step in steps) + features.size
    is_cheaper = rows_per_step * width <= SPARSE_SLOWDOWN * entries
    return is_cheaper and _widest(steps, count) * width <= MOST_PRECOMPUTED


def _channel_bytes(steps: Sequence[sparse.csr_array], features: Features, rows_per_step: int) -> int:
    """What a `Channel` holds."""
    if features is not None and _is_precomputed(steps, features, rows_per_step):
        return FLOAT * (steps[0] if steps else features).shape[0] * features.shape[1]
    given = 0 if features is None else features.size
    edge = STORED_EDGE + TRAINED_EDGE
    return edge * sum(step.nnz for step in steps) + given * (edge if sparse.issparse(features) else FLOAT)


class Channel(nn.Module):
    """The mean of some features along a meta-path, times a weight."""

    means: Tensor | None

    def __init__(
        self, steps: Sequence[sparse.csr_array], features: Features, count: int, rows_per_step: int
    ) -> None:
        super().__init__()
        self.width = count if features is None else features.shape[1]
        means = None
        if features is not None and _is_precomputed(steps, features, rows_per_step):
            dense = features.toarray() if isinstance(features, sparse.csr_array) else features
            means = torch.tensor(reduce(lambda x, step: step @ x, reversed(steps), dense))
        else:
            self.features = FeatureMatrix(features, count)
            self.steps = [ops.Block.from_matrix(step) for step in steps]
        self.register_buffer("means", means, persistent=False)

    def forward(self, nodes: Array, weight: Tensor) -> Tensor:
        if self.means is not None:
            return ops.matmul(ops.take_rows(self.means, nodes), weight)
        x = self.features(weight)
        for step in reversed(self.steps[1:]):
            x = ops.propagate(step, x)
        return ops.propagate(self.steps[0].into(nodes), x) if self.steps else ops.take_rows(x, nodes)


class ChannelLayer(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.weight = uniform(channels, width, width, bound=RELU_GAIN * (3 / width) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(channels, width))
        self.norm, self.activation = nn.LayerNorm([channels, width]), nn.PReLU()

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.norm(ops.head_matmul(x, self.weight) + self.bias))


class ChannelAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.value = nn.Linear(width, max(width // 4, 1)), nn.Linear(width, width)
        self.key = nn.Linear(width, self.query.out_features, bias=False)  # a bias would cancel in the softmax
        self.gain = nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        scores = self.query(x) @ self.key(x).mT * self.query.out_features**-0.5
        return torch.baddbmm(x, self.gain * scores.softmax(dim=2), self.value(x))


class ReferenceNorm(nn.Module):
    """Batch normalisation. Outside training, the statistics are those of the first `reference` rows."""

    def __init__(self, reference: int) -> None:
        super().__init__()
        self.reference = reference

    def forward(self, x: Tensor) -> Tensor:
        rows = x if self.training else x[: self.reference]
        if len(rows) < 2:
            return x
        variance, mean = torch.var_mean(rows, dim=0, correction=0)
        return (x - mean) * (variance + 1e-5).rsqrt()


class SeHGNN(Encoder):
    """Mean features and labels along every meta-path, fused by attention (Yang et al. 2023).

    Paper: https://arxiv.org/abs/2207.02547. Each meta-path is a channel. The label channels hold training
    labels alone, and never a node's own.
    """

    Config = SeHGNNConfig
    tasks = ("node_classification", "node_regression")
    space = {"hops": (1, 2, 3), "hidden": (128, 256, 512), "task_layers": (1, 2, 3), "dropout": DROPOUTS}
    presets = {
        "ACM": {"hops": 4, "task_layers": 1, "residual": False, "skip_types": "term", "self_loops": True},
        "IMDB": {
            "hops": 4,
            "task_layers": 4,
            "residual": False,
            "residual_blocks": True,
            "input_dropout": 0.0,
            "shared_tables": False,
        },
        "Freebase": {
            "label_metapaths": "book-book,book-book-book,book-book-book-book,book-book-film-book,"
            "book-book-sports-book,book-book-people-book,book-book-location-book,"
            "book-book-organization-book,book-book-business-book",
            "task_layers": 4,
            "residual_blocks": True,
            "lr": 3e-5,
            "weight_decay": 3e-5,
            "batch_size": 256,
            "patience": 30,
            "stop_on": "macro_f1+micro_f1",
        },
    }
    emits_logits = True
    inductive = True

    def __init__(self, problem: Problem, config: SeHGNNConfig) -> None:
        super().__init__()
        task, train, width = problem.task, problem.train, config.hidden
        assert isinstance(task, NodeTask)
        graph = by_type_pair(problem.graph, skipped_types(problem, config.skip_types), config.self_loops)
        self.config, self.width, self.first_node = (
            config,
            task.output_width(width),
            graph.offsets[task.target],
        )
        steps, rows = mean_steps(graph), min(config.batch_size or len(train), len(train))

        paths = [(), *all_paths(graph, task.target, config.hops)]
        self.types_read = ends = [path[-1].tail if path else task.target for path in paths]
        labels, label_paths = task.label_matrix(train.targets), _label_paths(graph, task.target, config)
        self.uses_labels = bool(label_paths)
        tables: list[tuple[Any, int]] = []  # each channel's, with its number of rows
        for path, end in zip(paths, ends, strict=True):
            if (given := graph.features[end]) is None:
                tables.append((end if config.shared_tables else path, graph.num_nodes[end]))
            else:
                tables.append((path, given.shape[1]))
        tables += [(("labels", path), labels.shape[1]) for path in label_paths]
        widths = dict(tables)
        self.channels, self.table_of = nn.ModuleList(), [list(widths).index(table) for table, _ in tables]
        self.tables = nn.ParameterList(uniform(each, width, bound=0.5) for each in widths.values())

        self.layers = nn.ModuleList(ChannelLayer(len(tables), width) for _ in range(2))
        self.attention, self.activation = ChannelAttention(width), nn.PReLU()
        self.join = _linear(len(tables) * width, width, bias=True)
        self.own = _linear(width, width, bias=False) if config.residual else None
        self.reference = run_random().permutation((train + problem.valid).queries)[:REFERENCE_NODES]
        norm = ReferenceNorm(len(self.reference))
        self.blocks = nn.ModuleList(
            nn.Sequential(_linear(width, width, bias=False), norm, nn.PReLU())
            for _ in range(config.task_layers - 1)
        )
        if isinstance(task, NodeRegression):  # normalising one output would erase it, or fix its spread
            self.out = nn.Sequential(nn.Linear(width, 1))
        else:
            last = nn.LayerNorm(self.width, elementwise_affine=False) if config.residual_blocks else norm
            self.out = nn.Sequential(_linear(width, self.width, bias=config.residual_blocks), last)

        sources = [
            ([steps[r] for r in path], graph.features[end]) for path, end in zip(paths, ends, strict=True)
        ]
        targets = graph.num_nodes[task.target]
        asked = max(len(problem.valid), targets - len(train) - len(problem.valid))  # validation, or the rest
        self._pass_rows = min(asked, NODES_PER_PASS) + len(self.reference)
        self._widest_rows = max(
            (
                _widest(chain, graph.num_nodes[end])
                for (chain, given), end in zip(sources, ends, strict=True)
                if not _is_precomputed(chain, given, rows)
            ),
            default=0,
        )
        reserve(
            sum(_channel_bytes(*each, rows) for each in sources)
            + FLOAT * targets * labels.shape[1] * len(label_paths),
            3 * FLOAT * min(ENTRIES_PER_CHUNK, len(train) * graph.total_nodes),  # the labels' columns
            step=SeHGNN.step_bytes(self, train.queries[:rows]),
            advice="Lower hops, label_hops, hidden or batch_size",
        )
        for (chain, given), end in zip(sources, ends, strict=True):
            self.channels.append(Channel(chain, given, graph.num_nodes[end], rows))
        for path in label_paths:
            means = others_labels([steps[r] for r in path], train.queries, labels)
            self.channels.append(Channel([], means, len(means), rows))

    def transforms(self) -> list[Transform]:
        return [Transform(layer) for layer in self.layers]

    def step_bytes(self, nodes: Array) -> int:
        channels, width = len(self.table_of), self.config.hidden
        # A step keeps the inputs twice, three states for each layer and three for the attention, and two
        # gradients pass. Predicting keeps only the inputs, while a layer's four states pass.
        trained = len(nodes) * (channels * (13 * width + 3 * channels) + 4 * self.config.task_layers * width)
        predicted = self._pass_rows * channels * (6 * width + 2 * channels)
        return FLOAT * (max(trained, predicted) + 2 * self._widest_rows * width)

    def plan(self, nodes: Array) -> Array:
        return nodes - self.first_node

    def forward(self, plan: Array) -> Tensor:
        if self.training:
            return self._logits(plan)
        parts, skip = np.array_split(plan, 1 + len(plan) // NODES_PER_PASS), len(self.reference)
        return torch.cat([self._logits(np.concatenate([self.reference, part]))[skip:] for part in parts])

    def _logits(self, nodes: Array) -> Tensor:
        def dropped(x: Tensor) -> Tensor:
            return ops.dropout(x, self.config.dropout, self.training)

        projected = [
            each(nodes, self.tables[at]) for each, at in zip(self.channels, self.table_of, strict=True)
        ]
        x = inputs = ops.dropout(torch.stack(projected, dim=1), self.config.input_dropout, self.training)
        for layer in self.layers:
            x = dropped(layer(traced(nodes + self.first_node, x)))
        h = self.join(traced(nodes + self.first_node, self.attention(x)).flatten(1))
        h = dropped(self.activation(h if self.own is None else h + self.own(inputs[:, 0])))
        for block in self.blocks:
            h = h + dropped(block(h)) if self.config.residual_blocks else dropped(block(h))
        return self.out(traced(nodes + self.first_node, h))


def _linear(in_width: int, width: int, bias: bool) -> nn.Linear:
    layer = nn.Linear(in_width, width, bias)
    layer.weight = xavier_uniform(width, in_width, gain=RELU_GAIN)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def _label_paths(graph: Graph, target: str, config: SeHGNNConfig) -> list[MetaPath]:
    if config.label_metapaths:
        chosen = choose_metapaths(two_way(graph), config.label_metapaths, [target])[target]
        return [path for path in chosen if len(path) <= config.label_hops]
    return all_paths(graph, target, config.label_hops, target)

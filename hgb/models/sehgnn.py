"""SeHGNN (Yang et al., AAAI 2023): mean features and labels along every meta-path, fused by attention."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Any

import numpy as np
import torch
from pydantic import Field
from scipy import sparse
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from hgb import ops
from hgb.core.config import Listed, Training
from hgb.core.graph import Array, Graph
from hgb.models._channels import Channel, Rows, Source
from hgb.models._settings import DROPOUTS, Dropout, Hidden, SkipTypes, skipped_types
from hgb.nn import Encoder, FeatureMatrix, Transform, run_random, traced, uniform, xavier_uniform
from hgb.nn.init import RELU_GAIN
from hgb.nn.memory import FLOAT, STORED_EDGE, TRAINED_EDGE, reserve
from hgb.nn.trace import is_tracing
from hgb.ops import fusing
from hgb.ops.fused_layers.joint_norm import joint_norm
from hgb.tasks import NodeRegression, NodeTask, Problem
from hgb.walks.metapaths import MetaPath, choose_metapaths
from hgb.walks.propagation import all_paths, by_type_pair, mean_steps, others_labels, others_labels_bytes
from hgb.walks.relations import two_way

NODES_PER_PASS = 1024
REFERENCE_NODES = 512
ENTRIES_PER_GROUP, MOST_GROUPS = 2**19, 32
ENTRIES_ON_A_GPU = 2**24  # where starting a kernel takes longer than a small group's work
ROWS, CHANNELS = 0, 1  # a state's axes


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


class ChannelLayer(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.weight = uniform(channels, width, width, bound=RELU_GAIN * (3 / width) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(channels, width))
        self.norm, self.activation = nn.LayerNorm([channels, width]), nn.PReLU()

    def groups(self, count: int) -> Iterator[tuple[Tensor, Tensor]]:
        """The weight and the bias of each group of channels."""
        return zip(_cut(self.weight, count, 0), _cut(self.bias, count, 0), strict=True)

    def activated(self, groups: list[Tensor], dropout: float) -> list[Tensor]:
        """Some rows of all groups of channels, after the norm, the activation and dropout."""
        return joint_norm(groups, self.norm, self.activation.weight, dropout * self.training)


def _cut(x: Tensor, count: int, axis: int) -> list[Tensor]:
    """As `tensor_split`, whose backward pass would fill a whole tensor for each part."""
    size, larger = divmod(x.shape[axis], count)
    return list(x.split([size + (part < larger) for part in range(count)], axis))


def _recomputed(function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """Keep only the inputs for the backward pass, which calls the function again."""
    return (
        checkpoint(function, *inputs, use_reentrant=False) if inputs[0].requires_grad else function(*inputs)
    )


class ChannelAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.value = nn.Linear(width, max(width // 4, 1)), nn.Linear(width, width)
        self.key = nn.Linear(width, self.query.out_features, bias=False)  # a bias would cancel in the softmax
        self.gain = nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        both = ops.matmul(x.flatten(0, 1), torch.cat([self.query.weight, self.key.weight]).T)
        queries, keys = both.unflatten(0, x.shape[:2]).chunk(2, dim=2)
        scores = (queries + self.query.bias) @ keys.mT * self.query.out_features**-0.5
        # The weights add up to 1, so the value map can follow the sum. As the last product, it is not
        # computed again for the backward pass.
        mixed, bias = (self.gain * scores.softmax(dim=2)) @ x, self.gain * self.value.bias
        return (mixed @ self.value.weight.T).add_(x).add_(bias)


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


@dataclass(frozen=True, eq=False)
class Passes:
    """A plan. Training takes the `wanted` rows at once. Predicting adds the reference, and goes in parts."""

    wanted: Rows
    reference: Array
    most_rows: int

    @cached_property
    def with_reference(self) -> tuple[list[Rows], Array]:
        """The distinct nodes in parts, and the places there of the reference and then of the wanted."""
        nodes, places = np.unique(np.concatenate([self.reference, self.wanted.nodes]), return_inverse=True)
        return [
            Rows(part, self.wanted.places)
            for part in np.array_split(nodes, ceil(len(nodes) / self.most_rows))
        ], places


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
    types_read: list[str]  # at each feature channel's end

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

        self._add_channels(problem, graph, paths, label_paths, labels)

    def _add_channels(
        self,
        problem: Problem,
        graph: Graph,
        paths: list[MetaPath],
        label_paths: list[MetaPath],
        labels: Array,
    ) -> None:
        steps, train, targets = mean_steps(graph), problem.train, graph.num_nodes[self.types_read[0]]
        batch, labelled = train.queries[: self.config.batch_size or None], (train + problem.valid).queries
        sources = [
            Source(
                [steps[r] for r in path],
                graph.features[end],
                graph.num_nodes[end],
                len(batch),
                self.config.hidden,
            )
            for path, end in zip(paths, self.types_read, strict=True)
        ]
        ends = {end for end, each in zip(self.types_read, sources, strict=True) if each.place is None}
        self._places = np.full(targets, -1)
        self._places[labelled] = np.arange(len(labelled))
        self._widest_rows = max(each.widest_rows() for each in sources)
        # Each pass repeats the steps after the weights, so a larger graph gets larger passes and not more.
        self._most_rows = max(NODES_PER_PASS, self._widest_rows // len(self.table_of))
        asked = max(len(problem.valid), targets - len(labelled))  # validation, or the rest
        self._pass_rows = min(asked + len(self.reference), self._most_rows)

        edge, read = STORED_EDGE + TRAINED_EDGE, [graph.features[end] for end in ends]
        longest = max(map(len, label_paths), default=0)
        reserve(
            edge * sum(step.nnz for step in steps.values())
            + sum(each.size * (edge if sparse.issparse(each) else FLOAT) for each in read if each is not None)
            + sum(each.kept_bytes(len(labelled)) for each in sources)
            + FLOAT * targets * labels.shape[1] * len(label_paths),
            max(others_labels_bytes(graph, longest, labels.shape[1]), *map(Source.passing_bytes, sources)),
            step=SeHGNN.step_bytes(self, batch),
            advice="Lower hops, label_hops, hidden or batch_size",
        )
        blocks = {relation: ops.Block.from_matrix(step) for relation, step in steps.items()}
        matrices = {end: FeatureMatrix(graph.features[end], graph.num_nodes[end]) for end in ends}
        for each, path, end in zip(sources, paths, self.types_read, strict=True):
            given = matrices[end] if each.place is None else each.means()
            wide = each.means()[labelled] if each.is_wide else None
            self.channels.append(Channel(given, [blocks[r] for r in path[: each.place]], wide))
        for path in label_paths:
            self.channels.append(Channel(others_labels([steps[r] for r in path], train.queries, labels), []))

    def transforms(self) -> list[Transform]:
        return [Transform(layer) for layer in self.layers]

    def step_bytes(self, nodes: Array) -> int:
        channels, width = len(self.table_of), self.config.hidden
        # A step keeps the inputs and two states for each layer, and one more passes while it is regrouped.
        # Predicting holds a layer's input, and its output in both groupings.
        states = (
            6 if fusing.suits(torch.empty(0), width) else 7
        )  # plain PyTorch keeps the first norm's output
        trained = len(nodes) * (channels * (states * width + channels) + 4 * self.config.task_layers * width)
        predicted = self._pass_rows * channels * (3 * width + channels)
        return FLOAT * (max(trained, predicted) + 2 * self._widest_rows * width)

    def plan(self, nodes: Array) -> Passes:
        return Passes(Rows(nodes - self.first_node, self._places), self.reference, self._most_rows)

    def forward(self, plan: Passes) -> Tensor:
        if self.training:
            return self._logits(plan.wanted.nodes, self._joined(plan.wanted))
        parts, places = plan.with_reference
        h = ops.take_rows(torch.cat([self._joined(part) for part in parts]), places)
        return self._logits(np.concatenate([self.reference, plan.wanted.nodes]), h)[len(self.reference) :]

    def _dropped(self, x: Tensor) -> Tensor:
        return ops.dropout(x, self.config.dropout, self.training)

    def _joined(self, rows: Rows) -> Tensor:
        """The channels, fused into `[rows, hidden]`. Up to here, no row depends on another.

        A state is held in groups: of channels for the products, and of rows for the attention.
        Those stay in the cache, and fit into the gaps that the allocator has.
        """
        config, channels = self.config, np.arange(len(self.channels))
        first, second = (each for each in self.layers if isinstance(each, ChannelLayer))
        entries = ENTRIES_PER_GROUP if self.join.weight.device.type == "cpu" else ENTRIES_ON_A_GPU
        count = ceil(len(rows.nodes) * len(channels) * config.hidden / entries)
        count = max(min(count, MOST_GROUPS, len(rows.nodes), len(channels)), 1)
        members = [each.tolist() for each in np.array_split(channels, count)]

        def shown(groups: list[Tensor]) -> list[Tensor]:
            if is_tracing():
                traced(rows.nodes + self.first_node, torch.cat(groups, dim=CHANNELS))
            return groups

        def attended(*pieces: Tensor) -> Tensor:
            return self.attention(*second.activated([torch.cat(pieces, CHANNELS)], config.dropout))

        x, inputs = [], []
        for group, (weight, bias) in zip(members, first.groups(count), strict=True):
            tables = [self.tables[self.table_of[at]] for at in group]
            is_linear = not (self.training and config.input_dropout) and not is_tracing() and 0 not in group
            if is_linear and 2 * max(map(len, tables)) < len(rows.nodes):  # as the labels' tables are
                x.append(self._projected(rows, group, map(torch.matmul, tables, weight)).add_(bias))
            else:
                inputs.append(
                    ops.dropout(self._projected(rows, group, tables), config.input_dropout, self.training)
                )
                x.append(ops.head_matmul(inputs[-1], weight).add_(bias))
        h: Tensor = self.join.bias if self.own is None else self.join.bias + self.own(inputs[0][:, 0])
        shown(inputs).clear()

        x = shown(first.activated(x, config.dropout))
        x = [ops.head_matmul(each, w).add_(b) for each, (w, b) in zip(x, second.groups(count), strict=True)]
        by_rows = zip(*(_cut(each, count, ROWS) for each in x), strict=True)
        x = shown([torch.cat([_recomputed(attended, *pieces) for pieces in by_rows], ROWS)])
        return torch.addmm(h, x[0].flatten(1), self.join.weight.T)

    def _projected(self, rows: Rows, group: list[int], tables: Iterable[Tensor]) -> Tensor:
        projected = [self.channels[at](rows, table) for at, table in zip(group, tables, strict=True)]
        return torch.stack(projected, dim=CHANNELS)

    def _logits(self, nodes: Array, h: Tensor) -> Tensor:
        h = self._dropped(self.activation(h))
        for block in self.blocks:
            change = self._dropped(block(h))
            h = h + change if self.config.residual_blocks else change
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

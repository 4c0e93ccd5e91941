"""MAGNN (Fu et al., WWW 2020): attention over whole meta-path instances, then over the paths."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from hgb import ops
from hgb.core.config import MostBatches, Training, grown_batch
from hgb.core.graph import Array, Graph, Relation
from hgb.heads import ClassHead, Head, LinkHead, RegressionHead
from hgb.models._settings import (
    AS_IN_HGB,
    DROPOUTS,
    LINK_SETS,
    NODE_TASKS,
    AttentionDropout,
    Dropout,
    Heads,
    Hidden,
    Layers,
    MetaPaths,
    Slope,
    link_defaults,
)
from hgb.nn import (
    Encoder,
    FeatureMap,
    PathFusion,
    Transform,
    run_random,
    traced,
    uniform,
    xavier_normal,
)
from hgb.nn.memory import FLOAT, INDEX, STORED_EDGE, TRAINED_EDGE, reserve
from hgb.nn.projection import feature_bytes, joined_rows, projected_bytes
from hgb.ops import lanes
from hgb.ops.backends import attends_at_once
from hgb.ops.instances import InstanceRows, attend_instances
from hgb.ops.vectors import WIDTHS
from hgb.tasks import LinkPrediction, Problem
from hgb.walks.instances import InstancePool, Instances, as_table, drop_crossing
from hgb.walks.metapaths import MetaPath, choose_metapaths, describe
from hgb.walks.relations import TwoWay, adjacency, two_way

FEWEST_LINK_BATCHES = 10


class MAGNNConfig(Training):
    epochs: int = 100
    patience: int = 5
    batch_size: int = 8
    most_batches: MostBatches = 128
    lr: float = 5e-3
    weight_decay: float = 1e-3
    metapaths: MetaPaths = "auto"
    instances: int = Field(100, ge=1, le=100_000, description="instances per node and path; more are sampled")
    instance_encoder: Literal["rotation", "mean", "linear"] = Field(
        "rotation", description="rotation, mean or linear"
    )
    fill_loops: bool = Field(False, description="within a type, give a node without an edge a self loop")
    layers: Layers = 1
    hidden: Hidden = 64
    heads: Heads = 8
    dropout: Dropout = 0.5
    attention_dropout: AttentionDropout = 0.5
    slope: Slope = 0.01
    fusion_width: int = Field(128, ge=1, le=8192, description="width of the attention over meta-paths")

    @model_validator(mode="after")
    def _width_is_complex(self) -> Self:
        if self.instance_encoder == "rotation" and self.hidden % 2:
            raise ValueError(f"rotations act on pairs of numbers, so hidden={self.hidden} must be even")
        return self


class LayerPlan(NamedTuple):
    targets: list[Array]  # by type, in global ids
    rows: InstanceRows


class InstancePlan(NamedTuple):
    layers: list[LayerPlan]
    outputs: Array
    inputs: list[Array] | None = None  # by type, the nodes to project, unless that is all of them


class InstanceAttention(nn.Module):
    """A path's weights. A linear encoder commutes with the weighted sum, so only the sums go through it."""

    def __init__(self, config: MAGNNConfig) -> None:
        super().__init__()
        self.vector, self.heads = xavier_normal(1, config.heads, config.hidden), config.heads
        linear = config.instance_encoder == "linear"
        self.weight = xavier_normal(config.hidden, config.heads * config.hidden) if linear else None

    def maps(self) -> Tensor:
        """The linear encoder's, `[heads, hidden, hidden]`."""
        assert self.weight is not None
        return self.weight.unflatten(1, (self.heads, -1)).transpose(0, 1)


def _turn_steps(paths: Sequence[MetaPath], schema: TwoWay) -> Array:
    """[positions, paths]: which rotation each position adds. 0 is none, and their inverses come last.

    As in HGB, the node j steps from the target is turned by the path's last j relations.
    """
    steps = np.zeros((1 + max(map(len, paths)), len(paths)), np.int64)
    for column, path in enumerate(paths):
        for position, (pair, sign) in enumerate(map(schema.direction, reversed(path)), 1):
            steps[position, column] = sign and 1 + pair + (sign < 0) * len(schema.forwards)
    return steps


class Layer(nn.Module):
    def __init__(
        self,
        paths: Mapping[str, Sequence[MetaPath]],
        schema: TwoWay,
        config: MAGNNConfig,
        width: int,
        last: bool,
    ) -> None:
        super().__init__()
        self.paths, self.config, wide = paths, config, config.heads * config.hidden
        every_path = [path for of_type in paths.values() for path in of_type]
        self.attention = nn.ModuleList(InstanceAttention(config) for _ in every_path)
        self.turn_steps = _turn_steps(every_path, schema)
        self.fusions = nn.ModuleList(PathFusion(wide, config.fusion_width, xavier_normal) for _ in paths)
        rotates = config.instance_encoder == "rotation"
        self.rotations = xavier_normal(len(schema.forwards), config.hidden // 2, 2) if rotates else None
        maps = len(paths) if last else 1  # hidden layers share theirs among the types
        self.weights = nn.ParameterList(xavier_normal(wide, width) for _ in range(maps))
        self.bias = uniform(maps, width, bound=wide**-0.5)

    def forward(self, plan: LayerPlan, h: Tensor) -> dict[str, Tensor]:
        out, z = {}, self.attend(plan.rows, h)
        shapes = [
            (len(paths), len(nodes)) for paths, nodes in zip(self.paths.values(), plan.targets, strict=True)
        ]
        by_type = z.split([paths * nodes for paths, nodes in shapes]) if len(shapes) > 1 else [z]
        for index, node_type in enumerate(self.paths):
            fused = traced(
                plan.targets[index], self.fusions[index](by_type[index].unflatten(0, shapes[index]))
            )
            which = min(index, len(self.weights) - 1)
            out[node_type] = ops.matmul(fused, self.weights[which]) + self.bias[which]
        return out

    def attend(self, rows: InstanceRows, h: Tensor) -> Tensor:
        """[each path's targets, heads * hidden]"""
        config, attention = self.config, list[Any](self.attention)
        maps = [each.maps() for each in attention if each.weight is not None]
        vectors = torch.cat([each.vector for each in attention])
        if maps:
            vectors = torch.einsum("phio,pho->phi", torch.stack(maps), vectors)
        turns = None if self.rotations is None else self._turns(self.rotations)
        z = attend_instances(rows, h, turns, vectors, config.slope, config.attention_dropout * self.training)
        if maps:
            z = torch.cat(list(map(ops.head_matmul, z.split(list(map(len, rows.sizes))), maps)))
        return ops.elu(z.flatten(1))

    def _turns(self, rotations: Tensor) -> Tensor:
        """Complex `[positions * paths, hidden / 2]`"""
        units = torch.view_as_complex(functional.normalize(rotations, dim=2))
        choices = torch.cat([torch.ones_like(units[:1]), units, units.conj_physical()])
        steps = ops.take_rows(choices, self.turn_steps.ravel()).split(len(self.attention))
        return torch.cat(list(accumulate(steps, torch.mul)))


def _batch_size(problem: Problem, config: MAGNNConfig) -> int:
    count = len(problem.train)
    size = grown_batch(config.batch_size, count, config.most_batches)
    if isinstance(problem.task, LinkPrediction):  # a step hides its links, and must leave most of the graph
        size = min(size or count, max(1, count // FEWEST_LINK_BATCHES))
    return size


class Batches(Head):
    def __init__(self, encoder: Encoder, problem: Problem, config: MAGNNConfig) -> None:
        super().__init__(encoder, problem, config)
        size = _batch_size(problem, config)
        # The softmax loss has a limit of its own.
        self.batch_size = size if self.batch_size == config.batch_size else min(size, self.batch_size)


class ClassBatches(Batches, ClassHead):
    pass


class RegressionBatches(Batches, RegressionHead):
    pass


class LinkBatches(Batches, LinkHead):
    pass


class MAGNN(Encoder):
    """Attention over whole meta-path instances (Fu et al. 2020).

    Paper: https://arxiv.org/abs/2002.01680. Each step draws up to `instances` instances for each node and
    path, without those that cross the links to predict.
    """

    Config = MAGNNConfig
    tasks = (*NODE_TASKS, "link_prediction")
    task_heads = {
        "node_classification": ClassBatches,
        "node_regression": RegressionBatches,
        "link_prediction": LinkBatches,
    }
    task_defaults = link_defaults(
        MAGNNConfig,
        {"epochs": 15, "batch_size": 1024, "decoder": "dot"},
        {"weight_decay": 1e-5, "dropout": 0.2, "attention_dropout": 0.0},
    )
    space = {"hidden": (16, 32, 64), "heads": (2, 4, 8), "dropout": DROPOUTS}
    presets = {
        "DBLP": {
            "features": "author:onehot",
            "metapaths": "author-paper-author,author-paper-term-paper-author,author-paper-venue-paper-author",
        },
        "ACM": {
            "features": "paper:onehot",
            "metapaths": "paper-author-paper,paper-subject-paper,"
            "paper-cite-paper-author-paper,paper-cite-paper-subject-paper,"
            "paper-ref-paper-author-paper,paper-ref-paper-subject-paper",
            "fill_loops": True,
        },
        "IMDB": {
            "features": "movie:onehot",
            "metapaths": "movie-director-movie,movie-actor-movie,"
            "director-movie-director,director-movie-actor-movie-director,"
            "actor-movie-actor,actor-movie-director-movie-actor",
            "layers": 2,
            "batch_size": 0,
            "patience": 10,
            "instances": 10_000,
        },
        **dict.fromkeys(LINK_SETS, AS_IN_HGB),
        "LastFM": {
            **AS_IN_HGB,
            "metapaths": "user-artist-user,user-artist-tag-artist-user,user-user,"
            "artist-user-artist,artist-tag-artist,artist-user-user-artist",
        },
    }
    emits_logits = plans_each_step = True

    def __init__(self, problem: Problem, config: MAGNNConfig) -> None:
        super().__init__()
        self.schema, self.config = two_way(problem.graph), config
        self.graph = graph = self.schema.graph
        self.width = problem.task.output_width(config.hidden)
        chosen = choose_metapaths(self.schema, config.metapaths, problem.task.embedded_types, graph.num_nodes)
        # From the last layer back, each computes the types that the later ones read.
        self.layer_paths: list[dict[str, list[MetaPath]]] = []
        read = set(problem.task.embedded_types)
        for _ in range(config.layers):
            paths = {each: of_type for each, of_type in chosen.items() if each in read}
            read |= {each for of_type in paths.values() for path in of_type for each in _types_on(path)}
            self.layer_paths.insert(0, paths)
        self.types_read: list[str] = [each for each in graph.num_nodes if each in read]
        # A layer's input holds these types' nodes in turn.
        counts = [graph.num_nodes[each] for each in self.types_read]
        self.firsts = dict(zip(self.types_read, accumulate(counts, initial=0), strict=False))
        self.projection = nn.ModuleList(
            FeatureMap(graph.features[each], graph.num_nodes[each], config.hidden) for each in self.types_read
        )
        widths = [config.hidden] * (config.layers - 1) + [self.width]
        self.layers = nn.ModuleList(
            Layer(paths, self.schema, config, widths[index], last=index == config.layers - 1)
            for index, paths in enumerate(self.layer_paths)
        )
        chains = {
            path: [_step(graph, relation, config.fill_loops) for relation in path]
            for of_type in self.layer_paths[0].values()
            for path in of_type
        }
        entries = [sum(step.nnz for step in chain) for chain in chains.values()]
        advice = "Lower instances, hidden or batch_size, or name fewer metapaths"
        reserve(2 * INDEX * sum(entries), 4 * INDEX * max(entries), advice=advice)
        self.instances = {path: Instances(chain) for path, chain in chains.items()}
        self.outputs = graph.nodes_of_types(self.layer_paths[-1])
        self.fixed_random = run_random()
        self.pools: dict[MetaPath, InstancePool] = {}
        size, is_links = _batch_size(problem, config), isinstance(problem.task, LinkPrediction)
        # A pool lasts an epoch, in which a training node is in one step, and an end of links in many.
        for path, each in self.instances.items() if is_links or (size and config.layers == 1) else ():
            nodes = np.arange(len(each.counts)) if is_links else np.unique(problem.train.queries)
            self.pools[path] = InstancePool(each, max(1, -(-len(problem.train) // size)), nodes)
        batch = self.outputs[: size or None]
        reserve(self._sample_bytes(), step=MAGNN.step_bytes(self, batch))

    def transforms(self) -> list[Transform]:
        """With one layer and rotations, the projections are the only linear maps before the output's."""
        attention = (each for each in self.modules() if isinstance(each, InstanceAttention))
        return [
            *map(Transform, self.projection),
            *(Transform(each, heads=self.config.heads) for each in attention if each.weight is not None),
            *(Transform(layer.get_submodule("weights"), "0") for layer in self.layers[:-1]),
        ]

    def step_bytes(self, nodes: Array) -> int:
        config, trained, predicted = self.config, 0.0, 0.0
        for number, paths in enumerate(self.layer_paths, 1):
            is_batched, layer = config.batch_size and number == config.layers, 0.0
            for node_type, of_type in paths.items():
                everyone = self.graph.nodes_of(node_type)
                in_step = np.isin(everyone, nodes) if is_batched else slice(None)
                for path in of_type:
                    sizes = self._sample_sizes(path)
                    trained += self._path_bytes(path, sizes[in_step], copies=2)
                    layer += self._path_bytes(path, sizes, copies=1)
            predicted = max(predicted, layer)
        return feature_bytes(self) + 2 * projected_bytes(self) + int(max(predicted, trained))

    def _path_bytes(self, path: MetaPath, sizes: Array, copies: int) -> float:
        """Training holds each number about twice, and indices of its own."""
        config, count = self.config, float(sizes.sum())
        table = sum(min(count, self.graph.num_nodes[each]) for each in _types_on(path)) * config.hidden
        outputs = len(sizes) * (2 * config.heads * config.hidden + config.fusion_width)
        instance, indices = max(config.heads, lanes.COUNT), 2 * INDEX * (len(path) + 1)
        if config.hidden not in WIDTHS or not attends_at_once(lanes.COUNT):
            # An instance is then an edge for each of its nodes, one to its target, and an encoding.
            instance, indices = (
                config.hidden + 3 * config.heads,
                (STORED_EDGE + TRAINED_EDGE) * (len(path) + 2),
            )
        return FLOAT * copies * (table + outputs + count * instance) + (copies - 1) * count * indices

    def _sample_bytes(self) -> float:
        """Of the instances that validation keeps for every node, and of the pools that steps draw from."""
        paths = (path for paths in self.layer_paths for of_type in paths.values() for path in of_type)
        members = {path: (len(path) + 1) * self._sample_sizes(path).sum() for path in self.instances}
        pooled = sum(members[path] * len(each.nodes) / len(each.places) for path, each in self.pools.items())
        # A pool's next draw is made beside its last. Validation's rows are uint32.
        return 2 * INDEX * pooled + 4 * sum(members[path] for path in paths)

    def _sample_sizes(self, path: MetaPath) -> Array:
        return np.minimum(self.instances[path].counts, self.config.instances)

    def plan(self, nodes: Array) -> InstancePlan:
        # Outside training the paths are weighed over all nodes, so no output depends on its batch.
        return InstancePlan(self._fixed_samples, np.searchsorted(self.outputs, nodes))

    def step_plan(self, nodes: Array, links: Array | None) -> InstancePlan:
        if not self.config.batch_size and links is None and not any(map(self._is_sampled, self.instances)):
            return self.plan(nodes)
        computed = np.unique(nodes) if self.config.batch_size else self.outputs
        layers, outputs = (
            self._draw(computed, links, self.instances | self.pools, _step_seeds()),
            np.searchsorted(computed, nodes),
        )
        if self.config.layers > 1 or not self.config.batch_size:  # a layer then computes every node
            return InstancePlan(layers, outputs)
        ((targets, rows),), firsts = layers, list(self.firsts.values())
        met = np.flatnonzero(np.bincount(rows.nodes) > 0)
        position = np.empty(met[-1] + 1 if len(met) else 0, np.int64)
        position[met] = np.arange(len(met))
        by_type = np.split(met, np.searchsorted(met, firsts[1:]))
        pruned = LayerPlan(targets, replace(rows, nodes=position[rows.nodes]))
        return InstancePlan([pruned], outputs, list(map(np.subtract, by_type, firsts)))

    def forward(self, plan: InstancePlan) -> Tensor:
        maps = list[Any](self.projection)
        if plan.inputs is None:
            h = torch.cat(
                [traced(self.graph.nodes_of(t), x()) for t, x in zip(self.firsts, maps, strict=True)]
            )
        else:
            h = joined_rows(maps, plan.inputs)
        h = ops.dropout(h, self.config.dropout, self.training)
        for layer, layer_plan in zip(self.layers[:-1], plan.layers, strict=False):
            out, counts = layer(layer_plan, h), [self.graph.num_nodes[each] for each in self.firsts]
            before = zip(self.firsts, h.split(counts), strict=True)
            h = torch.cat([ops.elu(out[each]) if each in out else kept for each, kept in before])
        return ops.take_rows(torch.cat(list(self.layers[-1](plan.layers[-1], h).values())), plan.outputs)

    def report(self) -> dict[str, Any]:
        return {
            "metapaths": {
                describe(self.schema, path): {
                    "size": int(each.counts.sum()),
                    "sampled": self._is_sampled(path),
                }
                for path, each in self.instances.items()
            }
        }

    def _is_sampled(self, path: MetaPath) -> bool:
        return bool(self.instances[path].counts.max() > self.config.instances)

    @cached_property
    def _fixed_samples(self) -> list[LayerPlan]:
        seeds = iter(lambda: self.fixed_random.randint(2**31), None)
        return self._draw(self.outputs, None, self.instances, seeds)

    def _draw(
        self,
        outputs: Array,
        hidden: Array | None,
        sources: Mapping[MetaPath, Instances | InstancePool],
        seeds: Iterator[int],
    ) -> list[LayerPlan]:
        def wanted(node_type: str, is_last: bool) -> Array:
            first, count = self.graph.offsets[node_type], self.graph.num_nodes[node_type]
            if is_last:
                return outputs[slice(*np.searchsorted(outputs, [first, first + count]))]
            return self.graph.nodes_of(node_type)

        def sample(path: MetaPath, nodes: Array) -> tuple[Array, Array]:
            first = self.graph.offsets[path[0].head]
            sizes, walks = sources[path].sample(nodes - first, self.config.instances, next(seeds))
            for position, relation in enumerate(path):
                if hidden is not None and relation not in self.graph.independent:
                    walks = _without_links(self.graph, hidden, relation, position, sizes, walks)
            return sizes, walks

        layers = []
        for number, paths in enumerate(self.layer_paths, 1):
            targets = [wanted(each, number == self.config.layers) for each in paths]
            drawn = [
                (path, *sample(path, nodes))
                for nodes, of_type in zip(targets, paths.values(), strict=True)
                for path in of_type
            ]
            layers.append(LayerPlan(targets, instance_rows(drawn, self.firsts)))
        return layers


def instance_rows(drawn: Sequence[tuple[MetaPath, Array, Array]], firsts: Mapping[str, int]) -> InstanceRows:
    """From each path's sizes and walks, and the row at which each type begins in the layer's input."""
    tables, table_size = [], 0
    for column, (path, _, walks) in enumerate(drawn):
        nodes, positions, members = as_table(
            walks, np.array([firsts[t] for t in _types_on(path)]), table_size
        )
        tables.append((members.ravel(), nodes, positions * len(drawn) + column))
        table_size += len(nodes)
    sizes, lengths = [sizes for _, sizes, _ in drawn], [len(path) + 1 for path, _, _ in drawn]
    return InstanceRows(sizes, lengths, *map(np.concatenate, zip(*tables, strict=True)))


def _step_seeds() -> Iterator[int]:
    while True:
        yield int(torch.randint(2**31, ()))


def _types_on(path: MetaPath) -> list[str]:
    return [path[0].head, *(relation.tail for relation in path)]


def _step(graph: Graph, relation: Relation, fill_loops: bool) -> sparse.csr_array:
    matrix = adjacency(graph, relation)
    if fill_loops and relation.head == relation.tail:
        return matrix + sparse.diags_array(np.diff(matrix.indptr) == 0, dtype=bool)
    return matrix


def _without_links(
    graph: Graph, links: Array, step: Relation, position: int, sizes: Array, walks: Array
) -> Array:
    """The walks whose step from `position` is none of the links, in either direction. `sizes` shrinks too."""
    types = step.head, step.tail
    ends = np.concatenate([links, links[::-1]], axis=1).T - [graph.offsets[each] for each in types]
    shape = [graph.num_nodes[each] for each in types]
    heads, tails = ends[((ends >= 0) & (ends < shape)).all(axis=1)].T
    if not len(heads):
        return walks
    starts = np.cumsum(np.bincount(heads + 1, minlength=shape[0] + 1))
    return drop_crossing(sizes, walks, position, starts, tails[np.lexsort((tails, heads))])

"""MAGNN (Fu et al., WWW 2020): attention over whole meta-path instances, then over the paths."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from hgb import ops
from hgb.core.config import Training
from hgb.core.graph import Array, Graph, Relation
from hgb.heads import LinkHead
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
    step_random,
    traced,
    uniform,
    xavier_normal,
)
from hgb.nn.memory import FLOAT, INDEX, STORED_EDGE, TRAINED_EDGE, reserve
from hgb.nn.projection import feature_bytes, projected_bytes
from hgb.tasks import LinkPrediction, Problem
from hgb.walks.instances import InstancePool, Instances
from hgb.walks.metapaths import MetaPath, choose_metapaths, describe
from hgb.walks.relations import TwoWay, adjacency, two_way

FEWEST_LINK_BATCHES = 10


class MAGNNConfig(Training):
    epochs: int = 100
    patience: int = 5
    batch_size: int = 8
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


class Sample(NamedTuple):
    """Instances of one meta-path. A table holds the nodes met at each position in turn."""

    nodes: Array  # the targets, by global id
    visited: list[Array]  # by position, starting at the target
    members: ops.Block  # from the table's rows to the instances
    targets: ops.Block  # from the instances to their targets

    @classmethod
    def of(cls, owners: Array, walks: Array, targets: Array) -> "Sample":
        visited, rows, table_size = [], np.empty(walks.shape, np.uint32), 0
        for position, nodes in enumerate(np.ascontiguousarray(walks.T)):
            is_met = np.bincount(nodes) > 0
            visited.append(np.flatnonzero(is_met))
            rows[:, position] = (np.cumsum(is_met) + (table_size - 1))[nodes]
            table_size += len(visited[-1])
        count, untyped = len(walks), np.zeros(walks.size, np.uint32)
        starts = np.searchsorted(owners, np.arange(len(targets) + 1))
        return cls(
            targets,
            visited,
            ops.Block(np.arange(count + 1) * walks.shape[1], rows.ravel(), untyped, table_size, 1),
            ops.Block(starts, np.arange(count), untyped[:count], count, 1),
        )


class InstancePlan(NamedTuple):
    samples: list[dict[MetaPath, Sample]]  # by layer
    outputs: Array


class InstanceAttention(nn.Module):
    def __init__(self, path: MetaPath, schema: TwoWay, config: MAGNNConfig) -> None:
        super().__init__()
        self.path, self.config, self.directions = path, config, [schema.direction(r) for r in path]
        self.vector = xavier_normal(1, config.heads, config.hidden)
        linear = config.instance_encoder == "linear"
        self.weight = xavier_normal(config.hidden, config.heads * config.hidden) if linear else None

    def forward(self, sample: Sample, h: Mapping[str, Tensor], rotations: Tensor | None) -> Tensor:
        types, config = _types_on(self.path), self.config
        table = [ops.take_rows(h[each], nodes) for each, nodes in zip(types, sample.visited, strict=True)]
        if rotations is not None:
            table = self._rotated(table, rotations)
        encoded = ops.neighbour_sum(sample.members, (torch.cat(table) / len(types))[:, None])
        # A linear encoder commutes with the weighted sum, so only the targets' rows go through it.
        maps = None if self.weight is None else self.weight.unflatten(1, (config.heads, -1)).transpose(0, 1)
        vectors = self.vector[0] if maps is None else torch.einsum("hio,ho->hi", maps, self.vector[0])
        scores = functional.leaky_relu(encoded.squeeze(1) @ vectors.T, config.slope)
        weights = ops.dropout(
            ops.edge_softmax(sample.targets, scores), config.attention_dropout, self.training
        )
        z = ops.neighbour_sum(sample.targets, encoded, weights)
        return ops.elu((z if maps is None else ops.head_matmul(z, maps)).flatten(1))

    def _rotated(self, table: list[Tensor], rotations: Tensor) -> list[Tensor]:
        """As in HGB, the node j steps from the target is turned by the path's last j relations."""
        rotated, turn = table[:1], torch.ones_like(rotations[0])
        for rows, (pair, sign) in zip(table[1:], reversed(self.directions), strict=True):
            if sign:
                turn = turn * (rotations[pair] if sign > 0 else rotations[pair].conj())
            rotated.append(
                torch.view_as_real(torch.view_as_complex(rows.unflatten(1, (-1, 2))) * turn).flatten(1)
            )
        return rotated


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
        self.paths, wide = paths, config.heads * config.hidden
        every_path = [path for of_type in paths.values() for path in of_type]
        self.attention = nn.ModuleList(InstanceAttention(path, schema, config) for path in every_path)
        self.fusions = nn.ModuleList(PathFusion(wide, config.fusion_width, xavier_normal) for _ in paths)
        rotates = config.instance_encoder == "rotation"
        self.rotations = xavier_normal(len(schema.forwards), config.hidden // 2, 2) if rotates else None
        maps = len(paths) if last else 1  # hidden layers share theirs among the types
        self.weights = nn.ParameterList(xavier_normal(wide, width) for _ in range(maps))
        self.bias = uniform(maps, width, bound=wide**-0.5)

    def forward(self, samples: Mapping[MetaPath, Sample], h: Mapping[str, Tensor]) -> dict[str, Tensor]:
        turns = (
            None
            if self.rotations is None
            else torch.view_as_complex(functional.normalize(self.rotations, dim=2))
        )
        attention, out = iter(self.attention), {}
        for index, (node_type, paths) in enumerate(self.paths.items()):
            fused = self.fusions[index]([next(attention)(samples[path], h, turns) for path in paths])
            traced(samples[paths[0]].nodes, fused)
            which = min(index, len(self.weights) - 1)
            out[node_type] = ops.matmul(fused, self.weights[which]) + self.bias[which]
        return out


def _link_batch_size(problem: Problem, config: MAGNNConfig) -> int:
    """A step hides its links, and must leave most of the graph."""
    largest = max(1, len(problem.train) // FEWEST_LINK_BATCHES)
    return min(config.batch_size or largest, largest)


class SmallBatches(LinkHead):
    def __init__(self, encoder: Encoder, problem: Problem, config: MAGNNConfig) -> None:
        super().__init__(encoder, problem, config)
        self.batch_size = min(self.batch_size or len(problem.train), _link_batch_size(problem, config))


class MAGNN(Encoder):
    """Attention over whole meta-path instances (Fu et al. 2020).

    Paper: https://arxiv.org/abs/2002.01680. Each step draws up to `instances` instances for each node and
    path, without those that cross the links to predict.
    """

    Config = MAGNNConfig
    tasks = (*NODE_TASKS, "link_prediction")
    task_heads = {"link_prediction": SmallBatches}
    # An epoch takes over a minute of one core on 100,000 links.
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
        reserve(2 * INDEX * sum(entries), 3 * INDEX * max(entries), advice=advice)
        self.instances = {path: Instances(chain) for path, chain in chains.items()}
        self.outputs = graph.nodes_of_types(self.layer_paths[-1])
        self.fixed_random = run_random()
        self.pools: dict[MetaPath, InstancePool] = {}
        if isinstance(problem.task, LinkPrediction):
            steps = -(-len(problem.train) // _link_batch_size(problem, config))
            self.pools = {path: InstancePool(each, steps) for path, each in self.instances.items()}
        batch = self.outputs[: config.batch_size or None]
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
        config, wide = self.config, self.config.heads * self.config.hidden
        trained, predicted, passing = 0.0, 0.0, 0.0
        for index, paths in enumerate(self.layer_paths):
            is_batched = config.batch_size and index == config.layers - 1
            for node_type, of_type in paths.items():
                everyone = self.graph.nodes_of(node_type)
                in_step = np.isin(everyone, nodes) if is_batched else np.ones(len(everyone), bool)
                outputs = FLOAT * (len(of_type) + 2) * (wide + config.fusion_width)
                for path in of_type:
                    sizes = self._sample_sizes(path)
                    # An instance is an edge for each of its nodes, one to its target, and an encoding.
                    edges, encoding = len(path) + 2, FLOAT * (config.hidden + 3 * config.heads)
                    predicted = max(predicted, sizes.sum() * encoding + len(everyone) * outputs)
                    trained += sizes[in_step].sum() * ((STORED_EDGE + TRAINED_EDGE) * edges + encoding)
                    passing = max(passing, 2 * sizes[in_step].sum() * encoding)
                trained += in_step.sum() * outputs
        return feature_bytes(self) + 2 * projected_bytes(self) + int(max(predicted, trained + passing))

    def _sample_bytes(self) -> float:
        """Of the instances that validation keeps for every node, and of the pools that steps draw from."""
        paths = (path for paths in self.layer_paths for of_type in paths.values() for path in of_type)
        sizes = {path: self._sample_sizes(path).sum() for path in self.instances}
        pooled = sum(INDEX * (len(path) + 1) * sizes[path] for path in self.pools)
        return pooled + sum((STORED_EDGE + INDEX) * (len(path) + 2) * sizes[path] for path in paths)

    def _sample_sizes(self, path: MetaPath) -> Array:
        return np.minimum(self.instances[path].counts, self.config.instances)

    def plan(self, nodes: Array) -> InstancePlan:
        # Outside training the paths are weighed over all nodes, so no output depends on its batch.
        return InstancePlan(self._fixed_samples, np.searchsorted(self.outputs, nodes))

    def step_plan(self, nodes: Array, links: Array | None) -> InstancePlan:
        if not self.config.batch_size and links is None and not any(map(self._is_sampled, self.instances)):
            return self.plan(nodes)
        computed = np.unique(nodes) if self.config.batch_size else self.outputs
        return InstancePlan(self._draw(computed, links, step_random()), np.searchsorted(computed, nodes))

    def forward(self, plan: InstancePlan) -> Tensor:
        rows = (ops.dropout(project(), self.config.dropout, self.training) for project in self.projection)
        h = {
            each: traced(self.graph.nodes_of(each), x) for each, x in zip(self.types_read, rows, strict=True)
        }
        for layer, samples in zip(self.layers[:-1], plan.samples, strict=False):
            h |= {each: ops.elu(out) for each, out in layer(samples, h).items()}
        return ops.take_rows(torch.cat(list(self.layers[-1](plan.samples[-1], h).values())), plan.outputs)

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
    def _fixed_samples(self) -> list[dict[MetaPath, Sample]]:
        return self._draw(self.outputs, None, self.fixed_random)

    def _draw(
        self, outputs: Array, hidden: Array | None, random: np.random.RandomState
    ) -> list[dict[MetaPath, Sample]]:
        def sample(path: MetaPath, wanted: Array) -> Sample:
            nodes = np.flatnonzero(np.isin(self.graph.nodes_of(path[0].head), wanted))
            source = self.instances[path] if hidden is None else self.pools[path]
            sizes, walks = source.sample(nodes, self.config.instances, random.randint(2**31))
            owners = np.repeat(np.arange(len(nodes)), sizes)
            if hidden is not None:
                visible = ~_crosses(self.graph, path, walks, hidden)
                owners, walks = owners[visible], walks[visible]
            return Sample.of(owners, walks, nodes + self.graph.offsets[path[0].head])

        wanted = [np.arange(self.graph.total_nodes)] * (self.config.layers - 1) + [outputs]
        return [
            {path: sample(path, nodes) for of_type in paths.values() for path in of_type}
            for paths, nodes in zip(self.layer_paths, wanted, strict=True)
        ]


def _types_on(path: MetaPath) -> list[str]:
    return [path[0].head, *(relation.tail for relation in path)]


def _step(graph: Graph, relation: Relation, fill_loops: bool) -> sparse.csr_array:
    matrix = adjacency(graph, relation)
    if fill_loops and relation.head == relation.tail:
        return matrix + sparse.diags_array(np.diff(matrix.indptr) == 0, dtype=bool)
    return matrix


def _crosses(graph: Graph, path: MetaPath, walks: Array, links: Array) -> Array:
    """Whether each walk takes one of the links, in either direction."""
    ends = np.concatenate([links, links[::-1]], axis=1)
    linked = sparse.csr_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(graph.total_nodes,) * 2)
    crosses = np.zeros(len(walks), bool)
    for position, relation in enumerate(path):
        between = linked[graph.nodes_of(relation.head)][:, graph.nodes_of(relation.tail)]
        if between.nnz and len(walks) and relation not in graph.independent:
            crosses |= between[walks[:, position], walks[:, position + 1]]
    return crosses

"""HAN (Wang et al., WWW 2019): a GAT layer on each meta-path's pairs, then attention over the paths."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field
from scipy import sparse
from torch import Tensor, nn

from hgb import ops
from hgb.core.config import Training, hides_links
from hgb.core.graph import Array, Graph
from hgb.core.problem import Problem
from hgb.models._settings import (
    AS_IN_HGB,
    DROPOUTS,
    LINK_SETS,
    NODE_TASKS,
    RANKING,
    AttentionDropout,
    Dropout,
    FeatureSkip,
    Heads,
    Hidden,
    MetaPaths,
    Slope,
    link_defaults,
)
from hgb.nn import (
    Encoder,
    FeatureMap,
    FeatureMatrix,
    PathFusion,
    Transform,
    linear_default,
    traced,
    xavier_normal,
)
from hgb.nn.memory import FLOAT, INDEX, SORTING_EDGE, TRAINED_EDGE, attention_bytes, reserve
from hgb.nn.projection import feature_bytes, projected_bytes
from hgb.ops.backends import attends_at_once
from hgb.walks.metapaths import MetaPath, choose_metapaths, describe
from hgb.walks.reach import PAIR_BYTES, reach, reach_size
from hgb.walks.relations import adjacency, two_way

MaxPairs = Annotated[int, Field(ge=1, le=10**9, description="node pairs per meta-path; more are sampled")]


class HANConfig(Training):
    epochs: int = 200
    patience: int = 100
    lr: float = 5e-3
    weight_decay: float = 1e-3
    metapaths: MetaPaths = "auto"
    max_pairs: MaxPairs = 10_000_000
    projection: int = Field(
        0, ge=0, le=8192, description="width of a linear map before the layers; 0 has none"
    )
    hidden: Hidden = 8
    heads: Heads = 8
    dropout: Dropout = 0.6
    attention_dropout: AttentionDropout = 0.6
    slope: Slope = 0.2
    feature_skip: FeatureSkip = False
    fusion: Literal["softmax", "sigmoid"] = Field("softmax", description="softmax or sigmoid over meta-paths")
    fusion_width: int = Field(128, ge=1, le=8192, description="width of the attention over meta-paths")


class PairPlan(NamedTuple):
    blocks: list[ops.Block]  # each meta-path's pairs
    outputs: Array


class PathAttention(nn.Module):
    def __init__(self, in_width: int, config: HANConfig) -> None:
        super().__init__()
        self.config = config
        self.weight = xavier_normal(in_width, config.heads * config.hidden)
        self.source_vector = xavier_normal(1, config.heads, config.hidden)
        self.destination_vector = xavier_normal(1, config.heads, config.hidden)

    def forward(self, block: ops.Block, transformed: Tensor) -> Tensor:
        z, config = transformed.unflatten(1, self.source_vector.shape[1:]), self.config
        terms = [(z * vector).sum(2) for vector in (self.source_vector, self.destination_vector)]
        rate = config.attention_dropout if self.training else 0.0
        return ops.elu(ops.attend(block, z, terms[0], terms[1], config.slope, rate).flatten(1))


class TypeNetwork(nn.Module):
    """Embeds all nodes of one type, since the weights of its meta-paths depend on all of them."""

    def __init__(self, graph: Graph, node_type: str, paths: int, width: int, config: HANConfig) -> None:
        super().__init__()
        given, self.dropout = (graph.features[node_type], graph.num_nodes[node_type]), config.dropout
        self.nodes = graph.nodes_of(node_type)
        self.inputs = (
            FeatureMap(*given, config.projection, linear_default)
            if config.projection
            else FeatureMatrix(*given)
        )
        in_width = self.inputs.width if isinstance(self.inputs, FeatureMatrix) else config.projection
        self.paths = nn.ModuleList(PathAttention(in_width, config) for _ in range(paths))
        path_width = config.heads * config.hidden
        self.fusion = PathFusion(path_width, config.fusion_width, linear_default, config.fusion == "sigmoid")
        self.out = nn.Linear(path_width, width)

    def forward(self, blocks: Iterator[ops.Block]) -> Tensor:
        paths = (each for each in self.paths if isinstance(each, PathAttention))
        by_path = [path(next(blocks), traced(self.nodes, self._transform(path.weight))) for path in paths]
        return self.out(traced(self.nodes, self.fusion(by_path)))

    def _transform(self, weight: Tensor) -> Tensor:
        if isinstance(self.inputs, FeatureMatrix):
            return self.inputs(weight, self.dropout)
        return ops.matmul(ops.dropout(self.inputs(), self.dropout, self.training), weight)


def _feature_choices(problem: Problem) -> list[str]:
    """HAN reads no other types than the task's."""
    has_features = any(problem.graph.features[each] is not None for each in problem.task.embedded_types)
    return ["all", "none"] if has_features else ["all"]


class HAN(Encoder):
    """Attention within and between meta-paths (Wang et al. 2019).

    Paper: https://arxiv.org/abs/1903.07293. Each meta-path's pairs get one attention layer, and
    `hgb.nn.PathFusion` joins the paths. It embeds only the types that the task reads.
    """

    Config = HANConfig
    tasks = (*NODE_TASKS, "link_prediction")
    task_defaults = {
        "node_classification if protocol=published": {"stop_on": "loss,micro_f1"},
        # Weight decay would shrink one-hot inputs to nothing.
        **link_defaults(
            HANConfig,
            {"weight_decay": 0.0, "decoder": "dot", "max_pairs": 1_000_000},
            RANKING | {"dropout": 0.2, "attention_dropout": 0.0},
        ),
    }
    space = {
        "features": _feature_choices,
        "hidden": (8, 16, 32),
        "dropout": DROPOUTS,
        "attention_dropout": DROPOUTS,
    }
    presets = {
        "DBLP": {
            "metapaths": "author-paper-author,author-paper-term-paper-author,author-paper-venue-paper-author"
        },
        "ACM": {
            "metapaths": "paper-author-paper,paper-subject-paper,paper-term-paper,"
            "paper-cite-paper-subject-paper,paper-ref-paper-subject-paper"
        },
        "IMDB": {
            "metapaths": "movie-director-movie,movie-actor-movie,movie-keyword-movie",
            "fusion": "sigmoid",
            "stop_on": "loss",
        },
        "Freebase": {
            "metapaths": "book-book-book,book-film-book,book-location-music-book,book-people-book,"
            "book-people-sports-book,book-organization-film-book,book-business-book",
            "projection": 8,
            "epochs": 1000,
        },
        **dict.fromkeys(LINK_SETS, AS_IN_HGB),
        "LastFM": {
            **AS_IN_HGB,
            "metapaths": "user-artist-user,user-artist-tag-artist-user,user-user,"
            "artist-user-artist,artist-tag-artist,artist-user-user-artist",
        },
    }
    emits_logits = True

    def __init__(self, problem: Problem, config: HANConfig) -> None:
        super().__init__()
        schema = two_way(problem.graph)
        graph, chosen = schema.graph, choose_metapaths(schema, config.metapaths, problem.task.embedded_types)
        self.width, self.types_read = problem.task.output_width(config.heads * config.hidden), list(chosen)
        self.config, self.nodes = config, graph.nodes_of_types(chosen)
        self.networks = nn.ModuleList(
            TypeNetwork(graph, node_type, len(paths), self.width, config)
            for node_type, paths in chosen.items()
        )
        # Messages run from a walk's start to its end, and a block's rows are its destinations.
        self.graph = graph
        self.chains = {
            path: [schema.reverse[r] for r in reversed(path)] for paths in chosen.values() for path in paths
        }
        steps = self._steps(graph)
        pairs, passing = zip(*(reach_size(each, config.max_pairs) for each in steps.values()), strict=True)
        kept = (PAIR_BYTES + FLOAT) * sum(pairs)  # a block adds its own sources to the matrix
        reserve(
            kept,
            max(passing),
            step=self._step_bytes(pairs),
            advice="Lower hidden, heads or max_pairs, or name fewer metapaths",
        )
        reached = {path: reach(each, config.max_pairs) for path, each in steps.items()}
        self.blocks = [ops.Block.from_matrix(each.pairs) for each in reached.values()]
        self.sizes = {
            describe(schema, path): {"size": each.full_size, "sampled": each.sampled, "kept": each.pairs.nnz}
            for path, each in reached.items()
        }

    def transforms(self) -> list[Transform]:
        return [Transform(path, heads=path.config.heads) for path in self._paths()]

    def step_bytes(self, nodes: Array) -> int:
        return self._step_bytes([block.num_edges for block in self.blocks])

    def _step_bytes(self, pairs: Sequence[int]) -> int:
        config, networks = self.config, (each for each in self.networks if isinstance(each, TypeNetwork))
        # Each path keeps its input twice, its sum, its output and its summary. One path's gradients pass.
        rows = sum(len(each.nodes) * (len(each.paths) + 1) for each in networks)
        states = rows * (4 * config.heads * config.hidden + config.fusion_width)
        if attends_at_once(config.heads):
            edges = INDEX * sum(pairs)
        else:
            weights = attention_bytes(config.heads, pairs)
            edges = weights + TRAINED_EDGE * sum(pairs) + SORTING_EDGE * max(pairs)
        if hides_links(config):  # a step's own pairs, and those that `reach` still caches
            edges += (PAIR_BYTES + FLOAT) * (sum(pairs) + max(pairs))
        return feature_bytes(self) + 3 * projected_bytes(self) + FLOAT * states + edges

    def _paths(self) -> list[PathAttention]:
        return [each for each in self.modules() if isinstance(each, PathAttention)]

    def _steps(self, graph: Graph) -> dict[MetaPath, list[sparse.csr_array]]:
        return {path: [adjacency(graph, each) for each in chain] for path, chain in self.chains.items()}

    def plan(self, nodes: Array) -> PairPlan:
        return PairPlan(self.blocks, np.searchsorted(self.nodes, nodes))

    def step_plan(self, nodes: Array, links: Array | None) -> PairPlan:
        if links is None or not hides_links(self.config):
            return self.plan(nodes)
        reached = (
            reach(each, self.config.max_pairs) for each in self._steps(self.graph.without(links)).values()
        )
        return self.plan(nodes)._replace(blocks=[ops.Block.from_matrix(each.pairs) for each in reached])

    def forward(self, plan: PairPlan) -> Tensor:
        blocks = iter(plan.blocks)
        return ops.take_rows(torch.cat([network(blocks) for network in self.networks]), plan.outputs)

    def report(self) -> dict[str, Any]:
        return {"metapaths": self.sizes}

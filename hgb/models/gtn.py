"""GTN (Yun et al., NeurIPS 2019): meta-paths learned as products of soft choices among relations.

The product H of the selectors is never formed. They are applied to the features in turn, a column of
ones gives H's column sums, and H's diagonal is a sum over closed walks.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import torch
from pydantic import Field
from scipy import sparse
from torch import Tensor, nn
from torch.optim import Adam, Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler

from hgb import ops
from hgb.core.config import Training
from hgb.core.graph import Array
from hgb.core.problem import Problem
from hgb.models._settings import NODE_TASKS, Hidden, ReverseEdges, SkipTypes, skipped_types
from hgb.nn import (
    Encoder,
    Recipe,
    Transform,
    TypeProjection,
    traced,
    typed_edges,
    with_reverse_relations,
    with_self_loops,
    xavier_uniform,
)
from hgb.nn.memory import INDEX, STORED_EDGE, TRAINED_EDGE, reserve
from hgb.nn.projection import feature_bytes
from hgb.walks.closed import closed_walk_sizes, closed_walks

SELECTOR_LR_DECAY = 0.9


class GTNConfig(Training):
    epochs: int = 40
    patience: int = 40
    lr: float = 5e-3
    weight_decay: float = 1e-3
    layers: int = Field(2, ge=1, le=8, description="layers; a learned meta-path has one step more")
    hidden: Hidden = 64
    channels: int = Field(2, ge=1, le=64, description="meta-paths to learn")
    selector_lr: float = Field(0.5, gt=0, description="the selectors' first learning rate; it falls to lr")
    reverse_edges: ReverseEdges = True
    skip_types: SkipTypes = ""


class SelectorRecipe(Recipe):
    """The selectors start with a higher learning rate, which falls to `lr`."""

    def optimizer(self, parameters: list[nn.Parameter]) -> Optimizer:
        others = [
            each for each in parameters if all(each is not selector for selector in self.encoder.selectors)
        ]
        groups = [{"params": others}, {"params": list(self.encoder.selectors)}]
        return Adam(groups, self.config.lr, weight_decay=self.config.weight_decay, fused=True)

    def scheduler(self, optimizer: Optimizer) -> LRScheduler:
        boost = self.config.selector_lr / self.config.lr
        return LambdaLR(
            optimizer, [lambda _: 1, lambda done: max(boost * SELECTOR_LR_DECAY ** (done + 1), 1)]
        )


class GTN(Encoder):
    """Meta-paths learned as products of relations (Yun et al. 2019).

    Paper: https://arxiv.org/abs/1911.06455. Each channel multiplies `layers` + 1 soft choices among the
    relations, and convolves once over the product.
    """

    Config = GTNConfig
    Recipe = SelectorRecipe
    tasks = NODE_TASKS
    task_defaults = {"node_classification if protocol=published": {"stop_on": "macro_f1"}}
    space = {"layers": (1, 2, 3), "hidden": (32, 64, 128), "channels": (1, 2, 4)}
    presets = {
        "DBLP": {"features": "paper,term,venue:onehot"},
        "ACM": {"skip_types": "term"},
        "IMDB": {"layers": 3},
    }
    emits_logits = True
    inductive = True

    def __init__(self, problem: Problem, config: GTNConfig) -> None:
        super().__init__()
        graph, skipped = problem.graph, set(skipped_types(problem, config.skip_types))
        kept_edges = {r: each for r, each in graph.edges.items() if skipped.isdisjoint((r.head, r.tail))}
        graph = replace(graph, edges=kept_edges)
        graph = with_reverse_relations(graph) if config.reverse_edges else graph
        self.types_read = graph.num_nodes.keys() - skipped
        self.config, self.width = config, problem.task.output_width(config.hidden)
        typed, total = with_self_loops(typed_edges(graph)), graph.total_nodes
        # A selector has one entry for each pair of nodes, however many relations join them.
        keys = typed.destinations.astype(np.int64) * total + typed.sources
        pairs, pair_of_edge = np.unique(keys, return_inverse=True)
        tails, heads = np.divmod(pairs, total)
        matrix = sparse.csr_array((np.ones(len(pairs), bool), (tails, heads)), shape=(total, total))
        self.pairs = ops.Block.from_matrix(matrix)
        self.members = ops.Block.from_edges(
            typed.types, pair_of_edge, typed.types, (typed.num_types, len(pairs), typed.num_types)
        )

        self.projection = TypeProjection(
            graph, config.hidden, init=xavier_uniform, bias=False, unused=skipped
        )
        self.selectors = nn.ParameterList(
            torch.full((config.channels, typed.num_types), 0.1) for _ in range(config.layers + 1)
        )
        self.hidden = nn.Linear(config.channels * config.hidden, config.hidden)
        self.out = nn.Linear(config.hidden, self.width)

        lengths = range(1, config.layers + 2)
        counts, passing = zip(*(closed_walk_sizes(matrix, length) for length in lengths), strict=True)
        kept = INDEX * int(np.dot(lengths, counts)) + 2 * (STORED_EDGE + INDEX) * len(pairs)
        reserve(kept, max(passing), step=self._step_bytes(counts), advice="Lower layers, channels or hidden")
        self.walks = [closed_walks(matrix, length) for length in lengths]

    def transforms(self) -> list[Transform]:
        return [Transform(self.hidden)]

    def step_bytes(self, nodes: Array) -> int:
        return self._step_bytes([each.shape[1] for each in self.walks])

    def _step_bytes(self, walks: Sequence[int]) -> int:
        """`walks` counts the closed ones of each length. Every number here has 8 bytes."""
        layers, channels, pairs = self.config.layers, self.config.channels, self.pairs.num_edges
        # Each sum keeps its input, and three more gradients pass. Each selector keeps its entries twice.
        states = self.pairs.num_sources * (self.config.hidden + 1) * (2 + (layers + 3) * channels)
        entries = pairs * channels * 2 * (layers + 1)
        # For each step of a walk, a diagonal keeps an index, and a factor and a product for each channel.
        lengths = [each for layer in range(1, layers + 1) for each in (*range(1, layer), layer + 1)]
        diagonals = sum(walks[each - 1] * each for each in lengths) * (1 + 2 * channels)
        numbers = states + entries + diagonals + channels * max(walks)
        return feature_bytes(self) + 2 * TRAINED_EDGE * pairs + 8 * numbers

    def forward(self, plan: Array) -> Tensor:
        projected = traced(np.arange(self.pairs.num_sources), self.projection())
        # Taking the diagonal out of a sum can cancel most of its digits, so this part runs in float64.
        x = torch.cat([projected, torch.ones_like(projected[:, :1])], dim=1).double()[:, None]
        first, *later = (self._entries(selector) for selector in self.selectors)
        has_senders = torch.from_numpy(self.pairs.in_degrees > 1).to(x.device)[:, None]

        factors, diagonals = [first], list[Tensor]()
        y = ops.neighbour_sum(self.pairs, x, first)
        for entries in later:
            if diagonals:  # the previous product's columns are scaled to sum 1, and empty ones stay 0
                scales = has_senders / torch.where(has_senders, y[:, :, -1], 1)
                entries = entries * ops.take_rows(scales, self.pairs.sources)
            factors.append(entries)
            diagonal = self._diagonal(factors)
            for layer, removed in enumerate(diagonals):
                diagonal = diagonal - removed * self._diagonal(factors[layer + 2 :])
            diagonals.append(diagonal)
            y = torch.addcmul(ops.neighbour_sum(self.pairs, y, entries), diagonal[:, :, None], x, value=-1)

        y = ops.take_rows(y, plan) + ops.take_rows(x, plan)
        means = (y[:, :, :-1] / y[:, :, -1:]).to(projected.dtype)
        return self.out(traced(plan, self.hidden(means.relu().flatten(1)).relu()))

    def _entries(self, selector: Tensor) -> Tensor:
        """[pairs, channels]"""
        return ops.propagate(self.members, selector.double().softmax(dim=1).T)

    def _diagonal(self, factors: Sequence[Tensor]) -> Tensor:
        """[nodes, channels]. The walks run from tail to head, so they meet the last factor first."""
        walks = self.walks[len(factors) - 1]
        products = reduce(torch.mul, map(ops.take_rows, reversed(factors), walks))
        starts = ops.take_rows(self.pairs.index("destinations", products.device), walks[0])
        return products.new_zeros(self.pairs.num_sources, self.config.channels).index_add(0, starts, products)

"""GTN (Yun et al., NeurIPS 2019): meta-paths learned as products of soft choices among relations.

The product H of the selectors is never formed. They are applied to the features in turn, within the wanted
nodes' receptive field. Ones in place of the features give H's column sums, and H's diagonal is a sum over
closed walks.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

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
from hgb.nn.memory import FLOAT, INDEX, STORED_EDGE, TRAINED_EDGE, reserve
from hgb.nn.projection import feature_bytes, projected_bytes
from hgb.ops.plan import needed_nodes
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


class ClosedWalks(NamedTuple):
    """Those of one length that start at a block's destinations."""

    steps: Array  # [length, walks]: positions among the plan's edges, the block's own first
    starts: ops.Block  # from the walks to their nodes

    def diagonal(self, factors: Sequence[Tensor]) -> Tensor:
        """[nodes, channels]. The walks run from tail to head, so they meet the last factor first."""
        return ops.propagate(self.starts, reduce(torch.mul, map(ops.take_rows, factors[::-1], self.steps)))


class ProductPlan(NamedTuple):
    field: ops.Plan  # with a block for each selector
    members: list[ops.Block]  # for each block, from the relations to the edges that they hold
    walks: list[ClosedWalks]  # for each block but the first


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

        lengths = range(2, config.layers + 2)
        counts, passing = zip(*(closed_walk_sizes(matrix, length) for length in lengths), strict=True)
        kept = INDEX * int(np.dot(lengths, counts)) + 2 * (STORED_EDGE + INDEX) * len(pairs)
        step = self._step_bytes(
            graph.nodes_of_types(problem.task.embedded_types)[: len(problem.train)], counts
        )
        reserve(kept, max(passing), step=step, advice="Lower layers, channels or hidden")
        self.walks = [closed_walks(matrix, length) for length in lengths]

    def transforms(self) -> list[Transform]:
        return [Transform(self.hidden)]

    def step_bytes(self, nodes: Array) -> int:
        return self._step_bytes(nodes, [each.shape[1] for each in self.walks])

    def _step_bytes(self, nodes: Array, walks: Sequence[int]) -> int:
        """`walks` counts the graph's closed ones of each length. Every number here has 8 bytes."""
        channels, degrees = self.config.channels, self.pairs.in_degrees
        inputs, *needed = needed_nodes(self.pairs, nodes, len(self.selectors))
        rows, edges = [len(each) for each in needed], [int(degrees[each].sum()) for each in needed]
        # Each sum keeps its input, and two more gradients pass. Each selector keeps its entries twice.
        states = self.config.hidden * (2 * len(inputs) + channels * (sum(rows) + 2 * rows[0]))
        # For each step of a walk, a diagonal keeps two indices, and a factor and a product for each channel.
        steps = np.dot(edges[1:], np.multiply(walks, range(2, len(walks) + 2))) / self.pairs.num_edges
        numbers = states + 2 * channels * sum(edges) + steps * (2 + 2 * channels)
        indices = 2 * (2 * STORED_EDGE + TRAINED_EDGE) * sum(edges)
        return feature_bytes(self) + 2 * projected_bytes(self) + indices + int(2 * FLOAT * numbers)

    def plan(self, nodes: Array) -> ProductPlan:
        field = ops.receptive_field(self.pairs, nodes, len(self.selectors))
        first, *later = field.blocks
        pairs = self.pairs.in_edges(field.inputs[: first.num_destinations])
        position = np.full(self.pairs.num_edges, len(pairs))
        position[pairs] = np.arange(len(pairs))

        def closed(block: ops.Block, walks: Array) -> ClosedWalks:
            steps = position[walks.compress(position[walks[0]] < block.num_edges, axis=1)]
            starts, count = block.destinations[steps[0]], steps.shape[1]
            shape = count, block.num_destinations, 1
            return ClosedWalks(steps, ops.Block.from_edges(np.arange(count), starts, 0 * starts, shape))

        members = [self.members.into(pairs[: block.num_edges]) for block in field.blocks]
        return ProductPlan(field, members, list(map(closed, later, self.walks)))

    def forward(self, plan: ProductPlan) -> Tensor:
        field, projected = plan.field, traced(np.arange(self.pairs.num_sources), self.projection())
        # Taking the diagonal out of a sum can cancel most of its digits, so this part runs in float64.
        x = ops.take_rows(projected, field.inputs).double()[:, None]
        first, *later = (
            ops.propagate(members, selector.double().softmax(dim=1).T)
            for members, selector in zip(plan.members, self.selectors, strict=True)
        )
        factors, y = [first], ops.neighbour_sum(field.blocks[0], x, first)
        sums = ops.neighbour_sum(field.blocks[0], torch.ones_like(x[:, :, :1]), first)
        has_senders = field.blocks[0].index("starts", x.device).diff()[:, None] > 1
        for block, entries, walks in zip(field.blocks[1:], later, plan.walks, strict=True):
            if len(factors) > 1:  # the previous product's columns are scaled to sum 1, and empty ones stay 0
                is_filled = has_senders[: block.num_sources]
                scales = is_filled / torch.where(is_filled, sums[:, :, 0], 1)
                entries = entries * ops.take_rows(scales, block.sources)
            factors.append(entries)
            # The earlier products have lost their diagonals, which is why the walks avoid their starts.
            diagonal, x = walks.diagonal(factors)[:, :, None], x[: block.num_destinations]
            y = ops.neighbour_sum(block, y, entries).addcmul_(diagonal, x, value=-1)
            sums = ops.neighbour_sum(block, sums, entries) - diagonal

        means = field.pick(((y + x) / (sums + 1)).to(projected.dtype))
        return self.out(traced(field.nodes, self.hidden(means.relu().flatten(1)).relu()))

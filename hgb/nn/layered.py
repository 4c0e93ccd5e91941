"""Encoders that can train on sampled neighbours, and then predict exactly, one layer at a time."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hgb import ops
from hgb.core.chunks import chunks
from hgb.core.config import SampledTraining, Training, hides_links
from hgb.core.graph import Array
from hgb.nn.encoder import BlockEncoder
from hgb.nn.memory import FLOAT
from hgb.nn.past import Past
from hgb.nn.projection import TypeProjection
from hgb.nn.seeding import step_random
from hgb.nn.trace import is_tracing
from hgb.ops.plan import needed_nodes, receptive_field
from hgb.ops.sampling import Sampler

FLOATS_PER_CHUNK = 2**26
EXAMPLES_PER_CHUNK = 256


class Sweep(NamedTuple):
    """The plan that computes a whole layer, in chunks, before the next."""

    nodes: Array
    needed: list[Array]  # the sorted ids of each layer's sources, and then of the last one's destinations


class AsOf(NamedTuple):
    """The plan for examples at a time. Their pasts are gathered for a few of them at once."""

    nodes: Array


class LayeredEncoder(BlockEncoder):
    """An encoder that writes one layer's step, and gets the plans `pruned`, `full`, `sampled` and `past`.

    A subclass writes `layer` and sets `width`. By default the output is the last layer's, and
    `layer_output` and `readout` change that. Its `Config` subclasses `LayeredEncoder.Config`.

    Args:
        projection: Gives the first layer's input.
        edges: A block from all nodes to all nodes, such as `merged_edges(graph)`.
        depth: Number of layers.
        config: The run's settings.
    """

    Config: ClassVar[type[Training]] = SampledTraining
    keeps_time = True

    def __init__(
        self, projection: TypeProjection, edges: ops.Block, depth: int, config: SampledTraining
    ) -> None:
        self.sampler = Sampler(edges, config.fanout) if config.plan == "sampled" else None
        super().__init__(projection, self.sampler.edges if self.sampler else edges, depth, config)
        self.past = (
            Past(projection, edges, config) if projection.graph.timeline or config.plan == "past" else None
        )
        self.plans_each_step = self.sampler is not None or self.past is not None

    def layer(
        self, index: int, block: ops.Block, h: Tensor, nodes: Array, edge_state: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """One round of messages. A destination's result must depend on its own edges alone.

        Args:
            index: The layer, counted from 0.
            block: Its edges. Destination i is the same node as source i.
            h: The sources' states, `[block.num_sources, ...]`.
            nodes: Global ids, which begin with those of the sources.
            edge_state: What the previous layer returned for the edges. Its first rows are this block's.

        Returns:
            The destinations' states, and None or a row per edge for the next layer's `edge_state`.
        """
        raise NotImplementedError

    def layer_output(self, layers: int, h: Tensor) -> Tensor | None:
        """What some states give to `readout`, row by row, or None if they give nothing.

        Args:
            layers: How many layers have run. After 0, `h` is the projected features.
            h: The states after that many.
        """
        return h.flatten(1) if layers == self.depth else None

    def readout(self, parts: list[Tensor]) -> Tensor:
        """The encoder's output, `[nodes, width]`.

        Args:
            parts: The wanted nodes' rows of each `layer_output` that was not None, first layer first.
        """
        return parts[0]

    def plan(self, nodes: Array) -> ops.Plan | Sweep | AsOf:
        if self.past is not None:
            return AsOf(nodes)
        if self.sampler is None:
            return super().plan(nodes)
        return Sweep(nodes, needed_nodes(self.edges, nodes, self.depth))

    def step_plan(self, nodes: Array, links: Array | None) -> ops.Plan | Sweep:
        if self.past is not None:
            return self.past.plan(nodes, self.depth)
        if self.sampler is None:
            return super().step_plan(nodes, links)
        return self.sampler.plan(
            nodes, self.depth, step_random(), links if hides_links(self.config) else None
        )

    def _step_sizes(self, nodes: Array) -> list[tuple[int, int]]:
        if self.past is not None:
            blocks = self.past.plan(nodes, self.depth).blocks
        elif self.sampler is not None:
            blocks = self.sampler.plan(nodes, self.depth, np.random.RandomState(0)).blocks
        else:
            return super()._step_sizes(nodes)
        return [(block.num_sources, block.num_edges) for block in blocks]

    def step_bytes(self, nodes: Array) -> int:
        # A sweep holds a layer's input and its output, unless the validation nodes reach few others.
        sweep = FLOAT * self.edges.num_sources * (self.projection.width + self.hidden_width)
        return max(super().step_bytes(nodes), sweep if self.sampler else 0)

    def _with_inputs(self, layers: int) -> int:
        return layers if self.sampler or self.past else super()._with_inputs(layers)

    def inputs(self, plan: ops.Plan, dropout: float = 0.0) -> Tensor:
        if self.past is not None:
            return self.past(self.projection, plan)
        return self.projection.rows(plan.inputs) if self.sampler else super().inputs(plan, dropout)

    def forward(self, plan: ops.Plan | Sweep | AsOf) -> Tensor:
        if isinstance(plan, AsOf):
            return self._by_pasts(plan.nodes, self._layers)
        if isinstance(plan, Sweep):
            if not is_tracing():
                return self._swept(plan)
            plan = receptive_field(self.edges, plan.nodes, self.depth)  # a trace wants whole layers
        return self._layers(plan)

    def _layers(self, plan: ops.Plan) -> Tensor:
        h, edge_state = self.inputs(plan), None
        parts = self._parts(0, h, plan.pick)
        for index, block in enumerate(plan.blocks):
            h, edge_state = self.layer(index, block, h, plan.inputs, edge_state)
            parts += self._parts(index + 1, h, plan.pick)
        return self.readout(parts)

    def last_hidden_states(self, nodes: Array) -> Tensor:
        if self.past is not None:
            return self._by_pasts(nodes, self._before_the_last)
        if (found := super().last_hidden_states(nodes)) is not None:
            return found
        return self._before_the_last(receptive_field(self.edges, nodes, self.depth))

    def _by_pasts(self, nodes: Array, compute: Callable[[ops.Plan], Tensor]) -> Tensor:
        assert self.past is not None
        pieces = np.split(nodes, range(EXAMPLES_PER_CHUNK, len(nodes), EXAMPLES_PER_CHUNK))
        return torch.cat([compute(self.past.plan(each, self.depth)) for each in pieces])

    def _before_the_last(self, plan: ops.Plan) -> Tensor:
        h, edge_state = self.inputs(plan), None
        for index, block in enumerate(plan.blocks[:-1]):
            h, edge_state = self.layer(index, block, h, plan.inputs, edge_state)
        return plan.pick(h).flatten(1)

    def _parts(self, layers: int, h: Tensor, pick: Callable[[Tensor], Tensor]) -> list[Tensor]:
        part = self.layer_output(layers, h)
        return [] if part is None else [pick(part)]

    def _swept(self, sweep: Sweep) -> Tensor:
        size, first = max(FLOATS_PER_CHUNK // self.hidden_width, 1), sweep.needed[0]
        h = stacked(
            (self.projection.rows(first[at : at + size]) for at in range(0, len(first), size)), len(first)
        )
        picks = [partial(ops.take_rows, rows=np.searchsorted(each, sweep.nodes)) for each in sweep.needed]
        parts, edge_state = self._parts(0, h, picks[0]), None
        for index in range(self.depth):
            h, edge_state = self._whole_layer(index, h, edge_state, sweep, size)
            parts += self._parts(index + 1, h, picks[index + 1])
        return self.readout(parts)

    def _whole_layer(
        self, index: int, h: Tensor, edge_state: Tensor | None, sweep: Sweep, size: int
    ) -> tuple[Tensor, Tensor | None]:
        """`edge_state` has a row for each of the graph's edges."""
        sources, destinations = sweep.needed[index : index + 2]
        row_of = np.empty(self.edges.num_sources, np.int64)
        row_of[sources] = np.arange(len(sources))
        passed_on = None

        def computed(nodes: Array) -> Tensor:
            nonlocal passed_on
            plan = receptive_field(self.edges, nodes, 1)
            edges = ops.to_device(self.edges.in_edges(nodes), h.device)
            x = ops.take_rows(h, row_of[plan.inputs])
            received = None if edge_state is None else ops.take_rows(edge_state, edges)
            out, per_edge = self.layer(index, plan.blocks[0], x, plan.inputs, received)
            if per_edge is not None:
                if passed_on is None:
                    passed_on = per_edge.new_empty(self.edges.num_edges, *per_edge.shape[1:])
                passed_on.index_copy_(0, edges, per_edge)
            return out

        runs = chunks(self.edges.in_degrees[destinations] + 1, size)
        return stacked((computed(destinations[run]) for run in runs), len(destinations)), passed_on


def stacked(pieces: Iterable[Tensor], rows: int) -> Tensor:
    """Like torch.cat, without holding everything twice."""
    whole, filled = None, 0
    for piece in pieces:
        whole = piece.new_empty(rows, *piece.shape[1:]) if whole is None else whole
        whole[filled : filled + len(piece)] = piece
        filled += len(piece)
    assert whole is not None
    return whole

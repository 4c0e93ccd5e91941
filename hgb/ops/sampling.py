"""Neighbour sampling: the plan for graphs whose receptive fields do not fit in memory."""

from dataclasses import replace

import numpy as np

from hgb.core.chunks import spans
from hgb.core.graph import Array
from hgb.ops.block import Block, Groups, take_edges
from hgb.ops.hiding import HiddenLinks
from hgb.ops.plan import Plan, nested_plan
from hgb.ops.plan_kernels import draw_edges


class Sampler:
    """Draws about `fanout` of each node's edges, without replacement.

    Each edge type gets its share of them, rounded up. So no relation of a node goes missing, however rare,
    and nor does a self loop that has a type of its own.
    """

    def __init__(self, edges: Block, fanout: int) -> None:
        by_type = Groups.of(edges.types, edges.num_types).order
        by_type_within_rows = by_type[Groups.of(edges.destinations[by_type], edges.num_destinations).order]
        ordered = take_edges(edges, by_type_within_rows, edges.starts)
        self.edges, self.fanout = replace(ordered, by_degrees=edges.by_degrees, lasting=edges.lasting), fanout
        types, starts = self.edges.types, self.edges.starts.astype(np.int64)
        begins = np.ones(len(types) + 1, bool)
        begins[1:-1] = types[1:] != types[:-1]
        begins[starts] = True
        self._runs = np.flatnonzero(begins)  # a run is one node's edges of one type
        self._run_types = types[self._runs[:-1]]
        self._first_run = np.searchsorted(self._runs, starts)

    def plan(
        self, nodes: Array, depth: int, random: np.random.RandomState, links: Array | None = None
    ) -> Plan:
        """A node's edges are drawn once for all layers, so that an edge can carry a state between them."""
        hidden = None if links is None else HiddenLinks(self.edges, links)

        def into(destinations: Array) -> Block:
            drawn = self._into(random, destinations)
            return hidden.removed_from(drawn, destinations) if hidden else drawn

        return nested_plan(into, self.edges.num_sources, nodes, depth)

    def _into(self, random: np.random.RandomState, destinations: Array) -> Block:
        graph, first_runs = self.edges, self._first_run[destinations]
        counts = self._first_run[destinations + 1] - first_runs
        runs = spans(first_runs, counts)
        firsts = self._runs[runs]
        sizes = self._runs[runs + 1] - firsts
        kept = np.minimum(sizes, -(-self.fanout * sizes // np.repeat(graph.in_degrees[destinations], counts)))
        ends = np.concatenate([[0], np.cumsum(kept)])
        edges = np.empty(ends[-1], np.int64)
        draw_edges(firsts, sizes, kept, random.randint(2**64, size=1, dtype=np.uint64)[0], edges)
        starts = ends[np.concatenate([[0], np.cumsum(counts)])]
        # Scaled so that a weighted sum keeps its expectation.
        weights = None if graph.weights is None else graph.weights.take(edges) * np.repeat(sizes / kept, kept)
        types = np.repeat(self._run_types[runs], kept)
        return Block(starts, graph.sources.take(edges), types, graph.num_sources, graph.num_types, weights)

"""The plan for examples at a time: each gets a neighbourhood of its own, from its past."""

from dataclasses import dataclass

import numpy as np

from hgb.core.chunks import spans
from hgb.core.graph import Array
from hgb.core.timeline import FADING, Events, recency
from hgb.ops.block import Block
from hgb.ops.plan import Plan

NARROWING = 4  # each hop keeps this many times fewer edges than the one before
AGE_WIDTH = 2 * len(FADING) + 1


@dataclass(frozen=True, eq=False)
class PastPlan(Plan):
    """A tree for each example. A node is among the `inputs` once for each way that leads to it.

    `ages` has a row for each input: how recent the edge to it is, and how many and how recent its own are.
    """

    ages: Array


class Pasts:
    """Keeps each node's latest edges of each type, as of the time of the example that has reached it.

    Nothing is drawn at random, so a row after an example's time cannot even change which are kept.
    """

    def __init__(self, edges: Block, fanout: int, unit: float) -> None:
        assert edges.times is not None
        self.edges, self.fanout, self.unit = edges, fanout, unit
        # A run is one node's edges of one type.
        runs, run_of = np.unique(
            edges.destinations * np.int64(edges.num_types) + edges.types, return_inverse=True
        )
        self._first_run = np.searchsorted(runs, np.arange(edges.num_destinations + 1) * edges.num_types)
        self._events = Events(run_of, edges.times, edges.sources)

    def plan(self, roots: Array, times: Array, born: Array, depth: int) -> PastPlan:
        """For the global ids `roots`, which came to be at `born`, as of `times`."""
        nodes, counts, hops = [roots], [len(roots)], []
        ages, activity = [recency((times - born) / self.unit)], []
        for hop in range(depth):
            owners, firsts, ends = self._runs(nodes[-1], times)
            kept = np.minimum(ends - firsts, max(self.fanout // NARROWING**hop, 1))
            places, parents = spans(ends - kept, kept), np.repeat(owners, kept)
            edges, asked = self._events.order[places], times[parents]
            reached = self.edges.sources[edges].astype(np.int64)
            recent = recency((asked - self._events.times[places]) / self.unit)
            degrees = np.bincount(owners, ends - firsts, len(nodes[-1]))
            sums = [np.bincount(parents, each, len(degrees)) for each in recent.T]
            activity.append(np.log1p(np.column_stack([*sums, degrees])).astype(np.float32))

            # A self loop stays one. The others are sorted by id, so that each node type is one run of rows.
            new = np.flatnonzero(reached != nodes[-1][parents])
            new = new[np.argsort(reached[new], kind="stable")]
            sources = parents + counts[-1] - len(nodes[-1])
            sources[new] = counts[-1] + np.arange(len(new))
            weights = self._weights(edges, degrees[parents], reached, asked)
            if weights is not None:  # so that a weighted sum keeps its size
                weights = weights * np.repeat((ends - firsts) / np.maximum(kept, 1), kept)
            hops.append(
                (np.bincount(parents, minlength=len(degrees)), sources, self.edges.types[edges], weights)
            )
            nodes.append(reached[new])
            ages.append(recent[new])
            counts.append(counts[-1] + len(new))
            times = asked[new]

        activity.append(np.zeros((len(nodes[-1]), len(FADING) + 1), np.float32))
        rows = np.hstack([np.concatenate(ages), np.concatenate(activity)])
        return PastPlan(np.concatenate(nodes), self._blocks(hops, counts), np.arange(len(roots)), rows)

    def _runs(self, nodes: Array, times: Array) -> tuple[Array, Array, Array]:
        """For each run of each node: the node's position, and the bounds of the run's past."""
        counts = self._first_run[nodes + 1] - self._first_run[nodes]
        owners = np.repeat(np.arange(len(nodes)), counts)
        return owners, *self._events.before(spans(self._first_run[nodes], counts), times[owners])

    def _weights(self, edges: Array, degrees: Array, sources: Array, times: Array) -> Array | None:
        if not self.edges.by_degrees:
            return None if self.edges.weights is None else self.edges.weights[edges]
        owners, firsts, ends = self._runs(sources, times)  # the whole graph's degrees count later edges
        return (degrees * np.bincount(owners, ends - firsts, len(sources))) ** -0.5

    def _blocks(
        self, hops: list[tuple[Array, Array, Array, Array | None]], counts: list[int]
    ) -> tuple[Block, ...]:
        degrees, sources, types, weights = zip(*hops, strict=True)
        starts = np.cumsum(np.concatenate([[0], *degrees]))
        columns = np.concatenate(sources), np.concatenate(types)
        given = None if weights[0] is None else np.concatenate(weights)
        return tuple(
            Block(
                starts[: destinations + 1],
                columns[0][: starts[destinations]],
                columns[1][: starts[destinations]],
                total,
                self.edges.num_types,
                None if given is None else given[: starts[destinations]],
            )
            for destinations, total in zip(counts[-2::-1], counts[:0:-1], strict=True)
        )

"""The rows of `linear` and `gbdt` for examples at a time: summaries of each one's past."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from hgb.core.chunks import spans
from hgb.core.graph import Array, Relation
from hgb.core.problem import Problem
from hgb.core.timeline import FADING, Events, recency
from hgb.models._neighbourhoods import (
    DEGREES,
    IDS,
    KINDS,
    NUMBERS,
    WORDS,
    Block,
    NeighbourhoodConfig,
    Neighbourhoods,
)
from hgb.walks.metapaths import MetaPath

# By a path's length, how many of the latest edges each step takes.
WINDOWS = {1: ((1,), (4,), (16,), (64,)), 2: ((4, 8),), 3: ((1, 1, 8),)}
MOST_PATHS, COUNTED = 16, 256
LONGEST_AGE = 1e5  # units, which is also the age of what has never happened


class Histories(Neighbourhoods):
    """A block describes the ends of one meta-path from the subject, through the latest edges of each step.

    `degrees` tells for each of the subject's relations how many edges it has had, and how long ago.
    """

    def __init__(self, problem: Problem, config: NeighbourhoodConfig) -> None:
        assert problem.graph.timeline is not None
        self.timeline, self._trained = problem.graph.timeline, problem.train.queries
        self._events: dict[Relation, Events] = {}
        super().__init__(problem.graph, self.timeline.example, config)

    def fitting_nodes(self) -> Array:
        return self._trained

    def width(self, block: Block) -> int:
        if block.kind == DEGREES:
            return (len(FADING) + 3) * len(self._leaving(self.timeline.subject)) + 2
        return super().width(block)

    def _fitting_rows(self, node_type: str) -> Any:
        rows: Any = self.graph.features[node_type]
        if node_type == self.target:
            return rows[self._trained]
        if node_type not in self.timeline.nodes:
            return rows
        existed = self.timeline.nodes[node_type] <= self.timeline.stated[self._trained].max()
        return rows[np.flatnonzero(existed)] if existed.any() else 0 * rows[:1]

    def _plan(self, config: NeighbourhoodConfig) -> None:
        """By the schema alone, since a count of edges would include the later ones."""
        self.planned, self._skipped, self._skipped_paths = [Block(DEGREES)], [], 0
        offered: list[tuple[MetaPath, tuple[int, ...]]] = [((), ())]
        paths = list[MetaPath]([()])
        for length, windows in list(WINDOWS.items())[: 3 * bool(config.feature_hops)]:
            ends = (path[-1].tail if path else self.timeline.subject for path in paths)
            paths = [
                (*path, each) for path, end in zip(paths, ends, strict=True) for each in self._leaving(end)
            ]
            onwards = [path for path in paths if length == 1 or path[-1] != self.schema.reverse[path[-2]]]
            paths = paths if length == 2 else onwards
            self._skipped_paths += len(paths[MOST_PATHS:])
            offered += [(path, window) for path in paths[:MOST_PATHS] for window in windows]
            paths = onwards[:MOST_PATHS]
        for path, window in offered:
            given = self.graph.features[self._end(path)]
            if given is None:
                kinds = [IDS] * (0 < len(path) <= config.id_hops and window == WINDOWS[len(path)][-1])
            else:
                kinds = [NUMBERS, WORDS] * (not sparse.issparse(given) or given.size > 0)
            blocks = (Block(kind, path, window) for kind in kinds)
            self.planned += [each for each in blocks if self.width(each)]
        self.sizes = [float(self._sizes(each).mean()) for each in self.planned]

    def _stored(self, block: Block) -> list[int]:
        gap = [-1] * (len(WINDOWS) - len(block.path))
        return [KINDS.index(block.kind), *map(self.relations.index, block.path), *gap, *block.latest, *gap]

    def _block(self, stored: list[int]) -> Block:
        kind, *numbers = (each for each in stored if each >= 0)
        steps = len(numbers) // 2
        return Block(
            KINDS[kind], tuple(self.relations[each] for each in numbers[:steps]), tuple(numbers[steps:])
        )

    def _sizes(self, block: Block) -> Array:
        ends, given = int(np.prod(block.latest)), self.graph.features[self._end(block.path)]
        each = 1 if given is None else -(-given.size // given.shape[0])
        size = COUNTED if block.kind == DEGREES else ends + min(ends * each, self.width(block))
        return np.full(self.graph.num_nodes[self.target], size)

    def _walks(self, block: Block, nodes: Array) -> sparse.csr_array:
        if not block.path:
            return super()._walks(block, nodes)
        rows, ends, shares = (
            np.arange(len(nodes)),
            self.timeline.subjects[nodes],
            np.ones(len(nodes), np.float32),
        )
        for relation, latest in zip(block.path, block.latest, strict=True):
            events = self._of(relation)
            firsts, lasts = events.before(ends, self.timeline.times[nodes][rows])
            kept = np.minimum(lasts - firsts, latest)
            ends = self.schema.graph.edges[relation][1, events.order[spans(lasts - kept, kept)]]
            rows, shares = np.repeat(rows, kept), np.repeat(shares / np.maximum(kept, 1), kept)
        shape = len(nodes), self.graph.num_nodes[block.path[-1].tail]
        return sparse.csr_array((shares.astype(np.float32), (rows, ends)), shape=shape)

    def _degree_rows(self, nodes: Array) -> sparse.csr_array:
        subjects, times, unit = self.timeline.subjects[nodes], self.timeline.times[nodes], self.timeline.unit
        since = times - self._born[subjects], self.timeline.stated[nodes] - times
        columns = [np.clip(each / unit, 0, LONGEST_AGE) for each in since]
        for events in map(self._of, self._leaving(self.timeline.subject)):
            firsts, lasts = events.before(subjects, times)
            kept, has_any = np.minimum(lasts - firsts, COUNTED), np.flatnonzero(lasts > firsts)
            rows = np.repeat(np.arange(len(nodes)), kept)
            recent = recency((times[rows] - events.times[spans(lasts - kept, kept)]) / unit)
            columns += [lasts - firsts, *(np.bincount(rows, each, len(nodes)) for each in recent.T)]
            for places in (firsts, lasts - 1):
                columns.append(ages := np.full(len(nodes), LONGEST_AGE))
                ages[has_any] = np.minimum(
                    (times[has_any] - events.times[places[has_any]]) / unit, LONGEST_AGE
                )
        return sparse.csr_array((np.log1p(np.column_stack(columns)) / len(columns) ** 0.5).astype(np.float32))

    @cached_property
    def _born(self) -> Array:
        return self.graph.node_times(self.timeline.subject)

    def _of(self, relation: Relation) -> Events:
        if relation not in self._events:
            heads, tails = self.schema.graph.edges[relation]
            self._events[relation] = Events(heads, self.schema.graph.edge_times(relation), tails)
        return self._events[relation]

"""Leaving the links that a training step predicts out of the edges that it passes messages over."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from hgb.core.graph import Array
from hgb.core.pairs import distinct_edges
from hgb.ops.block import Block, take_edges
from hgb.ops.plan_kernels import visible_edges


class HiddenLinks:
    """Every edge between the two nodes of a link, in either direction. Self loops and lasting types stay."""

    def __init__(self, graph: Block, links: Array) -> None:
        links = links[:, links[0] != links[1]].astype(np.int64)
        self.graph = graph
        self.ends, self.partners = np.ascontiguousarray(distinct_edges(np.hstack([links, links[::-1]])))

    def removed_from(self, block: Block, nodes: Array) -> Block:
        """`block` has some or all of the graph's edges into `nodes`, and global ids as its sources."""
        lasts = np.isin(np.arange(block.num_types), self.graph.lasting)
        bounds = np.searchsorted(self.ends, nodes), np.searchsorted(self.ends, nodes, "right")
        kept, starts = visible_edges(block.starts, block.sources, block.types, lasts, *bounds, self.partners)
        visible = take_edges(block, kept, starts)
        if not self.graph.by_degrees:
            return visible
        # The old degrees would tell the model which nodes have a hidden link.
        gains = self._gains.take(visible.sources) * np.repeat(self._gains[nodes], visible.in_degrees)
        return replace(visible, weights=visible.weights * gains)

    @cached_property
    def _gains(self) -> Array:
        nodes, lost = np.unique(self.ends, return_counts=True)
        gains, degrees = np.ones(self.graph.num_sources), self.graph.in_degrees[nodes]
        gains[nodes] = np.sqrt(degrees / np.maximum(degrees - lost, 1))
        return gains

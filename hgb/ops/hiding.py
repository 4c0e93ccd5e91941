"""Leaving the links that a training step predicts out of the edges that it passes messages over."""

from dataclasses import replace

import numpy as np

from hgb.core.graph import Array
from hgb.core.pairs import distinct_edges
from hgb.ops.block import Block, take_edges


class HiddenLinks:
    """Every edge between the two nodes of a link, in either direction. Self loops and lasting types stay."""

    def __init__(self, graph: Block, links: Array) -> None:
        links, total = links[:, links[0] != links[1]].astype(np.int64), graph.num_sources
        ends = distinct_edges(np.hstack([links, links[::-1]]))
        self.graph, self.keys = graph, ends[0] * total + ends[1]
        self.lost = np.bincount(ends[0], minlength=total)

    def removed_from(self, block: Block, nodes: Array) -> Block:
        """`block` has some or all of the graph's edges into `nodes`, and global ids as its sources."""
        sources, destinations = block.sources, nodes[block.destinations]
        near = np.flatnonzero((self.lost[sources] > 0) & (self.lost[destinations] > 0))
        near = near[np.isin(block.types[near], self.graph.lasting, invert=True)]
        keys = destinations[near] * self.graph.num_sources + sources[near]
        is_kept = np.ones(block.num_edges, bool)
        is_kept[near] = self.keys[np.searchsorted(self.keys, keys) % max(len(self.keys), 1)] != keys
        kept = np.flatnonzero(is_kept)
        visible = take_edges(block, kept, np.searchsorted(kept, block.starts.astype(np.int64)))
        if not self.graph.by_degrees:
            return visible
        # The old degrees would tell the model which nodes have a hidden link.
        gains = self._gain(sources[kept]) * self._gain(destinations[kept])
        return replace(visible, weights=visible.weights * gains)

    def _gain(self, nodes: Array) -> Array:
        degrees = self.graph.in_degrees[nodes]
        return np.sqrt(degrees / np.maximum(degrees - self.lost[nodes], 1))

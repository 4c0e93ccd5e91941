"""Each relation in both directions, as matrices between node types."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from hgb.core.graph import Graph
from hgb.walks.relations import adjacency, two_way


class Direction(NamedTuple):
    """One direction of a relation, in which heads gather from tails.

    Attributes:
        head: The node type of the rows.
        tail: The node type of the columns.
        counts: float32 `[heads, tails]`, by id within the types: how often each pair is joined.
        reverse: The position of the opposite direction in the list that `both_ways` returns.
        independent: Whether its edges stay when a training step hides links.
    """

    head: str
    tail: str
    counts: sparse.csr_array
    reverse: int
    independent: bool = False

    def means(self) -> sparse.csr_array:
        """Return `counts` with each row scaled to sum 1. An empty row stays empty."""
        totals = np.repeat(self.counts.sum(axis=1), np.diff(self.counts.indptr))
        parts = self.counts.data / totals, self.counts.indices, self.counts.indptr
        return sparse.csr_array(parts, shape=self.counts.shape)


def both_ways(graph: Graph) -> list[Direction]:
    """List each relation in both directions, whether or not the graph stores its reverse.

    A relation within one type is added to its transpose, and is its own reverse. A pair that it joins both
    ways then counts twice. An edge that is stored twice counts once.

    Args:
        graph: The graph.
    """
    found: list[Direction] = []
    for relation in two_way(graph).forwards:
        head, tail, at = relation.head, relation.tail, len(found)
        counts = adjacency(graph, relation).astype(np.float32)
        stays = relation in graph.independent
        if head == tail:
            found.append(Direction(head, tail, counts + counts.T, at, stays))
        else:
            found += [
                Direction(head, tail, counts, at + 1, stays),
                Direction(tail, head, counts.T.tocsr(), at, stays),
            ]
    return found

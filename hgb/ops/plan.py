"""Plans: which nodes and edges each layer computes in order to embed some nodes."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hgb.core.graph import Array
from hgb.ops.block import Block


@dataclass(frozen=True, eq=False)
class Plan:
    """Each block's nodes are a prefix of `inputs`, and its edges a prefix of the previous block's."""

    inputs: Array  # global ids of the first block's sources
    blocks: tuple[Block, ...]  # first layer first
    outputs: Array  # where the wanted nodes stand in `inputs`

    def pick(self, rows: Tensor) -> Tensor:
        """The wanted nodes' rows, out of any layer's output."""
        return take_rows(rows, self.outputs)


def take_rows(x: Tensor, rows: Array) -> Tensor:
    # Unlike x[rows], index_select sums its gradient in a fixed order on CPU.
    return x.index_select(0, torch.tensor(rows, dtype=torch.int64, device=x.device))


def full_graph(graph: Block, nodes: Array, depth: int) -> Plan:
    """Every layer computes every node."""
    return Plan(np.arange(graph.num_sources), (graph,) * depth, nodes)


def receptive_field(graph: Block, nodes: Array, depth: int) -> Plan:
    """Each layer computes only the nodes that `nodes` depend on, so the outputs equal the full graph's."""
    reached = frontier = np.unique(nodes)
    counts = [len(reached)]
    unseen = np.ones(graph.num_sources, bool)
    for _ in range(depth):
        unseen[frontier] = False
        senders = np.zeros(graph.num_sources, bool)
        senders[graph.sources[graph.in_edges(frontier)]] = True
        frontier = np.flatnonzero(senders & unseen)
        reached = np.concatenate([reached, frontier])
        counts.append(len(reached))

    position = np.empty(graph.num_sources, np.int64)
    position[reached] = np.arange(len(reached))
    widest = graph.into(reached[: counts[depth - 1]])
    starts, sources, types = widest.starts, position[widest.sources], widest.types

    def block(num_destinations: int, num_sources: int) -> Block:
        end = starts[num_destinations]
        weights = None if widest.weights is None else widest.weights[:end]
        return Block(
            starts[: num_destinations + 1], sources[:end], types[:end], num_sources, graph.num_types, weights
        )

    sizes = [(counts[hop], counts[hop + 1]) for hop in reversed(range(depth))]
    blocks = {size: block(*size) for size in sizes}  # layers that reach the same nodes share a block
    return Plan(reached, tuple(blocks[size] for size in sizes), position[nodes])

"""Plans: which nodes and edges each layer computes in order to embed some nodes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hgb.core.chunks import chunks
from hgb.core.graph import Array
from hgb.ops.block import NODE_INDEX, Block
from hgb.ops.plan_kernels import newly_reached
from hgb.ops.transfer import to_device


@dataclass(frozen=True, eq=False)
class Plan:
    """The nodes and edges that each layer computes in order to embed some wanted nodes.

    An encoder starts from one row per node of `inputs`, applies one layer per block, and calls `pick` on
    the result. Each block's sources and destinations are a prefix of `inputs`, and its edges are a prefix
    of the previous block's. `full_graph` and `receptive_field` build plans.

    Args:
        inputs: The global ids of the first block's sources.
        blocks: One block per layer, the first layer's first.
        outputs: The wanted nodes' positions in `inputs`.

    Shapes:
        inputs: `[blocks[0].num_sources]`.
        outputs: `[wanted nodes]`.
    """

    inputs: Array  # global ids of the first block's sources
    blocks: tuple[Block, ...]  # first layer first
    outputs: Array  # where the wanted nodes stand in `inputs`
    derived: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)  # encoders' caches

    @property
    def nodes(self) -> Array:
        """The wanted nodes' global ids, `[wanted nodes]`, in the order in which they were asked for."""
        return self.inputs[self.outputs]

    def pick(self, rows: Tensor) -> Tensor:
        """Select the wanted nodes' rows, in the order of `nodes`.

        Args:
            rows: The first layer's input, or any layer's output.

        Shapes:
            rows: `[a prefix of inputs, ...]`.
            Returns `[wanted nodes, ...]`.
        """
        return take_rows(rows, self.outputs)


def take_rows(x: Tensor, rows: Array | Tensor) -> Tensor:
    """Return `x[rows]`, with a gradient that is the same in every run on CPU.

    Args:
        x: The tensor to select from.
        rows: The rows' indices, as a NumPy array or as an int64 tensor on the device of `x`. They may repeat,
            and may not be negative. An array goes through `to_device`, so a GPU gets it only once.

    Shapes:
        x: `[n, ...]`.
        rows: `[selected]`.
        Returns `[selected, ...]`.
    """
    # Unlike x[rows], index_select sums its gradient in a fixed order on CPU.
    return x.index_select(0, rows if isinstance(rows, Tensor) else to_device(rows, x.device, torch.int64))


def full_graph(graph: Block, nodes: Array, depth: int) -> Plan:
    """Plan for every layer to compute every node.

    Args:
        graph: The whole graph, with global ids as both its sources and its destinations.
        nodes: The wanted nodes' global ids.
        depth: The number of layers.

    Returns:
        A plan whose inputs are all the nodes in order, and whose blocks are all `graph`.
    """
    return Plan(np.arange(graph.num_sources), (graph,) * depth, nodes)


def receptive_field(graph: Block, nodes: Array, depth: int) -> Plan:
    """Plan for each layer to compute only the nodes that the wanted ones depend on.

    The last layer computes `nodes`, the layer before it also their sources, and so on outwards. Every
    computed node keeps all its edges, so message passing gives the same outputs as with `full_graph`.

    Args:
        graph: The whole graph, with global ids as both its sources and its destinations.
        nodes: The wanted nodes' global ids, in any order. They may repeat.
        depth: The number of layers, at least 1.

    Returns:
        A plan whose inputs are the nodes within `depth` hops of `nodes`, the nearest first.
    """
    return nested_plan(graph.into, graph.num_sources, nodes, depth)


def nested_plan(edges_into: Callable[[Array], Block], total: int, nodes: Array, depth: int) -> Plan:
    """Walk outwards from `nodes`, asking once for each node's edges. Ids are below `total`."""
    seen = np.zeros(total // 64 + 1, np.uint64)  # a bit for each node
    if len(nodes) and not 0 <= np.min(nodes) <= np.max(nodes) < total:
        raise IndexError(f"A plan's nodes must have global ids from 0 to {total - 1}.")
    frontiers, hops = [newly_reached(np.array(nodes, NODE_INDEX), seen)], []
    for _ in range(depth):
        hops.append(edges_into(frontiers[-1]))
        frontiers.append(newly_reached(hops[-1].sources, seen))

    reached, counts = np.concatenate(frontiers), np.cumsum([len(each) for each in frontiers]).tolist()
    position = np.empty(total, NODE_INDEX)
    position[reached] = np.arange(len(reached))
    starts = np.cumsum(np.concatenate([[0], *(hop.in_degrees for hop in hops)]))
    sources = position.take(np.concatenate([hop.sources for hop in hops], dtype=np.intp))
    types = np.concatenate([hop.types for hop in hops])
    given = [hop.weights for hop in hops if hop.weights is not None]
    weights = np.concatenate(given) if given else None

    def block(num_destinations: int, num_sources: int) -> Block:
        end = starts[num_destinations]
        own = None if weights is None else weights[:end]
        return Block(
            starts[: num_destinations + 1], sources[:end], types[:end], num_sources, hops[0].num_types, own
        )

    sizes = [(counts[hop], counts[hop + 1]) for hop in reversed(range(depth))]
    blocks = {size: block(*size) for size in sizes}  # layers that reach the same nodes share a block
    return Plan(reached, tuple(blocks[size] for size in sizes), position[nodes].astype(np.int64))


def needed_nodes(graph: Block, nodes: Array, depth: int) -> list[Array]:
    """The sorted ids of each layer's sources in the receptive field, and last those of `nodes`."""
    reached, done = np.zeros(graph.num_sources, bool), np.zeros(graph.num_sources, bool)
    reached[nodes] = True
    needed = [np.flatnonzero(reached)]
    for _ in range(depth):
        frontier = np.flatnonzero(reached & ~done)
        done[frontier] = True
        for run in chunks(graph.in_degrees[frontier]):
            reached[graph.sources[graph.in_edges(frontier[run])]] = True
        needed.insert(0, np.flatnonzero(reached))
    return needed

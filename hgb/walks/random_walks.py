"""Random walks. All walkers take each step together."""

import math

import numpy as np
from scipy import sparse

from hgb.core.graph import Array, Graph

RESTART = 0.5
VISITS_KEPT = 100
_STEPS = 500


def random_edges(starts: Array, nodes: Array, random: np.random.RandomState) -> Array:
    """The position of one uniform edge of each node, given CSR row starts. Each node must have an edge."""
    first = starts[nodes].astype(np.int64)
    return first + (random.random_sample(len(nodes)) * (starts[nodes + 1] - starts[nodes])).astype(np.int64)


def uniform_walks(
    undirected: sparse.csr_array, nodes: Array, length: int, random: np.random.RandomState
) -> Array:
    """[nodes, length], starting at `nodes`, which must have edges."""
    visited = [nodes]
    for _ in range(length - 1):
        visited.append(undirected.indices[random_edges(undirected.indptr, visited[-1], random)])
    return np.stack(visited, axis=1)


def places_within(window: int, length: int) -> Array:
    """[2, pairs]: the ordered pairs of places on a walk that are 1 to `window` steps apart."""
    distances = abs(np.arange(length)[:, None] - np.arange(length))
    return np.stack(np.nonzero((distances > 0) & (distances <= window)))


def balanced_pairs(
    walks: Array, window: int, node_types: Array, count: int, random: np.random.RandomState
) -> Array:
    """[2, about `count`]: different nodes within `window` steps on a walk, grouped by their two types.

    Each pair of types that occurs gets an equal share, drawn uniformly, or all that it has. If there are more
    such pairs than `count`, a uniform sample of them gets one each.
    """
    (first, second), width = places_within(window, walks.shape[1]), int(node_types.max()) + 1
    types = node_types[walks].astype(np.min_scalar_type(width**2))  # small integers sort in linear time
    is_pair = walks[:, first] != walks[:, second]
    kinds = np.where(is_pair, types[:, first] * width + types[:, second], width**2).ravel()
    order, sizes = np.argsort(kinds, kind="stable"), np.bincount(kinds)[: width**2]
    generator = np.random.default_rng(random.randint(2**31))  # whose `choice` does not shuffle a whole group
    groups = np.sort(generator.permutation(np.flatnonzero(sizes))[:count])
    starts, share = np.cumsum(sizes) - sizes, math.ceil(count / max(len(groups), 1))
    spans = zip(starts[groups].tolist(), sizes[groups].tolist(), strict=True)
    drawn = [start + generator.choice(size, min(share, size), replace=False) for start, size in spans]
    rows, columns = np.divmod(order[np.concatenate([order[:0], *drawn])], len(first))
    return np.stack([walks[rows, first[columns]], walks[rows, second[columns]]])


def most_visited_bytes(graph: Graph, wanted: dict[str, int]) -> tuple[int, int]:
    """The size of what `most_visited` returns, and about the bytes that it takes besides."""
    # Each visit is listed. About two in three are distinct, and ranking those takes nine numbers for each.
    numbers = max(VISITS_KEPT * (1 + 9 * 2 // 3), 4 * max(wanted.values()))
    return 8 * graph.total_nodes * sum(wanted.values()), 8 * graph.total_nodes * numbers


def most_visited(graph: Graph, wanted: dict[str, int], random: np.random.RandomState) -> dict[str, Array]:
    """By type, [all nodes, wanted]: the global ids that each node's walk with restarts visits most.

    Each type keeps its share of the first visits. A short list is filled by drawing from itself,
    and a node that meets none of the type has a row of -1.
    """
    undirected, total = graph.undirected(), graph.total_nodes
    walkers = here = np.flatnonzero(np.diff(undirected.indptr))
    type_of = graph.node_types()
    quotas = np.ceil(
        VISITS_KEPT * np.array([wanted[each] for each in graph.num_nodes]) / sum(wanted.values())
    )
    kept, visits = np.zeros((total, len(quotas)), np.int64), []
    for _ in range(_STEPS):
        here = undirected.indices[random_edges(undirected.indptr, here, random)]
        counts = (kept[walkers, type_of[here]] < quotas[type_of[here]]) & (here != walkers)
        kept[walkers[counts], type_of[here[counts]]] += 1
        visits.append(walkers[counts] * total + here[counts])
        here = np.where(random.random_sample(len(here)) < RESTART, walkers, here)

    pairs, times = np.unique(np.concatenate(visits), return_counts=True)
    nodes, visited = np.divmod(pairs, total)
    order = np.lexsort((random.random_sample(len(pairs)), -times, nodes))  # ids must not break ties
    lists = {}
    for kind, node_type in enumerate(graph.num_nodes):
        ranked = order[type_of[visited[order]] == kind]
        sizes, places = np.bincount(nodes[ranked], minlength=total)[:, None], np.arange(wanted[node_type])
        drawn = (random.random_sample((total, len(places))) * sizes).astype(np.int64)
        at = np.cumsum(sizes, axis=0) - sizes + np.where(places < sizes, places, drawn)
        lists[node_type] = np.append(visited[ranked], -1)[np.where(sizes > 0, at, -1)]
    return lists

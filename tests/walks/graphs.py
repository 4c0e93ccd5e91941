"""Small graphs, and their walks by brute force."""

import itertools

import numpy as np
from scipy import sparse

from hgb.core.graph import Graph, Relation


def random_steps(seed, sizes=(7, 5, 6, 7), density=0.4):
    random = np.random.RandomState(seed)
    return [sparse.csr_array(random.rand(*shape) < density) for shape in itertools.pairwise(sizes)]


def every_walk(steps):
    walks = [(node,) for node in range(steps[0].shape[0])]
    for step in steps:
        dense = step.toarray()
        walks = [(*walk, int(node)) for walk in walks for node in np.flatnonzero(dense[walk[-1]])]
    return walks


def papers():
    """`cite` and `ref` mirror each other; `writes` and `in` have no stored reverse."""
    edges = {
        Relation("paper", "cite", "paper"): np.array([[0, 1], [1, 2]]),
        Relation("paper", "ref", "paper"): np.array([[1, 2], [0, 1]]),
        Relation("co-author", "writes", "paper"): np.array([[0, 0, 1], [0, 1, 2]]),
        Relation("paper", "in", "venue"): np.array([[0, 1, 2], [0, 0, 0]]),
    }
    counts = {"paper": 3, "co-author": 2, "venue": 1, "island": 2}
    return Graph(counts, edges, dict.fromkeys(counts))

import tracemalloc

import numpy as np
import pytest

from hgb.core.errors import HGBError
from hgb.core.graph import Graph, Relation
from hgb.tasks.negatives import draw_negatives

BUYS, KNOWS = Relation("user", "buys", "item"), Relation("user", "knows", "user")


def graph_of(users, items, edges):
    return Graph({"item": items, "user": users}, edges, {"item": None, "user": None})


def random_graph(seed, relations):
    random = np.random.RandomState(seed)
    return graph_of(12, 12, {relation: random.randint(12, size=(2, 16)) for relation in relations})


def draw(graph, relation, heads):
    return draw_negatives(graph, relation, heads, np.random.RandomState(0))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("relation", [BUYS, KNOWS], ids=str)
def test_tails_are_uniform_over_the_two_hop_pool_or_else_over_all_free_tails(seed, relation):
    graph = random_graph(seed, [BUYS, KNOWS])
    linked = np.zeros((24, 24), dtype=int)
    for heads, tails in map(graph.global_edges, graph.edges):
        linked[heads, tails] = linked[tails, heads] = 1
    pool = (linked @ linked > 0) & (linked == 0) & ~np.eye(24, dtype=bool)
    pool, free = (
        each[12:, graph.offsets[relation.tail] :][:, :12] for each in (pool, linked + np.eye(24) == 0)
    )
    lacking = ~pool.any(1)
    pool[lacking] = free[lacking]

    pairs, uniform = draw(graph, relation, np.tile(np.arange(12), 2000))
    counts = np.zeros((12, 12))
    np.add.at(counts, tuple(pairs), 1)
    assert uniform == 2000 * lacking.sum()
    assert np.array_equal(counts > 0, pool)
    assert np.array_equal(counts.sum(1), 2000 * pool.any(1))
    assert np.allclose(counts / 2000, pool / np.maximum(pool.sum(1, keepdims=True), 1), atol=0.05)


@pytest.mark.parametrize("users", [30, 700, 70_000])
def test_each_draw_picks_its_rank_in_the_sorted_pool(users):
    """Fingerprints and stored results depend on these very draws."""
    random, lives = np.random.RandomState(0), Relation("user", "lives", "item")
    edges = {
        KNOWS: random.randint(users, size=(2, users)),
        BUYS: np.stack([random.randint(users, size=users), (20 * random.rand(users) ** 3).astype(int)]),
        lives: np.stack([np.arange(users // 2), 20 + random.randint(3, size=users // 2)]),
    }
    graph, heads = graph_of(users, 23, edges), np.sort(random.randint(users, size=60).repeat(3))
    linked, shares, expected = graph.undirected(), np.random.RandomState(0), []
    for head in heads:
        near = linked[[23 + head]]
        pool = np.setdiff1d((near @ linked).indices, [*near.indices, *range(23), 23 + head]) - 23
        expected += [[head, pool[int(shares.random_sample() * len(pool))]]] if len(pool) else []
    pairs, uniform = draw(graph, KNOWS, heads)
    assert pairs.T[: len(heads) - uniform].tolist() == expected


@pytest.mark.parametrize("seed", range(5))
def test_a_pure_user_item_graph_gets_uniform_unlinked_tails(seed):
    graph = random_graph(seed, [BUYS])
    free = np.ones((12, 12), dtype=bool)
    free[tuple(graph.edges[BUYS])] = False
    pairs, uniform = draw(graph, BUYS, np.tile(np.arange(12), 2000))
    counts = np.zeros((12, 12))
    np.add.at(counts, tuple(pairs), 1)
    assert uniform == 24_000
    assert np.array_equal(counts > 0, free)
    assert np.allclose(counts / 2000, free / free.sum(1, keepdims=True), atol=0.03)


def test_a_complete_graph_has_no_negatives():
    with pytest.raises(HGBError, match="no negatives"):
        draw(graph_of(1, 2, {BUYS: np.array([[0, 0], [0, 1]])}), BUYS, np.array([0]))


def test_a_hub_stays_in_bounded_memory():
    leaves = np.arange(20_000)
    graph = graph_of(20_000, 1, {BUYS: np.stack([leaves, 0 * leaves]), KNOWS: np.zeros((2, 0), dtype=int)})
    tracemalloc.start()
    try:
        heads, tails = draw(graph, KNOWS, leaves[:2500]).pairs
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert heads.tolist() == list(range(2500))
    assert (heads != tails).all()
    assert peak < 200e6  # these heads' pools would take 250 MB at the least

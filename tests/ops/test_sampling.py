from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hgb import ops
from hgb.ops.plan import needed_nodes, receptive_field
from hgb.ops.sampling import Sampler

NODES, TYPES = 8, 3
nodes = st.integers(0, NODES - 1)
edge_sets = st.sets(st.tuples(nodes, nodes, st.integers(0, TYPES - 1)), max_size=80)


def block_of(edges, count=NODES):
    sources, destinations, types = np.array(list(edges), np.int64).reshape(-1, 3).T
    return ops.Block.from_edges(sources, destinations, types, (count, count, TYPES))


def listed(plan, block):
    ends = plan.inputs[block.sources].tolist(), plan.inputs[block.destinations].tolist()
    return list(zip(*ends, block.types.tolist(), strict=True))


@given(edge_sets, st.lists(nodes, min_size=1, max_size=4), st.integers(1, 3), st.integers(1, 30))
def test_a_sample_nests_and_gives_each_relation_its_share(edges, wanted, depth, fanout):
    plan = Sampler(block_of(edges), fanout).plan(np.array(wanted), depth, np.random.RandomState(0))
    assert plan.inputs[plan.outputs].tolist() == wanted
    drawn = listed(plan, plan.blocks[0])
    assert len(set(drawn)) == len(drawn)
    assert set(drawn) <= edges
    for block in plan.blocks:
        assert listed(plan, block) == drawn[: block.num_edges]
    degrees, sizes = Counter(edge[1] for edge in edges), Counter(edge[1:] for edge in edges)
    computed = plan.inputs[: plan.blocks[0].num_destinations]
    assert Counter(edge[1:] for edge in drawn) == {
        run: min(size, np.ceil(fanout * size / degrees[run[0]]))
        for run, size in sizes.items()
        if run[0] in computed
    }


def test_each_edge_is_as_likely_as_its_peers_and_weights_keep_their_expectation():
    hubs, degree = 4000, 7  # the same neighbours for each, so one plan draws many times
    edges = [(source, degree + hub, 0) for hub in range(hubs) for source in range(degree)]
    graph = block_of(edges, degree + hubs)
    graph = replace(graph, weights=graph.sources + 1.0)
    plan = Sampler(graph, 3).plan(degree + np.arange(hubs), 1, np.random.RandomState(0))
    (block,) = plan.blocks
    sources = plan.inputs[block.sources]
    np.testing.assert_allclose(np.bincount(sources) / hubs, 3 / degree, atol=0.025)
    np.testing.assert_allclose(np.bincount(sources, block.weights) / hubs, np.arange(degree) + 1, rtol=0.06)


@given(edge_sets, st.lists(nodes, min_size=1, max_size=4), st.integers(1, 3))
def test_the_needed_nodes_are_the_receptive_fields(edges, wanted, depth):
    graph = block_of(edges)
    plan = receptive_field(graph, np.array(wanted), depth)
    counts = [*(block.num_sources for block in plan.blocks), len(set(wanted))]
    found = needed_nodes(graph, np.array(wanted), depth)
    assert [each.tolist() for each in found] == [sorted(plan.inputs[:count]) for count in counts]


@pytest.mark.parametrize("node", [-1, NODES])
def test_an_id_outside_the_graph_is_refused(node):
    with pytest.raises(IndexError):
        receptive_field(block_of([(0, 1, 0)]), np.array([node]), 1)
    with pytest.raises(IndexError):
        block_of([(0, node, 0)])

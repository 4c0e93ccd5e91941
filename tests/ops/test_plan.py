import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from hgb import ops
from hgb.ops.plan import full_graph, receptive_field

NODES = 12
nodes = st.integers(0, NODES - 1)


@given(
    st.sets(st.tuples(nodes, nodes), max_size=30), st.lists(nodes, min_size=1, max_size=5), st.integers(1, 4)
)
def test_plans_compute_the_matrix_power(edges, wanted, depth):
    matrix = np.zeros((NODES, NODES))
    for weight, edge in enumerate(edges, start=1):
        matrix[edge] = weight
    graph = ops.Block.from_matrix(sparse.csr_array(matrix))
    for make_plan in (full_graph, receptive_field):
        plan = make_plan(graph, np.array(wanted), depth)
        h = torch.eye(NODES, dtype=torch.float64)[plan.inputs, None]
        for block in plan.blocks:
            h = ops.neighbour_sum(block, h)
        np.testing.assert_array_equal(plan.pick(h)[:, 0], np.linalg.matrix_power(matrix, depth)[wanted])


def test_the_receptive_field_holds_nothing_else():
    chain = ops.Block.from_matrix(sparse.csr_array(np.eye(NODES, k=1)))
    plan = receptive_field(chain, np.array([4]), depth=3)
    assert plan.inputs.tolist() == [4, 5, 6, 7]
    assert [(block.num_sources, block.num_destinations) for block in plan.blocks] == [(4, 3), (3, 2), (2, 1)]

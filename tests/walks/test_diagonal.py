from functools import reduce
from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse

from hgb.walks.diagonal import product_diagonal
from hgb.walks.propagation import others_labels


def chain(length, seed):
    random = np.random.RandomState(seed)
    sizes = [12, *random.randint(1, 15, length - 1), 12]
    dense = [random.rand(*shape) * (random.rand(*shape) < random.rand(shape[1])) for shape in pairwise(sizes)]
    return [sparse.csr_array(each.astype(np.float32)) for each in dense]


@pytest.mark.parametrize("length", range(1, 8))
def test_it_is_the_diagonal_of_the_product(length):
    for seed in range(5):
        steps = chain(length, seed)
        product = reduce(np.matmul, [step.toarray().astype(np.float64) for step in steps])
        np.testing.assert_allclose(product_diagonal(steps), product.diagonal(), rtol=1e-12)


@pytest.mark.parametrize("length", range(1, 5))
def test_a_label_leaves_no_trace_in_the_last_bit_of_its_own_row(length):
    for seed in range(5):
        steps, nodes, random = chain(length, seed), np.arange(0, 12, 2), np.random.RandomState(seed)
        labels = np.hstack([np.eye(6), random.normal(size=(6, 1))]).astype(np.float32)
        before = others_labels(steps, nodes, labels)
        for row, node in enumerate(nodes):
            changed = labels.copy()
            changed[row] = random.normal(size=7)
            assert others_labels(steps, nodes, changed)[node].tobytes() == before[node].tobytes()

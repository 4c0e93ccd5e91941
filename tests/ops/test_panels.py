"""The sum over edges for wide rows."""

import torch
from scipy import sparse

from hgb import ops
from hgb.ops import panel_kernels


def test_wide_rows_get_the_dense_product_and_its_gradient():
    matrix = sparse.random_array((30, 20), density=0.6, rng=0, dtype="float32").tocsr()
    matrix.data[::3] = 0  # as dropout leaves them
    assert panel_kernels.pays(30, matrix.nnz, 256)
    x, grad, dense = (
        torch.randn(20, 256, requires_grad=True),
        torch.randn(30, 256),
        torch.tensor(matrix.toarray()),
    )
    sums = ops.propagate(ops.Block.from_matrix(matrix), x)
    torch.testing.assert_close(sums, dense @ x)
    torch.testing.assert_close(torch.autograd.grad(sums, x, grad)[0], dense.T @ grad)

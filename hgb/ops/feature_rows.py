"""The product of some rows of a feature matrix with a weight."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable

from hgb import ops
from hgb.core.graph import Array
from hgb.ops import fused_backend, thin_products
from hgb.ops.backends import backend_for
from hgb.ops.thin_products import LEAST_ROWS, PANEL

MOST_COLUMNS = 2 * PANEL  # a wider product spends little of its time on gathering the rows


def rows_times(features: Array, rows: Array, weight: Tensor) -> Tensor:
    """`features[rows] @ weight`. The fused back end reads the rows where they lie, as in a mapped file."""
    columns = weight.shape[1]
    pays = len(rows) >= LEAST_ROWS and columns <= MOST_COLUMNS and columns % PANEL == 0
    fits = features.dtype == np.float32 and features.flags.c_contiguous and features.shape[1] == len(weight)
    if pays and fits and weight.dtype == torch.float32 and backend_for(weight) is fused_backend:
        if rows.min() < 0 or rows.max() >= len(features):
            raise IndexError(f"A row of the features must be from 0 to {len(features) - 1}.")
        return _RowsTimes.apply(features[:, None], np.array(rows, np.int64), weight)
    return ops.matmul(torch.from_numpy(np.asarray(features[rows])).to(weight, non_blocking=True), weight)


class _RowsTimes(Function):
    @staticmethod
    def forward(ctx: Any, features: Array, rows: Array, weight: Tensor) -> Tensor:
        ctx.features, ctx.rows = features, rows
        return thin_products.product(features, rows, weight[None])[:, 0].detach()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, thin_products.weight_gradient(ctx.features, ctx.rows, grad[:, None])[0]

"""The product of some rows of a feature matrix with a weight."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable

from hgb import ops
from hgb.core.compiling import cached_njit
from hgb.core.graph import Array
from hgb.ops import fused_backend, lanes
from hgb.ops.backends import backend_for
from hgb.ops.launching import launch

PANEL = 4 * lanes.COUNT  # columns whose sums stay in registers
BATCH = 32  # rows that stay in the first cache
# A product of fewer rows or more columns spends little of its time on copying the rows.
LEAST_ROWS, MOST_COLUMNS = 2**14, 2 * PANEL


def rows_times(features: Array, rows: Array, weight: Tensor) -> Tensor:
    """`features[rows] @ weight`. The fused back end reads the rows where they lie, as in a mapped file."""
    columns = weight.shape[1]
    pays = len(rows) >= LEAST_ROWS and columns <= MOST_COLUMNS and columns % PANEL == 0
    fits = features.dtype == np.float32 and features.flags.c_contiguous and features.shape[1] == len(weight)
    if pays and fits and weight.dtype == torch.float32 and backend_for(weight) is fused_backend:
        if rows.min() < 0 or rows.max() >= len(features):
            raise IndexError(f"A row of the features must be from 0 to {len(features) - 1}.")
        features = features.view(np.ndarray)
        features.flags.writeable = False  # like a mapped one, so that one compilation serves both
        return _RowsTimes.apply(features, np.array(rows, np.int64), weight)
    return ops.matmul(torch.from_numpy(np.asarray(features[rows])).to(weight, non_blocking=True), weight)


class _RowsTimes(Function):
    @staticmethod
    def forward(ctx: Any, features: Array, rows: Array, weight: Tensor) -> Tensor:
        parts = np.linspace(0, len(rows), torch.get_num_threads() + 1).astype(np.int64)
        ctx.arguments, ctx.shape = (parts, features, rows), (len(parts) - 1, *weight.shape)
        launch(_product, *ctx.arguments, weight, out := weight.new_empty(len(rows), weight.shape[1]))
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        launch(_weight_gradient, *ctx.arguments, grad, by_part := grad.new_zeros(ctx.shape))
        return None, None, by_part.sum(0)


@cached_njit(inline="always")
def _panel(x: Array, at: int) -> Any:
    load = lanes.load_from
    return load(x, at), load(x, at + 8), load(x, at + 16), load(x, at + 24)


@cached_njit(inline="always")
def _add_scaled(sums: Any, number: float, panel: Any) -> Any:
    by, add = lanes.filled(number), lanes.multiply_add
    return (
        add(by, panel[0], sums[0]), add(by, panel[1], sums[1]),
        add(by, panel[2], sums[2]), add(by, panel[3], sums[3]),
    )  # fmt: skip


@cached_njit(inline="always")
def _store(x: Array, at: int, sums: Any) -> None:
    for group in range(4):
        lanes.store(x, at // lanes.COUNT + group, sums[group])


@cached_njit(parallel=True)
def _product(parts: Array, features: Array, rows: Array, weight: Array, out: Array) -> None:
    for part in prange(len(parts) - 1):
        _multiply(parts[part], parts[part + 1], features, rows, weight, out)


@cached_njit()
def _multiply(begin: int, end: int, features: Array, rows: Array, weight: Array, out: Array) -> None:
    """Two rows at a time. An odd last one is computed twice."""
    (width, columns), zero = weight.shape, lanes.filled(0)
    for first in range(begin, end, 2):
        second = min(first + 1, end - 1)
        for later in range(min(first + 6, end), min(first + 8, end)):
            for k in range(0, width, 16):
                lanes.prefetch(features, rows[later] * width + k)
        x, y = features[rows[first]], features[rows[second]]
        for column in range(0, columns, PANEL):
            of_x = of_y = zero, zero, zero, zero
            for k in range(width):
                panel = _panel(weight, k * columns + column)
                of_x, of_y = _add_scaled(of_x, x[k], panel), _add_scaled(of_y, y[k], panel)
            _store(out, first * columns + column, of_x)
            _store(out, second * columns + column, of_y)


@cached_njit(parallel=True)
def _weight_gradient(parts: Array, features: Array, rows: Array, grad: Array, out: Array) -> None:
    for part in prange(len(parts) - 1):
        _accumulate(parts[part], parts[part + 1], features, rows, grad, out[part])


@cached_njit()
def _accumulate(begin: int, end: int, features: Array, rows: Array, grad: Array, out: Array) -> None:
    """Two features at a time, over a batch of rows, while the next batch is fetched."""
    width, columns = out.shape
    for first in range(begin, end, BATCH):
        last = min(first + BATCH, end)
        for k in range(0, width, 2):
            other = np.uint64(min(k + 1, width - 1))
            for later in range(last + k % 16 * BATCH // 16, min(last + (k % 16 + 2) * BATCH // 16, end)):
                lanes.prefetch(features, rows[later] * width + k)
            for column in range(0, columns, PANEL):
                places = k * columns + column, np.int64(other) * columns + column
                of_one, of_other = _panel(out, places[0]), _panel(out, places[1])
                for at in range(first, last):
                    panel, row = _panel(grad, at * columns + column), np.uint64(rows[np.uint64(at)])
                    of_one = _add_scaled(of_one, features[row, np.uint64(k)], panel)
                    of_other = _add_scaled(of_other, features[row, other], panel)
                _store(out, places[0], of_one)
                _store(out, places[1], of_other)

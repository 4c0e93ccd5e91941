"""Products of many rows with a small matrix for each head, in one pass over the rows.

Such a product is bound by memory. The libraries make a pass for each head, and want the rows gathered.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from hgb.core.compiling import cached_njit
from hgb.core.graph import Array
from hgb.ops import lanes
from hgb.ops.launching import launch

PANEL = 4 * lanes.COUNT  # columns whose sums stay in registers
BATCH = 32  # rows that stay in the first cache
LEAST_ROWS = 2**13  # fewer stay in the cache, and are left to the libraries


def product(x: Array, rows: Array, weight: Tensor) -> Tensor:
    """`x[rows, h] @ weight[h]` for each head, in float32. The columns must be whole panels."""
    out = weight.new_empty(len(rows), len(weight), weight.shape[2])
    launch(_product, *_arguments(x, rows), weight, out)
    return out


def weight_gradient(x: Array, rows: Array, grad: Tensor) -> Tensor:
    by_part = grad.new_zeros(torch.get_num_threads(), *x.shape[1:], grad.shape[2])
    launch(_weight_gradient, *_arguments(x, rows), grad, by_part)
    return by_part.sum(0)


def _arguments(x: Array, rows: Array) -> tuple[Array, Array, Array]:
    x = x.view(np.ndarray)
    x.flags.writeable = False  # like a mapped file, so that one compilation serves both
    return np.linspace(0, len(rows), torch.get_num_threads() + 1).astype(np.int64), x, rows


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
def _product(parts: Array, x: Array, rows: Array, weight: Array, out: Array) -> None:
    for part in prange(len(parts) - 1):
        _multiply(parts[part], parts[part + 1], x, rows, weight, out)


@cached_njit()
def _multiply(begin: int, end: int, x: Array, rows: Array, weight: Array, out: Array) -> None:
    """Two rows at a time. An odd last one is computed twice."""
    (heads, width, columns), zero = weight.shape, lanes.filled(0)
    for first in range(begin, end, 2):
        second = min(first + 1, end - 1)
        for later in range(min(first + 6, end), min(first + 8, end)):
            for k in range(0, heads * width, 16):
                lanes.prefetch(x, rows[later] * heads * width + k)
        one, other = np.uint64(rows[first]), np.uint64(rows[second])
        for h in range(heads):
            for column in range(0, columns, PANEL):
                of_one = of_other = zero, zero, zero, zero
                for k in range(width):
                    panel = _panel(weight, (h * width + k) * columns + column)
                    of_one = _add_scaled(of_one, x[one, h, k], panel)
                    of_other = _add_scaled(of_other, x[other, h, k], panel)
                _store(out, (first * heads + h) * columns + column, of_one)
                _store(out, (second * heads + h) * columns + column, of_other)


@cached_njit(parallel=True)
def _weight_gradient(parts: Array, x: Array, rows: Array, grad: Array, out: Array) -> None:
    for part in prange(len(parts) - 1):
        _accumulate(parts[part], parts[part + 1], x, rows, grad, out[part])


@cached_njit()
def _accumulate(begin: int, end: int, x: Array, rows: Array, grad: Array, out: Array) -> None:
    """Two inputs at a time, over a batch of rows. Each pair fetches its share of the next batch."""
    heads, width, columns = out.shape
    for first in range(begin, end, BATCH):
        last = min(first + BATCH, end)
        for h in range(heads):
            for k in range(0, width, 2):
                for later in range(last + k % 16 * BATCH // 16, min(last + (k % 16 + 2) * BATCH // 16, end)):
                    lanes.prefetch(x, (rows[later] * heads + h) * width + k)
                    lanes.prefetch(grad, (later * heads + h) * columns + k)
                other = min(k + 1, width - 1)
                for column in range(0, columns, PANEL):
                    places = (h * width + k) * columns + column, (h * width + other) * columns + column
                    of_one, of_other = _panel(out, places[0]), _panel(out, places[1])
                    for at in range(first, last):
                        panel = _panel(grad, (at * heads + h) * columns + column)
                        row = np.uint64(rows[np.uint64(at)])
                        of_one = _add_scaled(of_one, x[row, np.uint64(h), np.uint64(k)], panel)
                        of_other = _add_scaled(of_other, x[row, np.uint64(h), np.uint64(other)], panel)
                    _store(out, places[0], of_one)
                    _store(out, places[1], of_other)

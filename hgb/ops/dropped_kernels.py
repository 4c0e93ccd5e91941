"""The three products of a linear map whose input has been through dropout, without the dropped terms.

The dense factor is cut into panels of 64 by 64, which fit the first-level cache. For a row of the input, one
bit for each of a panel's rows tells whether it takes part. Widths are multiples of 64, and numbers float32.
`panels` is the weight as `[output panels, input panels, 64, 64]`.
"""

from typing import Any

import numpy as np
from numba import njit, prange
from numba.cpython.unsafe.numbers import trailing_zeros

from hgb.core.graph import Array
from hgb.ops import lanes, tiles
from hgb.ops.kernels import helper, kernel
from hgb.ops.masks import kept
from hgb.ops.tiles import SIZE

ROWS = 128  # of the input at a time, which stay in the second-level cache
PANEL, LINE = SIZE * SIZE, 16  # numbers in a panel and in a cache line
_inline = njit(inline="always")


@_inline
def _add_rows(total: Any, bits: int, x: Array, first: int, step: int, panels: Array, panel: int) -> Any:
    """Add x[first + i * step] times the panel's row i, for each bit i."""
    while bits:
        at = trailing_zeros(bits)
        bits &= bits - 1
        scale = lanes.filled(x[np.uint64(first + at * step)])
        total = tiles.add_scaled(total, scale, tiles.load(panels, panel + at * SIZE))
    return total


@_inline
def _pack(x: Array, first: int, count: int, packed: Array) -> None:
    """Some rows as `[panels, ROWS, 64]`, since a column of wide rows would crowd a few sets of the cache."""
    panels = x.shape[1] // SIZE
    for row in range(count):
        for k in range(panels):
            tiles.store(packed, (k * ROWS + row) * SIZE, tiles.load(x, ((first + row) * panels + k) * SIZE))


@_inline
def _prefetch(array: Array, first: int, lines: int) -> None:
    for line in range(lines):
        lanes.prefetch(array, first + line * LINE)


@helper
def _product_rows(begin: int, end: int, x: Array, panels: Array, out: Array) -> None:
    across, down = panels.shape[:2]
    packed, sums = np.empty(ROWS * down * SIZE, np.float32), np.empty(ROWS * SIZE, np.float32)
    bits = np.empty(ROWS * down, np.int64)
    for first in range(begin, end, ROWS):
        count = min(ROWS, end - first)
        _pack(x, first, count, packed)
        for at in range(len(bits)):
            bits[at] = tiles.nonzero(tiles.load(packed, at * SIZE))
        for column in range(across):
            for k in range(down):
                panel = column * down + k
                for row in range(count):
                    at, to = k * ROWS + row, ((first + row) * across + column) * SIZE
                    _prefetch(panels, (panel + 1) * PANEL + row * PANEL // ROWS, 2)
                    _prefetch(x, (first + ROWS) * down * SIZE + (panel * ROWS + row) * SIZE // across, 1)
                    total = tiles.load(sums, row * SIZE) if k else tiles.zeros()
                    total = _add_rows(total, bits[at], packed, at * SIZE, 1, panels, panel * PANEL)
                    if k + 1 < down:
                        tiles.store(sums, row * SIZE, total)
                    else:
                        _prefetch(out, to + 4 * across * SIZE, SIZE // LINE)
                        tiles.store(out, to, total)


@kernel
def product(parts: Array, x: Array, panels: Array, out: Array) -> None:
    """out = x @ weight."""
    for part in prange(len(parts) - 1):
        _product_rows(parts[part], parts[part + 1], x, panels, out)


@helper
def _weight_gradient_rows(begin: int, end: int, x: Array, grad: Array, out: Array) -> None:
    width, across = x.shape[1], grad.shape[1] // SIZE
    strips, panels = np.empty(ROWS * width, np.float32), np.empty(ROWS * across * SIZE, np.float32)
    bits = np.empty((ROWS // SIZE, width), np.int64)
    for first in range(begin, end, ROWS):
        count = min(ROWS, end - first)
        _pack(grad, first, count, panels)
        bits[:] = 0
        for row in range(count):
            own, flags = x[first + row], bits[row // SIZE]
            for i in range(width):
                flags[i] |= np.int64(own[i] != 0) << (row % SIZE)
            for i in range(0, width, LINE):  # to [width / LINE, ROWS, LINE], so that a column is near at hand
                for half in (0, lanes.COUNT):
                    lanes.store(
                        strips, (i * ROWS + row * LINE + half) // lanes.COUNT, lanes.load_from(own, i + half)
                    )
        for column in range(across):
            for k in range(-(-count // SIZE)):
                panel, done = column * ROWS * SIZE + k * PANEL, (column * len(bits) + k) * width
                for i in range(width):
                    at, strip = (column * width + i) * SIZE, i // LINE * LINE * ROWS + k * SIZE * LINE
                    _prefetch(strips, strip + LINE * ROWS + i % LINE * SIZE, SIZE // LINE)
                    _prefetch(x, (first + ROWS) * width + (done + i) * SIZE // across, 1)
                    _prefetch(grad, (first + ROWS) * across * SIZE + (done + i) * PANEL // width, 1)
                    total = tiles.load(out, at)
                    tiles.store(
                        out, at, _add_rows(total, bits[k, i], strips, strip + i % LINE, LINE, panels, panel)
                    )


@kernel
def weight_gradient(parts: Array, x: Array, grad: Array, out: Array) -> None:
    """Each part adds its rows' x.T @ grad to its own `[output panels, inputs, 64]` of `out`."""
    for part in prange(len(parts) - 1):
        _weight_gradient_rows(parts[part], parts[part + 1], x, grad, out[part])


@_inline
def _next_dot(own: Any, bits: int, panels: Array, panel: int) -> tuple[Any, int]:
    """The product with the row of the lowest bit, or the last row if there is none, and the other bits."""
    at = trailing_zeros(bits | (np.int64(1) << (SIZE - 1)))
    return tiles.dot(own, tiles.load(panels, panel + at * SIZE)), bits & (bits - 1)


@helper
def _input_gradient_rows(
    begin: int, end: int, grad: Array, panels: Array, key: int, rate: float, out: Array
) -> None:
    across, down = panels.shape[:2]
    threshold, entries = int(rate * 2**32), np.empty(SIZE, np.float32)
    packed, bits = np.empty(ROWS * across * SIZE, np.float32), np.empty(ROWS, np.int64)
    # A row's kept entries in fours. Each four has two halves of its sums side by side.
    sums = np.empty((ROWS, 2 * SIZE + LINE), np.float32)
    for first in range(begin, end, ROWS):
        count = min(ROWS, end - first)
        _pack(grad, first, count, packed)
        for k in range(down):
            for row in range(count):
                for i in range(0, SIZE, lanes.COUNT):
                    flags = kept(((first + row) * down + k) * SIZE + i, key, threshold, lanes.filled(1))
                    lanes.store(entries, i // lanes.COUNT, flags)
                bits[row] = tiles.nonzero(tiles.load(entries, 0))
            sums[:] = 0
            for column in range(across):
                panel, done = (column * down + k) * PANEL, (k * across + column) * ROWS
                for row in range(count):
                    _prefetch(panels, panel + down * PANEL + row * PANEL // ROWS, 2)
                    _prefetch(grad, (first + ROWS) * across * SIZE + (done + row) * SIZE // down, 1)
                    _prefetch(out, ((first + row) * down + k) * SIZE + column % 4 * LINE, 1)
                    own, left = tiles.load(packed, (column * ROWS + row) * SIZE), bits[row]
                    four = row * sums.shape[1] // lanes.COUNT
                    while left:
                        a, left = _next_dot(own, left, panels, panel)
                        b, left = _next_dot(own, left, panels, panel)
                        c, left = _next_dot(own, left, panels, panel)
                        d, left = _next_dot(own, left, panels, panel)
                        halves = lanes.paired(lanes.paired(a, b), lanes.paired(c, d))
                        lanes.store(sums, four, lanes.load(sums, four) + halves)
                        four += 1
            for row in range(count):
                entries[:] = 0
                left, rank = bits[row], 0
                while left:
                    at = rank + rank // 4 * 4
                    entries[np.uint64(trailing_zeros(left))] = (
                        sums[row, np.uint64(at)] + sums[row, np.uint64(at + 4)]
                    )
                    left, rank = left & (left - 1), rank + 1
                tiles.store(out, ((first + row) * down + k) * SIZE, tiles.load(entries, 0))


@kernel
def input_gradient(parts: Array, grad: Array, panels: Array, key: int, rate: float, out: Array) -> None:
    """out = grad @ weight.T where dropout has kept the input, and zero elsewhere."""
    for part in prange(len(parts) - 1):
        _input_gradient_rows(parts[part], parts[part + 1], grad, panels, key, rate, out)

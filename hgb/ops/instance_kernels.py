"""Attention over meta-path instances for eight heads, without a row for each instance.

The layout is that of `InstanceRows`. A target's instances are taken four at a time, and a short last group
repeats its last one with weight 0. Numbers are float32, and the width is a multiple of eight.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, prange
from numba.extending import intrinsic

from hgb.core.graph import Array
from hgb.ops import masks
from hgb.ops.kernels import helper, kernel
from hgb.ops.lanes import COUNT, LANES, add_at, exp, filled, if_greater, load, multiply_add, prefetch, store

_inline = njit(inline="always")


def _complex_product(sign: float) -> Any:
    """Of four pairs of complex numbers. With a sign of -1, the right ones are conjugated."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def picked(value: Any, *pair: int) -> Any:
            places = [first + each for first in range(0, COUNT, 2) for each in pair]
            return builder.shuffle_vector(value, value, ir.VectorType(ir.IntType(32), COUNT)(places))

        left, right = values
        imaginary = builder.fmul(picked(right, 1, 1), left.type([-sign, sign] * (COUNT // 2)))
        return builder.fadd(
            builder.fmul(left, picked(right, 0, 0)), builder.fmul(picked(left, 1, 0), imaginary)
        )

    return LANES(LANES, LANES), generate


@intrinsic
def _times(_: Any, left: Any, right: Any) -> Any:
    return _complex_product(1.0)


@intrinsic
def _times_conjugate(_: Any, left: Any, right: Any) -> Any:
    return _complex_product(-1.0)


@helper
def fill_table(
    nodes: Array, kinds: Array, x: Array, turns: Array, by_column: Array, table: Array, terms: Array
) -> None:
    """`by_column` holds the vectors as [paths, width, heads], and `terms` receives each row's scores."""
    width, pieces = x.shape[1], x.shape[1] // COUNT
    for row in range(len(table)):
        node, kind, path = nodes[row], kinds[row], kinds[row] % len(by_column)
        for piece in range(pieces):
            turned = _times(load(x, node * pieces + piece), load(turns, kind * pieces + piece))
            store(table, row * pieces + piece, turned)
        even = odd = filled(0)
        for k in range(0, width, 2):
            even = even + filled(table[row, np.uint64(k)]) * load(by_column, path * width + k)
            odd = odd + filled(table[row, np.uint64(k + 1)]) * load(by_column, path * width + k + 1)
        store(terms, row, even + odd)


@helper
def pass_table_back(
    nodes: Array, kinds: Array, x: Array, turns: Array, vectors: Array, table: Array,
    table_grads: Array, terms_grads: Array, x_grad: Array, turns_grad: Array, vectors_grad: Array,
) -> None:  # fmt: skip
    rows, pieces, shares = len(table), x.shape[1] // COUNT, np.empty(COUNT, np.float32)
    for row in range(rows):
        node, kind, path = nodes[row], kinds[row], kinds[row] % len(vectors)
        total = filled(0)
        for part in range(len(terms_grads)):
            total = total + load(terms_grads, part * rows + row)
        store(shares, 0, total)
        for piece in range(pieces):
            grad, own = filled(0), load(table, row * pieces + piece)
            for part in range(len(table_grads)):
                grad = grad + load(table_grads, (part * rows + row) * pieces + piece)
            for head in range(COUNT):
                at = (path * COUNT + head) * pieces + piece
                grad = multiply_add(filled(shares[head]), load(vectors, at), grad)
                add_at(vectors_grad, at * COUNT, filled(shares[head]) * own)
            in_x, in_turns = node * pieces + piece, kind * pieces + piece
            add_at(x_grad, in_x * COUNT, _times_conjugate(grad, load(turns, in_turns)))
            add_at(turns_grad, in_turns * COUNT, _times_conjugate(grad, load(x, in_x)))


@_inline
def _score(members: Array, first: int, length: int, terms: Array) -> Any:
    total = filled(0)
    for at in range(first, first + length):
        total = total + load(terms, members[np.uint64(at)])
    return total * filled(1 / length)


@_inline
def _sums(members: Array, first: int, length: int, left: int, table: Array, piece: int) -> Any:
    """Eight columns of the sums of the next four instances' rows. The target has `left` more instances."""
    pieces = table.shape[1] // COUNT
    i1, i2, i3 = min(1, left - 1) * length, min(2, left - 1) * length, min(3, left - 1) * length
    e0 = e1 = e2 = e3 = filled(0)
    for at in range(first, first + length):
        e0 = e0 + load(table, members[np.uint64(at)] * pieces + piece)
        e1 = e1 + load(table, members[np.uint64(at + i1)] * pieces + piece)
        e2 = e2 + load(table, members[np.uint64(at + i2)] * pieces + piece)
        e3 = e3 + load(table, members[np.uint64(at + i3)] * pieces + piece)
    return e0, e1, e2, e3


@_inline
def _prefetch_rows(members: Array, first: int, count: int, x: Array) -> None:
    for at in range(first, min(first + count, len(members))):
        for k in range(0, x.shape[1], 16):
            prefetch(x, members[np.uint64(at)] * x.shape[1] + k)


@_inline
def _fill_kept(
    kept: Array, weights: Array, first: int, last: int, length: int, key: int, rate: float
) -> None:
    """Four instances' weights after dropout, each shared among its rows."""
    threshold, scale = int(rate * 2**32), filled(1 / (1 - rate) / length)
    for at in range(first, first + 4):
        weight = load(weights, at) * scale if at < last else filled(0)
        store(kept, at - first, masks.kept(at * COUNT, key, threshold, weight))


@helper
def _forward_rows(
    begin: int, end: int, starts: Array, firsts: Array, lengths: Array, members: Array,
    table: Array, terms: Array, slope: float, key: int, rate: float, weights: Array, out: Array,
) -> None:  # fmt: skip
    pieces, kept = table.shape[1] // COUNT, np.empty(4 * COUNT, np.float32)
    for row in range(begin, end):
        first, last, length = np.int64(starts[row]), np.int64(starts[row + 1]), lengths[row]
        base, largest, total = firsts[row] - first * length, filled(-np.inf), filled(0)
        for instance in range(first, last):
            score = _score(members, base + instance * length, length, terms)
            score = if_greater(score, filled(0), score, score * filled(slope))
            largest = if_greater(score, largest, score, largest)
            store(weights, instance, score)
        for instance in range(first, last):
            power = exp(load(weights, instance) - largest)
            total = total + power
            store(weights, instance, power)
        for instance in range(first, last):
            store(weights, instance, load(weights, instance) / total)
        for at in range(COUNT * pieces):
            store(out, row * COUNT * pieces + at, filled(0))
        for group in range(first, last, 4):
            _fill_kept(kept, weights, group, last, length, key, rate)
            start, left = base + group * length, last - group
            _prefetch_rows(members, start + min(4, left) * length, 4 * length, table)
            for piece in range(pieces):
                e0, e1, e2, e3 = _sums(members, start, length, left, table, piece)
                for head in range(COUNT):
                    at = (row * COUNT + head) * pieces + piece
                    total = multiply_add(filled(kept[head]), e0, load(out, at))
                    total = multiply_add(filled(kept[COUNT + head]), e1, total)
                    total = multiply_add(filled(kept[2 * COUNT + head]), e2, total)
                    store(out, at, multiply_add(filled(kept[3 * COUNT + head]), e3, total))


@_inline
def _add_to_rows(members: Array, first: int, length: int, x: Array, piece: int, values: Any) -> None:
    for at in range(first, first + length):
        add_at(x, members[np.uint64(at)] * x.shape[1] + piece * COUNT, values)


@helper
def _backward_rows(
    begin: int, end: int, starts: Array, firsts: Array, lengths: Array, members: Array,
    table: Array, terms: Array, slope: float, key: int, rate: float, weights: Array,
    grad: Array, products: Array, table_grad: Array, terms_grad: Array,
) -> None:  # fmt: skip
    width, pieces = table.shape[1], table.shape[1] // COUNT
    kept, sums = np.empty(4 * COUNT, np.float32), np.empty((4, width), np.float32)
    by_column = np.empty((width, COUNT), np.float32)
    for row in range(begin, end):
        first, last, length = np.int64(starts[row]), np.int64(starts[row + 1]), lengths[row]
        base, mean = firsts[row] - first * length, filled(0)
        for k in range(width):
            for head in range(COUNT):
                by_column[k, head] = grad[row, head, k]
        for group in range(first, last, 4):
            _fill_kept(kept, weights, group, last, length, key, rate)
            start, left = base + group * length, last - group
            _prefetch_rows(members, start + min(4, left) * length, 4 * length, table)
            _prefetch_rows(members, start + min(4, left) * length, 4 * length, table_grad)
            for piece in range(pieces):
                e0, e1, e2, e3 = _sums(members, start, length, left, table, piece)
                store(sums, piece, e0)
                store(sums, pieces + piece, e1)
                store(sums, 2 * pieces + piece, e2)
                store(sums, 3 * pieces + piece, e3)
                for at in range(min(4, left)):
                    total = filled(0)
                    for head in range(COUNT):
                        incoming = load(grad, (row * COUNT + head) * pieces + piece)
                        total = multiply_add(filled(kept[np.uint64(at * COUNT + head)]), incoming, total)
                    _add_to_rows(members, start + at * length, length, table_grad, piece, total)
            a0 = a1 = a2 = a3 = filled(0)
            for k in range(width):
                incoming = load(by_column, k)
                a0, a1 = a0 + filled(sums[0, k]) * incoming, a1 + filled(sums[1, k]) * incoming
                a2, a3 = a2 + filled(sums[2, k]) * incoming, a3 + filled(sums[3, k]) * incoming
            for at, along in enumerate((a0, a1, a2, a3)):
                if at < left:
                    store(products, group + at, along * load(kept, at))
                    mean = mean + along * load(kept, at)
        for instance in range(first, last):
            score = _score(members, base + instance * length, length, terms)
            slopes = if_greater(score, filled(0), filled(1 / length), filled(slope / length))
            score_grad = (load(products, instance) - load(weights, instance) * mean) * slopes
            _add_to_rows(members, base + instance * length, length, terms_grad, 0, score_grad)


@kernel
def forward(
    parts: Array, starts: Array, firsts: Array, lengths: Array, members: Array,
    slope: float, key: int, rate: float, table: Array, terms: Array, weights: Array, out: Array,
) -> None:  # fmt: skip
    """`weights` receives the softmax, before its dropout."""
    for part in prange(len(parts) - 1):
        _forward_rows(
            parts[part], parts[part + 1], starts, firsts, lengths, members,
            table, terms, slope, key, rate, weights, out,
        )  # fmt: skip


@kernel
def backward(
    parts: Array, starts: Array, firsts: Array, lengths: Array, members: Array,
    slope: float, key: int, rate: float, table: Array, terms: Array, weights: Array,
    grad: Array, products: Array, table_grads: Array, terms_grads: Array,
) -> None:  # fmt: skip
    """Each part adds to its own copy of the table's gradients. `products` is room like `weights`."""
    for part in prange(len(parts) - 1):
        _backward_rows(
            parts[part], parts[part + 1], starts, firsts, lengths, members,
            table, terms, slope, key, rate, weights, grad, products, table_grads[part], terms_grads[part],
        )  # fmt: skip

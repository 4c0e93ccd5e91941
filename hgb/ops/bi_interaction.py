"""A layer on the sum and the product of two rows."""

from typing import Any

import numpy as np
from numba import prange
from torch import Tensor
from torch.autograd import Function
from torch.autograd.function import once_differentiable
from torch.nn import functional

from hgb import ops
from hgb.core.graph import Array
from hgb.ops import fusing, lanes
from hgb.ops.kernels import helper, kernel
from hgb.ops.launching import launch


def bi_interaction(x: Tensor, y: Tensor, weights: Tensor, biases: Tensor, slope: float) -> Tensor:
    """LeakyReLU((x + y) W0 + b0) + LeakyReLU((x * y) W1 + b1), from `[2, in, out]` and `[2, out]`."""
    if fusing.suits(x, *weights.shape[1:]):
        return _BiInteraction.apply(x, y, weights, biases, slope)
    added = ops.matmul(x + y, weights[0]).add_(biases[0])
    multiplied = ops.matmul(x * y, weights[1]).add_(biases[1])
    return functional.leaky_relu_(added, slope) + functional.leaky_relu_(multiplied, slope)


class _BiInteraction(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor, weights: Tensor, biases: Tensor, slope: float) -> Tensor:
        ctx.parts, ctx.slope, width = fusing.thread_parts(len(x)), slope, biases.shape[1]
        terms, out = x.new_empty(2, ctx.parts[-1], width), x.new_empty(len(x), width)
        launch(_forward, ctx.parts, x, y, weights, biases, slope, terms, out)
        ctx.save_for_backward(x, y, weights, terms)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, y, weights, terms), threads = ctx.saved_tensors, len(ctx.parts) - 1
        of_rows = x.new_empty(x.shape), x.new_empty(x.shape)
        of_layer = x.new_zeros(threads, *weights.shape), x.new_zeros(threads, 2, grad.shape[1])
        launch(_backward, ctx.parts, x, y, weights.mT, ctx.slope, terms, grad, *of_rows, *of_layer)
        return *of_rows, *(each.sum(0) for each in of_layer), None


@helper
def _mix(x: Array, y: Array, out: Array) -> None:
    """A tile's sums and products. A short tile leaves the other rows as they were."""
    second = out.size // (2 * lanes.COUNT)
    for at in range(x.size // lanes.COUNT):
        lanes.store(out, at, lanes.load(x, at) + lanes.load(y, at))
        lanes.store(out, second + at, lanes.load(x, at) * lanes.load(y, at))


@helper
def _forward_rows(
    begin: int, end: int, x: Array, y: Array, weights: Array, biases: Array,
    slope: float, terms: Array, out: Array,
) -> None:  # fmt: skip
    mixed, groups = np.zeros((2, fusing.ROWS, x.shape[1]), np.float32), out.shape[1] // lanes.COUNT
    zero, leak, second = lanes.filled(0), lanes.filled(slope), terms.shape[1] * groups
    for first in range(begin, end, fusing.ROWS):
        last = min(first + fusing.ROWS, len(x))
        _mix(x[first:last], y[first:last], mixed)
        for side in range(2):
            own = terms[side, first : first + fusing.ROWS]
            for row in range(fusing.ROWS):
                for k in range(groups):
                    lanes.store(own, row * groups + k, lanes.load(biases, side * groups + k))
            fusing.add_product(mixed[side], weights[side], own)
        for at in range(first * groups, last * groups):
            a, b = lanes.load(terms, at), lanes.load(terms, second + at)
            lanes.store(
                out, at, lanes.if_greater(a, zero, a, a * leak) + lanes.if_greater(b, zero, b, b * leak)
            )


@kernel
def _forward(
    parts: Array, x: Array, y: Array, weights: Array, biases: Array, slope: float, terms: Array, out: Array
) -> None:
    for part in prange(len(parts) - 1):
        _forward_rows(parts[part], parts[part + 1], x, y, weights, biases, slope, terms, out)


@helper
def _backward_rows(
    begin: int, end: int, x: Array, y: Array, transposed: Array, slope: float, terms: Array, grad: Array,
    x_grad: Array, y_grad: Array, weight_grad: Array, bias_grad: Array,
) -> None:  # fmt: skip
    mixed, of_term = (
        np.zeros((2, fusing.ROWS, x.shape[1]), np.float32),
        np.empty_like(terms[0, : fusing.ROWS]),
    )
    in_groups, groups = x.shape[1] // lanes.COUNT, grad.shape[1] // lanes.COUNT
    zero, leak = lanes.filled(0), lanes.filled(slope)
    for first in range(begin, end, fusing.ROWS):
        last = min(first + fusing.ROWS, len(x))
        _mix(x[first:last], y[first:last], mixed)
        fusing.clear(of_term[last - first :])
        for side in range(2):
            for row in range(last - first):
                for k in range(groups):
                    at, of_bias = (first + row) * groups + k, side * groups + k
                    term, given = lanes.load(terms, side * terms.shape[1] * groups + at), lanes.load(grad, at)
                    given = lanes.if_greater(term, zero, given, given * leak)
                    lanes.store(of_term, row * groups + k, given)
                    lanes.store(bias_grad, of_bias, lanes.load(bias_grad, of_bias) + given)
            own = mixed[side]
            fusing.add_product(own.T, of_term, weight_grad[side])
            fusing.clear(own)  # its gradient takes its place
            fusing.add_product(of_term, transposed[side], own)
        for k in range((last - first) * in_groups):
            at = first * in_groups + k
            of_sum, of_product = lanes.load(mixed, k), lanes.load(mixed, fusing.ROWS * in_groups + k)
            lanes.store(x_grad, at, of_sum + of_product * lanes.load(y, at))
            lanes.store(y_grad, at, of_sum + of_product * lanes.load(x, at))


@kernel
def _backward(
    parts: Array, x: Array, y: Array, transposed: Array, slope: float, terms: Array, grad: Array,
    x_grad: Array, y_grad: Array, weight_grads: Array, bias_grads: Array,
) -> None:  # fmt: skip
    for part in prange(len(parts) - 1):
        _backward_rows(
            parts[part], parts[part + 1], x, y, transposed, slope, terms, grad,
            x_grad, y_grad, weight_grads[part], bias_grads[part],
        )  # fmt: skip

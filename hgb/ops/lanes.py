"""Eight float32 numbers as one value in numba code.

LLVM vectorises long loops by itself, but not a loop over eight heads, nor a sum whose order is fixed.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import float32, njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

COUNT = 8
_FLOATS, _INTEGERS = (ir.VectorType(each, COUNT) for each in (ir.FloatType(), ir.IntType(32)))


class _LanesType(types.Type):
    pass


LANES = _LanesType("lanes")


@register_model(_LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        super().__init__(manager, lanes, _FLOATS)


def _address(context: Any, builder: Any, signature: Any, array: Any, index: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, array).data
    return builder.gep(builder.bitcast(data, _FLOATS.as_pointer()), [index])


def _load(_: Any, array: Any, index: Any) -> Any:
    """The `index`-th group of eight in a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, *values), align=4)

    return LANES(array, types.int64), generate


def _load_from(_: Any, array: Any, offset: Any) -> Any:
    """The eight from any position in a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        return builder.load(builder.bitcast(first, _FLOATS.as_pointer()), align=4)

    return LANES(array, types.int64), generate


def _prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to bring this position of a contiguous array into the cache."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        form = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        for_reading, all_levels, as_data = number(0), number(3), number(1)
        builder.call(
            cgutils.get_or_insert_function(builder.module, form, "llvm.prefetch.p0"),
            [builder.bitcast(address, pointer), for_reading, all_levels, as_data],
        )

    return types.void(array, types.int64), generate


def _total(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (sums,) = values
        for step in (4, 2, 1):
            partners = _INTEGERS([lane ^ step for lane in range(COUNT)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, partners))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return float32(LANES), generate


def _paired(_: Any, left: Any, right: Any) -> Any:
    """In each half, the sums of neighbours: two of `left`, and then two of `right`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        firsts = [0, 2, 8, 10, 4, 6, 12, 14]
        return builder.fadd(
            *(builder.shuffle_vector(*values, _INTEGERS([at + step for at in firsts])) for step in (0, 1))
        )

    return LANES(LANES, LANES), generate


def _store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, *values[:2]), align=4)

    return types.void(array, types.int64, LANES), generate


def _add_at(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Add to the eight from any position in a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        first = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        address = builder.bitcast(first, _FLOATS.as_pointer())
        builder.store(builder.fadd(builder.load(address, align=4), values[2]), address, align=4)

    return types.void(array, types.int64, LANES), generate


def _multiply_add(_: Any, left: Any, right: Any, term: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        form = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
        function = cgutils.get_or_insert_function(builder.module, form, f"llvm.fmuladd.v{COUNT}f32")
        return builder.call(function, values)

    return LANES(*[LANES] * 3), generate


def _filled(_: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_FLOATS(None), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _INTEGERS(None))

    return LANES(float32), generate


def _if_greater(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *values[:2]), *values[2:])

    return LANES(*[LANES] * 4), generate


def _low_bits_as_exponent(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.shl(builder.bitcast(values[0], _INTEGERS), _INTEGERS([23] * COUNT))
        return builder.bitcast(bits, _FLOATS)

    return LANES(LANES), generate


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return getattr(builder, instruction)(*values)

        return LANES(LANES, LANES), generate

    @overload(operation)
    def choose(left, right):  # type: ignore[no-untyped-def]  # numba wants the two signatures equal
        return (lambda left, right: apply(left, right)) if left == right == LANES else None


load, store, filled, if_greater = map(intrinsic, (_load, _store, _filled, _if_greater))
load_from, total, _as_exponent = map(intrinsic, (_load_from, _total, _low_bits_as_exponent))
prefetch, paired, add_at, multiply_add = map(intrinsic, (_prefetch, _paired, _add_at, _multiply_add))
_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@njit(inline="always")
def exp(x: Any) -> Any:
    """For x <= 0, to float32's precision. Below -60 it gives exp(-60), since denormal numbers are slow."""
    x = if_greater(filled(-60), x, filled(-60), x)
    # Adding 1.5 * 2^23 rounds to an integer n, and 127 is the exponent's bias.
    rounded = x * filled(1.4426950408889634) + filled(1.5 * 2**23 + 127)
    n = rounded - filled(1.5 * 2**23 + 127)
    r = x - n * filled(355 / 512) - n * filled(0.6931471805599453 - 355 / 512)  # x - n ln 2, in two parts
    series = filled(1 / 24) + r * (filled(1 / 120) + r * filled(1 / 720))
    series = filled(1) + r * (filled(1) + r * (filled(1 / 2) + r * (filled(1 / 6) + r * series)))
    return series * _as_exponent(rounded)

"""A whole row of float32 numbers as one value in numba code, which stays in registers through a loop.

The width is part of the type. It comes from `like`, a tuple with an entry for every eight numbers, so a
kernel is compiled once for each width. It must be one of `WIDTHS`.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from hgb.ops.lanes import COUNT

WIDTHS = (16, 32, 64, 128)
_WORD = ir.IntType(32)


class _Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"vector{width}")


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.FloatType(), vector.width))


def like(width: int) -> tuple[int, ...]:
    """The argument that tells a kernel this width."""
    return (0,) * (width // COUNT)


def _address(context: Any, builder: Any, array_type: Any, array: Any, row: Any, width: int) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    row_type = ir.VectorType(context.get_data_type(array_type.dtype), width)
    return builder.gep(builder.bitcast(data, row_type.as_pointer()), [row])


def _picked(builder: Any, value: Any, places: Any) -> Any:
    return builder.shuffle_vector(value, value, ir.VectorType(_WORD, len(places))(list(places)))


@intrinsic
def zeros(_: Any, like: Any) -> Any:
    vector = _Vector(COUNT * len(like))
    return vector(like), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def load(_: Any, array: Any, row: Any, like: Any) -> Any:
    """A row of a contiguous array."""
    width = COUNT * len(like)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, values[0], values[1], width), align=4)

    return _Vector(width)(array, types.int64, like), generate


@intrinsic
def store(_: Any, array: Any, row: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(
            values[2], _address(context, builder, array, values[0], values[1], vector.width), align=4
        )

    return types.void(array, types.int64, vector), generate


@intrinsic
def masked(_: Any, vector: Any, flags: Any, row: Any) -> Any:
    """Zeros where a row of int8 `flags` is 0, and the vector where it is -1."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = ir.VectorType(_WORD, vector.width)
        mask = builder.load(_address(context, builder, flags, values[1], values[2], vector.width), align=1)
        bits = builder.and_(builder.bitcast(values[0], words), builder.sext(mask, words))
        return builder.bitcast(bits, values[0].type)

    return vector(vector, flags, types.int64), generate


@intrinsic
def add_scaled(_: Any, total: Any, scale: Any, vector: Any) -> Any:
    """`total + scale * vector`"""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total, scale, term = values
        scales = _picked(
            builder, builder.insert_element(term.type(None), scale, _WORD(0)), [0] * vector.width
        )
        form = ir.FunctionType(term.type, [term.type] * 3)
        function = cgutils.get_or_insert_function(builder.module, form, f"llvm.fmuladd.v{vector.width}f32")
        return builder.call(function, [scales, term, total])

    return vector(vector, types.float32, vector), generate


@intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums, half = builder.fmul(*values), left.width
        while half := half // 2:
            sums = builder.fadd(*(_picked(builder, sums, range(at, at + half)) for at in (0, half)))
        return builder.extract_element(sums, _WORD(0))

    return types.float32(left, left), generate

"""Sixty-four float32 numbers as one value in numba code: eight `lanes` that stay in registers through a loop.

Eight sums at once are what two multiply-add units with a latency of four cycles need to stay busy.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from hgb.ops.lanes import COUNT, LANES

SIZE = COUNT * COUNT
_FLOATS = ir.VectorType(ir.FloatType(), COUNT)
_TILE = ir.ArrayType(_FLOATS, COUNT)


class _TileType(types.Type):
    pass


TILE = _TileType("tile")


@register_model(_TileType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: _TileType) -> None:
        super().__init__(manager, tile, _TILE)


def _tile_of(builder: Any, part: Callable[[int], Any]) -> Any:
    return cgutils.pack_array(builder, [part(at) for at in range(COUNT)])


def _address(context: Any, builder: Any, array_type: Any, values: Any, at: int) -> Any:
    array, offset = values[:2]
    first = builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])
    return builder.gep(builder.bitcast(first, _FLOATS.as_pointer()), [ir.IntType(64)(at)])


def _multiply_add(builder: Any, *factors_and_term: Any) -> Any:
    form = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
    function = cgutils.get_or_insert_function(builder.module, form, f"llvm.fmuladd.v{COUNT}f32")
    return builder.call(function, factors_and_term)


def _zeros(_: Any) -> Any:
    return TILE(), lambda *_: _TILE(None)


def _load(_: Any, array: Any, offset: Any) -> Any:
    """The numbers from any position in a contiguous array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _tile_of(
            builder, lambda at: builder.load(_address(context, builder, array, values, at), align=4)
        )

    return TILE(array, types.int64), generate


def _store(_: Any, array: Any, offset: Any, tile: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for at in range(COUNT):
            address = _address(context, builder, array, values, at)
            builder.store(builder.extract_value(values[2], at), address, align=4)

    return types.void(array, types.int64, TILE), generate


def _add_to(_: Any, array: Any, offset: Any, scale: Any, tile: Any) -> Any:
    """`add_scaled` in memory, which takes one register and not eight."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for at in range(COUNT):
            address, part = (
                _address(context, builder, array, values, at),
                builder.extract_value(values[3], at),
            )
            builder.store(
                _multiply_add(builder, values[2], part, builder.load(address, align=4)), address, align=4
            )

    return types.void(array, types.int64, LANES, TILE), generate


def _add_scaled(_: Any, total: Any, scale: Any, tile: Any) -> Any:
    """`total + scale * tile`, with the same lanes of `scale` for each of the eight."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total, scale, tile = values
        part = builder.extract_value
        return _tile_of(builder, lambda at: _multiply_add(builder, scale, part(tile, at), part(total, at)))

    return TILE(TILE, LANES, TILE), generate


def _dot(_: Any, left: Any, right: Any) -> Any:
    """The sum of the eight products, lane by lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = [[builder.extract_value(each, at) for each in values] for at in range(COUNT)]
        sums = [builder.fmul(*pair) for pair in pairs[:2]]  # two chains, since each step waits for the last
        for at in range(2, COUNT):
            sums[at % 2] = _multiply_add(builder, *pairs[at], sums[at % 2])
        return builder.fadd(*sums)

    return LANES(TILE, TILE), generate


def _nonzero(_: Any, tile: Any) -> Any:
    """An int64 with a bit for each number, which is set unless the number is zero."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = ir.IntType(64)(0)
        for at in range(COUNT):
            flags = builder.fcmp_unordered("!=", builder.extract_value(values[0], at), _FLOATS(None))
            byte = builder.zext(builder.bitcast(flags, ir.IntType(COUNT)), bits.type)
            bits = builder.or_(bits, builder.shl(byte, bits.type(at * COUNT)))
        return bits

    return types.int64(TILE), generate


zeros, load, store, add_to = map(intrinsic, (_zeros, _load, _store, _add_to))
add_scaled, dot, nonzero = map(intrinsic, (_add_scaled, _dot, _nonzero))

"""Operations on vectors of eight int16 values, for fixed-point audio decoding."""

from typing import Any

from llvmlite import ir
from numba import types

from rkhs_dask.compiled.intrinsics import INT32, Vector, shuffle
from rkhs_dask.compiled.jit import cpu_features

vector = Vector(types.int16, ir.IntType(16), 8)
_WIDE = ir.VectorType(INT32, 8)


def _call(b: Any, name: str, x: Any, y: Any) -> Any:
    return b.call(b.module.declare_intrinsic(name, fnty=ir.FunctionType(x.type, [x.type, y.type])), [x, y])


def _multiply(b: Any, x: Any, y: Any) -> Any:
    """The rounded product of two fractions of 2¹⁵. LLVM does not find x86's instruction for it unaided."""
    if "+ssse3" in cpu_features():
        return _call(b, "llvm.x86.ssse3.pmul.hr.sw.128", x, y)
    rounded = b.add(b.mul(b.sext(x, _WIDE), b.sext(y, _WIDE)), _WIDE([1 << 14] * 8))
    return b.trunc(b.ashr(rounded, _WIDE([15] * 8)), x.type)


def _equal(b: Any, x: Any, y: Any) -> Any:
    same = b.bitcast(b.icmp_signed("==", x, y), ir.IntType(8))
    return b.icmp_signed("==", same, same.type(-1))


def _shift(picks: list[int]) -> Any:
    return vector.instruction(lambda b, x, y: shuffle(b, x, y, picks))


splat = vector.instruction(vector.splat)
load = vector.instruction(vector.load)
store = vector.instruction(vector.store, types.none)
lowest = vector.instruction(lambda b, x: b.extract_element(x, INT32(0)), types.int16)
equal = vector.instruction(_equal, types.boolean)
multiply = vector.instruction(_multiply)
add_wrapping = vector.instruction(lambda b, x, y: b.add(x, y))
# These two saturate: the result is held within the range of int16.
add = vector.instruction(lambda b, x, y: _call(b, "llvm.sadd.sat.v8i16", x, y))
subtract = vector.instruction(lambda b, x, y: _call(b, "llvm.ssub.sat.v8i16", x, y))
# The first vector moves by some lanes, and the lowest lanes of the second fill the gap.
down_1, down_2, down_4 = (_shift(list(range(step, 8 + step))) for step in (1, 2, 4))
up_1 = _shift([8, *range(7)])

"""Operations on vectors of `LANES` float32 values.

numba's own vectoriser cannot keep a block of a matrix product in registers, and that is what it
takes to fuse the kernel's power and sum into the product.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable
from numpy.polynomial import Chebyshev, Polynomial

from rkhs_dask.compiled.intrinsics import INT32, Vector, host_features, shuffle

# Two registers' worth, so that ROWS vectors are the twelve independent sums that keep both
# multiply-add units busy.
LANES = 32 if "+avx512f" in host_features() else 16
ROWS = 6

_FUSE = ("contract",)
_OPERATORS = {operator.add: "fadd", operator.sub: "fsub", operator.mul: "fmul", operator.truediv: "fdiv"}


def float_vector(lanes: int) -> Vector:
    """Define a type of so many float32 values, with the four arithmetic operators."""
    kind = Vector(types.float32, ir.FloatType(), lanes)

    def define(function: Callable[..., Any], opcode: str) -> None:
        type_callable(function)(lambda _: lambda x, y: kind if x == y == kind else None)
        lower_builtin(function, kind, kind)(lambda _, b, __, pair: getattr(b, opcode)(*pair, flags=_FUSE))

    for function, opcode in _OPERATORS.items():
        define(function, opcode)
    return kind


vector = float_vector(LANES)
_FLOATS, _INTS = vector.llvm, ir.VectorType(INT32, LANES)


def _constant(value: float, kind: Any = _FLOATS) -> Any:
    return ir.Constant(kind, [value] * LANES)


def _multiply_add(b: Any, x: Any, y: Any, z: Any) -> Any:
    return b.fadd(b.fmul(x, y, flags=_FUSE), z, flags=_FUSE)


def _where_greater(b: Any, x: Any, y: Any, then: Any, otherwise: Any) -> Any:
    return b.select(b.fcmp_ordered(">", x, y), then, otherwise)


def _maximum(b: Any, x: Any, y: Any) -> Any:
    return _where_greater(b, x, y, x, y)


def _tally(b: Any, counts: Any, x: Any, y: Any) -> Any:
    """`counts` plus the sign of x − y. Its lanes hold integers, which `counted` turns into floats."""
    above, below = (b.sext(b.fcmp_ordered(order, x, y), _INTS) for order in "><")
    return b.bitcast(b.add(b.bitcast(counts, _INTS), b.sub(below, above)), _FLOATS)


def _exp2(b: Any, x: Any) -> Any:
    """2**x to a relative 2e-7 for x below 127. It levels out at 2**-100, clear of slow denormals."""
    x = _maximum(b, x, _constant(-100.0))
    rounder = _constant(1.5 * 2**23)  # adding it leaves round(x) in the low bits
    whole = b.fadd(x, rounder)
    rest = b.fsub(x, b.fsub(whole, rounder))
    fit = Chebyshev.interpolate(np.exp2, 5, domain=[-0.5, 0.5]).convert(kind=Polynomial)
    series, *lower = map(_constant, fit.coef[::-1].tolist())
    for coefficient in lower:
        series = _multiply_add(b, series, rest, coefficient)
    exponent = b.shl(b.bitcast(whole, _INTS), _constant(23, _INTS))
    return b.bitcast(b.add(b.bitcast(series, _INTS), exponent), _FLOATS)


def _products(
    b: Any, rows: Any, first: Any, last: Any, width: Any, panels: Any, panel: Any, step: Any = None
) -> Any:
    """ROWS vectors: rows `first`, `first + 1`, … (never past `last`) times one panel of `pack`.

    Rows start `step` values apart, if that is given, and so may overlap.
    """
    count = width.type
    starts = []
    for row in range(ROWS):
        index = b.add(first, count(row))
        starts.append(
            b.gep(rows, [b.mul(b.select(b.icmp_signed("<", index, last), index, last), step or width)])
        )
    weights = b.gep(panels, [b.mul(b.mul(panel, b.add(width, count(1))), count(LANES))])
    bias = vector.load(b, weights, b.mul(width, count(LANES)))
    sums = [cgutils.alloca_once_value(b, bias) for _ in starts]
    with cgutils.for_range(b, width) as loop:
        column = vector.load(b, weights, b.mul(loop.index, count(LANES)))
        for start, total in zip(starts, sums, strict=True):
            value = vector.splat(b, b.load(b.gep(start, [loop.index])))
            b.store(_multiply_add(b, value, column, b.load(total)), total)
    return cgutils.pack_array(b, [b.load(total) for total in sums])


def _folded(combine: Callable[[Any, Any, Any], Any]) -> Any:
    """Reduce a vector to one value by combining it with itself, rotated by halves."""

    def emit(b: Any, x: Any) -> Any:
        for level in range(LANES.bit_length() - 2, -1, -1):
            x = combine(b, x, shuffle(b, x, x, [lane ^ (1 << level) for lane in range(LANES)]))
        return b.extract_element(x, INT32(0))

    return vector.instruction(emit, types.float32)


def _builtin(name: str) -> Any:
    """One of LLVM's functions of a single vector."""
    kind = ir.FunctionType(_FLOATS, [_FLOATS])
    return vector.instruction(
        lambda b, x: b.call(b.module.declare_intrinsic(f"llvm.{name}.v{LANES}f32", fnty=kind), [x])
    )


splat = vector.instruction(vector.splat)
load = vector.instruction(vector.load)
store = vector.instruction(vector.store, types.none)
maximum = vector.instruction(_maximum)
minimum = vector.instruction(lambda b, x, y: _where_greater(b, y, x, x, y))
absolute, rounded, square_root = map(_builtin, ("fabs", "rint", "sqrt"))
shifted = vector.instruction(lambda b, x, y: shuffle(b, x, y, list(range(LANES - 1, 2 * LANES - 1))))
"""The last lane of the first vector, and then all but the last of the second."""
where_greater = vector.instruction(_where_greater)
tally = vector.instruction(_tally)
counted = vector.instruction(lambda b, counts: b.sitofp(b.bitcast(counts, _INTS), _FLOATS))
exp2 = vector.instruction(_exp2)
products = vector.instruction(_products, types.UniTuple(vector, ROWS))
lane_sum = _folded(lambda b, x, y: b.fadd(x, y))
lane_max = _folded(_maximum)

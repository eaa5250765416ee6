"""SIMD vectors as numba types, and the means to define operations on them in LLVM's terms.

LLVM lowers the vectors to whatever the processor has (AVX-512, AVX2, NEON). Nothing checks bounds.
Arrays must be C-contiguous, and an index counts elements of the flattened array.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

INT32 = ir.IntType(32)


def host_features() -> str:
    """Return this processor's features, such as `+avx2,-avx512f`. LLVM finds none on some ARM systems."""
    try:
        return str(binding.get_host_cpu_features().flatten())
    except RuntimeError:
        return ""


class Vector(types.Type):
    """The numba type of `lanes` values of `dtype`, which LLVM calls `element`. Its methods emit code."""

    def __init__(self, dtype: Any, element: Any, lanes: int) -> None:
        super().__init__(name=f"{dtype}x{lanes}")
        self.dtype, self.llvm = dtype, ir.VectorType(element, lanes)

    def load(self, b: Any, data: Any, index: Any) -> Any:
        """Read a vector from an array, starting at `index`."""
        return b.load(self._address(b, data, index), align=self.dtype.bitwidth // 8)

    def store(self, b: Any, data: Any, index: Any, value: Any) -> None:
        """Write a vector to an array, starting at `index`."""
        b.store(value, self._address(b, data, index), align=self.dtype.bitwidth // 8)

    def splat(self, b: Any, value: Any) -> Any:
        """Fill a vector with one number, narrowed to the element type."""
        narrow = b.trunc if isinstance(value.type, ir.IntType) else b.fptrunc
        first = b.insert_element(self.llvm(None), narrow(value, self.llvm.element), INT32(0))
        return shuffle(b, first, first, [0] * self.llvm.count)

    def instruction(self, emit: Callable[..., Any], returns: Any = None) -> Any:
        """Turn `emit(builder, *values)` into a function for compiled code. By default it returns a vector.

        Arrays reach `emit` as pointers to their first element.
        """

        def typer(_: Any, *given: Any) -> Any:
            arrays = [kind for kind in given if isinstance(kind, types.Array)]
            if any(kind.layout != "C" or kind.dtype != self.dtype for kind in arrays):
                return None

            def lower(context: Any, builder: Any, _: Any, packed: Any) -> Any:
                values = [
                    context.make_array(kind)(context, builder, value).data if kind in arrays else value
                    for kind, value in zip(given, cgutils.unpack_tuple(builder, packed[0]), strict=True)
                ]
                result = emit(builder, *values)
                return context.get_dummy_value() if result is None else result

            return (self if returns is None else returns)(types.StarArgTuple.from_types(given)), lower

        return intrinsic(typer)

    def _address(self, b: Any, data: Any, index: Any) -> Any:
        return b.bitcast(b.gep(data, [index]), self.llvm.as_pointer())


register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))


def shuffle(b: Any, x: Any, y: Any, picks: list[int]) -> Any:
    """Emit a vector of the given lanes of `x` and `y`, laid end to end."""
    return b.shuffle_vector(x, y, ir.VectorType(INT32, len(picks))(picks))

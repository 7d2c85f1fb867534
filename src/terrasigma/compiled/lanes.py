"""A SIMD register as a value inside kernels.

Numba vectorises simple loops, but will not keep a sum in registers across gathered rows or a
matrix product. These few operations do, and LLVM lowers them for whatever processor it finds.
Offsets count elements from the start of a C-contiguous array and are not checked.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, models, overload, register_model

_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
HAS_WIDE_REGISTERS = "+avx512f" in _FEATURES
"""Whether one register holds `FLOAT_LANES` floats. Elsewhere LLVM spreads them over several."""
FLOAT_LANES = 16
INTEGER_LANES = 4
ROWS_AHEAD = 1024
"""How far to prefetch in a table of voxels, whose neighbours mostly lie within as many rows."""


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = {types.float32: FLOAT_LANES, types.int64: INTEGER_LANES}[dtype]
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


_FLOATS = Lanes(types.float32)


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    if array_type.layout != "C":
        raise TypeError("lanes need a C-contiguous array")
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(Lanes(array_type.dtype))
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def _call(builder: Any, name: str, result: Any, arguments: Any, **flags: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(
        builder.module, signature, f"{name}.v{FLOAT_LANES}f32"
    )
    return builder.call(function, arguments, **flags)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=4)

    return Lanes(array.dtype)(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=4)

    return types.void(array, types.intp, Lanes(array.dtype)), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start fetching an element's cache line. An offset past the end does no harm."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        address, word = _address(context, builder, array, *arguments), ir.IntType(32)
        address = builder.bitcast(address, ir.IntType(8).as_pointer())
        signature = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        for_reading, to_second_level, is_data = word(0), word(2), word(1)
        builder.call(function, [address, for_reading, to_second_level, is_data])

    return types.void(array, types.intp), emit


@intrinsic
def repeat(_: Any, value: Any) -> Any:
    """One float in every lane."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        empty = ir.Constant(context.get_value_type(_FLOATS), None)
        first = builder.insert_element(empty, arguments[0], ir.IntType(32)(0))
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), FLOAT_LANES), None)
        return builder.shuffle_vector(first, empty, zeros)

    return _FLOATS(types.float32), emit


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return _call(builder, "llvm.fmuladd", arguments[0].type, arguments)

    return _FLOATS(_FLOATS, _FLOATS, _FLOATS), emit


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return _FLOATS(_FLOATS, _FLOATS), emit


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum of all lanes."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        start = ir.FloatType()(0)
        name = "llvm.vector.reduce.fadd"
        return _call(builder, name, start.type, [start, *arguments], fastmath=("reassoc",))

    return types.float32(_FLOATS), emit


def _define(python_operator: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        name = f"f{instruction}" if a == _FLOATS else instruction
        return a(a, a), lambda _, builder, __, arguments: getattr(builder, name)(*arguments)

    @overload(python_operator)
    def on_lanes(a: Any, b: Any) -> Any:
        def run(a: Any, b: Any) -> Any:
            return apply(a, b)

        return run if isinstance(a, Lanes) else None


_define(operator.add, "add")
_define(operator.sub, "sub")
_define(operator.mul, "mul")
_define(operator.truediv, "div")

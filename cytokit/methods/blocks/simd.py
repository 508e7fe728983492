"""A vector of 16 float32 lanes for use inside kernels.

numba's own vectoriser keeps running sums in memory and gives up on an argmin. With this type they stay
in registers; LLVM maps the lanes onto whatever the processor has, from NEON to AVX-512.
Vectors take ``+ - * /``.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANES = 16

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INDICES = ir.VectorType(ir.IntType(32), LANES)


class _Vector(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


_vector = _Vector()
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def aligned(size: int) -> np.ndarray:
    """Make an empty float32 array that starts on a cache line: a vector across two loads half as fast."""
    memory = np.empty(size + LANES, np.float32)
    return memory[-memory.ctypes.data // memory.itemsize % LANES :][:size]


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), _FLOATS.as_pointer())


def _is_flat_floats(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """Read lanes from a C-ordered float32 array, at a flat offset. Bounds are not checked."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=4)

    return (_vector(array, types.intp), emit) if _is_flat_floats(array) else None


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write lanes to a C-ordered float32 array, at a flat offset. Bounds are not checked."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=4)

    return (types.void(array, types.intp, _vector), emit) if _is_flat_floats(array) else None


@intrinsic
def prefetch(typing: Any, array: Any, row: Any) -> Any:
    """Start fetching a row of a C-ordered array, or its first 32 values, to be used soon."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        matrix = context.make_array(array)(context, builder, args[0])
        start = builder.mul(args[1], builder.extract_value(matrix.shape, 1)) if array.ndim == 2 else args[1]
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in (*range(0, 32, 512 // array.dtype.bitwidth), 31) if array.ndim == 2 else [0]:
            address = builder.gep(matrix.data, [builder.add(start, start.type(offset))])
            for_reading_data = map(cgutils.int32_t, (0, 3, 1))
            builder.call(fetch, [builder.bitcast(address, cgutils.voidptr_t), *for_reading_data])

    return (types.void(array, types.intp), emit) if array.layout == "C" else None


@intrinsic
def splat(typing: Any, value: Any) -> Any:
    """Put one number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_FLOATS(None), args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _INDICES(None))

    return _vector(types.float32), emit


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """Give 0, 1, 2, ... across the lanes."""
    return _vector(), lambda *_: _FLOATS([float(lane) for lane in range(LANES)])


@intrinsic
def where_less(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, choose ``then`` where ``left < right``, else ``otherwise``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *args[:2]), *args[2:])

    return _vector(_vector, _vector, _vector, _vector), emit


@intrinsic
def lowest(typing: Any, vector: Any) -> Any:
    """Find the smallest lane. No lane may be NaN."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [_FLOATS])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fmin.v{LANES}f32")
        return builder.call(reduce, args, fastmath=("nnan", "nsz"))

    return types.float32(_vector), emit


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            # "contract" lets a product and a sum fuse into one instruction.
            return getattr(builder, instruction)(*args, flags=("contract",))

        return _vector(_vector, _vector), emit

    @overload(operation)
    def for_vectors(left, right):  # type: ignore[no-untyped-def]  # numba compares the two signatures
        return (lambda left, right: apply(left, right)) if left == right == _vector else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")

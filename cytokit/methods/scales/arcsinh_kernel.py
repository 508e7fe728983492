"""float32 arcsinh in one pass over memory, in a form that the compiler vectorises on any processor."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from cytokit.methods.blocks.jit import inline, kernel

_F = np.float32
#: ``(arcsinh(x) / x - 1) / x**2`` as a polynomial in ``x**2``, fitted below 0.5, where the logarithm cancels.
_NEAR_ZERO = tuple(map(_F, (-0.16666657, 0.07499106, -0.04443510, 0.02839628, -0.01359412)))
#: ``log((1 + z) / (1 - z)) / z`` as a series in ``z**2``.
_LOG = tuple(_F(2 / n) for n in (1, 3, 5, 7, 9))
_ROOT_HALF = int(_F(0.5**0.5).view(np.int32))


@kernel
def scale_rows(values: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    """Write ``arcsinh(value * factor)`` to ``out``. ``factors`` repeats; 0 keeps the value."""
    for start in range(0, len(values), len(factors)):
        for step in range(min(len(factors), len(values) - start)):
            at = np.uint64(start + step)  # unsigned, which spares the check for a negative index
            value, factor = values[at], factors[step]
            result = _arcsinh(value * factor)
            out[at] = result if factor else value


@inline
def _arcsinh(x: Any) -> Any:
    size = abs(x)
    square = size * size
    # From 4096 on, the root equals the size, and the square could overflow.
    large = size > _F(4096)
    root = np.sqrt(square + _F(1))
    bits = _as_bits(size if large else size + root)
    octave = np.int32(bits - _ROOT_HALF) >> 23
    rest = _as_float(np.int32(bits - (octave << 23)))
    z = (rest - _F(1)) / (rest + _F(1))
    far = _F(np.int32(octave + large)) * _F(0.6931471805599453) + z * _polynomial(_LOG, z * z)
    near = size + size * square * _polynomial(_NEAR_ZERO, square)
    result = np.copysign(near if size < _F(0.5) else far, x)
    return result if size < _F(np.inf) else x


@inline
def _polynomial(terms: Any, x: Any) -> Any:
    return terms[0] + x * (terms[1] + x * (terms[2] + x * (terms[3] + x * terms[4])))


def _reinterpret(source: Any, target: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(target))

    return intrinsic(lambda typing, value: (target(source), emit))


_as_bits = _reinterpret(types.float32, types.int32)
_as_float = _reinterpret(types.int32, types.float32)

"""Quick float32 evaluation of a scale that has no closed form.

A float's exponent and leading bits number the piece of the curve that it falls in, and its other bits say
where in the piece. So a value costs one look-up and one cubic, with no logarithm and no search.
"""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Protocol

import numpy as np

from cytokit.methods.blocks.jit import frozen, kernel
from cytokit.methods.scales.base import BlockFunction

#: The bits of a float32 within a piece. That leaves 16 pieces an octave, and an error near 1e-8.
_INNER_BITS = 19
_N_PIECES = 255 << (23 - _INNER_BITS)  # every finite magnitude


class OddCurve(Hashable, Protocol):
    """The scale ``zero + sign(x) * distance(|x|)``, held within ``limits``. Equal curves share a table."""

    @property
    def zero(self) -> float: ...
    @property
    def limits(self) -> tuple[float, float]: ...
    def distance(self, intensity: np.ndarray, /) -> np.ndarray: ...
    def slope(self, distance: np.ndarray, /) -> np.ndarray:
        """Give the intensity that a unit of distance stands for."""


def interpolator(curves: Sequence[OddCurve | None]) -> BlockFunction:
    """Prepare to apply a curve to each column of float32 blocks; ``None`` leaves a column as it is."""
    distinct = list(dict.fromkeys(filter(None, curves)))
    pieces = frozen([_cubics(curve) for curve in distinct]).reshape(-1, _N_PIECES, 4)
    which = frozen([distinct.index(curve) if curve else -1 for curve in curves], np.int64)
    places = frozen([(curve.zero, *curve.limits) if curve else (0, 0, 0) for curve in curves])

    def apply(block: np.ndarray, out: np.ndarray) -> None:
        values = frozen(block)
        _evaluate(values, values.view(np.uint32), pieces, which, places, out)

    return apply


@lru_cache(maxsize=64)
def _cubics(curve: OddCurve) -> np.ndarray:
    """Fit each piece's cubic to the values and slopes at its ends."""
    edges = (np.arange(_N_PIECES + 1, dtype=np.uint32) << _INNER_BITS).view(np.float32).astype(np.float64)
    edges[-1] = 2.0**128
    values = curve.distance(edges)
    slopes, widths, rises = 1 / curve.slope(values), np.diff(edges), np.diff(values)
    first, last = slopes[:-1] * widths, slopes[1:] * widths
    cubics = np.column_stack([values[:-1], first, 3 * rises - 2 * first - last, first + last - 2 * rises])
    return np.where(np.abs(cubics) < 1e-20, 0, cubics)  # subnormal products are slow


@kernel
def _evaluate(
    values: np.ndarray,
    bits: np.ndarray,
    pieces: np.ndarray,
    which: np.ndarray,
    places: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            value, curve = values[row, column], which[column]
            piece = np.uint32((bits[row, column] & 0x7FFFFFFF) >> _INNER_BITS)
            if curve >= 0 and value == value:
                if piece < _N_PIECES:
                    at = np.float32(bits[row, column] & (2**_INNER_BITS - 1)) * np.float32(0.5**_INNER_BITS)
                    cubic = pieces[curve, piece]
                    distance = cubic[0] + at * (cubic[1] + at * (cubic[2] + at * cubic[3]))
                    value = places[column, 0] + np.copysign(distance, value)
                value = min(max(value, places[column, 1]), places[column, 2])
            out[row, column] = value

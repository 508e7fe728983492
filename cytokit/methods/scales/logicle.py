"""The logicle scale, as Gating-ML 2.0 defines it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from cytokit._core.errors import InputError
from cytokit.methods.scales.base import BlockFunction, LayerScale, as_floats


class _Curve(NamedTuple):
    """At a distance z above ``zero``, the intensity is ``up * expm1(b * z) - down * expm1(-d * z)``."""

    zero: float
    up: float
    b: float
    down: float
    d: float
    limits: tuple[float, float] = (-np.inf, np.inf)

    def intensity(self, z: np.ndarray) -> np.ndarray:
        return self.up * np.expm1(self.b * z) - self.down * np.expm1(-self.d * z)

    def slope(self, z: np.ndarray) -> np.ndarray:
        return self.up * self.b * np.exp(self.b * z) + self.down * self.d * np.exp(-self.d * z)

    def distance(self, intensity: np.ndarray) -> np.ndarray:
        """Solve for z by Newton's method. The curve is convex, so from above it cannot overshoot."""
        with np.errstate(invalid="ignore", over="ignore"):
            linear = intensity / (self.up * self.b + self.down * self.d)
            z = np.minimum(linear, np.log1p(intensity / self.up) / self.b)
            for _ in range(100):
                up, down = self.up * np.expm1(self.b * z), self.down * np.expm1(-self.d * z)
                step = (up - down - intensity) / (self.b * (up + self.up) + self.d * (down + self.down))
                z = z - step
                if not (np.abs(step) > 1e-9).any():  # the error is about the square of the last step
                    break
        return np.where(np.isinf(intensity), np.inf, z)


@dataclass(frozen=True)
class Logicle(LayerScale):
    """The logicle scale, on which ``t`` is at 1.

    It spans ``m`` decades, of which ``w`` are nearly linear on each side of zero, and ``a`` more below zero.
    float64 is solved to full precision; float32 is interpolated to within its own rounding.
    """

    name = "logicle"
    citation = (
        "Parks, Roederer and Moore (2006), Cytometry A 69:541; Moore and Parks (2012), Cytometry A 81:273"
    )

    t: float = 262144.0
    w: float = 0.5
    m: float = 4.5
    a: float = 0.0

    def __post_init__(self) -> None:
        t, w, m, a = self.t, self.w, self.m, self.a
        if not (0 < t < np.inf and 0 < m < 30 and 0 <= w <= m / 2 and -w <= a <= m - 2 * w + 1e-12):
            raise InputError(f"{self} needs t > 0, 0 < m < 30, 0 <= w <= m / 2 and -w <= a <= m - 2 * w.")

    @classmethod
    def estimate(cls, values: np.ndarray, *, t: float = 262144.0, m: float = 4.5, a: float = 0.0) -> Self:
        """Set ``w`` by Parks's rule: the scale starts at the fifth percentile of the negative values."""
        negative = values[(values < 0) & np.isfinite(values)]
        w = (m - np.log10(t / -np.quantile(negative, 0.05))) / 2 if len(negative) else 0
        return cls(t, float(np.clip(w, max(0, -a), (m - max(0, a)) / 2)), m, a)

    def forward(self, values: ArrayLike) -> np.ndarray:
        array = as_floats(values)
        if array.dtype == np.float64:
            return self._curve.zero + np.copysign(self._curve.distance(np.abs(array)), array)
        return self._forward_float32(array)

    def inverse(self, values: ArrayLike) -> np.ndarray:
        array = as_floats(values)
        z = array.astype(np.float64) - self._curve.zero
        return np.copysign(self._curve.intensity(np.abs(z)), z).astype(array.dtype)

    @classmethod
    def for_columns(cls, scales: Sequence[Self | None]) -> BlockFunction:
        from cytokit.methods.scales.spline import interpolator

        curves = {scale: scale._curve for scale in set(scales) if scale}
        return interpolator([curves[scale] if scale else None for scale in scales])

    @cached_property
    def _curve(self) -> _Curve:
        decades = self.m + self.a
        b, width = decades * np.log(10), self.w / decades
        # The logicle condition, 2 ln(d / b) + width (b + d) = 0, solved for ln d by Newton's method.
        log_d = np.log(b)
        for _ in range(50):
            log_d -= (2 * (log_d - np.log(b)) + width * (b + np.exp(log_d))) / (2 + width * np.exp(log_d))
        d = np.exp(log_d)
        shape = _Curve((self.w + self.a) / decades, 1.0, b, (b / d) ** 2, d)
        up = float(self.t / shape.intensity(np.array(1 - shape.zero)))
        return shape._replace(up=up, down=up * shape.down)

"""The scales of Gating-ML 2.0 that only gates need. On each, ``t`` is at 1."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cytokit._core.errors import InputError
from cytokit.methods.scales.base import Scale, as_floats

LN10 = float(np.log(10))


@dataclass(frozen=True)
class Linear(Scale):
    """A straight scale on which ``-a`` is at 0."""

    name = "linear"

    t: float = 262144.0
    a: float = 0.0

    def __post_init__(self) -> None:
        if not 0 < self.t + self.a < np.inf:
            raise InputError(f"{self} needs its top, t, above its bottom, -a.")

    def forward(self, values: ArrayLike) -> np.ndarray:
        return (as_floats(values) + self.a) / (self.t + self.a)

    def inverse(self, values: ArrayLike) -> np.ndarray:
        return as_floats(values) * (self.t + self.a) - self.a


@dataclass(frozen=True)
class Log(Scale):
    """A logarithmic scale of ``m`` decades. Values of zero or less lie infinitely far below it."""

    name = "log"

    t: float = 262144.0
    m: float = 4.5

    def __post_init__(self) -> None:
        if not (0 < self.t < np.inf and 0 < self.m < np.inf):
            raise InputError(f"{self} needs t > 0 and m > 0.")

    def forward(self, values: ArrayLike) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log10(np.maximum(as_floats(values), 0) / self.t) / self.m + 1

    def inverse(self, values: ArrayLike) -> np.ndarray:
        return self.t * 10 ** ((as_floats(values) - 1) * self.m)


@dataclass(frozen=True)
class Fasinh(Scale):
    """The inverse hyperbolic sine, over ``m`` decades above zero and ``a`` below."""

    name = "fasinh"

    t: float = 262144.0
    m: float = 4.5
    a: float = 0.0

    def __post_init__(self) -> None:
        if not (0 < self.t < np.inf and 0 < self.m < 300 and 0 < self.m + self.a < np.inf):
            raise InputError(f"{self} needs t > 0, 0 < m < 300 and m + a > 0.")

    @property
    def cofactor(self) -> float:
        return self.t / float(np.sinh(self.m * LN10))

    def forward(self, values: ArrayLike) -> np.ndarray:
        return (np.arcsinh(as_floats(values) / self.cofactor) / LN10 + self.a) / (self.m + self.a)

    def inverse(self, values: ArrayLike) -> np.ndarray:
        return np.sinh((as_floats(values) * (self.m + self.a) - self.a) * LN10) * self.cofactor


@dataclass(frozen=True)
class Hyperlog(Scale):
    """The inverse of an exponential plus a line, with the parameters of `Logicle`."""

    name = "hyperlog"
    citation = "Bagwell (2005), Cytometry A 64:34"

    t: float = 262144.0
    w: float = 0.5
    m: float = 4.5
    a: float = 0.0

    def __post_init__(self) -> None:
        if not (0 < self.t < np.inf and 0 < self.w <= self.m / 2 < 15 and -self.w <= self.a < 30):
            raise InputError(f"{self} needs t > 0, 0 < w <= m / 2, m < 30 and -w <= a < 30.")

    def forward(self, values: ArrayLike) -> np.ndarray:
        from scipy.special import wrightomega

        # At z decades above zero, intensity / unit + 1 = 10^z + slope z, which Wright's omega solves.
        values = np.asarray(values, np.float64)
        total, rate = np.abs(values) / self._unit + 1, LN10 / self._slope
        decades = np.log10(wrightomega(np.log(rate) + rate * total) / rate)
        return (self.w + self.a + np.sign(values) * decades) / (self.m + self.a)

    def inverse(self, values: ArrayLike) -> np.ndarray:
        decades = as_floats(values) * (self.m + self.a) - self.w - self.a
        return np.sign(decades) * self._unit * (10 ** np.abs(decades) - 1 + self._slope * np.abs(decades))

    @property
    def _slope(self) -> float:
        return 10**self.w / self.w

    @property
    def _unit(self) -> float:
        return self.t / (10 ** (self.m - self.w) - 1 + self._slope * (self.m - self.w))

"""FlowJo's biexponential."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cytokit._core.errors import InputError
from cytokit.methods.scales.base import BlockFunction, LayerScale, as_floats


@dataclass(frozen=True)
class Biexponential(LayerScale):
    """FlowJo's biexponential, from 0 to 4096. As in FlowJo, values beyond its ends are put on them.

    The parameters are FlowJo's: the ``width`` basis, extra ``negative`` decades, ``positive`` decades and
    the top of the scale. FlowJo defines it by a look-up table, which pytometry reproduces.
    float32 follows a smooth curve through that table, to within a hundredth of a channel.
    """

    name = "biexponential"

    width: float = -10.0
    negative: float = 0.0
    positive: float = 4.418540
    max_value: float = 262144.000029

    def __post_init__(self) -> None:
        if not (self.width <= -1 and self.max_value > 0 and np.log10(-self.width) / 2 < self.positive < 30):
            raise InputError(
                f"{self} needs a width of -1 or less, and room for it in under 30 positive decades."
            )

    def forward(self, values: ArrayLike) -> np.ndarray:
        array, table = as_floats(values), _table(self)
        if array.dtype == np.float32:
            return self._forward_float32(array)
        return np.asarray(np.interp(array, table.intensities, table.places))

    def inverse(self, values: ArrayLike) -> np.ndarray:
        array, table = as_floats(values), _table(self)
        return np.asarray(np.interp(array, table.places, table.intensities), array.dtype)

    @classmethod
    def for_columns(cls, scales: Sequence[Self | None]) -> BlockFunction:
        from cytokit.methods.scales.spline import interpolator

        return interpolator([_table(scale) if scale else None for scale in scales])


class _Table:
    """FlowJo's table, and the curve through it, which goes on as a logarithm past the top."""

    def __init__(self, intensities: np.ndarray, places: np.ndarray) -> None:
        self.intensities, self.places = intensities, places
        self.zero = float(np.interp(0, intensities, places))
        self.limits = float(places[0]), float(places[-1])
        self._slopes = np.gradient(intensities, places, edge_order=2)
        self._growth = self._slopes[-1] / intensities[-1]

    def distance(self, intensity: np.ndarray) -> np.ndarray:
        beyond = np.log(np.maximum(intensity / self.intensities[-1], 1)) / self._growth
        return np.interp(intensity, self.intensities, self.places) - self.zero + beyond

    def slope(self, distance: np.ndarray) -> np.ndarray:
        beyond = np.maximum(self.zero + distance - self.places[-1], 0)
        return np.interp(self.zero + distance, self.places, self._slopes) * np.exp(self._growth * beyond)


@lru_cache(maxsize=256)
def _table(scale: Biexponential) -> _Table:
    from pytometry.tl._normalization import _generate_biex_lut

    options = {"pos": scale.positive, "neg": scale.negative, "max_value": scale.max_value}
    return _Table(*_generate_biex_lut(width_basis=scale.width, **options))

"""The inverse hyperbolic sine."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cytokit._core.errors import InputError
from cytokit.methods.scales.base import BlockFunction, LayerScale, as_floats


@dataclass(frozen=True)
class Arcsinh(LayerScale):
    """``arcsinh(x / cofactor)``: linear within about one cofactor of zero, and logarithmic beyond."""

    name = "arcsinh"

    cofactor: float = 5.0

    def __post_init__(self) -> None:
        if not 0 < self.cofactor < np.inf:
            raise InputError(f"A cofactor must be above 0, not {self.cofactor:g}.")

    def forward(self, values: ArrayLike) -> np.ndarray:
        return np.arcsinh(as_floats(values) / float(self.cofactor))

    def inverse(self, values: ArrayLike) -> np.ndarray:
        return np.sinh(as_floats(values)) * float(self.cofactor)

    @classmethod
    def for_columns(cls, scales: Sequence[Self | None]) -> BlockFunction:
        from cytokit.methods.blocks.jit import frozen
        from cytokit.methods.scales.arcsinh_kernel import scale_rows

        # Many rows at a time, so that the vector loop is long however few the channels.
        factors = frozen(np.tile([1 / scale.cofactor if scale else 0 for scale in scales], 64))
        return lambda block, out: scale_rows(frozen(block).ravel(), factors, out.ravel())

"""What all scales have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

#: Scales a block of cells x channels into another, which is float32 in C order.
BlockFunction: TypeAlias = Callable[[np.ndarray, np.ndarray], None]


@dataclass(frozen=True)
class Scale(ABC):
    """A rising function of intensity. Its fields are its parameters."""

    name: ClassVar[str]
    citation: ClassVar[str] = ""

    @abstractmethod
    def forward(self, values: ArrayLike) -> np.ndarray:
        """Put intensities on the scale."""

    @abstractmethod
    def inverse(self, values: ArrayLike) -> np.ndarray:
        """Turn places on the scale back into intensities."""


class LayerScale(Scale):
    """A scale that a whole layer can be put on. Gates know others, which they apply to one axis at a time."""

    @classmethod
    @abstractmethod
    def for_columns(cls, scales: Sequence[Self | None]) -> BlockFunction:
        """Prepare to scale blocks with a scale for each column; ``None`` leaves a column as it is."""

    def _forward_float32(self, values: np.ndarray) -> np.ndarray:
        out = np.empty((values.size, 1), np.float32)
        self.for_columns([self])(values.reshape(-1, 1), out)
        return out.reshape(values.shape)


def as_floats(values: ArrayLike) -> np.ndarray:
    """Keep float32, and make anything else float64."""
    array = np.asarray(values)
    return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)

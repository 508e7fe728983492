"""What a gate was drawn on: a channel, its compensation and its scale."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from cytokit._core.errors import InputError
from cytokit.methods.scales import Scale

#: The ``layer`` of an axis that reads the working values.
WORKING = "X"


def settle(instance: object, **values: object) -> None:
    """Give a frozen dataclass the normal form of its arguments, in which equal things compare equal."""
    vars(instance).update(values)


def numbers(values: ArrayLike, shape: tuple[int | None, ...], what: str) -> Any:
    """Check finite numbers against a shape, and give them as nested tuples."""
    try:
        array = np.array(values, float)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape, strict=True))
    if not fits or not np.isfinite(array).all():
        size = " x ".join("n" if n is None else str(n) for n in shape)
        raise InputError(f"{what} must be {size} finite numbers.")
    return tuple(map(tuple, array.tolist())) if array.ndim == 2 else tuple(array.tolist())


@dataclass(frozen=True)
class Spillover:
    """The fraction of each row's dye that each column's detector sees.

    Dyes are named after their own detectors, unless ``dyes`` names them. With more detectors than dyes,
    values are unmixed by least squares.
    """

    matrix: Any
    detectors: tuple[str, ...]
    dyes: tuple[str, ...] = ()
    name: str = ""

    def __post_init__(self) -> None:
        detectors = tuple(map(str, self.detectors))
        dyes = tuple(map(str, self.dyes)) or detectors
        matrix = numbers(self.matrix, (len(dyes), len(detectors)), f"The spillover matrix {self.name!r}")
        settle(self, matrix=matrix, detectors=detectors, dyes=dyes)

    def __hash__(self) -> int:
        return hash((self.dyes, self.matrix[:1]))

    def __repr__(self) -> str:
        return f"Spillover({self.name!r}, {len(self.dyes)} x {len(self.detectors)})"

    def unmix(self, channel: str) -> dict[str, float]:
        """Give the weight of each detector in a dye's value. Any other channel is its own value."""
        names = self.dyes if channel in self.dyes or len(self.dyes) < len(self.detectors) else self.detectors
        if channel not in names:
            return {channel: 1.0}
        weights = self.inverse[:, names.index(channel)].tolist()
        return {name: weight for name, weight in zip(self.detectors, weights, strict=True) if weight}

    def detector(self, channel: str) -> str:
        """Name the detector of a dye, or give any other channel back."""
        return self.detectors[self.dyes.index(channel)] if channel in self.dyes and self._square else channel

    @property
    def _square(self) -> bool:
        return len(self.dyes) == len(self.detectors)

    @cached_property
    def inverse(self) -> np.ndarray:
        """The weight of each row's detector in each column's dye."""
        if np.linalg.matrix_rank(self.matrix) < len(self.dyes):
            raise InputError(f"The spillover matrix {self.name!r} is singular: two dyes look the same in it.")
        return np.linalg.inv(self.matrix) if self._square else np.linalg.pinv(self.matrix)


Compensation: TypeAlias = Spillover | Literal["file"] | None


@dataclass(frozen=True)
class Ratio:
    """``a * (x - b) / (y - c)`` of two channels."""

    x: str
    y: str
    a: float = 1.0
    b: float = 0.0
    c: float = 0.0

    def __str__(self) -> str:
        return f"{self.x} / {self.y}"

    def of(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.a * (x - self.b) / (y - self.c)


@dataclass(frozen=True)
class Axis:
    """A channel as it was shown when a gate was drawn.

    Where a gate takes an axis, a plain name stands for that marker's values in ``X``.

    Parameters
    ----------
    channel
        A detector, a marker, a dye of the ``compensation`` or a `Ratio`.
    scale
        The scale on which the gate's edges are straight.
    compensation
        ``"file"`` for each file's own matrix, if it has one; a `Spillover`; or ``None``.
    layer
        Read this layer, or ``"X"``, instead of compensating the raw values: as it stands or, if the axis
        has a scale, after undoing any scale that cytokit put it on.
    units
        Whether the gate's coordinates are places on the ``"scale"`` or ``"instrument"`` units.
    ends
        The places at which the scale ends. Cells beyond them count as on them.
    gain
        A factor on the values, for programs whose units are not those of the FCS standard.
    """

    channel: str | Ratio
    scale: Scale | None = None
    compensation: Compensation = "file"
    layer: str | None = None
    units: Literal["scale", "instrument"] = "scale"
    ends: tuple[float | None, float | None] = (None, None)
    gain: float = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.channel, str | Ratio) or not self.channel:
            raise InputError(f"An axis needs the name of a channel, not {self.channel!r}.")
        if not isinstance(self.scale, Scale | None):
            raise InputError(f"scale= takes a scale such as Arcsinh(150), not {self.scale!r}.")
        if not (isinstance(self.compensation, Spillover | None) or str(self.compensation) == "file"):
            raise InputError("compensation= takes 'file', None or Spillover(matrix, detectors).")
        if self.units not in ("scale", "instrument"):
            raise InputError(f"units= takes 'scale' or 'instrument', not {self.units!r}.")
        settle(self, ends=tuple(self.ends), compensation=None if self.layer else self.compensation)

    @property
    def source(self) -> "Axis":
        """The same values, without a scale."""
        return replace(self, scale=None, units="scale", ends=(None, None))

    @property
    def span(self) -> np.ndarray:
        """The ends of the axis in instrument units; infinite where it has none."""
        with np.errstate(over="ignore"):
            return self.value(self.place([-np.inf, np.inf]))

    def place(self, values: ArrayLike) -> np.ndarray:
        """Put cells' values, in instrument units, on the scale and within its ends."""
        places = self.scale.forward(values) if self.scale else np.asarray(values)
        return places if self.ends == (None, None) else np.clip(places, *self.ends)

    def value(self, places: ArrayLike) -> np.ndarray:
        """Turn places on the scale into instrument units."""
        return self.scale.inverse(places) if self.scale else np.asarray(places, float)

    def as_places(self, coordinates: ArrayLike) -> np.ndarray:
        """Give a gate's coordinates as places on the scale."""
        if self.scale and self.units == "instrument":
            return self.scale.forward(coordinates)
        return np.asarray(coordinates, float)

    def as_values(self, coordinates: ArrayLike) -> np.ndarray:
        """Give a gate's coordinates in instrument units."""
        return self.value(coordinates) if self.units == "scale" else np.asarray(coordinates, float)


def as_axis(axis: Axis | str) -> Axis:
    """Read a plain name as that marker's working values."""
    return axis if isinstance(axis, Axis) else Axis(axis, layer=WORKING)

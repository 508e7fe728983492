"""Gates that are regions of one or more axes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self, TypeAlias

import numpy as np

from cytokit._core.errors import InputError
from cytokit.methods.gates.axes import Axis, as_axis, numbers, settle
from cytokit.methods.gates.kernels import find_bins, in_polygon
from cytokit.methods.gates.scales import Fasinh, Log
from cytokit.methods.scales import Biexponential

#: The names of a population's ancestors, then its own.
Path: TypeAlias = tuple[str, ...]

#: FlowJo's biexponential runs from 0 to this; its other scales run to 1.
BIEXPONENTIAL_TOP = 4096.0


class Cells(Protocol):
    """The cells that a gate is asked about."""

    def values(self, axis: Axis) -> np.ndarray:
        """Give their compensated values, in instrument units."""

    def members(self, path: Path) -> np.ndarray:
        """Tell which of them are in another population."""


class Gate(ABC):
    """A rule that says which cells of a parent population are in."""

    @abstractmethod
    def contains(self, cells: Cells) -> np.ndarray:
        """Tell which cells are in."""

    @abstractmethod
    def with_axes(self, change: Callable[[Axis], Axis]) -> Self:
        """Make the same gate on other axes."""

    def parts(self) -> Iterator["Gate"]:
        """Yield this gate and every gate that it is made of."""
        yield self


class Shape(Gate):
    """A region that can be drawn."""

    axes: tuple[Axis, ...]

    @abstractmethod
    def outline(self) -> np.ndarray:
        """Trace the edge of a gate on one or two axes, in instrument units. Open sides are infinite."""


@dataclass(frozen=True)
class Rectangle(Shape):
    """A range on each axis, as in ``Rectangle({"CD3": (2, None), "CD19": (None, 1.5)})``.

    The minimum is in and the maximum is out. ``None`` leaves a side open.
    """

    ranges: Any

    def __post_init__(self) -> None:
        pairs = self.ranges.items() if isinstance(self.ranges, Mapping) else self.ranges
        try:
            ranges = tuple((as_axis(axis), _limits(axis, *limits)) for axis, limits in pairs)
        except InputError:
            raise
        except (TypeError, ValueError):
            ranges = ()
        if not ranges:
            raise InputError("A rectangle needs a range for each axis, as in Rectangle({'CD3': (2, None)}).")
        settle(self, ranges=ranges, axes=tuple(axis for axis, _ in ranges))

    @property
    def corner(self) -> tuple[float, ...] | None:
        """The crossing point, if this is a quadrant."""
        limits = [[limit for limit in limits if limit is not None] for _, limits in self.ranges]
        return tuple(limit for (limit,) in limits) if list(map(len, limits)) == [1, 1] else None

    def contains(self, cells: Cells) -> np.ndarray:
        inside = []
        for axis, (low, high) in self.ranges:
            values = cells.values(axis) if axis.units == "instrument" else axis.place(cells.values(axis))
            inside.append(values >= (-np.inf if low is None else low))
            if high is not None:
                inside[-1] &= values < high
        return np.logical_and.reduce(inside)

    def with_axes(self, change: Callable[[Axis], Axis]) -> Self:
        return replace(self, ranges=[(change(axis), limits) for axis, limits in self.ranges])

    def outline(self) -> np.ndarray:
        sides = [
            [
                far if limit is None else axis.as_values(limit)
                for limit, far in zip(limits, _OPEN, strict=True)
            ]
            for axis, limits in self.ranges
        ]
        (left, right), (bottom, top) = [*sides, _OPEN][:2]
        return np.array([(left, bottom), (right, bottom), (right, top), (left, top), (left, bottom)], float)


def Range(axis: Axis | str, low: float | None = None, high: float | None = None) -> Rectangle:
    """Make a gate on one axis, from ``low`` up to but not including ``high``."""
    return Rectangle([(axis, (low, high))])


def Quadrant(x: Axis | str, y: Axis | str, at: tuple[float, float], signs: str = "++") -> Rectangle:
    """Make one of the four gates around a point. ``"+-"`` is from it up on ``x``, and below it on ``y``."""
    if signs not in ("++", "+-", "-+", "--"):
        raise InputError(f"signs= takes '++', '+-', '-+' or '--', not {signs!r}.")
    sides = zip((x, y), numbers(at, (2,), "The crossing point of a quadrant"), signs, strict=True)
    return Rectangle([(axis, (cut, None) if sign == "+" else (None, cut)) for axis, cut, sign in sides])


@dataclass(frozen=True)
class Polygon(Shape):
    """The inside of a polygon, with its edge. Where it crosses itself, the even-odd rule holds.

    With a ``resolution``, cells and vertices are first put on that many channels an axis, as in FlowJo,
    which rounds on linear and log axes. FACSDiva does not: it will ``truncate`` on every scale.
    """

    x: Any
    y: Any
    vertices: Any
    resolution: int | None = None
    truncate: bool = False

    def __post_init__(self) -> None:
        x, y = as_axis(self.x), as_axis(self.y)
        vertices = numbers(self.vertices, (None, 2), "A polygon's vertices")
        if len(vertices) < 3:
            raise InputError(f"A polygon needs at least 3 vertices, not {len(vertices)}.")
        for axis, column in zip((x, y), zip(*vertices, strict=True), strict=True):
            if isinstance(axis.scale, Log) and axis.units == "instrument" and min(column) <= 0:
                raise InputError(
                    f"A vertex at {min(column):g} has no place on the log scale of {axis.channel}."
                )
        if self.resolution is not None and not (x.scale and y.scale and 2 <= self.resolution <= 65_536):
            raise InputError("A polygon's resolution runs from 2 to 65,536, and needs a scale on each axis.")
        settle(self, x=x, y=y, vertices=vertices, axes=(x, y))

    @cached_property
    def places(self) -> np.ndarray:
        """The vertices on the scales."""
        xs, ys = np.transpose(self.vertices)
        return np.column_stack([self.x.as_places(xs), self.y.as_places(ys)])

    def contains(self, cells: Cells) -> np.ndarray:
        points, vertices = list(map(cells.values, self.axes)), self.places.copy()
        for at, axis in enumerate(self.axes):
            if self.resolution:
                points[at], vertices[:, at] = _on_grid(
                    axis, self.resolution, points[at], vertices[:, at], truncate=self.truncate
                )
            else:
                points[at] = axis.place(points[at])
        return in_polygon(points[0], points[1], vertices)

    def with_axes(self, change: Callable[[Axis], Axis]) -> Self:
        return replace(self, x=change(self.x), y=change(self.y))

    def outline(self) -> np.ndarray:
        places = self.places
        # Edges that are straight on these scales are curved on others.
        along = np.linspace(places, np.roll(places, -1, axis=0), 32, endpoint=False, axis=1).reshape(-1, 2)
        return _as_values(self.axes, np.vstack([along, places[:1]]))


@dataclass(frozen=True)
class Ellipse(Shape):
    """The points whose squared Mahalanobis distance from the ``centre`` is at most ``distance_square``.

    It takes any number of axes. On two, ``covariance=np.diag([a, b]) ** 2`` gives half-axes of a and b.
    """

    axes: Any
    centre: Any
    covariance: Any
    distance_square: float = 1.0

    def __post_init__(self) -> None:
        axes = tuple(map(as_axis, self.axes))
        if len(axes) < 2 or any(axis.scale and axis.units == "instrument" for axis in axes):
            raise InputError("An ellipse needs two or more axes, and its coordinates on their scales.")
        centre = numbers(self.centre, (len(axes),), "An ellipse's centre")
        covariance = numbers(self.covariance, (len(axes), len(axes)), "An ellipse's covariance")
        # The standard's own test has a matrix on three axes that is not positive definite.
        if not np.linalg.det(covariance) or (len(axes) == 2 and np.linalg.eigvalsh(covariance).min() <= 0):
            raise InputError("An ellipse's covariance must be positive definite.")
        if not 0 <= self.distance_square < np.inf:
            raise InputError(f"An ellipse's distance_square cannot be {self.distance_square}.")
        settle(self, axes=axes, centre=centre, covariance=covariance)

    def contains(self, cells: Cells) -> np.ndarray:
        offsets = [
            axis.place(cells.values(axis)) - at for axis, at in zip(self.axes, self.centre, strict=True)
        ]
        with np.errstate(invalid="ignore"):
            scaled = np.einsum("ij,jn->in", np.linalg.inv(self.covariance), offsets)
            return np.einsum("in,in->n", scaled, offsets) <= self.distance_square

    def with_axes(self, change: Callable[[Axis], Axis]) -> Self:
        return replace(self, axes=list(map(change, self.axes)))

    def outline(self) -> np.ndarray:
        angles = np.linspace(0, 2 * np.pi, 257)
        circle = np.column_stack([np.cos(angles), np.sin(angles)]) * np.sqrt(self.distance_square)
        return _as_values(self.axes, self.centre + circle @ np.linalg.cholesky(self.covariance).T)


_OPEN = (-np.inf, np.inf)


def _limits(axis: object, low: float | None, high: float | None) -> tuple[float | None, float | None]:
    low, high = -np.inf if low is None else low, np.inf if high is None else high
    if not low <= high:
        raise InputError(
            f"The range on {getattr(axis, 'channel', axis)} runs backwards, from {low} to {high}."
        )
    return None if low == -np.inf else float(low), None if high == np.inf else float(high)


def _as_values(axes: tuple[Axis, ...], places: np.ndarray) -> np.ndarray:
    return np.column_stack([axis.value(column) for axis, column in zip(axes, places.T, strict=True)])


def _on_grid(
    axis: Axis, channels: int, values: np.ndarray, vertices: np.ndarray, *, truncate: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Give FlowJo's channel numbers, rounded on linear and log axes but truncated on the others."""
    if isinstance(axis.scale, Biexponential):
        starts = axis.value(np.linspace(0, BIEXPONENTIAL_TOP, channels + 1))
        cells = np.where(np.isnan(values), np.nan, find_bins(values, starts))
        return cells, np.floor(vertices * (channels / BIEXPONENTIAL_TOP))
    if truncate or isinstance(axis.scale, Fasinh):
        return np.minimum(np.floor(axis.place(values) * channels), channels - 1), np.floor(
            vertices * channels
        )
    # Whole numbers often lie exactly between two channels, and undoing a gain leaves them a hair to one side.
    half = 0.5 if axis.gain == 1 else 0.5001
    cells = np.minimum(np.floor(axis.place(values) * channels + half), channels - 1)
    return cells, np.floor(vertices * channels + 0.5)

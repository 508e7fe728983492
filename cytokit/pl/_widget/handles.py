"""Gates as the points that a user drags, on a plot that runs from 0 to 1 both ways."""

from dataclasses import replace
from typing import Any

import numpy as np

from cytokit._core.errors import InputError
from cytokit.get._planes import Plane
from cytokit.methods.gates import Axis, Ellipse, Gate, Not, Or, Polygon, Quadrant, Rectangle, display
from cytokit.methods.gates.shapes import Shape
from cytokit.pl._widget.quadrants import Point

#: A vertex on the border goes this far past it, to take in the cells that are piled up there.
_PAST = 0.01


def region(gate: Gate | None) -> Shape | None:
    """Give the region of a gate that is one, or the outside of one, if it can be drawn."""
    inner = gate.operands[0] if isinstance(gate, Not) and len(gate.operands) == 1 else gate
    return inner if isinstance(inner, Shape) and len(inner.axes) <= 2 else None


def regions(gate: Gate | None) -> list[Shape]:
    """Give the regions of a gate that can be dragged: its only one, or each of those that it unites."""
    parts = gate.operands if isinstance(gate, Or) else [gate]
    return [shape for part in parts if (shape := region(part))]


def with_region(gate: Gate | None, old: Shape, new: Shape) -> Gate:
    """Make the same gate with one of its regions changed."""
    if isinstance(gate, Or):
        return Or(*(with_region(part, old, new) if region(part) == old else part for part in gate.operands))
    return Not(new) if isinstance(gate, Not) else new


def describe_shape(shape: Shape, crossing: Point | None, plane: Plane, sample: str) -> dict[str, Any]:
    """Give the page a gate's kind, handles and outline. Kinds that no tool draws have no handles."""
    kind = "quadrant" if crossing else "range" if len(shape.axes) == 1 else type(shape).__name__.lower()
    directions = plane.directions(shape, sample) or []
    points = np.empty((0, 2))
    if type(shape) in (Polygon, Rectangle, Ellipse):
        shown = [plane.shown[at] for at in directions]
        grips = _place(crossing, shown) if crossing else _handles(shape, shown)
        points = np.full((len(grips), 2), 0.5)
        points[:, directions] = grips
    outline = np.nan_to_num(plane.fractions(shape.outline(), directions)).clip(0, 1)
    return {
        "kind": kind,
        "along": directions[0],
        "handles": np.nan_to_num(points).tolist(),
        "outline": _without_straight_runs(outline).round(5).tolist(),
    }


def _without_straight_runs(outline: np.ndarray) -> np.ndarray:
    """Drop the points of an outline that lie evenly between their neighbours."""
    bends = np.abs(np.diff(outline, 2, axis=0)).max(axis=1) > 1e-7
    return outline[np.concatenate([[True], bends, [True]])]


def with_crossing(shape: Shape, shown: list[Axis], crossing: Point, point: np.ndarray) -> Shape:
    """Move a quadrant's crossing. A polygon's arms go along, and still reach the border."""
    if not isinstance(shape, Polygon):
        return with_handles(shape, shown, point)
    vertices = _handles(shape, shown)
    shift = point.clip(1e-3, 1 - 1e-3) - _place(crossing, shown)
    return with_handles(shape, shown, np.where((vertices > 0) & (vertices < 1), vertices + shift, vertices))


def _place(point: Point, shown: list[Axis]) -> np.ndarray:
    pairs = zip(shown, point, strict=True)
    return np.column_stack([display.to_fraction(axis, np.array([value])) for axis, (_, value) in pairs])


def _handles(shape: Shape, shown: list[Axis]) -> np.ndarray:
    """Give a gate's handles, with a column for each of its axes. ``shown`` is how the plot shows those."""
    if isinstance(shape, Ellipse):
        # The centre and the ends of its two half-axes, which are at right angles on the plot.
        spans = [np.ptp(own.place(axis.span)) for own, axis in zip(shape.axes, shown, strict=True)]
        lengths, directions = np.linalg.eigh(
            shape.distance_square * np.array(shape.covariance) / np.outer(spans, spans)
        )
        places = shape.centre + np.vstack([[0, 0], (directions * np.sqrt(lengths)).T * spans])
        values = [axis.value(column) for axis, column in zip(shape.axes, places.T, strict=True)]
    elif isinstance(shape, Polygon):
        points = np.array(shape.vertices)
        values = [axis.as_values(column) for axis, column in zip(shape.axes, points.T, strict=True)]
    else:
        values = list(shape.outline()[[0, 2]].T)
    points = np.column_stack(
        [display.to_fraction(axis, column) for axis, column in zip(shown, values, strict=False)]
    )
    return points.clip(0, 1) if isinstance(shape, Rectangle) else points


def new_shape(kind: str, shown: list[Axis], points: np.ndarray) -> Shape:
    """Make a gate from its handles, on the axes of the plot."""
    axes = [replace(axis, units="scale" if kind == "ellipse" else "instrument") for axis in shown]
    if kind == "ellipse":
        return with_handles(Ellipse(axes, (0, 0), np.eye(2)), shown, points)
    if kind == "polygon":
        return with_handles(Polygon(axes[0], axes[1], np.ones((3, 2))), shown, points, is_new=True)
    sides = axes[:1] if kind == "range" else axes
    if not np.ptp(points[:, : len(sides)], axis=0).all():
        raise InputError(f"That {kind} has no width. Drag from one side of the cells to the other.")
    return with_handles(Rectangle([(axis, (None, None)) for axis in sides]), shown, points)


def new_quadrant(shown: list[Axis], point: np.ndarray, signs: str) -> Shape:
    """Make one of the four gates around a point of the plot."""
    x, y = (replace(axis, units="instrument") for axis in shown)
    return with_handles(Quadrant(x, y, (0, 0), signs), shown, point)


def with_handles(shape: Shape, shown: list[Axis], points: np.ndarray, is_new: bool = False) -> Shape:
    """Make the same kind of gate on the same axes, with its handles moved."""
    places = points
    if isinstance(shape, Polygon):
        places = np.where(points <= 0, np.minimum(points, -_PAST), points)
        places = np.where(points >= 1, np.maximum(points, 1 + _PAST), places)
    columns = [
        _coordinates(own, display.from_fraction(axis, at))
        for own, axis, at in zip(shape.axes, shown, places.T, strict=False)
    ]
    if isinstance(shape, Polygon):
        vertices = np.column_stack(columns)
        if not is_new:
            # Vertices that were not touched keep their numbers, even those far off the plot.
            handles = map(tuple, _handles(shape, shown).tolist())
            known = dict(zip(handles, shape.vertices, strict=True))
            vertices = np.array([known.get(tuple(at), new) for at, new in zip(points, vertices, strict=True)])
        return replace(shape, vertices=vertices)
    if isinstance(shape, Ellipse):
        centre, *ends = np.column_stack(columns)
        arms = np.array(ends) - centre
        if not np.abs(np.linalg.det(points[1:] - points[0])) > 1e-9:
            raise InputError("That ellipse has no width. Drag across the cells, from corner to corner.")
        return Ellipse(shape.axes, centre, arms.T @ arms)
    assert isinstance(shape, Rectangle)
    ranges, before = [], _handles(shape, shown).T
    for (axis, limits), column, at, was in zip(shape.ranges, columns, points.T, before, strict=False):
        if len(points) == 1:
            ranges.append((axis, [None if limit is None else column[0] for limit in limits]))
            continue
        # A side that is put on the border is open; one that was not touched keeps its number.
        low = limits[0] if at.min() == was[0] else column.min() if at.min() > 0 else None
        high = limits[1] if at.max() == was[1] else column.max() if at.max() < 1 else None
        ranges.append((axis, [low, high]))
    return Rectangle(ranges)


def _coordinates(axis: Axis, values: np.ndarray) -> np.ndarray:
    return axis.scale.forward(values) if axis.scale and axis.units == "scale" else values

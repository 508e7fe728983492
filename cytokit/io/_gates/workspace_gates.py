"""Gates as FlowJo stores them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count
from xml.etree.ElementTree import Element

import numpy as np

from cytokit.io._gates.export import add, add_channels, add_numbers
from cytokit.io._gates.regions import DISPLAY_CHANNELS
from cytokit.io._gates.workspace_axes import FileAxes, Parameter
from cytokit.methods import gates as g
from cytokit.methods.gates.logic import Boolean, Population, references, with_references
from cytokit.methods.gates.shapes import Gate, Path, Shape

_LOOK = {"annoOffsetX": "0", "annoOffsetY": "0", "tint": "#000000", "isTinted": "0", "lineWeight": "Normal"}
#: A traced outline stays within this share of its size of the true one.
_TOLERANCE = 3e-5


def plain_gates(gates: Mapping[Path, Gate]) -> dict[Path, Gate]:
    """Rewrite gates as FlowJo has them: a shape, its outside, or one operation on populations.

    Each further part becomes a population of its own, beside the one that it helps to define.
    """
    plain: dict[Path, Gate] = {}

    def define(path: Path, gate: Gate, spare: Iterator[Path]) -> Path:
        if isinstance(gate, g.Rectangle) and len(gate.axes) > 2:
            gate = g.And(*(g.Rectangle(gate.ranges[at : at + 2]) for at in range(0, len(gate.axes), 2)))
        if isinstance(gate, Population):
            gate = g.And(gate)
        if isinstance(gate, g.Not) and len(gate.operands) > 1:
            gate = g.Not(g.Or(*gate.operands))
        if isinstance(gate, Boolean) and shape_of(gate) is None:
            parts = [
                tuple(part.path) if isinstance(part, Population) else define(next(spare), part, spare)
                for part in gate.operands
            ]
            gate = type(gate)(*parts * (1 if isinstance(gate, g.Not) or len(parts) > 1 else 2))
        plain[path] = gate
        return path

    for path, gate in gates.items():
        names = ((*path[:-1], f"{path[-1]} (part {n})") for n in count(1))
        define(path, gate, (name for name in names if name not in gates))

    # A Boolean population names others by paths with slashes, so those get a look-alike in their names.
    named = {
        path[:depth] for gate in plain.values() for path in references(gate) for depth in range(len(path) + 1)
    }

    def renamed(path: str | Path) -> Path:
        return tuple(
            name.replace("/", "\N{DIVISION SLASH}") if path[:depth] in named else name
            for depth, name in enumerate(path, 1)
        )

    return {renamed(path): with_references(gate, renamed) for path, gate in plain.items()}


def shape_of(gate: Gate) -> Shape | None:
    """Give the shape of a gate that is one shape's inside or outside."""
    inner = gate.operands[0] if isinstance(gate, g.Not) and len(gate.operands) == 1 else gate
    return inner if isinstance(inner, Shape) and len(inner.axes) <= 2 else None


def shape_element(shape: Shape, axes: FileAxes, *, inside: bool) -> Element:
    """Describe a shape on FlowJo's axes."""
    parameters = [axes.parameter(axis) for axis in shape.axes]
    is_straight = all(parameter.is_straight for parameter in parameters)
    # Programs disagree on where the other scales begin, and ellipses are stored as places on the plot.
    is_agreed = all(
        not isinstance(scale := parameter.axis.scale, g.Fasinh)
        and not (isinstance(scale, g.Linear) and scale.a)
        for parameter in parameters
    )
    element = Element("", {"eventsInside": str(int(inside)), **_LOOK, "userDefined": "1"})
    dimensions = [add(element, "gating:dimension") for _ in parameters]
    for dimension, parameter in zip(dimensions, parameters, strict=True):
        add_channels(dimension, parameter.name)
    if isinstance(shape, g.Rectangle):
        element.tag = "gating:RectangleGate"
        element.attrib |= {"percentX": "0", "percentY": "0"}
        for dimension, parameter, (axis, limits) in zip(dimensions, parameters, shape.ranges, strict=True):
            dimension.attrib |= _limits(axis, limits, parameter.factor)
    elif isinstance(shape, g.Ellipse) and is_straight and is_agreed:
        element.tag = "gating:EllipsoidGate"
        _add_ellipse(element, shape, parameters)
    else:
        element.tag = "gating:PolygonGate"
        element.set("quadId", "-1")
        if isinstance(shape, g.Polygon) and shape.truncate:
            shape = _around_channels(shape)
        if isinstance(shape, g.Polygon) and is_straight:
            columns = zip(shape.axes, np.transpose(shape.vertices), parameters, strict=True)
            vertices = np.column_stack([axis.as_values(x) * to.factor for axis, x, to in columns])
            element.attrib |= {"gateResolution": str(shape.resolution)} if shape.resolution else {}
        else:
            vertices = _traced(shape, parameters)
        add_numbers(element, "gating:vertex", "gating:coordinate", vertices)
    return element


def _limits(axis: g.Axis, limits: tuple, factor: float) -> dict[str, str]:
    low, high = limits
    if axis.units == "scale":  # a limit past an end of the scale takes the cells that are piled up there
        bottom, top = axis.place([-np.inf, np.inf])
        low = None if low is None or low <= bottom else low
        high = None if high is None or high > top else high
    low, high = (None if limit is None else float(axis.as_values(limit)) * factor for limit in (low, high))
    if low is None and high is None:
        low = float(np.finfo(np.float32).min)
    elif low is not None and high is not None:  # FlowJo counts the maximum in
        high = max(float(np.nextafter(high, -np.inf)), low)
    return {f"gating:{key}": str(limit) for key, limit in (("min", low), ("max", high)) if limit is not None}


def _channels(values: np.ndarray, parameters: list[Parameter]) -> np.ndarray:
    """Put points, in the units of a gate's own axes, on FlowJo's plot."""
    columns = zip(values.T, parameters, strict=True)
    places = np.column_stack([to.axis.as_places(column * to.factor) for column, to in columns])
    return places * DISPLAY_CHANNELS / np.array([to.axis.ends[1] for to in parameters], float)


def _add_ellipse(element: Element, ellipse: g.Ellipse, parameters: list[Parameter]) -> None:
    # The scales differ by a straight line on each axis, which two points within their ends tell.
    ends = np.array([[0.3, 0.7]]).T * np.array([to.axis.ends[1] for to in parameters], float)
    values = np.column_stack([to.axis.value(x) / to.factor for x, to in zip(ends.T, parameters, strict=True)])
    own = np.column_stack(
        [axis.scale.forward(x) if axis.scale else x for axis, x in zip(ellipse.axes, values.T, strict=True)]
    )
    shown = _channels(values, parameters)
    slopes = (shown[1] - shown[0]) / (own[1] - own[0])
    centre = shown[0] + (ellipse.centre - own[0]) * slopes
    squares, directions = np.linalg.eigh(
        np.outer(slopes, slopes) * ellipse.covariance * ellipse.distance_square
    )
    minor, major = (directions * np.sqrt(squares)).T
    # A circle's foci are kept a hair apart, since programs take the direction from them.
    focal = directions[:, 1] * max(np.sqrt(squares[1] - squares[0]), 1e-4)
    element.set("gating:distance", str(2 * float(np.sqrt(squares[1]))))
    for part, offsets in ("foci", [-focal, focal]), ("edge", [major, -major, minor, -minor]):
        add_numbers(add(element, f"gating:{part}"), "gating:vertex", "gating:coordinate", centre + offsets)


def _around_channels(polygon: g.Polygon) -> g.Polygon:
    """Redraw a polygon that takes whole channels, so that a program without its grid takes much the same."""
    channels = polygon.resolution or 1
    corners = np.floor(polygon.places * channels)
    before, after = corners - np.roll(corners, 1, axis=0), np.roll(corners, -1, axis=0) - corners
    turn = np.sign(np.sum(corners[:, 0] * after[:, 1] - corners[:, 1] * after[:, 0]))
    outward = np.zeros_like(corners)
    for edge in before, after:  # only an upright or level edge takes in a whole row of channels
        is_level = (edge == 0).any(axis=1, keepdims=True)
        outward += is_level * turn * np.sign(edge[:, ::-1]) * [1, -1]
    x, y = (replace(axis, units="scale") for axis in polygon.axes)
    return g.Polygon(x, y, (corners + 0.5 + np.sign(outward) / 2) / channels)


def _traced(shape: Shape, parameters: list[Parameter]) -> np.ndarray:
    """Follow an outline that is curved on FlowJo's scales, with no more vertices than that takes."""
    values = shape.outline()
    for column, to in zip(values.T, parameters, strict=True):
        if isinstance(to.axis.scale, g.Log):
            column[column <= 0] = to.axis.value(-1.0) / to.factor
    points = _channels(values, parameters)
    points /= np.maximum(np.ptp(points, axis=0), 1e-9)
    kept, spans = [0], [(len(points) // 2, len(points) - 1), (0, len(points) // 2)]
    while spans:  # by Douglas and Peucker's rule
        start, stop = spans.pop()
        offsets, chord = points[start : stop + 1] - points[start], points[stop] - points[start]
        along = np.clip(offsets @ chord / (chord @ chord or 1), 0, 1)
        distances = np.linalg.norm(offsets - np.outer(along, chord), axis=1)
        if distances.max() > _TOLERANCE:
            middle = start + int(distances.argmax())
            spans += [(middle, stop), (start, middle)]
        else:
            kept.append(stop)
    return values[kept[:-1] if len(kept) > 3 else slice(-1)] * [to.factor for to in parameters]

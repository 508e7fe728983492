"""Finding the gates that are the quadrants around one point, which are moved and deleted together."""

from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from cytokit.methods.gates import Polygon
from cytokit.methods.gates.shapes import Path, Shape

#: A point in instrument units, as a pair of channel and value for each axis.
Point = tuple[tuple[object, float], ...]


def crossings(siblings: Mapping[Path, Shape]) -> dict[Path, Point]:
    """Give the crossing of each gate that is a quadrant.

    A rectangle with two open sides is one only among others. FlowJo's curly and spider quadrants are
    polygons, known by the one point at which four of them meet.
    """
    meeting: dict[Point, list[Path]] = defaultdict(list)
    for path, shape in siblings.items():
        for point in _corners(shape):
            meeting[point].append(path)
    found: dict[Path, Point] = {}
    for point, paths in meeting.items():
        shapes = {siblings[path] for path in paths} if len(paths) > 1 else set()
        needed = 4 if any(isinstance(shape, Polygon) for shape in shapes) else 2
        corners = _corners(siblings[paths[0]])
        if len(shapes) >= needed and len(set(corners).intersection(*map(_corners, shapes))) == 1:
            found |= dict.fromkeys(paths, corners[point])
    return found


@lru_cache(1024)
def _corners(shape: Shape) -> dict[Point, Point]:
    """Give a shape's corners, each under its rounded form."""
    corner = getattr(shape, "corner", None)
    points = shape.vertices if isinstance(shape, Polygon) else [corner] if corner else []
    channels = [axis.channel for axis in shape.axes]
    columns = [axis.as_values(column) for axis, column in zip(shape.axes, np.transpose(points), strict=False)]
    # The same point may have come by way of a scale in one gate and not in another.
    rounded = np.transpose(columns).round(6).astype(np.float32)
    return {
        tuple(zip(channels, near, strict=True)): tuple(zip(channels, exact, strict=True))
        for near, exact in zip(rounded.tolist(), np.transpose(columns).tolist(), strict=True)
    }

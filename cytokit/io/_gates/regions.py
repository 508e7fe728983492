"""Gates as programs with a plot draw them: cells beyond an axis are piled on its end, and count as there."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from cytokit._core.errors import InputError
from cytokit.methods import gates as g
from cytokit.methods.gates.axes import numbers
from cytokit.methods.gates.shapes import BIEXPONENTIAL_TOP

#: FlowJo lays out ellipses and curly quadrants on a plot of this many channels.
DISPLAY_CHANNELS = 256
#: At d channels from the crossing, a curly arm has risen by BEND * d ** POWER channels. Workspaces do not
#: hold the curve; these are the values that GateLab's authors fitted to FlowJo's counts.
_BEND, _POWER = 0.012, 1.5


def bounded(axis: g.Axis) -> g.Axis:
    """End an axis where its scale does."""
    top = BIEXPONENTIAL_TOP if isinstance(axis.scale, g.Biexponential) else 1.0
    return replace(axis, ends=(0.0, top)) if axis.scale else axis


def side(axis: g.Axis, low: float | None, high: float | None, *, closed: bool = True) -> tuple[g.Axis, tuple]:
    """Make a side of a rectangle. One that reaches an end of the axis takes the cells piled up there."""
    if low is not None and high is not None:
        low, high = sorted([low, high])
    if axis.scale:
        bottom, top = axis.span
        if low is not None and low <= bottom <= (np.inf if high is None else high):
            low = None
        is_linear = isinstance(axis.scale, g.Linear)
        if is_linear and high is not None and (-np.inf if low is None else low) <= top <= high:
            high = None
    return axis, (low, float(np.nextafter(high, np.inf)) if closed and high is not None else high)


def polygon(x: g.Axis, y: g.Axis, points: ArrayLike, resolution: int | None = None) -> g.Polygon:
    """Make a polygon from instrument units. A vertex that a log axis has no place for goes on its end."""
    vertices = np.array(numbers(points, (None, 2), "Its vertices"))
    for axis, column in zip((x, y), vertices.T, strict=True):
        if isinstance(axis.scale, g.Log):
            column[column <= 0] = axis.value(0.0)
    return g.Polygon(x, y, vertices, resolution)


def curly_quadrant(axes: Sequence[g.Axis], limits: Sequence[tuple]) -> g.Gate:
    """Make one of the four gates around a crossing whose upper and right arms bend away from the axes."""
    if any((low is None) == (high is None) for low, high in limits):
        raise InputError("A curly quadrant needs either a minimum or a maximum on each axis.")
    is_right, is_above = (low is not None for low, _ in limits)
    if not (is_right or is_above):
        return g.Rectangle(list(zip(axes, limits, strict=True)))
    axes = [axis if axis.scale else bounded(replace(axis, scale=g.Linear())) for axis in axes]
    per_channel = np.array([axis.ends[1] for axis in axes], float) / DISPLAY_CHANNELS
    crossing = [
        axis.place(high if low is None else low) for axis, (low, high) in zip(axes, limits, strict=True)
    ]
    x, y = np.divide(crossing, per_channel)
    # The arms and the outer corners lie a channel beyond the plot, so that piled cells are inside.
    near, far = -1.0, DISPLAY_CHANNELS + 1.0
    across, up = (np.linspace(0, far - start, 33) for start in (x, y))
    right_arm = np.column_stack([x + across, np.minimum(y + _BEND * across**_POWER, far)])
    upper_arm = np.column_stack([np.minimum(x + _BEND * up**_POWER, far), y + up])
    if is_right and is_above:
        vertices = [*right_arm, (far, far), *upper_arm[:0:-1]]
    elif is_right:
        vertices = [*right_arm, (far, near), (x, near)]
    else:
        vertices = [*upper_arm, (near, far), (near, y)]
    on_scales = [replace(axis, units="scale") for axis in axes]
    return g.Polygon(on_scales[0], on_scales[1], np.array(vertices) * per_channel)

"""Pieces that the figures of quality control share."""

from collections.abc import Mapping
from math import ceil
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from cytokit._core.errors import InputError
from cytokit.pl import _style

#: Each filter has the same colour in every figure.
FINDING_COLOURS = _style.palette(
    ["flowcut", "doublet", "debris", "margin", "low_dna", "dead", "missing", "bead", "gaussian"]
)

_LONGEST_LEGEND = 60


def add_legend(target: Axes | Figure, colours: Mapping[str, Any], title: str | None = None) -> None:
    """Put a legend to the right, unless there are more colours than anyone can tell apart."""
    if not 0 < len(colours) <= _LONGEST_LEGEND:
        return
    per_column = max(4, int(target.bbox.height / target.figure.dpi / 0.19))
    place: dict[str, Any] = {"loc": "outside right upper"}
    if isinstance(target, Axes):
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    target.legend(
        [Patch(color=colour) for colour in colours.values()],
        [_style.literal(name) for name in colours],
        title=title and _style.literal(title),
        ncols=ceil(len(colours) / per_column),
        frameon=False,
        fontsize=8,
        title_fontsize=9,
        handlelength=1,
        **place,
    )


def balanced_columns(n_panels: int, most: int) -> int:
    """Choose the columns of a grid so that its last row is as full as it can be."""
    return ceil(n_panels / ceil(n_panels / most))


def marker_panels(ax: Axes | None, n_markers: int, **layout: Any) -> list[Axes]:
    """Make a grid with a panel for each marker, or use the caller's axes for one."""
    if ax is None:
        return _style.grid(n_markers, **layout)[1]
    if n_markers > 1:
        raise InputError(f"ax= holds one marker, not {n_markers}. Name one, or leave out ax=.")
    return [ax]

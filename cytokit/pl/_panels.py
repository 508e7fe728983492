"""The axes that a plot draws on: the caller's, or those of a new figure."""

from collections.abc import Sequence
from math import ceil
from typing import Any, TypeAlias

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from cytokit._core.errors import InputError

#: One axes for each panel.
Panels: TypeAlias = Axes | Sequence[Axes] | np.ndarray | None

_OURS = "cytokit"


def axes(ax: Axes | None, width: float, height: float) -> Axes:
    """Use the caller's axes, or make a figure of this size in inches."""
    return grid(ax, 1, "plot", width=width, height=height)[0]


def grid(
    ax: Panels, n_panels: int, of: str, *, width: float, height: float, ncols: int = 4, **shared: Any
) -> list[Axes]:
    """Use the caller's axes, one for each ``of`` something, or make equal panels of this size in inches."""
    if ax is not None:
        if len(given := list(np.ravel(np.array(ax, object)))) != n_panels:
            raise InputError(f"ax= needs one axes for each {of}: {n_panels}, not {len(given)}.")
        return given
    ncols = max(1, min(ncols, n_panels))
    nrows = max(1, ceil(n_panels / ncols))
    figure = new_figure(ncols * width, nrows * height)
    panels = list(figure.subplots(nrows, ncols, squeeze=False, **shared).flat)
    for spare in panels[n_panels:]:
        spare.remove()
    for panel in panels[:n_panels]:
        tidy(panel, pin_labels=n_panels > 1)
    return panels[:n_panels]


def new_figure(width: float, height: float) -> Figure:
    """Make an empty figure of this size in inches."""
    figure = plt.figure(figsize=(width, height), layout="compressed")
    figure.set_gid(_OURS)
    return figure


def is_ours(figure: Figure) -> bool:
    """Tell whether we made a figure, and so may resize it and write around its panels."""
    return figure.get_gid() == _OURS


def figure_of(panel: Axes | Figure) -> Figure:
    """Find the whole figure, also from within a subfigure."""
    figure = panel.get_figure(root=True)
    assert figure is not None
    return figure


def starts_row(panel: Axes) -> bool:
    """Tell whether a panel has none to its left."""
    return (slot := panel.get_subplotspec()) is None or slot.is_first_col()


def drawn(panels: list[Axes]) -> Axes | Figure:
    """Give what a plot returns: its only axes, or else the figure."""
    return panels[0] if len(panels) == 1 else figure_of(panels[0])


def tidy(ax: Axes, *, size: float = 9, pin_labels: bool = False) -> None:
    """Give axes our look. Pinned labels line up, and spare matplotlib from measuring the ticks again."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=size)
    if pin_labels:
        figure = figure_of(ax)
        ax.xaxis.set_label_coords(0.5, 0, offset_copy(ax.transAxes, figure, y=-20, units="points"))
        ax.yaxis.set_label_coords(0, 0.5, offset_copy(ax.transAxes, figure, x=-34, units="points"))


def frameless(ax: Axes, size: float = 9) -> None:
    """Leave only the names along the sides of a heatmap."""
    ax.tick_params(length=0, labelsize=size)
    ax.spines[:].set_visible(False)


def balanced_columns(n_panels: int, most: int) -> int:
    """Choose the columns of a grid so that its last row is as full as it can be."""
    return ceil(n_panels / ceil(n_panels / most))

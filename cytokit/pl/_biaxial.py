"""Cells on two channels, with their gates."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize, to_rgba_array
from matplotlib.image import AxesImage
from matplotlib.ticker import FixedLocator

from cytokit._core import adapter
from cytokit._core.adapter import Mask
from cytokit.get._planes import GatedStudy, Plane
from cytokit.methods.gates import Axis, display
from cytokit.methods.gates.logic import Name
from cytokit.methods.gates.shapes import Path
from cytokit.pl import _keys, _panels, _style
from cytokit.pl._order import chosen
from cytokit.pl._outlines import draw_outlines


def biaxial(
    adata: AnnData,
    x: str,
    y: str | None = None,
    *,
    population: Name | None = None,
    sample: str | None = None,
    color: str | None = None,
    gates: bool = True,
    layer: str | None = None,
    mask_obs: Mask = None,
    bins: int | None = None,
    key: str = "gate",
    order: Sequence[str] | None = None,
    palette: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Show the density of every cell on two channels, with the gates drawn there and their percentages.

    The axes are in instrument units. They have the compensation and scale of the gates on those channels,
    else those of ``X``; linear intensities are shown on a biexponential (logicle) scale. Cells beyond an
    axis lie on its end. ``ck.get.biaxial`` gives the numbers.

    Parameters
    ----------
    adata
        Cells or supercells.
    x, y
        Markers or channels. Without ``y``, a histogram.
    population
        Show this gated population, with the gates that are cut from it. By default, all cells.
    sample
        Show one sample. By default all are pooled, and gates adjusted for single samples are drawn thin.
    color
        An ``obs`` column of labels: each pixel takes the colour of its commonest, instead of the density.
    gates
        Draw the gates.
    layer
        Show this layer's values, and only the gates that were drawn on those.
    mask_obs
        Show only these cells.
    bins
        The pixels along each axis; by default 96 to 256, by the number of cells.
    key
        The ``key_added`` of ``ck.tl.gate``.
    order, palette
        The labels of ``color`` to show, with the others in grey, and colours by label.
    ax
        Axes to draw on.

    Returns
    -------
    The axes.
    """
    study = GatedStudy(adata, key, sample, mask_obs)
    parent = study.find(population)
    subjects = [study.subject(name) for name in (x, y) if name is not None]
    plane = study.plane(subjects, study.cells(parent), study.children(parent), layer, bins)
    ax = _panels.axes(ax, 4.2, 4.2)
    if color is None:
        draw_density(ax, plane)
    else:
        labels = adapter.categorical(adata, color)
        shown = chosen(order, labels.categories, f"{color} label")
        known = _style.label_colours(adata, color, palette)
        colours = {label: known[label] for label in shown}
        draw_labels(ax, plane, labels.set_categories(shown).codes, list(colours.values()))
        _keys.legend(ax, colours)
    if gates:
        draw_outlines(ax, study, plane, study.children(parent))
    _style.title(ax, heading(study, parent, sample))
    return ax


def heading(study: GatedStudy, parent: Path, sample: str | None = None) -> str:
    """Say which cells a plot shows, and how many."""
    name = study.tree.labels[parent] if parent else "All cells"
    return f"{name}{'' if sample is None else f' of {sample}'}, n = {study.size(study.cells(parent)):,.0f}"


def draw_density(ax: Axes, plane: Plane, colormap: Any = _style.SEQUENTIAL) -> None:
    """Set up the axes, and draw the cells coloured by their density, or as a histogram."""
    for direction, axis, title in zip("xy", plane.shown, plane.titles, strict=False):
        _set_axis(ax, direction, axis, title)
    ax.set_box_aspect(1 if len(plane.shown) == 2 else None)
    counts = plane.counts
    if counts.ndim == 1:
        ax.stairs(counts, *_edges(plane), fill=True, color=_style.MUTED)
        # The piles at the ends may run off the plot.
        ax.set(ylim=(0, 1.25 * (counts[1:-1].max(initial=0) or counts.max() or 1)), ylabel="Cells")
    else:
        _draw_pixels(ax, plane, display.shades(counts), colormap, Normalize(0, 1))


def draw_labels(ax: Axes, plane: Plane, labels: np.ndarray, colours: Sequence[Any]) -> None:
    """Draw all cells in grey, and over them those that have a label number, in its colour."""
    draw_density(ax, plane, ListedColormap(np.linspace([0.85] * 3, [0.5] * 3, 64)))
    counts = plane.label_counts(labels, max(1, len(colours)))
    if counts.ndim == 2:
        for heights, colour in zip(counts.T, colours, strict=False):
            ax.stairs(heights, *_edges(plane), color=colour, linewidth=1.2)
    elif colours:
        commonest = np.where(counts.any(axis=2), counts.argmax(axis=2), np.nan)
        colormap = ListedColormap(to_rgba_array(colours))
        _draw_pixels(ax, plane, commonest, colormap, Normalize(-0.5, len(colours) - 0.5))


def _draw_pixels(ax: Axes, plane: Plane, values: np.ndarray, colormap: Any, norm: Normalize) -> None:
    """Draw an image on the axes' scales, where the pixels are even. A mesh is many times slower."""
    (left, bottom), (right, top) = ax.transScale.transform(np.transpose([axis.span for axis in plane.shown]))
    image = AxesImage(ax, cmap=colormap, norm=norm, interpolation="nearest", origin="lower")
    image.set(data=values.T, extent=(left, right, bottom, top), transform=ax.transLimits + ax.transAxes)
    ax.add_image(image)


def _edges(plane: Plane) -> list[np.ndarray]:
    return [display.from_fraction(axis, np.linspace(0, 1, plane.bins + 1)) for axis in plane.shown]


def _set_axis(ax: Axes, direction: str, axis: Axis, title: str) -> None:
    """Keep the data coordinates in instrument units, so that a user can draw at ``axvline(1000)``."""
    functions = partial(display.to_fraction, axis), partial(display.from_fraction, axis)
    if axis.scale:
        getattr(ax, f"set_{direction}scale")("function", functions=functions)
    labelled, small = display.ticks(axis)
    ruler = ax.xaxis if direction == "x" else ax.yaxis
    ruler.set_ticks(sorted(labelled), [labelled[value] for value in sorted(labelled)])
    ruler.set_minor_locator(FixedLocator(small.tolist()))
    ruler.set_label_text(_style.literal(title), fontsize=9)
    ax.set(**{f"{direction}lim": axis.span})

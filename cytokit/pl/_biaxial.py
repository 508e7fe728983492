"""Cells on two channels, with their gates."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize, to_rgba_array
from matplotlib.image import AxesImage
from matplotlib.ticker import FixedLocator

from cytokit._core import adapter
from cytokit._core.adapter import Mask
from cytokit._core.errors import missing
from cytokit.get._planes import GatedStudy, Plane
from cytokit.methods.gates import Axis, display
from cytokit.methods.gates.logic import Name
from cytokit.methods.gates.shapes import Path
from cytokit.pl import _keys, _panels, _style
from cytokit.pl._order import chosen
from cytokit.pl._outlines import draw_outlines

_HEIGHTS = {"count": "Cells", "mode": "% of mode", "area": "% of cells"}


def biaxial(
    adata: AnnData,
    x: str,
    y: str | None = None,
    *,
    population: Name | None = None,
    sample: str | None = None,
    color: str | None = None,
    normalize: Literal["count", "mode", "area"] = "count",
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
        An ``obs`` column of labels: each pixel takes the colour of its commonest, instead of the density. A
        histogram gets a smooth curve for each, so ``color="sample"`` overlays samples.
    normalize
        The height of a histogram's curves: their cells, the percentage of each one's ``"mode"``, or the
        percentage of each one's cells, so that all have the same ``"area"``.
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
    if normalize not in _HEIGHTS:
        raise missing("choice of normalize=", normalize, _HEIGHTS)
    study = GatedStudy(adata, key, sample, mask_obs)
    parent = study.find(population)
    subjects = [study.subject(name) for name in (x, y) if name is not None]
    plane = study.plane(subjects, study.cells(parent), study.children(parent), layer, bins)
    ax = _panels.axes(ax, 4.2, 4.2)
    if color is None:
        draw_density(ax, plane, normalize=normalize)
    else:
        labels = adapter.categorical(adata, color)
        shown = chosen(order, labels.categories, f"{color} label")
        known = _style.label_colours(adata, color, palette)
        colours = {label: known[label] for label in shown}
        draw_labels(ax, plane, labels.set_categories(shown).codes, list(colours.values()), normalize)
        _keys.legend(ax, colours)
    if gates:
        draw_outlines(ax, study, plane, study.children(parent))
    _style.title(ax, heading(study, parent, sample))
    return ax


def heading(study: GatedStudy, parent: Path, sample: str | None = None) -> str:
    """Say which cells a plot shows, and how many."""
    name = study.tree.labels[parent] if parent else "All cells"
    return f"{name}{'' if sample is None else f' of {sample}'}, n = {study.size(study.cells(parent)):,.0f}"


def draw_density(ax: Axes, plane: Plane, colormap: Any = _style.SEQUENTIAL, normalize: str = "count") -> None:
    """Set up the axes, and draw the cells coloured by their density, or as a histogram."""
    _set_axes(ax, plane)
    if plane.counts.ndim == 1:
        _draw_curves(ax, plane, plane.counts[None], [_style.MUTED], normalize)
    else:
        _draw_pixels(ax, plane, display.shades(plane.counts), colormap, Normalize(0, 1))


def draw_labels(
    ax: Axes, plane: Plane, labels: np.ndarray, colours: Sequence[Any], normalize: str = "count"
) -> None:
    """Draw the cells that have a label number in its colour, over the others in grey."""
    counts = plane.label_counts(labels, max(1, len(colours)))
    if counts.ndim == 2:
        _set_axes(ax, plane)
        others = plane.label_counts(np.where(labels < 0, 0, -1), 1)
        _draw_curves(ax, plane, np.hstack([others, counts]).T, [_style.MUTED, *colours], normalize)
        return
    draw_density(ax, plane, ListedColormap(np.linspace([0.85] * 3, [0.5] * 3, 64)))
    if colours:
        commonest = np.where(counts.any(axis=2), counts.argmax(axis=2), np.nan)
        colormap = ListedColormap(to_rgba_array(colours))
        _draw_pixels(ax, plane, commonest, colormap, Normalize(-0.5, len(colours) - 0.5))


def _draw_curves(ax: Axes, plane: Plane, counts: np.ndarray, colours: Sequence[Any], normalize: str) -> None:
    """Draw a smooth histogram of each row of counts that has cells."""
    (axis,), peaks = plane.shown, []
    middles = display.from_fraction(axis, (np.arange(plane.bins) + 0.5) / plane.bins)
    rows = [(row, colour) for row, colour in zip(counts, colours, strict=False) if row.any()]
    for row, colour in rows:
        curve = display.smoothed(row)
        curve /= {"count": 1, "mode": display.peak(curve) / 100, "area": row.sum() / 100}[normalize]
        ax.plot(middles, curve, color=colour, linewidth=1.3 if len(rows) <= 8 else 0.7)
        if len(rows) <= 4:
            ax.fill_between(middles, curve, color=colour, alpha=0.25 if len(rows) > 1 else 0.8, linewidth=0)
        peaks.append(display.peak(curve))
    # The piles at the ends may run off the plot, and gates' names need room above the curves.
    ax.set_ylim(0, 1.25 * max(peaks, default=1))
    ax.set_ylabel(_HEIGHTS[normalize], fontsize=9)
    if normalize == "mode":
        ax.set_yticks(range(0, 101, 25))


def _set_axes(ax: Axes, plane: Plane) -> None:
    for direction, axis, title in zip("xy", plane.shown, plane.titles, strict=False):
        _set_axis(ax, direction, axis, title)
    ax.set_box_aspect(1 if len(plane.shown) == 2 else None)


def _draw_pixels(ax: Axes, plane: Plane, values: np.ndarray, colormap: Any, norm: Normalize) -> None:
    """Draw an image on the axes' scales, where the pixels are even. A mesh is many times slower."""
    (left, bottom), (right, top) = ax.transScale.transform(np.transpose([axis.span for axis in plane.shown]))
    image = AxesImage(ax, cmap=colormap, norm=norm, interpolation="nearest", origin="lower")
    image.set(data=values.T, extent=(left, right, bottom, top), transform=ax.transLimits + ax.transAxes)
    ax.add_image(image)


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

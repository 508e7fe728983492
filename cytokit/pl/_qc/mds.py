"""The samples of a study as points in a plane."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from cytokit._core import schema
from cytokit._core.adapter import Markers, Mask
from cytokit._core.errors import missing
from cytokit.get._qc import distributions
from cytokit.pl import _style
from cytokit.pl._qc.parts import add_legend

_MOST_NAMES = 30
_SIDES = (
    ((0, 5), "center", "bottom"),
    ((0, -5), "center", "top"),
    ((5, 0), "left", "center"),
    ((-5, 0), "right", "center"),
)


def sample_mds(
    adata: AnnData,
    *,
    color: str | None = None,
    label_key: str | None = schema.SAMPLE,
    markers: Markers = None,
    layer: str | None = None,
    mask_obs: Mask = None,
    order: Sequence[str] | None = None,
    palette: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the samples so that those with similar marker medians lie close together.

    Parameters
    ----------
    adata
        Cells, or supercells, which count by their size.
    color
        A column of the sample sheet, or ``"n_cells"``. Numbers with many values get a colour scale.
    label_key
        The column to write beside the points, from the outermost inwards and as far as there is room.
    markers
        By default all markers.
    layer
        Read this layer instead of ``X``.
    mask_obs
        Use these cells only.
    order
        The order of the legend. Levels that it leaves out are grey.
    palette
        Colours by label.
    ax
        Draw here.

    Returns
    -------
    The axes. The numbers are those of ``ck.get.sample_mds``.
    """
    table = distributions.sample_mds(adata, markers=markers, layer=layer, mask_obs=mask_obs)
    variance, table = table.attrs["variance"], table.reset_index()
    for key in color, label_key:
        if key is not None and key not in table:
            raise missing("column with one value per sample called", key, table.columns)
    ax = _style.axes(ax, 6, 4.4)
    places = table[["MDS1", "MDS2"]].to_numpy()
    look: dict[str, Any] = {"s": 55 if len(table) < 200 else 14, "edgecolors": "white", "linewidths": 0.5}
    if color is None:
        ax.scatter(*places.T, color=_style.BLUE, **look)
    elif color not in {*adata.obs, schema.SAMPLE} or (
        pd.api.types.is_numeric_dtype(table[color]) and table[color].nunique() > 8
    ):
        points = ax.scatter(table["MDS1"], table["MDS2"], c=table[color], cmap=_style.SEQUENTIAL, **look)
        ax.figure.colorbar(points, ax=ax, label=_style.literal(color), shrink=0.7)
    else:
        known, names = _style.label_colours(adata, color, palette), table[color].astype(str)
        for name in set(map(str, order or ())) - known.keys():
            raise missing(f"{color} called", name, known)
        colours = {name: known[name] for name in map(str, order or known) if name in set(names)}
        ax.scatter(*places.T, color=[colours.get(name, _style.MUTED) for name in names], **look)
        add_legend(ax, colours, color)
    ax.set(xlabel=f"MDS 1 ({variance[0]:.0%})", ylabel=f"MDS 2 ({variance[1]:.0%})")
    ax.set_aspect("equal", "datalim")
    ax.margins(0.12)
    if label_key is not None:
        _name_points(ax, places, table[label_key].map(str).to_numpy())
    return ax


def _name_points(ax: Axes, places: np.ndarray, names: np.ndarray) -> None:
    """Write names beside the outermost points, wherever one covers no other name or point."""
    ax.autoscale_view()
    ax.apply_aspect()
    taken = [Bbox([point - 2, point + 2]) for point in ax.transData.transform(places)]
    for at in np.argsort(-np.hypot(*(places - np.median(places, axis=0)).T))[:_MOST_NAMES]:
        for offset, ha, va in _SIDES:
            name = _style.literal(names[at])
            text = ax.annotate(name, places[at], offset, textcoords="offset points", ha=ha, va=va, fontsize=7)
            if not (extent := text.get_window_extent().padded(1)).count_overlaps(taken):
                taken.append(extent)
                break
            text.remove()

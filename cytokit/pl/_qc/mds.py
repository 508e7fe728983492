"""The samples of a study as points in a plane."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from cytokit._core import schema
from cytokit._core.adapter import Markers, Mask
from cytokit._core.errors import missing
from cytokit.get._qc import distributions
from cytokit.pl import _keys, _panels, _style
from cytokit.pl._order import chosen

_MOST_NAMES = 30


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
    ax = _panels.axes(ax, 5.4, 4.4)
    places = table[["MDS1", "MDS2"]].to_numpy()
    look: dict[str, Any] = {"s": 55 if len(table) < 200 else 14, "edgecolors": "white", "linewidths": 0.5}
    if color is None:
        ax.scatter(*places.T, color=_style.BLUE, **look)
    elif color not in {*adata.obs, schema.SAMPLE} or (
        pd.api.types.is_numeric_dtype(table[color]) and table[color].nunique() > 8
    ):
        points = ax.scatter(table["MDS1"], table["MDS2"], c=table[color], cmap=_style.SEQUENTIAL, **look)
        _keys.colour_bar(points, ax, color)
    else:
        known, names = _style.label_colours(adata, color, palette), table[color].astype(str)
        present = set(names)
        colours = {name: known[name] for name in chosen(order, known, f"{color} called") if name in present}
        ax.scatter(*places.T, color=[colours.get(name, _style.MUTED) for name in names], **look)
        _keys.legend(ax, colours, color)
    ax.set(xlabel=f"MDS 1 ({variance[0]:.0%})", ylabel=f"MDS 2 ({variance[1]:.0%})")
    ax.set_aspect("equal", "datalim")
    ax.margins(0.18)
    if label_key is not None:
        outermost = np.argsort(-np.hypot(*(places - np.median(places, axis=0)).T))
        _keys.name_points(ax, places[outermost], list(table[label_key].iloc[outermost[:_MOST_NAMES]]), 7)
    return ax

"""The heatmap of medians."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, Normalize

from cytokit import get
from cytokit._core import adapter, schema
from cytokit._core.adapter import Markers, Mask
from cytokit.methods.blocks.groups import group_sizes
from cytokit.pl import _keys, _panels, _style
from cytokit.pl._order import chosen

_LEGENDS = {"range": "median (0 negative, 1 brightest)", "zscore": "median, z-score", None: "median"}


def heatmap(
    adata: AnnData,
    groupby: str = schema.CLUSTER,
    *,
    layer: str | None = None,
    markers: Markers = None,
    mask_obs: Mask = None,
    scale: Literal["range", "zscore"] | None = "range",
    order: Sequence[str] | None = None,
    palette: Mapping[str, Any] | None = None,
    cmap: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each group's median of each marker, with the group's share of the cells.

    Parameters
    ----------
    adata, groupby, layer, markers, mask_obs, scale
        As in ``ck.get.medians``, which gives the table.
    order
        The groups to show, from the top. By default similar groups are adjacent.
    palette
        Colours of groups, for the dots beside their names.
    cmap
        The colours of the values.
    ax
        Where to draw.

    Returns
    -------
    The axes.
    """
    table = get.medians(adata, groupby, layer=layer, markers=markers, mask_obs=mask_obs, scale=scale)
    names = _similar_first(table) if order is None else chosen(order, table.index, "group")
    table = table.loc[names]
    n_groups, n_markers = table.shape
    margin = 0.07 * max(map(len, names))
    ax = _panels.axes(
        ax,
        2.0 + margin + 0.22 * n_markers,
        0.7 + 0.07 * table.columns.str.len().max() + 0.21 * max(n_groups, 6),
    )
    image = ax.imshow(
        table.to_numpy(),
        aspect="auto",
        interpolation="nearest",
        cmap=cmap or (_style.DIVERGING if scale == "zscore" else _style.SEQUENTIAL),
        norm={"range": Normalize(0, 1), "zscore": CenteredNorm(), None: None}[scale],
    )
    colours = _style.label_colours(adata, groupby, palette)
    ax.scatter(np.full(n_groups, -1), range(n_groups), 45, [colours[name] for name in names], clip_on=False)
    ax.set_xlim(-1.5, n_markers - 0.5)
    ax.set_xticks(range(n_markers), map(_style.literal, table.columns), rotation=90)
    ax.set_yticks(range(n_groups), map(_style.literal, names))
    ax.set_ylabel(_style.literal(groupby))
    shares = _shares(adata, groupby, mask_obs)[names]
    _keys.row_notes(ax, range(n_groups), map(_percent, shares))
    _panels.frameless(ax)
    _keys.colour_bar(image, ax, _LEGENDS[scale])
    return ax


def _similar_first(table: pd.DataFrame) -> list[str]:
    from scipy.cluster.hierarchy import leaves_list, linkage
    from scipy.spatial.distance import pdist

    if len(table) < 3:
        return list(table.index)
    tree = linkage(pdist(table), "average", optimal_ordering=len(table) <= 500)
    return list(table.index[leaves_list(tree)])


def _shares(adata: AnnData, groupby: str, mask_obs: Mask) -> pd.Series:
    rows = adapter.mask_rows(adata, mask_obs)
    groups, weights = adapter.categorical(adata, groupby)[rows], adapter.weights(adata)[rows]
    sizes = group_sizes(groups.codes, len(groups.categories), weights)
    return pd.Series(sizes / weights.sum(), groups.categories)


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else f"{share:.2%}" if share >= 0.0001 else "<0.01%"

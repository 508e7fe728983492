"""Cells on an embedding, and fine clusters on their tree."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from cytokit import get
from cytokit._core import adapter, schema
from cytokit._core.adapter import Mask
from cytokit._core.errors import InputError, missing
from cytokit.methods.blocks.groups import group_majority, group_quantiles
from cytokit.methods.blocks.sampling import subsample
from cytokit.pl import _style

_MOST_LABELS = 200


def embedding(
    adata: AnnData,
    color: str | Sequence[str] = schema.CLUSTER,
    *,
    basis: str = "umap",
    groupby: str | None = None,
    layer: str | None = None,
    mask_obs: Mask = None,
    order: Sequence[str] | None = None,
    palette: Mapping[str, Any] | None = None,
    max_cells: int = 100_000,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Draw a UMAP or t-SNE, coloured by groups or by markers. A supercell's area follows its size.

    Parameters
    ----------
    adata
        With a map from ``ck.tl.umap``, ``ck.tl.tsne`` or scanpy.
    color
        An ``obs`` column or a marker. Several make a panel each.
    basis
        The map: a key of ``obsm``, with or without its ``X_``.
    groupby
        An ``obs`` column, such as the condition, whose groups make a panel each.
    layer, mask_obs
        The marker values and the cells to show.
    order
        The groups to colour, in the legend's order. Others are grey.
    palette
        Colours of groups.
    max_cells
        The most cells that are drawn, chosen at random.
    ax
        Where to draw a single panel.

    Returns
    -------
    The axes, or the figure if there are several panels.
    """
    key = basis if basis in adata.obsm else f"X_{basis}"
    if key not in adata.obsm:
        raise missing("embedding", basis, adata.obsm, "Run ck.tl.umap or ck.tl.tsne first.")
    positions, weights = np.asarray(adata.obsm[key])[:, :2], adapter.weights(adata)
    rows = np.arange(adata.n_obs)[adapter.mask_rows(adata, mask_obs)]
    rows = rows[np.isfinite(positions[rows, 0])]
    if len(rows) == 0:
        raise InputError(f"None of these cells has a place in obsm[{key!r}]. Check mask_obs.")
    rng = np.random.default_rng(0)
    kept, weights = subsample(weights[rows], max_cells, rng)
    shuffled = rng.permutation(len(kept))  # or the last sample would cover the others
    rows, weights = rows[kept[shuffled]], weights[shuffled]
    areas = np.clip(30_000 / len(rows), 0.5, 25) * weights / weights.mean()

    colours = [color] if isinstance(color, str) else list(color)
    parts = {"": np.ones(len(rows), bool)}
    if groupby is not None:
        groups = adapter.categorical(adata, groupby)[rows].remove_unused_categories()
        parts = {name: groups == name for name in groups.categories}
    n_panels = len(colours) * len(parts)
    if not 1 <= n_panels <= (100 if ax is None else 1):
        raise InputError(f"That makes {n_panels} panels. A figure takes from 1 to 100, and ax= takes one.")
    own_figure = ax is None
    if n_panels == 1:
        panels = [_style.axes(ax, 4.6, 4.2)]
    else:
        columns = len(parts) if 1 < len(parts) <= 6 else 4
        panels = _style.grid(n_panels, ncols=columns, width=3, height=2.7, sharex=True, sharey=True)[1]
    unused = iter(panels)
    for name in colours:
        paint, legend = _paint(adata, name, _values(adata, name, layer)[rows], order, palette)
        for part, chosen in parts.items():
            panel = next(unused)
            shades = paint | {"c": paint["c"][chosen]}
            x, y = positions[rows[chosen]].T
            dots = panel.scatter(x, y, areas[chosen], lw=0, rasterized=True, **shades)
            _bare(panel, f"{name}: {part}" if part else name)
        _explain(panel, dots, legend, widen=own_figure)
    panels[0].set_xlabel(_style.literal(key.removeprefix("X_").upper()), loc="left", fontsize=9)
    return panels[0] if n_panels == 1 else panels[0].figure  # type: ignore[return-value]


def cluster_tree(
    adata: AnnData,
    color: str | None = None,
    *,
    key: str = schema.CLUSTER,
    layer: str | None = None,
    order: Sequence[str] | None = None,
    palette: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the FlowSOM tree: fine clusters joined to their most similar, with areas that follow their cells.

    Parameters
    ----------
    adata, key
        As in ``ck.get.cluster_tree``, which gives the table.
    color
        An ``obs`` column or a marker, of which each node shows the commonest label or the median.
        By default, the clusters.
    layer, order, palette, ax
        As in `embedding`.

    Returns
    -------
    The axes.
    """
    tree, color = get.cluster_tree(adata, key), color or key
    nodes = adapter.categorical(adata, str(tree.index.name)).set_categories(tree.index).codes
    values, weights = _values(adata, color, layer), adapter.weights(adata)
    if isinstance(values, pd.Categorical):
        commonest = group_majority(values.codes, nodes, len(tree), weights)[0]
        values = pd.Categorical.from_codes(commonest, values.categories)
    else:
        values = group_quantiles(values[:, None], nodes, len(tree), 0.5, weights)[:, 0]
    own_figure, ax = ax is None, _style.axes(ax, 6, 5.5)
    positions = tree[["x", "y"]]
    branches = np.stack([positions, positions.loc[tree["parent"]]], axis=1)
    ax.add_collection(LineCollection(list(branches), colors=_style.MUTED, linewidths=0.8, zorder=0))
    paint, legend = _paint(adata, color, values, order, palette)
    areas = 4 + 6000 * tree["n_cells"] / tree["n_cells"].sum()
    dots = ax.scatter(tree["x"], tree["y"], areas, edgecolors="white", linewidths=0.4, **paint)
    _bare(ax, color)
    _explain(ax, dots, legend, widen=own_figure)
    return ax


def _values(adata: AnnData, name: str, layer: str | None) -> Any:
    """Give a marker or a numeric column as an array, and any other column as labels."""
    if name in adata.obs:
        if pd.api.types.is_any_real_numeric_dtype(adata.obs[name]):
            return adata.obs[name].to_numpy(float, na_value=np.nan)
        return adapter.categorical(adata, name)
    if name not in adata.var_names:
        raise missing("marker or obs column", name, [*adata.var_names, *adata.obs.columns])
    return adapter.matrix(adata, layer)[:, adapter.marker_columns(adata, name)[0]]


def _paint(
    adata: AnnData, name: str, values: Any, order: Sequence[str] | None, palette: Mapping[str, Any] | None
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """Give the colour arguments of a scatter plot, and the legend's colours if the values are labels."""
    if not isinstance(values, pd.Categorical):
        low, high = np.nanquantile(values, [0.01, 0.995])
        return {"c": values, "cmap": _style.SEQUENTIAL, "vmin": low, "vmax": high}, None
    shown = list(values.remove_unused_categories().categories) if order is None else list(map(str, order))
    if len(shown) > _MOST_LABELS:
        raise InputError(f"obs[{name!r}] has {len(shown):,} groups. Choose up to {_MOST_LABELS} with order=.")
    colours = _style.label_colours(adata, name, palette)
    for label in shown:
        if label not in values.categories:
            raise missing("group", label, values.categories)
    legend = {label: colours[label] for label in shown}
    return {
        "c": to_rgba_array([*legend.values(), "#DDDDDD"])[values.set_categories(list(legend)).codes]
    }, legend


def _bare(ax: Axes, title: str) -> None:
    ax.set(xticks=[], yticks=[])
    ax.set_title(_style.literal(title), fontsize=10)
    ax.spines[:].set_visible(False)


def _explain(ax: Axes, dots: Any, legend: dict[str, Any] | None, *, widen: bool) -> None:
    """Add a colour bar or a legend, and make room for the legend in a figure of our own."""
    if legend is None:
        ax.figure.colorbar(dots, ax=ax, shrink=0.6, aspect=16).ax.tick_params(labelsize=8)
        return
    inches = ax.get_position().height * ax.figure.bbox.height / ax.figure.dpi
    columns = max(1, -(-len(legend) // max(4, int(inches / 0.18))))
    handles = [Line2D([], [], ls="", marker="o", color=colour) for colour in legend.values()]
    labels = list(map(_style.literal, legend))
    style: dict[str, Any] = {"frameon": False, "fontsize": 8, "handletextpad": 0, "columnspacing": 0.6}
    ax.legend(handles, labels, loc="center left", bbox_to_anchor=(1, 0.5), ncols=columns, **style)
    if widen and isinstance(ax.figure, Figure):
        ax.figure.set_figwidth(
            ax.figure.get_figwidth() + columns * (0.4 + 0.07 * max(map(len, ["", *labels])))
        )

"""Clusters as the nodes of a tree or a graph."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from cytokit import get
from cytokit._core import adapter, schema
from cytokit.get._embedding import colour_values
from cytokit.methods.blocks.groups import group_majority, group_quantiles, group_sizes
from cytokit.pl import _panels, _style
from cytokit.pl._paint import bare, explain, paint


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
        As in ``ck.pl.embedding``.

    Returns
    -------
    The axes.
    """
    tree, color = get.cluster_tree(adata, key), color or key
    shades, legend = paint(adata, color, _typical(adata, tree.index, color, layer), order, palette)
    ax, positions = _panels.axes(ax, 6, 5.5), tree[["x", "y"]]
    branches = np.stack([positions, positions.loc[tree["parent"]]], axis=1)
    ax.add_collection(LineCollection(list(branches), colors=_style.MUTED, linewidths=0.8, zorder=0))
    areas = 10 + 6000 * tree["n_cells"] / tree["n_cells"].sum()
    dots = ax.scatter(tree["x"], tree["y"], areas, edgecolors="white", linewidths=0.4, **shades)
    bare(ax, color)
    explain(ax, dots, legend)
    return ax


def cluster_graph(
    adata: AnnData,
    color: str | None = None,
    *,
    key: str = schema.CLUSTER,
    min_share: float = 0.005,
    layer: str | None = None,
    order: Sequence[str] | None = None,
    palette: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the graph of PhenoGraph, X-shift or CosTaL, with a node for each cluster.

    Areas follow the cells. Two clusters with a thick link run into each other; one with none is an island.

    Parameters
    ----------
    adata, key
        As in ``ck.get.cluster_graph``, which gives the table.
    color
        An ``obs`` column or a marker, of which each node shows the commonest label or the median.
        By default, the clusters.
    min_share
        Draw a link if it has more than this share of either cluster's link weight.
    layer, order, palette, ax
        As in ``ck.pl.embedding``.

    Returns
    -------
    The axes.
    """
    table, color = get.cluster_graph(adata, key), color or key
    shares = np.maximum(table, table.T).to_numpy()
    shades, legend = paint(adata, color, _typical(adata, table.index, color, layer), order, palette)
    ax = _panels.axes(ax, 6, 5.5)
    positions, links = _layout(shares), np.argwhere(np.triu(shares > min_share, 1))
    widths = 10 * np.sqrt(shares[tuple(links.T)])
    ax.add_collection(LineCollection(list(positions[links]), colors=_style.MUTED, lw=widths, zorder=0))
    sizes = group_sizes(_node_of(adata, table.index), len(table), adapter.weights(adata))
    areas = 190 + 700 * sizes / max(sizes.max(), 1)
    dots = ax.scatter(positions[:, 0], positions[:, 1], areas, edgecolors="white", **shades)
    dots.update_scalarmappable()
    for name, (x, y), face in zip(table.index, positions, dots.get_facecolor(), strict=True):
        ax.text(x, y, name, ha="center", va="center", fontsize=8, color=_style.ink(face))
    ax.margins(0.08)
    bare(ax, color)
    if color != key:
        explain(ax, dots, legend)
    return ax


def _node_of(adata: AnnData, nodes: pd.Index) -> np.ndarray:
    return adapter.categorical(adata, str(nodes.name)).set_categories(nodes).codes


def _typical(adata: AnnData, nodes: pd.Index, color: str, layer: str | None) -> np.ndarray | pd.Categorical:
    """Give each node its cells' commonest label, or their median."""
    values, node_of, weights = (
        colour_values(adata, color, layer),
        _node_of(adata, nodes),
        adapter.weights(adata),
    )
    if isinstance(values, pd.Categorical):
        commonest = group_majority(values.codes, node_of, len(nodes), weights)[0]
        return pd.Categorical.from_codes(commonest, values.categories)
    return group_quantiles(values[:, None], node_of, len(nodes), 0.5, weights)[:, 0]


def _layout(shares: np.ndarray) -> np.ndarray:
    """Place nodes by Kamada and Kawai's springs: a link is one unit longer for each tenfold fall in share."""
    import igraph
    from scipy.sparse.csgraph import shortest_path

    paths = shortest_path(1 - np.log10(shares.clip(1e-4, 1)), method="D", directed=False)
    lengths = paths[np.triu_indices(len(paths), 1)].tolist()
    graph = igraph.Graph.Full(len(paths))
    return np.array(graph.layout_kamada_kawai(seed=graph.layout_circle(), weights=lengths or None).coords)

"""The picture of a clustering that splits on one marker at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

from cytokit import get
from cytokit._core import schema
from cytokit._core.errors import require_count
from cytokit.pl import _panels, _style


def split_tree(
    adata: AnnData,
    key: str = schema.CLUSTER,
    *,
    max_leaves: int = 40,
    palette: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the tree of Cytometree or CCAST, with each branch named by its marker and threshold.

    Parameters
    ----------
    adata, key
        As in ``ck.get.split_tree``, which gives the table.
    max_leaves
        The most tips. The largest nodes are opened first, and a grey tip stands for a closed branch.
    palette
        Colours for some or all cluster numbers.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    require_count("max_leaves", max_leaves)
    tree = get.split_tree(adata, key)
    opened = (
        tree["n_cells"][tree["marker"].notna()]
        .sort_values(ascending=False, kind="stable")
        .index[: max_leaves - 1]
    )
    shown = tree[tree["parent"].isin([-1, *opened])]
    tips = shown.drop(opened)
    heights = dict(zip(tips.index, np.arange(len(tips), dtype=float), strict=True))
    ax = _panels.axes(ax, 3 + 1.05 * shown["depth"].max(), 0.7 + 0.24 * len(tips))
    for node in sorted(opened, reverse=True):
        split = tree.loc[node]
        low, high = (heights[child] for child in shown.index[shown["parent"] == node])
        heights[node], x = (low + high) / 2, split["depth"]
        ax.plot([x + 1, x, x, x + 1], [low, low, high, high], color=_style.MUTED, linewidth=1)
        for y, sign in (low, "<"), (high, "≥"):
            at = split["threshold"]
            rule = f"{split['marker']} {sign} {at:{'.0f' if abs(at) >= 100 else '.2g'}}"
            ax.text(x + 0.05, y, _style.literal(rule), fontsize=7, va="bottom")
    colours = _style.palette(range(tree["cluster"].nunique())) | _style.label_colours(adata, key, palette)
    for node, tip in tips.iterrows():
        share, is_leaf = tip["n_cells"] / tree["n_cells"].iloc[0], isinstance(tip["cluster"], str)
        position, colour = (tip["depth"], heights[node]), colours[tip["cluster"]] if is_leaf else _style.MUTED
        ax.scatter(*position, 20 + 250 * share, color=colour, zorder=3)
        text = f"cluster {tip['cluster']}: {share:.1%}" if is_leaf else f"more splits: {share:.1%}"
        ax.annotate(text, position, (9, 0), textcoords="offset points", fontsize=8, va="center")
    ax.set(xlim=(-0.1, shown["depth"].max() + 1.3), ylim=(-0.8, len(tips)))
    _style.title(ax, key)
    ax.set_axis_off()
    return ax

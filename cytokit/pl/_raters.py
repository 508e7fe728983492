"""Agreement between raters."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cytokit.methods.gates.raters import RaterAgreement
from cytokit.pl import _panels, _style
from cytokit.pl._matrix import draw_matrix

_TITLES = {"mean_kappa": "mean kappa", "kappa": "kappa", "ari": "ARI"}


def rater_agreement(
    agreement: RaterAgreement, *, measure: str = "mean_kappa", layers: int | Sequence[int] | None = None
) -> Figure:
    """Show, for each layer, the raters' dendrogram and heatmap, and which populations they differ on.

    Parameters
    ----------
    agreement
        The result of ``ck.tl.compare_raters``, which holds the numbers.
    measure
        ``"mean_kappa"``, ``"kappa"`` or ``"ari"``.
    layers
        The layers to show; by default all.

    Returns
    -------
    The figure. On its right, each dot is a pair of raters and each bar their mean.
    """
    shown = agreement.pairs["layer"].unique() if layers is None else np.atleast_1d(layers)
    matrices = {layer: agreement.matrix(layer, measure) for layer in shown}
    tables = {layer: agreement.populations[agreement.populations["layer"] == layer] for layer in shown}
    side = max(2.2, 0.42 * len(matrices[shown[0]]))
    heights = [max(side, 0.17 * tables[layer]["population"].nunique()) + 0.9 for layer in shown]
    figure = _panels.new_figure(side + 7, sum(heights))
    rows = figure.subplots(len(shown), 3, width_ratios=[1, side, 3], height_ratios=heights, squeeze=False)
    for layer, (tree, heatmap, dots) in zip(shown, rows, strict=True):
        order = _draw_dendrogram(tree, agreement.linkage(layer, measure))
        _draw_heatmap(heatmap, matrices[layer].iloc[order, order])
        _style.title(heatmap, f"Layer {layer}: {_TITLES[measure]}")
        tree.set_xlabel(f"1 − {_TITLES[measure]}", fontsize=9)
        _draw_populations(dots, tables[layer], "ari" if measure == "ari" else "kappa")
    return figure


def _draw_dendrogram(ax: Axes, linkage: np.ndarray) -> list[int]:
    from scipy.cluster.hierarchy import dendrogram

    branches = dendrogram(linkage, no_plot=True)
    for places, heights in zip(branches["icoord"], branches["dcoord"], strict=True):
        ax.plot(heights, (np.array(places) - 5) / 10, color="black", linewidth=1)
    ax.set(xlim=(1.05 * linkage[:, 2].max() or 1, 0), ylim=(len(linkage) + 0.5, -0.5), yticks=[])
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.locator_params("x", nbins=2)
    ax.tick_params(labelsize=8)
    return branches["leaves"]


def _draw_heatmap(ax: Axes, matrix: pd.DataFrame) -> None:
    low = min(0.5, np.nanmin(matrix))
    draw_matrix(ax, matrix, "{:.2f}".format, cmap=_style.SEQUENTIAL, vmin=low, vmax=1)


def _draw_populations(ax: Axes, table: pd.DataFrame, measure: str) -> None:
    means = table.groupby("population")[measure].mean().sort_values(ascending=False)
    rows = means.index.get_indexer(table["population"])
    ax.scatter(table[measure], rows, s=14, color=_style.BLUE, alpha=0.5, linewidths=0)
    ax.scatter(means, range(len(means)), s=90, marker="|", color="black")
    ax.set_yticks(range(len(means)), list(map(_style.literal, means.index)))
    ax.set(xlim=(min(0, table[measure].min()) - 0.02, 1.02), ylim=(max(1, len(means)) - 0.5, -0.5))
    ax.set_xlabel(f"{_TITLES[measure]} of each population", fontsize=9)
    _panels.tidy(ax, size=8)

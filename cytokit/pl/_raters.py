"""Agreement between raters."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cytokit.methods.gates.raters import RaterAgreement
from cytokit.pl import _style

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
    figure = plt.figure(figsize=(side + 7, sum(heights)), layout="constrained")
    rows = figure.subplots(len(shown), 3, width_ratios=[1, side, 3], height_ratios=heights, squeeze=False)
    for layer, (tree, heatmap, dots) in zip(shown, rows, strict=True):
        order = _draw_dendrogram(tree, agreement.linkage(layer, measure))
        _draw_heatmap(heatmap, matrices[layer].iloc[order, order])
        heatmap.set_title(f"Layer {layer}: {_TITLES[measure]}", fontsize=10)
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
    values, names = matrix.to_numpy(), list(map(_style.literal, matrix.index))
    low = min(0.5, np.nanmin(values))
    ax.imshow(values, cmap=_style.SEQUENTIAL, vmin=low, vmax=1, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        colour = "white" if value < low + 0.6 * (1 - low) else "black"
        ax.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize=8, color=colour)
    ax.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(len(names)), names)
    ax.tick_params(length=0, labelsize=9)
    ax.spines[:].set_visible(False)


def _draw_populations(ax: Axes, table: pd.DataFrame, measure: str) -> None:
    means = table.groupby("population")[measure].mean().sort_values(ascending=False)
    rows = means.index.get_indexer(table["population"])
    ax.scatter(table[measure], rows, s=14, color=_style.BLUE, alpha=0.5, linewidths=0)
    ax.scatter(means, range(len(means)), s=90, marker="|", color="black")
    ax.set_yticks(range(len(means)), list(map(_style.literal, means.index)))
    ax.set(xlim=(min(0, table[measure].min()) - 0.02, 1.02), ylim=(max(1, len(means)) - 0.5, -0.5))
    ax.set_xlabel(f"{_TITLES[measure]} of each population", fontsize=9)
    ax.tick_params(labelsize=8)
    ax.spines[["top", "right"]].set_visible(False)

"""Why there are this many clusters."""

from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from cytokit import get
from cytokit._core import schema
from cytokit.methods.cluster.quorum.valleys import DEEP
from cytokit.pl import _panels, _style

_MEASURES = {
    "valley": "depth of the valley at the new split",
    "unimodality": "unimodal markers (%)",
    "sum_of_squares": "sum of squares within clusters",
}


def cluster_evidence(adata: AnnData, key: str = schema.CLUSTER, *, ax: Axes | None = None) -> Axes:
    """Draw the measure by which the number of clusters was chosen, and mark the present number.

    For the default method, each bar is the split that adds one cluster. It is 1 where the two halves lie far
    apart or each has a marker of its own, and 0 where the density does not fall between them, so
    that they are slices of one population.

    Parameters
    ----------
    adata, key
        As in ``ck.get.cluster_evidence``, which gives the table.
    ax
        Where to draw.

    Returns
    -------
    The axes.
    """
    table = get.cluster_evidence(adata, key)
    measure = next(name for name in table if name != "n_clusters")
    ax = _panels.axes(ax, 5, 3.2)
    if measure == "valley":
        ax.bar(table["n_clusters"], table[measure], color=_style.BLUE)
        ax.axhline(DEEP, color=_style.MUTED, linewidth=1, label="deep enough")
    else:
        ax.plot(table["n_clusters"], table[measure], "o-", markersize=3, color=_style.BLUE)
    if "fit" in table:
        ax.plot(table["n_clusters"], table["fit"], color=_style.MUTED, label="fitted curve")
    for number in table.loc[table["chosen"], "n_clusters"]:
        ax.axvline(number, color=_style.ACCENT, linestyle="--", label=f"{number} clusters")
    ax.legend(frameon=False, fontsize=9, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    ax.set(xlabel="number of clusters", ylabel=_MEASURES.get(measure, measure.replace("_", " ")))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax

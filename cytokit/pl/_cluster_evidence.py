"""Why there are this many clusters."""

from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from cytokit import get
from cytokit._core import schema
from cytokit.pl import _panels, _style

_MEASURES = {
    "score": "reproducible, distinct clusters (net)",
    "unimodality": "unimodal markers (%)",
    "sum_of_squares": "sum of squares within clusters",
}


def cluster_evidence(adata: AnnData, key: str = schema.CLUSTER, *, ax: Axes | None = None) -> Axes:
    """Draw the measure by which the number of clusters was chosen, and mark the present number.

    The default method takes the largest number that scores near the best, which may lie right of the peak:
    two clusters are easier to merge than a hidden one is to find. The band shows the scores at least as good.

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
    ax.plot(table["n_clusters"], table[measure], "o-", markersize=3, color=_style.BLUE)
    if "fit" in table:
        ax.plot(table["n_clusters"], table["fit"], color=_style.MUTED, label="fitted curve")
    is_automatic = measure == "score" and get.clustering(adata, key).n_clusters is None
    for number, value in table.loc[table["chosen"], ["n_clusters", measure]].itertuples(index=False):
        ax.axvline(number, color=_style.ACCENT, linestyle="--", label=f"{number} clusters")
        if is_automatic and value < (best := table["score"].max()):
            ax.axhspan(value, best, color=_style.ACCENT, alpha=0.12, lw=0, label="near the best score")
            _style.title(ax, "The most clusters that still score near the best")
        ax.legend(frameon=False, fontsize=9)
    ax.set(xlabel="number of clusters", ylabel=_MEASURES.get(measure, measure.replace("_", " ")))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax

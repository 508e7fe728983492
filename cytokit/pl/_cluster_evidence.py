"""Why there are this many clusters."""

from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from cytokit import get
from cytokit._core import schema
from cytokit.pl import _style

_MEASURES = {
    "score": "reproducible, distinct clusters (net)",
    "unimodality": "unimodal markers (%)",
    "sum_of_squares": "sum of squares within clusters",
}


def cluster_evidence(adata: AnnData, key: str = schema.CLUSTER, *, ax: Axes | None = None) -> Axes:
    """Draw the measure by which the number of clusters was chosen, and mark the present number.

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
    ax = _style.axes(ax, 5, 3.2)
    ax.plot(table["n_clusters"], table[measure], "o-", markersize=3, color=_style.BLUE)
    if "fit" in table:
        ax.plot(table["n_clusters"], table["fit"], color=_style.MUTED, label="fitted curve")
    for number in table["n_clusters"][table["chosen"]]:
        ax.axvline(number, color=_style.ACCENT, linestyle="--", label=f"{number} clusters")
        ax.legend(frameon=False)
    ax.set(xlabel="number of clusters", ylabel=_MEASURES.get(measure, measure.replace("_", " ")))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax

"""How much purity supercells lose as they grow."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from cytokit import get, tl
from cytokit._core import adapter
from cytokit._core.adapter import Markers, Mask
from cytokit._core.log import progress, quiet
from cytokit._core.seeds import Rng, resolve_seed
from cytokit.benchmark._clustering import true_labels
from cytokit.benchmark._runner import sorted_counts, without_labels
from cytokit.pl import _panels, _style

#: A smaller population could not fill one supercell, whatever the method.
_FEWEST_CELLS = 50


@dataclass(repr=False)
class Compression:
    """The result of `compression`.

    Attributes
    ----------
    summary
        For each ``gamma``: the ``n_supercells``; their mean ``purity`` and its 5th percentile ``purity_low``;
        the share of them that is ``mixed``, with a purity under 0.5; the share of cells that have their
        supercell's label, ``by_cell``; and the mean purity of ``random`` groups of the same sizes.
    populations
        Populations x gammas, largest first: the share of its cells in supercells that carry its label.
    n_cells
        The size of each population.
    """

    summary: pd.DataFrame
    populations: pd.DataFrame
    n_cells: pd.Series

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw purity beside that of random groups, and the worst kept population of 50 cells or more."""
        ax, table = _panels.axes(ax, 7.5, 3.6), self.summary
        ax.plot(table.index, table["purity"], "o-", color=_style.BLUE, markersize=4, label="Mean purity")
        band = "95% of the supercells"
        ax.fill_between(table.index, table["purity_low"], 1, color=_style.BLUE, alpha=0.15, lw=0, label=band)
        ax.plot(table.index, table["random"], "s-", color="0.5", markersize=4, label="Random groups")
        if not (large := self.populations[self.n_cells >= _FEWEST_CELLS]).empty:
            worst = large.mean(axis=1).idxmin()
            name = f"Share kept of the worst population,\n{worst} ({self.n_cells[worst]:,.0f} cells)"
            ax.plot(large.loc[worst], "^--", color=_style.ACCENT, markersize=4, label=_style.literal(name))
        ax.set(xlabel="Cells in a supercell (gamma)", ylabel="Purity", ylim=(0, 1.02))
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
        return ax

    def __repr__(self) -> str:
        return self.summary.round(3).to_string()


def compression(
    adata: AnnData,
    label_key: str,
    *,
    gammas: Sequence[int] = tuple(range(5, 55, 5)),
    method: Any = None,
    layer: str | None = None,
    markers: Markers = None,
    mask_obs: Mask = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
) -> Compression:
    """Measure how well supercells of each size keep gates apart (Putri et al. 2024, Genome Biol 25:89).

    The tree is built once and cut for each gamma. Ungated cells join supercells, but are not scored.
    ``adata`` is not changed.

    Parameters
    ----------
    adata, label_key
        Transformed cells, and their column of true populations.
    gammas
        The numbers of cells in a supercell. The paper's are 5, 10 and so on to 50.
    method, layer, markers, mask_obs, rng, n_jobs
        As in ``ck.tl.supercells``.

    Returns
    -------
    The purity at each gamma, overall and by population, with its figure.
    """
    sizes, seed = sorted_counts("gammas", gammas), resolve_seed(rng)
    chosen = adapter.select(adata, layer=layer, markers=markers, mask_obs=mask_obs)
    truth, cells = true_labels(adata, label_key, chosen), without_labels(adata, layer)[chosen.rows].copy()
    cells.obs["truth"] = truth
    weights = pd.Series(chosen.weights).groupby(truth, observed=True)
    n_cells = weights.sum().sort_values(ascending=False).rename("n_cells").rename_axis("population")
    generator, shuffled = np.random.default_rng(seed), np.arange(cells.n_obs)
    for rows in chosen.by_sample.values():
        shuffled[rows] = generator.permutation(shuffled[rows])
    cells.obs["random"] = truth[shuffled]
    summary, kept = {}, {}
    for gamma in progress(sizes, "Varying gamma", unit="cut"):
        with quiet():
            made = tl.supercells(cells, gamma=gamma, method=method, markers=markers, rng=seed, n_jobs=n_jobs)
        table = get.purity(cells, "truth")
        agreeing = (table["purity"] * table["n_cells"]).groupby(table["label"], observed=False).sum()
        kept[gamma] = agreeing[n_cells.index].to_numpy() / n_cells
        summary[gamma] = {
            "n_supercells": made.n_obs,
            "purity": table["purity"].mean(),
            "purity_low": table["purity"].quantile(0.05),
            "mixed": (table["purity"] < 0.5).mean(),
            "by_cell": agreeing.sum() / n_cells.sum(),
            "random": get.purity(cells, "random")["purity"].mean(),
        }
    return Compression(
        pd.DataFrame.from_dict(summary, "index").rename_axis("gamma"),
        pd.DataFrame(kept).rename_axis(columns="gamma"),
        n_cells,
    )

"""The evaluation of clustering tools in Liu et al. 2025, for any gated cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cytokit._core import adapter
from cytokit._core.adapter import Markers, Mask, Selection
from cytokit._core.errors import InputError, missing, require_count
from cytokit._core.log import progress
from cytokit._core.seeds import Rng, resolve_seed
from cytokit.benchmark import _figures
from cytokit.benchmark._ranks import rank_sums
from cytokit.benchmark._runner import Methods, Run, Runner, by_title, configured, count_option
from cytokit.benchmark._scores import MEASURES, as_labels, population_scores, scores

_FEWEST_RARE_CELLS = 10


@dataclass(repr=False)
class ClusteringComparison:
    """The result of `clustering`.

    Attributes
    ----------
    runs
        For each ``dataset``, ``labels`` column, ``method`` and ``seed``: the ``status`` and its ``note``,
        the ``n_clusters`` asked for and ``n_found``, ``seconds``, every measure of `scores`, and ``f_rare``,
        the mean F of the rare populations.
    populations
        `population_scores` for each run, and whether the population is ``rare``.
    """

    runs: pd.DataFrame
    populations: pd.DataFrame

    @property
    def summary(self) -> pd.DataFrame:
        """Each method's means over its finished runs, and the number ``unfinished``; best first."""
        means = self._means().groupby("method")[[*MEASURES, "f_rare", "n_found", "seconds"]].mean()
        unfinished = (self.runs["status"] != "ok").groupby(self.runs["method"]).sum()
        return means.assign(unfinished=unfinished).loc[self.ranks().index]

    def spread(self, measure: str = "ari") -> pd.DataFrame:
        """Give a measure's ``mean``, ``std``, ``min`` and ``max`` over the seeds."""
        runs = self.runs.groupby(["dataset", "labels", "method"], sort=False)
        return runs[self._measure(measure)].agg(["mean", "std", "min", "max"])

    def ranks(self, f_measure: str = "f_best") -> pd.DataFrame:
        """Rank the methods as Liu et al. do: by ARI and F on each layer, and by F on rare populations.

        Methods are ranked within each data set, those that never finished last, and again by their mean rank.
        ``overall`` orders the ``rank_sum``. Rare populations are those of each data set's last layer.
        """
        means = self._means().reset_index()
        layers = means.groupby("labels", sort=False)
        criteria = {
            f"{title}, {key}": (rows, measure)
            for key, rows in layers
            for title, measure in (("ARI", "ari"), ("F", self._measure(f_measure)))
        }
        finest = means[means["labels"] == means.groupby("dataset")["labels"].transform("last")]
        criteria["F, rare"] = finest, "f_rare"
        tables = {
            title: rows.pivot(index="method", columns="dataset", values=measure)
            for title, (rows, measure) in criteria.items()
        }
        return rank_sums(means["method"].unique(), tables)

    def plot_scores(
        self,
        measures: str | Sequence[str] = ("ari", "f_best"),
        *,
        order: Sequence[str] | None = None,
        palette: Mapping[str, Any] | None = None,
    ) -> Figure:
        """Draw a panel for each layer and measure: a dot for each data set, and its range over the seeds."""
        chosen = [measures] if isinstance(measures, str) else measures
        spreads = {MEASURES.get(measure, "F, rare"): self.spread(measure).reset_index() for measure in chosen}
        return _figures.dots(spreads, self._order(order), palette)

    def plot_ranks(self, *, order: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
        """Draw `ranks`."""
        return _figures.ranks(self.ranks(), order, ax)

    def plot_time(
        self, measure: str = "ari", *, order: Sequence[str] | None = None, ax: Axes | None = None
    ) -> Axes:
        """Draw each method's mean time against a mean score. A line joins those that none beats in both."""
        title = MEASURES.get(self._measure(measure), "F, rare")
        return _figures.trade_off(self.summary.loc[self._order(order)], measure, title, ax)

    def plot_populations(
        self,
        dataset: str | None = None,
        label_key: str | None = None,
        *,
        rare_only: bool = False,
        order: Sequence[str] | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw each population's F, largest first; by default for the first data set's last layer."""
        rows = self.populations
        for column, wanted, default in ("dataset", dataset, 0), ("labels", label_key, -1):
            if rows.empty:
                raise InputError("No run finished, so there is nothing to draw. See the notes in .runs.")
            if wanted is not None and wanted not in set(rows[column]):
                raise missing(column, wanted, rows[column].unique())
            rows = rows[rows[column] == (wanted or rows[column].iloc[default])]
        if rare_only and (rows := rows[rows["rare"]]).empty:
            raise InputError("None of these populations is rare. Raise rare=, or leave out rare_only.")
        shares = rows.groupby("population")["share"].first().sort_values(ascending=False)
        table = rows.pivot_table("f", "method", "population").reindex(
            self._order(order), columns=shares.index
        )
        table.columns = [f"{name} ({100 * share:.2g}%)" for name, share in shares.items()]
        return _figures.heatmap(
            table, "F of the best cluster", (0, 1), lambda f: f"{f:.2f}".removeprefix("0"), ax
        )

    def _means(self) -> pd.DataFrame:
        return self.runs.groupby(["dataset", "labels", "method"], sort=False).mean(numeric_only=True)

    def _order(self, order: Sequence[str] | None) -> list[str]:
        return _figures.ordered(self.ranks().index, order)

    @staticmethod
    def _measure(measure: str) -> str:
        if measure not in (*MEASURES, "f_rare"):
            raise missing("measure", measure, [*MEASURES, "f_rare"])
        return measure

    def __repr__(self) -> str:
        return self.summary.round(3).to_string()


def clustering(
    adata: AnnData | Mapping[str, AnnData],
    label_key: str | Sequence[str],
    *,
    methods: Methods = None,
    n_repeats: int = 1,
    rare: float = 0.01,
    time_limit: float | None = 600,
    layer: str | None = None,
    markers: Markers = None,
    mask_obs: Mask = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
) -> ClusteringComparison:
    """Score clustering methods against manual gates, as Liu et al. 2025 (Brief Bioinform 26:bbae633) did.

    All cells are clustered, and the gated ones are scored. A method that fails or passes the time limit is
    recorded as such, and the others go on. ``adata`` is not changed.

    Parameters
    ----------
    adata
        Transformed cells or supercells, or a dict of several data sets by name.
    label_key
        The column of true populations, or several layers of gates from coarse to fine. A data set may lack
        some of them.
    methods
        Names or estimators, ours or scikit-learn's, or a dict of them by title; by default all of ours.
        A method given by name is told the true number of populations if it takes one. An estimator runs as
        it is configured.
    n_repeats
        The runs of each method, each with the next seed.
    rare
        The share of the gated cells under which a population is rare. It needs 10 cells to count.
    time_limit
        The seconds that one run may take, in a process of its own. ``None`` runs it in this one.
    layer, markers, mask_obs, rng, n_jobs
        As in ``ck.tl.cluster``.

    Returns
    -------
    The scores of every run and population, with their summary, spread, ranks and figures.
    """
    require_count("n_repeats", n_repeats)
    if not 0 <= rare <= 1:
        raise InputError(f"rare is a share of the cells, from 0 to 1, not {rare}.")
    sets = dict(adata) if isinstance(adata, Mapping) else {"cells": adata}
    keys = [label_key] if isinstance(label_key, str) else list(label_key)
    if not sets or not keys:
        raise InputError("The comparison needs at least one data set and one label_key.")
    for key in keys:
        if not any(key in one.obs for one in sets.values()):
            raise missing("obs column", key, next(iter(sets.values())).obs)
    chosen, first_seed = by_title(methods), resolve_seed(rng)
    cells = {
        name: adapter.select(one, layer=layer, markers=markers, mask_obs=mask_obs)
        for name, one in sets.items()
    }
    truths = {
        name: {
            key: true_labels(one, key, cells[name]) for key in [key for key in keys if key in one.obs] or keys
        }
        for name, one in sets.items()
    }

    runs, populations = [], []
    jobs = list(product(chosen.items(), sets, range(first_seed, first_seed + n_repeats)))
    with Runner(time_limit, n_jobs) as runner:
        for (title, method), name, seed in progress(jobs, "Comparing clusterings", unit="run"):
            fits: dict[int | None, Run] = {}  # a method that is told no number serves every layer
            for key, truth in truths[name].items():
                k = len(truth.categories) if isinstance(method, str) and count_option(method) else None
                if k not in fits:
                    fits[k] = runner.run(title, configured(method, seed, k), cells[name])
                setting = {"dataset": name, "labels": key, "method": title, "seed": seed}
                row = setting | {"n_clusters": k or np.nan} | scored(fits[k], truth, cells[name])
                row["f_rare"] = np.nan
                if (labels := fits[k].labels) is not None:
                    each = population_scores(truth, labels, weights=cells[name].weights)
                    each["rare"] = (each["share"] < rare) & (each["n_cells"] >= _FEWEST_RARE_CELLS)
                    populations += [setting | one for one in each.reset_index().to_dict("records")]
                    row["f_rare"] = each.loc[each["rare"], "f"].mean()
                runs.append(row)
    return ClusteringComparison(pd.DataFrame(runs), pd.DataFrame(populations))


def true_labels(adata: AnnData, key: str, cells: Selection) -> pd.Categorical:
    """Read the populations of the chosen cells."""
    truth = as_labels(adapter.categorical(adata, key)[cells.rows]).remove_unused_categories()
    if len(truth.categories) < 2:
        raise InputError(f"obs[{key!r}] has under two populations among these cells. Name another column.")
    return truth


def scored(run: Run, truth: pd.Categorical, cells: Selection) -> dict[str, Any]:
    """Describe a run, with every measure: NaN if it did not finish."""
    if run.labels is None:
        return run.row() | dict.fromkeys(MEASURES, np.nan)
    return run.row() | scores(truth, run.labels, weights=cells.weights).to_dict()

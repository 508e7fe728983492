"""How scores depend on the number of clusters, and time on the number of cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from cytokit._core import adapter
from cytokit._core.adapter import Markers, Mask
from cytokit._core.errors import InputError, listing, missing, require_count, require_positive
from cytokit._core.log import progress
from cytokit._core.seeds import Rng, resolve_seed
from cytokit._formats.tables import Table
from cytokit.benchmark import _figures
from cytokit.benchmark._clustering import scored, true_labels
from cytokit.benchmark._labellers import KNOWN, Labellers
from cytokit.benchmark._runner import (
    Methods,
    Run,
    Runner,
    by_title,
    configured,
    count_option,
    sorted_counts,
    take,
    without_labels,
)
from cytokit.benchmark._scores import MEASURES

SIZES = tuple(1000 * 2**step for step in range(8))


@dataclass(repr=False)
class Sensitivity:
    """The result of `sensitivity`.

    Attributes
    ----------
    runs
        For each ``method``, ``n_clusters`` and ``seed``: the ``status``, ``seconds`` and `scores`.
    n_populations
        The true number.
    """

    runs: pd.DataFrame
    n_populations: int

    def table(self, measure: str = "ari") -> pd.DataFrame:
        """Give a measure's mean over the seeds, as methods x numbers of clusters."""
        if measure not in MEASURES:
            raise missing("measure", measure, MEASURES)
        return _wide(self.runs, "n_clusters", measure)

    def plot(
        self,
        measure: str = "ari",
        *,
        order: Sequence[str] | None = None,
        palette: Mapping[str, Any] | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw `table`, with a dashed line at the true number."""
        ax = _figures.lines(self.table(measure), {}, order, palette, ax)
        ax.axvline(self.n_populations, color="0.5", linestyle="--", linewidth=1, zorder=0)
        ax.set(xlabel="Clusters asked for", ylabel=MEASURES[measure])
        return ax

    def __repr__(self) -> str:
        return self.table().round(3).to_string()


@dataclass(repr=False)
class Scaling:
    """The result of `scaling` and of `labelling_scaling`.

    Attributes
    ----------
    runs
        For each ``method`` and ``n_cells``: the ``status`` and ``seconds``.
    """

    runs: pd.DataFrame

    @property
    def seconds(self) -> pd.DataFrame:
        """Methods x numbers of cells."""
        return _wide(self.runs, "n_cells", "seconds")

    @property
    def slopes(self) -> pd.Series:
        """The slope of log time on log cells, over the finished runs: 1 is linear and 2 quadratic."""

        def slope(seconds: pd.Series) -> float:
            logs = np.log(seconds.dropna())
            return np.polyfit(np.log(logs.index.to_numpy(float)), logs, 1)[0] if len(logs) > 1 else np.nan

        return self.seconds.apply(slope, axis=1).rename("slope")

    def plot(
        self,
        *,
        order: Sequence[str] | None = None,
        palette: Mapping[str, Any] | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the times on logarithmic axes, with each slope in the legend."""
        notes = {method: f" (slope {slope:.2f})" for method, slope in self.slopes.dropna().items()}
        ax = _figures.lines(self.seconds, notes, order, palette, ax, "A slope of 1 is linear")
        ax.set(xscale="log", yscale="log", xlabel="Cells (log scale)", ylabel="Seconds (log scale)")
        low, high = ax.get_ylim()
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.set_yticks([], minor=True)
        sizes = self.seconds.columns
        ax.set_xticks(sizes, [f"{size / 1000:.4g}k" for size in sizes])
        ax.set_xticks([], minor=True)
        return ax

    def __repr__(self) -> str:
        return self.seconds.assign(slope=self.slopes).round(3).to_string()


def sensitivity(
    adata: AnnData,
    label_key: str,
    *,
    methods: Methods = None,
    n_clusters: Sequence[int] | None = None,
    n_repeats: int = 1,
    time_limit: float | None = 600,
    layer: str | None = None,
    markers: Markers = None,
    mask_obs: Mask = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
) -> Sensitivity:
    """Score methods when they are asked for too few or too many clusters.

    Parameters
    ----------
    adata, label_key
        Transformed cells or supercells, and their column of true populations.
    methods
        As in `clustering`; by default all of ours that take a number of clusters.
    n_clusters
        The numbers to ask for. By default, from half the true one to three times it.
    n_repeats, time_limit, layer, markers, mask_obs, rng, n_jobs
        As in `clustering`.

    Returns
    -------
    The scores of every run, with their table and figure.
    """
    require_count("n_repeats", n_repeats)
    chosen = by_title(methods)
    deaf = [title for title, method in chosen.items() if not count_option(method)]
    if deaf and methods is not None:
        raise InputError(f"{listing(deaf)} cannot be told a number of clusters. Leave that out of methods=.")
    cells = adapter.select(adata, layer=layer, markers=markers, mask_obs=mask_obs)
    truth, first_seed = true_labels(adata, label_key, cells), resolve_seed(rng)
    true_k = len(truth.categories)
    around = [max(2, round(true_k * factor)) for factor in (0.5, 0.75, 1, 1.5, 2, 3)]
    counts = sorted_counts("n_clusters", around if n_clusters is None else n_clusters)
    titles = [title for title in chosen if title not in deaf]
    jobs = list(product(titles, counts, range(first_seed, first_seed + n_repeats)))
    with Runner(time_limit, n_jobs) as runner:
        runs = [
            {"method": title, "n_clusters": k, "seed": seed}
            | scored(runner.run(title, configured(chosen[title], seed, k), cells), truth, cells)
            for title, k, seed in progress(jobs, "Varying the clusters", unit="run")
        ]
    return Sensitivity(pd.DataFrame(runs), true_k)


def scaling(
    adata: AnnData,
    *,
    methods: Methods = None,
    sizes: Sequence[int] | None = None,
    n_clusters: int | None = None,
    time_limit: float | None = 600,
    layer: str | None = None,
    markers: Markers = None,
    mask_obs: Mask = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
) -> Scaling:
    """Time methods on growing random subsets of the cells.

    A method that passes the time limit is not tried on more cells, and those runs are ``skipped``.

    Parameters
    ----------
    adata, methods
        As in `clustering`, for one data set.
    sizes
        The numbers of cells. By default 1,000, 2,000 and so on to 128,000, as far as there are cells.
    n_clusters
        The number to ask of every method that takes one, instead of its own.
    time_limit, layer, markers, mask_obs, rng, n_jobs
        As in `clustering`.

    Returns
    -------
    The wall time of every run, with the fitted slopes and their figure.
    """
    chosen, seed = by_title(methods), resolve_seed(rng)
    cells = adapter.select(adata, layer=layer, markers=markers, mask_obs=mask_obs)
    n_cells = len(cells.values)
    counts = _sizes(sizes, n_cells)
    shuffled, runs, too_slow = np.random.default_rng(seed).permutation(n_cells), [], set()
    with Runner(time_limit, n_jobs) as runner:
        for title, size in progress(list(product(chosen, counts)), "Timing", unit="run"):
            run = Run("skipped", note="It passed the time limit on fewer cells.")
            if title not in too_slow:
                subset = take(cells, np.sort(shuffled[:size]))
                run = runner.run(title, configured(chosen[title], seed, n_clusters), subset)
            if run.status == "timed out":
                too_slow.add(title)
            runs.append({"method": title, "n_cells": size} | run.row())
    return Scaling(pd.DataFrame(runs))


def labelling_scaling(
    adata: AnnData,
    label_key: str,
    *,
    methods: Sequence[Any] | Mapping[str, Any] | None = None,
    sizes: Sequence[int] | None = None,
    time_limit: float = 600,
    marker_table: Table | None = None,
    reference: AnnData | None = None,
    reference_key: str | None = None,
    layer: str | None = None,
    markers: Markers = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
) -> Scaling:
    """Time ways of naming cells on growing random subsets, as Liu et al. 2025 did for auto-gating.

    Each run learns from the subset's gates, the table or the reference, and then names the whole subset.

    Parameters
    ----------
    adata, label_key, methods
        As in `labelling`.
    sizes
        As in `scaling`.
    time_limit
        A method that takes more seconds than this finishes its run, but is not tried on more cells.
    marker_table, reference, reference_key, layer, markers, rng, n_jobs
        As in `labelling`.

    Returns
    -------
    The wall time of every run, with the fitted slopes and their figure.
    """
    require_positive("time_limit", time_limit, 1e6)
    labellers = Labellers("", marker_table, reference, reference_key or label_key, markers, n_jobs)
    chosen, seed, cells = labellers.by_title(methods), resolve_seed(rng), without_labels(adata, layer)
    cells.obs[KNOWN] = adapter.categorical(adata, label_key)
    shuffled, runs, too_slow = np.random.default_rng(seed).permutation(cells.n_obs), [], set()
    for title, size in progress(list(product(chosen, _sizes(sizes, cells.n_obs))), "Timing", unit="run"):
        status, seconds = "skipped", np.nan
        if title not in too_slow:
            subset = cells[np.sort(shuffled[:size])].copy()
            status, seconds = "ok", labellers.run(chosen[title], subset, None, seed)
        if seconds > time_limit:
            too_slow.add(title)
        runs.append({"method": title, "n_cells": size, "status": status, "seconds": seconds})
    return Scaling(pd.DataFrame(runs))


def _sizes(sizes: Sequence[int] | None, n_cells: int) -> list[int]:
    usual = [size for size in SIZES if size <= n_cells] or [n_cells]
    counts = sorted_counts("sizes", usual if sizes is None else sizes)
    require_count("The largest of sizes", counts[-1], n_cells, "the number of cells")
    return counts


def _wide(runs: pd.DataFrame, column: str, value: str) -> pd.DataFrame:
    return runs.groupby(["method", column])[value].mean().unstack().loc[runs["method"].unique()]

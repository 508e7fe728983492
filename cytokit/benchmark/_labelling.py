"""Comparing ways of naming cells on whole samples that they have not seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cytokit import get, pl
from cytokit._core import adapter, schema
from cytokit._core.adapter import Markers
from cytokit._core.errors import InputError, missing, require_count
from cytokit._core.log import progress
from cytokit._core.seeds import Rng, resolve_seed
from cytokit._formats.tables import Table
from cytokit.benchmark import _figures
from cytokit.benchmark._labellers import FOUND, KNOWN, Labellers, only
from cytokit.benchmark._ranks import rank_sums
from cytokit.benchmark._runner import without_labels
from cytokit.get._labels import UNKNOWN
from cytokit.methods.blocks.agreement import adjusted_rand

_HIDDEN = "hidden"
_MEASURES = {"ari": "ARI", "macro_f1": "Macro F1", "accuracy": "Accuracy", "mean_recall": "Mean recall"}


@dataclass(repr=False)
class LabellingComparison:
    """The result of `labelling`. An unknown cell counts as an error.

    Attributes
    ----------
    scores
        For each ``method``, ``held_out`` fold and ``seed``: ``accuracy``, ``mean_recall`` and ``macro_f1``
        over its populations, ``ari`` with the unknown as one more label, the share that is ``unknown``, and
        ``seconds``.
    confusions
        Each method's cells over all folds, as true populations x labels; the mean of the repeats.
    """

    scores: pd.DataFrame
    confusions: dict[str, pd.DataFrame]

    @property
    def summary(self) -> pd.DataFrame:
        """Each method's mean scores over the folds and seeds, best first."""
        means = self.scores.groupby("method", sort=False).mean(numeric_only=True).drop(columns="seed")
        return means.sort_values("macro_f1", ascending=False)

    @property
    def populations(self) -> pd.DataFrame:
        """By method and population: ``recall`` (the accuracy on its cells), ``precision`` and ``f1``."""
        tables = {method: _by_population(table) for method, table in self.confusions.items()}
        return pd.concat(tables, names=["method", "population"]).reset_index()

    def spread(self, measure: str = "macro_f1") -> pd.DataFrame:
        """Give a measure's ``mean``, ``std``, ``min`` and ``max`` over the seeds, in each fold."""
        if measure not in _MEASURES:
            raise missing("measure", measure, _MEASURES)
        return self.scores.groupby(["held_out", "method"], sort=False)[measure].agg(
            ["mean", "std", "min", "max"]
        )

    def ranks(self) -> pd.DataFrame:
        """Rank the methods by ARI and by F, as Liu et al. 2025 do, with each fold as one of their data sets.

        Methods are ranked in each fold, and again by their mean rank. ``overall`` orders the ``rank_sum``.
        """
        criteria = {_MEASURES[name]: self.spread(name)["mean"].unstack(0) for name in ("ari", "macro_f1")}
        return rank_sums(self.summary.index, criteria)

    def plot_scores(
        self,
        measures: str | Sequence[str] = ("ari", "macro_f1"),
        *,
        order: Sequence[str] | None = None,
        palette: Mapping[str, Any] | None = None,
    ) -> Figure:
        """Draw a panel for each measure: a dot for each fold, and its range over the seeds."""
        spreads = {}
        for measure in [measures] if isinstance(measures, str) else measures:
            table = self.spread(measure).reset_index().rename(columns={"held_out": "dataset"})
            spreads[_MEASURES[measure]] = table.assign(labels="")
        return _figures.dots(spreads, _figures.ordered(self.ranks().index, order), palette)

    def plot_ranks(self, *, order: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
        """Draw `ranks`."""
        return _figures.ranks(self.ranks(), order, ax)

    def plot_time(
        self, measure: str = "macro_f1", *, order: Sequence[str] | None = None, ax: Axes | None = None
    ) -> Axes:
        """Draw each method's mean time against a mean score. A line joins those that none beats in both."""
        if measure not in _MEASURES:
            raise missing("measure", measure, _MEASURES)
        shown = self.summary.loc[_figures.ordered(self.summary.index, order)]
        return _figures.trade_off(shown, measure, _MEASURES[measure], ax)

    def plot_confusion(self, method: str | None = None, **options: Any) -> Axes:
        """Draw a method's confusions, by default the best one's. ``options`` are ``ck.pl.confusion``'s."""
        method = method or self.summary.index[0]
        if method not in self.confusions:
            raise missing("method", method, self.confusions)
        ax = pl.confusion(self.confusions[method], **options)
        ax.set_title(method, parse_math=False)
        return ax

    def __repr__(self) -> str:
        return self.summary.round(3).to_string()


def labelling(
    adata: AnnData,
    label_key: str,
    *,
    methods: Sequence[Any] | Mapping[str, Any] | None = None,
    hold_out_key: str = schema.SAMPLE,
    n_folds: int = 5,
    n_repeats: int = 1,
    marker_table: Table | None = None,
    reference: AnnData | None = None,
    reference_key: str | None = None,
    label_map: Mapping[str, str] | None = None,
    layer: str | None = None,
    markers: Markers = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
) -> LabellingComparison:
    """Score ways of naming cells against manual gates, holding out whole samples.

    Methods of ``ck.tl.autogate`` learn from the other folds. Those of ``annotate`` and ``transfer_labels``
    see only the held-out cells, without their labels. Ungated cells are labelled too, but not scored.

    Parameters
    ----------
    adata
        Transformed cells or supercells.
    label_key
        Their true populations.
    methods
        Names or configured estimators, or a dict of them by title. By default, all that can run.
    hold_out_key
        The column whose groups are held out whole, such as a donor or a centre.
    n_folds
        The most folds. If there are more groups, a fold holds several.
    n_repeats
        The runs of each method on each fold, each with the next seed.
    marker_table
        The table for the methods of ``annotate``.
    reference, reference_key
        The CITE-seq reference for the methods of ``transfer_labels``, and its column if not ``label_key``.
    label_map
        New names for populations and labels, given to both before they are compared. Populations that
        ``transfer_labels`` joined take their new name too, if they all have the same one.
    layer, markers, rng, n_jobs
        As in ``ck.tl.autogate``.

    Returns
    -------
    The scores by fold and by population, with their spread, ranks and figures, and the confusions.
    """
    require_count("n_repeats", n_repeats)
    truth = adapter.categorical(adata, label_key)
    groups = adapter.grouping(adata, hold_out_key)
    gated = ~truth.isna()
    names = list(adapter.used_labels(groups[gated]).categories)
    if not names or n_folds < 1:
        raise InputError(
            f"There is nothing to score: n_folds is {n_folds}, and {gated.sum()} cells have a label."
        )
    folds = [names[start::n_folds] for start in range(min(n_folds, len(names)))]
    two = f"gated cells in two groups of {hold_out_key!r} or more: one to learn from, one to test"
    labellers = Labellers(
        "" if len(folds) > 1 else two, marker_table, reference, reference_key or label_key, markers, n_jobs
    )
    chosen, first_seed = labellers.by_title(methods), resolve_seed(rng)
    cells = without_labels(adata, layer)  # serves every fold: only its labels are shown and hidden

    rows, confusions = [], dict.fromkeys(chosen, pd.DataFrame())
    jobs = list(product(folds, chosen, range(first_seed, first_seed + n_repeats)))
    for fold, title, seed in progress(jobs, "Comparing methods", unit="run"):
        held_out = np.asarray(groups.isin(fold))
        cells.obs[KNOWN], cells.obs[_HIDDEN] = only(truth, ~held_out & ~groups.isna()), only(truth, held_out)
        seconds = labellers.run(chosen[title], cells, held_out, seed)
        table = get.confusion(cells, _HIDDEN, FOUND).rename_axis(index=label_key, columns=None)
        table = _renamed(table, _with_twins(label_map, labellers.twins(cells))) if label_map else table
        setting = {"method": title, "held_out": ", ".join(fold), "seed": seed}
        rows.append(setting | _scores(table) | {"seconds": seconds})
        confusions[title] = table.add(confusions[title], fill_value=0).fillna(0)
    return LabellingComparison(
        pd.DataFrame(rows), {title: _aligned(table) / n_repeats for title, table in confusions.items()}
    )


def _with_twins(label_map: Mapping[str, str], twins: dict[str, list[str]]) -> dict[str, str]:
    """Add the joined names whose populations all get one new name."""
    new = {name: {label_map.get(member, member) for member in members} for name, members in twins.items()}
    return {name: own.pop() for name, own in new.items() if len(own) == 1} | dict(label_map)


def _renamed(table: pd.DataFrame, label_map: Mapping[str, str]) -> pd.DataFrame:
    table = table.rename(index=label_map, columns=label_map)
    return table.groupby(level=0).sum().T.groupby(level=0).sum().T


def _aligned(table: pd.DataFrame) -> pd.DataFrame:
    """Put each population's own label on the diagonal, other labels after those, and the unknown last."""
    table = table.sort_index()
    others = table.columns.difference([*table.index, UNKNOWN])
    return table.reindex(columns=[*table.index, *others, UNKNOWN], fill_value=0)


def _by_population(table: pd.DataFrame) -> pd.DataFrame:
    square = table.reindex(columns=table.index, fill_value=0).to_numpy()
    right, given, sizes = square.diagonal(), square.sum(axis=0), table.sum(axis=1)
    precision = right / np.where(given > 0, given, np.nan)
    return pd.DataFrame(
        {"n_cells": sizes, "recall": right / sizes, "precision": precision, "f1": 2 * right / (sizes + given)}
    )


def _scores(table: pd.DataFrame) -> dict[str, float]:
    each = _by_population(table)
    return {
        "accuracy": float(np.average(each["recall"], weights=each["n_cells"])),
        "mean_recall": float(each["recall"].mean()),
        "macro_f1": each["f1"].mean(),
        "ari": adjusted_rand(table.to_numpy()),
        "unknown": table[UNKNOWN].sum() / each["n_cells"].sum(),
    }

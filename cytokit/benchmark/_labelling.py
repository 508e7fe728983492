"""Comparing ways of naming cells on whole samples that they have not seen."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from cytokit import get, pl, tl
from cytokit._core import adapter, schema
from cytokit._core.adapter import Markers
from cytokit._core.errors import InputError, missing
from cytokit._core.log import progress, quiet
from cytokit._core.method import describe
from cytokit._core.seeds import Rng, resolve_seed
from cytokit._formats.tables import Table
from cytokit.get._labels import UNKNOWN
from cytokit.methods import annotate, autogate, transfer

_KNOWN, _HIDDEN, _FOUND = "known", "hidden", "found"


@dataclass(repr=False)
class LabellingComparison:
    """The result of `labelling`. An unknown cell counts as an error.

    Attributes
    ----------
    scores
        For each ``method`` and ``held_out`` fold: ``accuracy``, ``mean_recall`` and ``macro_f1`` over its
        populations, the share that is ``unknown``, and ``seconds``.
    confusions
        Each method's cells over all folds, as true populations x labels.
    """

    scores: pd.DataFrame
    confusions: dict[str, pd.DataFrame]

    @property
    def summary(self) -> pd.DataFrame:
        """Each method's mean scores over the folds, best first."""
        means = self.scores.groupby("method", sort=False).mean(numeric_only=True)
        return means.sort_values("macro_f1", ascending=False)

    @property
    def populations(self) -> pd.DataFrame:
        """By method and population: ``recall`` (the accuracy on its cells), ``precision`` and ``f1``."""
        tables = {method: _by_population(table) for method, table in self.confusions.items()}
        return pd.concat(tables, names=["method", "population"]).reset_index()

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
    marker_table
        The table for the methods of ``annotate``.
    reference, reference_key
        The CITE-seq reference for the methods of ``transfer_labels``, and its column if not ``label_key``.
    label_map
        New names for populations and labels, given to both before they are compared.
    layer, markers, rng, n_jobs
        As in ``ck.tl.autogate``.

    Returns
    -------
    The scores by fold and by population, and the confusions.
    """
    truth = adapter.categorical(adata, label_key)
    groups = adapter.grouping(adata, hold_out_key)
    gated = ~truth.isna()
    names = list(adapter.used_labels(groups[gated]).categories)
    if not names or n_folds < 1:
        raise InputError(
            f"There is nothing to score: n_folds is {n_folds}, and {gated.sum()} cells have a label."
        )
    folds = [names[start::n_folds] for start in range(min(n_folds, len(names)))]
    # One object on the same values serves every fold: only its labels are shown and hidden.
    obs = adata.obs[adata.obs.columns.intersection([schema.SAMPLE, schema.SUPERCELL_SIZE])].copy()
    cells = AnnData(adapter.matrix(adata, layer), obs, adata.var.copy())
    options = {"markers": markers, "key_added": _FOUND, "rng": resolve_seed(rng), "n_jobs": n_jobs}

    runners: dict[Any, Callable[..., Any]] = {}
    if len(folds) > 1:
        runners[autogate] = partial(tl.autogate, cells, cells, _KNOWN)
    if marker_table is not None:
        runners[annotate] = partial(tl.annotate, cells, marker_table)
    if reference is not None:
        runners[transfer] = partial(tl.transfer_labels, cells, reference, reference_key or label_key)
    chosen = _by_title(
        [name for task in runners for name in task.METHODS] or [None] if methods is None else methods
    )
    tasks = {title: _task(method, runners, hold_out_key) for title, method in chosen.items()}

    rows, confusions = [], dict.fromkeys(chosen, pd.DataFrame())
    for fold in progress(folds, "Comparing methods", unit="fold"):
        held_out = np.asarray(groups.isin(fold))
        for key, shown in (_KNOWN, ~held_out & ~groups.isna()), (_HIDDEN, held_out):
            cells.obs[key] = pd.Categorical.from_codes(np.where(shown, truth.codes, -1), truth.categories)
        for title, method in chosen.items():
            start = time.perf_counter()
            with quiet():
                runners[tasks[title]](method=method, mask_obs=held_out, **options)
            seconds = time.perf_counter() - start
            table = get.confusion(cells, _HIDDEN, _FOUND).rename_axis(index=label_key, columns=None)
            table = _renamed(table, label_map) if label_map else table
            rows.append({"method": title, "held_out": ", ".join(fold), **_scores(table), "seconds": seconds})
            confusions[title] = table.add(confusions[title], fill_value=0).fillna(0)
    return LabellingComparison(
        pd.DataFrame(rows), {title: _aligned(table) for title, table in confusions.items()}
    )


def _by_title(methods: Sequence[Any] | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(methods, Mapping):
        return dict(methods)
    listed = [methods] if isinstance(methods, str) else list(methods)
    titles = [
        describe(autogate.METHODS.resolve(m))["method"] if not isinstance(m, str) else m for m in listed
    ]
    if not titles or len(set(titles)) < len(titles):
        raise InputError(
            "methods= needs at least one method and no name twice. A dict can give each a title."
        )
    return dict(zip(titles, listed, strict=True))


def _task(method: Any, runners: Mapping[Any, Any], hold_out_key: str) -> Any:
    """Find the package that a method belongs to, and check that it has what it needs."""
    needs = {
        autogate: f"gated cells in two groups of {hold_out_key!r} or more: one to learn from, one to test",
        annotate: "marker_table=",
        transfer: "reference=",
    }
    owners = {name: task for task in needs for name in task.METHODS}
    name = method.lower() if isinstance(method, str) else getattr(method, "name", None)
    if isinstance(method, str) and name not in owners:
        raise missing("method", method, owners)
    if (task := owners.get(name or "", autogate)) not in runners:
        raise InputError(f"To score {name or 'a classifier'}, the comparison needs {needs[task]}.")
    return task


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
        "unknown": table[UNKNOWN].sum() / each["n_cells"].sum(),
    }

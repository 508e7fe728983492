"""Counts, frequencies and marker summaries of each population in each sample."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.adapter import Markers, Mask
from cytokit._core.errors import InputError
from cytokit._study.tally import Parent, Tally, tally


def counts(adata: AnnData, groupby: str, *, parent: Parent = None, mask_obs: Mask = None) -> pd.DataFrame:
    """Count each population's cells in each sample. A supercell counts as the cells it stands for.

    Parameters
    ----------
    groupby
        The ``obs`` column of populations.
    parent
        Count only within this population: its name in any column of labels, such as ``"T cells"``, a
        pair of column and name, or the name of a boolean column.
    mask_obs
        The cells to use. A sample without any gets no row.

    Returns
    -------
    Samples x populations.
    """
    cells = tally(adata, groupby, mask_obs, parent)
    return cells.table(_whole(cells.counts))


def frequencies(
    adata: AnnData, groupby: str, *, parent: Parent = None, mask_obs: Mask = None
) -> pd.DataFrame:
    """Give each population's share of all cells, or of a parent population, in each sample.

    Cells without a label belong to the denominator. The arguments are those of :func:`counts`.

    Returns
    -------
    Samples x populations, from 0 to 1. A sample without the parent population has NaN.
    """
    cells = tally(adata, groupby, mask_obs, parent)
    return cells.table(cells.frequencies)


def pseudobulk(
    adata: AnnData,
    groupby: str | None = None,
    *,
    statistic: Literal["mean", "median", "sd"] = "mean",
    min_cells: int = 1,
    markers: Markers = None,
    layer: str | None = None,
    mask_obs: Mask = None,
) -> pd.DataFrame:
    """Summarise each marker in each population of each sample.

    Parameters
    ----------
    groupby
        The ``obs`` column of populations. By default all cells are one population, ``"all"``.
    statistic
        On supercells the mean is that of their cells, but the median and the SD are not.
    min_cells
        A population with fewer cells in a sample has NaN there.
    markers
        By default every type and state marker.

    Returns
    -------
    A row per ``population`` and ``sample``, and a column per marker.
    """
    cells = tally(adata, groupby, mask_obs)
    columns = adapter.marker_columns(adata, markers, schema.MARKER_ROLES)
    values = cells.summarise(statistic, columns, layer)
    values[min_cells > cells.counts.T] = np.nan
    levels, codes = [cells.populations, cells.samples], np.indices(values.shape[:2]).reshape(2, -1)
    rows = pd.MultiIndex(levels, codes, names=[level.name for level in levels], verify_integrity=False)
    return pd.DataFrame(values.reshape(len(rows), -1), rows, adata.var_names[columns].rename("marker"))


def population_summary(
    adata: AnnData,
    groupby: str | Sequence[str],
    *,
    statistics: Sequence[Literal["mean", "median", "sd"]] | None = None,
    markers: Markers = None,
    layer: str | None = None,
    mask_obs: Mask = None,
) -> pd.DataFrame:
    """Make the wide table for Prism or a spreadsheet: a row per sample, a column per measurement.

    Parameters
    ----------
    groupby
        One or more ``obs`` columns of populations, coarse to fine. A population's parent is its label in
        the column before; for ``gate_layer2`` and deeper, in the gate layer before; else all cells.
    statistics
        What to report of each marker: by default the median and the SD or, for supercells, which have kept
        neither, the mean. Pass ``()`` for counts and percentages alone.
    layer
        For intensities as FlowJo reports them, name ``"compensated"`` or ``"raw"``.

    Returns
    -------
    The sample sheet's columns, then for each population ``CD4 T | count``, ``CD4 T | % of parent``,
    ``CD4 T | % of total`` and columns such as ``CD4 T | median pS6``. A name that occurs under several
    parents, or in several columns, is written with its parent, as ``CD4 T/Ki67+``, or its column.
    """
    keys = [groupby] if isinstance(groupby, str) else list(groupby)
    if not keys:
        raise InputError("groupby is empty. Name at least one obs column of populations.")
    if statistics is None:
        statistics = ["mean"] if (adapter.weights(adata) != 1).any() else ["median", "sd"]
    wanted: Sequence[str] = [statistics] if isinstance(statistics, str) else statistics
    columns = adapter.marker_columns(adata, markers, schema.MARKER_ROLES) if wanted else np.empty(0, int)
    marked = [f"{statistic} {marker}" for statistic in wanted for marker in adata.var_names[columns]]
    tables: list[pd.DataFrame] = []
    taken: set[str] = set()
    for key, parent_key in zip(keys, [None, *keys], strict=False):
        parents = tally(adata, _layer_above(adata, key) or parent_key, mask_obs)
        labels, parent_of = _under_parents(
            adapter.categorical(adata, key), parents.population_of, parents.populations
        )
        cells = tally(adata, labels, mask_obs)
        wholes = np.column_stack([parents.counts, cells.totals])[:, parent_of]
        shares = cells.counts / np.where(wholes > 0, wholes, np.nan), cells.frequencies
        summaries = [cells.summarise(statistic, columns, layer).swapaxes(0, 1) for statistic in wanted]
        names = [f"{key}: {name}" if name in taken else name for name in cells.populations]
        taken.update(names)
        values = np.dstack([100 * np.dstack(shares), *summaries])
        tables.append(_wide(cells, names, ["% of parent", "% of total", *marked], values))
    sheet = adapter.sample_table(adata).drop(columns=keys, errors="ignore")
    return pd.concat([sheet.loc[cells.samples], *tables], axis=1)


def _wide(cells: Tally, names: list[str], measures: list[str], values: np.ndarray) -> pd.DataFrame:
    """Lay samples x populations x measures side by side, with each population's whole count first."""
    count_titles = [f"{name} | count" for name in names]
    titles = [f"{name} | {measure}" for name in names for measure in measures]
    parts = (
        pd.DataFrame(_whole(cells.counts), cells.samples, count_titles),
        pd.DataFrame(values.reshape(len(values), -1), cells.samples, titles),
    )
    population = np.arange(len(names))
    order = np.argsort(np.append(population, population.repeat(len(measures))), kind="stable")
    return pd.concat(parts, axis=1).iloc[:, order]


def _layer_above(adata: AnnData, key: str) -> str | None:
    depth = key.removeprefix(schema.GATE_LAYER)
    above = f"{schema.GATE_LAYER}{int(depth) - 1}" if depth.isdecimal() and depth != key else None
    return above if above in adata.obs else None


def _under_parents(
    labels: pd.Categorical, parent_of: np.ndarray, parents: pd.Index
) -> tuple[pd.Categorical, np.ndarray]:
    """Split each population by its parents, and give each part's parent; -1 stands for all cells."""
    n_parents = len(parents) + 1
    pairs = np.where(labels.codes < 0, -1, labels.codes.astype(np.intp) * n_parents + parent_of + 1)
    found = np.setdiff1d(pd.unique(pairs), [-1])
    child, parent = np.divmod(found, n_parents)
    shared = np.bincount(child)[child] > 1
    names = [
        f"{parents[above - 1]}/{name}" if twice and above else name
        for name, above, twice in zip(labels.categories[child], parent, shared, strict=True)
    ]
    return pd.Categorical.from_codes(pd.Index(found).get_indexer(pairs), names), parent - 1


def _whole(counts: np.ndarray) -> np.ndarray:
    return counts.astype(np.int64) if (counts % 1 == 0).all() else counts

"""Counts, frequencies and marker summaries of each population in each sample."""

from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.adapter import Markers, Mask
from cytokit._study.tally import Parent, ShareOf, tally


def counts(adata: AnnData, groupby: str, *, parent: Parent = None, mask_obs: Mask = None) -> pd.DataFrame:
    """Count each population's cells in each sample. A supercell counts as the cells it stands for.

    Parameters
    ----------
    groupby
        The ``obs`` column of populations, or ``"gate"`` for every gate of ``ck.tl.gate``. A cell counts in
        each gate that holds it, also in a column such as ``"gate_layer2"``.
    parent
        Count only within this population: a gate or a name in any column of labels, such as ``"T cells"``, a
        pair of column and name, or the name of a boolean column.
    mask_obs
        The cells to use. A sample without any gets no row.

    Returns
    -------
    Samples x populations. A gate that a workspace lacks for some sample has NaN there.
    """
    cells = tally(adata, groupby, mask_obs, parent)
    return cells.table(cells.whole_counts)


def frequencies(
    adata: AnnData, groupby: str, *, share_of: ShareOf = "all", parent: Parent = None, mask_obs: Mask = None
) -> pd.DataFrame:
    """Give each population's share of all cells, or of a parent population, in each sample.

    Cells without a label belong to the denominator.

    Parameters
    ----------
    groupby, parent, mask_obs
        As for :func:`counts`.
    share_of
        ``"all"`` cells, or each population's own ``"parent"``: the gate above it, or a cell type's lineage.

    Returns
    -------
    Samples x populations, from 0 to 1. A sample without the parent population has NaN.
    """
    cells = tally(adata, groupby, mask_obs, parent)
    return cells.table(cells.shares(share_of))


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
        The ``obs`` column of populations, or ``"gate"``. By default all cells are one population, ``"all"``.
    statistic
        On supercells the mean is that of their cells, but the median and the SD are not.
    min_cells
        A population with fewer cells in a sample has NaN there.
    markers
        By default every type and state marker.
    layer
        By default ``X``, on which the tests work. :func:`population_summary` gives instrument units.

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

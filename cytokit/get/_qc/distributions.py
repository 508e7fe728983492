"""Each marker's distribution in each group of cells."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.adapter import Markers, Mask, Selection
from cytokit._core.errors import InputError
from cytokit._core.layers import spares_x
from cytokit._core.parallel import map_threads
from cytokit._core.row_blocks import Rows
from cytokit.methods.blocks.groups import group_quantiles, group_sizes
from cytokit.methods.qc.marker_curves import CURVE_POINTS, channel_densities, channel_quantiles
from cytokit.methods.qc.segments import by_channel


@spares_x
def marker_quantiles(
    adata: AnnData,
    markers: Markers = None,
    *,
    groupby: str | Sequence[str] = schema.SAMPLE,
    q: Sequence[float] | np.ndarray = (0.05, 0.25, 0.5, 0.75, 0.95),
    layer: str | None = None,
    mask_obs: Mask = None,
) -> pd.DataFrame:
    """Take quantiles of each marker in each group: the numbers behind ``ck.pl.box`` and ``ck.pl.ecdf``.

    Parameters
    ----------
    adata
        Cells, or supercells, which count by their size. Missing values are skipped.
    markers
        By default all markers.
    groupby
        One or several ``obs`` columns.
    q
        The quantiles, from 0 to 1.
    layer
        Read this layer instead of ``X``.
    mask_obs
        Use these cells only.

    Returns
    -------
    A row per group and marker, and a column per quantile.
    """
    levels = np.atleast_1d(q)
    if not ((levels >= 0) & (levels <= 1)).all():
        raise InputError(f"q= takes shares from 0 to 1, such as 0.5 for the median, not {q}.")
    cells, index, groups = _grouped(adata, markers, groupby, layer, mask_obs)
    table = _of_groups(channel_quantiles, levels, cells, groups).reshape(-1, len(levels))
    return pd.DataFrame(table, index, pd.Index(levels, name="quantile"))


@spares_x
def marker_densities(
    adata: AnnData,
    markers: Markers = None,
    *,
    groupby: str | Sequence[str] = schema.SAMPLE,
    layer: str | None = None,
    mask_obs: Mask = None,
) -> pd.DataFrame:
    """Estimate each marker's density in each group: the curves of ``ck.pl.ridge``.

    Parameters
    ----------
    adata
        Cells, or supercells, which count by their size. Missing values are skipped.
    markers
        By default all markers.
    groupby
        One or several ``obs`` columns.
    layer
        Read this layer instead of ``X``.
    mask_obs
        Use these cells only.

    Returns
    -------
    For each group and marker, 128 rows of ``value`` and ``density``. A marker's groups share their values.
    """
    cells, index, groups = _grouped(adata, markers, groupby, layer, mask_obs)
    ends = _of_groups(channel_quantiles, np.array([0.005, 0.995]), cells, groups)
    low, high = np.fmin.reduce(ends[..., 0]), np.fmax.reduce(ends[..., 1])
    span = np.where(high > low, high - low, 1)
    grids = np.linspace(low - span / 15, low + span * 16 / 15, CURVE_POINTS, axis=1)
    curves = _of_groups(channel_densities, grids, cells, groups)
    columns = {"value": np.tile(grids.ravel(), len(groups)), "density": curves.ravel()}
    return pd.DataFrame(columns, index.repeat(CURVE_POINTS), copy=False)


@spares_x
def sample_mds(
    adata: AnnData, *, markers: Markers = None, layer: str | None = None, mask_obs: Mask = None
) -> pd.DataFrame:
    """Place the samples in a plane by classical scaling of their marker medians, as CATALYST's ``pbMDS``.

    Parameters
    ----------
    adata
        Cells, or supercells, which count by their size.
    markers
        By default all markers.
    layer
        Read this layer instead of ``X``.
    mask_obs
        Use these cells only.

    Returns
    -------
    A row per sample: ``MDS1``, ``MDS2``, ``n_cells`` and the sample sheet's columns. A distance of 1 is a
    root mean square difference of 1 between medians. ``attrs["variance"]`` has each axis's share.
    """
    cells = adapter.select(adata, layer=layer, markers=markers, mask_obs=mask_obs, roles=schema.MARKER_ROLES)
    samples = adapter.used_labels(cells.samples)
    n_samples = len(samples.categories)
    if n_samples < 2:
        raise InputError("An MDS of samples needs at least two of them, named in obs['sample'].")
    medians = group_quantiles(cells.values, samples.codes, n_samples, weights=cells.weights)
    centred = np.pad(medians - medians.mean(axis=0), [(0, 0), (0, 1)]) / np.sqrt(len(cells.markers))
    vectors, lengths, _ = np.linalg.svd(centred, full_matrices=False)
    places = vectors[:, :2] * lengths[:2]
    places *= np.sign(places[np.abs(places).argmax(axis=0), [0, 1]])  # the same picture on every machine

    table = pd.DataFrame(places, pd.Index(samples.categories, name=schema.SAMPLE), ["MDS1", "MDS2"])
    table["n_cells"] = group_sizes(samples.codes, n_samples, cells.weights).round().astype(int)
    table = table.join(adapter.sample_table(adata).drop(columns=table.columns, errors="ignore"))
    table.attrs["variance"] = (lengths[:2] ** 2 / ((lengths**2).sum() or 1)).tolist()
    return table


def _grouped(
    adata: AnnData, markers: Markers, groupby: str | Sequence[str], layer: str | None, mask_obs: Mask
) -> tuple[Selection, pd.MultiIndex, list[Rows]]:
    """Select the cells, and give an index of groups by markers with the rows of each group."""
    cells = adapter.select(
        adata, layer=layer, markers=markers, mask_obs=mask_obs, roles=schema.MARKER_ROLES, finite=False
    )
    keys = [groupby] if isinstance(groupby, str) else list(dict.fromkeys(groupby))
    frame = pd.DataFrame({key: adapter.grouping(adata, key)[cells.rows] for key in keys})
    grouped = frame.groupby(keys, observed=True)
    if grouped.ngroups == 0:
        raise InputError(f"No cell has a value in obs[{groupby!r}]. Group by another column.")
    codes = grouped.ngroup().fillna(-1).astype(int)
    groups = adapter.group_rows(pd.Categorical.from_codes(codes, range(grouped.ngroups)))
    names = grouped.size().index.to_frame(index=False).astype(str)
    index = [names[key].repeat(len(cells.markers)) for key in keys] + [np.tile(cells.markers, len(names))]
    return cells, pd.MultiIndex.from_arrays(index, names=[*keys, "marker"]), list(groups.values())


def _of_groups(describe: Callable, points: np.ndarray, cells: Selection, groups: list[Rows]) -> np.ndarray:
    """Describe each group's markers at some points, as groups x markers x points."""
    columns = np.arange(len(cells.markers))
    return np.array(
        map_threads(
            lambda rows: describe(by_channel(cells.values[rows], columns), points, cells.weights[rows]),
            groups,
        )
    )

"""Tables that describe clusters."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.adapter import Markers, Mask
from cytokit._core.clusterings import kept_fit
from cytokit._core.errors import InputError, missing
from cytokit._core.layers import spares_x
from cytokit._study.atlas import types_of_groups
from cytokit._study.positivity import marker_levels
from cytokit.methods.blocks.groups import group_sizes
from cytokit.methods.blocks.positivity import Call
from cytokit.methods.cluster.naming import pile_names, type_names
from cytokit.methods.cluster.typical_cells import profiles


@spares_x
def medians(
    adata: AnnData,
    groupby: str = schema.CLUSTER,
    *,
    layer: str | None = None,
    markers: Markers = None,
    mask_obs: Mask = None,
    scale: Literal["range", "zscore"] | None = None,
) -> pd.DataFrame:
    """Tabulate each group's median of each type marker, over all samples.

    Parameters
    ----------
    adata
        Cells, or supercells, which count by their size.
    groupby
        The ``obs`` column of groups.
    layer, markers, mask_obs
        As in ``ck.tl.cluster``.
    scale
        ``"range"`` puts each marker between 0, its negative cells, and 1, its brightest. Its threshold
        from `marker_calls` lies at 0.35, so a marker that all cells have is high in every group.
        ``"zscore"`` standardises each marker across the groups.

    Returns
    -------
    Groups x markers, without the groups that have no cells.
    """
    if scale not in (None, "range", "zscore"):
        raise missing("scale", scale, ["range", "zscore", None])
    groups = adapter.categorical(adata, groupby, "Run ck.tl.cluster first, or name another column.")
    cells = adapter.select(adata, layer=layer, markers=markers, mask_obs=mask_obs)
    groups = adapter.used_labels(groups[cells.rows])
    if groups.categories.empty:
        raise InputError(f"obs[{groupby!r}] is missing for all of these cells. Name another column.")
    calls = None
    if scale == "range":
        calls = [Call(*row) for row in marker_levels(adata, layer, cells.markers).itertuples(index=False)]
    values = profiles(cells.values, groups.codes, cells.weights, scaled=scale == "range", calls=calls)
    table = pd.DataFrame(values, groups.categories.rename(groupby), cells.markers)
    return (table - table.mean()) / table.std(ddof=0).replace(0, np.inf) if scale == "zscore" else table


@spares_x
def cluster_names(
    adata: AnnData, groupby: str = schema.CLUSTER, *, layer: str | None = None, markers: Markers = None
) -> pd.Series:
    """Name each cluster by its cell type, such as ``CD8 T, effector memory (CD57+)``.

    The type is the finest that holds most of the cluster's cells. It comes from ``ck.tl.annotate`` if that
    was run without a table, and else from the atlas. Markers in brackets tell apart clusters of one type.
    A cluster of no known type is named by its markers alone, such as ``EGFR+ SOX2+ CD44-``. Events that
    pile up at an end of the scale are named ``no signal`` or, for instance, ``off scale in CD8``.

    Parameters
    ----------
    adata, groupby, layer, markers
        As in `medians`.

    Returns
    -------
    A unique name for each cluster that has cells. ``+`` and ``-`` follow `marker_calls`, and ``dim`` is
    too near the threshold to tell. ``hi``, ``int`` and ``lo`` compare clusters that are otherwise alike.
    """
    levels = medians(adata, groupby, layer=layer, markers=markers, scale="range")
    types = types_of_groups(adata, groupby, layer)
    groups = adapter.categorical(adata, groupby).set_categories(levels.index)
    sizes = group_sizes(groups.codes, len(levels), adapter.weights(adata))
    cells = adapter.select(adata, layer=layer, markers=markers)
    piles = pile_names(cells.values, groups.codes[cells.rows], cells.weights, cells.markers)
    kinds = [piles.get(at, types.get(name)) for at, name in enumerate(levels.index)]
    names = type_names(kinds, sizes, levels.to_numpy(), list(levels.columns))
    return pd.Series(names, levels.index, name="name")


def clustering(adata: AnnData, key: str = schema.CLUSTER) -> Any:
    """Get the fitted method behind a clustering, to save it or to label a new cohort.

    Parameters
    ----------
    adata
        Clustered by ``ck.tl.cluster``.
    key
        The column that it wrote.

    Returns
    -------
    A copy of the estimator, with ``save(path)`` and ``predict(values)``, for ``ck.tl.assign_clusters``.
    """
    return kept_fit(adata, key)


def cluster_evidence(adata: AnnData, key: str = schema.CLUSTER) -> pd.DataFrame:
    """Get what the method weighed to choose the number of clusters.

    Parameters
    ----------
    adata, key
        As in `clustering`.

    Returns
    -------
    A row for each ``n_clusters`` that was tried, with the method's own measures and whether it is the one
    now ``chosen``.
    """
    model = kept_fit(adata, key)
    if not hasattr(model, "evidence_"):
        raise InputError(
            f"{model.name} did not choose this number of clusters. Use the default, without n_clusters."
        )
    return model.evidence_.assign(chosen=model.evidence_["n_clusters"] == model.merging_.max() + 1)

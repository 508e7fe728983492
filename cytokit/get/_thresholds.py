"""Thresholds that were, or would be, placed from the data."""

import json
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, provenance, schema
from cytokit._core.adapter import Markers, Mask
from cytokit._core.errors import InputError
from cytokit._core.layers import spares_x
from cytokit._core.parallel import map_samples
from cytokit.methods.blocks.degate import Cut, degate
from cytokit.methods.templates.cells import Placement
from cytokit.methods.templates.flowlearn import common_densities, medoids


@spares_x
def density_thresholds(
    adata: AnnData,
    markers: Markers = None,
    *,
    layer: str | None = None,
    mask_obs: Mask = None,
    **options: Any,
) -> pd.DataFrame:
    """Find flowDensity's threshold (Malek et al. 2015) for each marker in each sample.

    Parameters
    ----------
    adata
        Transformed cells or supercells.
    markers
        The markers; by default, all stains.
    layer, mask_obs
        The values to use instead of ``X``, and the parent population.
    **options
        ``deGate``'s arguments in snake case: ``percentile``, ``use_percentile``, ``upper``, ``use_upper``,
        ``alpha``, ``sd_threshold``, ``n_sd``, ``bimodal``, ``after_peak``, ``tinypeak_removal``,
        ``twin_factor`` and ``adjust_dens``.

    Returns
    -------
    ``sample``, ``marker``, ``threshold`` (missing under 20 cells) and the ``rule`` that placed it. Only
    ``valley`` means that the marker has two peaks: look at the others before relying on them.
    """
    cells = adapter.select(adata, layer=layer, markers=markers, mask_obs=mask_obs, roles=schema.MARKER_ROLES)

    def of_sample(name: str, rows: np.ndarray | slice) -> list[Cut]:
        weights = None if (cells.weights[rows] == 1).all() else cells.weights[rows]
        return [degate(column, weights, **options) for column in cells.values[rows].T.copy()]

    cuts = map_samples(of_sample, cells.by_sample, size=adapter.count_rows, title="Finding thresholds")
    rows = [
        (sample, marker, *cut)
        for sample in cuts
        for marker, cut in zip(cells.markers, cuts[sample], strict=True)
    ]
    return pd.DataFrame(rows, columns=["sample", "marker", "threshold", "rule"])


def gate_placements(adata: AnnData, key: str = "gate") -> pd.DataFrame:
    """List where ``ck.tl.template_gate`` or ``ck.tl.transfer_gates`` put each gate, and why.

    Parameters
    ----------
    adata
        The gated cells.
    key
        The ``key_added`` of that step.

    Returns
    -------
    ``sample``, ``population`` (its path), ``marker``, ``threshold`` (missing for a region) and ``rule``.
    """
    history = [step for step in provenance.steps(adata) if step.partition(":")[2] == key and "gate" in step]
    if not history or not history[-1].startswith(("template_gate:", "transfer_gates:")):
        raise InputError(f"The gates under {key!r} were not placed by ck.tl.template_gate or transfer_gates.")
    return pd.DataFrame(json.loads(provenance.stored(adata, f"placements:{key}")), columns=Placement._fields)


@spares_x
def prototype_samples(
    adata: AnnData, n: int = 1, *, markers: Markers = None, layer: str | None = None, mask_obs: Mask = None
) -> list[str]:
    """Choose the samples to gate by hand for ``ck.tl.transfer_gates``, as flowLearn does (Lux et al. 2018).

    Parameters
    ----------
    adata
        Transformed cells or supercells.
    n
        How many.
    markers, layer, mask_obs
        The markers to be gated, the values to use instead of ``X``, and the parent population.

    Returns
    -------
    The k-medoids of the samples, by the L1 distances between their densities summed over the markers.
    """
    from scipy.spatial.distance import pdist, squareform

    cells = adapter.select(adata, layer=layer, markers=markers, mask_obs=mask_obs)
    areas = []
    for column in cells.values.T:
        grid, curves = common_densities(
            {s: (column[rows], cells.weights[rows]) for s, rows in cells.by_sample.items()}
        )
        areas.append(np.array(list(curves.values())) * (grid[1] - grid[0]))
    if not 1 <= n <= len(curves):
        raise InputError(
            f"n must be from 1 to {len(curves)}, the number of samples with enough cells, not {n}."
        )
    return [list(curves)[at] for at in medoids(squareform(pdist(np.hstack(areas), "cityblock")), n)]

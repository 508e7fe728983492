"""A sample of a study's compensated or unmixed cells, on the linear scale, where spillover is straight."""

import numpy as np
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._study.channels import stain_columns
from cytokit._study.design import uncorrected_layer
from cytokit._study.probe import probe_rows, spread_of_cells
from cytokit._study.scale import channel_scales
from cytokit.methods.scales.cofactors import estimate_cofactors


def linear_probe(
    adata: AnnData, markers: adapter.Markers, mask_obs: adapter.Mask, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Give up to ``most`` cells x ``markers`` (by default stains and viability), and those columns."""
    columns = np.union1d(stain_columns(adata), np.flatnonzero(adapter.channel_kinds(adata) == "viability"))
    columns = columns if markers is None else adapter.marker_columns(adata, markers)
    rows = np.concatenate([np.arange(0), *probe_rows(adata).values()])
    if mask_obs is not None:
        allowed = adapter.mask_rows(adata, mask_obs)
        rows = rows[np.isin(rows, allowed)] if len(allowed) > most else allowed  # type: ignore[arg-type, assignment]
    layer = uncorrected_layer(adata)
    values = (
        adapter.matrix(adata, layer)[spread_of_cells(rows, most)].take(columns, axis=1).astype(np.float32)
    )
    is_on_scale = any(name in adata.layers for name in schema.SCALES) or "arcsinh_cofactor" in adata.var
    scales = channel_scales(adata, layer) if is_on_scale else {}
    for at, name in enumerate(adata.var_names[columns]):
        values[:, at] = scales[name].inverse(values[:, at]) if name in scales else values[:, at]
    return values[np.isfinite(values).all(axis=1)], columns


def negative_spreads(values: np.ndarray) -> np.ndarray:
    """Give the SD of each channel's negative cells.

    Over-correction widens what lies below zero, so the narrower of that and the lowest peak is taken.
    """
    if len(values) < 20:
        return np.ones(values.shape[1])
    values = spread_of_cells(values, 10_000)
    usual = np.array([it.value for it in estimate_cofactors(values)]) / 2.5
    ordered, count = np.sort(values, axis=0), len(values) // 5
    narrowest = (ordered[count:] - ordered[:-count]).min(axis=0) / 0.5  # a fifth of a normal spans half an SD
    return np.where(narrowest > 0, np.minimum(usual, narrowest), usual)

"""Keeping what is compared on one scale, now that each study has cofactors of its own."""

from contextlib import suppress
from dataclasses import astuple, replace
from typing import TypeAlias

import numpy as np
from anndata import AnnData

from cytokit._core import adapter, layers, provenance, schema
from cytokit._core.adapter import Markers, Mask, Selection
from cytokit._core.errors import InputError
from cytokit._core.log import logger
from cytokit._study.channels import intensity_columns
from cytokit._study.instrument import customary_cofactor
from cytokit._study.probe import probe_rows, spread_of_cells
from cytokit._study.scale import apply_cofactors, channel_scales, choose_cofactors, estimated_cofactors

#: For each of a model's markers, the scale's name and parameters; ``None`` where that is not known.
Scales: TypeAlias = list[tuple | None]


def scales_of(adata: AnnData, cells: Selection, layer: str | None) -> Scales:
    """Note the scale of the chosen markers, for a model to keep."""
    found = {}
    with suppress(InputError, KeyError):  # put on their scale elsewhere
        found = channel_scales(adata, layer)
    return [(found[name].name, *astuple(found[name])) if name in found else None for name in cells.markers]


def on_scales(adata: AnnData, cells: Selection, layer: str | None, wanted: Scales | None) -> Selection:
    """Express cells whose cofactors were estimated by the cofactors of a model or a reference."""
    return replace(cells, values=rescaled(cells.values, changes_of_cofactor(adata, cells, layer, wanted)))


def changes_of_cofactor(
    adata: AnnData, cells: Selection, layer: str | None, wanted: Scales | None
) -> np.ndarray:
    """Give, for each marker, its cofactor over the one that it should have; 1 where it stays as it is.

    A model without scales was saved when every study had its instrument's customary cofactor.
    """
    estimated = estimated_cofactors(adata)[adapter.marker_columns(adata, cells.markers)]
    if not estimated.any():
        return np.ones(len(estimated))
    usual = customary_cofactor(adata, adapter.matrix(adata, layers.layer_before(adata, "arcsinh")))
    if wanted is None:
        logger.warning("This model does not say what scale it was fitted on. Took a cofactor of %g.", usual)
    own = _cofactors(scales_of(adata, cells, layer))
    theirs = np.full(len(own), usual) if wanted is None else _cofactors(wanted)
    if not (known := estimated & ~np.isnan(own * theirs)).any():
        return np.ones(len(own))
    ratios = np.where(known, own / theirs, 1)
    gain, is_one_for_all = np.median(ratios[known]), np.ptp(theirs[known]) == 0
    if is_one_for_all:
        return ratios if theirs[known][0] == usual or 1 / 8 < gain < 8 else np.ones(len(own))
    # A large factor that all channels share is another gain, which their own cofactors rightly take out.
    return ratios if 1 / 2 < gain < 2 else np.where(known, ratios / gain, 1)


def rescaled(values: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    """Divide the cofactors of arcsinh values by some ratios."""
    if (ratios == 1).all():
        return values
    return np.where(ratios == 1, values, np.arcsinh(np.sinh(values) * ratios.astype(np.float32)))


def _cofactors(scales: Scales) -> np.ndarray:
    return np.array([scale[1] if scale and scale[0] == "arcsinh" else np.nan for scale in scales])


def select_scaled(adata: AnnData, *, layer: str | None, markers: Markers, mask_obs: Mask) -> Selection:
    """Pick the cells for a step that measures distances, which needs one scale and not a linear one."""
    mend_joined(adata)
    cells = adapter.select(adata, layer=layer, markers=markers, mask_obs=mask_obs)
    if layer is None and (current := layers.current_layer(adata)) in schema.LINEAR:
        stains = np.isin(adapter.marker_columns(adata, cells.markers), intensity_columns(adata))
        if stains.any() and looks_linear(spread_of_cells(cells.values, 4096)[:, stains]):
            raise InputError(
                "X holds linear intensities, in which only the brightest cells would count. Run "
                f"ck.pp.arcsinh first or, to use them as they are, pass layer={current!r}."
            )
    return cells


def looks_linear(values: np.ndarray) -> bool:
    """Tell whether a few thousand cells plainly have an instrument's linear values."""
    dim, bright = np.abs(np.quantile(values, [0.25, 0.995], axis=0))
    return np.quantile(np.abs(values), 0.99) > 50 and np.median(bright / np.maximum(dim, 1)) > 20


def mend_joined(adata: AnnData) -> None:
    """Give cells that `anndata.concat` joined one set of cofactors, if their studies had several."""
    source = layers.layer_before(adata, "arcsinh")
    is_noted = "arcsinh_cofactor" in adata.var and "arcsinh" in provenance.steps(adata)
    if is_noted or source is None or schema.SUPERCELL_SIZE in adata.obs or adata.is_view:
        return
    if layers.current_layer(adata) != "arcsinh":
        return
    linear, scaled = adapter.matrix(adata, source), adapter.matrix(adata, "arcsinh")
    rows = spread_of_cells(np.concatenate(list(probe_rows(adata).values())), 20_000)
    columns = np.flatnonzero((linear[rows] != scaled[rows]).any(axis=0))
    with np.errstate(all="ignore"):
        used = np.ma.masked_invalid(linear[rows][:, columns] / np.sinh(scaled[rows][:, columns]))
    differs = (used.max(axis=0) > 1.001 * used.min(axis=0)).filled(False)
    if differs.any():
        logger.warning("These cells were joined from studies with different cofactors, and now get one set.")
        given = np.full(adata.n_vars, np.nan)
        given[columns] = np.where(differs, np.nan, used.mean(axis=0).filled(np.nan))
        apply_cofactors(adata, choose_cofactors(adata, linear, given, columns), source)

"""The scale of each channel: choosing it, applying it, and reading it back."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from math import isnan
from statistics import mode

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, layers, provenance, schema
from cytokit._core.errors import InputError, listing
from cytokit._core.log import logger
from cytokit._core.parallel import map_chunks
from cytokit._study.channels import intensity_columns
from cytokit._study.instrument import COFACTORS, TOP_OF_SCALES, instrument_of, why_transformed
from cytokit._study.probe import probe, probe_rows, spread_of_cells
from cytokit.methods.scales import SCALES, Arcsinh, LayerScale, Scale
from cytokit.methods.scales.cofactors import estimate_cofactors

GIVEN = "given"
_FROM_PANEL, _CUSTOMARY = "from the panel", "the custom in mass cytometry"


@dataclass(frozen=True)
class Cofactors:
    """The arcsinh cofactor of each channel and the grounds for it, or why there are none."""

    values: np.ndarray  # NaN for a channel that stays linear
    reasons: list[str]
    #: What shows that the values are on a scale already.
    already: str = ""


def choose_cofactors(
    adata: AnnData,
    values: np.ndarray,
    given: np.ndarray | None = None,
    columns: np.ndarray | None = None,
    *,
    use_panel: bool = True,
) -> Cofactors:
    """Take the ``given`` cofactors of some columns, else the panel's, else 5 for ions, else an estimate."""
    cofactors, reasons = np.full(adata.n_vars, np.nan), np.full(adata.n_vars, "", object)
    _require_one_scale(adata, values)
    if given is None and (already := why_transformed(adata, values)):
        return Cofactors(cofactors, list(reasons), already)
    columns = intensity_columns(adata) if columns is None else columns

    def offer(offered: np.ndarray, why: str | np.ndarray) -> np.ndarray:
        taken = columns[np.isnan(cofactors[columns]) & ~np.isnan(offered[columns])]
        cofactors[taken], reasons[taken] = offered[taken], np.broadcast_to(why, adata.n_vars)[taken]
        return columns[np.isnan(cofactors[columns])]

    left = offer(cofactors.copy() if given is None else given, GIVEN)
    if use_panel and schema.COFACTOR in adata.var:
        left = offer(adata.var[schema.COFACTOR].to_numpy(float), _FROM_PANEL)
    if len(left) and instrument_of(adata, values) == "mass":
        offer(np.full(adata.n_vars, COFACTORS["mass"]), _CUSTOMARY)
    elif len(left):
        # All intensities are measured, so that a channel's cofactor does not depend on which were asked for.
        measured = np.union1d(columns, intensity_columns(adata))
        found, why = np.full(adata.n_vars, np.nan), reasons.copy()
        found[measured], why[measured] = zip(
            *estimate_cofactors(probe(adata, values)[:, measured]), strict=True
        )
        offer(found, why)
    return Cofactors(cofactors, list(reasons))


def apply_cofactors(adata: AnnData, choice: Cofactors, source: str) -> None:
    """Write ``X`` and the arcsinh layer from a layer, or mark values that came on a scale as ready."""
    if choice.already:
        layers.write_layer(adata, schema.TRANSFORMED, adapter.matrix(adata, source))
        wrote = f"values kept as they are, because {choice.already}"
        provenance.record(adata, "transformed", wrote, reason=choice.already)
        return
    columns = np.flatnonzero(~np.isnan(choice.values))
    apply_scale(adata, Arcsinh, columns, {"cofactor": choice.values[columns]}, source)
    adata.var["arcsinh_reason"] = choice.reasons


def apply_scale(
    adata: AnnData,
    kind: type[LayerScale],
    columns: np.ndarray,
    parameters: Mapping[str, np.ndarray],
    source: str,
) -> None:
    """Put some columns of a layer on a scale, and keep its parameters in ``var``."""
    names, values = adata.var_names[columns].tolist(), adapter.matrix(adata, source)
    scales: list[LayerScale | None] = [None] * adata.n_vars
    for at, column in enumerate(columns):
        try:
            scales[column] = kind(**{key: float(each[at]) for key, each in parameters.items()})
        except InputError as error:
            raise InputError(f"Cannot transform {names[at]!r}. {error}") from None

    apply = kind.for_columns(scales)
    layers.fill_layer(adata, kind.name, lambda rows, out: apply(values[rows], out))
    for field in fields(kind):
        adata.var[f"{kind.name}_{field.name}"] = [getattr(scale, field.name, np.nan) for scale in scales]

    summary = {
        key: float(each[0]) if len(set(each)) == 1 else dict(zip(names, each.tolist(), strict=True))
        for key, each in parameters.items()
    }
    shown = ", ".join(
        f"{key} {each.min():.4g}" + (f" to {each.max():.4g}" if np.ptp(each) else "")
        for key, each in parameters.items()
    )
    wrote = f"X and layers[{kind.name!r}], {len(names)} channels with {shown}"
    provenance.record(adata, kind.name, wrote, **summary, markers=names, layer=source, citation=kind.citation)


def estimated_cofactors(adata: AnnData) -> np.ndarray:
    """Mark the channels whose cofactor came from this study's own values."""
    reasons = adata.var.get("arcsinh_reason", [""] * adata.n_vars)
    return ~np.isin(np.asarray(reasons, str), ["", GIVEN, _FROM_PANEL, _CUSTOMARY])


def restore_scale(adata: AnnData, latest: str, *, changed: bool) -> None:
    """After compensating cells that were further along, bring ``X`` back there, or as far as still holds."""
    if not changed:
        layers.write_layer(adata, latest, adata.layers[latest])
        return
    name = scale_layer(adata, latest)
    for stale in [layer for layer in schema.CORRECTIONS if layer in adata.layers]:
        del adata.layers[stale]
        logger.warning("Dropped layers[%r], which rests on the earlier compensation. Correct again.", stale)
    kind = SCALES.get(name or "")
    if kind is None or not issubclass(kind, LayerScale):
        return
    parameters = {field.name: adata.var[f"{name}_{field.name}"].to_numpy(float) for field in fields(kind)}
    columns = np.flatnonzero(~np.isnan(next(iter(parameters.values()))))
    if kind is Arcsinh:
        kept = np.where(estimated_cofactors(adata), np.nan, parameters["cofactor"])
        choice = choose_cofactors(adata, adata.layers[schema.COMPENSATED], kept, columns, use_panel=False)
        apply_cofactors(adata, choice, schema.COMPENSATED)
    else:
        apply_scale(
            adata, kind, columns, {key: it[columns] for key, it in parameters.items()}, schema.COMPENSATED
        )


def scale_layer(adata: AnnData, layer: str | None = None) -> str | None:
    """Name the layer that set the scale of a layer or of ``X``. Corrections keep the scale that they find."""
    name = layer or layers.current_layer(adata)
    while name in schema.CORRECTIONS:
        name = layers.layer_before(adata, name)
    return name


def channel_scales(adata: AnnData, layer: str | None = None) -> dict[str, Scale]:
    """Give the scale of each marker that is on one in a layer or ``X``; none, if the values are linear."""
    name = scale_layer(adata, layer)
    if name is None and not layers.layer_names(adata):  # supercells may have no layers
        name = next((kind for kind in SCALES if any(c.startswith(f"{kind}_") for c in adata.var)), None)
    if name in schema.LINEAR:
        return {}
    kind = SCALES.get(name or "")
    columns = [f"{name}_{field.name}" for field in fields(kind)] if kind else []
    if kind is None or not set(columns) <= set(adata.var):
        raise InputError(
            "cytokit has no record of the scale that these values are on, so it cannot undo it. "
            "Name the layer that it wrote with layer=, and keep the scale's parameters in var."
        )
    rows = zip(adata.var_names, *map(adata.var.get, columns), strict=True)
    return {marker: kind(*row) for marker, *row in rows if not isnan(row[0])}


def linear_values(adata: AnnData, layer: str | None = None) -> np.ndarray:
    """Undo the scale of a layer or of ``X``."""
    values, by_name = adapter.matrix(adata, layer), channel_scales(adata, layer)
    scales = [by_name.get(name) for name in adata.var_names]
    usual, out = mode(scales), np.empty(adata.shape, np.float32)
    others = {at: scale for at, scale in enumerate(scales) if scale != usual}

    def fill(rows: slice) -> None:
        block = np.asarray(values[rows], np.float32)
        # Whole rows are far quicker than columns, so all take the usual scale and the others are redone.
        with np.errstate(over="ignore"):
            out[rows] = usual.inverse(block) if usual else block
        for at, scale in others.items():
            out[rows, at] = scale.inverse(block[:, at]) if scale else block[:, at]

    map_chunks(fill, adata.n_obs, 8192)
    return out


def _require_one_scale(cells: AnnData, values: np.ndarray) -> None:
    columns = intensity_columns(cells)
    tops = pd.Series(
        {
            sample: np.fmax.reduce(values[spread_of_cells(rows, 2000)][:, columns], axis=None)
            for sample, rows in probe_rows(cells).items()
            if len(rows) >= 20
        },
        dtype=float,
    )
    if (low := tops <= TOP_OF_SCALES).any() and (tops > 30 * TOP_OF_SCALES).any():
        raise InputError(
            f"The samples {listing(tops.index[low])} have no value above {tops[low].max():.3g}, while "
            f"others reach {tops.max():,.0f}: they are blank, or were transformed already. Leave them out, "
            "or export them as the others were."
        )

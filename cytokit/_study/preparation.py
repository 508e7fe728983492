"""The compensation and scale of a study that is read one file at a time, decided once for all its files."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, layers, schema
from cytokit._core.errors import InputError
from cytokit._core.log import quiet
from cytokit._formats.tables import Table
from cytokit._study.channels import detectors, intensity_columns
from cytokit._study.compensation import Compensation, Method, apply_compensation, choose_compensation
from cytokit._study.instrument import instrument_of
from cytokit._study.scale import GIVEN, Cofactors, apply_cofactors, choose_cofactors
from cytokit._vocabulary.channels import is_raw_spectral


@dataclass(frozen=True)
class Preparation:
    """How to get from a study's raw values to values for analysis. Run folders store these fields."""

    instrument: str
    compensate: bool
    #: A cofactor for each channel, or one for all that the panel gives none; ``None`` if they are on a scale.
    cofactor: list[float] | float | None
    #: The grounds for both, in a sentence for the report.
    reason: str
    #: One matrix for all samples, instead of each file's own.
    spillover: pd.DataFrame | None = None
    #: The samples that need no compensation, though others do.
    left: list[str] = field(default_factory=list)
    cofactor_reasons: list[str] | None = None
    compensation_method: Method = "inverse"


def choose_preparation(
    probe: AnnData, *, spillover: Table | Literal[False] | None = None, cofactor: float | None = None
) -> Preparation:
    """Decide what the user has left open, as `pp.compensate` and `pp.arcsinh` would, and prepare the probe.

    ``spillover`` is a matrix for all samples, or ``False`` for no compensation.
    """
    raw = adapter.matrix(probe, schema.RAW)
    instrument, stains = instrument_of(probe, raw), adapter.marker_columns(probe, None, schema.MARKER_ROLES)
    if is_raw_spectral(probe.var_names[stains]) and list(probe.var_names) == detectors(probe):
        raise InputError(
            "These are a spectral instrument's raw detectors. Use the unmixed files, give a run their single "
            "stains with controls=, or unmix them with ck.pp.estimate_spectra and ck.pp.unmix."
        )
    samples = list(adapter.samples(probe).categories)
    if spillover is False:
        compensation = Compensation("not compensated, as asked", samples)
    else:
        compensation = choose_compensation(probe, raw, spillover)
    with quiet():
        if needed := not set(samples) <= set(compensation.left):
            apply_compensation(probe, compensation, schema.RAW)
        source = schema.COMPENSATED if needed else schema.RAW
        given = None if cofactor is None else _beside_panel(probe, cofactor)
        cofactors = choose_cofactors(probe, adapter.matrix(probe, source), given)
        apply_cofactors(probe, cofactors, source)
    if cofactors.already:
        return Preparation(
            instrument, False, None, f"The values were on a scale already: {cofactors.already}."
        )
    return Preparation(
        instrument,
        needed,
        cofactors.values.tolist(),
        f"{instrument.capitalize()} cytometry, {compensation.reason}.",
        compensation.given.get(""),
        compensation.left if needed else [],
        cofactors.reasons,
        compensation.method,
    )


def compensate(adata: AnnData, preparation: Preparation) -> None:
    """Compensate cells, if that was decided."""
    if preparation.compensate:
        given = {} if preparation.spillover is None else {"": preparation.spillover}
        choice = Compensation(preparation.reason, preparation.left, given, preparation.compensation_method)
        apply_compensation(adata, choice, schema.RAW)


def prepare(adata: AnnData, preparation: Preparation) -> None:
    """Compensate and transform cells as decided."""
    compensate(adata, preparation)
    values, cofactor = np.full(adata.n_vars, np.nan), preparation.cofactor
    if cofactor is not None:
        columns = intensity_columns(adata)
        values[columns] = np.array(
            cofactor if isinstance(cofactor, list) else _beside_panel(adata, cofactor)
        )[columns]
    reasons = preparation.cofactor_reasons or [GIVEN] * adata.n_vars
    already = preparation.reason if cofactor is None else ""
    apply_cofactors(adata, Cofactors(values, reasons, already), layers.input_layer(adata, "arcsinh"))


def _beside_panel(adata: AnnData, cofactor: float) -> np.ndarray:
    own = np.asarray(adata.var.get(schema.COFACTOR, np.full(adata.n_vars, np.nan)), float)
    return np.where(np.isnan(own), cofactor, own)

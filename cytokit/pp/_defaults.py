"""The compensation and scale that suit a study, decided once so that all its samples share them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, layers, schema
from cytokit._core.errors import InputError, listing
from cytokit.io._channels import is_raw_spectral
from cytokit.io._panel import COFACTOR
from cytokit.io._plan import StudyPlan
from cytokit.io._records import FileRecord, stored_records
from cytokit.io._spillover import read_spillover
from cytokit.io._tables import Table
from cytokit.pp._compensate import came_compensated, compensate, sample_matrices
from cytokit.pp._measurements import (
    TOP_OF_SCALES,
    default_cofactor,
    detectors,
    instrument_of,
    intensity_columns,
    spread_of_cells,
    why_transformed,
)
from cytokit.pp._scales import arcsinh, keep_scale


@dataclass(frozen=True)
class Preparation:
    """How to get from a study's raw values to values for analysis."""

    instrument: str
    compensate: bool
    #: The arcsinh cofactor of channels that the panel gives none; ``None`` if the values are on a scale.
    cofactor: float | None
    #: The grounds for both, in a sentence for the report.
    reason: str
    #: One matrix for all samples, instead of each file's own.
    spillover: Table | None = None


def choose_preparation(
    study: AnnData | StudyPlan,
    *,
    spillover: Table | Literal[False] | None = None,
    cofactor: float | None = None,
) -> Preparation:
    """Decide from every file's keywords and some of its events what the user has left open.

    ``spillover`` is a matrix for all samples, or ``False`` for no compensation.
    """
    cells = study.preview() if isinstance(study, StudyPlan) else study
    values = adapter.matrix(cells, schema.RAW if schema.RAW in cells.layers else None)
    instrument = instrument_of(cells, values)
    if cofactor is None and COFACTOR not in cells.var and (evidence := why_transformed(cells, values)):
        return Preparation(instrument, False, None, f"The values were on a scale already: {evidence}.")
    _require_one_scale(cells, values)
    if is_raw_spectral(detectors(cells)) and list(cells.var_names) == detectors(cells):
        raise InputError(
            "These are a spectral instrument's raw detectors. Use the unmixed files, or unmix these with "
            "ck.pp.estimate_spectra and ck.pp.unmix."
        )
    matrix = None
    if spillover is None:
        needed = _needs_compensation(cells)
        done = "compensated by each file's own matrix" if needed else "with no spillover in the files to undo"
    elif spillover is False:
        needed, done = False, "not compensated, as asked"
    else:
        needed, done, matrix = True, "compensated by the given matrix", read_spillover(spillover)
    if cofactor is None:
        cofactor = default_cofactor(cells, values)
    return Preparation(instrument, needed, cofactor, f"{instrument.capitalize()} cytometry, {done}.", matrix)


def prepare(adata: AnnData, preparation: Preparation) -> None:
    """Compensate and transform cells as decided."""
    if preparation.compensate:
        compensate(adata, preparation.spillover)
    source = layers.input_layer(adata, "arcsinh")
    if preparation.cofactor is None:
        keep_scale(adata, preparation.reason, source)
    else:
        own = adata.var.get(COFACTOR, np.full(adata.n_vars, np.nan))
        arcsinh(adata, np.where(np.isnan(own), preparation.cofactor, own))


def _needs_compensation(cells: AnnData) -> bool:
    """Tell whether the files have spillover to undo. If any has, or has a damaged matrix, all need one."""

    def spills(file: FileRecord) -> bool:
        try:
            matrix = file.spillover()
        except InputError:
            return True
        return matrix is not None and not np.allclose(matrix, np.eye(len(matrix)), atol=2e-6)

    needed = not came_compensated(cells) and any(map(spills, stored_records(cells)))
    if needed:
        sample_matrices(cells, None)
    return needed


def _require_one_scale(cells: AnnData, values: np.ndarray) -> None:
    columns = intensity_columns(cells)
    tops = pd.Series(
        {
            sample: np.nanmax(spread_of_cells(values[rows], 2000)[:, columns])
            for sample, rows in adapter.group_rows(adapter.samples(cells)).items()
            if adapter.count_rows(rows) >= 20
        },
        dtype=float,
    )
    if (low := tops <= TOP_OF_SCALES).any() and (tops > 30 * TOP_OF_SCALES).any():
        raise InputError(
            f"The samples {listing(tops.index[low])} have no value above {tops[low].max():.3g}, while "
            f"others reach {tops.max():,.0f}: they are blank, or were transformed already. Leave them out, "
            "or export them as the others were."
        )

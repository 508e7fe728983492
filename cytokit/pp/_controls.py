"""Spillover matrices and spectra from single-stain controls."""

from collections.abc import Mapping
from math import isfinite
from numbers import Real

import pandas as pd

from cytokit._core.adapter import Markers
from cytokit._core.errors import InputError
from cytokit._core.log import logger
from cytokit._formats.matrices import matrix_entry, read_spillover
from cytokit._formats.tables import Table
from cytokit._study.control_tubes import Controls, Tubes, open_controls
from cytokit._study.controls import MeasuredControls
from cytokit.pp._pooled_beads import are_pooled_beads, spillover_from_pooled_beads


def estimate_spillover(
    controls: Controls,
    *,
    method: str = "median",
    unstained: str | None = None,
    stains: Mapping[str, str] | None = None,
    autofluorescence: str | None = None,
    detectors: Markers = None,
) -> pd.DataFrame:
    """Estimate a spillover matrix from single-stain controls.

    A control that is not good gets a warning, and one that shows no dye is left out;
    ``ck.get.control_verdicts`` gives the table. For mass cytometry, give the one tube of pooled single-metal
    beads (Chevrier et al. 2018); the result then has a row for each metal and a column for every mass.

    Parameters
    ----------
    controls
        One sample for each dye: a folder, files, an AnnData, or a sheet as in `estimate_spectra`, which may
        have a column ``detector``.
    method
        ``"median"`` compares bright events with dim ones of the same scatter, and takes the median ratio of
        the light that the stain adds to two detectors (Bagwell and Adams 1993). ``"autospill"`` gates the
        densest population and refines robust slopes until none is left (Roca et al. 2021).
    unstained
        The unstained sample. By default each control gets the likest of those whose name says so.
    stains
        The detector of each control, by sample. The others get the detector that is named after their dye,
        else the free one in which they are brightest; the log says which.
    autofluorescence
        A spare detector. The unstained cells become its control, so that their glow is taken out like a dye.
    detectors
        The channels to choose from; by default all fluorescence areas.

    Returns
    -------
    The fraction of each row's dye that each column's detector sees, for ``ck.pp.compensate``.

    Examples
    --------
    >>> controls = sorted(ck.datasets.fetch("fcs").glob("files/bd_facscalibur_comp_control_*.fcs"))
    >>> matrix = ck.pp.estimate_spillover(controls, unstained=controls[0].stem)
    >>> matrix.shape
    (4, 4)
    """
    source = open_controls(controls)
    if are_pooled_beads(source.cells):
        return spillover_from_pooled_beads(source.everything(), detectors)
    measured = MeasuredControls(Tubes(source, unstained=unstained, detectors=detectors))
    matrix = measured.spillover(method, stains, autofluorescence)
    own = (f"{detector} from {name}" for name, detector in measured.verdicts["detector"].items() if detector)
    logger.info("estimate_spillover: %s", ", ".join(own))
    return matrix


def estimate_spectra(
    controls: Controls,
    *,
    unstained: str | None = None,
    names: Mapping[str, str] | None = None,
    autofluorescence: bool = True,
    detectors: Markers = None,
) -> pd.DataFrame:
    """Estimate each dye's spectrum from single-stain controls on beads or cells, without gates.

    A control that is not good gets a warning, and one that shows no dye is left out;
    ``ck.get.control_verdicts`` gives the table.

    Parameters
    ----------
    controls
        One sample for each dye, with raw detectors: a folder, files, an AnnData, or a sheet with the columns
        ``file``, ``dye`` and ``unstained``, and optionally ``marker`` and ``carrier``. A row without a dye is
        an unstained tube of the cells under study.
    unstained
        The unstained sample. By default each control gets the likest of those whose name says so.
    names
        What to call each control's dye, by sample. By default the sheet's ``dye``, else the sample's name
        without ``(Beads)`` or ``(Cells)``.
    autofluorescence
        Add the spectrum of the unstained cells as the row ``AF``, and learn their library. Beads never serve.
    detectors
        The channels to use; by default all fluorescence areas.

    Returns
    -------
    Dyes x detectors, each row with a peak of 1, for `unmix`. Its ``attrs`` carry the verdicts and library.

    Examples
    --------
    >>> folder = ck.datasets.fetch("flowspecs")
    >>> spectra = ck.pp.estimate_spectra(folder / "controls.csv")
    >>> similarity = ck.get.similarity(spectra)
    """
    tubes = Tubes(open_controls(controls), unstained=unstained, names=names, detectors=detectors)
    spectra = MeasuredControls(tubes).spectra(autofluorescence)
    peaks = (f"{dye} peaks in {detector}" for dye, detector in spectra.idxmax(axis=1).items())
    logger.info("estimate_spectra: %s", ", ".join(peaks))
    return spectra


def edit_spillover(spillover: Table, source: str, target: str, value: float) -> pd.DataFrame:
    """Change one entry of a spillover matrix. ``ck.pl.spillover_edit`` shows the effect beforehand.

    Parameters
    ----------
    spillover
        The matrix, as a DataFrame or a file. It is left as it is.
    source, target
        The detector of the dye that spills, and the detector that it spills into.
    value
        The new fraction: 0.12 for 12%. Raise it if the pair is under-corrected.

    Returns
    -------
    A new matrix, for ``ck.pp.compensate``.

    Examples
    --------
    >>> cells = ck.datasets.simulate("study", n_samples=2, n_cells=2000)
    >>> matrix = ck.pp.edit_spillover(ck.get.spillover(cells, "D01"), "PE-A", "PE-Cy7-A", 0.14)
    >>> ck.pp.compensate(cells, matrix)
    """
    matrix = read_spillover(spillover).copy()
    row, column = matrix_entry(matrix, source, target)
    if not isinstance(value, Real) or not isfinite(value) or abs(value) > 5:
        raise InputError(f"value must be a fraction, such as 0.12 for 12%, not {value!r}.")
    logger.info("edit_spillover: %s into %s from %.4g to %.4g", row, column, matrix.at[row, column], value)
    matrix.at[row, column] = value
    return matrix

"""Prepare cells: compensate, scale, clean and correct."""

from cytokit.pp._batch.cell_size import correct_cell_size
from cytokit.pp._batch.correct import correct_batch, fit_batch_correction
from cytokit.pp._beads import normalize_beads
from cytokit.pp._compensate import compensate
from cytokit.pp._controls import edit_spillover, estimate_spectra, estimate_spillover
from cytokit.pp._debarcode import debarcode
from cytokit.pp._downsample import downsample_by_density
from cytokit.pp._qc.control import quality_control, store_quality
from cytokit.pp._qc.flowcut import flowcut
from cytokit.pp._scales import arcsinh, biexponential, logicle
from cytokit.pp._unmix import fit_unmixing, unmix

__all__ = [
    "arcsinh",
    "biexponential",
    "compensate",
    "correct_batch",
    "correct_cell_size",
    "debarcode",
    "downsample_by_density",
    "edit_spillover",
    "estimate_spectra",
    "estimate_spillover",
    "fit_batch_correction",
    "fit_unmixing",
    "flowcut",
    "logicle",
    "normalize_beads",
    "quality_control",
    "store_quality",
    "unmix",
]

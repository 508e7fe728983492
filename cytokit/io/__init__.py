"""Read and write files."""

from cytokit._formats.marker_table import read_marker_table
from cytokit._formats.matrices import read_spillover
from cytokit.io._cells import read_cells, read_populations
from cytokit.io._gates.files import read_gates, write_gates
from cytokit.io._models import read_model
from cytokit.io._read import read_fcs, read_study
from cytokit.io._write import write_fcs

__all__ = [
    "read_cells",
    "read_fcs",
    "read_gates",
    "read_marker_table",
    "read_model",
    "read_populations",
    "read_spillover",
    "read_study",
    "write_fcs",
    "write_gates",
]

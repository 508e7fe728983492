"""Plots."""

from cytokit.pl._batch import batch_correction, batch_emd
from cytokit.pl._biaxial import biaxial
from cytokit.pl._cell_types import cell_type_evidence
from cytokit.pl._channels import channels
from cytokit.pl._cluster_evidence import cluster_evidence
from cytokit.pl._confusion import confusion
from cytokit.pl._embedding import embedding
from cytokit.pl._gating_strategy import backgate, gating_strategy
from cytokit.pl._heatmap import heatmap
from cytokit.pl._mass import barcodes, beads
from cytokit.pl._nodes import cluster_graph, cluster_tree
from cytokit.pl._outcome.evaluation import kaplan_meier, roc_curve, train_test_p
from cytokit.pl._outcome.hierarchy import phenotype_hierarchy
from cytokit.pl._pairs import nxn, spillover_edit
from cytokit.pl._qc.cuts import cleaning_gates
from cytokit.pl._qc.distributions import box, ecdf, ridge
from cytokit.pl._qc.events import event_filters, flowcut
from cytokit.pl._qc.mds import sample_mds
from cytokit.pl._qc.plate import plate
from cytokit.pl._qc.samples import sample_quality
from cytokit.pl._raters import rater_agreement
from cytokit.pl._responses import responses
from cytokit.pl._spillover import matrix_differences, similarity, spectra, spreading, stain_indices
from cytokit.pl._spillover_matrix import spillover
from cytokit.pl._split_tree import split_tree
from cytokit.pl._stats.abundance import abundance, composition
from cytokit.pl._stats.states import state_heatmap
from cytokit.pl._stats.volcano import volcano
from cytokit.pl._widget.draw import draw_gates

__all__ = [
    "abundance",
    "backgate",
    "barcodes",
    "batch_correction",
    "batch_emd",
    "beads",
    "biaxial",
    "box",
    "cell_type_evidence",
    "channels",
    "cleaning_gates",
    "cluster_evidence",
    "cluster_graph",
    "cluster_tree",
    "composition",
    "confusion",
    "draw_gates",
    "ecdf",
    "embedding",
    "event_filters",
    "flowcut",
    "gating_strategy",
    "heatmap",
    "kaplan_meier",
    "matrix_differences",
    "nxn",
    "phenotype_hierarchy",
    "plate",
    "rater_agreement",
    "responses",
    "ridge",
    "roc_curve",
    "sample_mds",
    "sample_quality",
    "similarity",
    "spectra",
    "spillover",
    "spillover_edit",
    "split_tree",
    "spreading",
    "stain_indices",
    "state_heatmap",
    "train_test_p",
    "volcano",
]

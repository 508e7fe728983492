"""Tables drawn from an AnnData, among them the numbers behind each plot."""

from cytokit._study.cuts import cleaning_gates
from cytokit._study.positivity import marker_calls
from cytokit._study.quality import event_filters, quality_summary
from cytokit.get._acquisition import files, keywords, linear, spillover
from cytokit.get._cell_types import cell_type_evidence, cell_types
from cytokit.get._channels import channels
from cytokit.get._cluster_graph import cluster_graph
from cytokit.get._cluster_tree import cluster_tree
from cytokit.get._clusters import cluster_evidence, cluster_names, clustering, medians
from cytokit.get._combinations import combination_counts
from cytokit.get._embedding import embedding
from cytokit.get._gates import gate_counts, gate_mask, gates
from cytokit.get._labels import confusion, label_model, marker_matches
from cytokit.get._mass import barcodes, bead_baseline, beads
from cytokit.get._outcome import kaplan_meier, roc_curve
from cytokit.get._planes import biaxial
from cytokit.get._purity import purity
from cytokit.get._qc.distributions import marker_densities, marker_quantiles, sample_mds
from cytokit.get._qc.flowcut import flowcut
from cytokit.get._qc.plates import plate
from cytokit.get._qc.samples import marker_shifts, sample_quality
from cytokit.get._spillover import (
    complexity,
    control_verdicts,
    dye_overlap,
    matrix_differences,
    similarity,
    spillover_errors,
    spreading,
    stain_indices,
)
from cytokit.get._split_tree import split_tree
from cytokit.get._stats.populations import counts, frequencies, pseudobulk
from cytokit.get._stats.summary import population_summary
from cytokit.get._thresholds import density_thresholds, gate_placements, prototype_samples

__all__ = [
    "barcodes",
    "bead_baseline",
    "beads",
    "biaxial",
    "cell_type_evidence",
    "cell_types",
    "channels",
    "cleaning_gates",
    "cluster_evidence",
    "cluster_graph",
    "cluster_names",
    "cluster_tree",
    "clustering",
    "combination_counts",
    "complexity",
    "confusion",
    "control_verdicts",
    "counts",
    "density_thresholds",
    "dye_overlap",
    "embedding",
    "event_filters",
    "files",
    "flowcut",
    "frequencies",
    "gate_counts",
    "gate_mask",
    "gate_placements",
    "gates",
    "kaplan_meier",
    "keywords",
    "label_model",
    "linear",
    "marker_calls",
    "marker_densities",
    "marker_matches",
    "marker_quantiles",
    "marker_shifts",
    "matrix_differences",
    "medians",
    "plate",
    "population_summary",
    "prototype_samples",
    "pseudobulk",
    "purity",
    "quality_summary",
    "roc_curve",
    "sample_mds",
    "sample_quality",
    "similarity",
    "spillover",
    "spillover_errors",
    "split_tree",
    "spreading",
    "stain_indices",
]

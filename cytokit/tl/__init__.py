"""Analyse cells: group, label and test."""

from cytokit.tl._batch_evidence import evaluate_batch_correction
from cytokit.tl._cluster import assign_clusters, cluster, recut
from cytokit.tl._differential import differential_abundance, differential_state
from cytokit.tl._embed import tsne, umap
from cytokit.tl._expand import expand
from cytokit.tl._find_gates import find_gates
from cytokit.tl._gate import gate
from cytokit.tl._labels.annotate import annotate
from cytokit.tl._labels.assign import assign_labels
from cytokit.tl._labels.autogate import autogate
from cytokit.tl._labels.templates import template_gate, transfer_gates
from cytokit.tl._labels.transfer import transfer_labels
from cytokit.tl._outcome.evaluate import OutcomeEvaluation, evaluate_outcome
from cytokit.tl._outcome.features import sample_features
from cytokit.tl._outcome.model import fit_outcome
from cytokit.tl._outcome.screen import rchyoptimyx, screen_features
from cytokit.tl._populations import name_clusters, subcluster
from cytokit.tl._raters import compare_raters, consensus
from cytokit.tl._stimulation.gates import boolean_gates, gates_from_controls
from cytokit.tl._stimulation.responses import responses
from cytokit.tl._supercells import supercells
from cytokit.tl._totals import total_cells

__all__ = [
    "OutcomeEvaluation",
    "annotate",
    "assign_clusters",
    "assign_labels",
    "autogate",
    "boolean_gates",
    "cluster",
    "compare_raters",
    "consensus",
    "differential_abundance",
    "differential_state",
    "evaluate_batch_correction",
    "evaluate_outcome",
    "expand",
    "find_gates",
    "fit_outcome",
    "gate",
    "gates_from_controls",
    "name_clusters",
    "rchyoptimyx",
    "recut",
    "responses",
    "sample_features",
    "screen_features",
    "subcluster",
    "supercells",
    "template_gate",
    "total_cells",
    "transfer_gates",
    "transfer_labels",
    "tsne",
    "umap",
]

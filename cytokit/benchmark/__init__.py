"""Comparing methods on your own gated cells."""

from cytokit.benchmark._clustering import ClusteringComparison, clustering
from cytokit.benchmark._compression import Compression, compression
from cytokit.benchmark._labelling import LabellingComparison, labelling
from cytokit.benchmark._scores import population_scores, scores
from cytokit.benchmark._sweeps import Scaling, Sensitivity, labelling_scaling, scaling, sensitivity

__all__ = [
    "ClusteringComparison",
    "Compression",
    "LabellingComparison",
    "Scaling",
    "Sensitivity",
    "clustering",
    "compression",
    "labelling",
    "labelling_scaling",
    "population_scores",
    "scaling",
    "scores",
    "sensitivity",
]

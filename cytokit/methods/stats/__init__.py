"""Tests between groups of samples: designs in words, linear and mixed models, and models of counts."""

from cytokit.methods.stats.binomial_mixed import BinomialMixed
from cytokit.methods.stats.correlation import duplicate_correlation
from cytokit.methods.stats.design import Design, check_design
from cytokit.methods.stats.limma import Limma
from cytokit.methods.stats.linear import LinearFit, fit_linear
from cytokit.methods.stats.mixed import MixedFit, fit_mixed
from cytokit.methods.stats.moderated import ModeratedFit, benjamini_hochberg, moderate
from cytokit.methods.stats.negative_binomial import NegativeBinomial
from cytokit.methods.stats.propeller import Propeller

__all__ = [
    "BinomialMixed",
    "Design",
    "Limma",
    "LinearFit",
    "MixedFit",
    "ModeratedFit",
    "NegativeBinomial",
    "Propeller",
    "benjamini_hochberg",
    "check_design",
    "duplicate_correlation",
    "fit_linear",
    "fit_mixed",
    "moderate",
]

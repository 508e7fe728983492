"""Naming cells from a table of the markers that each population has and lacks."""

from cytokit._core.method import Registry
from cytokit.methods.annotate.acdc import ACDC
from cytokit.methods.annotate.atlas.estimator import AtlasLabeller
from cytokit.methods.annotate.mondrian import Mondrian
from cytokit.methods.annotate.signs import SignedMixture

METHODS = Registry(SignedMixture, ACDC, Mondrian)

__all__ = ["ACDC", "METHODS", "AtlasLabeller", "Mondrian", "SignedMixture"]

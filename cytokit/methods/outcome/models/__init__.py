"""From a subject's features to one score, higher meaning more risk."""

from cytokit._core.method import Registry
from cytokit.methods.outcome.models.averaged import AveragedCox
from cytokit.methods.outcome.models.base import RiskModel
from cytokit.methods.outcome.models.classifier import ScikitClassifier
from cytokit.methods.outcome.models.linear import AdditiveHazards, CoxRegression, SignedSum
from cytokit.methods.outcome.models.network import GeneticNetwork
from cytokit.methods.outcome.models.tree_models import RegressionTree, SurvivalForest

MODELS = Registry(
    AveragedCox, CoxRegression, SurvivalForest, AdditiveHazards, RegressionTree, GeneticNetwork, SignedSum
)

__all__ = [
    "MODELS",
    "AdditiveHazards",
    "AveragedCox",
    "CoxRegression",
    "GeneticNetwork",
    "RegressionTree",
    "RiskModel",
    "ScikitClassifier",
    "SignedSum",
    "SurvivalForest",
]

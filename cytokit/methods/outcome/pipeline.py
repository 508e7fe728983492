"""Features, selection and a model, joined."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cytokit._core.errors import InputError
from cytokit._core.method import Method
from cytokit._core.storage import Storable
from cytokit.methods.outcome.adjusted import covariate_effects
from cytokit.methods.outcome.cox import standardise
from cytokit.methods.outcome.features import FlowType
from cytokit.methods.outcome.models import MODELS, RiskModel, ScikitClassifier
from cytokit.methods.outcome.selection import SELECTORS, Selector
from cytokit.methods.outcome.survival import Outcome
from cytokit.methods.outcome.table import FeatureTable


@dataclass
class Predictor(Storable):
    """What a pipeline learnt about one outcome."""

    selectors: list[Selector]
    model: RiskModel
    features: np.ndarray  # the numbers of those that the model uses
    direction: np.ndarray  # of each: 1 if training subjects with more of it score higher, else -1
    anchors: tuple[float, float]  # the mean training score without the event, and with it
    covariate_means: np.ndarray | None = None
    #: What one unit of each covariate adds to the score. If they are features of the model, that is the
    #: slope over the training subjects, and only describes it.
    covariate_effects: np.ndarray | None = None

    def predict(self, table: FeatureTable, covariates: np.ndarray | None = None) -> np.ndarray:
        """Score the subjects of a table that is laid out as in the fit."""
        return self.score(table.columns(self.features), covariates)

    def score(self, values: np.ndarray, covariates: np.ndarray | None = None) -> np.ndarray:
        """Score subjects from their ``features``. Without covariates, all have the training means."""
        if (means := self.covariate_means) is None:
            return self.model.predict_used(values)
        covariates = np.tile(means, (len(values), 1)) if covariates is None else covariates
        if self.model.adjusts:
            return self.model.predict_used(values) + (covariates - means) @ self.covariate_effects
        return self.model.predict_used(np.column_stack([values, covariates]))

    def learn_covariates(self, values: np.ndarray, outcome: Outcome, covariates: np.ndarray) -> None:
        """Note the training subjects' covariates, once the model is fitted."""
        self.covariate_means = covariates.mean(axis=0)
        if self.model.adjusts:
            self.covariate_effects = covariate_effects(outcome, self.model.predict_used(values))
        else:
            added = self.score(values, covariates) - self.score(values)
            self.covariate_effects = np.linalg.lstsq(covariates - self.covariate_means, added)[0]


@dataclass(kw_only=True)
class Pipeline(Method):
    """Our default: phenotypes of up to four markers, and a Cox model that averages over them.

    Any other pipeline is this class with other parts, each given by name or as a configured object.

    Parameters
    ----------
    features
        What to measure in each sample. A table of samples x features is used as it is.
    selection
        Steps that narrow the features down, in order.
    model
        What turns the rest into a score: one of ours or, for classes, any scikit-learn classifier.
    tubes
        What to take of a subject's tubes: ``"each"``, only the ``"stimulated"``, their ``"difference"``
        from the reference tube, and their ``"mean"``.
    """

    name = "default"

    features: Any = field(default_factory=lambda: FlowType(max_markers=4, max_phenotypes=200_000))
    selection: Any = ()
    model: Any = "averaged"
    tubes: Any = ("each", "difference", "mean")
    random_state: int | None = None

    def parts(self) -> tuple[list[Selector], RiskModel]:
        """Make fresh copies of the selection steps and the model."""
        steps = self.selection if isinstance(self.selection, list | tuple) else [self.selection]
        selectors = [SELECTORS.resolve(step, seed=self.random_state) for step in steps]
        model = self.model
        if not isinstance(model, str | Method):
            from sklearn.base import BaseEstimator, is_classifier

            if isinstance(model, BaseEstimator) and is_classifier(model):
                model = ScikitClassifier(estimator=model)
        model = MODELS.resolve(model, seed=self.random_state)
        if not isinstance(model, RiskModel):
            raise InputError(
                f"model= takes one of {list(MODELS)} or a classifier, not {type(model).__name__}."
            )
        if wrong := [type(step).__name__ for step in selectors if not isinstance(step, Selector)]:
            raise InputError(f"selection= takes steps among {list(SELECTORS)}, not {wrong[0]}.")
        return selectors, model

    def learn(self, table: FeatureTable, outcome: Outcome) -> Predictor:
        """Select features and fit the model, on these subjects alone."""
        (selectors, model), features = self.parts(), np.arange(table.shape[1])
        for selector in selectors:
            features = selector.select(table, outcome, features)
        values = table.whole(features, model.max_features, type(model).__name__)
        complexity, clinical = table.complexity(features), outcome.covariates
        if clinical is None or model.adjusts:
            used = model.fit(values, outcome, complexity).used_
        else:
            complexity = np.pad(complexity, (0, clinical.shape[1]))
            model.fit(np.column_stack([values, clinical]), outcome, complexity)
            used = np.arange(len(features))
        values, predictor = values[:, used], Predictor(selectors, model, features[used], np.empty(0), (0, 0))
        if clinical is not None:
            predictor.learn_covariates(values, outcome, clinical)
        own = predictor.score(values)
        scores = own if clinical is None else predictor.score(values, clinical)
        predictor.direction = np.where((own - own.mean()) @ standardise(values)[0] < 0, -1, 1)
        low, high = (scores[side].sum() / max(1, side.sum()) for side in (~outcome.event, outcome.event))
        predictor.anchors = low, high
        return predictor

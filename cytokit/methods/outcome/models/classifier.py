"""scikit-learn's classifiers, in a form that is saved without pickling them."""

from dataclasses import dataclass
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import numpy as np

from cytokit._core.errors import InputError
from cytokit._core.log import logger
from cytokit._core.storage import Storable
from cytokit.methods.outcome.models.base import RiskModel
from cytokit.methods.outcome.survival import Outcome


@dataclass
class EstimatorRecipe(Storable):
    """A scikit-learn estimator's class name and options."""

    kind: str
    options: dict[str, Any]


@dataclass(kw_only=True)
class ScikitClassifier(RiskModel):
    """Any scikit-learn classifier, on z-scored features. The score is its probability or decision value.

    A saved model holds the classifier's options and its training table, and fits it again when first used.

    Parameters
    ----------
    estimator
        The classifier, or a pipeline that ends in one.
    """

    # A slot is no part of vars(), and so of no saved file.
    __slots__ = ("_fitted",)

    name = "classifier"

    estimator: Any = None
    random_state: int | None = None

    @property
    def estimator_(self) -> Any:
        """The fitted classifier."""
        if not hasattr(self, "_fitted"):
            self._fitted = _build(self.estimator).fit(self.table_, self.is_case_)
            if not np.allclose(self._score(self.table_), self.scores_, atol=1e-4):
                logger.warning(
                    "This scikit-learn fits the saved classifier differently: scores have changed."
                )
        return self._fitted

    def _fit(self, scores: np.ndarray, outcome: Outcome) -> np.ndarray:
        from sklearn.base import clone

        if not outcome.is_class:
            raise InputError(f"{type(self.estimator).__name__} predicts classes: give label_key=, not times.")
        estimator = clone(_build(self.estimator))
        seeds = [name for name, value in estimator.get_params().items() if value is None]
        estimator.set_params(**{name: self.random_state for name in seeds if name.endswith("random_state")})
        self.estimator = _recipe(estimator)
        self.table_, self.is_case_ = scores.astype(np.float32), outcome.event.astype(int)
        self._fitted = estimator.fit(self.table_, self.is_case_)
        self.scores_ = self._score(self.table_)
        own = getattr(self.estimator_, "feature_importances_", getattr(self.estimator_, "coef_", None))
        return np.abs((self.scores_ - self.scores_.mean()) @ scores if own is None else np.ravel(own))

    def _score(self, scores: np.ndarray) -> np.ndarray:
        estimator, scores = self.estimator_, scores.astype(np.float32)
        if hasattr(estimator, "predict_proba"):
            return estimator.predict_proba(scores)[:, 1].astype(float)
        return getattr(estimator, "decision_function", estimator.predict)(scores).astype(float)


def _recipe(value: Any) -> Any:
    """Describe scikit-learn's own estimators by name. Anything else stays, and works but cannot be saved."""
    if isinstance(value, list | tuple):
        return type(value)(map(_recipe, value))
    if hasattr(value, "fit") and type(value).__module__.startswith("sklearn."):
        options = value.get_params(deep=False)
        return EstimatorRecipe(type(value).__name__, {name: _recipe(part) for name, part in options.items()})
    return value


def _build(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_build, value))
    if not isinstance(value, EstimatorRecipe):
        return value
    # A file must not choose a folder for a pipeline to keep, and read back, pickles in.
    options = {name: _build(part) for name, part in value.options.items() if name != "memory"}
    return _estimator_class(value.kind)(**options)


def _estimator_class(name: str) -> type:
    """Search the public modules. `all_estimators` imports the private ones too, which fails in 1.6."""
    import sklearn
    from sklearn.base import BaseEstimator

    for module in iter_modules(sklearn.__path__):
        if module.name in sklearn.__all__:
            kind = vars(import_module(f"sklearn.{module.name}")).get(name)
            if isinstance(kind, type) and issubclass(kind, BaseEstimator):
                return kind
    raise InputError(f"This scikit-learn has no {name}. Install the version that fitted the model.")

"""What all models share."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from cytokit._core.method import Method
from cytokit.methods.outcome.cox import standardise
from cytokit.methods.outcome.survival import Outcome


@dataclass(kw_only=True)
class RiskModel(Method):
    """A score from features. Missing values take the training mean.

    A method writes `_fit` and `_score`, which see z-scores. ``used_`` lists the columns that the score
    needs, and ``importance_`` weighs each of those.
    """

    #: The most features that it can be fitted to in reasonable time and memory.
    max_features: ClassVar[int] = 250_000
    #: Whether it fits log hazards beside an outcome's covariates. Any other model gets those as features.
    adjusts: ClassVar[bool] = False

    def fit(self, values: np.ndarray, outcome: Outcome, complexity: np.ndarray | None = None) -> Self:
        """Fit to subjects x features. ``complexity`` is the number of markers behind each feature."""
        scores, self.centre_, self.spread_ = standardise(values)
        self.used_ = np.arange(values.shape[1])
        self.importance_ = self._fit(scores, outcome)
        return self

    def predict(self, values: np.ndarray) -> np.ndarray:
        """Score subjects from all the columns of the fit."""
        return self.predict_used(np.asarray(values)[:, self.used_])

    def predict_used(self, values: np.ndarray) -> np.ndarray:
        """Score subjects from the columns in ``used_``."""
        return self._score(np.nan_to_num((values - self.centre_) / self.spread_))

    def _fit(self, scores: np.ndarray, outcome: Outcome) -> np.ndarray:
        """Fit, and return the importance of each feature: 0 or more."""
        raise NotImplementedError

    def _score(self, scores: np.ndarray) -> np.ndarray:
        raise NotImplementedError

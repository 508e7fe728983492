"""Models whose score is a weighted sum of the features."""

import warnings
from dataclasses import dataclass

import numpy as np

from cytokit.methods.outcome.adjusted import fit_adjusted
from cytokit.methods.outcome.models.base import RiskModel
from cytokit.methods.outcome.survival import Outcome, deal


@dataclass(kw_only=True)
class LinearRisk(RiskModel):
    """A method writes `_solve`, which weighs the z-scores."""

    max_features = 5000

    @property
    def coefficients_(self) -> np.ndarray:
        """The effect of one unit of each feature."""
        return self.weights_ / self.spread_

    def _fit(self, scores: np.ndarray, outcome: Outcome) -> np.ndarray:
        self.weights_ = self._solve(scores, outcome)
        return np.abs(self.weights_)

    def _score(self, scores: np.ndarray) -> np.ndarray:
        return scores @ self.weights_

    def _solve(self, scores: np.ndarray, outcome: Outcome) -> np.ndarray:
        raise NotImplementedError


@dataclass(kw_only=True)
class CoxRegression(LinearRisk):
    """Cox's proportional hazards, with Efron's ties. The score is the log hazard ratio to the mean subject.

    Parameters
    ----------
    penalty
        The ridge penalty on standardised features. By default there is none while there are at least
        two events for each feature; beyond that, where Cox's fit has no stable solution, it is the
        number of features.
    """

    name = "cox"
    citation = "Cox 1972, J R Stat Soc B 34:187; Efron 1977, J Am Stat Assoc 72:557"
    adjusts = True

    penalty: float | None = None

    def _solve(self, scores: np.ndarray, outcome: Outcome) -> np.ndarray:
        crowded = 2 * scores.shape[1] > outcome.event.sum()
        self.penalty_ = crowded * scores.shape[1] if self.penalty is None else self.penalty
        # Only directions in which subjects differ can matter, and there are no more of those than subjects.
        left, sizes, directions = np.linalg.svd(scores, full_matrices=False)
        return fit_adjusted(left * sizes, outcome, self.penalty_).coefficients @ directions


@dataclass(kw_only=True)
class SignedSum(LinearRisk):
    """The sum of the features' z-scores, each signed by whether it goes with more events or fewer."""

    name = "sum"

    def _solve(self, scores: np.ndarray, outcome: Outcome) -> np.ndarray:
        return np.sign(outcome.martingale_residuals() @ scores)


@dataclass(kw_only=True)
class AdditiveHazards(LinearRisk):
    """Lin and Ying's additive hazards with a lasso penalty. The score is the excess hazard per unit of time.

    Parameters
    ----------
    penalty
        The lasso penalty on standardised features, per subject; 0 for none. By default cross-validation
        chooses among the penalties that keep at least one feature.
    n_folds
        The number of folds for that choice.
    """

    name = "additive"
    citation = "Lin & Ying 1994, Biometrika 81:61; Gorst-Rasmussen & Scheike 2012, J Stat Softw 47(9)"

    penalty: float | None = None
    n_folds: int = 5
    random_state: int | None = None

    def _solve(self, scores: np.ndarray, outcome: Outcome) -> np.ndarray:
        design, target = as_least_squares(scores, outcome)
        largest = np.abs(target @ design).max() / len(target)
        self.penalty_ = self.penalty
        if self.penalty == 0 or largest == 0:
            return np.linalg.lstsq(design, target)[0]
        if self.penalty is not None:
            return _lasso(design, target, np.array([self.penalty]), 1e-10)[:, 0]
        penalties, loss = largest * np.geomspace(0.95, 0.05, 40), np.zeros(40)
        folds = deal(outcome.event, self.n_folds, np.random.default_rng(self.random_state))
        for held in (folds == fold for fold in np.unique(folds)):
            path = _lasso(*as_least_squares(scores[~held], outcome[~held]), penalties, 1e-4)
            held_design, held_target = as_least_squares(scores[held], outcome[held])
            loss += ((held_target[:, None] - held_design @ path) ** 2).sum(axis=0)
        self.penalty_ = float(penalties[loss.argmin()])
        return _lasso(design, target, penalties[: loss.argmin() + 1], 1e-6)[:, -1]


def as_least_squares(values: np.ndarray, outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
    """Restate Lin and Ying's estimating equation ``D β = b`` as a regression with ``XᵀX = D``, ``Xᵀy = b``.

    Going back in time, each subject who joins the risk set adds one Helmert contrast to its scatter, and
    that contrast stays in the integral for the subject's whole time.
    """
    order = outcome.risk_sets.order
    rows = np.column_stack([outcome.martingale_residuals(), values])[order]
    sizes = np.arange(1, len(rows) + 1)[:, None]
    contrasts = (sizes * rows - rows.cumsum(axis=0)) / np.sqrt(np.maximum(sizes * (sizes - 1), 1))
    root_time = np.sqrt(outcome.time[order])
    return contrasts[:, 1:] * root_time[:, None], contrasts[:, 0] / root_time


def _lasso(design: np.ndarray, target: np.ndarray, penalties: np.ndarray, tolerance: float) -> np.ndarray:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import lasso_path

    with warnings.catch_warnings():
        # Near copies of a feature trade weight for ever, without changing the score.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return lasso_path(design, target, alphas=penalties, tol=tolerance, max_iter=5000)[1]

"""How well scores agree with outcomes that they were not fitted to."""

import numpy as np
import pandas as pd

from cytokit.methods.outcome.adjusted import fit_each_adjusted
from cytokit.methods.outcome.cox import fit_each, p_values, standardise
from cytokit.methods.outcome.survival import Outcome, concordance


def z_score(scores: np.ndarray, outcome: Outcome) -> float:
    """Give the signed statistic of Cox's score (log-rank) test or, for classes, of the rank-sum test."""
    if not outcome.is_class:
        fit = fit_each(scores[:, None], outcome, score_only=True)
        return float(np.copysign(np.sqrt(fit.score_test[0]), fit.coefficient[0]))
    ranks, cases = standardise(np.column_stack([pd.Series(scores).rank(), outcome.event]))[0].T
    return float(np.sqrt(len(scores) - 1) * np.mean(ranks * cases))


def p_value(scores: np.ndarray, outcome: Outcome, folds: np.ndarray | None = None) -> float:
    """Test scores against outcomes: two-sided in one set of subjects, and approximately over several folds.

    Each fold is in the others' training sets, so every pair of subjects meets twice. That about doubles the
    variance of the folds' summed statistics, and makes scores that point the wrong way common under chance.
    """
    if folds is None or np.ptp(folds) == 0:
        return float(p_values(np.square(z_score(scores, outcome))))
    each = [z_score(scores[folds == fold], outcome[folds == fold]) for fold in np.unique(folds)]
    return float(p_values(np.square(max(sum(each), 0)) / (2 * len(each))))


def added_p_value(scores: np.ndarray, outcome: Outcome, folds: np.ndarray) -> float:
    """Test whether scores say more than the outcome's covariates. Folds count as they do in `p_value`."""
    fit = fit_each_adjusted(_within_folds(scores, folds), outcome, score_only=True)
    statistic = fit.score_test[0]
    return float(p_values(statistic if np.ptp(folds) == 0 else statistic * (fit.coefficient[0] > 0) / 2))


def percentiles(scores: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Rank scores within their fold, from 0 to 1: each fold has its own model, and so its own scale."""
    by_fold = pd.Series(scores).groupby(folds)
    return ((by_fold.rank() - 0.5) / by_fold.transform("size")).to_numpy()


def assess(scores: np.ndarray, outcome: Outcome, folds: np.ndarray, horizon: float | None = None) -> dict:
    """Summarise held-out scores."""
    ranks = percentiles(scores, folds)
    curve = roc_curve(ranks, outcome, horizon)
    summary = {
        "p_value": p_value(scores, outcome, folds),
        "concordance": concordance(ranks, outcome),
        "auc": float(np.trapezoid(curve["sensitivity"], 1 - curve["specificity"])),
    }
    if not outcome.is_class:
        summary["hazard_ratio"] = float(
            np.exp(fit_each(_within_folds(scores, folds), outcome).coefficient[0])
        )
    return summary


def roc_curve(scores: np.ndarray, outcome: Outcome, horizon: float | None = None) -> pd.DataFrame:
    """Trace how well each threshold tells subjects with the event by ``horizon`` from those free of it.

    Each case is weighted by the inverse of its chance of staying uncensored (Uno et al. 2007).
    """
    cases, controls = outcome.extremes(horizon)
    followed = np.ones(len(outcome))
    if not outcome.is_class:
        censoring = Outcome(outcome.time, ~outcome.event).kaplan_meier()
        followed = np.append(1, censoring["survival"])[np.searchsorted(censoring["time"], outcome.time)]
    thresholds, at = np.unique(-scores, return_inverse=True)
    hits, alarms = (np.append(0, np.bincount(at, side).cumsum()) for side in (cases / followed, controls))
    with np.errstate(invalid="ignore"):
        rates = {"sensitivity": hits / hits[-1], "specificity": 1 - alarms / alarms[-1]}
    return pd.DataFrame({"threshold": np.append(np.inf, -thresholds)} | rates)


def permutation_p(statistics: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compare the first row with the shuffled ones: column by column, and with the best of all columns."""
    observed = statistics[0] - 1e-12
    return (statistics >= observed).mean(axis=0), (statistics.max(axis=1)[:, None] >= observed).mean(axis=0)


def _within_folds(scores: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Standardise scores within each fold, as one column."""
    standard = np.empty((len(scores), 1))
    for fold in np.unique(folds):
        standard[folds == fold] = standardise(scores[folds == fold, None])[0]
    return standard

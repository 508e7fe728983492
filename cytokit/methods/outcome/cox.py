"""Cox regression with Efron's ties, as R's ``coxph``: on several features, or on each of many alone."""

from typing import NamedTuple

import numpy as np

from cytokit.methods.blocks.jit import frozen, kernel
from cytokit.methods.outcome.survival import Outcome

#: Values in a block of features. A few such arrays fit in a processor's own cache.
_BLOCK = 65_536
MAX_STEPS = 30
#: Newton's method stops when it expects to gain less than this in twice the log-likelihood.
CONVERGED = 1e-8
#: The largest log hazard ratio. Features that separate the outcomes would otherwise run off to overflow.
_MAX_EXPONENT = 200


class CoxFits(NamedTuple):
    """One Cox model per feature. Both tests are chi-squared with one degree of freedom."""

    coefficient: np.ndarray
    information: np.ndarray
    score_test: np.ndarray
    likelihood_ratio: np.ndarray


class CoxFit(NamedTuple):
    """A Cox model of several features."""

    coefficients: np.ndarray
    information: np.ndarray
    log_likelihood: float


def p_values(statistics: np.ndarray) -> np.ndarray:
    """Turn chi-squared statistics with one degree of freedom into p-values."""
    from scipy.special import erfc

    return erfc(np.sqrt(np.maximum(statistics, 0) / 2))


def log_p_scores(statistics: np.ndarray) -> np.ndarray:
    """Give -log10 of `p_values`, however small they are."""
    from scipy.special import log_ndtr

    return np.abs(np.log(2) + log_ndtr(-np.sqrt(statistics))) / np.log(10)


def fit_each(
    values: np.ndarray,
    outcome: Outcome,
    *,
    offset: np.ndarray | None = None,
    penalty: float = 0,
    score_only: bool = False,
) -> CoxFits:
    """Fit a model to each column, with missing values at the column's mean. A constant column scores 0.

    ``penalty`` is the precision of a normal prior on the coefficient of the standardised column. With
    ``score_only`` the fit is one Newton step from 0.
    """
    order, events, starts, stops = outcome.risk_sets
    ties = np.zeros(len(order), np.int64)  # -1 for an event, but the size of its tie for the last in one
    ties[events] = -1
    ties[stops - 1] = stops - starts
    base = np.zeros(len(order)) if offset is None else offset[order] - offset.max()
    fits = np.empty((4, values.shape[1]))
    width = max(16, _BLOCK // len(order))
    for start in range(0, values.shape[1], width):
        block, _, spread = standardise(values[order, start : start + width])
        fit = _newton(block, frozen(ties, np.int64), base, penalty, 1 if score_only else MAX_STEPS)
        fit[0] /= spread
        fit[1] *= spread**2
        fits[:, start : start + width] = fit
    return CoxFits(*fits)


def standardise(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give z-scores in float64, 0 where missing or constant, with each column's mean and spread."""
    scores = np.array(values, np.float64, order="C")
    centre = scores.mean(axis=0)
    if np.isnan(centre).any():
        absent = np.isnan(scores)
        np.copyto(scores, 0, where=absent)
        centre = scores.sum(axis=0) / np.maximum(len(scores) - absent.sum(axis=0), 1)
        np.copyto(scores, centre, where=absent)
    scores -= centre
    spread = np.sqrt(np.einsum("ij,ij->j", scores, scores) / len(scores))
    constant = spread <= 1e-12 * np.abs(centre)
    spread[constant] = 1
    scores *= ~constant / spread
    return scores, centre, spread


def fit_cox(
    values: np.ndarray, outcome: Outcome, penalty: float | np.ndarray = 0, offset: np.ndarray | None = None
) -> CoxFit:
    """Maximise the partial likelihood less ``penalty / 2`` times the squared coefficients."""
    values, base = values - values.mean(axis=0), 0 if offset is None else offset

    def evaluate(coefficients: np.ndarray) -> tuple[np.ndarray, CoxFit]:
        likelihood, expected, means = partial_likelihood(base + values @ coefficients, outcome, values)
        gradient = (outcome.event - expected) @ values - penalty * coefficients
        information = (values.T * expected) @ values - means.T @ means + penalty * np.eye(len(coefficients))
        return gradient, CoxFit(coefficients, information, likelihood - (penalty * coefficients**2).sum() / 2)

    gradient, fit = evaluate(np.zeros(values.shape[1]))
    for _ in range(MAX_STEPS):
        step = np.linalg.lstsq(fit.information, gradient, 1e-10)[0]
        gain = step @ gradient
        for _ in range(MAX_STEPS):
            if np.abs(values @ (fit.coefficients + step)).max() < _MAX_EXPONENT:
                trial = evaluate(fit.coefficients + step)
                if trial[1].log_likelihood >= fit.log_likelihood:
                    gradient, fit = trial
                    break
            step /= 2
        if gain < CONVERGED:
            break
    return fit


def partial_likelihood(
    scores: np.ndarray, outcome: Outcome, values: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """Give the likelihood of log hazards, each subject's expected events, and each risk set's means."""
    order, events, starts, stops = outcome.risk_sets
    scores = scores[order] - scores.max()
    hazards = np.exp(scores)
    still_in = (stops - events) / (stops - starts)  # Efron: tied events leave the risk set by degrees
    running = np.zeros((len(order) + 1, 1 + values.shape[1]))
    np.cumsum(np.column_stack([hazards, hazards[:, None] * values[order]]), axis=0, out=running[1:])
    sums = running[starts] + still_in[:, None] * (running[stops] - running[starts])
    totals = sums[:, 0]
    steps = np.bincount(starts, (1 - still_in) / totals, len(running))
    steps += np.bincount(stops, still_in / totals, len(running))
    expected = np.empty(len(order))
    expected[order] = hazards * steps[:0:-1].cumsum()[::-1]
    return float(scores[events].sum() - np.log(totals).sum()), expected, sums[:, 1:] / totals[:, None]


def _newton(
    block: np.ndarray, ties: np.ndarray, base: np.ndarray, penalty: float, n_steps: int
) -> np.ndarray:
    """Run Newton's method on all columns at once. A step that overshoots a known bound goes half way."""
    n_events, n_features = np.count_nonzero(ties), block.shape[1]
    fits, left = np.zeros((4, n_features)), np.arange(n_features)
    observed, beta = block[ties != 0].sum(axis=0), np.zeros(n_features)
    high = _MAX_EXPONENT / np.maximum(np.maximum(block.max(axis=0), -block.min(axis=0)), 1)
    low = -high
    for step in range(n_steps):
        if step:
            hazards = block * beta
            if base.any():
                hazards += base[:, None]
            np.exp(hazards, out=hazards)
        else:
            hazards = np.exp(base)[:, None].repeat(n_features, axis=1)
        sums, totals = np.zeros((8, len(left))), np.empty((n_events, len(left)))
        _sum_risk_sets(block, hazards, ties, sums, totals)
        gradient = observed - sums[0] - penalty * beta
        information = np.maximum(sums[1], 1e-9) + penalty
        move = gradient / information
        gain = move * gradient
        if step == 0:
            fits[2], null = gain, np.log(totals[:, 0]).sum()
        done = (gain < CONVERGED) | (step == n_steps - 1)
        if done.any():
            ratio = 2 * (observed * beta + null)[done] - 2 * np.log(totals[:, done]).sum(axis=0)
            ratio += (gain * (step == 0) - penalty * beta**2)[done]
            fits[0, left[done]], fits[1, left[done]] = (beta + move)[done], information[done]
            fits[3, left[done]] = np.maximum(ratio, 0)
        low, high = np.where(gradient > 0, beta, low), np.where(gradient > 0, high, beta)
        beta = beta + np.clip(move, -2, 2)
        beta = np.where((beta > low) & (beta < high), beta, (low + high) / 2)
        if done.all():
            break
        if done.any():
            block = block.compress(~done, axis=1)
            left, observed, beta, low, high = (part[~done] for part in (left, observed, beta, low, high))
    return fits


@kernel
def _sum_risk_sets(
    values: np.ndarray, hazards: np.ndarray, ties: np.ndarray, sums: np.ndarray, totals: np.ndarray
) -> None:
    """Add up each risk set's mean and variance in ``sums[:2]``, and note its hazard. The rest is scratch."""
    means, variances = sums[0], sums[1]
    safe0, safe1, safe2, tied0, tied1, tied2 = sums[2], sums[3], sums[4], sums[5], sums[6], sums[7]
    event = 0
    for row in range(len(values)):
        alone = ties[row] == 0 or ties[row] == 1
        sum0, sum1, sum2 = (safe0, safe1, safe2) if alone else (tied0, tied1, tied2)
        for at in range(len(means)):
            hazard, value = hazards[row, at], values[row, at]
            sum0[at] += hazard
            sum1[at] += hazard * value
            sum2[at] += hazard * value * value
        for gone in range(ties[row]):
            still_in = 1 - gone / ties[row]
            for at in range(len(means)):
                total = safe0[at] + still_in * tied0[at]
                inverse = 1 / total
                mean = (safe1[at] + still_in * tied1[at]) * inverse
                means[at] += mean
                variances[at] += (safe2[at] + still_in * tied2[at]) * inverse - mean * mean
                totals[event, at] = total
            event += 1
        if ties[row] > 1:
            for power in range(3):
                for at in range(len(means)):
                    sums[2 + power, at] += sums[5 + power, at]
                    sums[5 + power, at] = 0

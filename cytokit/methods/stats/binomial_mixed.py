"""Differential abundance by a binomial mixed model: lme4's ``glmer``, as diffcyt calls it."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cytokit._core.errors import InputError
from cytokit.methods.stats.counts import CountModel, Counts
from cytokit.methods.stats.random_terms import Covariance, RandomTerms, minimise

#: Standard deviations of the log odds are searched for in this unit.
_UNIT = 0.1


@dataclass(frozen=True, kw_only=True)
class BinomialMixed(CountModel):
    """A logistic model of counts with a random intercept for each sample, and for each random term.

    It is fitted by Laplace's approximation, and tested by Wald's z or chi-squared. The standard errors take
    the variances as known, as lme4's ``vcov(use.hessian=FALSE)`` does. A contrast gets no test if its
    estimate is infinite, as when one group has none of the cells.
    """

    citation: ClassVar[str] = "Nowicka et al. 2017, F1000Research 6:748"

    def _fit(self, data: Counts) -> list[np.ndarray | None]:
        from scipy.special import chdtrc, ndtri

        if data.numbers is not None:
            raise InputError(
                "A binomial model tests shares, not absolute numbers. With total_key=, use the default "
                "method or method='negativebinomial'."
            )
        coefficients, covariance, _ = fit_binomial_mixed(data.counts, data.totals, data.matrix, data.blocks)

        def test(contrast: np.ndarray) -> np.ndarray:
            effects, spread = coefficients @ contrast, contrast.T @ covariance @ contrast
            errors, result = (
                np.sqrt(np.diagonal(spread, axis1=1, axis2=2)),
                np.full((len(effects), 5), np.nan),
            )
            result[:, 3] = (effects[:, None] @ np.linalg.solve(spread, effects[..., None]))[:, 0, 0]
            result[:, 4] = chdtrc(contrast.shape[1], result[:, 3])
            if contrast.shape[1] == 1:
                result[:, :3] = effects + ndtri(0.975) * errors * [0, -1, 1]
                result[:, 3] = (effects / errors)[:, 0]
            units = np.sqrt(np.diagonal(contrast.T @ np.linalg.solve(data.matrix.T @ data.matrix, contrast)))
            return np.where((errors > 100 * units).any(axis=1, keepdims=True), np.nan, result)

        return [None if contrast is None else test(contrast) for contrast in data.contrasts]


def fit_binomial_mixed(
    counts: np.ndarray, totals: np.ndarray, matrix: np.ndarray, blocks: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit populations x samples: the coefficients, their covariance, and the SDs of samples and of blocks."""
    from scipy.special import expit

    terms = RandomTerms([np.arange(len(matrix)), *blocks])
    latest = np.log((counts + 0.5) / (totals - counts + 0.5))  # each search starts where the last ended
    ridge = 1e-9 * matrix.T @ matrix  # keeps an infinite coefficient from making the others so

    def regress(points: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        found, size, odds = counts[features], totals[features], latest[features]
        variances = (_UNIT * np.sinh(points)) ** 2
        columns = np.empty((len(points), matrix.shape[1] + 1, len(matrix)))
        columns[:, :-1] = matrix.T
        for _ in range(60):
            shares = expit(odds)
            weights = np.maximum(size * shares * expit(-odds), 1e-12)
            covariance = Covariance(terms, weights, variances)
            columns[:, -1] = working = odds + (found - size * shares) / weights
            solved = covariance.solve(columns)
            inverse = np.linalg.inv(solved[:, :-1] @ matrix + ridge)
            # The determinant in Laplace's formula moves with the coefficients too.
            pull = (1 - covariance.inverse_diagonal() / weights) * (0.5 - shares) / weights
            coefficients = (inverse @ (solved[:, :-1] @ (working - pull)[..., None]))[..., 0]
            surplus = solved[:, -1] - (coefficients[:, None] @ solved[:, :-1])[:, 0]
            step = working - surplus / weights - odds
            odds = odds + step / np.maximum(abs(step).max(axis=1, keepdims=True) / 2, 1)
            if (abs(step) * np.minimum(weights, 1)).max() < 1e-8:
                break
        latest[features] = odds
        misfit = 2 * (size * np.logaddexp(0, odds) - found * odds - least[features]).sum(axis=1)
        penalty = (surplus * (odds - coefficients @ matrix.T)).sum(axis=1)
        return misfit + penalty + covariance.log_det, coefficients, inverse

    least = totals * np.logaddexp(0, latest) - counts * latest  # taken off, so that the sums stay small
    deviance = terms.in_batches(lambda points, features: regress(points, features)[0], matrix.shape[1] + 1)
    best = minimise(deviance, len(counts), len(blocks) + 1)
    _, coefficients, covariance = regress(best, np.arange(len(counts)))
    return coefficients, covariance, _UNIT * np.sinh(best)

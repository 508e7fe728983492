"""A linear mixed model for each feature: REML, with Satterthwaite's degrees of freedom as in lmerTest.

Kuznetsova, Brockhoff & Christensen 2017, J Stat Softw 82:13.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytokit.methods.stats.linear import LinearFit
from cytokit.methods.stats.random_terms import Covariance, RandomTerms, derivatives, minimise

CITATION = "Kuznetsova et al. 2017, J Stat Softw 82:13"


@dataclass(frozen=True)
class MixedFit:
    """One linear mixed model per feature."""

    coefficients: np.ndarray  # features x coefficients
    covariance: np.ndarray  # of the coefficients: features x coefficients x coefficients
    variances: np.ndarray  # features x (each random term, then the residual)
    estimator: np.ndarray  # features x coefficients x samples: what turns values into coefficients
    residual_df: int
    slopes: np.ndarray  # of the covariance, by each parameter along the last axis
    uncertainty: np.ndarray  # the covariance of those parameters

    def contrast(self, contrasts: np.ndarray) -> LinearFit:
        """Combine the coefficients, given as coefficients x contrasts, with the df of their joint test."""
        covariance = contrasts.T @ self.covariance @ contrasts
        # As independent contrasts, each has its own degrees of freedom (Fai & Cornelius 1996).
        sizes, directions = np.linalg.eigh(covariance)
        apart = contrasts @ directions
        slopes = np.einsum("fic,fijk,fjc->fck", apart, self.slopes, apart) / sizes[..., None]
        each = 2 / (2 / self.residual_df + ((slopes @ self.uncertainty) * slopes).sum(axis=2))
        df = each[:, 0]
        if each.shape[1] > 1:
            expected = (each / np.maximum(each - 2, 1e-12)).sum(axis=1)
            df = 2 * expected / (expected - each.shape[1])
        errors, effects = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2)), self.coefficients @ contrasts
        return LinearFit(effects, errors, np.ones(len(df)), df, np.full(len(df), np.nan), covariance)


def fit_mixed(
    values: np.ndarray, design: np.ndarray, blocks: Sequence[np.ndarray], weights: np.ndarray | None = None
) -> MixedFit:
    """Fit samples x features on a design of full rank, with a random intercept for each array of ``blocks``.

    Each feature gets its own variances, none below zero. ``weights``, with an entry per sample or per value,
    divide the residual variance.
    """
    (n_samples, n_coefficients), terms, everyone = (
        design.shape,
        RandomTerms(blocks),
        np.arange(values.shape[1]),
    )
    weights = np.broadcast_to(1.0 if weights is None else weights.T, values.T.shape)
    typical = weights.mean(axis=1, keepdims=True)
    weights, df = weights / typical, n_samples - n_coefficients
    # The variances depend only on the residuals, whose squares lose no digits.
    residuals = (values - design @ np.linalg.lstsq(design, values)[0]).T
    scales = np.maximum(residuals.std(axis=1), 1e-12 * abs(values).max(axis=0) + 1e-150)
    residuals /= scales[:, None]

    def regress(points: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, ...]:
        covariance = Covariance(terms, weights[features], np.sinh(points) ** 2)
        columns = np.empty((len(points), n_coefficients + 1, n_samples))
        columns[:, :-1], columns[:, -1] = design.T, residuals[features]
        solved = covariance.solve(columns)
        products = solved @ columns.mT
        inverse, overlap = np.linalg.inv(products[:, :-1, :-1]), products[:, :-1, -1:]
        noise = np.maximum(products[:, -1, -1] - (overlap.mT @ inverse @ overlap)[:, 0, 0], 1e-12) / df
        return covariance.log_det - np.linalg.slogdet(inverse)[1] + df * np.log(noise), noise, inverse, solved

    def deviance_and_covariance(points: np.ndarray, features: np.ndarray) -> np.ndarray:
        deviance, noise, inverse, _ = regress(points, features)
        return np.column_stack([deviance, noise[:, None] * inverse.reshape(len(noise), -1)])

    both = terms.in_batches(deviance_and_covariance, n_coefficients + 1)
    best = minimise(lambda points, features: both(points, features)[:, 0], len(everyone), len(blocks))
    _, slopes, curvature = derivatives(both, best, everyone)
    bends, directions = np.linalg.eigh(curvature[:, 0])
    # A variance that the design leaves no trace of is level ground, and moves no standard error.
    uncertainty = directions * (2 / np.where(bends > 1e-3, bends, np.inf))[:, None] @ directions.mT
    _, noise, inverse, solved = regress(best, everyone)
    noise, estimator = noise * scales**2, inverse @ solved[:, :-1]
    return MixedFit(
        coefficients=(estimator @ values.T[..., None])[..., 0],
        covariance=noise[:, None, None] * inverse,
        variances=noise[:, None] * np.hstack([np.sinh(best) ** 2, typical]),
        estimator=estimator,
        residual_df=df,
        slopes=slopes[:, 1:].reshape(*inverse.shape, -1) * scales[:, None, None, None] ** 2,
        uncertainty=uncertainty,
    )

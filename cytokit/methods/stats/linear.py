"""Least squares for many features at once, as limma's ``lmFit`` and ``contrasts.fit``."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

#: A column that keeps less of its length than this, after the columns before it, adds nothing (R's rule).
ALIASED = 1e-7


@dataclass(frozen=True)
class LinearFit:
    """One linear model per feature. What cannot be estimated is NaN."""

    coefficients: np.ndarray  # features x coefficients
    unscaled_errors: np.ndarray  # standard errors at a residual variance of 1
    variances: np.ndarray  # residual, per feature
    df: np.ndarray  # residual, per feature
    means: np.ndarray
    covariance: np.ndarray  # of the coefficients, unscaled: one matrix that all features share, or one each

    @property
    def correlation(self) -> np.ndarray:
        """The correlation between coefficients."""
        lengths = np.sqrt(np.diagonal(self.covariance, axis1=-2, axis2=-1))
        lengths = np.where(lengths > 0, lengths, 1)
        return self.covariance / lengths[..., None] / lengths[..., None, :]

    def contrast(self, contrasts: np.ndarray) -> Self:
        """Turn coefficients into their combinations, given as coefficients x contrasts."""
        scaled = np.nan_to_num(self.unscaled_errors)[:, :, None] * contrasts
        errors = np.sqrt((scaled * (self.correlation @ scaled)).sum(axis=1))
        unknown = np.isnan(self.coefficients) @ (contrasts != 0)
        return replace(
            self,
            coefficients=np.where(unknown, np.nan, np.nan_to_num(self.coefficients) @ contrasts),
            unscaled_errors=np.where(unknown, np.nan, errors),
            covariance=contrasts.T @ self.covariance @ contrasts,
        )


def fit_linear(
    values: np.ndarray,
    design: np.ndarray,
    *,
    weights: np.ndarray | None = None,
    blocks: np.ndarray | None = None,
    correlation: float = 0.0,
    absorbed: np.ndarray | None = None,
    exact: bool = False,
) -> LinearFit:
    """Fit samples x features on samples x coefficients.

    ``weights`` has one entry per sample or per value; NaN values and zero weights are left out. Samples
    with the same number in ``blocks`` have this ``correlation``. Or else, those with the same number in
    ``absorbed`` share a coefficient that is fitted and not reported.

    As in limma, all features share the correlation between coefficients, so contrasts are approximate for
    a feature with gaps or weights of its own. With ``exact`` each feature keeps its own.
    """

    def whiten(stack: np.ndarray, roots: np.ndarray) -> np.ndarray:
        weighted = stack * roots[:, None, :]
        if absorbed is not None:
            return subtract_means(weighted, absorbed, roots[:, None, :])
        return weighted if blocks is None else _decorrelate(weighted, roots > 0, blocks, correlation)

    responses, roots = stack_features(values, weights)
    basis, triangle, kept = orthonormalise(whiten(design.T, roots))
    inverse = _invert(triangle, kept)
    responses = whiten(responses, roots)
    effects = responses @ basis.mT
    squares = ((responses - effects @ basis) ** 2).sum(axis=2)
    covariance = inverse @ inverse.mT
    errors = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))

    def by_feature(shared: np.ndarray) -> np.ndarray:
        return np.repeat(shared, responses.shape[1], axis=0)

    plain = np.sqrt(weights) if weights is not None and weights.ndim == 1 else np.ones(len(design))
    if not exact and (roots != plain).any():
        shared_inverse = _invert(*orthonormalise(whiten(design.T, plain[None]))[1:])
        covariance = shared_inverse @ shared_inverse.mT
    spent = kept.sum(axis=1) + (0 if absorbed is None else (block_sums(roots, absorbed) > 0).sum(axis=1))
    df = by_feature((roots > 0).sum(axis=1) - spent).astype(float)
    known = np.isfinite(values)
    with np.errstate(invalid="ignore", divide="ignore"):
        return LinearFit(
            coefficients=np.where(by_feature(kept), (effects @ inverse.mT).reshape(len(df), -1), np.nan),
            unscaled_errors=by_feature(np.where(kept, errors, np.nan)),
            variances=np.where(df > 0, squares.ravel() / df, np.nan),
            df=df,
            means=values.sum(axis=0, where=known) / known.sum(axis=0),
            covariance=covariance if exact else covariance[0],
        )


def stack_features(values: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Arrange values as problems x features x samples, with each problem's square roots of the weights.

    Features that weigh the samples alike are one problem, and so share one decomposition.
    """
    known = np.isfinite(values.T)
    roots = np.sqrt(known * (1.0 if weights is None else weights.T))
    responses = np.where(known, values.T, 0.0)
    return (responses[None], roots[:1]) if (roots == roots[0]).all() else (responses[:, None], roots)


def orthonormalise(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Factor a stack of designs, problems x columns x samples, into bases and upper triangles.

    Columns are taken in order, as R does. One that adds nothing is not ``kept``, and its basis row is 0.
    """
    n_problems, n_columns, _ = columns.shape
    basis, triangle = np.zeros(columns.shape), np.zeros((n_problems, n_columns, n_columns))
    least = ALIASED * np.linalg.norm(columns, axis=2)
    for at in range(n_columns):
        rest, earlier = columns[:, at : at + 1], basis[:, :at]
        for _ in range(2):  # Gram-Schmidt is exact to rounding only after a second pass
            overlap = rest @ earlier.mT
            rest = rest - overlap @ earlier
            triangle[:, :at, at] += overlap[:, 0]
        length = np.sqrt((rest @ rest.mT)[:, 0, 0])
        new = length > least[:, at]
        triangle[:, at, at] = length * new
        basis[:, at] = rest[:, 0] / np.where(new, length, np.inf)[:, None]
    return basis, triangle, np.diagonal(triangle, axis1=1, axis2=2) > 0


def block_sums(values: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Total the last axis by block number, in float64."""
    rows = values.reshape(-1, len(blocks))
    n_blocks = int(blocks.max()) + 1
    slots = np.arange(len(rows))[:, None] * n_blocks + blocks
    return np.bincount(slots.ravel(), rows.ravel(), len(rows) * n_blocks).reshape(
        *values.shape[:-1], n_blocks
    )


def subtract_means(values: np.ndarray, blocks: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """Centre each block along the last axis, for values already multiplied by their weights' ``roots``."""
    totals = block_sums(roots**2, blocks)
    return (
        values - roots * (block_sums(values * roots, blocks) / np.where(totals > 0, totals, 1))[..., blocks]
    )


def _invert(triangle: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Invert the kept part of each triangle, and leave zeros elsewhere."""
    both = kept[:, :, None] & kept[:, None, :]
    return np.linalg.inv(np.where(both, triangle, np.eye(kept.shape[1]))) * both


def _decorrelate(
    stack: np.ndarray, present: np.ndarray, blocks: np.ndarray, correlation: float
) -> np.ndarray:
    """Multiply by the inverse root of the correlation matrix, which only shrinks each block's mean."""
    sizes = np.maximum(block_sums(present, blocks), 1)
    shrinkage = 1 - np.sqrt((1 - correlation) / (1 + (sizes - 1) * correlation))
    shifts = block_sums(stack, blocks) * (shrinkage / sizes)[:, None, :]
    return (stack - shifts[..., blocks] * present[:, None, :]) / np.sqrt(1 - correlation)

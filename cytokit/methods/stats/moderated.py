"""Moderated t- and F-tests, as limma's ``eBayes``, ``treat`` and ``topTable``."""

from dataclasses import dataclass

import numpy as np

from cytokit.methods.stats.linear import LinearFit
from cytokit.methods.stats.prior import Prior, f_tail, fit_prior


@dataclass(frozen=True)
class ModeratedFit:
    """A linear fit whose variances have borrowed strength from each other."""

    fit: LinearFit
    prior: Prior

    @property
    def variances(self) -> np.ndarray:
        """The posterior variance of each feature."""
        return self.prior.posterior(self.fit.variances, self.fit.df)

    @property
    def df(self) -> np.ndarray:
        """The degrees of freedom of each feature's t-test: never more than all features have together."""
        return np.minimum(self.fit.df + self.prior.df, self.fit.df.sum())

    @property
    def errors(self) -> np.ndarray:
        """The standard errors, features x coefficients."""
        return self.fit.unscaled_errors * np.sqrt(self.variances)[:, None]

    def t_test(self, min_effect: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Give t and p for each coefficient being further from 0 than ``min_effect``.

        Above 0 this is TREAT (McCarthy & Smyth 2009, Bioinformatics 25:765).
        """
        from scipy.special import stdtr

        size, errors, df = abs(self.fit.coefficients), self.errors, self.df[:, None]
        with np.errstate(invalid="ignore", divide="ignore"):
            near, far = (size - min_effect) / errors, (size + min_effect) / errors
        return np.sign(self.fit.coefficients) * np.maximum(near, 0), stdtr(df, -near) + stdtr(df, -far)

    def f_test(self) -> tuple[np.ndarray, np.ndarray]:
        """Give F and p for any coefficient differing from 0. Redundant coefficients count once."""
        eigenvalues, directions = np.linalg.eigh(self.fit.correlation)
        real = eigenvalues > 1e-8 * eigenvalues[..., -1:]
        independent, rank = (self.t_test()[0][:, None] @ directions)[:, 0], real.sum(axis=-1)
        statistic = (independent**2 / np.where(real, eigenvalues, np.inf)).sum(axis=1) / rank
        return statistic, f_tail(statistic, rank, self.fit.df + self.prior.df)

    def interval(self, confidence: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Give the lower and the upper confidence limit of each coefficient."""
        from scipy.special import stdtrit

        margin = self.errors * stdtrit(self.df, (1 + confidence) / 2)[:, None]
        return self.fit.coefficients - margin, self.fit.coefficients + margin


def moderate(fit: LinearFit, *, trend: bool = False, robust: bool = False) -> ModeratedFit:
    """Estimate the prior from the features' variances and, with ``trend``, their means."""
    return ModeratedFit(
        fit, fit_prior(fit.variances, fit.df, trend=fit.means if trend else None, robust=robust)
    )


def benjamini_hochberg(p_values: np.ndarray) -> np.ndarray:
    """Adjust one family of p-values for the false discovery rate. NaN is not a test, and stays NaN."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    scaled = p_values[order] * len(order) / np.arange(1, len(order) + 1)
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return adjusted

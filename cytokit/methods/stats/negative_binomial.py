"""Differential abundance by a negative binomial model: edgeR's likelihood ratio test, as diffcyt calls it."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cytokit._core.errors import InputError
from cytokit.methods.stats.counts import CountModel, Counts
from cytokit.methods.stats.linear import orthonormalise
from cytokit.methods.stats.prior import fit_prior

#: The likelihood is computed at these doublings of a dispersion of 0.1, and interpolated between them.
_DOUBLINGS = np.arange(-10.0, 11)
_ADDED_CELLS = 0.125


@dataclass(frozen=True, kw_only=True)
class NegativeBinomial(CountModel):
    """A log-linear model of counts, with each population's dispersion drawn towards the common one.

    It follows ``estimateDisp(trend.method="none")``, ``glmFit`` and ``glmLRT`` of edgeR 3.40, without
    normalisation factors. The effect is a natural logarithm, where edgeR's is to base 2. edgeR gives no
    confidence limits; these are Wald's.
    """

    citation: ClassVar[str] = "McCarthy et al. 2012, Nucleic Acids Res 40:4288"

    def _fit(self, data: Counts) -> list[np.ndarray | None]:
        from scipy.special import chdtrc, ndtri

        if data.blocks:
            raise InputError(
                "The negative binomial model takes no random term, which samples of one subject need. Make "
                "the subject a fixed term if each is in every group, or use the default method or "
                "method='binomialmixed'."
            )
        counts, matrix = data.counts, data.matrix
        sizes = data.totals if data.numbers is None else data.totals / data.numbers
        dispersions = estimate_dispersions(counts, np.log(sizes), matrix)[:, None]
        deviance = _regress(counts, np.log(sizes), matrix, dispersions)[2]
        # A trace of a cell keeps the effect finite where a group has none. The test does without it.
        added = _ADDED_CELLS * data.totals / data.totals.mean(axis=1, keepdims=True)
        offsets = np.log(sizes * (1 + 2 * added / data.totals))
        coefficients, means, _ = _regress(counts + added, offsets, matrix, dispersions)
        covariance = np.linalg.inv(_information(means, matrix, dispersions))

        def test(contrast: np.ndarray) -> np.ndarray:
            rank, result = contrast.shape[1], np.full((len(counts), 5), np.nan)
            others = np.linalg.qr(contrast, "complete")[0][:, rank:]
            result[:, 3] = np.maximum(
                _regress(counts, np.log(sizes), matrix @ others, dispersions)[2] - deviance, 0
            )
            result[:, 4] = chdtrc(rank, result[:, 3])
            if rank == 1:
                margin = ndtri(0.975) * np.sqrt(contrast.T @ covariance @ contrast)[:, 0]
                result[:, :3] = coefficients @ contrast + margin * [0, -1, 1]
            return result

        return [None if contrast is None else test(contrast) for contrast in data.contrasts]


def estimate_dispersions(counts: np.ndarray, offsets: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Maximise each population's Cox-Reid likelihood, to which a share of the mean one is added."""
    likelihood, df = np.zeros((len(counts), len(_DOUBLINGS))), np.zeros(len(counts))
    # Zeros that the model fits exactly say nothing about the noise.
    informative = (counts > 0) | (
        _regress(counts, offsets, matrix, np.full((len(counts), 1), 0.05))[1] >= 1e-4
    )
    patterns, pattern_of = np.unique(informative, axis=0, return_inverse=True)
    for at, samples in enumerate(patterns):
        members = pattern_of.ravel() == at
        own, reduced = np.ix_(members, samples), matrix[samples]
        reduced = reduced[:, orthonormalise(reduced.T[None])[2][0]]
        df[members] = len(reduced) - reduced.shape[1]
        for place, doublings in enumerate(_DOUBLINGS) if len(reduced) > reduced.shape[1] else ():
            likelihood[members, place] = _adjusted_likelihood(
                counts[own], offsets[own], reduced, 0.1 * 2**doublings
            )
    common = np.full(len(counts), _peak(likelihood.sum(axis=0, keepdims=True))[0])
    deviance = _regress(counts, offsets, matrix, common[:, None])[2]
    prior_df = fit_prior(np.where(df > 0, deviance / np.maximum(df, 1), 0), df).df[0]
    weight = prior_df / (len(matrix) - matrix.shape[1])
    return common if weight > 1e6 else _peak(likelihood + weight * likelihood.mean(axis=0))


def _adjusted_likelihood(
    counts: np.ndarray, offsets: np.ndarray, matrix: np.ndarray, dispersion: float
) -> np.ndarray:
    from scipy.special import gammaln, xlogy

    dispersions, size = np.full((len(counts), 1), dispersion), 1 / dispersion
    means = _regress(counts, offsets, matrix, dispersions)[1]
    each = (
        gammaln(counts + size)
        - gammaln(size)
        + xlogy(counts, means / (means + size))
        - size * np.log1p(means / size)
    )
    return each.sum(axis=1) - np.linalg.slogdet(_information(means, matrix, dispersions))[1] / 2


def _peak(likelihood: np.ndarray) -> np.ndarray:
    from scipy.interpolate import CubicSpline

    fine = np.linspace(_DOUBLINGS[0], _DOUBLINGS[-1], 20_001)
    spline = CubicSpline(_DOUBLINGS, np.eye(len(_DOUBLINGS)))(fine)
    return 0.1 * 2 ** fine[[(spline @ row).argmax() for row in likelihood]]


def _information(means: np.ndarray, matrix: np.ndarray, dispersions: np.ndarray) -> np.ndarray:
    return _weighted_products(means / (1 + dispersions * means), matrix)


def _weighted_products(weights: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return (matrix.T * weights[:, None]) @ matrix + 1e-13 * np.eye(matrix.shape[1])


def _regress(
    counts: np.ndarray, offsets: np.ndarray, matrix: np.ndarray, dispersions: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the coefficients, the fitted counts and the deviance, by Newton's method with short steps."""
    from scipy.special import xlogy

    def fitted(coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means = np.exp(np.clip(offsets + coefficients @ matrix.T, -100, 100))
        ratio = (1 + dispersions * counts) / (1 + dispersions * means)
        return means, 2 * (xlogy(counts, counts / means) - (counts + 1 / dispersions) * np.log(ratio)).sum(
            axis=1
        )

    coefficients = np.linalg.lstsq(matrix, (np.log(counts + 0.5) - offsets).T)[0].T
    means, deviance = fitted(coefficients)
    reach = np.full(len(counts), 3.0)
    for _ in range(200):
        damping = 1 + dispersions * means
        curvature = _weighted_products(means * (1 + dispersions * counts) / damping**2, matrix)
        step = np.linalg.solve(curvature, (((counts - means) / damping) @ matrix)[..., None])[..., 0]
        length = np.maximum(abs(step @ matrix.T).max(axis=1), 1e-300)
        step *= np.minimum(1, reach / length)[:, None]
        new_means, new_deviance = fitted(coefficients + step)
        gain = deviance - new_deviance
        better = gain >= 0
        coefficients[better] += step[better]
        means[better], deviance[better] = new_means[better], new_deviance[better]
        reach = np.where(better, 3, np.minimum(reach, length) / 3)
        if (abs(gain) < 1e-8).all():
            break
    return coefficients, means, np.maximum(deviance, 0)

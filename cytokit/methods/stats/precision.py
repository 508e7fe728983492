"""Weights for samples whose values rest on very different numbers of cells."""

import numpy as np

from cytokit.methods.stats.linear import block_sums, fit_linear
from cytokit.methods.stats.model import Model

#: An `understatement` of this size lets about 8% of null p-values fall under 0.05.
HARMFUL = 1.25


def cell_weights(values: np.ndarray, model: Model, cells: np.ndarray) -> np.ndarray:
    """Weigh each sample by ``cells / (cells + k)``, with ``k`` chosen by REML over all features.

    A value varies between individuals, and also by sampling, which falls with the number of cells; at
    ``k`` cells the two are equal. Weighing by cells alone ignores the first, and overrates big samples.
    ``cells`` has an entry per sample or per value. A feature that expects less than one cell in some sample
    has no say in ``k``: its zeros agree with each other, which looks like precision.
    """
    voting = cells.min(axis=0) >= 1
    cells = voters = np.maximum(cells, 1)
    if cells.ndim == 2 and voting.any():
        values, voters = values[:, voting], cells[:, voting]

    def deviance(k: float) -> float:
        weights = voters / (voters + k)
        fit = fit_linear(values, model.matrix, weights=weights, absorbed=model.absorbed, exact=True)
        information = -np.linalg.slogdet(fit.covariance)[1]
        if model.absorbed is not None:
            information = information + np.log(block_sums(weights.T, model.absorbed)).sum(axis=-1)
        misfit = fit.df * np.log(np.maximum(fit.variances, np.finfo(float).tiny))
        return np.mean(misfit + information - np.log(weights).sum(axis=0))

    candidates = [0, *np.geomspace(voters.min() / 4, voters.max() * 4, 12)]
    return cells / (cells + min(candidates, key=deviance))


def understatement(model: Model, variances: np.ndarray) -> float:
    """Give the most by which an unweighted fit understates a contrast's variance, given the samples' own.

    It is 1 for equal groups and for complete pairs, however unequal the variances. It grows when the
    noisy samples are those of the smaller group.
    """
    basis, triangle = np.linalg.qr(model.matrix)
    leverage = (basis**2).sum(axis=1)
    if model.absorbed is not None:
        leverage += 1 / np.bincount(model.absorbed)[model.absorbed]
    pooled = np.average(variances, weights=1 - leverage)
    worst = 1.0
    for contrast in model.contrasts:
        if contrast is not None:
            shares = ((basis @ np.linalg.qr(np.linalg.solve(triangle.T, contrast))[0]) ** 2).mean(axis=1)
            worst = max(worst, shares @ variances / pooled)
    return worst

"""The covariance of samples that share random intercepts, and the search for its variances.

Every function works on a stack of problems, since a study has hundreds of small models.
"""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import TypeAlias

import numpy as np

#: Gives a number, or an array, for each row of parameters and the feature beside it.
Objective: TypeAlias = Callable[[np.ndarray, np.ndarray], np.ndarray]

#: A parameter is the arcsinh of a standard deviation, so zero needs no bound and large ones are logarithms.
LARGEST = 8.0
_STARTS = np.array([0.3, 1.0, 2.0, 3.5])
_STEP = 0.01


class RandomTerms:
    """Random intercepts, each given as the samples' level numbers.

    Terms that lie within each other (visits in patients in sites) cost time in step with the samples.
    Only those that cross them need a matrix.
    """

    def __init__(self, terms: Sequence[np.ndarray]) -> None:
        from scipy.sparse import csr_array

        self.codes = [np.unique(term, return_inverse=True)[1] for term in terms]
        self.n_samples, self.nested, crossed = len(terms[0]), list[int](), list[int]()
        for at in sorted(range(len(terms)), key=lambda at: -self.codes[at].max()):
            inside = not self.nested or lies_within(self.codes[self.nested[-1]], self.codes[at])
            (self.nested if inside else crossed).append(at)
        rows = np.arange(self.n_samples)
        members = [csr_array((np.ones(len(rows)), (rows, codes))) for codes in self.codes]
        self._members = [part.toarray() if part.shape[1] <= 64 else part for part in members]
        self.crossed = np.vstack([np.empty((0, len(rows))), *(members[at].T.toarray() for at in crossed)])
        self.crossed_term = np.repeat(crossed, [members[at].shape[1] for at in crossed]).astype(int)

    def sums(self, values: np.ndarray, term: int) -> np.ndarray:
        """Total the last axis by the levels of a term."""
        return (values.reshape(-1, self.n_samples) @ self._members[term]).reshape(*values.shape[:-1], -1)

    def in_batches(self, objective: Objective, n_columns: int) -> Objective:
        """Split an objective's problems so that each batch stays in the cache."""
        size = max(1, 2**17 // (self.n_samples * (n_columns + len(self.crossed))))
        return lambda points, features: np.concatenate(
            [
                objective(points[at : at + size], features[at : at + size])
                for at in range(0, len(points), size)
            ]
        )


class Covariance:
    """``1 / weights`` on the diagonal, plus each term's variance between samples that share its level."""

    def __init__(self, terms: RandomTerms, weights: np.ndarray, variances: np.ndarray) -> None:
        self._terms, self._weights, self._steps = terms, weights, []
        #: The logarithm of the determinant, without the weights' part.
        self.log_det = np.zeros(len(weights))
        precision = weights  # the inverse so far, times a column of ones
        for at in terms.nested:  # Sherman and Morrison's update, for all levels at once
            growth = 1 + variances[:, [at]] * terms.sums(precision, at)
            self._steps.append((at, precision, (variances[:, [at]] / growth)))
            self.log_det += np.log(growth).sum(axis=1)
            precision = precision / growth[:, terms.codes[at]]
        self._crossed = None
        if len(terms.crossed):  # Woodbury's
            columns = np.sqrt(variances[:, terms.crossed_term, None]) * terms.crossed
            solved = self.solve(columns)
            inner = solved @ columns.mT + np.eye(len(terms.crossed))
            self.log_det += np.linalg.slogdet(inner)[1]
            self._crossed = solved, np.linalg.inv(inner) @ solved

    def solve(self, columns: np.ndarray) -> np.ndarray:
        """Multiply problems x columns x samples by the inverse."""
        result = columns * self._weights[:, None]
        for at, precision, gain in self._steps:
            shifts = self._terms.sums(result, at) * gain[:, None]
            result -= shifts.take(self._terms.codes[at], axis=2) * precision[:, None]
        if self._crossed is not None:
            result -= columns @ self._crossed[0].mT @ self._crossed[1]
        return result

    def inverse_diagonal(self) -> np.ndarray:
        """Give the diagonal of the inverse."""
        lost = sum(precision**2 * gain[:, self._terms.codes[at]] for at, precision, gain in self._steps)
        crossed = 0 if self._crossed is None else (self._crossed[0] * self._crossed[1]).sum(axis=1)
        return self._weights - lost - crossed


def lies_within(fine: np.ndarray, coarse: np.ndarray) -> bool:
    """Tell whether samples that share a level number of one column always share that of another."""
    level = np.empty(fine.max() + 1, coarse.dtype)
    level[fine] = coarse
    return bool((level[fine] == coarse).all())


def minimise(deviance: Objective, n_features: int, n_terms: int) -> np.ndarray:
    """Find each feature's best parameters, by Newton's method from the best of a few starts."""
    active = np.arange(n_features)
    starts = np.broadcast_to(_STARTS[:, None, None], (len(_STARTS), n_features, n_terms))
    best = starts[_at_each(deviance, starts, active).argmin(axis=0), active]
    for _ in range(60):
        value, slope, curvature = derivatives(deviance, best[active], active)
        bends, directions = np.linalg.eigh(curvature)
        along = -(slope[:, None] @ directions)[:, 0] / np.maximum(abs(bends), 1e-3)
        # A variance of zero is always level ground, and may be a crest that has to be left.
        along = np.where(bends < -1e-3, np.copysign(np.maximum(abs(along), 0.3), along), along)
        step = (directions @ along[..., None])[..., 0]
        step /= np.maximum(abs(step).max(axis=1, keepdims=True), 1)
        arrived = abs(step).max(axis=1) < 3e-3  # so near that this step all but ends at the minimum
        best[active[arrived]] += step[arrived]
        trying, moved = np.flatnonzero(~arrived), np.zeros(len(active), bool)
        for shrink in 0.3 ** np.arange(6):
            if not len(trying):
                break
            points = np.minimum(abs(best[active[trying]] + shrink * step[trying]), LARGEST)
            better = deviance(points, active[trying]) < value[trying] - 1e-9
            best[active[trying[better]]], moved[trying[better]] = points[better], True
            trying = trying[~better]
        if not len(active := active[moved]):
            break
    return abs(best)


def derivatives(
    objective: Objective, points: np.ndarray, features: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give an objective's values, slopes and curvatures by central differences, along new last axes."""
    axes, n = np.eye(points.shape[1]), points.shape[1]
    pairs = list(combinations(range(n), 2))
    moves = np.vstack([axes, *(axes[one] + axes[other] for one, other in pairs)]) * _STEP
    values = _at_each(objective, points + np.vstack([np.zeros(n), moves, -moves])[:, None], features)
    centre, (ahead, behind) = values[0], np.split(np.moveaxis(values[1:], 0, -1), 2, axis=-1)
    bends = (ahead + behind - 2 * centre[..., None]) / _STEP**2
    curvature = bends[..., :n, None] * axes
    for at, (one, other) in enumerate(pairs, n):
        curvature[..., one, other] = curvature[..., other, one] = (
            bends[..., at] - bends[..., one] - bends[..., other]
        ) / 2
    return centre, (ahead - behind)[..., :n] / (2 * _STEP), curvature


def _at_each(objective: Objective, points: np.ndarray, features: np.ndarray) -> np.ndarray:
    values = objective(points.reshape(-1, points.shape[2]), np.tile(features, len(points)))
    return values.reshape(*points.shape[:2], *values.shape[1:])

"""Telling similar populations apart cell by cell, once groups of cells have been given their families."""

import numpy as np

from cytokit._core.storage import Storable
from cytokit.methods.blocks.density import quantiles
from cytokit.methods.blocks.gaussians import class_covariances, log_densities
from cytokit.methods.blocks.groups import group_means
from cytokit.methods.blocks.labelling import softmax

_LEVELS = np.linspace(0.005, 0.995, 41)
_ROUNDS = 3
#: The least variance of a marker, on the scale where positive cells are at 1.
_LEAST_NOISE = 0.01
#: A group's verdict is shared among the populations within about this many SDs of it.
_KINSHIP = 2
#: Populations that are closer than this, in SDs, are confused in about a quarter of their cells.
_TWINS = 1.4
#: Many markers repeat each other's errors, so together they count as this many at most.
_MOST_EVIDENCE = 10


class SingleCells(Storable):
    """Each marker's quantiles are matched to the reference's, mixed as the ``cells`` are thought to be.

    ``chances`` is each cell's chance of being each population, by its groups.
    """

    def __init__(
        self, reference: np.ndarray, labels: np.ndarray, cells: np.ndarray, chances: np.ndarray
    ) -> None:
        sizes = np.bincount(labels)
        self.means = np.nan_to_num(group_means(reference, labels, len(sizes)))
        own = class_covariances(reference, labels, self.means)
        pooled = np.average(own, axis=0, weights=sizes) + _LEAST_NOISE * np.eye(cells.shape[1])
        gaps = self.means[:, None] - self.means
        squares = np.einsum("abi,ij,abj->ab", gaps, np.linalg.inv(pooled), gaps)
        self.twins = np.argwhere(np.triu((squares < _TWINS**2) & (np.outer(sizes, sizes) > 0), 1))
        self.kin = softmax(np.log(np.maximum(sizes, 1e-300)) / 2 - squares / _KINSHIP**2)

        self.knots = np.quantile(cells, _LEVELS, axis=0).T
        shares = first = (chances @ self.kin).mean(axis=0) + 1e-5
        found = chances
        for _ in range(_ROUNDS):
            weights = 1000 * len(labels) * (shares / np.maximum(sizes, 1))[labels]
            self.goals = np.array([quantiles(marker, _LEVELS, weights) for marker in reference.T])
            # A marker on which the populations miss their places is one that the technologies disagree on.
            counts = found.sum(axis=0) + 1e-9
            misses = found.T @ self._matched(cells) / counts[:, None] - self.means
            noise = _LEAST_NOISE + np.average(
                misses**2, axis=0, weights=np.sqrt(counts) * (counts > 5) + 1e-9
            )
            self.covariances = own + np.diag(noise)
            found = self.chances(cells, chances)
            shares = (first + found.mean(axis=0)) / 2

    def chances(self, cells: np.ndarray, by_groups: np.ndarray) -> np.ndarray:
        """Give each cell's chance of being each population, from its own values and its groups' verdict."""
        densities = log_densities(self._matched(cells), self.means, self.covariances)
        return softmax(
            densities * min(1, _MOST_EVIDENCE / cells.shape[1]) + np.log(by_groups @ self.kin + 1e-4)
        )

    def _matched(self, cells: np.ndarray) -> np.ndarray:
        columns = np.empty(cells.shape[::-1], np.float32)
        for column, values, knots, goals in zip(columns, cells.T, self.knots, self.goals, strict=True):
            distinct, ties = np.unique(knots, return_inverse=True)
            column[:] = np.interp(values, distinct, np.bincount(ties, goals) / np.bincount(ties))
        return np.ascontiguousarray(columns.T)

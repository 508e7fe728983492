"""Telling similar populations apart cell by cell, once groups of cells have been given their families."""

import numpy as np

from cytokit._core.storage import Storable
from cytokit.methods.blocks.gaussians import best_line, class_covariances, log_densities
from cytokit.methods.blocks.groups import group_means
from cytokit.methods.blocks.labelling import softmax

_ROUNDS = 8
#: The least variance of a marker, on the scale where positive cells are at 1.
_LEAST_NOISE = 0.01
#: This much of a group's verdict is shared among the populations within about this many SDs of it.
_SHARED, _KINSHIP = 0.65, 3
#: Many markers repeat each other's errors, so together they count as this many at most.
_MOST_EVIDENCE = 12


def with_kin(chances: np.ndarray, reference: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Share part of each group's chances among similar populations, and rule none out."""
    sizes = np.bincount(labels)
    means = np.nan_to_num(group_means(reference, labels, len(sizes)))
    pooled = np.atleast_2d(np.cov((reference - means[labels]).T, ddof=0)) + _LEAST_NOISE * np.eye(
        means.shape[1]
    )
    gaps = means[:, None] - means
    squares = (gaps @ np.linalg.inv(pooled) * gaps).sum(axis=2)
    kin = softmax(np.log(np.maximum(sizes, 1e-300)) / 2 - squares / _KINSHIP**2)
    return (1 - _SHARED) * chances + _SHARED * chances @ kin + 1e-4


class SingleCells(Storable):
    """A Gaussian for each population, and for each marker the line that moves the ``cells`` onto them.

    ``by_groups`` holds each cell's odds of being each population, by its groups. None may be 0.
    """

    def __init__(
        self, reference: np.ndarray, labels: np.ndarray, cells: np.ndarray, by_groups: np.ndarray
    ) -> None:
        sizes = np.bincount(labels)
        self.means = np.nan_to_num(group_means(reference, labels, len(sizes)))
        own = class_covariances(reference, labels, self.means)
        self.covariances = own + _LEAST_NOISE * np.eye(cells.shape[1])

        chances = by_groups / by_groups.sum(axis=1, keepdims=True)
        for _ in range(_ROUNDS):
            precisions = 1 / self.covariances.diagonal(axis1=1, axis2=2)
            weights = chances @ precisions
            self.slope, self.offset = best_line(cells, chances @ (precisions * self.means) / weights, weights)
            # A marker on which the populations miss their places is one that the technologies disagree on.
            counts = chances.sum(axis=0) + 1e-9
            misses = chances.T @ cells / counts[:, None] * self.slope + self.offset - self.means
            noise = np.average(misses**2, axis=0, weights=np.sqrt(counts) * (counts > 5) + 1e-9)
            self.covariances = own + np.diag(_LEAST_NOISE + noise)
            chances = self.chances(cells, by_groups)

    def chances(self, cells: np.ndarray, by_groups: np.ndarray) -> np.ndarray:
        """Give each cell's chance of being each population, from its own values and its groups' verdict."""
        moved = (cells * self.slope + self.offset).astype(np.float32)
        densities = log_densities(moved, self.means, self.covariances)
        return softmax(densities * min(1, _MOST_EVIDENCE / cells.shape[1]) + np.log(by_groups))

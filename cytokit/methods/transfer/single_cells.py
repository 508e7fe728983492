"""Telling similar populations apart cell by cell, once groups of cells have been given their families."""

import numpy as np

from cytokit._core.storage import Storable
from cytokit.methods.blocks.gaussians import best_line, class_covariances, log_densities
from cytokit.methods.blocks.groups import group_means
from cytokit.methods.blocks.labelling import softmax

_ROUNDS = 8
#: The least variance of a marker, on the scale where positive cells are at 1.
_LEAST_NOISE = 0.01
#: Half of a group's verdict is shared among the populations within about this many SDs of it.
_KINSHIP = 3
#: Many markers repeat each other's errors, so together they count as this many at most.
_MOST_EVIDENCE = 10


class SingleCells(Storable):
    """A Gaussian for each population, and for each marker the line that moves the ``cells`` onto them.

    ``by_groups`` is each cell's chance of being each population, by its groups.
    """

    def __init__(
        self, reference: np.ndarray, labels: np.ndarray, cells: np.ndarray, by_groups: np.ndarray
    ) -> None:
        sizes = np.bincount(labels)
        self.means = np.nan_to_num(group_means(reference, labels, len(sizes)))
        own = class_covariances(reference, labels, self.means)
        self.covariances = own + _LEAST_NOISE * np.eye(cells.shape[1])
        pooled = np.average(self.covariances, axis=0, weights=sizes)
        gaps = self.means[:, None] - self.means
        squares = np.einsum("abi,ij,abj->ab", gaps, np.linalg.inv(pooled), gaps)
        kin = softmax(np.log(np.maximum(sizes, 1e-300)) / 2 - squares / _KINSHIP**2)
        self.kin = (np.eye(len(sizes)) + kin) / 2

        chances = by_groups @ self.kin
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
        return softmax(
            densities * min(1, _MOST_EVIDENCE / cells.shape[1]) + np.log(by_groups @ self.kin + 1e-4)
        )

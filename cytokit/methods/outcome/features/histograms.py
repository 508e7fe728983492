"""Binned histograms of single markers."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from cytokit._core.errors import InputError, require_count
from cytokit.methods.outcome.cohort import Cohort, Tube
from cytokit.methods.outcome.features.base import Features


@dataclass(kw_only=True)
class Histograms(Features):
    """A sample's share of cells in each bin of each marker.

    Bins evenly divide the middle 99.8% of the training cells, and the outer two are open-ended.

    Parameters
    ----------
    n_bins
        The number of bins of each marker.
    on
        The markers; by default, all.
    """

    name = "histograms"
    splits_on_state = True

    n_bins: int = 64

    def measure(self, tube: Tube) -> np.ndarray:
        counts = [
            np.bincount(self._bins(tube, at), tube.weights, self.n_bins) for at in range(len(self.low_))
        ]
        return (np.concatenate(counts) / tube.weights.sum()).astype(np.float32)

    def members(self, population: int, tube: Tube) -> np.ndarray:
        return self._bins(tube, population // self.n_bins) == population % self.n_bins

    def _fit(self, cohort: Cohort) -> list[str]:
        require_count("n_bins", self.n_bins, 4096)
        if self.medians:
            raise InputError("Histograms have no medians. Leave out medians=True.")
        self.low_, high = np.quantile(self._pool(cohort, 100_000), [0.001, 0.999], axis=0)
        self.step_ = np.where(high > self.low_, high - self.low_, 1) / self.n_bins
        names = []
        for marker, low, step in zip(self._defining_markers, self.low_, self.step_, strict=True):
            digits = max(0, 1 - int(np.floor(np.log10(step))))
            edges = [-np.inf, *(low + step * np.arange(1, self.n_bins)), np.inf]
            names += [f"{marker} {start:.{digits}f} to {stop:.{digits}f}" for start, stop in pairwise(edges)]
        return names

    def _bins(self, tube: Tube, at: int) -> np.ndarray:
        positions = (tube.values[:, self.columns_[at]] - self.low_[at]) / self.step_[at]
        return np.clip(positions, 0, self.n_bins - 1).astype(np.intp)

"""Harmony."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cytokit._core.errors import InputError, require_count
from cytokit.methods.batch.base import Correction, Layout
from cytokit.methods.blocks.harmony import harmonise


@dataclass(kw_only=True)
class Harmony(Correction):
    """Soft clusters that are pushed to mix the batches, and a linear correction in each, by harmonypy.

    It works on the marker values themselves, and keeps no model for other cells.

    Parameters
    ----------
    theta
        How hard the clusters are pushed to mix.
    sigma
        How soft they are.
    n_clusters
        Their number. ``None`` is one for every 30 cells, up to 100.
    max_rounds
        The most rounds of clustering and correction.
    """

    name = "harmony"
    citation = "Korsunsky et al. 2019, Nat Methods 16:1289"

    theta: float = 2.0
    sigma: float = 0.1
    n_clusters: int | None = None
    max_rounds: int = 10
    random_state: int | None = None

    def fit(self, values: np.ndarray, layout: Layout) -> Self:
        raise InputError(
            "Harmony corrects only the cells that it is given, and keeps no model for others. "
            "Call ck.pp.correct_batch on all the cells, or choose another method."
        )

    def fit_transform(self, values: np.ndarray, layout: Layout) -> np.ndarray:
        require_count("max_rounds", self.max_rounds)
        if self.n_clusters is not None:
            require_count("n_clusters", self.n_clusters, 1000)
        if not (self.theta >= 0 and self.sigma > 0):
            raise InputError(f"theta must be 0 or more and sigma above 0, not {self.theta} and {self.sigma}.")
        return harmonise(
            values,
            layout.batches.codes,
            seed=self.random_state or 0,
            weights=layout.weights,
            theta=self.theta,
            sigma=self.sigma,
            nclust=self.n_clusters,
            max_iter_harmony=self.max_rounds,
        )

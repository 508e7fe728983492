"""CytofRUV."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytokit._core.errors import InputError, missing, require_count
from cytokit.methods.batch.base import Correction, Layout, chunks, control_batches, mean_and_sd
from cytokit.methods.blocks.groups import group_means
from cytokit.methods.cluster import FlowSOM


@dataclass(kw_only=True)
class CytofRUV(Correction):
    """Project out the directions in which replicate specimens vary within clusters (RUV-III).

    It needs a specimen that was run in several batches. With given clusters the result equals the R
    package's. Every cell loses the same directions, and with them any biology that lies there, so keep
    ``n_factors`` small beside the number of markers.

    Parameters
    ----------
    n_factors
        The directions to remove (``k`` in R).
    n_clusters
        FlowSOM's metaclusters, found on the type markers unless clusters are given.
    use_clusters
        The names of the given clusters to learn from, if not all.
    """

    name = "cytofruv"
    citation = "Trussart et al. 2020, eLife 9:e59630"
    accepts = ("control", "cluster")

    n_factors: int = 5
    n_clusters: int = 20
    use_clusters: Sequence[str] | None = None
    random_state: int | None = None

    def _fit(self, values: np.ndarray, members: list[np.ndarray], layout: Layout) -> None:
        require_count("n_factors", self.n_factors, values.shape[1] - 1, "one less than the markers")
        replicated = control_batches(layout, "CytofRUV").sum(axis=1).to_numpy() > 1
        if not replicated.any():
            raise InputError("CytofRUV needs a specimen in two batches or more, but control_key= names none.")
        specimens, clusters = layout.labels["control"].codes, self._clusters(values, layout)
        rows = np.flatnonzero(np.append(replicated, False)[specimens] & (clusters >= 0))
        if len(rows) <= self.n_factors:
            raise InputError(f"Only {len(rows)} cells of the control specimens are in the clusters to use.")
        groups = np.full(len(values), -1)
        groups[rows] = pd.factorize(clusters[rows].astype(np.intp) * len(replicated) + specimens[rows])[0]
        centres = group_means(values, groups, groups.max() + 1, layout.weights)

        self.mean_, sd = mean_and_sd(values, np.arange(len(values)), layout.weights)
        scatter = np.zeros((len(sd), len(sd)))
        for part in chunks(rows):
            residuals = (values[part] - centres[groups[part]]) / sd
            scatter += residuals.T @ (residuals * layout.weights[part, None])
        variances, directions = (part[..., -self.n_factors :] for part in np.linalg.eigh(scatter))
        directions = directions[:, variances > 1e-12 * variances[-1]]
        self.projection_ = (directions / sd[:, None]) @ (directions.T * sd)

    def _correct(self, values: np.ndarray, batch: int, labels: dict[str, np.ndarray]) -> np.ndarray:
        return values - (values - self.mean_) @ self.projection_

    def _clusters(self, values: np.ndarray, layout: Layout) -> np.ndarray:
        given = layout.labels.get("cluster")
        if given is None:
            if self.use_clusters is not None:
                raise InputError("use_clusters names clusters, so pass their column as cluster_key=.")
            flowsom = FlowSOM(n_clusters=self.n_clusters, random_state=self.random_state)
            return flowsom.fit_predict(values[:, layout.lineage], sample_weight=layout.weights)
        if self.use_clusters is None:
            return given.codes
        names = pd.Index(np.atleast_1d(self.use_clusters)).astype(str).unique()
        if len(unknown := names.difference(given.categories)):
            raise missing("cluster", unknown[0], given.categories)
        return given.set_categories(names).codes

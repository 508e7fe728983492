"""k-means."""

from dataclasses import dataclass

import numpy as np

from cytokit.methods.blocks.kmeans import kmeans, lloyd
from cytokit.methods.blocks.nearest import nearest_centre
from cytokit.methods.blocks.sampling import subsample
from cytokit.methods.cluster.base import Clusterer


@dataclass(kw_only=True)
class KMeans(Clusterer):
    """Lloyd's k-means, from the best of several k-means++ starts.

    The starts compete on a sample of the cells, and the winner is then run on all of them.

    Parameters
    ----------
    n_clusters
        The number of centres.
    n_starts
        The number of starts.
    max_iter
        The most rounds of Lloyd's algorithm.
    """

    name = "kmeans"
    citation = "Lloyd 1982, IEEE Trans Inf Theory 28:129; Arthur & Vassilvitskii 2007, Proc SODA 18:1027"
    scaling = "Linear in the cells"
    verified = "Equal to scikit-learn from the same start"

    n_clusters: int = 20
    n_starts: int = 3
    max_iter: int = 300

    def _fit(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        rows, shares = subsample(weights, max(200 * self.n_clusters, len(values) // 50), rng)
        sample = values[rows]
        starts = [kmeans(sample, self.n_clusters, rng, weights=shares)[0] for _ in range(self.n_starts)]
        best = min(starts, key=lambda centres: nearest_centre(sample, centres)[1] @ shares)
        self.centres_, labels = lloyd(values, best, weights=weights, max_iter=self.max_iter)
        return labels

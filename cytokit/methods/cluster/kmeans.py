"""k-means."""

from dataclasses import dataclass

import numpy as np

from cytokit.methods.blocks.kmeans import kmeans, lloyd, spread_starts
from cytokit.methods.blocks.nearest import nearest_centre
from cytokit.methods.blocks.sampling import subsample
from cytokit.methods.cluster.base import Clusterer


@dataclass(kw_only=True)
class KMeans(Clusterer):
    """Lloyd's k-means, from the best of several k-means++ starts.

    The starts compete on a fifth of a sample of the cells, the winner is run on the whole sample, and every
    cell goes to its nearest centre. On a million cells, that leaves 1 to 2% more inertia than fitting all.

    Parameters
    ----------
    n_clusters
        The number of centres.
    n_starts
        The number of starts.
    max_iter
        The most rounds of Lloyd's algorithm.
    max_cells
        The most cells that the centres are fitted to. The default is 250 a centre, and at least 20,000.
    """

    name = "kmeans"
    citation = "Lloyd 1982, IEEE Trans Inf Theory 28:129; Arthur & Vassilvitskii 2007, Proc SODA 18:1027"
    scaling = "Fits 250 cells a centre, or 20,000; the centres label the rest"
    verified = "Equal to scikit-learn from the same start"

    n_clusters: int = 20
    n_starts: int = 3
    max_iter: int = 300
    max_cells: int | None = None

    def _fit(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        rows, weights = subsample(weights, self.max_cells or max(250 * self.n_clusters, 20_000), rng)
        sample = values[rows]
        rows, shares = subsample(weights, max(len(sample) // 5, 4000), rng)
        few = sample[rows]
        starts = [
            kmeans(few, self.n_clusters, rng, weights=shares, tolerance=5e-3)[0] for _ in range(self.n_starts)
        ]
        best = min(starts, key=lambda centres: nearest_centre(sample, centres)[1] @ weights)
        if len(best) < self.n_clusters:  # the few were mostly copies of each other
            best = spread_starts(sample, self.n_clusters, rng, weights)
        # Smaller gains on a sample are lost in its noise.
        tolerance = 1e-3 if len(sample) < len(values) else 1e-4
        self.centres_, _ = lloyd(sample, best, weights=weights, max_iter=self.max_iter, tolerance=tolerance)
        return self._assign(values)

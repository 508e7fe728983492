"""flowMeans."""

from dataclasses import dataclass

import numpy as np

from cytokit._core.errors import require_positive
from cytokit.methods.blocks.density import silverman
from cytokit.methods.blocks.geometry import unit_range
from cytokit.methods.blocks.merging import cut_tree, line_residuals
from cytokit.methods.blocks.moments import Moments, merge_closest
from cytokit.methods.blocks.nearest import nearest_centre
from cytokit.methods.blocks.sampling import subsample
from cytokit.methods.cluster.base import Clusterer
from cytokit.methods.cluster.kmeans import KMeans

_GRID = 401


@dataclass(kw_only=True)
class FlowMeans(Clusterer):
    """k-means with a centre for every mode of every marker, merged by Mahalanobis distance.

    It is fitted to ``max_cells`` cells, and every cell goes to its nearest centre. The k-means is Lloyd's,
    where the package has Hartigan and Wong's. The package also counts modes in the rounding errors of empty
    stretches, so it often starts with a few more centres.

    Parameters
    ----------
    n_clusters
        Where merging stops. ``None`` stops where the distances of the merges start to climb.
    n_centres
        The number of k-means centres. ``None`` counts the modes.
    noise
        The half-width of the uniform noise that breaks ties for the fit, in the units of the values.
    max_cells
        The most cells that are fitted.
    """

    name = "flowmeans"
    citation = "Aghaeepour et al. 2011, Cytometry A 79:6"
    scaling = "Fits 200,000 cells; the centres label the rest"
    verified = "flowMeans 1.67 on 4 panel sets: ARI 1 from the same k-means, 0.46 to 0.96 from our own"

    n_clusters: int | None = None
    n_centres: int | None = None
    noise: float = 0.05
    max_cells: int = 200_000

    def _fit(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.noise != 0:
            require_positive("noise", self.noise)
        rows, weights = subsample(weights, self.max_cells, rng)
        noise = 2 * rng.random((len(rows), values.shape[1]), np.float32) - 1
        cells = values[rows] + np.float32(self.noise) * noise
        self.limits_ = cells.min(axis=0), cells.max(axis=0)
        cells = unit_range(cells, *self.limits_)
        n_centres = self.n_centres or max(3, sum(count_modes(marker, weights) for marker in cells.T))
        if self.n_clusters and n_centres < self.n_clusters:
            n_centres = self.n_clusters + 10
        start = KMeans(n_clusters=min(n_centres, len(rows)), n_starts=10, max_iter=50)
        labels = start.set_params(random_state=int(rng.integers(2**31))).fit_predict(cells, None, weights)
        moments = Moments.of(cells, labels, labels.max() + 1, weights)
        self.centres_, self.merges_ = moments.means, merge_closest(moments, mean_mahalanobis)
        return self._assign(values)

    def _assign(self, values: np.ndarray) -> np.ndarray:
        return nearest_centre(unit_range(values, *self.limits_), self.centres_)[0]

    def _merge(self, n_clusters: int | None) -> np.ndarray:
        return cut_tree(self.merges_, n_clusters or len(self.centres_) - change_point(self.merges_[:, 2]))


def count_modes(values: np.ndarray, weights: np.ndarray) -> int:
    """Count the stretches where the density bends down significantly (Duong et al. 2008)."""
    from scipy.special import chdtrc

    width = silverman(values, weights) * 1.06 / 0.9
    step = (np.ptp(values) + 7.4 * width) / (_GRID - 1)
    beyond, bins = np.modf((values - values.min() + 3.7 * width) / step)
    counts = np.bincount(np.r_[bins, bins + 1].astype(int), np.r_[1 - beyond, beyond] * np.tile(weights, 2))
    squares = ((np.arange(_GRID)[:, None] - np.arange(len(counts))) * step / width) ** 2
    bells = np.exp(-np.minimum(squares, 200) / 2) / np.sqrt(2 * np.pi)
    heights, bends = bells @ counts, (bells * (squares - 1)) @ counts
    p_values = chdtrc(1, bends**2 / (3 * heights / (8 * np.sqrt(np.pi))))
    significant = (p_values <= 0.05 / (_GRID - p_values.argsort().argsort())) & (bends < 0)
    return int(np.count_nonzero(significant[1:] & ~significant[:-1]))


def mean_mahalanobis(moments: Moments, group: int) -> np.ndarray:
    """Measure one cluster's cells from another's centre, under their own covariance: the nearer way round."""
    own, theirs = moments.mahalanobis(group)
    within = moments.means.shape[1] * (1 - 1 / np.maximum(moments.sizes, 1))
    return np.minimum(own + within[group], theirs + within)


def change_point(distances: np.ndarray) -> int:
    """Count the merges on the first of the two lines that fit their distances best."""
    y = np.r_[distances, distances[-1:]]
    x = np.arange(1.0, len(y) + 1)

    def misfit(part: slice) -> float:
        residuals = line_residuals(x[part], y[part])
        first, second = (y[part] - residuals)[:2]
        # The package divides by the intercept where orthogonal residuals need the slope. Its k rests on that.
        return np.abs(residuals).sum() / np.hypot(1, first - (second - first) * x[part][0])

    splits = range(2, len(y) - 1)
    return min(splits, key=lambda at: misfit(slice(at)) + misfit(slice(at, None)), default=len(y) // 2)

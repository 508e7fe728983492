"""flowPeaks."""

from dataclasses import dataclass

import numpy as np

from cytokit._core.errors import InputError, require_positive
from cytokit.methods.blocks.density import quantiles
from cytokit.methods.blocks.ellipsoids import Ellipsoids, expand, posteriors
from cytokit.methods.blocks.graphs import components
from cytokit.methods.blocks.moments import Moments
from cytokit.methods.blocks.sampling import subsample
from cytokit.methods.cluster.base import Clusterer
from cytokit.methods.cluster.kmeans import KMeans

_MOST_CENTRES = 300


@dataclass(kw_only=True)
class FlowPeaks(Clusterer):
    """Many k-means clusters, smoothed into a density and joined by the peak that they climb to.

    It is fitted to ``max_cells`` cells, and every cell goes to its nearest centre; none is called an outlier.
    The k-means is Lloyd's, without the package's last pass of Hartigan and Wong's. It suits flow panels: with
    dozens of markers the smoothing leaves few peaks.

    Parameters
    ----------
    tolerance
        Near peaks are joined if the density between them strays from a straight line by at most this share.
    h0, h
        The smoothing: multiples of the covariance that all clusters share, and of each one's own.
    max_cells
        The most cells that are fitted.
    """

    name = "flowpeaks"
    citation = "Ge & Sealfon 2012, Bioinformatics 28:2052"
    scaling = "Fits 200,000 cells; the centres label the rest"
    verified = (
        "flowPeaks 1.53 on 5 panel sets: ARI 0.92 to 1 from the same k-means, 0.60 to 0.99 from our own"
    )

    tolerance: float = 0.1
    h0: float = 1
    h: float = 1.5
    max_cells: int = 200_000

    def _fit(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        for option in "tolerance", "h0", "h":
            require_positive(option, getattr(self, option))
        rows, weights = subsample(weights, self.max_cells, rng)
        cells = values[rows]
        varying = np.ptp(cells, axis=0) > 0
        if not varying.any():
            raise InputError("flowpeaks needs cells that differ, but these are all the same.")
        bins = np.median([_count_bins(marker, weights) for marker in cells.T[varying]])
        n_centres = min(int(np.ceil(max(bins, np.cbrt(weights.sum())))), _MOST_CENTRES, len(cells))
        start = KMeans(n_clusters=n_centres, n_starts=1, max_iter=100, random_state=int(rng.integers(2**31)))
        labels = start.fit_predict(cells, sample_weight=weights)
        self.centres_ = start.centres_[np.argsort(start.merging_)[: labels.max() + 1]]
        self.peaks_ = self.join(cells[:, varying], weights, labels)
        return self._assign(values)

    def _merge(self, n_clusters: int | None) -> np.ndarray:
        return self.peaks_

    def join(self, cells: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Give the cluster of each part of a k-means partition."""
        from scipy.spatial.distance import cdist

        n_centres, n_markers = labels.max() + 1, cells.shape[1]
        if n_centres == 1:
            return np.zeros(1, int)
        parts = Moments.of(cells, labels, n_centres, weights)
        even = np.diag((np.ptp(cells, axis=0).astype(float) / n_centres ** (1 / n_markers)) ** 2 / 3)
        pull = (n_centres / (parts.sizes + n_centres))[:, None, None]
        scatters = 2 ** (1 / n_markers) * ((1 - pull) * self.h * parts.covariances + pull * self.h0 * even)
        mixture = Ellipsoids(
            parts.sizes / parts.sizes.sum(), parts.means - parts.means.mean(axis=0), scatters
        )

        reach = 3 * np.sqrt(scatters.diagonal(axis1=1, axis2=2))
        same = np.median((mixture.means + reach).max(axis=0) - (mixture.means - reach).min(axis=0)) / 100
        ends = _climb(mixture, same / 100)
        firsts, peak_of = np.unique((cdist(ends, ends) < same).argmax(axis=1), return_inverse=True)
        peaks = ends[firsts]

        to_centres = cdist(peaks, mixture.means)
        room, sizes = np.sort(to_centres)[:, 1], parts.sizes[to_centres.argmin(axis=1)]
        first, second = np.nonzero(np.triu(cdist(peaks, peaks) <= 2 * (room[:, None] + room), 1))
        allowed = self.tolerance * np.sqrt(2 * parts.sizes.mean() / (sizes[first] + sizes[second]))
        for n_steps in 2, 100:  # the midpoint alone rules out most pairs
            level = _deviations(mixture, peaks[first], peaks[second], n_steps) <= allowed
            first, second, allowed = first[level], second[level], allowed[level]
        return components(first, second, len(peaks))[peak_of]


def _count_bins(values: np.ndarray, weights: np.ndarray) -> float:
    """Apply Freedman and Diaconis's rule, with wider quantiles if the quartiles are equal, as R does."""
    tails = np.r_[0.5 ** np.arange(2, 10), 0]
    lower, upper = quantiles(values, np.r_[tails, 1 - tails], weights).reshape(2, -1)
    widths = (upper - lower) / (1 - 2 * tails)
    width = next(iter(widths[widths > 0]), np.inf)
    return np.ceil(np.ptp(values) / width * np.cbrt(weights.sum()))


def _climb(mixture: Ellipsoids, precision: float) -> np.ndarray:
    """Take each mean uphill to a peak, by the fixed-point steps of Carreira-Perpiñán (2000)."""
    precisions = np.linalg.inv(mixture.scatters)
    pulls = (precisions @ mixture.means[..., None])[..., 0]
    points, moving = mixture.means.copy(), np.arange(len(pulls))
    for _ in range(1000):
        shares = posteriors(mixture.expect(expand(points[moving]))[0])[0].T
        higher = np.linalg.solve(np.tensordot(shares, precisions, 1), (shares @ pulls)[..., None])[..., 0]
        moved = np.linalg.norm(higher - points[moving], axis=1)
        points[moving] = higher
        if not len(moving := moving[moved > precision]):
            break
    return points


def _deviations(mixture: Ellipsoids, starts: np.ndarray, ends: np.ndarray, n_steps: int) -> np.ndarray:
    """Give the largest relative gap between the density along each segment and a straight line."""
    along, found = np.linspace(0, 1, n_steps + 1), np.empty(len(starts))
    for pairs in np.array_split(np.arange(len(starts)), len(starts) * n_steps // 2000 + 1):
        points = starts[pairs, None] + along[:, None] * (ends - starts)[pairs, None]
        logs = posteriors(mixture.expect(expand(points.reshape(-1, starts.shape[1])))[0])[1]
        logs = logs.reshape(len(pairs), len(along))
        heights = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -600))
        line = heights[:, :1] * (1 - along) + heights[:, -1:] * along
        found[pairs] = np.abs(1 - heights / line).max(axis=1)
    return found

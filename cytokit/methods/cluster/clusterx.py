"""ClusterX: density peaks, picked out by a test for outliers."""

from dataclasses import dataclass

import numpy as np

from cytokit._core.errors import require_positive
from cytokit._core.parallel import map_chunks
from cytokit.methods.blocks.geometry import gaussian_kernel, squared_distances, unit_range
from cytokit.methods.blocks.modes import renumber, roots
from cytokit.methods.blocks.sampling import draw_cells
from cytokit.methods.blocks.tsne import tsne
from cytokit.methods.cluster.base import SampledClusterer

_ROWS = 128


@dataclass(kw_only=True)
class ClusterX(SampledClusterer):
    """Clusters around the cells that are both dense and unusually far from any denser cell.

    With dozens of markers it finds few peaks or only one, as the original does. Set ``embed`` then.

    Parameters
    ----------
    alpha
        The level of the test for peaks. Higher gives more clusters.
    embed
        Cluster a t-SNE map, as the publication does. The package's function and Liu et al. 2025 do not.
    max_cells
        The most cells to cluster, for time grows with their square. They vote on the others.
    """

    name = "clusterx"
    citation = "Chen et al. 2016, PLoS Comput Biol 12:e1005112"
    scaling = "Fits 10,000 cells, which vote on the rest"
    verified = "Labels equal to cytofkit's on the gated panel"

    alpha: float = 0.001
    embed: bool = False
    max_cells: int = 10_000

    def _cluster(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        require_positive("alpha", self.alpha, 1)
        points = tsne(values, rng) if self.embed else values - np.median(values, axis=0)
        gamma, masses = _cutoff(points, weights, rng) ** -2, weights.astype(np.float32)
        parts = map_chunks(lambda at: gaussian_kernel(points[at], points, gamma) @ masses, len(points), _ROWS)
        density = np.concatenate(parts)
        order = np.argsort(-density, kind="stable")
        density, weights = density[order], weights[order]
        parents, gaps = _nearest_earlier(points[order])
        prominence = unit_range(density, density[-1], density[0]) * gaps
        peaks = np.intersect1d(upper_outliers(gaps, self.alpha), upper_outliers(prominence, self.alpha))

        def climb(peaks: np.ndarray) -> np.ndarray:
            links = parents.copy()
            links[peaks] = peaks
            return roots(links)

        shares = np.bincount(climb(peaks), weights)[peaks] / weights.sum()
        if (shares < 0.0005).any():
            peaks = peaks[shares >= self.alpha]
        return renumber(climb(peaks))[np.argsort(order)]


def upper_outliers(scores: np.ndarray, alpha: float) -> np.ndarray:
    """Remove the highest scores, up to a tenth, until one passes the generalised ESD test (Rosner 1983)."""
    from scipy.special import stdtrit

    order = np.argsort(-scores, kind="stable")
    falling = scores[order].astype(np.float64) - np.median(scores)
    most = len(scores) // 10
    left = len(scores) - np.arange(most)
    sums, squares = (np.cumsum(falling[::-1] ** power)[::-1][:most] for power in (1, 2))
    spread = np.sqrt(np.maximum(squares - sums**2 / left, 0) / (left - 1))
    t = stdtrit(left - 2, 1 - alpha / left)
    limit = t * (left - 1) / np.sqrt((left - 2 + t**2) * left)
    stands_out = (falling[:most] - sums / left > limit * spread) & (spread > 0)
    return order[: np.append(stands_out, False).argmin()]


def _cutoff(points: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> float:
    """Find a distance within which 1-2% of pairs lie, in the original's steps of 5% of the median."""
    first, second = (points[draw_cells(weights, 100_000, rng)] for _ in range(2))
    apart = np.linalg.norm(first - second, axis=1)
    if not apart.any():
        return 1
    low, high, median = np.quantile(apart[apart > 0], [0.01, 0.02, 0.5]).tolist()
    step = 0.05 * median
    while (cutoff := step * (low // step + 1)) > high and step > 1e-3 * low:
        step /= 2
    return cutoff


def _nearest_earlier(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find each row's nearest earlier row and its distance. The first row gets the largest of all."""

    def search(rows: slice) -> tuple[np.ndarray, float]:
        apart = squared_distances(points[rows], points[: rows.stop])
        widest = apart.max()
        apart[:, rows][np.triu_indices(len(apart))] = np.inf
        return apart.argmin(axis=1), widest

    found, widest = zip(*map_chunks(search, len(points), _ROWS), strict=True)
    parents = np.concatenate(found)
    gaps = np.linalg.norm(points - points[parents], axis=1)
    gaps[0] = max(0, *widest) ** 0.5
    return parents, gaps

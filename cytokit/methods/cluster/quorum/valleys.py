"""What tells populations from the slices of one: a valley in the density between them."""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd

from cytokit.methods.blocks.merging import cut_tree
from cytokit.methods.blocks.modes import renumber
from cytokit.methods.cluster.quorum.space import SMALLEST

#: How far the density must fall between two populations, as a share of the lower peak.
DEEP = 0.2
#: The density's bandwidth, in the space's units. It hides the steps of counts, and piles of zeros.
_BLUR = 0.4
_BINS_PER_BLUR = 3
#: The standard deviations from which two clouds are apart even if cells bridge them: for a speck beside a
#: crowd, as a Gaussian's own tail lies far out too; and for equals, as its halves are under 2.7 apart.
_FAR_IF_UNEQUAL, _FAR_IF_EQUAL = 4.5, 3


@dataclass
class Cloud:
    """Rows of the sample, the cells that each stands for, and their moments."""

    points: np.ndarray
    cells: np.ndarray

    def __post_init__(self) -> None:
        self.size = self.cells.sum()
        shares = (self.cells / self.size).astype(np.float32)
        self.mean = shares @ self.points
        offsets = self.points - self.mean
        self.covariance = (offsets.T * shares) @ offsets

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.points[rows], self.cells[rows])

    def __add__(self, other: Self) -> Self:
        return type(self)(np.vstack([self.points, other.points]), np.append(self.cells, other.cells))


def valley(one: Cloud, other: Cloud) -> tuple[float, float]:
    """On the axis that best parts two clouds, give the valley's depth from 0 to 1, and their distance."""
    from scipy.ndimage import gaussian_filter1d

    gap, spread = other.mean - one.mean, (one.covariance + other.covariance) / 2
    axis = np.linalg.solve(spread + _BLUR**2 * np.eye(len(gap), dtype=np.float32), gap)
    axis /= np.linalg.norm(axis) or 1
    width = float(gap @ axis)
    distance = width / np.sqrt(axis @ spread @ axis + _BLUR**2)
    smaller = min(one, other, key=lambda cloud: cloud.size)
    if smaller.size < SMALLEST or distance < 1:
        return 0, distance
    evenness = 2 * np.sqrt(one.size * other.size) / (one.size + other.size)
    if distance > _FAR_IF_UNEQUAL + evenness * (_FAR_IF_EQUAL - _FAR_IF_UNEQUAL):
        return 1, distance

    # The means lie at the ends of the middle third of the bins.
    step = _BLUR / _BINS_PER_BLUR
    third = max(round(width / step), 1)
    edges = one.mean @ axis + np.array([-third, 2 * third]) * step
    counts = sum(
        np.histogram(cloud.points @ axis, 3 * third, edges, weights=cloud.cells)[0] for cloud in (one, other)
    )
    # The cells within a bandwidth, and as many more as a few rows hold: their gaps are chance.
    density = gaussian_filter1d(counts, _BINS_PER_BLUR) * _BINS_PER_BLUR * np.sqrt(2 * np.pi)
    density += SMALLEST * max(smaller.cells.mean(), 1)
    peaks = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    return 1 - (density / peaks)[third : 2 * third].min(), distance


def join_slices(sample: Cloud, fine: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Join clusters, the least parted first, until a valley lies between any two.

    ``fine`` is the fine cluster of each row, and ``labels``, like the result, the cluster of each of those.
    """
    clouds = {label: sample[labels[fine] == label] for label in np.unique(labels)}
    valleys = {pair: valley(clouds[pair[0]], clouds[pair[1]]) for pair in combinations(clouds, 2)}
    while valleys and min(valleys.values())[0] < DEEP:
        kept, joined = min(valleys, key=valleys.__getitem__)
        labels = np.where(labels == joined, kept, labels)
        both = clouds.pop(kept) + clouds.pop(joined)
        valleys = {pair: depth for pair, depth in valleys.items() if set(pair) <= clouds.keys()}
        valleys |= {(kept, label): valley(both, cloud) for label, cloud in clouds.items()}
        clouds[kept] = both
    return renumber(labels)


def split_valleys(sample: Cloud, fine: np.ndarray, tree: np.ndarray, most: int) -> pd.DataFrame:
    """Measure, for each number of clusters, the valley between the two that the tree has just parted."""
    rows, before = [(1, np.nan, 1.0)], cut_tree(tree, 1)
    for n_clusters in range(2, min(most, len(tree) + 1) + 1):
        labels = cut_tree(tree, n_clusters)
        parents = before[np.unique(labels, return_index=True)[1]]
        halves = [sample[labels[fine] == half] for half in np.flatnonzero(np.bincount(parents)[parents] > 1)]
        rows.append((n_clusters, valley(*halves)[0], min(half.size for half in halves) / sample.size))
        before = labels
    return pd.DataFrame(rows, columns=["n_clusters", "valley", "share"])

"""What tells populations from the slices of one: a valley in the density between them."""

from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from cytokit.methods.blocks.jit import summing_kernel
from cytokit.methods.blocks.merging import cut_tree
from cytokit.methods.blocks.modes import renumber
from cytokit.methods.cluster.quorum.space import SMALLEST

#: How far the density must fall between two populations, as a share of the lower peak.
DEEP = 0.2
#: The density's bandwidth, in the space's units. It hides the steps of counts, and piles of zeros.
_BLUR = 0.4
_BINS_PER_BLUR = 3
_BELL = np.exp(-0.5 * np.linspace(-4, 4, 8 * _BINS_PER_BLUR + 1) ** 2)
#: The standard deviations from which two clouds are apart even if cells bridge them: for a speck beside a
#: crowd, as a Gaussian's own tail lies far out too; and for equals, as its halves are under 2.7 apart.
_FAR_IF_UNEQUAL, _FAR_IF_EQUAL = 4.5, 3
#: A marker is a slice's own where it exceeds another slice's by this share of its range.
_OWN_MARKER = 0.25
#: The share of two clouds' cells from which a slice speaks for its cloud.
_SIZEABLE = 0.025


class Cloud(NamedTuple):
    """Rows of the sample, the cells that each stands for, and their moments.

    It remembers the size and the mean marker levels of each slice that it was joined from.
    """

    points: np.ndarray
    cells: np.ndarray
    size: float
    mean: np.ndarray
    covariance: np.ndarray
    slice_sizes: np.ndarray
    slice_levels: np.ndarray

    def joined(self, other: Self) -> Self:
        size, gap = self.size + other.size, other.mean - self.mean
        part = other.size / size
        return type(self)(
            np.concatenate([self.points, other.points]),
            np.concatenate([self.cells, other.cells]),
            size,
            self.mean + part * gap,
            (1 - part) * (self.covariance + part * np.outer(gap, gap)) + part * other.covariance,
            np.concatenate([self.slice_sizes, other.slice_sizes]),
            np.concatenate([self.slice_levels, other.slice_levels]),
        )


class Sample(NamedTuple):
    """Points in the space, the cells that each stands for, and the map back to shares of markers' ranges."""

    points: np.ndarray
    cells: np.ndarray
    to_levels: np.ndarray

    def cloud(self, within: np.ndarray) -> Cloud:
        rows = np.flatnonzero(within)
        points, cells = self.points.take(rows, axis=0), self.cells[rows]
        size = float(cells.sum())
        shares = (cells / size).astype(np.float32)
        mean = shares @ points
        offsets = (points - mean) * np.sqrt(shares)[:, None]
        levels = mean[None] @ self.to_levels
        return Cloud(points, cells, size, mean, offsets.T @ offsets, np.array([size]), levels)


def valley(one: Cloud, other: Cloud) -> tuple[float, float]:
    """On the axis that best parts two clouds, give the valley's depth from 0 to 1, and their distance.

    Clouds that are apart on other grounds get a depth of 1.
    """
    axis = np.zeros(len(one.mean), np.float32)
    start, width, distance = _parting_axis(one.mean, other.mean, one.covariance, other.covariance, axis)
    smaller = one if one.size < other.size else other
    if smaller.size < SMALLEST or distance < 1:
        return 0, distance
    evenness = 2 * (one.size * other.size) ** 0.5 / (one.size + other.size)
    if distance > _FAR_IF_UNEQUAL + evenness * (_FAR_IF_EQUAL - _FAR_IF_UNEQUAL):
        return 1, distance
    if _exclude_each_other(one, other):
        return 1, distance

    # The means lie at the ends of the middle third of the bins.
    step = _BLUR / _BINS_PER_BLUR
    third = max(round(width / step), 1)
    counts = np.zeros(3 * third)
    for cloud in one, other:
        _count_along(cloud.points, cloud.cells, axis, start - third * step, step, counts)
    # The cells within a bandwidth, and as many more as a few rows hold: their gaps are chance.
    density = np.convolve(counts, _BELL)[len(_BELL) // 2 :][: len(counts)]
    density += SMALLEST * max(smaller.size / len(smaller.cells), 1)
    peaks = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    return 1 - (density / peaks)[third : 2 * third].min(), distance


def _exclude_each_other(one: Cloud, other: Cloud) -> bool:
    """Tell whether a slice of each has a marker of its own, as T cells have CD3 and monocytes CD33.

    A chain of mixed cells can join such types with no valley. Size and background move all markers one way.
    """
    least = _SIZEABLE * (one.size + other.size)
    rises = one.slice_levels[one.slice_sizes > least, None] - other.slice_levels[other.slice_sizes > least]
    return bool(((rises > _OWN_MARKER).any(axis=2) & (rises < -_OWN_MARKER).any(axis=2)).any())


@summing_kernel
def _parting_axis(
    mean: np.ndarray, other_mean: np.ndarray, spread: np.ndarray, other_spread: np.ndarray, axis: np.ndarray
) -> tuple[float, float, float]:
    """Fill in Fisher's axis. Give where the first mean lies on it, and the gap in units and in deviations."""
    for _ in range(6):  # Gauss-Seidel sweeps: in this space the spreads are nearly diagonal
        for i in range(len(axis)):
            twice = np.float32(0)
            for j in range(len(axis)):
                twice += (spread[i, j] + other_spread[i, j]) * axis[j]
            missing = other_mean[i] - mean[i] - twice / 2 - _BLUR**2 * axis[i]
            axis[i] += missing / ((spread[i, i] + other_spread[i, i]) / 2 + _BLUR**2)
    length, start, width = 1e-20, 0.0, 0.0
    for i in range(len(axis)):
        length += axis[i] ** 2
        start += axis[i] * mean[i]
        width += axis[i] * (other_mean[i] - mean[i])
    for i in range(len(axis)):
        axis[i] /= length**0.5
    return start / length**0.5, width / length**0.5, max(width, 0) ** 0.5


@summing_kernel
def _count_along(
    points: np.ndarray, cells: np.ndarray, axis: np.ndarray, start: float, step: float, counts: np.ndarray
) -> None:
    for row in range(len(points)):
        place = np.float32(0)
        for i in range(len(axis)):
            place += points[row, i] * axis[i]
        at = (place - start) / step
        if 0 <= at < len(counts):
            counts[int(at)] += cells[row]


def join_slices(sample: Sample, fine: np.ndarray, labels: np.ndarray, under: float = 1) -> np.ndarray:
    """Join clusters, the least parted first, until a valley lies between any two.

    ``fine`` is the fine cluster of each row, and ``labels``, like the result, the cluster of each of those.
    Of two that are joined, one holds ``under`` this share of the cells.
    """
    of_rows, most = labels[fine], under * sample.cells.sum()
    clouds = {label: sample.cloud(of_rows == label) for label in np.unique(labels).tolist()}

    def shallow(pairs: Iterable[tuple[int, int]]) -> dict[tuple[int, int], tuple[float, float]]:
        pairs = [(one, other) for one, other in pairs if min(clouds[one].size, clouds[other].size) < most]
        valleys = {(one, other): valley(clouds[one], clouds[other]) for one, other in pairs}
        return {pair: found for pair, found in valleys.items() if found[0] < DEEP}

    valleys = shallow(combinations(clouds, 2))
    while valleys:
        kept, joined = min(valleys, key=valleys.__getitem__)
        labels = np.where(labels == joined, kept, labels)
        clouds[kept] = clouds[kept].joined(clouds.pop(joined))
        valleys = {pair: found for pair, found in valleys.items() if {kept, joined}.isdisjoint(pair)}
        valleys |= shallow((kept, label) for label in clouds if label != kept)
    return renumber(labels)


def split_valleys(sample: Sample, fine: np.ndarray, tree: np.ndarray, most: int) -> pd.DataFrame:
    """Measure, for each number of clusters, the valley between the two that the tree has just parted."""
    rows, before = [(1, np.nan, 1.0)], cut_tree(tree, 1)
    for n_clusters in range(2, min(most, len(tree) + 1) + 1):
        labels = cut_tree(tree, n_clusters)
        parents = before[np.unique(labels, return_index=True)[1]]
        halves = np.flatnonzero(np.bincount(parents)[parents] > 1)
        one, other = (sample.cloud(labels[fine] == half) for half in halves)
        rows.append((n_clusters, valley(one, other)[0], min(one.size, other.size) / sample.cells.sum()))
        before = labels
    return pd.DataFrame(rows, columns=["n_clusters", "valley", "share"])

"""Measures of what a correction removed, and of what it kept. Every cell here counts once."""

import numpy as np

from cytokit.methods.blocks.agreement import adjusted_rand, contingency
from cytokit.methods.blocks.groups import group_means
from cytokit.methods.blocks.ranks import SortedGroups

#: A batch needs this many cells of a population to be compared there.
MIN_CELLS = 30
_LEVELS = (np.arange(101) + 0.5) / 101
_SILHOUETTE_CELLS = 2000


def batch_quantiles(values: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """Describe one population by batches x quantiles x markers, for the batches with enough cells."""
    ordered = SortedGroups(values, batches, int(batches.max()) + 1)
    return ordered.quantiles(_LEVELS)[ordered.sizes >= MIN_CELLS].astype(np.float64)


def mean_emd(quantiles: np.ndarray) -> np.ndarray:
    """Average each marker's earth mover's distance over all pairs of batches, without listing the pairs."""
    n = len(quantiles)
    times_greater = 2 * np.arange(n) - (n - 1)
    return np.tensordot(times_greater, np.sort(quantiles, axis=0), 1).mean(axis=0) / (n * (n - 1) / 2)


def spread_within(values: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """Give the mean absolute deviation of each marker, in each batch with enough cells."""
    sizes = np.bincount(batches)
    away = np.abs(values - group_means(values, batches, len(sizes))[batches])
    return group_means(away, batches, len(sizes))[sizes >= MIN_CELLS]


def agreement(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """Give the adjusted Rand index and normalised mutual information of the cells that have both labels."""
    table = contingency(first, second)
    joint, *own = (_entropy(counts) for counts in (table, table.sum(axis=0), table.sum(axis=1)))
    return adjusted_rand(table), (2 - 2 * joint / sum(own) if joint else 1.0)


def silhouette(values: np.ndarray, labels: np.ndarray, seed: int) -> float:
    """Give the mean silhouette width of a sample of the labelled cells, moved to the range from 0 to 1."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(labels >= 0))[:_SILHOUETTE_CELLS]
    _, own, sizes = np.unique(labels[rows], return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return np.nan
    cells = values[rows] - values[rows].mean(axis=0)
    norms = np.square(cells).sum(axis=1)
    distances = np.sqrt(np.maximum(norms[:, None] + norms - 2 * cells @ cells.T, 0))
    to_label, is_own = group_means(distances, own, len(sizes)), np.arange(len(sizes))[:, None] == own
    within = (to_label * is_own).sum(axis=0) * sizes[own] / np.maximum(sizes[own] - 1, 1)
    between = np.where(is_own, np.inf, to_label).min(axis=0)
    widths = (between - within) / np.maximum(np.maximum(between, within), 1e-30) * (sizes[own] > 1)
    return float(widths.mean() + 1) / 2


def _entropy(counts: np.ndarray) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-shares @ np.log(shares))

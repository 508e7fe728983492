"""Where to cut one marker into levels."""

import numpy as np

from cytokit.methods.blocks.positivity import call_markers
from cytokit.methods.blocks.sampling import spaced_cells

_GRID = 512


def kmeans_cuts(values: np.ndarray, weights: np.ndarray, n_levels: int = 2) -> np.ndarray:
    """Give the largest value of each level but the last, in the best one-dimensional k-means.

    Two levels are exact. More are the best among cuts at 512 quantiles and 512 even steps.
    """
    order = np.argsort(values)
    values, weights = values[order], weights[order]
    edges = np.flatnonzero(np.diff(values, prepend=-np.inf, append=np.inf))
    if len(edges) <= n_levels:
        return np.pad(values[edges[:-1]], (0, n_levels), "edge")[: n_levels - 1]
    if n_levels > 2 and len(edges) > 2 * _GRID:
        even = np.searchsorted(values, np.linspace(values[0], values[-1], _GRID), "right")
        edges = np.union1d(edges[np.linspace(0, len(edges) - 1, _GRID).astype(int)], even)
    mass = np.append(0, np.cumsum(weights))[edges]
    sums = np.append(0, np.cumsum(weights * (values - np.average(values, weights=weights))))[edges]

    def explained(start: np.ndarray | int, stop: np.ndarray | int) -> np.ndarray:
        size = mass[stop] - mass[start]
        return np.where(size > 0, (sums[stop] - sums[start]) ** 2 / np.maximum(size, 1e-300), -np.inf)

    at = np.arange(len(edges))
    best, choices = explained(0, at), []
    for _ in range(n_levels - 2):
        options = best[:, None] + explained(at[:, None], at)
        best = options.max(axis=0)
        choices.append(options.argmax(axis=0))
    cuts = [np.argmax(best + explained(at, len(edges) - 1))]
    for choice in reversed(choices):
        cuts.insert(0, choice[cuts[0]])
    return values[edges[cuts] - 1]


def positive_cuts(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Cut each column where its positive cells begin. A single peak stays whole, on one side of its cut."""
    return np.array([call.threshold for call in call_markers(values[spaced_cells(weights, 60_000)])])

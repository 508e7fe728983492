"""Narrowing the search for quantiles of large groups, so that few values need sorting (Floyd & Rivest 1975).

A sample gives a *bracket* around each group's quantile of each column. All values under it can then count as
one heavy value, and so can all over it.
"""

import numpy as np

from cytokit._core.parallel import map_chunks
from cytokit.methods.blocks.jit import bare_kernel, frozen
from cytokit.methods.blocks.sampling import spaced_cells


def narrow_down(
    values: np.ndarray, groups: np.ndarray, n_groups: int, q: float, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give a short list of values, their entries in the flat table of groups x columns, and their weights.

    The quantile of an entry's values is exactly the one sought, or infinite where the bracket missed it.
    """
    values, groups, weights = frozen(values), frozen(groups, np.int32), frozen(weights, np.float64)
    low, high = _brackets(values, groups, n_groups, q, weights)
    entry_type = np.min_scalar_type(-low.size - 1)  # numpy sorts short integers by radix

    def sift(rows: slice) -> tuple[np.ndarray, ...]:
        outside, inside = np.zeros((3, *low.shape)), np.zeros(values[rows].shape, bool)
        under, over, tied = outside
        _sift(values[rows], groups[rows], weights[rows], low, high, under, over, tied, inside)
        found = np.flatnonzero(inside)
        row = found // low.shape[1]
        entries = (groups[rows].take(row) - row) * low.shape[1] + found
        return outside, values[rows].take(found), entries.astype(entry_type), weights[rows].take(row)

    outside, near, entries, masses = zip(*map_chunks(sift, len(values), 65_536), strict=True)
    return (
        np.concatenate([*near, np.array([-np.inf, np.inf], np.float32).repeat(low.size), low.ravel()]),
        np.concatenate([*entries, *[np.arange(low.size, dtype=entry_type)] * 3]),
        np.concatenate([*masses, np.sum(outside, axis=0).ravel()]),
    )


def _brackets(
    values: np.ndarray, groups: np.ndarray, n_groups: int, q: float, weights: np.ndarray
) -> np.ndarray:
    """Give limits, 2 x groups x columns, that are 3.5 standard errors either side of a sample's quantile."""
    drawn = spaced_cells(weights, len(values) // 12)
    drawn = drawn[np.argsort(groups[drawn].astype(np.min_scalar_type(-n_groups - 1)), kind="stable")]
    edges = np.searchsorted(groups[drawn], np.arange(n_groups + 1))
    limits = np.empty((2, n_groups, values.shape[1]), np.float32)
    for group, size in enumerate(np.diff(edges)):
        columns = np.empty((values.shape[1], size + 2), np.float32)
        columns[:, :2] = -np.inf, np.inf
        columns[:, 2:] = values.take(drawn[edges[group] : edges[group + 1]], axis=0).T
        columns.sort()
        places = size * q + 1 + (3.5 * np.sqrt(size * q * (1 - q)) + 2) * np.array([-1, 1])
        limits[:, group] = columns.take(places.astype(int), axis=1, mode="clip").T
    return limits


@bare_kernel
def _sift(
    values: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    under: np.ndarray,
    over: np.ndarray,
    tied: np.ndarray,
    inside: np.ndarray,
) -> None:
    """Total the weight under each bracket, over it and on its lower end, and mark the other values."""
    for row in range(len(values)):
        if groups[row] >= 0:
            group, weight = np.uintp(groups[row]), weights[row]
            for column in range(values.shape[1]):
                value, least, most = values[row, column], low[group, column], high[group, column]
                under[group, column] += weight if value < least else 0.0
                over[group, column] += weight if value > most else 0.0
                tied[group, column] += weight if value == least else 0.0
                inside[row, column] = not ((value <= least) | (value > most))

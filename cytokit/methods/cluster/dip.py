"""Hartigan's dip test of unimodality (Hartigan & Hartigan 1985)."""

import numpy as np

from cytokit.methods.blocks.jit import frozen, kernel


def dip(values: np.ndarray) -> float:
    """Measure the greatest distance between the values' distribution and the nearest unimodal one."""
    x, counts = np.unique(values, return_counts=True)
    above = counts.cumsum().astype(float)
    below, worst = above - counts, 1.0
    while len(x) > 1:  # narrow the interval that holds the mode
        convex = _lower_hull(frozen(x, np.float64), frozen(below, np.float64))
        concave = _lower_hull(frozen(x, np.float64), frozen(-above, np.float64))
        floor, ceiling = np.interp(x, x[convex], below[convex]), np.interp(x, x[concave], above[concave])
        widest = int((ceiling - floor).argmax())
        low, high = convex[convex <= widest][-1], concave[concave >= widest][0]
        if ceiling[widest] - floor[widest] <= worst or high - low == len(x) - 1:
            break
        left, right = (above - floor)[:low], (ceiling - below)[high + 1 :]
        worst = max(worst, left.max(initial=0), right.max(initial=0))
        x, above, below = x[low : high + 1], above[low : high + 1], below[low : high + 1]
    return worst / (2 * len(values))


def is_unimodal(values: np.ndarray) -> bool:
    """Test at the 5% level. The critical value approximates the dip's 95th percentile for uniform values."""
    root = len(values) ** 0.5
    return len(values) < 4 or dip(values) * root <= 0.545 - 0.335 / root


@kernel
def _lower_hull(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    hull, size = np.empty(len(x), np.int64), 0
    for point in range(len(x)):
        while size > 1:
            first, second = hull[size - 2], hull[size - 1]
            if (y[second] - y[first]) * (x[point] - x[first]) < (y[point] - y[first]) * (
                x[second] - x[first]
            ):
                break
            size -= 1
        hull[size] = point
        size += 1
    return hull[:size]

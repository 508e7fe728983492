"""Standard deviations by group."""

from collections.abc import Callable

import numpy as np

from cytokit._core.parallel import map_chunks
from cytokit.methods.blocks.groups import group_quantiles
from cytokit.methods.blocks.jit import bare_kernel, frozen


def group_deviations(
    values: np.ndarray, groups: np.ndarray, weights: np.ndarray, means: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Give each column's SD by group, from the groups' ``means`` and ``sizes``. One cell has NaN."""
    values, groups = frozen(values), frozen(groups, np.int32)
    weights, means = frozen(weights, np.float64), frozen(means, np.float64)

    def add_up(rows: slice) -> np.ndarray:
        squares = np.zeros(means.shape)
        _add_squares(values[rows], groups[rows], weights[rows], means, squares)
        return squares

    squares = sum(map_chunks(add_up, len(values), max(1 << 18, 32 * len(means))))
    return np.sqrt(squares / np.where(sizes > 1, sizes - 1, np.nan)[:, None])


@bare_kernel
def _add_squares(
    values: np.ndarray, groups: np.ndarray, weights: np.ndarray, means: np.ndarray, squares: np.ndarray
) -> None:
    for row in range(len(values)):
        group, weight = groups[row], weights[row]
        if group >= 0:
            for column in range(values.shape[1]):
                squares[group, column] += weight * (values[row, column] - means[group, column]) ** 2


def group_robust_deviations(
    values: np.ndarray, groups: np.ndarray, n_groups: int, weights: np.ndarray
) -> np.ndarray:
    """Give each group's medians and, beside them, 1.4826 times the median distances from them."""
    medians = group_quantiles(values, groups, n_groups, 0.5, weights)
    distances = np.nan_to_num(medians).astype(np.float32)[groups]
    np.abs(np.subtract(values, distances, out=distances), out=distances)
    return np.hstack([medians, 1.4826 * group_quantiles(distances, groups, n_groups, 0.5, weights)])


def group_geometric_means(values: np.ndarray, average: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Take the geometric means of the values above zero, given a function that averages by group."""
    positive = values > 0
    shares = average(positive.astype(np.float32))
    return np.exp(
        average(np.log(np.where(positive, values, np.float32(1)))) / np.where(shares > 0, shares, np.nan)
    )

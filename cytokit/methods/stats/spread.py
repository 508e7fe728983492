"""Standard deviations by group."""

import numpy as np

from cytokit._core.parallel import map_chunks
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

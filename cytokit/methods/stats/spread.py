"""Spreads, medians and geometric means by group."""

import numpy as np

from cytokit._core.parallel import map_chunks, map_threads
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


def group_order_statistics(
    values: np.ndarray, groups: np.ndarray, n_groups: int, weights: np.ndarray
) -> np.ndarray:
    """Give each group's medians, robust SDs and geometric means of the values above zero, side by side.

    One sort serves all three. A row counts as often as its weight, to the nearest cell.
    """
    order = np.argsort(groups.astype(np.min_scalar_type(-n_groups)), kind="stable")  # small types sort fast
    members = np.split(order, np.bincount(groups + 1, minlength=n_groups + 1).cumsum())[1:-1]

    def measure(rows: np.ndarray) -> np.ndarray:
        rows = rows.repeat(np.maximum(weights[rows].round(), 1).astype(np.intp))
        found = np.full((3, values.shape[1]), np.nan)
        if len(rows):
            ordered = np.empty((values.shape[1], len(rows)), np.float32)
            _gather(frozen(values), rows, ordered)
            ordered.sort()
            _read_ordered(ordered, found)
        return found.ravel()

    return np.array(map_threads(measure, members))


@bare_kernel
def _gather(values: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
    for start in range(0, len(rows), 64):  # so many rows stay in the cache while they are turned
        for column in range(len(columns)):
            for at in range(start, min(start + 64, len(rows))):
                columns[column, at] = values[rows[at], column]


@bare_kernel
def _read_ordered(ordered: np.ndarray, found: np.ndarray) -> None:
    n = ordered.shape[1]
    for column in range(len(ordered)):
        cells = ordered[column]
        median = (np.float64(cells[(n - 1) // 2]) + cells[n // 2]) / 2
        distances = _reach(cells, median, (n + 1) // 2) + _reach(cells, median, n // 2 + 1)
        found[0, column], found[1, column] = median, 1.4826 * distances / 2
        # Six float32 values can be multiplied without overflow, which saves five logarithms.
        total, product, count = 0.0, 1.0, 0
        while count < n and cells[n - 1 - count] > 0:
            product, count = product * cells[n - 1 - count], count + 1
            if count % 6 == 0:
                total, product = total + np.log(product), 1.0
        if count:
            found[2, column] = np.exp((total + np.log(product)) / count)


@bare_kernel
def _reach(ordered: np.ndarray, centre: float, count: int) -> float:
    """Give the distance from ``centre`` within which ``count`` of the sorted values lie."""
    low, high = 0, len(ordered) - count
    while low < high:
        middle = (low + high) // 2
        if centre - ordered[middle] > ordered[middle + count] - centre:
            low = middle + 1
        else:
            high = middle
    return max(centre - ordered[low], ordered[low + count - 1] - centre)

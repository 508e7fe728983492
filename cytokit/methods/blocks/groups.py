"""Weighted summaries of rows by group. Rows with a negative group number belong to none."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from cytokit._core.parallel import available_cores, map_chunks, map_threads
from cytokit.methods.blocks.brackets import narrow_down
from cytokit.methods.blocks.jit import bare_kernel, frozen
from cytokit.methods.blocks.simd import prefetch


def group_sizes(groups: np.ndarray, n_groups: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Total the weight of each group."""
    return np.bincount(np.add(groups, 1, dtype=np.intp, casting="unsafe"), weights, n_groups + 1)[1:]


def group_means(
    values: np.ndarray,
    groups: np.ndarray,
    n_groups: int,
    weights: np.ndarray | None = None,
    dtype: type[np.floating] = np.float64,
) -> np.ndarray:
    """Average each column by group. An empty group gives NaN. float32 is exact enough for small groups."""
    weights = np.ones(0) if weights is None else weights  # the kernel takes none for all alike
    means, sizes = np.zeros((n_groups, values.shape[1]), dtype), np.zeros((n_groups, 1))
    inputs = frozen(values), frozen(groups, np.int32), frozen(weights, np.float64)

    def fill(own: slice) -> None:
        _add_rows(*inputs, own.start, means[own], sizes[own])
        with np.errstate(invalid="ignore"):
            means[own] /= sizes[own].astype(dtype)

    # Many groups miss the cache, so a few threads share them. Each group's sum keeps its order.
    map_chunks(fill, n_groups, max(16_384, -(-n_groups // min(4, available_cores()))))
    return means


def group_quantiles(
    values: np.ndarray, groups: np.ndarray, n_groups: int, q: float = 0.5, weights: np.ndarray | None = None
) -> np.ndarray:
    """Take a quantile of each column by group: ``np.quantile``'s, with each row repeated by its weight."""
    if values.size < 4_000_000 or len(values) < 8000 * n_groups:
        return _quantiles_by_sorting(values, groups, n_groups, q, weights)
    weights = np.ones(len(values)) if weights is None else weights
    near, entries, masses = narrow_down(values, groups, n_groups, q, weights)
    result = _quantiles_by_sorting(near[:, None], entries, n_groups * values.shape[1], q, masses)
    result = result.reshape(n_groups, -1)
    for group in np.flatnonzero(~np.isfinite(result).all(axis=1)):  # now and then a bracket misses
        rows, missed = np.flatnonzero(groups == group), np.flatnonzero(~np.isfinite(result[group]))
        together = np.zeros(len(rows), np.int8)
        result[group, missed] = _quantiles_by_sorting(
            values[np.ix_(rows, missed)], together, 1, q, weights[rows]
        )
    return result


def group_majority(
    labels: np.ndarray, groups: np.ndarray, n_groups: int, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Find each group's heaviest label, the first on a tie, and its weight.

    Negative labels do not vote, and a group without votes gets -1.
    """
    from scipy.sparse import csr_array

    voting = (labels >= 0) & (groups >= 0)
    votes = np.ones(voting.sum()) if weights is None else weights[voting]
    tally = csr_array((votes, (groups[voting], labels[voting])), (n_groups, max(1, int(labels.max()) + 1)))
    top = tally.max(axis=1).toarray().ravel()
    group_of_entry = np.repeat(np.arange(n_groups), np.diff(tally.indptr))
    leading = np.flatnonzero(tally.data == top[group_of_entry])
    voted, first = np.unique(group_of_entry[leading], return_index=True)
    winners = np.full(n_groups, -1)
    winners[voted] = tally.indices[leading[first]]
    return winners, top


@bare_kernel
def _add_rows(
    values: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    first: int,
    sums: np.ndarray,
    sizes: np.ndarray,
) -> None:
    for row in range(len(values)):
        ahead = groups[min(row + 16, len(values) - 1)] - first
        prefetch(sums, ahead if 0 <= ahead < len(sums) else 0)
        group, weight = groups[row] - first, weights[row] if len(weights) else 1.0
        if 0 <= group < len(sums):
            sizes[group, 0] += weight
            for column in range(values.shape[1]):
                sums[group, column] += weight * values[row, column]


def _quantiles_by_sorting(
    values: np.ndarray, groups: np.ndarray, n_groups: int, q: float, weights: np.ndarray | None
) -> np.ndarray:
    order, counts = np.argsort(groups, kind="stable"), group_sizes(groups, n_groups)
    starts = len(groups) - counts[::-1].cumsum()[::-1]  # rows without a group come first
    result = np.full((n_groups, values.shape[1]), np.nan)
    weights = None if weights is None or (weights == 1).all() else weights

    def fill(members: np.ndarray, columns: slice) -> None:
        places = np.arange(counts[members].max())
        real = places < counts[members, None]
        rows = order.take(starts[members, None] + places, mode="clip")
        stack = np.ascontiguousarray(values[rows, columns].mT, np.float32)
        np.copyto(stack, np.inf, where=~real[:, None])
        result[members, columns] = _quantiles(
            stack, counts[members], real if weights is None else real * weights[rows], q
        )

    map_threads(lambda batch: fill(*batch), _batches(counts, values.shape[1]))
    return result


def _batches(sizes: np.ndarray, n_columns: int) -> Iterator[tuple[np.ndarray, slice]]:
    """Gather groups of similar size, so that padding them to one length wastes little."""
    filled = np.flatnonzero(sizes)
    # On a small table, padding costs less than further batches, and a study may have thousands of them.
    small = len(filled) * sizes.max(initial=0) * n_columns < 2**16
    classes = np.zeros(len(filled)) if small else np.floor(4 * np.log2(sizes[filled]))
    for size_class in np.unique(classes):
        members = filled[classes == size_class]
        longest = sizes[members].max()
        # A batch fits the cache if it can, but takes 8 columns at least, which share their cache lines.
        n_members, width = max(1, 2**18 // max(1, longest * n_columns)), max(8, 2**20 // longest)
        for first, column in product(range(0, len(members), n_members), range(0, n_columns, width)):
            yield members[first : first + n_members], slice(column, column + width)


def _quantiles(stack: np.ndarray, sizes: np.ndarray, weights: np.ndarray, q: float) -> np.ndarray:
    """Reduce groups x columns x rows, whose padding is infinite and weighs 0. numpy's sort is vectorised."""
    last = sizes[:, None, None] - 1
    rank = np.maximum(0, q * (weights.sum(axis=1) - 1))[:, None, None]
    places = [np.floor(rank), np.ceil(rank)]
    if weights.dtype != bool:
        reached = np.take_along_axis(weights[:, None], _argsort(stack), axis=2).cumsum(axis=2)
        places = [(reached <= place).sum(axis=2, keepdims=True) for place in places]
    stack.sort()
    below, above = (np.take_along_axis(stack, np.minimum(at, last).astype(int), axis=2) for at in places)
    with np.errstate(invalid="ignore"):
        between = np.where(above == below, below, below + (above.astype(float) - below) * (rank % 1))
    return np.where(np.isnan(stack[..., -1]), np.nan, between[..., 0])


def _argsort(values: np.ndarray) -> np.ndarray:
    """Sort float32 with each position packed below its bits: ``np.argsort`` is slow, above all on ties."""
    bits = values.view(np.int32)
    keys = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64)  # negative floats count downwards
    keys <<= 32
    keys |= np.arange(values.shape[-1])
    keys.sort()
    keys &= 0xFFFFFFFF
    return keys

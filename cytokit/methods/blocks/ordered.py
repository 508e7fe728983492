"""Statistics of populations that are unions of the same few groups, from one sort of each group's values."""

from typing import NamedTuple, Self

import numpy as np

from cytokit.methods.blocks.groups import group_sizes
from cytokit.methods.blocks.jit import bare_kernel, frozen, inline, kernel, summing_kernel
from cytokit.methods.blocks.simd import prefetch

#: What `Ordered.describe` gives, in order.
STATISTICS = "median", "mean", "geometric_mean", "sd", "robust_sd", "cv", "percent_positive"
_SUMS = 5


class Ordered(NamedTuple):
    """Each group's sorted values, or evenly spaced ones among them, and sums over all of them."""

    values: np.ndarray  # one group after the other, each as columns x kept values
    kept: np.ndarray
    sizes: np.ndarray
    #: Groups x columns x 5: the mean; the squares around it; the count of the values above zero, and the sum
    #: of their logarithms; and the count of those above the column's cut.
    sums: np.ndarray

    @classmethod
    def of(
        cls, values: np.ndarray, columns: np.ndarray, groups: np.ndarray, n_groups: int, cuts: np.ndarray
    ) -> Self:
        """Sort some columns by group. Rows with a negative group number belong to none."""
        sizes = group_sizes(groups, n_groups)
        order = np.argsort(groups.astype(np.min_scalar_type(-n_groups - 1)), kind="stable")  # a radix sort
        members = np.split(order, len(order) - sizes[::-1].cumsum()[::-1])[1:]
        ordered = np.empty(sizes.sum() * len(columns), np.float32)
        found = cls(ordered, sizes, sizes, np.zeros((n_groups, len(columns), _SUMS)))
        values, columns, cuts = frozen(values), frozen(columns, np.uint32), frozen(cuts)
        for rows, block, sums in zip(members, found._blocks(), found.sums, strict=True):
            if len(rows):
                _gather(values, rows, columns, block)
                block.sort()
                _add_up(block, cuts, sums)
        return found

    def thinned(self, most: int) -> Self:
        """Keep at most so many values of a group, each from the middle of the stretch that it stands for."""
        kept = self.kept.clip(max=most)
        parts = [
            block[:, (2 * np.arange(count) + 1) * block.shape[1] // (2 * count)].ravel()
            for block, count in zip(self._blocks(), kept, strict=True)
        ]
        return self._replace(values=np.concatenate([self.values[:0], *parts]), kept=kept)

    def describe(self, holds: np.ndarray) -> np.ndarray:
        """Give populations x `STATISTICS` x columns, given which groups (rows) each population holds.

        After thinning, a median is off by at most half a stretch in each group; the moments stay exact.
        """
        holds = holds & (self.sizes > 0)[:, None]
        means, squares, *others = np.moveaxis(self.sums, 2, 0)
        cells = holds.T * self.sizes
        n = cells.sum(axis=1, keepdims=True)
        with np.errstate(divide="ignore", invalid="ignore"):
            mean = np.einsum("pg,gc->pc", cells, means) / n
            squares, n_logs, logs, above = (np.einsum("gp,gc->pc", holds, it) for it in (squares, *others))
            squares += np.einsum("pg,pgc->pc", cells, (means - mean[:, None]) ** 2)
            sd = np.sqrt(squares / np.where(n > 1, n - 1, np.nan))
            median, distance = _middles(self.values, self.kept, self.sizes, holds.T.copy(), means.shape[1])
            cv = 100 * sd / np.where(mean > 0, mean, np.nan)
            found = median, mean, np.exp(logs / n_logs), sd, 1.4826 * distance, cv, 100 * above / n
        return np.stack(found, axis=1)

    def _blocks(self) -> list[np.ndarray]:
        width = self.sums.shape[1]
        return [part.reshape(width, -1) for part in np.split(self.values, width * self.kept.cumsum())[:-1]]


@bare_kernel
def _gather(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, block: np.ndarray) -> None:
    for start in range(0, len(rows), 32):  # so many rows stay in the cache while they are turned
        stop = min(start + 32, len(rows))
        for column in range(len(columns)):
            if stop + column < len(rows):
                prefetch(values, rows[stop + column])
            for at in range(start, stop):
                block[column, np.uintp(at)] = values[np.uintp(rows[np.uintp(at)]), columns[column]]


@summing_kernel
def _add_up(block: np.ndarray, cuts: np.ndarray, sums: np.ndarray) -> None:
    for column in range(len(block)):
        cells, total, squares, logs = block[column], 0.0, 0.0, 0.0
        for at in range(len(cells)):
            total += cells[at]
        mean = total / len(cells)
        for at in range(len(cells)):
            squares += (cells[at] - mean) ** 2
        # A logarithm is its value's exponent and that of a fraction, of which 512 multiply without overflow.
        bits = cells[np.searchsorted(cells, np.float32(0), "right") :].view(np.int32)
        for start in range(0, len(bits), 512):
            part, exponents, product = bits[start : start + 512], 0, 1.0
            for at in range(len(part)):
                exponents += (part[at] >> 23) - 127
                product *= 1 + np.int32(part[at] & 0x7FFFFF) * 2.0**-23
            logs += np.log(2) * exponents + np.log(product)
        sums[column, 0], sums[column, 1], sums[column, 2], sums[column, 3] = mean, squares, len(bits), logs
        sums[column, 4] = len(cells) - np.searchsorted(cells, cuts[column], "right")


@kernel
def _middles(
    values: np.ndarray, kept: np.ndarray, sizes: np.ndarray, holds: np.ndarray, n_columns: int
) -> np.ndarray:
    """Give the medians of populations x columns, and the median distances from them."""
    found, firsts = np.full((2, len(holds), n_columns), np.nan), (np.cumsum(kept) - kept) * n_columns
    # A run is a start, a direction and a length. The distances from a median rise along two in each group.
    runs, steps = np.empty((2 * len(kept), 6), np.int64), np.empty(2 * len(kept))
    for population in range(len(holds)):
        groups = np.flatnonzero(holds[population])
        count, total = len(groups), sizes[groups].sum()
        for column in range(n_columns if count else 0):
            for at, group in enumerate(groups):
                runs[at, 0], runs[at, 1], runs[at, 2] = firsts[group] + column * kept[group], 1, kept[group]
                steps[at] = steps[count + at] = sizes[group] / kept[group]
            median = found[0, population, column] = _median(values, runs, steps, count, total, 0.0)
            for at in range(count):
                start, length = runs[at, 0], runs[at, 2]
                below = _reached(values, start, 1, 0.0, 0, length, median, True)
                runs[at, 0], runs[at, 2] = start + below, length - below
                runs[count + at, 0], runs[count + at, 1], runs[count + at, 2] = start + below - 1, -1, below
            found[1, population, column] = _median(values, runs, steps, 2 * count, total, median)
    return found


@bare_kernel
def _median(
    values: np.ndarray, runs: np.ndarray, steps: np.ndarray, count: int, total: int, centre: float
) -> float:
    """Find the middle of the runs' distances from a centre, by narrowing a window in each."""
    low, high, end = 3, 4, 5
    for at in range(count):
        runs[at, low], runs[at, high] = 0, runs[at, 2]
    lower, has_half = np.nan, False
    while True:
        widest = 0
        for at in range(count):
            if runs[at, high] - runs[at, low] > runs[widest, high] - runs[widest, low]:
                widest = at
        if runs[widest, high] == runs[widest, low]:
            break
        place = runs[widest, 0] + runs[widest, 1] * ((runs[widest, low] + runs[widest, high]) // 2)
        pivot, weight = runs[widest, 1] * (values[place] - centre), 0.0
        if np.isnan(pivot):
            return np.nan
        for at in range(count):
            stop = runs[at, high]
            runs[at, end] = _reached(
                values, runs[at, 0], runs[at, 1], centre, runs[at, low], stop, pivot, True
            )
            weight += runs[at, end] * steps[at]
        for at in range(count):
            if 2 * weight < total:
                runs[at, low] = runs[at, end]
            else:
                stop, lower, has_half = runs[at, end], pivot, 2 * weight == total
                runs[at, high] = _reached(
                    values, runs[at, 0], runs[at, 1], centre, runs[at, low], stop, pivot, False
                )
    upper = np.inf if has_half else lower
    for at in range(count if has_half else 0):
        after = _reached(values, runs[at, 0], runs[at, 1], centre, runs[at, low], runs[at, 2], lower, True)
        if after < runs[at, 2]:
            upper = min(upper, runs[at, 1] * (values[runs[at, 0] + runs[at, 1] * after] - centre))
    return (lower + upper) / 2


@inline
def _reached(
    values: np.ndarray, start: int, way: int, centre: float, low: int, high: int, limit: float, ties: bool
) -> int:
    """Count a run's distances below a limit, knowing that the count lies between ``low`` and ``high``."""
    while low < high:
        middle = (low + high) >> 1
        distance = way * (values[np.uintp(start + way * middle)] - centre)
        if distance < limit or (ties and distance == limit):
            low = middle + 1
        else:
            high = middle
    return low

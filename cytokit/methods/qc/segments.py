"""What flowCut measures in each consecutive segment of a file's events."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cytokit._core.parallel import map_chunks
from cytokit.methods.blocks.jit import bare_kernel, frozen, summing_kernel

MEASURES = ("p5", "p20", "median", "p80", "p95", "mean", "variance", "skew")
_PERCENTILES = np.array([0.05, 0.2, 0.5, 0.8, 0.95])
_MEAN = MEASURES.index("mean")


@dataclass(frozen=True)
class Trend:
    """How each channel's mean moves through the file."""

    means: np.ndarray  # channels x segments
    low: np.ndarray  # each channel's 2nd percentile
    high: np.ndarray  # and its 98th

    def drift(self) -> np.ndarray:
        """Give the range of the segment means as a share of the channel's spread."""
        return self._relative(np.fmax.reduce(self.means, axis=1) - np.fmin.reduce(self.means, axis=1))

    def jump(self) -> np.ndarray:
        """Give the largest step between neighbouring means as a share of the channel's spread."""
        steps = self._relative(np.abs(np.diff(self.means, axis=1)).T)
        # As in R, one 0 / 0 drops a channel that has no spread.
        return np.where(self.high > self.low, np.fmax.reduce(steps, initial=0), steps.max(axis=0, initial=0))

    def _relative(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return values / np.abs(self.high - self.low)  # never -0, which would flip an infinity


def by_channel(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Copy columns into the rows of a float32 array, with NaN for whatever is not finite."""
    channels = np.empty((len(columns), len(values)), np.float32)
    columns = frozen(columns, np.uint32)
    map_chunks(lambda rows: _turn(frozen(values[rows]), columns, rows.start, channels), len(values))
    return channels


def segment_edges(n_events: int, size: int) -> np.ndarray:
    """Cut events into consecutive segments. The last one takes the remainder."""
    return np.append(np.arange(max(1, n_events // size)) * size, n_events)


def measure(channels: list[np.ndarray], kept: np.ndarray | None, size: int) -> tuple[np.ndarray, Trend]:
    """Take the eight measures of the kept events, as channels x measures x segments, skipping NaN."""

    def of_block(block: np.ndarray) -> tuple[np.ndarray, ...]:
        edges = segment_edges(block.shape[1], size)
        moments = _moments(frozen(block), edges)
        ends = _spreads(block, moments[:, 0].sum(axis=1))
        block[:, : edges[-2]].reshape(len(block), -1, size).sort()
        block[:, edges[-2] :].sort()
        ranks = _PERCENTILES[:, None] * np.maximum(moments[:, :1] - 1, 0)
        return np.hstack([_at_ranks(block, ranks, edges[:-1]), moments[:, 1:]]), *ends

    measures, low, high = _map_blocks(of_block, channels, kept)
    return measures, Trend(measures[:, _MEAN], low, high)


def trend(channels: list[np.ndarray], kept: np.ndarray | None, size: int) -> Trend:
    """Follow the means of the kept events alone, which needs no sorting of segments."""

    def of_block(block: np.ndarray) -> tuple[np.ndarray, ...]:
        moments = _moments(frozen(block), segment_edges(block.shape[1], size))
        return moments[:, 1], *_spreads(block, moments[:, 0].sum(axis=1))

    return Trend(*_map_blocks(of_block, channels, kept))


def differ_beyond_chance(channels: list[np.ndarray], size: int) -> bool:
    """Tell whether any channel's segments differ more than they would if the events were shuffled.

    This is a chi-squared test of the counts between the percentiles that flowCut measures, at 0.1% overall.
    """
    from scipy.special import chdtrc

    edges = segment_edges(len(channels[0]), size)
    for channel in channels:
        ordered = np.sort(channel[:: max(1, len(channel) // 20_000)])  # a missing value counts as high
        cuts = ordered[(_PERCENTILES * len(ordered)).astype(int)]
        below = [np.add.reduceat(channel <= cut, edges[:-1], dtype=np.int32) for cut in cuts[~np.isnan(cuts)]]
        counts = np.diff([np.zeros(len(edges) - 1), *below, np.diff(edges)], axis=0)
        counts = counts[counts.any(axis=1)]
        expected = np.outer(counts.sum(axis=1), np.diff(edges)) / len(channel)
        freedom = (len(counts) - 1) * (len(edges) - 2)
        if freedom and chdtrc(freedom, ((counts - expected) ** 2 / expected).sum()) < 0.001 / len(channels):
            return True
    return False


def _map_blocks(function: Callable, channels: list[np.ndarray], kept: np.ndarray | None) -> list[np.ndarray]:
    """Apply a function to copies of the kept events, as many channels at a time as fit the cache."""

    def of_some(some: slice) -> tuple[np.ndarray, ...]:
        return function(np.array([row if kept is None else row[kept] for row in channels[some]]))

    parts = map_chunks(of_some, len(channels), max(1, 2**18 // len(channels[0])))
    return [np.concatenate(results) for results in zip(*parts, strict=True)]


def _at_ranks(block: np.ndarray, ranks: np.ndarray, starts: np.ndarray | int = 0) -> np.ndarray:
    """Interpolate in sorted stretches of each row. ``ranks`` has three axes, of which rows are the first."""
    rows = np.arange(len(block))[:, None, None]
    below, above = (block[rows, starts + side(ranks).astype(np.intp)] for side in (np.floor, np.ceil))
    return below + (above.astype(np.float64) - below) * (ranks % 1)


def _spreads(block: np.ndarray, n_numbers: np.ndarray) -> np.ndarray:
    """Find the rows' 2nd percentiles and their 98th, among the values that are not NaN."""
    last = np.maximum(n_numbers - 1, 0)
    if not last.any():
        return np.full((2, len(block)), np.nan)
    if block.shape[1] < 20_000:
        ends = _at_ranks(np.sort(block), np.outer(last, [0.02, 0.98])[:, None])[:, 0]
    else:
        pairs = zip(block, 0.02 * last, strict=True)
        ends = np.array([(_low_end(row, rank), -_low_end(-row, rank)) for row, rank in pairs])
    return np.where(last > 0, ends.T, np.nan)


def _low_end(values: np.ndarray, rank: float) -> float:
    """Give the value of a low rank, sorting only what lies below a bound that a sample suggests."""
    sample = np.sort(values[:: len(values) // 2000 + 1])
    bound = sample[len(sample) // 25]
    if np.count_nonzero(values <= bound) <= rank + 1:
        bound = np.float32(np.inf)
    lowest = np.sort(values.compress(values < bound))
    below, above = (float(lowest[at] if at < len(lowest) else bound) for at in (int(rank), int(rank) + 1))
    return below + (above - below) * (rank % 1)


@bare_kernel
def _turn(values: np.ndarray, columns: np.ndarray, first: int, channels: np.ndarray) -> None:
    for start in range(0, len(values), 128):  # so many rows stay in the cache while they are turned
        for at in range(len(columns)):
            for row in range(start, min(start + 128, len(values))):
                value = values[np.uintp(row), columns[at]]
                channels[at, np.uintp(first + row)] = value + np.float32(0) * value  # infinity becomes NaN


@summing_kernel
def _moments(block: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Give rows x 4 x segments: the count of numbers, their mean, and second and third central moments."""
    result = np.empty((len(block), 4, len(edges) - 1))
    for row in range(len(block)):
        for segment in range(len(edges) - 1):
            part = block[row, edges[segment] : edges[segment + 1]]
            count, total, squares, cubes = 0, 0.0, 0.0, 0.0
            for at in range(len(part)):
                is_number = part[at] == part[at]
                count += is_number
                total += part[at] if is_number else 0.0
            mean = total / count
            for at in range(len(part)):
                deviation = part[at] - mean if part[at] == part[at] else 0.0
                squares += deviation * deviation
                cubes += deviation * deviation * deviation
            result[row, 0, segment], result[row, 1, segment] = count, mean
            result[row, 2, segment], result[row, 3, segment] = squares / count, cubes / count
    return result

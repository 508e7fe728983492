"""What flowCut measures in each consecutive segment of a file's events."""

from dataclasses import dataclass

import numpy as np

from cytokit._core.parallel import map_chunks, map_threads
from cytokit.methods.blocks.jit import frozen, summing_kernel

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

    def copy(rows: slice) -> None:
        block = values[rows].T[columns]
        channels[:, rows] = block
        if not np.isfinite(block).all():
            channels[:, rows][~np.isfinite(block)] = np.nan

    map_chunks(copy, len(values), 4096)
    return channels


def segment_edges(n_events: int, size: int) -> np.ndarray:
    """Cut events into consecutive segments. The last one takes the remainder."""
    return np.append(np.arange(max(1, n_events // size)) * size, n_events)


def measure(channels: list[np.ndarray], kept: np.ndarray | None, size: int) -> tuple[np.ndarray, Trend]:
    """Take the eight measures of the kept events, as channels x measures x segments, skipping NaN."""
    edges = segment_edges(len(channels[0]) if kept is None else int(np.count_nonzero(kept)), size)

    def one(channel: np.ndarray) -> tuple[np.ndarray, float, float]:
        values = channel.copy() if kept is None else channel[kept]
        moments = _moments(frozen(values), edges)
        ends = _spread(values, moments[0].sum())
        values[: edges[-2]].reshape(-1, size).sort()
        values[edges[-2] :].sort()
        ranks = _PERCENTILES[:, None] * np.maximum(moments[0] - 1, 0)
        below, above = (values[edges[:-1] + side(ranks).astype(np.intp)] for side in (np.floor, np.ceil))
        return np.vstack([below + (above.astype(np.float64) - below) * (ranks % 1), moments[1:]]), *ends

    measures, low, high = map(np.array, zip(*map_threads(one, channels), strict=True))
    return measures, Trend(measures[:, _MEAN], low, high)


def trend(channels: list[np.ndarray], kept: np.ndarray | None, size: int) -> Trend:
    """Follow the means of the kept events alone, which needs no sorting."""

    def one(channel: np.ndarray) -> tuple[np.ndarray, float, float]:
        values = channel if kept is None else channel[kept]
        counts, means, *_ = _moments(frozen(values), segment_edges(len(values), size))
        return means, *_spread(values, counts.sum())

    return Trend(*map(np.array, zip(*map_threads(one, channels), strict=True)))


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


def _spread(values: np.ndarray, n_numbers: int) -> tuple[float, float]:
    """Find the 2nd and 98th percentiles of the values that are not NaN."""
    rank = 0.02 * (n_numbers - 1)
    return (_low_end(values, rank), -_low_end(-values, rank)) if n_numbers > 1 else (np.nan, np.nan)


def _low_end(values: np.ndarray, rank: float) -> float:
    """Give the value of a low rank, sorting only what lies below a bound that a sample suggests."""
    sample = np.sort(values[:: len(values) // 2000 + 1])
    bound = sample[len(sample) // 25]
    if np.count_nonzero(values <= bound) <= rank + 1:
        bound = np.float32(np.inf)
    lowest = np.sort(values.compress(values < bound))
    below, above = (float(lowest[at] if at < len(lowest) else bound) for at in (int(rank), int(rank) + 1))
    return below + (above - below) * (rank % 1)


@summing_kernel
def _moments(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Count each segment's numbers, and take their mean and their second and third central moments."""
    result = np.empty((4, len(edges) - 1))
    for segment in range(len(edges) - 1):
        part = values[edges[segment] : edges[segment + 1]]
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
        result[0, segment], result[1, segment] = count, mean
        result[2, segment], result[3, segment] = squares / count, cubes / count
    return result

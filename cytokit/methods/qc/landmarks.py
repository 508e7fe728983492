"""What the rules that learn a study's cuts share: the form of a cut, peaks and valleys, and drift."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from cytokit.methods.blocks.density import density, peaks, valleys
from cytokit.methods.blocks.groups import group_quantiles

FEWEST_EVENTS = 100
#: A sample with this many events in a population follows half of the drift that they suggest.
_HALF_TRUST = 20
_HALF_WIDTH_IN_SDS = 1.1774


@dataclass(frozen=True)
class Cut:
    """The region of a plot that holds the good events, in linear units, and its grounds in words."""

    note: str
    #: A polygon's vertices, or two opposite corners of a box. Open sides are infinite; ``None`` cuts nothing.
    corners: np.ndarray | None = None
    #: Samples x 2: the factors by which each sample's region is stretched along the two axes.
    drift: np.ndarray | None = None


TOO_FEW = Cut("too few events to judge")


def box(x: tuple[float, float] = (-np.inf, np.inf), y: tuple[float, float] = (-np.inf, np.inf)) -> np.ndarray:
    """Give the corners of a box from its range on each axis."""
    return np.array([x, y], float).T


def along(axis: int, log_factors: np.ndarray) -> np.ndarray:
    """Give the drift that stretches one axis of a region."""
    return np.exp(np.where(np.arange(2) == axis, log_factors[:, None], 0))


class Profile:
    """A smooth histogram, with the peaks whose valleys fall below ``depth`` of them, by ``sds`` of chance."""

    def __init__(self, values: np.ndarray, bandwidth: float, depth: float, sds: float = 2.5) -> None:
        low, high = np.quantile(values, [0.0005, 0.9995]) + np.array([-4, 4]) * bandwidth
        self.grid, heights = density(values, bandwidth=bandwidth, limits=(low, high))
        #: On this scale, the variance of a height is about its value.
        self.counts = heights * len(values) * bandwidth * 2 * np.sqrt(np.pi)
        tops = peaks(self.counts, 0.0005)
        while len(tops) > 1:
            lower = np.minimum(self.counts[tops[:-1]], self.counts[tops[1:]])
            floor = self.counts[valleys(self.counts, tops)]
            unclear = np.flatnonzero((floor > depth * lower) | (lower - floor < sds * np.sqrt(lower + floor)))
            if len(unclear) == 0:
                break
            pair = unclear[lower[unclear].argmin()]
            tops = np.delete(tops, pair + self.counts[tops[pair : pair + 2]].argmin())
        self.tops: list[int] = tops.tolist()

    def flank(self, top: int, direction: int) -> float:
        """Measure a peak's SD below (-1) or above (1) it, by where it has halved or meets the next."""
        fallen = np.flatnonzero(self.counts[top::direction] < self.counts[top] / 2)
        steps = fallen[0] if len(fallen) else len(self.grid)
        if beyond := [direction * (other - top) for other in self.tops if direction * (other - top) > 0]:
            steps = min(steps, self.counts[top::direction][: min(beyond)].argmin())
        return float(steps * (self.grid[1] - self.grid[0]) / _HALF_WIDTH_IN_SDS)

    def valley_below(self, top: int) -> tuple[float, float] | None:
        """Find both ends of the flat floor between a peak and the one before it."""
        for left, right in pairwise(self.tops):
            if right == top:
                between = self.counts[left:right]
                lowest, rim = between.min(), min(between[0], self.counts[top])
                rise = min(0.5 * lowest + 0.002 * rim, 0.2 * (self.counts[top] - lowest), (rim - lowest) / 2)
                floor = left + np.flatnonzero(between <= lowest + rise)
                return self.grid[floor[0]], self.grid[floor[-1]]
        return None


def climb(
    values: np.ndarray, samples: np.ndarray, starts: np.ndarray, width: float, n_steps: int = 8
) -> np.ndarray:
    """Walk from each sample's start to its nearest peak. A sample with few events there hardly moves."""
    places = starts.astype(float)
    for _ in range(n_steps):
        offsets = values - places[samples]
        weights = np.exp(-0.5 * (offsets / width) ** 2)
        totals = np.bincount(samples, weights, len(places))
        places += np.bincount(samples, weights * offsets, len(places)) / (totals + 1)
    return starts + (places - starts) * totals / (totals + _HALF_TRUST)


def peak_shifts(
    values: np.ndarray, samples: np.ndarray, n_samples: int, start: float, width: float
) -> np.ndarray:
    """Measure how far each sample's peak lies from that of the whole study, which is near ``start``."""
    if n_samples == 1:
        return np.zeros(1)
    some = thinned(values, 15_000)
    (pooled,) = climb(some, together := np.zeros(len(some), int), np.array([start]), width)
    # What was only a shoulder leads up to its neighbour, and then that peak is followed.
    if abs(pooled - start) > width / 2:
        (pooled,) = climb(some, together, np.array([pooled]), width, 40)
    return climb(values, samples, np.full(n_samples, pooled), width) - pooled


def sample_quantile(values: np.ndarray, samples: np.ndarray, n_samples: int, q: float) -> np.ndarray:
    """Take a quantile in each sample, drawn towards the study's as far as the sample's events are few."""
    pooled, sizes = np.quantile(values, q), np.bincount(samples, minlength=n_samples)
    own = group_quantiles(values[:, None].astype(np.float32), samples, n_samples, q)[:, 0]
    return pooled + np.nan_to_num(own - pooled) * sizes / (sizes + _HALF_TRUST)


def bounded(shifts: np.ndarray, most: float) -> np.ndarray:
    """Follow small shifts fully, and larger ones less and less, up to ``most``."""
    return shifts / (1 + (shifts / most) ** 4) ** 0.25


def robust_sd(values: np.ndarray) -> float:
    """Estimate an SD from the median absolute deviation."""
    return 1.4826 * float(np.median(np.abs(values - np.median(values))))


def log_size(scatter: np.ndarray) -> np.ndarray:
    """Take the logarithm of a scatter signal, in which noise around zero counts as very small."""
    return np.log(np.maximum(scatter, max(1e-30, np.quantile(scatter, 0.95) / 300)))


def thinned(rows: np.ndarray, limit: int) -> np.ndarray:
    """Take at most ``limit`` of the rows, evenly."""
    return rows if len(rows) <= limit else rows[np.arange(limit) * len(rows) // limit]

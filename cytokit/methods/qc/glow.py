"""Live cells that are bright in the viability channel for another reason than the dye.

Dead cells come from live ones, so a marker that they carry is on dim cells too. Cells with a marker that no
dim cell has may owe their light to its spillover, or to a dump antibody or autofluorescence that goes with
it. Levels are on the arcsinh scale, in cofactors.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

#: A marker is read in steps of this size, from where it leaves the noise.
_STEP, _NOISE, _N_STEPS = 0.35, 1.4, 30
_FEWEST, _SDS = 20, 3.5
#: Live cells have a median `typicality` of a half, and dead ones of a tenth or less.
INTACT = 0.25


class Region(NamedTuple):
    """The live cells on a marker and the dye: those beyond the first of the ``knots`` and below the line."""

    marker: int
    knots: np.ndarray
    limits: np.ndarray

    def holds(self, stains: np.ndarray, level: np.ndarray) -> np.ndarray:
        """Mark the events inside."""
        amount = np.arcsinh(stains[:, self.marker])
        return level < np.interp(amount, self.knots, self.limits, left=-np.inf)


def typicality(offsets: Sequence[np.ndarray], is_dim: np.ndarray) -> np.ndarray:
    """Give the share of the dim cells that lie in a sparser part of the scatter plot than each event does.

    Cells shrink and turn granular as they die, and so leave the places where live ones crowd.
    """
    if not offsets:
        return np.zeros(len(is_dim))
    shape = (100,) * len(offsets)
    places = np.ravel_multi_index([(values / 0.05 + 50).astype(int) for values in offsets], shape, "clip")
    counts = np.bincount(places[is_dim], minlength=np.prod(shape))
    order = gaussian_filter(counts.reshape(shape).astype(float), 1.2).ravel().argsort(kind="stable")
    shares = np.empty(len(order))
    shares[order] = np.cumsum(counts[order]) / counts.sum()
    return shares[places]


def marker_regions(
    stains: np.ndarray,
    level: np.ndarray,
    live: float,
    bright: float,
    typical: np.ndarray,
    samples: np.ndarray,
) -> Iterator[Region]:
    """Find the markers whose live cells rise in the dye's channel, or spread both ways in it.

    ``stains`` are linear and in cofactors. Events above the level ``bright`` may be dead.
    """
    is_dim, is_negative = level < live + 0.8, level < min(live, 0) - 1.2
    has_live = np.bincount(samples, is_dim) > 0.1 * np.bincount(samples)
    for marker, values in enumerate(stains.T):
        if np.isnan(values).mean() > 0.01:  # a gate on it would not judge the files that lack it
            continue
        rows = np.flatnonzero(values > np.sinh(_NOISE))
        steps = ((np.arcsinh(values[rows]) - _NOISE) / _STEP).clip(max=_N_STEPS - 1).astype(int)
        # One day's compensation may be off, and the other days' dim cells must not hide that.
        upper = rows[steps >= np.searchsorted(np.cumsum(np.bincount(steps)), 0.7 * len(steps))]
        totals, dim = (np.bincount(samples[upper], own, len(has_live)) for own in (None, is_dim[upper]))
        is_affected = has_live & (totals >= _FEWEST / 2) & (dim < 0.05 * totals)
        if is_affected.any() and dim.sum() > 0.05 * len(upper):
            rows, steps = (own[is_affected[samples[rows]]] for own in (rows, steps))
        counts, n_dim, n_negative = (
            np.bincount(steps, weights, _N_STEPS) for weights in (None, is_dim[rows], is_negative[rows])
        )
        limits, is_filled = np.full(_N_STEPS, live), counts >= _FEWEST
        for step in np.flatnonzero(is_filled & (n_negative > 0.05 * counts)):
            limits[step] = _mirrored(level[rows[steps == step]], live)
        # Only dying cells may fill the gap between a marker's dim negatives and its dim positives.
        has_dim = np.logical_or.accumulate((is_filled & (n_dim >= 0.05 * counts))[::-1])[::-1]
        if len(raised := np.flatnonzero(is_filled & ~has_dim)):
            parts = [rows[steps == step] for step in raised]
            if slope := _spillover(np.concatenate(parts), values, level, live, bright):
                knots = _NOISE + _STEP * np.arange(max(0, raised[0] - 2), steps.max() + 4, dtype=float)
                yield Region(marker, knots, np.arcsinh(np.sinh(bright + 0.3) + slope * np.sinh(knots)))
                continue
            dead = level[(level > bright) & (values < values[parts[0]].min())]
            limits[raised] = [_above_dimmest(level[part], typical[part], live, dead) for part in parts]
        if len(useful := np.flatnonzero(limits > bright)):
            filled = np.flatnonzero(is_filled)
            before = filled[filled < useful[0]]
            # The sparse steps beside a population are its tails.
            start = max([useful[0] - 2, 0, *(before + 1)])
            filled = filled[filled >= useful[0]]
            knots = _NOISE + _STEP * np.r_[start, filled + 0.5]
            yield Region(marker, knots, limits[np.r_[filled[0], filled]])


def _mirrored(level: np.ndarray, live: float) -> float:
    """Give the upper end of a spread from its lower half, which holds no dead cell."""
    low, middle = np.sinh(np.quantile(level, [0.05, 0.5]).clip(max=live))
    return float(np.arcsinh(middle + _SDS * (middle - low) / 1.645))


def _spillover(rows: np.ndarray, values: np.ndarray, level: np.ndarray, live: float, bright: float) -> float:
    """Give a slope just above the line that some events lie on, if a marker's spillover made it; else 0."""
    extra = np.sinh(level) - np.sinh(live)
    rows = rows[extra[rows] > 0]
    ratios = np.log(extra[rows] / values[rows])
    middle, width = _densest(ratios)
    if not width < 0.5 * _densest(np.log(extra[rows]))[1]:
        return 0.0
    slope = float(np.exp(middle + _SDS * (middle - np.median(ratios[ratios <= middle])) / 0.675))
    # If it were the dye that spilt into the marker, every dead cell would be on the line too.
    is_bright = level > bright
    n_off = np.count_nonzero(is_bright & (extra > 2 * slope * values.clip(min=2)))
    return slope if n_off >= max(_FEWEST, 0.02 * is_bright.sum()) else 0.0


def _densest(values: np.ndarray) -> tuple[float, float]:
    """Give the middle and the width of the shortest range that holds a fifth of the values."""
    ordered, count = np.sort(values), len(values) // 5
    widths = ordered[count:] - ordered[:-count]
    return ordered[widths.argmin() + count // 2], widths.min()


def _above_dimmest(level: np.ndarray, typical: np.ndarray, live: float, dead: np.ndarray) -> float:
    """Give the level that holds the dimmest population of some events, if it is alive.

    It is if it scatters like live cells, or is clearly dimmer than the ``dead`` cells that lack the marker.
    Cells that bind Annexin V, and a kind of cell that has died whole, are neither.
    """
    is_dimmest = level < np.quantile(level, 0.05) + 1.4
    low, middle = np.quantile(level[is_dimmest], [0.16, 0.5])
    limit = middle + _SDS * max(middle - low, 0.1)
    if len(dead) >= _FEWEST and middle < np.median(dead) - 1:
        return min(limit, (middle + np.median(dead)) / 2)
    return limit if np.median(typical[level <= middle]) > INTACT else live

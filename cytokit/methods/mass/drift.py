"""The factors of bead normalisation (Finck et al. 2013, Cytometry A 83:483).

With a given window they are the published ones. Without one, the published window of 201 beads is used, with
two departures. A clear trend is followed to the ends of a run, where a running median stays flat. And where
the drift is far larger than the spread of the beads, so that a running median would lag and wobble, the beads
are fitted by pieces of polynomials.
"""

import numpy as np
from scipy.ndimage import median_filter

_WINDOW = 201
#: A trend is clear at this many standard errors, and a drift is large at this many SDs of the beads.
_CLEAR = 4
_MOST_BLOCKS = 200
_MOST_TERMS = 5
#: What a further piece and a further term must gain, in squared standard errors.
_PIECE_COST, _TERM_COST = 20, 2


def steady_clock(times: np.ndarray | None, n_events: int) -> np.ndarray:
    """Give times that run on where acquisitions were joined. Without a clock, the events' order is one."""
    if times is None or not n_events or not np.isfinite(times).all() or not np.ptp(times):
        return np.arange(n_events, dtype=np.float64)
    times = times.astype(np.float64)
    steps = np.diff(times, prepend=times[0])
    if np.mean(steps < 0) > 0.01:  # shuffled, and the times still hold
        return times
    return times - np.minimum(steps, 0).cumsum()


def smooth_beads(times: np.ndarray, beads: np.ndarray, window: int | None = None) -> np.ndarray:
    """Give what a typical bead shows in each channel at the time of each bead. The times are in order."""
    beads = beads.astype(np.float64)
    levels = beads.sum(axis=1).clip(1)
    logs = np.log(levels / np.median(levels))
    spread = robust_sd(np.diff(logs)) / np.sqrt(2)
    if not window and np.ptp(_running_median(logs, min(_WINDOW, len(logs) // 5))) > _CLEAR * spread > 0:
        spread *= 1 + 3 / np.sqrt(len(logs))  # few beads may understate it
        nearby = _running_median(logs, 7)
        trend = np.exp(_fit_pieces(times, logs.clip(nearby - 3 * spread, nearby + 3 * spread), spread))[
            :, None
        ]
        return trend * np.median(beads / trend, axis=0)
    size = min((window or _WINDOW) // 2, (len(beads) - 1) // 2) * 2 + 1
    smooth = np.column_stack([_running_median(channel, size) for channel in beads.T])
    return smooth if window else smooth * _end_trends(times, levels, size)[:, None]


def bead_factors(
    times: np.ndarray, bead_times: np.ndarray, smooth: np.ndarray, baseline: np.ndarray
) -> np.ndarray:
    """Give each event the slope, through the origin, of the baseline on the smoothed beads at its time."""
    slopes = smooth @ baseline / (smooth**2).sum(axis=1)
    moments, at, ties = np.unique(bead_times, return_inverse=True, return_counts=True)
    return np.interp(times, moments, np.bincount(at, slopes) / ties)


def robust_sd(residuals: np.ndarray) -> np.ndarray:
    """Give the SD of each column of deviations, from their median size."""
    return 1.4826 * np.median(np.abs(residuals), axis=0)


def _running_median(values: np.ndarray, size: int) -> np.ndarray:
    """Repeat the first and the last full window at the ends."""
    half = size // 2
    return np.pad(median_filter(values, 2 * half + 1)[half : len(values) - half], half, "edge")


def _fit_pieces(times: np.ndarray, values: np.ndarray, spread: float) -> np.ndarray:
    """Fit polynomials, which need not meet, with the cuts and degrees that are worth their cost."""
    x = (times - times.mean()) / (np.ptp(times) or 1)
    edges = np.linspace(0, len(x), min(_MOST_BLOCKS, len(x) // 4) + 1).astype(int)
    powers, terms = np.vander(x, 2 * _MOST_TERMS - 1, increasing=True), np.arange(_MOST_TERMS)
    first, last = np.triu_indices(len(edges), 1)

    def within(columns: np.ndarray) -> np.ndarray:
        sums = np.pad(columns.cumsum(axis=0), ((1, 0), (0, 0)))[edges]
        return sums[last] - sums[first]

    normal = within(powers)[:, terms[:, None] + terms] + 1e-10 * len(x) * np.eye(_MOST_TERMS)
    # The square of each entry is what one more term explains of a piece.
    effects = np.linalg.solve(
        np.linalg.cholesky(normal), within(powers[:, terms] * values[:, None])[..., None]
    )
    gains = np.full((len(edges), len(edges), _MOST_TERMS), -np.inf)
    gains[first, last] = np.cumsum((effects[..., 0] / spread) ** 2 - _TERM_COST, axis=1) - _PIECE_COST
    best, starts = np.zeros(len(edges)), np.zeros(len(edges), int)
    for end in range(1, len(edges)):
        starts[end] = np.argmax(totals := best + gains[:, end].max(axis=1))
        best[end] = totals[starts[end]]
    fitted, end = np.empty(len(x)), len(edges) - 1
    while end:
        piece = slice(edges[starts[end]], edges[end])
        own = np.vander(x[piece] - x[piece].mean(), gains[starts[end], end].argmax() + 1)
        fitted[piece], end = own @ np.linalg.lstsq(own, values[piece], rcond=None)[0], starts[end]
    return fitted


def _end_trends(times: np.ndarray, levels: np.ndarray, size: int) -> np.ndarray:
    """Give what the running median is to be multiplied by in the half windows at the two ends."""
    trend, half = np.ones(len(levels)), size // 2
    for end in slice(None), slice(None, None, -1):
        since = times[end] - times[end][half]
        for reach in size, 2 * size, 4 * size:
            if slope := _clear_slope(since[:reach], levels[end][:reach]):
                trend[end][:half] = np.clip(1 + slope * since[:half], 1 / 3, 3)
                break
    return trend


def _clear_slope(times: np.ndarray, levels: np.ndarray) -> float:
    """Fit a line that outliers do not pull, and give its slope over its level at 0; or 0 if it is unsure."""
    if len(times) < 6 or not (spread := np.sum((times - times.mean()) ** 2)):
        return 0
    fitted = np.full(len(times), np.median(levels))
    for _ in range(5):
        limit = 2.5 * robust_sd(levels - fitted)
        pulled = fitted + np.clip(levels - fitted, -limit, limit)
        slope = (times - times.mean()) @ pulled / spread
        fitted = (start := pulled.mean() - slope * times.mean()) + slope * times
    is_clear = abs(slope) > _CLEAR * np.std(pulled - fitted, ddof=2) / np.sqrt(spread)
    return float(slope / start) if is_clear and start > 0 else 0

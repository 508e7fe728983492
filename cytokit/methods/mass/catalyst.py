"""Single-cell debarcoding (Zunder et al. 2015, Nature Protocols 10:316), as CATALYST does it.

Departures: a sample whose yield curve cannot be fitted gets the median of the other cutoffs, where CATALYST
discards it; and a code in which all channels are positive can be read.
"""

import numpy as np

from cytokit._core.parallel import library_threads, map_threads
from cytokit.methods.mass.codes import Assignment, on_scale, read_codes

_GRID = np.linspace(0, 1, 101)
_USUAL_CUTOFF = 0.3
_MAHALANOBIS = 30


def debarcode_catalyst(
    counts: np.ndarray, key: np.ndarray, cutoffs: np.ndarray | None = None, spared: float = 0
) -> Assignment:
    """Assign events x barcode channels to the rows of a key. Cutoffs that are not given are estimated.

    The Mahalanobis distance leaves at least the share ``spared`` of each code's events.
    """
    values, sizes = on_scale(counts, np.float64), key.sum(axis=1)
    if np.ptp(sizes):
        sizes = np.arange(1, max(key.shape[1] - 1, sizes.max()) + 1)
    reading = read_codes(values, key, sizes)
    codes = np.where(reading.lowest_positive < 0, -1, reading.codes)
    order = np.argsort(codes.astype(np.int16), kind="stable")
    unknown, *members = np.split(order, np.searchsorted(codes[order], np.arange(len(key))))
    separation, tops = reading.separation, []
    for code, rows in zip(key, members, strict=True):
        if len(rows):
            tops.append(max(np.quantile(values[rows][:, code], 0.95), 1e-9))
            separation[rows] /= tops[-1]
    separation[unknown] /= np.median(tops or [1])
    if cutoffs is None:
        cutoffs = np.full(len(key), np.nan)
    cutoffs = np.array(
        [
            estimate_cutoff(separation[rows]) if np.isnan(it) else it
            for it, rows in zip(cutoffs, members, strict=True)
        ]
    )
    fitted = np.isfinite(cutoffs)
    cutoffs[~fitted] = np.median(cutoffs[fitted]) if fitted.any() else _USUAL_CUTOFF
    kept = separation >= np.append(cutoffs, np.median(cutoffs))[codes]

    def trim(rows: np.ndarray) -> None:
        rows = rows[kept[rows]]
        if (distances := _distances(values[rows])) is not None:
            kept[rows] = distances <= max(_MAHALANOBIS, np.quantile(distances, spared) if spared else 0)

    with library_threads(1):
        map_threads(trim, members)
    return Assignment(codes, separation, kept, cutoffs)


def estimate_cutoff(separation: np.ndarray) -> float:
    """Blend where a line through the yields has halved with where a log-logistic curve starts to fall."""
    from scipy.optimize import least_squares

    yields = 1 - np.searchsorted(np.sort(separation), _GRID) / max(len(separation), 1)
    if not np.ptp(yields):
        return np.nan
    steps = _GRID[1:]

    def curve(fit: np.ndarray) -> np.ndarray:
        """Take the top, the steepness and the logarithm of the midpoint."""
        return fit[0] / np.append(1, 1 + np.exp((fit[1] * (np.log(steps) - fit[2])).clip(max=500)))

    start = [1, 5, np.log(steps[np.abs(yields[1:] - 0.5).argmin()])]
    fit = least_squares(lambda fit: curve(fit) - yields, start, method="lm")
    falling = np.abs(fit.x[1]) / steps * (1 - curve(fit.x)[1:] / fit.x[0]) > 0.01
    if not falling.any():
        return np.nan
    slope, intercept = np.polyfit(_GRID, yields, 1)
    curve_misfit, line_misfit = np.sum(fit.fun**2), np.sum((intercept + slope * _GRID - yields) ** 2)
    weight = curve_misfit / (curve_misfit + line_misfit)
    return float(weight * -intercept / (2 * slope) + (1 - weight) * steps[falling.argmax()])


def _distances(values: np.ndarray) -> np.ndarray | None:
    if len(values) > values.shape[1]:
        centred = values - values.mean(axis=0)
        covariance = centred.T @ centred / (len(values) - 1)
        if np.linalg.cond(covariance, 1) < 1 / np.finfo(float).eps:
            return np.einsum("ij,ij->i", centred @ np.linalg.inv(covariance), centred)
    return None

"""AutoSpill (Roca et al. 2021): robust slopes between detectors, refined until none is left.

It follows autospill 0.2.0, with these departures. The scatter gate's densities are binned before they are
smoothed. Events off scale are dropped, and at most 10,000 gated events of a control are used. The
biexponential scale is stretched to the instrument's range, where the original's ends at 262,144. A line whose
fit does not converge keeps its last estimate. If the refinement does not converge, its best matrix is given
and the caller is told, where the original stops.
"""

from collections.abc import Sequence

import numpy as np

from cytokit._core.parallel import map_threads
from cytokit.methods.blocks.jit import frozen, summing_kernel
from cytokit.methods.scales.biexponential import Biexponential
from cytokit.methods.spillover.autofluorescence import robust_sd
from cytokit.methods.spillover.controls import Control

_GRID, _FEWEST, _MOST = 100, 51, 10_000
_SCALE = Biexponential(width=-100)


def autospill(controls: Sequence[Control], top: float) -> tuple[np.ndarray, bool]:
    """Fit the matrix of controls in the order of their detectors, and say whether it converged."""
    tubes = [scatter_gate(control).thinned(_MOST).light.astype(np.float64) for control in controls]
    stretch = _SCALE.max_value / top

    def slopes_left(matrix: np.ndarray, is_linear: bool) -> np.ndarray:
        inverse = np.linalg.inv(matrix) * stretch
        rows = map_threads(lambda at: _slopes(tubes[at] @ inverse, at, is_linear), range(len(tubes)))
        return np.array(rows)

    matrix = np.eye(len(tubes)) + slopes_left(np.eye(len(tubes)), True)
    is_linear, step, spreads, best = True, 1.0, [], (np.inf, matrix)
    for _ in range(100):
        errors = slopes_left(matrix, is_linear)
        largest = np.abs(errors).max()
        best = min(best, (largest, matrix), key=lambda tried: tried[0])
        spreads.append(errors.std())
        stalled = len(spreads) > 10 and (spreads[-1] - spreads[-11]) / 10 > -1e-6
        if is_linear and largest < 0.01:
            is_linear, step, spreads, stalled = False, 1.0, [], False
        elif stalled and step == 1:
            step, spreads, stalled = 0.1, [], False
        matrix = matrix + step * errors @ matrix
        matrix /= np.diag(matrix)[:, None].copy()
        if not is_linear and (largest < 1e-4 or stalled):
            return matrix, True
        if stalled or not np.isfinite(matrix).all():
            break
    return best[1], False


def scatter_gate(control: Control) -> Control:
    """Keep the densest population in forward and side scatter that is not debris in the corner."""
    from scipy.spatial import ConvexHull, QhullError

    if control.scatter.shape[1] < 2 or len(control.light) < 2 * _FEWEST:
        return control
    points = control.scatter[:, :2].astype(np.float64)
    low, span = points.min(axis=0), np.ptp(points, axis=0)
    inner = points[(np.abs(points - low - span / 2) < 0.49 * span).all(axis=1)]
    try:
        main = _nearest_to_top(inner, 3, 3, corner=low + 0.05 * span)
        box = inner[(np.abs(inner - np.median(main, axis=0)) <= 3 * robust_sd(main)).all(axis=1)]
        main = _nearest_to_top(box, 2, 2)
        heights, _, places = _density(main, 1)
        own = heights[tuple(places.T)]
        dense = main[own > own.min() + 0.33 * np.ptp(own)]
        edges = ConvexHull(dense).equations
        inside = (points @ edges[:, :2].T + edges[:, 2] <= 1e-9 * span.max()).all(axis=1)
    except (QhullError, ValueError):  # the events lie on a line, or none are left
        return control
    return control.take(inside) if inside.sum() >= _FEWEST else control


def _density(points: np.ndarray, widen: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the heights on a grid, the grid's coordinates, and each point's place on it."""
    from scipy.ndimage import gaussian_filter

    grid = np.linspace(points.min(axis=0), points.max(axis=0), _GRID)
    if not (steps := grid[1] - grid[0]).all():
        raise ValueError("no spread")
    spread = np.minimum(points.std(axis=0), np.ptp(np.quantile(points, [0.25, 0.75], axis=0), axis=0) / 1.34)
    places = np.rint((points - grid[0]) / steps).astype(int)
    counts = np.bincount(places @ [_GRID, 1], minlength=_GRID**2).reshape(_GRID, _GRID).astype(float)
    bandwidths = widen * 1.06 * spread * len(points) ** -0.2
    return gaussian_filter(counts, bandwidths / steps, mode="constant"), grid, places


def _nearest_to_top(
    points: np.ndarray, widen: float, reach: int, corner: np.ndarray | float = -np.inf
) -> np.ndarray:
    from scipy.ndimage import maximum_filter
    from scipy.spatial import KDTree

    heights, grid, _ = _density(points, widen)
    places = np.argwhere((heights == maximum_filter(heights, 2 * reach + 1)) & (heights > 0))
    peaks = np.take_along_axis(grid, places, axis=0)
    top = (heights[tuple(places.T)] * (peaks > corner).any(axis=1)).argmax()
    return points[KDTree(peaks).query(points)[1] == top]


def _slopes(light: np.ndarray, own: int, is_linear: bool) -> np.ndarray:
    """Give the slope of every detector on a control's own, on the linear scale wherever it was fitted."""
    values = light.T if is_linear else _SCALE.forward(light.T)
    ordered, trim = np.sort(values, axis=1), max(1, round(0.01 * len(light)))
    kept = (values > ordered[:, [trim - 1]]) & (values < ordered[:, [-trim]])
    slopes = np.zeros(len(values))
    for other in np.delete(np.arange(len(values)), own):
        both = kept[own] & kept[other]
        x, y = values[own, both], values[other, both]
        if len(x) > 2 and np.ptp(x):
            intercept, slopes[other] = huber_line(frozen(x, np.float64), frozen(y, np.float64))
            if not is_linear:
                ends = np.array([x.min(), x.max()])
                run, rise = np.diff(_SCALE.inverse([ends, intercept + slopes[other] * ends]))[:, 0]
                slopes[other] = rise / run
    return slopes


@summing_kernel
def huber_line(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Fit an intercept and a slope by Huber's M-estimator, as R's ``MASS::rlm`` does."""
    misfits, reach, intercept, slope, shift = np.zeros(len(x)), np.inf, 0.0, 0.0, x.mean()
    for _ in range(101):
        total = sum_x = sum_y = sum_xx = sum_xy = change = size = 0.0
        for at in range(len(x)):
            weight, place = min(1.0, reach / (misfits[at] + 1e-300)), x[at] - shift
            total, sum_x, sum_y = total + weight, sum_x + weight * place, sum_y + weight * y[at]
            sum_xx, sum_xy = sum_xx + weight * place * place, sum_xy + weight * place * y[at]
        before = intercept, slope
        slope = (sum_xy - sum_x * sum_y / total) / (sum_xx - sum_x * sum_x / total)
        intercept = (sum_y - slope * sum_x) / total - slope * shift
        for at in range(len(x)):
            misfits[at] = abs(y[at] - intercept - slope * x[at])
            change += (intercept - before[0] + (slope - before[1]) * x[at]) ** 2
            size += misfits[at] ** 2
        if reach < np.inf and change <= 1e-8 * size:
            break
        reach = 1.345 * np.median(misfits) / 0.6745
        if reach == 0:
            break
    return intercept, slope

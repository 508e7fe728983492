"""OpenCyto's thresholds on one marker's density, with its arguments and defaults."""

from math import factorial, pi, sqrt

import numpy as np

from cytokit._core.errors import InputError, missing
from cytokit.methods.blocks.degate import Cut
from cytokit.methods.blocks.density import density, peaks, quantiles, spline_penalty, valleys

#: The rules of cuts that found nothing to divide.
ONE_PEAK, NO_TAIL = "one peak", "no tail"
#: Peaks below this share of the highest are rounding noise.
_NOISE = 1e-9


def highest_peaks(values: np.ndarray, weights: np.ndarray, adjust: float) -> np.ndarray:
    """Give the peaks of the density, the highest first."""
    grid, heights = density(values, weights, adjust=adjust)
    tops = peaks(heights, _NOISE)
    return grid[tops[np.argsort(-heights[tops], kind="stable")]]


def min_density(
    values: np.ndarray,
    weights: np.ndarray,
    *,
    positive: bool = True,
    gate_range: tuple[float, float] | None = None,
    adjust: float = 2,
    peaks: tuple[float, ...] | float | None = None,
    num_peaks: int | None = None,
) -> Cut:
    """Cut at the deepest valley between the two highest peaks; failing that, at the deepest in range."""
    grid, heights = density(values, weights, adjust=adjust)
    low, high = sorted(gate_range or (values.min(), values.max()))
    tops = highest_peaks(values, weights, adjust)[:num_peaks] if peaks is None else np.atleast_1d(peaks)
    dips = _valleys(heights)
    dips = grid[dips[np.argsort(heights[dips], kind="stable")]]
    dips = dips[(low <= dips) & (dips < high)]
    if len(tops) < 2 or not len(dips):
        return Cut(float(low if positive else high), ONE_PEAK)
    between = dips[(min(tops[:2]) <= dips) & (dips < max(tops[:2]))]
    return Cut(float([*between, *dips][0]), "valley")


def min_density2(
    values: np.ndarray,
    weights: np.ndarray,
    *,
    gate_range: tuple[float, float] | None = None,
    adjust: float = 2,
) -> Cut:
    """Cut at the lowest valley of a spline through the density; failing any, at a shoulder after the peak."""
    grid, heights = density(values, weights, adjust=adjust)
    low, high = gate_range if gate_range and gate_range[0] < gate_range[1] else (-np.inf, np.inf)
    grid, heights = grid[(low < grid) & (grid < high)], heights[(low < grid) & (grid < high)]
    if len(grid) < 8:
        return Cut(float(np.clip(np.median(values), low, high)), ONE_PEAK)
    heights, slopes, bends, jerks = _smoothed(heights)
    if len(dips := _falls(-slopes)):
        return Cut(float(grid[dips[heights[dips].argmin()]]), "valley")
    tops, shoulders, turns = _falls(slopes), _falls(jerks), _falls(-bends)
    after = [shoulders[shoulders > tops[0]], turns[turns > tops[0]]] if len(tops) == 1 else []
    for points in *after, shoulders:
        if len(points):
            return Cut(float(grid[int(np.median(points))]), "shoulder")
    return Cut(float(grid[heights.argmin()]), ONE_PEAK)


def quantile(values: np.ndarray, weights: np.ndarray, *, probs: float = 0.999) -> Cut:
    """Cut at a quantile."""
    if not 0 <= probs <= 1:
        raise InputError(f"probs must be between 0 and 1, not {probs}.")
    return Cut(float(quantiles(values, probs, weights)), "percentile")


def tail(
    values: np.ndarray,
    weights: np.ndarray,
    *,
    tol: float = 0.01,
    auto_tol: bool = False,
    side: str = "right",
    adjust: float = 1,
    num_peaks: int = 1,
    ref_peak: int = 1,
    strict: bool = True,
    bias: float = 0,
) -> Cut:
    """Cut where, past its first steep fall from a peak, the density's slope is within ``tol`` of 0.

    This is ``gate_tail`` by its first derivative, as OpenCyto had it until 2021. Where the slope never gets
    that flat, which is an error there, the cut is at the end of the values.
    """
    if side not in ("left", "right"):
        raise missing("side", side, ["left", "right"])
    tops = np.sort(highest_peaks(values, weights, adjust)[:num_peaks])
    if ref_peak < 1 or (strict and ref_peak > len(tops)):
        raise InputError(f"There is no peak number {ref_peak}, but {len(tops)}. strict=FALSE takes the last.")
    sign = 1 if side == "right" else -1
    values, top = sign * values, sign * tops[:ref_peak][-1]
    width = adjust * _slope_bandwidth(values, weights)
    limits = values.min() - 5 * width, values.max() + 5 * width
    grid, heights = density(values, weights, bandwidth=width, n_points=8192, limits=limits)
    slopes = np.gradient(heights, grid)
    steepest = _falls(-np.diff(slopes)) + 1
    steepest = steepest[grid[steepest] > top][:1]
    is_flat = np.abs(slopes) < (0.01 * np.abs(slopes).max() if auto_tol else tol)
    flat = grid[is_flat & (grid > grid[steepest].max(initial=top))]
    return (
        Cut(float(sign * flat[0] + bias), "tail") if len(flat) else Cut(float(sign * values.max()), NO_TAIL)
    )


def standard_units(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Give the mode and the robust standard deviation, by which ``standardize_flowset`` lines samples up."""
    deviation = quantiles(np.abs(values - quantiles(values, 0.5, weights)), 0.5, weights)
    return float(highest_peaks(values, weights, 1)[0]), 1.4826 * float(deviation) or float(
        values.std()
    ) or 1.0


#: R's number of knots for a number of points runs along this line, in powers of two.
_KNOTS = [50, 200, 800], np.log2([50, 100, 140])


def _valleys(heights: np.ndarray) -> np.ndarray:
    return valleys(heights, peaks(heights, _NOISE))


def _falls(curve: np.ndarray) -> np.ndarray:
    """Find where a curve is about to cross zero downwards."""
    return np.flatnonzero((curve[:-1] > 0) & (curve[1:] < 0))


def _smoothed(heights: np.ndarray) -> list[np.ndarray]:
    """Give a curve and three derivatives, from R's ``smooth.spline`` with cross-validated smoothness."""
    from scipy.interpolate import BSpline
    from scipy.optimize import minimize_scalar

    n, grid = len(heights), np.linspace(0, 1, len(heights))
    n_knots = n if n <= 50 else int(2 ** np.interp(n, *_KNOTS))
    knots = grid[np.arange(n_knots) * (n - 1) // (n_knots - 1)]
    splines = BSpline(np.pad(knots, 3, mode="edge"), np.eye(n_knots + 2), 3)
    basis = splines(grid)
    gram, penalty = basis.T @ basis, spline_penalty(splines, knots)
    ratio = gram.diagonal()[2:-3].sum() / penalty.diagonal()[2:-3].sum()

    def fit(spar: float) -> tuple[np.ndarray, float]:
        solved = np.linalg.solve(
            gram + ratio * 256 ** (3 * spar - 1) * penalty, np.c_[basis.T @ heights, gram]
        )
        misses = np.square(basis @ solved[:, 0] - heights).mean()
        return solved[:, 0], misses / (1 - np.trace(solved[:, 1:]) / n) ** 2

    best = minimize_scalar(lambda spar: fit(spar)[1], bounds=(-1.5, 1.5), options={"xatol": 1e-4}).x
    return [splines(grid, nu=order) @ fit(best)[0] for order in range(4)]


def _slope_bandwidth(values: np.ndarray, weights: np.ndarray) -> float:
    """Choose the bandwidth for a density's slope by the two-stage plug-in rule (Wand and Jones 1995)."""
    from scipy.special import eval_hermitenorm

    n = weights.sum()
    if not (sd := sqrt(np.cov(values, aweights=weights, ddof=0) * n / max(n - 1, 1))):
        return 1.0
    counts, edges = np.histogram(values / sd, 2048, weights=weights)
    pairs, lags = np.correlate(counts, counts, "full"), np.arange(-2047, 2048) * (edges[1] - edges[0])

    def normal(z: np.ndarray | float, order: int) -> np.ndarray:
        return eval_hermitenorm(order, z) * np.exp(-np.square(z) / 2) / sqrt(2 * pi)

    roughness = -factorial(10) / (2**11 * factorial(5) * sqrt(pi))
    for order in 8, 6:
        pilot = (-2 * normal(0, order) / (roughness * n)) ** (1 / (order + 3))
        roughness = pairs @ normal(lags / pilot, order) / (n**2 * pilot ** (order + 1))
    return sd * float(-3 / (4 * sqrt(pi) * roughness * n)) ** (1 / 7)

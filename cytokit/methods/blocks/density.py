"""One-dimensional densities and their landmarks, as R's ``density`` and flowDensity compute them.

Values must be finite. A weight counts its value that many times, so supercells stand for their cells.
Landmarks are positions in a curve's array; ``grid[position]`` puts them on the scale of the values.
"""

from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from cytokit.methods.blocks.jit import bare_kernel, frozen

N_POINTS = 512


def quantiles(values: np.ndarray, q: ArrayLike, weights: np.ndarray | None = None) -> np.ndarray:
    """Take ``np.quantile``'s quantiles in float64, with each value repeated by its weight."""
    if weights is None or (weights == 1).all():
        return sorted_quantiles(np.sort(values), q)
    order = np.argsort(values)
    return sorted_quantiles(values[order], q, np.cumsum(weights[order]))


def sorted_quantiles(ordered: np.ndarray, q: ArrayLike, cumulative: np.ndarray | None = None) -> np.ndarray:
    """Take quantiles along an ascending last axis, given the running total of any weights along it."""
    total = ordered.shape[-1] if cumulative is None else cumulative[-1]
    ranks = np.asarray(q) * max(total - 1, 0)
    sides = np.array([np.floor(ranks), np.ceil(ranks)])
    rows = sides.astype(np.intp) if cumulative is None else np.searchsorted(cumulative, sides, "right")
    below, above = (ordered.take(side, axis=-1, mode="clip").astype(np.float64) for side in rows)
    return below + (above - below) * (ranks % 1)


def silverman(values: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Choose a bandwidth by Silverman's rule of thumb, as R's ``bw.nrd0`` does."""
    ends = quantiles(values, [0, 0.25, 0.75, 1], weights)
    n, sd = len(values) if weights is None else weights.sum(), 0.0
    if n > 1 and ends[3] > ends[0]:
        offsets = np.subtract(values, ends[1], dtype=np.float64)
        weighted = offsets if weights is None else offsets * weights
        sd = np.sqrt((np.einsum("i,i", weighted, offsets) - weighted.sum() ** 2 / n) / (n - 1))
    scale = min(sd, (ends[2] - ends[1]) / 1.34) or sd or abs(ends[0]) or 1
    return float(0.9 * scale * n**-0.2)


def density(
    values: np.ndarray,
    weights: np.ndarray | None = None,
    *,
    bandwidth: float | None = None,
    adjust: float = 1,
    n_points: int = N_POINTS,
    limits: tuple[float, float] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate a Gaussian kernel density in linear time, and return its grid and its heights.

    The grid spans ``limits``, by default the values and three bandwidths more on each side.
    """
    from scipy.fft import irfft, next_fast_len, rfft

    width = adjust * (bandwidth or silverman(values, weights))
    low, high = limits or (float(values.min()) - 3 * width, float(values.max()) + 3 * width)
    n_bins = max(N_POINTS, 1 << (n_points - 1).bit_length())
    bins, step = np.linspace(low - 4 * width, high + 4 * width, n_bins, retstep=True)
    mass, weights = np.zeros(n_bins + 3), np.ones(1) if weights is None else weights
    _share_between_bins(frozen(values, np.float64), frozen(weights, np.float64), bins[0], step, mass)

    # R before 4.4, which made the published results, samples the kernel at this slightly short step.
    kernel_step = step * (2 * n_bins - 2) / (2 * n_bins - 1) / width
    reach = min(n_bins, int(9 / kernel_step) + 1)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) * kernel_step) ** 2) / (width * np.sqrt(2 * np.pi))
    length = next_fast_len(n_bins + 2 * reach, real=True)
    spectrum = rfft(mass[1:-2] / mass.sum(), length) * rfft(kernel, length)
    heights = irfft(spectrum, length)[reach : reach + n_bins]
    grid = np.linspace(low, high, n_points)
    return grid, np.interp(grid, bins, np.maximum(heights, 0))


def smooth(heights: np.ndarray, spar: float = 0.4) -> np.ndarray:
    """Smooth a 512-point curve as R's ``smooth.spline`` does, and set negative heights to 0."""
    basis, to_coefficients = _spline(spar)
    return np.maximum(basis @ (to_coefficients @ heights), 0)


def peaks(heights: np.ndarray, fraction: float = 1 / 25) -> np.ndarray:
    """Find the local maxima above a fraction of the highest point; failing any, that point."""
    inner = heights[1:-1]
    found = np.flatnonzero(
        (inner > heights[:-2]) & (inner > heights[2:]) & (inner > fraction * heights.max())
    )
    return found + 1 if len(found) else np.array([heights.argmax()])


def valleys(heights: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Find the lowest point between each two neighbouring peaks, the first one on a tie."""
    return np.array([left + 1 + heights[left + 1 : right].argmin() for left, right in pairwise(peaks)], int)


def tail_point(heights: np.ndarray, peak: int, alpha: float = 0.1) -> int | None:
    """Find where the curve flattens, right of a peak, to ``alpha`` of its steepest slope there.

    For the left tail, pass the curve reversed. A peak at the curve's very end has no tail.
    """
    last = len(heights) - 1
    if peak > last - 4:
        return None
    step = 2 if peak > last - 8 else 4
    points = np.arange(peak + step, last - step + 1, 4)
    slopes = np.abs(heights[points + step] - heights[points - step])
    flat = np.flatnonzero((slopes < alpha * slopes.max()) & (heights[points] < 0.3 * heights[peak]))
    return int(peak + step * (flat[0] + 1)) if len(flat) else last


@bare_kernel
def _share_between_bins(
    values: np.ndarray, weights: np.ndarray, start: float, step: float, mass: np.ndarray
) -> None:
    """Split each value's weight between its two nearest bins. Outer bins collect what lies outside."""
    for at in range(len(values)):
        position = (values[at] - start) / step + 1
        position = min(position, len(mass) - 2) if position > 0 else 0.0
        left, weight = int(position), weights[min(at, len(weights) - 1)]
        mass[left] += weight * (left + 1 - position)
        mass[left + 1] += weight * (position - left)


def spline_penalty(splines: Callable[..., np.ndarray], knots: np.ndarray) -> np.ndarray:
    """Integrate the products of cubic splines' second derivatives, as R does: with 0.333 for a third."""
    bend = splines(knots, nu=2)
    start, change, lengths = bend[:-1], np.diff(bend, axis=0), np.diff(knots)[:, None]
    return (lengths * start).T @ (start + change / 2) + (lengths * change).T @ (start / 2 + 0.333 * change)


@cache
def _spline(spar: float) -> tuple[np.ndarray, np.ndarray]:
    """Build the B-spline basis on the grid, and the matrix that turns heights into its coefficients."""
    from scipy.interpolate import BSpline

    grid = np.linspace(0, 1, N_POINTS)
    knots = grid[np.arange(119) * (N_POINTS - 1) // 118]
    splines = BSpline(np.pad(knots, 3, mode="edge"), np.eye(len(knots) + 2), 3)
    basis, penalty = splines(grid), spline_penalty(splines, knots)
    gram = basis.T @ basis
    ratio = gram.diagonal()[2:-3].sum() / penalty.diagonal()[2:-3].sum()
    return basis, np.linalg.solve(gram + ratio * 256 ** (3 * spar - 1) * penalty, basis.T)

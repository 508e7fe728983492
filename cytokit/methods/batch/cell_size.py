"""The part of fluorescence that grows with cell size (Hahne et al. 2006, Genome Biol 7:R77)."""

import numpy as np

from cytokit.methods.batch.base import thin

#: Fewer cells than this in the main population give no slope worth having.
MIN_CELLS = 30
_GATE_CELLS, _FIT_CELLS = 500, 20_000
_BIWEIGHT = 4.685
_STARTS, _STEPS = 30, 8
#: The median and the 97.5% point of a 2-D Gaussian's squared distance, and the variance within the latter.
_MEDIAN, _OUTLYING, _VARIANCE_WITHIN = 1.3863, 7.3778, 0.9054


def size_trend(
    values: np.ndarray, scatter: np.ndarray, weights: np.ndarray, radius: float, rng: np.random.Generator
) -> tuple[np.ndarray | None, float]:
    """Give each marker's slope on the first scatter channel in the main population, and its median size.

    The slopes are ``None`` if that population is too small, or all of one size.
    """
    rows = thin(np.arange(len(values)), weights, _FIT_CELLS, rng)
    if len(np.unique(rows)) >= MIN_CELLS:
        main = rows[_in_main_population(scatter[rows], radius, rng)]
        sizes = scatter[main, 0].astype(np.float64)
        if len(main) >= MIN_CELLS and np.ptp(sizes) > 0:
            return _robust_slopes(sizes - np.median(sizes), values[main]), float(np.median(sizes))
    return None, float(np.median(scatter[rows, 0]))


def _in_main_population(scatter: np.ndarray, radius: float, rng: np.random.Generator) -> np.ndarray:
    """Mark the cells within a Mahalanobis radius of the densest half.

    That is the reweighted minimum covariance determinant (Rousseeuw & Van Driessen 1999), all starts at once.
    """
    standard = (scatter - scatter.mean(axis=0, dtype=float)) / np.maximum(scatter.std(axis=0), 1e-30)
    cells = standard[rng.permutation(len(standard))[:_GATE_CELLS]]
    distances, count = rng.random((_STARTS, len(cells))), 3
    for _ in range(_STEPS):
        kept = distances <= np.sort(distances)[:, count - 1, None]
        distances, determinants = _mahalanobis(cells, cells, kept)
        count = (len(cells) + 4) // 2
    best = distances[determinants.argmin()]
    kept = best <= np.median(best) * _OUTLYING / _MEDIAN
    return _mahalanobis(standard, cells, kept[None])[0][0] * _VARIANCE_WITHIN <= radius**2


def _mahalanobis(points: np.ndarray, cells: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the squared distances of 2-D points from each subset of cells, and the subsets' determinants."""
    shares, (x, y) = kept / kept.sum(axis=1, keepdims=True), cells.T
    mean_x, mean_y, xx, xy, yy = (np.array([x, y, x * x, x * y, y * y]) @ shares.T)[..., None]
    # A channel that is piled up at its limit has no variance of its own.
    xx, xy, yy = xx - mean_x**2 + 1e-9, xy - mean_x * mean_y, yy - mean_y**2 + 1e-9
    x, y, determinants = points[:, 0] - mean_x, points[:, 1] - mean_y, xx * yy - xy**2
    return (x * (yy * x - 2 * xy * y) + xx * y * y) / determinants, determinants


def _robust_slopes(sizes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Regress each marker on size with Tukey's biweight, so that stained cells do not drive the slope."""
    unit, middle = sizes.std(), [(len(sizes) - 1) // 2, len(sizes) // 2]
    powers = np.vander(sizes / unit, 3, increasing=True).astype(np.float32)
    residuals, slopes = np.array(values.T, np.float32, order="C"), np.zeros(values.shape[1])
    residuals -= np.sort(residuals)[:, middle].mean(axis=1, keepdims=True)
    for _ in range(30):
        misses = np.abs(residuals)
        scale = np.maximum(np.sort(misses)[:, middle].mean(axis=1) / 0.6745, 1e-12)
        weights = (1 - np.minimum(misses / (_BIWEIGHT * scale[:, None]), 1) ** 2) ** 2
        (total, x, xx), (y, xy) = (weights @ powers).T, ((weights * residuals) @ powers[:, :2]).T
        step = (total * xy - x * y) / np.maximum(total * xx - x**2, 1e-6 * total**2)
        residuals -= np.column_stack([(y - step * x) / total, step]) @ powers[:, :2].T
        slopes += step
        if (np.abs(step) <= 1e-4 * scale).all():
            break
    return slopes / unit

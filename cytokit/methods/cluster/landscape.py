"""The peaks of a t-SNE map's density, at the bandwidth where their number levels off."""

import numpy as np

_PIXELS = 400
_EDGE = 5


def plateau_peaks(positions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Try 20 bandwidths, and give the peaks of the first that the next loses no more than one of.

    If none is that steady, the steadiest is taken. The grid and thresholds are those of cytofkit's DensVM.
    """
    low, span = positions.min(axis=0) - 5.0, np.ptp(positions, axis=0).astype(float)
    pixel = (span + 10) / _PIXELS
    counts = _binned((positions - low) / pixel - 0.5, weights)
    found: list[np.ndarray] = []
    for bandwidth in np.linspace(0.01, 0.1, 20) * (span.min() or 1):
        found.append(_peaks(counts, bandwidth / pixel))
        if len(found) > 1 and len(found[-2]) - len(found[-1]) <= 1:
            break
    peaks = found[np.diff([len(peaks) for peaks in found]).argmax()]
    return low + (peaks + 0.5) * pixel if len(peaks) else positions.mean(axis=0, keepdims=True)


def _binned(places: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Share each weight among the four pixels around its place."""
    places = places.clip(0, _PIXELS - 1.001)
    corner, counts = places.astype(int), np.zeros((_PIXELS, _PIXELS))
    for offset in np.ndindex(2, 2):
        np.add.at(
            counts, tuple((corner + offset).T), weights * (1 - abs(places - corner - offset)).prod(axis=1)
        )
    return counts


def _peaks(counts: np.ndarray, widths: np.ndarray) -> np.ndarray:
    from scipy.linalg import toeplitz
    from scipy.ndimage import maximum_filter

    down, across = (toeplitz(np.exp(-np.minimum((np.arange(_PIXELS) / w) ** 2 / 2, 50))) for w in widths)
    density = down @ counts @ across
    floor = max(5e-8 * density.sum(), density.max(axis=0).min(), density.max(axis=1).min())
    is_peak = (density > floor) & (density == maximum_filter(density, 3))
    return np.argwhere(is_peak[_EDGE : -_EDGE - 1, _EDGE : -_EDGE - 1]) + _EDGE

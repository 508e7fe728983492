"""Quantiles and density curves of all the markers of one group of cells at once. NaN is skipped."""

import numpy as np

from cytokit.methods.blocks.density import quantiles, sorted_quantiles

CURVE_POINTS = 128
#: In steps of the curve. The bounds keep mass cytometry's zeros from a spike, and a few cells from a plain.
_NARROWEST, _WIDEST = 2, 8
_MARGIN, _BINS_PER_STEP = 4 * _WIDEST, 4


def channel_quantiles(channels: np.ndarray, levels: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Give markers x levels from markers x cells, which may be sorted in place."""
    if channels.size and (weights is None or (weights == 1).all()) and not np.isnan(channels).any():
        channels.sort()
        return sorted_quantiles(channels, levels)
    table = np.full((len(channels), len(levels)), np.nan)
    for at, channel in enumerate(channels):
        if (known := ~np.isnan(channel)).any():
            table[at] = quantiles(channel[known], levels, None if weights is None else weights[known])
    return table


def channel_densities(channels: np.ndarray, grids: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Give Gaussian kernel densities on each marker's even grid, with bounded Silverman bandwidths."""
    from scipy.fft import irfft, rfft

    n_points, steps = CURVE_POINTS + 2 * _MARGIN, grids[:, 1:2] - grids[:, :1]
    counts = _histograms(channels, grids[:, :1] - _MARGIN * steps, steps, n_points * _BINS_PER_STEP, weights)
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = counts / (totals := counts.sum(axis=1, keepdims=True))
        widths = (0.9 * _spreads(shares) * totals**-0.2).clip(_NARROWEST, _WIDEST)
    # So smooth a curve has only the low frequencies, and those give it on the coarser grid.
    frequencies = np.arange(n_points // 2 + 1) / n_points
    spectrum = rfft(shares[:, 1:-1])[:, : len(frequencies)] * np.exp(-2 * (np.pi * frequencies * widths) ** 2)
    return np.maximum(irfft(spectrum, n_points)[:, _MARGIN:-_MARGIN], 0) / steps


def _histograms(
    channels: np.ndarray, starts: np.ndarray, steps: np.ndarray, n_bins: int, weights: np.ndarray
) -> np.ndarray:
    """Count each value in its nearest bin. A bin more at each end takes what lies outside."""
    places = (channels - starts.astype(np.float32)) * (_BINS_PER_STEP / steps).astype(np.float32)
    places += 1.5
    np.fmin(places.clip(0, n_bins + 1, out=places), n_bins + 2, out=places)  # NaN goes beyond the last
    own = None if (weights == 1).all() else weights
    return np.array([np.bincount(row, own, n_bins + 3)[:-1] for row in places.astype(np.int16)])


def _spreads(shares: np.ndarray) -> np.ndarray:
    """Take the smaller of the SD and its estimate from the quartiles, in steps of the curve."""
    places, running = np.arange(shares.shape[1]) / _BINS_PER_STEP, shares.cumsum(axis=1)
    sd = np.sqrt(np.maximum(shares @ places**2 - (shares @ places) ** 2, 0))
    robust = ((running >= 0.25) & (running < 0.75)).sum(axis=1) / _BINS_PER_STEP / 1.34
    return np.where(robust > 0, np.minimum(sd, robust), sd)[:, None]

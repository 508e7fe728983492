"""Measures of a panel, on single stains that were compensated or unmixed."""

import numpy as np

from cytokit.methods.spillover.autofluorescence import robust_sd


def stain_index(positive: np.ndarray, negative: np.ndarray) -> np.ndarray:
    """Give each channel's shift of the positive events, in twice the negative ones' robust SD."""
    spread = robust_sd(negative)
    return (np.median(positive, axis=0) - np.median(negative, axis=0)) / np.where(
        spread > 0, 2 * spread, np.nan
    )


def spreading(positive: np.ndarray, negative: np.ndarray, own: int) -> np.ndarray:
    """Give the spread that a dye adds to each other channel, per root of its signal (Nguyen et al. 2013)."""
    (middle, high), (low_middle, low_high) = (
        np.quantile(it, [0.5, 0.84], axis=0) for it in (positive, negative)
    )
    added = ((high - middle) ** 2 - (low_high - low_middle) ** 2).clip(0)
    signal = middle[own] - low_middle[own]
    return np.where(np.arange(len(added)) == own, np.nan, np.sqrt(added / (signal if signal > 0 else np.nan)))

"""The typical cell of each group."""

import numpy as np

from cytokit.methods.blocks.density import sorted_quantiles
from cytokit.methods.blocks.groups import group_quantiles
from cytokit.methods.blocks.sampling import spaced_cells


def profiles(values: np.ndarray, groups: np.ndarray, weights: np.ndarray, *, scaled: bool) -> np.ndarray:
    """Take each group's medians. If ``scaled``, 0 is a marker's background and 1 its brightest cells."""
    medians = group_quantiles(values, groups, int(groups.max()) + 1, 0.5, weights)
    if not scaled:
        return medians
    columns = np.ascontiguousarray(values.take(spaced_cells(weights, 100_000), axis=0).T)
    low, high = sorted_quantiles(np.sort(columns), [0.05, 0.99]).T
    # A rare population may lie beyond those quantiles.
    low, high = np.minimum(low, medians.min(axis=0)), np.maximum(high, medians.max(axis=0))
    # Without a floor, the noise of a marker that no cell has would be stretched to look like signal.
    spans = np.maximum(high - low, 0.5 * np.median(high - low))
    return np.divide(medians - low, spans, out=np.zeros_like(medians), where=spans > 0)

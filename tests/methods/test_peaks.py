import numpy as np
from scipy.signal import find_peaks

from cytokit.methods.blocks.peaks import prominent_peaks


def test_peaks_and_prominences_are_scipys():
    rng = np.random.default_rng(0)
    for size in rng.integers(1, 40, 300):
        heights = rng.integers(rng.integers(1, 8), size=size).astype(float)
        expected, about = find_peaks(heights, prominence=0)
        peaks, rises = prominent_peaks(heights)
        assert peaks.tolist() == expected.tolist() and rises.tolist() == about["prominences"].tolist()

"""The peaks of a curve, as ``scipy.signal.find_peaks`` gives them: importing that takes half a second."""

import numpy as np


def prominent_peaks(heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the inner peaks, each in the middle of its plateau, and how far each rises above its valleys."""
    steps = np.flatnonzero(changes := np.diff(heights))
    tops = np.flatnonzero((changes[steps[:-1]] > 0) & (changes[steps[1:]] < 0))
    peaks = (steps[tops] + 1 + steps[tops + 1]) // 2
    floors = np.full(len(peaks), -np.inf)
    for side in np.less_equal, np.greater_equal:
        is_there = side(np.arange(len(heights)), peaks[:, None])
        order = slice(None, None, -1 if side is np.less_equal else 1)
        is_past = np.logical_or.accumulate((is_there & (heights > heights[peaks, None]))[:, order], axis=1)
        floors = np.maximum(floors, np.where(is_there & ~is_past[:, order], heights, np.inf).min(axis=1))
    return peaks, heights[peaks] - floors

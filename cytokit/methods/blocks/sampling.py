"""Random rows of weighted data."""

import numpy as np


def draw_cells(weights: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Draw rows with replacement and in random order, as if drawing from the cells that they stand for."""
    if weights.min() == weights.max():
        return rng.integers(len(weights), size=size)
    return rng.permutation(np.repeat(np.arange(len(weights)), rng.multinomial(size, weights / weights.sum())))


def spaced_cells(weights: np.ndarray, size: int, rng: np.random.Generator | int = 0) -> np.ndarray:
    """Draw a row from each of ``size`` stretches of equal weight; of fewer cells, all."""
    running = weights.cumsum()
    size = min(size, max(len(weights), round(running[-1])))
    places = (np.arange(size) + np.random.default_rng(rng).random(size)) * (running[-1] / size)
    return np.searchsorted(running[:-1], places, "right")


def subsample(weights: np.ndarray, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Choose at most ``size`` distinct rows, heavy ones more often, and weights that undo that preference.

    This is priority sampling (Duffield, Lund & Thorup 2007). The new weights keep the old mean, so that
    single cells still weigh 1.
    """
    if len(weights) <= size:
        return np.arange(len(weights)), weights
    # A stream of its own: cells that were simulated from the same seed would be chosen by their population.
    rows, threshold = by_priority(weights, size, rng.spawn(1)[0])
    if weights.min() == weights.max():
        return rows, weights[rows]
    kept = np.maximum(weights[rows], threshold)
    return rows, kept * (weights.mean() / kept.mean())


def by_priority(weights: np.ndarray, size: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Choose ``size`` of more rows, and give the weight from which a row was sure to be chosen."""
    threshold = 0.0
    rows, priority, step = np.zeros(0, np.intp), np.zeros(0), max(2 * size, 2**17)
    for start in range(0, len(weights), step):  # only the leaders so far are kept
        part = weights[start : start + step]
        own = part / (1 - rng.random(len(part)))
        ahead = np.flatnonzero(own >= threshold)
        rows, priority = np.append(rows, ahead + start), np.append(priority, own[ahead])
        threshold = np.partition(priority, -size - 1)[-size - 1]
        rows, priority = rows[priority >= threshold], priority[priority >= threshold]
    return rows[priority > threshold], threshold

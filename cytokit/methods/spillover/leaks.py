"""Giving back what denoising takes from a population by mistake.

In one cell, a faint dye cannot be told from noise, so denoising lets it shift the dyes that are like it. Over
many cells it can, because noise averages to zero. Whatever denoising removes *on average*, from a sample or
from the cells that carry some bright dyes, was therefore signal.
"""

from collections.abc import Callable

import numpy as np

#: A dye marks a population from this many standard deviations of its negative cells, and fully at twice that.
_BRIGHT = 5.0
#: So many of the dyes that best divide the cells also mark populations in pairs.
_PAIRED = 8
#: An average counts once it is this many standard errors from zero.
_SURE = 3.5
_SWEEPS = 25


def fit_leaks(
    denoised: np.ndarray, removed: np.ndarray, spreads: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Learn from one sample's cells x dyes what to add to its denoised values."""
    brightness = _brightness(denoised, spreads)
    marking = np.flatnonzero(brightness.sum(axis=0) > 5)
    best = marking[np.argsort(-brightness[:, marking].var(axis=0), kind="stable")[:_PAIRED]]
    first, second = (best[side] for side in np.triu_indices(len(best), 1))

    def populations(amounts: np.ndarray) -> np.ndarray:
        marks = _brightness(amounts, spreads)
        everyone = np.ones((len(marks), 1), np.float32)
        return np.hstack([everyone, marks[:, marking], marks[:, first] * marks[:, second]])

    averages = _sure_averages(populations(denoised), removed).astype(np.float32)
    return lambda amounts: populations(amounts) @ averages


def _brightness(amounts: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Rise evenly from 0 to 1, so that no gap opens in a dye's values."""
    return np.clip(amounts / (_BRIGHT * spreads).astype(np.float32) - 1, 0, 1)


def _sure_averages(populations: np.ndarray, removed: np.ndarray) -> np.ndarray:
    """Regress on the populations, one at a time, and let each effect fade out as it nears its own noise."""
    populations, removed = populations.astype(np.float64), removed.astype(np.float64)
    gram, left, noise = populations.T @ populations, populations.T @ removed, removed.var(axis=0)
    effects = np.zeros_like(left)
    for at in np.tile(np.flatnonzero(gram.diagonal() > 5), _SWEEPS):
        size = gram[at, at]
        effect = effects[at] + left[at] / size
        effect *= np.clip(1 - (_SURE**2 * noise / size / np.maximum(effect**2, 1e-30)) ** 2, 0, 1)
        left -= np.outer(gram[at], effect - effects[at])
        effects[at] = effect
    return effects

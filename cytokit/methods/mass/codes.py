"""Reading the pattern of positive barcode channels off each event."""

from typing import NamedTuple

import numpy as np

from cytokit._core.parallel import map_chunks
from cytokit.methods.blocks.jit import frozen, kernel

#: A pattern is the bits of one integer.
MOST_CHANNELS = 62


class Reading(NamedTuple):
    """What each event's barcode channels show."""

    #: The key's row, or -1 if the pattern is not in it.
    codes: np.ndarray
    lowest_positive: np.ndarray
    highest_negative: np.ndarray

    @property
    def separation(self) -> np.ndarray:
        """The gap between the positive and the negative channels."""
        return self.lowest_positive - self.highest_negative


class Assignment(NamedTuple):
    """The result of debarcoding one acquisition."""

    #: The key's row that each event fits best, or -1, whether or not it is ``kept``.
    codes: np.ndarray
    separation: np.ndarray
    #: The events that pass. Those without a code fit a pattern that the key does not use.
    kept: np.ndarray
    #: The least separation for each row of the key; NaN if the method has none.
    cutoffs: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        """The key's row of each event; -1 where it is unassigned."""
        return np.where(self.kept, self.codes, -1)


def on_scale(counts: np.ndarray, dtype: type = np.float32) -> np.ndarray:
    """Give the arcsinh of counts, with mass cytometry's cofactor."""
    return np.arcsinh(np.asarray(counts, dtype) / 5)


def read_codes(values: np.ndarray, key: np.ndarray, sizes: np.ndarray) -> Reading:
    """Split each event's sorted values at the widest gap that leaves one of ``sizes`` positives."""
    values, sizes = frozen(values, np.float64), frozen(np.unique(sizes), np.int64)
    patterns, sides = np.empty(len(values), np.int64), np.empty((2, len(values)))
    map_chunks(
        lambda rows: _split(values[rows], sizes, patterns[rows], sides[0, rows], sides[1, rows]), len(values)
    )
    known = key.astype(np.int64) @ (1 << np.arange(key.shape[1], dtype=np.int64))
    order = np.argsort(known)
    nearest = order[np.searchsorted(known[order], patterns).clip(max=len(key) - 1)]
    return Reading(np.where(known[nearest] == patterns, nearest, -1), *sides)


@kernel
def _split(
    values: np.ndarray, sizes: np.ndarray, patterns: np.ndarray, lowest: np.ndarray, highest: np.ndarray
) -> None:
    n_channels, depth = values.shape[1], sizes[-1] + 1
    top = np.empty(depth)
    for event in range(len(values)):
        top[:] = -np.inf
        total = 0.0
        for channel in range(n_channels):
            value = values[event, channel]
            total += value
            for place in range(depth):  # an insertion sort without branches
                top[place], value = max(top[place], value), min(top[place], value)
        if depth > n_channels:
            top[n_channels] = 0  # a code of all channels stands against no signal
        size = sizes[0]
        for other in sizes:
            if top[other - 1] - top[other] > top[size - 1] - top[size]:
                size = other
        pattern = np.int64(0)
        for channel in range(n_channels):
            pattern |= np.int64(values[event, channel] >= top[size - 1]) << channel
        if np.isfinite(total):
            patterns[event], lowest[event], highest[event] = pattern, top[size - 1], top[size]
        else:
            patterns[event], lowest[event], highest[event] = 0, 0, 0

"""The event filters, and the two of them that need nothing learnt: missing values, and piles at a limit."""

import numpy as np

from cytokit._core.parallel import map_chunks

#: The filters in the order in which they run, and the largest share of a whole study that each removes
#: unasked. Past it, the rule has more likely met a population than a fault.
FILTERS = {
    "missing": 1.0,
    "margin": 1.0,
    "bead": 1.0,
    "low_dna": 0.9,
    "debris": 0.95,
    "doublet": 0.4,
    "gaussian": 0.5,
    "dead": 0.9,
}
ADJUSTABLE = ("bead", "low_dna", "debris", "doublet", "gaussian", "dead")


def missing_values(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Mark events with NaN or infinity, except in a channel that the file hardly has."""
    if all(map_chunks(lambda rows: np.isfinite(values[rows]).all(), len(values))):
        return np.zeros(len(values), bool)
    bad = ~np.isfinite(values)[:, columns]
    return bad[:, bad.mean(axis=0) < 0.5].any(axis=1)


def piles_at_top(values: np.ndarray, columns: np.ndarray) -> dict[int, np.ndarray]:
    """Find, by column, the events that pile up at a detector's limit.

    The limit is read from the data, because software that rewrites a file often leaves ``$PnR`` wrong.
    """
    tops = np.fmax.reduce(map_chunks(lambda rows: np.fmax.reduce(values[rows]), len(values)))
    hits = map_chunks(lambda rows: np.flatnonzero(values[rows] == tops) % len(tops), len(values))
    counts = np.bincount(np.concatenate(hits), minlength=len(tops))
    piles = {}
    for column in columns[(counts[columns] >= 3) & (counts[columns] < len(values))]:
        channel = np.ascontiguousarray(values[:, column])
        at_top = channel == tops[column]
        # Coarse integers tie at every value, not just the last.
        if counts[column] > 2 * np.count_nonzero(channel == np.fmax.reduce(channel[~at_top])):
            piles[int(column)] = at_top
    return piles

"""Spillover from beads that each carry one metal (Chevrier et al. 2018, Cell Systems 6:612).

Departures from CATALYST: the stained channels are found from the events; backgrounds are taken from at most
50,000 beads; and a third of each metal's beads are kept whatever their Mahalanobis distance, whose limit of
30 hardly any bead meets in a pool of 50 metals.
"""

import numpy as np

from cytokit._core.parallel import map_threads
from cytokit.methods.mass.catalyst import debarcode_catalyst
from cytokit.methods.mass.codes import read_codes

FEWEST_BEADS = 10
_BACKGROUND_BEADS = 50_000
#: A bead of one metal has this many counts of it, and this many times more than of any other.
_BRIGHT, _PURE = 50, 5


def single_metals(counts: np.ndarray) -> np.ndarray:
    """Give the channel of each event that carries just one metal, and -1 for the other events."""
    reading = read_codes(counts, np.eye(counts.shape[1], dtype=bool), np.array([1]))
    is_single = reading.lowest_positive > np.maximum(_BRIGHT, _PURE * reading.highest_negative)
    return np.where(is_single, reading.codes, -1)


def stained_channels(metals: np.ndarray) -> np.ndarray:
    """Find the channels that have a population of their own among `single_metals`."""
    sizes = np.bincount(metals[metals >= 0], minlength=1)
    usual = np.median(sizes[sizes >= FEWEST_BEADS]) if sizes.max() >= FEWEST_BEADS else 0
    return np.flatnonzero(sizes >= max(FEWEST_BEADS, usual / 20))


def sort_beads(counts: np.ndarray, stained: np.ndarray) -> np.ndarray:
    """Give each bead's channel, or -1, by debarcoding with one code for each stained channel."""
    labels = debarcode_catalyst(
        counts.take(stained, axis=1), np.eye(len(stained), dtype=bool), spared=1 / 3
    ).labels
    return np.append(stained, -1)[labels]


def bead_spillover(
    counts: np.ndarray, beads: np.ndarray, stained: np.ndarray, reach: np.ndarray
) -> np.ndarray:
    """Give stained x all channels: the median ratio, over a metal's beads, of signals less background.

    ``beads`` is from `sort_beads`, and ``reach[i, j]`` says whether channel ``i`` can spill into ``j``.
    """
    assigned = np.flatnonzero(beads >= 0)
    some = assigned[:: -(-len(assigned) // _BACKGROUND_BEADS)]
    # Sorted once, each channel gives the trimmed mean of any set of populations in one pass.
    order = np.argsort(counts[some].T, axis=1)
    ranked, owners = np.take_along_axis(counts[some].T, order, axis=1), beads[some][order]
    touched = reach | np.eye(len(reach), dtype=bool)

    def signal(own: np.ndarray, channel: int, source: int) -> np.ndarray:
        negatives = ranked[channel][~(touched[source] | touched[channel])[owners[channel]]]
        cut = len(negatives) // 10
        background = negatives[cut : len(negatives) - cut].mean(dtype=np.float64) if len(negatives) else 0
        return np.maximum(own[:, channel].astype(np.float64) - background, 0)

    def row(source: int) -> np.ndarray:
        own, spill = counts[beads == source], np.eye(len(reach))[source]
        emitted = signal(own, source, source)
        for channel in np.flatnonzero(reach[source]).tolist():
            received = signal(own, channel, source)
            spill[channel] = np.median(np.divide(received, emitted, np.zeros(len(own)), where=emitted > 0))
        return np.where(spill < 1e-5, 0, spill)

    return np.array(map_threads(row, stained))

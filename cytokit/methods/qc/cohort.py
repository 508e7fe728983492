"""Checks across samples, after flowQ (Le Meur et al. 2007).

Medians and MADs stand in for flowQ's means and SDs, by which nothing can fail among five samples or fewer.
"""

import numpy as np
import pandas as pd

#: The quantiles that stand for a marker's distribution in a sample.
LEVELS = np.array([0.02, *np.arange(1, 20) / 20, 0.98])
#: With fewer samples than this, none can be called the odd one out.
FEWEST_SAMPLES = 4

_MAD_TO_SD = 1.4826
#: However alike the other samples are, a difference of this share of a marker's range scores at most 1.
_NEGLIGIBLE = 0.02


def peer_groups(groups: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Pair the rows of each group with the rows to compare them with: their own, or all if those are few."""
    members = {group: np.flatnonzero(groups == group) for group in np.unique(groups)}
    return [
        (rows, rows if group >= 0 and len(rows) >= FEWEST_SAMPLES else np.arange(len(groups)))
        for group, rows in members.items()
    ]


def shifts(quantiles: np.ndarray, n_cells: np.ndarray, peers: np.ndarray) -> np.ndarray:
    """Score samples x markers x levels of quantiles against the peers'. A dimmer marker scores below 0.

    A score is the mean robust z-score of the quantiles. Those in a valley between two populations vary a lot
    from donor to donor, and so count for little beside a shift of the populations themselves.
    """
    typical = median(peers)
    ranges = typical[:, -1] - typical[:, 0]
    ranges = np.fmax(ranges, median(ranges[:, None]) / 2)  # an unstained marker has next to no range
    counting = np.gradient(typical, LEVELS, axis=1) ** 2 * LEVELS * (1 - LEVELS)
    variance = (_MAD_TO_SD * median(np.abs(peers - typical))) ** 2 + (_NEGLIGIBLE * ranges[:, None]) ** 2
    errors = np.sqrt(variance + counting / np.maximum(n_cells, 1)[:, None, None])
    z = (quantiles - typical) / np.maximum(errors, 1e-12)
    enough = np.count_nonzero(~np.isnan(peers[..., 0]), axis=0) >= FEWEST_SAMPLES
    return np.where(enough, np.copysign(np.abs(z).mean(axis=2), z.mean(axis=2)), np.nan)


def typical(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Give each sample the median of those that it is compared with."""
    medians = np.empty(len(values))
    for rows, peers in peer_groups(groups):
        medians[rows] = median(values[peers, None])
    return medians


def far_above(values: np.ndarray, groups: np.ndarray, threshold: float, margin: float) -> np.ndarray:
    """Flag values that exceed their peers' median by ``threshold`` robust SDs and by ``margin``."""
    flagged = np.zeros(len(values), bool)
    for rows, peers in peer_groups(groups):
        if len(peers) >= FEWEST_SAMPLES:
            usual = median(values[peers, None])
            sd = _MAD_TO_SD * median(np.abs(values[peers, None] - usual))
            flagged[rows] = values[rows] > usual + np.maximum(threshold * sd, margin)
    return flagged


def median(values: np.ndarray) -> np.ndarray:
    """Take the median over the first axis, skipping NaN without numpy's warning for a slice of only NaN."""
    return pd.DataFrame(values.reshape(len(values), -1)).median().to_numpy().reshape(values.shape[1:])

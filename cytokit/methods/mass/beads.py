"""Finding normalisation beads without a hand gate, and their baseline."""

from collections.abc import Sequence

import numpy as np

from cytokit.methods.mass.drift import robust_sd

#: The masses of each kind of bead. The first is one that antibodies seldom carry.
BEAD_MASSES = {
    "eq4": (140, 151, 153, 165, 175),
    "eq6": (140, 89, 115, 159, 175, 209),
    "beta": (139, 141, 159, 169, 175),
}
_STAINED = 10
_SKETCH = 2001


def find_beads(
    counts: np.ndarray, bead: Sequence[int], dna: Sequence[int], ions: Sequence[int]
) -> np.ndarray:
    """Find the rows of the beads that are on no cell, given the columns of beads, DNA and all masses.

    No rule rests on how bright the beads are, which is what drifts. A bead shows in every bead channel, has
    most of its ions there, has as little DNA as any such event, and has the same mix of metals as the others.
    """
    rows = np.flatnonzero(counts[:, bead[0]] > 2)
    for column in bead[1:]:
        rows = rows[counts[rows, column] > 2]
    events = counts[rows]
    own, stain = events[:, bead].sum(axis=1), events[:, dna].max(axis=1, initial=0)
    is_bead = np.isfinite(own) & (own > 0.5 * events[:, ions].sum(axis=1))
    if not is_bead.any():
        return rows[is_bead]
    # Beads take up a little intercalator. Cells that are barcoded in the beads' masses have far more.
    least = np.quantile(stain[is_bead], 0.25)
    nuclei = np.nanquantile(counts[:: -(-len(counts) // 5000), dna].max(axis=1, initial=0), 0.9)
    if least > max(_STAINED, nuclei / 10):
        return rows[:0]
    rows = rows[is_bead & (np.arcsinh(stain / 5) < np.arcsinh(least / 5) + 2)]
    mix = np.log(counts[rows][:, bead])
    mix -= mix.mean(axis=1, keepdims=True)
    usual = np.median(mix, axis=0)
    spread = robust_sd(mix - usual)
    if spread.mean() > 0.4 or np.ptp(usual) > np.log(50):  # cells, or another kind of bead
        return rows[:0]
    return rows[(np.abs(mix - usual) < np.maximum(10 * spread, 0.5)).all(axis=1)]


def with_beads(
    counts: np.ndarray, bead: Sequence[int], singles: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    """Mark the single beads and every other event that holds a bead, such as a cell with one stuck to it."""
    marked = np.zeros(len(counts), bool)
    if len(singles):
        levels = np.log(counts[singles][:, bead].clip(1) * factors[singles, None])
        usual = np.median(levels, axis=0)
        lowest = np.exp(usual - np.clip(6 * robust_sd(levels - usual), 1, 1.5))
        rows = np.flatnonzero(counts[:, bead[0]] * factors > lowest[0])
        marked[rows] = (counts[rows][:, bead] * factors[rows, None] > lowest).all(axis=1)
        marked[singles] = True
    return marked


def sketch(beads: np.ndarray) -> np.ndarray:
    """Stand for a file's beads by evenly spaced values of each channel, so that many files take no room."""
    ranks = (np.arange(size := min(len(beads), _SKETCH)) + 0.5) * len(beads) / size
    return np.sort(beads, axis=0)[ranks.astype(int)]


def pooled_median(sketches: Sequence[np.ndarray], n_beads: Sequence[int]) -> np.ndarray:
    """Give each channel's median over the beads of all files."""
    weights = np.concatenate(
        [np.full(len(part), n / len(part)) for part, n in zip(sketches, n_beads, strict=True)]
    )
    medians = []
    for values in np.concatenate(sketches).T:
        totals = weights[order := np.argsort(values)].cumsum()
        medians.append(np.interp(totals[-1] / 2, totals - weights[order] / 2, values[order]))
    return np.array(medians)

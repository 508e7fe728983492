"""The cuts of mass cytometry: beads, events without DNA, fused ion clouds and misshapen pulses."""

import numpy as np

from cytokit.methods.qc.landmarks import (
    FEWEST_EVENTS,
    TOO_FEW,
    Cut,
    along,
    bounded,
    box,
    climb,
    robust_sd,
    sample_quantile,
)

BEAD_COUNTS = 100
#: The intercalator's brightness differs several-fold between samples, with the number of cells in the tube.
_MOST_DRIFT = 2.0
_FAINT = Cut("the DNA stain is too faint to judge by")


def not_both_above(x: float, y: float) -> np.ndarray:
    """Outline all of a plot but its upper right quadrant."""
    far = np.inf
    return np.array([(-far, -far), (far, -far), (far, y), (x, y), (x, far), (-far, far)])


def learn_low_dna(dna: np.ndarray, samples: np.ndarray, n_samples: int) -> Cut:
    """Cut, on the second axis, the events with 4 to 12 times less intercalator than the nucleated cells."""
    if len(dna) < FEWEST_EVENTS:
        return TOO_FEW
    if (nuclei := _nuclei(dna, samples, n_samples)) is None:
        return _FAINT
    usual, sd, shifts = nuclei
    factor = np.clip(np.exp(6 * sd), 4, 12)
    note = f"{factor:.1f} times less DNA than the nucleated cells"
    return Cut(note, box(y=(usual / factor, np.inf)), along(1, shifts))


def learn_ion_doublets(
    length: np.ndarray, dna: np.ndarray, samples: np.ndarray, n_samples: int, cutoff: float | None
) -> Cut:
    """Cut fused ion clouds. Dividing cells have double DNA too, so the event must also be long."""
    if len(dna) < FEWEST_EVENTS:
        return TOO_FEW
    if (nuclei := _nuclei(dna, samples, n_samples)) is None:
        return _FAINT
    usual, sd, shifts = nuclei
    ratio = cutoff or max(1.6, np.exp(2 * sd))
    stretch = _drift(np.log(length.clip(1)), samples, n_samples)
    length = length / np.exp(stretch[samples])
    longest = np.median(length) + max(3 * robust_sd(length), 0.3 * np.median(length))
    note = f"long events with over {ratio:.2f} times the usual DNA"
    return Cut(note, not_both_above(longest, ratio * usual), along(0, stretch) * along(1, shifts))


def learn_gaussian(
    values: np.ndarray, is_residual: bool, samples: np.ndarray, n_samples: int, cutoff: float | None
) -> Cut:
    """Cut, on the second axis, pulses that the instrument fitted badly. A failed fit gives zeros."""
    if len(values) < FEWEST_EVENTS:
        return TOO_FEW
    if not np.median(values) > 0:
        return Cut("the Gaussian parameters are empty")
    level, samples, sds = np.log(values[values > 0]), samples[values > 0], cutoff or 4
    shifts = _drift(level, samples, n_samples)
    level -= shifts[samples]
    usual, factor = np.exp(np.median(level)), max(1.5, np.exp(sds * robust_sd(level)))
    lowest = usual / (1e6 if is_residual else factor)  # a small residual is a good fit
    note = f"a parameter over {sds:g} robust SDs from its median"
    return Cut(note, box(y=(lowest, usual * factor)), along(1, shifts))


def _drift(level: np.ndarray, samples: np.ndarray, n_samples: int) -> np.ndarray:
    return bounded(sample_quantile(level, samples, n_samples, 0.5) - np.median(level), 0.7)


def _nuclei(dna: np.ndarray, samples: np.ndarray, n_samples: int) -> tuple[float, float, np.ndarray] | None:
    """Find the usual DNA of a cell, the log SD around it, and each sample's log shift from it."""
    if (is_stained := dna > 10).mean() < 0.1:
        return None
    level, samples = np.log(dna[is_stained]), samples[is_stained]
    # Debris may outnumber the cells, so the search starts among the brighter events.
    bright = level > sample_quantile(level, samples, n_samples, 0.9)[samples] - 1.5
    own = climb(level, samples, sample_quantile(level[bright], samples[bright], n_samples, 0.5), 0.3)
    offsets, usual = level - own[samples], np.median(own)
    if not (near := np.abs(offsets) < 1.5).any():
        return None
    return float(np.exp(usual)), robust_sd(offsets[near]), bounded(own - usual, _MOST_DRIFT)

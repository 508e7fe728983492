"""Which pulses of forward scatter are too long to come from one cell."""

import numpy as np

from cytokit.methods.blocks.neighbours import nearest_neighbours
from cytokit.methods.qc.landmarks import (
    FEWEST_EVENTS,
    TOO_FEW,
    Cut,
    along,
    bounded,
    robust_sd,
    sample_quantile,
    thinned,
)

#: A pulse is too wide from this many robust SDs, and at least this factor, above the usual for its height.
_SDS, _NARROWEST = 4, 1.2
#: Two cells of one size, touching, give pulses from about this much wider on. No single cell is spared there.
_WIDEST_CELL = 1.6
_MOST_DRIFT, _N_BINS = 0.25, 12


def are_swapped(area: np.ndarray, height: np.ndarray, width: np.ndarray) -> bool:
    """Tell whether the "width" grows in step with the area while the "height" hardly does."""
    usable = (area > 0) & (height > 0) & (width > 0)
    if usable.sum() < FEWEST_EVENTS:
        return False
    area, height, width = (np.log(values[usable]) for values in (area, height, width))
    return 2 * robust_sd(area - width) < robust_sd(area - height) and 2 * robust_sd(height) < robust_sd(width)


def learn_doublets(
    area: np.ndarray,
    other: np.ndarray,
    by_height: bool,
    stains: np.ndarray,
    samples: np.ndarray,
    n_samples: int,
    cutoff: float | None,
) -> Cut:
    """Outline the single cells on the area and the ``other`` measure of a pulse, its height or width.

    Large cells give wider pulses too, so each event is compared with those of about its height, and the
    outline goes around wide cells whose ``stains``, in cofactors, are not those of two cells.
    """
    usable = np.flatnonzero((area > 0) & (other > 0))
    if len(area) < FEWEST_EVENTS:
        return TOO_FEW
    if len(usable) < 0.8 * len(area):
        return Cut("pulse areas or heights are often not above zero")
    area, other, samples = area[usable], other[usable], samples[usable]
    width = np.log(area / other if by_height else other)
    level = np.log(area) - width

    knots, usual = _trend(level, width)
    # The scaling of the area is set anew each day.
    shifts = sample_quantile(width - np.interp(level, knots, usual), samples, n_samples, 0.5)
    shifts = bounded(shifts, _MOST_DRIFT)
    width -= shifts[samples]
    knots, usual = _trend(level, width)
    excess = width - np.interp(level, knots, usual)
    spread = robust_sd(excess)
    if cutoff is None and spread > 0.15:
        return Cut("pulse area and height do not follow each other closely enough")

    ratio = cutoff or max(_NARROWEST, np.exp(_SDS * spread))
    limits, note = (
        usual + np.log(ratio),
        f"pulses over {ratio:.2f} times as wide as is usual for their height",
    )
    if cutoff is None and len(wide := _wide_cells(excess, np.log(ratio), stains, usable)):
        knots, limits = _around(knots, limits, level[wide], width[wide])
        note += ", except for a population of wide single cells"
    if by_height:
        return Cut(note, _on_height(knots, limits, other), along(0, shifts))
    return Cut(note, _on_width(knots, limits), along(0, shifts) * along(1, shifts))


def _trend(level: np.ndarray, width: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the usual log width of single cells at some log heights."""
    low, high = np.quantile(level, [0.005, 0.998])
    edges = np.linspace(low, high, _N_BINS + 1)
    bins = np.digitize(level, edges[1:-1])
    filled = np.flatnonzero(np.bincount(bins) >= min(50, len(level) // _N_BINS))
    usual = np.array([np.median(width[bins == number]) for number in filled])
    return (edges[filled] + edges[filled + 1]) / 2, usual


def _wide_cells(excess: np.ndarray, limit: float, stains: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Find a population of wide events that no two single cells add up to, such as blasts."""
    wide = np.flatnonzero((excess > limit) & (excess < np.log(_WIDEST_CELL)))
    if len(wide) < 30 or stains.shape[1] == 0:
        return wide[:0]
    asked = thinned(wide, 1000)
    pairs = np.random.default_rng(0).choice(rows[excess <= limit], (2, 2 * len(asked)))
    points = np.nan_to_num(np.arcsinh(np.vstack([stains[rows[asked]], stains[pairs].sum(axis=0)])))
    neighbours, _ = nearest_neighbours(points.astype(np.float32), 20, exact=True)
    # Among real doublets, two neighbours in three are made ones.
    found = asked[(neighbours[: len(asked)] < len(asked)).mean(axis=1) >= 0.85]
    if len(found) < 20 or len(found) / len(asked) * len(wide) < 0.003 * len(excess):
        return wide[:0]
    # Cells with a fragment stuck to them trail off from the single ones. A population stands apart.
    sd = robust_sd(excess[found])
    is_apart = sd < max(0.06, 1.5 * robust_sd(excess)) and np.median(excess[found]) > limit + 1.5 * sd
    return found if is_apart else wide[:0]


def _around(
    knots: np.ndarray, limits: np.ndarray, level: np.ndarray, width: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Raise the limits over the heights of some events, so as to hold them."""
    low, high = np.quantile(level, [0.05, 0.95]) + np.array([-2, 2]) * min(0.15, robust_sd(level))
    finer = np.union1d(knots, [low - 0.05, low, high, high + 0.05])
    limits, top = np.interp(finer, knots, limits), np.median(width) + 4 * max(0.02, robust_sd(width))
    return finer, np.where((finer >= low) & (finer <= high), np.maximum(limits, top), limits)


def _on_height(knots: np.ndarray, limits: np.ndarray, height: np.ndarray) -> np.ndarray:
    top = height.max()
    heights = np.r_[0, np.exp(knots[knots < np.log(0.99 * top)]), 0.99 * top]
    edge = np.c_[heights * np.exp(np.interp(np.log(heights.clip(1e-30)), knots, limits)), heights]
    # A pulse whose height is off scale has lost its shape, and is given the benefit of the doubt.
    return np.vstack([edge, [(np.inf, top), (np.inf, np.inf), (-np.inf, np.inf), (-np.inf, 0)]])


def _on_width(knots: np.ndarray, limits: np.ndarray) -> np.ndarray:
    areas, widths = np.maximum.accumulate(np.exp(knots + limits)), np.exp(limits)
    edge = np.c_[np.r_[-np.inf, areas, np.inf], np.r_[widths[0], widths, widths[-1]]]
    return np.vstack([edge, [(np.inf, -np.inf), (-np.inf, -np.inf)]])

"""Where debris ends and the smallest cells begin, and what lies beyond the top of forward scatter."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cytokit.methods.qc.filters import piles_at_top
from cytokit.methods.qc.landmarks import (
    FEWEST_EVENTS,
    TOO_FEW,
    Cut,
    Profile,
    along,
    bounded,
    box,
    log_size,
    peak_shifts,
    robust_sd,
    thinned,
)

#: The sizes of one kind of cell have a log SD of 0.1 to 0.2. Those of debris range far more widely.
_NARROW, _COMPACT = 0.22, 0.3
#: Lymphocytes scatter at least this share of the light that granulocytes do.
_SMALLEST_UNSTAINED = 0.4
_MOSTLY = 0.7
#: In cofactors, which is 7.5 SDs of the negative cells.
_NOISE = 3
_BANDWIDTH, _MOST_DRIFT = 0.035, 0.35
_NO_CELLS = Cut("no population of cells stands apart in forward scatter")


class _Peak(NamedTuple):
    """A population in log forward scatter."""

    place: float
    sd: float
    valley: tuple[float, float] | None


def bright_events(stains: np.ndarray) -> np.ndarray:
    """Mark, as markers x events, the values that are far above the noise and not far below the brightest."""
    bright = np.zeros(stains.shape[::-1], bool)
    for marks, values in zip(bright, np.ascontiguousarray(stains.T), strict=True):
        if len(positive := thinned(values[(values > _NOISE) & (values < np.inf)], 10_000)):
            np.greater(values, max(_NOISE, 0.2 * np.quantile(positive, 0.75)), out=marks)
    return bright


def learn_debris(
    forward: np.ndarray,
    side: np.ndarray,
    bright: np.ndarray,
    dim: np.ndarray,
    samples: np.ndarray,
    n_samples: int,
) -> Cut:
    """Cut below the smallest population of cells.

    Debris binds antibodies too, so cells are known first by their narrow range of sizes. Dead cells shrink
    and fill the gap above the debris, so only events that are ``dim`` in the viability dye are asked.
    """
    if len(forward) < FEWEST_EVENTS:
        return TOO_FEW
    size, grain, stained = log_size(forward), log_size(side), bright.any(axis=0)
    # Where hardly a stained event is dim, the dye has told cells from debris and not dead from live.
    if (stained & dim).sum() >= max(FEWEST_EVENTS, 0.1 * stained.sum(), 0.05 * dim.sum()):
        dim = dim | (grain > np.median(grain[dim & stained]) + 1)  # granulocytes glow while alive
        size, grain, stained, bright, samples = (
            size[dim],
            grain[dim],
            stained[dim],
            bright[:, dim],
            samples[dim],
        )
    if (cells := _smallest_cells(size, grain, stained)) is None:
        return _NO_CELLS
    # Lymphocytes beside many granulocytes may show only among the events with little side scatter.
    is_smooth = grain < np.median(grain[np.abs(size - cells.place) < cells.sd]) - 0.7
    beside = [peak for peak in _hidden_cells(size, is_smooth[None], cells) if peak.place > cells.place - 0.7]
    cells = min(
        [cells, *beside, *_hidden_cells(size, bright, cells)], key=lambda peak: peak.place - 3.5 * peak.sd
    )

    is_apart = cells.valley is not None and cells.sd < 1.5 * _COMPACT
    if cells.valley and is_apart:
        cut = min(max(sum(cells.valley) / 2, cells.place - 4.5 * cells.sd), cells.place - 3 * cells.sd)
    else:
        cut = cells.place - (3.5 if cells.sd < _NARROW else 2.5) * cells.sd
    small, usual = size < cut, stained[np.abs(size - cells.place) < cells.sd].mean()
    is_unstained = usual > 0.5 and stained[small].sum() < 0.5 * usual * small.sum()
    # Without a valley, a thin tail or that of a broad population is cells, unless it lacks their stains.
    is_shoulder = cells.sd < _NARROW and small.mean() > 0.02
    if small.sum() < 5 or not (is_apart or is_unstained or is_shoulder):
        return Cut("the smallest events look like cells")
    shifts = peak_shifts(size[~small], samples[~small], n_samples, cells.place, 0.7 * cells.sd)
    return Cut(
        "forward scatter below that of the smallest cells",
        box(x=(np.exp(cut), np.inf)),
        along(0, bounded(shifts, _MOST_DRIFT)),
    )


def detector_limits(samples: list[np.ndarray]) -> np.ndarray:
    """Give the value at which each sample's events pile up, or would; infinity where none is known.

    Samples that reach the same top are judged together, so one event there is enough for each.
    """
    tops = np.array([np.fmax.reduce(values) for values in samples])
    limits = np.full(len(samples), np.inf)
    for top in np.unique(tops[tops > 0])[::-1]:
        together = np.concatenate([samples[at] for at in np.flatnonzero(tops == top)])
        if np.count_nonzero(together == top) >= 3 and piles_at_top(together[:, None], np.arange(1)):
            limits[(tops == top) | (np.isinf(limits) & ~(tops > top))] = top
    return limits


def is_population(pile: np.ndarray, forward: np.ndarray, side: np.ndarray | None) -> bool:
    """Tell whether the events at the top of forward scatter are large cells, and not clumps.

    Clumps are a small share of a study, come in all sizes and have few events just below them.
    """
    if pile.mean() < 0.01:
        return False
    just_below = ~pile & (forward > 0.85 * forward[pile].min())
    grain = np.zeros(len(pile)) if side is None else log_size(np.nan_to_num(side))
    is_large = side is None or np.median(grain[pile]) > np.median(grain) + 0.2
    is_one_kind = 0 < robust_sd(grain[pile]) < 0.25 or just_below.sum() > pile.sum() / 2
    return bool(pile.mean() > 0.15 or (is_large and is_one_kind))


def _smallest_cells(size: np.ndarray, grain: np.ndarray, stained: np.ndarray) -> _Peak | None:
    """Walk down the peaks of size, and give the last that is shaped, and stained or placed, like cells."""
    profile, threshold = Profile(size, _BANDWIDTH, 0.8, 3.5), np.quantile(size, 0.005)
    found, above = None, None
    for top in reversed(profile.tops):
        place, lower, upper = profile.grid[top], profile.flank(top, -1), profile.flank(top, 1)
        near = np.abs(size - place) < 2 * _BANDWIDTH
        # Values at or below zero pile up on the lowest size.
        if not near.any() or (found and place < size.min() + _BANDWIDTH):
            continue
        own_grain, is_cells = np.median(grain[near]), True
        if above:
            ratio, is_rest_rare = np.exp(place - above[0]), (size > (place + above[0]) / 2).mean() < 0.1
            # Debris grows denser all the way down to the instrument's threshold.
            is_whole = place - threshold > upper or profile.counts[top] < 0.05 * profile.counts.max()
            is_placed = ratio > _SMALLEST_UNSTAINED or own_grain > above[1] or is_rest_rare
            is_likely = stained[near].mean() > _MOSTLY or (is_whole and is_placed)
            is_cells = ratio > 0.62 or (is_likely and (lower + upper) / 2 < _COMPACT)
        if is_cells:
            found = _Peak(place, min(lower, 1.5 * max(upper, 0.1)), profile.valley_below(top))
            # A few clumps or counting beads are no measure of the size of cells.
            if (np.abs(size - place) < 2 * found.sd).mean() > 0.03:
                above = place, own_grain
    return found


def _hidden_cells(size: np.ndarray, bright: np.ndarray, known: _Peak) -> Iterator[_Peak]:
    """Find small cells that make no peak amid the debris, but do among the events with some mark."""
    threshold, is_small = np.quantile(size, 0.005), size < known.place - known.sd
    for marks in bright:
        if np.count_nonzero(marks & is_small) < 20:
            continue
        profile = Profile(size[marks], _BANDWIDTH, 0.4, 3.5)
        for top in profile.tops:
            place, sd = profile.grid[top], max(profile.flank(top, -1), profile.flank(top, 1))
            if sd < _NARROW and threshold + sd < place < known.place - known.sd:
                near = np.abs(size - place) < sd
                if np.count_nonzero(near & marks) > max(20, 0.001 * len(size), 0.15 * near.sum()):
                    yield _Peak(place, profile.flank(top, -1), known.valley and (place - 4 * sd,) * 2)

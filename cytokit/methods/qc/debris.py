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
#: Unstained cells scatter at least this share of the light that the next larger kind, or lymphocytes, do.
_SMALLEST, _BELOW_LYMPHOCYTES = 0.05, 0.4
#: Cells of one size differ in side scatter by a log SD of 0.15 or more.
_VARIED = 0.08
_MOSTLY = 0.7
#: In cofactors, which is 7.5 SDs of the negative cells.
_NOISE = 3
_BANDWIDTH, _WINDOW, _MOST_DRIFT = 0.035, 0.12, 0.35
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
    side: np.ndarray | None,
    bright: np.ndarray,
    lymphoid: np.ndarray,
    dim: np.ndarray,
    samples: np.ndarray,
    n_samples: int,
) -> Cut:
    """Cut below the smallest population of cells.

    Debris binds antibodies too, so cells are known first by their narrow range of sizes. Dead cells shrink
    and fill the gap above the debris, so only events that are ``dim`` in the viability dye are asked.
    ``lymphoid`` has the events' values, in cofactors, of any markers of T or B cells.
    """
    if len(forward) < FEWEST_EVENTS:
        return TOO_FEW
    size, stained = log_size(forward), bright.any(axis=0)
    grain = np.full(len(size), np.nan) if side is None else log_size(side)
    # Where hardly a stained event is dim, the dye has told cells from debris and not dead from live.
    if (stained & dim).sum() >= max(FEWEST_EVENTS, 0.1 * stained.sum(), 0.05 * dim.sum()):
        dim = dim | (grain > np.median(grain[dim & stained]) + 1)  # granulocytes glow while alive
        size, grain, stained, lymphoid, samples = (
            own[dim] for own in (size, grain, stained, lymphoid, samples)
        )
        bright = bright[:, dim]
    if (cells := _smallest_cells(size, grain, stained, lymphoid)) is None:
        return _NO_CELLS
    # Drift between samples blurs the peaks, so they are sought again with the samples lined up.
    drift = bounded(peak_shifts(size, samples, n_samples, cells.place, _WINDOW), _MOST_DRIFT)
    drift -= drift.clip(-_BANDWIDTH, _BANDWIDTH)  # less than this blurs nothing, and may be chance
    if drift.any():
        size = size - drift[samples]
        cells = _smallest_cells(size, grain, stained, lymphoid) or cells
    # Lymphocytes beside many granulocytes may show only among the events with little side scatter.
    among = np.abs(size - cells.place) < cells.sd
    smooth = grain < np.median(grain[among]) - np.array([[0.7], [1.4]])
    hidden = [*_hidden_cells(size, bright, cells, _NARROW)] + [
        peak
        for peak in _hidden_cells(size, smooth, cells, _COMPACT)
        if peak.place > cells.place + np.log(_least_ratio(lymphoid[among]))
        and _is_whole(size[smooth[0]], peak.place, peak.sd)
        and _is_varied(size, grain, peak.place)
    ]
    cells = min([cells, *hidden], key=lambda peak: peak.place - 3.5 * peak.sd)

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
        along(0, bounded(drift + shifts, _MOST_DRIFT)),
    )


def has_cells(forward: np.ndarray, side: np.ndarray) -> bool:
    """Tell whether some population that is not rare is shaped like cells."""
    rows = forward < forward.max() if np.ptp(forward) else slice(None)
    size, grain = log_size(forward[rows]), log_size(side[rows])
    profile = Profile(size, _BANDWIDTH, 0.8, 3.5)
    return any(
        (np.abs(size - profile.grid[top]) < _COMPACT).mean() > 0.03 and _is_shaped(profile, top, size, grain)
        for top in profile.tops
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


def _smallest_cells(
    size: np.ndarray, grain: np.ndarray, stained: np.ndarray, lymphoid: np.ndarray
) -> _Peak | None:
    """Walk down the peaks of size, and give the last that is shaped, or stained, like cells."""
    profile, found, above, least = Profile(size, _BANDWIDTH, 0.8, 3.5), None, None, 0.0
    for top in reversed(profile.tops):
        place, lower, upper = profile.grid[top], profile.flank(top, -1), profile.flank(top, 1)
        near = np.abs(size - place) < 2 * _BANDWIDTH
        # Values at or below zero pile up on the lowest size.
        if not near.any() or (found and place < size.min() + _BANDWIDTH):
            continue
        ratio, is_compact = 1 if above is None else np.exp(place - above), lower + upper < 2 * _COMPACT
        if (
            ratio > 0.62
            or (is_compact and stained[near].mean() > _MOSTLY)
            or (ratio > least and _is_shaped(profile, top, size, grain))
        ):
            found = _Peak(place, min(lower, 1.5 * max(upper, 0.1)), profile.valley_below(top))
            # A few clumps or counting beads are no measure of the size of cells.
            if (np.abs(size - place) < 2 * found.sd).mean() > 0.03:
                above, least = place, _least_ratio(lymphoid[near])
    return found


def _least_ratio(lymphoid: np.ndarray) -> float:
    """Say how much smaller than a population unstained cells can be. Far below lymphocytes, there are none.

    Autofluorescence lights up all cells of a kind, so a marker counts only if some of them lack it.
    """
    are_lymphocytes = (((lymphoid > 8).mean(axis=0) > 0.2) & ((lymphoid < 2).mean(axis=0) > 0.1)).any()
    return _BELOW_LYMPHOCYTES if are_lymphocytes else _SMALLEST


def _is_shaped(profile: Profile, top: int, size: np.ndarray, grain: np.ndarray) -> bool:
    """Tell whether a peak is one of cells or beads, by scatter alone."""
    place, lower, upper = profile.grid[top], profile.flank(top, -1), profile.flank(top, 1)
    # A ripple on the debris can be narrow, but the density hardly falls beside it.
    if profile.counts[np.abs(profile.grid - place) < 2 * _COMPACT].min() > 0.6 * profile.counts[top]:
        return False
    if lower + upper < _NARROW:  # beads, which are all alike and owe half of their width to the smoothing
        return profile.counts[top] > 0.2 * profile.counts.max() and _is_whole(size, place, upper / 2)
    is_blend = upper < _NARROW and lower < 2 * _NARROW  # of lymphocytes and monocytes, say
    is_compact = is_blend or lower + upper < 2 * _COMPACT
    return is_compact and _is_whole(size, place, upper) and _is_varied(size, grain, place)


def _is_varied(size: np.ndarray, grain: np.ndarray, place: float) -> bool:
    """Tell whether events of one size differ in side scatter as cells do. Plain particles lie on a line."""
    near = np.abs(size - place) < _WINDOW
    return not robust_sd((grain - size)[near]) <= _VARIED  # NaN, for want of side scatter, passes


def _is_whole(size: np.ndarray, place: float, sd: float) -> bool:
    """Tell whether a peak has its lower tail. Debris grows denser down to the trigger, and ends there."""
    tail = np.count_nonzero(size < place - sd)
    return bool(5 * tail > np.count_nonzero(size < place))  # a third of a bell's lower half is tail


def _hidden_cells(size: np.ndarray, bright: np.ndarray, known: _Peak, widest: float) -> Iterator[_Peak]:
    """Find small cells that make no peak amid the debris, but do among the events with some mark."""
    lowest = max(np.quantile(size, 0.005), known.place + np.log(_SMALLEST))
    is_small = size < known.place - known.sd
    for marks in bright:
        if np.count_nonzero(marks & is_small) < 20:
            continue
        profile = Profile(size[marks], _BANDWIDTH, 0.4, 3.5)
        for top in profile.tops:
            place, flanks = profile.grid[top], [profile.flank(top, side) for side in (-1, 1)]
            sd = max(flanks)
            if sd < widest and lowest + sd < place < known.place - known.sd:
                near = np.abs(size - place) < sd
                if np.count_nonzero(near & marks) > max(20, 0.001 * len(size), 0.15 * near.sum()):
                    yield _Peak(place, flanks[0], known.valley and (place - 4 * sd,) * 2)

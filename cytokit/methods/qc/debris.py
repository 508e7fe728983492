"""Where debris ends and the smallest cells begin, and what lies beyond the top of forward scatter."""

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
    climb,
    log_size,
    robust_sd,
    thinned,
)

#: The sizes of one kind of cell have a log SD of 0.1 to 0.2. Those of debris range far more widely.
_COMPACT = 0.3
#: Lymphocytes scatter at least this share of the light that granulocytes do.
_SMALLEST_UNSTAINED = 0.4
_MOSTLY = 0.7
#: In cofactors, which is 7.5 SDs of the negative cells.
_NOISE = 3
_BANDWIDTH, _MOST_DRIFT = 0.035, 0.35


class _Peak(NamedTuple):
    """A population in log forward scatter."""

    place: float
    sd: float
    valley: tuple[float, float] | None


def stained_events(stains: np.ndarray) -> np.ndarray:
    """Mark the events that carry a marker: far above its noise, and not far below its bright cells."""
    stained = np.zeros(len(stains), bool)
    for values in np.ascontiguousarray(stains.T):
        if len(positive := thinned(values[values > _NOISE], 10_000)):
            stained |= values > max(_NOISE, 0.2 * np.quantile(positive, 0.75))
    return stained


def learn_debris(
    forward: np.ndarray,
    side: np.ndarray,
    stained: np.ndarray,
    dim: np.ndarray,
    samples: np.ndarray,
    n_samples: int,
) -> Cut:
    """Cut below the smallest population of cells, if what lies there is not stained as cells are.

    Dead cells shrink and fill the gap above the debris, so the events that are ``dim`` in the viability dye
    are asked first.
    """
    if len(forward) < FEWEST_EVENTS:
        return TOO_FEW
    size, grain = log_size(forward), log_size(side)
    # Where hardly a stained event is dim, the dye has told cells from debris and not dead from live.
    if (
        dim.sum() >= FEWEST_EVENTS
        and (stained & dim).sum() >= 0.1 * stained.sum()
        and stained[dim].mean() > 0.05
    ):
        size, grain, stained, samples = size[dim], grain[dim], stained[dim], samples[dim]
    if (cells := _smallest_cells(size, grain, stained)) is None or cells.sd > 1.5 * _COMPACT:
        return Cut("no population of cells stands out in forward scatter")

    if cells.valley:
        cut = np.clip(np.mean(cells.valley), cells.place - 4.5 * cells.sd, cells.place - 2 * cells.sd)
    else:
        cut = cells.place - 3.5 * cells.sd
    small, near = size < cut, np.abs(size - cells.place) < cells.sd
    # Without a valley, only the stains can tell debris from the small end of the cells.
    most_stained = _MOSTLY if cells.valley else _MOSTLY * stained[near].mean()
    if small.sum() < 5 or stained[small].mean() >= most_stained:
        return Cut("the smallest events look like cells")
    places = climb(size, samples, np.full(n_samples, cells.place), cells.sd)
    return Cut(
        "forward scatter below that of the smallest cells",
        box(x=(np.exp(cut), np.inf)),
        along(0, bounded(places - cells.place, _MOST_DRIFT)),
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
    """Walk down the peaks of size, and give the last that is stained, or shaped and placed like cells."""
    profile, threshold = Profile(size, _BANDWIDTH, 0.8), np.quantile(size, 0.005)
    found, above = None, None
    for top in reversed(profile.tops):
        place, lower, upper = profile.grid[top], profile.flank(top, -1), profile.flank(top, 1)
        near = np.abs(size - place) < 2 * _BANDWIDTH
        if not near.any():
            continue
        own_grain = np.median(grain[near])
        # Debris grows denser all the way down to the instrument's threshold.
        is_cut_off = place - threshold < upper and profile.counts[top] > 0.05 * profile.counts.max()
        is_compact = min(lower, upper) < _COMPACT and not is_cut_off
        if above is None or stained[near].mean() > _MOSTLY:
            is_cells = True
        else:
            ratio, is_rest_rare = np.exp(place - above[0]), (size > (place + above[0]) / 2).mean() < 0.1
            is_granular = own_grain > above[1]
            is_cells = ratio > 0.55 or (
                is_compact and (ratio > _SMALLEST_UNSTAINED or is_granular or is_rest_rare)
            )
        if is_cells:
            found = _Peak(place, min(lower, 1.5 * upper), profile.valley_below(top))
            # A few clumps or counting beads are no measure of the size of cells.
            if (np.abs(size - place) < 2 * found.sd).mean() > 0.03:
                above = place, own_grain
    return _hidden_cells(size, stained, found) or found if found else None


def _hidden_cells(size: np.ndarray, stained: np.ndarray, known: _Peak) -> _Peak | None:
    """Find small stained cells that make no peak of their own amid the debris."""
    if stained.sum() < FEWEST_EVENTS:
        return None
    profile, threshold = Profile(size[stained], _BANDWIDTH, 0.4), np.quantile(size, 0.005)
    for top in profile.tops:
        place, sd = profile.grid[top], max(profile.flank(top, -1), profile.flank(top, 1))
        near = np.abs(size - place) < sd
        is_apart = threshold + sd < place < known.place - 2 * known.sd
        if is_apart and sd < 0.2 and (near & stained).sum() > max(20, 0.3 * near.sum()):
            return _Peak(place, sd, (place - 4 * sd,) * 2)
    return None

"""Where dead cells lie, in a viability dye and scatter together.

Dyes are read on an arcsinh scale, on which a step of 1 is nearly a factor of 3.
"""

import numpy as np

from cytokit.methods.qc.landmarks import (
    FEWEST_EVENTS,
    TOO_FEW,
    Cut,
    Profile,
    along,
    bounded,
    box,
    log_size,
    sample_quantile,
)

#: Live cells of one kind lie within this distance of their dimmest twentieth.
_DIMMEST, _LIVE_RANGE = 0.05, 1.6
#: A peak of dead cells is at least this far above the live ones; dead cells that make no peak, further.
_APART, _FAR_APART = 1.7, 2.5
#: Live cells may be brighter by this power of their scatter, and by this much at most.
_GROWTH, _BRIGHTEST_LIVE = 3, 3.5
_BIN, _MOST_DRIFT = 0.15, 1.0


def dim_events(dye: np.ndarray, cofactor: float) -> np.ndarray:
    """Mark the events below any peak of bright ones: a first guess at the live, which ignores scatter."""
    if len(dye) < FEWEST_EVENTS:
        return np.ones(len(dye), bool)
    level = np.arcsinh(dye / cofactor)
    found = _dead_peak(level, np.median(level[level < np.quantile(level, _DIMMEST) + _LIVE_RANGE]))
    return level < (found[0] if found else np.inf)


def separation(dye: np.ndarray, cofactor: float) -> float:
    """Measure how far a channel's brightest events are from its dimmest, to choose among several."""
    return float(np.ptp(np.arcsinh(np.nanquantile(dye, [_DIMMEST, 0.99]) / cofactor)))


def learn_dead(
    dye: np.ndarray,
    cofactor: float,
    scatter: tuple[np.ndarray, np.ndarray] | None,
    debris: np.ndarray,
    samples: np.ndarray,
    n_samples: int,
) -> Cut:
    """Outline the live cells on side scatter and the dye, or on the dye alone without ``scatter``.

    The cut lies at the foot of the dead cells' peak. It rises over large, granular cells, which take up more
    dye and glow by themselves while they are alive. Most dead cells may have gone with the debris, so
    their peak is also sought with the dye of the ``debris`` put back.
    """
    if len(dye) < FEWEST_EVENTS:
        return TOO_FEW
    level = np.arcsinh(dye / cofactor)
    is_dim = level < sample_quantile(level, samples, n_samples, _DIMMEST)[samples] + _LIVE_RANGE
    own = sample_quantile(level[is_dim], samples[is_dim], n_samples, 0.5)
    live = float(np.median(own))
    # A sample whose dimmest cells are as bright as dead ones is a killed control, and is not followed.
    shifts = bounded(own - live, _MOST_DRIFT) * np.exp(-(((own - live) / _FAR_APART) ** 6))
    level = level - shifts[samples]

    knots, tops, is_plain = np.zeros(1), np.array([-np.inf]), np.ones(len(level), bool)
    if scatter is not None:
        forward, side = map(log_size, scatter)
        knots, tops = _bright_live_cells(level, live, is_dim, forward, side, samples, n_samples)
        is_plain = np.interp(side, knots, tops) < live + _APART - 0.5
    if is_plain.sum() < FEWEST_EVENTS:
        is_plain[:] = True
    plain = level[is_plain]
    if found := _dead_peak(plain, live) or _dead_peak(np.r_[plain, np.arcsinh(debris / cofactor)], live):
        flat, dead = found
        berth, note = np.clip((dead - tops) / 2, 0.5, 0.9), "the bright peak of the dye"
    else:
        spread = np.quantile(level[is_dim], 0.84) - np.median(level[is_dim])
        flat, berth, note = live + max(_FAR_APART, 5 * spread), 1.2, "far more dye than live cells have"
    limits, drift = cofactor * np.sinh(np.maximum(flat, tops + berth)), along(1, shifts)
    if np.ptp(limits) == 0:
        return Cut(note, box(y=(-np.inf, limits[0])), drift)
    bends = np.r_[False, np.diff(limits) != 0] | np.r_[np.diff(limits) != 0, False]
    edge = [
        (-np.inf, limits[0]),
        *zip(np.exp(knots[bends]), limits[bends], strict=True),
        (np.inf, limits[-1]),
    ]
    corners = np.array([*edge, (np.inf, -np.inf), (-np.inf, -np.inf)])
    return Cut(f"{note}, with room for granular live cells", corners, drift)


def _dead_peak(level: np.ndarray, live: float) -> tuple[float, float] | None:
    """Find the foot and the top of the first peak that is well above the live cells."""
    profile = Profile(level, 0.12, 0.7)
    for top in profile.tops:
        if (valley := profile.valley_below(top)) is None:
            continue
        # The shallower the valley, the further off the peak must be.
        fill = np.interp(np.mean(valley), profile.grid, profile.counts) / profile.counts[top]
        if profile.grid[top] > live + _APART + fill / 2:
            # Dying cells fill the valley, and are kept. An empty one is cut near its middle.
            return max(min(valley[1], np.mean(valley) + 0.7), live + 1), profile.grid[top]
    return None


def _bright_live_cells(
    level: np.ndarray,
    live: float,
    is_dim: np.ndarray,
    forward: np.ndarray,
    side: np.ndarray,
    samples: np.ndarray,
    n_samples: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Give, at steps of log side scatter, the level that nine in ten live cells stay below.

    The dimmest cells at each step are taken to be alive, unless they are too bright for their size. They are
    sought in each sample, since the glow of one kind of cell differs between donors.
    """
    usual_forward, usual_side = np.median(forward[is_dim]), np.median(side[is_dim])
    steps = np.floor((side - usual_side) / _BIN).clip(-1, 30).astype(int)
    tops = np.full(steps.max() + 2, live)
    for step in range(len(tops) - 1):
        if len(rows := np.flatnonzero(steps == step)) < 30:
            continue
        floors = sample_quantile(level[rows], samples[rows], n_samples, _DIMMEST)
        rows = rows[level[rows] < floors[samples[rows]] + _LIVE_RANGE]
        larger = np.median(forward[rows]) - usual_forward + np.median(side[rows]) - usual_side
        allowed = live + 0.5 + np.clip(_GROWTH * larger, 0, _BRIGHTEST_LIVE)
        if np.median(level[rows]) < allowed:
            tops[step + 1] = min(np.quantile(level[rows], 0.9), allowed + 0.5)
    # A population begins two steps before it outnumbers its dimmer neighbour.
    return usual_side + _BIN * (np.arange(len(tops)) - 2.5), np.maximum.accumulate(tops)

"""Where dead cells lie, in a viability dye and scatter together.

Dyes are read on an arcsinh scale, on which a step of 1 is nearly a factor of 3.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from cytokit.methods.qc import glow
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
    sample_quantile,
)

#: Live cells of one kind lie within this distance of their dimmest twentieth.
_DIMMEST, _LIVE_RANGE = 0.05, 1.6
#: That twentieth is no lower in plain noise. What lies further down is another dye's spread.
_LOWEST = -0.7
#: A peak of dead cells is at least this far above the live ones; dead cells that make no peak, further.
_APART, _FAR_APART = 1.7, 2.5
#: Live cells may be brighter by this power of their scatter, and by this much at most.
_GROWTH, _BRIGHTEST_LIVE = 3, 3.0
#: A population begins this far, in log scatter, before it makes a peak beside its neighbour.
_REACH = 0.25
#: Cells are large from this sum of log forward and side scatter above the usual.
_LARGE = 0.5
_BIN, _BANDWIDTH, _MOST_DRIFT = 0.15, 0.12, 1.0


def dim_events(dye: np.ndarray, cofactor: float) -> np.ndarray:
    """Mark the events below any peak of bright ones: a first guess at the live, which ignores scatter."""
    if len(dye) < FEWEST_EVENTS:
        return np.ones(len(dye), bool)
    level = np.arcsinh(dye / cofactor)
    is_dim = level < max(np.quantile(level, _DIMMEST), _LOWEST) + _LIVE_RANGE
    found = _dead_peaks(level, np.median(level[is_dim].clip(min=_LOWEST)), level[:0])
    return level < (found[0][0] if found else np.inf)


def separation(dye: np.ndarray, cofactor: float) -> float:
    """Measure how far a channel's brightest events are from its dimmest, to choose among several."""
    return float(np.ptp(np.arcsinh(np.nanquantile(dye, [_DIMMEST, 0.99]) / cofactor)))


def learn_dead(
    dye: np.ndarray,
    cofactor: float,
    scatter: Sequence[np.ndarray],
    stains: np.ndarray,
    debris: np.ndarray,
    samples: np.ndarray,
    n_samples: int,
) -> tuple[Cut, int, dict[int, Cut]]:
    """Outline the live cells on the dye and on side or forward ``scatter``, and say which of the two.

    The cut lies at the foot of the dead cells' peak. It rises over large, granular cells, which take up more
    dye and glow by themselves while they are alive. Most dead cells may have gone with the debris, so their
    peak is also sought with the dye of the ``debris`` put back.

    Live cells that some of the ``stains`` make bright get further outlines, on that stain and the dye.
    """
    if len(dye) < FEWEST_EVENTS:
        return TOO_FEW, 0, {}
    level = np.arcsinh(dye / cofactor)
    dimmest = sample_quantile(level, samples, n_samples, _DIMMEST).clip(min=_LOWEST)
    is_dim = level < dimmest[samples] + _LIVE_RANGE
    is_plain = is_dim & (level > 2 * _LOWEST)
    is_plain = is_plain if is_plain.any() else is_dim
    own = sample_quantile(level[is_plain], samples[is_plain], n_samples, 0.5)
    live = float(np.median(own))
    # A sample whose dimmest cells are as bright as dead ones is a killed control, and is not followed.
    shifts = bounded(own - live, _MOST_DRIFT) * np.exp(-(((own - live) / _FAR_APART) ** 6))
    level, drift = level - shifts[samples], along(1, shifts)

    sizes = [_Size.of(values, is_dim, samples, n_samples) for values in scatter]
    growth = sum((size.offsets for size in sizes), np.zeros(len(level)))
    # Cells do not grow as they die, so a bright peak of large ones is no peak of dead ones.
    is_small = sizes[-1].offsets < 0.2 if sizes else np.ones(len(level), bool)
    typical = glow.typicality([size.offsets for size in sizes], is_dim)
    regions = list(glow.marker_regions(stains, level, live, live + _APART, typical, samples))
    inside = [region.holds(stains, level) for region in regions]
    is_asked = is_small & ~(np.any(inside, axis=0) & (level > live + 1))
    small, large = level[is_asked], level[~is_small]
    found = _dead_peaks(small, live, large)
    if found := found or _dead_peaks(np.r_[small, np.arcsinh(debris / cofactor)], live, large):
        flat, dead = _beyond_intact_cells(found, small, typical[is_asked])
        note = "the bright peak of the dye"
    else:
        spread = np.quantile(level[is_plain], 0.84) - np.median(level[is_plain])
        flat, dead = live + max(_FAR_APART, 5 * spread), np.inf
        note = "far more dye than live cells have"
    lines = []
    for size in sizes:
        knots, limits = _bright_live_cells(level, live, dead, size.offsets, growth)
        lines.append((knots, np.maximum(flat, limits)))
    if all(np.ptp(limits) == 0 for _, limits in lines):
        top = max([flat, *(limits[0] for _, limits in lines)])
        cut, best, is_lost = Cut(note, box(y=(-np.inf, cofactor * np.sinh(top))), drift), 0, level >= top
    else:
        # The better plot spares more of the bright cells that are large, and fewer of those that are not.
        worth = np.where(level > flat, np.sign(growth - _LARGE), 0)
        kept = [level < np.interp(size.offsets, *line) for size, line in zip(sizes, lines, strict=True)]
        best = int(np.argmax([worth[rows].sum() for rows in kept]))
        corners = _below(np.exp(sizes[best].usual + lines[best][0]), cofactor * np.sinh(lines[best][1]))
        cut = Cut(f"{note}, with room for large live cells", corners, drift * along(0, sizes[best].shifts))
        is_lost = ~kept[best]
    needed = _needed(regions, inside, is_lost)
    return cut, best, {region.marker: Cut("", _outline(region, cofactor), drift) for region in needed}


def _needed(
    regions: list[glow.Region], inside: list[np.ndarray], is_lost: np.ndarray
) -> Iterator[glow.Region]:
    """Choose the regions that each save a fair number of further events, the best first."""
    while regions:
        saved = [np.count_nonzero(rows & is_lost) for rows in inside]
        if max(saved) < max(15, 0.001 * len(is_lost)):
            return
        yield regions[at := int(np.argmax(saved))]
        is_lost = is_lost & ~inside[at]


def _outline(region: glow.Region, cofactor: float) -> np.ndarray:
    """Give a region's corners, with the marker in its cofactors and the dye in linear units."""
    corners = _below(np.sinh(region.knots), cofactor * np.sinh(region.limits))
    return np.c_[corners[:, 0].clip(min=np.sinh(region.knots[0])), corners[:, 1]]


class _Size(NamedTuple):
    """A log scatter signal: that of the commonest dim cells, each sample's shift, and each event's offset."""

    usual: float
    shifts: np.ndarray
    offsets: np.ndarray

    @classmethod
    def of(cls, scatter: np.ndarray, is_dim: np.ndarray, samples: np.ndarray, n_samples: int) -> Self:
        size = log_size(scatter)
        usual = float(np.median(size[is_dim]))
        shifts = bounded(peak_shifts(size[is_dim], samples[is_dim], n_samples, usual, 0.2), 0.3)
        return cls(usual, shifts, size - usual - shifts[samples])


def _below(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Outline all that lies below a line, by its bends."""
    bends = np.r_[False, np.diff(y) != 0] | np.r_[np.diff(y) != 0, False]
    edge = [(-np.inf, y[0]), *zip(x[bends], y[bends], strict=True), (np.inf, y[-1])]
    return np.array([*edge, (np.inf, -np.inf), (-np.inf, -np.inf)])


def _dead_peaks(level: np.ndarray, live: float, large: np.ndarray) -> list[tuple[float, float]]:
    """Find the foot and top of each peak well above the live cells that is not of ``large`` ones."""
    if len(level) < FEWEST_EVENTS:
        return []
    profile, found = Profile(level, _BANDWIDTH, 0.7), []
    for top in profile.tops:
        if (valley := profile.valley_below(top)) is None:
            continue
        place = profile.grid[top]
        # The shallower the valley, the further off the peak must be.
        fill = np.interp(np.mean(valley), profile.grid, profile.counts) / profile.counts[top]
        n_small, n_large = (np.count_nonzero(np.abs(part - place) < 0.3) for part in (level, large))
        if place > live + _APART + fill / 2 and 4 * n_small > n_large:
            # Dying cells fill the valley, and are kept. An empty one is cut near its middle.
            found.append((max(min(valley[1], np.mean(valley) + 0.7), live + 1), place))
    return found


def _beyond_intact_cells(
    peaks: list[tuple[float, float]], level: np.ndarray, typical: np.ndarray
) -> tuple[float, float]:
    """Give the cut and the dead cells' peak. Dimmer peaks that scatter like live cells are spared.

    That needs a brighter peak which does not: in a fixed sample, dead cells may scatter like live ones too.
    """

    def is_intact(place: float) -> bool:
        near = typical[np.abs(level - place) < 0.3]
        return len(near) > 0 and np.median(near) > glow.INTACT

    if not (changed := [peak for peak in peaks if not is_intact(peak[1])]):
        return peaks[0]
    cut, dead = changed[0]
    if len(usual := level[typical > 0.5]) >= FEWEST_EVENTS:
        profile = Profile(usual, _BANDWIDTH, 0.7)
        for top in profile.tops[1:]:
            if (place := profile.grid[top]) < dead - 1 and is_intact(place):
                cut = max(cut, min(place + 3 * profile.flank(top, 1), (place + dead) / 2))
    return cut, dead


def _bright_live_cells(
    level: np.ndarray, live: float, dead: float, offsets: np.ndarray, growth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give steps of log scatter, and at each the level that its live populations stay below.

    A peak of the dye is alive if the cells' ``growth`` in both scatters accounts for it, and it is clearly
    dimmer than the ``dead`` or is a population with no dimmer cells of its size.
    """
    steps = np.floor(offsets / _BIN).clip(-1, 30).astype(int)
    limits = np.full(steps.max() + 2, live)
    n_bright = np.bincount(steps[level > dead - 1] + 1, minlength=len(limits))
    for step in range(len(limits) - 1):
        if len(rows := np.flatnonzero(steps == step)) < 30:
            continue
        profile = Profile(level[rows], _BANDWIDTH, 0.8)
        for top in profile.tops:
            place = profile.grid[top]
            near = rows[np.abs(level[rows] - place) < 0.4]
            if len(near) < max(15, 0.03 * len(rows)):
                continue
            allowed = live + 0.5 + np.clip(_GROWTH * np.median(growth[near]), 0, _BRIGHTEST_LIVE)
            # The largest dead cells may have no live ones beside them either, but they only thin out.
            is_alone = (level[rows] < place - 1).mean() < 0.1 and n_bright[step + 1] >= n_bright[step]
            limit = place + 1.28 * min(profile.flank(top, 1), 0.6) + 1.2
            if place < min(allowed, dead - 1):
                limits[step + 1] = min(limit, (place + dead) / 2)
            elif place < allowed and is_alone:
                limits[step + 1] = limit - 0.7
    return _BIN * (np.arange(len(limits)) - 0.5) - _REACH, np.maximum.accumulate(limits)

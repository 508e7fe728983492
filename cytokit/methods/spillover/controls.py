"""A dye's signal in every detector: what stained events have more than unstained ones.

Spillover is the ratio of two such differences (Bagwell and Adams 1993). Here the two groups of events are
found without gates. In units of the unstained tube's variation, autofluorescence is short and a dye is long,
so the dye is the direction that most of the far events share. Each bright event along it is compared with dim
events of the same scatter, and the spectrum is the median of those differences that agree best.
That passes over dead cells and aggregates, which are often the brightest events of a dim control.
"""

from typing import NamedTuple, Self

import numpy as np

from cytokit.methods.spillover.autofluorescence import cosines, robust_sd, split_variance

#: The fewest events that a background is taken of.
MIN_EVENTS = 20
_FEWEST_POSITIVE, _MOST_POSITIVE = 5, 1000
#: Events this bright beside the top of the stain give the spectrum; events this dim beside those, the base.
_BRIGHT = 0.4
_NEIGHBOURS = 10


class Control(NamedTuple):
    """One tube's events."""

    light: np.ndarray  # events x detectors
    scatter: np.ndarray  # events x scatter channels, of which there may be none

    def take(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.light[rows], self.scatter[rows])

    def thinned(self, most: int) -> Self:
        return self.take(slice(None, None, max(1, -(-len(self.light) // most))))

    def on_scale(self) -> Self:
        """Drop events that pile up at a detector's top: their other detectors are too bright for them."""
        finite = self.take(np.isfinite(self.light).all(axis=1) & np.isfinite(self.scatter).all(axis=1))
        tops = finite.light.max(axis=0, initial=-np.inf)
        at_top = finite.light == tops
        is_off = at_top.all(axis=0) & (tops < tops.max())
        return finite.take(~at_top[:, (at_top.sum(axis=0) > 1) & ~is_off].any(axis=1))

    def without_strays(self) -> Self:
        """Drop the few bright events of another colour that an unstained tube has from the tube before."""
        centre = np.median(self.light, axis=0)
        reach = np.maximum(20 * robust_sd(self.light), 3 * (np.quantile(self.light, 0.96, axis=0) - centre))
        strays = (self.light - centre > reach).any(axis=1) & (cosines(self.light, centre) < 0.9)
        return self.take(~strays) if strays.mean() < 0.2 else self

    def glow(self) -> np.ndarray:
        """Give the autofluorescence of the main population in every detector."""
        apart = np.abs(self.scatter - np.median(self.scatter, axis=0))
        main = (apart <= 3 * robust_sd(self.scatter)).all(axis=1)
        return np.median(self.light[main] if main.sum() >= MIN_EVENTS else self.light, axis=0)


class Stain(NamedTuple):
    """What a control shows of its dye."""

    #: The light that the dye adds to a bright event.
    signal: np.ndarray
    #: The bright events, and dim ones of the same scatter.
    positive: np.ndarray
    negative: np.ndarray
    n_positive: int
    #: How many times further out the bright events lie than all but one in 200 unstained ones.
    separation: float
    #: The cosine between the signal and the light of all unstained events, or of those of its scatter.
    like_glow: float
    #: The share of the bright events that have this dye's colour.
    purity: float


def stand_in(control: Control) -> Control | None:
    """Find a control's own negative events, for want of an unstained tube."""
    top = np.quantile(control.light, 1 - max(0.005, MIN_EVENTS / 2 / len(control.light)), axis=0)
    brightness = control.light[:, top.argmax()]
    floor = np.quantile(brightness, 0.05)
    dim = brightness <= floor + 0.1 * (top.max() - floor)
    if dim.sum() < MIN_EVENTS or np.median(brightness[dim]) > 0.1 * top.max():
        return None
    # The dim tail of the stain would pass for a kind of glow.
    low, middle = np.quantile(brightness[dim], [0.16, 0.5])
    return control.take(dim & (brightness <= middle + 4 * (middle - low)))


def measure_stain(control: Control, unstained: Control) -> Stain | None:
    """Measure the dye in events that are on scale. Gives ``None`` if none stand out from the unstained."""
    unstained = unstained.thinned(10_000).without_strays()
    shared, noise = split_variance(unstained.light)
    # Stained tubes have brighter glow than the unstained one shows, on their dead cells for one.
    sizes, directions = np.linalg.eigh(10 * shared + np.diag(noise))
    whiten = (directions / np.sqrt(sizes)).astype(np.float32)
    centre = np.median(unstained.light, axis=0)
    events, blanks = (control.light - centre) @ whiten, (unstained.light - centre) @ whiten
    offset, usual = _offset(events), np.median(_lengths(blanks))
    direction = _commonest_direction(events - offset, blanks)
    events -= offset - (offset @ direction) * direction  # dim events may be stained too
    lengths = _lengths(events)
    for _ in range(3):
        amounts, limit = events @ direction, max(np.quantile(blanks @ direction, 0.995), 2.5)
        stained = np.flatnonzero((amounts > limit) & (_astray(lengths, amounts, usual) < 3))
        if len(stained) < _FEWEST_POSITIVE:
            return None
        top = np.sort(amounts[stained])[::-1][min(len(stained) - 1, max(10, len(stained) // 20))]
        bright = stained[amounts[stained] >= _BRIGHT * top]
        level, positive = np.median(amounts[bright]), control.take(bright).thinned(_MOST_POSITIVE)
        # Faintly stained events serve as a base too: they differ from the bright ones by the dye alone.
        faint = amounts < np.clip(_BRIGHT * level, limit, 10 * limit)
        negative, near = _matched(positive, control.take(faint), unstained)
        added = positive.light.astype(np.float64) - np.median(negative[near], axis=1)
        heights = added @ whiten @ direction
        if (heights > 0).sum() < _FEWEST_POSITIVE:
            return None
        shapes = added[heights > 0] / heights[heights > 0, None]
        oddness = _oddness(shapes)
        signal = np.median(heights) * np.median(shapes[oddness <= 2], axis=0)
        direction = signal @ whiten / np.linalg.norm(signal @ whiten)
    if signal.max() <= 0:
        return None
    pool, near = _matched(positive, unstained.take(slice(0)), unstained)
    glows = np.array([unstained.light.mean(axis=0), pool[np.unique(near)].mean(axis=0)])
    negative, near = _matched(positive, control.take(amounts < limit), unstained)
    return Stain(
        # Dead cells may glow less than live ones of their scatter, but no dye takes light away.
        np.where(signal < -0.02 * signal.max(), 0, signal),
        positive.light[heights > 0][oddness <= 4],
        negative[np.unique(near)],
        int((amounts[stained] > 0.1 * top).sum()),
        float(level / limit),
        float(cosines(signal, glows).max()),
        float((_astray(lengths, amounts, usual) < 3)[lengths >= min(level / 2, lengths.max())].mean()),
    )


def _lengths(events: np.ndarray) -> np.ndarray:
    return np.linalg.norm(events, axis=1).clip(1e-9)


def _offset(events: np.ndarray) -> np.ndarray:
    """Find how the tube's dim events differ from the unstained tube's, as another donor's or carrier's do."""
    lengths = _lengths(events)
    order = np.argsort(lengths)
    dim = np.median(events[order[: len(order) // 4]], axis=0)
    return dim * (lengths[order[-10]] > 4 * np.linalg.norm(dim))


def _astray(lengths: np.ndarray, amounts: np.ndarray, usual: float) -> np.ndarray:
    """Give the squared distance from a direction, where 1 is usual for noise and a dye's own variation."""
    return (lengths**2 - amounts**2).clip(0) / (usual**2 + (0.15 * amounts) ** 2)


def _commonest_direction(events: np.ndarray, blanks: np.ndarray) -> np.ndarray:
    """Let the far events vote on each other's directions. The brightest few cannot outvote the many."""
    lengths, blank_lengths = _lengths(events), _lengths(blanks)
    far = np.argsort(-lengths)[: max(10, (lengths > np.quantile(blank_lengths, 0.99)).sum())]
    voters, offered = far[:: -(-len(far) // 2000)], np.union1d(far[:50], far[:: -(-len(far) // 150)])
    directions = (events[offered] / lengths[offered, None]).T
    amounts, limits = events[voters] @ directions, np.quantile(blanks[:2000] @ directions, 0.995, axis=0)
    astray = _astray(lengths[voters, None], amounts, np.median(blank_lengths))
    votes = np.log((amounts / limits.clip(2.5)).clip(1)) * np.exp(-(astray - 1).clip(0))
    return directions[:, votes.sum(axis=0).argmax()]


def _matched(positive: Control, own: Control, unstained: Control) -> tuple[np.ndarray, np.ndarray]:
    """Give dim events, and the nearest to each positive one in scatter: the tube's own, if any are near."""
    from scipy.spatial import KDTree

    pools = [unstained, own.thinned(10_000)] if len(own.light) >= MIN_EVENTS else [unstained]
    if not positive.scatter.shape[1]:
        light = pools[-1].thinned(2000).light
        return light, np.arange(len(light))[None]
    scale = robust_sd(np.concatenate([positive.scatter, pools[-1].scatter])).clip(1e-9)
    found = [KDTree(pool.scatter / scale).query(positive.scatter / scale, _NEIGHBOURS) for pool in pools]
    best = -1 if np.median(found[-1][0]) < max(0.5, 2 * np.median(found[0][0])) else 0
    return pools[best].light, found[best][1]


def _oddness(shapes: np.ndarray) -> np.ndarray:
    """Give each row's distance from the tightest third of the rows, where 1 is the edge of that third."""
    squares = (shapes**2).sum(axis=1)
    apart = squares[:, None] + squares - 2 * shapes @ shapes.T
    count = max(min(10, len(shapes)), len(shapes) // 3)
    middle = np.partition(apart, count - 1, axis=1)[:, count - 1].argmin()
    core = np.median(shapes[np.argsort(apart[middle])[:count]], axis=0)
    distances = np.linalg.norm(shapes - core, axis=1)
    return distances / max(np.sort(distances)[count - 1], 1e-30)

"""Which samples have their cells in the same places, and so might share one set of cuts.

Only compact populations count, and hardly by their size. Samples that differ in how much debris or how many
dead cells they hold must stay together, or cleaning would treat the groups of an experiment differently.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import squareform

from cytokit.methods.qc.debris import has_cells
from cytokit.methods.qc.landmarks import FEWEST_EVENTS, log_size, thinned

#: Samples differ clearly if their populations overlap less than this in forward and side scatter, or by these
#: logarithms in the width of their pulses and in the viability channel.
_OVERLAP, _PULSE, _DYE = 0.3, 0.2, 1.0
#: A kind of cell is about this wide in log forward and side scatter.
_BINS = np.array([0.08, 0.14])
#: Cuts of its own need this many events in a group.
_FEWEST = 500
_MOST_GROUPS, _MOST_FOUNDERS, _MOST_EVENTS = 8, 200, 2000
#: Dead cells are at least 7 times brighter than live ones, and the brightest of them 27 times.
_DEAD, _BRIGHTEST = 2.0, 3.3
MEASURES = ("forward scatter", "side scatter", "pulse width", "signal in the viability channel")


class Group(NamedTuple):
    """Some samples, and the logarithms of their cells' `MEASURES`; NaN where a channel is lacking."""

    samples: np.ndarray
    places: np.ndarray


def similar_samples(events: list[np.ndarray], cofactor: float) -> list[Group]:
    """Group samples, given as their events x `MEASURES`. The largest group comes first.

    The viability dye's ``cofactor`` serves to leave out each sample's dead cells.

    A tube of debris or of killed cells founds no group, since its own cuts would take it for good cells.
    """
    sizes = np.array([len(own) for own in events])
    events = [own[np.isfinite(own[:, :2]).all(axis=1)] for own in events]

    @cache
    def points(sample: int) -> tuple[np.ndarray, np.ndarray]:
        return _scatter(thinned(_dimmest(events[sample], cofactor), _MOST_EVENTS))

    founders = thinned(np.flatnonzero(sizes >= FEWEST_EVENTS), _MOST_FOUNDERS)
    founders = founders[[len(points(at)[0]) >= FEWEST_EVENTS for at in founders]]
    everyone = [Group(np.arange(len(events)), np.full(len(MEASURES), np.nan))]
    if len(founders) < 2:
        return everyone
    used = np.vstack([points(at)[0] for at in founders])
    grid = used.min(axis=0) - 4 * _BINS, (np.ptp(used, axis=0) / _BINS).astype(int) + 9
    known = _landscapes([points(at) for at in founders], *grid)
    tree = linkage(squareform(_distances(known, known), checks=False), "average")
    labels = min(fcluster(tree, 1, "distance"), fcluster(tree, _MOST_GROUPS, "maxclust"), key=np.max)
    if labels.max() == 1:
        return everyone

    parts = [labels == label for label in np.unique(labels)]
    parts.sort(key=lambda part: (-sizes[founders[part]].sum(), part.argmax()))
    pooled = [np.vstack([events[at] for at in founders[part]]) for part in parts]
    places = np.array([_median(known[1][part]) for part in parts])
    sound = [at for at in np.flatnonzero(~_have_failed(pooled, places)) if len(pooled[at]) >= _FEWEST]
    if len(sound) < 2:
        return everyone
    chunks = np.array_split(np.arange(len(events)), 1 + len(events) // _MOST_FOUNDERS)
    gaps = np.vstack([_distances(_landscapes([*map(points, chunk)], *grid), known) for chunk in chunks])
    nearest = np.argmin([gaps[:, parts[at]].mean(axis=1).round(2) for at in sound], axis=0)
    for number, at in enumerate(sound):
        nearest[founders[parts[at]]] = number
    return [Group(np.flatnonzero(nearest == number), places[at]) for number, at in enumerate(sound)]


def difference(group: Group, first: Group) -> str:
    """Say how a group's cells differ from those of the first."""
    gaps = zip(MEASURES, group.places - first.places, (0.15, 0.15, _PULSE / 2, _DYE / 1.5), strict=True)
    parts = [
        f"{float(f'{np.exp(gap):.2g}'):g} times the {name}" for name, gap, least in gaps if abs(gap) > least
    ]
    if not parts:
        return "has other populations in forward and side scatter than group 1"
    listed = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
    return f"has cells with {listed} of those in group 1"


def _dimmest(events: np.ndarray, cofactor: float) -> np.ndarray:
    """Drop the events that are far brighter in the dye than a sample's dimmest, however many they are."""
    level = np.arcsinh(events[:, 3] / cofactor)
    known = np.sort(level[np.isfinite(level)])
    return events[~(level > max(known[len(known) // 100], 0) + _DEAD)] if len(known) else events


def _scatter(events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the log scatter of the events that are on scale, and the logarithms of their other measures."""
    if len(events) == 0:
        return events[:, :2], events[:, 2:]
    logs = np.c_[log_size(events[:, 0]), log_size(events[:, 1])]
    is_inside = ((logs > logs.min(axis=0)) & (logs < logs.max(axis=0))).all(axis=1)
    return logs[is_inside], np.log(np.abs(events[is_inside, 2:]).clip(1e-30))


def _landscapes(
    points: list[tuple[np.ndarray, np.ndarray]], corner: np.ndarray, shape: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Map each sample's compact populations, and take the `MEASURES` of the events in them."""
    maps, places = np.zeros((len(points), shape.prod()), np.float32), np.full((len(points), 4), np.nan)
    for at, (scatter, others) in enumerate(points):
        if len(scatter) == 0:
            continue
        bins = np.ravel_multi_index(((scatter - corner) / _BINS).astype(int).T, shape, "clip")
        counts = np.bincount(bins, minlength=shape.prod()).reshape(shape).astype(np.float32)
        peaks = (gaussian_filter(counts, 1) - gaussian_filter(counts, 3)).ravel()
        peaks = (peaks - 0.1 * peaks.max()).clip(0)
        if (is_cell := peaks[bins] > 0).any():
            maps[at] = np.sqrt(peaks / peaks.sum())
            places[at] = np.sort(np.c_[scatter, others][is_cell], axis=0)[is_cell.sum() // 2]
    return maps, places


def _distances(first: tuple[np.ndarray, np.ndarray], second: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Compare landscapes, on a scale where 1 is a clear difference."""
    gaps = (1 - first[0] @ second[0].T).clip(0) / (1 - _OVERLAP)
    for column, clear in (2, _PULSE), (3, _DYE):
        gaps = np.fmax(gaps, np.abs(first[1][:, column, None] - second[1][:, column]) / clear)
    return gaps


def _median(places: np.ndarray) -> np.ndarray:
    return np.ma.median(np.ma.masked_invalid(places), axis=0).filled(np.nan)


def _have_failed(groups: list[np.ndarray], places: np.ndarray) -> np.ndarray:
    """Mark the groups that look like the debris of another, or like its dead cells."""
    are_cells = np.array([has_cells(*events[:, :2].T) for events in groups])
    size, dye = places[:, 0], places[:, 3]
    is_debris = ~are_cells & (size < size[are_cells].max(initial=-np.inf))
    # Live cells at a high gain have dead ones far above them, or noise that reaches below zero.
    low, high = np.transpose([np.quantile(np.nan_to_num(events[:, 3]), [0.02, 0.998]) for events in groups])
    may_be_dead = (low > 0) & (high < np.exp(dye + _BRIGHTEST))
    is_like_dead = (size[:, None] < size + 0.2) & (dye[:, None] > dye + _DEAD)
    return is_debris | (may_be_dead & is_like_dead.any(axis=1))

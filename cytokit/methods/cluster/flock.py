"""FLOCK."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

from cytokit._core.errors import InputError
from cytokit._core.log import logger
from cytokit.methods.blocks.graphs import components
from cytokit.methods.blocks.groups import group_means
from cytokit.methods.blocks.kmeans import lloyd
from cytokit.methods.blocks.merging import cut_tree
from cytokit.methods.blocks.nearest import nearest_centre
from cytokit.methods.blocks.sampling import subsample
from cytokit.methods.cluster.base import Clusterer

_FEWEST_BINS, _MOST_BINS = 6, 50
_STEPS = np.linspace(0, 1, 5, dtype=np.float32)[:, None]


@dataclass(kw_only=True)
class FLOCK(Clusterer):
    """Dense boxes of a grid seed k-means, whose clusters are then split at valleys and merged without.

    It follows release 2.0, on ``max_cells`` cells, whose boundaries label the rest. With some 20 markers or
    more, nearly every cell is alone in its box and the original gives up. This one then warns and tries
    fewer bins than the original's six. Supercells count by their size over the mean size.

    Parameters
    ----------
    n_clusters
        The most clusters, reached by merging. ``None`` stops when a valley parts every pair.
    n_bins
        The bins on each marker. ``None`` takes the number with the most occupied boxes per bin.
    min_density
        The cells that make a box dense. ``None`` takes the knee of the boxes' counts.
    max_cells
        The most cells that are clustered.
    """

    name = "flock"
    citation = "Qian et al. 2010, Cytometry B 78:S69"
    scaling = "Fits 200,000 cells; its boundaries label the rest"
    verified = "FLOCK 2.0: ARI 0.98 to 1 on the 4 panel sets that it accepts"

    n_clusters: int | None = None
    n_bins: int | None = None
    min_density: int | None = None
    max_cells: int = 200_000

    def _fit(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        rows, weights = subsample(weights, self.max_cells, rng)
        sample, weights = values[rows], weights / weights.mean()
        self.mean_ = np.average(sample, axis=0, weights=weights).astype(np.float32)
        spread = np.sqrt(np.average((sample - self.mean_) ** 2, axis=0, weights=weights))
        self.scale_ = np.where(np.ptp(sample, axis=0) > 0, spread, 1).astype(np.float32)
        cells = (sample - self.mean_) / self.scale_

        seeds, groups = lloyd(cells, self._seeds(cells, weights), weights=weights, max_iter=9, tolerance=0)
        present, groups = np.unique(groups, return_inverse=True)
        self.seeds_ = seeds[present]
        members = [np.flatnonzero(groups == group) for group in range(len(present))]
        self.planes_ = np.array([_splitting_plane(cells[own], weights[own]) for own in members], np.float32)
        fine = self._assign(values)
        self.merges_, self.n_apart_ = _merge_without_valleys(cells, weights, fine[rows])
        return fine

    def _assign(self, values: np.ndarray) -> np.ndarray:
        cells = (values - self.mean_) / self.scale_
        groups = nearest_centre(cells, self.seeds_)[0]
        beyond = np.einsum("ij,ij->i", cells, self.planes_[groups, :-1]) > self.planes_[groups, -1]
        second_halves = len(self.seeds_) - 1 + self.planes_.any(axis=1).cumsum(dtype=np.int32)
        return np.where(beyond, second_halves[groups], groups)

    def _merge(self, n_clusters: int | None) -> np.ndarray:
        return cut_tree(self.merges_, n_clusters or self.n_apart_)

    def _seeds(self, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Find the centres of the regions of dense boxes."""
        low, spans = cells.min(axis=0), np.ptp(cells, axis=0).astype(np.float64)
        spans[spans == 0] = 1
        unit = (cells - low) / spans
        chosen = self.n_bins or _choose_bins(unit, weights)
        for n_bins in [chosen] if self.n_bins else range(chosen, 1, -1):
            keys, boxes, counts = _boxes(unit, weights, n_bins)
            dense = counts >= (self.min_density or _knee(counts))
            if dense.sum() > 1:
                break
        else:
            raise InputError(
                f"flock finds no two dense boxes among {len(cells):,} cells on {cells.shape[1]} markers. "
                "Give it more cells or fewer markers, or use another method."
            )
        if n_bins < _FEWEST_BINS and not self.n_bins:
            logger.warning(f"flock: the original's grid is too sparse here, so this one has {n_bins} bins.")
        self.n_bins_ = n_bins
        touching = _adjacent(keys[dense], cells.shape[1])
        regions = np.where(dense, components(*touching, int(dense.sum()))[dense.cumsum() - 1], -1)[boxes]
        in_bins = group_means(cells, regions, regions.max() + 1, weights) * n_bins / spans
        groups = np.append(_join_near(in_bins, min(2 ** cells.shape[1], 128)), -1)[regions]
        return group_means(cells, groups, groups.max() + 1, weights)


def _strides(n_markers: int) -> np.ndarray:
    """Give what one bin on each marker adds to a box's key. The boxes are too many to number in order."""
    return np.random.default_rng(0).integers(-(2**63), 2**63, n_markers)


def _boxes(unit: np.ndarray, weights: np.ndarray, n_bins: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give the sorted keys of the occupied boxes, each cell's box, and each box's count."""
    bins = np.minimum((unit * n_bins).astype(np.int64), n_bins - 1)
    keys, boxes = np.unique(bins @ _strides(unit.shape[1]), return_inverse=True)
    return keys, boxes, np.maximum(np.bincount(boxes, weights).round().astype(np.intp), 1)


def _choose_bins(unit: np.ndarray, weights: np.ndarray) -> int:
    best = 0.0
    for n_bins in range(_FEWEST_BINS, _MOST_BINS + 1):
        occupied = len(_boxes(unit, weights, n_bins)[0])
        if occupied >= 0.95 * len(unit) or occupied / n_bins < best:
            return n_bins - 1
        best = occupied / n_bins
    return _MOST_BINS


def _knee(counts: np.ndarray) -> int:
    bends = np.diff(np.bincount(counts)[2:], 2)
    return 3 + int(bends.argmax()) if bends.max(initial=0) > 0 else 3


def _adjacent(keys: np.ndarray, n_markers: int) -> tuple[np.ndarray, np.ndarray]:
    """Pair the boxes that share a face."""
    wanted = keys[:, None] + _strides(n_markers)
    found = np.searchsorted(keys, wanted) % len(keys)
    box, marker = np.nonzero(keys[found] == wanted)
    return box, found[box, marker]


def _join_near(centres: np.ndarray, most: int) -> np.ndarray:
    """Join centres within a bin on every marker, or as many tenths as leave from two to ``most`` groups."""
    from scipy.spatial import KDTree

    def join(tenths: int) -> np.ndarray:
        pairs = KDTree(centres).query_pairs(tenths / 10, np.inf, output_type="ndarray")
        return components(pairs[:, 0], pairs[:, 1], len(centres))

    groups = join(tenths := 10)
    while groups.max() >= most and tenths < 50:
        groups = join(tenths := tenths + 1)
    while groups.max() == 0 and tenths > 1:
        groups = join(tenths := tenths - 1)
    return groups


def _has_valley(cells: np.ndarray, weights: np.ndarray, ends: np.ndarray, n_nearest: int) -> bool:
    """Tell whether a point between two centres is farther from its nearest cells than both centres are."""
    points = ends[0] + _STEPS * (ends[1] - ends[0])
    squares = sum((column - at[:, None]) ** 2 for column, at in zip(cells, points.T, strict=True))
    n_rows = min(int(np.ceil(n_nearest / weights.min())), len(weights))
    rows = np.argpartition(squares, n_rows - 1, axis=1)[:, :n_rows]
    rows = np.take_along_axis(rows, np.argsort(np.take_along_axis(squares, rows, 1), axis=1), 1)
    counted = np.diff(np.minimum(weights[rows].cumsum(axis=1), n_nearest), prepend=0)
    sparseness = (counted * np.take_along_axis(squares, rows, 1)).sum(axis=1)
    return sparseness[1:-1].max() > max(sparseness[0], sparseness[-1])


def _n_nearest(smaller: float, n_markers: int) -> int:
    return int(max(1, int(np.sqrt(smaller))) * (np.e if n_markers <= 3 else 1))


def _splitting_plane(cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Halve a group by 2-means on its three widest markers: a normal and an offset, 0 without a valley."""
    plane, low, spans = np.zeros(cells.shape[1] + 1), cells.min(axis=0), np.ptp(cells, axis=0)
    spans[spans == 0] = 1
    unit = (cells - low) / spans
    mean = weights @ unit / weights.sum()
    widest = np.argsort(-(weights @ (unit - mean) ** 2), kind="stable")[:3]
    unit, starts = unit[:, widest], np.tile(mean[widest], (2, 1))
    starts[:, 0] = (starts[:, 0] + [0, 1]) / 2
    ends, halves = lloyd(unit, starts, weights=weights, max_iter=9, tolerance=0)
    smaller = np.bincount(halves, weights, 2).min()
    if smaller and _has_valley(
        unit.T, weights, group_means(unit, halves, 2, weights), _n_nearest(smaller, 3)
    ):
        plane[widest] = (ends[1] - ends[0]) / spans[widest]
        plane[-1] = (ends[1] - ends[0]) @ ends.mean(axis=0) + plane[:-1] @ low
    return plane


def _merge_without_valleys(
    cells: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, int]:
    """Merge the nearest pair without a valley, else the nearest. Also count the groups when none is left."""
    from scipy.spatial.distance import pdist

    n_groups, columns = int(groups.max()) + 1, np.ascontiguousarray(cells.T)
    rows = [np.flatnonzero(groups == group) for group in range(n_groups)]
    sizes, centres = [weights[own].sum() for own in rows], list(group_means(cells, groups, n_groups, weights))
    lows, highs = [cells[own].min(axis=0) for own in rows], [cells[own].max(axis=0) for own in rows]

    @cache
    def parted(one: int, other: int) -> bool:
        spans = np.maximum(highs[one], highs[other]) - np.minimum(lows[one], lows[other])
        gaps = np.abs(centres[one] - centres[other]) / np.where(spans > 0, spans, np.inf)
        markers, both = np.argsort(-gaps, kind="stable")[:3], np.concatenate([rows[one], rows[other]])
        ends = np.array([centres[one], centres[other]], np.float32)[:, markers]
        n_nearest = _n_nearest(min(sizes[one], sizes[other]), len(columns))
        return _has_valley(np.array([columns[at][both] for at in markers]), weights[both], ends, n_nearest)

    alive, merges, n_apart = list(range(n_groups)), [], min(2, n_groups)
    while len(alive) > 1:
        pairs = list(combinations(alive, 2))
        order = np.argsort(pdist([centres[group] for group in alive]), kind="stable")
        pair = next((pairs[at] for at in order if not parted(*pairs[at])), None)
        if pair is None:
            pair, n_apart = pairs[order[0]], max(n_apart, len(alive))
        one, other = pair
        merges.append(pair)
        alive = [*(group for group in alive if group not in pair), len(rows)]
        rows.append(np.concatenate([rows[one], rows[other]]))
        sizes.append(sizes[one] + sizes[other])
        centres.append((sizes[one] * centres[one] + sizes[other] * centres[other]) / sizes[-1])
        lows.append(np.minimum(lows[one], lows[other]))
        highs.append(np.maximum(highs[one], highs[other]))
    return np.array(merges, np.int32).reshape(-1, 2), n_apart

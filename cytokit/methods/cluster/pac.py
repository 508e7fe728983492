"""PAC, partition-assisted clustering: the half of PAC-MAN that clusters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from cytokit._core.errors import missing, require_count
from cytokit._core.parallel import map_chunks
from cytokit.methods.blocks.groups import group_means
from cytokit.methods.blocks.kmeans import lloyd
from cytokit.methods.blocks.merging import cut_tree
from cytokit.methods.blocks.moments import Moments, merge_closest
from cytokit.methods.cluster.base import Clusterer

MAX_LEAVES = 1000
_QUARTERS = np.array([0.25, 0.5, 0.75])


@dataclass(kw_only=True)
class PAC(Clusterer):
    """Cuts the cells into boxes, runs k-means from the boxes' means, and merges by Mahalanobis distance.

    It is deterministic, and pools all samples. `MAN` clusters them one by one and then matches the clusters.

    Parameters
    ----------
    n_clusters
        The number of clusters.
    n_leaves
        The number of boxes, and so of fine clusters. By default 40; past 30 clusters, twice as many.
    partition
        How a box is cut. ``"dsp"`` is the R package's rule of largest discrepancy, which compares and cuts
        beside the places that the publication names; ``"dsp_published"`` uses those places. ``"bsp"`` halves
        the side with the best Bayesian score one cut ahead, as published: the package draws one at random.
    max_iter
        The most rounds of k-means.
    """

    name = "pacman"
    citation = "Li et al. 2017, PLoS Comput Biol 13:e1005875"
    scaling = "Linear in the cells"
    verified = "PAC 1.1.6: the same labels on 5 of the 6 panel sets, ARI 0.83 on the other"

    n_clusters: int = 20
    n_leaves: int | None = None
    partition: Literal["dsp", "dsp_published", "bsp"] = "dsp"
    max_iter: int = 50

    def _fit(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.partition not in _RULES:
            raise missing("partition", self.partition, _RULES)
        n_leaves = self.n_leaves or (40 if self.n_clusters <= 30 else 2 * self.n_clusters)
        require_count("n_leaves", n_leaves, MAX_LEAVES)
        require_count("n_clusters", self.n_clusters, n_leaves, "the number of boxes in n_leaves=")
        # The original leaves boxes of under 100 cells whole, which gives a small sample too few clusters.
        least = min(100, weights.sum() / (2 * self.n_clusters))
        boxes = _partition(values, weights, n_leaves, least, _RULES[self.partition])
        starts = group_means(values, boxes, boxes.max() + 1, weights)
        centres, labels = lloyd(values, starts, weights=weights, max_iter=self.max_iter, tolerance=0)
        used = np.bincount(labels, minlength=len(centres)) > 0
        self.centres_, labels = centres[used], (used.cumsum(dtype=np.int32) - 1)[labels]
        self.merges_ = merge_closest(Moments.of(values, labels, len(self.centres_), weights), _distances)
        return labels

    def _merge(self, n_clusters: int | None) -> np.ndarray:
        return cut_tree(self.merges_, n_clusters or self.n_clusters)


def _distances(moments: Moments, group: int) -> np.ndarray:
    """Take the lesser Mahalanobis distance, or the Euclidean one where a covariance cannot be trusted."""
    n_markers = moments.means.shape[1]
    trusted = (moments.sizes > n_markers) & (moments.conditions <= 1e5) & (n_markers > 1)
    euclidean = np.linalg.norm(moments.means - moments.means[group], axis=1)
    return np.where(trusted & trusted[group], np.minimum(*moments.mahalanobis(group)), euclidean)


class _Box(NamedTuple):
    rows: np.ndarray
    low: np.ndarray
    high: np.ndarray


def _partition(
    values: np.ndarray, weights: np.ndarray, n_leaves: int, least: float, rule: Callable
) -> np.ndarray:
    """Cut every box once a sweep, the newest first, until there are enough. Give each row's box."""
    low, high = values.min(axis=0).astype(np.float64), values.max(axis=0).astype(np.float64)
    waiting, whole, count = [_Box(np.arange(len(values)), low, high)], [], 1
    while waiting:
        sweep, waiting = waiting, []
        for box in sweep:
            # Constant markers are never cut. A box that has shrunk to nothing holds copies of one cell.
            vanished = (box.high - box.low < 1e-8 * (high - low)).any() or (low == high).all()
            if count >= n_leaves or vanished or weights[box.rows].sum() < least:
                whole.append(box)
                continue
            marker, share = rule(values, weights, box)
            cut = box.low[marker] + share * (box.high[marker] - box.low[marker])
            below, on_marker = values[box.rows, marker] <= cut, np.arange(len(low)) == marker
            lower = _Box(box.rows[below], box.low, np.where(on_marker, cut, box.high))
            upper = _Box(box.rows[~below], np.where(on_marker, cut, box.low), box.high)
            halves = [half for half in (lower, upper) if len(half.rows)]
            waiting, count = halves + waiting, count + len(halves) - 1
    labels = np.empty(len(values), np.int32)
    for number, box in enumerate(whole):
        labels[box.rows] = number
    return labels


def _over_rows(total: Callable, values: np.ndarray, weights: np.ndarray, box: _Box) -> np.ndarray:
    """Add up ``total(values, weights)`` over a box's rows, a piece at a time."""
    return np.add.reduce(
        map_chunks(lambda part: total(values[box.rows[part]], weights[box.rows[part]]), len(box.rows), 4096)
    )


def _under_quarters(values: np.ndarray, weights: np.ndarray, box: _Box) -> np.ndarray:
    """Total the weight in the first one, two and three quarters of each side: markers x 3."""
    edges = (box.low + _QUARTERS[:, None] * (box.high - box.low)).astype(np.float32)
    return _over_rows(lambda cells, mass: mass @ (cells < edges[:, None]), values, weights, box).T


def _largest_gap(values: np.ndarray, weights: np.ndarray, box: _Box, *, published: bool) -> tuple[int, float]:
    """Cut where the cells depart most from an even spread."""
    shares = _under_quarters(values, weights, box) / weights[box.rows].sum()
    if not published:
        shares = np.pad(shares[:, :2], ((0, 0), (1, 0)))
    gaps = np.abs(shares - _QUARTERS) * (box.high > box.low)[:, None]
    marker, place = divmod(int(gaps.argmax()), 3)
    return marker, (place + 1) / (4 if published else 5)


def _best_look_ahead(values: np.ndarray, weights: np.ndarray, box: _Box) -> tuple[int, float]:
    """Halve the side after which one more halving, of either half, gives the likeliest three boxes."""
    from scipy.special import gammaln

    middle, total = ((box.low + box.high) / 2).astype(np.float32), weights[box.rows].sum()
    in_lower = _over_rows(
        lambda cells, mass: (cells < middle).T * mass @ (cells < middle), values, weights, box
    )
    lower = in_lower.diagonal().copy()
    in_upper = lower - in_lower
    quarters = _under_quarters(values, weights, box)
    np.fill_diagonal(in_lower, quarters[:, 0])
    np.fill_diagonal(in_upper, quarters[:, 2] - lower)

    def score(half: np.ndarray, part: np.ndarray) -> np.ndarray:
        # Each cell of the half that is cut again lies in half the volume.
        return gammaln(part + 2) + gammaln(half - part + 2) + gammaln(total - half + 2) + half * np.log(2)

    scores = np.maximum(score(lower[:, None], in_lower), score(total - lower[:, None], in_upper))
    varies = box.high > box.low
    return int(np.where(varies, scores[:, varies].max(axis=1), -np.inf).argmax()), 0.5


_RULES: dict[str, Callable] = {
    "dsp": partial(_largest_gap, published=False),
    "dsp_published": partial(_largest_gap, published=True),
    "bsp": _best_look_ahead,
}

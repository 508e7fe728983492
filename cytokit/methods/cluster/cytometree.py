"""Cytometree."""

from dataclasses import dataclass
from math import exp, log, log1p

import numpy as np

from cytokit._core.errors import require_positive
from cytokit._core.log import progress
from cytokit._core.parallel import map_chunks
from cytokit.methods.blocks.jit import bare_kernel
from cytokit.methods.cluster.base import Clusterer
from cytokit.methods.cluster.ccast import CCAST, InferenceNode

_BINS = 256
_FEWEST_ROWS = 5


@dataclass(kw_only=True)
class Cytometree(Clusterer):
    """A binary tree that splits each node on its most bimodal marker, until none is bimodal.

    Two Gaussians of equal variance are compared with one, on a histogram of the node, so every cell is used
    and the time is linear. A marker is used once on a path. ``ck.pl.split_tree`` draws the tree, and `gates`
    gives it as a gating strategy. Name the leaves with ``ck.tl.name_clusters``: the package's own annotation
    is not offered, nor its variant for mass cytometry, whose zeros look like a mode and give many leaves.

    Parameters
    ----------
    threshold
        The least gain in AIC per cell for which a node is split. A higher one gives fewer leaves.
    min_leaf
        The fewest cells in a leaf. It has 5 rows in any case.
    """

    name = "cytometree"
    citation = "Commenges et al. 2018, Cytometry A 93:1132"
    scaling = "Linear in the cells"
    verified = "cytometree 2.0.6 on 3 panel sets: ARI 1, 1 and 0.90"

    threshold: float = 0.1
    min_leaf: int = 1

    gates = CCAST.gates

    def _fit(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        require_positive("threshold", self.threshold)
        self.tree_ = InferenceNode(0)
        growing = [(self.tree_, np.arange(len(values)), np.arange(values.shape[1]))]
        for _ in progress(range(values.shape[1]), self.name, unit="level"):
            parents, growing = growing, []
            for node, rows, markers in parents:
                if split := self._best_split(values[rows].T[markers], weights[rows]):
                    node.marker, node.threshold = int(markers[split[0]]), split[1]
                    node.children = InferenceNode(0), InferenceNode(0)
                    below = values[rows, node.marker] < node.threshold
                    low, high, unused = *node.children, markers[markers != node.marker]
                    growing += [(low, rows[below], unused), (high, rows[~below], unused)]
        for number, leaf in enumerate(self.tree_.leaves()):
            leaf.label = number
        return self._assign(values)

    def _assign(self, values: np.ndarray) -> np.ndarray:
        return self.tree_.apply(values)

    def _best_split(self, columns: np.ndarray, weights: np.ndarray) -> tuple[int, float] | None:
        if len(weights) < 2 * _FEWEST_ROWS:
            return None
        gains, cuts = bimodality(columns, weights)
        for marker in np.argsort(-gains, kind="stable")[: np.count_nonzero(gains >= self.threshold)]:
            below = columns[marker] < float(cuts[marker])
            sides = weights[below], weights[~below]
            if all(len(side) >= _FEWEST_ROWS and side.sum() >= self.min_leaf for side in sides):
                return int(marker), float(cuts[marker])
        return None


def bimodality(columns: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For markers x cells, give the AIC per cell that two Gaussians gain over one, and where they cross."""
    total = weights.sum()
    shares = weights / total

    def fit(markers: slice) -> np.ndarray:
        means = columns[markers] @ shares
        centred = columns[markers] - means[:, None]
        low, span = centred.min(axis=1, keepdims=True), np.ptp(centred, axis=1, keepdims=True)
        spreads = np.where(span[:, 0] > 0, np.sqrt(centred**2 @ shares), 1)
        bins = ((centred - low) * ((_BINS - 1) / np.where(span > 0, span, 1))).astype(np.intp)
        bins = (bins + _BINS * np.arange(len(bins))[:, None]).ravel()
        masses, sums = (
            np.bincount(bins, summed.ravel(), _BINS * len(means)).reshape(-1, _BINS)
            for summed in (np.tile(shares, len(means)), centred * shares)
        )
        # mclust starts from the median, or from the first of 2/3, 3/4, ... that is above the minimum.
        start = 1 - 1 / np.maximum(2, np.floor(1 / np.maximum(1 - masses[:, :1], 1e-12)) + 1)
        upper = masses.cumsum(axis=1) > start + 1e-9
        sums /= spreads[:, None]
        found = np.zeros((2, len(means)))
        offsets = np.log(spreads) + (log(2 * np.pi) + 1) / 2
        _two_gaussians(masses, sums, (masses * upper).sum(axis=1), (sums * upper).sum(axis=1), offsets, found)
        return np.array([2 * found[0] - 4 / total, means + spreads * found[1]])

    gains, cuts = np.hstack(map_chunks(fit, len(columns), max(1, 100_000 // len(weights))))
    return gains, cuts


@bare_kernel
def _two_gaussians(
    masses: np.ndarray,
    sums: np.ndarray,
    upper_masses: np.ndarray,
    upper_sums: np.ndarray,
    offsets: np.ndarray,
    found: np.ndarray,
) -> None:
    """Run EM on standardised histograms, where the upper Gaussian's mass and sum fix all else.

    It stops as mclust does, relative to the log-likelihood in the original units: the gain less the offset.
    """
    for marker in range(len(masses)):
        mass, total, before = upper_masses[marker], upper_sums[marker], -1e30
        while 1e-9 < mass < 1 - 1e-9 and total > 1e-9:
            low, high = -total / (1 - mass), total / mass
            variance = 1 + 1e-9 + low * high
            slope = (high - low) / variance
            cut = (high + low) / 2 - log(mass / (1 - mass)) / slope
            gain = log(1 - mass) + (1 - log(variance) - (1 + low * low) / variance) / 2
            mass, total = 0.0, 0.0
            for at in range(_BINS):
                if masses[marker, at] > 0:
                    odds = slope * (sums[marker, at] / masses[marker, at] - cut)
                    rest = exp(-abs(odds))
                    chance = (1.0 if odds > 0 else rest) / (1 + rest)
                    gain += masses[marker, at] * ((odds + abs(odds)) / 2 + log1p(rest))
                    mass += chance * masses[marker, at]
                    total += chance * sums[marker, at]
            found[0, marker], found[1, marker] = gain, cut
            if not gain - before > 1e-5 * abs(gain - offsets[marker]) + 1e-8:
                break
            before = gain

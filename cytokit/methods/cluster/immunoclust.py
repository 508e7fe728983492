"""immunoClust."""

from dataclasses import dataclass
from math import lgamma, log, pi

import numpy as np

from cytokit._core.errors import InputError, require_positive
from cytokit._core.log import progress
from cytokit.methods.blocks.ellipsoids import Ellipsoids, expand, posteriors, variance_floor
from cytokit.methods.blocks.merging import cut_tree
from cytokit.methods.blocks.moments import Moments, merge_closest
from cytokit.methods.blocks.sampling import subsample
from cytokit.methods.cluster.base import Clusterer
from cytokit.methods.cluster.hierarchy import ward_linkage

_DOF, _BUILD_UP, _FINAL, _MOST_PARTS, _SEED_CELLS, _SEED_GROUPS = 5, 6, 4, 8, 1500, 16


@dataclass(kw_only=True)
class ImmunoClust(Clusterer):
    """A mixture of t distributions, grown by splitting components while the sample doubles.

    This is the package's clustering of cells, without its tuning of the asinh scale or its matching of
    clusters between samples. It is fitted to ``max_cells`` cells, and every cell goes to its most probable
    component. The model-based tree that seeds a split starts from 16 Ward clusters, not from single cells.
    Variances have a floor, and singular components are dropped where the package makes them diagonal.
    As in the package, no density counts above 1, so the units matter: it is made for an asinh scale. Without
    a floor, the package's components collapse on a marker's exact zeros and take every cell that has one, so
    on such mass cytometry it finds fewer clusters. This is by far the slowest method on wide panels.

    Parameters
    ----------
    bias
        The weight of the penalty in the integrated classification likelihood. More gives fewer clusters.
    max_cells
        The most cells that are fitted.
    """

    name = "immunoclust"
    citation = "Sörensen et al. 2015, Cytometry A 87:603"
    scaling = "Fits 20,000 cells; the mixture labels the rest"
    verified = (
        "immunoClust 1.39: ARI 0.54 and 0.23 on 2 panel sets. With the first's zeros spread out, "
        "0.39 to 0.62, where its own seeds agree at 0.40"
    )

    bias: float = 0.3
    max_cells: int = 20_000

    def _fit(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        require_positive("bias", self.bias)
        rows, weights = subsample(weights, self.max_cells, rng)
        self.varying_ = np.ptp(values[rows], axis=0) > 0
        if not self.varying_.any():
            raise InputError("immunoclust needs cells that differ, but these are all the same.")
        # The evidence for a split is in the rows: a supercell is one point, not many equal ones.
        cells, weights = values[rows][:, self.varying_], weights / weights.mean()
        floor = variance_floor(cells)
        mixture = Ellipsoids(np.ones(1), cells.mean(axis=0, dtype=float)[None], 1e4 * floor[None], _DOF)
        for step in progress(range(_BUILD_UP + _FINAL + 1), self.name, unit="round"):
            rows, masses = subsample(weights, max(len(cells) >> max(0, _BUILD_UP - step), 1), rng)
            terms = expand(cells[rows])
            n_before = len(mixture.shares)
            mixture = self._em(mixture, terms, masses, floor, 1e-5)[0]
            if step == _BUILD_UP + _FINAL:
                break
            grown = self._grow(mixture, cells[rows], terms, masses, floor, rng)
            if step >= _BUILD_UP and len(grown.shares) == len(mixture.shares) <= n_before:
                break
            mixture = grown
        self.mixture_ = mixture
        return self._assign(values)

    def _count_fine(self) -> int:
        return len(self.mixture_.shares)

    def _assign(self, values: np.ndarray) -> np.ndarray:
        def label(rows: slice, terms: np.ndarray, joint: np.ndarray) -> np.ndarray:
            return _capped(self.mixture_, joint).argmax(axis=0)

        return np.concatenate(self.mixture_.scan(values[:, self.varying_], label))

    def _grow(
        self,
        mixture: Ellipsoids,
        cells: np.ndarray,
        terms: np.ndarray,
        weights: np.ndarray,
        floor: np.ndarray,
        rng: np.random.Generator,
    ) -> Ellipsoids:
        """Replace the components that gain most by their parts, until those number twice the components."""
        joint, distances = _expect(mixture, terms)
        chances, n_parts = posteriors(joint)[0], len(joint)
        parts, splits = [mixture.take([part]) for part in range(n_parts)], []
        for part, own in enumerate(chances):
            rows = np.flatnonzero((chances * (chances > own)).sum(axis=0) <= 0.8)
            if len(rows) >= max(_MOST_PARTS, 2 * len(floor) + 2):
                masses = (weights * own)[rows]
                seeds, tree = _seed_tree(cells[rows], masses, distances[part, rows], rng)
                found = self._split(
                    parts[part], terms.take(rows, axis=1), masses, seeds, tree, floor, n_parts
                )
                splits.append((*found, part))
        n_new = 0
        for gain, split, part in sorted(splits, key=lambda found: -found[0]):
            if gain > 0 and n_new < max(8, 2 * n_parts):
                parts[part], n_new = split, n_new + len(split.shares)
        return Ellipsoids.joined(parts, mixture.shares)

    def _split(
        self,
        whole: Ellipsoids,
        terms: np.ndarray,
        weights: np.ndarray,
        seeds: np.ndarray,
        partitions: list[np.ndarray],
        floor: np.ndarray,
        n_others: int,
    ) -> tuple[float, Ellipsoids]:
        """Fit 2 to 8 parts to a component's cells, and give the best gain per part with its fit."""
        previous, base = self._em(whole, terms, weights, floor, 1e-4)
        best, before, total, seed_terms = (0.0, whole), base, weights.sum(), terms[:, seeds]
        for labels in partitions:
            members = labels == np.arange(labels.max() + 1)[:, None]
            start = _maximise(seed_terms, members * weights[seeds], 1, floor)
            split, fit = self._em(start, terms, weights, floor, 1e-4)
            n_parts = len(split.shares)
            # As in the package, a fit may instead be measured against the one with fewer parts before it.
            gain = fit - (min(base, before) if n_parts > len(previous.shares) else base)
            cost = _cost(total, len(floor), n_others + n_parts - 1) - _cost(total, len(floor), n_others)
            if n_parts > 1 and (each := (gain - self.bias * cost) / n_parts) > best[0]:
                best = each, split
            previous, before = split, fit
        return best

    def _em(
        self, mixture: Ellipsoids, terms: np.ndarray, weights: np.ndarray, floor: np.ndarray, tolerance: float
    ) -> tuple[Ellipsoids, float]:
        """Run EM, dropping components that do not pay their way. Give the classification likelihood too."""
        fit, total, n_markers = -np.inf, weights.sum(), len(floor)
        for step in range(101):
            joint, distances = _expect(mixture, terms)
            while step and (weakest := self._weakest(mixture, joint, weights)) is not None:
                kept, fit = np.delete(np.arange(len(joint)), weakest), -np.inf
                mixture, joint, distances = mixture.take(kept), joint[kept], distances[kept]
            chances, densities = posteriors(joint)
            before, fit = fit, weights @ densities
            if abs(fit - before) < tolerance * total * n_markers or step == 100:
                break
            mixture = _maximise(terms, chances * weights, (_DOF + n_markers) / (_DOF + distances), floor)
        sizes = np.bincount(joint.argmax(axis=0), weights, len(joint))
        shares = np.log(mixture.shares)
        return mixture, weights @ joint.max(axis=0) - sizes @ shares + sum(lgamma(n + 0.5) for n in sizes)

    def _weakest(self, mixture: Ellipsoids, joint: np.ndarray, weights: np.ndarray) -> int | None:
        """Find a component whose cells would lose less in their second best than its removal saves."""
        from scipy.special import gammaln

        n_parts, n_markers = mixture.means.shape
        if n_parts == 1:
            return None
        cells, others, log_shares = np.arange(len(weights)), joint.copy(), np.log(mixture.shares)
        best = joint.argmax(axis=0)
        others[best, cells] = -np.inf
        second = others.argmax(axis=0)
        margins = joint[best, cells] - log_shares[best] - joint[second, cells] + log_shares[second]
        losses = np.bincount(best, weights * margins, n_parts)
        moved = np.bincount(best * n_parts + second, weights, n_parts**2).reshape(n_parts, n_parts)
        sizes = moved.sum(axis=1)
        savings = (gammaln(sizes + moved + 0.5) - gammaln(sizes + 0.5)).sum(axis=1) - gammaln(sizes + 0.5)
        savings += _cost(sizes.sum(), n_markers, n_parts) - _cost(sizes.sum(), n_markers, n_parts - 1)
        idle = np.flatnonzero(losses < self.bias * savings)
        if len(idle) == 0:
            return None
        return int(idle[((losses - savings)[idle] / np.maximum(sizes[idle], 1e-9)).argmin()])


def _expect(mixture: Ellipsoids, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    joint, distances = mixture.expect(terms)
    return _capped(mixture, joint), distances


def _capped(mixture: Ellipsoids, joint: np.ndarray) -> np.ndarray:
    """Hold each density to 1, as the package does: nothing else keeps it from fitting a few cells tightly."""
    half = mixture.means.shape[1] / 2
    constant = lgamma(_DOF / 2 + half) - lgamma(_DOF / 2) - half * log(_DOF * pi)
    return np.minimum(joint + constant, np.log(mixture.shares)[:, None])


def _cost(n_cells: float, n_markers: int, n_parts: int) -> float:
    """Give the penalty for the components' parameters, and for their shares under Jeffreys's prior."""
    each = n_markers * (n_markers + 3) / 4 * log(n_cells) + lgamma(0.5)
    return n_parts * each - lgamma(n_parts / 2) + lgamma(n_cells + n_parts / 2)


def _maximise(
    terms: np.ndarray, masses: np.ndarray, pulls: np.ndarray | int, floor: np.ndarray
) -> Ellipsoids:
    """Take the M step. A component with no more cells than markers is singular, and is dropped."""
    sizes = masses.sum(axis=1)
    kept = sizes >= min(len(floor) + 1, sizes.max())
    return Ellipsoids.from_sums((masses * pulls)[kept] @ terms.T, sizes[kept], floor, _DOF)


def _seed_tree(
    cells: np.ndarray, weights: np.ndarray, distances: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Draw cells, the more outlying the more often, and cut their model-based tree into 2 to 8 parts."""
    from scipy.special import chdtri

    n_markers = cells.shape[1]
    rarity = (_DOF + n_markers) / 2 * np.log1p(np.minimum(distances, chdtri(n_markers, 0.05) ** 2) / _DOF)
    rows = np.argsort(rarity + rng.gumbel(size=len(cells)))[-_SEED_CELLS:]
    standard = (cells[rows] - cells[rows].mean(axis=0)) / np.maximum(cells[rows].std(axis=0), 1e-12)
    groups = cut_tree(ward_linkage(standard, weights[rows]), _SEED_GROUPS)
    merges = merge_closest(Moments.of(standard, groups, groups.max() + 1, weights[rows]), _merging_costs)
    return rows, [cut_tree(merges, n_parts)[groups] for n_parts in range(2, _MOST_PARTS + 1)]


def _merging_costs(groups: Moments, group: int) -> np.ndarray:
    """Give the rise in Fraley's (1998) criterion for Gaussians of any shape, on standardised cells."""

    def criterion(sizes: np.ndarray, scatters: np.ndarray) -> np.ndarray:
        volumes = np.abs(np.linalg.det(scatters / sizes[:, None, None]))
        return sizes * np.log(volumes + (scatters.trace(axis1=1, axis2=2) + 1) / sizes)

    gaps, sizes = groups.means - groups.means[group], groups.sizes + groups.sizes[group]
    between = (groups.sizes * groups.sizes[group] / sizes)[:, None, None] * gaps[:, None] * gaps[..., None]
    alone = criterion(groups.sizes, groups.scatters)
    return criterion(sizes, groups.scatters + groups.scatters[group] + between) - alone - alone[group]

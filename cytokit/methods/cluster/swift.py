"""SWIFT."""

from dataclasses import dataclass

import numpy as np

from cytokit._core.log import progress
from cytokit.methods.blocks.ellipsoids import Ellipsoids, posteriors, variance_floor
from cytokit.methods.blocks.kmeans import kmeans
from cytokit.methods.blocks.modes import renumber
from cytokit.methods.blocks.moments import Moments
from cytokit.methods.blocks.sampling import subsample
from cytokit.methods.cluster.base import Clusterer

_STAGES, _MOST_PARTS, _BINS = 10, 5, 64
#: Along Fisher's direction: the most that two means may differ, in summed SDs, and the largest ratio of SDs.
_CLOSE, _SPREAD_RATIO = 3, 3


@dataclass(kw_only=True)
class SWIFT(Clusterer):
    """Gaussians fitted to samples ever richer in rare cells, split until unimodal, and merged while so.

    It follows the publications in outline: the MATLAB original was neither run nor read, and the limits for a
    mode and for a close pair are our own. It is fitted to ``max_cells`` cells, and every cell goes to its
    most probable Gaussian. These are the fine clusters.

    Parameters
    ----------
    n_components
        The Gaussians to start with, but at most one for every 10 x markers cells.
    sample_size
        The cells of each draw. After it, the largest tenth of the Gaussians is fixed.
    max_cells
        The most cells that are drawn from.
    """

    name = "swift"
    citation = "Naim et al. 2014, Cytometry A 85:408; Mosmann et al. 2014, Cytometry A 85:422"
    scaling = "Fits 100,000 cells; the mixture labels the rest"
    verified = "Original not run. Follows the publication in outline; planted populations only"

    n_components: int = 100
    sample_size: int = 10_000
    max_cells: int = 100_000

    def _fit(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        rows, weights = subsample(weights, self.max_cells, rng)
        cells, weights = values[rows], weights / weights.mean()
        floor = variance_floor(cells)
        mixture = self._sample_iteratively(cells, weights, floor, rng)
        labels = mixture.predict(cells)
        members = [labels == part for part in np.unique(labels)]
        parts = [_split(cells[own], weights[own], floor, rng) for own in members]
        self.mixture_ = Ellipsoids.joined(parts, np.array([weights[own].sum() for own in members]))
        labels = self._assign(values)
        self.groups_ = _merge_unimodal(cells, weights, labels[rows], len(self.mixture_.shares), floor)
        return labels

    def _count_fine(self) -> int:
        return len(self.mixture_.shares)

    def _assign(self, values: np.ndarray) -> np.ndarray:
        return self.mixture_.predict(values)

    def _merge(self, n_clusters: int | None) -> np.ndarray:
        return self.groups_

    def _sample_iteratively(
        self, cells: np.ndarray, weights: np.ndarray, floor: np.ndarray, rng: np.random.Generator
    ) -> Ellipsoids:
        """Fix the largest Gaussians, draw again from the cells that they leave unexplained, and repeat."""
        rows, masses = subsample(weights, self.sample_size, rng)
        n_parts = max(1, min(self.n_components, len(cells) // (10 * cells.shape[1])))
        free = _gaussians(cells[rows], masses, n_parts, floor, rng)
        fixed, shares, left, step = [], [], 1.0, -(-n_parts // _STAGES)
        explained = np.full(len(cells), -np.inf)  # the log density of the fixed Gaussians
        for _ in progress(range(_STAGES - 1), self.name, unit="draw"):
            if len(free.shares) <= step:
                break
            largest, rest = np.split(np.argsort(-free.shares, kind="stable"), [step])
            fixed.append(free.take(largest))
            shares.append(left * free.shares[largest].sum())
            free, left = free.take(rest), left * free.shares[rest].sum()
            explained = np.logaddexp(explained, np.log(shares[-1]) + _log_density(fixed[-1], cells))
            unexplained = np.log(left) + _log_density(free, cells)
            chances = np.exp(unexplained - np.logaddexp(explained, unexplained))
            open_rows = np.flatnonzero(chances >= 1e-2 * chances.max())
            rows, masses = subsample((weights * chances)[open_rows], self.sample_size, rng)
            free = _refine(free, cells[open_rows[rows]], masses, floor, 5)
        return _refine(Ellipsoids.joined([*fixed, free], np.r_[shares, left]), cells, weights, floor, 3)


def is_multimodal(projections: np.ndarray, weights: np.ndarray) -> bool:
    """Tell whether the kernel density of any column has a valley that is three standard errors deep."""
    centred = projections - projections.mean(axis=0)
    standard = centred / np.maximum(centred.std(axis=0), 1e-30)
    bins = np.clip((standard + 4) * _BINS / 8, 0, _BINS - 1).astype(int) + _BINS * np.arange(centred.shape[1])
    width = 1.06 * len(weights) ** -0.2 * _BINS / 8
    bells = np.exp(-0.5 * ((np.arange(_BINS)[:, None] - np.arange(_BINS)) / width) ** 2)

    def smoothed(power: int) -> np.ndarray:
        counts = np.bincount(bins.ravel(), np.repeat(weights**power, bins.shape[1]), _BINS * bins.shape[1])
        return counts.reshape(-1, _BINS) @ bells**power

    heights, variances = smoothed(1), smoothed(2)
    rims = np.minimum(np.maximum.accumulate(heights, 1), np.maximum.accumulate(heights[:, ::-1], 1)[:, ::-1])
    noise = variances.sum() / heights.sum() * (rims + heights)
    return bool(((rims - heights) ** 2 > 9 * noise + 1e-9).any())


def _axes(cells: np.ndarray) -> np.ndarray:
    """Give the cells along every marker and every principal axis."""
    centred = cells - cells.mean(axis=0, dtype=float)
    spreads, directions = np.linalg.eigh(centred.T @ centred)
    return np.hstack([centred, centred @ directions[:, spreads > 1e-9 * spreads[-1]]])


def _log_density(mixture: Ellipsoids, cells: np.ndarray) -> np.ndarray:
    return np.concatenate(mixture.scan(cells, lambda rows, terms, joint: posteriors(joint)[1]))


def _gaussians(
    cells: np.ndarray, weights: np.ndarray, n_parts: int, floor: np.ndarray, rng: np.random.Generator
) -> Ellipsoids:
    labels = renumber(kmeans(cells, n_parts, rng, weights=weights, max_iter=20)[1])
    parts = Moments.of(cells, labels, labels.max() + 1, weights)
    start = Ellipsoids(parts.sizes / parts.sizes.sum(), parts.means, parts.covariances + floor)
    return _refine(start, cells, weights, floor, 10 if n_parts > 1 else 0)


def _refine(
    mixture: Ellipsoids, cells: np.ndarray, weights: np.ndarray, floor: np.ndarray, n_rounds: int
) -> Ellipsoids:
    """Run some rounds of EM. A Gaussian with no more cells than markers is dropped."""

    def add_up(rows: slice, terms: np.ndarray, joint: np.ndarray) -> np.ndarray:
        return (posteriors(joint)[0] * weights[rows]) @ terms.T

    for _ in range(n_rounds):
        sums = np.sum(mixture.scan(cells, add_up), axis=0)
        sums = sums[sums[:, 0] >= min(len(floor) + 1, sums[:, 0].max())]
        mixture = Ellipsoids.from_sums(sums, sums[:, 0], floor)
    return mixture


def _split(cells: np.ndarray, weights: np.ndarray, floor: np.ndarray, rng: np.random.Generator) -> Ellipsoids:
    """Fit the fewest Gaussians whose cells are each unimodal."""
    for n_parts in range(1, _MOST_PARTS + 1):
        mixture = _gaussians(cells, weights, n_parts, floor, rng)
        labels = mixture.predict(cells)
        if not any(is_multimodal(_axes(cells[labels == k]), weights[labels == k]) for k in np.unique(labels)):
            break
    return mixture


def _merge_unimodal(
    cells: np.ndarray, weights: np.ndarray, labels: np.ndarray, n_parts: int, floor: np.ndarray
) -> np.ndarray:
    """Merge close pairs whose union is unimodal, the closest first, and give each part's cluster."""
    parts, groups = Moments.of(cells, labels, n_parts, weights), np.arange(n_parts)
    apart = np.full((n_parts, n_parts), np.inf)

    def fisher(group: int, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        covariances, gaps = parts.covariances + floor, parts.means[others] - parts.means[group]
        own, theirs = covariances[group], covariances[others]
        lines = np.linalg.solve(own + theirs, gaps[..., None])
        first, second = (np.sqrt(lines.mT @ each @ lines)[:, 0, 0] + 1e-30 for each in (own, theirs))
        separations = (lines[..., 0] * gaps).sum(axis=1) / (first + second)
        # A sharp peak is kept apart from the diffuse cells around it, but a thin slice of a tail is no peak.
        taller = parts.sizes[group] / first > parts.sizes[others] / second
        sharp = np.where(taller, second / first, first / second) > _SPREAD_RATIO
        return lines[..., 0], np.where(sharp, np.inf, separations)

    for group in range(1, n_parts):
        apart[group, :group] = fisher(group, np.arange(group))[1]
    while apart.min() <= _CLOSE:
        kept, gone = divmod(int(apart.argmin()), n_parts)
        apart[kept, gone] = np.inf
        union = np.isin(groups, (kept, gone))[labels]
        along = cells[union] @ fisher(kept, np.array([gone]))[0].T
        if union.any() and (
            is_multimodal(along, weights[union]) or is_multimodal(_axes(cells[union]), weights[union])
        ):
            continue
        parts.absorb(kept, gone)
        groups[groups == gone] = kept
        apart[[kept, gone]] = apart[:, [kept, gone]] = np.inf
        others = np.setdiff1d(groups, kept)
        apart[kept, others] = fisher(kept, others)[1]
    return renumber(groups)

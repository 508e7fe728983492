"""Which clusters are the same population in different batches, and how far apart the batches put them."""

from dataclasses import dataclass

import numpy as np

from cytokit.methods.batch.curves import N_KNOTS, MarkerGrid
from cytokit.methods.blocks.ranks import SortedGroups

_QUANTILES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
#: A batch has a population in full once it holds this much of the usual share, and well over so many cells.
_PRESENT_SHARE, _FEW_CELLS = 0.25, 20
#: Two clusters are one population, split by batch, if less of each comes from batches that have the other.
_OVERLAP = 0.3
#: A quantile that misses its target by this many knots, of the 15 on a marker's range, barely counts.
_OUTLYING = 0.75
_SWEEPS = 4
_TINY = 1e-12


def pair_up(centres: np.ndarray, counts: np.ndarray, reach: float) -> np.ndarray:
    """Join near clusters that hold different batches, given batches x clusters counts; name each one's group.

    A population of one batch alone is not joined to its neighbour, as that batch has the neighbour too.
    """
    shares, gaps = _shares(counts), np.abs(centres[:, None] - centres)
    distances = np.linalg.norm(gaps, axis=2)
    near = gaps.max(axis=2) < reach
    pairs, groups = np.argwhere(np.triu(near, 1)), np.arange(len(centres))
    for pair in pairs[np.argsort(distances[*pairs.T], kind="stable")]:
        first, second = groups[pair]
        one, other = shares[:, [first]], shares[:, [second]]
        if first != second and max(_overlap(one, other), _overlap(other, one)) < _OVERLAP:
            shares[:, first] += shares[:, second]
            groups[groups == second] = first
    return groups


def nearness(centres: np.ndarray, groups: np.ndarray, blur: float) -> np.ndarray:
    """Weigh, for each cluster (row), the groups whose shift it shares: its own, and any that it touches."""
    between = np.exp(-((centres[:, None] - centres) ** 2).sum(axis=2) / (2 * blur))
    weights = np.zeros_like(between)
    np.maximum.at(weights, groups, between)
    return weights.T


@dataclass
class Profile:
    """One batch's quantiles in each *stratum* that it has: a cluster within a condition."""

    counts: np.ndarray  # clusters x conditions
    strata: np.ndarray  # the flat positions of the counts above 0
    quantiles: np.ndarray  # strata x quantiles x markers
    varying: np.ndarray  # the markers that say anything in this batch

    @classmethod
    def of(
        cls, cells: np.ndarray, strata: np.ndarray, shape: tuple[int, int], varying: np.ndarray
    ) -> "Profile":
        ordered = SortedGroups(cells, strata, shape[0] * shape[1])
        filled = np.flatnonzero(ordered.sizes)
        return cls(ordered.sizes.reshape(shape), filled, ordered.quantiles(_QUANTILES)[filled], varying)


def align(
    profiles: list[Profile],
    say: np.ndarray,
    near: np.ndarray,
    curves: list[np.ndarray],
    grid: MarkerGrid,
    reach: float,
) -> tuple[list[np.ndarray], list[np.ndarray], np.ndarray]:
    """Fit each batch's curves, and its clusters x markers shifts for what the curves leave.

    ``say`` weighs the batches in the common scale, and ``near`` is the clusters' `nearness`. The earlier
    ``curves`` only tell which quantiles to distrust. A cluster that the curves leave beyond ``reach`` of its
    target, as a share of a marker's range, holds different populations and gets no shift.
    Also returns the share of each batch's cells whose population other batches have.
    """
    counts = np.array([profile.counts for profile in profiles])
    shares = _shares(counts)
    presence = np.minimum(1, shares / (_PRESENT_SHARE * _usual(shares))) ** 2
    in_others = np.minimum(1, presence.sum(axis=0) - presence)
    presence = (presence * counts / (counts + _FEW_CELLS)).reshape(len(profiles), -1).astype(np.float32)
    evidence = presence * np.minimum(1, presence.sum(axis=0) - presence)

    def targets(positions: list[np.ndarray]) -> np.ndarray:
        sums = np.zeros((presence.shape[1], *positions[0].shape[1:]), np.float32)
        totals = np.zeros_like(sums[:, :1])
        for profile, position, present in zip(profiles, positions, presence * say[:, None], strict=True):
            weights = present[profile.strata, None, None] * profile.varying
            sums[profile.strata] += weights * position
            totals[profile.strata] += weights
        return sums / np.maximum(totals, _TINY)

    curves = list(curves)
    earlier = [
        grid.move(own.quantiles, grid.shifts(curves[at], own.quantiles)) for at, own in enumerate(profiles)
    ]
    target = targets(earlier)
    misses = [target[own.strata] - earlier[at] for at, own in enumerate(profiles)]
    # Starting from the values as measured keeps the common scale in the middle of the batches.
    positions, shifts = [profile.quantiles for profile in profiles], [np.empty(0)] * len(profiles)
    for _ in range(_SWEEPS):
        target = targets(positions)
        for batch, profile in enumerate(profiles):
            wanted, values = target[profile.strata], profile.quantiles
            weights = evidence[batch, profile.strata]
            movable = profile.varying & ~(grid.floored & (values <= 0))
            trust = (1 + (misses[batch] / (_OUTLYING * grid.step)) ** 2) ** -2
            curves[batch] = grid.fit(values, wanted - values, weights[:, None, None] * trust * movable)
            along = grid.shifts(curves[batch], values)
            misses[batch] = wanted - values - along
            left = (wanted - grid.move(values, along))[:, 1:-1].mean(axis=1)
            is_same = (np.abs(left * profile.varying) < reach * grid.step * (N_KNOTS - 1)).all(axis=1)
            shifts[batch] = _cluster_shifts(profile, near, left, weights * is_same)
            local = shifts[batch][profile.strata // counts.shape[2], None]
            positions[batch] = grid.move(values, along + local)
    return curves, shifts, (in_others * counts).sum(axis=(1, 2)) / counts.sum(axis=(1, 2))


def _cluster_shifts(
    profile: Profile, near: np.ndarray, misses: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Average the central quantiles' misses by cluster, and drop what sampling noise would explain."""
    by_cluster = near[:, profile.strata // profile.counts.shape[1]] * weights
    totals = by_cluster.sum(axis=1, keepdims=True)
    by_cluster /= np.maximum(totals, _TINY)
    shifts = by_cluster @ misses
    spread = (profile.quantiles[:, -1] - profile.quantiles[:, 0]) / 2.8  # the median's error, times √n
    noise = by_cluster**2 @ (spread**2 / profile.counts.ravel()[profile.strata, None])
    signal = np.maximum(0, 1 - noise / np.maximum(shifts**2, _TINY))
    return (shifts * signal * np.minimum(1, 2 * totals) * profile.varying).astype(np.float32)


def _overlap(ones: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Give how much of each of some clusters (rows) is from batches that each of the others has."""
    return (ones / np.maximum(ones.sum(axis=0), _TINY)).T @ np.minimum(1, 2 * others / _usual(others))


def _shares(counts: np.ndarray) -> np.ndarray:
    """Each cluster's share of a batch, damped so that a tiny batch does not set what is usual."""
    return counts / (counts.sum(axis=1, keepdims=True) + 5 * _FEW_CELLS)


def _usual(shares: np.ndarray) -> np.ndarray:
    """Average a cluster's share over the batches that have it."""
    return np.maximum((shares**2).sum(axis=0) / np.maximum(shares.sum(axis=0), _TINY), _TINY)

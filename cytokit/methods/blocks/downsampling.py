"""SPADE's density-dependent downsampling (Qiu et al. 2011), and the L1 search that maps cells back."""

from typing import Any

import numpy as np

from cytokit._core.parallel import map_chunks
from cytokit.methods.blocks.jit import bare_kernel, frozen, inline
from cytokit.methods.blocks.nearest import first_lowest, to_panels
from cytokit.methods.blocks.sampling import subsample
from cytokit.methods.blocks.simd import LANES, lane_numbers, load, splat, store, where_less

_PROBES = 2000


def downsample_by_density(
    values: np.ndarray,
    size: float,
    rng: np.random.Generator,
    *,
    weights: np.ndarray | None = None,
    outliers: float = 0.01,
) -> np.ndarray:
    """Choose about ``size`` rows, thinning crowded regions so that rare populations are kept.

    The share ``outliers`` of rows with the lowest density is never chosen.
    """
    weights = np.ones(len(values)) if weights is None else weights
    density = local_density(values, rng, weights=weights)
    dense_enough = density > np.quantile(density, outliers)
    rows = np.flatnonzero(dense_enough) if outliers and dense_enough.any() else np.arange(len(values))
    if len(rows) <= size:
        return rows
    # Chances are min(1, level * rarity). Try each number of rows that are certain to be kept.
    rarity = weights[rows] / density[rows]
    ordered = np.sort(rarity)[::-1]
    levels = (size - np.arange(len(rows))) / np.cumsum(ordered[::-1])[::-1]
    return rows[rng.random(len(rows)) < levels[np.argmax(levels * ordered <= 1)] * rarity]


def local_density(
    values: np.ndarray,
    rng: np.random.Generator,
    *,
    weights: np.ndarray | None = None,
    radius: float = 5,
    max_reference: int = 10_000,
) -> np.ndarray:
    """Count the cells within ``radius`` median nearest-neighbour distances (L1) of each row, and itself.

    Past ``max_reference`` rows, the count is estimated from a subsample, so that time stays linear.
    """
    values = frozen(values)
    weights = np.ones(len(values)) if weights is None else weights
    probes = values[rng.permutation(len(values))[:_PROBES]]
    # Exact copies are no neighbours: they would make the radius 0.
    reach = radius * float(np.median(nearest_l1(probes, values, beyond=0)[1]))
    rows, masses = subsample(weights, max_reference, rng)
    origin = np.median(probes, axis=0)  # sums of centred values round less
    panels = to_panels(values[rows] - origin)
    masses = frozen(np.pad(masses * weights.sum() / masses.sum(), (0, -len(rows) % LANES)))
    limits = frozen(panels.sum(axis=1) + reach)

    def count(part: slice) -> np.ndarray:
        own = frozen(np.pad(values[part] - origin, ((0, -len(values[part]) % 4), (0, 0))))
        counts = np.zeros((len(own), LANES), np.float32)
        _count(own, frozen(own.sum(axis=1)), panels, limits, masses, counts)
        return counts[: len(values[part])].sum(axis=1)

    return np.maximum(np.concatenate(map_chunks(count, len(values), 2048)), weights)


def nearest_l1(values: np.ndarray, centres: np.ndarray, beyond: float = -1) -> tuple[np.ndarray, np.ndarray]:
    """Find each row's nearest centre by L1 distance, of those further than ``beyond``, and that distance."""
    values, panels = frozen(values), to_panels(centres)
    labels, distances = np.empty(len(values), np.int32), np.empty(len(values), np.float32)
    map_chunks(
        lambda rows: _nearest(values[rows], panels, float(beyond), labels[rows], distances[rows]),
        len(values),
        1024,
    )
    return labels, distances


@inline
def _larger(first: Any, second: Any) -> Any:
    return where_less(first, second, second, first)


@bare_kernel
def _count(
    values: np.ndarray,
    sums: np.ndarray,
    panels: np.ndarray,
    limits: np.ndarray,
    masses: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add up the mass in reach of four rows at a time. |x - y| = 2 max(x, y) - x - y halves the work."""
    n_markers = panels.shape[1]
    for row in range(0, len(values), 4):
        four = values[row : row + 4]
        for panel in range(len(panels)):
            a = b = c = d = splat(0)
            for marker in range(n_markers):
                others = load(panels, (panel * n_markers + marker) * LANES)
                a, b = (
                    a + _larger(others, splat(four[0, marker])),
                    b + _larger(others, splat(four[1, marker])),
                )
                c, d = (
                    c + _larger(others, splat(four[2, marker])),
                    d + _larger(others, splat(four[3, marker])),
                )
            limit, mass = load(limits, panel * LANES), load(masses, panel * LANES)
            for own, total in (row, a), (row + 1, b), (row + 2, c), (row + 3, d):
                reached = where_less(limit + splat(sums[own]), total + total, splat(0), mass)
                store(counts, own * LANES, load(counts, own * LANES) + reached)


@bare_kernel
def _nearest(
    values: np.ndarray, panels: np.ndarray, beyond: float, labels: np.ndarray, distances: np.ndarray
) -> None:
    n_markers = panels.shape[1]
    for row in range(len(values)):
        best, best_at, at = splat(np.inf), splat(0), lane_numbers()
        for panel in range(len(panels)):
            found, other = splat(0), splat(0)
            for marker in range(n_markers):
                gap = load(panels, (panel * n_markers + marker) * LANES) - splat(
                    values[np.uintp(row), marker]
                )
                found, other = other, found + _larger(gap, splat(0) - gap)
            found = found + other
            found = where_less(splat(beyond), found, found, splat(np.inf))
            best_at = where_less(found, best, at, best_at)
            best = where_less(found, best, found, best)
            at = at + splat(LANES)
        labels[row], distances[row] = first_lowest(best, best_at)

"""The space in which Quorum measures distance, and the cells that it learns from."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from cytokit._core.parallel import map_chunks, map_threads
from cytokit._core.storage import Storable
from cytokit.methods.blocks.density import quantiles, sorted_quantiles
from cytokit.methods.blocks.groups import group_sizes
from cytokit.methods.blocks.kmeans import kmeans
from cytokit.methods.blocks.nearest import nearest_centre
from cytokit.methods.blocks.neighbours import nearest_neighbours
from cytokit.methods.blocks.sampling import spaced_cells, subsample

#: The fewest cells that make a population. A cell with fewer than these around it is a stray.
SMALLEST = 10


@dataclass
class Space(Storable):
    """A linear map under which markers have no units, and cells vary by about 1 within a population."""

    origin: np.ndarray
    basis: np.ndarray

    def place(self, values: np.ndarray) -> np.ndarray:
        """Map cells into the space."""
        return (values - self.origin) @ self.basis

    def to_levels(self, points: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Give the map from the space back to the markers, each as a share of its range in these points."""
        back = np.linalg.inv(self.basis)
        low, high = np.quantile(points[spaced_cells(cells, 5000)] @ back, [0.001, 0.999], axis=0)
        return (back / np.maximum(high - low, np.linalg.norm(back, axis=0))).astype(np.float32)

    def nearest(self, values: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find cells' nearest centres in the space, without a mapped copy of them all."""
        parts = map_chunks(lambda rows: nearest_centre(self.place(values[rows]), centres), len(values), 8192)
        labels, distances = zip(*parts, strict=True)
        return np.concatenate(labels), np.concatenate(distances)


def as_cells(
    values: np.ndarray, weights: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Scatter supercells into at least ``size`` stand-ins for their cells, with weights.

    A mean has lost its cells' noise, so populations of supercells look tighter and more distinct than they
    are. The distance between neighbouring supercells tells how much was lost.
    """
    if weights.max() <= 1 or len(values) <= SMALLEST:
        return values, weights
    rows, shares = subsample(weights, 5000, rng)
    seen = values[rows]
    nearest, distances = nearest_neighbours(seen / _units(seen, shares), 1, exact=True)
    usual = distances[:, 0] <= np.quantile(distances, 0.95)
    steps = np.average((seen - seen[nearest[:, 0]])[usual] ** 2, axis=0, weights=shares[usual])
    # Measured on real cells and their supercells. Cells fill fewer dimensions than a large panel has.
    noise = np.sqrt(steps * min(values.shape[1], 16) / 7).astype(np.float32)

    copies = np.ceil(weights * min(size / weights.sum(), 1)).astype(np.intp)
    lost = np.sqrt(np.maximum(1 - 1 / weights, 0), dtype=np.float32).repeat(copies)
    cells = rng.standard_normal((len(lost), len(noise)), np.float32)
    cells *= noise
    cells *= lost[:, None]
    cells += values.repeat(copies, axis=0)
    return cells, (weights / copies).repeat(copies)


def learn_space(values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> Space:
    """Scale each marker by its range, then even out the spread within rough populations."""
    rows, weights = subsample(weights, 20_000, rng)
    values = values[rows]
    origin = np.median(values, axis=0)
    values = values - origin
    # Scattered outliers must not set the ranges.
    _, distances = nearest_neighbours(values / _units(values, weights), SMALLEST, exact=False, effort=256)
    reach = distances.max(axis=1, initial=0)
    usual = reach <= max(5 * np.median(reach), 0.5)
    values, weights = values[usual], weights[usual]
    units = _units(values, weights)
    scaled = values / units
    # Rough populations differ from one run to the next, and their average spread much less.
    spread = np.mean(map_threads(partial(_spread_within, scaled, weights), rng.spawn(6)), axis=0)
    variances, axes = np.linalg.eigh(spread)
    ridge = variances.mean() + 1e-6
    # Rotating back makes the map unique, whatever signs and order the axes came in.
    whitening = (axes / np.sqrt(variances + ridge)) @ axes.T
    return Space(origin, (whitening / units[:, None]).astype(np.float32))


def _spread_within(values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    centres, labels = kmeans(values, min(20, len(values) // 50 + 1), rng, weights=weights, max_iter=10)
    residuals = (values - centres[labels]) * np.sqrt(weights / weights.sum())[:, None]
    return residuals.T @ residuals


def _units(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.array([_unit(column, weights) for column in values.T], np.float32)


def _unit(values: np.ndarray, weights: np.ndarray) -> float:
    """Take a marker's range, widened if few cells use it: background with a long tail should count less."""
    low, near_low, near_high, high = quantiles(values, [0.001, 0.01, 0.99, 0.999], weights / weights.min())
    span = min(high - low, 3 * (near_high - near_low) or np.inf)
    if span == 0:
        return float(np.ptp(values)) or 1.0
    clipped = np.clip(values, low, high) / span
    variance = np.average((clipped - np.average(clipped, weights=weights)) ** 2, weights=weights)
    return span / np.clip(variance, 0.003, 0.25) ** 0.3


def favour_rare(
    values: np.ndarray, weights: np.ndarray, space: Space, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw a sample in which unusual cells are over-represented, as in a coreset (Bachem et al. 2017).

    Return its rows, the cells that each stands for, and the attention that each deserves.
    """
    rows, shares = subsample(weights, 5000, rng)
    centres, _ = kmeans(
        space.place(values[rows]), min(50, len(rows) // 20 + 1), rng, weights=shares, max_iter=3
    )
    labels, distances = space.nearest(values, centres)
    sizes = group_sizes(labels, len(centres), weights)
    # The remotest cells are drawn up to thirty times as often again, so that a few hundred in millions show.
    tails = np.geomspace(1, 1e-3, 12)
    median, *steps = sorted_quantiles(np.sort(distances), [0.5, *(1 - tails)])
    rarity = sizes.mean() / np.where(sizes > 0, sizes, np.inf)

    def interest(rows: np.ndarray | slice) -> np.ndarray:
        return np.sqrt(np.minimum(distances[rows] / (median or 1), 50) + rarity.take(labels[rows]))

    def chance(rows: np.ndarray | slice) -> np.ndarray:
        return interest(rows) * np.interp(distances[rows], steps, 1 + 0.03 / tails)

    priorities = np.empty(len(values))
    map_chunks(lambda rows: np.multiply(weights[rows], chance(rows), out=priorities[rows]), len(values))
    rows, drawn = subsample(priorities, size, rng)
    cells = drawn / chance(rows)
    return rows, cells, cells * interest(rows)

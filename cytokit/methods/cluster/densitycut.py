"""densityCut: the modes of a diffused density, merged where the valley between them is shallow."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytokit._core.errors import InputError, require_count
from cytokit.methods.blocks.graphs import neighbour_graph
from cytokit.methods.blocks.groups import group_quantiles
from cytokit.methods.blocks.modes import density_ranks, first_denser, renumber, roots
from cytokit.methods.blocks.neighbours import nearest_neighbours
from cytokit.methods.cluster.base import SampledClusterer

_LEVELS = np.linspace(1, 0, 21)


@dataclass(kw_only=True)
class DensityCut(SampledClusterer):
    """Modes of a density that has diffused over the graph of neighbours, merged by their saliency.

    Parameters
    ----------
    n_neighbors
        The neighbours of each cell. By default, log2 of the number of cells, rounded up to be even.
    saliency
        Merge two modes if the valley between them is above this share of the lower, in steps of 0.05.
        By default, the number of clusters that lasts for the most steps is taken.
    max_cells
        The most cells in the graph. They vote on the others.
    """

    name = "densitycut"
    citation = "Ding, Shah & Condon 2016, Bioinformatics 32:2567"
    scaling = "Fits 100,000 cells, which vote on the rest"
    verified = "Labels of densityCut 1.0 in R: ARI above 0.999 on the gated panel"

    n_neighbors: int | None = None
    saliency: float | None = None
    max_cells: int = 100_000

    def _cluster(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.n_neighbors is not None:
            require_count("n_neighbors", self.n_neighbors, 1000)
        if self.saliency is not None and not 0 <= self.saliency <= 1:
            raise InputError(f"saliency must be from 0 to 1, not {self.saliency!r}.")
        if len(values) == 1:
            return np.zeros(1, int)
        k = self.n_neighbors or 2 * int(np.ceil(np.log2(len(values)) / 2))
        neighbours, distances = nearest_neighbours(values, k)
        density = _diffused_density(neighbours, distances[:, -1], weights, min(values.shape[1], 10))
        modes, basins = _basins(neighbours, distances, density)
        merged = _merge_levels(density[modes], _valleys(neighbours, density, basins))
        counts = (merged == np.arange(len(modes))).sum(axis=1)
        found, first, steps = np.unique(counts, return_index=True, return_counts=True)
        self.evidence_ = pd.DataFrame({"n_clusters": found, "persistence": steps / len(_LEVELS)})
        level = first[steps == steps.max()][-1] if self.saliency is None else round(20 * (1 - self.saliency))
        labels = np.append(renumber(merged[level]), -1)[basins]
        for nearest in neighbours.T:  # cells that hang from one that nobody lists
            labels = np.where(labels < 0, labels[nearest], labels)
        return labels


def _diffused_density(
    neighbours: np.ndarray, radii: np.ndarray, weights: np.ndarray, power: int
) -> np.ndarray:
    closest = radii[radii > 0].min(initial=radii.max() or 1)
    start = (closest / np.maximum(radii, closest, dtype=float)) ** power * weights[neighbours].sum(axis=1)
    start = np.maximum(start / start.sum(), np.finfo(float).eps)
    inflow, density = neighbour_graph(neighbours, np.ones(neighbours.shape)).T, start
    for _ in range(51):
        before = density
        density = 0.9 * (inflow @ density + density) / (neighbours.shape[1] + 1) + 0.1 * start
        if np.abs(density - before).sum() <= 1e-5:
            break
    return density


def _basins(neighbours: np.ndarray, distances: np.ndarray, density: np.ndarray) -> tuple[np.ndarray, ...]:
    """Give the modes, densest first, and each cell's: it climbs to the nearest denser cell that lists it."""
    (n_cells, k), ranks = neighbours.shape, density_ranks(density)
    cells = np.arange(n_cells)
    source, place = np.nonzero(ranks[:, None] < ranks[neighbours])
    order = np.argsort(distances[source, place], kind="stable")
    targets, nearest = np.unique(neighbours[source, place][order], return_index=True)
    parents = cells.copy()
    parents[targets] = source[order][nearest]
    tops = np.flatnonzero((parents == cells) & (np.bincount(neighbours.ravel(), minlength=n_cells) > 0))
    # An outlier looks like a mode, because the denser cells that it lists do not list it.
    mutual = (neighbours[neighbours[tops]] == tops[:, None, None]).sum(axis=(1, 2))
    outliers = tops[(mutual < k / 2) | (ranks[neighbours[tops, :2]].min(axis=1) < ranks[tops])]
    parents[outliers] = first_denser(neighbours, ranks)[outliers]
    modes = tops[parents[tops] == tops]
    modes = modes[np.argsort(ranks[modes])]
    numbers = np.full(n_cells, -1)
    numbers[modes] = np.arange(len(modes))
    return modes, numbers[roots(parents)]


def _valleys(neighbours: np.ndarray, density: np.ndarray, basins: np.ndarray) -> pd.Series:
    """Give the height of the valley between each two basins that touch, from its densest border cell."""
    n_cells, k = neighbours.shape
    source, cell = np.repeat(np.arange(n_cells), k), neighbours.ravel()
    listed = np.bincount(cell, minlength=n_cells) > 0
    ranks = density_ranks(np.where(listed, density, 0))
    own, other = basins[cell], basins[source]
    crosses = (own != other) & (np.minimum(own, other) >= 0) & (density[source] >= density[cell])
    border = pd.DataFrame({"own": own[crosses], "other": other[crosses], "cell": cell[crosses]})
    border = border.iloc[np.argsort(ranks[border["cell"]])].drop_duplicates(["own", "other"])
    at = border["cell"].to_numpy()
    around = group_quantiles(density[source, None], cell, n_cells)[at, 0]
    heights = density[at] * np.where(around > density[at], 2 - (ranks[at] + 1) / n_cells, 1)
    valleys = pd.Series(heights, pd.MultiIndex.from_frame(border[["own", "other"]])).sort_index()
    return np.fmax(valleys, valleys.reindex(valleys.index.swaplevel()).to_numpy())


def _merge_levels(peaks: np.ndarray, valleys: pd.Series) -> np.ndarray:
    """Name the highest mode of each mode's cluster, at each level of saliency."""
    own, other = (valleys.index.get_level_values(side).to_numpy() for side in range(2))
    heights, tops, levels = valleys.to_numpy(), np.arange(len(peaks)), []

    def saliencies(at: slice) -> np.ndarray:
        first, second = tops[own[at]], tops[other[at]]
        return np.where(first != second, heights[at] / peaks[np.maximum(first, second)], 0)

    for level in _LEVELS:
        # Merging only raises peaks, so a valley that is too deep now stays so for this level.
        for mode in np.unique(own[saliencies(slice(None)) > level]):
            at = slice(*np.searchsorted(own, [mode, mode + 1]))
            while (ratios := saliencies(at)).max() > level:
                higher, lower = sorted(tops[[mode, other[at][ratios.argmax()]]])
                tops[tops == lower] = higher
        levels.append(tops.copy())
    return np.array(levels)

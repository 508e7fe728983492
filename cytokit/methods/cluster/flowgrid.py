"""FlowGrid: DBSCAN on the occupied bins of a grid."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytokit._core.errors import InputError, require_count, require_positive
from cytokit._core.parallel import map_chunks
from cytokit.methods.blocks.geometry import unit_range
from cytokit.methods.blocks.graphs import components
from cytokit.methods.blocks.groups import group_quantiles
from cytokit.methods.blocks.modes import renumber
from cytokit.methods.cluster.base import Clusterer

_MOST_PATHS = 100_000_000


@dataclass(kw_only=True)
class FlowGrid(Clusterer):
    """Clusters that grow from the crowded bins of a grid. Cells in no such bin, and beside none, are noise.

    Every cell is binned. Bins empty as markers are added: beyond a dozen or so, most cells are noise.
    The grid's defaults are those of Liu et al. 2025; the package has 14 bins and a radius of 1.5.

    Parameters
    ----------
    n_bins
        The bins across each marker's range.
    radius
        Bins this far apart, or less, are neighbours. Below 1.41, they must share a face.
    min_bin_size
        A core bin has more cells than this, and reaches the 85th percentile of its neighbourhood.
    min_neighbourhood_size
        The fewest cells in a core bin and its neighbours.
    """

    name = "flowgrid"
    citation = "Ye & Ho 2019, BMC Syst Biol 13:35"
    scaling = "Linear in the cells"
    verified = "Labels equal to the original's on the gated panel"

    n_bins: int = 4
    radius: float = 1.1
    min_bin_size: float = 3
    min_neighbourhood_size: float = 40

    def _fit(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        require_count("n_bins", self.n_bins, 127)
        require_positive("radius", self.radius)
        self.limits_ = np.array([values.min(axis=0), values.max(axis=0)], np.float64)
        bins, bin_of = self._occupied(values)
        sizes = np.bincount(bin_of, weights)
        crowded = np.flatnonzero(sizes > self.min_bin_size)
        centre, beside = self._neighbours(bins[crowded], bins)
        typical = group_quantiles(sizes[beside, None], centre, len(crowded), 0.85)[:, 0]
        around = np.bincount(centre, sizes[beside], len(crowded))
        cores = crowded[(sizes[crowded] >= typical) & (around >= self.min_neighbourhood_size)]
        if len(cores) == 0:
            raise InputError("FlowGrid found no crowded bin. Use fewer markers, fewer n_bins or more cells.")
        self.cores_ = bins[cores]
        component = components(*self._neighbours(self.cores_, self.cores_), len(cores))
        # The original grows clusters from the last core backwards, and the first to reach a bin keeps it.
        last = np.zeros(len(cores), int)
        np.maximum.at(last, component, np.arange(len(cores)))
        self.core_labels_ = renumber(last[component])
        return self._label(bins)[bin_of]

    def _assign(self, values: np.ndarray) -> np.ndarray:
        bins, bin_of = self._occupied(values)
        return self._label(bins)[bin_of]

    def _label(self, bins: np.ndarray) -> np.ndarray:
        core, reached = self._neighbours(self.cores_, bins)
        labels = np.full(len(bins), -1)
        np.maximum.at(labels, reached, self.core_labels_[core])
        return labels

    def _occupied(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """List the occupied bins in dictionary order, and give each cell's."""
        digits = np.empty(values.shape[::-1], np.int8)

        def digitise(rows: slice) -> None:
            places = unit_range(values[rows], *self.limits_) * (self.n_bins - 1e-7)
            digits[:, rows] = places.clip(0, self.n_bins - 1).astype(np.int8).T

        map_chunks(digitise, len(values), 4096)
        codes, n_codes = np.zeros(len(values), np.int64), 1
        for column in digits:
            if n_codes >= 2**56:  # the next digit could overflow
                codes, n_codes = pd.factorize(codes, sort=True)[0], len(values)
            codes, n_codes = codes * self.n_bins + column, n_codes * int(self.n_bins)
        bin_of, used = pd.factorize(codes, sort=True)
        example = np.empty(len(used), int)
        example[bin_of] = np.arange(len(values))
        return digits[:, example].T, bin_of

    def _neighbours(self, queries: np.ndarray, bins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pair queries with the sorted bins within the radius, descending a tree of their first digits."""
        reach = min(int(self.radius), self.n_bins - 1)
        steps = np.arange(-reach, reach + 1)
        query, node, spent = np.arange(len(queries)), *np.zeros((2, len(queries)), int)
        branches = np.arange(len(bins)) == 0
        own_node = np.zeros(len(bins), int)
        for wanted, column in zip(queries.T, bins.T, strict=True):
            children = np.full((own_node[-1] + 1, self.n_bins + 2 * reach), -1, np.int32)
            branches[1:] |= column[1:] != column[:-1]
            child = branches.cumsum() - 1
            children[own_node, column.astype(int) + reach] = child
            own_node = child
            if len(query) * len(steps) > _MOST_PATHS:
                raise InputError("FlowGrid's bins have too many neighbours. Lower radius or n_bins.")
            path, step = np.nonzero(spent[:, None] + steps**2 <= self.radius**2)
            node = children[node[path], wanted[query[path]] + step]
            path, step, node = path[node >= 0], step[node >= 0], node[node >= 0]
            query, spent = query[path], spent[path] + steps[step] ** 2
        return query, node

"""Clusters that are found in pooled training cells, and then counted in any sample."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cytokit._core.errors import InputError, require_count
from cytokit._core.parallel import map_threads
from cytokit._core.seeds import sample_seed
from cytokit.methods import cluster
from cytokit.methods.blocks.downsampling import downsample_by_density, nearest_l1
from cytokit.methods.blocks.jit import frozen
from cytokit.methods.cluster.naming import marker_names
from cytokit.methods.cluster.typical_cells import profiles
from cytokit.methods.outcome.cohort import Cohort, Tube
from cytokit.methods.outcome.features.base import Features
from cytokit.methods.outcome.features.skew_t import Mixture, fit_mixture
from cytokit.methods.supercells.tree import follow, highest
from cytokit.methods.supercells.ward import ward_blocks


def readable_names(
    pool: np.ndarray, groups: np.ndarray, n_groups: int, markers: list[str], noun: str
) -> list[str]:
    """Name groups of cells by their markers and their number: ``CD3+ CD8+ CD4- (cluster 7)``."""
    pool, groups = pool[groups >= 0], groups[groups >= 0]
    present, dense = np.unique(groups, return_inverse=True)
    levels = profiles(pool, dense, np.ones(len(pool)), scaled=True)
    names = dict(
        zip(present, (re.sub(r" \(\d+\)$", "", name) for name in marker_names(levels, markers)), strict=True)
    )
    return [f"{names.get(group, 'empty')} ({noun} {group})" for group in range(n_groups)]


@dataclass(kw_only=True)
class Clusters(Features):
    """A sample's share of cells in each cluster of any clustering method.

    Parameters
    ----------
    method
        A name or an estimator, as for ``ck.tl.cluster``. It must be able to label new cells.
    n_clusters
        The number of clusters; ``None`` leaves it to the method.
    cells_per_sample
        The number of cells that each training sample adds to the pool.
    on
        The markers to cluster on; by default, the type markers.
    medians
        Also take the median of every marker in every cluster.
    """

    name = "clusters"

    method: Any = "kmeans"
    n_clusters: int | None = 50
    cells_per_sample: int = 1000

    def _fit(self, cohort: Cohort) -> list[str]:
        require_count("cells_per_sample", self.cells_per_sample)
        pool = self._pool(cohort, self.cells_per_sample * len(cohort.sources))
        count = self.n_clusters and min(self.n_clusters, len(pool))
        self.clusterer_ = cluster.METHODS.resolve(self.method, seed=self.random_state, n_clusters=count)
        if not hasattr(self.clusterer_, "predict"):
            raise InputError(
                f"{type(self.clusterer_).__name__} cannot label new cells. Choose another method."
            )
        groups = self.clusterer_.fit_predict(pool)
        if isinstance(self.clusterer_, cluster.Clusterer):
            self.clusterer_ = self.clusterer_.without_cells()
        self.n_clusters_ = int(groups.max()) + 1
        return readable_names(pool, groups, self.n_clusters_, self._defining_markers, "cluster")

    def _assign(self, tube: Tube) -> np.ndarray:
        groups = self.clusterer_.predict(self._defining(tube))
        return np.where(groups < self.n_clusters_, groups, -1)


@dataclass(kw_only=True)
class SpadeClusters(Features):
    """A sample's share of cells in each SPADE cluster.

    Each training sample is thinned by density, Ward's linkage clusters what is left, and any cell takes
    the cluster of its nearest retained cell (L1). Clusters of one cell are dropped.

    Parameters
    ----------
    n_clusters
        The number of clusters.
    n_cells
        The number of cells to retain in all. Each sample offers ten times its part, and at least 2,000.
    on
        The markers to cluster on; by default, the type markers.
    medians
        Also take the median of every marker in every cluster.
    """

    name = "spade"
    citation = "Qiu et al. 2011, Nat Biotechnol 29:886"

    n_clusters: int = 200
    n_cells: int = 10_000

    def _fit(self, cohort: Cohort) -> list[str]:
        require_count("n_clusters", self.n_clusters)
        require_count("n_cells", self.n_cells, 50_000)
        pool = frozen(cohort.pool(self.n_cells, self.random_state or 0, partial(_thin, self.columns_)))
        rows = np.arange(len(pool), dtype=np.int32)
        joins, costs = np.empty(len(pool), np.int32), np.empty(len(pool), np.float32)
        ward_blocks(
            pool, frozen(np.ones(len(pool)), np.float64), rows, np.array([0, len(pool)]), joins, costs
        )
        groups = follow(joins, highest(costs, min(self.n_clusters, max(1, len(pool) // 2))))
        kept = np.bincount(groups)[groups] >= min(2, len(pool))
        self.cells_, self.groups_ = pool[kept], np.unique(groups[kept], return_inverse=True)[1]
        return readable_names(
            self.cells_, self.groups_, int(self.groups_.max()) + 1, self._defining_markers, "cluster"
        )

    def _assign(self, tube: Tube) -> np.ndarray:
        return self.groups_[nearest_l1(self._defining(tube), self.cells_)[0]]


def _thin(columns: np.ndarray, tube: Tube, size: int, seed: int) -> np.ndarray:
    cells = tube.draw(max(10 * size, 2000), seed).take(columns, axis=1)
    rng = np.random.default_rng(sample_seed(seed, tube.name))
    rows = downsample_by_density(cells, min(size, len(cells) / 10), rng)
    return cells[rows] if len(rows) else cells[:1]


@dataclass(kw_only=True)
class SkewTClusters(Features):
    """A sample's share of cells in each component of one mixture of restricted skew-t distributions.

    Parameters
    ----------
    n_components
        The number of components, or several numbers for the BIC to choose from.
    n_cells
        The number of training cells to pool.
    max_iter
        The most rounds of EM.
    on
        The markers to model; by default, the type markers.
    medians
        Also take the median of every marker in every component.
    """

    name = "skewt"
    citation = "Pyne et al. 2009, PNAS 106:8519"

    n_components: int | Sequence[int] = (5, 10, 20)
    n_cells: int = 10_000
    max_iter: int = 100

    def _fit(self, cohort: Cohort) -> list[str]:
        pool = self._pool(cohort, self.n_cells)

        def fit(count: int) -> Mixture:
            require_count("n_components", count, 500)
            rng = np.random.default_rng([self.random_state or 0, count])
            return fit_mixture(
                pool, count, rng, skewed=True, dof=None, max_iter=self.max_iter, tolerance=1e-4
            )

        self.mixture_ = max(
            map_threads(fit, np.ravel(self.n_components).tolist()), key=lambda found: found.bic
        )
        groups, count = self.mixture_.predict(pool), len(self.mixture_.components)
        return readable_names(pool, groups, count, self._defining_markers, "component")

    def _assign(self, tube: Tube) -> np.ndarray:
        return self.mixture_.predict(self._defining(tube))

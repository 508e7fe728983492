"""Rclusterpp."""

from dataclasses import dataclass

import numpy as np

from cytokit._core.errors import require_count
from cytokit.methods.blocks.merging import cut_tree
from cytokit.methods.cluster.base import SampledClusterer
from cytokit.methods.cluster.hierarchy import ward_linkage

_FINE_CLUSTERS = 100


@dataclass(kw_only=True)
class Rclusterpp(SampledClusterer):
    """Exact Ward clustering of the cells, by nearest-neighbour chains and so without a distance matrix.

    This is the package's default linkage; its others are not offered. The time is quadratic, so ``max_cells``
    cells or supercells are clustered and vote on the rest. ``ck.tl.recut`` can cut the tree again, into as
    many as 100 clusters.

    Parameters
    ----------
    n_clusters
        Where the tree is cut.
    max_cells
        The most cells that are clustered.
    """

    name = "rclusterpp"
    citation = "Linderman & Bruggner 2013, Rclusterpp (R package)"
    scaling = "Fits 20,000 cells, which vote on the rest"
    verified = "Original not run. Equal to SciPy's Ward linkage"

    n_clusters: int = 20

    def _cluster(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        require_count("n_clusters", self.n_clusters, len(values), "max_cells")
        self.merges_ = ward_linkage(values, weights)[:, :2].astype(np.int32)
        return cut_tree(self.merges_, max(self.n_clusters, _FINE_CLUSTERS))

    def _merge(self, n_clusters: int | None) -> np.ndarray:
        merging = np.empty(len(self.fine_sizes_), np.intp)
        merging[self.reference_labels_] = cut_tree(self.merges_, n_clusters or self.n_clusters)
        return merging

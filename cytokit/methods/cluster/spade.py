"""SPADE."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cytokit._core.errors import require_count, require_positive
from cytokit._core.parallel import map_chunks
from cytokit.methods.blocks.downsampling import downsample_by_density, nearest_l1
from cytokit.methods.blocks.groups import group_means
from cytokit.methods.blocks.merging import cut_tree
from cytokit.methods.blocks.modes import renumber
from cytokit.methods.blocks.neighbours import nearest_neighbours
from cytokit.methods.blocks.sampling import subsample
from cytokit.methods.cluster.base import Clusterer
from cytokit.methods.cluster.hierarchy import ward_linkage

_EXACT, _CANDIDATES = 5000, 20


@dataclass(kw_only=True)
class SPADE(Clusterer):
    """Ward clusters of cells that were thinned to an even density, joined in a minimum spanning tree.

    Every cell takes the cluster of its nearest kept cell by L1 distance; once over 5,000 are kept, it is
    sought among the 20 nearest by Euclidean distance. The samples are thinned together, where the package
    thins each file. ``ck.pl.cluster_tree`` draws the tree.

    Parameters
    ----------
    n_clusters
        The number of nodes, of which those with a single kept cell are dropped. ``None`` is 200, or one for
        every 5 rows if that is fewer.
    fraction
        The share of the cells that is kept, but at least 5 for each node.
    max_cells
        The most cells that are kept. They are chosen from ``max_cells / fraction`` random ones.
    """

    name = "spade"
    citation = "Qiu et al. 2011, Nat Biotechnol 29:886"
    scaling = "Thins 200,000 cells to 20,000, which label the rest"
    verified = "Original not run. Follows spade 1.10; planted populations only"
    tree_metric: ClassVar[str] = "cityblock"

    n_clusters: int | None = None
    fraction: float = 0.1
    max_cells: int = 20_000

    def _fit(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        n_nodes = self.n_clusters or max(1, min(200, len(values) // 5, self.max_cells // 5))
        require_count("n_clusters", n_nodes, self.max_cells, "max_cells")
        require_positive("fraction", self.fraction, 1)
        rows, weights = subsample(weights, int(self.max_cells / self.fraction), rng)
        size = min(self.max_cells, max(self.fraction * weights.sum(), 5 * n_nodes, 50))
        cells = values[rows[downsample_by_density(values[rows], size, rng, weights=weights)]]
        # The kept cells count alike: to weigh them would undo the thinning.
        labels = cut_tree(ward_linkage(cells, np.ones(len(cells))), n_nodes)
        sizes = np.bincount(labels)
        shared = sizes[labels] >= min(2, sizes.max())
        self.reference_, self.reference_labels_ = cells[shared], renumber(labels[shared])
        self.centres_ = group_means(self.reference_, self.reference_labels_, self.reference_labels_.max() + 1)
        return self._assign(values)

    def _assign(self, values: np.ndarray) -> np.ndarray:
        if len(self.reference_) <= _EXACT:
            return self.reference_labels_[nearest_l1(values, self.reference_)[0]]
        candidates = nearest_neighbours(self.reference_, _CANDIDATES, values)[0]

        def nearest(rows: slice) -> np.ndarray:
            gaps = np.abs(self.reference_[candidates[rows]] - values[rows, None])
            return candidates[rows][np.arange(len(gaps)), np.einsum("nkj->nk", gaps).argmin(axis=1)]

        return self.reference_labels_[np.concatenate(map_chunks(nearest, len(values), 512))]

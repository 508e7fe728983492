"""FlowSOM."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytokit._core.errors import InputError, require_count
from cytokit.methods.blocks.groups import group_means
from cytokit.methods.blocks.merging import cut_tree, elbow
from cytokit.methods.blocks.nearest import nearest_centre
from cytokit.methods.cluster.base import Clusterer
from cytokit.methods.cluster.som import train_som

MAX_NODES = 2500


@dataclass(kw_only=True)
class FlowSOM(Clusterer):
    """A self-organising map whose nodes are merged by consensus clustering.

    The nodes are the fine clusters, and their codes are ``centres_``.

    Parameters
    ----------
    n_clusters
        The number of metaclusters. ``None`` takes the elbow of their sum of squares.
    max_clusters
        The most metaclusters that are tried for the elbow.
    grid
        The map's width and height.
    passes
        Training steps for each cell (``rlen`` in R).
    max_steps
        The most training steps, drawn from all cells. The R package has no limit: that is ``None``.
    importance
        A factor for each marker.
    """

    name = "flowsom"
    citation = "Van Gassen et al. 2015, Cytometry A 87:636"
    scaling = "Up to 2 million training steps, drawn from all cells"
    verified = "Mean ARI 0.81 on the gated panel, as FlowSOM 2.19 in R"

    n_clusters: int | None = 10
    max_clusters: int = 40
    grid: tuple[int, int] = (10, 10)
    passes: int = 10
    max_steps: int | None = 2_000_000
    importance: Sequence[float] | None = None

    def _fit(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        self._check_options()
        values = self._weigh_markers(values)
        self.centres_ = train_som(
            values, self.grid, rng, weights=weights, passes=self.passes, max_steps=self.max_steps
        )
        self.consensus_seed_ = int(rng.integers(2**31))
        return nearest_centre(values, self.centres_)[0]

    def _assign(self, values: np.ndarray) -> np.ndarray:
        return super()._assign(self._weigh_markers(values))

    def _merge(self, n_clusters: int | None) -> np.ndarray:
        trees = _resampled_trees(self.centres_, np.random.default_rng(self.consensus_seed_))
        if n_clusters is None:
            tried = range(1, min(self.max_clusters, len(self.centres_)) + 1)
            squares = np.array([_sum_of_squares(self.centres_, _consensus(trees, k)) for k in tried])
            for at in range(1, len(squares) - 1):  # in place, as in the original
                squares[at] = squares[at - 1 : at + 2] @ [0.1, 0.8, 0.1]
            self.evidence_ = pd.DataFrame({"n_clusters": tried, "sum_of_squares": squares})
            n_clusters = tried[elbow(squares)]
        return _consensus(trees, n_clusters)

    def _check_options(self) -> None:
        if np.shape(self.grid) != (2,):
            raise InputError(f"grid takes a width and a height, such as (10, 10), not {self.grid!r}.")
        for side in self.grid:
            require_count("Each side of grid", side)
        n_nodes = self.grid[0] * self.grid[1]
        if not 4 <= n_nodes <= MAX_NODES:
            raise InputError(f"The grid has {n_nodes:,} nodes. Give it from 4 to {MAX_NODES:,}.")
        if self.n_clusters is not None:
            require_count("n_clusters", self.n_clusters, n_nodes, "the nodes of grid=")

    def _weigh_markers(self, values: np.ndarray) -> np.ndarray:
        if self.importance is None:
            return values
        if np.shape(self.importance) != values.shape[1:] or not np.isfinite(self.importance).all():
            raise InputError(f"importance needs one number for each of the {values.shape[1]} markers.")
        return values * np.asarray(self.importance, np.float32)


def _resampled_trees(codes: np.ndarray, rng: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
    """Draw nine tenths of the codes a hundred times, and give each draw with its average-linkage tree."""
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import pdist

    draws = [rng.permutation(len(codes))[: int(0.9 * len(codes))] for _ in range(100)]
    return [(drawn, linkage(pdist(codes[drawn]), "average")) for drawn in draws]


def _consensus(trees: list[tuple[np.ndarray, np.ndarray]], n_clusters: int) -> np.ndarray:
    """Cluster the codes by how often the trees put them together (Monti et al. 2003)."""
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import squareform

    n_codes = max(drawn.max() for drawn, _ in trees) + 1
    together, both_drawn = np.zeros((2, n_codes, n_codes), np.uint8)
    for drawn, tree in trees:
        labels = np.full(n_codes, np.nan)
        labels[drawn] = cut_tree(tree, n_clusters)
        together += labels[:, None] == labels
        both_drawn += np.outer(labels >= 0, labels >= 0)
    apart = squareform(1 - together / np.maximum(both_drawn, 1), checks=False)
    return cut_tree(linkage(apart, "average"), n_clusters)


def _sum_of_squares(codes: np.ndarray, labels: np.ndarray) -> float:
    return float(((codes - group_means(codes, labels, labels.max() + 1)[labels]) ** 2).sum())

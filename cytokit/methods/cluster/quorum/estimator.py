"""Quorum's steps, in order."""

from dataclasses import dataclass

import numpy as np

from cytokit._core.errors import InputError, require_count
from cytokit._core.parallel import library_threads, map_threads
from cytokit.methods.blocks.kmeans import lloyd, spread_starts
from cytokit.methods.blocks.merging import cut_tree
from cytokit.methods.blocks.modes import renumber
from cytokit.methods.blocks.nearest import nearest_centre
from cytokit.methods.blocks.sampling import subsample
from cytokit.methods.cluster.base import Clusterer
from cytokit.methods.cluster.quorum.space import as_cells, favour_rare, learn_space
from cytokit.methods.cluster.quorum.strays import without_strays
from cytokit.methods.cluster.quorum.trees import (
    Tree,
    agreed_populations,
    consensus,
    grow_tree,
    lateness,
    link_strengths,
)
from cytokit.methods.cluster.quorum.valleys import Sample, join_slices, split_valleys

MAX_CLUSTERS = 200
#: The vote leaves crumbs where the trees drew a border differently. They hold under this share of the cells.
_CRUMB = 0.02
#: A tree's merges, and the centres of its leaves.
_Grown = tuple[np.ndarray, np.ndarray]


@dataclass(kw_only=True)
class Quorum(Clusterer):
    """The populations that most of many trees find, with a valley in the density between any two.

    It learns a space in which markers have no units, sets strays aside, and covers the cells with about 600
    fine clusters. Each tree merges its own k-means groups by distance, size and contact, until valleys in the
    density part them. The trees then vote on the populations. Their average is one tree of the fine clusters,
    so cuts at different numbers are nested. Every cell, strays too, takes the label of its nearest fine
    cluster.

    Parameters
    ----------
    n_clusters
        The number of clusters, up to 200. ``None`` gives the populations that the trees vote for.
    max_clusters
        The number of clusters from which a tree joins those without a valley between them.
    quorum
        The share of the trees that must part two populations. A smaller one gives more clusters.
    n_trees
        The number of trees.
    max_cells
        The size of the sample that it learns from, in which rare cells are favoured. All are labelled.
    """

    name = "quorum"
    most_clusters = MAX_CLUSTERS
    scaling = "Learns from 30,000 cells, favouring rare ones; the rest go to the nearest fine cluster"
    verified = "Our own method: manual gates, and simulations with outliers and rare populations"

    n_clusters: int | None = None
    max_clusters: int = 30
    quorum: float = 0.75
    n_trees: int = 24
    max_cells: int = 30_000

    def _fit(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        require_count("max_clusters", self.max_clusters, MAX_CLUSTERS)
        require_count("n_clusters", self.n_clusters or 1, MAX_CLUSTERS)
        if not 0 < self.quorum <= 1:
            raise InputError(f"quorum is a share of the trees, above 0 and up to 1, not {self.quorum!r}.")
        if weights.mean() < 1:  # they are shares, but a row is at least a cell
            weights = weights / weights.mean()
        with library_threads(1):  # the products are small, and our own threads share out the work
            sample, grown = self._grow_trees(*as_cells(values, weights, self.max_cells, rng), rng)
            fine_of_values = self._drop_empty(self._assign(values))
            fine = nearest_centre(sample.points, self.centres_)[0]
            trees = [(merges, nearest_centre(self.centres_, centres)[0]) for merges, centres in grown]

            def vote(tree: Tree) -> np.ndarray:
                return join_slices(sample, fine, cut_tree(tree[0], self.max_clusters)[tree[1]])

            agreed = agreed_populations(map_threads(vote, trees), self.quorum)
            populations = join_slices(sample, fine, agreed, under=_CRUMB)
            self.n_found_ = int(populations.max()) + 1
            self.tree_ = consensus(lateness(trees), populations)
            if self.n_clusters is None:
                most = max(self.max_clusters, self.n_found_)
                self.evidence_ = split_valleys(sample, fine, self.tree_, most)
        return fine_of_values

    def _grow_trees(
        self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> tuple[Sample, list[_Grown]]:
        """Learn the space and the fine clusters, and give the sample and the trees."""
        most = max(self.n_clusters or 0, self.max_clusters)
        n_leaves = max(150, 3 * most)
        self.space_ = learn_space(values, weights, rng)
        rows, cells, attention = favour_rare(values, weights, self.space_, self.max_cells, rng)
        points = self.space_.place(values[rows])
        usual, neighbours = without_strays(values[rows], points, weights[rows], cells, most)
        points, cells, attention = points[usual], cells[usual], attention[usual]
        sample = Sample(points, cells, self.space_.to_levels(points, cells))
        self.centres_ = _partition(points, attention, 4 * n_leaves, len(points), rng)[0]
        n_seen = min(50 * n_leaves, max(most, len(points) * 3 // 4))
        shares = cells / cells.sum()
        strengths = link_strengths(shares, neighbours)

        def grow(rng: np.random.Generator) -> _Grown:
            centres, leaves = _partition(points, attention, n_leaves, n_seen, rng)
            return grow_tree(points, shares, neighbours, strengths, leaves), centres

        return sample, map_threads(grow, rng.spawn(self.n_trees))

    def _drop_empty(self, fine: np.ndarray) -> np.ndarray:
        """Forget the fine clusters that only stand-ins for cells fell in, and number the others anew."""
        used = np.bincount(fine, minlength=len(self.centres_)) > 0
        self.centres_ = self.centres_[used]
        return (used.cumsum(dtype=np.int32) - 1)[fine]

    def _assign(self, values: np.ndarray) -> np.ndarray:
        with library_threads(1):
            return self.space_.nearest(values, self.centres_)[0]

    def _merge(self, n_clusters: int | None) -> np.ndarray:
        if n_clusters is None:
            return cut_tree(self.tree_, self.n_found_)
        require_count("n_clusters", n_clusters, MAX_CLUSTERS)
        # A fit that 0.2.0 saved has only the many trees.
        tree = self.tree_ if hasattr(self, "tree_") else consensus(lateness(self.trees_))  # type: ignore[attr-defined]
        return cut_tree(tree, n_clusters)


def _partition(
    points: np.ndarray, attention: np.ndarray, n_groups: int, n_seen: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Run a short k-means on some of the points, and put all of them in its groups, none of them empty."""
    rows, weights = subsample(attention, n_seen, rng)
    seen = points[rows]
    centres = spread_starts(seen, n_groups, rng, weights)
    # Further starts go to the remotest points, lest chance pass over a rare population.
    distances = nearest_centre(points, centres)[1]
    far = np.flatnonzero(distances >= np.sort(distances)[-2000:][0])
    remote, distances = points[far], distances[far]
    for _ in range(10):
        centres = np.vstack([centres, remote[distances.argmax()]])
        distances = np.minimum(distances, nearest_centre(remote, centres[-1:])[1])
    centres, _ = lloyd(seen, centres, weights=weights, max_iter=7)
    groups = nearest_centre(points, centres)[0]
    return centres[np.bincount(groups, minlength=len(centres)) > 0], renumber(groups)

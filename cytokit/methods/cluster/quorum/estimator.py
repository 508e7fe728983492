"""Quorum's steps, in order."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from cytokit._core.errors import require_count
from cytokit._core.parallel import library_threads, map_threads
from cytokit.methods.blocks.groups import group_means
from cytokit.methods.blocks.kmeans import lloyd, spread_starts
from cytokit.methods.blocks.merging import cut_tree
from cytokit.methods.blocks.modes import renumber
from cytokit.methods.blocks.nearest import nearest_centre
from cytokit.methods.blocks.sampling import subsample
from cytokit.methods.cluster.base import Clusterer
from cytokit.methods.cluster.quorum.space import favour_rare, learn_space
from cytokit.methods.cluster.quorum.strays import without_strays
from cytokit.methods.cluster.quorum.trees import grow_tree, link_strengths, separation_measure, vote

MAX_CLUSTERS = 200
#: The support and the separation from which a cluster counts in favour of a number of clusters.
_SUPPORTED, _DISTINCT = 0.7, 3.1
#: The separation from which empty space lies around a cluster.
_ISOLATED = 4.5


@dataclass(kw_only=True)
class Quorum(Clusterer):
    """Fine clusters, merged by a vote of trees that weigh distance, size and contact.

    It learns a space in which markers have no units, sets strays aside, and covers the cells with about 600
    fine clusters. Each tree merges its own k-means groups, and the trees vote on every fine cluster.
    Every cell, strays too, takes the label of its nearest fine cluster.

    Parameters
    ----------
    n_clusters
        The number of clusters, up to 200. ``None`` takes the largest that scores near the best.
    max_clusters
        The most clusters that are tried when it chooses.
    n_trees
        The number of voters.
    max_cells
        The size of the sample that it learns from, in which rare cells are favoured. All are labelled.
    """

    name = "quorum"
    most_clusters = MAX_CLUSTERS
    scaling = "Learns from 30,000 cells, favouring rare ones; the rest go to the nearest fine cluster"
    verified = "Our own method: manual gates, and simulations with outliers and rare populations"

    n_clusters: int | None = None
    max_clusters: int = 40
    n_trees: int = 24
    max_cells: int = 30_000

    def _fit(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        most = self.n_clusters or self.max_clusters
        require_count("n_clusters" if self.n_clusters else "max_clusters", most, MAX_CLUSTERS)
        n_leaves = max(150, 3 * most)
        with library_threads(1):  # the products are small, and our own threads share out the work
            self.space_ = learn_space(values, weights, rng)
            rows, cells, attention = favour_rare(values, weights, self.space_, self.max_cells, rng)
            points = self.space_.place(values[rows])
            usual, neighbours = without_strays(values[rows], points, weights[rows], cells, most)
            points, shares, attention = points[usual], cells[usual] / cells[usual].sum(), attention[usual]
            self.centres_, fine = _partition(points, attention, 4 * n_leaves, len(points), rng)
            self.shares_ = np.bincount(fine, shares)
            n_seen = min(50 * n_leaves, max(most, len(points) * 3 // 4))
            strengths = link_strengths(shares, neighbours)

            def grow(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
                centres, leaves = _partition(points, attention, n_leaves, n_seen, rng)
                leaf_of_fine = nearest_centre(self.centres_, centres)[0]
                return grow_tree(points, shares, neighbours, strengths, leaves), leaf_of_fine

            self.trees_ = map_threads(grow, rng.spawn(self.n_trees))
            if self.n_clusters is None:
                self.evidence_ = self._weigh(points, shares, fine)
        return self._assign(values)

    def _assign(self, values: np.ndarray) -> np.ndarray:
        with library_threads(1):
            return self.space_.nearest(values, self.centres_)[0]

    def _merge(self, n_clusters: int | None) -> np.ndarray:
        n_clusters = n_clusters or _choose(self.evidence_)
        require_count("n_clusters", n_clusters, MAX_CLUSTERS)
        return _fill(self._consensus(n_clusters, self._vote)[0], n_clusters, self.centres_, self.shares_)

    def _vote(self, depth: int) -> tuple[np.ndarray, np.ndarray]:
        ballots = np.array([cut_tree(merges, depth)[leaves] for merges, leaves in self.trees_])
        return vote(ballots, self.shares_, depth)

    def _consensus(self, n_clusters: int, vote_at: Callable) -> tuple[np.ndarray, np.ndarray]:
        """Give the cluster of each fine cluster, and the support of each cluster."""
        # Where trees disagree, the vote leaves scraps. Cut deeper until enough clusters are real.
        for depth in range(n_clusters, n_clusters + 5):
            votes, support = vote_at(depth)
            if (support > 0.5).sum() >= n_clusters:
                break
        best = np.argsort(-support, kind="stable")[:n_clusters]
        votes = votes[:, best]
        labels, voted = votes.argmax(axis=1), votes.any(axis=1)
        if not voted.all():
            labels[~voted] = labels[voted][nearest_centre(self.centres_[~voted], self.centres_[voted])[0]]
        used, labels = np.unique(labels, return_inverse=True)
        return labels, support[best][used]

    def _weigh(self, points: np.ndarray, shares: np.ndarray, fine: np.ndarray) -> pd.DataFrame:
        """Score each number of clusters: one that is reproducible and distinct adds, any other subtracts."""
        vote_at = cache(self._vote)
        separations = separation_measure(points, shares, fine)

        def weigh(n_clusters: int) -> dict[str, float]:
            labels, support = self._consensus(n_clusters, vote_at)
            apart = separations(labels)
            merit = np.minimum((support - _SUPPORTED) / 0.2, np.maximum((apart - _DISTINCT) / 0.5, -0.1))
            merit = merit.clip(-1, 1)
            sizes = np.bincount(labels, self.shares_)
            # A speck earns little, so that no large population is cut up for the sake of reaching it.
            merit = np.where(merit > 0, merit * sizes / (sizes + 0.001), merit)
            return {
                "n_clusters": n_clusters,
                "score": merit.sum() - (n_clusters - len(merit)),
                "stability": support.mean(),
                "touching": (apart < _ISOLATED).sum(),
            }

        # Slices of a few cells each look distinct by chance.
        most = min(self.max_clusters, len(self.centres_), max(1, int(len(points) ** 0.5)))
        return pd.DataFrame(map(weigh, range(1, most + 1)))


def _choose(evidence: pd.DataFrame) -> int:
    """Take the largest number within half a cluster of the best score: merging is easier than splitting."""
    return int(evidence["n_clusters"][evidence["score"] > evidence["score"].max() - 0.5].max())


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


def _fill(labels: np.ndarray, n_clusters: int, centres: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """If the vote left some clusters empty, halve the most spread out until there are as many as asked."""
    for new in range(labels.max() + 1, min(n_clusters, len(centres))):
        offsets = centres - group_means(centres, labels, new, shares)[labels]
        members = np.flatnonzero(labels == np.bincount(labels, shares * (offsets**2).sum(axis=1)).argmax())
        axis = np.linalg.svd(offsets[members], full_matrices=False)[2][0]
        labels[members[offsets[members] @ axis > 0]] = new
    return labels

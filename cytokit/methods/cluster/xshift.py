"""X-shift: the modes of a nearest-neighbour density, joined where no valley parts them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytokit._core.errors import require_count
from cytokit._core.log import progress
from cytokit.methods.blocks.geometry import directions
from cytokit.methods.blocks.graphs import cluster_links, neighbour_graph, weigh_nodes
from cytokit.methods.blocks.groups import group_means
from cytokit.methods.blocks.merging import cut_tree
from cytokit.methods.blocks.modes import density_ranks, first_denser, renumber, roots
from cytokit.methods.blocks.moments import Moments, merge_closest
from cytokit.methods.blocks.neighbours import nearest_neighbours, neighbour_vote
from cytokit.methods.cluster.base import SampledClusterer

#: The places tested between two modes. The middle comes first, since it rules out most pairs.
_STEPS = [10], [5, 15], [1, 2, 3, 4, 6, 7, 8, 9, 11, 12, 13, 14, 16, 17, 18, 19]


@dataclass(kw_only=True)
class XShift(SampledClusterer):
    """Cells climb to the modes of their density, which are joined if they overlap or no valley parts them.

    ``ck.pl.cluster_tree`` draws the clusters' spanning tree, and ``ck.pl.cluster_graph`` their links.

    Parameters
    ----------
    n_neighbors
        K, the cells that a density is taken from. More give fewer clusters. ``None`` tries the original's
        30 values, and takes the elbow in the number of clusters: see ``ck.pl.cluster_evidence``.
    angular
        Measure the angle between cells, which must then not be centred, instead of Euclidean distance.
    max_cells
        The most cells to cluster. They vote on the others.
    """

    name = "xshift"
    citation = "Samusik et al. 2016, Nat Methods 13:493"
    scaling = "Fits 30,000 cells, which vote on the rest"
    verified = "Labels of VorteX at K = 20: ARI above 0.999 on the gated panel"

    n_neighbors: int | None = 20
    angular: bool = True
    max_cells: int = 30_000

    def _cluster(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        n_cells, n_markers = values.shape
        if self.n_neighbors is None:
            ends = np.clip([1942 * n_markers**-1.61, 2890 * n_markers**-0.8], 3, 1000)
            ends *= min(1, max(3, n_cells / 10) / ends[1])  # a K beyond a population's size would hide it
            tried = np.unique((np.linspace(ends[0] ** 0.5, ends[1] ** 0.5, 30) ** 2).astype(int).clip(min=3))
        else:
            require_count("n_neighbors", self.n_neighbors, 1000)
            tried = np.array([self.n_neighbors])
        points, n_links = self._view(values), max((n_markers + 1) // 2, int(np.log2(100 * n_cells)))
        neighbours, distances = nearest_neighbours(points, max(tried[-1], n_links), points)
        linked = neighbours[:, :n_links]
        runs = []
        for k in progress(tried, "X-shift"):
            density = self._density(neighbours[:, :k], distances[:, :k], weights, n_markers)
            parents = first_denser(linked, density_ranks(density))
            self._join_modes(parents, density, points, weights, k)
            runs.append(_merge_overlapping(values, renumber(roots(parents)), weights))
        counts = np.max(runs, axis=1) + 1
        chosen = line_and_exponential_elbow(tried, counts)
        labels, self.n_neighbors_ = runs[chosen], int(tried[chosen])
        if self.n_neighbors is None:
            self.evidence_ = pd.DataFrame({"n_clusters": counts, "n_neighbors": tried})
        self.centres_ = self._view(group_means(values, labels, counts[chosen], weights))
        graph = weigh_nodes(neighbour_graph(linked, np.ones(linked.shape)), weights)
        self.graph_ = cluster_links(graph, labels)
        return labels

    def _assign(self, values: np.ndarray) -> np.ndarray:
        return neighbour_vote(self._view(self.reference_), self.reference_labels_, self._view(values))

    def _view(self, values: np.ndarray) -> np.ndarray:
        return directions(values) if self.angular else values

    def _density(
        self, neighbours: np.ndarray, distances: np.ndarray, weights: np.ndarray, n_markers: int
    ) -> np.ndarray:
        """Give minus the summed distance, shrunk as it would be if each supercell's cells were spread out."""
        if self.angular:
            distances = 2 * np.arcsin(np.minimum(distances / 2, 1))
        return -distances.sum(axis=1, dtype=float) / weights[neighbours].mean(axis=1) ** (1 / n_markers)

    def _join_modes(
        self, parents: np.ndarray, density: np.ndarray, points: np.ndarray, weights: np.ndarray, k: int
    ) -> None:
        """Link each mode to the nearest denser one that it reaches without a fall in density."""
        modes = np.flatnonzero(parents == np.arange(len(parents)))
        modes = modes[np.argsort(-density[modes], kind="stable")]
        pairs = modes[gabriel_pairs(points[modes])]
        for steps in _STEPS:
            if len(pairs) == 0:
                return
            weaker, denser = points[pairs[:, :1]], points[pairs[:, 1:]]
            path = weaker + np.array(steps)[:, None] / 20 * (denser - weaker)
            found = nearest_neighbours(points, k, self._view(path.reshape(-1, points.shape[1])))
            heights = self._density(*found, weights, points.shape[1]).reshape(len(pairs), -1)
            pairs = pairs[heights.min(axis=1) >= density[pairs[:, 0]]]
        joined, nearest = np.unique(pairs[:, 0], return_index=True)
        parents[joined] = pairs[nearest, 1]


def gabriel_pairs(points: np.ndarray) -> np.ndarray:
    """Pair each row with the earlier rows, nearest first, whose midpoint with it has no nearer row."""
    from scipy.spatial.distance import cdist

    apart, pairs = cdist(points, points, "sqeuclidean"), []
    for row, gaps in enumerate(apart):
        order = np.argsort(gaps, kind="stable")
        partners = order[order < row]
        for rivals in order[:16], order[16:]:  # the nearest few rule out most
            detours = apart[np.ix_(partners, rivals)] + gaps[rivals]
            partners = partners[detours.min(axis=1, initial=np.inf) >= gaps[partners]]
        pairs += [(row, partner) for partner in partners]
    return np.array(pairs, int).reshape(-1, 2)


def line_and_exponential_elbow(x: np.ndarray, y: np.ndarray) -> int:
    """Find where a falling curve is best split into a line, and before it an exponential above that line."""

    def misfit(at: int) -> float:
        excess = y - np.polyval(np.polyfit(x[at:], y[at:], 1), x)
        above = np.maximum(excess[: at + 1], 1)
        curve = np.exp(np.polyval(np.polyfit(x[: at + 1], np.log(above), 1, w=above), x[:at]))
        return ((excess[:at] - curve) ** 2).sum() + (excess[at:] ** 2).sum()

    return min(range(2, len(x) - 2), key=misfit, default=0)


def _merge_overlapping(values: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Merge the closest clusters while their means are within two standard deviations."""

    def separation(moments: Moments, group: int) -> np.ndarray:
        variances = np.einsum("gii->gi", moments.scatters) / np.maximum(moments.sizes - 1, 1)[:, None]
        spreads = np.maximum((np.sqrt(variances) + np.sqrt(variances[group])) / 2 / 1.03, 1e-12)
        return np.linalg.norm((moments.means - moments.means[group]) / spreads, axis=1)

    merges = merge_closest(Moments.of(values, labels, labels.max() + 1, weights), separation)
    n_merged = int(np.append(merges[:, 2] < 2, False).argmin())
    return cut_tree(merges, len(merges) + 1 - n_merged)[labels]

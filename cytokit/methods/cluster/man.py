"""MAN, multiple alignments of networks: the half of PAC-MAN that matches clusters across samples."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cytokit._core.errors import InputError, require_count
from cytokit._core.log import progress
from cytokit._core.parallel import map_threads
from cytokit.methods.blocks.groups import group_means, group_sizes
from cytokit.methods.blocks.merging import cut_tree, elbow
from cytokit.methods.blocks.nearest import nearest_centre
from cytokit.methods.blocks.sampling import subsample
from cytokit.methods.cluster.base import Clusterer
from cytokit.methods.cluster.pac import PAC

MAX_SUBPOPULATIONS = 10_000
_NETWORK_CELLS = 20_000


@dataclass(kw_only=True)
class MAN(Clusterer):
    """Runs `PAC` on each sample, and joins subpopulations whose markers depend on each other alike.

    The clusters are the publication's *clades*. Since they are matched by networks of mutual information and
    not by levels, a shift between samples does not part them. The subpopulations are the fine clusters, and
    a new cell takes the one with the nearest mean. No cell is dropped, however small its clade.

    Parameters
    ----------
    n_clusters
        The number of clades. Small subpopulations that lie near none of them form further ones, each of one
        sample. ``None`` takes the elbow of the spread within clades.
    pac
        How each sample is clustered.
    n_edges
        The strongest edges that a network keeps.
    min_cells
        A smaller subpopulation has too noisy a network, and is placed by its mean.
    n_groups
        The groups of means within a sample, by which small subpopulations are placed.
    """

    name = "man"
    citation = PAC.citation

    n_clusters: int | None = None
    pac: PAC = field(default_factory=lambda: PAC(n_clusters=25, n_leaves=35))
    n_edges: int = 25
    min_cells: int = 100
    n_groups: int = 5

    def fit(
        self,
        values: ArrayLike,
        y: None = None,
        sample_weight: ArrayLike | None = None,
        samples: ArrayLike | None = None,
    ) -> Self:
        """Cluster cells x markers, given the sample of each cell."""
        if samples is None or np.shape(samples) != np.shape(values)[:1]:
            raise InputError("MAN matches samples, so it needs samples=, with one for each cell.")
        self._samples = np.asarray(samples)
        try:
            return super().fit(values, sample_weight=sample_weight)
        finally:
            del self._samples

    def _fit(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        from scipy.cluster.hierarchy import linkage

        members = list(pd.Series(weights).groupby(self._samples, dropna=False).indices.values())
        require_count("Samples x subpopulations", len(members) * self.pac.n_clusters, MAX_SUBPOPULATIONS)
        labels, networks = np.empty(len(values), np.int32), []
        sample_of: list[int] = []
        for sample, rows in enumerate(progress(members, self.name, unit="sample")):
            pac = replace(self.pac, n_clusters=min(self.pac.n_clusters, len(rows)))
            own = pac.fit(values[rows], sample_weight=weights[rows]).labels_
            labels[rows] = own + len(sample_of)
            parts = [rows[own == label] for label in range(own.max() + 1)]
            drawn = [(part, *subsample(weights[part], _NETWORK_CELLS, rng)) for part in parts]
            networks += map_threads(lambda at: network(values[at[0][at[1]]], at[2], self.n_edges), drawn)
            sample_of += [sample] * len(parts)
        self.sample_of_, self.networks_ = np.array(sample_of), np.array(networks)
        self.centres_ = group_means(values, labels, len(networks), weights).astype(np.float32)
        self.large_ = group_sizes(labels, len(networks), weights) >= self.min_cells
        if self.large_.sum() < 2:
            raise InputError(f"Under two subpopulations have {self.min_cells} cells. Lower min_cells.")
        edges = self.networks_[self.large_][:, *np.triu_indices(values.shape[1], 1)]
        if edges.size == 0:
            raise InputError("MAN compares networks of markers, so it needs two markers at the least.")
        self.merges_ = linkage(edges, "average", "jaccard")
        return labels

    def _merge(self, n_clusters: int | None) -> np.ndarray:
        if n_clusters is None:
            tried = range(1, min(len(self.merges_) + 1, 2 * self.pac.n_clusters) + 1)
            spreads = np.array(
                [_spread(self.centres_[self.large_], cut_tree(self.merges_, k)) for k in tried]
            )
            self.evidence_ = pd.DataFrame({"n_clusters": tried, "spread": spreads})
            n_clusters = tried[elbow(spreads)]
        clades = np.full(len(self.centres_), -1)
        clades[self.large_] = cut_tree(self.merges_, n_clusters)
        for sample in np.unique(self.sample_of_[~self.large_]):
            own = self.sample_of_ == sample
            clades[own] = self._place_small(
                self.centres_[own], self.fine_sizes_[own], clades[own], clades.max() + 1
            )
        return np.unique(clades, return_inverse=True)[1]

    def _place_small(
        self, means: np.ndarray, sizes: np.ndarray, clades: np.ndarray, unused: int
    ) -> np.ndarray:
        """Group a sample's clades and small subpopulations by their means, to give the small ones a clade."""
        from scipy.cluster.hierarchy import linkage

        small, present = np.flatnonzero(clades < 0), np.unique(clades[clades >= 0])
        clade_means = group_means(means, clades, unused, sizes)[present]
        profiles = np.vstack([clade_means, means[small]])
        groups = (
            cut_tree(linkage(profiles, "average"), self.n_groups) if len(profiles) > 1 else np.zeros(1, int)
        )
        for at, group in zip(small, groups[len(present) :], strict=True):
            beside = present[groups[: len(present)] == group]
            if len(beside) > 1:
                beside = present[nearest_centre(means[[at]], clade_means)[0]]
            clades[at] = beside[0] if len(beside) else unused + group
        return clades

    def hubs(self, n_markers: int = 4) -> pd.Series:
        """Name each clade by the markers with the most edges in the networks of its subpopulations."""
        names = np.array(getattr(self, "markers_", range(self.n_features_in_)), str)
        degrees = group_means(
            self.networks_.sum(axis=2), self.merging_, self.merging_.max() + 1, self.fine_sizes_
        )
        top = np.argsort(-degrees, axis=1, kind="stable")[:, :n_markers]
        return pd.Series(["-".join(names[own]) for own in top], name="hubs").rename(index=str)


def network(values: np.ndarray, weights: np.ndarray, n_edges: int) -> np.ndarray:
    """Mark the strongest direct dependencies between markers, in a symmetric matrix."""
    scores = np.triu(mrnet(mutual_information(values, weights)))
    strongest = np.argsort(-scores, axis=None, kind="stable")[: min(n_edges, np.count_nonzero(scores))]
    edges = np.zeros(scores.shape, bool)
    edges.flat[strongest] = True
    return edges | edges.T


def mutual_information(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Estimate it for each pair of markers, from n^(1/3) bins of equal weight."""
    from scipy.special import entr

    n_bins, shares = int(np.cbrt(len(values))), weights / weights.sum()
    bins = []
    for column in values.T:
        ranks = np.unique(column, return_inverse=True)[1]
        masses = np.bincount(ranks, shares)
        bins.append(np.minimum((masses.cumsum() - masses / 2) * n_bins, n_bins - 1).astype(np.intp)[ranks])
    entropies = np.empty((len(bins), len(bins)))
    for one, other in zip(*np.triu_indices(len(bins)), strict=True):
        joint = np.bincount(bins[one] * n_bins + bins[other], shares)
        entropies[one, other] = entropies[other, one] = entr(joint).sum()
    return entropies.diagonal() + entropies.diagonal()[:, None] - entropies


def mrnet(information: np.ndarray) -> np.ndarray:
    """Score edges by relevance less redundancy (Meyer et al. 2007), choosing for all targets at once."""
    targets = np.arange(len(information))
    chosen, redundancy, scores = np.eye(len(targets), dtype=bool), *np.zeros((2, *information.shape))
    for count in range(len(targets) - 1):
        merits = np.where(chosen, -np.inf, information - redundancy / max(count, 1))
        best = merits.argmax(axis=1)
        going = merits[targets, best] > 0
        scores[going, best[going]] = merits[going, best[going]]
        chosen[targets, best] = chosen[~going] = True
        redundancy += information[best]
    return np.maximum(scores, scores.T)


def _spread(means: np.ndarray, clades: np.ndarray) -> float:
    return float(np.linalg.norm(means - group_means(means, clades, clades.max() + 1)[clades], axis=1).mean())

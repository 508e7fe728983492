"""ACDC: landmarks from the marker table, then random walks from each cell to them."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from cytokit._core.log import progress
from cytokit._core.parallel import map_threads
from cytokit.methods.blocks.graphs import jaccard, louvain, neighbour_graph
from cytokit.methods.blocks.groups import group_means
from cytokit.methods.blocks.labelling import (
    UNKNOWN,
    Labeller,
    Labels,
    label_chunks,
    likeliest,
    weights_or_ones,
)
from cytokit.methods.blocks.neighbours import nearest_neighbours
from cytokit.methods.blocks.sampling import subsample

_PHENOGRAPH_NEIGHBOURS = 30


@dataclass(kw_only=True)
class ACDC(Labeller):
    """ACDC: cells that fit the table become landmarks, and each cell takes the type that it walks to first.

    "Unknown" is a type with landmarks of its own.

    Parameters
    ----------
    threshold
        The score above which a cell is a candidate for a type.
    n_neighbors
        The neighbours in the graph.
    max_cells
        The most cells in the graph. Each other cell steps first to its neighbours in it.
    """

    name: ClassVar[str] = "acdc"
    citation: ClassVar[str] = "Lee et al. 2017, Bioinformatics 33:1689"

    threshold: float = 0.5
    n_neighbors: int = 10
    max_cells: int = 30_000

    def fit(self, values: np.ndarray, table: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        """Fit to cells, given populations x markers of +1, -1 and 0."""
        rng = self._rng()
        rows, weights = subsample(weights_or_ones(values, sample_weight), self.max_cells, rng)
        self.cells_ = np.asarray(values, np.float32)[rows]
        positive = np.column_stack([chance_positive(x, weights, rng) for x in self.cells_.T])
        scores = np.column_stack(
            [np.where(signs > 0, positive, 1 - positive)[:, signs != 0].min(axis=1) for signs in table]
        )
        scores = np.column_stack([scores, 1 - scores.max(axis=1)])
        candidates = progress(self._candidates(scores, table), "Finding landmarks", unit="type")
        landmarks = [self._landmarks(self.cells_[own], weights[own]) for own in candidates]
        types = np.repeat(np.arange(len(landmarks)), [len(own) for own in landmarks])
        chances = first_arrivals(
            self.cells_, np.vstack(landmarks), np.eye(len(landmarks))[types], self.n_neighbors
        )
        # No walk leaves a part of the graph that has no landmark.
        stranded = chances.sum(axis=1) < 0.5
        chances[stranded] = scores[stranded]
        self.chances_ = (chances / chances.sum(axis=1, keepdims=True)).astype(np.float32)
        return self

    def _candidates(self, scores: np.ndarray, table: np.ndarray) -> list[np.ndarray]:
        """Give a cell that passes for several types to the most specific of them, and on a tie to none."""
        passes = scores > self.threshold
        detail = passes * np.append((table != 0).sum(axis=1), 0.5)
        winners = passes & (detail == detail.max(axis=1, keepdims=True))
        winners &= winners.sum(axis=1, keepdims=True) == 1
        return [
            np.flatnonzero(won if won.any() else passed)
            for won, passed in zip(winners.T, passes.T, strict=True)
        ]

    def _landmarks(self, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
        groups = np.zeros(len(cells), int)
        if len(cells) > 2 * _PHENOGRAPH_NEIGHBOURS:
            near = nearest_neighbours(cells, _PHENOGRAPH_NEIGHBOURS)[0]
            graph = neighbour_graph(near, jaccard(near))
            groups = louvain((graph + graph.T).tocsr(), np.random.default_rng(self.random_state))
        return group_means(cells, groups, groups.max(initial=-1) + 1, weights)

    def _label(self, values: np.ndarray, weights: np.ndarray) -> Labels:
        near, distances = nearest_neighbours(self.cells_, self.n_neighbors, values, exact=False, effort=1024)
        in_graph = distances[:, 0] == 0
        near[in_graph] = near[in_graph, :1]
        labels, scores = label_chunks(lambda rows: likeliest(self.chances_[rows].mean(axis=1)), near)
        unknown = labels == self.chances_.shape[1] - 1
        return np.where(unknown, UNKNOWN, labels), np.where(unknown, 1 - scores, scores)


def chance_positive(values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Fit two Gaussians to the values above 0, and pass all through a sigmoid centred where those cross."""
    from scipy.special import expit

    usable = values > 0
    if not usable.any() or np.ptp(values[usable]) == 0:
        return usable.astype(float)
    shares, means, variances = _two_gaussians(values[usable].astype(float), weights[usable], rng)
    between = np.linspace(means[0], means[1], 1024)
    log_densities = np.log(shares / np.sqrt(variances)) - (between[:, None] - means) ** 2 / (2 * variances)
    # Where the densities never cross between their means, this is where they come closest.
    crossing = between[np.abs(log_densities @ [1, -1]).argmin()]
    return expit((crossing - means) / variances @ [0.5, -0.5] * (values - crossing))


def _two_gaussians(values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give shares, means and variances, lower mean first, from the best of ten starts on a fine histogram.

    Like the scikit-learn fit that the authors call, it starts from k-means and stops at a gain under 1e-3.
    """
    mass, edges = np.histogram(values, 512, weights=weights / weights.sum())
    x = (edges[:-1] + edges[1:]) / 2
    cuts = rng.choice(values, (10, 2)).mean(axis=1).clip(edges[1], edges[-2])
    for _ in range(30):
        member = np.stack([x < cuts[:, None], x >= cuts[:, None]], axis=1) * mass
        cuts = (member @ x / member.sum(axis=2)).mean(axis=1)
    fits = np.full(len(cuts), -np.inf)
    for _ in range(100):
        shares = member.sum(axis=2, keepdims=True) + 1e-12
        means = (member @ x)[..., None] / shares
        variances = (member * (x - means) ** 2).sum(axis=2, keepdims=True) / shares + (x[1] - x[0]) ** 2
        joint = np.log(shares / np.sqrt(variances)) - (x - means) ** 2 / (2 * variances)
        total = np.logaddexp(joint[:, :1], joint[:, 1:])
        before, fits = fits, total[:, 0] @ mass
        if (fits - before).max() < 1e-3:
            break
        member = np.exp(joint - total) * mass
    best = np.array([shares, means, variances])[:, fits.argmax(), :, 0]
    return best[:, best[1].argsort()]


def first_arrivals(cells: np.ndarray, landmarks: np.ndarray, types: np.ndarray, k: int) -> np.ndarray:
    """Give the chance that a walk from each cell first meets a landmark of each type (one-hot ``types``)."""
    from scipy.sparse import diags_array
    from scipy.sparse.linalg import cg

    n = len(cells)
    near = nearest_neighbours(np.vstack([cells, landmarks]), k)[0]
    links = neighbour_graph(near, np.ones(near.shape))
    links = (links + links.T)[:n]
    degrees = np.maximum(links.sum(axis=1), 1)
    laplacian, jacobi = (diags_array(degrees) - links[:, :n]).tocsr(), diags_array(1 / degrees)
    solved = map_threads(lambda pull: cg(laplacian, pull, rtol=1e-6, M=jacobi)[0], (links[:, n:] @ types).T)
    return np.maximum(np.column_stack(solved), 0)

"""DensVM: the density peaks of a t-SNE map teach a support vector machine."""

from dataclasses import dataclass

import numpy as np

from cytokit._core.errors import require_positive
from cytokit._core.parallel import map_chunks
from cytokit.methods.blocks.geometry import gaussian_kernel
from cytokit.methods.blocks.modes import renumber
from cytokit.methods.blocks.nearest import nearest_centre
from cytokit.methods.blocks.neighbours import nearest_neighbours
from cytokit.methods.blocks.sampling import subsample
from cytokit.methods.blocks.tsne import tsne
from cytokit.methods.cluster.base import Clusterer
from cytokit.methods.cluster.landscape import plateau_peaks


@dataclass(kw_only=True)
class DensVM(Clusterer):
    """The cells around each density peak of a t-SNE map train a classifier, which labels every cell.

    Parameters
    ----------
    perplexity
        That of t-SNE.
    max_cells
        The most cells on the map.
    """

    name = "densvm"
    citation = "Becher et al. 2014, Nat Immunol 15:1181"
    scaling = "Maps 10,000 cells, whose classifier labels the rest"
    verified = "Labels equal to cytofkit's when both are given one t-SNE map"

    perplexity: float = 30
    max_cells: int = 10_000

    def _fit(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        require_positive("perplexity", self.perplexity)
        rows, weights = subsample(weights, self.max_cells, rng)
        self.map_ = tsne(values[rows], rng, perplexity=self.perplexity)
        peaks = plateau_peaks(self.map_, weights)
        peak, squared = nearest_centre(self.map_, peaks)
        radii = nearest_neighbours(peaks, 1)[1].min(axis=1, initial=np.inf) / 2
        core = np.sqrt(squared) < radii[peak]
        self.n_classes_ = len(np.unique(peak[core]))
        if self.n_classes_ > 1:
            self._train(values[rows[core]], renumber(peak[core]), weights[core])
        return self._assign(values)

    def _train(self, values: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> None:
        """Fit libsvm with the defaults of R's e1071, and keep it as plain arrays, which can be saved."""
        from sklearn.svm import SVC

        spread = values.std(axis=0, ddof=1)
        self.mean_, self.spread_ = values.mean(axis=0), np.where(np.ptp(values, axis=0) > 0, spread, 1)
        machine = SVC(gamma="auto").fit(
            (values - self.mean_) / self.spread_, labels, weights / weights.mean()
        )
        sign = -1 if self.n_classes_ == 2 else 1  # scikit-learn turns libsvm's round for two classes
        self.vectors_ = machine.support_vectors_.astype(np.float32)
        self.coefficients_ = sign * machine.dual_coef_.astype(np.float32)
        self.intercepts_ = sign * machine.intercept_.astype(np.float32)
        self.edges_ = np.r_[0, machine.n_support_.cumsum()]

    def _assign(self, values: np.ndarray) -> np.ndarray:
        if self.n_classes_ < 2:
            return np.zeros(len(values), int)
        first, second = np.triu_indices(self.n_classes_, 1)
        swing = (np.eye(self.n_classes_)[first] - np.eye(self.n_classes_)[second]).T.astype(np.float32)
        classes = list(map(slice, self.edges_[:-1], self.edges_[1:]))

        def vote(rows: slice) -> np.ndarray:
            scaled = (values[rows] - self.mean_) / self.spread_
            gamma = 1 / values.shape[1]
            # What each class's support vectors add to its duel with each other class.
            parts = np.array(
                [
                    self.coefficients_[:, at] @ gaussian_kernel(self.vectors_[at], scaled, gamma)
                    for at in classes
                ]
            )
            first_wins = parts[first, second - 1] + parts[second, first] + self.intercepts_[:, None] > 0
            return (swing @ first_wins + np.arange(self.n_classes_)[:, None]).argmax(axis=0)

        return np.concatenate(map_chunks(vote, len(values), 2048))

"""DEPECHE."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from cytokit._core.errors import InputError
from cytokit._core.log import logger, progress
from cytokit._core.parallel import map_threads
from cytokit.methods.blocks.agreement import adjusted_rand, contingency
from cytokit.methods.blocks.jit import frozen
from cytokit.methods.blocks.kmeans import spread_starts
from cytokit.methods.blocks.nearest import nearest_centre
from cytokit.methods.blocks.sampling import draw_cells, subsample
from cytokit.methods.cluster.base import Clusterer
from cytokit.methods.cluster.sparse_kmeans import sparse_kmeans

_BATCH, _FEWEST_REPEATS, _MOST_REPEATS, _FINAL_STARTS = 4, 20, 100, 21
_CENTRES, _NEAR_BEST = 30, 0.05


@dataclass(kw_only=True)
class DEPECHE(Clusterer):
    """k-means with a lasso penalty on the centres, at the penalty whose clusters are the most reproducible.

    It is fitted to bootstrap samples, and every cell takes its nearest centre. `defining_markers` tells
    which markers each cluster rests on, and ``penalties_`` tabulates the search.
    Fewer cells than ``sample_size`` are fitted whole at the end, from several starts. The fit with the lowest
    objective is then kept, where the package keeps the highest.

    Parameters
    ----------
    n_clusters
        The most clusters: the centres to start from, of which the penalty removes some. ``None`` is 30, and
        90 at the end of a small fit. The package triples a given number too, and may then exceed it.
    penalties
        The penalties to compare, in rising order.
    sample_size
        The cells in a bootstrap sample.
    log2
        Take logarithms first. ``None`` does so if the values' kurtosis is over 100, as for raw intensities.
    """

    name = "depeche"
    citation = "Theorell, Bryceson & Theorell 2019, PLoS One 14:e0203247"
    scaling = "Fits samples of 10,000 cells; the centres label the rest"
    verified = "DepecheR 1.17.1 on 3 panel sets: mean ARI 0.95 with its labels, over 3 seeds"

    n_clusters: int | None = None
    penalties: Sequence[float] = tuple(2 ** (step / 2) for step in range(11))
    sample_size: int = 10_000
    log2: bool | None = None

    def _fit(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if np.ndim(self.penalties) != 1 or not len(self.penalties) or not np.min(self.penalties) >= 0:
            raise InputError(f"penalties takes a list of numbers from 0 up, not {self.penalties!r}.")
        self._learn_scaling(values, weights, rng)
        cells = self._scaled(values)
        n_cells = max(len(cells), round(weights.sum()))
        size = min(self.sample_size, n_cells)
        strengths = np.asarray(self.penalties) * size * np.sqrt(cells.shape[1]) / 1450
        rows, shares = subsample(weights, size, rng)
        judges = frozen(cells[rows]), shares

        scores, solutions = self._search(cells, weights, size, strengths, judges, rng)
        means = np.array([np.mean(own) for own in scores])
        near = np.flatnonzero(means >= means.max() - _NEAR_BEST)
        best = near[round((len(near) + 1) / 2) - 1]
        self.penalty_ = float(self.penalties[best])
        if len(means) > 2 and best in (0, len(means) - 1):
            logger.warning(f"depeche: the best penalty, {self.penalty_:.3g}, is at an end of penalties=.")
        self.penalties_ = pd.DataFrame({"penalty": self.penalties, "ari": means, "repeats": map(len, scores)})
        if n_cells >= self.sample_size:
            centres = _most_typical(solutions[best], *judges)
        else:
            centres = _best_fit(
                cells,
                weights * n_cells / weights.sum(),
                self.n_clusters or 3 * _CENTRES,
                strengths[best],
                rng,
            )
        centres = _living(centres)
        used, labels = np.unique(nearest_centre(cells, centres)[0], return_inverse=True)
        self.sparse_centres_ = centres[used]
        return labels.astype(np.int32)

    def _assign(self, values: np.ndarray) -> np.ndarray:
        return nearest_centre(self._scaled(values), self.sparse_centres_)[0]

    def defining_markers(self) -> pd.DataFrame:
        """Tabulate each centre less each marker's commonest value: 0 where the marker does not count."""
        centres = self.sparse_centres_[np.argsort(self.merging_)] * self.scale_
        return pd.DataFrame(centres, columns=getattr(self, "markers_", None)).rename(index=str)

    def _learn_scaling(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> None:
        rows, weights = subsample(weights, 100_000, rng)
        self.floor_, self.origin_, self.scale_ = None, np.zeros(values.shape[1], np.float32), 1.0
        variance, fourth = _pooled_moments(values[rows], weights)
        if fourth > 100 * variance**2 if self.log2 is None else self.log2:
            self.floor_ = values.min(axis=0) * (values.min() < 0)
        sample = self._scaled(values[rows])
        if sample.shape[1] > 100:
            self.origin_ = np.average(sample, axis=0, weights=weights).astype(np.float32)
        else:
            self.origin_ = np.array([_peak(column, weights) for column in sample.T], np.float32)
        self.scale_ = float(np.sqrt(_pooled_moments(sample - self.origin_, weights)[0])) or 1.0

    def _scaled(self, values: np.ndarray) -> np.ndarray:
        if self.floor_ is not None:
            values = np.log2(np.maximum(values - self.floor_, 0) + 1)
        return (values - self.origin_) / self.scale_

    def _search(
        self,
        cells: np.ndarray,
        weights: np.ndarray,
        size: int,
        strengths: np.ndarray,
        judges: tuple[np.ndarray, np.ndarray],
        rng: np.random.Generator,
    ) -> tuple[list[list[float]], list[list[np.ndarray]]]:
        """Fit pairs of bootstrap samples, and give each penalty's ARIs and centres. Poor ones drop out."""
        scores: list[list[float]] = [[] for _ in strengths]
        solutions: list[list[np.ndarray]] = [[] for _ in strengths]

        def resample() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            rows, counts = np.unique(draw_cells(weights, size, rng), return_counts=True)
            return (
                cells[rows],
                counts.astype(float),
                spread_starts(cells[rows], self.n_clusters or _CENTRES, rng, counts),
            )

        def compare(penalty: int) -> None:
            for pair in pairs:
                fits = [sparse_kmeans(*sample, strengths[penalty]) for sample in pair]
                first, second = (nearest_centre(judges[0], centres)[0] for centres in fits)
                trivial = min(len(_living(centres)) for centres in fits) < 2
                scores[penalty].append(0 if trivial else adjusted_rand(contingency(first, second, judges[1])))
                solutions[penalty] += fits

        running, last_spread = np.ones(len(strengths), bool), 1.0
        for batch in progress(range(_MOST_REPEATS // _BATCH), self.name, unit="batch"):
            # All penalties share the samples and starts, which is cheaper and makes the comparison fairer.
            pairs = [(resample(), resample()) for _ in range(_BATCH)]
            map_threads(compare, np.flatnonzero(running).tolist())
            means, spreads = np.array([(np.mean(own), np.std(own, ddof=1)) for own in scores]).T
            top, spread, slack = means.max(), spreads[means.argmax()], 2 + max(0, 2 - batch)
            running &= (means + 2 * spreads >= top - slack * spread) | (means >= top - slack * _NEAR_BEST)
            repeats = (batch + 1) * _BATCH
            settled = running.sum() < 2 or last_spread - spread <= 0.01 * last_spread * np.sqrt(repeats)
            if repeats >= _FEWEST_REPEATS and settled:
                break
            last_spread = spread
        return scores, solutions


def _pooled_moments(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Give the second and fourth central moments of all markers together."""
    shares = weights / weights.sum()
    squares = (values - (shares @ values).mean()) ** 2
    return (shares @ squares).mean(), (shares @ squares**2).mean()


def _peak(values: np.ndarray, weights: np.ndarray) -> float:
    """Find the middle of the fullest bin of a histogram with round edges, as R's ``hist`` draws it."""
    rough = float(np.ptp(values)) / max(10, len(values) // 50)
    if rough == 0:
        return float(values[0])
    decade = 10 ** np.floor(np.log10(rough))
    width = decade * (1, 2, 5, 10)[np.searchsorted([1.4, 2.8, 7], rough / decade)]
    first = np.floor(values.min() / width)
    bins = np.maximum(np.ceil(values / width) - first - 1, 0).astype(np.intp)
    return (first + np.bincount(bins, weights).argmax() + 0.5) * width


def _living(centres: np.ndarray) -> np.ndarray:
    return centres[centres.any(axis=1)] if centres.any() else centres[:1]


def _most_typical(solutions: list[np.ndarray], cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
    labels = [nearest_centre(cells, _living(centres))[0] for centres in solutions]
    agreement = np.zeros(len(solutions))
    for one, other in combinations(range(len(solutions)), 2):
        agreement[[one, other]] += adjusted_rand(contingency(labels[one], labels[other], weights))
    return solutions[agreement.argmax()]


def _best_fit(
    cells: np.ndarray, weights: np.ndarray, n_centres: int, strength: float, rng: np.random.Generator
) -> np.ndarray:
    def badness(centres: np.ndarray) -> tuple[bool, float]:
        living = _living(centres)
        return len(living) < 2, nearest_centre(cells, living)[1] @ weights + strength * np.abs(living).sum()

    starts = [spread_starts(cells, n_centres, rng, weights) for _ in range(_FINAL_STARTS)]
    return min(map_threads(lambda start: sparse_kmeans(cells, weights, start, strength), starts), key=badness)

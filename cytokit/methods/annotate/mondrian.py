"""The Mondrian process: random trees of cuts whose shapes come from the marker table."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from cytokit._core.errors import InputError
from cytokit._core.log import progress
from cytokit._core.storage import Storable
from cytokit.methods.blocks.labelling import (
    Labeller,
    Labels,
    label_chunks,
    likeliest,
    typical_rows,
    weights_or_ones,
)

#: By the entries left in a marker's column: its priority, and the Beta prior of the cut's place.
_PRIORS = {(-1, 1): (1000, 5, 5), (-1, 0, 1): (100, 5, 5), (-1, 0): (1, 2, 5), (0, 1): (1, 5, 2)}
_RIDGE = 0.001
_MOST_LEAVES = 1000


class MondrianTree(Storable):
    """A tree drawn from the prior. Each leaf is the cuts that it lies above and below, and its table rows."""

    def __init__(self, table: np.ndarray, box: np.ndarray, rng: np.random.Generator) -> None:
        markers: list[int] = []
        places: list[float] = []
        leaves: list[tuple[dict[int, int], np.ndarray]] = []
        sides = np.maximum(box[1] - box[0], 1e-9)
        pending: list[tuple[dict[int, int], np.ndarray]] = [({}, np.arange(len(table)))]
        while pending:
            if len(leaves) > _MOST_LEAVES:
                raise InputError(
                    f"This table's many zeros give Mondrian trees of over {_MOST_LEAVES} leaves, too many to "
                    "sample. Fill in more of it, or use the default method."
                )
            path, rows = pending.pop()
            priors = np.array([_PRIORS.get(tuple(np.unique(column)), (0, 1, 1)) for column in table[rows].T])
            chances = priors[:, 0] * sides
            chances[[markers[cut] for cut in path]] = 0
            if not chances.any():
                leaves.append((path, rows))
                continue
            marker = rng.choice(len(chances), p=chances / chances.sum())
            entries = table[rows, marker]
            # A 0 goes to both sides if both signs are present, else to the side of the missing one.
            pending.append((path | {len(markers): -1}, rows[entries < entries.max()]))
            pending.append((path | {len(markers): 1}, rows[entries > entries.min()]))
            markers.append(marker)
            places.append(box[0, marker] + rng.beta(*priors[marker, 1:]) * sides[marker])
        self.markers, self.cuts = np.array(markers, int), np.array(places, np.float32)
        self.sides = np.zeros((len(leaves), len(markers)), np.float32)
        self.votes = np.zeros((len(leaves), len(table)), np.float32)
        for leaf, (path, rows) in enumerate(leaves):
            self.sides[leaf, list(path)] = list(path.values())
            self.votes[leaf, rows] = 1 / len(rows)

    def membership(self, columns: np.ndarray, cuts: np.ndarray) -> np.ndarray:
        """Tell which cells are in each leaf, as leaves x cells, from their values on each cut's marker."""
        above = (columns >= cuts[:, None]).astype(np.float32)
        return self.sides @ above == (self.sides > 0).sum(axis=1, keepdims=True)


@dataclass(kw_only=True)
class Mondrian(Labeller):
    """The Mondrian process: a vote of trees of cuts, each fitted by Metropolis sampling.

    As in the authors' code, a move is accepted on its likelihood alone. Where they draw one of a leaf's
    several populations at random, its vote is shared among them. The paper sends a population with a 0 to
    both sides of every cut. Here it goes to both only if other populations have +1 and -1 there; if just one
    sign is left, it goes to the other side, as in the authors' code.

    Parameters
    ----------
    n_chains
        The trees, each with a shape of its own.
    n_steps
        The steps of each chain. Their size is halved after each tenth.
    max_cells
        The most cells to fit the cuts to.
    min_score
        A cell whose population has less of the vote is unknown. The paper labels every cell.
    """

    name: ClassVar[str] = "mondrian"
    citation: ClassVar[str] = "Ji et al. 2018, Machine Learning for Healthcare, PMLR 85:465"

    n_chains: int = 5
    n_steps: int = 3000
    max_cells: int = 5000
    min_score: float = 0

    def fit(self, values: np.ndarray, table: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        """Fit to cells, given populations x markers of +1, -1 and 0."""
        rng = self._rng()
        cells = values[typical_rows(weights_or_ones(values, sample_weight), self.max_cells, rng)]
        box = np.array([cells.min(axis=0), cells.max(axis=0)], float)
        self.trees_ = [MondrianTree(table, box, rng) for _ in range(self.n_chains)]
        for tree in progress(self.trees_, "Sampling Mondrian trees", unit="chain"):
            self._sample(tree, cells, box[:, tree.markers], rng)
        return self

    def _sample(
        self, tree: MondrianTree, cells: np.ndarray, box: np.ndarray, rng: np.random.Generator
    ) -> None:
        # With a column of ones, a leaf's sum of outer products holds its size, mean and covariance.
        padded = np.column_stack([np.ones(len(cells)), cells - cells.mean(axis=0)])
        pairs = np.triu_indices(padded.shape[1])
        products = np.ascontiguousarray(padded[:, pairs[0]] * padded[:, pairs[1]])
        square = np.zeros((padded.shape[1],) * 2, int)
        square[pairs] = square.T[pairs] = np.arange(len(pairs[0]))
        columns = np.ascontiguousarray(cells.T[tree.markers], np.float32)
        sums = tree.membership(columns, tree.cuts) @ products
        fits = _log_likelihoods(sums[:, square])
        for step in range(self.n_steps):
            cuts = _propose(tree.cuts, box, 0.1 / 2 ** (10 * step // self.n_steps), rng)
            moved = np.flatnonzero(
                ((columns >= cuts[:, None]) != (columns >= tree.cuts[:, None])).any(axis=0)
            )
            now, before = (tree.membership(columns.take(moved, axis=1), own) for own in (cuts, tree.cuts))
            arrivals = np.subtract(now, before, dtype=float)
            leaves = np.flatnonzero(arrivals.any(axis=1))
            new_sums = sums[leaves] + arrivals[leaves] @ products[moved]
            new_fits = _log_likelihoods(new_sums[:, square])
            if (new_fits - fits[leaves]).sum() > -rng.exponential():
                tree.cuts, sums[leaves], fits[leaves] = cuts, new_sums, new_fits

    def _label(self, values: np.ndarray, weights: np.ndarray) -> Labels:
        def label(chunk: np.ndarray) -> Labels:
            votes = [tree.membership(chunk.T[tree.markers], tree.cuts).T @ tree.votes for tree in self.trees_]
            return likeliest(np.mean(votes, axis=0), self.min_score)

        return label_chunks(label, values)


def _propose(cuts: np.ndarray, box: np.ndarray, size: float, rng: np.random.Generator) -> np.ndarray:
    """Move every cut by a Gaussian step that is truncated to the box."""
    from scipy.special import ndtr, ndtri

    sd = size * np.maximum(box[1] - box[0], 1e-9)
    low, high = ndtr((box - cuts) / sd)
    return np.clip(cuts + sd * ndtri(low + (high - low) * rng.random(len(cuts))), *box).astype(np.float32)


def _log_likelihoods(moments: np.ndarray) -> np.ndarray:
    """Give the log density of each leaf's cells under their own Gaussian, less a constant."""
    sizes = moments[:, 0, 0].round()
    moments = moments / np.maximum(sizes, 1)[:, None, None]
    covariance = moments[:, 1:, 1:] - moments[:, 1:, :1] * moments[:, :1, 1:]
    padded = covariance + _RIDGE * np.eye(covariance.shape[1])
    trace = -_RIDGE * np.linalg.inv(padded).trace(axis1=1, axis2=2)
    return -sizes * (np.linalg.slogdet(padded)[1] + trace) / 2

"""Selection by evolving small neural networks."""

from dataclasses import dataclass

import numpy as np

from cytokit._core.errors import require_count
from cytokit._core.parallel import map_threads
from cytokit.methods.outcome.cox import standardise
from cytokit.methods.outcome.models.network import Evolution
from cytokit.methods.outcome.selection.filters import Selector, best
from cytokit.methods.outcome.survival import Outcome
from cytokit.methods.outcome.table import FeatureTable


@dataclass(kw_only=True)
class GeneticSelection(Selector, Evolution):
    """The features that evolved networks choose most often, when their inputs evolve with their weights.

    Parameters
    ----------
    n_features
        The number of inputs of each network, and of features to keep.
    n_runs
        The number of separate evolutions.
    n_hidden, population, generations, crossover, mutation
        As in `GeneticNetwork`.
    """

    name = "genetic"
    citation = "Tong & Schierz 2011, Artif Intell Med 53:47"

    n_features: int = 10
    n_runs: int = 20

    def select(self, table: FeatureTable, outcome: Outcome, candidates: np.ndarray) -> np.ndarray:
        require_count("n_runs", self.n_runs)
        require_count("n_features", self.n_features)
        if len(candidates) <= self.n_features:
            return candidates
        values = standardise(table.whole(candidates, 100_000, "GeneticSelection"))[0]
        runs = np.random.default_rng(self.random_state).spawn(self.n_runs)
        winners = map_threads(
            lambda rng: np.unique(self.evolve(values, outcome, rng, self.n_features)[0]), runs
        )
        votes = np.bincount(np.concatenate(winners), minlength=len(candidates))
        return candidates[best(votes, table, candidates, self.n_features)]

"""Small neural networks that are evolved instead of trained, after gEM/GANN."""

from dataclasses import dataclass

import numpy as np

from cytokit._core.errors import require_count
from cytokit._core.method import Method
from cytokit.methods.outcome.models.base import RiskModel
from cytokit.methods.outcome.survival import Outcome


@dataclass(kw_only=True)
class Evolution(Method):
    """A genetic algorithm over networks with one tanh layer; see `GeneticNetwork`."""

    n_hidden: int = 5
    population: int = 300
    generations: int = 50
    crossover: float = 0.5
    mutation: float = 0.1
    random_state: int | None = None

    def evolve(
        self, values: np.ndarray, outcome: Outcome, rng: np.random.Generator, n_inputs: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the fittest network's columns and weights. With ``n_inputs``, the columns evolve too."""
        for option in "n_hidden", "population", "generations":
            require_count(option, getattr(self, option))
        early, late = outcome.extremes()
        columns, is_early = np.ascontiguousarray(values[early | late].T, np.float32), early[early | late]
        credit = np.where(is_early, 1 / early.sum(), 1 / max(late.sum(), 1)).astype(np.float32)
        size, width = self.population, n_inputs or len(columns)
        inputs = (
            rng.integers(len(columns), size=(size, width))
            if n_inputs
            else np.tile(np.arange(width), (size, 1))
        )
        # Per hidden unit: a weight for each input, a bias, and its weight in the output.
        weights = rng.standard_normal((size, self.n_hidden, width + 2), np.float32) / 2
        for _ in range(self.generations):
            fitness = ((respond(weights, columns[inputs] if n_inputs else columns) > 0) == is_early) @ credit
            champion = inputs[fitness.argmax()].copy(), weights[fitness.argmax()].copy()
            if fitness.max() > credit.sum() - 1e-5:
                break
            rivals = rng.integers(size, size=(2, 2, size))
            mothers, fathers = np.where(fitness[rivals[0]] >= fitness[rivals[1]], *rivals)
            # An input is inherited with its weights.
            crossed = (rng.random((size, width + 2)) < 0.5) & (rng.random((size, 1)) < self.crossover)
            inputs = np.where(crossed[:, :width], inputs[fathers], inputs[mothers])
            weights = np.where(crossed[:, None], weights[fathers], weights[mothers])
            genes = rng.integers(weights.size, size=rng.binomial(weights.size, self.mutation))
            weights.reshape(-1)[genes] += rng.standard_normal(len(genes), np.float32) / 2
            if n_inputs:
                mutated = rng.random(inputs.shape) < self.mutation
                inputs[mutated] = rng.integers(len(columns), size=mutated.sum())
            inputs[0], weights[0] = champion
        return champion


def respond(weights: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Run one network, or a stack of them, on inputs x subjects."""
    hidden = weights[..., :-2] @ columns
    hidden += weights[..., -2:-1]
    return (weights[..., None, :, -1] @ np.tanh(hidden, out=hidden))[..., 0, :]


@dataclass(kw_only=True)
class GeneticNetwork(RiskModel, Evolution):
    """A network with one tanh layer, evolved to tell early events from subjects known to be free then.

    There is no back-propagation. Fitness is the number of subjects classified correctly, with both
    groups weighted equally. Parents win tournaments of two, and the fittest network always survives.

    Parameters
    ----------
    n_hidden
        The number of hidden units.
    population
        The number of networks.
    generations
        The most generations.
    crossover
        The chance that a child has two parents.
    mutation
        The chance that a gene changes.
    """

    name = "network"
    citation = "Tong & Schierz 2011, Artif Intell Med 53:47"
    max_features = 1000

    generations: int = 200

    def _fit(self, scores: np.ndarray, outcome: Outcome) -> np.ndarray:
        self.weights_ = self.evolve(scores, outcome, np.random.default_rng(self.random_state))[1]
        return np.abs(self.weights_[:, -1]) @ np.abs(self.weights_[:, :-2])

    def _score(self, scores: np.ndarray) -> np.ndarray:
        return respond(self.weights_, scores.T)

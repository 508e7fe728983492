"""cytokit's own classifier: trees that cut as gates do, and that follow each sample's drift."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cytokit.methods.autogate.base import Classify, GateClassifier
from cytokit.methods.autogate.binned_trees import Forest
from cytokit.methods.autogate.lda import Discriminant
from cytokit.methods.blocks.labelling import Labels, likeliest, rows_by_class, softmax, typical_rows
from cytokit.methods.blocks.restain import N_CELLS, Restaining

#: The linear discriminant's say beside the trees' 1: enough to settle a split vote, never a clear one.
_CASTING_VOTE = 0.4
_DRIFT_CELLS = 5000
_DRIFT_SAMPLES = 8
#: A drift of less than this, in SDs of the noise, would move nobody's gates.
_SLIGHT_DRIFT = 0.2
#: A new donor or tissue may lie this many times as far out as the gated ones, which set the middle.
_STRANGER = 2


@dataclass(kw_only=True)
class GateForest(GateClassifier):
    """A random forest that follows each sample's drift, with a linear discriminant to settle split votes.

    Manual gates cut one or two markers at a time, and so do trees. A cell that the reference lists under
    two overlapping gates is learnt as the smaller of them. A sample that lies far from the gated ones, as
    from another laboratory, is first moved onto them as a whole.

    Parameters
    ----------
    n_trees
        The number of trees.
    cells_per_population
        The most cells of each population to learn from.
    follow_drift
        How much of a sample's shift and stretch, marker by marker, the cuts follow: 0 keeps them where
        the reference has them. Some of any difference is the donor's, so the default stops short of 1.
        Up to twice the drift that there is among the gated samples is taken for biology, and not followed.
    novelty
        Leave cells unknown that lie outside their population's range.
    """

    name: ClassVar[str] = "forest"

    n_trees: int = 16
    cells_per_population: int = 1000
    follow_drift: float = 2 / 3

    # What a model saved without these two does.
    restaining_ = None
    usual_drift_ = np.zeros(1)

    def _fit(
        self,
        values: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        samples: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self._learn_drift(values, labels, weights, samples, rng.spawn(1)[0])
        sizes = np.bincount(labels, weights)
        rows = rows_by_class(labels, weights, self.cells_per_population, rng)
        rows = rows[np.argsort(sizes[labels[rows]], kind="stable")]
        values, labels = values[rows], labels[rows]
        weights = sizes[labels] / np.bincount(labels)[labels]
        self.discriminant_ = Discriminant(values, labels, weights)
        fingerprints = np.einsum("ij,j->i", values, rng.random(values.shape[1]))
        _, first, repeats = np.unique(fingerprints, return_index=True, return_counts=True)
        # Rare populations get a little more than their share, as each counts alike in the results.
        weights = (weights / sizes[labels] ** 0.25)[first] * repeats
        self.forest_ = Forest(
            values[first], labels[first], weights, rng, n_classes=len(sizes), n_trees=self.n_trees
        )

    def _learn_drift(
        self,
        values: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        samples: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        rows = rng.permutation(typical_rows(weights, _DRIFT_SAMPLES * _DRIFT_CELLS, rng))
        self.restaining_ = Restaining(self.ranges_, values[rows[:N_CELLS]])
        self.usual_drift_ = np.full(values.shape[1], _SLIGHT_DRIFT)
        numbers = rng.permutation(np.unique(samples[rows]))[:_DRIFT_SAMPLES]
        for number in numbers if len(numbers) > 1 else []:
            own = rows[samples[rows] == number][:_DRIFT_CELLS]
            distance = self.ranges_.distance(values[own], *self.ranges_.drift(values[own], labels[own]))
            self.usual_drift_ = np.maximum(self.usual_drift_, _STRANGER * distance)

    def _label(self, values: np.ndarray, weights: np.ndarray, restained: bool = False) -> Labels:
        if self.follow_drift and self.restaining_:
            probe = values[typical_rows(weights, N_CELLS, self._rng())]
            if line := self.restaining_.line(probe):
                values, restained = values * line[0] + line[1], True
        return super()._label(values, weights, restained)

    def _adapt(self, probe: np.ndarray) -> Classify:
        moved = probe = probe[:: -(-len(probe) // _DRIFT_CELLS)]
        for _ in range(2):
            slope, offset = self.ranges_.drift(probe, self.discriminant_.logits(moved).argmax(axis=1))
            moved = probe * slope + offset

        # Donors differ only so much: of a large drift, little is left unfollowed.
        distance = self.ranges_.distance(probe, slope, offset)
        share = 1 - (1 - self.follow_drift) / (np.maximum(distance, 1) if self.follow_drift else 1)
        share *= np.maximum(1 - (self.usual_drift_ / np.maximum(distance, 1e-9)) ** 2, 0)

        def classify(values: np.ndarray) -> Labels:
            votes = self.forest_.votes(values, 1 + share * (slope - 1), share * offset)
            labels, scores = likeliest(votes)
            split = np.flatnonzero(scores < (1 + _CASTING_VOTE) / 2)
            casting = _CASTING_VOTE * softmax(self.discriminant_.logits(values[split] * slope + offset))
            labels[split], scores[split] = likeliest((votes[split] + casting) / (1 + _CASTING_VOTE))
            return labels, scores

        return classify

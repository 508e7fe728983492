"""Classifiers that learn from gated cells."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from cytokit.methods.blocks.labelling import (
    Labeller,
    Labels,
    label_chunks,
    rows_by_class,
    typical_rows,
    weights_or_ones,
)
from cytokit.methods.blocks.ranges import Ranges, withhold

Classify = Callable[[np.ndarray], Labels]

_CELLS_PER_RANGE = 1000
_PROBE_CELLS = 20_000


@dataclass(kw_only=True)
class GateClassifier(Labeller):
    """Learns populations from gated cells, and names the cells of one new sample at a time."""

    per_sample: ClassVar[bool] = True

    novelty: bool = True

    def fit(
        self,
        values: np.ndarray,
        labels: np.ndarray,
        sample_weight: np.ndarray | None = None,
        samples: np.ndarray | None = None,
    ) -> Self:
        """Learn from cells with population numbers from 0 up, given each cell's sample number if any."""
        values, labels = np.asarray(values, np.float32), np.asarray(labels)
        weights, rng = weights_or_ones(values, sample_weight), self._rng()
        rows = rows_by_class(labels, weights, _CELLS_PER_RANGE, rng)
        self.ranges_ = Ranges(values, labels, rows, np.bincount(labels, weights))
        self._fit(values, labels, weights, np.zeros(len(values), int) if samples is None else samples, rng)
        return self

    def _label(self, values: np.ndarray, weights: np.ndarray, restained: bool = False) -> Labels:
        probe = values[typical_rows(weights, _PROBE_CELLS, self._rng())]
        classify = self._adapt(probe)
        if not self.novelty:
            return label_chunks(classify, values)
        if len(values) <= _PROBE_CELLS and weights.min() == weights.max():  # the probe is the whole sample
            found = label_chunks(classify, values)
            return withhold(values, found, self.ranges_.limits(values, found[0], restained))
        limits = self.ranges_.limits(probe, label_chunks(classify, probe)[0], restained)
        return label_chunks(lambda chunk: withhold(chunk, classify(chunk), limits), values)

    def _fit(
        self,
        values: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        samples: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        raise NotImplementedError

    def _adapt(self, probe: np.ndarray) -> Classify:
        """Make the classifier for one sample, from typical cells of it."""
        raise NotImplementedError

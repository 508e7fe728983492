"""cytokit's own reading of a marker table: a Gaussian for each row, held in place by the row's signs.

It works on a scale where a marker's negative cells are at 0 and its positive ones at 1.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from cytokit.methods.blocks.gaussians import class_covariances, log_densities
from cytokit.methods.blocks.labelling import (
    UNKNOWN,
    Labeller,
    Labels,
    label_chunks,
    likeliest,
    softmax,
    typical_rows,
    weights_or_ones,
)
from cytokit.methods.blocks.levels import negative_and_positive
from cytokit.methods.blocks.positivity import SHOULDER, TWO_PEAKS, VALLEY, Call, are_one_lineage
from cytokit.methods.blocks.positivity import UNKNOWN as UNCALLED
from cytokit.methods.blocks.ranges import fewest_strangers, valley_beyond

_FIRST_CUT = 0.4
#: How gradually a cell goes from negative to positive around a cut.
_SOFTNESS = 0.1
#: A cell further than this on the wrong side of a cut does not shape its population.
_LEEWAY = 0.2
#: Within this many SDs of its population's mean, a cell is never unknown for that marker.
_USUAL_SDS = 3
#: The least SD of a population, which keeps mass cytometry's zeros from deciding everything.
_LEAST_SD = 0.1


@dataclass(kw_only=True)
class SignedMixture(Labeller):
    """A Gaussian mixture whose populations are held to their rows' signs, with cuts that are learnt too.

    Each round gives cells to the rows by their signs and by the Gaussians so far, refits those, and moves
    each marker's cut to between the populations that have it and those that lack it. Cells that form a
    second mode on the wrong side of a cut are a population that the table lacks, and are unknown.

    In pre-gated cells most markers have one peak, and a cut cannot be learnt. It is then held where the
    study's call puts it, as it is for a marker with a control tube.

    Parameters
    ----------
    rounds
        The rounds of fitting.
    tolerance
        A cell is unknown if it is this far on the wrong side of a cut for its likeliest population, as a
        share of the distance between the marker's negative and positive cells, and is
        unusual for that population as well.
    max_cells
        The most cells to fit to.
    """

    name: ClassVar[str] = "signs"

    rounds: int = 8
    tolerance: float = 0.35
    max_cells: int = 30_000

    def fit(
        self,
        values: np.ndarray,
        table: np.ndarray,
        sample_weight: np.ndarray | None = None,
        calls: Mapping[int, Call] | None = None,
    ) -> Self:
        """Fit to cells, given populations x markers of +1, -1 and 0, and the calls of some columns."""
        rows = typical_rows(weights_or_ones(values, sample_weight), self.max_cells, self._rng())
        cells = values[rows]
        low, high, _ = negative_and_positive(cells)
        self.low_, self.span_ = low.astype(np.float32), _with_least_span(high - low).astype(np.float32)
        held, self.doubtful_ = _held_calls(cells, calls or {})
        self.held_ = np.array(list(held), int)
        for at, call in held.items():
            self.low_[at], self.span_[at] = (
                call.negative,
                max(call.threshold - call.negative, 1e-6) / _FIRST_CUT,
            )
        self.table_, self.cuts_ = table.astype(np.float32), np.full(len(low), _FIRST_CUT, np.float32)
        cells = self._scaled(cells)
        # At first, a cell that fits two rows goes to the one that says more.
        logits = np.log(2) * np.abs(self.table_).sum(axis=1)
        for _ in range(self.rounds):
            labels = (logits + self._agreement(cells)).argmax(axis=1)
            fitting = self._contradiction(cells, labels).max(axis=1) < _LEEWAY
            self._refit(cells[fitting], labels[fitting])
            self.cuts_[self.held_] = _FIRST_CUT
            logits = np.concatenate(
                [self._logits(cells[at : at + 4096]) for at in range(0, len(cells), 4096)]
            )
        distinct = np.unique(rows, return_index=True)[1]  # one supercell, drawn often, is no mode
        self.valleys_ = self._find_valleys(cells[distinct], logits[distinct].argmax(axis=1))
        return self

    def _find_valleys(self, cells: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Give, by population and marker, the contradiction at which a second mode begins, or infinity."""
        valleys = np.full(self.table_.shape, np.inf, np.float32)
        contradictions = self._contradiction(cells, labels)
        for label in np.unique(labels):
            own = contradictions[labels == label]
            for marker in np.flatnonzero((own > 0).sum(axis=0) >= fewest_strangers(len(own))):
                valleys[label, marker] = valley_beyond(np.sort(own[:, marker]), 0, _LEAST_SD)
        return valleys

    def _refit(self, cells: np.ndarray, labels: np.ndarray) -> None:
        sizes = np.bincount(labels, minlength=len(self.table_))
        # One imagined cell of each population keeps an absent one where its signs put it.
        imagined = np.where(self.table_ == 0, _FIRST_CUT, self.table_ > 0)
        totals = np.eye(len(sizes), dtype=np.float32)[labels].T @ cells
        self.means_ = (totals + imagined) / (sizes + 1)[:, None]
        least = _LEAST_SD**2 * np.eye(cells.shape[1])
        self.covariances_ = class_covariances(cells, labels, self.means_) + least
        self.log_shares_ = np.log((sizes + 1) / (sizes + 1).sum()).astype(np.float32)

        sides = np.array([self.table_ < 0, self.table_ > 0]) * np.sqrt(sizes)[:, None]
        both = np.flatnonzero(sides.any(axis=1).all(axis=0))
        sides = sides[..., both] / sides[..., both].sum(axis=1, keepdims=True)
        sds = np.sqrt(self.covariances_.diagonal(axis1=1, axis2=2))
        level, sd = ((sides * each[:, both]).sum(axis=1) for each in (self.means_, sds))
        self.cuts_[both] = (level * sd[::-1]).sum(axis=0) / sd.sum(axis=0)

    def _label(self, values: np.ndarray, weights: np.ndarray) -> Labels:
        usual = _USUAL_SDS * np.sqrt(self.covariances_.diagonal(axis1=1, axis2=2), dtype=np.float32)
        valleys = getattr(self, "valleys_", np.full_like(self.table_, np.inf))  # older saved fits have none
        held = getattr(self, "held_", np.arange(0))
        is_unsure = self.table_[:, getattr(self, "doubtful_", held)].any(axis=1)

        def label(chunk: np.ndarray) -> Labels:
            cells = self._scaled(chunk)
            labels, scores = likeliest(softmax(self._logits(cells)))
            # Tables are rough: a population that is itself dim for a "negative" marker keeps its cells.
            unusual = np.abs(cells - self.means_[labels]) > usual[labels]
            wrong = self._contradiction(cells, labels)
            strangers = (unusual & (wrong > self.tolerance) | (wrong > valleys[labels])).any(axis=1)
            strangers |= (wrong[:, held] > _SOFTNESS).any(axis=1) | is_unsure[labels]
            labels[strangers], scores[strangers] = UNKNOWN, 0
            return labels, scores

        return label_chunks(label, values)

    def _scaled(self, values: np.ndarray) -> np.ndarray:
        # However far out a cell lies, it is no more than negative or very bright.
        return np.clip((values - self.low_) / self.span_, -1, 4, dtype=np.float32)

    def _logits(self, cells: np.ndarray) -> np.ndarray:
        return self.log_shares_ + log_densities(cells, self.means_, self.covariances_)

    def _agreement(self, cells: np.ndarray) -> np.ndarray:
        """Give the log chance that each cell has all the signs of each row."""
        above = (cells - self.cuts_) / _SOFTNESS
        log_positive = -np.log1p(np.exp(-above))
        return log_positive @ np.abs(self.table_).T + above @ np.minimum(self.table_, 0).T

    def _contradiction(self, cells: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Measure how far each cell is on the wrong side of each cut."""
        return (self.cuts_ - cells) * self.table_[labels]


def _held_calls(cells: np.ndarray, calls: Mapping[int, Call]) -> tuple[dict[int, Call], np.ndarray]:
    """Choose the markers whose cuts are not learnt, and find those whose one peak lies on its cut."""
    above = {at: (cells[:, at] > call.threshold).mean() for at, call in calls.items()}
    is_gated = bool(calls) and are_one_lineage(cells[:, list(calls)], list(calls.values()))
    held = {
        at: call
        for at, call in calls.items()
        if call.is_controlled or (is_gated and call.reason not in (VALLEY, SHOULDER, TWO_PEAKS))
    }
    return held, np.array([at for at in held if calls[at].call == UNCALLED and 0.12 < above[at] < 0.7], int)


def _with_least_span(spans: np.ndarray) -> np.ndarray:
    """Keep a marker that no cell has from being split within its noise.

    It is measured against the widest marker on its own scale, which a scatter channel is not.
    """
    comparable = spans * ((spans < 100 * spans[:, None]) | (spans[:, None] <= 1e-5))
    return np.maximum(spans, 0.3 * comparable.max(axis=1))

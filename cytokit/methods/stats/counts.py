"""What the models of counts share: the samples and populations that they can test."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cytokit._core.errors import InputError
from cytokit.methods.stats.cautions import withhold_rare
from cytokit.methods.stats.design import Design
from cytokit.methods.stats.limma import Tests, shortage

#: Every step of a fit costs the cube of this.
MAX_COEFFICIENTS = 300


@dataclass(frozen=True)
class Counts:
    """The samples that have cells and the populations that vary, ready to be fitted."""

    counts: np.ndarray  # populations x samples
    totals: np.ndarray
    matrix: np.ndarray  # samples x coefficients, of full rank
    contrasts: list[np.ndarray | None]
    blocks: list[np.ndarray]
    numbers: np.ndarray | None


@dataclass(frozen=True, kw_only=True)
class CountModel:
    """A model of each population's counts.

    Parameters
    ----------
    min_cells, min_samples
        A population is tested if it has ``min_cells`` in ``min_samples`` of the compared samples: by
        default half as many as the smallest group has, and at least 2.
    """

    citation: ClassVar[str]

    min_cells: int = 3
    min_samples: int | None = None

    def test(
        self, counts: np.ndarray, totals: np.ndarray, design: Design, numbers: np.ndarray | None = None
    ) -> Tests:
        """Test samples x populations, with the arguments of `Propeller.test`."""
        totals = np.broadcast_to(totals.reshape(len(counts), -1), counts.shape)
        present, tests = totals.min(axis=1) > 0, Tests.blank(len(design.comparisons), counts.shape[1])
        for at, comparison in enumerate(design.comparisons):
            if reason := shortage(design, comparison, present):
                tests.withhold(at, reason)
        withhold_rare(tests, counts, present, design, self.min_cells, self.min_samples)
        if numbers is None:
            tests.withhold(
                (slice(None), (counts == totals)[present].all(axis=0)), "the same value in every sample"
            )
        if not (tested := (tests.notes == "").any(axis=0)).any():
            return tests
        model = design.model(present).spelt_out()
        if model.matrix.shape[1] > MAX_COEFFICIENTS:
            raise InputError(
                f"The design has {model.matrix.shape[1]:,} coefficients, and a model of counts takes at most "
                f"{MAX_COEFFICIENTS}. Use the default method, or make the subject a random term."
            )
        if model.residual_df < 1:
            tests.withhold(slice(None), "too few samples have enough cells to estimate the noise")
            return tests
        own = np.ix_(present, tested)
        blocks = [codes[present] for codes in design.random]
        data = Counts(
            counts[own].T,
            totals[own].T,
            model.matrix,
            model.contrasts,
            blocks,
            None if numbers is None else numbers[present],
        )
        for at, statistics in enumerate(self._fit(data)):
            if statistics is None:
                tests.withhold(at, "confounded among the samples that have enough cells")
                continue
            tests.statistics[at, tested] = statistics
            tests.withhold(
                (at, np.isnan(tests.statistics[at, :, -1]) | (tests.notes[at] != "")),
                "no estimate: a group has none of these cells, or only these",
            )
        return tests

    def _fit(self, data: Counts) -> list[np.ndarray | None]:
        """Give populations x `STATISTICS` for each contrast."""
        raise NotImplementedError

"""Differential abundance by propeller: limma on transformed proportions."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from cytokit._core.errors import missing
from cytokit.methods.stats.design import Design
from cytokit.methods.stats.limma import Limma, Tests


def logit(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Take the log odds after adding half a cell to each population. Unlabelled cells count as one more."""
    n_parts = counts.shape[1] + (not np.allclose(counts.sum(axis=1), totals, rtol=1e-12))
    return np.log((counts + 0.5) / (totals[:, None] + 0.5 * n_parts - counts - 0.5))


def empirical_logit(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Add half a cell to a population and half to all the rest. Half to each would dilute small samples."""
    return np.log((counts + 0.5) / (totals[:, None] - counts + 0.5))


def arcsine(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Take the arcsine of the square root of the proportions."""
    return np.arcsin(np.sqrt(np.minimum(counts / totals[:, None], 1)))


def counting_bias(expected: np.ndarray, totals: np.ndarray, transform: str) -> np.ndarray:
    """Give how far whole-number counts move a transformed share, on average, from that of ``expected`` cells.

    It matters where under a few cells are expected: no cells out of 50 has a higher logit than 10 of 5,000.
    """
    from scipy.special import gammaln

    few = (expected > 0) & (expected < 5)
    means, found, bias = expected[few, None], np.arange(25), np.zeros(expected.shape)
    chances = np.exp(found * np.log(means) - means - gammaln(found + 1))
    if transform == "logit":
        bias[few] = (chances * np.log((found + 0.5) / means)).sum(axis=1)
    else:
        sizes = totals[few.nonzero()[0]]
        bias[few] = (chances * (np.sqrt(found) - np.sqrt(means))).sum(axis=1) / np.sqrt(sizes)
    return bias


TRANSFORMS = {"logit": logit, "arcsine": arcsine, "asin": arcsine}


@dataclass(frozen=True, kw_only=True)
class Propeller:
    """Moderated tests of transformed proportions, as in the speckle package.

    Parameters
    ----------
    model
        The moderation; speckle's is robust. If it weighs by cells, each value is weighted by the cells
        expected of its population, and freed of the bias that small counts give it.
    transform
        ``"logit"`` or ``"arcsine"``.
    min_cells, min_samples
        A population is tested if it has ``min_cells`` in ``min_samples`` of the compared samples: by
        default half as many as the smallest group has, and at least 2. By default, too, it is not tested
        if `counting_bias` exceeds the standard error. Untested populations still inform the moderation, so
        these options change no p-value.
    """

    citation: ClassVar[str] = "Phipson et al. 2022, Bioinformatics 38:4720"

    model: Limma = field(default_factory=lambda: Limma(robust=True))
    transform: str = "logit"
    min_cells: int = 3
    min_samples: int | None = None

    def test(self, counts: np.ndarray, totals: np.ndarray, design: Design) -> Tests:
        """Test samples x populations, as shares of each sample's total. Samples with none are left out."""
        if self.transform not in TRANSFORMS:
            raise missing("transform", self.transform, TRANSFORMS)
        present, shares = totals > 0, counts.sum(axis=0) / totals.sum()
        seen, expected = shares > 0, np.outer(totals, shares)
        bias, support = counting_bias(expected, totals, self.transform), None
        # A population of no cells, or of all cells, is given a constant, which keeps it out of the model.
        values, kept = np.zeros(counts.shape), np.ix_(present, seen & (shares < 1 - 1e-12))
        if self.model.weigh_by_cells:
            transform = empirical_logit if self.transform == "logit" else arcsine
            values[kept] = transform(counts[kept], totals[present]) - bias[kept]
            support = expected * (1 - shares)  # the binomial precision of a log odds
        else:
            values[kept] = TRANSFORMS[self.transform](counts[kept], totals[present])
        tests = self.model.test(values, design, totals, bias if self.min_samples is None else None, support)
        tests.notes[:, ~seen] = "no cells"
        for at, comparison in enumerate(design.comparisons):
            members = np.array(list(comparison.groups.values())) & present
            needed = max(2, members.sum(axis=1).min() // 2) if self.min_samples is None else self.min_samples
            rare = (counts[members.any(axis=0)] >= self.min_cells).sum(axis=0) < needed
            tests.withhold(
                (at, rare), f"too rare: fewer than {needed} samples have {self.min_cells} cells or more"
            )
        return tests

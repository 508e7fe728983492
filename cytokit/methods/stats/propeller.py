"""Differential abundance by propeller: limma on transformed proportions."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from cytokit._core.errors import missing
from cytokit.methods.stats.cautions import withhold_rare
from cytokit.methods.stats.design import Design
from cytokit.methods.stats.limma import Limma, Tests


def logit(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Take the log odds after adding half a cell to each population. Unlabelled cells count as one more."""
    totals = totals.reshape(len(counts), -1)
    n_parts = counts.shape[1] + (not np.allclose(counts.sum(axis=1), totals[:, 0], rtol=1e-12))
    return np.log((counts + 0.5) / (totals + 0.5 * n_parts - counts - 0.5))


def empirical_logit(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Add half a cell to a population and half to all the rest. Half to each would dilute small samples."""
    return np.log((counts + 0.5) / (totals - counts + 0.5))


def arcsine(counts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Take the arcsine of the square root of the proportions."""
    return np.arcsin(np.sqrt(np.minimum(counts / totals.reshape(len(counts), -1), 1)))


def counting_bias(expected: np.ndarray, totals: np.ndarray, transform: str) -> np.ndarray:
    """Give how far whole-number counts move a transformed share, on average, from that of ``expected`` cells.

    It matters where under a few cells are expected: no cells out of 50 has a higher logit than 10 of 5,000.
    """
    from scipy.special import gammaln

    few = (expected > 0) & (expected < 5)
    means, found, bias = expected[few, None], np.arange(25), np.zeros(expected.shape)
    chances = np.exp(found * np.log(means) - means - gammaln(found + 1))
    if transform != "arcsine":
        bias[few] = (chances * np.log((found + 0.5) / means)).sum(axis=1)
    else:
        sizes = totals[few]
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

    def test(
        self, counts: np.ndarray, totals: np.ndarray, design: Design, numbers: np.ndarray | None = None
    ) -> Tests:
        """Test samples x populations, as shares of a total for each sample or for each count.

        A sample is left out if any of its totals is 0. With the ``numbers`` of cells that the totals stand
        for, the logarithms of absolute numbers are tested instead, without moderation, because every
        population has the noise of those numbers.
        """
        if self.transform not in TRANSFORMS:
            raise missing("transform", self.transform, TRANSFORMS)
        name = "logit" if numbers is not None else self.transform.replace("asin", "arcsine")
        parts = totals.ndim == 1  # only parts of one whole can share the added half cells
        totals = np.broadcast_to(totals.reshape(len(counts), -1), counts.shape)
        present, shares = totals.min(axis=1) > 0, counts.sum(axis=0) / np.maximum(totals.sum(axis=0), 1e-300)
        expected = totals * shares
        bias, support = counting_bias(expected, totals, name), None
        # A population of no cells, or of all cells, is given a constant, which keeps it out of the model.
        values = np.zeros(counts.shape)
        kept = np.ix_(present, (shares > 0) & ((shares < 1 - 1e-12) | (numbers is not None)))
        if numbers is not None:
            values[kept] = np.log((counts[kept] + 0.5) / (totals[kept] + 0.5) * numbers[present, None])
        elif values[kept].size:
            empirical = name == "logit" and (self.model.weigh_by_cells or not parts)
            values[kept] = (empirical_logit if empirical else TRANSFORMS[name])(counts[kept], totals[kept])
        if self.model.weigh_by_cells:
            values[kept] -= bias[kept]
            support = expected * (1 - shares)  # the binomial precision of a log odds
        cells = totals.min(axis=1)
        tests = self.model.test(
            values,
            design,
            cells,
            bias if self.min_samples is None else None,
            support,
            shared_noise=numbers is not None,
        )
        withhold_rare(tests, counts, present, design, self.min_cells, self.min_samples)
        return tests

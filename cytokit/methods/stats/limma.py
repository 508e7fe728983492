"""The moderated linear model that serves both tests, from a checked design to columns of results."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from cytokit._core.errors import InputError, missing
from cytokit.methods.stats.correlation import duplicate_correlation
from cytokit.methods.stats.design import Comparison, Design
from cytokit.methods.stats.linear import LinearFit, fit_linear
from cytokit.methods.stats.mixed import fit_mixed
from cytokit.methods.stats.model import Model
from cytokit.methods.stats.moderated import ModeratedFit, moderate
from cytokit.methods.stats.precision import HARMFUL, cell_weights, understatement
from cytokit.methods.stats.prior import Prior

STATISTICS = ("effect", "ci_low", "ci_high", "statistic", "p_value")
CORRELATIONS = ("each", "consensus")
#: What estimates a contrast, the coefficients of the bias, and the correlation within blocks.
_Fitted = tuple[Callable[[np.ndarray], ModeratedFit], np.ndarray | None, float]


@dataclass(frozen=True)
class Tests:
    """The tests of some features. A test that was not made has NaN and a note."""

    statistics: np.ndarray  # comparisons x features x STATISTICS
    notes: np.ndarray  # comparisons x features
    correlation: float = np.nan  # within blocks
    weighted: bool = False

    @classmethod
    def blank(cls, n_comparisons: int, n_features: int) -> "Tests":
        """Make room for tests."""
        shape = n_comparisons, n_features
        return cls(np.full((*shape, len(STATISTICS)), np.nan), np.full(shape, "", object))

    def withhold(self, where: int | tuple[int | slice, np.ndarray] | slice, note: str) -> None:
        """Blank some tests, and say why unless they already have a reason."""
        self.statistics[where] = np.nan
        self.notes[where] = np.where(self.notes[where] == "", note, self.notes[where])


@dataclass(frozen=True, kw_only=True)
class Limma:
    """A linear model per feature, with variances moderated across the features.

    Parameters
    ----------
    robust
        Keep features with outlying variances from setting the prior.
    trend
        Let the prior variance follow the features' means.
    min_effect
        Test that effects exceed this size (TREAT), and not just that they differ from 0.
    weigh_by_cells
        Give samples with few cells less weight, as far as the residuals show that they are noisier.
        ``None`` does so only if the errors would otherwise be much too small. The weights are cytokit's own.
    correlation
        With random terms, ``"consensus"`` gives all features one correlation, as limma does. ``"each"``
        fits each its own linear mixed model, which is not moderated.
    """

    citation: ClassVar[str] = "Smyth 2004, Stat Appl Genet Mol Biol 3:3"

    robust: bool = False
    trend: bool = False
    min_effect: float = 0.0
    weigh_by_cells: bool | None = False
    correlation: str = "consensus"

    def test(
        self,
        values: np.ndarray,
        design: Design,
        cells: np.ndarray,
        bias: np.ndarray | None = None,
        support: np.ndarray | None = None,
        *,
        shared_noise: bool = False,
    ) -> Tests:
        """Test samples x features, given the ``cells`` behind each sample. Those with 0 are left out.

        A test is withheld if the values' known ``bias`` would move it by more than its standard error.
        Weights follow ``support``, the cells behind each single value, where that is given. Features with
        ``shared_noise`` are not moderated: their variances agree without being separate evidence.
        """
        if not self.min_effect >= 0:
            raise InputError(f"min_effect is a size, 0 or more, and cannot be {self.min_effect}.")
        if self.correlation not in CORRELATIONS:
            raise missing("correlation", self.correlation, CORRELATIONS)
        present, tests = cells > 0, Tests.blank(len(design.comparisons), values.shape[1])
        for at, comparison in enumerate(design.comparisons):
            if reason := shortage(design, comparison, present):
                tests.withhold(at, reason)
        if (tests.notes != "").all():
            return tests
        model, values = design.model(present), values[present]
        varying = np.ptp(values, axis=0) > 1e-12 * abs(values).max(axis=0)
        if model.residual_df < 1:
            tests.withhold(slice(None), "too few samples have enough cells to estimate the noise")
        tests.withhold((slice(None), ~varying), "the same value in every sample")
        if (tests.notes != "").all():
            return tests

        values = values[:, varying]
        support = cells[present] if support is None else support[present][:, varying]
        weights = self._weights(values, model, support)
        blocks = [codes[present] for codes in design.random]
        fit = self._mixed if blocks and self.correlation == "each" else self._linear
        estimate, shifts, correlation = fit(
            values, model, blocks, weights, None if bias is None else bias[present][:, varying]
        )
        for at, contrast in enumerate(model.contrasts):
            if contrast is None:
                tests.withhold(at, "confounded among the samples that have enough cells")
            elif (tests.notes[at] == "").any():
                tested = estimate(contrast)
                if shared_noise:
                    tested = replace(tested, prior=_no_prior(tested.fit))
                tests.statistics[at, varying] = self._statistics(tested)
                if shifts is not None:
                    spurious = replace(tested, fit=replace(tested.fit, coefficients=shifts @ contrast))
                    misled = np.flatnonzero(varying)[spurious.f_test()[0] > 1]
                    tests.withhold(
                        (at, misled), "too rare for the smallest samples, whose zeros mimic an effect"
                    )
        return replace(tests, correlation=correlation, weighted=weights is not None)

    def _linear(
        self,
        values: np.ndarray,
        model: Model,
        blocks: list[np.ndarray],
        weights: np.ndarray | None,
        bias: np.ndarray | None,
    ) -> _Fitted:
        if len(blocks) > 1:
            raise InputError("A consensus correlation takes one block. Drop a random term, or correlation=.")
        correlation = duplicate_correlation(values, model.matrix, blocks[0], weights)[0] if blocks else np.nan
        regress = partial(
            fit_linear,
            design=model.matrix,
            weights=weights,
            blocks=blocks[0] if blocks else None,
            correlation=correlation,
            absorbed=model.absorbed,
            exact=True,
        )
        fit = regress(values)
        prior = moderate(fit, trend=self.trend, robust=self.robust).prior
        shifts = None if bias is None else np.nan_to_num(regress(bias).coefficients)
        return lambda contrast: ModeratedFit(fit.contrast(contrast), prior), shifts, correlation

    def _mixed(
        self,
        values: np.ndarray,
        model: Model,
        blocks: list[np.ndarray],
        weights: np.ndarray | None,
        bias: np.ndarray | None,
    ) -> _Fitted:
        fit = fit_mixed(values, model.matrix, blocks, weights)
        shifts = None if bias is None else (fit.estimator @ bias.T[..., None])[..., 0]
        correlation = float(np.median(1 - fit.variances[:, -1] / fit.variances.sum(axis=1)))
        return (
            lambda contrast: ModeratedFit(one := fit.contrast(contrast), _no_prior(one)),
            shifts,
            correlation,
        )

    def _weights(self, values: np.ndarray, model: Model, cells: np.ndarray) -> np.ndarray | None:
        if self.weigh_by_cells is not None:
            return cell_weights(values, model, cells) if self.weigh_by_cells else None
        if understatement(model, 1 / cells) < HARMFUL:  # even if sampling were all the noise
            return None
        weights = cell_weights(values, model, cells)
        return weights if understatement(model, 1 / weights) >= HARMFUL else None

    def _statistics(self, moderated: ModeratedFit) -> np.ndarray:
        effects = moderated.fit.coefficients
        if effects.shape[1] == 1:
            return np.hstack([effects, *moderated.interval(), *moderated.t_test(self.min_effect)])
        if self.min_effect:
            raise InputError(
                "min_effect needs a single difference. Name two levels in the contrast, or 'pairs'."
            )
        return np.column_stack([np.full((len(effects), 3), np.nan), *moderated.f_test()])


def _no_prior(fit: LinearFit) -> Prior:
    return Prior(fit.variances, np.zeros(len(fit.df)))


def shortage(design: Design, comparison: Comparison, present: np.ndarray) -> str:
    """Say which compared groups have too few replicates among the samples that are present, if any."""
    short = [name for name, mask in comparison.groups.items() if design.replicates(mask & present) < 2]
    where = f" in {', '.join(short)}" if any(short) else ""
    return f"fewer than 2 replicates with enough cells{where}" if short else ""

"""Our default model: an average of sparse and diffuse Cox models."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from cytokit._core.errors import require_count
from cytokit._core.parallel import map_chunks
from cytokit.methods.outcome.adjusted import fit_adjusted, fit_each_adjusted, with_covariates
from cytokit.methods.outcome.cox import partial_likelihood
from cytokit.methods.outcome.models.base import RiskModel
from cytokit.methods.outcome.survival import Outcome

#: The features of each effect that get a full Cox fit, after a quick ranking of all.
_SHORTLIST = 500
#: The principal components that carry a diffuse effect, and the spreads of log hazard that it may cause.
_COMPONENTS, _DIFFUSE_SCALES = 64, (0.5, 1, 2, 4)
_MAX_USED = 5000


class _Effect(NamedTuple):
    weights: np.ndarray
    log_hazards: np.ndarray
    log_evidence: float


@dataclass(kw_only=True)
class AveragedCox(RiskModel):
    """A Bayesian average of Cox models on the features' normal scores, which picks no winner too early.

    Either a few features have effects, or many have small ones; the data weigh the two accounts. In the
    first, after SuSiE, each effect is averaged over the features that could be behind it. Phenotypes of
    one, two and three markers are equally likely beforehand, and each further marker makes one ten times
    less so. The second is ridge regression. So a clear signal names one population, and a weak one gives
    a cautious blend. The score is a log hazard ratio, and a feature's importance its share of the weights.

    Parameters
    ----------
    max_effects
        The most single effects.
    evidence
        The Bayes factor, over all features together, that each effect after the first must reach.
    diffuse
        Whether to consider many small effects too.
    """

    name = "averaged"
    citation = "Wang et al. 2020, J R Stat Soc B 82:1273"
    max_features = 1_000_000
    adjusts = True

    max_effects: int = 10
    evidence: float = 10
    diffuse: bool = True

    def fit(self, values: np.ndarray, outcome: Outcome, complexity: np.ndarray | None = None) -> Self:
        require_count("max_effects", self.max_effects)
        scores = np.empty(values.shape[::-1], np.float32)
        map_chunks(lambda part: np.copyto(scores[part], _normal_scores(values[:, part].T)), len(scores), 1024)
        sizes = np.zeros(len(scores), int) if complexity is None else complexity
        prior = (scores.any(axis=1) + 1e-12) * 0.1 ** np.maximum(sizes - 3, 0) / np.bincount(sizes)[sizes]
        prior /= prior.sum()
        accounts = [self._few_effects(scores, outcome, np.log(prior))]
        accounts += [_diffuse_effect(scores, outcome, prior)] if self.diffuse else []
        blend = _average(accounts)
        #: The log Bayes factor against no effect at all.
        self.log_evidence_ = blend.log_evidence
        strength = np.abs(blend.weights)
        count = np.clip((strength > 1e-4 * strength.max()).sum(), 1, _MAX_USED)
        self.used_ = np.sort(np.argsort(-strength, kind="stable")[:count])
        # The features that are kept take over the scale of those that are not.
        kept = blend.weights[self.used_] @ scores[self.used_]
        self.weights_ = blend.weights[self.used_] * (kept @ blend.log_hazards) / (kept @ kept or 1)
        self.importance_ = strength[self.used_] / (strength.sum() or 1)
        self.values_ = np.sort(_filled(values[:, self.used_].T))
        return self

    def predict_used(self, values: np.ndarray) -> np.ndarray:
        curves = zip(values.T, self.values_, _normal_scores(self.values_), strict=True)
        return self.weights_ @ np.nan_to_num([np.interp(new, old, scores) for new, old, scores in curves])

    def _few_effects(self, scores: np.ndarray, outcome: Outcome, log_prior: np.ndarray) -> _Effect:
        def given(others: list[_Effect]) -> _Effect:
            offset = sum((effect.log_hazards for effect in others), np.zeros(len(outcome)))
            return _single_effect(scores, outcome, offset, log_prior)

        effects = [given([])]
        log_evidence = effects[0].log_evidence
        while len(effects) < self.max_effects:
            if not (new := given(effects)).log_evidence > np.log(self.evidence):
                break
            effects.append(new)
            log_evidence += new.log_evidence
            for _ in range(2 * len(effects)):
                effects = [*effects[1:], given(effects[1:])]
        weights, log_hazards, _ = (np.sum(parts, axis=0) for parts in zip(*effects, strict=True))
        return _Effect(weights, log_hazards, log_evidence)


def _single_effect(
    scores: np.ndarray, outcome: Outcome, offset: np.ndarray, log_prior: np.ndarray
) -> _Effect:
    """Average one effect, with a standard normal prior, over the features."""
    expected = partial_likelihood(with_covariates(outcome, offset), outcome, np.empty((len(offset), 0)))[1]
    slopes = scores @ (outcome.event - expected).astype(np.float32)
    features = np.argsort(-(slopes**2 / (2 * outcome.event.sum()) + log_prior), kind="stable")[:_SHORTLIST]
    shortlist = scores[features].T
    fits, variances = fit_each_adjusted(shortlist, outcome, offset=offset, penalty=1), shortlist.var(axis=0)
    # Laplace's approximation to each feature's Bayes factor.
    information = np.maximum(fits.information / np.where(variances > 0, variances, 1), 1)
    log_posterior = log_prior[features] + (fits.likelihood_ratio - np.log(information)) / 2
    log_evidence, weights = np.logaddexp.reduce(log_posterior), np.zeros(len(scores))
    weights[features] = np.exp(log_posterior - log_evidence) * fits.coefficient
    return _Effect(weights, shortlist @ weights[features], log_evidence)


def _diffuse_effect(scores: np.ndarray, outcome: Outcome, prior: np.ndarray) -> _Effect:
    """Give every feature a small normal effect, with a variance in step with its prior."""
    root = np.sqrt(prior, dtype=np.float32)[:, None]
    if len(scores) < len(outcome):
        _, sizes, axes = np.linalg.svd((scores * root).astype(float), full_matrices=False)
    else:
        blocks = (scores[at : at + 8192] * root[at : at + 8192] for at in range(0, len(scores), 8192))
        squares, columns = np.linalg.eigh(sum((block.T @ block).astype(float) for block in blocks))
        sizes, axes = np.sqrt(squares.clip(0))[::-1], columns.T[::-1]
    count = min(_COMPONENTS, np.count_nonzero(sizes > 1e-3 * sizes[0]))
    components, duals = axes[:count].T * sizes[:count], axes[:count].T / sizes[:count]
    null, options = fit_adjusted(components[:, :0], outcome).log_likelihood, []
    for scale in _DIFFUSE_SCALES:
        fit = fit_adjusted(components, outcome, scale**-2)
        log_evidence = fit.log_likelihood - null - np.linalg.slogdet(fit.information * scale**2)[1] / 2
        weights = prior * (scores @ (duals @ fit.coefficients).astype(np.float32))
        options.append(_Effect(weights, components @ fit.coefficients, log_evidence))
    return _average(options)


def _average(effects: list[_Effect]) -> _Effect:
    """Weigh accounts that were equally likely beforehand by their evidence."""
    weights, log_hazards, log_evidences = map(np.array, zip(*effects, strict=True))
    chances = np.exp(log_evidences - (total := np.logaddexp.reduce(log_evidences)))
    return _Effect(chances @ weights, chances @ log_hazards, float(total - np.log(len(effects))))


def _filled(rows: np.ndarray) -> np.ndarray:
    """Put each row's median, or 0 if it has none, in place of missing values."""
    absent = np.isnan(rows)
    if not absent.any():
        return rows
    middle = np.take_along_axis(np.sort(rows), (~absent).sum(axis=1, keepdims=True) // 2, axis=1)
    return np.where(absent, np.nan_to_num(middle), rows)


def _normal_scores(rows: np.ndarray) -> np.ndarray:
    """Replace the values in each row by the normal quantiles of their mid-ranks."""
    from scipy.special import ndtri

    rows, size = np.ascontiguousarray(_filled(rows)), rows.shape[1]
    order = (np.argsort(rows) + size * np.arange(len(rows))[:, None]).ravel()
    is_first = np.diff(rows.ravel()[order], prepend=np.nan) != 0
    is_first[::size] = True
    firsts = np.flatnonzero(is_first)
    lengths = np.diff(firsts, append=rows.size)
    scores = np.empty(rows.size, np.float32)
    scores[order] = ndtri(np.arange(2 * size) / (2 * size))[2 * (firsts % size) + lengths].repeat(lengths)
    return scores.reshape(rows.shape)

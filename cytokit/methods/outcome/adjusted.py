"""Cox models that also hold an outcome's clinical covariates. Without any, they are those of `cox`."""

import numpy as np

from cytokit.methods.outcome.cox import CONVERGED, MAX_STEPS, CoxFit, CoxFits, fit_cox, fit_each, standardise
from cytokit.methods.outcome.survival import Outcome

#: A ridge on standardised covariates: too weak to shrink them, but a level without events stays finite.
_PENALTY = 0.01
_BLOCK = 250_000  # values


def covariate_effects(outcome: Outcome, offset: np.ndarray | None = None) -> np.ndarray:
    """Give the log hazard ratio for one unit of each covariate, beside log hazards that are known."""
    if outcome.covariates is None:
        return np.empty(0)
    scores, _, spread = standardise(outcome.covariates)
    return fit_cox(scores, outcome, _PENALTY, offset).coefficients / spread


def with_covariates(outcome: Outcome, offset: np.ndarray) -> np.ndarray:
    """Add to log hazards what the covariates then explain."""
    if outcome.covariates is None:
        return offset
    return offset + (outcome.covariates - outcome.covariates.mean(axis=0)) @ covariate_effects(
        outcome, offset
    )


def fit_adjusted(values: np.ndarray, outcome: Outcome, penalty: float = 0) -> CoxFit:
    """Do as `fit_cox` with the covariates in the model, and report on ``values`` alone."""
    if outcome.covariates is None:
        return fit_cox(values, outcome, penalty)
    clinical, own = standardise(outcome.covariates)[0], values.shape[1]
    penalties = np.repeat([penalty, _PENALTY], [own, clinical.shape[1]])
    fit = fit_cox(np.column_stack([values, clinical]), outcome, penalties)
    return CoxFit(fit.coefficients[:own], _left_over(fit.information, own), fit.log_likelihood)


def fit_each_adjusted(
    values: np.ndarray,
    outcome: Outcome,
    *,
    offset: np.ndarray | None = None,
    penalty: float = 0,
    score_only: bool = False,
) -> CoxFits:
    """Do as `fit_each` with the covariates in every model. The tests compare with the covariates alone."""
    if outcome.covariates is None:
        return fit_each(values, outcome, offset=offset, penalty=penalty, score_only=score_only)
    clinical = standardise(outcome.covariates)[0]
    start = np.append(0, fit_cox(clinical, outcome, _PENALTY, offset).coefficients)
    # A column that the covariates determine has no information of its own, and would not be solved for.
    penalties = np.append(max(penalty, 1e-6), np.full(clinical.shape[1], _PENALTY))
    order, fits = outcome.risk_sets.order, np.empty((4, values.shape[1]))
    base = np.zeros(len(order)) if offset is None else offset[order]
    width = max(1, _BLOCK // (len(order) * len(start)))
    for at in range(0, values.shape[1], width):
        block, _, spread = standardise(values[order, at : at + width])
        designs = np.empty((block.shape[1], len(order), len(start)))
        designs[..., 0], designs[..., 1:] = block.T, clinical[order]
        fit = _newton(designs, outcome, base, start, penalties, 0 if score_only else MAX_STEPS)
        fit[0] /= spread
        fit[1] *= spread**2
        fits[:, at : at + width] = fit
    return CoxFits(*fits)


def _newton(
    designs: np.ndarray,
    outcome: Outcome,
    base: np.ndarray,
    start: np.ndarray,
    penalties: np.ndarray,
    n_steps: int,
) -> np.ndarray:
    """Fit models x subjects x terms from the covariates' own fit, halving any step that overshoots."""

    def evaluate(models: np.ndarray, coefficients: np.ndarray) -> tuple[np.ndarray, ...]:
        likelihood, gradient, information = _derivatives(designs[models], coefficients, base, outcome)
        gradient -= penalties * coefficients
        information += np.diag(penalties)
        move = np.linalg.solve(information, gradient[..., None])[..., 0]
        return likelihood - coefficients**2 @ penalties / 2, information, move, (move * gradient).sum(axis=1)

    coefficients, reach = np.tile(start, (len(designs), 1)), np.ones(len(designs))
    state = likelihood, information, move, gain = evaluate(np.arange(len(designs)), coefficients)
    null, score_test = likelihood.copy(), gain.copy()
    for _ in range(n_steps):
        if not len(left := np.flatnonzero(gain * reach > CONVERGED)):
            break
        size = reach[left] * 2 / np.maximum(np.abs(move[left]).max(axis=1), 2)
        tried = coefficients[left] + size[:, None] * move[left]
        with np.errstate(all="ignore"):  # a step far too long overflows, and is refused
            trial = evaluate(left, tried)
        better = np.isfinite(trial[0] + trial[3]) & (trial[0] >= likelihood[left])
        reach[left] = np.where(better, 1, reach[left] / 2)
        for kept, new in zip((coefficients, *state), (tried, *trial), strict=True):
            kept[left[better]] = new[better]
    beta, ratio = (coefficients, 2 * (likelihood - null)) if n_steps else (move, score_test)
    fits = np.array([beta[:, 0], _left_over(information, 1)[:, 0, 0].clip(1e-9), score_test, ratio])
    fits[2:, ~designs[..., 0].any(axis=1)] = 0
    return fits


def _derivatives(
    designs: np.ndarray, coefficients: np.ndarray, base: np.ndarray, outcome: Outcome
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give each model's partial likelihood with Efron's ties, its gradient and its information."""
    _, events, starts, stops = outcome.risk_sets
    scores = (designs @ coefficients[..., None])[..., 0] + base
    scores -= scores.max(axis=1, keepdims=True)
    hazards, still_in = np.exp(scores), (stops - events) / (stops - starts)

    def over_risk_sets(terms: np.ndarray) -> np.ndarray:
        running = np.zeros((len(terms), terms.shape[1] + 1, terms.shape[2]))
        np.cumsum(terms, axis=1, out=running[:, 1:])
        return running[:, starts] + still_in[:, None] * (running[:, stops] - running[:, starts])

    totals = over_risk_sets(hazards[..., None])
    means = over_risk_sets(hazards[..., None] * designs) / totals
    steps = np.zeros((len(base) + 1, len(designs)))
    for ends, share in (starts, 1 - still_in), (stops, still_in):
        np.add.at(steps, ends, (share / totals[..., 0]).T)
    expected = hazards * steps[:0:-1].cumsum(axis=0)[::-1].T
    return (
        (scores[:, events] - np.log(totals[..., 0])).sum(axis=1),
        (designs[:, events] - means).sum(axis=1),
        (designs * expected[..., None]).mT @ designs - means.mT @ means,
    )


def _left_over(information: np.ndarray, own: int) -> np.ndarray:
    """Give the information on the first terms that remains when the others are estimated too."""
    shared = information[..., own:, :own]
    return information[..., :own, :own] - shared.mT @ np.linalg.solve(information[..., own:, own:], shared)

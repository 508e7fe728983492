import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cytokit.methods.stats import ModeratedFit, benjamini_hochberg, duplicate_correlation, fit_linear
from cytokit.methods.stats.model import Model
from cytokit.methods.stats.precision import cell_weights, understatement
from cytokit.methods.stats.prior import Prior, fit_prior

seeds = st.integers(0, 10_000)


def blocked(seed, n_blocks=12):
    rng = np.random.default_rng(seed)
    blocks = np.repeat(np.arange(n_blocks), rng.integers(1, 5, n_blocks))
    design = np.column_stack([np.ones(len(blocks)), rng.normal(size=(len(blocks), 2))])
    values = rng.normal(size=(len(blocks), 3)) + rng.normal(size=(n_blocks, 3))[blocks]
    return values, design, blocks, rng.uniform(0.2, 3, len(blocks))


@given(seeds, st.floats(-0.3, 0.95))
def test_blocks_and_weights_give_generalised_least_squares(seed, correlation):
    values, design, blocks, weights = blocked(seed)
    alike = np.where(np.eye(len(blocks)), 1, correlation * np.equal.outer(blocks, blocks))
    precision = np.linalg.inv(alike / np.sqrt(np.outer(weights, weights)))
    covariance = np.linalg.inv(design.T @ precision @ design)
    fit = fit_linear(values, design, weights=weights, blocks=blocks, correlation=correlation)
    np.testing.assert_allclose(fit.coefficients.T, covariance @ design.T @ precision @ values, atol=1e-10)
    np.testing.assert_allclose(fit.covariance, covariance, atol=1e-10)


@given(seeds)
def test_absorbing_a_factor_equals_giving_it_columns(seed):
    values, design, blocks, weights = blocked(seed)
    absorbed = fit_linear(values, design[:, 1:], weights=weights, absorbed=blocks)
    spelt_out = fit_linear(values, np.hstack([design[:, 1:], np.eye(12)[blocks]]), weights=weights)
    np.testing.assert_allclose(absorbed.coefficients, spelt_out.coefficients[:, :2])
    np.testing.assert_allclose(absorbed.unscaled_errors, spelt_out.unscaled_errors[:, :2])
    np.testing.assert_allclose([absorbed.variances, absorbed.df], [spelt_out.variances, spelt_out.df])


def test_exact_contrasts_with_weights_per_value_equal_one_fit_per_feature():
    values, design, _, _ = blocked(0)
    weights, contrasts = (
        np.random.default_rng(0).lognormal(0, 2, values.shape),
        np.array([[1, 0], [1, 1], [0, 2]]),
    )
    prior = Prior(np.ones(1), np.zeros(1))
    together = ModeratedFit(
        fit_linear(values, design, weights=weights, exact=True).contrast(contrasts), prior
    )
    for at in range(values.shape[1]):
        alone = ModeratedFit(
            fit_linear(values[:, [at]], design, weights=weights[:, at]).contrast(contrasts), prior
        )
        np.testing.assert_allclose(together.errors[at], alone.errors[0])
        np.testing.assert_allclose(together.f_test()[1][at], alone.f_test()[1][0])


def test_correlation_is_recovered_from_many_uneven_blocks():
    values, design, blocks, _ = blocked(0, n_blocks=3000)
    assert duplicate_correlation(values, design, blocks)[0] == pytest.approx(0.5, abs=0.02)


def test_blocks_that_the_design_holds_have_no_correlation():
    values, _, blocks, _ = blocked(0)
    assert duplicate_correlation(values, np.eye(12)[blocks], blocks)[0] == 0


@pytest.mark.parametrize("robust", [False, True])
def test_prior_is_recovered(robust):
    rng = np.random.default_rng(0)
    df = rng.integers(3, 12, 20_000).astype(float)
    prior = fit_prior(0.3 * rng.f(df, 8), df, robust=robust)
    assert (prior.variances[0], np.median(prior.df)) == pytest.approx((0.3, 8), rel=0.06)


@pytest.mark.parametrize(("between", "expected"), [(0, 0.01), (0.05, 0.22), (10, 1)])
def test_cell_weights_follow_the_true_precision(between, expected):
    cells = np.repeat([100, 10_000], 20)
    values = np.random.default_rng(0).normal(0, np.sqrt(between**2 + 1 / cells)[:, None], (40, 50))
    weights = cell_weights(values, Model(np.ones((40, 1)), [], None), cells)
    assert weights[0] / weights[-1] == pytest.approx(expected, rel=0.4)


@given(st.lists(st.floats(0, 1), min_size=1))
def test_fdr_equals_scipy_and_ignores_untested(p_values):
    from scipy.stats import false_discovery_control

    found = benjamini_hochberg(np.array([np.nan, *p_values]))
    np.testing.assert_allclose(found, [np.nan, *false_discovery_control(p_values)], atol=1e-300)


def test_understatement_is_the_ratio_of_true_to_pooled_variance():
    first = np.arange(16) < 4
    model = Model(np.column_stack([first, ~first]).astype(float), [np.array([[1.0], [-1.0]])], None)
    true, pooled = 10 / 4 + 1 / 12, (3 * 10 + 11) / 14 * (1 / 4 + 1 / 12)
    assert understatement(model, np.where(first, 10, 1)) == pytest.approx(true / pooled)
    pairs = Model(np.tile([0.5, -0.5], 8)[:, None], [np.ones((1, 1))], np.repeat(np.arange(8), 2))
    assert understatement(pairs, np.geomspace(1, 1000, 16)) == pytest.approx(1)

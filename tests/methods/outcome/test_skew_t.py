import numpy as np
import pytest
from scipy import integrate, stats

from cytokit.methods.outcome.features.skew_t import MixtureComponent, fit_mixture

SKEWED = MixtureComponent(1, np.array([0.0, 1]), np.array([[1, 0.3], [0.3, 0.5]]), np.array([3.0, -1]), 5)


def draw(part, n, rng):
    scale = rng.gamma(part.dof / 2, 2 / part.dof, (n, 1)) ** -0.5
    noise = rng.multivariate_normal(np.zeros(2), part.scatter, n)
    return part.mean + scale * (np.abs(rng.normal(size=(n, 1))) * part.skew + noise)


def test_without_skew_the_density_is_students():
    part = MixtureComponent(1, SKEWED.mean, SKEWED.scatter, np.zeros(2), 4)
    cells = draw(part, 50, np.random.default_rng(0))
    expected = stats.multivariate_t(part.mean, part.scatter, df=4).logpdf(cells)
    np.testing.assert_allclose(part.log_density(part.geometry(cells.T)), expected)


@pytest.mark.parametrize("cell", [(2.0, 0.5), (-1.5, 2.0)])
def test_density_and_latent_moments_equal_their_integrals(cell):
    u, w = np.meshgrid(np.linspace(0, 8, 801), np.linspace(1e-6, 12, 601))
    gaps = np.array(cell) - SKEWED.mean - u[..., None] * SKEWED.skew
    normal = stats.multivariate_normal(cov=SKEWED.scatter).pdf(gaps * np.sqrt(w)[..., None]) * w
    joint = normal * 2 * stats.norm.pdf(u, scale=w**-0.5) * stats.gamma.pdf(w, 2.5, scale=0.4)
    density, *moments = (
        integrate.simpson(integrate.simpson(joint * factor, x=u[0]), x=w[:, 0])
        for factor in (1, w, w * u, w * u**2)
    )
    geometry = SKEWED.geometry(np.array([cell]).T)
    np.testing.assert_allclose(np.exp(SKEWED.log_density(geometry)), density, rtol=1e-3)
    np.testing.assert_allclose(np.ravel(SKEWED.latent_moments(geometry)), moments / density, rtol=2e-3)


def test_skewed_components_are_recovered_and_preferred_by_bic():
    rng = np.random.default_rng(1)
    values = np.vstack([draw(SKEWED, 3000, rng), draw(SKEWED, 1000, rng) + np.array([0, 20])])
    fit = fit_mixture(values, 2, rng, skewed=True, dof=None)
    large = max(fit.components, key=lambda part: part.share)
    assert large.share == pytest.approx(0.75, abs=0.01)
    assert 3.5 < large.dof < 7
    np.testing.assert_allclose([*large.mean, *large.skew], [0, 1, 3, -1], atol=0.25)
    assert sorted(np.bincount(fit.predict(values))) == pytest.approx([1000, 3000], abs=10)
    assert fit.bic > fit_mixture(values, 2, rng, dof=None).bic


def test_a_weight_repeats_its_row():
    rng = np.random.default_rng(2)
    values, weights = draw(SKEWED, 200, rng), rng.integers(1, 5, 200)
    weighted = fit_mixture(values, 1, rng, weights=weights.astype(float), skewed=True)
    repeated = fit_mixture(values.repeat(weights, axis=0), 1, rng, skewed=True)
    assert weighted.bic == pytest.approx(repeated.bic, rel=1e-5)


def test_constant_markers_and_few_cells_give_a_finite_fit():
    values = np.array([[0, 1.0], [0, 2], [0, 2]])
    assert np.isfinite(fit_mixture(values, 5, np.random.default_rng(0), skewed=True, dof=None).bic)

import numpy as np
import pytest

from cytokit._study.linear_probe import negative_spreads
from cytokit.methods.blocks.jit import frozen
from cytokit.methods.spillover import measures
from cytokit.methods.spillover.autospill import autospill, huber_line, scatter_gate
from cytokit.methods.spillover.controls import Control
from cytokit.methods.spillover.residuals import find_residuals
from cytokit.methods.spillover.unmixing import _share_noise
from tests.fcs_files import SPILL
from tests.simulated import draw


def test_huber_line_is_statsmodels():
    import statsmodels.api as sm

    rng = np.random.default_rng(0)
    x = rng.lognormal(8, 1, 500)
    y = 40 + 0.2 * x + 100 * rng.standard_t(2, 500)
    theirs = sm.RLM(y, sm.add_constant(x), sm.robust.norms.HuberT()).fit().params
    np.testing.assert_allclose(huber_line(frozen(x, float), frozen(y, float)), theirs, rtol=1e-3)


@pytest.mark.parametrize("gain", [1, 16])
def test_autospill_needs_no_negatives_and_gates_out_debris(gain):
    rng, controls = np.random.default_rng(0), []
    for row in SPILL:
        debris = np.arange(3000)[:, None] < 900
        light = rng.lognormal(8, 1, (3000, 1)) * np.where(debris, row[::-1], row) + rng.normal(
            90, 40, (3000, 3)
        )
        scatter = np.where(debris, rng.uniform(0, 5e3, (3000, 2)), rng.normal(1e5, 1e4, (3000, 2)))
        controls.append(Control(gain * light, scatter))
    assert scatter_gate(controls[0]).scatter.min() > 5e4
    matrix, converged = autospill(controls, gain * 2**18)
    assert converged
    np.testing.assert_allclose(matrix, SPILL, atol=0.002)


@pytest.mark.parametrize(("n_cells", "n_dyes"), [(0, 3), (1, 1), (37, 9)])
def test_shared_noise_is_each_dyes_regression_on_the_others(n_cells, n_dyes):
    rng = np.random.default_rng(0)
    correlations = np.atleast_2d(np.corrcoef(rng.normal(size=(n_dyes, 30))))
    spreads, z = rng.uniform(50, 500, n_dyes), rng.normal(size=(n_cells, n_dyes))
    z += (rng.random(z.shape) < 0.3) * rng.lognormal(2, 2, z.shape)
    amounts = (z * spreads).astype(np.float32)
    _share_noise(amounts, frozen(spreads), frozen(correlations))
    for cell, found in zip(z, amounts, strict=True):
        inverse = np.linalg.inv(correlations + np.diag(0.02 + np.minimum(cell**2 / 4, 20) ** 6))
        np.testing.assert_allclose(found / spreads, inverse @ cell / np.diag(inverse), rtol=1e-4, atol=1e-4)


def test_spreading_of_counted_light_does_not_depend_on_brightness():
    rng = np.random.default_rng(0)
    negative = rng.normal(0, 50, (20_000, 2))
    for level in 1e4, 1e5:
        positive = rng.normal([level, 0], [1, np.sqrt(50**2 + 9 * level)], (20_000, 2))
        assert measures.spreading(positive, negative, 0)[1] == pytest.approx(3, rel=0.04)
        assert measures.stain_index(positive, negative)[0] == pytest.approx(level / 100, rel=0.04)


def residuals(values):
    return {it[:2]: it.slope for it in find_residuals(values, negative_spreads(values))}


@pytest.mark.parametrize("gain", [1, 20])
@pytest.mark.parametrize("slope", [-0.05, 0.08])
def test_only_the_spoilt_pair_is_named(gain, slope):
    """CD4 is on most CD3 cells, and shows the same error."""
    values = gain * draw(10_000, np.random.default_rng(0))[2]
    values[:, 3] += slope * values[:, 0]
    assert residuals(values) == {(0, 3): pytest.approx(slope, abs=0.005)}


@pytest.mark.parametrize("level", [300, 1000, 6000])
def test_markers_that_rise_together_with_cell_size_are_no_spillover(level):
    rng = np.random.default_rng(0)
    size = rng.lognormal(0, 0.4, (10_000, 1)) * (rng.random((10_000, 1)) < 0.4)
    values = size * [20_000, level] * rng.lognormal(0, 0.2, (10_000, 2)) + rng.normal(0, 60, (10_000, 2))
    assert not residuals(values)

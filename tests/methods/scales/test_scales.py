import numpy as np
import pytest
from flowutils import transforms
from hypothesis import given
from hypothesis import strategies as st

import cytokit as ck
from cytokit.methods.scales import Arcsinh, Biexponential, Logicle
from cytokit.methods.scales.cofactors import estimate_cofactors

VALUES = np.r_[-np.geomspace(1e-4, 1e6, 300), 0, np.geomspace(1e-4, 1e8, 700)].astype(np.float32)


@given(st.floats(1, 2**32), st.floats(0, 1), st.floats(2, 7), st.floats(0, 1))
def test_logicle_equals_flowutils(t, w, m, a):
    w = round(w * m / 2.1, 2)
    a = round(a * (m - 2 * w) * 0.99, 2)
    scale, exact = Logicle(t, w, m, a), VALUES.astype(float)
    expected = transforms.logicle(exact[:, None], [0], t=t, w=w, m=m, a=a)[:, 0]
    solved = expected != -1  # flowutils' sign that it did not converge
    exact, expected = exact[solved], expected[solved]
    np.testing.assert_allclose(scale.forward(exact), expected, rtol=0, atol=1e-12)
    np.testing.assert_allclose(scale.forward(VALUES[solved]), expected, rtol=0, atol=1e-6)
    np.testing.assert_allclose(scale.inverse(expected), exact, rtol=1e-9, atol=1e-12 * t)


def test_the_arcsinh_kernel_is_right_to_rounding_for_any_float():
    values = np.random.default_rng(0).integers(0, 2**32, 200_000, np.uint32).view(np.float32)
    values = np.r_[values[~np.isnan(values)], VALUES, np.float32([np.inf, -np.inf, np.nan])].reshape(-1, 1)
    out = np.empty_like(values)
    Arcsinh.for_columns([Arcsinh(1)])(values, out)
    np.testing.assert_allclose(out, np.arcsinh(values.astype(float)), rtol=3e-7)


def test_logicle_passes_on_what_is_not_finite():
    for dtype in np.float32, np.float64:
        values = np.array([np.nan, np.inf, -np.inf], dtype)
        np.testing.assert_array_equal(Logicle().forward(values), values)


@pytest.mark.parametrize(
    "scale", [Biexponential(), Biexponential(-1000, 1, 4.5), Biexponential(-1, 0, 4, 1e4)]
)
def test_biexponential_equals_pytometry(scale):
    import pytometry
    from anndata import AnnData

    theirs = AnnData(VALUES[:, None].astype(float))
    pytometry.tl.normalize_biexp(theirs, scale.negative, scale.width, scale.positive, scale.max_value)
    expected = theirs.X[:, 0]
    np.testing.assert_allclose(scale.forward(VALUES.astype(float)), expected, rtol=0, atol=1e-9)
    np.testing.assert_allclose(scale.forward(VALUES), expected, rtol=0, atol=0.002)
    inside = (expected > 0) & (expected < 4096)
    np.testing.assert_allclose(scale.inverse(expected[inside]), VALUES[inside], rtol=1e-6, atol=1e-9)


def test_estimated_logicle_is_linear_down_to_the_fifth_percentile_of_negatives():
    scale = Logicle.estimate(np.r_[np.linspace(-1000, -1e-9, 101), 5000, np.nan])
    assert scale.w == pytest.approx((4.5 - np.log10(262144 / 950)) / 2)
    assert Logicle.estimate(np.arange(10.0)).w == 0


@pytest.mark.parametrize("spread", [30, 3000])
@pytest.mark.parametrize("positive", [0.05, 0.9])
def test_estimated_cofactor_follows_the_negative_cells_and_keeps_them_one_peak(spread, positive):
    rng = np.random.default_rng(0)
    negative = rng.normal(0, spread, int(50_000 * (1 - positive)))
    values = np.r_[negative, spread * rng.lognormal(4, 0.5, int(50_000 * positive))]
    cofactor = estimate_cofactors(values[:, None])[0].value
    assert cofactor == pytest.approx(2.5 * spread, rel=0.1)
    assert np.histogram(np.arcsinh(negative / cofactor), 5, (-1, 1))[0].argmax() == 2


@pytest.mark.parametrize(
    "negative",
    [
        lambda rng: rng.lognormal(np.log(5), 0.6, 9000).clip(1),  # a logarithmic amplifier
        lambda rng: rng.normal(0, 4, 9000).clip(0),  # cut off at zero
        lambda rng: rng.normal(1, 4, 9000).clip(0).round(),
        lambda rng: rng.normal(12, 2, 9000),  # autofluorescence
    ],
)
def test_channels_without_negative_values_keep_dim_cells_apart_at_any_gain(negative):
    rng = np.random.default_rng(0)
    lacking, dim = negative(rng), rng.lognormal(np.log(90), 0.3, 3000)
    values = np.r_[lacking, dim][:, None]
    cofactor = estimate_cofactors(values)[0].value
    low, high = np.arcsinh(lacking / cofactor), np.arcsinh(dim / cofactor)
    assert low.std() < 0.5 and high.mean() - low.mean() > 3 * (low.std() + high.std())
    assert estimate_cofactors(20 * values)[0].value == pytest.approx(20 * cofactor, rel=0.02)
    assert estimate_cofactors(values[::3])[0].value == pytest.approx(cofactor, rel=0.25)


@pytest.mark.parametrize("others", [-np.geomspace(100, 30_000, 2000), np.zeros(4000)])
def test_neither_over_corrected_cells_nor_zeros_set_the_cofactor(others):
    rng = np.random.default_rng(0)
    values = np.r_[rng.normal(0, 60, 5000), rng.lognormal(8, 0.3, 3000), others]
    assert 130 < estimate_cofactors(values[:, None])[0].value < 600


def test_a_marker_on_every_cell_stays_bright_and_a_constant_one_gets_a_cofactor():
    rng = np.random.default_rng(0)
    values = np.c_[rng.normal(0, 60, 5000), rng.lognormal(10, 0.3, 5000), np.zeros(5000)]
    assert [cofactor.value for cofactor in estimate_cofactors(values)] == pytest.approx([150] * 3, rel=0.1)


@pytest.mark.parametrize("make", [lambda: Arcsinh(0), lambda: Logicle(w=3), lambda: Biexponential(width=10)])
def test_impossible_parameters(make):
    with pytest.raises(ck.InputError):
        make()

import numpy as np
import pytest

from cytokit.methods.blocks.coreset import bundle, draw_by_importance, importance
from cytokit.methods.blocks.ordered import STATISTICS, Ordered


def plainly(values, cut):
    median, mean, positive = np.median(values), values.mean(), values[values > 0]
    sd = values.std(ddof=1) if len(values) > 1 else np.nan
    geometric = np.exp(np.log(positive).mean()) if len(positive) else np.nan
    spread = 1.4826 * np.median(np.abs(values - median))
    return (
        median,
        mean,
        geometric,
        sd,
        spread,
        100 * sd / mean if mean > 0 else np.nan,
        100 * (values > cut).mean(),
    )


@pytest.mark.parametrize("n_rows", [1, 7, 40, 3000])
def test_unions_of_groups_get_the_statistics_of_their_cells(n_rows):
    rng = np.random.default_rng(n_rows)
    kinds = (
        rng.normal(50, 99, n_rows),
        rng.poisson(0.7, n_rows),
        rng.lognormal(9, 3, n_rows),
        np.zeros(n_rows),
    )
    values, groups = np.column_stack(kinds).astype(np.float32), rng.integers(-1, 9, n_rows)
    columns, cuts, holds = (
        np.array([3, 1, 0, 2]),
        np.array([-np.inf, 1, 20, np.inf]),
        rng.random((9, 30)) < 0.3,
    )
    found = Ordered.of(values, columns, groups, 9, cuts).describe(holds)
    for own, members in zip(found, holds.T, strict=True):
        cells = values[np.append(members, False)[groups]][:, columns].astype(float)
        expected = np.transpose(list(map(plainly, cells.T, cuts))) if len(cells) else np.nan
        np.testing.assert_allclose(own, expected, rtol=1e-6, atol=1e-9)


def test_thinning_keeps_the_moments_and_moves_a_median_by_at_most_half_a_stretch():
    rng = np.random.default_rng(0)
    groups = rng.choice(4, 100_000, p=[0.6, 0.3, 0.099, 0.001])
    values = rng.lognormal(groups[:, None] * rng.random(6), 1).astype(np.float32)
    ordered, holds = Ordered.of(values, np.arange(6), groups, 4, np.ones(6)), np.ones((4, 1), bool)
    exact, rough = (
        dict(zip(STATISTICS, it.describe(holds)[0], strict=True)) for it in (ordered, ordered.thinned(256))
    )
    assert (values < rough.pop("median")).mean(axis=0) == pytest.approx(0.5, abs=1 / 512)
    assert rough.pop("robust_sd") == pytest.approx(exact["robust_sd"], rel=0.01)
    assert all((rough[name] == exact[name]).all() for name in rough)


def test_a_draw_by_importance_favours_rare_rows_and_still_estimates_their_weight():
    rng = np.random.default_rng(0)
    values, weights = rng.normal(0, 0.2, (50_000, 10)), rng.integers(5, 40, 50_000).astype(float)
    values[:10, :3] += 3
    rows, chances = draw_by_importance(importance(values, weights, rng), 1000, rng)
    assert len(rows) == 1000 and (rows < 10).sum() >= 4  # a plain draw expects 0.2 of them
    assert (weights[rows] / chances).sum() == pytest.approx(weights.sum(), rel=0.05)


def test_bundles_stay_within_groups():
    rng = np.random.default_rng(0)
    groups, weights = np.append(rng.integers(5, size=2000), 5), rng.integers(1, 90, 2001).astype(float)
    bundles, middles = bundle(groups, weights, 900)
    assert (groups[middles][bundles] == groups).all() and (bundles[middles] == np.arange(len(middles))).all()
    assert np.sort(np.bincount(bundles, weights))[1:] == pytest.approx(900, abs=130)

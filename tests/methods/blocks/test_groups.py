import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cytokit.methods.blocks.groups import group_majority, group_means, group_quantiles, group_sizes


@given(st.integers(1, 80), st.sampled_from([0, 0.1, 0.5, 0.95, 1]), st.integers(0, 99))
def test_a_weight_is_a_repeated_row(n_rows, q, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(n_rows, 2)).clip(0).astype(np.float32)
    groups, labels = rng.integers(-1, 4, n_rows), rng.integers(-1, 3, n_rows)
    weights = rng.integers(1, 5, n_rows)
    means, sizes = group_means(values, groups, 5, weights), group_sizes(groups, 5, weights)
    quantiles = group_quantiles(values, groups, 5, q, weights)
    winners, votes = group_majority(labels, groups, 5, weights)
    for group in range(5):
        rows = np.repeat(np.arange(n_rows), weights * (groups == group))
        tally = np.bincount(labels[rows] + 1, minlength=4)[1:]
        assert sizes[group] == len(rows)
        assert (winners[group], votes[group]) == (tally.argmax() if tally.any() else -1, tally.max())
        if len(rows):
            np.testing.assert_allclose(means[group], values[rows].mean(axis=0), atol=1e-6)
            np.testing.assert_allclose(quantiles[group], np.quantile(values[rows], q, axis=0), atol=1e-6)
        else:
            assert np.isnan([means[group], quantiles[group]]).all()


@pytest.mark.parametrize(("n_rows", "q"), [(100_000, 0.3), (420_000, 0.5), (420_000, 1)])
def test_quantiles_of_large_groups_with_ties_and_missing_values(n_rows, q):
    rng = np.random.default_rng(0)
    groups = rng.choice([-1, 0, 1, 2], n_rows, p=[0.6, 0.3, 0.0999, 0.0001])
    values, weights = rng.standard_normal((n_rows, 10), np.float32), rng.integers(1, 3, n_rows)
    values[:, :3] = values[:, :3].clip([0, 1, -9]).round(1)
    values[np.argmax(groups == 1), 9] = np.nan
    expected = [np.quantile(values[groups == at].repeat(weights[groups == at], 0), q, 0) for at in range(3)]
    found = group_quantiles(values, groups, 4, q, weights)
    np.testing.assert_allclose(found, [*expected, np.full(10, np.nan)], atol=1e-6)

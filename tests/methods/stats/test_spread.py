import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import gmean, median_abs_deviation

from cytokit.methods.stats.spread import group_order_statistics


@given(st.integers(0, 1000), st.integers(1, 200), st.integers(1, 130))
def test_order_statistics_equal_scipy_on_repeated_rows(seed, n_rows, n_groups):
    rng = np.random.default_rng(seed)
    values = (rng.normal(1, 2, (n_rows, 2)).round(1) * 10.0 ** rng.integers(-20, 20)).astype(np.float32)
    groups, weights = rng.integers(-1, n_groups, n_rows, np.int32), rng.integers(1, 4, n_rows)
    found = group_order_statistics(values, groups, n_groups, weights.astype(float))
    for group, (median, _, spread, _, mean, _) in enumerate(found):
        own = values[groups == group, 0].repeat(weights[groups == group]).astype(float)
        expected = [np.median(own), 1.4826 * median_abs_deviation(own)] if len(own) else [np.nan] * 2
        expected.append(gmean(own[own > 0]) if (own > 0).any() else np.nan)
        np.testing.assert_allclose([median, spread, mean], expected, rtol=1e-6)

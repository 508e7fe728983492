import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cytokit.methods.blocks.ranks import SortedGroups


@given(st.integers(1, 60), st.integers(1, 8))
def test_quantiles_are_numpys_nearest_and_empty_groups_zero(n_cells, n_groups):
    rng, levels = np.random.default_rng([n_cells, n_groups]), [0, 0.25, 0.9, 1]
    values, groups = rng.normal(size=(n_cells, 3)), rng.integers(-1, n_groups, n_cells)
    for group, found in enumerate(SortedGroups(values, groups, n_groups).quantiles(levels)):
        own = values[groups == group]
        expected = np.quantile(own, levels, axis=0, method="nearest") if len(own) else 0
        np.testing.assert_array_equal(found, expected)

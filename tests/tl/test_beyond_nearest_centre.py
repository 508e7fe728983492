"""What the published ways of naming and correcting cells do that centres and shifts do not."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import cytokit as ck
from tests.labelled import agreement
from tests.planted import planted_cells


def crossed(seed, n_cells=600):
    """Two labels with the same centre: each has two of the four combinations of two groups of markers."""
    rng = np.random.default_rng(seed)
    signs = rng.integers(2, size=(n_cells, 2))
    values = 1 + 3 * signs.repeat(3, axis=1) + rng.normal(0, 0.3, (n_cells, 6))
    obs = pd.DataFrame({"truth": np.where(signs.sum(axis=1) == 1, "single", "double")}).rename(index=str)
    return AnnData(values.astype(np.float32), obs, pd.DataFrame(index=[f"CD{n}" for n in range(2, 8)]))


@pytest.mark.parametrize("method", ["harmony", "rpca"])
def test_transfer_follows_a_label_that_has_two_populations(method):
    cells, reference = crossed(0), crossed(1)
    reference.X = np.exp(reference.X).round()
    ck.tl.transfer_labels(cells, reference, "truth", method=method, key_added="found")
    assert agreement(cells, "found") > 0.95


@pytest.mark.parametrize(
    "method", ["forest", pytest.param(ck.methods.autogate.DeepCyTOF(epochs=60), marks=pytest.mark.slow)]
)
def test_autogate_follows_a_label_that_has_two_populations(method):
    cells = crossed(0)
    ck.tl.autogate(cells, crossed(1), "truth", method=method, key_added="found")
    assert agreement(cells, "found") > 0.95


def test_mondrian_cuts_in_the_gap_and_not_at_the_mean():
    rng = np.random.default_rng(0)
    is_nk = np.arange(1000) < 50
    values = (rng.normal(1, 0.5, (1000, 2)) + np.outer(is_nk, [4, 4])).astype(np.float32)
    obs = pd.DataFrame({"truth": np.where(is_nk, "NK", "other")}).rename(index=str)
    cells = AnnData(values, obs, pd.DataFrame(index=["CD56", "CD16"]))
    table = pd.DataFrame([[1, 1], [-1, -1]], ["NK", "other"], cells.var_names)
    ck.tl.annotate(cells, table, method=ck.methods.annotate.Mondrian(n_steps=100))
    assert agreement(cells, "cell_type") > 0.99


def test_harmony_removes_shifts_that_differ_between_populations():
    cells = planted_cells()
    in_b, is_t = (cells.obs["batch"] == "B").to_numpy(), cells.obs["truth"].str.endswith(" T").to_numpy(bool)
    cells.X[in_b, -1] += np.where(is_t, 0.6, -0.6)[in_b]
    ck.pp.correct_batch(cells, "batch", method="harmony")
    means = cells.to_df()["CD56"].groupby([is_t, in_b]).mean().unstack()
    assert (means[True] - means[False]).abs().max() < 0.15

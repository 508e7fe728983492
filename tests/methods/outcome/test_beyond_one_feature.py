"""What each model and pipeline does that the best single feature, or a plain sum, does not."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from numpy.testing import assert_allclose

import cytokit as ck
from cytokit.methods import outcome as methods
from cytokit.methods.outcome import MODELS, Outcome
from tests.cohorts import KEYS, simulate_cohort
from tests.contracts.outcome import quick
from tests.planted import planted_cells


@pytest.mark.parametrize("name", MODELS)
def test_every_model_joins_three_effects(name):
    rng = np.random.default_rng(0)
    values = np.sign(rng.normal(size=(600, 3))) + rng.normal(0, 0.1, (600, 3))
    risk = values @ [1, -1, 1]
    model = MODELS.resolve(name, seed=0).fit(
        values[:400], Outcome(rng.exponential(np.exp(-risk[:400])), np.ones(400))
    )
    assert np.corrcoef(model.predict(values[400:]), risk[400:])[0, 1] > 0.75  # one alone gives 0.58


@pytest.mark.parametrize(
    ("name", "features", "selection", "model"),
    [
        ("floremi1", "flowtype", ["cox", "correlation"], "forest"),
        ("floremi2", "flowtype", ["cox", "correlation"], "cox"),
        ("floremi3", "flowtype", ["cox"], "additive"),
        ("flowdensityflowtyperchyoptimyx", "flowtype", ["rchyoptimyx"], "cox"),
        ("borflowfp", "flowfp", ["boruta"], "forest"),
        ("emmixflow", "skewt", [], "forest"),
        ("spadesnr", "spade", ["snr"], "sum"),
        ("rtomt", "flowtype", [], "tree"),
        ("gann", "histograms", ["genetic"], "network"),
        ("kmeans", "clusters", ["cox"], "cox"),
    ],
)
def test_an_entry_runs_the_parts_that_the_manual_lists(name, features, selection, model):
    fitted = ck.tl.fit_outcome(simulate_cohort(12, 40, 4), **KEYS, method=quick(name))
    parts = fitted.features, *fitted.selectors, fitted.estimator
    assert [part.name for part in parts] == [features, *selection, model]


def test_histograms_are_numpys_with_open_ends():
    cells = planted_cells()
    table = ck.tl.sample_features(cells, methods.Histograms(n_bins=8, on="CD4"))
    cd4 = cells.to_df()["CD4"]
    edges = [-np.inf, *np.linspace(*cd4.quantile([0.001, 0.999]), 9)[1:-1], np.inf]
    expected = pd.crosstab(cells.obs["sample"], pd.cut(cd4, edges), normalize="index", dropna=False)
    assert_allclose(table.X, expected, atol=1e-6)


def test_spade_spends_its_clusters_by_space_and_not_by_the_number_of_cells():
    values = np.random.default_rng(0).normal(size=(4000, 3)).astype(np.float32)
    values[np.arange(4000) % 10 > 0] += 10  # as wide as the rest, with nine times the cells
    obs = pd.DataFrame({"sample": np.repeat(["a", "b"], 2000)}).rename(index=str)
    table = ck.tl.sample_features(AnnData(values, obs), methods.SpadeClusters(n_clusters=40, n_cells=200))
    is_rare = table.X.mean(axis=0) < 0.015
    assert is_rare.sum() >= 15

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cytokit as ck
from cytokit.methods import outcome as methods
from tests.cohorts import KEYS, side, simulate_cohort

GREEDY = methods.Pipeline(selection=methods.CoxScreen(n_features=8, test="score"), model="cox")


def noise(seed, n_subjects=80):
    rng = np.random.default_rng(seed)
    table = anndata.AnnData(rng.normal(size=(n_subjects, 150)))
    table.obs["time"], table.obs["event"] = rng.exponential(size=n_subjects), rng.random(n_subjects) < 0.6
    return table


@pytest.mark.parametrize("method", ["default", "kmeans"])
def test_a_split_is_a_fit_on_the_training_subjects_alone(method):
    cells = simulate_cohort(24, 80, 4, paired=True)
    options = KEYS | {"subject_key": "patient", "method": method}
    found = ck.tl.evaluate_outcome(cells, test="split", **options).scores.set_index("subject")["score"]
    expected = ck.tl.fit_outcome(side(cells, "train"), **options).predict(side(cells, "test"))
    assert list(found.index) == list(expected.index)
    assert_allclose(found, expected, atol=1e-5)


def test_a_fold_learns_nothing_from_its_own_subjects():
    cells = simulate_cohort(24, 80, 4, paired=True)
    options = KEYS | {"subject_key": "patient", "n_folds": 3}
    before = ck.tl.evaluate_outcome(cells, **options).scores
    changed, *peers = before.index[before["fold"] == 0]
    rows = (cells.obs["patient"] == before["subject"][changed]).to_numpy()
    cells.X[rows] *= 2
    cells.obs.loc[rows, "time"] *= 10
    after = ck.tl.evaluate_outcome(cells, **options).scores
    assert_allclose(after["score"][peers], before["score"][peers], atol=1e-6)
    assert not np.allclose(after["score"].drop(changed), before["score"].drop(changed))


@pytest.mark.slow
def test_without_signal_test_p_values_are_uniform_and_training_ones_are_not():
    from scipy.stats import kstest

    runs = [
        ck.tl.evaluate_outcome(noise(seed), **KEYS, method=[None, GREEDY], test=0.5, n_jobs=1)
        for seed in range(100)
    ]
    for _, rows in pd.concat(run.summary for run in runs).groupby("method"):
        assert kstest(rows["p_value"], "uniform").pvalue > 0.01
        assert rows["p_train"].median() < 0.01


@pytest.mark.slow
def test_cross_validated_p_values_hold_their_level():
    runs = [ck.tl.evaluate_outcome(noise(seed), **KEYS, method=GREEDY, n_jobs=1) for seed in range(100)]
    assert sum(run.summary["p_value"].item() < 0.1 for run in runs) <= 12


@pytest.mark.parametrize("test", [0.5, None])
def test_permutations_tell_signal_from_noise_and_p_values_count_the_pipelines(test):
    table = noise(0)
    table.X[:, 0] = -np.log(table.obs["time"])
    blind = methods.Pipeline(selection=methods.CorrelationFilter(n_features=1), model="cox")
    options = KEYS | {"test": test, "n_folds": 2, "n_permutations": 19, "n_tried": 9}
    real = ck.tl.evaluate_outcome(table, method={"greedy": GREEDY, "blind": blind}, **options).summary
    assert_allclose(real[["p_permutation", "p_permutation_adjusted"]], 0.05)
    assert_allclose(real["p_adjusted"], 9 * real["p_value"])
    assert (real["hazard_ratio"] > 1).all() and (real["n_subjects"] == (40 if test else 80)).all()
    assert ck.tl.evaluate_outcome(noise(0), method=GREEDY, **options).summary["p_permutation"].item() > 0.05


def test_a_pipeline_that_cannot_run_is_noted_and_the_rest_go_on():
    summary = ck.tl.evaluate_outcome(
        noise(0), **KEYS, method=["kmeans", "flowDensity-flowType-RchyOptimyx"]
    ).summary
    assert list(summary["p_value"].isna()) == [False, True] and "phenotypes" in summary["note"].iloc[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_folds": 70}, "from 2 to"),
        ({"n_folds": 2.5}, "from 2 to"),
        ({"horizon": 0}, "needs events before it"),
        ({"test": 1.5}, "training subjects"),
        ({"test": ["nobody"]}, "no subject"),
        ({"test": "time"}, "True or False"),
    ],
)
def test_impossible_splits_are_refused(options, message):
    with pytest.raises(ck.InputError, match=message):
        ck.tl.evaluate_outcome(noise(0), **KEYS, **options)


def counts_table(path, n_described):
    rows = pd.read_csv(path, index_col=0).rename(index=str)
    return anndata.AnnData(rows.iloc[:, n_described:].astype(np.float32), rows.iloc[:, :n_described])


def test_aml_is_told_from_controls(shared):
    table = counts_table(shared / "data/flowcap2_aml_counts/counts.csv", 2)
    summary = ck.tl.evaluate_outcome(table, label_key="condition").summary
    assert summary["n_events"].item() == 43 and summary["auc"].item() >= 0.97


def test_flowcap4s_impossible_times_are_named(shared):
    table = counts_table(shared / "data/flowcap4_survival/cluster_counts.csv", 5)
    with pytest.raises(ck.InputError, match=r"3 have a 'time_days' of zero or less.*'P109', 'P122', 'P141'"):
        ck.tl.fit_outcome(table, "time_days", "event", subject_key="patient")
    model = ck.tl.fit_outcome(
        table, "time_days", "event", subject_key="patient", mask_obs=table.obs["time_days"] > 0
    )
    assert len(model.predict(table)) == 191

"""Clinical covariates: age and sex set the hazard, beside one population, and another only follows age."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cytokit as ck
from cytokit.methods import outcome as methods
from tests.cohorts import KEYS, simulate_cohort
from tests.cohorts import clinical_cohort as cohort

CLINICAL = {"covariates": ["age", "sex"]}


def statsmodels_fit(table, *features):
    from statsmodels.duration.hazard_regression import PHReg

    design = np.column_stack([table.to_df()[list(features)], table.obs["age"], table.obs["sex"] == "M"])
    return PHReg(table.obs["time"].to_numpy(), design, table.obs["event"].to_numpy(), ties="efron").fit()


def test_the_adjusted_screen_equals_statsmodels():
    from scipy.stats import chi2

    table = cohort()
    table.X[:, -1] = 3
    screen, null = ck.tl.screen_features(table, **KEYS, **CLINICAL), statsmodels_fit(table)
    for name in "ageing", "causal", "noise0":
        fit = statsmodels_fit(table, name)
        expected = fit.params[0], fit.bse[0], -np.log10(chi2.sf(2 * (fit.llf - null.llf), 1))
        found = screen.loc[name, ["coefficient", "standard_error", "score"]].astype(float)
        assert_allclose(found, expected, rtol=2e-3, atol=2e-3)
    assert screen.loc["noise9", "p_value"] == 1


def test_cox_regression_is_the_joint_fit():
    table = cohort()[:, :3].copy()
    model = ck.tl.fit_outcome(table, **KEYS, **CLINICAL, model="cox")
    assert model.covariates.index.tolist() == ["age", "sex: M vs F"]
    found = np.r_[model.estimator.coefficients_, model.covariates["effect"]]
    assert_allclose(found, statsmodels_fit(table, *table.var_names).params, atol=2e-3)


@pytest.mark.parametrize("selection", [None, methods.CoxScreen(n_features=1)])
def test_a_population_that_only_follows_age_is_not_named(selection):
    table = cohort()
    assert ck.tl.fit_outcome(table, **KEYS, selection=selection).populations.index[0] == "ageing"
    populations = ck.tl.fit_outcome(table, **KEYS, **CLINICAL, selection=selection).populations
    assert populations.index[0] == "causal" and populations["importance"].iloc[0] > 0.9


@pytest.mark.parametrize("name", ["averaged", "forest", "additive"])
def test_new_subjects_are_ranked_better_also_after_saving(name, tmp_path):
    train, test = cohort(), cohort(seed=1)
    plain, model = (ck.tl.fit_outcome(train, **KEYS, model=name, **more) for more in ({}, CLINICAL))
    model.save(tmp_path / "model.npz")
    scores = ck.io.read_model(tmp_path / "model.npz").predict(test)
    assert_allclose(scores, model.predict(test))
    assert_allclose(scores[:1], model.predict(test[:1]))
    risk = test.obs["risk"]
    assert scores.corr(risk) > max(0.85, plain.predict(test).corr(risk) + 0.03)
    assert (model.covariates["effect"] > 0).all() and plain.covariates.empty
    assert model.evaluate(test).summary["p_added"].item() < 1e-3


def test_held_out_scores_are_those_of_a_fit_to_the_other_subjects():
    table = cohort(80)
    scores = ck.tl.evaluate_outcome(table, **KEYS, **CLINICAL).scores.query("fold == 0")
    held = table.obs_names.isin(scores["subject"])
    model = ck.tl.fit_outcome(table[~held].copy(), **KEYS, **CLINICAL)
    assert_allclose(
        scores.query("method == 'default'")["score"], model.predict(table[held].copy()), atol=1e-5
    )
    age, male = statsmodels_fit(table[~held]).params
    expected = age * table.obs["age"] + male * (table.obs["sex"] == "M")
    assert_allclose(scores.query("method == 'covariates alone'")["score"], expected[held], rtol=5e-3)


@pytest.mark.parametrize("test", [None, 0.5])
def test_cells_get_no_credit_for_the_covariates(test):
    options = {"method": "cox", "test": test, "n_permutations": 19, **KEYS, **CLINICAL}
    idle, useful = (ck.tl.evaluate_outcome(cohort(effect=size), **options).summary for size in (0, 1))
    tests = ["p_added", "p_permutation"]
    assert (idle["p_value"] < 1e-4).all() and (idle.loc["cox", tests] > 0.05).all()
    assert (useful.loc["cox", tests] <= 0.05).all()
    assert useful.loc["cox", "concordance"] > useful.loc["covariates alone", "concordance"] + 0.03


def test_classes_tubes_and_a_covariate_that_separates():
    cells = simulate_cohort(30, 60, 4, paired=True)
    cells.obs["grade"] = pd.qcut(cells.obs["risk"], 3, ["low", "mid", "high"])
    cells.obs["smoker"] = np.where(cells.obs["grade"] == "high", "yes", "no")
    options = {"label_key": "grade", "subject_key": "patient", "covariates": "smoker"}
    assert ck.tl.evaluate_outcome(cells, **options).summary.loc["default: high", "auc"] > 0.95
    effects = ck.tl.fit_outcome(cells, **options).covariates.loc["smoker: yes vs no"]
    assert effects["low"] < 0 < effects["high"] < 50


def test_a_control_group_is_the_reference_and_not_the_predicted_class():
    table = cohort(60)
    table.obs["arm"] = np.where(table.obs["sex"] == "M", "placebo", "drug")
    table.obs["genotype"] = np.where(table.obs["event"], "KO", "WT")
    model = ck.tl.fit_outcome(table, label_key="genotype", covariates="arm")
    assert model.target.positive == "KO" and model.covariates.index.tolist() == ["arm: drug vs placebo"]


def test_numbers_are_labels_or_a_quantity_as_declared():
    def names(covariate):
        return ck.tl.fit_outcome(cohort(60), **KEYS, covariates=covariate).covariates.index.tolist()

    assert names("I(stage)") == ["stage"] and names([]) == []
    assert names("C(stage)") == ["stage: 2 vs 1", "stage: 3 vs 1"]


@pytest.mark.parametrize(
    ("covariate", "first", "message"),
    [
        ("time", None, "is the outcome"),
        ("weight", None, "no column 'weight'"),
        ("stage", None, r"In covariates=, write C\(stage\)"),
        ("sample", None, "59 effects"),
        ("age", np.nan, "missing for 'P0_0'"),
        ("age", "<18", "'<18' in sample 'P0_0'"),
        ("sex", "m", "only in case"),
    ],
)
def test_a_bad_covariate_is_named(covariate, first, message):
    table = cohort(60)
    if first is not None:
        table.obs[covariate] = [first, *table.obs[covariate][1:]]
    with pytest.raises(ck.InputError, match=message):
        ck.tl.fit_outcome(table, **KEYS, covariates=[covariate])


def test_new_subjects_need_the_covariates_of_the_fit():
    model, new = ck.tl.fit_outcome(cohort(60), **KEYS, **CLINICAL), cohort(5, seed=1)
    new.obs["sex"] = "male"
    with pytest.raises(ck.InputError, match="'F', 'M' in the fit, but is 'male'"):
        model.predict(new)
    del new.obs["age"]
    with pytest.raises(ck.InputError, match="no column 'age'"):
        model.predict(new)

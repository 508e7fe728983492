"""Mixed models and models of counts, against R and statsmodels."""

import warnings

import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from cytokit.methods.stats import fit_mixed
from cytokit.methods.stats.random_terms import Covariance, RandomTerms
from tests.repeated import GROUPS, REFERENCE, beside_r, repeated_study
from tests.studies import study_of

COUNT_MODELS = "negativebinomial", "binomialmixed"


def test_results_are_those_of_lmertest_glmer_and_edger():
    table = beside_r()
    assert table["model"].value_counts().to_dict() == {
        "negativebinomial": 40,
        "mixed": 36,
        "binomialmixed": 32,
    }
    np.testing.assert_allclose(table["our_effect"], table["effect"], atol=2e-4)
    np.testing.assert_allclose(table["our_statistic"], table["statistic"], rtol=2e-3)
    np.testing.assert_allclose(np.log(table["our_p_value"]), np.log(table["p_value"]), rtol=2e-3, atol=1e-3)


def test_crossed_variances_are_those_of_statsmodels():
    from statsmodels.regression.mixed_linear_model import MixedLM

    table = pd.read_csv(REFERENCE / "models_input.csv").rename(columns={"value.4": "y"})
    terms = {name: f"0 + C({name})" for name in ("batch", "patient")}
    model = MixedLM.from_formula("y ~ group + visit", table, vc_formula=terms, groups=np.ones(len(table)))
    with warnings.catch_warnings(action="ignore"):
        theirs = model.fit(method="bfgs", gtol=1e-8)
    ours = fit_mixed(table[["y"]].to_numpy(), model.exog, [pd.factorize(table[name])[0] for name in terms])
    np.testing.assert_allclose(ours.coefficients[0], theirs.fe_params, atol=1e-4)
    np.testing.assert_allclose(ours.variances[0], [*theirs.vcomp, theirs.scale], rtol=2e-3)


def test_the_covariance_is_inverted_as_a_dense_matrix_would_be():
    rng, rows = np.random.default_rng(0), np.arange(140)
    blocks = [rows // 8, rng.integers(0, 5, 140), rows // 2, rows % 3]
    weights, variances = rng.uniform(0.5, 2, (1, 140)), np.array([[0.5, 2, 0.1, 0]])
    dense = np.diag(1 / weights[0]) + sum(
        v * np.equal.outer(b, b) for v, b in zip(variances[0], blocks, strict=True)
    )
    covariance = Covariance(RandomTerms(blocks), weights, variances)
    np.testing.assert_allclose(covariance.solve(np.eye(140)[None])[0], np.linalg.inv(dense), atol=1e-12)
    np.testing.assert_allclose(covariance.inverse_diagonal()[0], np.diag(np.linalg.inv(dense)))
    assert covariance.log_det[0] == pytest.approx(np.linalg.slogdet(dense * weights)[1])


def test_a_balanced_study_gives_the_t_test_of_its_patients_means():
    from scipy.stats import ttest_ind

    cells = repeated_study(0, donor_sd=2)
    table = ck.tl.differential_state(cells, "population", design="~ group + (1 | patient)", contrast=GROUPS)
    means = ck.get.pseudobulk(cells, "population")["m0"].to_numpy().reshape(7, 10, 3).mean(axis=2)
    expected = ttest_ind(means[:, 1::2], means[:, ::2], axis=1).pvalue
    np.testing.assert_allclose(table.query("marker == 'm0'")["p_value"], expected, rtol=2e-3)


@pytest.mark.slow
def test_the_level_holds_where_donors_differ_in_some_markers_only():
    options = {"design": "~ group + (1 | patient)", "contrast": GROUPS}
    table = pd.concat(
        ck.tl.differential_state(repeated_study(seed), "population", **options) for seed in range(100, 180)
    )
    assert 0.035 < (table.query("marker in ['m0', 'm1', 'm2', 'm3']")["p_value"] < 0.05).mean() < 0.065


@pytest.mark.parametrize("method", COUNT_MODELS)
@pytest.mark.parametrize("design", ["~ group", "~ pair + group"])
def test_every_count_has_a_p_value_or_a_reason(method, design):
    rng = np.random.default_rng(0)
    counts = rng.poisson([0, 0.1, 2, 4, 10, 1000, 30], (8, 7)) * np.where(
        np.arange(8)[:, None] % 2, 1, [1] * 6 + [0]
    )
    sheet = {"group": ["a", "b"] * 4} | ({"pair": np.arange(8) // 2} if "pair" in design else {})
    table = ck.tl.differential_abundance(
        study_of(counts, sheet), "population", design=design, contrast=GROUPS, method=method
    )
    assert (table["p_value"].between(0, 1) == (table["note"] == "")).all()
    assert table["p_value"][3:6].notna().all()
    last = table.iloc[-1]  # which one group lacks
    assert last["p_value"] < 1e-6 if method == "negativebinomial" else last["note"].startswith("no estimate")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "negativebinomial"}, "takes no random term"),
        ({"method": "binomialmixed", "total_key": "total"}, "not absolute numbers"),
        ({"method": "binomialmixed", "min_effect": 1}, "options of propeller"),
        ({"method": "edger"}, "negativebinomial"),
        ({"correlation": "consensus", "block": ["patient", "visit"]}, "one block"),
        ({"correlation": "none"}, "consensus"),
    ],
)
def test_what_a_model_cannot_do_is_refused(options, message):
    cells = repeated_study(0)
    cells.obs["total"] = 1e6
    with pytest.raises(ck.InputError, match=message):
        ck.tl.differential_abundance(cells, "population", design="~ group", contrast=GROUPS, **options)

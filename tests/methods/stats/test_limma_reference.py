"""Every stored result of limma 3.54.1."""

import json
from pathlib import Path

import numpy as np
import pytest

from cytokit.methods.stats.correlation import duplicate_correlation
from cytokit.methods.stats.linear import fit_linear
from cytokit.methods.stats.moderated import benjamini_hochberg, moderate

FOLDER = Path(__file__).parents[2] / "reference" / "limma"
BLOCKED = ["duplicate_correlation", "duplicate_correlation_unbalanced"]
CASES = [
    *BLOCKED,
    *("features_1", "features_2", "features_3", "infinite_prior_df", "missing_severe", "missing_values"),
    *("missing_values_coefficient", "missing_whole_feature", "observation_weights", "paired"),
    *("rank_deficient", "redundant_contrasts", "sample_weights", "small_10x6", "three_groups_covariates"),
    *("two_groups", "variance_outliers", "zero_variance", "zero_variance_nonzero_mean", "zero_weights"),
]


def numbers(stored):
    stored = np.array(stored, object)
    return np.where(stored == "NA", np.nan, stored).astype(float)


def agree(ours, stored, tolerance=1e-8, floor=1e-13):
    expected = np.broadcast_to(numbers(stored), np.shape(ours))
    np.testing.assert_allclose(ours, expected, rtol=tolerance, atol=floor)


def load(name):
    case = json.loads((FOLDER / f"{name}.json").read_text())
    given = case["input"]
    options = {}
    if "weights" in given:
        options["weights"] = numbers(given["weights"]).T
    if "block" in given:
        options["blocks"] = np.array(given["block"])
    return case, numbers(given["y"]).T, numbers(given["design"]), options


def fits(name):
    case, values, design, options = load(name)
    correlation = case.get("duplicateCorrelation", {}).get("consensus", 0)
    fit = fit_linear(values, design, correlation=correlation, **options)
    return case, fit, fit.contrast(numbers(case["input"]["contrasts"]))


def test_no_stored_case_is_left_out():
    assert {path.stem for path in FOLDER.glob("*.json")} == set(CASES)


@pytest.mark.parametrize("name", CASES)
def test_linear_fit_and_contrasts(name):
    case, *both = fits(name)
    for fit, stored in zip(both, (case["lmFit"], case["contrasts_fit"]), strict=True):
        agree(fit.coefficients, stored["coefficients"])
        agree(fit.unscaled_errors, stored["stdev_unscaled"])
        agree(np.sqrt(fit.variances), stored["sigma"])
        agree(fit.df, stored["df_residual"])
        agree(fit.means, stored["Amean"])
        estimated = np.diag(fit.covariance) > 0
        agree(fit.covariance[np.ix_(estimated, estimated)], stored["cov_coefficients"])


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("form", ["plain", "trend", "robust", "trend_robust"])
def test_moderated_tests(name, form):
    case, _, fit = fits(name)
    moderated = moderate(fit, trend="trend" in form, robust="robust" in form)
    if "error" in case["eBayes"][form]:  # R gives up here; we test whatever has data
        assert np.isfinite(moderated.t_test()[1][np.isfinite(fit.coefficients)]).all()
        return
    for min_effect, stored in (0, case["eBayes"][form]), (0.25, case["treat_lfc_0.25"].get(form)):
        if stored is None or "error" in stored:
            continue
        agree(moderated.prior.df, stored["df_prior"])
        agree(moderated.prior.variances, stored["s2_prior"], floor=0)
        agree(moderated.variances, stored["s2_post"], floor=0)
        agree(moderated.df, stored["df_total"])
        t, p = moderated.t_test(min_effect)
        agree(t, stored["t"], floor=1e-8)
        agree(p, stored["p_value"], floor=0)
        agree(np.apply_along_axis(benjamini_hochberg, 0, p), stored["adj_p_value"], floor=0)
    stored = case["eBayes"][form]
    for ours, key in zip(moderated.interval(), ("ci_low", "ci_high"), strict=True):
        agree(ours, stored[key])
    if name != "rank_deficient":  # R gives no F there
        for ours, key in zip(moderated.f_test(), ("F", "F_p_value"), strict=True):
            agree(ours, stored[key])


@pytest.mark.parametrize("name", BLOCKED)
def test_duplicate_correlation(name):
    case, values, design, options = load(name)
    consensus, own = duplicate_correlation(values, design, **options)
    agree(consensus, case["duplicateCorrelation"]["consensus"], 1e-6)
    agree(np.arctanh(own), case["duplicateCorrelation"]["atanh_correlations"], 1e-6)

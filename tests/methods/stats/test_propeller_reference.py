"""Every stored result of speckle 1.7.0."""

import json
from pathlib import Path

import numpy as np
import pytest

import cytokit as ck
from cytokit.methods.stats import benjamini_hochberg, fit_linear, moderate
from cytokit.methods.stats.propeller import TRANSFORMS
from tests.studies import study_of

FOLDER = Path(__file__).parents[2] / "reference" / "propeller"
SIMULATED = ["anova", "anova_batch", "ttest_batch", "two_cell_types", "two_cell_types_anova", "zero_counts"]
SPECKLES_OWN = ["pbmc_anova", "pbmc_ttest", "pbmc_ttest_covariate", "speckle_example"]
FORMS = ["robust", "plain", "trend_robust"]


def load(name, folder=FOLDER):
    case = json.loads((folder / f"{name}.json").read_text())
    return case, case["input"], np.array(case["input"]["counts"]).T


@pytest.mark.parametrize("name", SIMULATED + SPECKLES_OWN)
@pytest.mark.parametrize("transform", ["logit", "asin"])
def test_public_function_equals_speckle(request, name, transform):
    folder = FOLDER if name in SIMULATED else request.getfixturevalue("shared") / "reference" / "propeller"
    case, given, counts = load(name, folder)
    sheet = {key: given[key] for key in ("group", "batch") if key in given}
    levels = given["group_levels"]
    for form in FORMS:
        stored = case["results"][transform][form]
        table = ck.tl.differential_abundance(
            study_of(counts, sheet),
            "population",
            design="~ " + " + ".join(sheet),
            contrast=("group", *levels) if len(levels) == 2 else ("group", "any"),
            transform=transform,
            robust="robust" in form,
            trend="trend" in form,
            min_samples=0,
        )
        statistic = stored.get("Tstatistic", stored.get("Fstatistic"))
        np.testing.assert_allclose(table["statistic"], statistic, rtol=1e-8, atol=1e-12)
        np.testing.assert_allclose(table["p_value"], stored["P.Value"], rtol=1e-8)
        np.testing.assert_allclose(table["fdr"], stored["FDR"], rtol=1e-8)
        means = [values for key, values in stored.items() if key.startswith("PropMean")]
        np.testing.assert_allclose(table[[f"mean_{level}" for level in levels]].T, means, atol=1e-12)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("transform", ["logit", "asin"])
def test_model_equals_speckle_with_an_empty_population(transform, form):
    """The public function leaves such a population out, so this case goes through the model's own steps."""
    case, given, counts = load("zero_counts_empty_type")
    values = TRANSFORMS[transform](counts, counts.sum(axis=1))
    np.testing.assert_allclose(values.T, case["transformed"][transform], rtol=1e-8)
    groups = np.equal.outer(given["group"], given["group_levels"]).astype(float)
    fit = fit_linear(values, groups).contrast(np.array([[1], [-1]]))
    p_values = moderate(fit, robust="robust" in form, trend="trend" in form).t_test()[1][:, 0]
    np.testing.assert_allclose(p_values, case["results"][transform][form]["P.Value"], rtol=1e-8)
    np.testing.assert_allclose(
        benjamini_hochberg(p_values), case["results"][transform][form]["FDR"], rtol=1e-8
    )


def test_no_stored_case_is_left_out():
    stored = {path.stem for path in FOLDER.glob("*.json")}
    assert stored == {*SIMULATED, "zero_counts_empty_type"}

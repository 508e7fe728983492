import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cytokit as ck
from cytokit.methods.stats import Limma, check_design
from cytokit.methods.stats.formula import parse_formula

STIM = ("condition", "stim", "ref")


@pytest.fixture
def sheet():
    return make_sheet()


def make_sheet():
    patient = np.repeat(np.arange(8), 3)
    columns = {
        "patient": 101 + patient,
        "condition": ["ref", "stim", "wash"] * 8,
        "genotype": np.where(patient < 3, "KO", "WT"),
        "batch": np.array(list("AB"))[patient % 2],
        "age": 30 + patient**2,
        "dose": np.random.default_rng(0).uniform(1, 9, 24),
    }
    return pd.DataFrame(columns, index=[f"s{at}" for at in range(24)])


def one_test(sheet, design, contrast, present=None):
    """A single feature is not moderated, so its tests are those of ordinary least squares."""
    values = np.random.default_rng(1).normal(size=(len(sheet), 1))
    present = np.ones(len(sheet)) if present is None else present
    tests = Limma().test(values, check_design(sheet, design, contrast), present)
    return tests, sheet.assign(y=values)[present > 0]


def least_squares(data, formula, hypothesis):
    from formulaic import model_matrix
    from statsmodels.regression.linear_model import OLS

    matrix = model_matrix(formula, data)
    rows = pd.DataFrame(hypothesis, columns=matrix.columns).astype(float).fillna(0).to_numpy()
    fit = OLS(data["y"].to_numpy(), matrix.to_numpy(float)).fit()
    return rows @ fit.params, float(fit.f_test(rows).pvalue)


S, W, SXG, WXG = (
    "condition[T.stim]",
    "condition[T.wash]",
    *(f"condition[T.{c}]:genotype[T.WT]" for c in ("stim", "wash")),
)


@pytest.mark.parametrize(
    ("design", "contrast", "formula", "hypothesis"),
    [
        ("~ patient + condition", STIM, "C(patient) + condition", [{S: 1}]),
        ("0 + condition + age", ("condition", "stim", "wash"), "condition + age", [{S: 1, W: -1}]),
        ("~ batch + condition", "condition", "batch + condition", [{S: 1}, {W: 1}]),
        ("~ condition + age", ("age", "slope"), "condition + age", [{"age": 1}]),
        ("~ log(dose) + batch", "dose", "log(dose) + batch", [{"log(dose)": 1}]),
        ("~ poly(dose, 2)", "dose", "dose + I(dose**2)", [{"dose": 1}, {"I(dose ** 2)": 1}]),
        ("~ condition * genotype", STIM, "condition * genotype", [{S: 1, SXG: 0.5}]),
        ("~ condition * genotype", (*STIM, "genotype", "WT"), "condition * genotype", [{S: 1, SXG: 1}]),
        ("~ genotype * condition", (STIM, ("genotype", "WT", "KO")), "condition * genotype", [{SXG: 1}]),
        ("~ condition:genotype", "genotype:condition", "condition * genotype", [{SXG: 1}, {WXG: 1}]),
        ("~ condition * age", STIM, "condition * age", [{S: 1, f"{S}:age": 47.5}]),
        ("~ condition * age", (*STIM, "age"), "condition * age", [{f"{S}:age": 1}]),
        (
            "~ patient + condition * genotype",
            (*STIM, "genotype", "WT", "KO"),
            "C(patient) + condition + I((condition == 'stim') * (genotype == 'WT') * 1)"
            " + I((condition == 'wash') * (genotype == 'WT') * 1)",
            [{"I((condition == 'stim') * (genotype == 'WT') * 1)": 1}],
        ),
    ],
)
def test_contrasts_mean_what_they_say(sheet, design, contrast, formula, hypothesis):
    tests, data = one_test(sheet, design, contrast)
    effects, p_value = least_squares(data, formula, hypothesis)
    effect, *_, found = tests.statistics[0, 0]
    assert found == pytest.approx(p_value, rel=1e-8)
    assert effect == pytest.approx(effects[0] if len(effects) == 1 else np.nan, nan_ok=True)


@given(st.sets(st.integers(0, 23), max_size=5))
def test_leaving_out_samples_is_exact(gone):
    present = (~np.isin(np.arange(24), list(gone))).astype(float)
    tests, data = one_test(
        make_sheet(), "~ patient + dose + condition", ("condition", "stim", "wash"), present
    )
    expected = least_squares(data, "C(patient) + dose + condition", [{S: 1, W: -1}])[1]
    assert tests.statistics[0, 0, -1] == pytest.approx(expected, rel=1e-8)


def test_pairs_are_the_single_contrasts(sheet):
    design = check_design(sheet, "~ patient + condition", ("condition", "pairs"))
    assert [test.name for test in design.comparisons] == ["ref vs stim", "ref vs wash", "stim vs wash"]
    together = one_test(sheet, "~ patient + condition", ("condition", "pairs"))[0]
    alone = one_test(sheet, "~ patient + condition", ("condition", "stim", "wash"))[0]
    np.testing.assert_allclose(together.statistics[2], alone.statistics[0])


@pytest.mark.parametrize(
    "name", ["patient", "Patient ID", "donor_id", "patientID", "subjectid", "mouse-no", "id"]
)
@pytest.mark.parametrize("kind", [int, float, str, "category", "Int64"])
def test_numbered_patients_are_labels(sheet, name, kind):
    sheet[name] = sheet.pop("patient").astype(kind)
    design = check_design(sheet, f"~ {name} + condition", STIM)
    assert (design.slopes, design.columns, design.pairing) == ([], [name, "condition"], name)


def test_repeated_whole_numbers_under_another_name_must_be_declared(sheet):
    sheet["proband"] = sheet["patient"]
    with pytest.raises(ck.InputError, match=r"C\(proband\).*I\(proband\)"):
        check_design(sheet, "~ proband + condition", STIM)
    assert check_design(sheet, "~ C(proband) + condition", STIM).slopes == []
    assert check_design(sheet, "~ factor(proband) + condition", STIM).slopes == []
    assert check_design(sheet, "~ I(proband) + condition", STIM).slopes == ["I(proband)"]


@pytest.mark.parametrize("kind", [int, str])
def test_ages_are_a_quantity_even_as_text(sheet, kind):
    sheet["patient_age"] = sheet["age"].astype(kind)
    assert check_design(sheet, "~ patient_age + condition", STIM).slopes == ["patient_age"]


def test_categorical_numbers_are_labels_and_a_measurement_with_a_flaw_is_not(sheet):
    assert check_design(sheet.astype({"age": "category"}), "~ age + condition", STIM).slopes == []
    sheet["crp"] = ["<0.5", *sheet["dose"].round(1).astype(str)[1:]]
    with pytest.raises(ck.InputError, match=r"'<0\.5' in sample 's0'"):
        check_design(sheet, "~ crp + condition", STIM)


@pytest.mark.parametrize(
    ("levels", "words", "name"),
    [
        ([0, 7, 28], ("28", "0"), "28 vs 0"),
        ([0.0, 0.5, 1.0], ("1", "0.50"), "1 vs 0.5"),
        (["01", "02", "03"], (1, 2.0), "01 vs 02"),
        ([True, False, False], ("true", "FALSE"), "True vs False"),
        (["any", "pairs", "batch"], ("batch", "any"), "batch vs any"),
    ],
)
def test_levels_are_found_from_text_or_numbers(sheet, levels, words, name):
    design = check_design(sheet.assign(day=levels * 8), "~ batch + day", ("day", *words))
    assert (design.comparisons[0].name, design.tested) == (name, ["day"])


def changed(column, value, rows=("s1",)):
    return lambda sheet: sheet.assign(
        **{column: sheet[column].astype(object).mask(sheet.index.isin(rows), value)}
    )


@pytest.mark.parametrize(
    ("design", "contrast", "change", "message"),
    [
        ("~ condtion", STIM, None, "'condtion'. Did you mean 'condition'"),
        ("~ log(doze) + condition", STIM, None, "'doze'. Did you mean 'dose'"),
        ("~ condition", ("condition", "Stim", "ref"), None, "'condition' level 'Stim'. Did you mean 'stim'"),
        ("~ condition", ("condition", "stim", "reff"), None, "'condition' level 'reff'. Did you mean 'ref'"),
        ("~ condition", ("stim", "ref"), None, "'stim' is a level of 'condition'"),
        ("~ condition", ("condition", "stim"), None, "compares nothing"),
        ("~ condition", ("condition", "stim", "stim"), None, "with itself"),
        ("~ condition", (*STIM, "wash"), None, "'any'.*'pairs'"),
        ("~ batch", STIM, None, "'condition', which is no term"),
        ("~ condition + genotype", "condition:genotype", None, r"condition \* genotype"),
        ("~ condition +", STIM, None, "Cannot read the design"),
        ("y ~ condition", STIM, None, "nothing before"),
        (
            "~ patient + genotype",
            "genotype",
            None,
            "with 'patient'. 'KO' occurs only with patient '101', '102'",
        ),
        ("~ patient + age", "age", None, "confounded with 'patient'.*block"),
        ("~ patient * condition", STIM, None, "no replicates are left.*'patient' has 8 levels"),
        ("~ age + I(age**2)", "age", None, "poly"),
        ("~ C(age)", ("age", "slope"), None, "takes 'age' for a quantity"),
        ("~ log(age - 30) + condition", STIM, None, "not a finite number for sample 's0', 's1', 's2'"),
        ("~ patient + condition + (1 | patient)", STIM, None, "both a term"),
        ("~ condition + (1 | dose)", STIM, None, "'dose' has 24 levels for 24 samples"),
        ("~ condition + (condition | patient)", STIM, None, "random term is an intercept"),
        ("~ condition", STIM, changed("condition", None), "'condition' is empty for sample 's1'"),
        ("~ condition", STIM, changed("condition", " "), "'condition' is empty for sample 's1'"),
        ("~ condition", STIM, changed("condition", "Stim "), "'Stim ', 'stim'"),
        ("~ condition + age", STIM, changed("age", "31y"), "'age'.*'31y' in sample 's1'"),
        (
            "~ condition",
            ("condition", "x", "ref"),
            changed("condition", "x"),
            r"'condition' 'x' has no replicates.*'s1'",
        ),
        (
            "~ batch + (1 | patient)",
            ("batch", "C", "A"),
            changed("batch", "C", ["s0", "s1"]),
            "only one 'patient'",
        ),
        (
            "~ condition * batch",
            STIM,
            changed("batch", "C"),
            "needs samples with 'condition' 'ref' and 'batch' 'C'",
        ),
        ("~ condition", STIM, lambda sheet: sheet[:1], "only one"),
    ],
)
def test_mistakes_are_named(sheet, design, contrast, change, message):
    with pytest.raises(ck.InputError, match=message):
        check_design(change(sheet) if change else sheet, design, contrast)


def test_what_a_batch_term_would_do(sheet):
    paired = check_design(sheet, "~ patient + condition", STIM)
    assert paired.adding("batch") == "redundant"
    assert check_design(sheet, "~ condition", STIM).adding("batch") == "fine"
    assert check_design(sheet, "~ condition + (1 | batch)", STIM).adding("batch") == "redundant"
    by_day = sheet.assign(batch=(sheet["condition"] == "stim") * 1)
    assert check_design(by_day, "~ patient + condition", STIM).adding("batch") == "confounded"
    tiny = pd.DataFrame({"condition": ["ref", "stim"] * 2, "batch": [1, 1, 2, 3]})
    assert check_design(tiny, "~ condition", STIM).adding("batch") == "saturating"


def test_a_thousand_patients_add_no_columns():
    sheet = pd.DataFrame({"patient": np.repeat(np.arange(1000), 2), "condition": ["ref", "stim"] * 1000})
    model = check_design(sheet, "~ patient + condition", STIM).model(np.ones(2000, bool))
    assert (model.matrix.shape, model.residual_df) == ((2000, 1), 999)
    with pytest.raises(ck.InputError, match="over 1,000 coefficients"):
        check_design(sheet, "~ patient * condition", STIM)


@pytest.mark.parametrize("text", ["~ b", " ~b+a_1 ", "~ b + a_1 + b", "~ b + (1 | a_1)"])
def test_a_plain_sum_is_read_as_formulaic_reads_it(text):
    assert parse_formula(text, ["a_1", "b"]) == parse_formula(text.replace("~", "~ 1 + "), ["a_1", "b"])

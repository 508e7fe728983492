"""A design may come from a file, so it is arithmetic and nothing else."""

import formulaic
import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from cytokit.methods.stats import check_design
from cytokit.methods.stats.expressions import compute

SHEET = pd.DataFrame(
    {"dose": np.geomspace(0.5, 40, 12), "body weight": np.linspace(18, 25.5, 12), "group": ["a", "b"] * 6}
)


@pytest.mark.parametrize(
    "text",
    [
        *("log(dose + 1)", "np.log10(dose)", "I(dose ** 2)", "I(-dose / `body weight`)", "scale(dose)"),
        *(
            "center(dose)",
            "poly(dose, 3)",
            "poly(dose, degree=2, raw=True)",
            "bs(dose, df=4)",
            "cr(dose, df=3)",
        ),
        *("bs(dose, knots=[5])", "np.maximum(dose, 2)", "standardize(dose)"),
    ],
)
def test_arithmetic_is_that_of_formulaic(text):
    expected = formulaic.model_matrix(f"0 + {text}", SHEET).to_numpy()
    np.testing.assert_allclose(compute(text, {name: SHEET[name].to_numpy() for name in SHEET}), expected)


def test_a_threshold_and_a_power_are_read_as_in_r():
    dose = SHEET["dose"].to_numpy()
    np.testing.assert_allclose(compute("I((dose > 5) + dose^2)", {"dose": dose})[:, 0], (dose > 5) + dose**2)
    assert check_design(SHEET, "~ group + I(dose^10)", "group").slopes


@pytest.mark.parametrize(
    "term",
    [
        "I(dose + len(open(FILE, 'w').name))",
        "{dose + (open(FILE, 'w') is None)}",
        "np.save(FILE, dose)",
        "I(dose.to_csv(FILE))",
        "I([open(FILE, 'w') for x in dose])",
        "log(dose, dose)",
        "I(dose * 9**9**9**9)",
        "poly(dose, 1000000)",
        "(dose + group)**99999",
    ],
)
def test_anything_else_is_refused_and_not_run(term, tmp_path):
    with pytest.raises(ck.InputError):
        check_design(
            SHEET, "~ group + " + term.replace("FILE", repr((tmp_path / "made").as_posix())), "group"
        )
    assert not list(tmp_path.iterdir())

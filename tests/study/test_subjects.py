"""Samples that share a subject are never taken for independent without a word."""

import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from tests.repeated import GROUPS, repeated_study


def states(cells, design="~ group", contrast=GROUPS, **options):
    return ck.tl.differential_state(
        cells, "population", design=design, contrast=contrast, markers=["m0", "m5"], **options
    )


def with_column(name, values, cells=None):
    cells = repeated_study(0) if cells is None else cells
    cells.obs[name] = np.asarray(values)[cells.obs["sample"].cat.codes]
    return cells


@pytest.mark.parametrize("column", ["patient_code", "ID", "USUBJID", "Proband", "who is it"])
@pytest.mark.parametrize("numbered", [False, True])
def test_a_subject_that_repeats_in_a_group_is_added_whatever_its_name(column, numbered):
    cells = repeated_study(0, column=column)
    if numbered:
        cells.obs[column] = cells.obs[column].str[1:].astype(int)
    table = states(cells)
    np.testing.assert_allclose(table["p_value"], states(repeated_study(0), block="patient")["p_value"])
    assert table["note"].str.contains(f"(1 | {column}) was added", regex=False).all()
    assert table.attrs["design"] == f"~ group + (1 | {column})" and column in table.attrs["cautions"][0]


@pytest.mark.parametrize("column", ["patient", "xq"])
def test_what_is_not_added_is_said(column):
    cells = repeated_study(0, column=column)
    for table in states(cells, block=False), states(cells, "~ visit", ("visit", "v1", "v0")):
        assert table["note"].str.contains("tested as independent").all() and "|" not in table.attrs["design"]


def test_one_subject_a_group_is_said():
    table = states(repeated_study(0, n_patients=2, n_visits=4))
    assert table["note"].str.contains("'patient'.*tested as independent").all()


def test_a_doubtful_column_is_said_but_not_added():
    few, uneven = repeated_study(0, 4, 6, column="xq"), repeated_study(0, 6, 4, column="xq")
    with_column("group", np.resize(["a", "a", "b", "b", "b"], 24), uneven)
    for cells in few, uneven:
        assert states(cells)["note"].str.contains("'xq'.*tested as independent").all()


def test_replicates_of_paired_samples_share_their_subjects_response():
    cells = with_column("group", np.resize(["a", "a", "b", "b"], 24), repeated_study(0, 6, 4))
    assert states(cells).attrs["design"] == "~ group + (1 | patient) + (1 | patient:group)"


def test_a_slope_between_subjects_and_gaps_in_the_column_are_allowed_for():
    cells = with_column("age", np.linspace(20.5, 70, 10).repeat(3), repeated_study(0, column="xq"))
    assert states(cells, "~ age", ("age", "slope")).attrs["design"] == "~ age + (1 | xq)"
    cells.obs.loc[cells.obs["sample"] == "s0", "xq"] = None
    assert states(cells).attrs["design"] == "~ group + (1 | xq)"


def test_a_subject_is_added_beside_another_random_term():
    table = states(repeated_study(0, batch_sd=0.1), "~ group + (1 | run)")
    assert table.attrs["design"] == "~ group + (1 | run) + (1 | patient)"


def test_other_columns_are_not_taken_for_subjects():
    rng, cells = np.random.default_rng(0), repeated_study(0, n_patients=30, n_visits=1)
    sheet = {
        "sex": rng.choice(["f", "m"], 30),
        "age": rng.integers(30, 40, 30),
        "score": rng.integers(0, 7, 30),
        "site": rng.choice(list("wxyz"), 30),
        "replicate": np.arange(30) // 2,
        "ID": np.arange(30),
    }
    for name, values in sheet.items():
        with_column(name, values, cells)
    assert (states(cells)["note"] == "").all()


@pytest.mark.parametrize("design", ["~ visit + patient", "~ visit + (1 | patient)"])
def test_a_subject_in_the_design_needs_no_word_under_its_other_names(design):
    cells = with_column("ID", pd.RangeIndex(10).repeat(3))
    assert states(cells, design, ("visit", "v1", "v0")).attrs["cautions"] == []

import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from cytokit.methods.annotate import Mondrian
from tests.labelled import TABLE, agreement
from tests.planted import planted_cells


@pytest.fixture
def cells():
    return planted_cells()


@pytest.mark.parametrize("method", ["signs", "acdc", Mondrian(n_steps=200)])
def test_planted_populations_are_found_whatever_the_order_of_columns(cells, method):
    ck.tl.annotate(cells, TABLE.iloc[:, ::-1], method=method)
    assert agreement(cells, "cell_type") > 0.98
    assert list(cells.obs["cell_type"].cat.categories) == list(TABLE.index)


@pytest.mark.parametrize("method", ["signs", "acdc"])
def test_a_population_without_a_row_is_unknown(cells, method):
    ck.tl.annotate(cells, TABLE.drop("CD8 T"), method=method)
    left_out = cells.obs["truth"] == "CD8 T"
    assert cells.obs["cell_type"][left_out].isna().mean() > 0.95
    assert agreement(cells[~left_out], "cell_type") > 0.98


def test_a_dim_second_mode_against_a_sign_is_unknown_but_a_dim_population_is_not():
    cells = planted_cells(1500)
    cd4 = (cells.obs["truth"] == "CD4 T").to_numpy()
    third, shares = cd4 & (np.arange(cells.n_obs) % 3 == 0), []
    for shifted in third, cd4:
        changed = cells.copy()
        changed.X[shifted, 2] += 3
        ck.tl.annotate(changed, TABLE)
        shares.append(changed.obs["cell_type"][shifted].isna().mean())
        assert agreement(changed[~shifted], "cell_type") > 0.99
    # The cut is learnt, and runs through the second mode: the cells that fit the sign keep their label.
    assert shares[0] > 0.7 and shares[1] < 0.05


@pytest.mark.parametrize(
    ("method", "option"),
    [(ck.methods.annotate.Mondrian, "n_chains"), (ck.methods.autogate.GateForest, "n_trees")],
)
def test_a_count_below_one_is_named(method, option):
    with pytest.raises(ck.InputError, match=option):
        method(**{option: 0})


@pytest.mark.parametrize("n_present", [0, 12])
def test_a_marker_that_few_cells_or_none_have_is_not_split_within_its_noise(n_present):
    cells = planted_cells(1500)
    cells.X[:n_present] = np.random.default_rng(0).normal([0.3] * 5 + [4], 0.3, (n_present, 6))
    table = pd.concat([TABLE.assign(CD56=-1), pd.DataFrame({"CD3": -1, "CD56": 1}, ["NK"])])
    ck.tl.annotate(cells, table)
    assert (cells.obs["cell_type"][:n_present] == "NK").all()
    assert agreement(cells[n_present:], "cell_type") > 0.99


def test_a_table_with_markers_in_rows_gives_the_same(cells):
    expected = ck.tl.annotate(cells, TABLE, copy=True).obs["cell_type"]
    assert ck.tl.annotate(cells, TABLE.T, copy=True).obs["cell_type"].equals(expected)


def test_a_population_whose_marker_is_missing_is_left_out_with_a_warning(cells, caplog):
    ck.tl.annotate(cells, TABLE.rename(columns={"CD19": "CD20"}))
    assert "'CD20'" in caplog.text and "is there: 'B'" in caplog.text
    assert cells.obs["cell_type"][cells.obs["truth"] == "B"].isna().mean() > 0.95


def test_unusable_input_is_refused(cells):
    with pytest.raises(ck.InputError, match="'CD4 T', 'CD8 T' have the same signs without 'CD4', 'CD8'"):
        ck.tl.annotate(cells, TABLE, markers=["CD3", "CD19", "CD14/VIVID"])
    with pytest.raises(ck.InputError, match="None of the table's markers"):
        ck.tl.annotate(cells, TABLE.set_axis(list("vwxyz"), axis=1))
    cells.X = 150 * np.sinh(cells.X)
    with pytest.raises(ck.InputError, match="untransformed"):
        ck.tl.annotate(cells, TABLE)


@pytest.mark.parametrize(
    ("name", "method", "least"),
    [
        ("levine32", "signs", 0.97),
        ("bendall_marrow", "signs", 0.91),
        # The papers report 0.983 and 0.923.
        pytest.param("levine32", "acdc", 0.97, marks=pytest.mark.slow),
        pytest.param("bendall_marrow", Mondrian(n_steps=1000), 0.89, marks=pytest.mark.slow),
    ],
)
def test_real_marrow_is_named_as_it_was_gated(shared, name, method, least):
    cells, table = ck.datasets.load(name), ck.datasets.fetch(name) / "marker_table.csv"
    if "raw" in cells.layers:
        ck.pp.arcsinh(cells)
    listed = cells.obs["label"].isin(ck.io.read_marker_table(table).index)
    ck.tl.annotate(cells, table, method=method, mask_obs=listed)
    assert agreement(cells[listed], "cell_type", "label") > least

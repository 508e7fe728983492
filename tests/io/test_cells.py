import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from tests.fcs_files import events, write_flow


@pytest.fixture
def table():
    table = pd.DataFrame(events(60, width=3).astype(float).round(2), columns=["CD3", "CD14/VIVID", "FSC-A"])
    return table.assign(
        sample=["007", "010"] * 30, label=[1, 2, 3] * 20, age=[30, 41] * 30, note=["x", None] * 30
    )


SAVERS = {
    "plain.csv": lambda table, path: table.to_csv(path, index=False),
    "index.csv.gz": lambda table, path: table.to_csv(path),
    "german.csv": lambda table, path: table.to_csv(
        path, index=False, sep=";", decimal=",", encoding="cp1252"
    ),
    "r.txt": lambda table, path: table.to_csv(path, sep="\t", index_label=False, na_rep="NA"),
    "titled.csv": lambda table, path: path.write_text(f"Export\n\n{table.to_csv(index=False)},,,,,,\n"),
    "book.xlsx": lambda table, path: table.to_excel(path, index=False),
    "cells.parquet": lambda table, path: table.to_parquet(path),
}


@pytest.mark.parametrize("name", SAVERS)
def test_tables_of_cells(table, tmp_path, name):
    SAVERS[name](table, tmp_path / name)
    cells = ck.io.read_study(tmp_path / name)
    np.testing.assert_array_equal(cells.X, table.iloc[:, :3].to_numpy(np.float32))
    assert cells.var["role"].to_dict() == {"CD3": "marker", "CD14/VIVID": "marker", "FSC-A": "scatter"}
    assert cells.obs.iloc[0].tolist() == ["007", "1", 30, "x"] and pd.isna(cells.obs["note"].iloc[1])
    assert len(set(cells.obs_names)) == 60
    cells.write_h5ad(tmp_path / "cells.h5ad")


def test_named_markers_and_excluded_samples(table):
    cells = ck.io.read_cells(table, markers=["age", "CD3"])
    assert list(cells.var_names) == ["age", "CD3"] and "CD14_VIVID" in cells.obs
    assert set(ck.io.read_study(table, exclude=["007"]).obs["sample"]) == {"010"}


def test_text_among_measurements_is_named(table, tmp_path):
    table.astype({"CD3": object}).replace(table["CD3"][4], "#DIV/0!").to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(ck.InputError, match=r"#DIV/0!.*'CD3'"):
        ck.io.read_cells(tmp_path / "t.csv")


def test_a_sheet_of_flowjo_exports(table, tmp_path):
    export = (
        table.iloc[:, :2].set_axis(["Comp-FITC-A :: CD3", "Comp-PE-A :: CD4"], axis=1).assign(gate="live")
    )
    export[:40].to_csv(tmp_path / "a.csv", index=False)
    export[40:].iloc[:, ::-1].to_csv(tmp_path / "b.csv", index=False)
    cells = ck.io.read_study(pd.DataFrame({"file": ["a.csv", "b.csv"], "dose": [1, 2]}), folder=tmp_path)
    ck.pp.compensate(cells)
    np.testing.assert_array_equal(cells.X, table.iloc[:, :2].to_numpy(np.float32))
    assert list(cells.var_names) == ["CD3", "CD4"] and cells.obs.iloc[-1].tolist() == ["b", 2, "live"]


def test_populations_of_several_samples(tmp_path):
    for sample in "d1", "d2":
        for label in "CD4 T", "CD8 T":
            write_flow(tmp_path / "nested" / sample / f"export_{sample}_{label}_live.fcs")
            write_flow(tmp_path / "flat" / f"export_{sample}_{label}_live.fcs")
    nested = ck.io.read_populations(tmp_path / "nested")
    flat = ck.io.read_populations(tmp_path / "flat", pattern="export_{sample}_{label}_*")
    pd.testing.assert_frame_equal(nested.obs, flat.obs)
    assert nested.obs.iloc[-1].tolist() == ["d2", "CD8 T"] and nested.obs_names[-1] == "d2_99"


def test_a_row_of_totals_is_no_cell(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(3, size=(40, 2)).round(3), columns=["CD3", "CD4"])
    table.insert(0, "sample", ["a", "b"] * 20)
    table.to_csv(tmp_path / "plain.csv", index=False)
    table.loc[40] = ["Total", *table[["CD3", "CD4"]].sum().round(2)]
    table.to_csv(tmp_path / "summed.csv", index=False)
    plain, summed = (ck.io.read_cells(tmp_path / name) for name in ("plain.csv", "summed.csv"))
    np.testing.assert_array_equal(summed.X, plain.X)
    pd.testing.assert_frame_equal(summed.obs, plain.obs)
    assert ck.io.read_cells(pd.DataFrame({"CD3": np.zeros(20)})).n_obs == 20

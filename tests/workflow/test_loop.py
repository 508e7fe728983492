"""Look, rename, drop the junk, go into one population, test again."""

import shutil

import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from cytokit.methods.gates import GateTree, Range
from cytokit.workflow._cli import main
from tests.simulated import draw, write_file, write_study


def sizes(run, key="cluster"):
    return run.counts[run.counts["labels"] == key].groupby("population")["count"].sum()


def by_number(run):
    return run.supercells.obs.groupby("cluster_number", observed=True)["supercell_size"].sum()


def test_names_rename_merge_and_drop_by_number_or_by_name(run):
    first = run()
    before, third = by_number(first), first.names.set_index("cluster")["name"]["3"]
    named = run(names={0: "T", "1": "T", 2: "Drop", third: "=B"})
    after = sizes(named)
    assert (after["T"], after["=B"]) == (before["0"] + before["1"], before["3"])
    assert after.sum() == before.sum() - before["2"] == named.cells().n_obs
    assert sizes(named, "cell_type")["T"] >= after["T"]
    assert named.abundance.query("labels == 'cluster'")["mean_healthy"].sum() == pytest.approx(1)
    again = run(names=named.report.with_name("names.csv"))
    pd.testing.assert_frame_equal(again.counts, named.counts, check_like=True)
    pd.testing.assert_frame_equal(run().counts, first.counts)


def test_the_table_can_be_edited_where_it_lies(run):
    path = run().report.with_name("names.csv")
    table = pd.read_csv(path)
    table.loc[0, "name"] = "γδ T"
    table.assign(comment="mine").to_csv(path, index=False, sep=";")
    assert "γδ T" in sizes(run(names=path)) and "mine" in path.read_text(encoding="utf-8-sig")


def test_names_for_other_clusters_are_refused(run, tmp_path):
    first = run()
    table = shutil.copy(first.report.with_name("names.csv"), tmp_path)
    for options in {"names": table, "out": tmp_path / "other"}, {"names": {0: "T"}}:
        with pytest.raises(ck.InputError, match="other clusters"):
            run(rng=1, **options)
    with pytest.raises(ck.InputError, match="no cluster or cell type '99'"):
        run(names={99: "T"})
    pd.testing.assert_frame_equal(ck.workflow.open_run(tmp_path / "out").counts, first.counts)
    supercells = first.supercells
    ck.tl.cluster(supercells, method="kmeans", n_clusters=8, rng=5)
    with pytest.raises(ck.InputError, match="other clusters"):
        ck.tl.name_clusters(supercells, table)


def test_a_runs_clusters_keep_their_numbers(run):
    result = run()
    ck.tl.name_clusters(result.supercells, {0: "T"})
    obs = result.supercells.obs
    assert obs["supercell_size"][obs["cell_type"] == "T"].sum() == by_number(result)["0"]


def test_a_parent_is_clustered_anew_and_is_the_denominator(run):
    before = by_number(run())
    inside = run(names={0: "mine", 1: "mine"}, parent="mine", n_clusters=8)
    assert sizes(inside).sum() == before["0"] + before["1"] == inside.cells().n_obs
    assert len(sizes(inside)) == 8
    table = inside.names.assign(name=list("aaaabbbb"))
    assert set(sizes(run(parent=[0, 1], names=table)).index) == {"a", "b"}
    with pytest.raises(ck.InputError, match="no population 'nobody'"):
        run(parent="nobody")


def test_clusters_lie_inside_the_gates_that_all_populations_share(run):
    tree = GateTree()
    large = tree.add("Large", Range("SSC-A", 40_000, None))
    tree.add("CD14+", Range("CD14", 3, None), large)
    tree.add("CD16+", Range("CD16", 3, None), large)
    result = run(gates=tree)
    cells = result.cells()
    assert sizes(result).sum() == (cells.to_df()["SSC-A"] >= 40_000).sum() == cells.obs["cluster"].count()
    inside = run(gates=tree, parent="CD14+")
    assert sizes(inside).sum() == ((cells.to_df()[["SSC-A", "CD14"]] >= [40_000, 3]).all(axis=1)).sum()


def test_several_files_make_one_sample(run, study):
    sheet = pd.read_csv(study / "samples.csv")[["file", "sample", "condition"]]
    both = sum(ck.io.read_fcs(study / name).n_obs for name in sheet["file"][[0, 2]])
    sheet.loc[2, "sample"] = "D01"
    sheet.to_csv(study / "samples.csv", index=False)
    result = run()
    assert len(result.samples) == 7 and result.quality.set_index("sample")["n_events"]["D01"] == both
    sheet.loc[1, "sample"] = "D01"
    sheet.to_csv(study / "samples.csv", index=False)
    with pytest.raises(ck.InputError, match="differ in 'condition'"):
        run()


def test_moved_files_with_one_name_are_told_apart(study, tmp_path, monkeypatch):
    monkeypatch.setattr("cytokit.workflow._report.page.Report.write", lambda self, path: path.touch())
    for day, name in ("d0", "D01"), ("d1", "D02"):
        (tmp_path / "old" / day).mkdir(parents=True)
        shutil.copy(study / f"fcs/{name}.fcs", tmp_path / "old" / day / "A0.fcs")
    assert main(["run", str(tmp_path / "old/*/*.fcs"), "--out", str(tmp_path / "out")]) == 0
    expected = ck.workflow.open_run(tmp_path / "out").cells().X
    moved = (tmp_path / "old").rename(tmp_path / "new")
    np.testing.assert_array_equal(
        ck.workflow.open_run(tmp_path / "out", fcs_folder=moved).cells().X, expected
    )


def test_the_summary_has_the_cells_own_medians_in_instrument_units(run, tmp_path):
    result = run(names={0: "=mine", 1: "=mine"})
    cells = result.cells("D03", population="=mine", groupby="cluster")
    values = cells.to_df("compensated")["CD3"]
    row = result.summary.query("sample == 'D03' and labels == 'cluster' and population == '=mine'").iloc[0]
    assert row["count"] == cells.n_obs
    assert row[["median CD3", "sd CD3"]].tolist() == pytest.approx([values.median(), values.std()], rel=1e-4)
    title = "cluster: =mine | median CD3"
    sheet = pd.read_excel(tmp_path / "out/summary.xlsx", "median", index_col="sample")
    table = pd.read_csv(tmp_path / "out/summary.csv", index_col="sample")
    assert sheet[title]["D03"] == pytest.approx(table[title]["D03"]) == row["median CD3"]
    assert "=mine | median CD3" in sheet and "'=mine | count" in table


def test_a_large_workbook_keeps_counts_and_medians(run, tmp_path, monkeypatch):
    monkeypatch.setattr("cytokit.workflow._summary._MOST_VALUES", 10)
    (tmp_path / "names.csv").write_text("cluster;name\n0,0;mine\n1.0;mine\n")
    result = run(names=tmp_path / "names.csv")
    assert list(result.names["name"][:2]) == ["mine", "mine"]
    sheets = pd.read_excel(tmp_path / "out/summary.xlsx", None)
    assert list(sheets) == ["count", "% of parent", "% of total", "median"]
    assert "mine | robust sd CD3" in pd.read_csv(tmp_path / "out/summary.csv")


def test_per_brain_microglia_are_unchanged_and_neutrophils_rise(shared, run, tmp_path):
    options = {
        "design": "~ condition",
        "contrast": ("condition", "WNV", "Mock"),
        "total_key": "cells_per_sample",
    }
    sheet = shared / "data/spectre_wnv_brain/samples.csv"
    table = ck.workflow.run(sheet, out=tmp_path / "brain", **options).abundance
    table = table.query("labels == 'lineage'").set_index("population")
    assert table["fdr"]["microglia"] > 0.2 and table["fdr"]["neutrophil"] < 0.01
    assert table["mean_WNV"]["neutrophil"] > 3 * table["mean_Mock"]["neutrophil"]
    inside = ck.workflow.run(sheet, out=tmp_path / "brain", parent="microglia", **options).abundance
    total = inside.query("labels == 'cluster'")["mean_WNV"].sum()
    assert total == pytest.approx(table["mean_WNV"]["microglia"], rel=1e-6)


def test_results_say_when_cleaning_took_more_from_one_group(tmp_path):
    rng = np.random.default_rng(0)
    write_study(tmp_path, n_samples=8)
    for number in range(8):
        _, scatter, stains = draw(3000, rng)
        debris = rng.random(3000) < (0.4 if number % 2 else 0.05)
        scatter[debris] *= rng.uniform(0.05, 0.2, (debris.sum(), 1))
        stains[debris] = rng.normal(0, 60, (debris.sum(), 10))
        write_file(tmp_path / f"s{number}.fcs", scatter, stains)
    question = {"design": "~ condition", "contrast": ("condition", "b", "a")}
    result = ck.workflow.run(tmp_path / "samples.csv", out=tmp_path / "out", **question)
    assert result.abundance["note"].str.contains("removed more from one group").all()
    assert "removed more from one group" in result.report.read_text(encoding="utf-8")

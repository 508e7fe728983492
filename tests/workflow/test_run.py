import re
from html import unescape

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import cytokit as ck
from cytokit.methods.gates import GateTree, Range
from cytokit.workflow._analysis import plan_comparison
from cytokit.workflow._cli import main


def words(report):
    return " ".join(
        unescape(
            re.sub(r"(?s)<(script|style).*?</\1>|<[^>]*>", " ", report.read_text(encoding="utf-8"))
        ).split()
    )


def test_bcrxl_shows_the_published_response_of_b_cells(shared, tmp_path):
    study = shared / "data/bodenmiller_bcrxl"
    arguments = [study / "samples.csv", "--panel", study / "panel.csv", "--out", tmp_path]
    assert main(["run", *map(str, arguments)]) == 0
    assert "~ condition + C(patient)" in words(tmp_path / "report.html")

    counts, states = pd.read_csv(tmp_path / "counts.csv"), pd.read_csv(tmp_path / "states.csv")
    counts, states = counts.query("labels == 'cluster'"), states.query("labels == 'lineage'")
    sizes = counts.groupby("population")["count"].sum()
    assert sizes.sum() > 0.99 * 172_791 and counts["sample"].nunique() == 16
    b_cells = states[states["population"] == "B"].set_index("marker")
    published = pd.Series({"pS6": 1, "pPlcg2": 1, "pErk": 1, "pAkt": 1, "pNFkB": -1})
    assert (np.sign(b_cells["effect"][published.index]) == published).all()
    assert (b_cells["fdr"][published.index] < 0.05).all()
    assert "16 of the 16 files are not stored in time order" in words(tmp_path / "report.html")


@pytest.mark.parametrize(
    ("columns", "formula", "contrasts"),
    [
        ({"Group name": ["KO", "WT"] * 4}, "~ `Group name`", ["KO vs WT"]),
        ({"group": [1, 2] * 4, "mouse": [1, 1, 2, 2, 3, 3, 4, 4]}, "~ group + C(mouse)", ["2 vs 1"]),
        ({"group": ["a", "b"] * 4, "donor": [*"ppqqrstu"]}, "~ group + (1 | donor)", ["b vs a"]),
        ({"treatment": [*"aaabbbcc"]}, "~ treatment", ["a vs b", "a vs c", "b vs c"]),
        ({"condition": [*"aaaabbbb"], "cytometer": [*"xxxxyyyy"]}, None, None),
        ({"condition": [*"abcdefgh"]}, None, None),
        ({"tissue": ["a", "b"] * 4}, None, None),
    ],
)
def test_without_a_design_the_sheet_shows_the_question(columns, formula, contrasts):
    sheet = pd.DataFrame({"sample": [*"ABCDEFGH"], **columns})
    obs = sheet.loc[sheet.index.repeat(30)].reset_index(drop=True).rename(index=str)
    cells = AnnData(np.random.default_rng(0).normal(size=(240, 2)), obs.astype({"sample": "category"}))
    found = plan_comparison(cells, None, None)
    assert (found and (found.design, list(found.contrasts))) == (formula and (formula, contrasts))


def test_the_planted_effects_are_found_and_names_stay_text(study, simulated, tmp_path):
    sheet = pd.read_csv(study / "samples.csv")
    sheet.loc[:2, "sample"] = ["<b>x</b>", "=1+1", r"$\a$/.."]
    contrast = "condition", "disease", "healthy"
    sheet["file"] = [study / file for file in sheet["file"]]
    run = ck.workflow.run(
        sheet, out=tmp_path / "out", panel=study / "panel.csv", design="~ condition", contrast=contrast
    )

    cells = run.cells(keep_removed=True)
    truth = simulated[1].obs.set_axis(cells.obs_names)
    assert cells.obs["qc_pass"][truth["artefact"].isna()].mean() > 0.95
    assert cells.obs["qc_pass"][truth["artefact"].isin(["debris", "doublet", "dead"])].mean() < 0.1
    identity = pd.crosstab(cells.obs["cluster"], truth["gate_layer2"]).idxmax(axis=1)
    grown, raised = (
        table.query("labels == 'cluster'").nsmallest(1, "p_value").iloc[0]
        for table in (run.abundance, run.states)
    )
    assert identity[grown["population"]] == "Non-classical monocytes" and grown["effect"] > 0.7
    assert (identity[raised["population"]], raised["marker"]) == ("Classical monocytes", "pSTAT1")
    types = run.abundance.query("labels == 'cell_type'").nsmallest(1, "p_value")
    assert list(types["population"]) == ["monocyte, non-classical"]
    assert set(run.supercells.layers) >= {"raw", "compensated", "arcsinh", "corrected"}

    page = run.report.read_text(encoding="utf-8")
    assert "<b>x</b>" not in page and not re.search(r'(src|href)="http', page)
    assert all(text in words(run.report) for text in ["<b>x</b>", "~ condition + C(batch)", "Phipson"])
    assert "'=1+1" in (tmp_path / "out/quality.csv").read_text()


def test_a_run_equals_the_same_steps_in_memory(run, study):
    result = run()
    cells = ck.io.read_study(study / "samples.csv", panel=study / "panel.csv")
    for step in ck.pp.compensate, ck.pp.arcsinh, ck.pp.quality_control:
        step(cells)
    supercells = ck.tl.supercells(cells, mask_obs="qc_pass")
    assert list(result.supercells.obs_names) == list(supercells.obs_names)
    for layer in "raw", "arcsinh":
        np.testing.assert_allclose(
            result.supercells.layers[layer], supercells.layers[layer], rtol=1e-5, atol=1e-5
        )


def test_a_folder_and_gates_give_a_report_without_tests(study, tmp_path):
    gates = GateTree()
    gates.add("T", Range("CD3", 3, None))
    run = ck.workflow.run(
        study / "fcs", out=tmp_path / "out", gates=gates, exclude=["D01", "D02", "D03", "D04", "D05"]
    )
    assert run.abundance is None and not (tmp_path / "out/states.csv").exists()
    assert re.search(r"What is there T : [\d.]+% of the cells", words(run.report))
    assert "nothing was tested" in words(run.report) and "Left out on request: D01" in words(run.report)


def test_tests_of_an_earlier_run_do_not_linger(run, study, tmp_path):
    run()
    run_again = ck.workflow.run(study / "fcs", out=tmp_path / "out")
    assert run_again.abundance is None and not (tmp_path / "out/abundance.csv").exists()


def test_gates_are_counted_and_tested_exactly(run, study):
    tree = GateTree()
    tree.add("CD4/T", Range("CD4", 3, None), parent=tree.add("T", Range("CD3", 3, None)))
    ck.io.write_gates(tree, study / "gates.json")
    result = run(gates=study / "gates.json")
    cells = result.cells()
    inside = (cells.to_df()[["CD3", "CD4"]] >= 3).all(axis=1)
    counts = result.counts.query("population == 'CD4/T'").set_index("sample")["count"]
    assert counts.to_dict() == inside.groupby(cells.obs["sample"], observed=True).sum().to_dict()
    assert set(result.abundance["labels"]) == {
        "gate_layer1",
        "gate_layer2",
        "lineage",
        "cell_type",
        "cluster",
    }
    assert len(result.gate_counts) == 2 * 8


def test_a_reference_names_the_cells(run, simulated):
    cells = simulated[1][simulated[1].obs["artefact"].isna(), simulated[1].var["role"] == "type"][::5]
    counts = np.random.default_rng(0).poisson(np.asarray(cells.X).clip(0) / 30 + 1).astype(np.float32)
    reference = AnnData(counts, cells.obs[["gate_layer1"]], pd.DataFrame(index=cells.var_names))
    reference.var_names = reference.var_names.str.replace("CD19", "antibody 7")
    result = run(reference=reference, reference_key="gate_layer1", marker_map={"CD19": "antibody 7"})
    assert "antibody 7" in ck.get.marker_matches(result.supercells).to_csv()
    found = result.cells(keep_removed=True).obs["cell_type"].to_numpy(str)
    truth = simulated[1].obs["gate_layer1"]
    assert (found == truth.to_numpy(str))[truth.notna()].mean() > 0.9
    assert "B cells" in set(result.abundance.query("labels == 'cell_type'")["population"])


def test_single_cells_come_back_with_their_labels(run, study, tmp_path):
    result = run()
    name = result.supercells.obs["cluster"].cat.categories[0]
    cells = result.cells(["D02", "D05"], population=name, groupby="cluster")
    chosen = result.supercells[cells.obs["supercell"].unique().astype(str)]
    assert cells.n_obs == chosen.obs["supercell_size"].sum() and set(chosen.obs["cluster"]) == {name}
    means = np.average(chosen.X, axis=0, weights=chosen.obs["supercell_size"])
    np.testing.assert_allclose(cells.X.mean(axis=0), means, rtol=1e-3, atol=1e-4)

    moved = (study / "fcs").rename(tmp_path / "moved")
    with pytest.raises(ck.InputError, match="fcs_folder"):
        ck.workflow.open_run(tmp_path / "out").cells("D02")
    reopened = ck.workflow.open_run(tmp_path / "out", fcs_folder=moved)
    with pytest.raises(ck.InputError, match="overwrite"):
        reopened.export_fcs(moved)
    key = reopened.export_fcs(tmp_path / "exported", "D02").query("channel == 'cluster'").set_index("label")
    exported = ck.io.read_fcs(tmp_path / "exported/D02.fcs").to_df()
    assert (exported["cluster"] == key["number"][name]).sum() == (cells.obs["sample"] == "D02").sum()


def test_joined_cells_keep_labels_and_colours_that_some_samples_lack(run, tmp_path):
    result = run()
    obs = result.supercells.obs
    labels = np.select([obs["sample"] == "D02", obs["sample"] == "D03"], ["late", "early"], "rest")
    obs["own"] = pd.Categorical(labels, ["rest", "early", "late"])
    result.supercells.uns["own_colors"] = ["grey", "green", "red"]
    cells = result.cells(population=["late", "early"], groupby="own")
    assert list(cells.obs["own"].cat.categories) == ["early", "late"]
    assert cells.uns["own_colors"] == ["green", "red"]
    assert cells.n_obs == obs["supercell_size"][obs["own"] != "rest"].sum()
    cells.write_h5ad(tmp_path / "cells.h5ad")
    everything = ck.workflow.open_run(tmp_path / "out").cells()
    assert everything.uns["cluster_colors"] == list(result.supercells.uns["cluster_colors"])


def test_a_confounded_batch_is_refused_before_any_work(run, study, tmp_path):
    sheet = pd.read_csv(study / "samples.csv")
    sheet.assign(batch=sheet["condition"].str.upper()).to_csv(study / "samples.csv", index=False)
    with pytest.raises(ck.InputError, match="confounded"):
        run(batch=True)
    assert not (tmp_path / "out").exists()


def test_a_guava_file_is_clustered_on_its_linear_channels(shared, tmp_path, monkeypatch):
    monkeypatch.setattr("cytokit.workflow._report.page.Report.write", lambda self, path: path.touch())
    var = ck.workflow.run(shared / "fcs/files/guava_muse_two_datasets.fcs", out=tmp_path).supercells.var
    assert list(var["channel"][var["role"] == "marker"]) == ["YEL-HLin", "RED-HLin"]

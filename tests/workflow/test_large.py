"""Studies with too many supercells to hold, played by small ones under low limits."""

import h5py
import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from cytokit._core import provenance
from cytokit.workflow import _folder, _intensities
from cytokit.workflow._large import h5ad
from cytokit.workflow._large import study as large
from cytokit.workflow._report.page import Report

QUESTION = {"design": "~ condition", "contrast": ("condition", "disease", "healthy")}


@pytest.fixture(autouse=True)
def low_limits(monkeypatch):
    limits = {"_MOST_HELD": 0, "_DRAWN": 500, "_STAND_INS": 200, "_GROUP_SAMPLES": 3}
    for name, value in limits.items():
        monkeypatch.setattr(large, name, value)
    for name in "_MANY_CELLS", "_LARGE_FILE":
        monkeypatch.setattr(_intensities, name, 0)


def assert_tables_are_those_of_the_saved_supercells(result):
    supercells = result.supercells
    assert supercells.obs_names.is_unique and "draw:study" in provenance.steps(supercells)
    for key in "cluster", "cell_type", "lineage":
        counts = result.counts.query("labels == @key").pivot(
            index="sample", columns="population", values="count"
        )
        expected = ck.get.counts(supercells, key)
        assert (counts.loc[expected.index, expected.columns].to_numpy() == expected.to_numpy()).all()
        assert len(supercells.uns[f"{key}_colors"]) == len(expected.columns)
        states = ck.tl.differential_state(supercells, key, **QUESTION)
        for column in "effect", "p_value":
            np.testing.assert_allclose(
                result.states.query("labels == @key")[column], states[column], atol=1e-4
            )


def test_a_fit_on_some_supercells_labels_and_counts_them_all(run, tmp_path, monkeypatch):
    result = run(batch=True)
    assert_tables_are_those_of_the_saved_supercells(result)
    monkeypatch.setattr(large, "_MOST_HELD", np.inf)
    whole, own = run(batch=True, out=tmp_path / "whole").supercells, result.supercells
    assert own.obs_names.equals(whole.obs_names) and own.obs.dtypes.astype(str).equals(
        whole.obs.dtypes.astype(str)
    )
    assert set(own.layers) == set(whole.layers) and (own.layers["raw"] == whole.layers["raw"]).all()
    assert (own.obs["lineage"].astype(str) == whole.obs["lineage"].astype(str)).mean() > 0.98
    pd.testing.assert_frame_equal(ck.get.event_filters(own), ck.get.event_filters(whole))


def test_a_draw_of_everything_gives_the_results_of_a_small_study(run, tmp_path, monkeypatch):
    monkeypatch.setattr(large, "_DRAWN", 10**6)
    result = run(batch=True)
    monkeypatch.setattr(large, "_MOST_HELD", np.inf)
    whole = run(batch=True, out=tmp_path / "whole")
    np.testing.assert_allclose(result.supercells.X, whole.supercells.X, atol=1e-5)
    for column in "lineage", "cell_type", "cell_type_doublet", "cluster_number":
        assert result.supercells.obs[column].equals(whole.supercells.obs[column])


def test_new_names_read_no_file_and_copy_the_supercells(run, monkeypatch):
    first = run().summary.query("labels == 'cluster'")
    monkeypatch.setattr(_intensities, "_measure", None)
    with monkeypatch.context() as patch:
        patch.setattr(h5ad, "_write_all", None)
        merged = run(names={0: "mine", 1: "mine", 2: "other"})
    assert_tables_are_those_of_the_saved_supercells(merged)
    rows = merged.summary.query("labels == 'cluster'").set_index(["population", "sample"])
    values = merged.cells("D03", population="mine", groupby="cluster").to_df("compensated")["CD3"]
    assert rows.loc[("mine", "D03"), "sd CD3"] == pytest.approx(values.std(), rel=1e-4)
    assert (values < rows.loc[("mine", "D03"), "median CD3"]).mean() == pytest.approx(0.5, abs=0.004)
    before = first[first["population"] == merged.names["suggested"][2]]
    np.testing.assert_array_equal(rows.loc["other", "median CD3"], before["median CD3"])

    dropped = run(names={0: "drop", 3: "mine"})
    assert_tables_are_those_of_the_saved_supercells(dropped)
    assert dropped.supercells.obs["supercell_size"].sum() == first["count"][8:].sum()


def test_an_edited_sheet_reaches_the_kept_supercells(run, study, monkeypatch):
    run()
    monkeypatch.setattr(large, "draw", None)
    sheet = pd.read_csv(study / "samples.csv").assign(
        age=[31, 45, 52, None, 60, 39, 47, 55], ok=[True, None] * 4
    )
    sheet.assign(years=range(8)).to_csv(study / "samples.csv", index=False)
    obs = run(design="~ condition + years").supercells.obs.groupby("sample", observed=True).first()
    assert obs["age"]["D03"] == 52 and obs["age"].isna().sum() == 1 and obs["ok"].isna().sum() == 4


def test_a_large_result_is_hashed_again_only_once_it_was_touched(run, tmp_path, monkeypatch):
    monkeypatch.setattr(_folder, "_LARGE", 0)
    run()
    with monkeypatch.context() as patch:
        patch.setattr(_folder, "file_digest", None)
        _folder.RunFolder(tmp_path / "out").require_ours()
    with h5py.File(tmp_path / "out/supercells.h5ad", "r+") as file:
        file["X"][0, 0] = 1
    with pytest.raises(ck.InputError, match=r"supercells\.h5ad' in .* changed"):
        run()


def test_gates_and_a_parent(run, study):
    gates = ck.methods.gates.GateTree()
    gates.add("T", ck.methods.gates.Range("CD3", 3, None))
    for name in "CD4", "CD8":
        gates.add(name, ck.methods.gates.Range(name, 3, None), parent="T")
    gated = run(gates=gates, batch=True)
    assert_tables_are_those_of_the_saved_supercells(gated)
    assert (gated.supercells.obs["cluster"].notna() == ck.get.gate_mask(gated.supercells, "T")).all()
    inner = run(gates=gates, batch=True, parent="CD4", n_clusters=3)
    assert_tables_are_those_of_the_saved_supercells(inner)
    assert inner.cells().n_obs == gated.counts.query("population == 'CD4'")["count"].sum()

    named = run(names={0: "mine", 1: "mine"}, parent="mine")
    assert_tables_are_those_of_the_saved_supercells(named)
    assert set(named.supercells.obs["cell_type"]) == {"mine"}


def test_a_group_without_cells_in_the_shared_gate(run, study, monkeypatch):
    monkeypatch.setattr(large, "_GROUP_SAMPLES", 1)
    cells = ck.io.read_fcs(study / "fcs/D01.fcs")
    ck.pp.compensate(compensated := cells.copy())
    ck.io.write_fcs(cells[compensated.to_df()["CD3"] < 200], study / "fcs/D01.fcs", overwrite=True)
    gates = ck.methods.gates.GateTree()
    gates.add("T", ck.methods.gates.Range("CD3", 3, None))
    result = run(gates=gates, batch=True, cofactor=150)
    assert result.supercells.obs.query("sample == 'D01'")["cluster"].isna().all()
    assert_tables_are_those_of_the_saved_supercells(result)


@pytest.mark.slow
def test_dask_workers_draw_and_label_as_threads_do(run, tmp_path):
    from distributed import Client, LocalCluster

    expected = run(out=tmp_path / "local", batch=True)
    settings = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        result = run(client=client, batch=True)
    pd.testing.assert_frame_equal(result.states, expected.states)
    pd.testing.assert_frame_equal(result.summary, expected.summary)


@pytest.mark.slow
def test_one_cell_in_ten_thousand_gets_its_cluster_from_a_draw_of_two_per_cent(tmp_path, monkeypatch):
    monkeypatch.setattr(Report, "write", lambda self, path: path.touch())
    monkeypatch.setattr(large, "_DRAWN", 800)
    rng = np.random.default_rng(0)
    centres = 0.5 + 3.5 * (rng.random((7, 16)) < 0.4)
    files = [tmp_path / f"{sample}.fcs" for sample in "abcd"]
    for file in files:
        kinds = rng.integers(1, 7, 200_000)
        kinds[::10_000] = 0
        counts = 5 * np.sinh(rng.normal(centres[kinds], 0.5).clip(0))
        ck.io.write_fcs(
            ck.io.read_cells(pd.DataFrame(counts, columns=[f"Nd{142 + at}Di" for at in range(16)])), file
        )
    result = ck.workflow.run(files, out=tmp_path / "out", quality_control=False)
    assert provenance.steps(result.supercells)["draw:study"]["n_drawn"] == 800
    clusters = result.cells().obs["cluster"]
    rare = clusters[::10_000].mode()[0]
    assert (clusters[::10_000] == rare).sum() >= 76 and (clusters == rare).sum() <= 84

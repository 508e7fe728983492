"""Samples that clearly differ get cuts of their own; live cells at risk in real files stay."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import cytokit as ck
from benchmarks import _qc_cases as cases
from benchmarks.made_effects import SCENARIOS, Tube, write_cohort
from cytokit._core import provenance
from cytokit.methods.gates import Or
from cytokit.pl._widget.editor import Editor
from tests.pp.test_cuts import CASES, SCATTER, assert_cleaned, study


def cleaned(folder):
    cells = ck.io.read_study(folder / "samples.csv")
    for step in ck.pp.compensate, ck.pp.arcsinh, ck.pp.quality_control:
        step(cells)
    return cells


@pytest.mark.parametrize(
    "case", ["few against many dead", "a killed control", "a tube of debris", "drifting scatter"]
)
def test_junk_and_drift_found_no_group(case):
    assert "cut_group" not in ck.get.sample_quality(study(CASES[case]))


def test_a_group_is_cleaned_as_it_would_be_alone_and_says_why():
    cells = study(CASES["two instruments"])
    table = ck.get.sample_quality(cells)
    assert list(table["cut_group"]) == [1, 2, 1, 2]
    assert "0.15 times the forward scatter" in table["cut_reason"]["s1"]
    part = cells[cells.obs["sample"].isin(["s1", "s3"])].copy()
    alone = ck.pp.quality_control(part, flowcut=False, copy=True)
    assert alone.obs["qc_pass"].equals(part.obs["qc_pass"])
    titles = [panel.get_title() for panel in ck.pl.cleaning_gates(cells, order=["s1"]).axes]
    assert list(dict.fromkeys(titles)) == ["Group 1: 2 samples", "Group 2: 2 samples", "s1 (group 2)"]


def test_a_group_with_nothing_to_cut_keeps_the_gates_below_and_they_apply_again(tmp_path):
    cells = study(lambda s: (s.debris(0.3 * (s.number % 2)), s.dead(), s.gain(SCATTER, 0.1, 1)))
    assert_cleaned(cells)
    before = cells.obs["qc_reason"].copy()
    ck.io.write_gates(ck.get.cleaning_gates(cells), tmp_path / "cuts.json")
    ck.pp.quality_control(cells, cuts=ck.io.read_gates(tmp_path / "cuts.json"), flowcut=False)
    assert cells.obs["qc_reason"].equals(before)


def test_a_filter_is_held_back_in_one_group_alone():
    cells = study(lambda s: (s.dead([0.1, 0.93][s.number % 2]), s.gain(SCATTER, 0.3, 1)))
    dead = ck.get.event_filters(cells).query("filter == 'dead'")
    assert list(dead["status"]) == ["applied", "held back"] * 2


def test_tables_from_before_there_were_groups_are_read():
    summary = ck.get.quality_summary(cells := study(CASES["two instruments"]))
    ck.pp.store_quality(old := AnnData(), [summary | {"qc_gates": summary["qc_gates"][["sample", "gates"]]}])
    assert "cut_group" not in ck.get.sample_quality(old)
    assert ck.get.cleaning_gates(old) == ck.get.cleaning_gates(cells)


def test_a_run_finds_the_same_groups_and_reports_them(tmp_path):
    write_cohort(tmp_path, (Tube(debris=0.3, spillover=0.5), Tube(debris=0.3, gain=0.3)), 0, 4, 1000)
    cells = cleaned(tmp_path)
    ck.workflow.run(tmp_path / "samples.csv", out=tmp_path / "run")
    table, columns = pd.read_csv(tmp_path / "run" / "quality.csv"), ["n_kept", "cut_group", "cut_reason"]
    assert table[columns].to_numpy().tolist() == ck.get.sample_quality(cells)[columns].to_numpy().tolist()
    assert table["cut_group"].nunique() == 2
    again = ck.pp.quality_control(
        cells, cuts=ck.io.read_gates(tmp_path / "run/cleaning_gates.json"), copy=True
    )
    assert again.obs["qc_reason"].equals(cells.obs["qc_reason"])
    page = (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    assert "separately for 2 groups" in page and "cuts of group" in page


@pytest.mark.slow
@pytest.mark.parametrize("name", list(SCENARIOS)[:6])
def test_groups_that_differ_only_in_their_junk_share_their_cuts(tmp_path, name):
    write_cohort(tmp_path, SCENARIOS[name], 0)
    assert (provenance.stored(cleaned(tmp_path), "qc_gates")["cut_group"] == 1).all()


def test_the_room_for_a_marker_is_drawn_and_can_be_dragged():
    cells = study(CASES["spillover into the dye"])
    gates = ck.get.cleaning_gates(cells)
    assert isinstance(gates["Live"], Or) and "CD19" in ck.get.event_filters(cells)["note"].iloc[-1]
    assert ck.pl.cleaning_gates(cells, max_samples=1).axes[-1].get_xlabel().startswith("CD19")
    path, editor = gates.find("Live"), Editor(cells, gates, "CD19", "Zombie", "Live", None)
    editor.run({"action": "select", "path": list(path)})
    before = editor.view()["populations"][-1]
    editor.run(
        {"action": "move", "path": list(path), "points": (np.array(before["handles"]) * [1, 0.5]).tolist()}
    )
    assert 0.7 * before["count"] < editor.view()["populations"][-1]["count"] < 0.95 * before["count"]


@pytest.mark.parametrize("name", ["activation_mouse", "FACScan blood", "xP5"])
def test_real_unstained_lymphocytes_stay_beside_large_cells(shared, name):
    assert cases.percent_removed(cases.beside_large_cells(cases.real(name), 5))["at risk"] < 3


@pytest.mark.parametrize("cause", ["spillover", "spread", "dump, with a marker", "dump, no marker"])
def test_real_cells_that_are_bright_in_the_dye_stay_and_the_dead_go(shared, cause):
    found = cases.percent_removed(cases.bright_in_dye(cases.real("activation_mouse"), cause, 30))
    assert found["at risk"] < 3 and found["junk"] > 90


def test_real_dying_cells_that_bind_antibodies_get_no_room(shared):
    assert not isinstance(ck.get.cleaning_gates(cases.prepared("activation_mouse"))["Live"], Or)


def test_a_real_sample_that_is_mostly_dead_is_no_tissue_of_its_own(shared):
    table = cases.real("activation_mouse")
    dead, live = table[table[cases.DYE] > 8000][::3], table[table["kind"] == "cell"][:150]
    sick = pd.concat([dead.assign(kind="dead"), live]).assign(sample="sick")
    assert cases.percent_removed(pd.concat([table, sick], ignore_index=True))["dead"] > 95


def test_real_studies_are_cleaned_together_as_they_are_alone(shared):
    table = cases.real("activation_mouse")
    for alone, together in cases.alone_and_together(table, cases.with_gain(table, ["FSC-H"], 0.6)):
        assert (together - alone).abs().max() < 1
    assert cases.percent_removed(cases.drifting(cases.real("lyoplate_dc_mono_nk"), 0.1))["junk"] > 80

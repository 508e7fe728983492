import json

import flowio
import numpy as np
import pytest

import cytokit as ck


@pytest.fixture(scope="module")
def expected(shared):
    files = json.loads((shared / "fcs/expected.json").read_text())["files"]
    return {shared / "fcs/files" / name: facts for name, facts in files.items()}


@pytest.fixture
def real(shared):
    return lambda name: ck.io.read_fcs(next((shared / "fcs/files").glob(f"{name}*")))


def test_every_data_set_has_the_right_values_and_matrix(expected):
    readable = {path: facts for path, facts in expected.items() if "must_be_refused" not in facts}
    assert len(readable) == 48
    for path, first in readable.items():
        for index, facts in enumerate([first, *first.get("further_datasets", [])]):
            cells = ck.io.read_fcs(path, dataset=index or None)
            assert cells.n_obs == facts["n_events"] and cells.var_names.is_unique, path
            assert list(cells.var["channel"]) == facts["channels"], path
            assert list(cells.var["marker"]) == facts["markers"], path
            np.testing.assert_allclose(cells.X.mean(0, float), facts["mean_scale"], 1e-6, err_msg=path.name)
            assert (ck.get.spillover(cells) is not None) == facts["has_spillover"], path
            if facts["has_spillover"] and not facts["spillover"]["identity"]:
                ck.pp.compensate(cells)
                means = facts.get("mean_compensated") or facts["spillover"]["mean_compensated"]
                np.testing.assert_allclose(cells.X.mean(0, float), means, 1e-5, err_msg=path.name)


def test_broken_files_are_refused_by_name_and_cause(expected):
    broken = {
        path: facts["must_be_refused"] for path, facts in expected.items() if "must_be_refused" in facts
    }
    assert len(broken) == 3
    for path, reason in broken.items():
        cause = "cut short" if "cut short" in reason else "no FCS header"
        with pytest.raises(ck.InputError, match=f"{path.name}.*{cause}"):
            ck.io.read_fcs(path)


def test_flowio_reads_back_every_file_that_we_write(expected, tmp_path):
    for path in (path for path, facts in expected.items() if "channels" in facts):
        cells = ck.io.read_fcs(path)
        ck.io.write_fcs(cells, tmp_path / "out.fcs")
        theirs = flowio.FlowData(tmp_path / "out.fcs")
        np.testing.assert_allclose(theirs.as_array(), cells.X, 2e-7, err_msg=path.name)
        assert theirs.pnn_labels == list(cells.var["channel"])
        assert list(ck.io.read_fcs(tmp_path / "out.fcs").var_names) == list(cells.var_names)


def test_mass_cytometry_channels_get_their_kinds(real):
    var = real("cytof_helios").var.set_index("channel")
    kinds = {"Ir191Di": "dna", "Ce140Di": "bead", "Event_length": "event_length", "Width": "gaussian"}
    kinds |= {"Rh103Di": "viability", "Xe131Di": "empty", "BCKG190Di": "empty"}
    assert var.loc[list(kinds), "kind"].tolist() == list(kinds.values())
    assert set(var.loc[list(kinds), "role"]) == {"other"}
    assert (var["role"] == "marker").sum() == 32


@pytest.mark.parametrize(
    ("name", "instrument", "markers"),
    [
        ("bd_influx", "conventional", ["GFP"]),
        ("bd_ariaiii_index", "conventional", ["CD21", "CD138", "CD23", "CD19", "B220"]),
        ("bd_accuri_c6plus", "conventional", ["FITC", "PE", "PerCP", "APC"]),
        ("bd_facscalibur_comp_control_1", "conventional", ["FL1-H", "FL2-H", "FL3-H", "FL4-H"]),
        ("bd_fortessa_x20", "conventional", ["CD44", "CD62L", "CD25", "CD8a", "KLRG1"]),
        ("cytek_aurora_unmixed", "spectral", ["CD45RA", "CD45RO", "TCRgd", "IL2", "CD8"]),
        ("cytof_cytonorm", "mass", ["CD235ab_CD61", "CD45", "CD66", "CD7", "CD19"]),
    ],
)
def test_instrument_and_first_markers(real, name, instrument, markers):
    cells = real(name)
    assert ck.get.files(cells)["instrument"].item() == instrument
    assert list(cells.var_names[cells.var["role"] == "marker"][:5]) == markers


def test_catalyst_panel(shared):
    folder = shared / "data/bodenmiller_bcrxl"
    cells = ck.io.read_study(folder / "samples.csv", panel=folder / "panel.csv")
    assert cells.shape == (172_791, 35)
    assert cells.var["role"].value_counts()[["type", "state", "time"]].tolist() == [10, 14, 1]
    assert (
        cells.obs.groupby("sample", observed=True)["n_cells"].transform("size") == cells.obs["n_cells"]
    ).all()


def test_gated_populations_from_a_folder_or_a_sheet(shared):
    from_folder = ck.io.read_populations(shared / "data/bendall_marrow/fcs")
    from_sheet = ck.io.read_study(shared / "data/bendall_marrow/files.csv")
    assert (
        from_folder.obs["label"].value_counts().to_dict() == from_sheet.obs["label"].value_counts().to_dict()
    )
    assert from_sheet.obs["sample"].nunique() == 1 and len(set(from_sheet.obs_names)) == 103_757
    assert from_sheet.var.loc["CD3", "marker"] == "110_114-CD3"

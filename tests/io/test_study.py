import pickle

import anndata
import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from cytokit._study.plan import plan_study
from cytokit._study.records import join_records
from tests.fcs_files import CHANNELS, MARKERS, SPILL, events, write_flow

VALUES = {"s1": events(30, 1), "s2": events(20, 2), "s10": events(10, 3)}
ALL = np.vstack(list(VALUES.values()))


@pytest.fixture
def folder(tmp_path):
    write_flow(tmp_path / "s1.fcs", VALUES["s1"], **{"$DATE": "01-JAN-2024"})
    write_flow(tmp_path / "s2.fcs", VALUES["s2"][:, ::-1], CHANNELS[::-1], MARKERS[::-1], SPILL.T)
    write_flow(tmp_path / "s10.FCS", VALUES["s10"])
    (tmp_path / "._s1.fcs").write_text("left by macOS")
    return tmp_path


def save(folder, text, name="sheet.csv"):
    (folder / name).write_text(text)
    return folder / name


def test_folder_list_and_frame_agree_whatever_the_order_of_channels(folder):
    paths = [folder / name for name in ("s1.fcs", "s2.fcs", "s10.FCS")]
    for study in folder, paths, pd.DataFrame({"File Name": paths}):
        cells = ck.io.read_study(study)
        np.testing.assert_array_equal(cells.X, ALL)
        assert list(cells.obs["sample"].cat.categories) == list(VALUES)
        assert list(cells.var_names) == ["FSC-A", "CD3", "CD14/VIVID", "CD19", "Time"]
        assert len(set(cells.obs_names)) == 60


def test_sheet_columns_get_their_types(folder):
    sheet = save(
        folder,
        "file_name;Sample ID;patient;code;age;dose;event;group;CD4/CD8\n"
        "s1;007;1;01;30;0,5;TRUE;None;1\nS2.fcs;010;1;02;41;;FALSE;Drug;2\ns10.fcs;NA;2;10;52;2;TRUE;drug;3\n",
    )
    obs = ck.io.read_study(sheet).obs.drop_duplicates("sample")
    assert obs["sample"].tolist() == ["007", "010", "NA"]
    assert obs["patient"].tolist() == ["1", "1", "2"] and obs["code"].tolist() == ["01", "02", "10"]
    assert obs["age"].tolist() == [30, 41, 52] and obs["event"].tolist() == [True, False, True]
    np.testing.assert_array_equal(obs["dose"], [0.5, np.nan, 2])
    assert obs["group"].tolist() == ["None", "Drug", "Drug"] and obs["group"].dtype == "category"
    assert "CD4_CD8" in obs


def test_text_among_a_sheets_numbers_is_named(tmp_path, caplog):
    files = [write_flow(tmp_path / f"{n}.fcs") for n in range(4)]
    ck.io.read_study(pd.DataFrame({"file": files, "age": [30, 41, "about 50", 63]}))
    assert "'age' is read as text, not numbers, because of 'about 50'" in caplog.text


def test_a_frame_keeps_its_order_of_levels(folder):
    level = pd.Categorical(["high", "low"], ["low", "high"], ordered=True)
    sheet = pd.DataFrame({"file": ["s1.fcs", "s2.fcs"], "level": level}, pd.Index([7, 8], name="sample"))
    obs = ck.io.read_study(sheet, folder=folder).obs
    assert list(obs["level"].cat.categories) == ["low", "high"] and obs["level"].iloc[0] == "high"
    assert obs["sample"].iloc[0] == "7"


def test_files_of_one_name_in_several_folders(tmp_path):
    for day in "day1", "day2":
        write_flow(tmp_path / day / "A1.fcs")
    assert list(ck.io.read_study(tmp_path).obs["sample"].cat.categories) == ["day1_A1", "day2_A1"]
    assert ck.io.read_study(save(tmp_path, "file\nC:\\data\\day2\\A1.fcs\n")).n_obs == 50
    with pytest.raises(ck.InputError, match="A1"):
        ck.io.read_study(save(tmp_path, "file\nA1.fcs\n"))


def test_one_message_lists_every_mismatch(folder):
    write_flow(folder / "short.fcs", channels=CHANNELS[:3], markers=MARKERS[:3])
    write_flow(folder / "long.fcs", channels=[*CHANNELS, "BV421-A"])
    write_flow(folder / "other.fcs", markers=["", "CD8", *MARKERS[2:]])
    save(folder, "not FCS", "bad.fcs")
    rows = zip(
        ["s1", "s2", "s10", "short", "long", "other", "bad", "gone", "s1", ""], "aabcdefghi", strict=True
    )
    with pytest.raises(ck.InputError) as caught:
        ck.io.read_study(
            save(folder, "file,sample,cluster,donor\n" + "".join(f"{f},{s},1,{f}\n" for f, s in rows))
        )
    lines = str(caught.value).splitlines()
    for words in [
        ("short.fcs", "no 'APC-A', 'Time'"),
        ("long.fcs", "BV421-A"),
        ("other.fcs", "CD8", "CD3"),
        ("bad.fcs", "no FCS header"),
        ("gone", "No such file"),
        ("'a' is repeated", "s1.fcs", "s2.fcs"),
        ("s1.fcs", "2 times"),
        ("Line 11",),
        ("'cluster'", "Rename"),
    ]:
        assert any(all(word in line for word in words) for line in lines), words


def test_ways_past_a_mismatch(folder, caplog):
    write_flow(folder / "t.fcs", VALUES["s1"][:, :4], CHANNELS[:4], ["", "CD19", "cd14 vivid", "CD3"])
    assert ck.io.read_study(folder, exclude=["t"]).shape == (60, 5)
    by_channel = ck.io.read_study(folder, join="inner", match_by="channel")
    np.testing.assert_array_equal(by_channel.X[60:], VALUES["s1"][:, :4])
    assert "Left out channels that some files lack: 'Time'" in caplog.text

    by_marker = ck.io.read_study(folder, join="inner", match_by="marker")
    ck.pp.compensate(by_marker)
    alone = ck.pp.compensate(ck.io.read_fcs(folder / "t.fcs"), copy=True)
    np.testing.assert_allclose(by_marker.X[60:], alone.X[:, [0, 3, 2, 1]], rtol=1e-6)


def test_a_marker_named_differently_where_the_model_file_has_no_label(tmp_path):
    for name, markers in {
        "a": ["", "CD3", "CD4"],
        "b": ["", "CD3", "", "CD8"],
        "c": ["", "", "", "CD19"],
    }.items():
        write_flow(tmp_path / f"{name}.fcs", markers=markers)
    with pytest.raises(ck.InputError, match=r"c\.fcs.*CD19.*CD8"):
        ck.io.read_study(tmp_path)
    var = ck.io.read_study(tmp_path, exclude="c").var
    assert list(var.index[var["role"] == "marker"]) == ["CD3", "CD4", "CD8"]


@pytest.mark.parametrize(
    ("panel", "roles"),
    [
        (
            "fcs_colname,antigen,marker_class\nFITC-A,T,type\nPE-A,CD14/VIVID,state\nFSC-A,,none\n",
            ["type", "state"],
        ),
        ("Channel\tMarker\tRole\nfitc.a\tT\tType\nPE-A\t\t\n", ["type", "other"]),
        ("channel,marker\nFITC-A,T\nPE-A,\n", ["marker", "marker"]),
    ],
)
def test_panels(folder, panel, roles):
    var = ck.io.read_study(folder, panel=save(folder, panel, "panel.txt")).var
    assert list(var.index) == ["FSC-A", "T", "CD14/VIVID", "CD19", "Time"]
    assert list(var["role"]) == ["scatter", *roles, "other", "time"]
    assert var.loc["T", "marker"] == "CD3"


@pytest.mark.parametrize(
    ("panel", "cause"),
    [
        ({"marker": ["CD3", "CD99"]}, "every file: no channel 'CD99'"),
        ({"marker": ["CD3"], "role": ["tpye"]}, "no role 'tpye'.*line 2"),
        ({"channel": ["PE-A", "PE-A"], "marker": ["a", "b"]}, "'PE-A' more than once"),
        ({"clone": ["x"]}, "needs a column"),
    ],
)
def test_panels_that_do_not_fit(folder, panel, cause):
    with pytest.raises(ck.InputError, match=cause):
        ck.io.read_study(folder, panel=pd.DataFrame(panel))


def test_a_panels_names_tell_what_unlabelled_channels_measure(tmp_path):
    panel = pd.DataFrame({"channel": CHANNELS[1:3], "marker": ["CD3", "Live/Dead"]})
    var = ck.io.read_fcs(write_flow(tmp_path / "a.fcs", markers=[]), panel=panel).var
    assert var.loc["Live/Dead", ["role", "kind"]].tolist() == ["other", "viability"]
    assert list(var.index[var["role"] == "marker"]) == ["CD3"]


def test_a_panel_for_each_batch(tmp_path):
    write_flow(tmp_path / "a.fcs", VALUES["s1"], markers=[])
    write_flow(tmp_path / "b.fcs", VALUES["s1"][:, [0, 2, 1, 3, 4]], markers=[])
    panel = pd.DataFrame({"channel": CHANNELS[1:3] * 2, "antigen": list("TBBT"), "batch": [1, 1, 2, 2]})
    cells = ck.io.read_study(save(tmp_path, "file,batch\na,1\nb,2\n"), panel=panel)
    np.testing.assert_array_equal(cells.X[:30], cells.X[30:])


@pytest.mark.filterwarnings("ignore:.*(zarr|Zarr|shard|Consolidated)")
def test_each_file_keeps_its_keywords_and_matrix_through_saving(folder):
    cells = ck.io.read_study(folder)
    cells.write_h5ad(folder / "cells.h5ad")
    cells.write_zarr(folder / "cells.zarr")
    for again in anndata.read_h5ad(folder / "cells.h5ad"), anndata.read_zarr(folder / "cells.zarr"):
        assert ck.get.keywords(again, "s1")["$P3S"] == "CD14/VIVID"
        np.testing.assert_array_equal(ck.get.spillover(again, "s2"), SPILL.T)
        assert ck.get.files(again, "$date")["$date"].fillna("").tolist() == ["01-JAN-2024", "", ""]
    np.testing.assert_array_equal(ck.get.spillover(cells[cells.obs["sample"] == "s2"]), SPILL.T)
    with pytest.raises(ck.InputError, match="sample="):
        ck.get.keywords(cells)


def test_a_plan_reads_each_sample_as_the_study_has_it(folder):
    save(folder, "not FCS", "bad.fcs")
    sheet = save(folder, "file,group\ns1,x\nbad,z\ns2,y\ns10,x\n")
    plan = plan_study(sheet, skip_unreadable=True)
    assert plan.n_events == {"s1": 30, "s2": 20, "s10": 10} and list(plan.unreadable) == ["bad"]
    assert plan.samples["group"].to_dict() == {"s1": "x", "s2": "y", "s10": "x"}

    parts = [pickle.loads(pickle.dumps(plan.select(sample))).read() for sample in plan.n_events]
    joined, whole = anndata.concat(parts, merge="same"), ck.io.read_study(sheet, exclude=["bad"])
    join_records(joined, parts)
    np.testing.assert_array_equal(joined.X, whole.X)
    pd.testing.assert_frame_equal(joined.obs, whole.obs, check_categorical=False)
    pd.testing.assert_frame_equal(ck.get.files(joined), ck.get.files(whole))

    write_flow(folder / "s1.fcs", events(31))
    with pytest.raises(ck.InputError, match="has changed"):
        plan.read("s1")

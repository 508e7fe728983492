import json
import pickle
import re
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import cytokit as ck
from cytokit.methods import gates as g
from cytokit.methods.gates.source_files import SourceFile, match_file

MOUSE = "flowjo_flowsom_mouse/gating.wsp"
ICS = "flowjo_8color_no_fcs/8_color_ics_boolean_gate_testing.wsp"


@pytest.fixture(scope="module")
def folder(shared):
    return shared / "gating"


@pytest.fixture
def mouse(folder):
    return ck.io.read_fcs(folder / "flowjo_flowsom_mouse/68983.fcs")


@pytest.fixture
def edit(folder, tmp_path):
    def write(name, *changes):
        text = (folder / name).read_text("utf-8")
        for old, new in changes:
            text, n_changes = re.subn(old, new, text)
            assert n_changes
        (path := tmp_path / "edited.wsp").write_text(text, "utf-8")
        return path

    return write


def counts(cells, tree, **options):
    return ck.get.gate_counts(ck.tl.gate(cells, tree, copy=True, **options)).set_index("path")["count"]


def test_every_count_is_flowjos_and_every_workspace_reads(folder, tmp_path):
    compared = 0
    for name, workspace in json.loads((folder / "flowjo_counts.json").read_text()).items():
        tree = ck.io.read_gates(folder / name)
        ck.io.write_gates(tree, tmp_path / "gates.json")
        assert ck.io.read_gates(tmp_path / "gates.json") == tree == pickle.loads(pickle.dumps(tree))
        for sample in workspace["samples"]:
            stored = {tuple(entry["path"]): entry["flowjo_count"] for entry in sample["populations"]}
            assert tree.gates_of(sample["name"]).keys() == stored.keys()
            if sample.get("fcs_file"):
                found = counts(ck.io.read_fcs((folder / name).with_name(sample["fcs_file"])), tree)
                computed = {"/".join(path): count for path, count in stored.items() if count >= 0}
                assert found[list(computed)].to_dict() == computed
                compared += len(computed)
    assert compared == 25


def test_labels_agree_with_those_of_flowworkspace(folder, mouse):
    theirs = pd.read_csv(folder / "flowjo_flowsom_mouse/gatingResult.csv", header=None)[0]
    ck.tl.gate(mouse, ck.io.read_gates(folder / MOUSE), populations=sorted(set(theirs) - {"Unlabeled"}))
    assert (mouse.obs["gate_layer1"].astype(object).fillna("Unlabeled") != theirs.to_numpy()).sum() <= 10


def test_earlier_steps_change_nothing(folder, mouse):
    tree = ck.io.read_gates(folder / MOUSE)
    expected = counts(mouse, tree)
    ck.pp.compensate(mouse)
    ck.pp.arcsinh(mouse)
    pd.testing.assert_series_equal(counts(mouse, tree), expected)


def test_a_file_that_was_written_compensated_is_not_compensated_again(folder, mouse, tmp_path):
    ck.io.write_fcs(ck.pp.compensate(mouse, copy=True), tmp_path / "68983.fcs", layer="compensated")
    written = ck.io.read_fcs(tmp_path / "68983.fcs")
    with pytest.raises(ck.InputError, match="written after compensation"):
        ck.tl.gate(written, ck.io.read_gates(folder / MOUSE))
    by_file = g.GateTree({("NK",): g.Range(g.Axis("PE-A"), 2000)})
    pd.testing.assert_series_equal(counts(written, by_file), counts(mouse, by_file))


def test_flowjos_gatingml_export_uses_the_files_matrix(folder, mouse):
    tree = ck.io.read_gates(folder / "flowjo_flowsom_mouse/manualGating.xml")
    assert tree["ID2057965263"].axes[0] == g.Axis("PE-Cy5-A", compensation="file")
    assert counts(mouse, tree).min() > 0


def test_a_study_is_gated_sample_by_sample(folder, edit, tmp_path, caplog):
    def three_samples(found):
        narrower = found[0].replace('min="2277.021491245188"', 'min="9000"')
        ungated = re.sub("(?s)<Subpopulations>.*</Subpopulations>", "", found[0])
        versions = {"a": found[0], "b": narrower, "control": ungated}
        return "".join(
            text.replace('SampleNode name="68983', f'SampleNode name="{name}')
            for name, text in versions.items()
        )

    tree = ck.io.read_gates(edit(MOUSE, ("(?s)<Sample>.*?</Sample>", three_samples)))
    for name in tree.files:
        shutil.copy(folder / "flowjo_flowsom_mouse/68983.fcs", tmp_path / name)
    sheet = pd.DataFrame({"file": [str(tmp_path / name) for name in tree.files], "sample": ["b", "a", "c"]})
    table = ck.get.gate_counts(ck.tl.gate(ck.io.read_study(sheet), tree, copy=True))
    found = table.query("population == 'NK1_1+'").set_index("sample")["count"]
    assert found["b"] == 923 > found["a"] > 0 and "c" not in set(table["sample"])
    assert "no gates for 'c'" in caplog.text


def test_a_renamed_file_is_found_by_its_keywords(folder, tmp_path, caplog):
    cells = ck.io.read_fcs(shutil.copy(folder / "flowjo_flowsom_mouse/68983.fcs", tmp_path / "spleen.fcs"))
    assert counts(cells, ck.io.read_gates(folder / MOUSE))["Lymphocytes"] == 19212
    assert "workspace" not in caplog.text


def test_files_of_one_name_from_different_days_are_told_apart():
    known = {day: SourceFile(("Tube_001.fcs",), {"$DATE": day, "$BTIM": "10:00"}) for day in ("Mon", "Tue")}
    assert match_file(known, "s", "tube_001.FCS", {"$DATE": "Tue"}) == "Tue"
    assert match_file(known, "s", "Tube_001.fcs", {"$DATE": "Wed"}) is None
    with pytest.raises(ck.InputError, match="any of 'Mon', 'Tue'"):
        match_file(known, "s", "Tube_001.fcs", {})


def test_a_new_file_gets_the_gates_only_if_the_samples_share_them(folder, mouse, caplog):
    new = AnnData(mouse.X, var=mouse.var)
    assert counts(new, ck.io.read_gates(folder / MOUSE))["Lymphocytes/Singlets/Singlets2/NK1_1+"] == 923
    assert "does not hold 'sample'" in caplog.text
    with pytest.raises(ck.InputError, match="sample_map="):
        ck.tl.gate(new, ck.io.read_gates(folder / ICS))


def test_boolean_nodes_in_each_samples_own_gates(folder):
    tree = ck.io.read_gates(folder / ICS)
    name = tree.groups["DEN"][0]
    detectors = tree["CD4+"].x.compensation.detectors
    values = np.random.default_rng(0).lognormal(7, 2, (3000, len(detectors) + 5))
    cells = AnnData(
        pd.DataFrame(values, map(str, range(3000)), [*detectors, "Time", "FSC-A", "FSC-H", "FSC-W", "SSC-A"])
    )
    for path in tree.paths[:5]:
        tree.adjust(path, name, g.Range("Time"))
    ck.tl.gate(cells, tree, sample_map={"sample": name})
    ifng, cd107, il2, either, both, without = (
        ck.get.gate_mask(cells, f"CD4+/{label}")
        for label in ("IFNg+", "CD107a+", "IL2+", "CD107a+ or IFNg+", "CD107a+ & IFNg+", "IL2+-")
    )
    assert 0 < both.sum() < either.sum() and il2.any()
    assert (either == ifng | cd107).all() and (both == ifng & cd107).all() and (without == ~il2).all()


def test_groups(folder):
    tree = ck.io.read_gates(folder / "flowjo_8color_no_fcs/8_color_ics.wsp")
    assert Counter(map(len, tree.groups.values()))[3] >= 2
    assert list(ck.io.read_gates(folder / ICS, group="DEN").files) == tree.groups["DEN"]
    with pytest.raises(ck.InputError, match="Did you mean 'DEN'"):
        ck.io.read_gates(folder / ICS, group="DEN1")


def test_time_gates_run_on_flowjos_clock(edit, mouse):
    singlets = r'(min=)"14199.0"(\s+gating:max=)"78643.0"([^/]*name=)"FSC-H"'
    cells = ck.tl.gate(mouse, ck.io.read_gates(edit(MOUSE, (singlets, r'\1"40"\2"60"\3"Time"'))), copy=True)
    ticks = mouse.X[ck.get.gate_mask(cells, "Singlets"), 0] / 0.01
    np.testing.assert_allclose(np.array([ticks.min(), ticks.max()]) * 0.0101614699, [40, 60], atol=0.02)


def test_flowjo_does_not_divide_by_the_gain(folder, edit, mouse):
    mouse.layers["raw"][:, [1, 14]] /= 4
    gains = [(rf'("\$P{n}G"\s+value=)"[^"]*"', r'\1"4"') for n in (2, 15)]
    assert (
        counts(mouse, ck.io.read_gates(edit(MOUSE, *gains)))["Lymphocytes/Singlets/Singlets2/NK1_1+"] == 923
    )


def test_a_rectangle_on_the_end_of_an_axis_takes_the_cells_beyond_it(folder, edit):
    for stated, expected in ("-900", -900), ("-9000", None):
        (_, (low, _)), _ = ck.io.read_gates(edit(MOUSE, ("-1379.4633695770574", stated)))["T cells"].ranges
        assert low == expected
    _, (_, scatter) = ck.io.read_gates(folder / ICS)["Time"].ranges
    assert scatter == (30720, None)


def test_the_outside_of_a_gate(edit, mouse, caplog):
    tree = ck.io.read_gates(edit(MOUSE, ('(PolygonGate eventsInside=)"1"', r'\1"0"')))
    assert counts(mouse, tree)["Lymphocytes"] == 19225 - 19212
    assert "Lymphocytes has 13 cells, not 19,212" in caplog.text


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("gating:PolygonGate", "gating:CurlyQuad"), "gd T cells': A curly quadrant needs"),
        (("transforms:biex", "transforms:miltenyi"), "gd T cells': Its scale, miltenyi, is unknown"),
        (('quadId="-1"', 'adjustX="12"'), "'Lymphocytes': It is magnetic"),
        (
            ("spilloverMatrix prefix", 'spilloverMatrix spectral="1" weightOptAlgorithmType="WLS" prefix'),
            "NK1_1-': .* WLS",
        ),
        (
            (
                "<Transformations>",
                '<DerivedParameters><DerivedParameter name="SSC-W"/></DerivedParameters><Transformations>',
            ),
            "Singlets2': .*derived",
        ),
        (('Workspace version="20.0"', 'Workspace version="1.61"'), "version, 1.61, is unknown"),
    ],
)
def test_what_cannot_be_represented_is_named(edit, change, cause):
    with pytest.raises(ck.InputError, match=cause):
        ck.io.read_gates(edit(MOUSE, change))


def test_skipping_leaves_out_what_depends_on_a_population(folder, edit):
    tree = ck.io.read_gates(
        edit(MOUSE, ("transforms:biex", "transforms:miltenyi")), skip=["ab T cells", "gd T cells"]
    )
    assert len(tree) == 9
    assert not any("IFNg" in label for label in ck.io.read_gates(folder / ICS, skip="IFNg+"))

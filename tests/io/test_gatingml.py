import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import cytokit as ck
from cytokit.methods import gates as g
from tests.planted import planted_cells


@pytest.fixture(scope="module")
def compliance(shared):
    return shared / "gating/gatingml2_compliance"


@pytest.fixture(scope="module")
def cytobank(shared):
    return shared / "gating/cytobank_no_fcs"


def masks(cells, tree):
    cells = ck.tl.gate(cells, tree, copy=True)
    return {path: ck.get.gate_mask(cells, path).to_numpy() for path in tree.paths}


def as_other_programs_see_it(tree, folder):
    ck.io.write_gates(tree, path := folder / "gates.xml")
    assert ck.io.read_gates(path) == tree
    path.write_text(re.sub("<cytokit digest.*</cytokit>", "", path.read_text("utf-8")), "utf-8")
    return ck.io.read_gates(path)


def edited(source, folder, old, new):
    text = source.read_text()
    assert old in text
    (path := folder / source.name).write_text(text.replace(old, new))
    return path


def test_all_51_compliance_results_event_for_event(compliance):
    cells = ck.io.read_fcs(compliance / "data1.fcs")
    truth = {
        path.stem.removeprefix("Results_").replace("ParQuadRect", "ParRectangle1"): np.array(
            path.read_text().split()
        )
        == "1"
        for path in (compliance / "truth").iterdir()
    }
    checked = set()
    for path in (compliance / "gml").iterdir():
        for (*_, name), mask in masks(cells, ck.io.read_gates(path)).items():
            if name in truth:
                np.testing.assert_array_equal(mask, truth[name], f"{name} in {path.name}")
                checked.add(name)
    assert len(checked) == 51


@pytest.mark.parametrize("name", ["gml_all_gates.xml", "gml_ellipsoid3d_gate.xml"])
def test_the_standard_part_of_an_export_holds_the_same_cells(compliance, tmp_path, name):
    cells, tree = ck.io.read_fcs(compliance / "data1.fcs"), ck.io.read_gates(compliance / "gml" / name)
    exported = masks(cells, as_other_programs_see_it(tree, tmp_path))
    for path, mask in masks(cells, tree).items():
        np.testing.assert_array_equal(exported[path], mask)


def test_flowjos_scales_are_traced_for_other_programs(shared, tmp_path):
    folder = shared / "gating/flowjo_flowsom_mouse"
    cells, tree = ck.io.read_fcs(folder / "68983.fcs"), ck.io.read_gates(folder / "gating.wsp")
    off_grid = g.GateTree(
        {
            path: replace(gate, resolution=None) if isinstance(gate, g.Polygon) else gate
            for path, gate in tree.gates.items()
        }
    )
    exported = masks(cells, as_other_programs_see_it(tree, tmp_path))
    for path, mask in masks(cells, off_grid).items():
        np.testing.assert_array_equal(exported[path], mask)


def test_our_own_gates_and_odd_names_export(tmp_path):
    x, y = g.Axis("CD4", g.Arcsinh(2), gain=1.5), g.Axis("CD8", g.Arcsinh(1), ends=(0.2, None))
    tree = g.GateTree()
    tree.add("<T> & 'NK' γδ", g.Range(g.Axis("CD3", g.Arcsinh(5)), 0.4))
    tree.add("1 in 2", g.Ellipse([x, y], (0.3, 2), np.eye(2) / 20), parent="<T> & 'NK' γδ")
    tree.add_quadrants(x, y, (1, 0.1))
    tree.add("FCS", g.Not("1 in 2", g.Range(g.Axis(g.Ratio("CD3", "CD4")), 0.5, 2)))
    tree.add("all", g.And(g.Range(x)))
    expected = masks(planted_cells(), tree)
    tree.adjust("all", "s1", g.Range(x, 1))
    exported = masks(planted_cells(), as_other_programs_see_it(tree, tmp_path))
    for path, mask in expected.items():
        np.testing.assert_array_equal(exported[path], mask, str(path))


def test_an_export_that_was_changed_elsewhere_is_read_as_changed(tmp_path, caplog):
    ck.io.write_gates(g.GateTree({("T",): g.Range(g.Axis("CD3"), 2)}), tmp_path / "gates.xml")
    path = edited(tmp_path / "gates.xml", tmp_path, 'gating:min="2.0"', 'gating:min="3"')
    assert ck.io.read_gates(path)["T"] == g.Range(g.Axis("CD3"), 3)
    assert "Another program changed" in caplog.text


def test_an_inverted_matrix_and_the_bounds_of_a_scale(compliance, tmp_path):
    source = compliance / "gml/gml_matrix_transform_linear_range3c_gate.xml"
    (axis,) = next(iter(ck.io.read_gates(source).gates.values())).axes
    path = edited(source, tmp_path, 'id="MySpill"', 'id="MySpill" transforms:matrix-inverted-already="true"')
    path = edited(path, tmp_path, 'id="Linear_10000_500"', 'id="Linear_10000_500" transforms:boundMax="0.05"')
    (changed,) = next(iter(ck.io.read_gates(path).gates.values())).axes
    np.testing.assert_allclose(changed.compensation.matrix, np.linalg.inv(axis.compensation.matrix))
    assert changed.ends == (None, 0.05)


def test_cytobank_populations_form_a_tree_that_its_counts_fit(cytobank):
    tree = ck.io.read_gates(cytobank / "cytotrol_tcell_cytobank.xml")
    counts = pd.read_csv(cytobank / "cytotrol_tcell_cytobank_counts.csv", skiprows=7, index_col=0).iloc[:, 0]
    assert sorted(tree) == sorted(counts.index)
    assert tree.find("Q1") == ("not debris", "singlets", "CD3", "CD4", "Q1")
    assert all(counts[path[-1]] <= counts[path[-2]] for path in tree.paths[1:])
    assert list(ck.io.read_gates(cytobank / "logtGml.xml")) == [
        "cd3",
        "tsub UR",
        "tsub UL",
        "tsub LL",
        "tsub LR",
    ]


def test_cytobank_gates_are_tailored_by_file_and_take_cells_off_the_scale(cytobank):
    tree = ck.io.read_gates(cytobank / "cytotrol_tcell_cytobank.xml")
    killer = {"FSC-A": 1e5, "FSC-H": 8e4, "SSC-A": 1.4e5, "V450-A": 6000, "B710-A": 300, "R780-A": 6e4}
    killer |= {"G560-A": 180, "G780-A": 4e4, "R660-A": -500, "V545-A": -500}
    values = pd.DataFrame([killer] * 2, ["a", "b"], dtype=float)
    cells = AnnData(
        values, pd.DataFrame({"sample": ["CytoTrol_CytoTrol_1", "CytoTrol_CytoTrol_2"]}, values.index)
    )
    found = {path[-1]: mask.tolist() for path, mask in masks(cells, tree).items()}
    assert found["singlets"] == [True, True] and found["CD3"] == [True, False]
    assert found["CD38 range"][0] and not found["HLA range"][0]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("transforms:hyperlog", "transforms:wobble", r"'ScaleRange2': Its scale, wobble, is unknown"),
        (
            'gating:min="0.95"',
            'gating:min="0,95"',
            r"'RatRange2': <dimension> has '0,95' in place of a number",
        ),
        ('gating:ref="Not1"', 'gating:ref="Not9"', r"'And4': It refers to a gate 'Not9'"),
        ('gating:ref="Range2"', 'gating:ref="And1"', "'And1' are defined by each other"),
        ('gating:parent_id="Polygon1"', 'gating:parent_id="ParAnd2"', "its own ancestor"),
        ('gating:id="Range2"', 'gating:id="Range1"', "Two gates have the identifier"),
        ("</gating:Gating-ML>", "", "damaged"),
    ],
)
def test_faults_are_named(compliance, tmp_path, old, new, cause):
    with pytest.raises(ck.InputError, match=f"(?s)gml_all_gates.xml.*{cause}"):
        ck.io.read_gates(edited(compliance / "gml/gml_all_gates.xml", tmp_path, old, new))


def test_entities_are_refused(tmp_path):
    (tmp_path / "note.txt").write_text("private")
    for definition in '"text"', f'SYSTEM "{(tmp_path / "note.txt").as_uri()}"':
        (path := tmp_path / "gates.xml").write_text(
            f"<!DOCTYPE a [<!ENTITY e {definition}>]><Gating-ML>&e;</Gating-ML>"
        )
        with pytest.raises(ck.InputError, match="XML entities"):
            ck.io.read_gates(path)


def test_other_files_and_names_are_refused(compliance, tmp_path):
    with pytest.raises(ck.InputError, match="not a workspace or Gating-ML"):
        ck.io.read_gates(compliance / "data1.fcs")
    with pytest.raises(ck.InputError, match="no file"):
        ck.io.read_gates(tmp_path / "absent.wsp")
    with pytest.raises(ck.InputError, match=r"End the name in \.json"):
        ck.io.write_gates(g.GateTree({("T",): g.Range("CD3")}), tmp_path / "gates.txt")

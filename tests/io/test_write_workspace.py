from xml.etree import ElementTree

import numpy as np
import pytest
from anndata import AnnData

import cytokit as ck
from cytokit.methods import gates as g
from tests.drawn_gates import every_kind
from tests.fcs_files import SPILL, events, write_flow

MARKERS = ["CD3", "CD14", "CD19"]
GAINS = {"$P1G": 2, "$P2G": 4, "$P3G": 0.5, "$TIMESTEP": 0.01}


def counts(cells, tree):
    return ck.get.gate_counts(ck.tl.gate(cells, tree, copy=True)).set_index(["sample", "path"])["count"]


def study(folder, **keywords):
    for seed, name in enumerate(["a b", "c&d"]):
        values = events(1500, seed) - np.float32([0, 50, 50, 50, 0])
        gains = [keywords.get(f"$P{n}G", 1) for n in (2, 3, 4)]
        values[:, 1:4] = values[:, 1:4] @ SPILL ** (1 + seed) * gains
        markers = ["", *MARKERS, ""]
        write_flow(folder / f"{name}.fcs", values, markers=markers, spill=SPILL ** (1 + seed), **keywords)
    ck.pp.compensate(cells := ck.io.read_study(folder))
    assert (cells.layers["raw"] != cells.X).any()
    return cells


@pytest.mark.parametrize(
    ("transform", "keywords"),
    [("arcsinh", {}), ("arcsinh", GAINS), ("logicle", GAINS), ("biexponential", {})],
)
def test_every_kind_of_gate_reads_back_with_its_counts(tmp_path, transform, keywords):
    getattr(ck.pp, transform)(cells := study(tmp_path, **keywords))
    tree = every_kind(cells, MARKERS)
    tree.add("early", g.Polygon("FSC-A", "Time", [(0, 0), (900, 0), (500, 700), (-5, 300)]))
    tree.add("uncompensated", g.Range(g.Axis("APC-A", compensation=None), 100, 900))
    other = g.Axis("CD3", g.Log(1e5, 4), units="instrument"), g.Axis("CD19", g.Hyperlog(), units="instrument")
    tree.add("other scales", g.Polygon(*other, [(20, 20), (9000, 50), (300, 8000)]))
    ck.io.write_gates(tree, tmp_path / "study.wsp", cells)
    written = ck.io.read_gates(tmp_path / "study.wsp")
    expected = counts(cells, tree).rename(lambda path: path.replace("dim/", "dim\N{DIVISION SLASH}"), level=1)
    found = counts(ck.io.read_study(tmp_path), written)
    # An outline that is curved on FlowJo's scales is traced, which can cost a cell.
    is_traced = expected.index.get_level_values(1).isin(["most/oval", "other scales"])
    assert ((found[expected.index] - expected).abs() <= is_traced).all()
    for (sample, path), count in expected.items():
        assert written.files[f"{sample}.fcs"].counts[written.find(path)] == count


def test_a_real_workspace_keeps_its_counts_groups_and_vertices(shared, tmp_path):
    folder = shared / "data/flowatlas_tissues"
    cells, tree = ck.io.read_study(folder / "samples.csv"), ck.io.read_gates(folder / "workspace.wsp")
    ck.io.write_gates(tree, tmp_path / "again.wsp", cells)
    again = ck.io.read_gates(tmp_path / "again.wsp")
    assert counts(cells, again).equals(counts(cells, tree)) and again.gates == tree.gates
    assert [source.counts for source in again.files.values()] == [
        source.counts for source in tree.files.values()
    ]
    assert again.groups.keys() == tree.groups.keys()

    def structure(path):
        """List each pair of an element and its child, and each attribute, outside the layouts and tables."""
        parts = [part for top in ElementTree.parse(path).getroot() for part in top.iter()]
        return {
            (part.tag, inner) for part in parts for inner in (*part.attrib, *(child.tag for child in part))
        }

    real = [folder / "workspace.wsp", *(shared / "gating").glob("*/*.wsp")]
    assert structure(tmp_path / "again.wsp") <= set.union(*map(structure, real))


def test_an_adjusted_gate_belongs_to_its_sample_and_the_others_to_the_group(tmp_path):
    ck.pp.arcsinh(cells := study(tmp_path))
    ck.io.write_gates(every_kind(cells, MARKERS), tmp_path / "study.wsp", cells[::2].copy())
    root = ElementTree.parse(tmp_path / "study.wsp").getroot()
    own = [node.get("name") for node in root.iterfind(".//Population[@owningGroup='']")]
    assert own == ["γδ"] and root.find("Groups//Population[@name='most']") is not None
    assert {node.get("count") for node in root.iter("Population")} == {"-1"}  # half of each file is missing
    assert [data.get("uri") for data in root.iter("DataSet")] == ["file:a%20b.fcs", "file:c%26d.fcs"]


@pytest.mark.parametrize(
    ("gate", "cause"),
    [
        (g.Range(g.Axis(g.Ratio("FITC-A", "PE-A")), 1), "the ratio"),
        (g.Range(g.Axis("CD3", layer="other"), 1), "CD3 in 'other'"),
        (
            g.Rectangle(
                {g.Axis("PE-A"): (1, 2), g.Axis("PE-A", compensation=g.Spillover([[2]], ["PE-A"])): (1, 2)}
            ),
            "several matrices",
        ),
        (g.Range("CD99", 1), "no channel 'CD99'"),
    ],
)
def test_what_flowjo_cannot_do_is_refused_and_nothing_is_written(tmp_path, gate, cause):
    cells = study(tmp_path)
    cells.layers["other"] = cells.X + 1
    with pytest.raises(ck.InputError, match=f"sample 'a b'.*{cause}"):
        ck.io.write_gates(g.GateTree({("x",): gate}), tmp_path / "study.wsp", cells)
    assert not list(tmp_path.glob("*.wsp"))


def test_gates_on_a_file_that_came_transformed_go_to_flowjo(tmp_path):
    write_flow(tmp_path / "a.fcs", np.arcsinh(events(1500) / 150), markers=["", *MARKERS, ""], spill=None)
    ck.pp.arcsinh(cells := ck.io.read_study(tmp_path))
    ck.io.write_gates(tree := g.GateTree({("x",): g.Range("CD3", 2)}), tmp_path / "study.wsp", cells)
    assert "transformed" in cells.layers
    assert counts(cells, ck.io.read_gates(tmp_path / "study.wsp")).equals(counts(cells, tree))


def test_a_workspace_needs_files(tmp_path):
    tree = g.GateTree({("x",): g.Range("0", 1)})
    for cells, cause in (None, "Give their cells"), (AnnData(np.ones((3, 2))), "did not come from any"):
        with pytest.raises(ck.InputError, match=cause):
            ck.io.write_gates(tree, tmp_path / "study.wsp", cells)


@pytest.mark.parametrize("name", ["study.wsp", "gates.xml", "gates.json"])
def test_the_users_own_file_is_replaced_only_on_request(tmp_path, name):
    (path := tmp_path / name).write_text("the user's")
    cells = study(tmp_path)
    with pytest.raises(ck.InputError, match="overwrite=True"):
        ck.io.write_gates(g.GateTree({("x",): g.Range("CD3", 1)}), path, cells)
    assert path.read_text() == "the user's"
    ck.io.write_gates(g.GateTree({("x",): g.Range("CD3", 1)}), path, cells, overwrite=True)
    ck.io.write_gates(g.GateTree({("y",): g.Range("CD3", 1)}), path, cells)
    assert list(ck.io.read_gates(path)) == ["y"]

"""The widget's commands, without a browser."""

import json

import numpy as np
import pytest

import cytokit as ck
from cytokit.io._gates.regions import bounded, curly_quadrant
from cytokit.methods import gates as g
from cytokit.methods.gates.source_files import SourceFile
from cytokit.pl._widget.editor import Editor
from tests.planted import planted_cells

DRAWN = {
    "polygon": [(0.5, 0), (1, 0), (1, 0.5), (0.6, 0.5)],
    "rectangle": [(1, 0.5), (0.5, 0)],
    "ellipse": [(0.8, 0.2), (1.1, 0.25), (0.75, 0.5)],
    "range": [(0.5, 0.3), (1, 0.3)],
    "quadrant": [(0.5, 0.5)],
}


@pytest.fixture
def cells():
    return planted_cells()


@pytest.fixture
def editor(cells):
    return Editor(cells, g.GateTree(), "CD3", "CD19", None, None)


def run(editor, action, **arguments):
    editor.run(json.loads(json.dumps({"action": action, **arguments})))
    view = json.loads(json.dumps(editor.view(), allow_nan=False))
    return {entry["label"]: entry for entry in view["populations"]}


@pytest.mark.parametrize("kind", DRAWN)
def test_a_drawn_gate_counts_as_it_does_in_python_and_keeps_its_handles(cells, editor, kind):
    shown = run(editor, "draw", kind=kind, points=DRAWN[kind], name="T" * (kind != "quadrant"))
    gate = shown.get("T") or shown["CD3+ CD19-"]
    first = cells.obs["sample"] == "s0"
    assert (
        gate["kind"] == kind and gate["count"] == (first & cells.obs["truth"].isin(["CD4 T", "CD8 T"])).sum()
    )
    ck.tl.gate(cells, editor.snapshot())
    assert ck.get.gate_mask(cells, gate["label"])[first].sum() == gate["count"]
    turned = run(editor, "channels", columns=editor.look.columns[::-1])[gate["label"]]
    same = run(editor, "move", path=gate["path"], points=turned["handles"])[gate["label"]]
    assert same["count"] == gate["count"]
    np.testing.assert_allclose(
        np.ptp(same["outline"], axis=0)[::-1], np.ptp(gate["outline"], axis=0), atol=2e-3
    )


def test_quadrants_move_together(editor):
    run(editor, "draw", kind="quadrant", points=[(0.5, 0.5)])
    shown = run(editor, "move", path=["CD3+ CD19+"], points=[(0.8, 0.2)])
    assert sum(gate["count"] for gate in shown.values()) == 300
    np.testing.assert_allclose([gate["handles"][0] for gate in shown.values()], [(0.8, 0.2)] * 4)


def test_an_adjustment_outlives_changes_for_all_until_it_is_reset(editor):
    run(editor, "draw", kind="range", points=DRAWN["range"], name="T")
    own = run(editor, "move", path=["T"], points=[(0.85, 0), (1, 0)], only_here=True)["T"]
    assert own["adjusted"] and not run(editor, "sample", sample="s1")["T"]["adjusted"]
    run(editor, "move", path=["T"], points=[(0, 0), (1, 0)])
    assert run(editor, "sample", sample="s0")["T"]["count"] == own["count"] < 150
    assert run(editor, "reset", path=["T"])["T"]["count"] == 300
    assert not editor.snapshot().adjustments


def test_a_failed_command_changes_nothing_and_undo_steps_back(editor):
    run(editor, "draw", kind="range", points=DRAWN["range"], name="T")
    run(editor, "parent", path=["T"])
    run(editor, "draw", kind="range", points=DRAWN["range"])
    before = editor.snapshot()
    run(editor, "draw", kind="ellipse", points=[(0.5, 0.5)] * 3)
    assert editor.message and editor.snapshot() == before
    assert list(run(editor, "rename", path=["T", "Gate 1"], name="bright")) == ["T", "bright"]
    assert not run(editor, "remove", path=["T"]) and editor.look.parent == ()
    run(editor, "undo")
    run(editor, "undo")
    assert editor.snapshot() == before
    assert list(run(editor, "redo")) == ["T", "bright"]
    run(editor, "remove", path=["T", "gone"])
    assert "no population 'gone'" in editor.message and editor.view()["can_redo"]


def test_a_gate_for_all_keeps_each_samples_own_matrix(cells):
    matrices = [g.Spillover([(1, spill), (0, 1)], ("CD3", "CD19")) for spill in (0, 0.5)]
    common, own = (
        g.Rectangle({g.Axis(name, compensation=matrix): (-9, 9) for name in ("CD3", "CD19")})
        for matrix in matrices
    )
    editor = Editor(cells, g.GateTree({("all",): common}, {"s1": {("all",): own}}), None, None, None, "s1")
    assert not run(editor, "move", path=["all"], points=DRAWN["rectangle"])["all"]["adjusted"]
    run(editor, "draw", kind="polygon", points=DRAWN["polygon"], name="new")
    for sample, matrix in zip(["s0", "s1"], matrices, strict=True):
        gates = editor.snapshot().gates_of(sample).values()
        assert [gate.axes[1].compensation for gate in gates] == [matrix, matrix]


def test_flowjo_gates_open_on_their_channels_and_can_be_edited(shared):
    folder = shared / "gating/flowjo_flowsom_mouse"
    cells, tree = ck.io.read_fcs(folder / "68983.fcs"), ck.io.read_gates(folder / "gating.wsp")
    editor = Editor(cells, tree, None, None, "T cells", None)
    first = run(editor, "select", path=tree.paths[0])[tree.paths[0][0]]
    for shift in 0.1, -0.05:  # a parent loses cells and gains new ones
        shown = run(editor, "move", path=first["path"], points=np.add(first["handles"], shift).tolist())
        assert [gate["count"] for gate in shown.values()] == list(counts_in_python(cells, editor.snapshot()))
    run(editor, "undo")
    run(editor, "undo")
    gate = run(editor, "select", path=tree.find("gd T cells"))["gd T cells"]
    assert list(cells.var_names[list(editor.look.columns)]) == ["TCRb", "TCRyd"] and gate["count"] == 1470
    assert run(editor, "move", path=gate["path"], points=gate["handles"])["gd T cells"]["count"] == 1470
    assert (
        run(editor, "move", path=gate["path"], points=np.add(gate["handles"], 0.2).tolist())["gd T cells"][
            "count"
        ]
        < 700
    )
    assert tree == ck.io.read_gates(folder / "gating.wsp")


def counts_in_python(cells, tree):
    table = ck.get.gate_counts(ck.tl.gate(cells, tree, copy=True))
    return table.set_index(["sample", "label"])["count"]


def real_cells(shared, name):
    """Give a real study as users prepare it, and two of its markers."""
    if name == "mass":
        cells = ck.io.read_fcs(min((shared / "data/bodenmiller_bcrxl").glob("**/*.fcs")))
        ck.pp.arcsinh(cells)
        return cells, "CD3", "CD4"
    cells = ck.io.read_fcs(shared / "gating/flowjo_flowsom_mouse/68983.fcs")
    ck.pp.compensate(cells)
    if name != "linear":
        getattr(ck.pp, name)(cells)
    return cells, "CD3", "CD19"


@pytest.mark.parametrize(
    "data",
    ["arcsinh", *(pytest.param(name, marks=pytest.mark.slow) for name in ("linear", "logicle", "mass"))],
)
def test_every_tool_works_on_every_scale_of_real_files(shared, data):
    cells, x, y = real_cells(shared, data)
    editor = Editor(cells, g.GateTree(), x, y)
    for scale in "auto", "linear", "log", "biex", "arcsinh":
        run(editor, "scale", axis=0, kind=scale, width=30)
        for kind, points in DRAWN.items():
            shown = run(
                editor, "draw", kind=kind, points=np.subtract(points, 0.1).tolist(), name=f"{scale} {kind}"
            )
            assert not editor.message
    # On scales that they were not drawn on, gates can be picked up and put down unchanged.
    for label, gate in shown.items():
        if gate["kind"] in ("polygon", "rectangle", "range"):
            assert not editor.run({"action": "move", "path": [label], "points": gate["handles"]})
    expected = counts_in_python(cells, editor.snapshot()).droplevel(0)
    assert {label: gate["count"] for label, gate in shown.items()} == expected.to_dict()
    assert all(shown[f"auto {kind}"]["count"] > 50 for kind in DRAWN if kind != "quadrant")


def test_drawn_gates_keep_their_counts_in_a_flowjo_workspace(shared, tmp_path):
    cells, x, y = real_cells(shared, "arcsinh")
    editor = Editor(cells, g.GateTree(), x, y)
    for scale in "auto", "biex":
        run(editor, "scale", axis=0, kind=scale)
        for kind, points in DRAWN.items():
            shown = run(editor, "draw", kind=kind, points=points, name=f"{scale} {kind}")
    ck.io.write_gates(editor.snapshot(), tmp_path / "drawn.wsp", cells)
    counts = counts_in_python(cells, ck.io.read_gates(tmp_path / "drawn.wsp")).droplevel(0)
    assert counts.to_dict() == pytest.approx(
        {name: gate["count"] for name, gate in shown.items()}, abs=5, rel=0.01
    )


def test_medians_are_in_instrument_units(shared):
    cells, x, y = real_cells(shared, "arcsinh")
    editor = Editor(cells, g.GateTree(), x, y)
    run(editor, "draw", kind="range", points=DRAWN["range"], name="T")
    ck.tl.gate(cells, editor.snapshot())
    inside = cells[ck.get.gate_mask(cells, "T"), [x, y]].layers["compensated"]
    np.testing.assert_allclose(editor.scene.medians()[1], np.median(inside, axis=0), rtol=1e-3)


def test_supercells_count_by_their_size(cells):
    cells.obs["supercell_size"] = sizes = np.random.default_rng(0).integers(1, 9, cells.n_obs)
    editor = Editor(cells, g.GateTree(), "CD3", "CD19")
    first = (cells.obs["sample"] == "s0").to_numpy()
    assert editor.view()["all"]["count"] == sizes[first].sum()
    expanded = cells[first, "CD3"].X.ravel().repeat(sizes[first])
    assert editor.scene.medians()[0][0] == pytest.approx(np.median(expanded))


def test_a_quadrant_is_reset_shared_and_deleted_whole(editor):
    run(editor, "draw", kind="quadrant", points=[(0.5, 0.5)])
    for action in "reset", "apply_to_all":
        run(editor, "move", path=["CD3+ CD19+"], points=[(0.8, 0.2)], only_here=True)
        shown = run(editor, action, path=["CD3- CD19-"])
        assert sum(gate["count"] for gate in shown.values()) == 300 and not editor.snapshot().adjustments
    np.testing.assert_allclose(run(editor, "sample", sample="s1")["CD3+ CD19-"]["handles"], [(0.8, 0.2)])
    assert not run(editor, "remove", path=["CD3+ CD19-"])


def test_curly_quadrants_move_and_go_together(shared):
    cells, x, y = real_cells(shared, "linear")
    axes = [bounded(g.Axis(name, g.Biexponential(-100), units="instrument")) for name in (x, y)]
    sides = {"+": (900.0, None), "-": (None, 900.0)}
    tree = g.GateTree({(a + b,): curly_quadrant(axes, [sides[a], sides[b]]) for a in sides for b in sides})
    before = run(editor := Editor(cells, tree), "select", path=["++"])
    for point in (0.6, 0.45), (0.25, 0.3):
        shown = run(editor, "move", path=["++"], points=[point])
        np.testing.assert_allclose([gate["handles"][0] for gate in shown.values()], [point] * 4, atol=1e-4)
        assert sum(gate["count"] for gate in shown.values()) == pytest.approx(cells.n_obs, abs=2)
        assert shown["--"]["count"] != before["--"]["count"]
    assert not run(editor, "remove", path=["--"])


def test_a_copied_subtree_has_its_own_booleans_and_adjustments(cells):
    tree = g.GateTree()
    for name, gate, parent in [
        ("T", g.Range("CD3", 2), None),
        ("rest", g.Not("T"), None),
        ("CD4", g.Range("CD4", 2), "T"),
        ("CD8", g.Range("CD8", 2), "CD4"),
        ("single", g.Not("CD8"), "CD4"),
    ]:
        tree.add(name, gate, parent)
    tree.adjust("CD8", "s1", g.Range("CD8", 1))
    run(editor := Editor(cells, tree), "copy", path=["T", "CD4"])
    run(editor, "paste", path=["rest"])
    shown, pasted = run(editor, "paste", path=["rest"]), editor.snapshot()
    assert pasted["rest/CD4 (2)/single"] == g.Not(("rest", "CD4 (2)", "CD8"))
    assert pasted.gates_of("s1")["rest", "CD4", "CD8"] == pasted.gates_of("s1")["T", "CD4", "CD8"]
    assert {name: gate["count"] for name, gate in shown.items()} == counts_in_python(cells, pasted)[
        "s0"
    ].to_dict()


def test_a_zoom_hides_cells_and_opens_no_side(editor):
    whole = run(editor, "draw", kind="range", points=[(0.5, 0), (0.8, 0)], name="before")["before"]
    run(editor, "style", style="histogram")
    run(editor, "zoom", window=[[0.5, 0.8], [0, 1]])
    assert run(editor, "draw", kind="range", points=[(0.5, 0), (0.8, 0)])["Gate 1"]["count"] == whole["count"]
    assert editor.scene.pictures["cells"]["curve"][0] < 0.5  # the negative cells are not piled there


@pytest.fixture
def atlas(shared):
    folder = shared / "data/flowatlas_tissues"
    return ck.io.read_study(folder / "samples.csv"), ck.io.read_gates(folder / "workspace.wsp")


def test_a_workspace_keeps_the_samples_that_are_not_loaded(atlas):
    cells, tree = atlas
    before, loaded = counts_in_python(cells, tree), "423_Donor_Liver_022"
    editor = Editor(cells[cells.obs["sample"] == loaded].copy(), tree)
    assert editor.snapshot() == tree
    gate = run(editor, "select", path=tree.find("Treg"))["Treg"]
    moved = run(
        editor, "move", path=gate["path"], points=np.add(gate["handles"], 0.05).tolist(), only_here=True
    )
    run(editor, "rename", path=tree.find("B cells"), name="B")
    edited = editor.snapshot()
    after = counts_in_python(cells, edited).rename({"B": "B cells"})
    assert list(after.index[after != before]) == [(loaded, "Treg")]
    assert after[loaded, "Treg"] == moved["Treg"]["count"] and edited.groups == tree.groups
    stored = edited.files[f"{loaded}.fcs"].counts
    assert ("B",) in stored and tuple(gate["path"]) not in stored and len(stored) == len(tree)


def test_the_grid_marks_adjusted_samples_until_a_gate_is_applied_to_all(atlas):
    cells, tree = atlas
    editor, expected = Editor(cells, tree), counts_in_python(cells, tree)

    def tiles():
        gates = {
            tile["sample"]: gate
            for tile in editor.view()["tiles"]
            for gate in tile["gates"]
            if gate["path"] == path
        }
        return [gate["adjusted"] for gate in gates.values()], [gate["count"] for gate in gates.values()]

    run(editor, "select", path=(path := tree.find("CD8")))
    run(editor, "grid", shown=True)
    assert tiles() == ([False, True, True, True, True], list(expected[:, "CD8"]))
    run(editor, "apply_to_all", path=path)
    assert tiles() == ([False] * 5, list(counts_in_python(cells, editor.snapshot())[:, "CD8"]))


def test_a_file_that_is_new_to_a_workspace_can_be_adjusted(shared):
    folder = shared / "gating/flowjo_flowsom_mouse"
    cells, tree = ck.io.read_fcs(folder / "68983.fcs"), ck.io.read_gates(folder / "gating.wsp")
    tree.files = {"other.fcs": SourceFile(("other.fcs",))}
    editor = Editor(cells, tree)
    gate = run(editor, "select", path=tree.find("B cells"))["B cells"]
    run(editor, "move", path=gate["path"], points=np.add(gate["handles"], 0.1).tolist(), only_here=True)
    run(editor, "undo")
    count = run(editor, "redo")["B cells"]["count"]
    assert counts_in_python(cells, editor.snapshot()).droplevel(0)["B cells"] == count != gate["count"]
    assert editor.snapshot().gates_of("other.fcs") == tree.gates


def test_channels_without_a_gate_take_the_workspaces_matrix(shared):
    folder = shared / "gating/flowjo_flowsom_mouse"
    cells, tree = ck.io.read_fcs(folder / "68983.fcs"), ck.io.read_gates(folder / "gating.wsp")
    matrix = tree["T cells"].axes[0].compensation
    tree.remove("T cells")
    editor = Editor(cells, tree, "CD3", "TCRb")
    run(editor, "draw", kind="polygon", points=DRAWN["polygon"], name="new")
    assert [axis.compensation for axis in editor.snapshot()["new"].axes] == [matrix, matrix]
    titles = [axis["title"] for axis in Editor(cells, g.GateTree(), "CD3", "FSC-A").view()["axes"]]
    assert titles[0].endswith("uncompensated") and titles[1] == "FSC-A"


@pytest.fixture
def draw(cells, tmp_path, monkeypatch):
    """Open a widget in a folder of its own, and draw ranges with these names."""
    pytest.importorskip("anywidget")
    monkeypatch.chdir(tmp_path)

    def draw(*names, widget=None, cells=cells, **options):
        widget = widget or ck.pl.draw_gates(cells, x="CD3", y="CD19", **options)
        for name in names:
            widget._receive(
                widget, {"action": "draw", "kind": "range", "points": DRAWN["range"], "name": name}, []
            )
        return widget

    return draw


def test_the_same_call_goes_on_with_the_saved_work(cells, draw, tmp_path):
    assert draw().file is None and not list(tmp_path.iterdir())
    first, ungated = draw("a"), cells.copy()
    assert list(ck.io.read_gates(first.file)) == list(draw().gates) == ["a"]
    # Applying the gates changes what the call starts from, and a new kernel changes it back.
    ck.tl.gate(cells, draw().gates)
    draw("b")
    assert list(draw().gates) == list(draw(cells=ungated).gates) == ["a", "b"]
    assert list(draw(save_to=False).gates) == ["a"]


def test_other_studies_and_other_trees_start_afresh(cells, draw):
    draw("a")
    other = cells.copy()
    other.obs["sample"] = "another"
    assert not draw(cells=other).gates
    assert list(draw("b", gates=g.GateTree({("T",): g.Range("CD3", 2)})).gates) == ["T", "b"]
    assert list(draw(cells=cells[:400].copy()).gates) == ["a"]


def test_two_open_editors_do_not_overwrite_each_other(draw):
    first, second = draw("a"), draw()
    draw("b", widget=first)
    draw("c", widget=second)
    assert first.gates  # and reading an older editor does not make its work the newest
    assert [list(ck.io.read_gates(each.file)) for each in (first, second)] == [["a", "b"], ["a", "c"]]
    assert list(draw().gates) == ["a", "c"]


def test_a_named_file_is_taken_up_and_another_file_is_left_alone(draw, tmp_path):
    widget = draw("a", save_to="mine.json")
    ck.io.write_gates(widget.gates, "mine.json")
    draw("b", widget=widget)
    widget = draw(save_to="mine.json")
    assert list(widget.gates) == ["a", "b"]
    widget._receive(widget, {"action": "undo"}, [])
    assert not widget.gates
    (tmp_path / "notes.json").write_text("{}")
    with pytest.raises(ck.InputError, match="Name another file"):
        draw(save_to="notes.json")
    assert "not saved" in draw("a", save_to="notes.json/gates.json").saved["problem"]

import anndata
import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from cytokit.methods import gates as g
from tests.fcs_files import SPILL, events, write_flow
from tests.planted import planted_cells


@pytest.fixture
def tree():
    tree = g.GateTree()
    tree.add("T", g.Range("CD3", 2))
    tree.add("B", g.Rectangle({"CD19": (2, None), "CD3": (None, 2)}))
    tree.add("Mono/DC", g.Range("CD14/VIVID", 2))
    tree.add("CD4 T", g.Polygon("CD4", "CD8", [(2, -2), (9, -2), (9, 2), (2, 2)]), parent="T")
    tree.add("CD8 T", g.Ellipse(["CD4", "CD8"], (0.3, 4.3), np.diag([2, 2]) ** 2), parent="T")
    return tree


@pytest.fixture
def cells():
    return planted_cells()


@pytest.fixture
def mouse(shared):
    return ck.io.read_fcs(shared / "gating/flowjo_flowsom_mouse/68983.fcs")


def test_layers_go_by_depth_and_are_missing_where_ungated(cells, tree):
    ck.tl.gate(cells, tree)
    truth = cells.obs["truth"].astype(str)
    is_t = truth.str.endswith(" T")
    assert cells.obs["gate_layer1"].tolist() == truth.mask(is_t, "T").tolist()
    assert cells.obs["gate_layer2"][is_t].tolist() == truth[is_t].tolist()
    assert cells.obs["gate_layer2"][~is_t].isna().all()


def test_chosen_layers_replace_those_of_an_earlier_run(cells, tree):
    ck.tl.gate(cells, tree)
    ck.tl.gate(cells, tree, populations=["T", "CD4 T", "CD8 T", "B", "Mono/DC"])
    assert cells.obs["gate_layer1"].tolist() == cells.obs["truth"].tolist()
    assert "gate_layer2" not in cells.obs
    ck.tl.gate(cells, tree, populations=[["T"], ["B", "CD8 T"]], key_added="mine")
    assert list(cells.obs["mine_layer2"].cat.categories) == ["B", "CD8 T"]


def test_overlap_goes_to_the_deepest_population_then_the_first_and_masks_stay_exact(cells):
    tree = g.GateTree()
    for name in "first", "second":
        tree.add(name, g.Range("CD3", 2))
    tree.add("child", g.Range("CD8", 2), parent="second")
    ck.tl.gate(cells, tree)
    labels = cells.obs.groupby("truth", observed=True)["gate_layer1"].unique()
    assert (list(labels["CD4 T"]), list(labels["CD8 T"])) == (["first"], ["second"])
    for name in "first", "second":
        np.testing.assert_array_equal(ck.get.gate_mask(cells, name), cells.X[:, 0] >= 2)


def test_boolean_gates_combine_populations_and_regions(cells, tree):
    tree.add("other", g.Not("T", "B"))
    tree.add("killers and B", g.Or(g.And("T", g.Not(g.Range("CD4", 2))), "B"))
    ck.tl.gate(cells, tree)
    assert set(cells.obs["truth"][ck.get.gate_mask(cells, "other")]) == {"Mono/DC"}
    assert (
        ck.get.gate_mask(cells, "killers and B").tolist() == cells.obs["truth"].isin(["CD8 T", "B"]).tolist()
    )
    tree.adjust("T", "s2", g.Not("other"))
    with pytest.raises(ck.InputError, match="defined by each other"):
        ck.tl.gate(cells, tree)


def test_counts_honour_adjustments_weights_masks_and_subsets(cells, tree):
    cells = cells[np.random.default_rng(0).permutation(cells.n_obs)].copy()
    cells.obs["supercell_size"] = np.arange(cells.n_obs) % 7 + 1
    cells.obs["kept"] = np.arange(cells.n_obs) % 5 > 0
    tree.adjust("T", "s1", g.Range("CD3", 99))
    ck.tl.gate(cells, tree, mask_obs="kept")
    assert cells.obs["gate_layer1"][~cells.obs["kept"]].isna().all()
    subset = cells[cells.obs["sample"] != "s3"]
    counts = ck.get.gate_counts(subset).set_index(["sample", "population"])
    sizes = (
        subset.obs.query("kept and sample == 's0'").groupby("truth", observed=True)["supercell_size"].sum()
    )
    row = counts.loc["s0", "CD8 T"]
    assert (row["parent"], row["path"], row["count"]) == ("T", "T/CD8 T", sizes["CD8 T"])
    assert row["percent_of_parent"] == pytest.approx(100 * sizes["CD8 T"] / sizes[["CD4 T", "CD8 T"]].sum())
    assert row["percent_of_total"] == pytest.approx(100 * sizes["CD8 T"] / sizes.sum())
    assert counts.loc[("s1", "CD8 T"), "count"] == 0 and np.isnan(
        counts.loc[("s1", "CD8 T"), "percent_of_parent"]
    )
    assert len(counts) == 3 * 5


def test_one_sample_at_a_time_on_one_core_gives_the_same_labels(tree):
    cells = planted_cells(70_000, 2)
    tree.adjust("T", "s1", g.Range("CD3", 4.3))
    ck.tl.gate(cells, tree, n_jobs=2)
    parts = [
        ck.tl.gate(cells[cells.obs["sample"] == name], tree, n_jobs=1, copy=True) for name in ("s0", "s1")
    ]
    pd.testing.assert_series_equal(
        pd.concat([part.obs["gate_layer2"] for part in parts]), cells.obs["gate_layer2"]
    )


def test_hundreds_of_populations(cells):
    tree, cuts = g.GateTree(), np.linspace(-3, 8, 301)
    for number in range(300):
        tree.add(str(number), g.Range("CD4", cuts[number], cuts[number + 1]))
    ck.tl.gate(cells, tree)
    expected = np.searchsorted(cuts, cells.X[:, 1], "right") - 1
    np.testing.assert_array_equal(cells.obs["gate_layer1"].astype(int), expected)
    assert ck.get.gate_counts(cells)["count"].sum() == cells.n_obs


@pytest.mark.filterwarnings("ignore:.*(zarr|Zarr|shard|Consolidated)")
def test_results_survive_saving(cells, tree, tmp_path):
    ck.tl.gate(cells, tree)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    cells.write_zarr(tmp_path / "cells.zarr")
    for reloaded in anndata.read_h5ad(tmp_path / "cells.h5ad"), anndata.read_zarr(tmp_path / "cells.zarr"):
        assert ck.get.gates(reloaded) == tree
        pd.testing.assert_frame_equal(ck.get.gate_counts(reloaded), ck.get.gate_counts(cells))


def test_layers_serve_as_groups_in_a_test(cells, tree):
    ck.tl.gate(cells, tree)
    contrast = ("condition", "treated", "control")
    table = ck.tl.differential_abundance(cells, "gate_layer1", design="~ condition", contrast=contrast)
    assert {"T", "B", "Mono/DC"} <= set(table["population"])


def test_a_missing_channel_names_the_gate_and_writes_nothing(cells, tree):
    tree.add("NK", g.Range("CD65", 2), parent="B")
    with pytest.raises(ck.InputError, match=r"gate 'B/NK' to sample 's0'.*'CD65'"):
        ck.tl.gate(cells, tree)
    assert "gate_layer1" not in cells.obs and not cells.obsm
    with pytest.raises(ck.InputError, match=r"Run ck\.tl\.gate"):
        ck.get.gate_counts(cells)


def test_no_cells_give_no_counts(cells, tree):
    assert ck.get.gate_counts(ck.tl.gate(cells[:0], tree, copy=True)).empty


@pytest.mark.parametrize("matrix", ["none", "own", "given", "by sample"])
def test_plain_names_remember_their_compensation_and_scale(mouse, matrix):
    half = (ck.get.spillover(mouse) + np.eye(11)) / 2
    if matrix != "none":
        ck.pp.compensate(mouse, {"own": None, "given": half, "by sample": {"68983": half}}[matrix])
    ck.pp.arcsinh(mouse, 300)
    tree = g.GateTree()
    tree.add("T", g.Polygon("CD3", "CD19", [(1, -1), (6, -1), (6, 2), (2, 1)]))
    expected = ck.get.gate_mask(ck.tl.gate(mouse, tree, copy=True), "T")
    ck.tl.gate(mouse, tree)
    remembered = ck.get.gates(mouse)
    assert remembered["T"].x.scale == g.Arcsinh(300) and expected.sum() > 1000
    ck.pp.logicle(mouse)
    ck.tl.gate(mouse, remembered)
    pd.testing.assert_series_equal(ck.get.gate_mask(mouse, "T"), expected)


def test_gates_on_raw_values_refuse_cells_that_have_lost_them(mouse):
    ck.pp.arcsinh(mouse)
    del mouse.layers["raw"]
    with pytest.raises(ck.InputError, match=r"layers\['raw'\] is gone"):
        ck.tl.gate(mouse, g.GateTree({("T",): g.Range(g.Axis("CD3"), 1000)}))


def test_samples_go_together_only_if_their_matrices_and_gates_agree(tmp_path):
    values = events(400)
    for name, spill in zip("abcd", [SPILL, np.eye(3), SPILL, SPILL], strict=True):
        write_flow(tmp_path / f"{name}.fcs", values, spill=spill)
    tree = g.GateTree()
    tree.add("bright", g.Range(g.Axis("PE-A"), 300))
    tree.adjust("bright", "d", g.Range(g.Axis("PE-A"), 900))
    cells = ck.tl.gate(ck.io.read_study(tmp_path), tree, copy=True)
    pe = (values[:, 1:4] @ np.linalg.inv(SPILL))[:, 1]
    expected = np.r_[pe >= 300, values[:, 2] >= 300, pe >= 300, pe >= 900]
    np.testing.assert_array_equal(ck.get.gate_mask(cells, "bright"), expected)

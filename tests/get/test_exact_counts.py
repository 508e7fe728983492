"""Gates that overlap, and labels that supercells mix, keep their true counts."""

import anndata
import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from cytokit._core import provenance
from cytokit._study.makeup import exact_slots, join_exact_slots
from cytokit.methods import gates as g
from tests.planted import planted_cells

DESIGN = {"design": "~ condition", "contrast": ("condition", "treated", "control")}
TYPE_MARKERS = ["CD3", "CD4", "CD8", "CD19"]


def gated(**options):
    cells, tree = planted_cells(400, 6), g.GateTree()
    tree.add("T", g.Range("CD3", 2))
    tree.add("CD56+", g.Range("CD56", 0.3), parent="T")
    tree.add("CD14+", g.Range("CD14/VIVID", 0.4), parent="T")
    tree.add("both", g.And("CD56+", "CD14+"), parent="T")
    tree.add("B", g.Range("CD19", 2))
    ck.tl.gate(cells, tree, **options)
    chance = np.where(cells.obs["condition"] == "treated", 0.25, 0.05)
    cells.obs["cycling"] = np.random.default_rng(0).random(cells.n_obs) < chance
    cells.obs["Ki67"] = pd.Categorical(np.where(cells.obs["cycling"], "Ki67+", "Ki67-"))
    return cells


def true_counts(cells):
    masks = pd.DataFrame({name: ck.get.gate_mask(cells, name) for name in ck.get.gates(cells)})
    return masks.groupby(cells.obs["sample"], observed=True).sum()


def assert_same(found, expected):
    assert list(found.columns) == list(expected.columns)
    np.testing.assert_allclose(found.to_numpy(float), expected.to_numpy(float), rtol=1e-5, atol=1e-6)


@pytest.fixture
def cells():
    return gated()


@pytest.fixture
def supercells(cells):
    return ck.tl.supercells(cells, markers=TYPE_MARKERS)


def test_overlapping_gates_keep_all_their_cells(cells, supercells):
    truth = true_counts(cells)
    assert truth["both"].min() > 20 and "both" not in set(cells.obs["gate_layer2"])
    for data in cells, supercells, cells[::1].copy():
        assert_same(ck.get.counts(data, "gate"), truth)
        assert_same(ck.get.counts(data, "gate_layer2"), truth[["CD56+", "CD14+", "both"]])
        assert ck.get.gate_counts(data)["count"].tolist() == truth.to_numpy().ravel().tolist()
        summary = ck.get.population_summary(data, "gate_layer2", statistics=())
        np.testing.assert_allclose(summary["both | % of parent"], 100 * truth["both"] / truth["T"])
    subset = cells[cells.obs["condition"] == "treated"]  # which drops the category "both"
    assert_same(ck.get.counts(subset, "gate_layer2"), true_counts(subset)[["CD56+", "CD14+", "both"]])


@pytest.mark.parametrize("statistic", ["mean", "median", "sd"])
def test_markers_are_summarised_over_a_gates_true_members(cells, statistic):
    table = ck.get.pseudobulk(cells, "gate", statistic=statistic)
    for name in ck.get.gates(cells):
        own = cells[ck.get.gate_mask(cells, name)]
        expected = own.to_df().groupby(own.obs["sample"], observed=True).agg(statistic.replace("sd", "std"))
        assert_same(table.loc[name], expected)


def test_supercells_within_gates_keep_their_means(cells):
    supercells = ck.tl.supercells(cells, within="gate")
    assert_same(ck.get.pseudobulk(supercells, "gate"), ck.get.pseudobulk(cells, "gate"))


def test_a_gate_is_a_parent_with_all_its_cells(cells, supercells):
    truth = true_counts(cells)
    for data in cells, supercells:
        shares = ck.get.frequencies(data, "gate", parent="CD14+")
        assert list(shares) == ["CD56+", "both"]
        np.testing.assert_allclose(shares["CD56+"], truth["both"] / truth["CD14+"])


def test_an_edited_layer_is_taken_as_it_stands(cells):
    cells.obs.loc[cells.obs["truth"] == "CD8 T", "gate_layer1"] = "B"
    assert_same(
        ck.get.counts(cells, "gate_layer1"), pd.crosstab(cells.obs["sample"], cells.obs["gate_layer1"])
    )


def test_cells_that_were_not_gated_are_in_no_total():
    cells = gated(mask_obs=np.arange(2400) % 2 == 0)
    np.testing.assert_allclose(ck.get.frequencies(cells, "gate"), true_counts(cells) / 200)


def test_a_gate_that_a_sample_lacks_is_missing_not_zero(cells):
    tree = ck.get.gates(cells)
    tree.set_gates("s0", {path: gate for path, gate in tree.gates.items() if path != ("B",)})
    ck.tl.gate(cells, tree)
    assert ck.get.counts(cells, "gate")["B"].isna().tolist() == [True] + 5 * [False]
    table = ck.tl.differential_abundance(cells, "gate", **DESIGN).set_index("population")
    assert table["n_samples"].tolist() == [6, 6, 6, 6, 5] and table["p_value"].notna().all()


def test_a_label_made_on_cells_keeps_its_counts(cells, supercells, tmp_path):
    plain = ck.tl.supercells(planted_cells(400, 6), markers=TYPE_MARKERS)
    np.testing.assert_array_equal(supercells.X, plain.X)  # and does not shape the supercells
    supercells.write_h5ad(tmp_path / "supercells.h5ad")
    coarser = ck.tl.supercells(supercells.copy(), gamma=3)
    for data in supercells, anndata.read_h5ad(tmp_path / "supercells.h5ad"), coarser:
        for key, options in [
            ("Ki67", {}),
            ("cycling", {}),
            ("Ki67", {"parent": "both"}),
            ("gate", {"mask_obs": "cycling"}),
            ("truth", {"parent": "Ki67+"}),
        ]:
            assert_same(ck.get.counts(data, key, **options), ck.get.counts(cells, key, **options))
    controls = supercells[supercells.obs["condition"] == "control"].copy()  # no supercell is called Ki67+
    assert_same(ck.get.counts(controls, "Ki67"), ck.get.counts(cells, "Ki67").iloc[::2])
    ours, theirs = (ck.tl.differential_abundance(data, "Ki67", **DESIGN) for data in (supercells, cells))
    pd.testing.assert_frame_equal(ours, theirs)


def test_labels_of_cells_and_of_supercells_combine(cells, supercells):
    supercells.obs["half"] = pd.Categorical(np.resize(["a", "b"], supercells.n_obs))
    ck.tl.expand(supercells, cells, "half")
    assert_same(ck.get.counts(supercells, "Ki67", parent="a"), ck.get.counts(cells, "Ki67", parent="a"))


def test_renamed_labels_stay_exact_and_new_ones_are_the_supercells_own(cells, supercells):
    supercells.obs["Ki67"] = supercells.obs["Ki67"].cat.rename_categories(["on", "off"])
    assert_same(
        ck.get.counts(supercells, "Ki67"), ck.get.counts(cells, "Ki67").set_axis(["on", "off"], axis=1)
    )
    supercells.obs["Ki67"] = pd.Categorical(np.resize(["Ki67+", "Ki67-"], supercells.n_obs))
    ck.tl.gate(supercells, ck.get.gates(cells))
    sizes, sample = supercells.obs["supercell_size"], supercells.obs["sample"]
    assert_same(
        ck.get.counts(supercells, "Ki67"), pd.crosstab(sample, supercells.obs["Ki67"], sizes, aggfunc="sum")
    )
    expected = (sizes * ck.get.gate_mask(supercells, "both")).groupby(sample, observed=True).sum()
    np.testing.assert_array_equal(ck.get.counts(supercells, "gate")["both"], expected)


def test_supercells_made_sample_by_sample_are_joined_with_their_counts(cells):
    cells.obs.loc[cells.obs["sample"] == "s2", ["Ki67", "cycling", "truth"]] = "Ki67-", False, "B"
    cells.obs.loc[cells.obs["sample"] == "s4", "Ki67"] = "Ki67+"
    parts = [
        ck.tl.supercells(cells[cells.obs["sample"] == f"s{at}"].copy(), within="gate") for at in range(6)
    ]
    joined = anndata.AnnData(np.vstack([part.X for part in parts]), pd.concat(part.obs for part in parts))
    provenance.store(joined, "gate_tree", provenance.stored(cells, "gate_tree"))
    join_exact_slots(joined, list(map(exact_slots, parts)), list(map(len, parts)))
    for key in "gate", "Ki67", "truth":
        expected = ck.get.counts(cells, key, parent="T")
        assert_same(ck.get.counts(joined, key, parent="T")[expected.columns], expected)


def test_gates_are_tested_as_shares_of_their_parents_or_of_both(cells):
    truth, treated = true_counts(cells), np.arange(6) % 2 == 1
    table = ck.tl.differential_abundance(cells, "gate", share_of="both", **DESIGN)
    rows = table[table["population"] == "both"]
    assert rows[["share_of", "denominator"]].to_numpy().tolist() == [["parent", "T"], ["all", "all cells"]]
    for (_, row), whole in zip(rows.iterrows(), (truth["T"], 400), strict=True):
        odds = np.log((truth["both"] + 0.5) / (whole - truth["both"] + 0.5))
        assert row["effect"] == pytest.approx(odds[treated].mean() - odds[~treated].mean())
        assert row["mean_treated"] == pytest.approx((truth["both"] / whole)[treated].mean())
    pd.testing.assert_frame_equal(ck.tl.differential_abundance(cells, "gate", **DESIGN), table[:5])


def test_one_growing_lineage_does_not_shrink_the_types_of_another():
    cells = planted_cells(1000, 8)
    cells.obs["cell_type"] = cells.obs["truth"]
    cells.obs["lineage"] = cells.obs["truth"].astype(str).str.replace(r"CD\d ", "", regex=True)
    cells.obs["supercell_size"] = np.where(
        (cells.obs["truth"] == "B") & (cells.obs["condition"] == "treated"), 8, 1
    )
    table = ck.tl.differential_abundance(cells, "cell_type", share_of="both", **DESIGN).set_index(
        ["population", "share_of"]
    )
    assert table.loc[("CD4 T", "all"), "fdr"] < 1e-4 and table.loc[("CD4 T", "parent"), "fdr"] > 0.05
    assert table.loc[("B", "parent"), "denominator"] == "all cells"  # it is its whole lineage
    assert table.loc["B", "p_value"].nunique() == 1


def test_plots_draw_true_shares_with_the_control_on_the_left(cells):
    cells.obs["condition"] = cells.obs["condition"].cat.reorder_categories(["treated", "control"])
    truth, results = true_counts(cells), ck.tl.differential_abundance(cells, "gate", **DESIGN)
    (panel,) = ck.pl.abundance(cells, "gate", "condition", results=results, populations="both").axes
    assert [label.get_text() for label in panel.get_xticklabels()] == ["control", "treated"]
    assert panel.get_ylabel() == "% of T"
    np.testing.assert_allclose(
        panel.collections[-1].get_offsets()[:, 1], (100 * truth["both"] / truth["T"]).iloc[[0, 2, 4, 1, 3, 5]]
    )
    ck.pl.state_heatmap(cells, "gate", "condition", results=ck.tl.differential_state(cells, "gate", **DESIGN))
    ck.pl.composition(cells, "gate", order=["T", "B"])
    with pytest.raises(ck.InputError, match="cannot be stacked"):
        ck.pl.composition(cells, "gate_layer2")


@pytest.mark.parametrize("join", ["inner", "outer"])
def test_supercells_joined_by_anndata_say_if_their_counts_are_no_longer_exact(
    cells, supercells, join, caplog
):
    halves = [supercells[supercells.obs["batch"] == name] for name in "AB"]
    assert_same(
        ck.get.counts(anndata.concat(halves, join=join, uns_merge="first"), "Ki67"),
        ck.get.counts(cells, "Ki67"),
    )
    apart = [ck.tl.supercells(cells[cells.obs["batch"] == name].copy()) for name in "AB"]
    for order, uns_merge in (apart, None), (apart, "first"), (apart[::-1], "first"):
        caplog.clear()
        counts = ck.get.counts(anndata.concat(order, join=join, uns_merge=uns_merge), "Ki67")
        assert (counts.sum(axis=1) == 400).all() and "joined without the record" in caplog.text

import anndata
import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from cytokit.methods.supercells import BlockWard
from tests.planted import planted_cells


@pytest.fixture
def cells():
    cells = planted_cells(n_samples=3)
    cells.layers["raw"] = np.sinh(cells.X) * 5
    return cells[np.random.default_rng(0).permutation(cells.n_obs)[:850]].copy()


def by_supercell(cells, values):
    return pd.DataFrame(values).groupby(cells.obs["supercell"].astype(str).to_numpy())


@pytest.mark.parametrize("gamma", [1, 7.5, 20, 10_000])
def test_each_sample_gets_its_share_and_keeps_its_cells(cells, gamma):
    supercells = ck.tl.supercells(cells, gamma=gamma)
    counts = cells.obs["sample"].value_counts()
    assert supercells.obs["sample"].value_counts().to_dict() == {
        sample: max(1, round(count / gamma)) for sample, count in counts.items()
    }
    owners = supercells.obs.loc[cells.obs["supercell"]]
    for column in "sample", "condition", "batch":
        assert list(owners[column]) == list(cells.obs[column])
    assert supercells.obs["supercell_size"].to_dict() == cells.obs["supercell"].value_counts().to_dict()


@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_every_layer_is_aggregated(cells, statistic):
    supercells = ck.tl.supercells(cells, statistic=statistic, markers=["CD3", "CD4"])
    for ours, values in (supercells.X, cells.X), (supercells.layers["raw"], cells.layers["raw"]):
        expected = by_supercell(cells, values).agg(statistic).loc[supercells.obs_names]
        np.testing.assert_allclose(ours, expected, rtol=1e-5, atol=1e-5)


def test_labels_go_by_majority_and_measurements_by_mean():
    obs = pd.DataFrame(
        {
            "gate": pd.Categorical(["T", None, None, "B", "T", "T"]),
            "text": ["a", "b", "b", "c", "c", "a"],
            "flag": [True, True, False, False, False, True],
            "score": [1.0, np.nan, 2.0, 3.0, 4.0, 8.0],
        },
        index=list("abcdef"),
    )
    cells = anndata.AnnData(np.repeat([[0], [9]], 3, axis=0).astype(np.float32), obs)
    result = ck.tl.supercells(cells, gamma=3).obs.loc[cells.obs["supercell"].iloc[[0, 3]]]
    assert result["gate"].isna().tolist() == [True, False] and result["gate"].iloc[1] == "T"
    assert result[["text", "flag", "score"]].to_numpy().tolist() == [["b", True, 1.5], ["c", False, 5.0]]


def test_a_new_gamma_cuts_the_stored_tree(cells, monkeypatch, tmp_path):
    fresh = ck.tl.supercells(cells.copy(), gamma=50)
    ck.tl.supercells(cells, gamma=10)
    fine = cells.obs["supercell"]
    cells.write_h5ad(tmp_path / "cells.h5ad")
    cells = anndata.read_h5ad(tmp_path / "cells.h5ad")
    monkeypatch.delattr(BlockWard, "fit")
    np.testing.assert_array_equal(ck.tl.supercells(cells, gamma=50).X, fresh.X)
    assert (cells.obs["supercell"].groupby(fine, observed=True).nunique() == 1).all()


def test_changed_cells_get_a_new_tree(cells):
    ck.tl.supercells(cells)
    cells.X[:, 0] *= -3
    for changed in cells, cells[::2].copy():
        plain = anndata.AnnData(changed.X, changed.obs[["sample"]])
        np.testing.assert_array_equal(ck.tl.supercells(changed).X, ck.tl.supercells(plain).X)


def test_a_sample_does_not_depend_on_the_others(cells):
    together = ck.tl.supercells(cells)
    alone = ck.tl.supercells(cells[cells.obs["sample"] == "s1"].copy())
    np.testing.assert_array_equal(together[alone.obs_names].X, alone.X)


def test_within_keeps_labels_apart_and_the_mask_leaves_cells_out(cells):
    cells.obs["coin"] = pd.Categorical(np.random.default_rng(1).choice(["heads", None], cells.n_obs))
    cells.obs["keep"] = cells.obs["truth"] != "B"
    supercells = ck.tl.supercells(cells, within="coin", mask_obs="keep")
    assert (cells.obs["supercell"].notna() == cells.obs["keep"]).all()
    ck.tl.expand(supercells, cells, "coin", key_added="back")
    kept = cells.obs[cells.obs["keep"]]
    assert kept["back"].equals(kept["coin"])


def test_supercells_of_supercells_keep_counts_and_means(cells):
    coarse = ck.tl.supercells(ck.tl.supercells(cells, gamma=3), gamma=5)
    sizes = coarse.obs["supercell_size"]
    assert sizes.sum() == cells.n_obs
    np.testing.assert_allclose(np.average(coarse.X, axis=0, weights=sizes), cells.X.mean(axis=0), rtol=1e-5)


def test_purity(cells):
    ck.tl.supercells(cells)
    assert (ck.get.purity(cells, "truth")["purity"] == 1).all()
    cells.obs["coin"] = np.random.default_rng(1).choice(["heads", "tails", None], cells.n_obs)
    table = ck.get.purity(cells, "coin")
    tally = pd.crosstab(cells.obs["supercell"], cells.obs["coin"]).loc[table.index]
    np.testing.assert_allclose(table["purity"], tally.max(axis=1) / tally.sum(axis=1))


def test_expand_takes_subsets_and_stays_writable(cells, tmp_path):
    supercells = ck.tl.supercells(cells)
    supercells.obs["large"] = supercells.obs["supercell_size"] > 20
    supercells.obs["name"] = supercells.obs["truth"].astype(str)
    supercells.obsm["X_map"] = supercells.X[:, :2]
    ck.tl.expand(supercells[supercells.obs["truth"] != "B"], cells, ["name", "large", "X_map"])
    is_b = (cells.obs["truth"] == "B").to_numpy()
    assert list(cells.obs["name"][~is_b]) == list(cells.obs["truth"][~is_b])
    assert (cells.obs["large"].isna() == is_b).all()
    assert (np.isnan(cells.obsm["X_map"][:, 0]) == is_b).all()
    cells.write_h5ad(tmp_path / "cells.h5ad")


def test_expand_refuses_supercells_of_an_earlier_cut(cells):
    earlier = ck.tl.supercells(cells)
    ck.tl.supercells(cells, rng=1)
    with pytest.raises(ck.InputError, match="other supercells"):
        ck.tl.expand(earlier, cells, "truth")
    earlier.uns.clear()
    with pytest.raises(ck.InputError, match="other supercells"):
        ck.tl.expand(earlier, cells, "truth")

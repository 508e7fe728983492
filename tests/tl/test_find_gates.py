import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import cytokit as ck
from cytokit.methods.gates import GateTree, Range
from tests import simulated


def cloud(n, seed):
    """The target lies past a diagonal of two markers, within a band of a third, and high on a fourth."""
    cells = AnnData(values := np.random.default_rng(seed).normal(size=(n, 10)).astype(np.float32))
    is_target = (values[:, 1] > values[:, 4] + 0.5) & (np.abs(values[:, 6]) < 1) & (values[:, 8] > 0.3)
    cells.obs["label"] = pd.Categorical(np.where(is_target, "target", None))
    return cells


def purity_and_yield(cells, tree, label="target", key="label"):
    inside = np.asarray(ck.get.gate_mask(ck.tl.gate(cells, tree, copy=True), label))
    truth = (cells.obs[key] == label).to_numpy()
    return np.array([truth[inside].mean(), inside[truth].mean()])


def test_it_finds_the_markers_that_matter_and_its_scores_hold_on_new_cells():
    tree = ck.tl.find_gates(cloud(30_000, 0), "label", "target")
    assert len(tree) <= 3 and tree.paths[-1][-1] == "target" and "purity 9" in repr(tree)
    assert {"1", "4", "6", "8"} <= {*tree.scores["x"], *tree.scores["y"]}
    found = purity_and_yield(cloud(30_000, 1), tree)
    np.testing.assert_allclose(tree.scores[["purity", "yield"]].iloc[-1], found, atol=0.02)
    assert found.min() > 0.97 and GateTree.from_json(tree.to_json()) == tree
    tree.add("more", Range("0", 0))
    assert tree.scores is None


def test_scores_are_not_those_of_the_fitted_cells():
    cells = cloud(600, 0)
    cells.obs["noise"] = np.random.default_rng(1).random(600) < 0.1
    tree = ck.tl.find_gates(cells, "noise", True)
    assert tree.scores["f1"].iloc[-1] < 0.25


def test_beta_trades_purity_for_yield_and_one_gate_is_one():
    cells = cloud(5000, 0)
    trees = [ck.tl.find_gates(cells, "label", "target", max_gates=1, beta=beta) for beta in (0.5, 3)]
    pure, complete = (purity_and_yield(cells, tree) for tree in trees)
    assert list(map(list, trees)) == [["target"]] * 2 and pure[0] > complete[0] and pure[1] < complete[1]


def test_a_row_counts_as_its_cells():
    cells = cloud(3000, 0)
    cells.obs["supercell_size"] = np.where(cells.obs["label"].isna(), 1, 50)
    assert ck.tl.find_gates(cells, "label", "target", max_gates=1).scores["purity"].iloc[-1] > 0.9


def test_a_strategy_from_files_applies_to_raw_cells_and_goes_to_flowjo(tmp_path):
    truth = simulated.write_study(tmp_path, n_samples=2, n_events=1500)
    raw = ck.io.read_study(tmp_path / "samples.csv")
    raw.obs["type"] = pd.Categorical(truth).rename_categories(str)
    first, second = raw.obs["type"].cat.categories[:2]
    with pytest.raises(ck.InputError, match="linear"):
        ck.tl.find_gates(raw, "type", first)
    ck.pp.arcsinh(cells := raw.copy())
    ck.io.write_gates(tree := ck.tl.find_gates(cells, "type", first), tmp_path / "sort.wsp", cells)
    found = purity_and_yield(raw, tree, first, "type")
    assert found.min() > 0.98
    assert (purity_and_yield(raw, ck.io.read_gates(tmp_path / "sort.wsp"), first, "type") == found).all()
    assert list(ck.tl.find_gates(cells, "type", [first, second]))[-1] == f"{first} + {second}"


def test_it_beats_hypergates_tutorial(shared):
    table = pd.read_parquet(shared / "reference/hypergate/cells.parquet")
    cells = AnnData(table.iloc[:, :36].to_numpy(np.float32))
    cells.obs["label"] = table["label"].astype(str).to_numpy()
    is_fitted = np.arange(cells.n_obs) % 3 == 0
    found = purity_and_yield(cells[~is_fitted], ck.tl.find_gates(cells, "label", 5, mask_obs=is_fitted), "5")
    assert 2 / (1 / found).sum() > 0.871


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"population": "targe"}, "Did you mean 'target'"),
        ({"max_gates": 0}, "max_gates"),
        ({"max_gates": 10**9}, "max_gates"),
        ({"beta": -1}, "beta"),
        ({"markers": ["1"]}, "2 to 500 markers"),
        ({"mask_obs": np.arange(500) < 20}, "at least 10 cells"),
    ],
)
def test_bad_input_is_named(options, cause):
    with pytest.raises(ck.InputError, match=cause):
        ck.tl.find_gates(cloud(500, 0), "label", **{"population": "target"} | options)

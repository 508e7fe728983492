"""The published methods against their originals."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.stats import wasserstein_distance

import cytokit as ck
from cytokit.methods.batch import CyCombine, CytofRUV, CytoNorm, GaussNorm
from cytokit.methods.batch.cytonorm import monotone_splines
from tests.batches import balanced, gap, medians, study

REFERENCE = Path(__file__).parents[2] / "reference"


@pytest.fixture
def simulated():
    table = pd.read_csv(REFERENCE / "cycombine/input.csv").rename(index=str)
    table["anchor"] = table["donor"].where(table["donor"].str.startswith("ref"), "other")
    return AnnData(table.filter(regex=r"^m\d").astype(np.float32), table.filter(regex=r"^(?!m\d)"))


@pytest.mark.parametrize(
    ("case", "options", "keys"),
    [
        ("plain", {}, {}),
        ("covar", {}, {"condition_key": "condition"}),
        ("anchor", {}, {"control_key": "anchor"}),
        ("covar_anchor", {}, {"condition_key": "condition", "control_key": "anchor"}),
        ("ref_batch_b1", {"reference": "b1"}, {}),
        ("nonparametric", {"parametric": False}, {}),
    ],
)
def test_cycombine_equals_r(simulated, case, options, keys):
    ck.pp.correct_batch(simulated, "batch", method=CyCombine(**options), cluster_key="cluster", **keys)
    expected = pd.read_csv(REFERENCE / f"cycombine/corrected_{case}.csv.gz")
    np.testing.assert_allclose(simulated.X, expected, atol=1e-5)


@pytest.mark.parametrize("normalisation", ["scale", "rank"])
def test_cycombine_normalises_as_r(simulated, normalisation):
    model = ck.pp.fit_batch_correction(simulated, "batch", method=CyCombine(normalisation=normalisation))
    expected = pd.read_csv(REFERENCE / f"cycombine/normalized_{normalisation}.csv.gz").to_numpy()
    for number, name in enumerate(model.batches_):
        rows = (simulated.obs["batch"] == name).to_numpy()
        np.testing.assert_allclose(model.normalised(simulated.X[rows], number), expected[rows], atol=1e-5)


@pytest.mark.parametrize(
    ("case", "specimens", "clusters"),
    [
        *((f"two_sets_k{k}", ["refA", "refB"], [1, 2, 3, 4]) for k in (1, 2, 3)),
        ("one_set_k2", ["refA"], [1, 2]),
    ],
)
def test_cytofruv_equals_r(simulated, case, specimens, clusters):
    if len(specimens) == 1:  # otherwise the donors of one batch only must be passed over by themselves
        simulated.obs["donor"] = simulated.obs["donor"] == "refA"
    method = CytofRUV(n_factors=int(case[-1]), use_clusters=clusters)
    ck.pp.correct_batch(simulated, "batch", method=method, control_key="donor", cluster_key="cluster")
    expected = pd.read_csv(REFERENCE / f"cytofruv/corrected_{case}.csv.gz")
    np.testing.assert_allclose(simulated.X, expected, atol=1e-5)


def test_splines_equal_r():
    knots, goals = [0, 0, 0, 1, 1.1, 2, 4, 4.5], [0, 0.2, 0.4, 0.5, 2, 2, 2.1, 5]
    values = np.array([-1, 0, 0.4, 1.03, 1.5, 3, 4.2, 6])
    # splinefun(knots, goals, "monoH.FC")(values) in R 4.2
    expected = [0.164733, 0.2, 0.224345, 0.83722, 2, 2.0125, 2.8532, 13.7]
    found = monotone_splines(np.array([knots]), np.array([goals]), values[:, None])
    np.testing.assert_allclose(found[:, 0], expected, atol=1e-5)


@pytest.mark.parametrize("control_key", ["control", None])
def test_cytonorm_brings_unseen_tubes_together(shared, control_key):
    cells = ck.datasets.load("cytonorm_controls")
    ck.pp.arcsinh(cells)
    cells.obs["control"] = np.where(cells.obs["tube"].astype(int) == 1, "Yes", "no")
    method = CytoNorm(n_clusters=3, grid=(5, 5), limits=(0, 8))
    ck.pp.correct_batch(cells, "batch", method=method, control_key=control_key)
    tubes = [cells[cells.obs["sample"] == f"PTLG0{batch}_2"] for batch in (21, 28, 34)]

    def distance(layer):
        tables = [tube.to_df(layer).loc[:, cells.var["role"] == "marker"] for tube in tubes]
        return sum(
            wasserstein_distance(tables[at][name], tables[at - 1][name])
            for at in range(3)
            for name in tables[0]
        )

    assert distance("corrected") < 0.8 * distance("arcsinh")


def test_cytonorm_learns_from_the_controls_alone():
    cells = study(balanced(), effect=0)
    cells.obs["specimen"] = cells.obs["sample"].map({"s0": "pool", "s4": "pool"})
    in_b = (cells.obs["batch"] == "B").to_numpy()
    cells.X[in_b] += 1
    cells.X[(cells.obs["sample"] == "s7").to_numpy(), 0] += 0.3
    method = CytoNorm(reference="A", n_quantiles=9, min_cells=20)
    ck.pp.correct_batch(cells, "batch", method=method, control_key="specimen", cluster_key="label")
    np.testing.assert_allclose(cells.X[~in_b], cells.layers["truth"][~in_b], atol=1e-5)
    left = (cells.to_df() - cells.to_df("truth"))["CD3"].groupby(cells.obs["sample"], observed=True).median()
    np.testing.assert_allclose(left[["s5", "s6", "s7"]], [0, 0, 0.3], atol=0.06)


def test_cytonorm_keeps_cells_beyond_the_controls_in_range():
    cells = study(balanced(), effect=0)
    cells.obs["specimen"] = cells.obs["sample"].map({"s0": "pool", "s4": "pool"})
    cells.X[(cells.obs["sample"] == "s4").to_numpy()] *= 0.2
    before = cells.X.copy()
    ck.pp.correct_batch(cells, "batch", method=CytoNorm(n_clusters=1), control_key="specimen")
    assert np.abs(cells.X - before).max() > 0.5
    np.testing.assert_allclose(cells.X, cells.X.clip(before.min(axis=0), before.max(axis=0)), atol=1e-5)


def test_landmarks_equal_r(shared):
    # The figures are those of flowStats' gaussNorm, on the same cells.
    cells = ck.datasets.load("itn_tcell")
    ck.pp.arcsinh(cells, cofactor=5)
    method = GaussNorm(n_landmarks=[3, 1, 2])
    model = ck.pp.fit_batch_correction(cells, "sample", method=method, markers=["CD8", "CD4", "CD3"])
    expected = [0.8967265, 1.9721536, 4.6623326, 1.306111, 0.4951298, 4.5314867]
    np.testing.assert_allclose(np.concatenate(model.landmarks_), expected, atol=1e-6)
    confidence = [0.6, 0.7, 0.6, 1, 0.6, 1, 0.8, 1, 0.6, 0.6, 0.288, 0.36, 1, 0.6, 0.36]
    np.testing.assert_allclose(model.confidence_, confidence)
    ck.pp.correct_batch(cells, "sample", method=model)
    expected = [
        [2.411063, 2.854147, 3.052694],
        [0.570895, 3.928132, 3.841968],
        [2.724255, 4.924806, 2.23155],
        [1.677587, 1.604056, 0.748267],
    ]
    np.testing.assert_allclose(cells[[12, 25335, 61339, 91677], model.markers_].X, expected, atol=1e-5)


def test_landmarks_go_where_they_are_asked_and_spare_the_zeros():
    cells = study(balanced(), effect=0.3)[:, ["CD3"]].copy()
    cells.X[::5] = cells.X.min()
    ck.pp.correct_batch(cells, "batch", method=GaussNorm(landmarks=[[1, 5]]))
    assert (cells.X[::5] == cells.layers["transformed"].min()).all()
    for table in medians(cells[cells.X[:, 0] > cells.X.min()]).values():
        np.testing.assert_allclose(table.loc[["B", "CD4 T"], "CD3"], [1, 5], atol=0.25)


@pytest.mark.parametrize("method", ["cycombine", "cytonorm", "harmony", "landmark"])
def test_each_method_shrinks_a_planted_effect_and_keeps_the_negatives(method):
    cells = study(balanced(), cells_per_sample=300, effect=0.6)
    ck.pp.correct_batch(cells, "batch", method=CytoNorm(n_clusters=5) if method == "cytonorm" else method)
    assert gap(medians(cells)) < 0.5 * gap(medians(cells, "measured"))
    negative = cells.layers["truth"] < 1
    for batch in "AB":
        assert (cells.X[negative & (cells.obs["batch"] == batch).to_numpy()[:, None]] < 2).mean() > 0.99

import json
from itertools import combinations

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import cytokit as ck
from cytokit.methods.outcome import FEATURES, Clusters, FlowFP, FlowType, SkewTClusters
from cytokit.methods.outcome.features.thresholds import kmeans_cuts, positive_cuts
from tests.cohorts import simulate_cohort
from tests.planted import planted_cells


@pytest.mark.parametrize(
    "case", ["five_markers", "five_markers_max2", "three_levels", "threshold_on_a_value"]
)
def test_flowtype_equals_r(shared, case):
    settings = json.loads((shared / "reference/flowtype/cases.json").read_text())[case]
    expected = pd.read_csv(shared / f"reference/flowtype/{case}.csv", dtype={"code": str}).set_index("code")
    file = ck.io.read_fcs(shared / "reference/flowcut/more/flowsom_68983.fcs")
    values = file.X[:, pd.Index(file.var["channel"]).get_indexer(settings["channels"])]
    cells = anndata.AnnData(values, var=pd.DataFrame(index=settings["markers"]))
    method = FlowType(
        thresholds=dict(zip(settings["markers"], settings["thresholds"], strict=True)),
        max_markers=settings["max_markers_per_phenotype"],
    )
    found = ck.tl.sample_features(cells, method)
    assert found.n_vars == len(expected)
    expected = expected.loc[found.var["code"]]
    assert_array_equal(found.layers["counts"][0], expected["count"])
    assert list(found.var_names.str.replace(" ", "")) == list(expected["name"].fillna("allcells"))
    medians = ck.tl.sample_features(cells, method.set_params(medians=True)).X.reshape(-1, len(expected))[1:]
    assert_allclose(medians.T, expected.filter(like="mfi_"), rtol=1e-6, atol=1e-7)


@given(
    n_cells=st.sampled_from([1, 2, 63, 64, 65, 9000]),
    n_markers=st.sampled_from([1, 3, 15]),
    seed=st.integers(0, 99),
)
def test_flowtype_equals_brute_force_on_weighted_cells(n_cells, n_markers, seed):
    rng = np.random.default_rng(seed)
    cells = anndata.AnnData(rng.normal(size=(n_cells, n_markers)).round(1).astype(np.float32))
    cells.obs["supercell_size"] = sizes = rng.integers(1, 2 + seed % 3, n_cells)
    method = FlowType(thresholds=dict.fromkeys(cells.var_names, 0.5), max_markers=2, medians=True)
    found, values = ck.tl.sample_features(cells, method), cells.X.repeat(sizes, axis=0)
    table = found.X.reshape(1 + n_markers, -1)
    for at in rng.integers(table.shape[1], size=8):
        code = np.array(list(found.var["code"].iloc[at]), int)
        inside = values[((code == 0) | (code == 1 + (values > 0.5))).all(axis=1)]
        medians = np.median(inside, axis=0) if len(inside) else np.full(n_markers, np.nan)
        assert_allclose(table[:, at], [len(inside) / len(values), *medians], rtol=1e-6)


@pytest.mark.parametrize("n_levels", [2, 3])
def test_kmeans_cuts_are_the_best_of_all(n_levels):
    values = np.random.default_rng(0).lognormal(size=25)

    def error(cuts):
        return sum(
            part.var(ddof=0) * len(part)
            for _, part in pd.Series(values).groupby(np.searchsorted(cuts, values))
        )

    assert tuple(kmeans_cuts(values, np.ones(25), n_levels)) == min(
        combinations(np.sort(values), n_levels - 1), key=error
    )


@pytest.mark.parametrize(("zeros", "positive"), [(0, 0.005), (0, 0.5), (0, 0.99), (0.6, 0.02), (0.6, 0.3)])
def test_the_valley_parts_positives_from_negatives(zeros, positive):
    rng = np.random.default_rng(0)
    is_positive = rng.random(50_000) < positive
    negatives = np.abs(rng.normal(0.5, 0.4, 50_000)) * (rng.random(50_000) > zeros)
    values = np.where(is_positive, rng.normal(4, 0.5, 50_000), negatives)
    assert ((values > positive_cuts(values[:, None], np.ones(50_000))[0]) == is_positive).mean() > 0.999


def test_fingerprint_boxes_hold_equally_many_training_cells_and_survive_ties():
    cells = planted_cells(256, 4)
    assert_array_equal(ck.tl.sample_features(cells, FlowFP(depth=5)).layers["counts"].sum(axis=0), 32)
    cells.X = (cells.X > 3).astype(np.float32)
    assert (ck.tl.sample_features(cells, FlowFP(depth=3)).X.sum(axis=0) > 0).sum() >= 4


@pytest.mark.parametrize(
    "method", [Clusters(n_clusters=4), SkewTClusters(n_components=(2, 4))], ids=["kmeans", "skewt"]
)
def test_clusters_recover_planted_frequencies_under_readable_names(method):
    cells = planted_cells()
    found, truth = ck.tl.sample_features(cells, method), ck.tl.sample_features(cells, groupby="truth")
    assert_allclose(found[:, found.var_names.str.contains("CD19+", regex=False)].X, truth[:, "B"].X)


@pytest.mark.parametrize("method", list(FEATURES))
def test_features_honour_supercells_and_carry_over_to_new_samples(method, tmp_path):
    supercells = planted_cells(60, 3)
    supercells.obs["supercell_size"] = sizes = np.random.default_rng(0).integers(1, 5, supercells.n_obs)
    rows = np.repeat(np.arange(len(sizes)), sizes)
    cells = anndata.AnnData(
        supercells.X[rows],
        supercells.obs.iloc[rows, :-1].set_axis(np.arange(len(rows)).astype(str)),
        supercells.var,
    )
    groupby = "truth" if method in ("frequencies", "medians") else None
    found = ck.tl.sample_features(supercells, method, groupby=groupby)
    assert_allclose(found.X, ck.tl.sample_features(cells, method, groupby=groupby).X)
    found.write_h5ad(tmp_path / "features.h5ad")
    one = cells[cells.obs["sample"] == "s1", ::-1].copy()
    again = ck.tl.sample_features(one, reference=anndata.read_h5ad(tmp_path / "features.h5ad"))
    pd.testing.assert_frame_equal(again.to_df(), found["s1"].to_df())


def test_labels_give_the_frequencies_and_medians_of_pandas():
    cells = planted_cells()
    cells = cells[np.random.default_rng(0).permutation(cells.n_obs)].copy()
    cells.obs["truth"] = cells.obs["truth"].where(np.arange(cells.n_obs) % 7 > 0)
    found = ck.tl.sample_features(cells, "medians", groupby="truth").to_df()
    expected = cells.to_df().groupby([cells.obs["sample"], cells.obs["truth"]], observed=True).median()
    assert_allclose(found["Mono/DC: median CD14/VIVID"], expected["CD14/VIVID"][:, "Mono/DC"])
    assert_allclose(
        ck.tl.sample_features(cells, groupby="truth").X, ck.get.frequencies(cells, "truth"), rtol=1e-6
    )


def test_tubes_are_found_and_subtracted_and_a_lacking_one_is_missing(caplog):
    cells = simulate_cohort(4, 100, 3, paired=True)
    cells = cells[cells.obs["sample"] != "P002_Unstim"].copy()
    samples = ck.tl.sample_features(cells).to_df()["CD3+"]
    subjects = ck.tl.sample_features(cells, subject_key="patient")
    assert list(subjects.obs_names) == ["P000", "P001", "P002", "P003"] and "condition" not in subjects.obs
    difference = subjects.to_df()["CD3+ [Stim - Unstim]"]
    assert difference["P001"] == pytest.approx(samples["P001_Stim"] - samples["P001_Unstim"])
    assert np.isnan(difference["P002"]) and "'P002' lack a tube" in caplog.text
    del cells.obs["condition"]
    averaged = ck.tl.sample_features(cells, subject_key="patient").to_df()["CD3+"]
    assert averaged["P001"] == pytest.approx(samples[["P001_Stim", "P001_Unstim"]].mean())


def test_tubes_are_never_averaged_without_a_word(caplog):
    cells = simulate_cohort(4, 50, 3, paired=True)
    del cells.obs["condition"]
    ck.tl.sample_features(cells, subject_key="patient")
    assert "The samples of each 'patient' are averaged" in caplog.text
    with pytest.raises(ck.InputError, match="Name it with tube_key="):
        ck.tl.sample_features(cells, subject_key="patient", reference_tube="Unstim")


def test_too_many_phenotypes_are_refused_at_once():
    with pytest.raises(ck.InputError, match="max_markers=3"):
        ck.tl.sample_features(anndata.AnnData(np.ones((5, 40), np.float32)), "flowtype")

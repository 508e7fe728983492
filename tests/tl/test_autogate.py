import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import f1_score

import cytokit as ck
from benchmarks.defaults import cite_seq, part, raw_set
from cytokit.methods.autogate import DeepCyTOF, GateForest, LinearClassifier
from tests.labelled import agreement
from tests.planted import planted_cells

METHODS = ["forest", "lda", DeepCyTOF(epochs=15)]


@pytest.fixture
def cells():
    return planted_cells(seed=1)


@pytest.fixture(scope="module")
def donors(shared):
    marrow = ck.datasets.load("levine32")
    return [marrow[marrow.obs["sample"] == donor].copy() for donor in ("H1", "H2")]


def macro_f1(truth, found):
    return f1_score(truth.astype(str), np.asarray(found, str), labels=truth.unique(), average="macro")


@pytest.mark.parametrize("method", METHODS)
def test_known_cells_are_named_and_a_left_out_population_is_unknown(cells, method):
    reference = planted_cells()
    ck.tl.autogate(cells, reference[reference.obs["truth"] != "B"], "truth", method=method, key_added="found")
    is_b = cells.obs["truth"] == "B"
    assert cells.obs["found"][is_b].isna().mean() > 0.95
    assert agreement(cells[~is_b], "found") > 0.99
    assert cells.obs["found_score"].between(0, 1).all()


@pytest.mark.parametrize("order", [1, -1])
def test_the_default_halves_the_error_of_lda_on_another_donor(donors, order):
    train, test = donors[::order]
    linear = LinearDiscriminantAnalysis().fit(train.X, train.obs["label"]).predict(test.X)
    found = ck.tl.autogate(test, train, "label", copy=True).obs["label"]
    assert 1 - macro_f1(test.obs["label"], found) < (1 - macro_f1(test.obs["label"], linear)) / 2
    assert found.isna().mean() < 0.02


@pytest.mark.parametrize("population", ["Monocytes", "CD4 T cells", "Basophils", "CD16- NK cells"])
def test_a_real_population_left_out_is_mostly_unknown(donors, population):
    train, test = donors
    unknown = (
        ck.tl.autogate(test, train[train.obs["label"] != population], "label", copy=True).obs["label"].isna()
    )
    assert unknown[test.obs["label"] == population].mean() > 0.5
    assert unknown[test.obs["label"] != population].mean() < 0.02


def test_lda_gives_scikit_learns_labels_and_posteriors(donors):
    train, test = donors
    expected = LinearDiscriminantAnalysis().fit(train.X.astype(float), train.obs["label"])
    posterior = expected.predict_proba(test.X).max(axis=1)
    found = ck.tl.autogate(test, train, "label", method=LinearClassifier(novelty=False), copy=True).obs
    np.testing.assert_allclose(found["label_score"], posterior, atol=0.01)
    sure = posterior > 0.51
    assert (found["label"][sure] == expected.predict(test.X)[sure]).all()
    assert found["label"][posterior < 0.49].isna().all()


def test_cuts_follow_a_sample_that_has_drifted(cells):
    cells.X[cells.obs["sample"] == "s0"] += 1.8
    ck.tl.autogate(cells, planted_cells(), "truth", key_added="found")
    ck.tl.autogate(cells, planted_cells(), "truth", method=GateForest(follow_drift=0), key_added="fixed")
    assert agreement(cells, "found") > 0.99
    assert cells.obs["found_score"].mean() > cells.obs["fixed_score"].mean()


def test_a_sample_gets_the_same_labels_alone_and_in_a_study(cells):
    alone = ck.tl.autogate(cells[cells.obs["sample"] == "s2"], planted_cells(), "truth", copy=True)
    ck.tl.autogate(cells, planted_cells(), "truth")
    assert cells.obs.loc[alone.obs_names, "truth_score"].equals(alone.obs["truth_score"])


def test_supercell_sizes_count_as_repeats(cells):
    reference = planted_cells(40)
    reference.X += np.random.default_rng(0).normal(0, 1.5, reference.shape).astype(np.float32)
    sizes = 1 + 9 * (reference.obs["truth"] == "B").to_numpy()
    repeated = reference[np.repeat(np.arange(reference.n_obs), sizes)]
    expected = ck.tl.autogate(cells, repeated, "truth", method="lda", copy=True)
    reference.obs["supercell_size"] = sizes
    ck.tl.autogate(cells, reference, "truth", method="lda")
    np.testing.assert_allclose(cells.obs["truth_score"], expected.obs["truth_score"], atol=1e-4)


def test_ungated_cells_can_be_learnt_but_an_ungated_sample_is_not(cells):
    reference = planted_cells(1000)
    outside = (reference.X[:, 5] > 0.6) | (reference.obs["sample"] == "s3")
    reference.obs.loc[outside, "truth"] = np.nan
    assert ck.tl.autogate(cells, reference, "truth", ungated="learn", key_added="found") is None
    assert (cells.obs["found"].isna() == (cells.X[:, 5] > 0.6)).mean() > 0.95


def test_a_column_from_elsewhere_is_kept_however_often_the_step_runs(cells):
    before = cells.obs["truth"].copy()
    for _ in range(2):
        ck.tl.autogate(cells, planted_cells(), "truth", mask_obs=np.arange(cells.n_obs) >= 10)
    assert cells.obs["truth_previous"].equals(before)
    assert cells.obs[["truth", "truth_score"]][:10].isna().all(axis=None)
    with pytest.raises(ck.InputError, match="key_added"):
        ck.tl.autogate(cells, cells, "truth")


def test_markers_are_matched_by_name_and_reported(cells, caplog):
    reference = planted_cells()[:, [4, 3, 2, 1, 0]].copy()
    reference.var_names = ["dump", "142Nd_CD19", "CD8a", "cd4", "CD3"]
    ck.tl.autogate(cells, reference, "truth", marker_map={"CD14/VIVID": "dump"}, key_added="found")
    assert agreement(cells, "found") > 0.99
    kinds = ck.get.marker_matches(cells, "found")["match"].tolist()
    assert kinds == ["name", "spelling", "synonym", "tag", "map", "dropped"]
    assert "dropped: 'CD56'" in caplog.text


def test_any_classifier_of_scikit_learn_will_do_but_is_not_stored(cells):
    ck.tl.autogate(cells, planted_cells(), "truth", method=LinearDiscriminantAnalysis(), key_added="found")
    assert agreement(cells, "found") == 1
    with pytest.raises(ck.InputError, match="another library"):
        ck.get.label_model(cells, "found")


def test_unusable_references_are_refused_and_nothing_is_written(cells):
    raw, alien, single = planted_cells(), planted_cells(), planted_cells()
    raw.X = 150 * np.sinh(raw.X)
    alien.var_names = list("abcdef")
    single.obs["truth"] = "T"
    for reference, message in (raw, "one scale"), (alien, "share no marker"), (single, "from 2 to"):
        with pytest.raises(ck.InputError, match=message):
            ck.tl.autogate(cells, reference, "truth", key_added="found")
    assert "found" not in cells.obs and not cells.uns


def test_another_laboratory_is_followed_and_a_missing_population_is_explained(shared, caplog):
    studies = cite_seq()
    reference, cells = part(studies, "study", "10X_pbmc_5k_v3"), part(studies, "study", "hao_2020")
    cells = cells[cells.obs["sample"].isin(cells.obs["sample"].unique()[:3])].copy()
    ck.tl.autogate(cells, reference, "label", key_added="found")
    truth = cells.obs["label"].astype(str)
    recall = (cells.obs["found"].astype(str) == truth).groupby(truth).mean()
    assert recall[["B", "CD4 T", "CD8 T", "monocytes"]].min() > 0.9 and recall["NK"] > 0.7

    cells = part(studies, "study", "10X_pbmc_5k_nextgem")
    cells = cells[cells.obs["label"].isin(["monocytes", "B", "NK", "CD8 T"])].copy()
    ck.tl.autogate(
        cells, reference[~reference.obs["label"].isin(["monocytes", "DCs"])], "label", key_added="found"
    )
    assert cells.obs["found"][cells.obs["label"] == "monocytes"].isna().mean() > 0.9
    assert "the reference lacks a population" in caplog.text


def test_cells_of_another_laboratory_may_be_brighter_than_the_gated_ones(shared):
    studies = cite_seq()
    cells = part(studies, "study", "10X_pbmc_5k_nextgem")
    ck.tl.autogate(cells, part(studies, "study", "hao_2020"), "label", key_added="found")
    assert (cells.obs["found"][cells.obs["label"] == "NK"] == "NK").mean() > 0.85


def test_another_tissue_is_not_taken_for_drift(shared):
    tissues = raw_set("flowatlas_tissues")
    tissues = tissues[tissues.obs["label"].notna()]
    is_lung = tissues.obs["sample"] == "423_Donor_Lung_032"
    followed, fixed = (
        ck.tl.autogate(tissues[is_lung], tissues[~is_lung], "label", method=method, copy=True).obs["label"]
        for method in (GateForest(novelty=False), GateForest(follow_drift=0, novelty=False))
    )
    assert (followed == fixed).mean() > 0.96

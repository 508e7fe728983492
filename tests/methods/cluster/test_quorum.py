from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import cytokit as ck
from benchmarks._panel import PANEL, gated, scores
from benchmarks._tools import mixture
from cytokit.methods.cluster import Quorum


def fit(values, n_clusters=None, weights=None, **options):
    model = Quorum(n_clusters=n_clusters, random_state=0, n_trees=8, max_clusters=15, **options)
    return model.fit(values, sample_weight=weights)


def with_rare(n_cells=6000, n_rare=25):
    rng = np.random.default_rng(0)
    truth = np.r_[np.full(n_rare, 3), rng.choice(3, n_cells - n_rare, p=[0.6, 0.3, 0.1])]
    return 7 * np.eye(6)[truth] + rng.normal(size=(n_cells, 6)), truth


def test_finds_the_number_of_populations_and_the_rare_one():
    values, truth = with_rare()
    assert scores(truth, fit(values).labels_) == pytest.approx({"ARI": 1, "F1": 1}, abs=0.01)


def test_weights_may_be_shares():
    values, truth = with_rare(1500)
    assert adjusted_rand_score(truth, fit(values, weights=np.full(1500, 1 / 1500)).labels_) > 0.99


def test_one_population_is_one_cluster():
    assert fit(np.random.default_rng(0).normal(size=(2000, 5))).labels_.max() == 0


@pytest.mark.parametrize("shape", ["stretched", "pile of zeros"])
def test_a_population_is_not_sliced(shape):
    rng = np.random.default_rng(0)
    first = (
        rng.normal(0, 4, 4000) if shape == "stretched" else np.arcsinh(rng.poisson(rng.gamma(1, 4, 4000)) / 5)
    )
    truth = np.arange(4000) % 2
    values = np.c_[first, rng.normal(size=(4000, 3)) + 8 * truth[:, None]]
    assert adjusted_rand_score(truth, fit(values).labels_) == 1


@pytest.mark.parametrize(("second", "n_clusters"), [(-1, 2), (1, 1)])
def test_a_continuum_is_parted_only_where_each_end_has_a_marker_of_its_own(second, n_clusters):
    rng = np.random.default_rng(0)
    along = rng.normal(size=6000)
    values = np.c_[along[:, None] * [4, 4 * second] + rng.normal(size=(6000, 2)), rng.normal(size=(6000, 2))]
    labels = fit(values).labels_
    assert len({np.bincount(labels[end]).argmax() for end in (along < -1.5, along > 1.5)}) == n_clusters


def test_a_smaller_quorum_gives_more_clusters():
    values = mixture(3000, 6, 7).X
    assert fit(values, quorum=0.1).labels_.max() > fit(values, quorum=1).labels_.max()
    with pytest.raises(ck.InputError, match="share of the trees"):
        fit(values, quorum=75)


def test_cuts_are_nested_and_the_same_however_they_are_reached():
    values = mixture(3000, 6, 7).X
    model = fit(values)
    own = model.labels_
    cuts = [model.recut(k).labels_ for k in range(1, 25)]
    assert (own == cuts[own.max()]).all() and (fit(values, 12).labels_ == cuts[11]).all()
    for k, (coarse, fine) in enumerate(pairwise(cuts), 2):
        assert len(set(zip(coarse, fine, strict=True))) == k


def test_a_few_stray_cells_are_no_cluster():
    values = np.r_[with_rare(3000, 0)[0], 30 * np.eye(6).repeat([1, 1, 2, 2, 3, 5], axis=0)]
    assert np.bincount(fit(values).labels_).min() > 100


def test_supercells_and_other_seeds_give_what_the_cells_give(shared):
    cells = gated("levine32")[::2].copy()
    supercells = ck.tl.supercells(cells)
    ck.tl.cluster(cells)
    ck.tl.cluster(supercells, rng=1)
    own, expanded = cells.obs["cluster"], supercells.obs["cluster"][cells.obs["supercell"].astype(str)]
    assert adjusted_rand_score(own, expanded) > 0.9
    assert expanded.nunique() == pytest.approx(own.nunique(), rel=0.25)


def test_spends_no_cluster_on_outliers_yet_labels_them():
    values, truth = with_rare()
    labels = fit(np.r_[values, np.random.default_rng(1).normal(0, 100, (60, 6))], 4).labels_
    assert scores(truth, labels[:-60])["F1"] > 0.99 and labels.min() == 0


def test_spends_no_cluster_on_a_trail_of_aggregates():
    (values, truth), rng = with_rare(), np.random.default_rng(1)
    trail = rng.uniform(10, 30, (120, 1)) + rng.normal(size=(120, 6))
    assert scores(truth, fit(np.r_[values, trail], 4).labels_[:-120])["F1"] > 0.99


def test_a_compact_population_may_be_off_scale_on_every_marker():
    values, truth = with_rare()
    values[truth == 3] += 15
    assert scores(truth, fit(values, 4).labels_)["F1"] > 0.99


def test_each_marker_may_have_its_own_units():
    values = mixture(3000, 6, 7).X
    rescaled = values * [1e-4, 1, 1000, 3, 0.1, 2e5] + [0, 50, -300, 0, 1, 0]
    assert adjusted_rand_score(fit(values, 7).labels_, fit(rescaled, 7).labels_) > 0.98


def test_a_heavy_row_is_a_population_where_a_light_one_is_a_stray():
    values = np.r_[with_rare(1000, 0)[0], [[0, 0, 0, 0, 0, 12]]]
    heavy, light = fit(values, 4, np.r_[np.ones(1000), 200]).labels_, fit(values, 4).labels_
    assert (heavy == heavy[-1]).sum() == 1 and (light == light[-1]).sum() > 1


@settings(max_examples=12)
@given(st.integers(1, 120), st.integers(1, 4), st.integers(1, 12), st.booleans())
def test_gives_as_many_clusters_as_asked_if_there_are_distinct_cells(n_cells, n_markers, k, tied):
    values = np.random.default_rng(n_cells).normal(size=(n_cells, n_markers)).round(0 if tied else 5)
    model = fit(np.c_[values, np.ones(n_cells)], min(k, n_cells))
    assert model.labels_.max() + 1 == min(k, len(np.unique(values, axis=0)))
    assert (np.diff(np.bincount(model.labels_)) <= 0).all()


@pytest.mark.slow
def test_keeps_one_cell_in_five_thousand():
    values, truth = with_rare(500_000, 100)
    assert scores(truth, fit(values, 4).labels_)["F1"] > 0.97


@pytest.mark.slow
@pytest.mark.parametrize(("method", "ari", "f1"), [("quorum", 0.88, 0.64), ("flowsom", 0.775, 0.53)])
def test_gated_panel(shared, method, ari, f1):
    results = []
    for name, sample in PANEL.items():
        cells = gated(name, sample)
        ck.tl.cluster(cells, method=method, n_clusters=cells.obs["label"].nunique())
        results.append(list(scores(cells.obs["label"], cells.obs["cluster"]).values()))
    assert (np.mean(results, axis=0) >= [ari, f1]).all()

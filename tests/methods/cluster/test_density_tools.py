import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score, homogeneity_score

import cytokit as ck
from cytokit.methods.cluster import (
    ACCENSE,
    ClusterX,
    CosTaL,
    DensityCut,
    DensVM,
    FlowGrid,
    SamSPECTRAL,
    XShift,
)
from cytokit.methods.cluster.clusterx import upper_outliers
from cytokit.methods.cluster.costal import tanimoto
from cytokit.methods.cluster.samspectral import conductances, connect, faithful_sample, knee
from cytokit.methods.cluster.xshift import gabriel_pairs, line_and_exponential_elbow
from tests.planted import planted_cells

CELLS = planted_cells(150)
TRUTH = CELLS.obs["truth"].cat.codes.to_numpy()
KINDS = [ACCENSE, ClusterX, CosTaL, DensityCut, DensVM, FlowGrid, SamSPECTRAL, XShift]


@pytest.mark.parametrize(
    ("model", "most"),
    [
        (ACCENSE(max_cells=400), 20),
        (ClusterX(max_cells=500), 4),
        (ClusterX(embed=True), 20),
        (CosTaL(resolution=0.1, max_cells=500), 4),
        (DensityCut(max_cells=500), 4),
        (DensVM(max_cells=400), 20),
        (FlowGrid(radius=1.5, min_neighbourhood_size=20), 4),
        (SamSPECTRAL(sigma=30, n_communities=200, max_cells=500), 15),
        (XShift(max_cells=500), 4),
        (XShift(angular=False, n_neighbors=None, max_cells=200), 4),
    ],
    ids=lambda value: getattr(value, "name", None),
)
def test_parts_populations_and_labels_new_cells_after_saving(model, most, tmp_path):
    model.set_params(random_state=0).fit(CELLS.X).save(tmp_path / "model.npz")
    new = planted_cells(150, seed=1)
    labels = np.r_[model.labels_, ck.io.read_model(tmp_path / "model.npz").predict(new.X)]
    truth, found = np.r_[TRUTH, new.obs["truth"].cat.codes], labels >= 0
    assert found.mean() > 0.95 and labels.max() < most
    assert homogeneity_score(truth[found], labels[found]) > 0.99


@pytest.mark.parametrize("kind", KINDS)
def test_copies_zeros_and_a_constant_marker_do_no_harm(kind):
    values = np.r_[CELLS.X[:200], np.zeros((60, 6)), np.tile(CELLS.X[0], (60, 1))]
    labels = kind(random_state=0).fit_predict(np.c_[values, np.zeros(len(values))])
    assert not set(labels[200:260]) & set(labels[260:]) - {-1}
    assert len(set(labels[200:260])) == len(set(labels[260:])) == 1


def test_flowgrid_is_dbscan_on_bins_and_counts_weights_as_cells():
    line = np.repeat(np.arange(10.0), [50, 2, 2, 0, 0, 0, 1, 45, 45, 3])[:, None]
    model = FlowGrid(n_bins=10).fit(line)
    places, counts = np.unique(line, return_counts=True)
    assert model.predict(places[:, None]).tolist() == [1, 1, -1, 0, 0, 0, 0]
    assert model.predict([[4], [-100], [100]]).tolist() == [-1, 1, 0]
    weighted = FlowGrid(n_bins=10).fit(places[:, None], sample_weight=counts)
    np.testing.assert_array_equal(weighted.labels_.repeat(counts), model.labels_)


@pytest.mark.parametrize(("radius", "n_markers"), [(0.5, 2), (1.1, 70), (1.5, 5), (2.3, 4)])
def test_flowgrid_finds_every_neighbouring_bin(radius, n_markers):
    rng = np.random.default_rng(0)
    values = rng.integers(6, size=(300, n_markers)) * (rng.random((300, n_markers)) < 2 / n_markers)
    model = FlowGrid(n_bins=6, radius=radius, min_neighbourhood_size=1).fit(values)
    bins, bin_of = model._occupied(values)
    assert len(bins) == len(np.unique(bins, axis=0)) == bin_of.max() + 1
    expected = np.argwhere(cdist(bins, bins) <= radius)
    assert sorted(zip(*model._neighbours(bins, bins), strict=True)) == list(map(tuple, expected))


def test_outlier_test_flags_only_what_stands_out():
    scores = np.random.default_rng(0).normal(size=500)
    assert len(upper_outliers(scores, 0.001)) == len(upper_outliers(np.ones(500), 0.001)) == 0
    scores[[7, 9, 11]] = 8, 30, -8
    assert upper_outliers(scores, 0.001).tolist() == [9, 7]


@pytest.mark.parametrize("model", [ClusterX(), DensityCut(n_neighbors=20), XShift(angular=False)])
def test_weights_make_the_modes(model):
    line = np.linspace(-1, 1, 400)[:, None]
    weights = 1 + 200 * np.exp(-(((abs(line[:, 0]) - 0.6) / 0.15) ** 2))
    labels = model.set_params(random_state=0).fit_predict(line, sample_weight=weights)
    assert adjusted_rand_score(line[:, 0] > 0, labels) > 0.9


def test_xshift_does_not_join_modes_through_cells_of_zeros():
    labels = XShift().fit_predict(np.r_[CELLS.X, np.zeros((50, 6))])
    assert homogeneity_score(np.r_[TRUTH, [4] * 50], labels) == pytest.approx(1)


def test_saliency_sets_how_far_densitycut_merges():
    counts = [DensityCut(saliency=level).fit(CELLS.X[:, :2]).labels_.max() + 1 for level in (0, 0.7, 1)]
    assert counts[0] <= counts[1] < counts[2]


def test_tanimoto_tells_apart_cells_at_one_angle():
    values = np.array([[1, 1], [2, 2], [-1, -1], [0, 0], [0, 0]], np.float32)
    scores = tanimoto(values, np.array([[1], [1], [0], [4], [0]]))
    np.testing.assert_allclose(scores[:, 0], [2 / 3, 1, 0, 1, 0])


def test_gabriel_pairs_are_nearest_to_their_midpoint():
    points = np.random.default_rng(0).normal(size=(40, 3))
    pairs = [(row, other) for row in range(40) for other in range(row)]
    nearest = np.sort(cdist(points[pairs].mean(axis=1), points).argsort()[:, :2])[:, ::-1]
    assert set(map(tuple, gabriel_pairs(points))) == {
        pair for pair, two in zip(pairs, nearest, strict=True) if pair == tuple(two)
    }


def test_elbows_are_where_the_curves_straighten():
    k = np.arange(5, 155, 5)
    assert 30 <= k[line_and_exponential_elbow(k, np.round(30 - k / 10 + 300 * np.exp(-k / 10)))] <= 90
    assert 20 <= knee(np.r_[np.ones(20), np.linspace(0.9, 0.5, 40)]) <= 22


def test_communities_cover_the_cells_and_conduct_by_their_members():
    rng = np.random.default_rng(0)
    points, weights = rng.random((500, 2), np.float32) - 0.5, rng.integers(1, 5, 500)
    community, reach = faithful_sample(points, 60)
    founders = points[np.unique(community, return_index=True)[1]]
    assert 28 < len(founders) <= 66
    np.testing.assert_array_equal(community, (cdist(points, founders, "chebyshev") < reach).argmax(axis=1))
    members = np.eye(len(founders))[community].T * weights
    exact = members @ np.exp(-40 * cdist(points, points) ** 2) @ members.T
    apart, sizes = cdist(founders, founders), members.sum(axis=1)
    expected = np.where(apart <= 4 * reach, exact, np.outer(sizes, sizes) * np.exp(-40 * apart**2))
    np.fill_diagonal(expected, 0)
    np.testing.assert_allclose(conductances(points, weights, community, reach, 20), expected, 1e-3, 1e-6)


@pytest.mark.parametrize(("separation", "expected"), [(0.39, [0, 0, 0, 0]), (0.6, [0, 0, 1, 1])])
def test_a_cluster_joins_another_that_pulls_on_it(separation, expected):
    links = np.diag([10.0, 1, 2], 1)
    assert connect(links + links.T, np.array([0, 0, 1, 1]), separation).tolist() == expected


@pytest.mark.parametrize("n_classes", [2, 4])
def test_densvm_votes_as_libsvm_does(n_classes):
    from sklearn.svm import SVC

    values, labels = CELLS.X[:200], TRUTH[:200] % n_classes
    new = np.random.default_rng(0).uniform(0, 4, (500, 6)).astype(np.float32)
    model = DensVM()
    model.n_classes_ = n_classes
    model._train(values, labels, np.ones(200))
    machine = SVC(gamma="auto").fit((values - model.mean_) / model.spread_, labels)
    np.testing.assert_array_equal(model._assign(new), machine.predict((new - model.mean_) / model.spread_))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (ACCENSE(perplexity=0), "perplexity"),
        (ClusterX(alpha=2), "alpha"),
        (CosTaL(resolution="high"), "resolution"),
        (DensityCut(saliency=2), "saliency"),
        (FlowGrid(n_bins=100), "no crowded bin"),
        (SamSPECTRAL(sigma=1e7), "Lower sigma"),
        (XShift(n_neighbors=0), "whole number"),
    ],
)
def test_bad_options_are_named(model, message):
    with pytest.raises(ck.InputError, match=message):
        model.fit(CELLS.X)

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from benchmarks._tools import mixture
from cytokit.methods import cluster
from cytokit.methods.blocks.kmeans import kmeans, lloyd
from cytokit.methods.blocks.merging import cut_tree, elbow
from cytokit.methods.blocks.sampling import draw_cells, subsample
from cytokit.methods.cluster.som import som_grid, train_som


def cloud(n_cells=400):
    return np.random.default_rng(0).normal(size=(n_cells, 3)).astype(np.float32)


def test_lloyd_equals_scikit_learn_with_weights():
    values, weights = cloud(), np.arange(400) % 7 + 1.0
    expected = KMeans(5, init=values[:5], tol=0).fit(values, sample_weight=weights)
    centres, labels = lloyd(values, values[:5], weights=weights, tolerance=0)
    np.testing.assert_allclose(centres, expected.cluster_centers_, atol=1e-5)
    np.testing.assert_array_equal(labels, expected.labels_)


def test_kmeans_stops_at_the_distinct_rows():
    centres, labels = kmeans(np.repeat(cloud(3), 5, axis=0), 10, np.random.default_rng(0))
    assert len(centres) == 3 and np.bincount(labels).tolist() == [5, 5, 5]


def test_som_equals_the_published_rule_step_by_step():
    values, ones, rng = cloud(60), np.ones(60), np.random.default_rng(1)
    codes = values[rng.permutation(subsample(ones, 20, rng)[0])].astype(float)
    grid = som_grid((5, 4))
    apart = np.abs(grid[:, None] - grid).max(axis=2)
    for step, cell in enumerate(values[draw_cells(ones, 600, rng)]):
        winner = ((codes - cell) ** 2).sum(axis=1).argmin()
        near = apart[winner] <= np.quantile(apart, 0.67) * (1 - step / 600)
        codes[near] += (0.05 - 0.04 * step / 600) * (cell - codes[near])
    np.testing.assert_allclose(train_som(values, (5, 4), np.random.default_rng(1)), codes, atol=1e-5)


def test_samples_of_weighted_rows_are_unbiased():
    rng = np.random.default_rng(0)
    weights = np.repeat([1.0, 5, 400], [30_000, 10_000, 50])
    rows, kept = subsample(weights, 5000, rng)
    assert len(set(rows)) == 5000 and (weights[rows] == 400).sum() == 50
    assert abs(np.average(weights[rows] == 5, weights=kept) - 0.5) < 0.02
    assert abs((weights[draw_cells(weights, 5000, rng)] == 5).mean() - 0.5) < 0.02


def test_cut_tree_equals_scipy():
    tree = linkage(cloud(50), "ward")
    for k in 1, 2, 17:
        assert adjusted_rand_score(cut_tree(tree, k), fcluster(tree, k, "maxclust")) == 1
    assert len(set(cut_tree(tree, 50))) == 50


def test_elbow_is_where_the_slope_changes():
    assert elbow(np.array([50, 40, 30, 20, 5, 4, 3, 2, 1.0])) == 4


def test_kmeans_on_a_sample_fits_nearly_as_well_as_scikit_learn_on_all():
    values = mixture(60_000, 8, 12).X
    fit = cluster.KMeans(n_clusters=10, n_starts=20, random_state=0).fit(values)
    inertia = ((values - fit.centres_[fit.fine_labels_]) ** 2).sum(dtype=float)
    assert inertia < 1.03 * KMeans(10, random_state=0).fit(values).inertia_


def test_kmeans_finds_distinct_rows_that_its_starts_missed():
    values = np.r_[np.zeros((19_990, 3)), cloud(10)]
    assert len(set(cluster.KMeans(n_clusters=11, random_state=0).fit_predict(values))) == 11

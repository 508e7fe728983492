import numpy as np
from scipy.spatial.distance import cdist
from sklearn.manifold import TSNE

from cytokit.methods.blocks.neighbours import nearest_neighbours
from cytokit.methods.blocks.tsne import _joint_affinities, _repulsion, _tiling, affinities, tsne
from cytokit.methods.cluster.landscape import plateau_peaks
from tests.planted import planted_cells


def test_affinities_have_the_perplexity():
    shares = affinities(nearest_neighbours(planted_cells(100).X, 60)[1], 20)
    np.testing.assert_allclose(np.exp(-(shares * np.log(shares)).sum(axis=1)), 20, rtol=0.01)


def test_repulsion_is_close_to_the_exact_sum():
    points = np.random.default_rng(0).normal(0, 10, (1001, 2)).astype(np.float32)
    kernel = 1 / (1 + cdist(points, points) ** 2)
    exact = (points * (kernel**2).sum(axis=1)[:, None] - kernel**2 @ points) / (kernel.sum() - len(points))
    push = _repulsion(points.T.copy(), _tiling(points.T)).T
    assert np.linalg.norm(push - exact) < 0.03 * np.linalg.norm(exact)


def test_tiles_are_the_leaves_of_a_k_d_tree():
    points = np.random.default_rng(0).random((2, 200)).astype(np.float32) * [[3], [1]]
    order = _tiling(points)
    assert sorted(order) == list(range(200))
    assert points[0, order[:128]].max() < points[0, order[128:]].min()


def divergence(values, points, perplexity=30):
    joint = _joint_affinities(values, perplexity).tocoo()
    kernel = 1 / (1 + cdist(points, points) ** 2)
    return joint.data @ np.log(joint.data / kernel[joint.row, joint.col] * (kernel.sum() - len(points)))


def test_divergence_is_as_low_as_scikit_learns():
    values = planted_cells(100).X
    theirs = divergence(values, TSNE(random_state=0, max_iter=500).fit_transform(values))
    for thorough in False, True:
        assert divergence(values, tsne(values, np.random.default_rng(0), thorough=thorough)) < 1.05 * theirs


def test_peaks_are_found_where_the_weight_is():
    points = np.mgrid[-30:30:100j, -20:20:80j].reshape(2, -1).T
    centres = np.array([[-15, 5], [12, -8]])
    weights = np.exp(-(cdist(points, centres) ** 2) / 18).sum(axis=1)
    np.testing.assert_allclose(plateau_peaks(points, weights), centres, atol=0.4)

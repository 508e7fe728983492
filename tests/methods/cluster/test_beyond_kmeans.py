"""Each method keeps apart populations that k-means mixes, though it is given as many clusters.

Round, equal populations cannot tell one algorithm from another, so these are neither.
"""

from itertools import product

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics.cluster import contingency_matrix

from cytokit.methods.cluster import CCAST, DEPECHE, METHODS, Inflect


def rods(rng):
    """Two long populations side by side, as a smear of activation makes them."""
    truth = np.arange(600) % 2
    along = rng.normal(0, 1, 600)
    return 10 + np.column_stack([2 * along, 1.2 * truth]) + rng.normal(0, 0.08, (600, 2)), truth


def satellites(rng):
    """Two small, tight populations near each other, beside a large and wide one."""
    truth = np.repeat([0, 1, 2], [600, 60, 60])
    centres, spreads = np.array([[5, 5, 5], [11, 5, 5], [11, 6, 6]]), np.array([1, 0.08, 0.08])
    return centres[truth] + rng.normal(0, spreads[truth, None], (720, 3)), truth


def rare(rng):
    """Few cells far from many: cutting the many in two does more for the variance."""
    truth = np.repeat([0, 1], [3000, 20])
    return 5 + rng.normal(0, np.where(truth, 0.3, 1)[:, None], (3020, 3)) + np.outer(truth, [8, 0, 0]), truth


def specks(rng):
    """Eight tight populations close together, beside a very wide one."""
    truth = np.repeat(np.arange(9), [45] * 8 + [300])
    centres = np.array([*product([20], (0, 1), (0, 1), (0, 1)), (0, 20, 20, 20)])
    return centres[truth] + rng.normal(0, np.where(truth < 8, 0.05, 4)[:, None], (len(truth), 4)), truth


def worst_kept(truth, labels):
    """The least share of any population that lies in clusters of its own."""
    counts = contingency_matrix(truth, labels)
    own = counts.argmax(axis=0) == np.arange(len(counts))[:, None]
    return ((counts * own).sum(axis=1) / counts.sum(axis=1)).min()


@pytest.mark.parametrize(
    ("name", "scene"),
    [
        *((name, rods) for name in ("flowclust", "flowmeans", "immunoclust", "samspectral")),
        *((name, satellites) for name in ("clusterx", "cytometree", "densitycut")),
        *((name, rare) for name in ("flowpeaks", "flowsom", "spade")),
        *((name, specks) for name in ("accense", "costal", "densvm", "leiden", "phenograph", "xshift")),
    ],
)
def test_populations_that_kmeans_mixes_are_kept_apart(name, scene):
    values, truth = scene(np.random.default_rng(0))
    model = METHODS[name](random_state=0)
    if name in ("flowclust", "flowsom", "spade"):
        model.n_clusters = truth.max() + 1
    labels = model.fit(values).labels_
    assert worst_kept(truth, labels) > 0.9
    assert worst_kept(truth, KMeans(labels.max() + 1, n_init=3, random_state=0).fit_predict(values)) < 0.6


def test_inflect_joins_whole_nodes_of_its_map():
    model = Inflect(random_state=0).fit(rods(np.random.default_rng(0))[0])
    assert (np.count_nonzero(contingency_matrix(model.fine_labels_, model.labels_), axis=1) == 1).all()


def test_ccast_cuts_along_one_marker_where_kmeans_would_cut_on_the_diagonal():
    values = np.random.default_rng(0).normal(size=(1000, 2)) + 2.5 * (np.arange(1000) % 2)[:, None]
    low, high = sorted(
        (
            values[side]
            for side in CCAST(n_clusters=2, max_depth=1, random_state=0).fit(values).labels_ == [[0], [1]]
        ),
        key=np.mean,
    )
    assert (low.max(axis=0) < high.min(axis=0)).any() and 400 < len(low) < 600


def test_depeche_is_blind_to_a_marker_that_defines_no_cluster():
    truth = np.arange(1000) % 2
    values = np.random.default_rng(0).normal(0, 0.5, (1000, 3)) + np.outer(truth, [4, 4, 0])
    model = DEPECHE(n_clusters=2, penalties=[64], sample_size=1000, random_state=0).fit(values)
    values[:, 2] = 5000
    assert worst_kept(truth, model.predict(values)) == 1

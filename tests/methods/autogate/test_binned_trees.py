import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cytokit.methods.autogate.binned_trees import Forest


def votes(values, labels, queries, n_classes, weights=None):
    weights = np.ones(len(labels)) if weights is None else weights
    forest = Forest(values, labels, weights, np.random.default_rng(0), n_classes=n_classes, n_trees=8)
    return forest.votes(queries, np.ones(values.shape[1]), np.zeros(values.shape[1]))


def test_rectangular_gates_are_recovered_among_noise():
    values, queries = np.random.default_rng(0).normal(size=(2, 4000, 8)).astype(np.float32)
    labels, expected = ((x[:, 0] > 0.3) + 2 * ((x[:, 1] > -1) & (x[:, 2] < 1.5)) for x in (values, queries))
    assert (votes(values, labels, queries, 4).argmax(axis=1) == expected).mean() > 0.99


def test_weights_decide_where_the_markers_cannot():
    values, labels = np.zeros((400, 2), np.float32), np.arange(400) % 2
    np.testing.assert_allclose(
        votes(values, labels, values[:1], 2, 1 + 2.0 * labels), [[0.25, 0.75]], atol=0.03
    )


@given(st.integers(1, 300), st.integers(1, 5), st.integers(1, 40))
def test_votes_add_up_to_one(n_cells, n_markers, n_classes):
    rng = np.random.default_rng(n_cells)
    values = rng.integers(-3, 4, (n_cells, n_markers)).astype(np.float32)
    found = votes(values, rng.integers(n_classes, size=n_cells), 2 * values, n_classes)
    assert found.shape == (n_cells, n_classes)
    np.testing.assert_allclose(found.sum(axis=1), 1, rtol=1e-5)

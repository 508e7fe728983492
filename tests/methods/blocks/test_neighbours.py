import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from benchmarks._tools import mixture
from cytokit.methods.blocks.neighbours import nearest_neighbours, neighbour_vote


@given(st.integers(1, 1500), st.integers(1, 9), st.integers(1, 70), st.booleans(), st.booleans())
def test_exact_search_equals_brute_force(n_cells, n_markers, k, own, tied):
    rng = np.random.default_rng(n_cells)
    reference = rng.standard_t(3, (n_cells, n_markers)).round(0 if tied else 4).astype(np.float32)
    queries = None if own else rng.normal(0, 3, (50, n_markers)).astype(np.float32)
    apart = cdist(reference if own else queries, reference)
    if own:
        np.fill_diagonal(apart, np.inf)
    indices, distances = nearest_neighbours(reference, k, queries, exact=True)
    np.testing.assert_allclose(distances, np.sort(apart)[:, : min(k, n_cells - own)], rtol=1e-5)
    np.testing.assert_allclose(np.take_along_axis(apart, indices, 1), distances, rtol=1e-5)
    assert all(len(set(row)) == len(row) for row in indices)


def test_approximate_search_finds_nearly_all():
    values = mixture(20_000, 20).X
    _, exact = nearest_neighbours(values, 15, values[:500] + 0.1, exact=True)
    _, found = nearest_neighbours(values, 15, values[:500] + 0.1, exact=False, effort=2048)
    assert (found <= exact[:, -1:]).mean() > 0.95


def test_vote_takes_the_majority_but_a_reference_cell_keeps_its_label():
    reference, labels = np.array([[0.0], [1], [2], [10], [11]]), np.array([1, 0, 0, -1, -1])
    assert neighbour_vote(reference, labels, np.array([[0.1], [0], [12]]), 3).tolist() == [0, 1, -1]


def test_votes_do_not_depend_on_the_blocks(monkeypatch):
    cells = mixture(3000, 5)
    given = cells.X[:500], cells.obs["label"].cat.codes.to_numpy()[:500], cells.X
    at_once = neighbour_vote(*given)
    monkeypatch.setattr("cytokit.methods.blocks.neighbours.BLOCK", 700)
    np.testing.assert_array_equal(neighbour_vote(*given), at_once)

import numpy as np
import pytest
from anndata import AnnData

import cytokit as ck
from benchmarks.memory import STEPS, costs, enlarge, measure, tracing
from cytokit._core.layers import spares_x
from cytokit._core.parallel import use_cores


@pytest.fixture
def cells():
    return ck.pp.arcsinh(AnnData(np.random.default_rng(0).random((40_000, 32), np.float32)), 5, copy=True)


@spares_x
def x_is_spared(adata, error=None):
    if error:
        raise error
    return np.shares_memory(adata.X, adata.layers["arcsinh"])


def assert_x_is_a_copy_of_its_layer(cells):
    assert not np.shares_memory(cells.X, cells.layers["arcsinh"])
    np.testing.assert_array_equal(cells.X, cells.layers["arcsinh"])


def test_x_is_its_own_again_after_a_step_even_an_interrupted_one(cells):
    assert x_is_spared(cells)
    assert_x_is_a_copy_of_its_layer(cells)
    with pytest.raises(KeyboardInterrupt):
        x_is_spared(cells, KeyboardInterrupt)
    assert_x_is_a_copy_of_its_layer(cells)


def test_x_stays_if_the_user_holds_it_or_has_changed_one_value(cells):
    column = cells.X[:, 0]
    assert not x_is_spared(cells) and np.shares_memory(column, cells.X)
    del column
    cells.X[1, 1] = 99
    assert not x_is_spared(cells) and cells.X[1, 1] == 99


def test_a_view_stays_a_view(cells):
    x_is_spared(view := cells[:39_000])
    assert view.is_view
    assert_x_is_a_copy_of_its_layer(cells)


def test_a_new_layer_needs_no_room_for_the_old_x():
    with tracing():
        cells = AnnData(np.ones((500_000, 16), np.float32))
        ck.pp.arcsinh(cells, 5, n_jobs=1)
        del cells.layers["arcsinh"]
        cells.X = cells.layers["raw"].copy()
        assert measure(lambda: ck.pp.arcsinh(cells, 5, n_jobs=1)).above < 0.3 * cells.X.nbytes


@pytest.mark.slow
def test_no_step_peaks_half_a_matrix_above_what_it_stores(shared, tmp_path):
    steps = {name: step for name, step in STEPS.items() if name != "umap"}
    with use_cores(2):
        table, _ = costs(enlarge("himc_pbmc_mass", tmp_path, 800_000, 8), steps)
    assert table["peaks above"].max() <= 0.5, table
    assert table["stores"].iloc[:2].max() < 0.3, table

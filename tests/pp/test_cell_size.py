import anndata
import numpy as np
import pandas as pd
import pytest

import cytokit as ck
from cytokit.methods.batch.cell_size import _in_main_population

SLOPE = 0.004


@pytest.fixture
def cells():
    """Two samples whose fluorescence grows with size. In one, some large cells are stained."""
    rng, n = np.random.default_rng(0), 6000
    second = np.arange(n) >= n / 2
    size = rng.normal(500, 80, n)
    stained = second & (rng.random(n) < 0.25 * (size > 500))
    debris = np.arange(n) % 10 == 0
    size[debris] = rng.normal(60, 15, debris.sum())
    glow = SLOPE * (size - 500) + rng.normal(1, 0.1, n)
    columns = {"FSC-H": size / 2, "FSC-A": size, "SSC-A": rng.normal(300, 40, n)}
    columns |= {"CD14/VIVID": glow + 4 * stained, "CD3": rng.normal(1, 0.1, n)}
    obs = pd.DataFrame({"sample": np.where(second, "stained", "blank"), "stained": stained, "debris": debris})
    return anndata.AnnData(
        np.column_stack([*columns.values()]).astype(np.float32),
        obs.rename(index=str),
        pd.DataFrame(index=list(columns)),
    )


def test_trend_goes_and_the_stain_stays(cells, tmp_path):
    before = cells.X.copy()
    ck.pp.correct_cell_size(cells)
    ck.pp.correct_cell_size(cells)
    values = cells.to_df("size_corrected")["CD14/VIVID"][~cells.obs["debris"]].groupby(cells.obs["stained"])
    np.testing.assert_allclose(values.mean(), [1, 5], atol=0.04)
    np.testing.assert_allclose(values.std(), 0.1, atol=0.02)
    np.testing.assert_array_equal(cells.X[:, :3], before[:, :3])
    cells.write_h5ad(tmp_path / "cells.h5ad")
    slopes = anndata.read_h5ad(tmp_path / "cells.h5ad").uns["cytokit"]["size_slopes"]
    np.testing.assert_allclose(slopes["slope"], [SLOPE, 0, SLOPE, 0], atol=3e-4)


def test_main_population_is_the_true_ellipse_despite_a_second_one():
    rng, spread = np.random.default_rng(0), np.array([[3.0, 2], [0, 1]])
    white = rng.normal(size=(5000, 2))
    scatter = np.vstack([white @ spread, rng.normal([-15, 5], 2, (2000, 2))])
    inside = _in_main_population(scatter, 1, rng)
    assert (inside[:5000] == (np.linalg.norm(white, axis=1) <= 1)).mean() > 0.95
    assert not inside[5000:].any()


def test_control_gives_the_slopes_and_batch_correction_follows(cells):
    ck.pp.correct_cell_size(cells, control="blank", markers="CD14/VIVID")
    assert cells.uns["cytokit"]["size_slopes"]["slope"].nunique() == 1
    ck.pp.correct_batch(cells, "sample", method="landmark", markers="CD3")
    np.testing.assert_array_equal(cells.X[:, 3], cells.layers["size_corrected"][:, 3])


def test_tiny_sample_is_named_and_left(cells, caplog):
    cells.obs["sample"] = ["tiny"] * 5 + ["large"] * (cells.n_obs - 5)
    result = ck.pp.correct_cell_size(cells, copy=True)
    assert "'tiny'" in caplog.text
    np.testing.assert_array_equal(result.X[:5], cells.X[:5])
    with pytest.raises(ck.InputError, match="'tiny' has fewer"):
        ck.pp.correct_cell_size(cells, control="tiny")


def test_missing_or_constant_scatter_is_refused(cells):
    with pytest.raises(ck.InputError, match="scatter="):
        ck.pp.correct_cell_size(cells[:, 3:].copy())
    cells.X[:, :3] = 1023
    with pytest.raises(ck.InputError, match="varying size"):
        ck.pp.correct_cell_size(cells)

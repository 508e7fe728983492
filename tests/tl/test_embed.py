import numpy as np
import pytest
from anndata import AnnData
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

import cytokit as ck


def rings(n_cells):
    """Eight thin rings, each in two markers of its own. Any flat projection crushes most of them."""
    rng, rows = np.random.default_rng(0), np.arange(n_cells)
    values, angles = rng.normal(0, 0.01, (n_cells, 16)), rng.uniform(0, 2 * np.pi, n_cells)
    values[rows, rows % 8 * 2] += np.cos(angles)
    values[rows, rows % 8 * 2 + 1] += np.sin(angles)
    return values.astype(np.float32)


def neighbours_kept(values, positions):
    before, after = (NearestNeighbors(n_neighbors=10).fit(x).kneighbors()[1] for x in (values, positions))
    return (before[:, :, None] == after[:, None]).any(axis=2).mean()


@pytest.mark.parametrize("max_cells", [1200, 600])
@pytest.mark.parametrize("embed", [ck.tl.umap, ck.tl.tsne])
def test_maps_keep_the_neighbours_that_a_projection_loses(embed, max_cells):
    cells = AnnData(rings(1200))
    embed(cells, max_cells=max_cells, key_added="map")
    assert neighbours_kept(cells.X, PCA(2, random_state=0).fit_transform(cells.X)) < 0.6
    assert neighbours_kept(cells.X, cells.obsm["map"]) > 0.75


def test_blocks_of_placed_cells_change_nothing_even_if_empty(monkeypatch):
    cells = AnnData(rings(200))
    at_once = ck.tl.umap(cells, max_cells=190, copy=True).obsm["X_umap"]
    monkeypatch.setattr("cytokit.methods.blocks.layout.BLOCK", 7)
    np.testing.assert_array_equal(ck.tl.umap(cells, max_cells=190, copy=True).obsm["X_umap"], at_once)

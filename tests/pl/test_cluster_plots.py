import numpy as np
import pytest

import cytokit as ck
from tests.planted import planted_cells


@pytest.fixture(scope="module")
def cells():
    cells = ck.tl.cluster(planted_cells(), method="flowsom", n_clusters=4, copy=True)
    cells.obsm["X_umap"] = cells.X[:, :2].copy()
    cells.obs["supercell_size"] = np.where(cells.obs["truth"] == "B", 9, 1)
    return cells


def test_heatmap_draws_the_table_in_the_order_given(cells):
    ax = ck.pl.heatmap(cells, "truth", order=["B", "CD4 T"], scale=None)
    np.testing.assert_allclose(ax.images[0].get_array(), ck.get.medians(cells, "truth").loc[["B", "CD4 T"]])
    ax.figure.canvas.draw()
    with pytest.raises(ck.InputError, match="NK"):
        ck.pl.heatmap(cells, "truth", order=["NK"])


def test_embedding_follows_sizes_palette_and_order(cells):
    ax = ck.pl.embedding(cells, "truth", order=["B"], palette={"B": "red"})
    dots = ax.collections[0]
    red = (dots.get_facecolors() == (1, 0, 0, 1)).all(axis=1)
    assert red.sum() == (cells.obs["truth"] == "B").sum()
    assert dots.get_sizes()[red].min() == pytest.approx(9 * dots.get_sizes()[~red].max())
    assert [text.get_text() for text in ax.get_legend().texts] == ["B"]


def test_embedding_has_a_panel_for_each_colour_and_group(cells):
    figure = ck.pl.embedding(cells, ["CD14/VIVID", "cluster"], groupby="condition")
    assert [len(ax.collections[0].get_offsets()) for ax in figure.axes[:4]] == [600] * 4
    with pytest.raises(ck.InputError, match=r"ck\.tl\.tsne"):
        ck.pl.embedding(cells, basis="tsne")


def test_tree_spans_the_nodes_and_joins_each_population_once(cells):
    tree, merging = ck.get.cluster_tree(cells), ck.get.clustering(cells).merging_
    assert tree["n_cells"].sum() == cells.obs["supercell_size"].sum()
    assert (merging != merging[tree["parent"].astype(int)]).sum() == 3
    for color in None, "CD3":
        np.testing.assert_allclose(
            ck.pl.cluster_tree(cells, color).collections[1].get_offsets(), tree[["x", "y"]]
        )

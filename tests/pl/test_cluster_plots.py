import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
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


def test_the_table_of_an_embedding_has_the_placed_cells(cells):
    cells = cells[:10].copy()
    cells.obsm["X_umap"][0] = np.nan
    table = ck.get.embedding(cells, ["CD8", "truth"], mask_obs=np.arange(10) < 5)
    assert list(table) == ["UMAP 1", "UMAP 2", "supercell_size", "CD8", "truth"]
    np.testing.assert_array_equal(table[["UMAP 1", "UMAP 2", "CD8"]], cells.X[1:5, :3])


@pytest.fixture
def crowd():
    """Fifty populations with long names, each in a place of its own."""
    cells = planted_cells(100)
    codes = np.arange(cells.n_obs) % 50
    cells.obs["many"] = pd.Categorical.from_codes(codes, [f"CD45RA+ CCR7- CD27dim T {n}" for n in range(50)])
    cells.obsm["X_umap"] = np.column_stack(np.divmod(codes, 7)).astype(float)
    return cells


def test_many_groups_are_numbered_where_they_lie(crowd):
    ax = ck.pl.embedding(crowd, "many")
    assert (ax.texts[8].get_text(), ax.texts[8].get_position()) == ("9", (1, 1))
    assert ax.get_legend().texts[8].get_text() == "9: CD45RA+ CCR7- CD27dim T 8"
    crowd.obs["many"] = np.random.default_rng(0).permutation(crowd.obs["many"])
    assert len(ck.pl.embedding(crowd, "many").texts) < 10


def test_a_long_legend_fits_beside_the_plot(crowd):
    ax = ck.pl.biaxial(crowd, "CD3", "CD4", color="many")
    ax.figure.draw_without_rendering()
    assert ax.figure.bbox.count_contains(ax.get_legend().get_window_extent().corners()) == 4
    assert ax.bbox.width / ax.figure.dpi > 3


def test_panels_go_on_the_callers_axes(cells):
    figure, panels = plt.subplots(1, 2)
    size = figure.get_size_inches().tolist()
    assert ck.pl.embedding(cells, ["truth", "CD3"], ax=panels) is figure
    assert [panel.get_title() for panel in panels] == ["truth", "CD3"]
    assert figure.get_size_inches().tolist() == size


def test_an_order_is_any_list_but_an_empty_one(cells):
    ax = ck.pl.heatmap(cells, order=np.array([2, 0]))
    assert [text.get_text() for text in ax.get_yticklabels()] == ["2", "0"]
    with pytest.raises(ck.InputError, match="empty"):
        ck.pl.heatmap(cells, order=[])


def test_the_evidence_marks_the_present_number():
    cells = ck.tl.cluster(planted_cells(100), copy=True)
    ck.tl.recut(cells, 7)
    ax = ck.pl.cluster_evidence(cells)
    assert ax.lines[-1].get_xdata()[0] == 7
    assert [bar.get_height() > 0.2 for bar in ax.patches[1:7]] == [True] * 3 + [False] * 3

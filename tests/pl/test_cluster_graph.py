import numpy as np
import pytest

import cytokit as ck
from cytokit.methods.cluster import CosTaL
from tests.planted import planted_cells


def test_links_stay_within_populations_and_are_drawn():
    cells = planted_cells(150)
    ck.tl.cluster(cells, method=CosTaL(resolution=2))
    table = ck.get.cluster_graph(cells)
    np.testing.assert_allclose(table.sum(axis=1), 1)
    truth = cells.obs.groupby("cluster", observed=True)["truth"].first().to_numpy()
    np.testing.assert_array_equal(table > 0, (table > 0) & (truth[:, None] == truth))
    links, dots = ck.pl.cluster_graph(cells, "CD3", min_share=0).collections
    assert len(links.get_segments()) == np.triu(table > 0, 1).sum() > 0
    medians = cells.to_df()["CD3"].groupby(cells.obs["cluster"], observed=True).median()
    np.testing.assert_allclose(dots.get_array(), medians, rtol=1e-4)


@pytest.mark.parametrize("method", ["xshift", "phenograph"])
@pytest.mark.parametrize("population", [None, "B"])
def test_each_cluster_is_a_named_node(method, population):
    cells = planted_cells(150)
    ck.tl.cluster(cells, method=method, mask_obs=(cells.obs["truth"] == "B").to_numpy() | (not population))
    ax = ck.pl.cluster_graph(cells, "truth")
    assert [text.get_text() for text in ax.texts] == list(cells.obs["cluster"].cat.categories)


def test_a_method_without_a_graph_names_those_with_one():
    cells = planted_cells(50)
    ck.tl.cluster(cells, method="kmeans")
    with pytest.raises(ck.InputError, match="phenograph"):
        ck.pl.cluster_graph(cells)


def test_xshift_has_a_tree_of_its_clusters():
    cells = planted_cells(150)
    ck.tl.cluster(cells, method="xshift")
    assert ck.get.cluster_tree(cells)["n_cells"].to_dict() == cells.obs["cluster"].value_counts().to_dict()
    assert len(ck.pl.cluster_tree(cells).collections) == 2

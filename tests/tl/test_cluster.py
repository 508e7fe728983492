import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KNeighborsClassifier

import cytokit as ck
from cytokit._core.colours import label_colours
from cytokit.methods.cluster import FlowSOM, Inflect, KMeans
from tests.planted import planted_cells


@pytest.fixture(scope="module")
def clustered():
    return ck.tl.cluster(planted_cells(), copy=True)


@pytest.fixture
def cells(clustered):
    return clustered.copy()


def test_default_chooses_the_number_and_shows_why(cells):
    assert adjusted_rand_score(cells.obs["truth"], cells.obs["cluster"]) == 1
    assert ck.get.cluster_evidence(cells).query("chosen")["n_clusters"].tolist() == [4]
    assert ck.pl.cluster_evidence(cells).lines[-1].get_xdata()[0] == 4


def test_recut_needs_no_values_and_survives_saving_and_subsetting(cells, tmp_path):
    cells[cells.obs["truth"] != "B"].copy().write_h5ad(tmp_path / "part.h5ad")
    part = anndata.read_h5ad(tmp_path / "part.h5ad")
    part.X[:] = 0
    ck.tl.recut(part, 7)
    ck.tl.recut(cells, 7, key_added="seven")
    assert (cells.obs["seven"].nunique(), cells.obs["cluster"].nunique()) == (7, 4)
    assert part.obs["cluster"].tolist() == cells.obs["seven"][part.obs_names].tolist()


def test_new_cohort_gets_the_old_clusters_whatever_its_marker_order(cells, tmp_path):
    ck.get.clustering(cells).save(tmp_path / "fit.npz")
    fit, new = ck.io.read_model(tmp_path / "fit.npz"), planted_cells(seed=5)[:, ::-1].copy()
    ck.tl.assign_clusters(new, fit)
    assert pd.concat([cells.obs, new.obs]).groupby("truth", observed=True)["cluster"].nunique().eq(1).all()
    with pytest.raises(ck.InputError, match="CD56"):
        ck.tl.assign_clusters(new[:, 1:].copy(), fit)


def test_scikit_learn_estimators_replace_the_old_fit(cells):
    ck.tl.cluster(cells, method=GaussianMixture(3), mask_obs=cells.obs["truth"] != "B")
    assert cells.obs["cluster"].isna().equals(cells.obs["truth"] == "B") and "cluster_fine" not in cells.obs
    with pytest.raises(ck.InputError, match="No fit"):
        ck.tl.recut(cells, 2)
    cells.X[0] = 50
    ck.tl.cluster(cells, method=DBSCAN(1.5))
    assert np.flatnonzero(cells.obs["cluster"].isna()).tolist() == [0]


def test_names_come_from_the_atlas_and_are_unique(cells):
    ck.tl.name_clusters(cells)
    names = dict(zip(cells.obs["truth"], cells.obs["cell_type"], strict=True))
    assert (names["B"], names["CD8 T"]) == ("B", "CD8 T")
    assert ck.get.cluster_names(cells, "cluster_fine").is_unique


@pytest.mark.parametrize(
    "names",
    [
        {0: "T/NK", "1": "T/NK", 3: "B"},
        {"T/NK": [0, 1], "B": [3]},
        pd.DataFrame({"original_cluster": [0.0, 1, 2, 3], "new_cluster": ["T/NK", "T/NK", None, "B"]}),
        "My clusters\n\nName;Cluster;Note\nT/NK;0;\nT/NK ;1;x\n\n;2;\nB;3;\n",
    ],
)
def test_every_form_of_names_merges_alike(cells, names, tmp_path):
    if isinstance(names, str):
        (tmp_path / "names.csv").write_text(names)
        names = tmp_path / "names.csv"
    ck.tl.name_clusters(cells, names)
    assert list(cells.obs["cell_type"].cat.categories) == ["T/NK", "B", "2"]
    assert cells.obs["cell_type"].tolist() == [
        ["T/NK", "T/NK", "2", "B"][at] for at in cells.obs["cluster"].cat.codes
    ]
    cells.write_h5ad(tmp_path / "named.h5ad")


def test_none_unlabels_and_wrong_names_change_nothing(cells):
    for names, message in ({9: "T"}, "'9'"), ({"T": [0], "B": [0]}, "both"):
        with pytest.raises(ck.InputError, match=message):
            ck.tl.name_clusters(cells, names)
    assert "cell_type" not in cells.obs
    ck.tl.name_clusters(cells, {0: None})
    assert cells.obs["cell_type"].isna().equals(cells.obs["cluster"] == "0")


def test_subcluster_splits_one_population_in_place(cells):
    ck.tl.name_clusters(cells, {"B": ["B"], "T": ["CD4 T", "CD8 T"]}, groupby="truth")
    ck.tl.subcluster(cells, "T", groupby="cell_type")
    assert list(cells.obs["subcluster"].cat.categories) == ["B", "T.0", "T.1", "Mono/DC"]
    assert adjusted_rand_score(cells.obs["truth"], cells.obs["subcluster"]) == 1


def test_a_population_keeps_its_colour_when_it_is_named_or_another_is_split(cells):
    ck.tl.name_clusters(cells, {"B": [2], "T": [1, 0]})
    ck.tl.subcluster(cells, "T", groupby="cell_type", method="kmeans", n_clusters=2)
    clusters, types, parts = (label_colours(cells, key) for key in ("cluster", "cell_type", "subcluster"))
    assert clusters["2"] == types["B"] == parts["B"] and types["T"] == clusters["1"]


@pytest.mark.parametrize("method", [Inflect(max_cells=0), FlowSOM(max_steps=-1), KMeans(max_iter=2.5)])
def test_every_count_among_the_options_is_checked(cells, method):
    with pytest.raises(ck.InputError, match=r"max_\w+ must be a whole number"):
        ck.tl.cluster(cells, method=method)


def test_the_tree_refuses_nodes_that_were_renamed(cells):
    ck.tl.cluster(cells, method="kmeans", n_clusters=4)
    ck.tl.name_clusters(cells, key_added="cluster")
    with pytest.raises(ck.InputError, match="renamed"):
        ck.get.cluster_tree(cells)


@pytest.mark.parametrize("step", [ck.tl.cluster, ck.tl.umap, ck.tl.tsne, ck.pp.downsample_by_density])
def test_values_whose_distances_overflow_are_refused(cells, step):
    cells.X[0, 0] = 1e25
    with pytest.raises(ck.InputError, match="beyond 1e15"):
        step(cells)


def test_medians_of_supercells_equal_those_of_repeated_cells(cells):
    cells.obs["supercell_size"] = np.arange(cells.n_obs) % 5 + 1
    repeated = (
        cells.to_df()
        .assign(cluster=cells.obs["cluster"])
        .loc[cells.obs_names.repeat(cells.obs["supercell_size"])]
    )
    np.testing.assert_allclose(
        ck.get.medians(cells), repeated.groupby("cluster", observed=True).median(), rtol=1e-6
    )


@pytest.mark.parametrize("embed", [ck.tl.umap, ck.tl.tsne])
def test_maps_place_every_cell_with_its_population(cells, embed):
    chosen = (cells.obs["sample"] != "s0").to_numpy()
    embed(cells, max_cells=200, mask_obs=chosen, key_added="map")
    positions, truth = cells.obsm["map"][chosen], cells.obs["truth"][chosen]
    assert np.isnan(cells.obsm["map"][~chosen]).all()
    assert KNeighborsClassifier().fit(positions[:300], truth[:300]).score(positions, truth) > 0.99


def test_umap_does_not_depend_on_the_cores():
    cells = planted_cells(2600)
    one, two = (ck.tl.umap(cells, n_neighbors=5, n_jobs=n, copy=True).obsm["X_umap"] for n in (1, 2))
    np.testing.assert_array_equal(one, two)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_default_finds_the_main_populations_of_blood(shared, seed):
    cells = ck.datasets.load("bodenmiller_bcrxl")
    ck.pp.arcsinh(cells)
    supercells = ck.tl.supercells(cells)
    ck.tl.cluster(supercells, rng=seed)
    names = {name.partition(" (")[0] for name in ck.get.cluster_names(supercells)}
    assert {"CD4 T", "T", "B", "NK", "monocyte"} <= names


@pytest.mark.slow
def test_a_chain_of_mixed_cells_does_not_join_monocytes_and_t_cells(shared):
    cells = ck.datasets.load("bodenmiller_bcrxl")
    ck.pp.arcsinh(cells)
    ck.tl.cluster(cells)
    cd3, cd7, cd33, dr = cells[:, ["CD3", "CD7", "CD33", "HLA-DR"]].X.T
    t_cells, monocytes = (cd3 > 2) & (cd7 < 1) & (cd33 < 1) & (dr < 1), (cd33 > 2) & (dr > 2)
    clusters = cells.obs["cluster"]
    assert (clusters[t_cells] == clusters[monocytes].mode()[0]).mean() < 0.05


def test_piles_at_the_ends_of_the_scale_are_named_and_spoil_no_population():
    cells = ck.datasets.example()
    markers = ck.get.medians(cells, "sample").columns
    values = cells.to_df()
    values.iloc[:60] = 0
    values.loc[values.index[60:120], markers[0]] = 14
    cells.X = values.to_numpy()
    ck.tl.cluster(cells)
    names = cells.obs["cluster"].map(ck.get.cluster_names(cells)).astype(str)
    assert (names[:60] == "no signal").all() and not names[120:].str.contains("no signal|off scale").any()
    off_scale = names[60:120].str.startswith(f"off scale in {markers[0]}")
    assert off_scale.any() and set(names[60:120][~off_scale]) <= set(names[120:])  # no pile passes for a type

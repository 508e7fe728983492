"""Clustering, maps and scores. The four headline comparisons at full size are in ``benchmarks.cluster``."""

import numpy as np
import pandas as pd

import cytokit as ck
from benchmarks.cluster import (
    clustering,
    flowsom_package,
    phenograph_package,
    scanpy_umap,
    scikit_learn_kmeans,
)
from benchmarks.speed._race import ALL, USUAL, Race, case, study


def clustered(size, method="flowsom"):
    cells = study(size)
    ck.tl.cluster(cells, method=method)
    return cells


def scanpy_leiden(cells):
    import scanpy as sc

    sc.pp.neighbors(cells, use_rep="X", transformer="sklearn")
    sc.tl.leiden(cells, flavor="igraph", n_iterations=2)


def scikit_learn_tsne(cells):
    from sklearn.manifold import TSNE

    TSNE(max_iter=500, random_state=0).fit(cells.X)


def on_cells(name, ours, peer_name="", peer=None, peer_cells=None, sizes=USUAL):
    """Time a function of the cells, beside a peer that is given at most ``peer_cells`` of them."""

    @case(name, peer_name, sizes)
    def prepare(size):
        cells = study(size)
        few = cells[:peer_cells].copy()
        return Race(lambda: ours(cells), peer and (lambda: peer(few)), their_share=few.n_obs / cells.n_obs)


on_cells("tl.cluster", clustering(n_clusters=25), "flowsom", flowsom_package, 50_000)
on_cells("tl.cluster, own k", clustering())
on_cells("tl.cluster, flowsom", clustering("flowsom", 25), "flowsom", flowsom_package, 50_000)
on_cells("tl.cluster, kmeans", clustering("kmeans", 25), "scikit-learn", scikit_learn_kmeans)
on_cells("tl.cluster, phenograph", clustering("phenograph"), "phenograph", phenograph_package, sizes=["10k"])
on_cells("tl.cluster, leiden", clustering("leiden"), "scanpy", scanpy_leiden, 30_000)
on_cells("tl.umap", ck.tl.umap, "scanpy", lambda cells: scanpy_umap(cells, transformer="sklearn"), 5000)
on_cells("tl.tsne", ck.tl.tsne, "scikit-learn", scikit_learn_tsne, 2000)
on_cells("tl.subcluster", lambda cells: ck.tl.subcluster(cells, "p0", groupby="label"))
on_cells("pp.downsample_by_density", ck.pp.downsample_by_density, sizes=ALL)
on_cells(
    "get.medians",
    lambda cells: ck.get.medians(cells, "label"),
    "pandas",
    lambda cells: pd.DataFrame(cells.X, copy=False).groupby(cells.obs["label"].array, observed=True).median(),
)
on_cells("get.cluster_names", lambda cells: ck.get.cluster_names(cells, "label"))


def on_clusters(name, ours, method="flowsom"):
    @case(name)
    def prepare(size):
        cells = clustered(size, method)
        return Race(lambda: ours(cells))


on_clusters("tl.recut", lambda cells: ck.tl.recut(cells, 20), "quorum")
on_clusters("tl.name_clusters", lambda cells: ck.tl.name_clusters(cells, {"T": [0, 1], "B": [2]}))
on_clusters("get.clustering", ck.get.clustering)
on_clusters("get.cluster_evidence", ck.get.cluster_evidence, "quorum")
on_clusters("get.cluster_tree", ck.get.cluster_tree)
on_clusters("get.cluster_graph", ck.get.cluster_graph, ck.methods.cluster.Leiden(max_cells=5000))
on_clusters("get.split_tree", ck.get.split_tree, ck.methods.cluster.CCAST(max_cells=5000))


@case("tl.assign_clusters", "scikit-learn")
def assign_clusters(size):
    from sklearn.metrics import pairwise_distances_argmin

    cells = clustered(size)
    fit = ck.get.clustering(cells)
    return Race(
        lambda: ck.tl.assign_clusters(cells, fit),
        lambda: pd.Categorical(fit.merging_[pairwise_distances_argmin(cells.X, fit.centres_)]),
    )


def scored(name, ours, peer):
    @case(name, "scikit-learn")
    def prepare(size):
        from sklearn import metrics

        truth = study(size).obs["label"].array
        found = pd.Categorical(np.where(np.arange(size.cells) % 10, truth.codes, 0))
        return Race(lambda: ours(truth, found), lambda: getattr(metrics, peer)(truth.codes, found.codes))


scored("benchmark.scores", ck.benchmark.scores, "adjusted_rand_score")
scored("benchmark.population_scores", ck.benchmark.population_scores, "precision_recall_fscore_support")

_KMEANS = {"methods": "kmeans", "time_limit": None}
on_cells("benchmark.clustering", lambda cells: ck.benchmark.clustering(cells, "label", **_KMEANS))
on_cells("benchmark.sensitivity", lambda cells: ck.benchmark.sensitivity(cells, "label", **_KMEANS))
on_cells("benchmark.scaling", lambda cells: ck.benchmark.scaling(cells, **_KMEANS))

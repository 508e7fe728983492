"""The kernels beside the fastest libraries, on real cells: ``python -m benchmarks.kernels [PART ...]``.

The parts are kmeans, neighbours, leiden, umap and tsne. Peers that are not installed are left out:
``pip install faiss-cpu ann-search networkit manifolds-rs scranpy opentsne``. Each call runs once, after a
call on a few cells. Every side uses all cores. The slowest t-SNEs take minutes: choose with ``--only``.
"""

import argparse
import time
from functools import partial

import numpy as np
from scipy.sparse import triu

from benchmarks._panel import PANEL, gated
from benchmarks._tools import show
from cytokit._core.parallel import available_cores
from cytokit.methods.blocks import layout
from cytokit.methods.blocks.graphs import fuzzy_graph
from cytokit.methods.blocks.leiden import leiden
from cytokit.methods.blocks.nearest import nearest_centre
from cytokit.methods.blocks.neighbours import nearest_neighbours
from cytokit.methods.blocks.tsne import tsne
from cytokit.methods.cluster import KMeans

K = 15
CORES = available_cores()


def rng():
    return np.random.default_rng(0)


def race(title, entrants, data, few, score, only):
    rows = []
    for name, function in entrants.items():
        if only and not any(word in name for word in only):
            continue
        try:
            function(few)
        except ImportError:
            continue
        wall, cpu = time.perf_counter(), time.process_time()
        result = function(data)
        times = {"seconds": time.perf_counter() - wall, "CPU seconds": time.process_time() - cpu}
        rows.append({"": name} | times | score(result))
    show(title, rows)


def kept(true_neighbours, found):
    """The share of each cell's true neighbours that are among those found."""
    return (true_neighbours[:, :, None] == found[:, None]).any(axis=2).mean()


def faiss_kmeans(values, k):
    import faiss

    fit = faiss.Kmeans(values.shape[1], k)
    fit.train(values)
    return fit.centroids, fit.assign(values)[1]


def our_kmeans(values, k):
    fit = KMeans(n_clusters=k, random_state=0).fit(values)
    return fit.centres_, fit.fine_labels_


def kmeans_part(values, only):
    shape = 1_000_000, values.shape[1]
    many = values[rng().integers(len(values), size=shape[0])] + 0.05 * rng().standard_normal(shape, "f4")

    def score(result):
        return {"inertia": nearest_centre(many, result[0])[1].mean(dtype=float)}

    for k in 25, 100:
        entrants = {"cytokit": partial(our_kmeans, k=k), "faiss": partial(faiss_kmeans, k=k)}
        race(f"k-means, k = {k}, a million cells drawn with jitter", entrants, many, many[:5000], score, only)


def faiss_search(values, n_probes):
    import faiss

    index = faiss.index_factory(values.shape[1], f"IVF{min(int(len(values) ** 0.5), len(values) // 40)},Flat")
    index.cp.niter, index.nprobe = 5, n_probes
    index.train(values)
    index.add(values)
    return index.search(values, K + 1)[1]


def ann_search(values, kind, **options):
    import ann_search

    return getattr(ann_search, kind)(n_neighbors=K + 1, **options).fit(values).kneighbors()[1]


def neighbours_part(values, only):
    true = nearest_neighbours(values, K, exact=True)[0]
    entrants = {
        "cytokit": lambda values: nearest_neighbours(values, K, exact=False)[0],
        "faiss, IVF": partial(faiss_search, n_probes=16),
        "ann-search, IVF": partial(ann_search, kind="IvfIndex"),
        "ann-search, HNSW": partial(ann_search, kind="HnswIndex", ef_construction=50),
        "ann-search, NN-descent": partial(ann_search, kind="NNDescentIndex"),
        "cytokit, exact": lambda values: nearest_neighbours(values, K, exact=True)[0],
        "ann-search, exact": partial(ann_search, kind="ExhaustiveIndex"),
    }
    title = f"{K} neighbours of {len(values):,} cells"
    race(title, entrants, values, values[:2000], lambda found: {"recall": kept(true, found)}, only)


def as_igraph(graph):
    import igraph

    links = triu(graph, 1).tocoo()
    ends = list(zip(links.row.tolist(), links.col.tolist(), strict=True))
    return igraph.Graph(graph.shape[0], ends, edge_attrs={"weight": links.data.tolist()})


def leidenalg_leiden(graph):
    from leidenalg import ModularityVertexPartition, find_partition

    return find_partition(as_igraph(graph), ModularityVertexPartition, weights="weight", seed=0).membership


def networkit_leiden(graph):
    import networkit

    links = triu(graph, 1).tocoo()
    parts = links.data.astype(float), (links.row.astype(np.uint64), links.col.astype(np.uint64))
    network = networkit.GraphFromCoo(parts, n=graph.shape[0], weighted=True)
    return networkit.community.ParallelLeiden(network, iterations=2).run().getPartition().getVector()


def leiden_part(values, only):
    graph, few = (fuzzy_graph(*nearest_neighbours(cells, K - 1)) for cells in (values, values[:500]))
    network = as_igraph(graph)

    def score(labels):
        names, labels = np.unique(labels, return_inverse=True)
        return {"modularity": network.modularity(labels.tolist(), "weight"), "clusters": len(names)}

    entrants = {
        "cytokit": lambda graph: leiden(graph, rng()),
        "igraph": lambda graph: as_igraph(graph).community_leiden("modularity", "weight").membership,
        "networkit": networkit_leiden,
        "leidenalg": leidenalg_leiden,
    }
    race(f"Leiden, two iterations, on one graph of {len(values):,} cells", entrants, graph, few, score, only)


def manifolds(values, kind, **options):
    import manifolds_rs

    return getattr(manifolds_rs, kind)(**options).fit_transform(values)


def scranpy(values, kind, **options):
    import scranpy

    return getattr(scranpy, kind)(values.T.astype(float), num_threads=CORES, **options)


def scanpy_umap(values):
    import scanpy as sc

    cells = sc.AnnData(values)
    sc.pp.neighbors(cells, use_rep="X", transformer="sklearn")
    sc.tl.umap(cells, min_dist=0.3)
    return cells.obsm["X_umap"]


def open_tsne(values):
    from openTSNE import TSNE

    return np.asarray(TSNE(n_jobs=CORES, random_state=0).fit(values))


def maps_part(title, entrants, values, only):
    true = nearest_neighbours(values, K, exact=True)[0]

    def score(positions):
        return {f"share of {K} neighbours kept": kept(true, nearest_neighbours(positions, K, exact=True)[0])}

    race(f"{title} of {len(values):,} cells, with the search", entrants, values, values[:300], score, only)


UMAPS = {
    "cytokit": lambda values: layout.umap(values, np.ones(len(values)), rng(), n_neighbors=K, min_dist=0.3),
    "manifolds-rs": partial(manifolds, kind="UMAP", min_dist=0.3),
    "manifolds-rs, 200 epochs": partial(manifolds, kind="UMAP", min_dist=0.3, n_epochs=200),
    "scranpy": partial(scranpy, kind="run_umap", min_dist=0.3),
    "scanpy": scanpy_umap,
}
TSNES = {
    "cytokit": lambda values: tsne(values, rng(), thorough=True),
    "manifolds-rs, Barnes-Hut": partial(manifolds, kind="TSNE"),
    "manifolds-rs, qd": partial(manifolds, kind="TSNE", approx="qd"),
    "manifolds-rs, FFT": partial(manifolds, kind="TSNE", approx="fft_3k"),
    "scranpy": partial(scranpy, kind="run_tsne"),
    "openTSNE": open_tsne,
}
PARTS = {
    "kmeans": kmeans_part,
    "neighbours": neighbours_part,
    "leiden": leiden_part,
    "umap": partial(maps_part, "UMAP", UMAPS),
    "tsne": partial(maps_part, "t-SNE", TSNES),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"among {', '.join(PARTS)}")
    parser.add_argument("--data", choices=PANEL, default="levine32")
    parser.add_argument("--cells", type=int, help="use at most so many cells")
    parser.add_argument("--only", nargs="+", help="run the entrants whose names hold one of these words")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")
    cells = rng().permutation(gated(options.data, PANEL[options.data]).X)[: options.cells]
    for part in options.parts or PARTS:
        PARTS[part](cells, options.only)

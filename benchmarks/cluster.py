"""The speed of clustering beside peers: ``python -m benchmarks.cluster [PART ...]``.

``--tenth`` runs on a tenth of the cells, and ``--alone`` without the peers.
"""

import argparse
import contextlib
import io
from functools import partial

import cytokit as ck
from benchmarks._tools import mixture, seconds


def flowsom_package(cells):
    import flowsom
    from loguru import logger

    logger.disable("flowsom")
    flowsom.FlowSOM(cells.copy(), cols_to_use=list(range(cells.n_vars)), n_clusters=25, seed=0)


def scikit_learn_kmeans(cells):
    from sklearn.cluster import KMeans

    KMeans(25, random_state=0).fit(cells.X)


def phenograph_package(cells):
    import phenograph

    with contextlib.redirect_stdout(io.StringIO()):
        phenograph.cluster(cells.X, seed=0)


def scanpy_umap(cells, **options):
    import scanpy as sc

    sc.pp.neighbors(cells, use_rep="X", **options)
    sc.tl.umap(cells)


def clustering(method=None, n_clusters=None):
    return partial(ck.tl.cluster, method=method, n_clusters=n_clusters)


BESIDE_FLOWSOM = {
    "flowsom": clustering("flowsom", 25),
    "default": clustering(None, 25),
    "own k": clustering(),
}
#: The cells, those that warm up (scanpy compiles its search only from 8,192), the peer, and our steps.
COMPARISONS = {
    "flowsom": (1_000_000, 5000, flowsom_package, BESIDE_FLOWSOM),
    "kmeans": (1_000_000, 5000, scikit_learn_kmeans, {"kmeans": clustering("kmeans", 25)}),
    "phenograph": (20_000, 500, phenograph_package, {"phenograph": clustering("phenograph")}),
    "umap": (100_000, 8200, scanpy_umap, {"umap": ck.tl.umap}),
}


def speed(names, scale, alone):
    def timed(function, repeats):
        function(few)
        return seconds(function, lambda: (cells,), repeats)

    print("| step | cells x 32 | seconds | peer | its seconds | ratio |\n|---|--:|--:|---|--:|--:|")
    for name in names:
        n_cells, n_few, peer, steps = COMPARISONS[name]
        cells, few = mixture(n_cells // scale), mixture(n_few)
        theirs = float("nan") if alone else timed(peer, 1)
        for step, function in steps.items():
            ours = timed(function, 2)
            beside = f"{peer.__name__.replace('_', ' ')} | {theirs:.3g} | {theirs / ours:.1f}"
            print(f"| {step} | {cells.n_obs:,} | {ours:.2g} | {beside} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"among {', '.join(COMPARISONS)}")
    parser.add_argument("--tenth", action="store_true")
    parser.add_argument("--alone", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(COMPARISONS):
        parser.error(f"there is no part {min(unknown)}")
    speed(options.parts or COMPARISONS, 10 if options.tenth else 1, options.alone)

"""Supercells. The published algorithm is timed in ``benchmarks.supercells``."""

import numpy as np

import cytokit as ck
from benchmarks.speed._race import ALL, Race, case, study


@case("tl.supercells", "scikit-learn's k-means", ALL)
def supercells(size):
    """The peer gets at most 20,000 cells a sample, which flatters it: its time grows as their square."""
    from sklearn.cluster import MiniBatchKMeans

    parts = [part[:20_000] for part in np.split(study(size).X, size.samples)[:8]]
    return Race(
        ck.tl.supercells,
        lambda: [MiniBatchKMeans(len(part) // 20, init="random", n_init=1).fit(part) for part in parts],
        setup=lambda: [study(size)],
        their_setup=tuple,
        their_share=sum(map(len, parts)) / size.cells,
    )


@case("tl.expand", "pandas")
def expand(size):
    def mapped():
        cells.obs["found"] = cells.obs["supercell"].map(condensed.obs["label"]).astype("category")

    condensed = ck.tl.supercells(cells := study(size))
    return Race(lambda: ck.tl.expand(condensed, cells, "label", key_added="found"), mapped)


@case("get.purity", "pandas")
def purity(size):
    def shares():
        counts = (
            cells.obs.groupby(["supercell", "label"], observed=True).size().groupby(level=0, observed=True)
        )
        return counts.max() / counts.sum()

    ck.tl.supercells(cells := study(size))
    return Race(lambda: ck.get.purity(cells, "label"), shares)

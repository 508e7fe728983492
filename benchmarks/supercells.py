"""Supercells: purity, also by gamma, speed against walktrap, scaling, memory and a rare population.

Name parts on the command line to run only those. Walktrap takes about two minutes.
"""

import sys
import tracemalloc

import numpy as np

import cytokit as ck
from benchmarks._panel import panel
from benchmarks._tools import mixture, seconds, show

#: SuperCellCyto fc0eb95 at gamma 20, each set as one sample.
PUBLISHED = {
    "levine32": 0.9708,
    "levine13": 0.9085,
    "samusik01": 0.9431,
    "bendall_marrow": 0.9527,
    "hipc_tcell": 0.9370,
    "multicenter_pbmc": 0.9969,
}


def build_time(cells, **options):
    def without_tree():
        cells.obsm.clear()
        return ()

    return seconds(lambda: ck.tl.supercells(cells, **options), without_tree, repeats=3, patience=30)


def purity():
    rows = []
    for name, cells in panel().items():
        ck.tl.supercells(cells)
        table = ck.get.purity(cells, "label")
        by_cell = np.average(table["purity"], weights=table["n_cells"])
        rows.append([name, PUBLISHED[name], by_cell, table["purity"].mean()])
    columns = "set", "SuperCellCyto", "default", "default, mean over supercells"
    show("Purity at gamma 20", [dict(zip(columns, row, strict=True)) for row in rows])


def gamma():
    rows = []
    for name, cells in panel().items():
        summary = ck.benchmark.compression(cells, "label").summary
        rows.append({"set": name, **summary["purity"], "random at 20": summary.loc[20, "random"]})
    show("Mean purity by gamma", rows)


def walktrap():
    cells = panel()["bendall_marrow"]
    ours = build_time(cells)
    recut = seconds(lambda: ck.tl.supercells(cells, gamma=50))
    theirs = build_time(cells, method="walktrap")
    show(
        "bendall_marrow, seconds",
        [{"default": ours, "new gamma": recut, "walktrap": theirs, "x": theirs / ours}],
    )


def scaling():
    rows, before = [], np.nan
    for n_cells in 10_000, 100_000, 1_000_000, 10_000_000:
        cells = mixture(n_cells)
        time = build_time(cells)
        cells.obsm.clear()
        tracemalloc.start()
        ck.tl.supercells(cells)
        peak = 1 + tracemalloc.get_traced_memory()[1] / cells.X.nbytes
        tracemalloc.stop()
        rows.append(
            {"cells": n_cells, "seconds": time, "x the row above": time / before, "peak / matrix": peak}
        )
        before = time
    show("One sample of 32 markers; the peak includes the matrix", rows)


def rare():
    cells = mixture(8_000_000)
    planted = np.arange(0, cells.n_obs, 50_000)
    like = cells.X[cells.obs["label"] == cells.obs["label"].mode()[0]][: len(planted)]
    dimmest = like.mean(axis=0).argsort()[:2]
    like[:, dimmest] += 4  # the commonest population, with two more markers
    cells.X[planted] = like
    ck.tl.supercells(cells)
    groups = cells.obs["supercell"].cat.codes.to_numpy()
    own = np.unique(groups[planted])
    strangers = np.isin(groups, own).sum() - len(planted)
    show("160 cells among 8 million", [{"their supercells": len(own), "other cells in those": strangers}])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (purity, gamma, walktrap, scaling, rare)}
    for name in sys.argv[1:] or parts:
        parts[name]()

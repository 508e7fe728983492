"""Stimulation assays."""

from functools import lru_cache, partial

import numpy as np

import cytokit as ck
from benchmarks.speed._race import ALL, Race, case, study
from benchmarks.speed.plots import plot
from benchmarks.speed.reading import ONCE
from cytokit.methods import gates as g

CONTROL = ("condition", "A")


@lru_cache(2)
def gated(size):
    cells, tree = study(size, 8), g.GateTree()
    for marker in cells.var_names:
        tree.add(f"{marker}+", g.Range(marker, 2))
    ck.tl.gate(cells, tree)
    return cells, tree


def counts(size):
    cells, tree = gated(size)
    return ck.get.combination_counts(cells, list(tree))


@case("tl.gates_from_controls", "pandas quantiles")
def gates_from_controls(size):
    cells = study(size, 8)
    return Race(
        partial(ck.tl.gates_from_controls, cells, cells.var_names, control=CONTROL, by="patient"),
        lambda: cells[cells.obs["condition"] == "A"].to_df().groupby(cells.obs["patient"]).quantile(0.999),
    )


@case("tl.boolean_gates, 256 combinations", sizes=ONCE)
def boolean_gates(size):
    tree = gated(size)[1]
    return Race(partial(ck.tl.boolean_gates, tree, list(tree)))


@case("get.combination_counts", "pandas value_counts", ALL)
def combination_counts(size):
    cells = gated(size)[0]
    signs = (cells.to_df() >= 2).assign(sample=cells.obs["sample"])
    return Race(partial(counts, size), signs.value_counts)


@case("tl.responses", "scipy.stats.fisher_exact", ALL)
def responses(size):
    from scipy.stats import fisher_exact

    ours = partial(ck.tl.responses, counts(size), control=CONTROL)
    tables = ours()[["count", "total", "control_count", "control_total"]].to_numpy().reshape(-1, 2, 2)
    tables = np.dstack([tables[..., 0], tables[..., 1] - tables[..., 0]])
    return Race(ours, lambda: [fisher_exact(table, "greater") for table in tables])


plot(
    "responses",
    lambda size: ck.tl.responses(counts(size), control=CONTROL, by="combination"),
    ck.pl.responses,
)

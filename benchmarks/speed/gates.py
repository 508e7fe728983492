"""Manual gates and raters."""

import re
from functools import lru_cache, partial
from itertools import combinations

import numpy as np
import pandas as pd
from anndata import AnnData

import cytokit as ck
from benchmarks._tools import data_folder
from benchmarks.speed._race import ALL, Race, case, study
from benchmarks.speed.reading import CHANNELS, ONCE, SPILL, flow_study, fresh, light, scratch
from cytokit._study.records import join_records
from cytokit.methods import gates as g

RATERS = ["a", "b", "c", "d"]


@lru_cache(1)
def gating_ml():
    """Write 15 polygons, four deep, on compensated logicle axes."""
    matrix, tree = g.Spillover(SPILL, CHANNELS, name="matrix"), g.GateTree()
    axes = [g.Axis(channel, g.Logicle(), matrix) for channel in CHANNELS]
    for n in range(1, 16):
        vertices = [(0, 0), (0.6, 0), (0.7, 0.3), (0.5, 0.7), (0.3, 0.5 + n % 2 / 4), (0, 0.5)]
        tree.add(f"g{n}", g.Polygon(axes[2 * n], axes[2 * n + 1], vertices), f"g{n // 2}" if n > 1 else None)
    ck.io.write_gates(tree, path := scratch("gates.xml"))
    path.write_text(re.sub("<cytokit digest.*</cytokit>", "", path.read_text()))  # the standard part alone
    return path


@lru_cache(2)
def gated(size):
    ck.tl.gate(cells := fresh(size)()[0], ck.io.read_gates(gating_ml()))
    return cells


def flowkit_gating(strategy, parts, channels, name):
    """Give a call that gates the parts in FlowKit."""
    import flowkit

    samples = [flowkit.Sample(part.astype(float), name, channel_labels=channels) for part in parts]
    return lambda *_: [strategy.gate_sample(sample, cache_events=False) for sample in samples]


@case("io.read_gates", "FlowKit", ONCE)
def read_gates(size):
    import flowkit

    return Race(partial(ck.io.read_gates, gating_ml()), partial(flowkit.parse_gating_xml, str(gating_ml())))


@case("io.write_gates", "FlowKit", ONCE)
def write_gates(size):
    import flowkit

    def with_flowkit(strategy=flowkit.parse_gating_xml(str(gating_ml()))):  # noqa: B008
        with scratch("theirs.xml").open("wb") as file:
            flowkit.export_gatingml(strategy, file)

    return Race(partial(ck.io.write_gates, ck.io.read_gates(gating_ml()), scratch("ours.xml")), with_flowkit)


@case("tl.gate, 15 Gating-ML polygons", "FlowKit", ALL)
def gate(size):
    import flowkit

    parts = np.array_split(light(size.cells), size.samples)[: max(1, size.samples // 50)]
    theirs = flowkit_gating(flowkit.parse_gating_xml(str(gating_ml())), parts, CHANNELS, "tube")
    ours = partial(ck.tl.gate, gates=ck.io.read_gates(gating_ml()))
    return Race(ours, theirs, fresh(size), tuple, len(parts) / size.samples)


@case("tl.gate, a FlowJo workspace of 15 gates", "FlowKit")
def gate_workspace(size):
    """The events of FlowSOM's mouse spleen, drawn again and again with 2% noise."""
    import flowkit

    workspace = data_folder() / "gating/flowjo_flowsom_mouse/gating.wsp"
    mouse, rng = ck.io.read_fcs(fcs := workspace.with_name("68983.fcs")), np.random.default_rng(0)
    values = mouse.X[rng.integers(mouse.n_obs, size=size.cells)]
    values *= 1 + 0.02 * rng.standard_normal(values.shape, np.float32)
    join_records(cells := AnnData(values, var=mouse.var, layers={"raw": values}), [mouse])
    strategy = flowkit.Workspace(str(workspace), fcs_samples=str(fcs)).get_gating_strategy(fcs.name)
    theirs = flowkit_gating(strategy, [values], list(mouse.var["channel"]), fcs.name)
    return Race(partial(ck.tl.gate, cells, ck.io.read_gates(workspace)), theirs)


@case("io.write_gates, a FlowJo workspace with its counts", sizes=ONCE)
def write_workspace(size):
    cells = ck.io.read_fcs(fcs := data_folder() / "gating/flowjo_flowsom_mouse/68983.fcs")
    tree = ck.io.read_gates(fcs.with_name("gating.wsp"))
    return Race(partial(ck.io.write_gates, tree, scratch("ours.wsp"), cells))


@case("tl.find_gates", sizes=ALL)
def find_gates(size):
    """Its peer is in R: see ``python -m benchmarks.find_gates``."""
    cells = study(size, 32)
    return Race(partial(ck.tl.find_gates, cells, "label", cells.obs["label"].iloc[0]))


case("get.gates", sizes=ONCE)(lambda size: Race(partial(ck.get.gates, gated(size))))
case("get.gate_mask")(lambda size: Race(partial(ck.get.gate_mask, gated(size), "g5")))
case("get.gate_counts", sizes=ALL)(lambda size: Race(partial(ck.get.gate_counts, gated(size))))


@case("get.biaxial", "numpy.histogram2d", ALL)
def biaxial(size):
    cells = flow_study(size)
    return Race(
        partial(ck.get.biaxial, cells, "CD1", "CD2", bins=256),
        lambda: np.histogram2d(*np.arcsinh(cells.X[:, :2].T / 150), bins=256),
    )


def rated(size):
    cells, rng = study(size, 2), np.random.default_rng(0)
    for rater in RATERS:
        cells.obs[rater] = cells.obs["label"].array.take(
            np.arange(size.cells) - (rng.random(size.cells) < 0.1)
        )
    return cells


@case("tl.compare_raters", "scikit-learn")
def compare_raters(size):
    from sklearn.metrics import adjusted_rand_score, cohen_kappa_score

    cells = rated(size)
    codes = [cells.obs[rater].cat.codes for rater in RATERS]
    scores = cohen_kappa_score, adjusted_rand_score
    return Race(
        partial(ck.tl.compare_raters, cells, RATERS),
        lambda: [score(*pair) for pair in combinations(codes, 2) for score in scores],
    )


@case("tl.consensus", "scipy.stats.mode")
def consensus(size):
    from scipy.stats import mode

    def with_scipy(cells):
        winner, votes = mode(np.column_stack([cells.obs[rater].cat.codes for rater in RATERS]), axis=1)
        cells.obs["mode"] = pd.Categorical.from_codes(winner, cells.obs["label"].cat.categories)
        cells.obs["share"] = votes / len(RATERS)

    cells = rated(size)
    return Race(partial(ck.tl.consensus, cells, RATERS), partial(with_scipy, cells))

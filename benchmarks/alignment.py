"""The default batch correction beside cyCombine: python -m benchmarks.alignment [real | planted] [SEEDS]

No method sees the labels. Each figure is that of the worst seed. The sets in ``UNSEEN`` had no say in any
constant. The real cases are ``pairs`` and ``mixes`` of seven CITE-seq studies, and the ``centres`` or donors
of other sets. The planted ones split one set in two:

whole
    The second half has a gain of 1/5 to 5 on each marker.
cut
    It also keeps only one or two lineages, and every other time its gains are all from 1/8 to 1/2.
apart
    It has gains, and each half lacks a lineage of the other.
skewed
    It has no gains, but four times or a quarter as much of each population. Nothing should move.
alone
    It is one lineage, which the other half lacks. Nothing should move.
"""

import logging
import sys
from itertools import combinations

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.spatial.distance import cdist

import cytokit as ck
from benchmarks._panel import gated
from benchmarks._tools import show
from benchmarks.annotation import load
from benchmarks.defaults import cite_seq, raw_set
from tests.batches import gap, medians, restained, separation

MIXES = [
    ("buus", "hao", "pbmc_10k"),
    ("buus", "granja", "malt"),
    ("buus", "nextgem", "v3"),
    ("malt", "pbmc_10k", "granja"),
    ("malt", "hao", "v3"),
    ("granja", "hao", "nextgem"),
    ("buus", "granja", "hao", "malt"),
    ("10X", "buus", "granja", "hao"),
]
RAW = ["himc_pbmc_mass", "flowsom_mouse", "lyoplate_dc_mono_nk", "flowatlas_tissues", "spectre_wnv_brain"]
UNSEEN = ["bendall_marrow", "samusik01", "triana_abseq"]
MOST_CELLS = 12_000


def batched(cells, batches, label="label"):
    """Keep only the markers' values, the batches and the labels."""
    if "role" in cells.var:
        cells = cells[:, cells.var["role"] == "marker"]
    obs = pd.DataFrame({"batch": np.asarray(batches, str), "label": cells.obs[label]}, cells.obs_names)
    return AnnData(np.array(cells.X), obs.astype("category"), cells.var[[]])


def triana():
    cells = load("triana_abseq")
    ck.pp.arcsinh(cells, cofactor=5)
    return cells


def real_cases():
    studies = cite_seq()[::2]
    names = studies.obs["study"]
    for kind, mixes in ("pairs", combinations(names.cat.categories, 2)), ("mixes", MIXES):
        for mix in mixes:
            chosen = names.str.contains("|".join(mix)).to_numpy(bool)
            yield kind, "CITE-seq", " + ".join(mix), batched(studies[chosen], names[chosen])
    for name, step, key in ("multicenter_pbmc", 6, "batch"), ("levine32", 3, "sample"):
        cells = load(name)[::step]
        yield "centres", name, "all", batched(cells, cells.obs[key])
    cells = triana()
    yield "centres", "triana_abseq", "all", batched(cells, cells.obs["sample"], "label_broad")
    cells = load("hipc_tcell")[::3]
    centres = cells.obs["center"]
    yield "centres", "hipc_tcell", "all", batched(cells, centres)
    for pair in zip(centres.cat.categories, np.roll(centres.cat.categories, 1), strict=True):
        chosen = centres.isin(pair)
        yield "centres", "hipc_tcell", " + ".join(pair), batched(cells[chosen], centres[chosen])


def single_batches():
    """Sets on an arcsinh scale with no batch effect to speak of, labelled by lineage."""
    cells = load("multicenter_pbmc")
    yield "multicenter_pbmc", cells[cells.obs["batch"] == "A"], "label"
    cells = load("levine32")
    yield "levine32", cells[cells.obs["sample"] == cells.obs["sample"].iloc[0]], "label"
    cells = load("hipc_tcell")
    cells = cells[cells.obs["center"] == cells.obs["center"].iloc[0]].copy()
    cells.X /= 800  # from channel numbers to about the size of arcsinh values
    cells.obs["lineage"] = cells.obs["label"].str.replace(
        " (Central|Effector).*| Activated", " memory", regex=True
    )
    yield "hipc_tcell", cells, "lineage"
    for name in RAW:
        cells = raw_set(name)
        yield name, cells[cells.obs["lineage"].notna()], "lineage"
    for name in "bendall_marrow", "samusik01":
        yield name, gated(name), "label"
    yield "triana_abseq", triana(), "label_broad"


def restained_cases(sets, rng):
    for name, cells, key in sets:
        cells = cells[rng.permutation(cells.n_obs)[:MOST_CELLS]]
        labels, second = cells.obs[key], np.arange(cells.n_obs) % 2 == 1
        common = list(labels.value_counts().loc[lambda counts: counts >= 400].index[:4])

        def halves(kept, gains=(1 / 5, 5), cells=cells, second=second, key=key):
            both = batched(cells[kept], second[kept], key)
            both.layers["truth"] = both.X.copy()
            both.X[second[kept]] = restained(both.X[second[kept]], gains, rng)
            return both

        yield "whole", name, "all", halves(np.ones_like(second))
        cuts = [[lineage] for lineage in common] + [list(pair) for pair in combinations(common, 2)][::2]
        for number, cut in enumerate(cuts):
            gains = (1 / 8, 1 / 2) if number % 2 else (1 / 5, 5)
            yield "cut", name, " + ".join(cut), halves(~second | labels.isin(cut).to_numpy(), gains)
        for one, other in list(combinations(common, 2))[-2:] if len(common) > 2 else []:
            kept = np.where(second, labels != one, labels != other)
            yield "apart", name, f"{one} | {other}", halves(kept)
        for lineage in common[:3]:
            alone = batched(cells, labels == lineage, key)
            alone.layers["truth"] = alone.X.copy()
            yield "alone", name, lineage, alone


def skewed_cases(sets, rng):
    for name, cells, _ in sets:
        cells = cells[rng.permutation(cells.n_obs)[:MOST_CELLS]]
        labels = cells.obs["label"]
        cells = cells[labels.isna() | (labels.map(labels.value_counts()).astype(float) >= 100)]
        codes = cells.obs["label"].cat.codes.to_numpy()
        for number in range(2):
            chances = rng.permutation(np.resize([0.2, 0.8], codes.max() + 2))
            both = batched(cells, rng.random(cells.n_obs) < chances[codes])
            both.layers["truth"] = both.X.copy()
            yield "skewed", name, str(number), both


def planted_cases():
    rng, sets = np.random.default_rng(2), list(single_batches())  # the constants were chosen on other draws
    yield from restained_cases(sets, rng)
    yield from skewed_cases(sets, rng)


def distinctness(tables, truth):
    """The least distance between unlike populations of two batches, each over what it truly is."""
    first, second = (table.dropna() for table in tables.values())
    true = cdist(*(table.dropna() for table in truth.values()))
    return (cdist(first, second) / true)[first.index.to_numpy()[:, None] != second.index.to_numpy()].min()


def measure(cells, **options):
    result = ck.pp.correct_batch(cells, "batch", copy=True, **options)
    before, after = medians(cells), medians(result)
    is_shared = pd.concat(before).dropna().index.get_level_values(1).duplicated().any()
    scores = {"gap": gap(after) if is_shared else np.nan, "kept": separation(after) / separation(before)}
    scores["distinct"] = distinctness(after, medians(cells, "truth")) if "truth" in cells.layers else np.nan
    return scores


def main(cases="real", n_seeds=10):
    rows = []
    for kind, data, name, cells in {"real": real_cases, "planted": planted_cases}[cases]():
        runs = pd.DataFrame([measure(cells, rng=seed) for seed in range(int(n_seeds))])
        worst, peer = (
            runs.agg({"gap": "max", "kept": "min", "distinct": "min"}),
            measure(cells, method="cycombine"),
        )
        row = {"kind": kind, "unseen": data in UNSEEN, "data": data, "case": name, **worst}
        if "truth" in cells.layers and kind != "alone":  # the halves' medians differ by chance
            row["perfect ratio"] = gap(medians(cells, "truth")) / peer["gap"]
        rows.append(row | {"ratio": worst["gap"] / peer["gap"], "cycombine's distinct": peer["distinct"]})
    table = pd.DataFrame(rows)
    show("correct_batch: the gap between batches, its ratio to cyCombine's, and the separation kept", table)
    summary = table.groupby(["kind", "unseen"], sort=False).agg(
        cases=("ratio", "size"),
        median_ratio=("ratio", "median"),
        worst_ratio=("ratio", "max"),
        over_target=("ratio", lambda ratios: (ratios > 0.8).sum()),
        least_kept=("kept", "min"),
        distinct=("distinct", "mean"),
        by_cycombine=("cycombine's distinct", "mean"),
    )
    show("by kind", summary.reset_index())


if __name__ == "__main__":
    logging.getLogger("cytokit").setLevel(logging.ERROR)
    main(*sys.argv[1:])

"""Naming cells with no table: python -m benchmarks.naming [raw gated subsets scores dropped alone ...]

The score is macro F1 over the lineages with 50 events or more, on events that have a lineage. Macrophages
count as monocytes, "other T" is left out, and an event that was removed or left unknown is an error.
"""

import logging
import re
import sys
from functools import cache
from itertools import permutations, product

import numpy as np
import pandas as pd
from anndata import AnnData

import cytokit as ck
from benchmarks._tools import data_folder, seconds, show

logging.getLogger("cytokit").setLevel(logging.ERROR)

RAW = ["flowsom_mouse", "lyoplate_dc_mono_nk", "flowatlas_tissues", "spectre_wnv_brain", "himc_pbmc_mass"]
GATED = ["levine32", "samusik01", "bendall_marrow", "multicenter_pbmc"]
#: The authors' labels as lineages, by the first pattern that matches. Model-made, from the names.
LINEAGES = {
    "NKT": "NKT", "gd T": "gd T", r"CD4\b": "CD4 T", r"CD8\b": "CD8 T", "pDC|Plasmacytoid": "pDC", "DC": "DC",
    "NK": "NK", r"\bB\b|Plasma": "B", "onocyte|Macrophage": "monocyte", "Basophil": "basophil",
    "Eosinophil": "eosinophil", "HSC|HSPC|GMP|CMP|MEP|MPP|CLP": "progenitor",
}  # fmt: skip
_STAGES = {
    ("Naive", "Naive"): "naive", ("CM", "Central Memory"): "central memory",
    ("EM", "Effector Memory"): "effector memory", ("Eff", "Effector"): "TEMRA",
}  # fmt: skip
SUBSETS = {
    **{f"{cd}{gap}{word}": f"{cd} T, {stage}" for cd in ("CD4", "CD8") for words, stage in _STAGES.items()
       for gap, word in zip("- ", words, strict=True)},
    "CD4pos_Treg": "Treg", "B-IgDposCD27neg": "B, naive", "B-IgDposCD27pos": "B, unswitched memory",
    "B-IgDnegCD27pos": "B, switched memory", "B-IgDnegCD27neg": "B, double negative",
    "CD56brightNK": "NK, CD56 bright", "NK": "NK, CD16+", "Monocytes-CD16negCD14pos": "monocyte, classical",
    "Monocytes-CD16posCD14pos": "monocyte, intermediate",
    "Monocytes-CD16posCD14neg": "monocyte, non-classical",
}  # fmt: skip


@cache
def _prepared(name):
    folder = data_folder() / "data" / name
    if (folder / "labels.parquet").exists():
        cells = ck.io.read_study(folder / "samples.csv")
        if name in RAW[:2]:  # the others have no matrix
            ck.pp.compensate(cells)
        ck.pp.arcsinh(cells)
        ck.pp.quality_control(cells)
        events = [cells.obs["sample"].astype(str), cells.obs.groupby("sample", observed=True).cumcount()]
        labels = pd.read_parquet(folder / "labels.parquet").astype({"sample": str, "lineage": object})
        labels = labels.set_index(["sample", "event"]).reindex(pd.MultiIndex.from_arrays(events))
        cells.obs["label"] = labels["label"].to_numpy()
        cells.obs["truth"] = labels["lineage"].where(labels["lineage"] != "").to_numpy()
        return cells
    if name == "adtnorm_studies":
        table = pd.read_parquet(folder / "cells.parquet").rename(index=str)
        cells = AnnData(np.arcsinh(table.select_dtypes("float32") / 5), obs=table.select_dtypes("category"))
    else:
        cells = ck.datasets.load(name)
        cells = cells[:: max(1, cells.n_obs // 100_000)].copy()
    if name in ("bendall_marrow", "multicenter_pbmc"):
        ck.pp.arcsinh(cells, cofactor=5)
    found = {
        label: next((lineage for pattern, lineage in LINEAGES.items() if re.search(pattern, label)), None)
        for label in cells.obs["label"].cat.categories
    }
    cells.obs["truth"] = cells.obs["label"].astype(object).map(found)
    return cells


def load(name):
    """A study with its authors' ``label`` and its lineage as ``truth``."""
    return _prepared(name).copy()


def named(cells, *, by_supercells=False, **options):
    """Annotate cells, or their supercells, and give each cell's labels."""
    mask = "qc_pass" if "qc_pass" in cells.obs else None
    if not by_supercells:
        return ck.tl.annotate(cells, mask_obs=mask, copy=True, **options).obs
    supercells = ck.tl.supercells(cells, mask_obs=mask)
    ck.tl.annotate(supercells)
    return supercells.obs.reindex(cells.obs["supercell"].astype(object)).set_axis(cells.obs_names)


def _pairs(truth, found):
    truth, found = (labels.astype(object).replace("macrophage", "monocyte") for labels in (truth, found))
    scored = truth.notna() & (truth != "other T")
    return truth[scored], found[scored]


def f1_scores(truth, found):
    truth, found = _pairs(truth, found)
    sizes, hits = truth.value_counts(), truth[truth == found].value_counts()
    sizes = sizes[sizes >= 50]
    return (
        2
        * hits.reindex(sizes.index, fill_value=0)
        / (sizes + found.value_counts().reindex(sizes.index, fill_value=0))
    )


def _lineages(title, studies):
    rows = []
    for name, cells in studies:
        on_cells, on_supercells = (
            f1_scores(cells.obs["truth"], named(cells, by_supercells=by)["lineage"]) for by in (False, True)
        )
        worst = f"{on_cells.idxmin()} {on_cells.min():.2f}"
        rows.append(
            {"data": name, "cells": on_cells.mean(), "supercells": on_supercells.mean(), "worst": worst}
        )
    show(title, [*rows, {"data": "mean", **pd.DataFrame(rows).mean(numeric_only=True), "worst": ""}])


def raw():
    _lineages("lineage macro F1, from the raw files", ((name, load(name)) for name in RAW))


def _adtnorm_studies():
    cells = load("adtnorm_studies")
    return [
        (name, cells[rows].copy()) for name, rows in cells.obs.groupby("study", observed=True).indices.items()
    ]


def gated():
    _lineages("lineage macro F1, gated sets", ((name, load(name)) for name in GATED))
    _lineages("adtnorm_studies, each on its own", _adtnorm_studies())
    _lineages("adtnorm_studies, pooled without batch correction", [("pooled", load("adtnorm_studies"))])


def _subsets(name):
    cells = load(name)
    found = named(cells)
    return (
        cells.obs["label"].astype(object).map(SUBSETS),
        found["cell_type"].astype(object).replace(r"^Treg.*", "Treg", regex=True),
        found,
    )


def subsets():
    for name in "himc_pbmc_mass", "hipc_tcell":
        scores = f1_scores(*_subsets(name)[:2])
        show(
            f"{name}: subsets, macro F1 {scores.mean():.3f}",
            {"subset": scores.index, "F1": scores.to_numpy()},
        )


def scores():
    def table(title, parts):
        both = pd.concat(parts, ignore_index=True).dropna()
        bins = both.groupby(pd.cut(both["score"], [0, 0.6, 0.7, 0.8, 0.85, 0.95, 0.99, 1]), observed=True)
        show(title, bins.mean().assign(cells=bins.size()))

    def part(truth, found, score):
        truth, found = _pairs(truth, found)
        return pd.DataFrame(
            {"score": score[truth.index], "right": (truth == found).astype(float).where(found.notna())}
        )

    for title, names in ("the raw panel", RAW), ("gated sets", GATED):
        results = [(load(name).obs["truth"], named(load(name))) for name in names]
        table(
            f"lineage_score, {title}",
            [part(truth, obs["lineage"], obs["lineage_score"]) for truth, obs in results],
        )
    results = map(_subsets, ["himc_pbmc_mass", "hipc_tcell"])
    table(
        "cell_type_score, subsets",
        [part(truth, found, obs["cell_type_score"]) for truth, found, obs in results],
    )


def verdicts(truth, found):
    """Share out cells as right, wrong, or unknown. "T" for a kind of T cell is coarser, not wrong."""
    truth, found = _pairs(truth, found)
    is_open = found.isna() | ((found == "T") & truth.str.endswith("T"))
    return {
        "right": (truth == found).mean(),
        "unknown": is_open.mean(),
        "wrong": ((truth != found) & ~is_open).mean(),
    }


def dropped():
    rows, rng = [], np.random.default_rng(0)
    for name in [*RAW, *GATED]:
        cells = load(name)
        cells = cells[:: max(1, cells.n_obs // 20_000)].copy()
        stains = ck.get.marker_calls(cells).index
        for _ in range(5):
            lost = rng.choice(stains, len(stains) // 4, replace=False)
            found = named(cells[:, ~cells.var_names.isin(lost)].copy())["lineage"]
            rows.append({"data": name, **verdicts(cells.obs["truth"], found), "lost": " ".join(lost)})
    table = pd.DataFrame(rows)
    show(
        "a quarter of the markers dropped, five times",
        table.groupby("data", sort=False).mean(numeric_only=True).reset_index(),
    )
    show("the worst panels", table.nlargest(6, "wrong"))


def over_corrected():
    """Subtract too much of one marker from another that its cells lack, in up to 12 pairs of each set."""
    rows = []
    for name in RAW[:4]:
        cells = load(name)
        cells = cells[cells.obs["qc_pass"]][:: max(1, cells.n_obs // 20_000)].copy()
        cuts = ck.get.marker_calls(cells).query("reason.str.contains('valley')")["threshold"]
        has, linear = (
            cells.to_df()[cuts.index] > cuts,
            cells.to_df("compensated" if name in RAW[:2] else "raw"),
        )
        common = has.columns[has.mean().between(0.03, 0.7)]
        pairs = [pair for pair in permutations(common, 2) if has[pair[0]][has[pair[1]]].mean() < 0.1]
        for (source, target), depth in product(pairs[:: 1 + len(pairs) // 13], (0, 0.3, 1)):
            excess = depth * linear[target][has[target]].median() / linear[source][has[source]].median()
            wrong = linear.assign(**{target: linear[target] - excess * linear[source].clip(lower=0)})
            changed = AnnData(wrong.to_numpy(np.float32), cells.obs, cells.var[["role", "kind"]])
            ck.pp.arcsinh(changed, "estimate")
            score = f1_scores(cells.obs["truth"], named(changed)["lineage"]).mean()
            rows.append({"data": name, "depth": depth, "F1": score})
    table = pd.DataFrame(rows).pivot_table("F1", "data", "depth")
    show(
        "macro F1, by how far cells are thrown below zero, as a share of the positive level",
        table.reset_index(),
    )


def _alone(title, studies):
    rows = []
    for name, cells in studies:
        within, truth = named(cells)["lineage"], cells.obs["truth"]
        for lineage in (
            truth.value_counts().loc[lambda sizes: sizes >= 200].index.drop("other T", errors="ignore")
        ):
            part = cells[truth == lineage][:10_000].copy()
            if name in RAW:
                ck.pp.arcsinh(part)  # as if only these cells had been exported
            found = verdicts(part.obs["truth"], named(part)["lineage"])
            before = verdicts(part.obs["truth"], within[part.obs_names])
            rows.append({"data": name, "lineage": lineage, **found, "wrong within all": before["wrong"]})
    table = pd.DataFrame(rows)
    show(f"one lineage alone, {title}: the mean of {len(table)}", [table.mean(numeric_only=True)])
    show("the worst", table.loc[(table["wrong"] - table["wrong within all"]).nlargest(6).index])


def alone():
    _alone("the sets that shaped the rules", ((name, load(name)) for name in [*RAW, *GATED]))


def alone_held_out():
    """Other sets. Of those in adtnorm_studies, buus_2021_T and hao_2020 shaped the rules too."""
    others = [(name, cells) for name, cells in _adtnorm_studies() if name not in ("buus_2021_T", "hao_2020")]
    _alone("other sets", [*others, ("hipc_tcell", load("hipc_tcell"))])


def speed():
    cells = load("himc_pbmc_mass")
    rows = np.random.default_rng(0).integers(cells.n_obs, size=1_000_000)
    million = AnnData(cells.X[rows], var=cells.var)
    show("a million cells, 37 markers", [{"seconds": seconds(lambda: ck.tl.annotate(million), warm_up=True)}])


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (raw, gated, subsets, scores, dropped, over_corrected, alone, alone_held_out, speed)
    }
    for name in sys.argv[1:] or parts:
        parts[name]()

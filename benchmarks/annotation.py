"""Accuracy of naming cells: python -m benchmarks.annotation [accuracy] [unknown] [ranks] [scaling]

Scores are against manual gates, and an unknown cell counts as an error. The settings of ``forest``, ``signs``
and ``profiles`` were chosen on these sets, with levine13 and samusik01. hipc_tcell lists every activated cell
under a second gate too, which caps macro F1 near 0.92. The CITE-seq reference has no HLA-DR. The paper on
SuperCellCyto reports accuracies of 0.665 (Harmony) and 0.712 (rPCA) on supercells of the full sets.
"""

import logging
import sys

import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import cytokit as ck
from benchmarks._tools import data_folder, show

logging.getLogger("cytokit").setLevel(logging.ERROR)

PROGENITORS = "CD34+ HSCs and HSPCs"
#: Bendall's gates under the names that Levine's and Triana's populations share. Model-made, from the names.
BENDALL = {
    **dict.fromkeys(["CD11b- Monocyte", "CD11bmid Monocyte", "CD11bhi Monocyte"], "Monocytes"),
    **dict.fromkeys(["CMP", "GMP", "HSC", "MEP", "MPP"], PROGENITORS),
    **dict.fromkeys(["Mature CD38lo B", "Mature CD38mid B"], "Mature B cells"),
    **dict.fromkeys(["Mature CD4+ T", "Naive CD4+ T"], "CD4 T cells"),
    **dict.fromkeys(["Mature CD8+ T", "Naive CD8+ T"], "CD8 T cells"),
    "Immature B": "Immature B cells",
    "Plasma cell": "Plasma B cells",
    "Plasmacytoid DC": "pDCs",
    "Pre-B I": "Pro B cells",
    "Pre-B II": "Pre B cells",
}


def load(name):
    cells = ck.datasets.load(name)
    if name in ("bendall_marrow", "multicenter_pbmc"):
        ck.pp.arcsinh(cells, cofactor=5)
    return cells


def marker_table(name):
    return ck.io.read_marker_table(ck.datasets.fetch(name) / "marker_table.csv")


def compare(name, cells, **options):
    summary = ck.benchmark.labelling(cells, "label", **options).summary
    return summary.reset_index().assign(data=name)[["data", "method", *summary.columns]]


def accuracy():
    methods = {"forest": "forest", "lda": "lda", "scikit-learn LDA": LinearDiscriminantAnalysis()}
    levine, bendall = load("levine32"), load("bendall_marrow")
    tables = [
        compare("levine32", levine, methods=methods | {"deepcytof": "deepcytof"}),
        compare("hipc_tcell", load("hipc_tcell"), methods=methods, hold_out_key="center"),
        compare("multicenter_pbmc", load("multicenter_pbmc"), methods=methods, hold_out_key="batch"),
    ]
    show("autogate: held-out donors, centres and batches", pd.concat(tables))

    tables = []
    for name, cells in ("levine32", levine), ("bendall_marrow", bendall):
        table = marker_table(name)
        listed = cells[cells.obs["label"].isin(table.index)]
        tables.append(compare(name, listed, marker_table=table, n_folds=1))
    show("annotate: the populations that the table lists", pd.concat(tables))

    names = pd.read_csv(data_folder() / "data/triana_abseq/label_map_levine32.csv", index_col="label")
    names = names["common_label"].to_dict()
    with_nk = {label: "NK" if common.endswith("NK cells") else common for label, common in names.items()}
    options = {"reference": load("triana_abseq"), "n_folds": 1}
    tables = [
        compare("levine32", levine, label_map=names, **options),
        compare("levine32 supercells", ck.tl.supercells(levine), label_map=names, **options),
        compare("bendall_marrow", bendall, label_map=with_nk | BENDALL, **options),
    ]
    show("transfer_labels from triana_abseq", pd.concat(tables))


def left_out(title, cells, populations, label):
    """Leave out each population in turn, and show the share of its cells and of others that is unknown."""
    rows, listed = [], cells.obs["label"].isin(populations)
    for population in populations:
        label(population)
        own, missing = cells.obs["label"] == population, cells.obs["found"].isna()
        rows.append(
            {
                "left out": population,
                "its cells": missing[own].mean(),
                "others": missing[listed & ~own].mean(),
            }
        )
    show(f"{title}: the share that is unknown", rows)


def unknown():
    levine = load("levine32")
    train, test = (levine[levine.obs["sample"] == donor].copy() for donor in ("H1", "H2"))
    left_out(
        "autogate, levine32 H1 to H2",
        test,
        levine.obs["label"].cat.categories,
        lambda name: ck.tl.autogate(test, train[train.obs["label"] != name], "label", key_added="found"),
    )
    for name, cells in ("levine32", levine), ("bendall_marrow", load("bendall_marrow")):
        table = marker_table(name)

        def annotate(population, cells=cells, table=table):
            ck.tl.annotate(cells, table.drop(population), key_added="found")

        left_out(f"annotate, {name}", cells, table.index, annotate)


def ranked_methods():
    """The four tools that Liu et al. ranked, and our two defaults. Mondrian takes a tenth of its steps."""
    names = "forest", "lda", "deepcytof", "signs", "acdc"
    methods = {name: name for name in names} | {"mondrian": ck.methods.annotate.Mondrian(n_steps=300)}
    return {"methods": methods, "marker_table": marker_table("levine32")}


def ranks():
    cells = load("levine32")[::6].copy()
    result = ck.benchmark.labelling(cells, "label", n_repeats=3, **ranked_methods())
    spread = result.spread()["std"].groupby("method").mean().rename("SD of F over seeds")
    table = result.ranks().join(result.summary[["ari", "macro_f1", "seconds"]]).join(spread)
    show("10,000 cells of levine32, each donor held out in turn, three seeds", table.reset_index())
    return result


def scaling():
    options = {"sizes": [2000, 8000, 32_000], **ranked_methods()}
    result = ck.benchmark.labelling_scaling(load("levine32"), "label", **options)
    show("Seconds on subsets of levine32", result.seconds.assign(slope=result.slopes).reset_index())
    return result


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, unknown, ranks, scaling)}
    for name in sys.argv[1:] or parts:
        parts[name]()

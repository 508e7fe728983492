"""Naming one or two lineages alone: python -m benchmarks.pre_gated [transfer] [annotate]

A cell must get the name of its lineage or none. Each reference is tried whole, and without the lineage.
"""

import re
import sys
from functools import cache

import numpy as np
import pandas as pd

import cytokit as ck
from benchmarks import naming
from benchmarks._tools import show
from benchmarks.defaults import cite_seq, part

QUERIES = {
    "mass": ["himc_pbmc_mass", "levine32", "bendall_marrow", "multicenter_pbmc"],
    "flow": ["flowatlas_tissues", "lyoplate_dc_mono_nk", "hipc_tcell"],
    "CITE-seq": ["10X_pbmc_10k", "10X_pbmc_5k_v3", "10X_malt_10k", "granja_2019_bmmc"],
}
ALONE = ["CD4 T", "CD8 T", "gd T", "B", "NK", "monocyte", "DC", "pDC", "progenitor", "basophil"]
PAIRS = [("CD4 T", "CD8 T"), ("B", "CD4 T"), ("NK", "CD8 T"), ("monocyte", "NK"), ("monocyte", "B")]
#: The references' labels as lineages, by the first pattern that matches. Model-made, from the names.
LINEAGES = {
    "HSC|prog|promyelo": "progenitor", "GammaDelta": "gd T", "NK T": "NKT", "Treg|CD4": "CD4 T",
    "CD8": "CD8 T", "(?i)plasmacytoid": "pDC", "DC|dendritic": "DC", "NK": "NK", r"\bB\b|Plasma": "B",
    "(?i)mono|myelocyte": "monocyte",
}  # fmt: skip
_CELLS = 3000


@cache
def lineage_of(label):
    return next((lineage for pattern, lineage in LINEAGES.items() if re.search(pattern, label)), "other")


def references():
    counts = cite_seq(transformed=False)
    for study, key in ("hao_2020", "label"), ("10X_pbmc_5k_nextgem", "fine_label"):
        reference = part(counts, "study", study)[:6000].copy()
        reference.obs["label"] = reference.obs[key]
        yield study, reference[reference.obs["label"].notna()]
    yield "triana_abseq", ck.datasets.load("triana_abseq")


def queries():
    """Each set's name, and the cells of one or two of its lineages, as if only those had been exported."""
    for kind, names in QUERIES.items():
        for name in names:
            if kind == "CITE-seq":
                cells = part(naming.load("adtnorm_studies"), "study", name)
            elif name == "hipc_tcell":
                cells = part(naming.load(name), "center", "Stanford")
            else:
                cells = naming.load(name)
            sizes = cells.obs["truth"].value_counts()
            for lineages in [*zip(ALONE), *PAIRS]:
                if sizes.reindex(lineages, fill_value=0).min() >= 200:
                    rows = np.flatnonzero(cells.obs["truth"].isin(lineages))
                    gated = cells[rows[:: -(-len(rows) // _CELLS)]].copy()
                    if name in naming.RAW:
                        ck.pp.arcsinh(gated)
                    yield name, lineages, gated


def shares(truth, found):
    """Share out cells as right, unknown or wrong. A joined name is right if one of its parts is."""
    pairs = zip(truth, found.astype(object).fillna(""), strict=True)
    right = np.mean([true in map(lineage_of, name.split(" or ")) for true, name in pairs])
    return {"right": right, "unknown": found.isna().mean(), "wrong": found.notna().mean() - right}


def cases():
    """Each query with each reference, whole and without the query's first lineage."""
    sources = dict(references())
    for name, lineages, cells in queries():
        for source, whole in sources.items():
            if name == "lyoplate_dc_mono_nk" and source != "triana_abseq":
                continue  # they share two markers
            own = whole.obs["label"].astype(str).map(lineage_of) == lineages[0]
            row = {"data": name, "lineages": " + ".join(lineages), "reference": source}
            if own.any():
                yield row | {"has it": True}, cells, whole
            yield row | {"has it": False}, cells, whole[~own]


def summarise(title, rows, by):
    table = pd.DataFrame(rows).assign(alone=lambda table: ~table["lineages"].str.contains("+", regex=False))
    for keys in by:
        means = {name: (name, "mean") for name in ("right", "unknown", "wrong")}
        found = table.groupby(keys, sort=False).agg(
            queries=("wrong", "size"), **means, worst=("wrong", "max")
        )
        show(title, found.round(3).reset_index())
    show("the worst", table.nlargest(8, "wrong").drop(columns="alone").round(3))


def transfer():
    rows = []
    for row, cells, reference in cases():
        ck.tl.transfer_labels(cells, reference, "label", key_added="found")
        rows.append(row | shares(cells.obs["truth"], cells.obs["found"]))
    summarise("transfer_labels: shares of the cells", rows, [["has it", "alone"], "data"])


def annotate():
    rows = [
        {"data": name, "lineages": " + ".join(lineages)}
        | naming.verdicts(cells.obs["truth"], naming.named(cells)["lineage"])
        for name, lineages, cells in queries()
    ]
    summarise("annotate: shares of the cells", rows, ["alone"])


if __name__ == "__main__":
    for name in sys.argv[1:] or ["transfer", "annotate"]:
        {"transfer": transfer, "annotate": annotate}[name]()

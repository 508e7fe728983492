"""Our own defaults beside plain peers, as users call them: python -m benchmarks.defaults [PART ...]

Rows marked ``unseen`` had no say in any constant of the method.
"""

import logging
import sys
from itertools import pairwise, permutations, product

import numpy as np
import pandas as pd
from anndata import AnnData

import cytokit as ck
from benchmarks._panel import PANEL, gated, scores
from benchmarks._tools import data_folder, show
from benchmarks.annotation import BENDALL, load
from cytokit.methods.autogate import GateForest
from cytokit.methods.cluster import Quorum

#: himc_pbmc_mass's gates under the names of adtnorm_studies. Model-made, from the names.
HIMC = {
    **dict.fromkeys(["B-IgDnegCD27pos", "B-IgDposCD27pos"], "memory B"),
    **dict.fromkeys(["CD4-CM", "CD4-EM"], "memory CD4"),
    **dict.fromkeys(["CD8-CM", "CD8-EM"], "memory CD8"),
    "B-IgDposCD27neg": "naive B",
    "CD4-Naive": "naive CD4",
    "CD8-Naive": "naive CD8",
    "CD4pos_Treg": "Treg",
    "NK": "CD16+ NK",
    "CD56brightNK": "CD16- NK",
    "Monocytes-CD16negCD14pos": "classical monocyte",
    "pDCs": "plasmacytoid DC",
}
#: The other sets' labels under those names, likewise.
FINE = {
    name: common
    for common, names in {
        "naive CD4": ["CD4 Naive", "CD4 | Naive", "CD4+ naive T cells"],
        "naive CD8": ["CD8 Naive", "CD8 | Naive", "CD8+ naive T cells"],
        "memory CD4": [
            "CD4 Central Memory",
            "CD4 Effector Memory",
            "CD4 | Th1",
            "CD4 | Th2",
            "CD4 | Tfh",
            "CD4+ memory T cells",
        ],
        "memory CD8": [
            "CD8 Central Memory",
            "CD8 Effector Memory",
            "CD8 | CM",
            "CD8 | EM",
            "CD8+ central memory T cells",
            "CD8+ effector memory T cells",
            "CD8+CD103+ tissue resident memory T cells",
        ],
        "naive B": ["Mature naive B cells"],
        "memory B": ["Class switched memory B cells", "Nonswitched memory B cells", "CD11c+ memory B cells"],
        "CD16+ NK": ["CD16+CD56+", "CD56dimCD16+ NK cells"],
        "CD16- NK": ["CD16-CD56+", "CD56brightCD16- NK cells"],
        "classical monocyte": ["CD14+Lineage-", "Classical Monocytes"],
        "myeloid DC": [
            "mDCs",
            "CD11c+CD123-",
            "Conventional dendritic cell 1",
            "Conventional dendritic cell 2",
        ],
        "plasmacytoid DC": ["CD11c-CD123+", "Plasmacytoid dendritic cells"],
        "gd T": ["Tcells_TCRgd", "GammaDelta T cells"],
    }.items()
    for name in names
}


def cite_seq(transformed=True):
    """The seven CITE-seq studies of adtnorm_studies, with missing labels for ungated cells."""
    table = pd.read_parquet(data_folder() / "data/adtnorm_studies/cells.parquet").rename(index=str)
    counts = table.select_dtypes("floating")
    obs = table.drop(columns=counts.columns).astype(str).replace("unassigned", None).astype("category")
    cells = AnnData(counts.to_numpy(copy=True), obs, pd.DataFrame(index=counts.columns))
    if transformed:
        ck.pp.arcsinh(cells, cofactor=5)
    return cells


def raw_set(name):
    """A set of the raw panel, from its files with no options, and its authors' labels."""
    folder = data_folder() / "data" / name
    cells = ck.io.read_study(folder / "samples.csv")
    ck.pp.compensate(cells)
    ck.pp.arcsinh(cells)
    labels = pd.read_parquet(folder / "labels.parquet").astype({"sample": str}).set_index(["sample", "event"])
    events = cells.obs["sample"].astype(str), cells.obs.groupby("sample", observed=True).cumcount()
    labels = labels.reindex(pd.MultiIndex.from_arrays(events))
    for key in "label", "lineage":
        cells.obs[key] = pd.Categorical(labels[key].astype(object).replace("", None))
    return cells


def part(cells, key, value):
    return cells[cells.obs[key] == value].copy()


def macro_f1(truth, found, known):
    """The mean F1 of the populations that the reference knows and that have ten cells, on their cells."""
    truth, found = (np.asarray(labels, object).astype(str) for labels in (truth, found))
    names = [name for name in set(map(str, known)) - {"nan"} if (truth == name).sum() >= 10]
    truth, found = (labels[np.isin(truth, names)] for labels in (truth, found))
    hits = [(truth == name, found == name) for name in names]
    return np.mean([2 * (true & given).sum() / (true.sum() + given.sum()) for true, given in hits])


def summarise(title, rows, columns):
    table = pd.DataFrame(rows).groupby(["data", "unseen"], sort=False)[columns].agg(["mean", "min"])
    show(title, table.set_axis(map(" ".join, table.columns), axis=1).reset_index())


def autogate():
    forests = {
        "default": None,
        "drift": GateForest(novelty=False),
        "plain": GateForest(follow_drift=0, novelty=False),
    }

    def compare(data, unseen, cells, reference, key):
        row = {"data": data, "unseen": unseen}
        for name, method in forests.items():
            ck.tl.autogate(cells, reference, key, method=method, key_added="found")
            row[name] = macro_f1(cells.obs[key], cells.obs["found"], reference.obs[key].unique())
        return row | {"gain": row["default"] - row["plain"], "by drift": row["drift"] - row["plain"]}

    def leave_out(data, unseen, cells, by, key):
        for value in cells.obs[by].unique()[:6]:
            yield compare(data, unseen, part(cells, by, value), cells[cells.obs[by] != value], key)

    rows, studies = [], cite_seq()
    for key in "label", "fine_label":
        rows += leave_out(f"hao_2020 donors, {key}", False, part(studies, "study", "hao_2020"), "sample", key)
        for pair in permutations(["10X_pbmc_10k", "10X_pbmc_5k_nextgem", "granja_2019_bmmc", "hao_2020"], 2):
            cells, reference = (part(studies, "study", name) for name in pair)
            rows.append(compare(f"between studies, {key}", False, cells, reference, key))
        for name in "10X_malt_10k", "buus_2021_T":
            for source in "10X_pbmc_5k_v3", "hao_2020":
                cells, reference = part(studies, "study", name), part(studies, "study", source)
                rows.append(compare(f"between studies, {key}", True, cells, reference, key))
    rows += leave_out("levine32 donors", False, load("levine32"), "sample", "label")
    rows += leave_out("hipc_tcell centres", False, load("hipc_tcell")[::4], "center", "label")
    centres = load("multicenter_pbmc")[::6]
    for by in "sample", "batch":
        rows += leave_out(f"multicenter_pbmc, by {by}", True, centres, by, "label")
    for name in "lyoplate_dc_mono_nk", "flowatlas_tissues", "spectre_wnv_brain", "activation_mouse":
        cells = raw_set(name)
        rows += leave_out(
            name, name == "activation_mouse", cells[cells.obs["label"].notna()], "sample", "label"
        )
    summarise(
        "autogate: macro F1, beside a forest that follows no drift",
        rows,
        ["default", "plain", "gain", "by drift"],
    )


def transfer_pairs():
    """Each pair's name, whether it is unseen, its cells and reference, and their labels' common names."""
    counts, studies, triana = cite_seq(transformed=False), cite_seq(), load("triana_abseq")
    for table in counts, studies:
        table.obs["label"] = table.obs["fine_label"]
    mass = raw_set("himc_pbmc_mass")[::3].copy()
    queries = {name: part(studies, "study", name) for name in ("10X_pbmc_5k_nextgem", "10X_malt_10k")}
    for source in "hao_2020", "10X_pbmc_5k_v3", "10X_pbmc_10k", "granja_2019_bmmc":
        for name, cells in ({"himc_pbmc_mass": mass} | queries).items():
            yield f"{source} to {name}", False, cells, part(counts, "study", source)[:8000], HIMC
    names = pd.read_csv(data_folder() / "data/triana_abseq/label_map_levine32.csv", index_col="label")
    names = names["common_label"].to_dict()
    with_nk = {label: "NK" if name.endswith("NK cells") else name for label, name in names.items()} | BENDALL
    for name, common in ("levine32", names), ("bendall_marrow", with_nk):
        yield f"triana_abseq to {name}", False, load(name)[::5].copy(), triana, common

    hipc, tissues = load("hipc_tcell"), raw_set("flowatlas_tissues")
    hipc = part(hipc, "center", hipc.obs["center"].iloc[0])[::5].copy()
    hipc.X /= 800  # from channel numbers to about the size of arcsinh values
    queries = {
        "himc_pbmc_mass": mass,
        "hipc_tcell": hipc,
        "flowatlas_tissues": tissues[tissues.obs["label"].notna()][::2].copy(),
        "granja_2019_bmmc": part(studies, "study", "granja_2019_bmmc"),
        "buus_2021_T": part(studies, "study", "buus_2021_T"),
    }
    for name, cells in queries.items():
        source = part(counts, "study", "10X_pbmc_5k_nextgem")
        yield f"10X_pbmc_5k_nextgem to {name}", False, cells, source, HIMC | FINE
    myeloid = raw_set("lyoplate_dc_mono_nk")
    queries["lyoplate_dc_mono_nk"] = myeloid[myeloid.obs["label"].notna()][::4].copy()
    for name in "himc_pbmc_mass", "flowatlas_tissues", "lyoplate_dc_mono_nk":
        yield f"triana_abseq to {name}", False, queries[name], triana, HIMC | FINE


def transfer():
    rows = []
    for name, unseen, cells, reference, common in transfer_pairs():
        rows.append({"data": name, "unseen": unseen})
        for method in "profiles", "rpca", "harmony":
            ck.tl.transfer_labels(cells, reference, "label", method=method, key_added="found")
            columns = cells.obs["label"], cells.obs["found"], reference.obs["label"].unique()
            rows[-1][method] = macro_f1(*([common.get(name, name) for name in own] for own in columns))
    show("transfer_labels: macro F1 on fine labels", rows)
    summarise("all pairs", [row | {"data": "all"} for row in rows], ["profiles", "rpca", "harmony"])


def pre_gated():
    from benchmarks.pre_gated import transfer  # which reads its sets through this module

    transfer()


def batch():
    from benchmarks.alignment import main  # which reads its sets through this module

    main()


def gated_sets():
    """Each labelled set, whether it had no say in the default's constants, and its cells."""
    for name, sample in PANEL.items():
        yield name, False, gated(name, sample)
    for sample in "s04", "s05", "s06", "s07", "s08":
        yield "flowcap1_gvhd", False, gated("flowcap1_gvhd", sample)
    yield "flowcap1_dlbcl", False, gated("flowcap1_dlbcl")
    studies = cite_seq()
    for name in studies.obs["study"].unique():
        seen = name in ("10X_pbmc_10k", "10X_malt_10k", "hao_2020", "granja_2019_bmmc")
        yield "adtnorm_studies", not seen, part(studies, "study", name)
    for name in [
        "flowsom_mouse",
        "lyoplate_dc_mono_nk",
        "flowatlas_tissues",
        "spectre_wnv_brain",
        "himc_pbmc_mass",
    ]:
        cells = raw_set(name)
        cells.obs["label"] = cells.obs["lineage"]
        yield name, False, cells[cells.obs["label"].notna()].copy()
    for sample in "Stanford2A", "Yale1B", "Yale3A":
        yield "hipc_tcell", True, gated("hipc_tcell", sample)
    for sample in "s02", "s09", "s16":
        yield "multicenter_pbmc", True, gated("multicenter_pbmc", sample)
    cells = load("triana_abseq")
    ck.pp.arcsinh(cells, cofactor=5)
    yield "triana_abseq", True, cells


def cluster():
    def labels(rows, **options):
        ck.tl.cluster(rows, **options)
        return rows.obs["cluster"]

    def recut(cells, n_clusters):
        ck.tl.recut(cells, n_clusters)
        return cells.obs["cluster"]

    def ari(pairs):
        return np.mean([scores(*pair)["ARI"] for pair in pairs])

    rows = []
    for name, unseen, cells in gated_sets():
        truth, own, true_k, flowsom, at_ten = cells.obs["label"], [], [], [], []
        for seed in range(10):
            own.append(labels(cells, rng=seed))
            true_k.append(recut(cells, truth.nunique()))
        for seed in range(3):
            at_ten.append(labels(cells, method="flowsom", rng=seed))
            flowsom.append(recut(cells, truth.nunique()))
        supercells = labels(ck.tl.supercells(cells))[cells.obs["supercell"].astype(str)]
        runs = {"true k": true_k, "FlowSOM, true k": flowsom, "own k": own, "FlowSOM at 10": at_ten}
        counts = [found.nunique() for found in own]
        rows.append(
            {"data": name, "unseen": unseen}
            | {title: ari(product([truth], found)) for title, found in runs.items()}
            | {"between seeds": ari(pairwise(own)), "supercells": ari(product([supercells], own))}
            | {
                "fewest": min(counts),
                "most": max(counts),
                "smallest": min(min(x.value_counts()) for x in own),
            }
        )
    table = pd.DataFrame(rows).groupby(["data", "unseen"], sort=False).mean()
    show("cluster: ARI with the authors' populations, over ten seeds", table.reset_index())
    show("cluster: the mean of the sets", table.groupby("unseen").mean().reset_index())


def cluster_constants():
    """Choose the default's options on all sets but one, and score that one."""
    rows = []
    for (name, _, cells), quorum, start in product(gated_sets(), (0.5, 0.75, 0.9), (20, 30, 45)):
        ck.tl.cluster(cells, method=Quorum(quorum=quorum, max_clusters=start))
        score = np.mean(list(scores(cells.obs["label"], cells.obs["cluster"]).values()))
        rows.append({"data": name, "options": f"quorum {quorum}, from {start}", "score": score})
    table = pd.DataFrame(rows).pivot_table("score", "data", "options")
    chosen = pd.Series({name: table.drop(name).mean().idxmax() for name in table.index})
    left_out = [table.loc[name, options] for name, options in chosen.items()]
    default = table[f"quorum {Quorum.quorum}, from {Quorum.max_clusters}"]
    table = pd.DataFrame({"chosen on the others": chosen, "its score": left_out, "default": default})
    table.loc["mean"] = table.mean(numeric_only=True)
    show("cluster: the mean of ARI and F1, leaving one set out", table.reset_index(names="data"))


PARTS = {
    "autogate": autogate,
    "transfer": transfer,
    "pre_gated": pre_gated,
    "batch": batch,
    "cluster": cluster,
    "cluster_constants": cluster_constants,
}

if __name__ == "__main__":
    logging.getLogger("cytokit").setLevel(logging.ERROR)
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()

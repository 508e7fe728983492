"""Tables made from the files that their authors published. Each function takes a set's folder and entry."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csc_array

from cytokit._core.files import replacing, write_csv
from cytokit._core.log import quiet
from cytokit._formats.fcs.write import write_dataset
from cytokit.io import read_fcs

Entry = dict[str, Any]


def triana_abseq(folder: Path, entry: Entry) -> pd.DataFrame:
    """Take the antibody counts and the annotation, and leave the RNA."""
    atlas = _read_r(folder / "upstream/triana_data.rda")["triana_data"]
    counts = atlas["adt_raw"].to_pandas().rename(columns=lambda name: name.removeprefix("mod2_"))
    labels = atlas["metadata"].set_axis(["age_group", "sample", "label_broad", "label"], axis=1)
    return _cells(counts.reset_index(drop=True), labels.reset_index(drop=True))


def levine32(folder: Path, entry: Entry) -> pd.DataFrame:
    """Undo the source's standardising of each donor."""
    values, labels = [], []
    for path, file in entry["files"].items():
        if "row" not in file:
            continue
        table, donor = np.loadtxt(folder / path, delimiter=","), file["row"]["sample"]
        means, deviations = np.array([scales[donor] for scales in entry["mean and SD"].values()]).T
        values.append(pd.DataFrame(table[:, :-1] * deviations + means, columns=list(entry["mean and SD"])))
        labels.append(_labelled(file["row"], np.take(entry["labels"], table[:, -1].astype(int) - 1)))
    return _cells(pd.concat(values, ignore_index=True), pd.concat(labels, ignore_index=True))


def hipc_tcell(folder: Path, entry: Entry) -> pd.DataFrame:
    """Join each sample's values and gates, which are two CSV files or two R objects."""
    values, labels = [], []
    for path, file in entry["files"].items():
        if "object" in file:
            objects = _read_r(folder / path)
            table, gates = objects[file["object"]], objects[file["object"] + "_labels"]
        elif "row" in file:
            table = pd.read_csv(folder / path, index_col=0)
            numbers = pd.read_csv(folder / path.replace("_values", "_clust"))["x"]
            gates = np.take(entry["labels"], numbers - 1)
        else:
            continue
        values.append(table)
        labels.append(_labelled(file["row"], gates))
    return _cells(pd.concat(values, ignore_index=True), pd.concat(labels, ignore_index=True))


def flowcap2_aml_counts(folder: Path, entry: Entry) -> pd.DataFrame:
    """Unpack the sparse matrix of counts, whose nameless column is all the cells."""
    cohort = _read_r(folder / "upstream/fg_data_fca.rda")["fg_data_fca"]
    sparse = cohort["count"]
    counts = pd.DataFrame(csc_array((sparse.x, sparse.i, sparse.p), sparse.Dim).toarray(), *sparse.Dimnames)
    counts = counts.astype(int).rename(columns={"": "total"})
    counts.insert(0, "condition", cohort["meta"].set_index("id")["class"])
    return counts.reset_index(names="sample")


def flowcap4_survival(folder: Path, entry: Entry) -> pd.DataFrame:
    """Put the challenge's outcomes beside the counts. Patients are numbered in the order of its sheet."""
    experiment = _read_r(folder / "upstream/da_res1_som100_cc_complete.rds")["d_counts"]
    counts = experiment.assays.data.listData["counts"].to_pandas().T
    counts = counts.astype(int).rename(columns=lambda cluster: f"som{int(cluster):03}")
    counts.insert(0, "n_cells", experiment.colData.listData["n_cells"])
    sheet = pd.read_csv(folder / "upstream/MetaDataFull.csv")
    tubes = pd.DataFrame(
        (f"Sa_{Path(row[tube]).stem}", f"P{number + 1:03}", tube, row["Survival Time"], row["Status"])
        for number, row in enumerate(sheet.to_dict("records"))
        for tube in ("Stim", "Unstim")
    ).set_axis(["sample", "patient", "condition", "time_days", "event"], axis=1)
    return tubes.join(counts, on="sample", how="inner")


def compass_tb_counts(folder: Path, entry: Entry) -> pd.DataFrame:
    """Turn a column for each combination, named by its signs, into a row."""
    wide = pd.read_csv(folder / "upstream/SimpleCOMPASSExamples.csv", index_col=0)
    wide.columns = ["stimulation", "subject", "group", "total", *wide.columns[4:]]
    wide["stimulation"] = wide["stimulation"].replace("UnStimulated", "Unstimulated")
    long = wide.melt(entry["obs"], var_name="gate", value_name="count", ignore_index=False)
    long = long.sort_index(kind="stable").reset_index(drop=True)
    signs = long["gate"].str.rpartition("/")[2].str.findall("[+-]").to_list()
    return long.drop(columns="gate").join(pd.DataFrame(signs, columns=entry["combinations"]).eq("+") * 1)


def rapid_gbm(folder: Path, entry: Entry) -> pd.DataFrame:
    """Join the channels that the authors analysed, and write the patients' survival beside them."""
    tubes = {path: file["row"] for path, file in entry["files"].items() if "row" in file}
    survival = pd.read_csv(folder / "upstream/GBM Survival Data.csv", index_col=0)
    names = {"OS.Time": "time", "OS.Status": "event", "PFS.Time": "pfs_time", "PFS.Status": "pfs_event"}
    patients = pd.DataFrame(tubes.values()).join(survival[list(names)].rename(columns=names), on="sample")
    write_csv(patients, folder / entry["samples"])
    tables = {}
    for path, row in tubes.items():
        with quiet():
            tube = read_fcs(folder / path)
        table = pd.DataFrame(tube.X, columns=tube.var["channel"].tolist())
        tables[row["sample"]] = table[list(entry["channels"])].rename(columns=entry["channels"])
    cells = pd.concat(tables, names=["sample"]).reset_index("sample").reset_index(drop=True)
    return _cells(cells.drop(columns="sample"), cells[["sample"]])


def catalyst(folder: Path) -> None:
    """Write each of the R package's examples as an FCS file, and its key as a table."""
    objects = {name: it for path in folder.glob("upstream/*.rda") for name, it in _read_r(path).items()}
    key, acquisitions = objects.pop("sample_key"), objects.pop("raw_data").frames
    for name, frame in (objects | {f"raw_data_{name}": acquisitions[name] for name in acquisitions}).items():
        values = frame.exprs.to_numpy()
        keywords: dict[str, str] = {}
        for n, channel in enumerate(frame.parameters.data.to_dict("records"), 1):
            keywords |= {f"$P{n}N": channel["name"], f"$P{n}B": "32", f"$P{n}E": "0,0"}
            keywords |= {f"$P{n}R": str(int(values[:, n - 1].max()) + 1)}
            keywords |= {f"$P{n}S": channel["desc"]} if isinstance(channel["desc"], str) else {}
        with replacing(folder / f"{name}.fcs") as temporary, temporary.open("wb") as file:
            write_dataset(file, keywords, [values], values.shape)
    with replacing(folder / "sample_key.csv") as temporary:
        key.astype(int).to_csv(temporary)


#: Sets of several files, which their function writes itself.
UNPACKERS: dict[str, Callable[[Path], None]] = {"catalyst": catalyst}

CONVERTERS: dict[str, Callable[[Path, Entry], pd.DataFrame]] = {
    convert.__name__: convert
    for convert in (
        triana_abseq,
        levine32,
        hipc_tcell,
        flowcap2_aml_counts,
        flowcap4_survival,
        compass_tb_counts,
        rapid_gbm,
    )
}


def _read_r(path: Path) -> Any:
    import rdata

    # It warns of every class that it leaves as a plain namespace, which is all that we need.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return (rdata.read_rds if path.suffix == ".rds" else rdata.read_rda)(path)


def _labelled(row: dict[str, str], labels: Any) -> pd.DataFrame:
    return pd.DataFrame({"sample": row["sample"], "label": labels} | row)


def _cells(values: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    return values.astype(np.float32).join(labels.astype(str).astype("category")).rename(columns=str)

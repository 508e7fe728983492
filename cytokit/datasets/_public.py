"""The data sets of ``data_manifest.yaml``."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from anndata import AnnData

from cytokit._core import schema
from cytokit._core.errors import InputError, missing
from cytokit._core.files import is_replaceable, replacing, write_csv
from cytokit._core.log import progress
from cytokit._study.channels import describe_channels
from cytokit.datasets._convert import CONVERTERS, UNPACKERS
from cytokit.io import read_study


def table() -> pd.DataFrame:
    """List the public data sets.

    Returns
    -------
    A row per set: what it is ``about``, its ``scale``, ``citation``, ``licence`` and ``source``, and
    whether it is ``downloadable``. The others were cut or converted, and only a local copy holds them.
    """
    rows = {name: entry | {"downloadable": "files" in entry} for name, entry in _manifest().items()}
    columns = ["about", "scale", "citation", "licence", "source", "downloadable"]
    return pd.DataFrame.from_dict(rows, orient="index")[columns].rename_axis("name")


def fetch(name: str) -> Path:
    """Find a data set under ``CYTOKIT_DATA``, or download it once and check it.

    Parameters
    ----------
    name
        A name from `table`.

    Returns
    -------
    Its folder. A study's folder has the sample sheet, and ``panel.csv`` and ``marker_table.csv`` if the set
    has them.
    """
    import pooch

    entry = _entry(name)
    if (root := os.environ.get("CYTOKIT_DATA")) and (local := Path(root, entry["folder"])).is_dir():
        return local
    if "files" not in entry:
        raise InputError(
            f"{name} was cut or converted from {entry['source']}, and has no address of its own. Set "
            f"CYTOKIT_DATA to a folder that holds {entry['folder']}."
        )
    folder, files = Path(pooch.os_cache("cytokit"), entry["folder"]), entry["files"]
    for path, file in progress(files.items(), f"Downloading {name}", unit="file"):
        target = folder / path
        try:
            pooch.retrieve(file["url"], f"sha256:{file['sha256']}", target.name, target.parent)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Could not get {file['url']}: {error}\nTry again, or set CYTOKIT_DATA to a folder that "
                f"holds {entry['folder']}."
            ) from error
    if "table" in entry and not (folder / entry["table"]).exists():
        converted = CONVERTERS[name](folder, entry)
        with replacing(folder / entry["table"]) as temporary:
            (converted.to_csv if temporary.suffix == ".csv" else converted.to_parquet)(temporary, index=False)
    if "converted" in entry and not (folder / entry["converted"]).exists():
        UNPACKERS[name](folder)
    for name, derived in _small_tables(folder, entry).items():
        if is_replaceable(folder / name):  # one that the user has edited stays
            write_csv(derived, folder / name)
    return folder


def _small_tables(folder: Path, entry: dict[str, Any]) -> dict[str, pd.DataFrame]:
    tables = {}
    if "sheet" in entry:
        rows = [{"file": path, **file["row"]} for path, file in entry["files"].items() if "row" in file]
        tables[entry["sheet"]] = pd.DataFrame(rows)
    if "panel" in entry:
        panel = [[channel, *described] for channel, described in entry["panel"].items()]
        tables["panel.csv"] = pd.DataFrame(panel, columns=["channel", "marker", "role"])
    if "marker table" in entry:
        signs = pd.read_csv(folder / entry["marker table"], index_col=0).fillna(0).astype(int)
        tables["marker_table.csv"] = signs.rename_axis("label").reset_index()
    return tables


def load(name: str) -> AnnData:
    """Read a data set, on the scale that `table` gives for it.

    Parameters
    ----------
    name
        A name from `table`.

    Returns
    -------
    Its cells, or the samples of a set of counts. Manual gates are ``obs["label"]``, missing where ungated.
    Studies of raw files also have ``obs["label_lineage"]``, model-labelled from the authors' names, and
    ``obs["label_clean"]`` where the authors gated out debris, doublets or dead cells.
    """
    entry = _entry(name)
    if "sheet" not in entry and "table" not in entry:
        raise InputError(f"{name} is a collection of separate files. Get its folder with ck.datasets.fetch.")
    folder = fetch(name)
    if "sheet" in entry:
        return _study(folder, entry)
    return _counts(folder, entry) if "obs" in entry else _cells(folder, entry)


def _study(folder: Path, entry: dict[str, Any]) -> AnnData:
    panel = "panel.csv" if "panel" in entry else entry.get("markers")
    cells = read_study(folder / entry["sheet"], panel=panel and folder / panel)
    if "gates" in entry:
        samples = cells.obs[schema.SAMPLE].astype(str)
        events = pd.MultiIndex.from_arrays([samples, samples.groupby(samples).cumcount()])
        gates = pd.read_parquet(folder / entry["gates"]).set_index([schema.SAMPLE, "event"]).reindex(events)
        for column, name in ("label", "label"), ("lineage", "label_lineage"):
            cells.obs[name] = pd.Categorical(gates[column].where(gates[column] != ""))
        if "clean" in gates:
            cells.obs["label_clean"] = gates["clean"].eq(True).to_numpy()
    return cells


def _counts(folder: Path, entry: dict[str, Any]) -> AnnData:
    counts = pd.read_csv(folder / entry["table"], dtype={schema.SAMPLE: str})
    if markers := entry.get("combinations"):
        signs = [counts[marker].map({1: f"{marker}+", 0: f"{marker}-"}) for marker in markers]
        counts["combination"] = signs[0].str.cat(signs[1:])
        counts = counts.pivot_table("count", entry["obs"], "combination", sort=False)
        counts = counts.rename_axis(columns=None).reset_index()
        counts = counts.join((counts["subject"] + " " + counts["stimulation"]).rename(schema.SAMPLE))
    counts.index = pd.Index(counts[schema.SAMPLE].to_list())
    obs = list(dict.fromkeys([schema.SAMPLE, *entry["obs"]]))
    return AnnData(counts.drop(columns=obs).astype(np.float32), counts[obs])


def _cells(folder: Path, entry: dict[str, Any]) -> AnnData:
    cells = pd.read_parquet(folder / entry["table"]).rename(index=str)
    embedding = {"X_tsne": cells[entry["embedding"]].to_numpy()} if "embedding" in entry else None
    cells = cells.drop(columns=entry.get("embedding", []))
    values, obs = cells.select_dtypes("float32"), cells.select_dtypes(exclude="float32").copy()
    if "label" in obs:
        obs["label"] = obs["label"].cat.remove_categories(
            obs["label"].cat.categories.intersection(["unassigned"])
        )
    if "samples" in entry:
        samples = pd.read_csv(folder / entry["samples"], index_col=schema.SAMPLE)
        samples = samples.astype(dict.fromkeys(samples.select_dtypes(exclude="number"), "category"))
        obs = obs.join(samples.loc[obs[schema.SAMPLE]].set_axis(obs.index))
    names = list(values.columns)
    var = describe_channels(names, names).set_axis(names)
    return AnnData(np.ascontiguousarray(values), obs, var, obsm=embedding)


def _entry(name: str) -> dict[str, Any]:
    if name not in _manifest():
        raise missing("data set", name, _manifest())
    return _manifest()[name]


@cache
def _manifest() -> dict[str, dict[str, Any]]:
    # A wheel has the file beside this module; a checkout has it at the top.
    here = Path(__file__).parent
    places = (folder / "data_manifest.yaml" for folder in (here, here.parents[1]))
    return yaml.safe_load(next(filter(Path.exists, places)).read_bytes())

"""Sending cells and results back to FlowJo and other FCS software."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, layers, schema
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.files import PathLike, replacing, write_csv
from cytokit._core.log import logger, progress
from cytokit._core.version import __version__
from cytokit._formats.fcs import spillover
from cytokit._formats.fcs.dataset import channel_names
from cytokit._formats.fcs.text import number
from cytokit._formats.fcs.write import write_dataset
from cytokit._study.channels import numbered
from cytokit._study.records import LAYER_KEYWORD, RESULTS_KEYWORD, FileRecord, records_by_sample
from cytokit._study.scale import linear_values
from cytokit._vocabulary.channels import clean_marker
from cytokit.io._file_names import file_stems

Names: TypeAlias = str | Sequence[str] | None

KEY_KEYWORD = "CYTOKIT_KEY"

#: Keywords that describe the old file's channels, values or layout, and would be false of the new one.
_STALE = re.compile(
    r"(\$|FLOWCORE_\$|BD\$|@|#)?[PG]\d+\D.*|\$(DFC.*|COMP|PKN?\d+|TIMESTEP|UNICODE|UNSTAINED.*|FIL|LAST_MODIFIE.)"
    r"|\$?SPILL(OVER)?|APPLY COMPENSATION|TRANSFORMATION|FCSVERSION|GUID|FILENAME|CYTOKIT_.*|"
)
_MAX_LABELS = 10_000
_BLOCK = 16_384


def write_fcs(
    adata: AnnData,
    path: PathLike,
    *,
    layer: str | None = None,
    linear: bool = False,
    obs: Names = None,
    obsm: Names = None,
) -> pd.DataFrame:
    """Write FCS 3.1, with clusters, labels and embeddings as extra channels.

    Parameters
    ----------
    adata
        Cells or supercells.
    path
        The file. With ``{sample}`` in it, each sample gets a file of its own, with ``_`` for what a file's
        name cannot hold. Otherwise they share one, and a channel tells them apart.
    layer
        The values to write; by default ``X``. For FlowJo to compensate and scale as it did the originals,
        write ``"raw"``, which keeps the spillover matrix.
    linear
        Undo the scale first, so that batch-corrected values look like measurements again.
    obs
        Columns to add as channels. By default all that vary within a sample, except ``supercell``.
    obsm
        Embeddings to add, as ``UMAP1``, ``UMAP2`` and so on. By default all of two or three dimensions.

    Returns
    -------
    The key to the labels: ``channel``, ``number`` and ``label``. It is also written beside the file, as
    ``<name>_key.csv``, and into the keyword ``CYTOKIT_KEY``. Labels that are numbers keep them, others count
    from 1, and -1 is a missing label.
    """
    path = Path(path).expanduser()
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / '{sample}.fcs'}.")
    key = write_events(adata, path, layer=layer, linear=linear, obs=obs, obsm=obsm)
    if len(key):
        folder = next(folder for folder in path.parents if "{sample}" not in str(folder))
        write_csv(key, folder / f"{path.stem.replace('{sample}', 'samples')}_key.csv")
    return key


def write_events(
    adata: AnnData, path: Path, *, layer: str | None, linear: bool = False, obs: Names, obsm: Names = None
) -> pd.DataFrame:
    """Do as `write_fcs`, but leave it to the caller to save the key."""
    values = linear_values(adata, layer) if linear else adapter.matrix(adata, layer)
    stage = layer or layers.current_layer(adata)
    if stage == schema.COMPENSATED and np.array_equal(values, adata.layers.get(schema.RAW)):
        stage = schema.RAW
    if linear and stage != schema.RAW:
        stage = schema.COMPENSATED if schema.COMPENSATED in adata.layers else schema.RAW
    records = records_by_sample(adata)
    separate = "{sample}" in str(path)
    channels = list(map(str, adata.var.get(schema.CHANNEL, adata.var_names)))
    labels = _labels(adata, channels)
    names, results, key = _results(adata, channels, obs, obsm, with_sample=len(records) > 1 and not separate)

    targets: dict[Path, tuple[np.ndarray | slice, list[FileRecord]]]
    targets = {path: (slice(0, adata.n_obs), [file for files in records.values() for file in files])}
    if separate:
        groups = adapter.group_rows(adapter.samples(adata))
        stems = file_stems(groups)
        targets = {
            Path(str(path).replace("{sample}", stems[sample])): (rows, records[sample])
            for sample, rows in groups.items()
        }
    for target, (rows, files) in progress(targets.items(), "Writing", unit="file"):
        cells, extra = values[rows], results[rows]
        keywords = _inherited(files) | _channel_keywords(channels, labels, names, (cells, extra), files)
        keywords |= _spillover(channels, files) if stage == schema.RAW else {}
        keywords |= {
            "$FIL": target.name,
            "$ORIGINALITY": "DataModified",
            "$LAST_MODIFIER": f"cytokit {__version__}",
        }
        keywords |= {LAYER_KEYWORD: stage} if stage else {}
        keywords |= {KEY_KEYWORD: json.dumps(key.to_numpy().tolist())} if 0 < len(key) <= _MAX_LABELS else {}
        with replacing(target) as temporary, temporary.open("wb") as file:
            write_dataset(file, keywords, _blocks(cells, extra), (len(cells), len(names)))
    added = f", with {listing(names[adata.n_vars :])}" if results.shape[1] else ""
    logger.info("write_fcs: %s values to %s%s", stage or "X's", listing(t.name for t in targets), added)
    return key


def _results(
    adata: AnnData, channels: list[str], obs: Names, obsm: Names, with_sample: bool
) -> tuple[list[str], np.ndarray, pd.DataFrame]:
    """Give the names and values of the extra channels, and the key to their labels."""
    if obs is None:
        skipped = [schema.SAMPLE, schema.SUPERCELL, *adapter.sample_table(adata).columns]
        obs = [name for name, column in adata.obs.items() if name not in skipped and _fits_a_channel(column)]
    if obsm is None:
        obsm = [name for name, values in adata.obsm.items() if name[:2] == "X_" and values.shape[1] in (2, 3)]
    obs, obsm = ([names] if isinstance(names, str) else list(names) for names in (obs, obsm))
    columns: list[tuple[str, np.ndarray, dict[int, str]]] = []
    for name in dict.fromkeys([schema.SAMPLE] * with_sample + obs):
        columns.append((str(name), *_as_channel(adapter.column(adata, name))))
    for name in obsm:
        if name not in adata.obsm:
            raise missing("embedding", name, adata.obsm)
        title = name.removeprefix("X_").upper()
        columns += [(f"{title}{n}", axis, {}) for n, axis in enumerate(np.asarray(adata.obsm[name]).T, 1)]

    names = _short_names([*channels, *(name for name, *_ in columns)])
    results, key = np.empty((adata.n_obs, len(columns)), np.float32), []
    for at, (_, values, labels) in enumerate(columns):
        results[:, at] = values
        key += [(names[adata.n_vars + at], *entry) for entry in labels.items()]
    return names, results, pd.DataFrame(key, columns=["channel", "number", "label"])


def _fits_a_channel(column: pd.Series) -> bool:
    """Pass over dates, and names of single cells."""
    return column.dtype.kind in "fiub" or (column.dtype.kind == "O" and column.nunique() <= _MAX_LABELS)


def _as_channel(column: pd.Series) -> tuple[np.ndarray, dict[int, str]]:
    """Give a column as numbers, and the labels that they stand for."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(np.float32, na_value=np.nan), {}
    labels = pd.Categorical(column)
    names = list(map(str, labels.categories))
    keep = all(re.fullmatch(r"0|[1-9][0-9]{0,6}", name) for name in names)
    numbers = [int(name) if keep else n for n, name in enumerate(names, 1)]
    return np.array([*numbers, -1])[labels.codes], dict(zip(numbers, names, strict=True))


def _short_names(names: Sequence[str]) -> list[str]:
    """``$PnN`` must be unique, and may hold no comma, which separates the names in ``$SPILLOVER``."""
    return numbered([str(name).replace(",", "_") for name in names])


def _channel_keywords(
    channels: list[str],
    labels: list[str],
    names: list[str],
    parts: Sequence[np.ndarray],
    files: list[FileRecord],
) -> dict[str, str]:
    original = json.loads(files[0].keywords) if files else {}
    numbers = {name: n for n, name in enumerate(channel_names(original)[0], 1)} if original else {}
    tops = np.concatenate([_tops(part) for part in parts])
    keywords = {RESULTS_KEYWORD: str(len(names) - len(channels))}
    for n, (name, top) in enumerate(zip(names, tops.tolist(), strict=True), 1):
        keywords |= {f"$P{n}N": name, f"$P{n}B": "32", f"$P{n}E": "0,0", f"$P{n}R": str(int(top) + 1)}
        if n > len(channels):
            continue
        old = numbers.get(channels[n - 1])
        keywords |= {
            f"$P{n}{key}": original[f"$P{old}{key}"] for key in "FLV" if original.get(f"$P{old}{key}")
        }
        if labels[n - 1]:
            keywords[f"$P{n}S"] = labels[n - 1]
        if name.lower() == "time":  # its values are in seconds by now, if the file said how long a step is
            keywords |= {"$TIMESTEP": "1"} if number(original.get("$TIMESTEP")) else {}
        elif 32 < top <= (limit := number(original.get(f"$P{old}R")) or 0):
            keywords[f"$P{n}R"] = str(round(limit))  # FlowJo takes its axes from the range
    return keywords


def _tops(values: np.ndarray) -> np.ndarray:
    """Give each column's highest finite value, and at least 1."""
    tops = values.max(axis=0, initial=1)
    return tops if np.isfinite(tops).all() else values.max(axis=0, initial=1, where=np.isfinite(values))


def _labels(adata: AnnData, channels: list[str]) -> list[str]:
    """Keep the file's own labels, unless a panel or the user has named a channel otherwise."""
    markers = [text if isinstance(text, str) else "" for text in adata.var.get(schema.MARKER, ())]
    labels = []
    for name, channel, marker in zip_longest(map(str, adata.var_names), channels, markers, fillvalue=""):
        cleaned = clean_marker(marker, channel)
        labels.append(marker if name in (channel, cleaned, f"{cleaned}_{channel}") else name)
    return labels


def _inherited(files: list[FileRecord]) -> dict[str, str]:
    """Keep the keywords on which all the files agree."""
    entries = [set(json.loads(file.keywords).items()) for file in files]
    common = sorted(set.intersection(*entries)) if entries else []
    return {key: value for key, value in common if value and not _STALE.fullmatch(key)}


def _spillover(channels: list[str], files: list[FileRecord]) -> dict[str, str]:
    try:
        matrices = [file.spillover() for file in files]
    except InputError:
        return {}
    if not matrices or (matrix := matrices[0]) is None:
        return {}
    if not all(map(matrix.equals, matrices[1:])):
        logger.warning("The samples' spillover matrices differ. To keep them, put {sample} in the path.")
        return {}
    complete = set(matrix.columns) <= set(channels)
    return {"$SPILLOVER": spillover.format_spillover(matrix)} if complete else {}


def _blocks(cells: np.ndarray, extra: np.ndarray) -> Iterator[np.ndarray]:
    for start in range(0, len(cells), _BLOCK):
        yield np.hstack([cells[start : start + _BLOCK], extra[start : start + _BLOCK]], dtype=np.float32)

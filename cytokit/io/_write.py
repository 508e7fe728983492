"""Sending cells and results back to FlowJo and other FCS software."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import xxhash
from anndata import AnnData

from cytokit._core import adapter, layers, schema
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.files import PathLike, explained, together, write_csv, writing
from cytokit._core.layers import spares_x
from cytokit._core.log import logger, progress
from cytokit._core.version import __version__
from cytokit._formats.fcs.copies import Storage
from cytokit._formats.fcs.dataset import open_dataset
from cytokit._formats.fcs.write import write_dataset
from cytokit._study.channels import numbered
from cytokit._study.records import (
    LAYER_KEYWORD,
    RESULTS_KEYWORD,
    FileRecord,
    records_by_sample,
    stored_records,
)
from cytokit._study.scale import linear_values
from cytokit.io._file_names import file_stems
from cytokit.io._written_keywords import channel_storage, inherited, spillover_keywords, stain_labels

Names: TypeAlias = str | Sequence[str] | None

KEY_KEYWORD = "CYTOKIT_KEY"
#: A hash of the keywords of the files that the cells came from, which tells any copy from its source.
_SOURCE_KEYWORD = "CYTOKIT_SOURCE"

_MAX_LABELS = 10_000
_BLOCK = 16_384


@spares_x
def write_fcs(
    adata: AnnData,
    path: PathLike,
    *,
    layer: str | None = None,
    linear: bool = False,
    obs: Names = None,
    obsm: Names = None,
    overwrite: bool = False,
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
        write ``"raw"``, which keeps the spillover matrix. Channels in the instrument's units keep their
        range, gain and hints for display.
    linear
        Undo the scale first, so that batch-corrected values look like measurements again.
    obs
        Columns to add as channels. By default all that vary within a sample, except ``supercell``.
    obsm
        Embeddings to add, as ``UMAP1``, ``UMAP2`` and so on. By default all of two or three dimensions.
    overwrite
        Also replace the files that these cells were read from, and files that cytokit did not write or that
        were changed since.

    Returns
    -------
    The key to the labels: ``channel``, ``number`` and ``label``. It is also written beside the file, as
    ``<name>_key.csv``, and into the keyword ``CYTOKIT_KEY``. Labels that are numbers keep them, others count
    from 1, and -1 is a missing label.

    Examples
    --------
    Write a file for each sample, with the populations as a channel to gate on in FlowJo.

    >>> cells = ck.datasets.example()
    >>> key = ck.io.write_fcs(cells, "for_flowjo/{sample}.fcs", layer="raw", obs=["label"])
    """
    path = Path(path).expanduser()
    with explained(path):
        if path.is_dir():
            raise InputError(f"{path} is a folder. Name a file, such as {path / '{sample}.fcs'}.")
    with together():
        key = write_events(adata, path, layer=layer, linear=linear, obs=obs, obsm=obsm, overwrite=overwrite)
        if len(key):
            folder = next(folder for folder in path.parents if "{sample}" not in str(folder))
            name = f"{path.stem.replace('{sample}', 'samples')}_key.csv"
            write_csv(key, folder / name, overwrite=overwrite)
    return key


def write_events(
    adata: AnnData,
    path: Path,
    *,
    layer: str | None,
    linear: bool = False,
    obs: Names,
    obsm: Names = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Do as `write_fcs`, but leave it to the caller to save the key."""
    targets = _targets(adata, path)
    if not overwrite:
        _require_no_loss(targets, stored_records(adata))
    values = linear_values(adata, layer) if linear else adapter.matrix(adata, layer)
    stage = layer or layers.current_layer(adata)
    if stage == schema.COMPENSATED and np.array_equal(values, adata.layers.get(schema.RAW)):
        stage = schema.RAW
    is_as_read = stage == schema.RAW
    if linear and stage != schema.RAW:
        stage = schema.COMPENSATED if schema.COMPENSATED in adata.layers else schema.RAW
    channels = list(map(str, adata.var.get(schema.CHANNEL, adata.var_names)))
    with_sample = "{sample}" not in str(path) and len(records_by_sample(adata)) > 1
    names, results, key = _results(adata, channels, obs, obsm, with_sample)
    in_own_units = [True] * adata.n_vars if linear or is_as_read else _in_own_units(adata, values)
    # Ranges rest on all the samples, so that every file gets the same axes.
    highest = key.groupby("channel")["number"].max()
    tops = np.r_[_tops(values), _tops(results)].tolist()
    tops = [max(top, highest.get(name, 1)) for name, top in zip(names, tops, strict=True)]

    common = {f"$P{n}N": name for n, name in enumerate(names, 1)}
    common |= {f"$P{n}S": label for n, label in enumerate(stain_labels(adata, channels), 1) if label}
    common |= {"$ORIGINALITY": "DataModified", "$LAST_MODIFIER": f"cytokit {__version__}"}
    common |= {RESULTS_KEYWORD: str(results.shape[1])} | ({LAYER_KEYWORD: stage} if stage else {})
    common |= {KEY_KEYWORD: json.dumps(key.to_numpy().tolist())} if 0 < len(key) <= _MAX_LABELS else {}
    with together():
        for target, (rows, files) in progress(targets.items(), "Writing", unit="file"):
            pairs = zip(channel_storage(channels, files), in_own_units, strict=True)
            storages = [storage if is_own else storage.rescaled() for storage, is_own in pairs]
            storages += [Storage({})] * results.shape[1]
            keywords = inherited(files) | (spillover_keywords(channels, files) if stage == schema.RAW else {})
            for n, (storage, top) in enumerate(zip(storages, tops, strict=True), 1):
                keywords |= storage.describe(n, None if is_as_read and storage.limit else top)
            source = xxhash.xxh3_64_hexdigest("".join(file.keywords for file in files).encode())
            keywords |= common | {"$FIL": target.name, _SOURCE_KEYWORD: source}
            cells, extra = values[rows], results[rows]
            with writing(target, overwrite=overwrite) as temporary, temporary.open("wb") as file:
                write_dataset(file, keywords, _blocks(cells, extra, storages), (len(cells), len(names)))
    added = f", with {listing(names[adata.n_vars :])}" if results.shape[1] else ""
    logger.info("write_fcs: %s values to %s%s", stage or "X's", listing(t.name for t in targets), added)
    return key


def _targets(adata: AnnData, path: Path) -> dict[Path, tuple[np.ndarray | slice, list[FileRecord]]]:
    """Give each file's rows, and the files that those came from."""
    records = records_by_sample(adata)
    if "{sample}" not in str(path):
        return {path: (slice(0, adata.n_obs), [file for files in records.values() for file in files])}
    groups = adapter.group_rows(adapter.samples(adata))
    stems = file_stems(groups)
    return {
        Path(str(path).replace("{sample}", stems[sample])): (rows, records[sample])
        for sample, rows in groups.items()
    }


def _require_no_loss(targets: Iterable[Path], sources: list[FileRecord]) -> None:
    """Refuse to replace measurements, or the cells' own source, even where cytokit wrote it."""
    read = {file.keywords for file in sources}

    def holds_data(target: Path) -> bool:
        with explained(target):
            if not target.is_file():
                return False
        try:
            keywords = open_dataset(target).keywords
        except InputError:
            return False
        return RESULTS_KEYWORD not in keywords or json.dumps(keywords) in read

    if originals := [target for target in targets if holds_data(target)]:
        raise InputError(
            f"That would overwrite the original data in {listing(originals, 3)}. Name another folder, or "
            "pass overwrite=True."
        )


def _in_own_units(adata: AnnData, values: np.ndarray) -> list[bool]:
    """Tell which channels are on no scale: those that equal a linear layer, in a spread of rows."""
    rows = slice(None, None, max(1, adata.n_obs // 1000))
    probe, same = values[rows], np.zeros(adata.n_vars, bool)
    for name in set(schema.LINEAR) & set(adata.layers):
        same |= np.isclose(probe, adapter.matrix(adata, name)[rows], 1e-6, 0, equal_nan=True).all(axis=0)
    return same.tolist()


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


def _tops(values: np.ndarray) -> np.ndarray:
    """Give each column's highest finite value, and at least 1."""
    tops = values.max(axis=0, initial=1)
    return tops if np.isfinite(tops).all() else values.max(axis=0, initial=1, where=np.isfinite(values))


def _blocks(cells: np.ndarray, extra: np.ndarray, storages: list[Storage]) -> Iterator[np.ndarray]:
    scaled = {at: storage for at, storage in enumerate(storages) if storage.factor != 1}
    for start in range(0, len(cells), _BLOCK):
        block = np.hstack([cells[start : start + _BLOCK], extra[start : start + _BLOCK]], dtype=np.float32)
        for at, storage in scaled.items():
            block[:, at] = storage.stored(block[:, at])
        yield block

"""A sheet of pooled acquisitions, and the samples that their barcode keys make of them."""

import os
from collections import Counter
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from cytokit._core import schema
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.log import logger, quiet
from cytokit._formats.barcode_key import BarcodeKey, read_barcode_key
from cytokit._formats.tables import WORKBOOKS, Table, find_column
from cytokit._study.barcodes import POOL
from cytokit._study.sheet import Sheet, Study, _read, keep_rows

_KEY_COLUMNS = ("key", "barcode_key", "key_file", "debarcode_key", "debarcoding_key", "bc_key")
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xls", *WORKBOOKS)


class Acquisition(NamedTuple):
    """One file as it came off the instrument."""

    name: str
    #: A sheet of this file alone.
    sheet: Sheet
    key: BarcodeKey | None
    #: The sample of each of the key's names that is wanted. Without a key, ``""`` stands for the whole file.
    samples: dict[str, str]


class Pools(NamedTuple):
    """The files, and a row for each sample in them, with ``sample`` and all that sheet and keys say of it."""

    acquisitions: list[Acquisition]
    samples: pd.DataFrame


class _Entry(NamedTuple):
    """One sample's part of one file."""

    row: int
    code: str
    sample: str
    pool: str


def _key_column(table: pd.DataFrame) -> str | None:
    """Find the sheet's column of barcode keys. One that names no table files is something else."""
    column = find_column(table, _KEY_COLUMNS)
    is_files = column and any(str(name).lower().endswith(_TABLE_SUFFIXES) for name in table[column].dropna())
    return column if is_files else None


def has_keys(study: Study) -> bool:
    """Tell whether a study's sheet names barcode keys."""
    with quiet():
        return _key_column(_read(study, None).table) is not None


def read_pools(study: Study, key: Table | None = None, exclude: Collection[str] = ()) -> Pools:
    """Read a sheet with a row for each acquisition or, if it has a column ``barcode``, for each sample.

    ``key`` serves the files for which the sheet names none. ``exclude`` names samples or whole pools.
    """
    sheet = _read(study, None)
    if sheet.problems:
        raise InputError("\n".join(sheet.problems))
    column = _key_column(sheet.table)
    keys = _keys(
        sheet,
        column,
        Path(study).expanduser().parent if isinstance(study, str | os.PathLike) else Path(),
        key,
    )
    files = list(zip(map(os.path.realpath, sheet.paths), sheet.datasets, strict=True))
    entries = _entries(sheet, keys, files)
    unwanted = {exclude} if isinstance(exclude, str) else set(map(str, exclude))
    known = dict.fromkeys(name for entry in entries for name in (entry.sample, entry.pool) if name)
    if unknown := unwanted - known.keys():
        raise missing("sample to exclude", min(unknown), known)
    if not (entries := [entry for entry in entries if not {entry.sample, entry.pool} & unwanted]):
        raise InputError("The study has no samples left to read.")

    stems = Counter(path.stem for path in dict(zip(files, sheet.paths, strict=True)).values())
    acquisitions: dict[tuple, Acquisition] = {}
    for row, code, sample, _ in entries:
        path = sheet.paths[row]
        if files[row] not in acquisitions:
            name = sample if not code and sample not in stems else path.stem
            name = (
                name
                if stems[name] < 2 and all(name != it.name for it in acquisitions.values())
                else f"{name} ({row + 1})"
            )
            alone = Sheet(keep_rows(sheet.table[[schema.SAMPLE]], [row]), [path], [sheet.datasets[row]], [])
            acquisitions[files[row]] = Acquisition(name, alone, keys[row], {})
        own = acquisitions[files[row]]
        if code in own.samples or own.key is not keys[row]:
            what = (
                f"the barcode {code!r} of {path.name}"
                if own.key is keys[row] and code
                else f"the file {path.name}"
            )
            raise InputError(
                f"The sheet lists {what} twice. Give each file one key, and each barcode one row."
            )
        own.samples[code] = sample
    return Pools(
        list(acquisitions.values()), _describe(sheet.table.drop(columns=column or []), entries, keys)
    )


def _keys(sheet: Sheet, column: str | None, folder: Path, default: Table | None) -> list[BarcodeKey | None]:
    """Give each row's key. A file that has many rows needs it in only one."""
    read, fallback = cache(read_barcode_key), None if default is None else read_barcode_key(default)
    names = sheet.table[column].tolist() if column else [None] * len(sheet.paths)
    own = [
        read(folder / Path(name.replace("\\", "/")).expanduser()) if isinstance(name, str) else None
        for name in names
    ]
    by_file = {path: key for path, key in zip(sheet.paths, own, strict=True) if key}
    return [key or by_file.get(path, fallback) for path, key in zip(sheet.paths, own, strict=True)]


def _entries(sheet: Sheet, keys: list[BarcodeKey | None], files: list[tuple]) -> list[_Entry]:
    table, names = sheet.table, sheet.table[schema.SAMPLE].astype(str).tolist()
    code_column, pool_column = find_column(table, [schema.BARCODE]), find_column(table, [POOL])
    # Where the sheet has no column of samples, every row of a file has that file's name.
    names_samples = len(set(zip(names, files, strict=True))) == len(names)
    entries: list[_Entry] = []
    unnamed: list[int] = []
    for row, key in enumerate(keys):
        code, pool = (
            _text(table[column].iloc[row]) if column else "" for column in (code_column, pool_column)
        )
        if key is None:
            entries.append(_Entry(row, "", names[row], ""))
        elif code and names_samples:
            entries.append(_Entry(row, _find_code(code, key), names[row], pool or sheet.paths[row].stem))
        else:
            codes = [_find_code(code, key)] if code else key.codes.index
            unnamed += range(len(entries), len(entries) + len(codes))
            entries += [_Entry(row, own, own, pool or names[row]) for own in codes]
    owners = {(entry.sample, entry.pool) for entry in entries}
    uses = Counter(sample for sample, _ in owners)
    if repeated := [entries[at].sample for at in unnamed if uses[entries[at].sample] > 1]:
        logger.info(
            "Several pools have a sample %r, so such samples are named after their pool too. If the files "
            "are parts of one pool, give them one name in a sheet column 'pool'.",
            repeated[0],
        )
    for at in unnamed:
        if uses[(entry := entries[at]).sample] > 1:
            entries[at] = entry._replace(sample=f"{entry.pool}_{entry.sample}")
    return entries


def _find_code(code: str, key: BarcodeKey) -> str:
    spellings = {name.casefold().lstrip("0"): name for name in key.codes.index}
    if found := code if code in key.codes.index else spellings.get(code.casefold().lstrip("0")):
        return found
    raise missing("barcode", code, key.codes.index, f"{key.source} does not have it.")


def _text(value: object) -> str:
    return "" if pd.isna(value) else str(value).removesuffix(".0")  # type: ignore[call-overload]


def _describe(table: pd.DataFrame, entries: list[_Entry], keys: list[BarcodeKey | None]) -> pd.DataFrame:
    """Put each sample's row of the key beside its row of the sheet."""
    own = [column for name in (POOL, schema.BARCODE) if (column := find_column(table, [name]))]
    is_pooled = any(entry.code for entry in entries)
    rows = keep_rows(table.drop(columns=own if is_pooled else []), [entry.row for entry in entries])
    rows[schema.SAMPLE] = [entry.sample for entry in entries]
    notes = pd.DataFrame(
        [key.notes.loc[it.code].to_dict() if (key := keys[it.row]) else {} for it in entries]
    )
    for name, column in notes.items():
        if (title := find_column(rows, [str(name)]) or name) != schema.SAMPLE:
            given = column.notna() & (column != "")
            rows[title] = column.where(given, rows[title].astype(object) if title in rows else None)
    distinct = rows.drop_duplicates()
    for sample, parts in distinct[distinct.duplicated(schema.SAMPLE, keep=False)].groupby(schema.SAMPLE):
        raise InputError(
            f"The sample {sample!r} is in several files, whose rows differ in "
            f"{listing(parts.columns[parts.nunique(dropna=False) > 1])}. Give each its own name or, if "
            "they are parts of one sample, the same values."
        )
    if is_pooled and not find_column(rows, [POOL]):
        distinct = distinct.assign(**{POOL: [entries[at].pool or None for at in distinct.index]})
    return distinct.reset_index(drop=True)

"""The sample sheet: which files make up a study, and what is known about each."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeAlias
from unicodedata import normalize

import numpy as np
import pandas as pd

from cytokit._core import schema
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.files import PathLike
from cytokit._core.log import logger
from cytokit._formats.fcs.dataset import FCS_SUFFIXES
from cytokit._formats.tables import Table, find_column, read_table
from cytokit._study.columns import SAMPLE_COLUMNS, categories, storable_name, typed_column
from cytokit._vocabulary.columns import columns_for

Study: TypeAlias = Table | Iterable[PathLike]

FILE_COLUMNS = ("file", "file_name", "fcs_file", "fcs_filename", "fcs", "file_path", "path", "files")
POPULATION_COLUMNS = ("population", "label")
DATASET_COLUMN = "fcs_dataset"


class Sheet(NamedTuple):
    """A row per file."""

    table: pd.DataFrame  # ``sample`` and the user's columns, typed for ``obs``
    paths: list[Path]
    datasets: list[int | None]
    problems: list[str]


def read_sheet(study: Study, folder: PathLike | None = None, exclude: Collection[str] = ()) -> Sheet:
    """Read a sheet, or make one from a folder or from files. Problems are collected, not raised."""
    table, paths, datasets, problems = _read(study, folder)
    if len(exclude):
        rows = np.flatnonzero(not_excluded(table[schema.SAMPLE], exclude))
        table = keep_rows(table, rows.tolist())
        paths, datasets = [paths[row] for row in rows], [datasets[row] for row in rows]
    return Sheet(table, paths, datasets, problems + _repeats(table, paths, datasets))


def keep_rows(table: pd.DataFrame, rows: list[int]) -> pd.DataFrame:
    """Keep some files' rows, and only the levels that they use."""
    table = table.iloc[rows].reset_index(drop=True)
    for name in table.select_dtypes("category"):
        table[name] = table[name].cat.remove_unused_categories()
    return table


def not_excluded(samples: pd.Series, exclude: Collection[str]) -> np.ndarray:
    """Mark the rows of the samples that stay."""
    unwanted = [exclude] if isinstance(exclude, str) else list(map(str, exclude))
    for sample in unwanted:
        if sample not in samples.cat.categories:
            raise missing("sample to exclude", sample, samples.cat.categories)
    return ~samples.isin(unwanted).to_numpy()


def _read(study: Study, folder: PathLike | None) -> Sheet:
    if isinstance(study, str | os.PathLike):
        path = Path(study).expanduser()
        if path.is_dir():
            return _from_files(fcs_files(path))
        if not path.exists():
            raise InputError(f"There is no file or folder {path}.")
        if path.suffix.lower() in FCS_SUFFIXES:
            return _from_files([path])
        return _from_table(path, Path(folder or path.parent))
    if isinstance(study, pd.DataFrame):
        return _from_table(study, Path(folder or "."))
    return _from_files([Path(folder or ".") / Path(path).expanduser() for path in study])


def fcs_files(folder: Path) -> list[Path]:
    """List a folder's FCS files in natural order, or its subfolders' if it has none itself."""
    found = _files_below(folder)
    top = [path for path in found if path.parent == folder]
    if not found:
        raise InputError(f"There are no .fcs or .lmd files in {folder}. List other files in a sample sheet.")
    if top and len(top) < len(found):
        logger.warning("Left out %d FCS files in subfolders of %s.", len(found) - len(top), folder)
    return top or found


def _from_files(paths: list[Path]) -> Sheet:
    if not paths:
        raise InputError("The list of files is empty.")
    table = pd.DataFrame({schema.SAMPLE: categories(_sample_names(paths))})
    return Sheet(table, paths, [None] * len(paths), [])


def _from_table(source: Table, folder: Path) -> Sheet:
    cells = read_table(source, what="sample sheet", expect=FILE_COLUMNS + SAMPLE_COLUMNS)
    file_column = find_column(cells, FILE_COLUMNS) or next(
        (name for name in cells if cells[name].str.lower().str.endswith(FCS_SUFFIXES).all()), None
    )
    if file_column is None:
        raise InputError(
            f"{cells.attrs['source']} needs a column 'file' that names each sample's FCS file. "
            f"Its columns are {listing(cells.columns)}."
        )
    sample_column = find_column(cells, SAMPLE_COLUMNS)
    problems = [
        f"Line {line} of the sheet has no {column!r}: {listing(filter(None, cells.loc[line]))}."
        for column in filter(None, [file_column, sample_column])
        for line in cells.index[cells[column] == ""]
    ]
    cells = cells[(cells[file_column] != "") & (cells[sample_column or file_column] != "")]
    paths = _find_files(list(cells[file_column]), folder.expanduser())
    datasets = [int(text) if text.isdecimal() else text or None for text in cells.get(DATASET_COLUMN, ())]
    if wrong := [text for text in datasets if isinstance(text, str)]:
        raise InputError(f"The column {DATASET_COLUMN!r} takes 0, 1, 2 and so on, not {listing(wrong)}.")
    datasets = datasets or [None] * len(paths)

    names = cells[sample_column] if sample_column else _sample_names(paths, datasets)
    columns = {schema.SAMPLE: categories(names)}
    for name in cells.columns.drop([file_column, sample_column, DATASET_COLUMN, ""], errors="ignore"):
        if schema.is_reserved(name):
            problems.append(f"The sheet's column {name!r} is named like a result of cytokit. Rename it.")
        elif (key := storable_name(name)) in columns:
            problems.append(
                f"The sheet's column {name!r} would be stored as {key!r}, like another. Rename it."
            )
        elif isinstance(source, pd.DataFrame) and name in source and source[name].dtype == "category":
            levels = pd.Categorical(source[name]).take(cells.index - 2)
            columns[key] = levels.rename_categories(str)
        else:
            columns[key] = typed_column(cells[name])
    return Sheet(pd.DataFrame(columns), paths, datasets, problems)


def _sample_names(paths: list[Path], datasets: list[int | None] | None = None) -> list[str]:
    """Name samples after their files, with as much of the path as tells them apart."""
    names = [path.stem if path.suffix[1:].isalpha() or not path.suffix else path.name for path in paths]
    for depth in range(max((len(path.parents) for path in paths), default=0)):
        if len(set(names)) >= len(set(paths)):
            break
        folders = (path.parents[min(depth, len(path.parents) - 1)].name for path in paths)
        names = [f"{folder}_{name}".lstrip("_") for folder, name in zip(folders, names, strict=True)]
    numbers = datasets or [None] * len(paths)
    return [f"{name}_{number}" if number else name for name, number in zip(names, numbers, strict=True)]


def _repeats(table: pd.DataFrame, paths: list[Path], datasets: list[int | None]) -> list[str]:
    """Find files listed twice, and files that share a sample's name but cannot be parts of one sample."""
    uses = Counter(
        (os.path.realpath(path), dataset or 0) for path, dataset in zip(paths, datasets, strict=True)
    )
    problems = [f"The file {path} is listed {count} times." for (path, _), count in uses.items() if count > 1]
    if len(set(table[schema.SAMPLE].array.codes)) == len(table):
        return problems
    population = find_column(table, POPULATION_COLUMNS)
    repeated = table.duplicated([schema.SAMPLE, population] if population else schema.SAMPLE, keep=False)
    identifying, joined = [*columns_for("subject", table), *columns_for("condition", table)], []
    for sample, rows in table[repeated].groupby(schema.SAMPLE, observed=True).groups.items():
        files = listing(paths[row].name for row in rows)
        if differing := [name for name in identifying if table[name][rows].nunique(dropna=False) > 1]:
            problems.append(
                f"The sample {sample!r} is repeated, for {files}, which differ in {listing(differing)}. "
                "Give each its own name or, if they are parts of one sample, the same values."
            )
        joined.append(sample)
    if joined and not problems:
        logger.warning(
            "The sheet lists several files for %s, which are read as one sample each.", listing(joined)
        )
    return problems


def _find_files(names: list[str], folder: Path) -> list[Path]:
    """Find files as typed or, if only one fits, in another case, without their suffix or in a subfolder."""

    def loose(name: str) -> str:
        return normalize("NFC", name).casefold()

    @cache
    def by_name() -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for path in _files_below(folder):
            for name in path.name, path.stem:
                found.setdefault(loose(name), []).append(path)
        return found

    def find(name: str) -> Path:
        typed = Path(os.path.expanduser(name.replace("\\", "/")))  # noqa: PTH111  # Path's raises on ~x
        if os.path.isfile(folder / typed):  # noqa: PTH113  # Path's raises on a name that is too long
            return folder / typed
        within = loose(typed.parent.name)
        fits = [
            path for path in by_name().get(loose(typed.name), []) if within in ("", loose(path.parent.name))
        ]
        return fits[0] if len(fits) == 1 else folder / typed

    return [find(name) for name in names]


def _files_below(folder: Path, depth: int = 3) -> list[Path]:
    def natural(path: Path) -> list[object]:
        return [
            int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", path.name.lower()))
        ]

    try:
        entries = sorted((path for path in folder.iterdir() if not path.name.startswith(".")), key=natural)
    except OSError:
        return []
    files = [path for path in entries if path.suffix.lower() in FCS_SUFFIXES and not path.is_dir()]
    below = (path for path in set(entries) - set(files) if depth and path.is_dir())
    return files + [path for entry in sorted(below, key=natural) for path in _files_below(entry, depth - 1)]

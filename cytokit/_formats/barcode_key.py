"""Barcode keys: which metals mark which sample."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from cytokit._core.errors import InputError, listing
from cytokit._formats.tables import Table, find_column, read_table, simplify
from cytokit._vocabulary.isotopes import ISOTOPES, isotope

_NAME_COLUMNS = ("sample", "sample_id", "sample_name", "name", "id", "barcode", "bc_id", "code", "well")
_ON = {"1", "1.0", "1,0", "x", "+", "true", "yes", "y", "pos", "positive", "✓", "✔", "●", "•"}
_OFF = {"", "0", "0.0", "0,0", "-", "–", "−", "false", "no", "n", "neg", "negative", "na", "nan", "○"}
_MASSES = {mass for masses in ISOTOPES.values() for mass in masses}


class BarcodeKey(NamedTuple):
    """A key, checked."""

    #: Samples x channels, true where positive. A channel is named by its mass or else as it was typed.
    codes: pd.DataFrame
    #: The key's other columns as text, with the same rows.
    notes: pd.DataFrame
    source: str


def mass_in(text: str) -> int | None:
    """Read a mass as people type it: ``102``, ``Pd102Di``, ``89Y CD45``, ``BC102``, or R's ``X102``."""
    if metal := isotope(text) or isotope(text.capitalize()) or isotope(text.title()):
        return metal.mass
    found = re.fullmatch(r"(?:x|bc|m|mass)?[ _.]?(\d{2,3})(?:\.0)?(?:d[id])?", text, re.IGNORECASE)
    return int(found[1]) if found and int(found[1]) in _MASSES else None


def read_barcode_key(source: Table) -> BarcodeKey:
    """Read a key with a column for each metal, or a row for each, or each sample's metals as a list."""
    if isinstance(source, pd.DataFrame) and source.index.dtype.kind in "iu" and not source.index.name:
        is_labelled = not isinstance(source.index, pd.RangeIndex) or source.index.start
        if is_labelled and source.select_dtypes(exclude=["number", "bool"]).empty:
            source = source.rename(index=str)
    cells = read_table(source, what="barcode key")
    name = cells.attrs["source"]
    if not any(map(mass_in, cells.columns)) and len(cells) > 1 and all(map(mass_in, cells.iloc[:, 0])):
        turned = cells.set_index(cells.columns[0]).T.rename_axis(index="", columns=None).reset_index()
        cells = turned if _marks(turned.iloc[:, 1:]) is not None else cells
    codes, used = _grid(cells, name)
    rest = cells.drop(columns=used)
    column = find_column(rest, _NAME_COLUMNS)
    column = next(iter(rest.columns), None) if column is None else column
    names = pd.Series(range(1, len(rest) + 1), rest.index).astype(str) if column is None else rest[column]
    # A kit's template lists all its codes, and people name only those that they used.
    is_used = (names != "") & ~names.map(simplify).isin(["unused", "notused", "empty", "na"])
    index = pd.Index(list(names[is_used]), dtype=object)
    notes = rest.drop(columns=[column, ""], errors="ignore")[is_used].set_axis(index)
    return BarcodeKey(_checked(codes[is_used].set_axis(index), name), notes, name)


def _marks(cells: pd.DataFrame | pd.Series) -> np.ndarray | None:
    words = np.char.lower(cells.to_numpy(str))
    return np.isin(words, list(_ON)) if set(words.flat) <= _ON | _OFF else None


def _grid(cells: pd.DataFrame, name: str) -> tuple[pd.DataFrame, list[str]]:
    """Give the codes, and the columns that they were read from."""
    titles = [title for title in cells if mass_in(title)]
    for title in titles:
        for line, text in cells[title].items():
            if text.lower() not in _ON | _OFF:
                raise InputError(f"{name} needs 1 or 0 in line {line}, column {title!r}, not {text!r}.")
    # A column that evens out the codes is a channel whose mass is mistyped, and no note on the samples.
    sizes = cells[titles].map(lambda text: text.lower() in _ON).sum(axis=1).to_numpy()
    for title in cells.columns.drop(titles) if titles and np.ptp(sizes) else ():
        if (marks := _marks(cells[title])) is not None and not np.ptp(sizes + marks):
            titles.append(title)
    if not titles:
        lists = {title: [_listed(text) for text in cells[title]] for title in cells}
        lists = {title: rows for title, rows in lists.items() if any(rows) and None not in rows}
        if len(lists) == cells.shape[1] > 1:  # samples that are numbered like masses
            del lists[cells.columns[0]]
        if lists:
            rows = [set().union(*parts) for parts in zip(*lists.values(), strict=True)]  # type: ignore[arg-type]
            masses = sorted(set().union(*rows))
            return pd.DataFrame([[mass in row for mass in masses] for row in rows], cells.index, masses), [
                *lists
            ]
        titles = [title for title in cells if title and _marks(cells[title]) is not None]
    if len(titles) < 2:
        raise InputError(
            f"{name} needs a row for each sample and a column of 1 and 0 for each barcode mass, such as 102 "
            f"or Pd102. Its columns are {listing(cells.columns)}."
        )
    return pd.DataFrame(
        _marks(cells[titles]), cells.index, [mass_in(title) or title for title in titles]
    ), titles


def _listed(text: str) -> set[int] | None:
    """Read masses such as ``102, 104, 105`` or ``89Y + 115In``."""
    masses = {mass_in(part) for part in re.findall(r"[^\s,;+/&|_-]+", text) if part.upper() != "CD45"}
    return None if None in masses else masses  # type: ignore[return-value]


def _checked(codes: pd.DataFrame, name: str) -> pd.DataFrame:
    if codes.empty:
        raise InputError(f"{name} names no sample. Write each sample's name beside its code.")
    for labels, kind in (codes.columns, "mass"), (codes.index, "sample"):
        if labels.has_duplicates:
            raise InputError(f"{name} has the {kind} {listing(labels[labels.duplicated()].unique())} twice.")
    if len(blank := codes.index[~codes.any(axis=1)]):
        raise InputError(f"{name} has no positive mass for {listing(blank)}. Fill in or delete those rows.")
    if len(same := codes.index[codes.duplicated(keep=False)]):
        raise InputError(f"{name} gives one code to several samples: {listing(same)}. Each needs its own.")
    return codes

"""Counts of combinations in tubes, from an AnnData or a long table."""

import re
from collections.abc import Sequence
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter
from cytokit._core.errors import InputError, listing, missing
from cytokit._formats.tables import Table, find_column, read_table, require_numbers
from cytokit._study.columns import typed_column
from cytokit._vocabulary.columns import columns_for
from cytokit.methods.stimulation import read_combinations

_SIGNS = {"1": True, "+": True, "true": True, "0": False, "-": False, "−": False, "false": False}


class Tubes(NamedTuple):
    """Tubes by combinations. The cells that are positive for nothing need not be among the counts."""

    sheet: pd.DataFrame
    totals: np.ndarray
    counts: np.ndarray
    markers: list[str]
    signs: np.ndarray  # combinations x markers


def read_tubes(source: AnnData | Table, needed: Sequence[str]) -> Tubes:
    """Read and check counts. The ``needed`` columns must have one value in a tube."""
    tubes = _from_anndata(source) if isinstance(source, AnnData) else _from_table(source, needed)
    numbers = np.column_stack([tubes.counts, tubes.totals])
    if not (np.isfinite(numbers) & (numbers >= 0) & (numbers == numbers.round())).all():
        raise InputError(
            "A response is tested on numbers of cells. Give whole counts, not percentages or blanks."
        )
    if (over := tubes.counts.sum(axis=1) > tubes.totals).any():
        tube = ", ".join(map(str, tubes.sheet[over].iloc[0]))
        raise InputError(f"The combinations of the tube ({tube}) hold more cells than its total.")
    return tubes


def sheet_columns(sheet: pd.DataFrame, names: str | Sequence[str] | None) -> list[str]:
    """Check the names of columns that describe tubes."""
    columns = [names] if isinstance(names, str) else list(names or ())
    for name in columns:
        if name not in sheet:
            raise missing("column of the samples", name, sheet.columns)
    return columns


def control_tubes(sheet: pd.DataFrame, control: tuple[str, object]) -> np.ndarray:
    """Tell which tubes are the controls."""
    if not isinstance(control, tuple | list) or len(control) != 2:
        raise InputError("control= takes a column and its value, as in ('stimulation', 'Unstimulated').")
    column, value = sheet[sheet_columns(sheet, control[0])[0]], control[1]
    found = (column.astype(object) == value) | (column.notna() & (column.astype(str) == str(value)))
    if not found.any():
        raise missing(f"{control[0]} called", value, column.dropna().unique())
    return found.to_numpy(bool)


def _from_anndata(adata: AnnData) -> Tubes:
    if (found := read_combinations(list(map(str, adata.var_names)))) is None:
        raise InputError(
            "These are not counts of combinations such as 'IFNg+ IL2-'. "
            "Make them from gated cells with ck.get.combination_counts."
        )
    counts = adapter.matrix(adata).astype(float)
    totals = adata.obs["total"].to_numpy(float) if "total" in adata.obs else counts.sum(axis=1)
    if "total" not in adata.obs and found[1].any(axis=1).all():
        raise InputError(
            "The counts need obs['total'], or the combination that is negative for every marker."
        )
    return Tubes(
        adata.obs.drop(columns="total", errors="ignore").reset_index(drop=True), totals, counts, *found
    )


def _from_table(given: Table, needed: Sequence[str]) -> Tubes:
    table = read_table(given, what="table of counts", expect=("count", "total"))
    source = table.attrs["source"]
    count, total = find_column(table, ["count"]), find_column(table, ["total"])
    if count is None or total is None:
        raise InputError(f"{source} needs the columns 'count' and 'total', the tube's cells.")
    counts, totals = require_numbers(table[count]), require_numbers(table[total])
    table = table.drop(columns=[count, total, ""], errors="ignore")
    tube, signs = pd.factorize(totals)[0], _read_signs(table, totals)
    for _ in range(2):  # first the totals tell tubes apart, and then all that describes them
        signs = signs.loc[:, signs.groupby(tube).nunique().max() > 1]
        if signs.empty:
            raise InputError(f"{source} needs a column of 0 and 1, or - and +, for each marker.")
        kinds = signs.groupby(list(signs.columns)).ngroup().to_numpy()
        # Rows with one total are as many tubes as they repeat a combination. A column with more values
        # than that, such as a percentage, describes rows and not tubes.
        n_tubes = pd.Series(kinds).groupby(totals).value_counts().groupby(level=0).max()
        rest = table.drop(columns=signs.columns)
        fits = rest.groupby(totals).nunique().le(n_tubes, axis=0)
        tube = rest.groupby([totals, *rest.columns[fits.all()]], sort=False).ngroup().to_numpy()
    for name in rest.columns[~fits.all()].intersection([*needed, *columns_for("subject", rest.columns)[:1]]):
        cells = rest.loc[totals == fits[name].idxmin(), name]
        raise InputError(
            f"{source} has {listing(cells.unique())} as {name!r} in the rows of one tube, from line "
            f"{cells.index[0]}. Make them the same."
        )
    firsts, matrix = np.unique(tube, return_index=True)[1], np.zeros((tube.max() + 1, kinds.max() + 1))
    np.add.at(matrix, (tube, kinds), counts)
    sheet = pd.DataFrame({name: typed_column(rest[name].iloc[firsts]) for name in rest.columns[fits.all()]})
    patterns = signs.to_numpy(bool)[np.unique(kinds, return_index=True)[1]]
    return Tubes(sheet, totals[firsts], matrix, list(signs.columns), patterns)


def _read_signs(table: pd.DataFrame, totals: np.ndarray) -> pd.DataFrame:
    """Read the columns that hold only signs. A marker must not vanish because of one stray cell."""
    signs = {}
    for name, cells in table.items():
        known = {
            text: _SIGNS.get(re.sub(r"[.,]0+$", "", normalize("NFKC", text).lower()))
            for text in cells.unique()
        }
        column = cells.map(known)
        if column.notna().all():
            signs[name] = column.astype(bool)
        elif column.notna().mean() > 0.8 and (column.groupby(totals).nunique() > 1).mean() > 0.5:
            line = column.isna().idxmax()
            raise InputError(
                f"{table.attrs['source']} has {cells[line]!r} for {name!r} in line {line}. Write 0 or 1."
            )
    return pd.DataFrame(signs, table.index)

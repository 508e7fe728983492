"""Spillover matrices and spectra in files of their own."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd

from cytokit._core.errors import InputError, listing, missing
from cytokit._formats.fcs.dataset import FCS_SUFFIXES, open_dataset
from cytokit._formats.fcs.spillover import parse_spillover
from cytokit._formats.tables import Table, is_number, read_table, require_numbers, simplify
from cytokit._vocabulary.isotopes import isotope


def read_spillover(path: Table) -> pd.DataFrame:
    """Read a spillover matrix.

    Parameters
    ----------
    path
        An FCS file that has one, or a CSV, TSV or Excel table with a detector in each column and a dye in
        each row, in fractions or per cent. Rows are named after the dye's own detector; without names they
        are in the order of the columns. FlowJo's ``detector :: marker`` names are understood.

    Returns
    -------
    The fraction of each row's dye that each column's detector sees.

    Examples
    --------
    >>> _ = ck.datasets.simulate("study", n_samples=2, n_cells=2000)  # writes FCS files
    >>> matrix = ck.io.read_spillover("study/fcs/D01.fcs")
    >>> print(matrix.loc["PE-A", "PE-Cy7-A"])
    0.12
    """
    if isinstance(path, str | os.PathLike) and Path(path).suffix.lower() in FCS_SUFFIXES:
        return _from_fcs(Path(path).expanduser())
    matrix = read_labelled_numbers(path, "spillover matrix")
    name, detectors = matrix.attrs.pop("source"), list(matrix.columns)
    if set(matrix.index) < set(detectors) and matrix.index.is_unique and all(map(isotope, detectors)):
        # CATALYST gives no rows to the channels that only receive spill.
        own = pd.DataFrame(
            np.eye(len(detectors)) * matrix.loc[matrix.index[0], matrix.index[0]], detectors, detectors
        )
        matrix = pd.concat([matrix, own.drop(matrix.index)])
    if len(matrix) != len(detectors):
        raise InputError(f"{name} must be square, but has {len(matrix)} rows and {len(detectors)} detectors.")
    dyes = list(matrix.index)
    if all(dye.isdecimal() for dye in dyes) and set(dyes) != set(detectors):
        dyes = detectors  # no names, or row numbers as R and pandas write them
    elif len(spelling := {simplify(detector): detector for detector in detectors}) == len(detectors):
        dyes = [spelling.get(simplify(dye), dye) for dye in dyes]
    if sorted(dyes) != sorted(set(detectors)):
        raise InputError(
            f"{name} must name each detector once in its rows and once in its columns. Only the rows have "
            f"{listing(sorted(set(dyes) - set(detectors)))}; only the columns, "
            f"{listing(sorted(set(detectors) - set(dyes)))}."
        )
    matrix = matrix.set_axis(dyes).loc[detectors]
    diagonal = np.diag(matrix)
    if np.allclose(diagonal, 100, atol=1):
        return matrix / 100
    if not np.allclose(diagonal, 1, atol=0.01):
        odd = np.argmax(np.abs(diagonal - 1))
        raise InputError(
            f"{name} has {diagonal[odd]:g} on its diagonal, for {detectors[odd]!r}, where a spillover matrix "
            "has 1 or 100. If it is a compensation matrix, invert it; if its rows are in another order, "
            "name them."
        )
    return matrix


def matrix_entry(matrix: pd.DataFrame, source: str, target: str) -> tuple[str, str]:
    """Find an entry off the diagonal by its detectors, whatever their case and punctuation."""
    known = {spell(name): name for spell in (simplify, str) for name in matrix.columns}
    row, column = (known.get(name, known.get(simplify(name))) for name in (source, target))
    if row is None or column is None:
        raise missing("detector in the matrix", source if row is None else target, matrix.columns)
    if row == column:
        raise InputError(f"A dye's share in its own detector is always 1. Name a target other than {row!r}.")
    return row, column


def read_labelled_numbers(source: Table, what: str) -> pd.DataFrame:
    """Read a table of numbers with detectors in its columns. Rows without names are numbered."""
    cells = read_table(source, what=what)
    name = cells.attrs["source"]
    texts = cells.map(lambda text: text.removesuffix("%").strip())
    texts.attrs = cells.attrs
    labels = [title for title in texts if not title or not texts[title].map(is_number).any()]
    body = texts.drop(columns=labels)
    dyes = map(_detector, cells[labels[0]]) if labels else map(str, range(len(cells)))
    table = pd.DataFrame(require_numbers(body), list(dyes), [_detector(title) for title in body.columns])
    if (blank := table.isna().any(axis=1).to_numpy()).any():
        raise InputError(
            f"{name} has empty cells in line {listing(cells.index[blank])}. Write 0 for no signal."
        )
    table.attrs = {"source": name}
    return table


def _from_fcs(path: Path) -> pd.DataFrame:
    source = open_dataset(path)
    try:
        matrix = parse_spillover(source.keywords, source.channels)
    except InputError as error:
        raise InputError(f"The spillover matrix of {path} cannot be used: {error}.") from None
    if matrix is None:
        raise InputError(f"{path} has no spillover matrix.")
    return matrix


def _detector(title: str) -> str:
    return re.sub(r"^#\s*|\s*::.*", "", title)

"""Tables of the markers that each population has and lacks."""

import re
from unicodedata import normalize

import pandas as pd

from cytokit._core.errors import InputError, listing
from cytokit._core.log import logger
from cytokit._formats.tables import MISSING, Table, find_column, read_table

_NAME_COLUMNS = ("label", "population", "populations", "cell type", "cell types", "name", "marker", "markers")
_DECIMALS = r"([.,]0*)?(e[+-]?0+)?"
_SPELLINGS = {
    1: rf"\+?1{_DECIMALS}|\++|pos(itive)?|hi(gh)?|bright",
    -1: rf"-1{_DECIMALS}|\(1{_DECIMALS}\)|-+|neg(ative)?|lo(w)?",
    0: rf"[+-]?0{_DECIMALS}|\+/-|-/\+|±|any",
}
#: Levels that no sign stands for, but that show a column to be a marker's.
_IN_BETWEEN = re.compile("dim|mid|med(ium)?|int(ermediate)?|var(iable)?", re.IGNORECASE)
_MOST_POPULATIONS = 1000


def read_marker_table(path: Table) -> pd.DataFrame:
    """Read a table with a row for each population and a column for each marker.

    An entry is positive (``1``, ``+1``, ``+``, ``pos``, ``hi``), negative (``-1``, ``-``, ``neg``, ``lo``) or
    ignored (``0``, ``+/-``, blank). Columns of remarks, which hold no sign at all, are left out.

    Parameters
    ----------
    path
        A CSV, TSV or Excel file, or a DataFrame. The populations' names are in its index or first column.

    Returns
    -------
    Populations x markers of +1, -1 and 0.

    Examples
    --------
    >>> import pandas as pd
    >>> typed = pd.DataFrame({"population": ["T cells", "B cells"], "CD3": ["+", "-"], "CD19": ["-", "+"]})
    >>> table = ck.io.read_marker_table(typed)  # or a file
    >>> table.loc["B cells"].to_dict()
    {'CD3': -1, 'CD19': 1}
    """
    table = read_table(path, what="marker table", expect=_NAME_COLUMNS)
    where = table.attrs["source"]
    if len(table) > _MOST_POPULATIONS:
        raise InputError(f"{where} has {len(table):,} rows, but may have {_MOST_POPULATIONS:,} populations.")
    signs = table.map(_sign).astype(float)
    textual = [
        column for column in table if (signs[column].isna() & table[column].str.contains("[^0-9.,]")).any()
    ]
    name_column = find_column(table, _NAME_COLUMNS) or next(iter(textual), "" if "" in table else None)
    if name_column is None:
        raise InputError(f"{where} does not name its populations. Put their names in the first column.")
    typed = ~table.isin(MISSING)
    entries = (signs.notna() & typed) | table.map(lambda text: bool(_IN_BETWEEN.fullmatch(text)))
    markers = [column for column in table if column not in ("", name_column) and entries[column].any()]
    # A line without any entry is a heading or a footnote.
    lines = table.index[typed[markers].any(axis=1)]
    if not markers:
        raise InputError(f"{where} has no column of +1, -1 and 0.")
    if remarks := [column for column in table if column not in ("", name_column, *markers)]:
        logger.warning("%s has no signs under %s, so those columns are left out.", where, listing(remarks))
    for line in lines:
        for column in markers:
            if pd.isna(signs.loc[line, column]):
                raise InputError(
                    f"{where} has {table.loc[line, column]!r} in line {line}, column {column!r}. "
                    "Write +1 for positive, -1 for negative, and 0 or nothing to ignore a marker."
                )
        if not table.loc[line, name_column]:
            raise InputError(f"{where} has no name for the population in line {line}.")
    names = pd.Index(table.loc[lines, name_column].tolist())
    if names.has_duplicates:
        raise InputError(f"{where} has more than one row for {listing(names[names.duplicated()].unique())}.")
    return signs.loc[lines, markers].astype(int).set_axis(names)


def _sign(text: str) -> int | None:
    if text in MISSING:
        return 0
    # Word processors turn a minus into a dash, and spreadsheets want an apostrophe before a bare sign.
    plain = re.sub("[‐‑‒–—−]", "-", normalize("NFKC", text)).lstrip("'=").replace(" ", "").lower()
    return next((sign for sign, pattern in _SPELLINGS.items() if re.fullmatch(pattern, plain)), None)

"""Turning a typed table's columns into columns of ``obs`` and ``var``."""

import re
from collections import Counter
from collections.abc import Iterable
from unicodedata import normalize

import numpy as np
import pandas as pd

from cytokit._core.errors import listing
from cytokit._core.log import logger
from cytokit._formats.tables import MISSING, as_numbers, is_number
from cytokit._vocabulary.columns import is_identifier

SAMPLE_COLUMNS = ("sample", "sample_id", "sample_name")


def typed_column(cells: pd.Series, as_labels: bool = False) -> pd.Categorical | np.ndarray:
    """Turn a column of text into numbers, truth values or categories."""
    given = cells[~cells.isin(MISSING)]
    # Leading zeros, and more digits than a float holds, make an identifier.
    if not (as_labels or is_identifier(str(cells.name)) or given.str.match(r"0\d|\d{16}").any()):
        numbers = as_numbers(cells)
        if numbers is not None:
            whole = (np.abs(numbers) < 2**53).all() and (numbers % 1 == 0).all()
            return numbers.astype(np.int64) if whole else numbers
        if odd := stray_text(given):
            logger.warning(
                "The column %r is read as text, not numbers, because of %s.", cells.name, listing(odd, 3)
            )
    if len(given) == len(cells) and given.str.lower().isin(["true", "false"]).all():
        return (cells.str.lower() == "true").to_numpy(bool)
    return categories(_one_spelling(given).reindex(cells.index))


def stray_text(cells: pd.Series) -> list[str]:
    """List the text in a column whose distinct values are mostly numbers."""
    distinct = [text for text in cells.unique() if text not in MISSING]
    odd = [text for text in distinct if not is_number(text)]
    return (odd or distinct) if len(distinct) > 3 and len(odd) <= len(distinct) / 2 else []


def categories(labels: Iterable[object]) -> pd.Categorical:
    """Make categories in order of appearance."""
    codes, names = pd.factorize(np.array(list(labels), object))
    return pd.Categorical.from_codes(codes, list(names))


def _one_spelling(cells: pd.Series) -> pd.Series:
    """Read ``Control``, ``control`` and ``Control.`` as one level. Codes, such as alleles, may differ so."""
    usual: dict[str, str] = {}
    changes = {}
    for text, _ in Counter(cells).most_common():
        plain = len(text) > 2 and text in (text.lower(), text.upper(), text.capitalize(), text.title())
        level = normalize("NFKC", text).lower().removesuffix(".")
        if plain and usual.setdefault(level, text) != text:
            changes[text] = usual[level]
            logger.warning("Read %r as %r in the column %r.", text, changes[text], cells.name)
    return cells.map(lambda text: changes.get(text, text))


def storable_name(column: str) -> str:
    """Replace the slashes that h5ad and zarr refuse in a column's name."""
    name = re.sub(r"[/\\]", "_", column)
    if name != column:
        logger.warning("The column %r is called %r here, because h5ad cannot store a slash.", column, name)
    return name

"""Whether a sample column holds labels or quantities, and its values as the one or the other."""

from collections import defaultdict

import numpy as np
import pandas as pd

from cytokit._core.errors import InputError, listing
from cytokit._vocabulary import columns
from cytokit.methods.stats.expressions import compute
from cytokit.methods.stats.formula import Factor


def holds_labels(column: pd.Series, where: str = "the design") -> bool:
    """Tell labels from quantities, and refuse whole numbers that could be either."""
    name = str(column.name)
    hint = columns.hint(name)
    if column.dtype == "category" and column.cat.categories.dtype.kind in "iuf":
        return True  # somebody has made labels of these numbers
    if column.dtype.kind not in "iuf":
        # Measurements that were read as text, perhaps for a "<0.5" among them, are still measurements.
        numbers = _parsed(column)
        measured = hint == "quantity" or (hint is None and (numbers % 1 > 0).mean() > 0.5)
        return not (measured and np.isfinite(numbers).mean() > 0.5)
    if hint == "quantity" or (column % 1 != 0).any():
        return False
    if hint == "labels" or column.nunique() <= 2:
        return True
    if column.duplicated(keep=False).mean() <= 0.5:
        return False
    raise InputError(
        f"Column {name!r} holds whole numbers that repeat ({listing(as_labels(column).categories, 6)}), "
        f"which could be labels or a quantity. In {where}, write C({name}) for labels, or I({name}) "
        "for a slope."
    )


def as_labels(column: pd.Series) -> pd.Categorical:
    """Give a column's values as text, keeping the order of its levels. 1.0 is spelt ``"1"``."""
    labels = pd.Categorical(column)
    used, codes = np.unique(labels.codes, return_inverse=True)
    names = [
        str(int(level)) if isinstance(level, float) and level.is_integer() else str(level)
        for level in labels.categories[used].tolist()
    ]
    merged, levels = pd.factorize(np.array(names, object))
    return pd.Categorical.from_codes(merged[codes], levels)


def as_numbers(column: pd.Series, remedy: str = "") -> np.ndarray:
    """Give a column's values as numbers, or name those that are none."""
    numbers = _parsed(column)
    if (bad := ~np.isfinite(numbers)).any():
        remedy = remedy or f"Mend that, or write C({column.name}) for labels."
        raise InputError(
            f"Column {column.name!r} is used as a quantity, but holds {listing(column[bad].unique(), 6)} in "
            f"sample {listing(column.index[bad], 6)}. {remedy}"
        )
    return numbers


def require_values(column: pd.Series) -> None:
    """Refuse a column with gaps: leaving samples out is the user's decision."""
    labels = pd.Categorical(column)
    blank = [at for at, level in enumerate(labels.categories.tolist()) if not str(level).strip()]
    if (empty := np.isin(labels.codes, [-1, *blank])).any():
        raise InputError(
            f"Column {column.name!r} is empty for sample {listing(column.index[empty])}. "
            "Fill it in, or leave out those samples."
        )


def require_one_spelling(name: str, labels: pd.Categorical, where: str = "the design") -> None:
    """Refuse levels that differ only in letter case or spaces, which would split a group in two."""
    spellings = defaultdict(list)
    for level in labels.categories.tolist():
        spellings["".join(level.casefold().split())].append(level)
    for alike in spellings.values():
        if len(alike) > 1:
            raise InputError(
                f"Column {name!r} has the levels {listing(alike)}, which differ only in case or spaces. "
                f"Spell them alike or, if they are different groups, write C({name}) in {where}."
            )


def evaluate(factor: Factor, samples: pd.DataFrame) -> np.ndarray:
    """Compute a quantity or an expression in quantities, as samples x one or more columns."""
    numbers = pd.DataFrame({name: as_numbers(samples[name]) for name in factor.columns})
    if not factor.computed:
        return numbers.to_numpy()
    values = compute(factor.text, {name: numbers[name].to_numpy() for name in factor.columns})
    if (bad := ~np.isfinite(values).all(axis=1)).any():
        raise InputError(
            f"{factor.text} is not a finite number for sample {listing(samples.index[bad])}. "
            "Change the expression, or leave out those samples."
        )
    return values


def _parsed(column: pd.Series) -> np.ndarray:
    return pd.to_numeric(column.astype(object), errors="coerce").to_numpy(float, na_value=np.nan)

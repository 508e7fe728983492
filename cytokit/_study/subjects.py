"""Samples that share a subject which the design does not name."""

import numpy as np
import pandas as pd

from cytokit._core.errors import InputError, listing
from cytokit._vocabulary.columns import columns_for, hint, is_occasion
from cytokit.methods.stats import Design
from cytokit.methods.stats.random_terms import lies_within

#: A column with another name is taken for subjects if this share of its samples fall as subjects' do.
_MOST = 0.8


def allow_for_subjects(design: Design, sheet: pd.DataFrame, amend: bool) -> Design:
    """Add a random term for each subject column that repeats within a group, and note any that is left out.

    Repeats within a group make p-values too small. A subject that is once in each group only costs power
    when it is ignored, so the design then stays as it was written.
    """
    cautions, named = [], columns_for("subject", sheet.columns)
    others = sorted(set(sheet.columns) - set(named), key=lambda name: (-sheet[name].nunique(), str(name)))
    for name in [*named, *others]:
        if name in design.columns or not isinstance(name, str):
            continue
        subjects = _filled(sheet[name])
        if not 1 < subjects.nunique() < len(subjects) or not (
            name in named or _could_be_subjects(sheet[name], design)
        ):
            continue
        samples = design.samples.assign(**{name: subjects})
        if _is_allowed_for(design, samples, name, name in named):
            continue
        shared = subjects[subjects.duplicated(keep=False)]
        groups = pd.Series(_cells(design.samples, design.tested), subjects.index)[shared.index]
        nested = (groups.groupby(shared).transform("nunique") == 1).mean() >= _MOST
        repeats = pd.concat([shared, groups], axis=1).duplicated(keep=False).mean()
        if (
            name not in named
            and not nested
            and (repeats > 1 - _MOST or subjects.nunique() < 4)
            and not _balanced(shared, groups)
        ):
            continue
        fact = f"samples share a {name!r} ({listing(shared.unique(), 3)})"
        amended = _with_random_term(design, samples, name, nested) if amend and repeats else None
        if amended is not None and (name in named or nested or _balanced(shared, groups)):
            design = amended
            cautions.append(f"{fact}, so (1 | {name}) was added to the design")
        else:
            term = f"(1 | {name})" if repeats else name
            cautions.append(
                f"{fact} but are tested as independent; if that is the subject, add + {term} to the design"
            )
    design.cautions = cautions
    return design


def _filled(column: pd.Series) -> pd.Series:
    """Give a sample whose subject is not known one of its own."""
    text = column.astype(object).map(str, na_action="ignore")
    unknown = text.isna() | (text.astype(str).str.strip() == "")
    return text.where(~unknown, pd.Series([f"(sample {name})" for name in column.index], column.index))


def _could_be_subjects(column: pd.Series, design: Design) -> bool:
    """Tell from its values whether a column could name individuals: many labels, most of them repeated."""
    name, known = str(column.name), column.dropna()
    if hint(name) == "quantity" or is_occasion(name) or columns_for("condition", [name]):
        return False
    if column.dtype.kind == "b" or (column.dtype.kind == "f" and (known % 1 != 0).any()):
        return False
    n_levels = known.nunique()
    in_groups = min(column[members].nunique() for members in design.groups.values())
    nested = lies_within(pd.factorize(_filled(column))[0], _cells(design.samples, design.tested))
    many = n_levels >= 4 and (n_levels**2 >= len(known) or (nested and in_groups >= 3))
    return bool(many and (nested or known.duplicated(keep=False).mean() >= _MOST))


def _balanced(subjects: pd.Series, groups: pd.Series) -> bool:
    """Tell whether each subject has the same number of samples in every group, as chance would not give."""
    table = pd.crosstab(subjects.to_numpy(), groups.to_numpy()).to_numpy()
    return bool(table.min() == table.max())


def _is_allowed_for(design: Design, samples: pd.DataFrame, name: str, is_named: bool) -> bool:
    codes = pd.factorize(samples[name])[0]
    # The same subjects under another heading, or the sites that they came from.
    if any(
        lies_within(block, codes) and (not is_named or lies_within(codes, block)) for block in design.random
    ):
        return True
    labels = [
        column
        for column in design.formula.fixed_columns
        if samples[column].nunique() < samples[name].nunique()
    ]
    if not is_named and labels and lies_within(_cells(samples, labels), codes):
        return True  # it only joins the design's own columns, as in "treated_day3"
    return design.adding(name, samples) == "redundant"


def _with_random_term(design: Design, samples: pd.DataFrame, name: str, nested: bool) -> Design | None:
    formula = design.formula.plus_random(name)
    if not nested and "" not in design.groups:  # replicates also share their subject's own response
        formula = formula.plus_random(name, *design.tested)
    try:
        return Design(samples, formula, design.contrast)
    except InputError:  # some group has just one subject
        return None


def _cells(samples: pd.DataFrame, columns: list[str]) -> np.ndarray:
    return samples.groupby(columns, observed=True).ngroup().to_numpy()

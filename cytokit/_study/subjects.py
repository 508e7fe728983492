"""Samples that share a subject which the design does not name."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd

from cytokit._core.errors import InputError, listing
from cytokit._vocabulary.columns import columns_for, hint, is_occasion
from cytokit.methods.stats import Design
from cytokit.methods.stats.random_terms import lies_within

_MOST = 0.8


@dataclass(frozen=True)
class _Spread:
    """How the values of a column fall over the tested groups."""

    table: np.ndarray  # the samples of values x groups

    @classmethod
    def of(cls, codes: np.ndarray, groups: np.ndarray) -> Self:
        width = groups.max() + 1
        return cls(
            np.bincount(codes * width + groups, minlength=(codes.max() + 1) * width).reshape(-1, width)
        )

    @property
    def shared(self) -> np.ndarray:
        """The rows of the values that several samples have."""
        return self.table[self.table.sum(axis=1) > 1]

    @property
    def nested(self) -> bool:
        """Whether nearly every shared value stays in one group."""
        return bool(((self.shared > 0).sum(axis=1) == 1).mean() >= _MOST)

    @property
    def repeats(self) -> float:
        """The share of the samples that have a twin in their own group."""
        return self.table[self.table > 1].sum() / self.table.sum()

    def looks_like_subjects(self, is_text: bool) -> Literal["surely", "perhaps", "no"]:
        """Judge by patterns that a covariate would seldom fall into by chance."""
        n_values, n_samples = len(self.table), self.table.sum()
        many, common = n_values**2 >= n_samples, self.shared.sum() / n_samples
        if n_values < 4:
            return "no"
        if self.nested and common >= 0.5:
            return "surely" if many or (self.table > 0).sum(axis=0).min() >= 3 else "perhaps"
        if many and common >= _MOST and (self.table.min() == self.table.max() or self.repeats < 1 - _MOST):
            return "surely"
        return "perhaps" if many and is_text else "no"


def allow_for_subjects(design: Design, sheet: pd.DataFrame, amend: bool) -> Design:
    """Add a random term for each subject column that repeats within a group, and note any that is left out.

    Repeats within a group make p-values too small. A subject that is once in each group only costs power
    when it is ignored, so the design then stays as it was written.
    """
    cautions, named = [], columns_for("subject", sheet.columns)
    others = [name for name in sheet if name not in named and _could_name_subjects(sheet[name])]
    for name in [*named, *sorted(others, key=lambda name: -sheet[name].nunique())]:
        if name in design.columns or not 1 < sheet[name].nunique() < sheet[name].count():
            continue
        subjects = _filled(sheet[name])
        spread = _Spread.of(pd.factorize(subjects)[0], _cells(design.samples, design.tested))
        is_text = pd.to_numeric(sheet[name].astype(object), errors="coerce").isna().all()
        verdict = "surely" if name in named else spread.looks_like_subjects(bool(is_text))
        samples = design.samples.assign(**{name: subjects})
        if verdict == "no" or not spread.shared.size or _is_allowed_for(design, samples, name, name in named):
            continue
        fact = f"samples share a {name!r} ({listing(subjects[subjects.duplicated()].unique(), 3)})"
        if amend and spread.repeats and verdict == "surely":
            formula = design.formula.plus_random(name)
            if not spread.nested and "" not in design.groups:  # replicates share their subject's response too
                formula = formula.plus_random(name, *design.tested)
            with suppress(InputError):  # some group has just one subject
                design = Design(samples, formula, design.contrast)
                cautions.append(f"{fact}, so (1 | {name}) was added to the design")
                continue
        term = f"(1 | {name})" if spread.repeats else name
        cautions.append(
            f"{fact} but are tested as independent; if that is the subject, add + {term} to the design"
        )
    design.cautions = cautions
    return design


def _could_name_subjects(column: pd.Series) -> bool:
    name = column.name
    if not isinstance(name, str) or hint(name) == "quantity" or is_occasion(name):
        return False
    return not columns_for("condition", [name]) and not (column.dtype.kind == "f" and (column % 1 > 0).any())


def _filled(column: pd.Series) -> pd.Series:
    """Give a sample whose subject is not known one of its own."""
    texts = ["" if pd.isna(value) else str(value).strip() for value in column]
    return pd.Series(
        [text or f"({sample})" for text, sample in zip(texts, column.index, strict=True)], column.index
    )


def _is_allowed_for(design: Design, samples: pd.DataFrame, name: str, is_named: bool) -> bool:
    codes = pd.factorize(samples[name])[0]
    for block in design.random:  # the same subjects under another heading, or the sites that they came from
        if lies_within(block, codes) and (not is_named or lies_within(codes, block)):
            return True
    coarser = [column for column in design.formula.fixed_columns if samples[column].nunique() <= codes.max()]
    if not is_named and coarser and lies_within(_cells(samples, coarser), codes):
        return True  # it only joins the design's own columns, as in "treated_day3"
    return design.adding(name, samples) == "redundant"


def _cells(samples: pd.DataFrame, columns: list[str]) -> np.ndarray:
    return samples.groupby(columns, observed=True).ngroup().to_numpy()

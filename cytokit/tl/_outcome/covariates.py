"""Clinical columns of the sheet, such as age and sex, as numbers for a model."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
import pandas as pd

from cytokit._core.errors import InputError, listing
from cytokit._core.storage import Storable
from cytokit._vocabulary.columns import controls_first
from cytokit.methods.stats.variables import as_labels, as_numbers, holds_labels, require_one_spelling
from cytokit.tl._outcome.subjects import Subjects, is_blank

Covariates: TypeAlias = str | Sequence[str] | None

#: As in a design formula, ``C(stage)`` makes labels of a column and ``I(stage)`` a quantity.
_DECLARED = re.compile(r"([CI])\((.+)\)")


@dataclass
class CovariateCoding(Storable):
    """Each covariate's levels, the reference first, or ``None`` for a quantity. No outcome shapes it."""

    levels: dict[str, list[str] | None]

    @classmethod
    def find(cls, subjects: Subjects, covariates: Covariates, outcome_keys: Collection) -> Self:
        """Tell labels from quantities in the first study."""
        given = [covariates] if isinstance(covariates, str) else covariates
        if not isinstance(given, Collection) or not all(isinstance(name, str) for name in given):
            raise InputError("covariates= takes the names of columns, such as ['age', 'sex'].")
        levels: dict[str, list[str] | None] = {}
        for text in given:
            declared = None if text in subjects.study.sheet else _DECLARED.fullmatch(text)
            kind, name = declared.groups() if declared else ("", text)
            if name in outcome_keys:
                raise InputError(f"{name!r} is the outcome, so it cannot be a covariate too. Leave it out.")
            column = _filled(subjects, name)
            if column.nunique() < 2:
                raise InputError(f"The covariate {name!r} is the same in every subject. Leave it out.")
            is_labels = kind == "C" if kind else holds_labels(column, "covariates=")
            levels[name] = _levels(column, check_spelling=not kind) if is_labels else None
        return cls(levels)

    @property
    def names(self) -> list[str]:
        """Name the columns that `read` gives: one for a quantity, and one for each level but the first."""
        return [
            column
            for name, levels in self.levels.items()
            for column in ([f"{name}: {level} vs {levels[0]}" for level in levels[1:]] if levels else [name])
        ]

    def read(self, subjects: Subjects) -> np.ndarray:
        """Give subjects x columns."""
        columns = []
        for name, levels in self.levels.items():
            values = _filled(subjects, name)
            if levels is None:
                columns.append(as_numbers(values))
                continue
            labels = np.asarray(as_labels(values), object)
            if (unknown := ~np.isin(labels, levels)).any():
                raise InputError(
                    f"The covariate {name!r} was {listing(levels)} in the fit, but is "
                    f"{listing(pd.unique(labels[unknown]))} for {listing(values.index[unknown])}. "
                    "Correct it, or leave them out with mask_obs=."
                )
            columns += [labels == level for level in levels[1:]]
        return np.column_stack(columns).astype(float)


def _filled(subjects: Subjects, name: str) -> pd.Series:
    values = subjects.column(name)
    if (blank := is_blank(values)).any():
        raise InputError(
            f"The covariate {name!r} is missing for {listing(values.index[blank])}. Fill it in, or leave "
            "them out with mask_obs=."
        )
    return values


def _levels(column: pd.Series, *, check_spelling: bool) -> list[str]:
    labels = as_labels(column)
    if check_spelling:
        require_one_spelling(str(column.name), labels, "covariates=")
    if column.dtype == "category" and column.cat.ordered:
        return labels.categories.tolist()
    return controls_first(labels.categories)

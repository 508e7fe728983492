"""A formula and a contrast in words, checked against a table of samples and turned into matrices."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
import pandas as pd

from cytokit._core.errors import InputError, listing, missing
from cytokit.methods.stats import diagnosis, variables
from cytokit.methods.stats.contrast import SLOPE, Contrast, Question, level_questions, parse_contrast
from cytokit.methods.stats.formula import Factor, Formula, parse_formula
from cytokit.methods.stats.model import Model, Weights, lay_out


@dataclass(frozen=True)
class Comparison:
    """One test: a t-test for one difference, an F-test for several."""

    name: str
    weights: Weights
    groups: dict[str, np.ndarray]  # the samples of each group that takes part, as a mask


def check_design(
    sheet: pd.DataFrame, design: str, contrast: Contrast, *, block: str | Sequence[str] | None = None
) -> "Design":
    """Check a design and a contrast against a table with a row per sample, indexed by the samples' names.

    Parameters
    ----------
    design, contrast, block
        As for :func:`cytokit.tl.differential_abundance`.

    Returns
    -------
    The :class:`Design`. One that cannot be tested raises :class:`cytokit.InputError`, which names the
    columns and levels at fault.
    """
    return Design(sheet, parse_formula(design, sheet.columns, block), contrast)


class Design:
    """A design that can answer its contrast. `check_design` makes one.

    Attributes
    ----------
    columns
        The sample columns that it reads.
    tested
        The columns that the contrast names.
    slopes
        The factors that enter as quantities. All others are labels.
    comparisons
        The tests that the contrast asks for.
    groups
        Each compared group's samples, as a mask. A plain slope has one group, named ``""``.
    random
        The samples' level numbers in each random term.
    cautions
        What every result of this design must be read with.
    """

    def __init__(self, samples: pd.DataFrame, formula: Formula, contrast: Contrast) -> None:
        self.samples, self.formula, self.contrast, self.columns = samples, formula, contrast, formula.columns
        if samples.index.size < 2:
            raise InputError(
                "Samples are the replicates of a test, and there is only one. Set obs['sample']."
            )
        for name in self.columns:
            variables.require_values(samples[name])
        clauses = parse_contrast(contrast, formula, samples)
        self.tested = [clause.column for clause in clauses]
        self._asked = {self._factor_of(clause.column): clause for clause in clauses}
        self._variables = {factor: self._read(factor) for factor in formula.factors}
        self.slopes = [f.text for f, values in self._variables.items() if isinstance(values, np.ndarray)]
        self.random = [self._read_random(term) for term in formula.random]
        self.cautions: list[str] = []
        self.comparisons = [self._compare(choice) for choice in product(*map(self._questions, self._asked))]
        self.groups = {name: mask for test in self.comparisons for name, mask in test.groups.items()}
        self._weights = [test.weights for test in self.comparisons]
        self._layout = lay_out(formula.terms, self._variables, self._weights, absorb=not self.random)
        self._whole = self._layout.model()
        for test, estimable in zip(self.comparisons, self._whole.contrasts, strict=True):
            if estimable is None:
                raise diagnosis.confounded(test.name, formula, self._variables, test.weights)
        if self._whole.residual_df < 1:
            raise diagnosis.saturated(formula, self._variables)

    @property
    def pairing(self) -> str | None:
        """The column that pairs the samples: the block, or a term with each level once in a group at most."""
        if single := {
            term[0]: codes.max()
            for term, codes in zip(self.formula.random, self.random, strict=True)
            if len(term) == 1
        }:
            return max(single, key=single.__getitem__)
        for factor, labels in self._variables.items():
            if factor in self._asked or not isinstance(labels, pd.Categorical):
                continue
            if all(pd.Index(labels.codes[members]).is_unique for members in self.groups.values()):
                return factor.columns[0]
        return None

    def model(self, present: np.ndarray) -> Model:
        """Give the matrices for the samples in a mask."""
        return self._whole if present.all() else self._layout.model(present)

    def replicates(self, mask: np.ndarray) -> int:
        """Count the independent units among the samples in a mask: their blocks, if there are any."""
        return min((len(np.unique(codes[mask])) for codes in self.random), default=int(mask.sum()))

    def adding(
        self, column: str, samples: pd.DataFrame | None = None
    ) -> Literal["redundant", "confounded", "saturating", "fine"]:
        """Say what a further term of labels, such as the batch, would do to the design.

        It is ``"redundant"`` if the design already accounts for it, as for a batch nested in patients;
        ``"confounded"`` if the contrast could no longer be estimated; ``"saturating"`` if no degrees of
        freedom would be left; else ``"fine"``. The column is that of ``samples``, if they are given.
        """
        samples = self.samples if samples is None else samples
        if column not in samples:
            raise missing("column", column, samples.columns)
        if column in self.columns:
            return "redundant"
        variables.require_values(samples[column])
        terms = self.formula.plus_labels(column).terms
        values = self._variables | {terms[-1][0]: variables.as_labels(samples[column])}
        larger = lay_out(terms, values, self._weights, absorb=True).model()
        if any(contrast is None for contrast in larger.contrasts):
            return "confounded"
        if larger.residual_df == self._whole.residual_df:
            return "redundant"
        return "fine" if larger.residual_df > 0 else "saturating"

    def _factor_of(self, column: str) -> Factor:
        factors = [factor for factor in self.formula.factors if column in factor.columns]
        if len(factors) > 1:
            raise InputError(
                f"The contrast is about {column!r}, which the design has in several forms: "
                f"{listing(factor.text for factor in factors)}. Keep one; a curve is poly({column}, 2)."
            )
        return factors[0]

    def _holds_labels(self, factor: Factor) -> bool:
        """Follow the formula if it says, else the contrast, else the column."""
        clause, column = self._asked.get(factor), self.samples[factor.columns[0]]
        said = None if clause is None or not (clause.levels or clause.keyword) else clause.keyword != SLOPE
        if factor.computed or factor.declared_labels:
            if said not in (None, factor.declared_labels):
                raise InputError(
                    f"The contrast takes {column.name!r} for {'labels' if said else 'a quantity'}, but the "
                    f"design has {factor.text}. Write just {column.name} there."
                )
            return factor.declared_labels
        if clause and said is None and column.dtype.kind in "iuf" and column.nunique() == 2:
            return False  # for a 0/1 column, readers expect 1 minus 0
        return variables.holds_labels(column) if said is None else said

    def _read(self, factor: Factor) -> pd.Categorical | np.ndarray:
        if not self._holds_labels(factor):
            return variables.evaluate(factor, self.samples)
        labels = variables.as_labels(self.samples[factor.columns[0]])
        if not factor.declared_labels:
            variables.require_one_spelling(factor.text, labels)
        return labels

    def _read_random(self, term: tuple[str, ...]) -> np.ndarray:
        labels = np.column_stack([variables.as_labels(self.samples[name]).codes for name in term])
        levels, codes = np.unique(labels, axis=0, return_inverse=True)
        if not 1 < len(levels) < len(labels):
            raise InputError(
                f"A block joins some samples but not all, and {':'.join(term)!r} has {len(levels)} levels "
                f"for {len(labels)} samples. Name the column that repeated samples share, or no block."
            )
        return codes.ravel()

    def _questions(self, factor: Factor) -> list[Question]:
        values = self._variables[factor]
        if isinstance(values, pd.Categorical):
            return level_questions(self._asked[factor], values.categories)
        if not np.ptp(values, axis=0).all():
            raise InputError(f"{factor.text!r} is the same in every sample, so it has no slope to test.")
        return [Question(f"slope of {factor.text}", np.eye(values.shape[1]))]

    def _compare(self, questions: Sequence[Question]) -> Comparison:
        asked = dict(zip(self._asked, questions, strict=True))
        if not any(asked.keys() <= set(term) for term in self.formula.terms):
            raise InputError(
                f"This contrast needs an interaction that the design {self.formula} lacks. "
                f"Write {' * '.join(factor.text for factor in asked)} in it."
            )
        choices = [[(factor, level) for level in one.levels] for factor, one in asked.items() if one.levels]
        groups = {"_".join(level for _, level in cell): self._members(cell) for cell in product(*choices)}
        name = " x ".join(question.name for question in questions).replace(" x in ", " in ")
        return Comparison(name, {factor: question.weights for factor, question in asked.items()}, groups)

    def _members(self, cell: Sequence[tuple[Factor, str]]) -> np.ndarray:
        """Find the samples of one compared group, which must have replicates."""
        mask = np.ones(len(self.samples), bool)
        for factor, level in cell:
            mask &= self._variables[factor] == level
        if self.replicates(mask) < 2:
            terms = zip(self.formula.random, self.random, strict=True)
            block = next((":".join(term) for term, codes in terms if len(set(codes[mask])) < 2), None)
            raise diagnosis.unreplicated(cell, self.samples.index[mask], block)
        return mask

"""A design as matrices, cut down to the samples that have data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import TypeAlias

import numpy as np
import pandas as pd

from cytokit._core.errors import InputError
from cytokit.methods.stats.formula import Factor, Term, spell
from cytokit.methods.stats.linear import ALIASED, orthonormalise, subtract_means

#: Each factor's values by sample: labels, or a matrix of numbers.
Variables: TypeAlias = Mapping[Factor, pd.Categorical | np.ndarray]
#: A contrast, as weights on the levels or columns of the factors that it names.
Weights: TypeAlias = Mapping[Factor, np.ndarray]

#: The limit on a design's coefficients, not counting those that are absorbed.
MAX_COLUMNS = 1000


@dataclass(frozen=True)
class Model:
    """A design matrix of full rank, with the contrasts on its columns.

    One factor, such as the patient, may be ``absorbed``: its means are subtracted instead of being given
    columns. The fit is the same (Frisch and Waugh), and a thousand patients cost no more than ten.
    """

    matrix: np.ndarray
    contrasts: list[np.ndarray | None]  # None where these samples cannot answer
    absorbed: np.ndarray | None

    @property
    def residual_df(self) -> int:
        """The degrees of freedom that are left to estimate the noise."""
        n_absorbed = 0 if self.absorbed is None else int(self.absorbed.max()) + 1
        return len(self.matrix) - self.matrix.shape[1] - n_absorbed

    def spelt_out(self) -> "Model":
        """Give the absorbed factor its columns, for a model that is not linear."""
        if self.absorbed is None:
            return self
        levels = np.equal.outer(self.absorbed, np.arange(self.absorbed.max() + 1))
        contrasts = [
            None if one is None else np.pad(one, [(0, levels.shape[1]), (0, 0)]) for one in self.contrasts
        ]
        return Model(np.hstack([self.matrix, levels]), contrasts, None)


@dataclass(frozen=True)
class Layout:
    """A design matrix with a column for every level of every term, so that no level is a reference."""

    matrix: np.ndarray
    contrasts: list[np.ndarray]
    absorbed: np.ndarray | None

    def model(self, rows: np.ndarray | slice = slice(None)) -> Model:
        """Drop the columns that are redundant in these rows, and the contrasts that depend on them."""
        absorbed = None if self.absorbed is None else np.unique(self.absorbed[rows], return_inverse=True)[1]
        lengths = np.linalg.norm(self.matrix[rows], axis=0)
        lengths[lengths == 0] = 1
        scaled = self.matrix[rows] / lengths
        if absorbed is not None:
            scaled = subtract_means(scaled.T, absorbed, np.ones(len(scaled))).T
        scaled[:, np.linalg.norm(scaled, axis=0) < ALIASED] = 0
        _, (triangle,), (kept,) = orthonormalise(scaled.T[None])
        recipes = np.linalg.solve(triangle[kept][:, kept], triangle[kept][:, ~kept])

        def on_kept(contrast: np.ndarray) -> np.ndarray | None:
            contrast = contrast / lengths[:, None]
            mismatch = abs(contrast[~kept] - recipes.T @ contrast[kept])
            return None if (mismatch > 1e-6 * abs(contrast).max(axis=0)).any() else contrast[kept]

        return Model(scaled[:, kept], [on_kept(contrast) for contrast in self.contrasts], absorbed)


def lay_out(
    terms: Sequence[Term], variables: Variables, contrasts: Sequence[Weights], absorb: bool
) -> Layout:
    """Build the matrices of a design, and perhaps ``absorb`` its largest term that is not tested.

    A contrast averages over the factors that it does not name: equally over levels, and at the mean of a
    quantity. These are estimated marginal means (Searle, Speed & Milliken 1980).
    """
    # With factors in one order, every term lists an interaction's differences alike.
    terms = [tuple(sorted(term, key=list(variables).index)) for term in terms]
    n_samples = len(next(iter(variables.values())))
    labels = {factor: value for factor, value in variables.items() if isinstance(value, pd.Categorical)}
    widths = {
        f: len(labels[f].categories) if f in labels else value.shape[1] for f, value in variables.items()
    }
    # A difference or a slope cancels every term that lacks its factor.
    tested = {
        factor for factor, weights in contrasts[0].items() if factor not in labels or weights.sum() == 0
    }

    def width(term: Term) -> int:
        return prod(widths[factor] for factor in term)

    absorbed = None
    if absorb and (
        spare := [term for term in terms if term and labels.keys() >= set(term) and tested - set(term)]
    ):
        largest = max(spare, key=width)
        absorbed = np.ravel_multi_index([labels[f].codes for f in largest], [widths[f] for f in largest])
        terms = [term for term in terms if term != largest]
    if sum(map(width, terms)) > MAX_COLUMNS:
        raise InputError(
            f"The design has over {MAX_COLUMNS:,} coefficients, most of them from "
            f"{spell(max(terms, key=width))}. Leave out that term, or make it the block."
        )

    def columns(term: Term) -> np.ndarray:
        product = np.ones((n_samples, 1))
        for f in term:
            part = labels[f].codes[:, None] == np.arange(widths[f]) if f in labels else variables[f]
            product = (product[:, :, None] * part[:, None, :]).reshape(n_samples, -1)
        return product

    def weights(term: Term, contrast: Weights) -> np.ndarray:
        if tested - set(term):
            return np.zeros((width(term), prod(part.shape[1] for part in contrast.values())))
        averages = {
            f: np.full(widths[f], 1 / widths[f]) if f in labels else variables[f].mean(0) for f in term
        }
        return reduce(np.kron, (contrast.get(f, averages[f][:, None]) for f in term))

    return Layout(
        np.hstack([columns(term) for term in terms]),
        [np.vstack([weights(term, contrast) for term in terms]) for contrast in contrasts],
        absorbed,
    )

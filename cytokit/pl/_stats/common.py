"""What the plots of the tests share: samples in the order of a condition, and tables of results."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cytokit._core import provenance
from cytokit._core.errors import InputError, listing
from cytokit._study.tally import Tally
from cytokit._vocabulary.columns import controls_first
from cytokit.methods.stats.variables import as_labels
from cytokit.pl._order import chosen
from cytokit.pl._style import literal

#: A numeric column with more values than this is drawn as a quantity.
MAX_LEVELS = 12
#: More samples than this go unnamed.
MAX_NAMED = 60


@dataclass(frozen=True)
class Lineup:
    """Samples side by side, group after group, or by a rising quantity."""

    rows: np.ndarray  # the samples' rows in the tally
    names: pd.Index
    condition: str | None
    groups: pd.Categorical | None
    quantity: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        cells: Tally,
        condition: str | None,
        order: Sequence[object] | None = None,
        results: pd.DataFrame | None = None,
    ) -> Self:
        """Line up the samples that have a value of ``condition``, and one in ``order`` if that is given."""
        if condition is None:
            return cls(np.arange(len(cells.samples)), cells.samples, None, None)
        column = cells.sheet([condition])[condition]
        known = np.flatnonzero(column.notna())
        if len(known) == 0:
            raise InputError(f"Column {condition!r} is empty for every sample. Name another.")
        if column.dtype.kind in "iuf" and column.nunique() > MAX_LEVELS:
            values = column.to_numpy(float, na_value=np.nan)
            rows = known[np.argsort(values[known], kind="stable")]
            return cls(rows, cells.samples[rows], condition, None, values[rows])
        groups = as_labels(column.iloc[known])
        levels = _control_first(groups.categories, column, _contrasts(cells, results))
        groups = groups.set_categories(chosen(order, levels, f"{condition!r} level"))
        ranked = np.argsort(groups.codes, kind="stable")[groups.isna().sum() :]
        return cls(known[ranked], cells.samples[known[ranked]], condition, groups[ranked])

    @property
    def positions(self) -> np.ndarray:
        """Each sample's place on an axis: one apart, with a gap between groups."""
        gap = max(0.4, len(self.rows) / 60)
        return np.arange(len(self.rows)) + (0.0 if self.groups is None else gap * self.groups.codes)

    @property
    def margin(self) -> float:
        """The inches that `label` takes below the axes."""
        return 0.07 * self.names.str.len().max() if len(self.rows) <= MAX_NAMED else 0.3

    @property
    def width(self) -> float:
        """The inches that the samples need. Unnamed ones need fewer."""
        return 0.2 * max(len(self.rows), 12) if len(self.rows) <= MAX_NAMED else 7

    def label(self, ax: Axes) -> None:
        """Name the samples below the axes and their groups above."""
        positions, named = self.positions, len(self.rows) <= MAX_NAMED
        ax.set_xlim(positions[0] - 0.5, positions[-1] + 0.5)
        ax.set_xticks(positions if named else [], map(literal, self.names) if named else [], rotation=90)
        ax.tick_params(axis="x", length=0, labelsize=8)
        if self.quantity is not None:
            span = f"{self.quantity[0]:g} to {self.quantity[-1]:g}"
            ax.set_xlabel(literal(f"samples by {self.condition}, from {span}"))
        elif not named:
            ax.set_xlabel(f"{len(self.rows):,} samples")
        if self.groups is not None:
            levels, top = self.groups.categories, ax.secondary_xaxis("top")
            upright = max(map(len, levels)) * len(levels) > 12 * self.width
            centres = [positions[self.groups == level].mean() for level in levels]
            top.set_xticks(centres, map(literal, levels), rotation=90 if upright else 0)
            top.tick_params(length=0)
            top.spines[:].set_visible(False)


def _contrasts(cells: Tally, results: pd.DataFrame | None) -> list[str]:
    """Name the contrasts of the results, or else of the latest test of these cells."""
    if results is not None:
        return list(results["contrast"].unique())
    steps = provenance.steps(cells.adata)
    return next((steps[name]["contrast"] for name in reversed(steps) if name.startswith("differential_")), [])


def _control_first(levels: pd.Index, column: pd.Series, contrasts: list[str]) -> list[str]:
    """Lead with the level that a contrast subtracts or, if the order is just alphabetical, with a control."""
    if len(contrasts) == 1:
        parts = re.split(" x | in ", contrasts[0])
        for first, second in permutations(levels, 2):
            if f"{first} vs {second}" in (contrasts[0], *parts):
                in_order = levels.get_loc(second) < levels.get_loc(first)
                return list(levels) if in_order else [second, *levels.drop(second)]
    if list(levels) != sorted(levels) or (column.dtype == "category" and column.cat.ordered):
        return list(levels)
    return controls_first(levels)


def read_results(
    results: pd.DataFrame, contrast: str | None, *needed: str, share_of: str | None = None
) -> pd.DataFrame:
    """Check a table of tests, which may have been saved and read again, and keep one contrast if named.

    Of a table with both denominators, one is kept: by default the first.
    """
    columns = {"population", "contrast", "effect", "p_value", "fdr", *needed}
    if absent := sorted(columns - set(getattr(results, "columns", ()))):
        source = (
            "differential_state" if "marker" in needed else "differential_abundance or differential_state"
        )
        raise InputError(
            f"The results lack the columns {listing(absent)}. Pass the table from ck.tl.{source}."
        )
    results = results.astype({name: str for name in ("population", "marker") if name in results})
    results.attrs = {}  # pandas would copy them at every step
    if contrast is not None:
        results = results[
            results["contrast"].isin(chosen(contrast, results["contrast"].unique(), "contrast"))
        ]
    if "share_of" in results and len(results):
        kinds = chosen(share_of, results["share_of"].unique(), "share_of")
        results = results[results["share_of"] == kinds[0]]
    return results.reset_index(drop=True)


def stars(fdr: float) -> str:
    """Mark an FDR under 0.05, 0.01 and 0.001 with one, two and three stars."""
    return "*" * sum(fdr < limit for limit in (0.05, 0.01, 0.001))

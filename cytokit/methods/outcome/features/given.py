"""Features of what the user has worked out already: labelled cells, or a finished table."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from cytokit._core.errors import InputError
from cytokit.methods.outcome.cohort import Cohort, Tube
from cytokit.methods.outcome.features.base import Features
from cytokit.methods.outcome.phenotypes import spaced
from cytokit.methods.outcome.table import FREQUENCY, VALUE


@dataclass(kw_only=True)
class Frequencies(Features):
    """Each label's share of a sample's cells. Unlabelled cells count in the total.

    Parameters
    ----------
    groupby
        The ``obs`` column of labels or clusters. New samples need it too.
    medians
        Also take the median of every marker in every population.
    """

    name = "frequencies"
    looks_up = True

    groupby: str = "cluster"

    @property
    def learns(self) -> bool:
        return False

    def _fit(self, cohort: Cohort) -> pd.Index:
        if cohort.labels is None or cohort.labels.empty:
            raise InputError(
                f"No cell has a label in obs[{self.groupby!r}]. Label the cells first, or choose features "
                "that find their own populations, such as 'clusters'."
            )
        return cohort.labels

    def _assign(self, tube: Tube) -> np.ndarray:
        assert tube.labels is not None
        if tube.labels.categories.equals(self.populations):
            return tube.labels.codes
        return np.append(self.populations.get_indexer(tube.labels.categories), -1)[tube.labels.codes]


@dataclass(kw_only=True)
class Medians(Frequencies):
    """The median of every marker in each population of ``groupby``; missing where it has no cells."""

    name = "medians"

    medians: bool = True

    @property
    def statistics(self) -> list[str]:
        return super().statistics[1:]


@dataclass(kw_only=True)
class Columns(Features):
    """The columns of a table that has a row per sample.

    Parameters
    ----------
    counts
        Whether the values are numbers of cells, to be divided by each row's sum. By default they are if
        there are at least five columns, all of whole numbers, and a typical row sums to 100 or more.
    """

    name = "columns"

    counts: bool | None = None

    def fit(self, cohort: Cohort) -> Self:
        self.markers_, self.names_ = cohort.markers, spaced(cohort.markers)
        self.counts_ = self.counts
        if self.counts is None:
            rows = [source.load().values for source in cohort.sources.values()]
            whole = len(cohort.markers) >= 5 and all(
                ((row >= 0) & (row == row.round())).all() for row in rows
            )
            self.counts_ = bool(whole and np.median([row.sum() for row in rows]) >= 100)
        return self

    @property
    def learns(self) -> bool:
        return False

    @property
    def statistics(self) -> list[str]:
        return [FREQUENCY if self.counts_ else VALUE]

    def measure(self, tube: Tube) -> np.ndarray:
        row = tube.values[0]
        return (row / (row.sum(dtype=np.float64) or np.nan)).astype(np.float32) if self.counts_ else row

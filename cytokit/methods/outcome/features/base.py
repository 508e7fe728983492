"""What all feature methods share: populations from training cells, measured in any sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from cytokit._core.errors import InputError, missing
from cytokit._core.method import Method
from cytokit.methods.blocks.groups import group_quantiles
from cytokit.methods.outcome.cohort import Cohort, Tube
from cytokit.methods.outcome.table import FREQUENCY

#: The most values in a table of samples x features: 16 GB, six times FloReMi's for all of FlowCAP-IV.
MAX_VALUES = 4_000_000_000


@dataclass(kw_only=True)
class Features(Method):
    """Populations, and their share of each sample's cells. No outcome is ever seen here.

    A method writes `_fit`, which names the populations, and `_assign` if its populations do not overlap.
    """

    #: Whether state markers define populations too, unless the user has chosen.
    splits_on_state: ClassVar[bool] = False
    #: Whether a cell's population is only looked up, so that samples in memory are best measured at once.
    looks_up: ClassVar[bool] = False

    on: Sequence[str] | None = None
    medians: bool = False
    random_state: int | None = None

    def fit(self, cohort: Cohort) -> Self:
        """Define the populations on the samples of a cohort."""
        self.markers_ = cohort.markers
        on = [self.on] if isinstance(self.on, str) else self.on
        if on is None:
            everything = (self.splits_on_state and not self.medians) or cohort.type_markers.empty
            on = (cohort.markers if everything else cohort.type_markers).tolist()
        if unknown := [name for name in on if name not in cohort.markers]:
            raise missing("marker among those selected called", unknown[0], cohort.markers)
        if len(set(on)) != max(len(on), 1):
            raise InputError("on= must name at least one marker, and none twice.")
        self.columns_ = cohort.markers.get_indexer(pd.Index(on))
        self.names_ = pd.Index(self._fit(cohort))
        return self

    @property
    def populations(self) -> pd.Index:
        """The names of the populations."""
        return self.names_

    @property
    def learns(self) -> bool:
        """Tell whether the populations depend on the training samples, so that each fold needs its own."""
        return True

    @property
    def statistics(self) -> list[str]:
        """Name what is measured in each population."""
        return [FREQUENCY, *(f"median {marker}" for marker in self.markers_ if self.medians)]

    def transform(self, cohort: Cohort, wanted: np.ndarray | None = None) -> tuple[Any, np.ndarray]:
        """Give each sample's row of features, all or those numbered in ``wanted``, and its cell count."""
        n_features = len(self.statistics) * len(self.populations) if wanted is None else len(wanted)
        if n_features * len(cohort.sources) > MAX_VALUES:
            raise InputError(
                f"{n_features:,} features of {len(cohort.sources):,} samples are past the limit of "
                f"{MAX_VALUES:,} values. Use fewer markers or populations, or no medians."
            )
        if self.looks_up and cohort.together:
            table, sizes = self._measure_samples(*cohort.together, len(cohort.sources))
            return table if wanted is None else table[:, wanted], sizes
        measure = self.measure if wanted is None else partial(self.measure_some, wanted)
        results = cohort.map(lambda tube: (measure(tube), tube.weights.sum()), "Measuring features")
        rows, n_cells = zip(*results.values(), strict=True)
        return rows, np.array(n_cells)

    def measure(self, tube: Tube) -> np.ndarray:
        """Give one sample's features: each statistic in turn, for every population."""
        return self._measure_samples(tube, np.zeros(len(tube.values), np.intp), 1)[0][0]

    def measure_some(self, wanted: np.ndarray, tube: Tube) -> np.ndarray:
        """Give some of one sample's features."""
        return self.measure(tube)[wanted]

    def members(self, population: int, tube: Tube) -> np.ndarray:
        """Mark a sample's cells that belong to a population."""
        return self._assign(tube) == population

    def _measure_samples(
        self, cells: Tube, sample_of: np.ndarray, n_samples: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give samples x features, and each sample's number of cells, for the cells of several samples."""
        width = len(self.populations) + 1  # cells of no population come first
        groups = self._assign(cells)
        slots = sample_of * width + 1 + groups
        sizes = np.bincount(slots, cells.weights, n_samples * width).reshape(n_samples, 1, width)
        n_cells = sizes.sum(axis=(1, 2))
        rows = [sizes / n_cells[:, None, None]] if FREQUENCY in self.statistics else []
        if self.medians:
            slots[groups < 0] = -1
            medians = group_quantiles(cells.values, slots, sizes.size, 0.5, cells.weights)
            rows.append(medians.reshape(n_samples, width, -1).mT)
        return np.concatenate(rows, axis=1, dtype=np.float32)[..., 1:].reshape(n_samples, -1), n_cells

    def _fit(self, cohort: Cohort) -> Sequence[str] | pd.Index:
        """Learn the populations, and return their names."""
        raise NotImplementedError

    def _assign(self, tube: Tube) -> np.ndarray:
        """Give each cell's population, or -1."""
        raise NotImplementedError

    def _pool(self, cohort: Cohort, size: int) -> np.ndarray:
        return cohort.pool(size, self.random_state or 0).take(self.columns_, axis=1)

    def _defining(self, tube: Tube) -> np.ndarray:
        """Give the values of the markers that define populations."""
        if np.array_equal(self.columns_, np.arange(len(self.markers_))):
            return tube.values
        return tube.values.take(self.columns_, axis=1)

    @property
    def _defining_markers(self) -> list[str]:
        return self.markers_[self.columns_].tolist()

"""The table of subjects x features, which is worked out a block at a time from the samples' rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from cytokit._core.errors import InputError, missing
from cytokit._core.log import progress
from cytokit._core.parallel import available_cores, map_threads
from cytokit._core.storage import Storable
from cytokit.methods.outcome.phenotypes import terms_of

if TYPE_CHECKING:
    from scipy.sparse import csr_array

FREQUENCY, VALUE = "frequency", "value"
_NAME = r"(?s)^(?P<population>.*?)(?:: (?P<statistic>median .*?))?(?: \[(?P<tube>[^][]*)\])?$"
_BLOCK = 2_000_000


@dataclass
class TubeViews(Storable):
    """The ways to combine a subject's tubes. The first is the reference, such as the unstimulated one."""

    tubes: list[str]
    kinds: Sequence[str] = ("each", "difference")

    def weights(self) -> dict[str, np.ndarray | None]:
        """Name each view, and weigh the tubes in it. ``None`` averages whichever samples a subject has."""
        if len(self.tubes) < 2:
            return {"": None}
        each = dict(zip(self.tubes, np.eye(len(self.tubes)), strict=True))
        reference, *others = self.tubes
        choices: dict[str, dict] = {
            "each": each,
            "stimulated": {tube: each[tube] for tube in others},
            "difference": {f"{tube} - {reference}": each[tube] - each[reference] for tube in others},
            "mean": {"mean of tubes": None},
        }
        kinds = [self.kinds] if isinstance(self.kinds, str) else self.kinds
        if unknown := set(kinds) - choices.keys() or not kinds:
            raise missing("way to combine tubes called", unknown, choices)
        return {name: weights for kind in kinds for name, weights in choices[kind].items()}

    def matrices(self, subjects: np.ndarray, tubes: np.ndarray) -> dict[str, "csr_array"]:
        """Build a subjects x samples matrix per view, from each sample's subject and tube numbers.

        Samples of one tube are averaged. A subject who lacks a tube gets NaN in the views that need it.
        """
        from scipy.sparse import csr_array

        held = np.zeros((subjects.max() + 1, max(1, len(self.tubes))))
        np.add.at(held, (subjects, tubes), 1)
        matrices = {}
        for name, weights in self.weights().items():
            if weights is None:
                entries = 1 / held.sum(axis=1)[subjects]
            else:
                lacking = (held[:, weights != 0] == 0).any(axis=1)
                entries = np.where(lacking[subjects], np.nan, weights[tubes] / held[subjects, tubes])
            matrices[name] = csr_array((entries.astype(np.float32), (subjects, np.arange(len(subjects)))))
            matrices[name].eliminate_zeros()
        return matrices


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """Features numbered by view, then statistic, then population."""

    measured: Sequence[np.ndarray] | np.ndarray  # a row per sample
    views: dict[str, "csr_array"]
    populations: pd.Index
    statistics: Sequence[str] = (VALUE,)

    @classmethod
    def of(cls, values: np.ndarray | pd.DataFrame) -> Self:
        """Wrap a plain table of subjects x features."""
        names = pd.Index(getattr(values, "columns", range(values.shape[1]))).astype(str)
        rows = np.arange(len(values))
        return cls(np.asarray(values), TubeViews([]).matrices(rows, rows * 0), names)

    @property
    def shape(self) -> tuple[int, int]:
        """Count the subjects and the features."""
        return next(iter(self.views.values())).shape[0], len(self.views) * len(self.measured[0])

    def subset(self, subjects: np.ndarray) -> Self:
        """Keep some subjects."""
        return replace(self, views={name: matrix[subjects] for name, matrix in self.views.items()})

    def columns(self, features: np.ndarray) -> np.ndarray:
        """Work out some features for every subject."""
        views, positions = np.divmod(features, len(self.measured[0]))
        values = np.empty((self.shape[0], len(features)), np.float32)
        for view, matrix in enumerate(self.views.values()):
            if len(here := np.flatnonzero(views == view)):
                taken, used = _as_slice(positions[here]), np.unique(matrix.indices)
                block = np.array([self.measured[sample][taken] for sample in used], np.float32)
                values[:, _as_slice(here)] = matrix[:, used] @ block
        return values

    def map(
        self, function: Callable[[np.ndarray], np.ndarray], features: np.ndarray, title: str
    ) -> np.ndarray:
        """Apply a function to blocks of columns, and join its results along their last axis."""
        width = max(1, _BLOCK // self.shape[0])
        blocks = [features[start : start + width] for start in range(0, len(features), width)]
        step, results = 8 * available_cores(), []
        for start in progress(range(0, len(blocks), step), title, unit="block"):
            results += map_threads(lambda block: function(self.columns(block)), blocks[start : start + step])
        return np.concatenate(results, axis=-1)

    def whole(self, features: np.ndarray, limit: int, user: str) -> np.ndarray:
        """Work out features for a method that needs them all at once, and can take only so many."""
        if len(features) > limit:
            raise InputError(
                f"{user} takes at most {limit:,} features, but was given {len(features):,}. "
                "Put a screen such as CoxScreen() before it, or measure fewer features."
            )
        return self.columns(features)

    def complexity(self, features: np.ndarray) -> np.ndarray:
        """Count the markers in each feature's phenotype; 0 for other kinds of population."""
        populations, at = np.unique(features % len(self.populations), return_inverse=True)
        names = self.describe(populations)["population"].tolist()
        return np.array([len(terms_of(name)) for name in names], np.int8)[at]

    def describe(self, features: np.ndarray) -> pd.DataFrame:
        """Give each feature's population, statistic and tube, under a name made of the three."""
        shape = len(self.views), len(self.statistics), len(self.populations)
        views, statistics, populations = np.unravel_index(features, shape)
        endings = [
            ("" if statistic in (FREQUENCY, VALUE) else f": {statistic}") + (view and f" [{view}]")
            for view in self.views
            for statistic in self.statistics
        ]
        names = self.populations[populations]
        table = pd.DataFrame(
            {
                "population": names,
                "statistic": pd.Categorical.from_codes(statistics, pd.Index(self.statistics)),
                "tube": pd.Categorical.from_codes(views, pd.Index(self.views)),
            }
        )
        if any(endings):
            names = names + pd.Index(endings)[features // len(self.populations)]
        if VALUE in self.statistics:  # columns of a table, whose names may be made of the three already
            table = names.str.extract(_NAME).fillna({"statistic": VALUE, "tube": ""})
        table.index = names.rename("feature")
        return table if (table["tube"] != "").any() else table.drop(columns="tube")


def _as_slice(positions: np.ndarray) -> np.ndarray | slice:
    return slice(positions[0], positions[-1] + 1) if (np.diff(positions) == 1).all() else positions

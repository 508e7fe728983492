"""flowType: every phenotype that a threshold on each marker defines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from cytokit._core.errors import InputError, listing, missing, require_count
from cytokit.methods.blocks.degate import degate
from cytokit.methods.blocks.groups import group_quantiles
from cytokit.methods.outcome.cohort import Cohort, Tube
from cytokit.methods.outcome.features.base import Features
from cytokit.methods.outcome.features.thresholds import kmeans_cuts, positive_cuts
from cytokit.methods.outcome.phenotypes import Phenotypes, count_by_size, phenotypes

MAX_PHENOTYPES = 5_000_000
_POOL = 100_000
_RULES = ("valley", "kmeans", "flowdensity")


@dataclass(kw_only=True)
class FlowType(Features):
    """The share of a sample's cells in every combination of negative, positive and ignored markers.

    Parameters
    ----------
    thresholds
        A cut, or several, for each marker by name; a value equal to a cut is below it. Or a rule:
        ``"valley"`` (ours: the rules of ``ck.get.marker_calls``, which never cut a peak), ``"kmeans"``
        (flowType's default) or ``"flowdensity"`` (``"valley"`` in samples of under 20 cells, where it gives
        no cut).
    shared
        Apply the rule once, to pooled training cells. Otherwise each sample gets its own cuts, as in
        flowType, and a marker with one peak may be cut at very different places.
    levels
        The number of levels of each marker, for ``"kmeans"``.
    max_markers
        The most markers in a phenotype; by default, all.
    max_phenotypes
        Lower ``max_markers`` until there are no more phenotypes than this.
    on
        The markers to cut. By default those in ``thresholds``, else all; with ``medians``, the type markers.
    medians
        Also take the median of every marker in every phenotype.
    """

    name = "flowtype"
    citation = "Aghaeepour et al. 2012, Bioinformatics 28:1009; O'Neill et al. 2014, Bioinformatics 30:1329"
    splits_on_state = True

    thresholds: str | Mapping[str, float | Sequence[float]] = "valley"
    shared: bool = True
    levels: int = 2
    max_markers: int | None = None
    max_phenotypes: int | None = None

    def fit(self, cohort: Cohort) -> Self:
        if not isinstance(self.thresholds, str):
            self.thresholds = {name: np.ravel(cuts).tolist() for name, cuts in dict(self.thresholds).items()}
            self.on = list(self.thresholds) if self.on is None else self.on
        return super().fit(cohort)

    @property
    def learns(self) -> bool:
        return self.shared and isinstance(self.thresholds, str)

    @property
    def phenotypes(self) -> Phenotypes:
        """The phenotypes of the fit."""
        return phenotypes(tuple(self._defining_markers), self.levels_, self.max_markers_)

    @property
    def populations(self) -> pd.Index:
        return self.phenotypes.names

    @property
    def thresholds_(self) -> pd.DataFrame | None:
        """Each marker's cuts, unless every sample has its own."""
        return None if self.cuts_ is None else pd.DataFrame(self.cuts_, self._defining_markers)

    def measure(self, tube: Tube) -> np.ndarray:
        values, cuts = self._cut(tube)
        counts = self.phenotypes.count(values, tube.weights, cuts)
        rows = [counts / counts[0]]
        if self.medians:
            rows += list(self.phenotypes.medians(values, tube.weights, cuts, tube.values))
        return np.concatenate(rows, dtype=np.float32)

    def measure_some(self, wanted: np.ndarray, tube: Tube) -> np.ndarray:
        if not self.medians or len(wanted) > 1000:
            return super().measure_some(wanted, tube)
        (values, cuts), found = self._cut(tube), []
        for statistic, phenotype in zip(*np.divmod(wanted, len(self.populations)), strict=True):
            inside = self.phenotypes.members(values, cuts, phenotype)
            weights = tube.weights[inside]
            if statistic == 0:
                found.append(weights.sum() / tube.weights.sum())
            else:
                column = tube.values[inside, statistic - 1, None]
                found.append(group_quantiles(column, np.zeros(len(column), int), 1, 0.5, weights).item())
        return np.array(found, np.float32)

    def members(self, population: int, tube: Tube) -> np.ndarray:
        return self.phenotypes.members(*self._cut(tube), population)

    def _fit(self, cohort: Cohort) -> list[str]:
        self.cuts_: np.ndarray | None = None
        if not isinstance(self.thresholds, str):
            self.cuts_ = _given_cuts(self.thresholds, self._defining_markers)
        elif self.thresholds not in _RULES:
            raise missing("rule for thresholds called", self.thresholds, _RULES)
        elif self.levels not in (range(2, 10) if self.thresholds == "kmeans" else [2]):
            raise InputError(f"levels is {self.levels}, but must be 2, or up to 9 with thresholds='kmeans'.")
        self.levels_ = (self.levels,) * len(self.columns_)
        if self.cuts_ is not None:
            self.levels_ = tuple((np.isfinite(self.cuts_).sum(axis=1) + 1).tolist())
        self.max_markers_ = self._depth()
        if self.learns:
            pool = self._pool(cohort, _POOL)
            self.cuts_ = self._find_cuts(pool, np.ones(len(pool)))
        return []  # too many to store; see `populations`

    def _depth(self) -> int:
        sizes, depth = count_by_size(self.levels_), len(self.levels_)
        if self.max_markers is not None:
            require_count("max_markers", self.max_markers)
            depth = min(depth, self.max_markers)
        while depth > 1 and sizes[depth] > (self.max_phenotypes or np.inf):
            depth -= 1
        if sizes[depth] > MAX_PHENOTYPES:
            raise InputError(
                f"{len(self.levels_)} markers give {sizes[depth]:,} phenotypes, past the limit of "
                f"{MAX_PHENOTYPES:,}. Choose fewer with markers=, or use FlowType(max_markers=3)."
            )
        return depth

    def _cut(self, tube: Tube) -> tuple[np.ndarray, np.ndarray]:
        values = self._defining(tube)
        return values, self._find_cuts(values, tube.weights) if self.cuts_ is None else self.cuts_

    def _find_cuts(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        columns = np.ascontiguousarray(values.T)
        if self.thresholds == "kmeans":
            return np.array([kmeans_cuts(column, weights, self.levels) for column in columns], np.float32)
        cuts = np.full(len(columns), np.nan)
        if self.thresholds == "flowdensity":
            cuts = np.array([degate(column, weights).threshold for column in columns])
        if not np.isfinite(cuts).all():
            cuts = np.where(np.isfinite(cuts), cuts, positive_cuts(values, weights))
        return cuts.astype(np.float32)[:, None]


def _given_cuts(thresholds: Mapping, markers: list[str]) -> np.ndarray:
    if absent := [marker for marker in markers if marker not in thresholds]:
        raise InputError(f"thresholds has no cut for {listing(absent)}. Give one, or leave them out of on=.")
    cuts = np.full((len(markers), max(len(thresholds[marker]) for marker in markers)), np.inf, np.float32)
    for row, marker in zip(cuts, markers, strict=True):
        own = np.sort(pd.to_numeric(thresholds[marker], errors="coerce"))
        if not (1 <= len(own) <= 8 and np.isfinite(own).all()):
            raise InputError(f"The thresholds of {marker!r} must be one to eight finite numbers.")
        row[: len(own)] = own
    return cuts

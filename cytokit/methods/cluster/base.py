"""What clusterers share: cells fall into *fine* clusters, and a look-up table merges those into clusters."""

from copy import copy
from dataclasses import dataclass, fields
from math import inf
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from cytokit._core.errors import InputError, require_count
from cytokit._core.files import PathLike
from cytokit._core.method import Method
from cytokit.methods.blocks.groups import group_sizes
from cytokit.methods.blocks.jit import frozen
from cytokit.methods.blocks.nearest import nearest_centre
from cytokit.methods.blocks.neighbours import neighbour_vote
from cytokit.methods.blocks.sampling import subsample


@dataclass(kw_only=True)
class Clusterer(Method):
    """A clustering that honours weights and labels new cells. Clusters are numbered by size; noise is -1.

    A method writes `_fit`. It writes `_assign` too, unless a cell belongs to the nearest of ``centres_``,
    and `_merge` if it joins fine clusters. One that weighs several numbers of clusters leaves a table with
    an ``n_clusters`` column in ``evidence_``. Options of type ``int`` are checked to be at least 1.
    """

    #: How it copes with many cells, and how it was checked: phrases for the table of methods.
    scaling: ClassVar[str] = ""
    verified: ClassVar[str] = ""
    #: The most clusters that can be asked of it.
    most_clusters: ClassVar[float] = inf

    random_state: int | None = None

    def _fit(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Learn from the cells, and return the fine cluster of each."""
        raise NotImplementedError

    def _assign(self, values: np.ndarray) -> np.ndarray:
        """Give the fine cluster of new cells."""
        return nearest_centre(values, self.centres_)[0]  # type: ignore[attr-defined]

    def _merge(self, n_clusters: int | None) -> np.ndarray:
        """Give the cluster of each fine cluster. ``None`` leaves their number to the method."""
        return np.arange(len(self.fine_sizes_))

    def _count_fine(self) -> int:
        """Count the fine clusters that a new cell can take, if some may have got no cell of the fit."""
        return len(getattr(self, "centres_", ()))

    def fit(self, values: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster cells x markers, and set ``labels_`` and ``fine_labels_``."""
        values = measurable(values)
        weights = np.ones(len(values)) if sample_weight is None else np.asarray(sample_weight, np.float64)
        if weights.shape != (len(values),) or not (np.isfinite(weights) & (weights > 0)).all():
            raise InputError(f"sample_weight needs a number above 0 for each of the {len(values):,} cells.")
        self._check_counts()
        n_clusters = getattr(self, "n_clusters", None)
        if n_clusters is not None:
            require_count("n_clusters", n_clusters, len(values), "the number of cells")
        self.n_features_in_ = values.shape[1]
        self.fine_labels_ = self._fit(values, weights, np.random.default_rng(self.random_state))
        n_fine = max(self.fine_labels_.max() + 1, self._count_fine())
        self.fine_sizes_ = group_sizes(self.fine_labels_, n_fine, weights)
        self._set_merging(n_clusters)
        return self

    def fit_predict(self, values: ArrayLike, y: None = None, sample_weight: Any = None) -> np.ndarray:
        """Cluster cells x markers, and return their labels."""
        return self.fit(values, sample_weight=sample_weight).labels_

    def predict(self, values: ArrayLike) -> np.ndarray:
        """Label new cells, which have the same markers in the same order."""
        return self.merged(self.predict_fine(values))

    def predict_fine(self, values: ArrayLike) -> np.ndarray:
        """Give the fine cluster of new cells."""
        if not hasattr(self, "merging_"):
            raise InputError(f"This {type(self).__name__} has not been fitted. Cluster some cells first.")
        values = measurable(values)
        if values.shape[1] != self.n_features_in_:
            raise InputError(f"The cells have {values.shape[1]} markers, but the fit {self.n_features_in_}.")
        return self._assign(values)

    def merged(self, fine: np.ndarray) -> np.ndarray:
        """Look up the cluster of each fine label."""
        return np.append(self.merging_, -1).astype(np.int32)[fine]

    def recut(self, n_clusters: int) -> Self:
        """Merge the same fine clusters into another number of clusters, without looking at the cells."""
        if not self.has_fine_clusters or "n_clusters" not in self.get_params():
            raise InputError(f"{self.name} cannot change its number of clusters afterwards. Cluster again.")
        require_count("n_clusters", n_clusters, len(self.fine_sizes_), "the number of fine clusters")
        self._set_merging(n_clusters)
        return self.set_params(n_clusters=n_clusters)

    @property
    def labels_(self) -> np.ndarray:
        """The cluster of each cell of the fit."""
        return self.merged(self.fine_labels_)

    @property
    def has_fine_clusters(self) -> bool:
        """Whether the method has two levels."""
        return type(self)._merge is not Clusterer._merge

    def without_cells(self) -> Self:
        """Copy the fit without its label for every cell, which would make it large."""
        small = copy(self)
        vars(small).pop("fine_labels_", None)
        return small

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the options and the fit to a file that ``ck.io.read_model`` opens.

        Only ``overwrite`` replaces a file that cytokit did not write, or that was changed since.
        """
        Method.save(self.without_cells(), path, overwrite=overwrite)

    def _check_counts(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            is_count = option.type is int or (option.type == int | None and value is not None)
            if is_count and option.name != "random_state":
                require_count(option.name, value)

    def _set_merging(self, n_clusters: int | None) -> None:
        merging = self._merge(n_clusters)
        sizes = group_sizes(merging, merging.max(initial=-1) + 1, self.fine_sizes_)
        self.merging_ = np.append(np.argsort(np.argsort(-sizes, kind="stable")), -1)[merging]


@dataclass(kw_only=True)
class SampledClusterer(Clusterer):
    """A method too slow for every cell: it clusters ``max_cells`` of them, and those vote on the rest.

    A method writes `_cluster`.
    """

    max_cells: int = 20_000

    def _cluster(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the fine cluster of each cell of the sample."""
        raise NotImplementedError

    def _fit(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        rows, weights = subsample(weights, self.max_cells, rng)
        self.reference_ = frozen(values[rows])
        self.reference_labels_ = self._cluster(self.reference_, weights, rng)
        labels = self._assign(values) if len(rows) < len(values) else np.empty(len(values), np.int32)
        labels[rows] = self.reference_labels_
        return labels

    def _assign(self, values: np.ndarray) -> np.ndarray:
        return neighbour_vote(self.reference_, self.reference_labels_, values)


def measurable(values: ArrayLike) -> np.ndarray:
    """Give cells x markers as kernels take them, and refuse values between which there is no distance."""
    values = frozen(values)
    if values.ndim != 2 or values.size == 0:
        raise InputError(f"Clustering needs a table of cells x markers, not one of shape {values.shape}.")
    # Beyond this, squared distances overflow float32.
    if not -1e15 < values.min() <= values.max() < 1e15:
        raise InputError("Some values are NaN, infinite or beyond 1e15. Leave out those cells or markers.")
    return values

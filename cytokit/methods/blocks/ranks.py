"""Each group's values in order, for methods that read many ranks from many small groups."""

import numpy as np
from numpy.typing import ArrayLike


class SortedGroups:
    """The columns of cells x markers, sorted within each group. Cells with a negative group are left out."""

    def __init__(self, values: np.ndarray, groups: np.ndarray, n_groups: int) -> None:
        counts = np.bincount(groups.astype(np.intp) + 1, minlength=n_groups + 1)
        self.sizes, self._starts = counts[1:], counts.cumsum()[:-1]
        self._columns = values.take(np.argsort(groups, kind="stable"), axis=0).T.copy()
        for group in np.flatnonzero(self.sizes).tolist():
            self[group].sort()

    def __getitem__(self, group: int) -> np.ndarray:
        """Give one group as markers x cells, ascending."""
        return self._columns[:, self._starts[group] :][:, : self.sizes[group]]

    def at(self, ranks: np.ndarray) -> np.ndarray:
        """Read groups x ranks, counted from 0, as groups x ranks x markers. An empty group has zeros."""
        places = self._starts[:, None] + np.clip(ranks, 0, self.sizes[:, None] - 1).astype(np.intp)
        return self._columns.take(places, axis=1).transpose(1, 2, 0) * (self.sizes > 0)[:, None, None]

    def quantiles(self, levels: ArrayLike) -> np.ndarray:
        """Give the values nearest to some quantiles, as groups x levels x markers."""
        return self.at(np.round((self.sizes[:, None] - 1) * np.asarray(levels)))

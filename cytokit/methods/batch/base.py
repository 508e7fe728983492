"""What the batch corrections share."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
import pandas as pd

from cytokit._core.errors import InputError, listing, missing
from cytokit._core.method import Method
from cytokit._core.parallel import library_threads, map_threads
from cytokit.methods.blocks.sampling import spaced_cells

#: Small enough that a chunk and its temporaries stay in the processor's cache.
_CHUNK = 4096
#: The cells that a thread takes at a time.
_PIECE = 16 * _CHUNK


@dataclass(frozen=True)
class Layout:
    """What is known of the cells and markers, besides their values.

    ``labels`` may hold its ``condition``, its ``cluster``, and as ``control`` the specimen that it is from,
    where that was run in several batches.
    """

    batches: pd.Categorical
    #: The rows of each batch.
    members: dict[str, np.ndarray]
    weights: np.ndarray
    markers: pd.Index
    labels: dict[str, pd.Categorical] = field(default_factory=dict)
    #: Which markers tell cell types apart.
    lineage: np.ndarray | slice = field(default_factory=lambda: slice(None))


@dataclass(kw_only=True)
class Correction(Method):
    """A batch correction that is fitted once, and then corrects any cells of the same batches.

    A method writes `_fit`, and `_correct` or `_correct_rows`. Labels come as numbers, where -1 is none.
    """

    #: The labels that the method can use.
    accepts: ClassVar[tuple[str, ...]] = ()
    #: Those that it needs again for new cells, if it was fitted with them.
    recalls: ClassVar[tuple[str, ...]] = ()
    #: Whether it keeps the effect of a condition that was not asked for. No published method does.
    protects_unasked: ClassVar[bool] = False

    if TYPE_CHECKING:
        scales_: list[tuple | None]

    @property
    def is_fitted(self) -> bool:
        """Whether the correction has been learnt."""
        return hasattr(self, "batches_")

    def _fit(self, values: np.ndarray, members: list[np.ndarray], layout: Layout) -> None:
        """Learn from cells x markers, given the rows of each batch."""
        raise NotImplementedError

    def _correct(self, values: np.ndarray, batch: int, labels: dict[str, np.ndarray]) -> np.ndarray:
        """Correct some cells of one batch."""
        raise NotImplementedError

    def _correct_rows(
        self, values: np.ndarray, batch: int, rows: np.ndarray, labels: dict[str, np.ndarray], out: np.ndarray
    ) -> None:
        for part in chunks(rows):
            own = {kind: numbers[part] for kind, numbers in labels.items()}
            out[part] = self._correct(values.take(part, axis=0), batch, own)

    def fit(self, values: np.ndarray, layout: Layout) -> Self:
        """Learn the correction from cells x markers."""
        members = layout.members
        self.batches_, self.markers_ = pd.Index(list(members), dtype=object), layout.markers
        self.levels_ = {kind: labels.categories for kind, labels in layout.labels.items()}
        with library_threads(1):  # the products are small, and already spread over threads
            self._fit(values, list(members.values()), layout)
        return self

    def transform(self, values: np.ndarray, layout: Layout) -> np.ndarray:
        """Correct cells x markers."""
        members = layout.members
        if unknown := [name for name in members if name not in self.batches_]:
            raise InputError(
                f"The correction was fitted on batches {listing(self.batches_)}, not on {listing(unknown)}. "
                "Fit it again with cells of every batch."
            )
        codes = {kind: self._codes(layout, kind) for kind in self.recalls if kind in self.levels_}
        corrected = np.empty(values.shape, np.float32)
        numbered = {self.batches_.get_loc(name): rows for name, rows in members.items()}
        pieces = [(batch, part) for batch, rows in numbered.items() for part in chunks(rows, _PIECE)]
        with library_threads(1):
            map_threads(lambda piece: self._correct_rows(values, *piece, codes, corrected), pieces)
        return corrected

    def fit_transform(self, values: np.ndarray, layout: Layout) -> np.ndarray:
        """Correct cells x markers by their own fit."""
        return self.fit(values, layout).transform(values, layout)

    def _codes(self, layout: Layout, kind: str) -> np.ndarray:
        if kind not in layout.labels:
            raise InputError(
                f"This correction was fitted with {kind}_key=, so pass that for these cells too."
            )
        return layout.labels[kind].set_categories(self.levels_[kind]).codes.astype(np.intp)

    def _batch_number(self, name: str | None) -> int | None:
        if name is not None and str(name) not in self.batches_:
            raise missing("batch", name, self.batches_)
        return None if name is None else self.batches_.get_loc(str(name))


def chunks(rows: np.ndarray, size: int = _CHUNK) -> Iterator[np.ndarray]:
    """Cut rows into pieces."""
    return (rows[at : at + size] for at in range(0, len(rows), size))


def thin(rows: np.ndarray, weights: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
    """Pick evenly up to ``limit`` of the cells that rows stand for. A heavy row is picked several times."""
    if len(rows) > 20 * limit:  # one at random from each stretch, which spares shuffling them all
        return rows[spaced_cells(weights[rows], limit, rng)]
    shuffled = rng.permutation(rows)
    running = weights[shuffled].cumsum()
    size = min(limit, max(len(rows), round(running[-1])))
    return np.sort(shuffled[np.searchsorted(running, (np.arange(size) + 0.5) * running[-1] / size)])


def mean_and_sd(values: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give what z-scores each marker over some rows. A constant marker is given a spread of 1."""
    origin, total = values[rows[0]].astype(np.float64), weights[rows].sum()
    sums, squares = np.zeros((2, values.shape[1]))
    for part in chunks(rows):
        away = values.take(part, axis=0) - origin
        sums += weights[part] @ away
        squares += weights[part] @ np.square(away, out=away)
    sd = np.sqrt(np.maximum(squares - sums**2 / total, 0) / max(total - 1, 1))
    return origin + sums / total, np.where(sd > 0, sd, 1)


def control_batches(layout: Layout, method: str) -> pd.DataFrame:
    """Tabulate which specimens (rows) were run in which batches (columns)."""
    if "control" not in layout.labels:
        raise InputError(
            f"{method} needs a specimen that was run in several batches. Pass control_key=, a column that "
            "names the specimen of those samples and is empty for the rest; or use the default method."
        )
    pairs = pd.DataFrame({"control": layout.labels["control"], "batch": layout.batches})
    return pairs.groupby(["control", "batch"], observed=False).size().unstack()[list(layout.members)] > 0

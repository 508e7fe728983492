"""One sample's populations, kept so that a changed gate costs only its own cells and its descendants'."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cytokit._core import adapter
from cytokit._core.parallel import map_chunks, map_threads
from cytokit.get._planes import Planes
from cytokit.methods.blocks.density import quantiles
from cytokit.methods.gates import Axis, Ellipse, Gate, Polygon
from cytokit.methods.gates.logic import references
from cytokit.methods.gates.shapes import Path

#: So many cells fit a core's cache while a gate is tested.
_CHUNK = 65_536
_KEPT_RESULTS, _UNTESTED = 8, 2


@dataclass(eq=False)
class Members:
    """A population's rows in its sample, what decided them, and what has been worked out from them."""

    rows: np.ndarray
    size: float
    cause: tuple = ()
    _known: dict[Hashable, Any] = field(default_factory=dict)

    def once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """Remember a result for as long as these are the population's cells."""
        result = self._known.pop(key) if key in self._known else make()
        self._known = {**dict(list(self._known.items())[-_KEPT_RESULTS:]), key: result}
        return result


class Tally:
    """The cells of one sample."""

    def __init__(self, planes: Planes, sample: str) -> None:
        self.sample, self._reader = sample, planes.reader
        self._blocks = [rows for name, rows in planes.blocks if name == sample]
        self.weights = planes.weights
        if planes.weights is not None:
            self.weights = np.concatenate([planes.weights[rows] for rows in self._blocks])
        self._columns: dict[Hashable, np.ndarray] = {}
        self._verdicts: dict[Gate, np.ndarray] = {}
        everything = np.arange(sum(map(adapter.count_rows, self._blocks)))
        self.members: dict[Path, Members] = {(): self._population(everything)}

    @property
    def nbytes(self) -> int:
        held = [
            *self._columns.values(),
            *self._verdicts.values(),
            *(members.rows for members in self.members.values()),
        ]
        return sum(array.nbytes for array in held)

    def update(self, gates: Mapping[Path, Gate]) -> None:
        """Apply gates, which come in dependency order."""
        before = self.members
        members: dict[Path, Members] = {(): before[()]}
        for path, gate in gates.items():
            parent = members[path[:-1]]
            cause = (gate, parent, *(members[other] for other in references(gate)))
            if path in before and before[path].cause == cause:
                members[path] = before[path]
            else:
                members[path] = self._population(self._inside(gate, parent.rows, members), cause)
        self.members = members
        self._verdicts = {gate: self._verdicts[gate] for gate in gates.values() if gate in self._verdicts}

    def values(self, axis: Axis) -> np.ndarray:
        """Read every cell on an axis, in instrument units."""
        key = axis.source, bool(axis.layer and axis.scale)
        if key not in self._columns:
            parts = map_threads(
                lambda rows: self._reader.block(self.sample, rows)(axis, np.arange(adapter.count_rows(rows))),
                self._blocks,
            )
            self._columns[key] = np.concatenate(parts)
        return self._columns[key]

    def places(self, axis: Axis) -> np.ndarray:
        """Put every cell on an axis's scale, which is the slow part of testing a polygon."""
        if axis not in self._columns:
            parts = np.array_split(self.values(axis), len(self._blocks))
            self._columns[axis] = np.concatenate(map_threads(axis.place, parts))
        return self._columns[axis]

    def median(self, path: Path, axis: Axis) -> float | None:
        """Give a population's median in instrument units."""

        def find() -> float | None:
            values = column.take(rows)
            weights = None if self.weights is None else self.weights[rows]
            if not np.isfinite(values.sum()):
                known = np.isfinite(values)
                values, weights = values[known], None if weights is None else weights[known]
            if not len(values):
                return None
            if weights is not None:
                return float(quantiles(values, np.array([0.5]), weights)[0])
            values.partition(half := len(values) // 2)
            return float(values[half] if len(values) % 2 else (values[half] + values[:half].max()) / 2)

        column, rows = self.values(axis), self.members[path].rows
        return self.members[path].once(("median", axis.source), find)

    def in_study(self, path: Path, n_obs: int) -> np.ndarray:
        """Mark a population's cells among all those of the study."""
        own, mask = np.zeros(len(self.members[()].rows), bool), np.zeros(n_obs, bool)
        own[self.members[path].rows if path in self.members else []] = True
        ends = np.cumsum(list(map(adapter.count_rows, self._blocks)))
        for rows, part in zip(self._blocks, np.split(own, ends[:-1]), strict=True):
            mask[rows] = part
        return mask

    def _population(self, rows: np.ndarray, cause: tuple = ()) -> Members:
        return Members(rows, float(len(rows) if self.weights is None else self.weights[rows].sum()), cause)

    def _inside(self, gate: Gate, rows: np.ndarray, members: Mapping[Path, Members]) -> np.ndarray:
        """Give the rows that a gate takes. When only its parent moves, it is asked about few new cells."""
        if references(gate):
            return rows.compress(self._test(gate, rows, members))
        if (verdicts := self._verdicts.get(gate)) is None:
            verdicts = self._verdicts[gate] = np.full(len(members[()].rows), _UNTESTED, np.uint8)
            verdicts[rows] = inside = self._test(gate, rows, members)
            return rows.compress(inside)
        known = verdicts.take(rows)
        new = np.flatnonzero(known == _UNTESTED)
        verdicts[rows[new]] = known[new] = self._test(gate, rows[new], members)
        return rows.compress(known.view(bool))

    def _test(self, gate: Gate, rows: np.ndarray, members: Mapping[Path, Members]) -> np.ndarray:
        read: Callable[[Axis], np.ndarray] = self.values
        if type(gate) is Ellipse or (type(gate) is Polygon and not gate.resolution):
            # The same gate on straight axes, which are given the places that the cells already have.
            places = {Axis(str(at)): self.places(axis) for at, axis in enumerate(gate.axes)}
            read, (x, y, *_) = places.__getitem__, places
            if isinstance(gate, Polygon):
                gate = replace(gate, x=x, y=y, vertices=gate.places)
            else:
                gate = replace(gate, axes=list(places))
        masks = {other: np.zeros(len(members[()].rows), bool) for other in references(gate)}
        for other, mask in masks.items():
            mask[members[other].rows] = True
        none = gate.contains(_Cells(read, masks, rows[:0]))  # reads the columns, before threads ask for them
        parts = map_chunks(lambda part: gate.contains(_Cells(read, masks, rows[part])), len(rows), _CHUNK)
        return np.concatenate([none, *parts])


@dataclass
class _Cells:
    """Some rows of a sample, as a gate asks about them."""

    read: Callable[[Axis], np.ndarray]
    masks: Mapping[Path, np.ndarray]
    rows: np.ndarray

    def values(self, axis: Axis) -> np.ndarray:
        return self.read(axis).take(self.rows)

    def members(self, path: Path) -> np.ndarray:
        return self.masks[path].take(self.rows)

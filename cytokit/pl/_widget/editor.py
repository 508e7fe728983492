"""What the widget shows and what its commands do, apart from any browser."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.errors import InputError, missing
from cytokit._core.parallel import map_threads
from cytokit._core.row_blocks import Rows
from cytokit._study.axes import AxisReader
from cytokit.get._planes import Planes
from cytokit.methods.gates import Axis, Gate, GateTree, Not
from cytokit.methods.gates.logic import Name
from cytokit.methods.gates.membership import memberships
from cytokit.methods.gates.shapes import Path, Shape
from cytokit.pl._widget.handles import (
    describe_axis,
    describe_shape,
    new_quadrant,
    new_shape,
    same_crossing,
    with_handles,
)
from cytokit.tl._gate_samples import for_study, plan

_UNDO_STEPS = 100


class Editor:
    """A tree that is being drawn, and the sample, parent and channels on show."""

    def __init__(
        self,
        adata: AnnData,
        gates: GateTree,
        x: str | None,
        y: str | None,
        parent: Name | None,
        sample: str | None,
    ) -> None:
        reader = AxisReader(adata)
        self._planes = Planes(reader, for_study(gates, reader)[0].with_axes(reader.pin))
        self._samples = list(dict(self._planes.blocks))
        if adata.n_vars < 2 or not self._samples:
            raise InputError("Drawing gates needs some cells and at least two channels.")
        self.sample = self._samples[0] if sample is None else str(sample)
        if self.sample not in self._samples:
            raise missing("sample", sample, self._samples)
        self.parent = () if parent is None else self.tree.find(parent)
        self.selected: Path | None = None
        self.columns = _first_columns(adata)
        self._turn_to_children()
        self.columns = [
            reader.column(name, by_marker=True) if name else at
            for name, at in zip((x, y), self.columns, strict=True)
        ]
        self.message = ""
        self._history: list[GateTree] = []
        self._revision = 0
        self._refresh()

    @property
    def tree(self) -> GateTree:
        return self._planes.tree

    def snapshot(self) -> GateTree:
        """Copy the tree. Gates themselves never change."""
        return GateTree(
            dict(self.tree.gates), {name: dict(own) for name, own in self.tree.adjustments.items() if own}
        )

    def run(self, command: dict[str, Any]) -> None:
        """Carry out a command. One that fails changes nothing but the message."""
        arguments, before, state = dict(command), self.snapshot(), dict(vars(self))
        action = arguments.pop("action")
        self.message = ""
        try:
            getattr(self, f"_on_{action}")(**arguments)
            self._refresh()
        except InputError as error:
            vars(self).update(state, message=str(error))
            self._planes.tree = before
        if action != "undo" and self.snapshot() != before:
            self._history = [*self._history[-_UNDO_STEPS:], before]
        self._revision += 1

    def view(self) -> dict[str, Any]:
        """Describe all that the page shows but the cells."""
        drawn, populations = self._shapes_shown(), []
        for path, label in self.tree.labels.items():
            count, total = self._counts.get(path), self._counts.get(path[:-1])
            populations.append(
                {
                    "path": path,
                    "label": label,
                    "count": count,
                    "percent": 100 * count / total if count is not None and total else None,
                    "adjusted": self._is_adjusted(path, self.sample),
                }
            )
            if path in drawn:
                populations[-1] |= describe_shape(drawn[path], drawn.values(), self.plane, self.sample)
        return {
            "revision": self._revision,
            "samples": self._samples,
            "sample": self.sample,
            "channels": [self._planes.title(column) for column in range(self._planes.adata.n_vars)],
            "columns": self.columns,
            "axes": [
                describe_axis(axis, title)
                for axis, title in zip(self.plane.shown, self.plane.titles, strict=True)
            ],
            "parent": self.parent,
            "total": self._counts[()],
            "selected": self.selected,
            "populations": populations,
            "can_undo": bool(self._history),
            "message": self.message,
        }

    def _on_sample(self, sample: str) -> None:
        self.sample = sample

    def _on_channels(self, columns: list[int]) -> None:
        self.columns = columns

    def _on_parent(self, path: list[str]) -> None:
        self.parent, self.selected = tuple(path), None
        self._turn_to_children()

    def _on_select(self, path: list[str]) -> None:
        self.selected, self.parent = tuple(path), tuple(path[:-1])
        self._turn_to(self.selected)

    def _on_draw(self, kind: str, points: list[list[float]], name: str = "") -> None:
        if kind != "range" and self.columns[0] == self.columns[1]:
            raise InputError("Choose two different channels, or draw a range.")
        name, grips = name.strip(), np.array(points, float)
        if kind == "quadrant":
            x, y = self._planes.adata.var_names[self.columns]
            new = {
                f"{name} {x}{signs[0]} {y}{signs[1]}".strip(): new_quadrant(self.plane.shown, grips, signs)
                for signs in ("-+", "++", "+-", "--")
            }
        else:
            free = (
                label for n in range(len(self.tree) + 1) if (label := f"Gate {n + 1}") not in list(self.tree)
            )
            new = {name or next(free): new_shape(kind, self.plane.shown, grips)}
        for label, shape in new.items():
            if (path := (*self.parent, label)) in self.tree.gates:
                raise InputError(f"There is a population {label!r} here already. Choose another name.")
            self._share(path, shape, self._samples)
            self.selected = path

    def _on_move(self, path: list[str], points: list[list[float]], only_here: bool = False) -> None:
        self.selected, own, drawn = tuple(path), self.tree.gates_of(self.sample), self._shapes_shown()
        if self.selected not in drawn:
            raise InputError("That gate is no longer on the plot.")
        for sibling, shape in drawn.items():
            if sibling == self.selected or same_crossing(shape, drawn[self.selected]):
                directions = self.plane.directions(shape, self.sample) or []
                shown = [self.plane.shown[at] for at in directions]
                gate: Gate = with_handles(shape, shown, np.array(points, float)[:, directions])
                gate = Not(gate) if isinstance(own[sibling], Not) else gate
                if only_here or self._is_adjusted(sibling, self.sample):
                    self.tree.adjust(sibling, self.sample, gate)
                else:
                    following = [name for name in self._samples if not self._is_adjusted(sibling, name)]
                    self._share(sibling, gate, following)

    def _on_reset(self, path: list[str]) -> None:
        self._share(tuple(path), self.tree[tuple(path)], [self.sample])

    def _on_rename(self, path: list[str], name: str) -> None:
        self.selected = self.tree.rename(tuple(path), name.strip())

    def _on_remove(self, path: list[str]) -> None:
        self.tree.remove(tuple(path))

    def _on_undo(self) -> None:
        if self._history:
            *self._history, self._planes.tree = self._history

    def _refresh(self) -> None:
        while self.parent and self.parent not in self.tree.gates:
            self.parent = self.parent[:-1]
        if self.selected not in self.tree.gates:
            self.selected = None
        planes, gates = self._planes, plan(self.tree, self._planes.reader, self.sample)
        cells = np.zeros(planes.adata.n_obs, bool)

        def count(rows: Rows) -> dict[Path, Any]:
            masks = memberships(gates, planes.reader.block(self.sample, rows), adapter.count_rows(rows))
            cells[rows] = masks.get(self.parent, False)
            weights = None if planes.weights is None else planes.weights[rows]
            return {
                path: np.count_nonzero(mask) if weights is None else weights @ mask
                for path, mask in masks.items()
            }

        parts = map_threads(count, [rows for sample, rows in planes.blocks if sample == self.sample])
        self._counts = {path: float(sum(part[path] for part in parts)) for path in parts[0]}
        self._drawn = sorted(planes.children(self.parent), key=lambda path: path != self.selected)
        self.plane = planes.plane(self.columns, cells, self._drawn, sample=self.sample)

    def _share(self, path: Path, gate: Gate, samples: list[str]) -> None:
        """Make a gate the one for all, and give it to these samples on their own matrices."""
        first = [path] if path in self.tree.gates else self._drawn

        def own_axis(sample: str, axis: Axis) -> Axis:
            theirs = self._planes.axis(self._planes.subject(axis), sample, first)
            return replace(axis, compensation=theirs.compensation, gain=theirs.gain)

        common, *versions = (gate.with_axes(partial(own_axis, sample)) for sample in ["", *samples])
        self.tree.add(path[-1], common, path[:-1] or None)
        for sample, version in zip(samples, versions, strict=True):
            self.tree.adjustments.get(sample, {}).pop(path, None)
            if version != common:
                self.tree.adjust(path, sample, version)

    def _is_adjusted(self, path: Path, sample: str) -> bool:
        """Tell whether a sample's gate has a shape of its own, and not just its own matrix or scale."""
        common = self.tree.gates[path]
        own = self.tree.adjustments.get(sample, {}).get(path, common)
        return own is not common and (own is None or own.with_axes(_bare) != common.with_axes(_bare))

    def _shapes_shown(self) -> dict[Path, Shape]:
        own = self.tree.gates_of(self.sample)
        shapes = {path: _shape(own.get(path)) for path in self._planes.children(self.parent)}
        return {
            path: shape
            for path, shape in shapes.items()
            if shape and self.plane.directions(shape, self.sample)
        }

    def _turn_to_children(self) -> None:
        for path in self._planes.children(self.parent)[:1]:
            self._turn_to(path)

    def _turn_to(self, path: Path) -> None:
        """Show the channels of a population's gate, unless they are on show."""
        if shape := _shape(self.tree.gates[path]):
            subjects = list(map(self._planes.subject, shape.axes))
            columns = [subject for subject in subjects if isinstance(subject, int)]
            if not set(columns) <= set(self.columns):
                self.columns = [*columns, *(at for at in self.columns if at not in columns)][:2]


def _shape(gate: Gate | None) -> Shape | None:
    """Give the region of a gate that is one, or the outside of one."""
    inner = gate.operands[0] if isinstance(gate, Not) and len(gate.operands) == 1 else gate
    return inner if isinstance(inner, Shape) else None


def _bare(axis: Axis) -> Axis:
    return Axis(axis.channel)


def _first_columns(adata: AnnData) -> list[int]:
    """Start on forward and side scatter, else on the first two markers."""
    roles, names = adapter.channel_roles(adata), adata.var_names.str.upper()
    scatter = [
        np.flatnonzero((roles == "scatter") & names.str.startswith(start))[:1] for start in ("FS", "SS")
    ]
    ranked = [*np.concatenate(scatter), *np.flatnonzero(np.isin(roles, schema.MARKER_ROLES)), 0, 1]
    return list(dict.fromkeys(map(int, ranked)))[:2]

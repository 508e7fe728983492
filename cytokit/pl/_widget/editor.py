"""What the widget's commands do, apart from any browser."""

from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.errors import InputError, missing
from cytokit._study.axes import AxisReader
from cytokit.methods.gates import Gate, GateTree
from cytokit.methods.gates.logic import Name
from cytokit.methods.gates.shapes import Path
from cytokit.pl._widget.document import Document
from cytokit.pl._widget.handles import (
    new_quadrant,
    new_shape,
    regions,
    with_crossing,
    with_handles,
    with_region,
)
from cytokit.pl._widget.scene import WHOLE, Look, Scene

_UNDO_STEPS = 200
#: A zoom shows at least this share of an axis.
_CLOSEST = 0.01


class Editor:
    """A tree that is being drawn, and what is on show. Undo leads from ``resumed`` work back to ``gates``."""

    def __init__(
        self,
        adata: AnnData,
        gates: GateTree,
        x: str | None = None,
        y: str | None = None,
        parent: Name | None = None,
        sample: str | None = None,
        resumed: GateTree | None = None,
    ) -> None:
        if adata.n_vars < 2 or not adata.n_obs:
            raise InputError("Drawing gates needs some cells and at least two channels.")
        self.document = document = Document(AxisReader(adata), gates)
        self._past: list[GateTree] = []
        self._future: list[GateTree] = []
        if resumed is not None:
            self._past.append(document.export())
            document.open(resumed)
        sample = document.samples[0] if sample is None else str(sample)
        if sample not in document.samples:
            raise missing("sample", sample, document.samples)
        self.scene = Scene(document)
        self.look = Look(sample, _first_columns(adata))
        self._on_parent(() if parent is None else document.tree.find(parent))
        if x or y:
            chosen = zip((x, y), self.look.columns, strict=True)
            self._on_channels(
                [document.reader.column(name, by_marker=True) if name else at for name, at in chosen]
            )
            self._on_style("density" if y else self.look.style)
        self.message = ""
        self._clipboard: tuple[GateTree, list[Path]] | None = None
        self._revision = 0
        self._refresh()

    def snapshot(self) -> GateTree:
        """Copy the tree, with all that it knew of samples and files that the study lacks."""
        return self.document.export()

    def run(self, command: dict[str, Any]) -> bool:
        """Carry out a command, and tell whether gates changed. One that fails changes only the message."""
        arguments, state, before = dict(command), dict(vars(self)), self.snapshot()
        held = self.document.copy()
        action = arguments.pop("action")
        self.message = ""
        try:
            if "path" in arguments:  # the page may be a command behind
                path = arguments["path"] = tuple(arguments["path"])
                if path and path not in before.gates:
                    raise InputError(f"There is no population {path[-1]!r} any more.")
            getattr(self, f"_on_{action}")(**arguments)
            self._refresh()
        except BaseException as error:  # an interrupt, too, leaves nothing half done
            vars(self).update(state, message=str(error))
            self.document.tree = held
            self._refresh()
            if not isinstance(error, InputError):
                raise
        self._revision += 1
        if (changed := self.snapshot() != before) and action not in ("undo", "redo"):
            self._past, self._future = [*self._past[-_UNDO_STEPS:], before], []
        return changed

    def view(self) -> dict[str, Any]:
        """Describe all that the page shows but the cells."""
        return self.scene.view | {
            "revision": self._revision,
            "can_undo": bool(self._past),
            "can_redo": bool(self._future),
            "can_paste": bool(self._clipboard),
            "message": self.message,
        }

    def _see(self, **changes: Any) -> None:
        self.look = replace(self.look, **changes)

    def _on_sample(self, sample: str) -> None:
        self._see(sample=sample)

    def _on_control(self, sample: str | None) -> None:
        self._see(control=sample)

    def _on_grid(self, shown: bool) -> None:
        self._see(grid=shown)

    def _on_style(self, style: str) -> None:
        self._see(style=style, window=(self.look.window[0], WHOLE[1]))

    def _on_size(self, pixels: float) -> None:
        self._see(pixels=int(np.clip(pixels, 200, 1200)))

    def _on_channels(self, columns: list[int]) -> None:
        kept = dict(zip(self.look.columns, self.look.window, strict=True))
        self._see(columns=tuple(columns), window=tuple(kept.get(column, WHOLE[0]) for column in columns))

    def _on_scale(self, axis: int, kind: str, width: float | None = None) -> None:
        column = self.look.columns[axis]
        scales = {other: scale for other, scale in self.look.scales.items() if other != column}
        if kind != "auto":
            scales[column] = kind, float(width or 100)
        self._see(scales=scales, window=WHOLE)

    def _on_zoom(self, window: list[list[float]]) -> None:
        lengths = np.ptp(window, axis=1).clip(_CLOSEST, 1)
        starts = np.clip(np.min(window, axis=1), 0, 1 - lengths)
        ends = np.column_stack([starts, starts + lengths]).round(6).tolist()
        self._see(window=tuple(map(tuple, ends)))

    def _on_parent(self, path: Path) -> None:
        self._see(parent=path, selected=None, window=WHOLE)
        for child in self.document.children(path)[:1]:
            self._turn_to(child)

    def _on_select(self, path: Path) -> None:
        window = self.look.window if path[:-1] == self.look.parent else WHOLE
        self._see(selected=path, parent=path[:-1], window=window)
        self._turn_to(path)

    def _on_draw(self, kind: str, points: list[list[float]], name: str = "") -> None:
        look, shown = self.look, self.scene.plane.shown
        if kind != "range" and (len(shown) == 1 or look.columns[0] == look.columns[1]):
            raise InputError("Choose two different channels, or draw a range.")
        name, grips = name.strip(), np.array(points, float)
        if kind == "quadrant":
            x, y = (axis["marker"] for axis in self.scene.view["axes"])
            new = {
                f"{name} {x}{signs[0]} {y}{signs[1]}".strip(): new_quadrant(shown, grips, signs)
                for signs in ("-+", "++", "+-", "--")
            }
        else:
            taken = {path[-1] for path in self.document.tree.gates}
            name = name or next(label for n in count(1) if (label := f"Gate {n}") not in taken)
            new = {name: new_shape(kind, shown, grips)}
        for label, shape in new.items():
            self.document.add(path := (*look.parent, label), shape, self.scene.beside)
            self._see(selected=path)

    def _on_move(self, path: Path, points: list[list[float]], only_here: bool = False) -> None:
        sample, plane = self.look.sample, self.scene.plane
        drawn = self.scene.shapes(sample, plane)
        if path not in drawn:
            raise InputError("That gate is no longer on the plot.")
        moved: dict[Path, Gate] = {}
        crossing = self.document.crossings(path[:-1], sample).get(path)
        for member in filter(drawn.__contains__, self.document.family(path, sample)):
            directions = plane.directions(drawn[member], sample) or []
            shown = [plane.shown[at] for at in directions]
            shape, grips = drawn[member], np.array(points, float)[:, directions]
            shape = (
                with_crossing(shape, shown, crossing, grips)
                if crossing
                else with_handles(shape, shown, grips)
            )
            moved[member] = with_region(self.document.gate(member, sample), drawn[member], shape)
        self.document.change(moved, sample, only_here)
        self._see(selected=path)

    def _on_reset(self, path: Path) -> None:
        self.document.reset(path, self.look.sample)

    def _on_apply_to_all(self, path: Path) -> None:
        self.document.apply_to_all(path, self.look.sample)

    def _on_rename(self, path: Path, name: str) -> None:
        self._see(selected=self.document.rename(path, name.strip()))

    def _on_remove(self, path: Path) -> None:
        self.document.remove(path, self.look.sample)

    def _on_copy(self, path: Path) -> None:
        self._clipboard = self.document.copy(), self.document.family(path, self.look.sample)

    def _on_paste(self, path: Path) -> None:
        if self._clipboard:
            self._on_select(self.document.paste(*self._clipboard, path))

    def _on_undo(self) -> None:
        if self._past:
            self._future = [*self._future, self.snapshot()]
            *self._past, tree = self._past
            self.document.open(tree)

    def _on_redo(self) -> None:
        if self._future:
            self._past = [*self._past, self.snapshot()]
            *self._future, tree = self._future
            self.document.open(tree)

    def _refresh(self) -> None:
        gates = self.document.tree.gates
        while self.look.parent and self.look.parent not in gates:
            self._see(parent=self.look.parent[:-1])
        if self.look.selected not in gates:
            self._see(selected=None)
        self.scene.show(self.look)

    def _turn_to(self, path: Path) -> None:
        """Show the channels of a population's gate, unless they are on show."""
        subjects, look = self.scene.subjects, self.look
        planes = [
            [subjects.index(own) for own in map(self.document.subject, shape.axes) if own in subjects]
            for shape in regions(self.document.gate(path, look.sample))
        ]
        shown = set(look.columns[: 1 if look.style == "histogram" else 2])
        if planes and not any(set(columns) <= shown for columns in planes):
            columns = planes[0]
            self._on_channels([*columns, *(at for at in look.columns if at not in columns), *columns][:2])
            if len(columns) == 1 or look.style == "histogram":
                self._on_style("histogram" if len(columns) == 1 else "density")


def _first_columns(adata: AnnData) -> tuple[int, int]:
    """Start on forward and side scatter, else on the first two markers."""
    roles, names = adapter.channel_roles(adata), adata.var_names.str.upper()
    scatter = [
        np.flatnonzero((roles == "scatter") & names.str.startswith(start))[:1] for start in ("FS", "SS")
    ]
    ranked = [*np.concatenate(scatter), *np.flatnonzero(np.isin(roles, schema.MARKER_ROLES)), 0, 1]
    x, y, *_ = dict.fromkeys(map(int, ranked))
    return x, y

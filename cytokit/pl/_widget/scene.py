"""What is on show in the editor, and its description for the page."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cytokit._core.errors import InputError
from cytokit._core.parallel import map_threads
from cytokit._study.gate_axes import Subject
from cytokit._study.sample_gates import plan
from cytokit.get._planes import Plane
from cytokit.methods.gates import Axis, GateTree, display
from cytokit.methods.gates.logic import references
from cytokit.methods.gates.membership import in_dependency_order
from cytokit.methods.gates.shapes import Path, Shape
from cytokit.pl._widget.document import Document
from cytokit.pl._widget.handles import describe_shape, regions
from cytokit.pl._widget.pictures import Window, picture
from cytokit.pl._widget.tally import Tally

WHOLE: Window = ((0.0, 1.0), (0.0, 1.0))
#: The grid shows so many samples at a time, each so many pixels wide.
PAGE, _TILE = 24, 132
#: Samples that are not on show are forgotten when their columns take more bytes than this.
_MEMORY = 500 * 2**20


@dataclass(frozen=True)
class Look:
    """The user's choices, which change no gate."""

    sample: str
    columns: tuple[int, int]  # positions among the subjects
    parent: Path = ()
    selected: Path | None = None
    style: str = "density"
    control: str | None = None
    grid: bool = False
    window: Window = WHOLE
    pixels: int = 400
    scales: dict[int, tuple[str, float]] = field(default_factory=dict)  # a kind and a width, by column


class Scene:
    """Counts and draws a document's samples. What has not changed is not worked out again."""

    def __init__(self, document: Document) -> None:
        self._document = document
        trees = [document.tree.gates_of(sample) for sample in (None, document.samples[0])]
        shapes = [shape for tree in trees for gate in tree.values() for shape in regions(gate)]
        gated = [document.subject(axis) for shape in shapes for axis in shape.axes]
        #: The study's channels, and the ratios and unmixed dyes that gates are drawn on.
        self.subjects: list[Subject] = list(dict.fromkeys([*range(document.adata.n_vars), *gated]))
        self._channels = list(map(document.title, self.subjects))
        self._tallies: dict[str, Tally] = {}
        self._fitted: dict[tuple, Axis] = {}

    def show(self, look: Look) -> None:
        """Work out ``view``, which changes with every command, and ``pictures``, which seldom do."""
        document, sample = self._document, look.sample
        self._look = look
        self.beside = sorted(document.children(look.parent), key=lambda path: path != look.selected)
        self._columns = look.columns[: 1 if look.style == "histogram" else 2]
        tally = self._tally(sample)
        self._shown = [self._axis(column, tally) for column in self._columns]
        self.plane = self._plane(sample)
        pictures = {"cells": self._picture(tally, look.style, look.pixels)}
        if look.control not in (None, sample):
            control = self._tally(str(look.control), [look.parent])
            pictures["control"] = self._picture(control, "contour", look.pixels)
        start = document.samples.index(sample) // PAGE * PAGE
        tiles = [self._tile(name) for name in document.samples[start : start + PAGE]] if look.grid else []
        pictures |= {f"tile {at}": tile.pop("picture") for at, tile in enumerate(tiles)}
        view: dict[str, Any] = {
            "samples": document.samples,
            "channels": self._channels,
            "axes": [self._describe_axis(at) for at in range(len(self._shown))],
            "populations": self._populations(tally),
            "all": self._numbers(tally, ()),
            "tiles": tiles,
            "page": PAGE,
            "adjusted_in": [
                name
                for name in document.samples
                if look.selected and document.is_adjusted(look.selected, name)
            ],
        }
        self.view = view | {name: value for name, value in vars(look).items() if name != "scales"}
        self.pictures = pictures

    def medians(self) -> list[list[float | None]]:
        """Give each axis's median in all cells and then in each population. These are slow, so come last."""
        tally = self._tallies[self._look.sample]
        axes, paths = self._own_axes(tally.sample), [(), *self._document.tree.paths]
        return map_threads(
            lambda path: [tally.median(path, axis) for axis in axes if path in tally.members], paths
        )

    def shapes(self, sample: str, plane: Plane) -> dict[Path, Shape]:
        """Give the regions of a sample's gates that lie on a plot."""
        return {
            path: shape
            for path in self.beside
            for shape in regions(self._document.gate(path, sample))
            if plane.directions(shape, sample)
        }

    def _tally(self, sample: str, wanted: list[Path] | None = None) -> Tally:
        """Apply a sample's gates: all of them, or those that decide the ``wanted`` populations."""
        gates = in_dependency_order(self._document.tree.gates_of(sample))
        if wanted is not None and sample != self._look.sample:
            needed = set(wanted)
            for path, gate in reversed(gates.items()):
                needed |= {path[:-1], *references(gate)} if path in needed else set()
            gates = {path: gate for path, gate in gates.items() if path in needed}
        tally = self._tallies.pop(sample, None) or Tally(self._document, sample)
        tally.update(plan(GateTree(gates), self._document.reader, sample))
        others = [name for name in self._tallies if name != self._look.sample]
        while sum(self._tallies[name].nbytes for name in others) > _MEMORY:
            del self._tallies[others.pop(0)]
        self._tallies[sample] = tally
        return tally

    def _own_axes(self, sample: str) -> list[Axis]:
        return [self._document.axis(self.subjects[column], sample, self.beside) for column in self._columns]

    def _axis(self, column: int, tally: Tally) -> Axis:
        """Give an axis its scale and ends, which stay as they are while gates move and samples change."""
        document, look, subject = self._document, self._look, self.subjects[column]
        own = document.axis(subject, look.sample, self.beside)
        if (key := (look.parent, own)) not in self._fitted:
            cells = tally.in_study(look.parent, document.adata.n_obs)
            self._fitted[key] = document.fitted(subject, look.sample, cells, self.beside, None)
        # A chosen scale keeps to the range that was shown first, whatever scales later gates are on.
        first = self._fitted.setdefault((look.parent, column, own.source), self._fitted[key])
        return display.rescaled(first, *look.scales[column]) if column in look.scales else self._fitted[key]

    def _plane(self, sample: str) -> Plane:
        sources = {sample: [axis.source for axis in self._own_axes(sample)]}
        return Plane(self._shown, [], sources, 0, np.empty(0, np.int32), None)

    def _picture(self, tally: Tally, style: str, pixels: int) -> dict[str, Any]:
        read = self._own_axes(tally.sample)
        return picture(tally, self._look.parent, read, self._shown, self._look.window, style, pixels)

    def _describe_axis(self, at: int) -> dict[str, Any]:
        """Give an axis's title, scale and ticks. Small ticks have no label."""
        document, look, axis, column = self._document, self._look, self._shown[at], self._columns[at]
        part = display.zoomed(axis, look.window[at])
        labelled, small = display.ticks(part, 34 / look.pixels)
        places = display.to_fraction(part, np.array([*labelled, *small])).tolist()
        subject = self.subjects[column]
        return {
            "title": document.marked(document.title(subject, axis), axis, look.sample),
            "marker": str(document.adata.var_names[subject] if isinstance(subject, int) else subject),
            "ticks": list(zip(places, [*labelled.values(), *[""] * len(small)], strict=True)),
            "scale": look.scales.get(column, ("auto",))[0],
            "scale_name": axis.scale.name if axis.scale else "linear",
            "width": display.width_of(axis.scale),
        }

    def _numbers(self, tally: Tally, path: Path) -> dict[str, Any]:
        own, parent = tally.members.get(path), tally.members.get(path[:-1])
        return {
            "path": path,
            "count": own and own.size,
            "percent": 100 * own.size / parent.size if path and own and parent and parent.size else None,
            "adjusted": bool(path) and self._document.is_adjusted(path, tally.sample),
        }

    def _outlines(self, sample: str) -> dict[Path, dict[str, Any]]:
        shapes = self.shapes(sample, plane := self._plane(sample))
        points = self._document.crossings(self._look.parent, sample)
        return {
            path: describe_shape(shape, points.get(path), plane, sample) for path, shape in shapes.items()
        }

    def _populations(self, tally: Tally) -> list[dict[str, Any]]:
        outlines = self._outlines(tally.sample)
        return [
            {"label": label} | self._numbers(tally, path) | outlines.get(path, {})
            for path, label in self._document.tree.labels.items()
        ]

    def _tile(self, sample: str) -> dict[str, Any]:
        """Describe one sample of the grid. One that cannot be gated says why, and spares the others."""
        try:
            outlines = self._outlines(sample)
            tally = self._tally(sample, [self._look.parent, *outlines])
            gates = [self._numbers(tally, path) | shape for path, shape in outlines.items()]
            return {
                "sample": sample,
                "gates": gates,
                "picture": self._picture(tally, self._look.style, _TILE),
            }
        except InputError as error:
            return {"sample": sample, "gates": [], "picture": {}, "problem": str(error)}

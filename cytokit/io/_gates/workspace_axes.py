"""The parameters of a file in a workspace that is being written.

A gate here has axes of its own, but FlowJo gives a file one matrix, and each parameter one scale.
"""

import json
from collections import Counter
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from cytokit._core import adapter
from cytokit._core.errors import InputError, listing
from cytokit._core.row_blocks import Rows
from cytokit._formats.fcs import text as keyword
from cytokit._study.axes import AxisReader
from cytokit._study.records import FileRecord
from cytokit._study.sample_gates import ACQUIRED
from cytokit.io._gates.export import add
from cytokit.io._gates.flowjo_axes import file_gain, parameter_prefixes
from cytokit.io._gates.regions import bounded
from cytokit.methods import gates as g
from cytokit.methods.gates.axes import WORKING
from cytokit.methods.gates.scales import LN10
from cytokit.methods.gates.shapes import Shape
from cytokit.methods.scales import Scale

PREFIX = "Comp-"


@dataclass(frozen=True)
class Parameter:
    """An axis as FlowJo will show it."""

    name: str
    #: What the values of the gate's own axis are multiplied by.
    factor: float
    #: FlowJo's scale and its ends.
    axis: g.Axis
    #: Whether lines that are straight on the gate's own scale are straight on FlowJo's.
    is_straight: bool


class FileAxes:
    """Chooses a file's matrix and scales so that as many of its gates as possible keep their shape."""

    def __init__(
        self, reader: AxisReader, record: FileRecord, sample: str, rows: Rows, shapes: list[Shape]
    ) -> None:
        self._reader, self._sample, self._rows = reader, sample, rows
        self.keywords: dict[str, str] = json.loads(record.keywords)
        self._renamed = {ours: theirs for theirs, ours in json.loads(record.renamed).items()}
        self._prefixes = parameter_prefixes(self.keywords)
        axes = [axis for shape in shapes for axis in shape.axes]
        self.matrix = self._choose_matrix(set(axes))
        if lacking := {name for name in map(self.name, set(axes)) if not name.startswith(PREFIX)} - {
            *self._prefixes
        }:
            raise InputError(
                f"A gate is drawn on {listing(sorted(lacking))}, which {record.file} does not hold."
            )
        # A rectangle is the same on any scale, so the other shapes choose.
        curved = [axis for shape in shapes if not isinstance(shape, g.Rectangle) for axis in shape.axes]
        self._leaders: dict[str, g.Axis] = {}
        for votes in Counter(curved), Counter(axis for axis in axes if axis.scale):
            for axis, _ in votes.most_common():
                self._leaders.setdefault(self.name(axis), axis)
        self._scales: dict[str, Scale] = {}
        self._corners: dict[str, list[float]] = {}
        for shape in shapes:
            for axis, column in zip(shape.axes, _corners(shape), strict=True):
                own = column[np.isfinite(column)] * self._factor(axis)
                self._corners.setdefault(self.name(axis), []).extend(own.tolist())

    def name(self, axis: g.Axis) -> str:
        """Give FlowJo's name for an axis."""
        return PREFIX * bool(self._matrix_of(axis)) + self._in_file(self._channel(axis))

    def parameter(self, axis: g.Axis) -> Parameter:
        """Say how FlowJo will show an axis."""
        name = self.name(axis)
        leader = self._leaders.get(name, axis)
        is_straight = _family(axis.scale, self._factor(axis)) == _family(leader.scale, self._factor(leader))
        shown = bounded(g.Axis(name, self._scale(name), units="instrument"))
        return Parameter(name, self._factor(axis), shown, is_straight)

    def scales(self) -> Element:
        """Describe the scale of every parameter."""
        element = Element("Transformations")
        dyes = [PREFIX + self._in_file(dye) for dye in (self.matrix.dyes if self.matrix else ())]
        # FlowKit looks for a compensated parameter's scale under the detector's name.
        for name in dict.fromkeys([*self._prefixes, *(dye.removeprefix(PREFIX) for dye in dyes), *dyes]):
            scale = add(element, *_describe(self._scale(name)))
            if scale.tag.endswith("linear") or name.lower() == "time":
                scale.set("gain", str(self._stated_gain(name)))
            add(scale, "data-type:parameter", {"name": name})
        return element

    def spillover(self) -> Element | None:
        """Describe the matrix, for values that are not divided by their gain."""
        if not (matrix := self.matrix):
            return None
        is_spectral = len(matrix.dyes) < len(matrix.detectors)
        name = matrix.name or (ACQUIRED if matrix == self._reader.own_matrix(self._sample) else "cytokit")
        element = Element(
            "transforms:spilloverMatrix", spectral=str(int(is_spectral)), prefix=PREFIX, name=name
        )
        element.attrib |= {"editable": str(int(name != ACQUIRED)), "color": "#c0c0c0", "status": "FINALIZED"}
        element.attrib |= {"version": "FlowJo-10.8.1", "suffix": ""}
        element.attrib |= {"weightOptAlgorithmType": "OLS"} if is_spectral else {}
        parameters = SubElement(element, "data-type:parameters")
        detectors = list(map(self._in_file, matrix.detectors))
        for dye, row in zip(matrix.dyes, matrix.matrix, strict=True):
            infix = {"userProvidedCompInfix": PREFIX + self._in_file(dye)}
            add(parameters, "data-type:parameter", {"name": self._in_file(dye)}).attrib |= infix
            spill = add(element, "transforms:spillover", {"data-type:parameter": self._in_file(dye)})
            spill.attrib |= infix
            for detector, value in zip(detectors, row, strict=True):
                value *= self._gain(detector) / self._dye_gain(dye)
                add(spill, "transforms:coefficient", {"data-type:parameter": detector, "value": value})
        return element

    def _choose_matrix(self, axes: set[g.Axis]) -> g.Spillover | None:
        for axis in axes:
            if isinstance(axis.channel, g.Ratio) or axis.layer:
                what = f"{axis.channel} in {axis.layer!r}" if axis.layer else f"the ratio {axis.channel}"
                raise InputError(
                    f"A gate is drawn on {what}, which FlowJo cannot work out from the FCS files."
                )
        matrices = {replace(matrix, name=""): matrix for matrix in set(map(self._matrix_of, axes)) if matrix}
        if len(matrices) > 1:
            names = listing(matrix.name or "the file's" for matrix in matrices.values())
            raise InputError(f"Its gates use several matrices, {names}, and FlowJo gives a file only one.")
        if matrices:
            return next(iter(matrices.values()))
        own = self._reader.own_matrix(self._sample)
        return None if own and set(map(self._channel, axes)) & set(own.dyes) else own

    def _matrix_of(self, axis: g.Axis) -> g.Spillover | None:
        matrix = self._reader.own_matrix(self._sample) if axis.compensation == "file" else axis.compensation
        return matrix if isinstance(matrix, g.Spillover) and self._channel(axis) in matrix.dyes else None

    def _channel(self, axis: g.Axis) -> str:
        """Name an axis's dye in its own matrix, or else its detector."""
        channel, matrix = str(axis.channel), axis.compensation
        if isinstance(matrix, g.Spillover):
            if channel in matrix.dyes:
                return channel
            if channel in matrix.detectors and len(matrix.dyes) == len(matrix.detectors):
                return matrix.dyes[matrix.detectors.index(channel)]
        return self._reader.detectors[self._reader.column(channel)]

    def _in_file(self, channel: str) -> str:
        """Spell a detector as its file does, and a dye as its detector, if it has one of its own."""
        channel = self.matrix.detector(channel) if self.matrix else channel
        if not self.matrix or channel in self.matrix.detectors or channel not in self.matrix.dyes:
            channel = self._reader.detectors[self._reader.column(channel)]
        return self._renamed.get(channel, channel).replace("/", "_")

    def _gain(self, name: str) -> float:
        return file_gain(self.keywords, self._prefixes.get(name))

    def _dye_gain(self, dye: str) -> float:
        """Give what FlowJo's compensated values are multiplied by, so that its matrix keeps its diagonal."""
        assert self.matrix
        gain, at = self._gain(self._in_file(dye)), self.matrix.dyes.index(dye)
        return 1.0 if gain == 1 or np.isclose(self.matrix.matrix[at][at] * gain, 1) else gain

    def _stated_gain(self, name: str) -> float:
        """Give a linear scale's gain. With the file's own, FlowJo's units are the standard's."""
        own = self._leaders[name].gain if name in self._leaders else 1.0
        if name.lower() == "time":
            return own * keyword.multiplier(self.keywords.get("$TIMESTEP"))
        return self._gain(name) if own == 1 else 1.0

    def _factor(self, axis: g.Axis) -> float:
        if self._matrix_of(axis):
            return self._dye_gain(self._channel(axis)) / axis.gain
        name = self.name(axis)
        leader = self._leaders.get(name)
        if name.lower() == "time":
            return (leader.gain if leader else 1.0) / axis.gain
        is_linear = isinstance(leader.scale if leader else self._usual_scale(name), g.Linear | None)
        return (1.0 if is_linear and self._stated_gain(name) != 1 else self._gain(name)) / axis.gain

    def _scale(self, name: str) -> Scale:
        if name not in self._scales:
            if leader := self._leaders.get(name):
                scale = _stretched(leader.scale, self._factor(leader))
                is_open = leader.ends == (None, None) or isinstance(scale, g.Arcsinh | None)
                self._scales[name] = self._covering(name, scale, leader) if is_open or not scale else scale
            elif PREFIX + name in self._leaders:
                self._scales[name] = self._scale(PREFIX + name)
            else:
                self._scales[name] = self._covering(name, self._usual_scale(name), None)
        return self._scales[name]

    def _usual_scale(self, name: str) -> Scale | None:
        """Give the scale of a parameter that no gate has one for: the cells' own, else FlowJo's usual one."""
        reader = self._reader
        names = list(map(self._in_file, reader.detectors))
        if (detector := name.removeprefix(PREFIX)) not in names:
            return g.Biexponential(-100) if name != detector else None
        at = names.index(detector)
        is_stain = adapter.channel_roles(reader.adata)[at] not in ("scatter", "time")
        usual = g.Biexponential(-100) if is_stain and self._range(name) > 1024 else None
        return reader.scale(WORKING, reader.adata.var_names[at]) or usual

    def _range(self, name: str) -> float:
        return keyword.number(self.keywords.get(f"{self._prefixes.get(name.removeprefix(PREFIX))}R")) or 1.0

    def _covering(self, name: str, scale: Scale | None, axis: g.Axis | None) -> Scale:
        """Let a scale without ends span the gates, and the cells that they are tested on."""
        if not isinstance(scale, g.Arcsinh | g.Fasinh | g.Linear | g.Log | None):
            return scale
        values = np.array([0.0, *self._corners.get(name, ())])
        low, high = values.min(), values.max()
        if axis is None and name.lower() == "time":
            axis = g.Axis(
                self._reader.detectors[list(map(self._in_file, self._reader.detectors)).index(name)]
            )
        if axis is not None:
            cells = self._reader.block(self._sample, self._rows)(
                axis, np.arange(adapter.count_rows(self._rows))
            )
            cells = cells[np.isfinite(cells)] * self._factor(axis)
            # Gates that reach far past the cells must not squeeze them into a corner.
            high = max(min(high, 2 * cells.max(initial=0)), cells.max(initial=0))
            low = min(max(low, cells.min(initial=0) - high / 20), cells.min(initial=0))
        top = float(max(high * (1 + 1e-6), 1 if name.lower() == "time" else self._range(name)))
        if isinstance(scale, g.Log):
            return scale if high < scale.t else g.Log(top, scale.m + float(np.log10(top / scale.t)))
        if isinstance(scale, g.Linear | None):
            return g.Linear(top, float(-low * 1.001))
        cofactor = scale.cofactor
        above, below = np.arcsinh(np.array([top, max(-1.001 * low, 2 * cofactor)]) / cofactor) / LN10
        return g.Fasinh(top, float(above), float(below))


def _corners(shape: Shape) -> list[np.ndarray]:
    if isinstance(shape, g.Rectangle):
        return [axis.as_values([x for x in limits if x is not None]) for axis, limits in shape.ranges]
    if len(shape.axes) > 2:
        raise InputError("An ellipse is on more than two axes, and FlowJo has no such gate.")
    return list(shape.outline().T)


def _stretched(scale: Scale | None, factor: float) -> Scale | None:
    """Give the same scale for values that are ``factor`` times as large. FlowJo's hyperlog is left out."""
    match scale:
        case g.Hyperlog():
            return g.Logicle(scale.t * factor, scale.w, scale.m, min(scale.a, scale.m - 2 * scale.w))
        case g.Linear():
            return g.Linear(scale.t * factor, scale.a * factor)
        case g.Arcsinh():
            return g.Arcsinh(scale.cofactor * factor)
        case g.Biexponential():
            return replace(scale, max_value=scale.max_value * factor)
        case g.Log() | g.Fasinh() | g.Logicle():
            return replace(scale, t=scale.t * factor)
    return None


def _family(scale: Scale | None, factor: float) -> object:
    """Give what two scales share if they have the same straight lines. Hyperlog shares it with none."""
    if isinstance(scale, g.Arcsinh | g.Fasinh):
        return f"{scale.cofactor * factor:.9g}"
    if isinstance(scale, g.Hyperlog):
        return object()
    return (
        None
        if isinstance(scale, g.Linear)
        else g.Log
        if isinstance(scale, g.Log)
        else _stretched(scale, factor)
    )


def _describe(scale: Scale) -> tuple[str, dict[str, object]]:
    """Give the tag and attributes of a scale."""
    match scale:
        case g.Linear():
            return "transforms:linear", {"minRange": 0 - scale.a, "maxRange": scale.t}
        case g.Log():
            return "transforms:log", {"offset": scale.t / 10**scale.m, "decades": scale.m}
        case g.Logicle():
            return "transforms:logicle", {
                "length": 256,
                "T": scale.t,
                "A": scale.a,
                "W": scale.w,
                "M": scale.m,
            }
        case g.Biexponential():
            shape = {"neg": scale.negative, "width": scale.width, "pos": scale.positive}
            return "transforms:biex", {"length": 256, "maxRange": scale.max_value, **shape}
    assert isinstance(scale, g.Fasinh)
    below = float(np.log10(max(-float(scale.inverse(0.0)), 1)))
    shape = {"T": scale.t, "A": round(below, 12), "M": scale.m, "W": -(10**scale.m)}
    return "transforms:fasinh", {"length": 256, "maxRange": scale.t, **shape}

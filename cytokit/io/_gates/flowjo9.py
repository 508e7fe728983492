"""FlowJo 9 workspaces saved as XML, in versions 2 and 3 of the format.

Gates are in instrument units, and biexponential scales are tables of 4,096 channels. The rules are those that
CytoML follows (Finak et al. 2018, Cytometry A 93:1189).
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from cytokit._core.errors import InputError
from cytokit._formats.fcs import text as keyword
from cytokit._study.sample_gates import ACQUIRED
from cytokit.io._gates import elements, flowjo
from cytokit.io._gates.elements import Assembly, child, number, optional, text
from cytokit.io._gates.flowjo_axes import biexponential, file_gain, parameter_prefixes
from cytokit.io._gates.regions import DISPLAY_CHANNELS, bounded, polygon, side
from cytokit.methods import gates as g
from cytokit.methods.gates.axes import Compensation, numbers
from cytokit.methods.gates.logic import from_left
from cytokit.methods.gates.shapes import BIEXPONENTIAL_TOP, Path
from cytokit.methods.scales import Scale


class _Spelling(NamedTuple):
    """The attributes that the two versions name differently."""

    node: str
    matrix: str
    detector: str
    spill: str


_SPELLINGS = {
    "2.0": _Spelling("name", "name", "name", "value"),
    "3.0": _Spelling("nodeName", "matrixName", "fluorName", "spillValue"),
}
_FROM_FILE = "-1"
#: The least and the most decades of a biexponential: in its width, below zero and above it.
_SHAPES = ([0.0, 0.0, 2.0], [3.9, 5.0, 8.0])


def read(root: Element, assembly: Assembly, group: str | None) -> g.GateTree:
    """Read each sample's own gates, or a group's if the workspace is a template."""
    workspace = _Workspace(root)
    name = workspace.spelling.node
    groups, has_gates = flowjo.read_groups(root, name, group), False
    for element in [*root.iterfind("SampleList/Sample"), *root.iterfind("Samples/Sample")]:
        node, number = child(element, "SampleNode"), element.get("sampleID")
        own = tuple(key for key, members in groups.items() if number in members)
        if node.get("deleted") != "1" and (group is None or group in own):
            nodes, keywords = elements.populations(node, "Population", name), flowjo.read_keywords(element)
            has_gates = has_gates or bool(nodes)
            source = flowjo.source_file([text(node, name)], keywords, own, {(): node, **nodes})
            assembly.add_sample(source.names[0], number, _Gates(nodes, element, workspace).makers, source)
    if has_gates:
        return assembly.of_samples()
    by_group = {
        text(node, name): elements.populations(node, "Population", name)
        for node in root.iterfind("Groups/GroupNode")
    }
    _, nodes = flowjo.template_populations(by_group, group)
    gates = _Gates(nodes, Element("Sample", compensationID=_FROM_FILE), workspace)
    return assembly.finish(g.GateTree(assembly.build(gates.makers)))


class _Workspace:
    """The matrices and scales that samples share."""

    def __init__(self, root: Element) -> None:
        self.spelling = _SPELLINGS[text(root, "version")]
        self.matrices = root.findall("CompensationMatrices/CompensationMatrix")
        self.tables = root.findall("CalibrationTables/Table")
        self.spillover, self.scale = cache(self._spillover), cache(_table_scale)
        releases = [int(n) for n in re.findall(r"(?:^|;)\D*(\d{1,3})\.", root.get("versionList", ""))]
        self.began_before_9 = min(releases, default=9) < 9

    def _spillover(self, matrix: Element) -> g.Spillover:
        rows, spelling = matrix.findall("Channel"), self.spelling
        values = [[number(entry, spelling.spill) for entry in row.iterfind("ChannelValue")] for row in rows]
        detectors = [text(entry, spelling.detector) for entry in matrix.iterfind("Channel[1]/ChannelValue")]
        return g.Spillover(values, tuple(detectors), name=matrix.get(spelling.matrix, ""))


class _Gates:
    def __init__(self, nodes: Mapping[Path, Element], sample: Element, workspace: _Workspace) -> None:
        self._sample, self._workspace = sample, workspace
        self._parameters = {text(parameter, "name"): parameter for parameter in sample.iterfind("Parameter")}
        self._paths = {"/".join(path): path for path in nodes}
        self.makers = {path: partial(self._gate, path, node) for path, node in nodes.items()}

    def _gate(self, path: Path, node: Element) -> g.Gate:
        if (element := node.find("BooleanGate")) is not None:
            gate = self._boolean(path, element)
        else:
            element = child(node, "PolygonGate/*[@xAxisName]")
            gate = self._shape(element)
        return g.Not(gate) if element.get("negated", "0") not in ("", "0") else gate

    def _boolean(self, path: Path, element: Element) -> g.Gate:
        """Read a formula such as ``G0 & ! G1 | G2``, from left to right."""
        names = [(entry.text or "").strip().strip('"') for entry in element.iterfind("GatePaths/*/*")]
        found = [elements.operand(name, path, self._paths) for name in names]
        formula = text(element, "specification").replace(" ", "")
        if not re.fullmatch(r"!?G\d{1,3}([&|]!?G\d{1,3}){,100}", formula):
            raise InputError(f"Its formula, {formula[:80]!r}, cannot be read.")
        terms: list[g.Gate | Path] = []
        for negated, digits in re.findall(r"(!?)G(\d+)", formula):
            if int(digits) >= len(found) or not (operand := found[int(digits)]):
                raise InputError("It combines populations that the sample does not have.")
            terms.append(g.Not(operand) if negated else operand)
        return from_left(terms, re.findall("[&|]", formula))

    def _shape(self, element: Element) -> g.Gate:
        if any(optional(element, "adjustX", "adjustY")):
            raise InputError("It is magnetic: FlowJo moves it in each sample.")
        stated = [[number(vertex, key) for key in "xy"] for vertex in element.iterfind("Polygon/Vertex")]
        points = np.array(numbers(stated, (None, 2), "Its vertices"))
        axes = [self._axis(name) for key in "xy" if (name := element.get(f"{key}AxisName"))]
        match element.tag, axes:
            case "Range", [x, *_]:
                column = points[:, 0] if np.ptp(points[:, 0]) else points[:, 1]
                return g.Rectangle([side(x, column.min(), column.max())])
            case "PolyRect", [_, _]:
                return g.Rectangle(list(map(side, axes, points.min(axis=0), points.max(axis=0))))
            case "Polygon", [x, y]:
                is_linear = all(isinstance(axis.scale, g.Linear) for axis in axes)
                return polygon(x, y, points, DISPLAY_CHANNELS if is_linear else None)
            case "Ellipse", [_, _] if len(points) == 4:
                return _ellipse(axes, points)
        raise InputError(f"It is a {element.tag} on {len(axes)} axes.")

    def _axis(self, name: str) -> g.Axis:
        matrix = self._matrix
        prefix, suffix = (
            ("<", ">") if matrix is None else (matrix.get("prefix", ""), matrix.get("suffix", ""))
        )
        channel = name.removeprefix(prefix).removesuffix(suffix)
        compensation: Compensation = None
        if name == prefix + channel + suffix and (name == channel or name not in self._parameters):
            compensation = "file" if matrix is None else self._workspace.spillover(matrix)
        else:
            channel = name
        if self._parameters and channel not in self._parameters:
            raise InputError(f"It is drawn on {name!r}, a parameter that FlowJo derived.")
        scale, gain = self._scale(name, channel, compensation is not None)
        return bounded(g.Axis(channel, scale, compensation, units="instrument", gain=gain))

    @cached_property
    def _matrix(self) -> Element | None:
        identifier = keyword.integer(self._sample.get("compensationID")) or 0
        if identifier > len(self._workspace.matrices):
            raise InputError("The workspace lacks the sample's matrix.")
        return self._workspace.matrices[identifier - 1] if identifier > 0 else None

    def _scale(self, name: str, channel: str, is_compensated: bool) -> tuple[Scale | None, float]:
        """Give a parameter's scale, and FlowJo's units over the standard's."""
        workspace, parameter = self._workspace, self._parameters.get(channel)
        if parameter is None:  # in a template
            return g.Biexponential(positive=4.5) if is_compensated else None, 1.0
        if parameter.get("log") != "1":
            return self._linear(channel, parameter)
        owner = ACQUIRED if self._matrix is None else workspace.spillover(self._matrix).name
        tables = [table for table in workspace.tables if table.get("name") == f"{owner} {name}"]
        index = keyword.integer(parameter.get("calibrationIndex")) or 0
        if tables := tables or workspace.tables[index - 1 : max(index, 0)]:
            return workspace.scale(tables[0]), 1.0
        return g.Log(number(parameter, "highValue"), number(parameter, "decades")), 1.0

    def _linear(self, channel: str, parameter: Element) -> tuple[Scale | None, float]:
        if channel.lower() == "time":
            return None, 1.0
        keywords = flowjo.read_keywords(self._sample)
        prefix = parameter_prefixes(keywords).get(channel.replace("/", "_"))
        low, high = number(parameter, "lowValue"), number(parameter, "highValue")
        top, gain = keyword.number(keywords.get(f"{prefix}R")) or high, file_gain(keywords, prefix)
        if high == BIEXPONENTIAL_TOP < top:  # the number of channels stands in for the range
            if self._workspace.began_before_9 and not re.search("[FS]SC-[AHW]", channel):
                return g.Linear(high), high / top
            high = top
        return g.Linear(high, 0 - low) if low < high else None, 1.0 if gain == 1 else high * gain / top


def _table_scale(table: Element) -> g.Biexponential:
    """Find the biexponential that a table was made from. Older workspaces do not store its parameters."""
    from scipy.optimize import least_squares

    width, negative, positive = optional(
        table, "biexponentialWidth", "biexponentialNegDecades", "biexponentialDecades"
    )
    entries = (table.text or "").replace(",", " ").split()
    if positive:
        return biexponential(width or 0, negative or 0, positive, _top(entries))
    pairs = np.array(numbers([entries[::2], entries[1::2]], (2, None), "The table of its scale"))
    if pairs.shape[1] < 16 or not pairs[0, -1] > 0:
        raise InputError("The workspace does not hold the table of its scale.")
    places, values = pairs[:, :: max(pairs.shape[1] // 256, 1)]
    places, top = places * BIEXPONENTIAL_TOP / pairs[0, -1], _top(entries)

    def scale(shape: np.ndarray) -> g.Biexponential:
        return biexponential(10 ** float(shape[0]), max(float(shape[1]), 0), float(shape[2]), top)

    # The last steps tell the decades, and the place of zero how many of them are below it.
    with np.errstate(all="ignore"):
        decades = np.log10(values[-1] / values[-2]) / (places[-1] - places[-2]) * BIEXPONENTIAL_TOP
    below = decades * np.interp(0, values, places) / BIEXPONENTIAL_TOP
    for extra in np.linspace(0, below, 4) if np.isfinite(below) else ():
        start = np.clip([2 * (below - extra), extra, decades - extra], *_SHAPES) + 1
        # Zero falls on a whole channel, so that small steps would change nothing.
        fit = least_squares(
            lambda shape: scale(shape - 1).forward(values) - places,
            start,
            bounds=tuple(np.add(_SHAPES, [[0.999], [1.001]])),
            diff_step=0.005,
            max_nfev=20,
        )
        if np.abs(fit.fun).max() < BIEXPONENTIAL_TOP / 256:
            return scale(fit.x - 1)
    raise InputError("Its scale is a calibration table that is no biexponential.")


def _top(entries: list[str]) -> float:
    """Give the top of a table's scale. Its last entry is about a step short of that."""
    before, last = numbers(
        entries[-3::2] if len(entries) > 3 else [1, 262144], (2,), "The table of its scale"
    )
    return 262144.0 if abs(last / 262144 - 1) < 0.01 else 2 * last - before


def _ellipse(axes: list[g.Axis], points: np.ndarray) -> g.Ellipse:
    """Read an ellipse from the two ends of one axis and then of the other, which is one on the scales."""
    places = np.column_stack([axis.as_places(column) for axis, column in zip(axes, points.T, strict=True)])
    halves = (places[::2] - places[1::2]) / 2
    return g.Ellipse([replace(axis, units="scale") for axis in axes], places.mean(axis=0), halves.T @ halves)

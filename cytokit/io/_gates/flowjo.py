"""FlowJo 10 workspaces.

FlowJo stores rectangles and polygons in instrument units, and ellipses on its display of 256 channels. It
compares rectangles with the values themselves, and polygons with the channels that the values fall in.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from math import dist
from pathlib import PureWindowsPath
from urllib.parse import unquote
from xml.etree.ElementTree import Element

import numpy as np

from cytokit._core.errors import InputError, listing, missing
from cytokit.io._gates import elements
from cytokit.io._gates.elements import Assembly, child, number, optional, table, text
from cytokit.io._gates.flowjo_axes import SampleAxes, stand_in_sample
from cytokit.io._gates.gatingml import BOOLEANS
from cytokit.io._gates.regions import DISPLAY_CHANNELS, curly_quadrant, polygon, side
from cytokit.methods import gates as g
from cytokit.methods.gates.shapes import Path
from cytokit.methods.gates.source_files import KEYWORDS, SourceFile

NODES = {f"{operation.title()}Node": kind for operation, kind in BOOLEANS.items()}
ALL_SAMPLES = "All Samples"


def read(root: Element, assembly: Assembly, group: str | None) -> g.GateTree:
    """Read every sample's own gates: FlowJo copies a group's gates to each of its samples."""
    groups = read_groups(root, "name", group)
    matrices: dict[g.Spillover, g.Spillover] = {}
    has_gates = False
    for element in root.iterfind("SampleList/Sample"):
        node, keywords = child(element, "SampleNode"), read_keywords(element)
        own = tuple(name for name, members in groups.items() if node.get("sampleID") in members)
        if group is None or group in own:
            nodes = _populations(node)
            has_gates = has_gates or bool(nodes)
            gates = _Gates(nodes, SampleAxes(element, keywords, matrices))
            files = [
                PureWindowsPath(unquote(data.get("uri", ""))).name for data in element.iterfind("DataSet")
            ]
            source = source_file([text(node, "name"), *files], keywords, own, {(): node, **nodes})
            assembly.add_sample(source.names[0], node.get("sampleID"), gates.makers, source)
    return assembly.of_samples() if has_gates else _template(root, assembly, group)


def read_groups(root: Element, name: str, wanted: str | None) -> dict[str, set[str | None]]:
    """Give the numbers of the samples in each group."""
    groups = {
        text(node, name): {sample.get("sampleID") for sample in node.iterfind("Group/SampleRefs/SampleRef")}
        for node in root.iterfind("Groups/GroupNode")
    }
    if wanted is not None and wanted not in groups:
        raise missing("group", wanted, groups)
    return groups


def read_keywords(sample: Element) -> dict[str, str]:
    """Give a sample's FCS keywords."""
    return {
        keyword.get("name", "").upper(): keyword.get("value", "").strip()
        for keyword in sample.iterfind("Keywords/Keyword")
    }


def source_file(
    names: list[str], keywords: Mapping[str, str], groups: tuple[str, ...], nodes: Mapping[Path, Element]
) -> SourceFile:
    """Keep what identifies a sample's file, and its counts."""
    return SourceFile(
        tuple(dict.fromkeys(names)),
        {key: value for key in KEYWORDS if (value := keywords.get(key))},
        groups,
        elements.stored_counts({path: node.get("count") for path, node in nodes.items()}),
    )


def template_populations(
    groups: Mapping[str, dict[Path, Element]], wanted: str | None
) -> tuple[str, dict[Path, Element]]:
    """Choose a template's group, and give its populations with those that all samples have."""
    others = [name for name, nodes in groups.items() if nodes and name not in (ALL_SAMPLES, "Compensation")]
    if wanted is None and len(others) > 1:
        raise InputError(
            f"It is a template whose groups {listing(others)} each have gates. Choose with group=."
        )
    chosen = wanted or next(iter(others), ALL_SAMPLES)
    return chosen, groups.get(ALL_SAMPLES, {}) | groups.get(chosen, {})


def _template(root: Element, assembly: Assembly, group: str | None) -> g.GateTree:
    """Read the gates of a group, which then hold for any file."""
    groups = {text(node, "name"): node for node in root.iterfind("Groups/GroupNode")}
    group, nodes = template_populations({name: _populations(node) for name, node in groups.items()}, group)
    used = {text(name, "name") for node in nodes.values() for name in node.iterfind("Gate//fcs-dimension")}
    axes = SampleAxes(stand_in_sample(root, groups.get(group), used), {}, {})
    return assembly.finish(g.GateTree(assembly.build(_Gates(nodes, axes).makers)))


def _populations(node: Element) -> dict[Path, Element]:
    return elements.populations(node, "Subpopulations/*", "name")


class _Gates:
    def __init__(self, nodes: Mapping[Path, Element], axes: SampleAxes) -> None:
        self._axes, self._paths = axes, {"/".join(path): path for path in nodes}
        self.makers = {path: partial(self._gate, path, node) for path, node in nodes.items()}

    def _gate(self, path: Path, node: Element) -> g.Gate:
        if node.tag == "Population":
            return self._shape(child(node, "Gate/*"))
        if node.tag not in NODES:
            raise InputError(f"It is a {node.tag}, whose cells the workspace does not hold.")
        names = [text(dependent, "name") for dependent in node.iterfind("Dependents/Dependent")]
        found = [elements.operand(name, path, self._paths) for name in names]
        if names and all(found):
            return NODES[node.tag](*filter(None, found))
        if node.tag == "NotNode":  # it keeps a copy of the gate that it negates
            return g.Not(self._shape(child(node, "Gate/*")))
        raise InputError("It combines populations that the sample does not have.")

    def _shape(self, element: Element) -> g.Gate:
        if element.get("magnetic") == "1" or any(optional(element, "adjustX", "adjustY")):
            raise InputError("It is magnetic: FlowJo moves it in each sample.")
        dimensions = element.findall("dimension")
        names = [text(child(dimension, "fcs-dimension"), "name") for dimension in dimensions]
        shape: g.Gate
        match element.tag, names:
            case "RectangleGate", _:
                axes = [self._axes.axis(name, needs_scale=False) for name in names]
                shape = g.Rectangle(list(map(_range, axes, dimensions)))
            case "PolygonGate", [x, y]:
                shape = _polygon(element, self._axes.axis(x), self._axes.axis(y))
            case "EllipsoidGate", [x, y]:
                shape = _ellipse(element, self._axes.axis(x), self._axes.axis(y))
            case "CurlyQuad", [x, y]:
                limits = [optional(dimension, "min", "max") for dimension in dimensions]
                shape = curly_quadrant((self._axes.axis(x), self._axes.axis(y)), limits)
            case _:
                raise InputError(f"It is a {element.tag} on {len(names)} axes.")
        return g.Not(shape) if element.get("eventsInside") == "0" else shape


def _range(axis: g.Axis, dimension: Element) -> tuple[g.Axis, tuple]:
    low, high = optional(dimension, "min", "max")
    # FlowJo counts the maximum in, except between the quadrants around a point.
    return side(axis, low, high, closed=low is not None)


def _polygon(element: Element, x: g.Axis, y: g.Axis) -> g.Polygon:
    # How FlowJo rounds is known for these scales, but not for the others or for the parts of a spider gate.
    is_known = all(isinstance(axis.scale, g.Linear | g.Log | g.Biexponential | g.Fasinh) for axis in (x, y))
    on_grid = is_known and element.get("quadId", "-1") == "-1" and "gateResolution" in element.attrib
    resolution = int(min(number(element, "gateResolution"), 2**20)) if on_grid else None
    return polygon(x, y, table(element, "vertex", "coordinate"), resolution)


def _ellipse(element: Element, x: g.Axis, y: g.Axis) -> g.Ellipse:
    if not (x.scale and y.scale):
        raise InputError("It is an ellipse, and the workspace does not give the scales of its axes.")
    foci, edge = (table(element, f"{part}/vertex", "coordinate") for part in ("foci", "edge"))
    if [len(point) for point in foci] != [2, 2] or [len(point) for point in edge] != [2, 2, 2, 2]:
        raise InputError("An ellipse needs two foci and four points on its edge.")
    # The ends of the shorter axis are rounded to whole channels; the foci give its length exactly.
    focal = np.subtract(foci[0], foci[1]) / 2
    major = max(dist(edge[0], edge[1]), dist(edge[2], edge[3])) / 2
    covariance = (major**2 - focal @ focal) * np.eye(2) + np.outer(focal, focal)
    per_channel = np.array([x.ends[1], y.ends[1]], float) / DISPLAY_CHANNELS
    axes = [replace(axis, units="scale") for axis in (x, y)]
    return g.Ellipse(
        axes, np.mean(foci, axis=0) * per_channel, covariance * np.outer(per_channel, per_channel)
    )

"""Writing Gating-ML 2.0.

The standard part says as much as the standard can. The whole tree goes into ``custom_info`` beside it.
"""

import re
from collections.abc import Mapping
from dataclasses import asdict, replace
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from cytokit._core.errors import InputError, listing
from cytokit._core.log import logger
from cytokit.io._gates.elements import NOT_XML, parse
from cytokit.io._gates.gatingml import BOOLEANS, SCALES, digest
from cytokit.methods import gates as g
from cytokit.methods.gates.logic import Boolean, Population
from cytokit.methods.gates.scales import LN10
from cytokit.methods.gates.shapes import Path

NAMESPACES = {
    f"xmlns:{key}": f"http://www.isac-net.org/std/Gating-ML/v2.0/{name}"
    for key, name in (("gating", "gating"), ("transforms", "transformations"), ("data-type", "datatypes"))
}


def to_gatingml(tree: g.GateTree) -> str:
    """Write a tree as a document that validates against the standard's schema."""
    writer = _Writer(tree)
    for path in tree.paths:
        try:
            writer.gate(tree.gates[path], writer.names[path], path[:-1], path[-1])
        except InputError as error:
            raise InputError(f"Cannot export the gate {'/'.join(path)!r}. {error}") from None
    if writer.from_layers:
        logger.warning(
            "The gates on %s read X or a layer, so other programs need files that hold those same values. "
            "After ck.tl.gate, ck.get.gates(adata) gives the tree with their compensation and scale.",
            listing(writer.from_layers),
        )
    root = writer.root
    own = SubElement(SubElement(root, "data-type:custom_info"), "cytokit")
    indent(root)
    own.set("digest", digest(parse(document(root))))
    own.text = tree.to_json()
    return document(root)


def document(root: Element) -> str:
    """Write XML, without the characters that it forbids."""
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n' + NOT_XML.sub("\ufffd", tostring(root, "unicode")) + "\n"
    )


def add(parent: Element, tag: str, attributes: Mapping[str, object] | None = None) -> Element:
    """Add an element. Attributes without a namespace take the element's, and ``None`` leaves one out."""
    prefix = tag.partition(":")[0]
    named = {key if ":" in key else f"{prefix}:{key}": value for key, value in (attributes or {}).items()}
    return SubElement(parent, tag, {key: str(value) for key, value in named.items() if value is not None})


def add_numbers(
    parent: Element, row: str, entry: str, values: object, attribute: str = "data-type:value"
) -> None:
    """Add rows of numbers, such as vertices or a matrix."""
    for numbers in np.atleast_2d(np.asarray(values)).tolist():
        element = add(parent, row)
        for value in numbers:
            add(element, entry, {attribute: value})


def add_channels(parent: Element, *names: str) -> None:
    """Name the channels of a dimension or a matrix."""
    for name in names:
        add(parent, "data-type:fcs-dimension", {"name": name})


class _Writer:
    def __init__(self, tree: g.GateTree) -> None:
        self.root = Element("gating:Gating-ML", NAMESPACES)
        self.from_layers: dict[str, None] = {}
        self._taken = {"FCS", "uncompensated"}
        self._defined: dict[object, str] = {}
        self.names = {path: self._identifier(label) for path, label in tree.labels.items()}

    def gate(self, gate: g.Gate, name: str, parent: Path, label: str | None = None) -> None:
        if isinstance(gate, Population):
            gate = g.And(gate)
        if isinstance(gate, g.Not) and len(gate.operands) > 1:
            gate = g.And(*map(g.Not, gate.operands))
        gate = gate if isinstance(gate, Boolean) else _standard_shape(gate)
        tag = {g.Rectangle: "Rectangle", g.Polygon: "Polygon", g.Ellipse: "Ellipsoid"}.get(
            type(gate), "Boolean"
        )
        element = Element(f"gating:{tag}Gate", {"gating:id": name})
        if parent:
            element.set("gating:parent_id", self.names[parent])
        if label not in (None, name):
            SubElement(SubElement(add(element, "data-type:custom_info"), "cytokit"), "name").text = label
        match gate:
            case g.Rectangle():
                for axis, (low, high) in gate.ranges:
                    self._dimension(element, axis, min="-INF" if low is high is None else low, max=high)
            case g.Polygon():
                for axis in gate.axes:
                    self._dimension(element, axis)
                add_numbers(element, "gating:vertex", "gating:coordinate", gate.vertices)
            case g.Ellipse():
                for axis in gate.axes:
                    self._dimension(element, axis)
                add_numbers(element, "gating:mean", "gating:coordinate", gate.centre)
                add_numbers(
                    add(element, "gating:covarianceMatrix"), "gating:row", "gating:entry", gate.covariance
                )
                add(element, "gating:distanceSquare", {"data-type:value": gate.distance_square})
            case Boolean():
                operation = add(
                    element, "gating:" + next(tag for tag in BOOLEANS if BOOLEANS[tag] is type(gate))
                )
                operands = [self._operand(operand, name, parent) for operand in gate.operands]
                # The schema wants two operands of "and" and "or".
                for operand in operands * (1 if isinstance(gate, g.Not) or len(operands) > 1 else 2):
                    add(operation, "gating:gateReference", {"ref": operand})
        self.root.append(element)

    def _operand(self, gate: g.Gate, owner: str, parent: Path) -> str:
        if isinstance(gate, Population):
            return self.names[tuple(gate.path)]
        self.gate(gate, name := self._identifier(f"{owner}_part"), parent)
        return name

    def _dimension(self, gate: Element, axis: g.Axis, **limits: object) -> None:
        if axis.layer:
            self.from_layers[str(axis.channel)] = None
        ratio, matrix = axis.channel if isinstance(axis.channel, g.Ratio) else None, axis.compensation
        channels = [ratio.x, ratio.y] if ratio else [str(axis.channel)]
        compensation = "FCS" if matrix == "file" else "uncompensated"
        if isinstance(matrix, g.Spillover) and any(matrix.unmix(name) != {name: 1} for name in channels):
            compensation = self._matrix(matrix)
            dyes = dict(zip(matrix.dyes, _dye_names(matrix), strict=True))
            channels = [dyes.get(name, name) for name in channels]
        references = {"compensation-ref": compensation, "transformation-ref": self._scale(axis)}
        element = add(gate, "gating:dimension", references | limits)
        if ratio:
            definition = add(
                self.root, "transforms:transformation", {"id": (name := self._identifier("Ratio"))}
            )
            add_channels(
                add(definition, "transforms:fratio", {"A": ratio.a, "B": ratio.b, "C": ratio.c}), *channels
            )
            add(element, "data-type:new-dimension", {"transformation-ref": name})
        else:
            add_channels(element, *channels)

    def _scale(self, axis: g.Axis) -> str | None:
        if axis.scale is None and axis.ends == (None, None):
            return None
        scale = axis.scale or g.Linear(1.0)
        if (scale, axis.ends) not in self._defined:
            tag = next(tag for tag in SCALES if SCALES[tag] is type(scale))
            name = self._defined[scale, axis.ends] = self._identifier(tag)
            attributes = {"id": name, "boundMin": axis.ends[0], "boundMax": axis.ends[1]}
            definition = add(self.root, "transforms:transformation", attributes)
            add(definition, f"transforms:{tag}", {key.upper(): value for key, value in asdict(scale).items()})
        return self._defined[scale, axis.ends]

    def _matrix(self, matrix: g.Spillover) -> str:
        if matrix not in self._defined:
            name = self._defined[matrix] = self._identifier(matrix.name or "Spillover")
            element = add(self.root, "transforms:spectrumMatrix", {"id": name})
            add_channels(add(element, "transforms:fluorochromes"), *_dye_names(matrix))
            add_channels(add(element, "transforms:detectors"), *matrix.detectors)
            add_numbers(element, "transforms:spectrum", "transforms:coefficient", matrix.matrix, "value")
        return self._defined[matrix]

    def _identifier(self, label: str) -> str:
        stem = re.sub(r"[^\w.-]+", "_", label.replace("+", "pos"), flags=re.ASCII)
        name = stem = stem if stem[:1].isalpha() else f"Gate_{stem}"
        while name in self._taken:
            name = f"{stem}_{len(self._taken)}" if name == stem else f"{name}_"
        self._taken.add(name)
        return name


def _dye_names(matrix: g.Spillover) -> list[str]:
    return [f"Comp-{dye}" if dye in matrix.detectors else dye for dye in matrix.dyes]


def _standard_shape(gate: g.Gate) -> g.Gate:
    """Redraw a gate with what the standard has. Only a polygon or an ellipse on other scales is traced."""
    old = getattr(gate, "axes", ())
    new = [_standard_axis(axis) for axis in old]
    same_places = all(axis.gain == 1 and not isinstance(axis.scale, g.Biexponential) for axis in old)
    match gate:
        case g.Rectangle():
            return g.Rectangle([_standard_range(axis, limits) for axis, limits in gate.ranges])
        case g.Polygon() if same_places:
            return g.Polygon(new[0], new[1], gate.places)
        case g.Ellipse() if same_places:
            return replace(gate, axes=new)
        case g.Polygon() | g.Ellipse() if len(old) == 2:
            columns = zip(old, new, gate.outline()[:-1].T, strict=True)
            places = [
                to.scale.forward(x / axis.gain) if to.scale else x / axis.gain for axis, to, x in columns
            ]
            return g.Polygon(new[0], new[1], np.column_stack(places))
    raise InputError("Gating-ML has no gate of this kind on these scales. Save the tree as .json.")


def _standard_range(axis: g.Axis, limits: tuple) -> tuple[g.Axis, tuple]:
    if axis.units == "scale" and axis.gain == 1 and not isinstance(axis.scale, g.Biexponential):
        return _standard_axis(axis), limits
    low, high = limits
    if axis.units == "scale":  # a limit past an end of the scale takes the cells that are piled up there
        bottom, top = axis.place([-np.inf, np.inf])
        low, high = (
            None if low is None or low <= bottom else low,
            None if high is None or high > top else high,
        )
    values = tuple(
        None if limit is None else float(axis.as_values(limit)) / axis.gain for limit in (low, high)
    )
    return replace(axis.source, gain=1.0), values


def _standard_axis(axis: g.Axis) -> g.Axis:
    scale = axis.scale
    if isinstance(scale, g.Arcsinh) and axis.gain == 1:
        return replace(axis, scale=_as_fasinh(scale.cofactor), units="scale")
    if axis.gain == 1 and not isinstance(scale, g.Biexponential):
        return replace(axis, units="scale")
    is_biexponential = isinstance(scale, g.Biexponential)
    new = replace(
        axis.source, gain=1.0, scale=_as_fasinh(-getattr(scale, "width", 0)) if is_biexponential else None
    )
    low, high = (end if np.isfinite(end) else None for end in new.place(axis.span / axis.gain).tolist())
    return replace(new, ends=(low, high))


def _as_fasinh(cofactor: float) -> g.Fasinh:
    return g.Fasinh(cofactor * float(np.sinh(1)), 1 / LN10)

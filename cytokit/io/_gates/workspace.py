"""Writing a FlowJo 10 workspace, with the elements and attributes that FlowJo 10.8 writes."""

from collections import Counter
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import count
from urllib.parse import quote
from uuid import NAMESPACE_OID, uuid5
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.errors import InputError, listing
from cytokit._core.log import progress
from cytokit._core.row_blocks import Rows
from cytokit._study.axes import AxisReader
from cytokit._study.records import FileRecord
from cytokit._study.sample_gates import for_study, plan
from cytokit.io._gates.export import NAMESPACES, document
from cytokit.io._gates.flowjo import ALL_SAMPLES
from cytokit.io._gates.workspace_axes import FileAxes
from cytokit.io._gates.workspace_gates import plain_gates, shape_element, shape_of
from cytokit.methods import gates as g
from cytokit.methods.gates.logic import references, shapes
from cytokit.methods.gates.membership import in_dependency_order, memberships
from cytokit.methods.gates.shapes import Gate, Path

_TEXT = {"font": "SansSerif", "size": "11", "name": "", "style": "plain", "color": "#000000"}
_TEXT |= {"background": "#00ffffff", "just": "left"}
_NODE = {"annotation": "", "expanded": "1", "sortPriority": "10"}
_CYTOMETER = {
    "name": "GENERIC",
    "cyt": "",
    "useFCS3": "1",
    "extraNegs": "0",
    "widthBasis": "-10",
    "linMin": "0",
}
_CYTOMETER |= {"logMin": "1", "linMax": "10000", "logMax": "10000", "linearRescale": "1", "logRescale": "1"}
_CYTOMETER |= {
    "linFromKW": "1",
    "logFromKW": "1",
    "useGain": "0",
    "useTransform": "0",
    "transformType": "LOG",
}
_PLOT = {
    "level": "5%",
    "smoothingHighResolution": "1",
    "contourHighResolution": "1",
    "graphResolution": "256",
}
_PLOT |= {"histogramSmoothingCount": "0", "showOutliers": "0", "drawLargeDots": "0", "dotsToDraw": "0"}
_PLOT |= {
    "tint": "le.chartfill.tinted.40",
    "lineWeight": "le.lineweight.normal",
    "lineStyle": "le.linestyle.solid",
}
_LABELS = {
    "showGrid": "0",
    "showAxes": "tnlTNL",
    "showGates": "1",
    "showFreqOnPlots": "1",
    "showMedians": "0",
}
_LABELS |= {"showGateNameOnPlots": "1", "showUncomped": "0", "addEventParam": "0", "lastYAxisName": ""}


@dataclass
class _File:
    """A sample of the workspace."""

    record: FileRecord
    axes: FileAxes
    gates: dict[Path, Gate]
    #: Each population's shape, or the populations that it combines.
    definitions: dict[Path, Element]
    counts: dict[Path, int]
    groups: tuple[str, ...]


def to_workspace(tree: g.GateTree, cells: AnnData) -> str:
    """Write a workspace with a sample for each of the cells' files."""
    reader = AxisReader(cells)
    if strays := [sample for sample, records in reader.records.items() if not records]:
        raise InputError(
            f"A workspace is for FCS files, and {listing(strays)} did not come from any. "
            "Read the files with ck.io.read_study, or export Gating-ML (.xml)."
        )
    if schema.SUPERCELL_SIZE in cells.obs:
        raise InputError("A workspace is for single cells. Give those, and not their supercells.")
    own, matches = for_study(tree, reader)
    own = own.with_axes(lambda axis: _from_files(axis, reader))
    files = []
    for sample, rows in progress(
        adapter.group_rows(adapter.samples(cells)).items(), "workspace", unit="sample"
    ):
        groups = source.groups if (source := tree.files.get(matches.get(sample, ""))) else ()
        plan(own, reader, sample)
        try:
            gates = plain_gates(own.gates_of(sample))
            files += [_file(reader, record, sample, rows, gates, groups) for record in reader.records[sample]]
        except InputError as error:
            raise InputError(f"Cannot write the gates of sample {sample!r} for FlowJo. {error}") from None
    return document(_Writer(files).root)


def _from_files(axis: g.Axis, reader: AxisReader) -> g.Axis:
    """Describe an axis that has a scale of its own, and reads a layer, by the steps that made the layer."""
    if not axis.layer or (source := reader.pin(axis.source)).layer:
        return axis
    return replace(source, scale=axis.scale or source.scale, units=axis.units, ends=axis.ends)


def _file(
    reader: AxisReader, record: FileRecord, sample: str, rows: Rows, gates: dict[Path, Gate], groups: tuple
) -> _File:
    axes = FileAxes(
        reader, record, sample, rows, [shape for gate in gates.values() for shape in shapes(gate)]
    )
    definitions = {}
    for path, gate in gates.items():
        if shape := shape_of(gate):
            definitions[path] = shape_element(shape, axes, inside=shape is gate)
        else:
            definitions[path] = Element("Dependents")
            definitions[path].extend(Element("Dependent", name="/".join(other)) for other in references(gate))
    counts: dict[Path, int] = {(): record.n_events}
    if len(reader.records[sample]) == 1 and adapter.count_rows(rows) == record.n_events:
        masks = memberships(in_dependency_order(gates), reader.block(sample, rows), record.n_events)
        counts = {path: int(mask.sum()) for path, mask in masks.items()}
    return _File(record, axes, gates, definitions, counts, groups)


class _Writer:
    def __init__(self, files: list[_File]) -> None:
        self._identifiers = (f"ID{number}" for number in count(1))
        about = {
            "version": "20.0",
            "flowJoVersion": "10.8.1",
            "drawRowBorders": "1",
            "drawColumnBorders": "1",
        }
        about |= {"hideCompNodes": "1", "curGroup": ALL_SAMPLES, "groupPaneHeight": "-1"}
        root = self.root = Element("Workspace", about | NAMESPACES)
        SubElement(
            root, "WindowPosition", x="0", y="0", width="700", height="720", displayed="1", panelState=""
        )
        SubElement(root, "TextTraits", _TEXT)
        columns = SubElement(root, "Columns")
        for key, width in ("name", "300"), ("statistic", "140"), ("ncells", "140"):
            SubElement(SubElement(columns, "TColumn", width=width), "Property", key=f"fj.appnode.prop.{key}")
        self._matrices = SubElement(root, "Matrices")
        cytometer = SubElement(SubElement(root, "Cytometers"), "Cytometer", _CYTOMETER)
        SubElement(SubElement(cytometer, "LinParams"), "Param").text = "time"
        cytometer.extend(map(Element, ["LogParams", "FilterParams", "TransformStore"]))
        self._common = _common(files)
        self._add_groups(files)
        samples = SubElement(root, "SampleList")
        for number, (file, name) in enumerate(zip(files, _names(files), strict=True), 1):
            self._add_sample(samples, file, name, str(number))
        SubElement(root, "TableEditor", title="FlowJo Tables")
        SubElement(root, "LayoutEditor", title="FlowJo Layouts")
        root.extend(map(Element, ["Scripts", "Exports", "SOPS", "experiment", "weights"]))
        indent(root)

    def _add_groups(self, files: list[_File]) -> None:
        groups = SubElement(self.root, "Groups")
        for name in dict.fromkeys([ALL_SAMPLES, *(name for file in files for name in file.groups)]):
            node = SubElement(groups, "GroupNode", _NODE, name=name, owningGroup=name, count="-1")
            _add_graph(node, ["", ""])
            if name == ALL_SAMPLES:
                self._add_populations(node, self._common, (), {})
            look = {"role": "ws.group.dlog.test", "key": "", "synchronized": "0", "foreground": "#000000"}
            group = SubElement(
                node, "Group", look, name=name, live=str(int(name == ALL_SAMPLES)), fontStyle="bold"
            )
            SubElement(group, "Criteria")
            members = SubElement(group, "SampleRefs")
            for number, file in enumerate(files, 1):
                if name == ALL_SAMPLES or name in file.groups:
                    SubElement(members, "SampleRef", sampleID=str(number))
            SubElement(group, "Keywords")

    def _add_sample(self, samples: Element, file: _File, name: str, number: str) -> None:
        sample = SubElement(samples, "Sample")
        SubElement(sample, "DataSet", uri=f"file:{quote(file.record.file)}", sampleID=number)
        if (matrix := file.axes.spillover()) is not None:
            identifier = str(uuid5(NAMESPACE_OID, ascii(tostring(matrix, "unicode"))))
            matrix.set("transforms:id", identifier)
            if all(other.get("transforms:id") != identifier for other in self._matrices):
                self._matrices.append(deepcopy(matrix))
            sample.append(matrix)
        sample.append(file.axes.scales())
        keywords = SubElement(sample, "Keywords")
        for key, value in file.axes.keywords.items():
            SubElement(keywords, "Keyword", name=key, value=value)
        total = str(file.counts[()])
        node = SubElement(
            sample, "SampleNode", _NODE, name=name, owningGroup="", count=total, sampleID=number
        )
        _add_graph(node, _plot(file, ()))
        self._add_populations(node, file, (), {})

    def _add_populations(self, node: Element, file: _File, parent: Path, above: Mapping[str, str]) -> None:
        children = [path for path in file.gates if path[:-1] == parent]
        holder = SubElement(node, "Subpopulations") if children else node
        for path in children:
            gate, definition = file.gates[path], deepcopy(file.definitions[path])
            is_common = path in self._common.gates and _text(definition) == _text(
                self._common.definitions[path]
            )
            tag = "Population" if shape_of(gate) else f"{type(gate).__name__}Node"
            population = SubElement(holder, tag, _NODE, name=path[-1], owningGroup=ALL_SAMPLES * is_common)
            population.set("count", str(file.counts.get(path, -1)))
            _add_graph(population, _plot(file, path))
            identifier = next(self._identifiers)
            if tag == "Population":
                SubElement(population, "Gate", {"gating:id": identifier, **above}).append(definition)
            else:
                if tag == "NotNode" and shape_of(file.gates[negated := references(gate)[0]]):
                    copy = deepcopy(file.definitions[negated])
                    SubElement(population, "Gate", {"gating:id": identifier, **above}).append(copy)
                population.append(definition)
            has_gate = population.find("Gate") is not None
            self._add_populations(
                population, file, path, {"gating:parent_id": identifier} if has_gate else {}
            )


def _common(files: list[_File]) -> _File:
    """Give the populations that every file has, each with its commonest gate: those of the group."""
    common = replace(files[0], gates={}, definitions={}, counts={})
    for path in files[0].gates:
        if all(path in file.gates for file in files):
            texts = [_text(file.definitions[path]) for file in files]
            usual = files[texts.index(Counter(texts).most_common(1)[0][0])]
            if all(other in file.gates for file in files for other in references(usual.gates[path])):
                common.gates[path], common.definitions[path] = usual.gates[path], usual.definitions[path]
    return common


def _names(files: list[_File]) -> list[str]:
    """Name samples as FlowJo does, by ``$FIL``, unless that fails to tell them apart."""
    stated = [file.axes.keywords.get("$FIL", "").strip() or file.record.file for file in files]
    for names in stated, [file.record.file for file in files], [file.record.sample for file in files]:
        if len(set(names)) == len(files):
            return names
    return [f"{file.record.sample} ({number})" for number, file in enumerate(files, 1)]


def _text(element: Element) -> str:
    return tostring(element, "unicode")


def _plot(file: _File, path: Path) -> list[str]:
    """Give the parameters that a population opens on: those of its first child with a shape, else its own."""
    for own in (*(other for other in file.gates if other[:-1] == path), path):
        if own and (shape := shape_of(file.gates[own])):
            return list(map(file.axes.name, shape.axes))
    return _plot(file, path[:-1]) if path else ["", ""]


def _add_graph(node: Element, names: list[str]) -> None:
    look = {"smoothing": "0", "backColor": "#ffffff", "foreColor": "#000000", "fast": "1"}
    graph = SubElement(node, "Graph", look, type="Pseudocolor" if len(names) > 1 else "Histogram")
    for dimension, name in zip("xy", [*names, ""], strict=False):
        SubElement(graph, "Axis", dimension=dimension, name=name, label="", auto="auto")
    SubElement(graph, "GraphSettings", _PLOT)
    environment = SubElement(graph, "GraphEnvironment", _LABELS)
    for name, size in ("Labels", "11"), ("LayoutGates", "11"), ("Numbers", "9"), ("Legend", "9"):
        SubElement(environment, "TextTraits", _TEXT, name=name, size=size)

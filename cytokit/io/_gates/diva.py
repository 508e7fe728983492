"""FACSDiva experiments, exported as XML.

Each gate records the scales of the plot that it was drawn on. Its points are in instrument units on a linear
axis, in decades on a log axis, and in 4,096 channels on a biexponential one. The rules are those that
CytoML follows (Finak et al. 2018, Cytometry A 93:1189), but for the grid, which stored counts show, and
for tubes with compensation turned off, to which CytoML applies the file's matrix.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from xml.etree.ElementTree import Element

import numpy as np

from cytokit._core.errors import InputError, missing
from cytokit.io._gates.elements import Assembly, child, number, stored_counts, text
from cytokit.methods import gates as g
from cytokit.methods.gates.axes import Compensation, numbers
from cytokit.methods.gates.shapes import Path
from cytokit.methods.gates.source_files import SourceFile
from cytokit.methods.gates.tree import MAX_DEPTH

_TOP, _DECADES, _CHANNELS = 262144.0, 4.5, 4096
#: On a dot plot, Diva compares the channels of this coarser grid.
_GRID = 256
#: Diva's clock ticks in hundredths of a second.
_TICKS = 100.0
_BOOLEANS: dict[str, Callable[..., g.Gate]] = {
    "AND_Classifier": g.And,
    "OR_Classifier": g.Or,
    "NOT_Classifier": g.Not,
    "RestOf_Classifier": g.Not,
}
#: All events, and the crossing of a quadrant gate, whose four parts are listed by themselves.
_NOT_POPULATIONS = ("EventSource_Classifier", "Composite_Classifier")


def read(root: Element, assembly: Assembly, group: str | None) -> g.GateTree:
    """Read each tube's gates and compensation. A tube without gates gets those of the global worksheet."""
    experiment = child(root, "experiment")
    sheets = {text(sheet, "name"): _nodes(sheet) for sheet in experiment.iter("worksheet_template")}
    specimens = experiment.findall("specimen")
    names = [text(specimen, "name") for specimen in specimens]
    if group is not None and group not in (*names, *sheets):
        raise missing("specimen or global worksheet", group, [*names, *sheets])
    sheet = None if group in names else group
    usual = next((nodes for nodes in sheets.values() if _has_gates(nodes)), {})
    decades = number(found, None) if (found := experiment.find("log_decades")) is not None else 4.0
    tubes = [
        (name, tube)
        for name, specimen in zip(names, specimens, strict=True)
        for tube in specimen.iterfind("tube")
        if (sheet or group in (None, name)) and tube.findtext("data_filename")
    ]
    for at, (specimen, tube) in enumerate(tubes, 1):
        own = _nodes(tube)
        nodes = sheets[sheet] if sheet else own if _has_gates(own) else usual
        counts = stored_counts({path: node.findtext("num_events") for path, node in own.items()})
        file = tube.findtext("data_filename", "")
        keywords = {"$FIL": file, "GUID": tube.findtext("keywords/keyword[@name='GUID']/value", "").strip()}
        source = SourceFile(
            (file, f"{specimen}_{text(tube, 'name')}"),
            {key: value for key, value in keywords.items() if value},
            (specimen,),
            counts if nodes is own and counts.get(()) else {},  # zeros mean that nothing was counted
        )
        assembly.add_sample(file, at, _Gates(nodes, tube, decades).makers, source)
    if not tubes:  # an experiment template
        makers = _Gates(sheets[sheet] if sheet else usual, Element("tube"), decades).makers
        return assembly.finish(g.GateTree(assembly.build(makers)))
    return assembly.of_samples()


def _nodes(holder: Element) -> dict[Path, Element]:
    """Give gates by their paths, with all events under the empty one."""
    nodes = {_path(text(gate, "fullname")): gate for gate in holder.iterfind("gates/gate")}
    return {
        path: node for path, node in nodes.items() if not path or node.get("type") not in _NOT_POPULATIONS
    }


def _has_gates(nodes: Mapping[Path, Element]) -> bool:
    return any(nodes.keys())


def _path(name: str) -> Path:
    if name.count("\\") > MAX_DEPTH:
        raise InputError(f"A population is over {MAX_DEPTH} gates deep.")
    return tuple(name.split("\\")[1:])


class _Gates:
    def __init__(self, nodes: Mapping[Path, Element], tube: Element, decades: float) -> None:
        self._nodes, self._settings, self._decades = nodes, tube.find("instrument_settings"), decades
        self.makers = {path: partial(self._gate, path) for path in nodes if path}

    def _gate(self, path: Path) -> g.Gate:
        node = self._nodes[path]
        kind = text(node, "type")
        if kind in _BOOLEANS:
            inputs = [_path(entry.text or "") for entry in node.iterfind("input")]
            if not inputs or not all(path and path in self._nodes for path in inputs):
                raise InputError("It combines populations that the tube does not have.")
            return _BOOLEANS[kind](*inputs)
        if (region := node.find("region")) is None:
            raise InputError(f"It is a {kind} without a region.")
        return self._shape(node, region)

    def _shape(self, node: Element, region: Element) -> g.Gate:
        kind = text(region, "type")
        if kind not in ("INTERVAL_REGION", "RECTANGLE_REGION", "POLYGON_REGION"):
            raise InputError(f"It is a {kind}.")
        axes, columns = [], []
        for key in "x" if kind == "INTERVAL_REGION" else "xy":
            stated = numbers([number(point, key) for point in region.iter("point")], (None,), "Its points")
            axis, column = self._axis(node, key, text(region, f"{key}parm"), np.array(stated))
            axes.append(axis)
            columns.append(column)
        if len(columns[0]) < 2:
            raise InputError("It has no points.")
        points = np.column_stack(columns)
        is_box = len(points) == 4 and (points == np.roll(points, 1, axis=0)).any(axis=1).all()
        is_quadrant = node.findtext("input") not in (None, node.findtext("parent"))
        if kind == "INTERVAL_REGION":
            return g.Rectangle([_range(axes[0], points[:, 0])])
        if not (is_box or is_quadrant):
            return g.Polygon(axes[0], axes[1], points, _GRID, truncate=True)
        corners = np.floor(points * _GRID) / _GRID
        if not is_box:  # the four parts of a quadrant share their edges, and no channel
            return g.Polygon(axes[0], axes[1], corners)
        ends = np.array([corners.min(axis=0), corners.max(axis=0) + (0 if is_quadrant else 1 / _GRID)])
        return g.Rectangle(list(map(_range, axes, ends.T)))

    def _axis(self, node: Element, key: str, channel: str, stated: np.ndarray) -> tuple[g.Axis, np.ndarray]:
        """Give a gate's axis, and the places of its points on it."""
        is_log, is_scaled = (
            node.findtext(f"is_{key}_parameter_{flag}") == "true" for flag in ("log", "scaled")
        )
        axis = g.Axis(channel, g.Linear(_TOP), self._compensation, ends=(0.0, 1.0))
        if channel.lower() == "time":
            axis = replace(axis, compensation=None, gain=_TICKS, ends=(None, None))
        if is_log and is_scaled:
            below_zero = max(abs(number(child(node, f"{key}_parameter_scale_value"), None)), 1)
            width = min(max((_DECADES - np.log10(_TOP / below_zero)) / 2, 0), _DECADES / 2)
            axis, places = replace(axis, scale=g.Logicle(_TOP, float(width), _DECADES)), stated / _CHANNELS
        elif is_log:
            axis = replace(axis, scale=g.Log(_TOP, self._decades))
            places = (stated - np.log10(_TOP)) / self._decades + 1
        else:
            places = stated / (_CHANNELS if is_scaled else _TOP)
        # A point in the first or last channel is on the border, where the cells beyond it are piled.
        edge = 1 / _CHANNELS
        places = np.where((places >= 1 - edge) & (places < 1), 1.0, places)
        return axis, np.where((places > 0) & (places < edge), 0.0, places)

    @cached_property
    def _compensation(self) -> Compensation:
        if self._settings is None:
            return "file"
        if self._settings.findtext("compensation_enabled") == "false":
            return None
        weights = {
            text(parameter, "name"): [number(entry, None) for entry in entries]
            for parameter in self._settings.iterfind("parameter")
            if (entries := parameter.findall("compensation/compensation_coefficient"))
        }
        if not weights:
            return "file"
        names = list(weights)
        inverse = np.zeros((len(names), len(names)))
        for column, (name, own) in enumerate(weights.items()):
            # Areas are compensated by areas, and heights by heights.
            rows = [at for at, other in enumerate(names) if len(own) == len(names) or other[-2:] == name[-2:]]
            if len(rows) != len(own):
                return "file"
            inverse[rows, column] = own
        # Channels that compensation leaves alone need not be in the file.
        differs = inverse != np.eye(len(names))
        if not (used := differs.any(axis=0) | differs.any(axis=1)).any():
            return None
        detectors = tuple(np.array(names)[used].tolist())
        stated = g.Spillover(inverse[np.ix_(used, used)], detectors, name="Diva")
        return replace(stated, matrix=stated.inverse)


def _range(axis: g.Axis, places: np.ndarray) -> tuple[g.Axis, tuple]:
    low, high = float(places.min()), float(places.max())
    bottom, top = axis.place([-np.inf, np.inf])
    return axis, (None if low <= bottom <= high else low, None if low <= top <= high else high)

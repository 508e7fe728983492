"""The axes of a sample in a FlowJo workspace: its matrix, its scales and its units."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from cytokit._core.errors import InputError
from cytokit._formats.fcs import text as keyword
from cytokit._study.sample_gates import ACQUIRED
from cytokit.io._gates.elements import number, optional, table, text
from cytokit.io._gates.gatingml import read_scale
from cytokit.io._gates.regions import bounded
from cytokit.methods import gates as g
from cytokit.methods.gates.axes import Compensation
from cytokit.methods.gates.scales import LN10
from cytokit.methods.scales import Scale


class SampleAxes:
    """Turns FlowJo's names for a sample's parameters, such as ``Comp-PE-A``, into axes."""

    def __init__(
        self, sample: Element, keywords: Mapping[str, str], matrices: dict[g.Spillover, g.Spillover]
    ) -> None:
        self._keywords, self._matrices = keywords, matrices
        self._matrix = sample.find("spilloverMatrix")
        self._derived = {parameter.get("name") for parameter in sample.iterfind("DerivedParameters/*")}
        self._scales = {
            parameter.get("name"): scale
            for scale in sample.iterfind("Transformations/*")
            for parameter in scale.iterfind("parameter")
        }
        self._prefixes = parameter_prefixes(keywords)

    def axis(self, name: str, *, needs_scale: bool = True) -> g.Axis:
        """Make a parameter's axis, whose coordinates are in FlowJo's units."""
        if name in self._derived:
            raise InputError(f"It is drawn on {name!r}, a parameter that FlowJo derived.")
        channel, compensation = self._compensated(name)
        element = self._scales.get(name, self._scales.get(channel))
        try:
            scale = None if element is None else _scale(element)
        except InputError:
            if needs_scale:
                raise
            scale = None
        gain = 1.0 if compensation else self._gain(channel, element)
        return bounded(g.Axis(channel, scale, compensation, units="instrument", gain=gain))

    def _compensated(self, name: str) -> tuple[str, Compensation]:
        matrix = self._matrix
        prefix, suffix = (
            ("Comp-", "") if matrix is None else (matrix.get("prefix", ""), matrix.get("suffix", ""))
        )
        channel = name.removeprefix(prefix).removesuffix(suffix)
        if name != prefix + channel + suffix or (name != channel and name in self._prefixes):
            return name, None
        if matrix is None or matrix.find("spillover") is None:
            return channel, "file" if name != channel else None
        return channel, self._spillover if channel in self._spillover.dyes else None

    @cached_property
    def _spillover(self) -> g.Spillover:
        matrix = self._matrix
        assert matrix is not None
        if matrix.get("spectral") == "1" and (method := matrix.get("weightOptAlgorithmType", "OLS")) != "OLS":
            raise InputError(f"Its matrix unmixes by {method}, and only ordinary least squares is supported.")
        dyes = tuple(text(row, "parameter") for row in matrix.iterfind("spillover"))
        detectors = tuple(text(entry, "parameter") for entry in matrix.iterfind("spillover[1]/coefficient"))
        stated = g.Spillover(
            table(matrix, "spillover", "coefficient"), detectors, dyes, matrix.get("name", "")
        )
        gains = [self._gain(detector, None) for detector in detectors]
        spillover = g.Spillover(np.divide(stated.matrix, gains), detectors, dyes, stated.name)
        return self._matrices.setdefault(spillover, spillover)

    def _gain(self, channel: str, scale: Element | None) -> float:
        """Give FlowJo's units over the standard's: it has its own clock, and does not divide by ``$PnG``."""
        (own,) = (None,) if scale is None else optional(scale, "gain")
        if channel.lower() == "time":
            return 1.0 if own in (None, 1) else own / keyword.multiplier(self._keywords.get("$TIMESTEP"))
        return file_gain(self._keywords, self._prefixes.get(channel)) if own in (None, 1) else 1.0


def parameter_prefixes(keywords: Mapping[str, str]) -> dict[str, str]:
    """Give the start of each parameter's keywords, such as ``$P3``, under FlowJo's name for it."""
    # FlowJo writes a slash in a name as an underscore, and numbers its own parameters past $PAR.
    prefixes = (f"$P{n + 1}" for n in range(min(keyword.integer(keywords.get("$PAR")) or 0, len(keywords))))
    return {keywords.get(f"{prefix}N", "").replace("/", "_"): prefix for prefix in prefixes}


def file_gain(keywords: Mapping[str, str], prefix: str | None) -> float:
    """Give the gain that the standard divides a parameter by."""
    is_logarithmic = keyword.number(keywords.get(f"{prefix}E", "0").partition(",")[0])
    return 1.0 if is_logarithmic else keyword.multiplier(keywords.get(f"{prefix}G"))


def stand_in_sample(root: Element, group: Element | None, parameters: Iterable[str]) -> Element:
    """Give a template's gates the matrix and scales that FlowJo would give a new file."""
    sample = Element("Sample")
    matrix = None if group is None else group.find(".//spilloverMatrix")
    if matrix is not None and matrix.get("name") != ACQUIRED:
        sample.append(matrix)
    scales = SubElement(sample, "Transformations")
    stored = [*root.iterfind("Cytometers//Transforms/*"), *root.iterfind("SampleList//Transformations/*")]
    known = {parameter.get("name") for scale in stored for parameter in scale.iterfind("parameter")}
    scales.extend(stored)
    for cytometer in root.findall("Cytometers/Cytometer")[:1]:
        for name in parameters:
            if known.isdisjoint([name, name.removeprefix("Comp-")]) and name.lower() != "time":
                SubElement(SubElement(scales, *_preferred_scale(cytometer, name)), "parameter", name=name)
    return sample


def biexponential(width: float, negative: float, positive: float, top: float) -> g.Biexponential:
    """Make FlowJo's scale. A width basis nearer to zero than -1 leaves no linear part, as -1 does."""
    return g.Biexponential(-max(abs(width), 1.0), negative, positive, top)


def _preferred_scale(cytometer: Element, name: str) -> tuple[str, dict[str, str]]:
    if re.match("(?i)[FS]SC?\\b", name):
        return "linear", {"minRange": cytometer.get("linMin", "0"), "maxRange": cytometer.get("linMax", "0")}
    bottom, top = (max(limit or 1, 1) for limit in optional(cytometer, "logMin", "logMax"))
    if cytometer.get("transformType") == "LOG" and not name.startswith("Comp-"):
        return "log", {"offset": str(bottom), "decades": str(np.log10(top / bottom))}
    shape = {"width": cytometer.get("widthBasis", "-10"), "neg": cytometer.get("extraNegs", "0")}
    return "biex", shape | {"pos": str(np.log10(top) - 1), "maxRange": str(top)}


def _scale(element: Element) -> Scale | None:
    match element.tag:
        case "linear":
            low, high = (limit or 0.0 for limit in optional(element, "minRange", "maxRange"))
            return g.Linear(high, 0 - low) if low < high else None
        case "log":
            decades = min(number(element, "decades"), 300)
            return g.Log(number(element, "offset") * 10**decades, decades)
        case "biex":
            return biexponential(*(number(element, key) for key in ("width", "neg", "pos", "maxRange")))
        case "fasinh":  # FlowJo's axis starts at -10^A, and not A decades below zero as in the standard
            scale = g.Fasinh(number(element, "T"), number(element, "M"))
            bottom = 10 ** min(number(element, "A"), 300)
            return g.Fasinh(scale.t, scale.m, float(np.arcsinh(bottom / scale.cofactor)) / LN10)
        case "logicle":  # FlowJo's sliders go further than the standard allows
            t, w, m, a = (number(element, key) for key in "TWMA")
            w = min(max(w, 0), m / 2)
            return g.Logicle(t, w, m, min(max(a, -w), m - 2 * w))
    return read_scale(element)

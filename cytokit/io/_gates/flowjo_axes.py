"""The axes of a sample in a FlowJo workspace: its matrix, its scales and its units."""

from collections.abc import Mapping
from functools import cached_property
from xml.etree.ElementTree import Element

import numpy as np

from cytokit._core.errors import InputError
from cytokit._formats.fcs import text as keyword
from cytokit.io._gates.elements import number, optional, table, text
from cytokit.io._gates.gatingml import read_scale
from cytokit.methods import gates as g
from cytokit.methods.gates.axes import Compensation
from cytokit.methods.gates.shapes import BIEXPONENTIAL_TOP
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
        # FlowJo writes a slash in a name as an underscore, and numbers its own parameters past $PAR.
        prefixes = (
            f"$P{n + 1}" for n in range(min(keyword.integer(keywords.get("$PAR")) or 0, len(keywords)))
        )
        self._prefixes = {keywords.get(f"{prefix}N", "").replace("/", "_"): prefix for prefix in prefixes}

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
        top = BIEXPONENTIAL_TOP if isinstance(scale, g.Biexponential) else 1.0
        gain = 1.0 if compensation else self._gain(channel, element)
        ends = (0.0, top) if scale else (None, None)
        return g.Axis(channel, scale, compensation, units="instrument", ends=ends, gain=gain)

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
        prefix = self._prefixes.get(channel)
        is_logarithmic = keyword.number(self._keywords.get(f"{prefix}E", "0").partition(",")[0])
        gain = keyword.multiplier(self._keywords.get(f"{prefix}G"))
        return 1.0 if is_logarithmic or own not in (None, 1) else gain


def _scale(element: Element) -> Scale | None:
    match element.tag:
        case "linear":
            low, high = (limit or 0.0 for limit in optional(element, "minRange", "maxRange"))
            return g.Linear(high, 0 - low) if low < high else None
        case "log":
            decades = min(number(element, "decades"), 300)
            return g.Log(number(element, "offset") * 10**decades, decades)
        case "biex":
            return g.Biexponential(*(number(element, key) for key in ("width", "neg", "pos", "maxRange")))
    return read_scale(element)

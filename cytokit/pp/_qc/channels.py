"""Which of an object's channels each event filter can use."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.errors import InputError
from cytokit._core.schema import KIND
from cytokit._study.channels import describe_channels, detectors
from cytokit._study.instrument import instrument_of, why_transformed
from cytokit._study.probe import spread_of_cells
from cytokit._study.scale import channel_scales
from cytokit._vocabulary.channels import INTENSITIES

_FORWARD, _SIDE = r"(?<![a-z])(fs|fsc|forward)(?![a-z])|fsc", r"(?<![a-z])(ss|side)(?![a-z])|ssc"
_AREA, _HEIGHT, _WIDTH = r"\b(a|area|int)\b", r"\b(h|height|peak)\b", r"\b(w|width|tof)\b"
#: The masses of EQ four-element beads. The six-element ones share the first two.
_BEAD_MASSES = (
    "ce.?(140|139.9)|140ce",
    "lu.?(175|174.9)|175lu",
    "eu.?15[01]|151eu",
    "eu.?15[23]|153eu",
    "ho.?16[45]|165ho",
)

#: Detectors' names in lower case, by column.
Names: TypeAlias = dict[int, str]


@dataclass(frozen=True)
class Channels:
    """The columns that the filters can use. What a file lacks is empty."""

    names: list[str]
    stains: list[int]
    forward: list[int]  # the area, or the only forward scatter
    side: list[int]
    height: list[int]  # of the forward scatter
    width: list[int]
    viability: list[int]
    beads: list[int]
    dna: list[int]
    length: list[int]
    gaussian: list[int]
    is_mass: bool
    #: Whether the intensities are linear, or on a scale that is known.
    is_linear: bool
    #: Makes a column linear again, where only transformed values are at hand.
    inverses: Mapping[int, Callable[[np.ndarray], np.ndarray]] = field(default_factory=dict)

    def used_by(self, name: str) -> list[int]:
        """List a filter's columns; none if the file does not support it."""
        pulse = self.height or self.width
        return {
            "missing": self.stains,
            "margin": [] if self.is_mass else self.forward + self.side + self.stains,
            "bead": self.beads,
            "low_dna": self.dna,
            "debris": self.forward and self.forward + self.side,
            "doublet": (self.length and self.dna and self.length + self.dna)
            or (pulse and self.forward + pulse),
            "gaussian": self.gaussian,
            "dead": self.viability,
        }[name]


def linear_layer(adata: AnnData) -> str | None:
    """Name the latest layer from before the transform, if there is one."""
    return next((name for name in reversed(schema.LINEAR) if name in adata.layers), None)


def find_channels(adata: AnnData, viability: str | None) -> Channels:
    """Sort the channels by what they measure. An object made elsewhere is sorted by its names."""
    values, described = adapter.matrix(adata, linear_layer(adata)), adata
    if KIND not in adata.var:
        values = spread_of_cells(values, 4000)
        described = AnnData(values, var=describe_channels(detectors(adata), list(map(str, adata.var_names))))
    kinds = described.var[KIND].to_numpy(str)
    is_intensity = np.isin(kinds, INTENSITIES)
    is_marker = np.isin(adapter.channel_roles(adata), schema.MARKER_ROLES)
    if schema.ROLE not in adata.var:
        is_marker &= is_intensity
    names = {column: name.replace("_", "-").lower() for column, name in enumerate(detectors(adata))}
    is_mass = instrument_of(described, values) == "mass"

    inverses = _known_inverses(adata)

    def of_kind(kind: str) -> Names:
        return {column: name for column, name in names.items() if kinds[column] == kind}

    scatter = {column: name for column, name in of_kind("scatter").items() if not re.search(_WIDTH, name)}
    forward = _area(_matching(_FORWARD, scatter))
    named = of_kind("viability")
    dyes = (
        list(_matching(_AREA, named) or named)
        if viability is None
        else adapter.marker_columns(adata, viability)[:1].tolist()
    )
    # Only the filters that learn care about the scale, and telling it takes a while.
    scale_matters = bool(is_mass or dyes or forward)
    return Channels(
        names=adata.var_names.tolist(),
        stains=np.flatnonzero(is_marker).tolist(),
        forward=forward,
        side=_area(_matching(_SIDE, scatter)),
        height=_same_pulse(forward, _HEIGHT, names),
        width=_same_pulse(forward, _WIDTH, names),
        viability=dyes,
        beads=_bead_columns(names, of_kind("stain")) if is_mass else [],
        dna=list(of_kind("dna")) if is_mass else [],
        length=list(of_kind("event_length"))[:1],
        gaussian=list(of_kind("gaussian")) if is_mass else [],
        is_mass=is_mass,
        is_linear=bool(inverses) or not (scale_matters and why_transformed(described, values)),
        inverses=inverses,
    )


def _matching(pattern: str, names: Names) -> Names:
    return {column: name for column, name in names.items() if re.search(pattern, name)}


def _area(names: Names) -> list[int]:
    """Choose the first pulse area, or else the first channel."""
    return list(_matching(_AREA, names) or names)[:1]


def _same_pulse(area: list[int], measure: str, names: Names) -> list[int]:
    """Find another measure of the pulse whose area is given."""
    stems = [re.sub(_AREA, "", names[column]) for column in area]
    found = [at for at, name in _matching(measure, names).items() if re.sub(measure, "", name) in stems]
    return found[:1]


def _bead_columns(names: Names, stains: Names) -> list[int]:
    """Choose masses that no cell is bright in all at once: two if cerium is free, else four or five."""
    cerium, lutetium, *others = (list(_matching(mass, names))[:1] for mass in _BEAD_MASSES)
    if cerium and cerium[0] not in stains:
        return cerium + lutetium
    present = [column for found in (cerium, lutetium, *others) for column in found]
    return present if cerium and len(present) >= 4 else []


def _known_inverses(adata: AnnData) -> dict[int, Callable[[np.ndarray], np.ndarray]]:
    """Find how to undo cytokit's own scales, where the layers from before them are gone."""
    if linear_layer(adata) is None:
        with suppress(InputError):
            return {
                adata.var_names.get_loc(name): scale.inverse for name, scale in channel_scales(adata).items()
            }
    return {}

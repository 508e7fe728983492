"""Which of an object's channels each event filter can use."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

import numpy as np
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.errors import InputError
from cytokit._core.schema import KIND
from cytokit._study.channels import describe_channels, detectors
from cytokit._study.instrument import customary_cofactor, instrument_of, why_transformed
from cytokit._study.probe import spread_of_cells
from cytokit._study.scale import channel_scales
from cytokit._vocabulary.channels import INTENSITIES
from cytokit.methods.qc.filters import MASS_COFACTOR
from cytokit.methods.qc.screen import Channels
from cytokit.methods.scales import Arcsinh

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
    # Only the filters on intensities care about the scale, and telling it takes a while.
    scale_matters = is_mass or viability is not None or "viability" in kinds
    is_linear = bool(inverses) or not (scale_matters and why_transformed(described, values))
    if is_mass and not is_linear:  # mass cytometry has one customary scale
        inverses = dict.fromkeys(np.flatnonzero(is_intensity).tolist(), Arcsinh(MASS_COFACTOR).inverse)

    def of_kind(kind: str) -> Names:
        return {column: name for column, name in names.items() if kinds[column] == kind}

    scatter = {column: name for column, name in of_kind("scatter").items() if not re.search(_WIDTH, name)}
    forward = _area(_matching(_FORWARD, scatter))
    dyes = (
        _area(of_kind("viability"))
        if viability is None
        else adapter.marker_columns(adata, viability).tolist()
    )
    return Channels(
        names=adata.var_names.tolist(),
        stains=np.flatnonzero(is_marker).tolist(),
        forward=forward,
        side=_area(_matching(_SIDE, scatter)),
        height=_same_pulse(forward, _HEIGHT, names),
        width=_same_pulse(forward, _WIDTH, names),
        viability=dyes[:1],
        beads=_bead_columns(names, of_kind("stain")) if is_mass else [],
        dna=list(of_kind("dna")) if is_mass else [],
        length=list(of_kind("event_length"))[:1],
        gaussian=list(of_kind("gaussian")) if is_mass else [],
        is_mass=is_mass,
        # A spectral instrument's usual cofactor would squeeze live and dead together.
        cofactor=min(150, customary_cofactor(described, values)) if dyes and (is_linear or is_mass) else None,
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

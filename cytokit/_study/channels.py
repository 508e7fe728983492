"""A study's channels as ``var``, and the intensities among them."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.errors import InputError, listing
from cytokit._formats.tables import simplify
from cytokit._vocabulary.channels import INTENSITIES, KINDS, read_channels

AUTOFLUORESCENCE = "AF"


def describe_channels(
    channels: Sequence[str], markers: Sequence[str], declared: Sequence[str] = ()
) -> pd.DataFrame:
    """Build ``var`` from ``$PnN``, ``$PnS`` and, where a file has it, ``$PnTYPE``."""
    return _describe(tuple(channels), tuple(markers), tuple(declared)).copy()


@lru_cache(maxsize=32)
def _describe(channels: tuple[str, ...], markers: tuple[str, ...], declared: tuple[str, ...]) -> pd.DataFrame:
    found = read_channels(channels, markers, declared)
    return pd.DataFrame(
        {
            schema.CHANNEL: list(channels),
            schema.MARKER: list(markers),
            schema.ROLE: pd.Categorical([one.role for one in found], schema.ROLES),
            schema.KIND: pd.Categorical([one.kind for one in found], KINDS),
            schema.REASON: [one.reason for one in found],
        },
        unique_names([one.name for one in found], channels, [one.kind != "duplicate" for one in found]),
    )


def detectors(adata: AnnData) -> list[str]:
    """List the channels by their names in the file."""
    return list(map(str, adata.var.get(schema.CHANNEL, adata.var_names).tolist()))


def detector_columns(adata: AnnData, names: Sequence[str]) -> np.ndarray:
    """Find detectors among the channels, or else among the markers; -1 where there is none."""
    known = [detectors(adata), adata.var_names.tolist()]
    # R turns "PE-Cy7-A" into "PE.Cy7.A".
    places = {simplify(name): at for names in known[::-1] for at, name in enumerate(names)}
    exact = {name: at for names in known[::-1] for at, name in enumerate(names)}
    return np.array([exact.get(name, places.get(simplify(name), -1)) for name in names], int)


def intensity_columns(adata: AnnData, markers: adapter.Markers = None) -> np.ndarray:
    """Find the channels that a scale applies to: ``markers``, else all but scatter, time and the like."""
    if markers is not None:
        return adapter.marker_columns(adata, markers)
    roles, chosen = adapter.channel_roles(adata), np.isin(adapter.channel_kinds(adata), INTENSITIES)
    if schema.ROLE in adata.var:
        chosen = np.isin(roles, schema.MARKER_ROLES) | ((roles == "other") & chosen)
    if not chosen.any():
        raise InputError(f"None of {listing(adata.var_names)} is an intensity. Name some with markers=.")
    return np.flatnonzero(chosen)


def stain_columns(adata: AnnData) -> np.ndarray:
    """Find the markers among the intensities, or all of those if none is a marker."""
    columns = intensity_columns(adata)
    markers = columns[np.isin(adapter.channel_roles(adata)[columns], schema.MARKER_ROLES)]
    return markers if len(markers) else columns


def unique_names(names: Sequence[str], channels: Sequence[str], preferred: Sequence[bool]) -> list[str]:
    """Add the channel to names that repeat, except where only one of them is ``preferred``."""
    total = Counter(names)
    claims = Counter(name for name, wanted in zip(names, preferred, strict=True) if wanted)
    return numbered(
        [
            name
            if total[name] == 1 or name == channel or (wanted and claims[name] == 1)
            else f"{name}_{channel}"
            for name, channel, wanted in zip(names, channels, preferred, strict=True)
        ]
    )


def numbered(names: Sequence[str]) -> list[str]:
    """Add a number to the second and later uses of a name."""
    taken, uses, result = set(names), Counter[str](), []
    for name in names:
        uses[name] += 1
        unique = name
        while uses[name] > 1 and unique in taken:
            unique = f"{name}_{uses[name]}"
            uses[name] += unique in taken
        taken.add(unique)
        result.append(unique)
    return result

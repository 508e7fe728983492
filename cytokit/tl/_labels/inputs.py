"""Pairing a study's markers with a reference's, and checking that both are on usable scales."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.adapter import Markers
from cytokit._core.errors import InputError, listing
from cytokit._core.log import logger
from cytokit._study.markers import match_markers
from cytokit._study.same_scale import looks_linear

MarkerMap: TypeAlias = Mapping[str, str | None] | None

_PROBE_CELLS = 4096


def shared_markers(
    adata: AnnData, markers: Markers, offered: Sequence[str], marker_map: MarkerMap
) -> pd.DataFrame:
    """Pair the markers to use with a reference's, as `ck.get.marker_matches` shows them."""
    chosen = adata.var_names[adapter.marker_columns(adata, markers)]
    # A map that serves the whole panel may name markers that are not used here.
    idle = set(adata.var_names) - set(chosen) - set(offered)
    marker_map = {name: other for name, other in (marker_map or {}).items() if not {name, other} & idle}
    matches = match_markers(chosen, offered, marker_map).set_axis(["marker", "reference", "match"], axis=1)
    dropped = matches["marker"][matches["reference"].isna()]
    if len(dropped) == len(chosen):
        raise InputError(
            f"The cells and the reference share no marker. The cells have {listing(chosen)}, and the "
            f"reference {listing(offered)}. Pair them with marker_map=."
        )
    renamed = matches[~matches["match"].isin(["name", "dropped"])]
    if len(renamed):
        logger.info("Matched %s", ", ".join(renamed["marker"] + " = " + renamed["reference"]))
    if len(dropped):
        logger.warning(
            "Not in the reference, so dropped: %s. marker_map= can pair them.", listing(dropped, 60)
        )
    return matches


def find_channels(adata: AnnData, names: Sequence[str], marker_map: MarkerMap) -> pd.DataFrame:
    """Find typed names among all markers, and else among the channels, as `ck.get.marker_matches` shows."""
    table = match_markers(names, adata.var_names, marker_map)[: len(names)]
    if schema.CHANNEL in adata.var:
        free = adata.var[schema.CHANNEL].drop(table["found"].dropna()).astype(str)
        by_channel = {channel.casefold(): name for name, channel in free.items()}
        found = table["wanted"].map(
            lambda name: None if name in (marker_map or {}) else by_channel.get(name.casefold())
        )
        use = table["found"].isna() & found.notna()
        table = table.assign(
            found=table["found"].where(~use, found), match=table["match"].where(~use, "channel")
        )
    return table[["found", "wanted", "match"]].set_axis(["marker", "reference", "match"], axis=1)


def reference_labels(reference: AnnData, label_key: str) -> pd.Categorical:
    """Return a reference's labels, of which there must be two kinds at least."""
    if not isinstance(reference, AnnData):
        raise InputError(
            f"reference takes an AnnData, not a {type(reference).__name__}. "
            "Apply a model with ck.tl.assign_labels."
        )
    labels = adapter.used_labels(adapter.categorical(reference, label_key))
    if not 2 <= len(labels.categories) <= 1000:
        raise InputError(
            f"The reference's obs[{label_key!r}] must name from 2 to 1,000 populations, "
            f"but has {listing(labels.categories, 5)}."
        )
    return labels


def magnitude(values: np.ndarray) -> float:
    """Measure how large the bright values are."""
    return float(np.quantile(np.abs(_probe(values)), 0.99))


def require_same_scale(values: np.ndarray, expected: float) -> None:
    """Refuse values that cannot have been transformed as those that a model learnt from."""
    found = magnitude(values)
    if len(values) >= 100 and max(found, expected) > 6 * min(found, expected):
        raise InputError(
            f"These cells reach about {found:.3g}, but those learnt from reach {expected:.3g}, so they are "
            "not on one scale. Transform both in the same way, or name the right layer."
        )


def require_transformed(values: np.ndarray) -> None:
    """Refuse values that are plainly an instrument's linear ones."""
    if looks_linear(_probe(values)):
        raise InputError(
            f"The values reach {magnitude(values):,.0f} and look untransformed. "
            "Run ck.pp.arcsinh first, or name a transformed layer with layer=."
        )


def _probe(values: np.ndarray) -> np.ndarray:
    return values[:: -(-len(values) // _PROBE_CELLS)]

"""Samples that cannot be compared: copies of one file, and groups measured at another gain."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from cytokit._core import adapter, layers, schema
from cytokit._core.errors import InputError, listing
from cytokit._study.channels import stain_columns
from cytokit._study.instrument import instrument_of
from cytokit._study.probe import spread_of_cells
from cytokit._study.tally import Tally
from cytokit.methods.blocks.groups import group_means, group_sizes

#: Biology moves some markers. Only a gain moves the dim and the bright end of nearly all of them this far.
_FOLD, _SHARE_OF_MARKERS, _FEWEST_MARKERS = 3, 0.8, 3


def require_distinct(cells: Tally) -> None:
    """Refuse samples that hold the same cells. They would pass for replicates that agree perfectly."""
    sizes = group_sizes(cells.sample_of, len(cells.samples), cells.weights)
    if cells.adata.X is None or not pd.Index(sizes[sizes >= 20]).has_duplicates:
        return
    layer = next((name for name in schema.SCALES if name in cells.adata.layers), None)
    values = adapter.matrix(cells.adata, layer)
    means = group_means(values, cells.sample_of, len(sizes), cells.weights)
    spreads = np.nanstd(spread_of_cells(values, 2000), axis=0)
    varying = (spreads > 0) & np.isfinite(means).all(axis=0)
    if varying.sum() < 2:
        return
    places = means[:, varying] / spreads[varying]
    order = np.lexsort([places.sum(axis=1), sizes])
    same = (np.diff(sizes[order]) == 0) & (np.abs(np.diff(places[order], axis=0)).max(axis=1) < 1e-5)
    if (same := same & (sizes[order][1:] >= 20)).any():
        copies = cells.samples[np.union1d(order[:-1][same], order[1:][same])]
        raise InputError(
            f"Some of the samples {listing(copies)} hold identical cells, as copies of one file do. Copies "
            "are not replicates. Check the files, or keep one of each and leave the rest out."
        )


def require_one_gain(cells: Tally, groups: Mapping[str, np.ndarray]) -> None:
    """Refuse compared groups between which all the detectors differ alike."""
    adata = cells.adata
    if len(groups) < 2 or schema.RAW not in layers.layer_names(adata):
        return
    raw, columns = adapter.matrix(adata, schema.RAW), stain_columns(adata)
    if len(columns) < _FEWEST_MARKERS:
        return
    rows = spread_of_cells(np.arange(len(raw)), 20_000)
    rows = rows[(cells.sample_of[rows] >= 0) & np.isfinite(raw[rows]).all(axis=1)]
    ends = {
        name: np.quantile(np.abs(raw[own][:, columns]), [0.2, 0.99], axis=0)
        for name, members in groups.items()
        if len(own := rows[members[cells.sample_of[rows]]]) >= 100
    }
    if len(ends) < 2:
        return
    dim, *_, bright = sorted(ends, key=lambda name: np.median(ends[name][0]))
    apart = (ends[bright] > _FOLD * ends[dim]).all(axis=0) & (ends[dim][0] > 0)
    if apart.mean() >= _SHARE_OF_MARKERS and instrument_of(adata, raw) != "mass":
        fold = np.median(ends[bright][:, apart] / ends[dim][:, apart])
        raise InputError(
            f"In {apart.sum()} of {len(apart)} markers, negative and positive cells alike are about "
            f"{fold:.0f} times as bright in {bright!r} as in {dim!r}. So the groups were measured on "
            "different instruments or at different gains, which is confounded with the contrast. Measure "
            "both under the same settings or, to test regardless, pass batch=False."
        )

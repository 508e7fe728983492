"""What the files said about their acquisition, and the scales that were applied since."""

import json
from collections.abc import Sequence
from dataclasses import fields
from math import isnan
from statistics import mode

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, layers, schema
from cytokit._core.errors import InputError
from cytokit._core.parallel import map_chunks
from cytokit.io._records import FileRecord, records_by_sample, sample_record
from cytokit.methods.scales import SCALES, Scale


def files(adata: AnnData, keywords: str | Sequence[str] = ()) -> pd.DataFrame:
    """Tabulate the files that the cells were read from.

    Parameters
    ----------
    adata
        Cells or supercells.
    keywords
        FCS keywords to add as columns, such as ``["$DATE", "$CYT"]``.

    Returns
    -------
    A row per file: ``sample``, ``file``, which ``dataset`` of ``n_datasets``, the ``n_events`` that it held,
    and the ``instrument``: mass, conventional, spectral, or blank if the file does not show which.
    """
    records = [record for records in records_by_sample(adata).values() for record in records]
    table = pd.DataFrame(records, columns=list(FileRecord._fields))
    wanted = [keywords] if isinstance(keywords, str) else list(keywords)
    found = [json.loads(record.keywords) for record in records] if wanted else []
    extra = {name: [entries.get(name.upper()) for entries in found] for name in wanted}
    return table.drop(columns=["keywords", "renamed"]).assign(**extra)


def keywords(adata: AnnData, sample: str | None = None) -> dict[str, str]:
    """Give the keywords of a sample's FCS file.

    Parameters
    ----------
    adata
        Cells or supercells.
    sample
        Needed if there are several.

    Returns
    -------
    The TEXT and supplemental TEXT segments, with keywords in upper case: ``"$CYT"``, ``"TUBE NAME"``.
    """
    return json.loads(sample_record(adata, sample).keywords)


def spillover(adata: AnnData, sample: str | None = None) -> pd.DataFrame | None:
    """Give the spillover matrix in a sample's FCS file.

    Parameters
    ----------
    adata
        Cells or supercells.
    sample
        Needed if there are several.

    Returns
    -------
    The fraction of each row's dye that each column's detector sees, both named by detector; ``None`` if
    the file has no matrix. A damaged one is an error that says what is wrong with it.
    """
    record = sample_record(adata, sample)
    try:
        return record.spillover()
    except InputError as error:
        raise InputError(f"The spillover matrix of {record.file} cannot be used: {error}.") from None


def linear(adata: AnnData, *, layer: str | None = None) -> pd.DataFrame:
    """Undo the arcsinh, logicle or biexponential scale, also of batch-corrected values or of supercells.

    Parameters
    ----------
    adata
        Cells or supercells that cytokit has put on a scale.
    layer
        The values to turn back; by default ``X``.

    Returns
    -------
    Cells x channels as linear intensities.
    """
    values, by_name = adapter.matrix(adata, layer), channel_scales(adata, layer)
    scales = [by_name.get(name) for name in adata.var_names]
    usual, out = mode(scales), np.empty(adata.shape, np.float32)
    others = {at: scale for at, scale in enumerate(scales) if scale != usual}

    def fill(rows: slice) -> None:
        block = np.asarray(values[rows], np.float32)
        # Whole rows are far quicker than columns, so all take the usual scale and the others are redone.
        with np.errstate(over="ignore"):
            out[rows] = usual.inverse(block) if usual else block
        for at, scale in others.items():
            out[rows, at] = scale.inverse(block[:, at]) if scale else block[:, at]

    map_chunks(fill, adata.n_obs, 8192)
    return pd.DataFrame(out, adata.obs_names, adata.var_names, copy=False)


def channel_scales(adata: AnnData, layer: str | None = None) -> dict[str, Scale]:
    """Give the scale of each marker that is on one in a layer or ``X``; none, if the values are linear."""
    name = layer or layers.current_layer(adata)
    while name in schema.CORRECTIONS:
        name = layers.layer_before(adata, name)
    if name is None and not layers.layer_names(adata):  # supercells may have no layers
        name = next((kind for kind in SCALES if any(c.startswith(f"{kind}_") for c in adata.var)), None)
    if name in (schema.RAW, schema.COMPENSATED):
        return {}
    kind = SCALES.get(name or "")
    columns = [f"{name}_{field.name}" for field in fields(kind)] if kind else []
    if kind is None or not set(columns) <= set(adata.var):
        raise InputError(
            "cytokit has no record of the scale that these values are on, so it cannot undo it. "
            "Name the layer that it wrote with layer=, and keep the scale's parameters in var."
        )
    rows = zip(adata.var_names, *map(adata.var.get, columns), strict=True)
    return {marker: kind(*row) for marker, *row in rows if not isnan(row[0])}

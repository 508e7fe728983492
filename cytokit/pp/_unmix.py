"""Spectral unmixing."""

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, layers, provenance, schema
from cytokit._core.errors import InputError, listing
from cytokit._core.parallel import library_threads, map_chunks, use_cores
from cytokit._formats.matrices import read_labelled_numbers
from cytokit._formats.tables import Table
from cytokit._study.channels import describe_channels, detector_columns, detectors, numbered
from cytokit._study.records import join_records


def unmix(adata: AnnData, spectra: Table, *, layer: str | None = None, n_jobs: int | None = None) -> AnnData:
    """Split each event's raw spectrum into the amounts of its dyes, by ordinary least squares.

    Parameters
    ----------
    adata
        Cells with raw detectors.
    spectra
        Dyes x detectors, as a DataFrame (see `estimate_spectra`) or a file. Detectors are matched by name.
        A row ``AF`` takes the autofluorescence out of the dyes, and gets the role ``other``.
    layer
        The values to start from; by default the raw ones.
    n_jobs
        The number of threads; by default, every core.

    Returns
    -------
    A new AnnData, as if an unmixed file had been read: scatter, time and any other channels that the
    spectra do not cover, then a channel for each dye, in ``X`` and ``layers["raw"]``.
    """
    table = read_labelled_numbers(spectra, "table of spectra")
    columns = detector_columns(adata, list(table.columns))
    if (columns < 0).any():
        raise InputError(
            f"The spectra need {listing(table.columns[columns < 0])}, but the channels are "
            f"{listing(detectors(adata), 40)}. Give dyes in rows and detectors in columns."
        )
    _require_distinct(table)
    values = adapter.matrix(adata, layer or (schema.RAW if schema.RAW in adata.layers else None))
    kept = np.setdiff1d(np.arange(adata.n_vars), columns)
    inverse = np.linalg.pinv(table.to_numpy())
    raw, x = layers.layer_and_x((adata.n_obs, len(kept) + len(table)))

    def fill(rows: slice) -> None:
        raw[rows, : len(kept)] = values[rows].take(kept, axis=1)
        raw[rows, len(kept) :] = values[rows].take(columns, axis=1).astype(np.float64) @ inverse
        x[rows] = raw[rows]

    with use_cores(n_jobs), library_threads(1):
        map_chunks(fill, adata.n_obs, 4096)
    channels = [detectors(adata)[at] for at in kept]
    var = pd.concat([describe_channels(channels, [""] * len(kept)), _describe_dyes(list(table.index))])
    cells = AnnData(x, adata.obs.copy(), var.set_axis(numbered(list(var.index))), layers={schema.RAW: raw})
    join_records(cells, [adata])
    provenance.store(cells, "steps", provenance.to_json(provenance.steps(adata)))
    wrote = f"{len(table)} channels from {len(columns)} detectors"
    provenance.record(
        cells, "unmix", wrote, dyes=table.index, detectors=table.columns, spectra=table.to_numpy()
    )
    return cells


def _describe_dyes(dyes: list[str]) -> pd.DataFrame:
    """Describe each dye as the instrument would: ``CD3 BV421`` is the marker ``CD3``."""
    parts = [describe_channels([f"{dye}-A"], [f"{dye};"]) for dye in dyes]  # alone, as none is unused
    return pd.concat(parts).assign(marker=dyes)


def _require_distinct(spectra: pd.DataFrame) -> None:
    values = spectra.to_numpy()
    if len(values) > values.shape[1]:
        raise InputError(f"{values.shape[1]} detectors cannot tell {len(values)} dyes apart.")
    unit = values / np.linalg.norm(values, axis=1, keepdims=True).clip(1e-300)
    combinations, sizes, _ = np.linalg.svd(unit, full_matrices=False)
    if sizes[-1] < 1e-4 * sizes[0]:
        alike = spectra.index[np.abs(combinations[:, -1]) > 0.1]
        raise InputError(f"The spectra of {listing(alike)} cannot be told apart. Leave one of them out.")

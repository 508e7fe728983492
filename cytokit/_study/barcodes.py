"""Sorting an acquisition's events by a barcode key, and the tables that say how that went."""

from collections.abc import Mapping
from math import comb
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, provenance, schema
from cytokit._core.errors import InputError, MissingError, listing, missing
from cytokit._core.log import logger
from cytokit._formats.barcode_key import BarcodeKey
from cytokit._formats.tables import Table, read_table, require_numbers
from cytokit._study.channels import detectors
from cytokit._study.metals import columns_by_mass
from cytokit.methods.mass.catalyst import debarcode_catalyst
from cytokit.methods.mass.codes import MOST_CHANNELS, Assignment
from cytokit.methods.mass.mixture import debarcode_mixture

Cutoffs: TypeAlias = float | Mapping[str, float] | pd.Series | Table | None

#: Slots of ``uns["cytokit"]``.
BARCODES, SEPARATIONS = "barcodes", "barcode_separations"
#: Each method, and the publication that it follows.
METHODS = {"mixture": "", "catalyst": "Zunder et al. 2015, Nature Protocols 10:316"}
POOL = "pool"

BIN_WIDTH, _N_BINS = 0.025, 56
_LOW_YIELD, _HIGH_ERROR = 0.3, 0.02


class Sorted(NamedTuple):
    """One acquisition's result."""

    labels: np.ndarray  # the key's row of each event, or -1
    separation: np.ndarray
    table: pd.DataFrame
    histograms: pd.DataFrame


def barcode_columns(adata: AnnData, key: BarcodeKey) -> list[int]:
    """Find the key's channels by their masses, or by their names where it gives none. Never by position."""
    if key.codes.shape[1] > MOST_CHANNELS:
        raise InputError(
            f"{key.source} has {key.codes.shape[1]} masses, but can have at most {MOST_CHANNELS}."
        )
    by_mass, columns = columns_by_mass(adata), []
    for name in key.codes.columns:
        try:
            columns.append(by_mass[name] if name in by_mass else adapter.marker_columns(adata, str(name))[0])
        except MissingError:
            raise InputError(
                f"{key.source} has a column for {name}, but no channel has that mass or name. The channels "
                f"are {listing(detectors(adata), 60)}."
            ) from None
    return columns


def read_cutoffs(cutoffs: Cutoffs, key: BarcodeKey) -> np.ndarray | None:
    """Give a cutoff for each row of the key; NaN for those that are left to be estimated."""
    names = key.codes.index
    if cutoffs is None:
        return None
    if isinstance(cutoffs, int | float | np.number):
        cutoffs = dict.fromkeys(names, float(cutoffs))
    if isinstance(cutoffs, Mapping | pd.Series):
        cutoffs = pd.DataFrame(list(cutoffs.items()), columns=["sample", "cutoff"])
    cells = read_table(cutoffs, what="table of cutoffs")
    values = pd.Series(require_numbers(cells.iloc[:, -1]), list(cells.iloc[:, 0]))
    if unknown := values.index.difference(names).tolist():
        raise missing("sample of the key", unknown[0], names)
    if values.index.has_duplicates or ((values < 0) | (values > 1)).any():
        raise InputError("cutoffs= takes one separation from 0 to 1 for each sample, such as 0.3.")
    return values.reindex(names).to_numpy()


def sort_events(
    counts: np.ndarray,
    key: BarcodeKey,
    is_bead: np.ndarray | None,
    method: str,
    cutoffs: np.ndarray | None = None,
) -> Sorted:
    """Debarcode events x the key's channels. Beads get no sample."""
    codes, rows = key.codes.to_numpy(), slice(None) if is_bead is None else ~is_bead
    cells = counts[rows]
    found = (
        debarcode_mixture(cells, codes) if method == "mixture" else debarcode_catalyst(cells, codes, cutoffs)
    )
    labels, separation = np.full(len(counts), -1, np.int32), np.full(len(counts), np.nan, np.float32)
    labels[rows], separation[rows] = found.labels, found.separation
    return Sorted(labels, separation, *_tables(found, key.codes))


def _tables(found: Assignment, codes: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    bins = (found.separation / BIN_WIDTH).clip(0, _N_BINS - 1).astype(int)
    places = ((found.codes + 1) * 2 + found.kept) * _N_BINS + bins
    tally = np.bincount(places, minlength=(len(codes) + 1) * 2 * _N_BINS).reshape(-1, 2, _N_BINS)
    n_cells, n_stray = tally[1:, 1].sum(axis=1), tally[0, 1].sum()
    n_unused = sum(comb(codes.shape[1], size) for size in set(codes.sum(axis=1))) - len(codes)
    # What lands in a code that nobody has also lands in each code that somebody has.
    expected = n_stray / n_unused if n_unused else np.nan
    table = pd.DataFrame(
        {
            schema.BARCODE: list(codes.index),
            "n_cells": n_cells,
            "yield": n_cells / tally[1:].sum(axis=(1, 2)).clip(1),
            "share": n_cells / max(len(bins), 1),
            "cutoff": found.cutoffs,
            "error": np.minimum(expected / n_cells.clip(1), 1),
            "n_in_unused_codes": n_stray,
        }
    )
    code, step = np.nonzero(tally[1:].sum(axis=1))
    histograms = {
        schema.BARCODE: list(codes.index[code]),
        "separation": (step + 0.5) * BIN_WIDTH,
        "kept": tally[code + 1, 1, step],
        "left_out": tally[code + 1, 0, step],
    }
    return table, pd.DataFrame(histograms)


def pool_doubts(table: pd.DataFrame) -> str:
    """Say what is wrong with one acquisition's debarcoding, or give ``""``."""
    n_cells, n_stray = table["n_cells"].sum(), table["n_in_unused_codes"].iloc[0]
    sentences = []
    if (share := table["share"].sum()) < _LOW_YIELD:
        sentences.append(f"Only {share:.0%} of the pool's events have a code of the key.")
    if n_stray > _HIGH_ERROR * n_cells:
        sentences.append(
            f"{n_stray:,} events have a code that the key lacks, against {n_cells:,} with one that it has. "
            "Check that the key is this pool's, and complete."
        )
    return " ".join(sentences)


def store_barcodes(adata: AnnData, results: Mapping[str, tuple[pd.DataFrame, pd.DataFrame]]) -> pd.DataFrame:
    """Keep each acquisition's table and histograms, and warn of those in doubt."""
    for pool, (table, _) in results.items():
        if doubts := pool_doubts(table):
            logger.warning("%r: %s", pool, doubts)
    for at, slot in enumerate([BARCODES, SEPARATIONS]):
        joined = pd.concat({pool: tables[at] for pool, tables in results.items()}, names=[POOL])
        provenance.store(adata, slot, joined.reset_index(POOL).reset_index(drop=True).rename(index=str))
    return provenance.stored(adata, BARCODES)

"""How the normalisation and debarcoding of mass cytometry went."""

import pandas as pd
from anndata import AnnData

from cytokit._core import provenance, schema
from cytokit._core.errors import InputError
from cytokit._study.barcodes import BARCODES, POOL
from cytokit._study.beads import BASELINE, BEADS


def beads(adata: AnnData) -> pd.DataFrame:
    """Tabulate the beads and factors of each acquisition.

    Parameters
    ----------
    adata
        Events after ``ck.pp.normalize_beads``.

    Returns
    -------
    A row per sample: its ``status`` (``"normalized"``, ``"already"`` or ``"too few beads"``), ``n_events``,
    ``n_beads``, ``bead_level`` as a share of the baseline, ``lowest_factor``, ``highest_factor``, the
    ``longest_gap`` between beads as a share of the events, a ``note`` on why it was left alone, and the
    ``reason`` for which it is ``flagged``: beads that are dim, few or missing for long.
    """
    table = result(adata, BEADS, "normalize_beads").set_index(schema.SAMPLE)
    return table.assign(flagged=table["reason"] != "")


def bead_baseline(adata: AnnData) -> pd.DataFrame:
    """Give the baseline that the beads were brought to, to save and to pass as ``baseline=`` later.

    Parameters
    ----------
    adata
        Events after ``ck.pp.normalize_beads``.

    Returns
    -------
    The ``counts`` of a bead, indexed by ``mass``.
    """
    return result(adata, BASELINE, "normalize_beads").set_index("mass")


def barcodes(adata: AnnData) -> pd.DataFrame:
    """Tabulate the cells that each barcode got.

    Parameters
    ----------
    adata
        Events after ``ck.pp.debarcode``.

    Returns
    -------
    A row per ``pool`` and ``barcode``: ``n_cells``; the ``yield``, which is their share of the events that
    fit that code best; their ``share`` of the pool; and the separation ``cutoff``, if the method has one.
    ``n_in_unused_codes`` counts the pool's events that pass as a code that the key lacks. As many per code
    will be wrong in the others, which gives each one's ``error``; it is missing if every code is used.
    """
    return result(adata, BARCODES, "debarcode").set_index([POOL, schema.BARCODE])


def result(adata: AnnData, slot: str, step: str) -> pd.DataFrame:
    """Give a stored table, or name the step that makes it."""
    if (table := provenance.stored(adata, slot)) is None:
        raise InputError(f"This object has no result of {step}. Run ck.pp.{step} first.")
    return table.astype(dict.fromkeys(table.select_dtypes("category"), str)).reset_index(drop=True)

"""Debarcoding."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, provenance, schema
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.layers import spares_x
from cytokit._core.log import progress
from cytokit._core.parallel import use_cores
from cytokit._formats.barcode_key import read_barcode_key
from cytokit._formats.tables import Table
from cytokit._study import barcodes
from cytokit._study.barcodes import Cutoffs
from cytokit._study.metals import ion_counts, require_events


@spares_x
def debarcode(
    adata: AnnData,
    key: Table | Mapping[str, Table],
    *,
    method: str | None = None,
    cutoffs: Cutoffs = None,
    layer: str | None = None,
    key_added: str = schema.BARCODE,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Find the sample that each event of a barcoded pool came from.

    The key's columns are matched to channels by mass. Doublets of two samples, debris and the beads that
    `normalize_beads` marked get no sample. Each acquisition is fitted on its own.

    Parameters
    ----------
    adata
        Mass cytometry events, a sample for each pooled acquisition.
    key
        A table or its file, with a row for each sample and a column of 1 and 0 for each mass; or a dict of
        those by acquisition. Codes may differ in their number of positives.
    method
        ``"mixture"``, the default, learns the levels of each channel and sample, and keeps an event if it is
        clearly likelier to be one sample's cell than a doublet, debris or another sample's. ``"catalyst"`` is
        the method of Zunder et al. 2015, with CATALYST's cutoffs and a Mahalanobis distance of at most 30.
    cutoffs
        The least separation, from 0 to 1, for ``"catalyst"``, which they select: one for all samples, or a
        dict or table by sample.
    layer
        The counts to read; by default those of `normalize_beads`, else the raw ones.
    key_added
        The name of the new column.
    n_jobs
        The number of threads; by default, every core.
    copy
        Return a new AnnData instead of changing this one.

    Returns
    -------
    Sets ``obs["barcode"]``, the key's name of the sample, missing where there is none, and
    ``obs["barcode_separation"]``. The key's channels are markers no longer. See ``ck.get.barcodes`` and
    ``ck.pl.barcodes``.

    Examples
    --------
    >>> folder = ck.datasets.fetch("catalyst")
    >>> pool = ck.io.read_fcs(folder / "sample_ff.fcs")
    >>> ck.pp.debarcode(pool, folder / "sample_key.csv")
    >>> pool.obs["barcode"].nunique()
    20
    """
    adata = adapter.writable(adata, copy, key_added)
    require_events(adata)
    method = method or ("mixture" if cutoffs is None else "catalyst")
    if method not in barcodes.METHODS:
        raise missing("method", method, barcodes.METHODS)
    if cutoffs is not None and method != "catalyst":
        raise InputError("Only method='catalyst' takes cutoffs=. Leave out one of the two.")
    pools = adapter.group_rows(adapter.samples(adata))
    if not isinstance(key, Mapping):
        keys = dict.fromkeys(pools, read_barcode_key(key))
    elif lacking := [pool for pool in pools if pool not in key]:
        raise InputError(f"There is no key for {listing(lacking)}. Give one for each acquisition.")
    else:
        keys = {pool: read_barcode_key(key[pool]) for pool in pools}
    columns = {pool: barcodes.barcode_columns(adata, own) for pool, own in keys.items()}
    names = pd.Index(list(dict.fromkeys(name for own in keys.values() for name in own.codes.index)))
    counts, is_bead = ion_counts(adata, layer), adata.obs.get(schema.BEAD)
    codes, separation, tables = np.empty(adata.n_obs, np.int32), np.empty(adata.n_obs, np.float32), {}
    with use_cores(n_jobs):
        for pool, rows in progress(pools.items(), "Debarcoding", unit="pool"):
            beads = None if is_bead is None else is_bead.to_numpy(bool)[rows]
            limits = barcodes.read_cutoffs(cutoffs, keys[pool])
            found = barcodes.sort_events(
                counts[rows].take(columns[pool], axis=1), keys[pool], beads, method, limits
            )
            codes[rows] = np.append(names.get_indexer(keys[pool].codes.index), -1)[found.labels]
            separation[rows], tables[pool] = found.separation, (found.table, found.histograms)
    adata.obs[key_added] = pd.Categorical.from_codes(codes, names)
    adata.obs[f"{key_added}_separation"] = separation
    _retire(adata, [column for own in columns.values() for column in own])
    table = barcodes.store_barcodes(adata, tables)
    n_cells, wrong = table["n_cells"].sum(), (table["error"] * table["n_cells"]).sum(min_count=1)
    wrote = f"obs[{key_added!r}]; {n_cells:,} of {adata.n_obs:,} events in {len(names)} samples"
    wrote += f"; unused codes put the error at {wrong / n_cells:.2%}" if n_cells and wrong >= 0 else ""
    provenance.record(
        adata,
        "debarcode",
        wrote,
        method=method,
        citation=barcodes.METHODS[method],
        cutoffs=cutoffs,
        layer=layer,
        key_added=key_added,
    )
    return adata if copy else None


def _retire(adata: AnnData, columns: list[int]) -> None:
    """Keep clustering off barcodes that are labelled like markers, such as CD45. A panel's roles stand."""
    if {schema.ROLE, schema.KIND, schema.REASON} <= set(adata.var):
        chosen = np.isin(range(adata.n_vars), columns) & (adapter.channel_roles(adata) == "marker")
        for column, value in (
            (schema.ROLE, "other"),
            (schema.KIND, "barcode"),
            (schema.REASON, "in the barcode key"),
        ):
            labels = adata.var[column]
            if labels.dtype == "category" and value not in labels.cat.categories:
                labels = labels.cat.add_categories(value)
            adata.var[column] = labels.mask(chosen, value)

"""Compensation."""

import numpy as np
from anndata import AnnData

from cytokit._core import adapter, layers, schema
from cytokit._core.parallel import use_cores
from cytokit._study.compensation import Method, Spillover, apply_compensation, choose_compensation
from cytokit._study.scale import restore_scale


def compensate(
    adata: AnnData,
    spillover: Spillover | None = None,
    *,
    method: Method | None = None,
    layer: str | None = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Undo the spillover of dyes into each other's detectors.

    Matrices are matched to channels by detector, never by position. Values are never compensated twice:
    they stay as they are if no file has a matrix, if they are on a scale already, or if their channels' names
    or their values show that other software compensated them. The log says which.

    Parameters
    ----------
    adata
        Cells with linear values.
    spillover
        By default each sample's own matrix, from its file. Else one for all samples, as a DataFrame (see
        `estimate_spillover`) or a file (see ``ck.io.read_spillover``); or a dict of those by sample, in
        which case the other samples keep their own. Metals are matched by mass.
    method
        ``"inverse"`` multiplies by the inverse of the matrix, and is the default for light. ``"nnls"`` finds
        the closest values that are not negative (Chevrier et al. 2018), and is the default for mass
        cytometry.
    layer
        The values to start from; by default those of `normalize_beads`, else the raw ones.
    n_jobs
        The number of threads; by default, every core.
    copy
        Return a new AnnData instead of changing this one.

    Returns
    -------
    Sets ``X`` and ``layers["compensated"]``. Cells that were on a scale are put on it again.

    Examples
    --------
    >>> cells = ck.datasets.simulate("study", n_samples=2, n_cells=2000)
    >>> ck.pp.compensate(cells)  # with the matrix in each file
    >>> suspect_pairs = ck.get.spillover_errors(cells)
    """
    adata = adapter.writable(adata, copy)
    source, scaled = layers.input_layer(adata, schema.COMPENSATED, layer), layers.current_layer(adata)
    before = adata.layers.get(layers.layer_before(adata, "arcsinh") or source)
    choice = choose_compensation(adata, adapter.matrix(adata, source), spillover, method)
    with use_cores(n_jobs):
        apply_compensation(adata, choice, source)
        if scaled not in (None, *schema.LINEAR):
            restore_scale(adata, str(scaled), changed=not np.array_equal(before, adata.X, equal_nan=True))
    return adata if copy else None

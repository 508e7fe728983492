"""Maps of cells in two dimensions."""

import numpy as np
from anndata import AnnData

from cytokit._core import adapter, provenance
from cytokit._core.adapter import Markers, Mask, Selection
from cytokit._core.errors import InputError, require_count
from cytokit._core.layers import spares_x
from cytokit._core.parallel import use_cores
from cytokit._core.seeds import Rng, resolve_seed
from cytokit._study.same_scale import select_scaled
from cytokit.methods.blocks import layout
from cytokit.methods.blocks.tsne import tsne as fit_tsne
from cytokit.methods.cluster.base import measurable

_FEWEST = 4


@spares_x
def umap(
    adata: AnnData,
    *,
    n_neighbors: int = 15,
    min_dist: float = 0.3,
    max_cells: int = 200_000,
    layer: str | None = None,
    markers: Markers = None,
    mask_obs: Mask = None,
    key_added: str = "X_umap",
    rng: Rng = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Place every cell on a UMAP of the type markers (McInnes, Healy & Melville 2018).

    Parameters
    ----------
    adata
        Transformed values. No graph of neighbours is needed.
    n_neighbors
        The size of a neighbourhood. Larger ones keep more of the broad structure.
    min_dist
        How loosely similar cells are packed, from 0 to 1.
    max_cells
        The most cells that are laid out. Each of the others is put among its neighbours.
    layer, markers, mask_obs, key_added, rng, n_jobs, copy
        As in `cluster`.

    Returns
    -------
    ``obsm[key_added]``, which is NaN for cells outside ``mask_obs``.

    Examples
    --------
    >>> supercells = ck.tl.supercells(ck.datasets.example())
    >>> ck.tl.umap(supercells)
    >>> plot = ck.pl.embedding(supercells, color="label")
    """
    require_count("n_neighbors", n_neighbors, 1000)
    if n_neighbors < 2 or not 0 <= min_dist <= 1:
        raise InputError("n_neighbors must be at least 2, and min_dist from 0 to 1.")
    adata = adapter.writable(adata, copy, key_added)
    cells, seed = _select(adata, layer, markers, mask_obs, max_cells), resolve_seed(rng)
    generator = np.random.default_rng(seed)

    def fit(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return layout.umap(values, weights, generator, n_neighbors=n_neighbors, min_dist=min_dist)

    with use_cores(n_jobs):
        positions = layout.map_all(fit, cells.values, cells.weights, max_cells, generator)
    options = {"n_neighbors": n_neighbors, "min_dist": min_dist, "max_cells": max_cells}
    citation = "McInnes, Healy & Melville 2018, arXiv:1802.03426"
    _write(
        adata, "umap", key_added, cells, positions, options=options, citation=citation, layer=layer, seed=seed
    )
    return adata if copy else None


@spares_x
def tsne(
    adata: AnnData,
    *,
    perplexity: float = 30,
    max_cells: int = 100_000,
    layer: str | None = None,
    markers: Markers = None,
    mask_obs: Mask = None,
    key_added: str = "X_tsne",
    rng: Rng = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Place every cell on a t-SNE of the type markers (van der Maaten 2014).

    Parameters
    ----------
    adata
        Transformed values.
    perplexity
        About how many neighbours each cell attends to.
    max_cells
        The most cells that are laid out; supercells are drawn by size. The others are put among them.
    layer, markers, mask_obs, key_added, rng, n_jobs, copy
        As in `cluster`.

    Returns
    -------
    ``obsm[key_added]``, which is NaN for cells outside ``mask_obs``.

    Examples
    --------
    >>> supercells = ck.tl.supercells(ck.datasets.example())
    >>> ck.tl.tsne(supercells)
    >>> plot = ck.pl.embedding(supercells, color="label", basis="tsne")
    """
    if not perplexity > 0:
        raise InputError(f"perplexity must be above 0, not {perplexity!r}.")
    adata = adapter.writable(adata, copy, key_added)
    cells, seed = _select(adata, layer, markers, mask_obs, max_cells), resolve_seed(rng)
    generator = np.random.default_rng(seed)

    def fit(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return fit_tsne(values, generator, perplexity=perplexity, thorough=True)

    with use_cores(n_jobs):
        positions = layout.map_all(fit, cells.values, cells.weights, max_cells, generator)
    options = {"perplexity": perplexity, "max_cells": max_cells}
    citation = "van der Maaten 2014, J Mach Learn Res 15:3221"
    _write(
        adata, "tsne", key_added, cells, positions, options=options, citation=citation, layer=layer, seed=seed
    )
    return adata if copy else None


def _select(adata: AnnData, layer: str | None, markers: Markers, mask_obs: Mask, max_cells: int) -> Selection:
    require_count("max_cells", max_cells)
    cells = select_scaled(adata, layer=layer, markers=markers, mask_obs=mask_obs)
    if min(len(cells.values), max_cells) < _FEWEST or len(cells.markers) < 2:
        raise InputError(f"A map needs {_FEWEST} cells and 2 markers. Check mask_obs, max_cells and markers.")
    measurable(cells.values)
    return cells


def _write(
    adata: AnnData, step: str, key: str, cells: Selection, positions: np.ndarray, **params: object
) -> None:
    adata.obsm[key] = cells.spread(positions, np.nan)
    wrote = f"{len(positions):,} points in obsm[{key!r}]"
    provenance.record(adata, f"{step}:{key}", wrote, method=step, markers=cells.markers, **params)

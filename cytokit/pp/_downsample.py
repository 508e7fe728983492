"""Thinning cells."""

import numpy as np
from anndata import AnnData

from cytokit._core import adapter, provenance
from cytokit._core.adapter import Markers, Mask
from cytokit._core.errors import InputError, require_count, require_positive
from cytokit._core.layers import spares_x
from cytokit._core.parallel import map_samples
from cytokit._core.seeds import Rng, resolve_seed, sample_seed
from cytokit.methods.blocks import downsampling
from cytokit.methods.cluster import SPADE
from cytokit.methods.cluster.base import measurable


@spares_x
def downsample_by_density(
    adata: AnnData,
    *,
    fraction: float = 0.1,
    n_cells: int | None = None,
    outliers: float = 0.01,
    layer: str | None = None,
    markers: Markers = None,
    mask_obs: Mask = None,
    key_added: str = "downsampled",
    rng: Rng = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Choose cells of each sample so that crowded regions are thinned and rare populations stay.

    This is SPADE's density-dependent downsampling (Qiu et al. 2011). The chosen cells do not keep the
    populations' frequencies: use them to cluster or to embed, never to count.

    Parameters
    ----------
    adata
        Transformed values. Supercells count towards the density by their size.
    fraction
        The share of each sample's rows to choose, on average.
    n_cells
        The number of each sample's rows to choose instead, on average.
    outliers
        The share of rows with the lowest density, which are never chosen.
    layer, markers, mask_obs, rng, n_jobs, copy
        As in ``ck.tl.cluster``.
    key_added
        The column to write.

    Returns
    -------
    ``obs[key_added]``, true for the chosen cells, to pass as ``mask_obs``. No cell is removed.

    Examples
    --------
    >>> cells = ck.datasets.example()
    >>> ck.pp.downsample_by_density(cells, fraction=0.2)
    >>> chosen = cells[cells.obs["downsampled"]]
    """
    require_positive("fraction", fraction, 1)
    if n_cells is not None:
        require_count("n_cells", n_cells)
    if not 0 <= outliers < 1:
        raise InputError(f"outliers must be a share from 0 to under 1, not {outliers!r}.")
    adata = adapter.writable(adata, copy, key_added)
    cells = adapter.select(adata, layer=layer, markers=markers, mask_obs=mask_obs)
    seed, chosen = resolve_seed(rng), np.zeros(len(cells.values), bool)

    def thin(sample: str, rows: np.ndarray | slice) -> np.ndarray:
        values, stream = measurable(cells.values[rows]), np.random.default_rng(sample_seed(seed, sample))
        size = n_cells or fraction * len(values)
        kept = downsampling.downsample_by_density(
            values, size, stream, weights=cells.weights[rows], outliers=outliers
        )
        return np.isin(np.arange(len(values)), kept)

    masks = map_samples(thin, cells.by_sample, size=adapter.count_rows, title="downsampling", n_jobs=n_jobs)
    for sample, rows in cells.by_sample.items():
        chosen[rows] = masks[sample]
    adata.obs[key_added] = cells.spread(chosen, False)
    provenance.record(
        adata,
        f"downsample_by_density:{key_added}",
        f"{chosen.sum():,} of {len(chosen):,} cells chosen in obs[{key_added!r}]",
        citation=SPADE.citation,
        fraction=None if n_cells else fraction,
        n_cells=n_cells,
        outliers=outliers,
        markers=cells.markers,
        layer=layer,
        seed=seed,
    )
    return adata if copy else None

"""Removing the fluorescence that comes with cell size."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, layers, provenance, schema
from cytokit._core.adapter import Markers, Mask
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.log import logger
from cytokit._core.parallel import map_samples
from cytokit._core.seeds import Rng, resolve_seed, sample_seed
from cytokit._study.channels import detectors, intensity_columns
from cytokit.methods.batch.cell_size import MIN_CELLS, size_trend
from cytokit.pp._batch.correct import among_the_rest


def correct_cell_size(
    adata: AnnData,
    *,
    scatter: Sequence[str] | None = None,
    control: str | None = None,
    radius: float = 1,
    layer: str | None = None,
    markers: Markers = None,
    mask_obs: Mask = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Remove each marker's trend with forward scatter, sample by sample, after Hahne et al. 2006.

    The trend is a robust line on the transformed scale, fitted in the main population of forward and side
    scatter. A cell of that population's median size keeps its values. True differences between cell types
    of different sizes go too, so use it on one cell type. No original code was available to compare with.

    Parameters
    ----------
    adata
        Transformed cells or supercells.
    scatter
        The forward and the side scatter channel. By default, their areas.
    control
        A sample, such as an unstained one, whose slopes are used for all samples.
    radius
        The main population's Mahalanobis radius.
    layer
        The values to correct, instead of the transformed layer.
    markers
        The markers to correct, instead of all.
    mask_obs
        The cells to correct. The others keep their values.
    rng
        The seed.
    n_jobs
        The cores to use.
    copy
        Return a changed copy instead.

    Returns
    -------
    ``X`` and ``layers["size_corrected"]``, which `correct_batch` then reads. The slopes are in
    ``uns["cytokit"]["size_slopes"]``, a row for each sample and marker.

    Examples
    --------
    >>> cells = ck.datasets.example()
    >>> ck.pp.correct_cell_size(cells, mask_obs=cells.obs["label"] == "CD4 T cells")
    """
    if not radius > 0:
        raise InputError(f"radius must be above 0, not {radius}.")
    adata = adapter.writable(adata, copy)
    scatter = [_scatter_channel(adata, side) for side in "FS"] if scatter is None else scatter
    if len(scatter_columns := adapter.marker_columns(adata, scatter)) != 2:
        raise InputError(f"scatter= takes two channels, forward and side scatter, not {scatter!r}.")
    columns = np.setdiff1d(intensity_columns(adata, markers), scatter_columns)
    source, seed = layers.input_layer(adata, schema.SIZE_CORRECTED, layer), resolve_seed(rng)
    cells = adapter.select(adata, layer=source, markers=adata.var_names[columns], mask_obs=mask_obs)
    light = adapter.select(adata, layer=source, markers=scatter, mask_obs=mask_obs).values
    if control is not None and control not in cells.by_sample:
        raise missing("sample", control, cells.by_sample)

    def trend(name: str, rows: np.ndarray | slice) -> tuple[np.ndarray | None, float]:
        own = np.random.default_rng(sample_seed(seed, name))
        return size_trend(cells.values[rows], light[rows], cells.weights[rows], radius, own)

    trends = map_samples(trend, cells.by_sample, size=adapter.count_rows, title="Cell size", n_jobs=n_jobs)
    corrected, slopes = cells.values.copy(), {}
    for name, rows in cells.by_sample.items():
        if (slope := trends[control or name][0]) is not None:
            slopes[name] = slope
            corrected[rows] -= np.outer(light[rows, 0] - trends[name][1], slope.astype(np.float32))
    if unfitted := [name for name in trends if name not in slopes]:
        problem = f"has fewer than {MIN_CELLS} cells of varying size in its main population"
        if not slopes:
            raise InputError(
                f"Sample {listing([control] if control else unfitted)} {problem}. Widen radius=."
            )
        logger.warning("Sample %s %s, and is left as it is.", listing(unfitted), problem)

    layers.write_layer(
        adata, schema.SIZE_CORRECTED, among_the_rest(adata, source, corrected, cells.rows, columns)
    )
    index = pd.MultiIndex.from_product([list(slopes), cells.markers], names=[schema.SAMPLE, "marker"])
    table = pd.DataFrame({"slope": np.concatenate(list(slopes.values()))}, index).reset_index()
    provenance.store(adata, "size_slopes", table)
    provenance.record(
        adata,
        "correct_cell_size",
        f"{len(columns)} markers on {scatter[0]}; X and layers['size_corrected']",
        citation="Hahne et al. 2006, Genome Biol 7:R77",
        scatter=list(scatter),
        control=control,
        radius=radius,
        markers=cells.markers,
        layer=source,
        seed=seed,
    )
    return adata if copy else None


def _scatter_channel(adata: AnnData, side: str) -> str:
    """Find forward (``F``) or side (``S``) scatter: its area if there is one, else its height."""
    found = [name for name in detectors(adata) if re.match(rf"{side}S(C|\b|\d|_)", name, re.IGNORECASE)]
    if not found:
        raise InputError("No channel is named like FSC and SSC. Name the two channels with scatter=.")
    return min(found, key=lambda name: (name[-1] not in "Aa", name[-1] in "Ww"))

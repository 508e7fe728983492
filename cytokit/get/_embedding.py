"""Cells on a map, with what colours them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.adapter import Mask
from cytokit._core.errors import InputError, missing


def embedding(
    adata: AnnData,
    color: str | Sequence[str] = (),
    *,
    basis: str = "umap",
    layer: str | None = None,
    mask_obs: Mask = None,
) -> pd.DataFrame:
    """Tabulate each cell's place on a UMAP or t-SNE: the numbers behind ``ck.pl.embedding``.

    Parameters
    ----------
    adata
        With a map from ``ck.tl.umap``, ``ck.tl.tsne`` or scanpy.
    color
        ``obs`` columns or markers to add.
    basis
        The map: a key of ``obsm``, with or without its ``X_``.
    layer, mask_obs
        The marker values and the cells to take.

    Returns
    -------
    A row for each cell that has a place: its coordinates, such as ``UMAP 1`` and ``UMAP 2``, its
    ``supercell_size``, and a column for each ``color``.
    """
    key = basis if basis in adata.obsm else f"X_{basis}"
    if key not in adata.obsm:
        raise missing("embedding", basis, adata.obsm, "Run ck.tl.umap or ck.tl.tsne first.")
    positions, name = np.asarray(adata.obsm[key]), key.removeprefix("X_").upper()
    if positions.ndim != 2 or positions.shape[1] < 2:
        raise InputError(f"obsm[{key!r}] is no map: it needs two columns. Name another with basis=.")
    columns = {f"{name} {at + 1}": positions[:, at] for at in range(2)}
    columns[schema.SUPERCELL_SIZE] = adapter.weights(adata)
    for shown in [color] if isinstance(color, str) else color:
        columns[shown] = colour_values(adata, shown, layer)
    table = pd.DataFrame(columns, adata.obs_names).iloc[adapter.mask_rows(adata, mask_obs)]
    placed = np.isfinite(table.iloc[:, 0].to_numpy())
    if not placed.any():
        raise InputError(f"None of these cells has a place in obsm[{key!r}]. Check mask_obs.")
    return table if placed.all() else table[placed]


def colour_values(adata: AnnData, name: str, layer: str | None) -> np.ndarray | pd.Categorical:
    """Give a marker or a numeric column as an array, and any other column as labels."""
    if name in adata.obs:
        if pd.api.types.is_any_real_numeric_dtype(adata.obs[name]):
            return adata.obs[name].array.to_numpy(float, na_value=np.nan)
        return adapter.categorical(adata, name)
    if name not in adata.var_names:
        raise missing("marker or obs column", name, [*adata.var_names, *adata.obs.columns])
    return adapter.matrix(adata, layer)[:, adapter.marker_columns(adata, name)[0]]

"""An AnnData with one row for each group of rows of another."""

from collections.abc import Callable
from copy import deepcopy

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.layers import layer_names
from cytokit.methods.blocks.groups import group_majority, group_means, group_quantiles, group_sizes

STATISTICS: dict[str, Callable[..., np.ndarray]] = {"mean": group_means, "median": group_quantiles}


def aggregate_rows(adata: AnnData, groups: np.ndarray, names: pd.Index, statistic: str) -> AnnData:
    """Summarise ``X``, the layers and ``obs`` by group. Rows of group -1 are left out."""
    weights, n_groups = adapter.weights(adata), len(names)
    member = np.zeros(n_groups + 1, np.intp)
    member[groups] = np.arange(len(groups))

    def summarise_layer(layer: str | None) -> np.ndarray:
        values = adapter.matrix(adata, layer)
        return STATISTICS[statistic](values, groups, n_groups, weights=weights).astype(np.float32)

    def summarise_column(column: pd.Series) -> object:
        is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
        codes = column.cat.codes.to_numpy() if is_categorical else pd.factorize(column)[0]
        if ((codes == codes[member].take(groups)) | (groups < 0)).all():
            return column.array.take(member[:-1])
        if pd.api.types.is_float_dtype(column):
            values = column.to_numpy(np.float64, na_value=np.nan)
            known = np.where(np.isnan(values), -1, groups)
            with np.errstate(invalid="ignore"):
                return group_sizes(known, n_groups, weights * values) / group_sizes(known, n_groups, weights)
        # "Missing" votes too, last on a tie: one gated cell must not name a supercell of ungated ones.
        codes = np.where(codes < 0, int(codes.max()) + 1, codes.astype(np.intp))
        example = np.empty(codes.max() + 1, np.intp)
        example[codes] = np.arange(len(codes))
        return column.array.take(example[group_majority(codes, groups, n_groups, weights)[0]])

    columns = adata.obs.columns.drop([schema.SUPERCELL, schema.SUPERCELL_SIZE], errors="ignore")
    obs = pd.DataFrame({name: summarise_column(adata.obs[name]) for name in columns}, index=names)
    sizes = group_sizes(groups, n_groups, weights)
    obs[schema.SUPERCELL_SIZE] = sizes if (sizes % 1).any() else sizes.astype(np.int64)

    layers = {name: summarise_layer(name) for name in layer_names(adata)}
    twin = next((name for name in layers if adata.layers[name] is adata.X), None)
    x = None if adata.X is None else layers[twin].copy() if twin else summarise_layer(None)
    colours = {key: deepcopy(value) for key, value in adata.uns.items() if key.endswith("_colors")}
    return AnnData(x, obs, adata.var.copy(), colours, layers=layers)

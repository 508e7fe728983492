"""An AnnData with one row for each group of rows of another."""

from collections.abc import Callable
from copy import deepcopy

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.layers import layer_names
from cytokit._study.makeup import gate_slots, mixed_labels, pattern_bytes, pieces, record_makeup, row_labels
from cytokit._study.populations import MAX_POPULATIONS
from cytokit.methods.blocks.groups import group_majority, group_means, group_quantiles, group_sizes

STATISTICS: dict[str, Callable[..., np.ndarray]] = {"mean": group_means, "median": group_quantiles}
#: Whole numbers with more values than this are measurements, not labels.
_MOST_NUMBERS = 256


def aggregate_rows(adata: AnnData, groups: np.ndarray, names: pd.Index, statistic: str) -> AnnData:
    """Summarise ``X``, the layers, ``obs`` and gates by group. Rows of group -1 are left out."""
    weights, n_groups = adapter.weights(adata), len(names)
    member = np.zeros(n_groups + 1, np.intp)
    member[groups] = np.arange(len(groups))

    def summarise_layer(layer: str | None) -> np.ndarray:
        values = adapter.matrix(adata, layer)
        return STATISTICS[statistic](values, groups, n_groups, weights=weights).astype(np.float32)

    cells, mixed = pieces(adata), {}
    piece_groups, piece_weights = groups[cells.rows], weights if cells.kinds is None else cells.weights
    split = mixed_labels(adata) if cells.kinds is not None else []

    def is_pure(name: str, codes: np.ndarray) -> bool:
        return name not in split and bool(((codes == codes[member].take(groups)) | (groups < 0)).all())

    def vote(name: str) -> pd.Categorical:
        labels = cells.labels(name)
        winners = _commonest(labels.codes, piece_groups, n_groups, piece_weights)
        mixed[name] = labels, winners
        return pd.Categorical.from_codes(winners, dtype=labels.dtype)

    def summarise_column(name: str, column: pd.Series) -> object:
        is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
        codes = column.cat.codes.to_numpy() if is_categorical else pd.factorize(column)[0]
        if is_pure(name, codes):
            return column.array.take(member[:-1])
        if pd.api.types.is_float_dtype(column):
            values = column.to_numpy(np.float64, na_value=np.nan)
            known = np.where(np.isnan(values), -1, groups)
            with np.errstate(invalid="ignore"):
                return group_sizes(known, n_groups, weights * values) / group_sizes(known, n_groups, weights)
        if codes.max() < (_MOST_NUMBERS if column.dtype.kind in "iu" else MAX_POPULATIONS):
            return _in_type_of(column, vote(name))
        example = np.full(codes.max() + 2, -1)
        example[codes] = np.arange(len(codes))
        return column.array.take(example[_commonest(codes, groups, n_groups, weights)])

    def summarise_gates(name: str) -> np.ndarray:
        if is_pure(name, row_labels(adata, name).codes):
            return np.asarray(adata.obsm[name])[member[:-1]]
        winners = vote(name)
        return pattern_bytes(winners.categories)[winners.codes]

    columns = adata.obs.columns.drop([schema.SUPERCELL, schema.SUPERCELL_SIZE], errors="ignore")
    obs = pd.DataFrame({name: summarise_column(name, adata.obs[name]) for name in columns}, index=names)
    gates = {name: summarise_gates(name) for name in gate_slots(adata)}
    sizes = group_sizes(groups, n_groups, weights)
    obs[schema.SUPERCELL_SIZE] = sizes if (sizes % 1).any() else sizes.astype(np.int64)

    layers = {name: summarise_layer(name) for name in layer_names(adata)}
    twin = next((name for name in layers if adata.layers[name] is adata.X), None)
    x = None if adata.X is None else layers[twin].copy() if twin else summarise_layer(None)
    colours = {key: deepcopy(value) for key, value in adata.uns.items() if key.endswith("_colors")}
    result = AnnData(x, obs, adata.var.copy(), colours, obsm=gates, layers=layers)
    result.uns[schema.UNS] = dict(adata.uns.get(schema.UNS, {}))
    record_makeup(result, piece_groups, piece_weights, mixed)
    return result


def _commonest(codes: np.ndarray, groups: np.ndarray, n_groups: int, weights: np.ndarray) -> np.ndarray:
    """Let "missing" vote too, last on a tie: one gated cell must not name a supercell of ungated ones."""
    missing = int(codes.max()) + 1
    winners = group_majority(np.where(codes < 0, missing, codes.astype(np.intp)), groups, n_groups, weights)[
        0
    ]
    return np.where(winners == missing, -1, winners)


def _in_type_of(column: pd.Series, labels: pd.Categorical) -> object:
    """Turn labels, whose names are text, back into the column's own values."""
    levels = pd.Categorical(column).categories
    if not labels.categories.isin(texts := levels.map(str)).all():  # some label had won no row before
        return pd.array(labels == "True", column.dtype) if column.dtype.kind == "b" else labels
    codes = np.append(texts.get_indexer(labels.categories), -1)[labels.codes]
    return pd.Series(pd.Categorical.from_codes(codes, levels)).astype(column.dtype).array

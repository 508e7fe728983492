"""Naming cells from a marker table."""

from typing import Any

import pandas as pd
from anndata import AnnData

from cytokit._core import adapter
from cytokit._core.adapter import Markers, Mask
from cytokit._core.errors import InputError, listing
from cytokit._core.labellings import LabelModel
from cytokit._core.log import logger
from cytokit._core.parallel import use_cores
from cytokit._core.seeds import Rng, resolve_seed
from cytokit._formats.marker_table import read_marker_table
from cytokit._formats.tables import Table
from cytokit._study.same_scale import scales_of
from cytokit.methods.annotate import METHODS
from cytokit.tl._labels.assign import own_estimator, write_labels
from cytokit.tl._labels.inputs import MarkerMap, find_channels, magnitude, require_transformed


def annotate(
    adata: AnnData,
    marker_table: Table,
    *,
    method: Any = None,
    layer: str | None = None,
    markers: Markers = None,
    marker_map: MarkerMap = None,
    mask_obs: Mask = None,
    key_added: str = "cell_type",
    rng: Rng = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Name cells from a table of the markers that each population has and lacks.

    Parameters
    ----------
    adata
        Transformed cells or supercells. All samples are labelled together, so correct batches first.
    marker_table
        A file or DataFrame with a row for each population: see ``ck.io.read_marker_table``.
    method
        ``"signs"`` (the default), ``"acdc"`` (Lee et al. 2017), ``"mondrian"`` (Ji et al. 2018), or a
        configured estimator from ``ck.methods.annotate``.
    markers
        Use only these of the table's markers.
    layer, marker_map, mask_obs, key_added, rng, n_jobs, copy
        As in `autogate`.

    Returns
    -------
    The slots that `autogate` writes, under ``"cell_type"`` by default.
    """
    seed = resolve_seed(rng)
    estimator = own_estimator(METHODS, method, seed)
    table = read_marker_table(marker_table)
    matches = find_channels(adata, list(table.columns), marker_map)
    if (
        matches["marker"].isna().all()
        and find_channels(adata, list(table.index), None)["marker"].notna().any()
    ):
        table = table.T  # it was typed with markers in rows
        matches = find_channels(adata, list(table.columns), marker_map)
    if markers is not None:
        unused = ~matches["marker"].isin(adata.var_names[adapter.marker_columns(adata, markers)])
        matches.loc[unused, ["marker", "match"]] = None, "dropped"
    pairs = matches.dropna()
    pairs = pairs[table[pairs["reference"]].any().to_numpy()]
    if pairs.empty:
        raise InputError(
            f"None of the table's markers, {listing(table.columns)}, is among the cells' "
            f"{listing(adata.var_names, 60)}. Pair them with marker_map=."
        )
    signs = _usable_rows(table, list(pairs["reference"]))
    cells = adapter.select(adata, layer=layer, markers=pairs["marker"], mask_obs=mask_obs)
    require_transformed(cells.values)
    with use_cores(n_jobs):
        estimator.fit(cells.values, signs.to_numpy(), cells.weights)
    model = LabelModel(
        estimator,
        key_added,
        signs.index,
        matches,
        cells.markers,
        magnitude(cells.values),
        scales_of(adata, cells, layer),
    )
    return write_labels(adata, cells, model, "annotate", n_jobs, copy, layer=layer, seed=seed)


def _usable_rows(table: pd.DataFrame, measured: list[str]) -> pd.DataFrame:
    """Keep the measured markers, and the populations that those can still find and tell apart."""
    signs = table[measured]
    if lacking := [name for name in table if name not in measured and table[name].any()]:
        logger.warning(
            "Not among the cells' markers, so dropped: %s. marker_map= can pair them.", listing(lacking, 60)
        )
    lost = ((table > 0).any(axis=1) & ~(signs > 0).any(axis=1)) | ~signs.any(axis=1)
    if lost.all():
        raise InputError(
            f"No population can be found without {listing(lacking)}. Pair them with marker_map=."
        )
    if lost.any():
        logger.warning("Left out, as none of their defining markers is there: %s", listing(signs.index[lost]))
    signs = signs[~lost]
    if (alike := signs.duplicated(keep=False)).any():
        twins = signs.index[(signs == signs[alike].iloc[0]).all(axis=1)]
        without = f" without {listing(lacking)}" if lacking else ""
        raise InputError(
            f"{listing(twins)} have the same signs{without}. Merge them, or add a marker that differs."
        )
    return signs

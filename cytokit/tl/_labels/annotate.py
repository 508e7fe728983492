"""Naming cells from the atlas or from a marker table."""

from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from cytokit._core import adapter
from cytokit._core.adapter import Markers, Mask, Selection
from cytokit._core.errors import InputError, listing
from cytokit._core.files import PathLike
from cytokit._core.labellings import LabelModel
from cytokit._core.layers import spares_x
from cytokit._core.log import logger
from cytokit._core.parallel import use_cores
from cytokit._core.seeds import Rng, resolve_seed
from cytokit._formats.marker_table import read_marker_table
from cytokit._formats.tables import Table
from cytokit._study.atlas import fit_atlas
from cytokit._study.positivity import stain_calls
from cytokit._study.probe import spread_of_cells
from cytokit._study.same_scale import scales_of
from cytokit.methods.annotate import METHODS, SignedMixture
from cytokit.tl._labels.assign import own_estimator, write_labels
from cytokit.tl._labels.inputs import MarkerMap, find_channels, magnitude, require_transformed


@spares_x
def annotate(
    adata: AnnData,
    marker_table: Table | None = None,
    *,
    atlas: PathLike | None = None,
    species: str | None = None,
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
    """Name cells from the atlas of immune cell types, or from a table of markers.

    The atlas goes only as deep as the panel can tell, and names nothing where nothing fits.
    ``ck.get.cell_types`` and ``ck.pl.cell_type_evidence`` show what decided.

    Parameters
    ----------
    adata
        Transformed cells or supercells. All samples are labelled together, so correct batches first.
    marker_table
        A file or DataFrame with a row for each population: see ``ck.io.read_marker_table``.
        Without one, the atlas is used.
    atlas
        A TOML file of cell types that add to the atlas's, or replace them.
    species
        ``"human"`` or ``"mouse"``, for the atlas. By default the panel's markers tell.
    method
        For a table: ``"signs"`` (the default), ``"acdc"`` (Lee et al. 2017), ``"mondrian"`` (Ji et al.
        2018), or a configured estimator from ``ck.methods.annotate``.
    markers
        Use only these markers.
    layer, marker_map, mask_obs, key_added, rng, n_jobs, copy
        As in `autogate`.

    Returns
    -------
    The slots that `autogate` writes, under ``"cell_type"`` by default. The atlas gives the finest type
    there, and adds ``obs["lineage"]``, ``obs["lineage_score"]`` and ``obs["cell_type_doublet"]``, which
    marks unknown cells that fit two lineages. With another key, the lineage is in ``key + "_lineage"``.

    Examples
    --------
    >>> cells = ck.datasets.example()
    >>> ck.tl.annotate(cells)
    >>> cells.obs["lineage"].value_counts().index[:2].tolist()
    ['CD4 T', 'CD8 T']
    """
    if marker_table is None:
        if method not in (None, "atlas"):
            raise InputError(
                "method= chooses how to read a marker table. Give marker_table, or leave it out."
            )
        with use_cores(n_jobs):
            estimator, matches = fit_atlas(
                adata, atlas=atlas, species=species, layer=layer, markers=markers, marker_map=marker_map
            )
        cells = adapter.select(adata, layer=layer, markers=estimator.markers_, mask_obs=mask_obs)
        is_stain = adapter.channel_roles(adata)[adapter.marker_columns(adata, cells.markers)] != "scatter"
        if is_stain.any():
            require_transformed(spread_of_cells(cells.values, 5000)[:, is_stain])
        if estimator.types_.empty:
            logger.warning(
                "No cell type can be named from %s. If those are not the stains' names, give a panel that "
                "names them: `cytokit info --write-panel panel.csv` writes one to fill in.",
                listing(matches["marker"], 4),
            )
        model = _model(adata, cells, layer, estimator, key_added, estimator.types_.index, matches)
        used = {"layer": layer, "atlas": atlas and Path(atlas).name, "species": estimator.species_}
        return write_labels(adata, cells, model, "annotate", n_jobs, copy, **used)
    if atlas is not None or species is not None:
        raise InputError(
            "atlas= and species= are for naming cells without a table. Leave them or the table out."
        )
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
        extra = [stain_calls(adata, layer, cells.markers)] if isinstance(estimator, SignedMixture) else []
        estimator.fit(cells.values, signs.to_numpy(), cells.weights, *extra)
    model = _model(adata, cells, layer, estimator, key_added, signs.index, matches)
    return write_labels(adata, cells, model, "annotate", n_jobs, copy, layer=layer, seed=seed)


def _model(
    adata: AnnData,
    cells: Selection,
    layer: str | None,
    estimator: Any,
    key: str,
    populations: pd.Index,
    matches: pd.DataFrame,
) -> LabelModel:
    scales = scales_of(adata, cells, layer)
    return LabelModel(estimator, key, populations, matches, cells.markers, magnitude(cells.values), scales)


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

"""What the atlas can tell label transfer about the cells and the reference."""

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.adapter import Markers
from cytokit._core.log import logger
from cytokit._formats.atlas import read_atlas
from cytokit._study.atlas import fit_atlas
from cytokit._study.probe import spread_of_cells
from cytokit._vocabulary.antigens import antigens_in
from cytokit.methods.annotate.atlas.panel import Panel, antigens_of
from cytokit.methods.blocks.labelling import UNKNOWN, Labeller, rows_by_class
from cytokit.methods.transfer.lineages import Lineages, match_lineages

_PER_POPULATION = 200
#: A lineage that the reference lacks is worth a warning from this share of the cells.
_NOTABLE = 0.02


def find_lineages(
    adata: AnnData,
    rows: np.ndarray,
    layer: str | None,
    markers: Markers,
    pairs: pd.DataFrame,
    reference: AnnData,
    reference_layer: str | None,
    labels: np.ndarray,
) -> Lineages | None:
    """Give some ``rows`` their lineage as `annotate` would, and hold the reference against those."""
    if not np.isin(adapter.channel_roles(adata), schema.MARKER_ROLES).any():
        return None
    # Of two names that the user paired, the atlas needs the one that it knows.
    known = {
        pair: next(filter(antigens_in, pair), pair[0])
        for pair in zip(pairs["marker"], pairs["reference"], strict=True)
    }
    marker_map = {own: name for (own, _), name in known.items()}
    atlas = fit_atlas(adata, layer=layer, markers=markers, marker_map=marker_map)[0]
    values = adapter.matrix(adata, layer)[rows][:, adapter.marker_columns(adata, atlas.markers_)]
    types = atlas.read(np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)).types
    numbers, names = pd.factorize(atlas.types_["lineage"])
    of_cells = pd.Categorical.from_codes(np.append(numbers, UNKNOWN)[types], names)
    if of_cells.isna().all():
        return None

    labelled = np.flatnonzero(labels >= 0)
    drawn = rows_by_class(labels[labelled], np.ones(len(labelled)), _PER_POPULATION, np.random.default_rng(0))
    drawn = np.sort(labelled[drawn])
    counts = adapter.select(
        reference[drawn], layer=reference_layer, markers=reference.var_names, finite=False
    )
    theirs = {other: name for (_, other), name in known.items()}
    columns = [antigens_of(theirs.get(name, name)) for name in reference.var_names]
    panel = Panel(read_atlas((), atlas.species_), columns)
    return match_lineages(
        of_cells,
        panel,
        np.nan_to_num(counts.values).clip(0),
        labels[drawn].astype(int),
        np.bincount(labels[labelled]),
    )


def explain_lacking(lineages: Lineages, estimator: Labeller, cells: np.ndarray) -> None:
    """Warn of the lineages that the fit leaves unknown because the reference lacks them."""
    for at in np.flatnonzero(lineages.lacking & (lineages.shares >= _NOTABLE)):
        own = spread_of_cells(cells[lineages.of_cells.codes == at], _PER_POPULATION)
        if (estimator.predict(own) == UNKNOWN).mean() > 0.5:
            logger.warning(
                "By their markers, %.0f%% of the cells are of the lineage %r. The reference's antibodies "
                "show no such population, so they stay unknown. ck.tl.annotate can name them.",
                100 * lineages.shares[at],
                lineages.of_cells.categories[at],
            )

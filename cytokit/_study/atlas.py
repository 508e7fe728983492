"""Which of the atlas's cell types a study's panel can tell, and where their thresholds lie."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter
from cytokit._core.adapter import Markers
from cytokit._core.errors import missing
from cytokit._core.files import PathLike
from cytokit._formats.atlas import read_atlas
from cytokit._study.positivity import marker_levels, typical_cells
from cytokit._study.probe import spread_of_cells
from cytokit.methods.annotate.atlas.estimator import AtlasLabeller
from cytokit.methods.annotate.atlas.panel import SCATTER, Panel, antigens_of
from cytokit.methods.blocks.positivity import SPLIT, UNKNOWN, Call

_FITTED_CELLS = 40_000
_SIDE_SCATTER = re.compile(r"(?i)(ssc?|side.?scatter)[\W_\d]*(a|area|lin|int|int.lin)?")


def fit_atlas(
    adata: AnnData,
    *,
    atlas: PathLike | None = None,
    species: str | None = None,
    layer: str | None = None,
    markers: Markers = None,
    marker_map: Mapping[str, str | None] | None = None,
) -> tuple[AtlasLabeller, pd.DataFrame]:
    """Fit the atlas to a study, and list each ``marker`` with the antigens that it was read as."""
    calls = marker_levels(adata, layer, markers)
    stained = _antigens(adata, calls, marker_map or {})
    known = read_atlas({antigen for column in stained.values() for antigen in column}, species, atlas)
    mentioned = known.antigens()
    # A panel with nothing that the atlas knows is fitted like any other, and names nothing.
    used = {name: column for name, column in stained.items() if mentioned.intersection(column)}
    used = used or {calls.index[0]: ("",)}
    rows = typical_cells(adata)[0]
    if markers is None and (scatter := _side_scatter(adata, layer, rows)):
        name, size = scatter
        used[name], calls.loc[name] = (SCATTER,), Call(UNKNOWN, size, "", 0, size, size, size, 0)
    cells = adapter.matrix(adata, layer)[spread_of_cells(rows, _FITTED_CELLS)]
    cells = np.nan_to_num(
        cells[:, adapter.marker_columns(adata, list(used))].astype(np.float32), posinf=0, neginf=0
    )
    estimator = AtlasLabeller().fit(cells, Panel(known, list(used.values())), calls.loc[list(used)])
    read_as = {name: "/".join(used.get(name, ())) or None for name in calls.index}
    matches = [
        (name, antigens, "dropped" if antigens is None else "name" if antigens == name else "synonym")
        for name, antigens in read_as.items()
    ]
    return estimator, pd.DataFrame(matches, columns=["marker", "reference", "match"], dtype=object)


def _antigens(
    adata: AnnData, calls: pd.DataFrame, marker_map: Mapping[str, str | None]
) -> dict[str, tuple[str, ...]]:
    """Say what each channel is stained for. Of several for one antigen, the clearest is kept."""
    names: dict[str, str | None] = {name: name for name in calls.index}
    for name, other in marker_map.items():
        if name not in adata.var_names and other not in adata.var_names:
            raise missing("marker", name, adata.var_names, "Check marker_map=.")
        names |= {name: other} if name in adata.var_names else {other: name}
    clarity = (calls["positive"] - calls["negative"]) / calls["unit"] + 100 * (calls["call"] == SPLIT)
    best: dict[tuple[str, ...], str] = {}
    for name in clarity.sort_values(ascending=False, kind="stable").index:
        if meant := names[name]:
            best.setdefault(antigens_of(meant), name)
    if ("CD45.2",) in best and not {("CD45",), ("CD45.1",)} & best.keys():  # the only allele stained
        best["CD45", "CD45.2"] = best.pop(("CD45.2",))
    columns = {name: column[:1] if column[0] == "CD45" else column for column, name in best.items()}
    return {name: columns[name] for name in calls.index if name in columns}


def _side_scatter(adata: AnnData, layer: str | None, rows: np.ndarray) -> tuple[str, float] | None:
    """Find the side scatter's area and its median, if it is on a linear scale."""
    scatter = np.flatnonzero(adapter.channel_roles(adata) == "scatter")
    found = [at for at in scatter if _SIDE_SCATTER.fullmatch(adata.var_names[at])]
    found = found or [at for at in scatter if adata.var_names[at].upper().startswith("SS")]
    if not found or not (size := float(np.median(adapter.matrix(adata, layer)[rows, found[0]]))) > 20:
        return None
    return adata.var_names[found[0]], size

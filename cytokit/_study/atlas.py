"""Which of the atlas's cell types a study's panel can tell, and where their thresholds lie."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.adapter import Markers
from cytokit._core.errors import missing
from cytokit._core.files import PathLike
from cytokit._core.labellings import LabelModel, has_model, kept_model
from cytokit._core.log import logger
from cytokit._core.parallel import library_threads
from cytokit._formats.atlas import read_atlas
from cytokit._study.positivity import marker_levels, typical_cells
from cytokit._study.probe import spread_of_cells
from cytokit.methods.annotate.atlas.estimator import AtlasLabeller
from cytokit.methods.annotate.atlas.panel import SCATTER, Panel, antigens_of
from cytokit.methods.blocks.groups import group_sizes
from cytokit.methods.blocks.positivity import SPLIT, UNKNOWN, Call

_FITTED_CELLS = 40_000
#: The share of a group's cells that gives it their name.
_MOST = 0.6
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
    panel = Panel(known, list(used.values()))
    with library_threads(1):
        estimator = AtlasLabeller().fit(cells, panel, calls.loc[list(used)])
    for (name, before), after in zip(list(used.items()), panel.columns, strict=True):
        if before not in (after, (SCATTER,)):
            logger.warning(
                "%s is positive even on cells that should lack it, so it names no cell type.", name
            )
            del used[name]
    read_as = {name: "/".join(used.get(name, ())) or None for name in calls.index}
    matches = [
        (name, antigens, "dropped" if antigens is None else "name" if antigens == name else "synonym")
        for name, antigens in read_as.items()
    ]
    return estimator, pd.DataFrame(matches, columns=["marker", "reference", "match"], dtype=object)


def atlas_model(adata: AnnData, key: str) -> LabelModel | None:
    """Give the model behind a column, if it is the atlas."""
    model = kept_model(adata, key) if has_model(adata, key) else None
    return model if model and isinstance(model.estimator, AtlasLabeller) else None


def atlas_labels(adata: AnnData, key: str, estimator: AtlasLabeller, layer: str | None) -> pd.Categorical:
    """Give each cell's type: from its column, or anew if the column is gone or holds other names by now."""
    if (
        key in adata.obs
        and (labels := adapter.categorical(adata, key)).categories.isin(estimator.types_.index).all()
    ):
        return labels.set_categories(estimator.types_.index)
    values = adapter.select(adata, layer=layer, markers=estimator.markers_, finite=False).values
    values = values if np.isfinite(values.sum()) else np.nan_to_num(values)  # which copies
    return pd.Categorical.from_codes(estimator.read(values).types, estimator.types_.index)


def with_subsets(types: pd.DataFrame, sizes: np.ndarray) -> np.ndarray:
    """Add to each type's row of ``sizes`` those of all the types below it."""
    sizes, parents = sizes.copy(), types.index.get_indexer(types["parent"])
    for at in np.flatnonzero(parents >= 0)[::-1]:
        sizes[parents[at]] += sizes[at]
    return sizes


def types_of_groups(adata: AnnData, groupby: str, layer: str | None) -> dict[str, str]:
    """Find the finest cell type that holds most of each group's cells, or else its main lineages."""
    key = "cell_type"
    if model := atlas_model(adata, key):
        estimator = model.estimator
    elif np.isin(adapter.channel_roles(adata), schema.MARKER_ROLES).any():
        key, estimator = "", fit_atlas(adata, layer=layer)[0]
    else:
        return {}
    labels, groups = atlas_labels(adata, key, estimator, layer), adapter.categorical(adata, groupby)
    types, weights, count = estimator.types_, adapter.weights(adata), len(groups.categories)
    pairs = np.where(
        (labels.codes < 0) | (groups.codes < 0), -1, labels.codes.astype(int) * count + groups.codes
    )
    sizes = with_subsets(types, group_sizes(pairs, len(types) * count, weights).reshape(-1, count))
    most = _MOST * group_sizes(groups.codes, count, weights)
    found = {groups.categories[group]: types.index[kind] for kind, group in np.argwhere(sizes > most)}
    roots = np.flatnonzero(types["parent"] == "")
    for at, group in enumerate(groups.categories):
        first = roots[np.argsort(-sizes[roots, at], kind="stable")[:2]]
        first = first[sizes[first, at] > sizes[first, at].max(initial=0) / 2]
        if group not in found and sizes[first, at].sum() > most[at] * (0.75 if len(first) == 1 else 1):
            found[group] = " and ".join(types.index[first])
    if f"{key}_doublet" in adata.obs:
        doublets = group_sizes(groups.codes, count, weights * adata.obs[f"{key}_doublet"].to_numpy(float))
        found |= dict.fromkeys(groups.categories[doublets > most], "likely doublets")
    return found


def _antigens(
    adata: AnnData, calls: pd.DataFrame, marker_map: Mapping[str, str | None]
) -> dict[str, tuple[str, ...]]:
    """Say what each channel is stained for. Of several for one antigen, the clearest is kept."""
    names: dict[str, str | None] = {name: name for name in calls.index}
    for name, other in marker_map.items():
        if name not in adata.var_names and other not in adata.var_names:
            raise missing("marker", name, adata.var_names, "Check marker_map=.")
        names |= {name: other} if name in adata.var_names else {str(other): name}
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

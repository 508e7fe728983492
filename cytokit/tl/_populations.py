"""From clusters to populations: naming, merging and splitting."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit import get
from cytokit._core import adapter, colours, provenance, schema
from cytokit._core.adapter import Markers
from cytokit._core.errors import InputError, missing
from cytokit._core.files import PathLike
from cytokit._core.method import describe
from cytokit._core.parallel import use_cores
from cytokit._core.seeds import Rng, resolve_seed
from cytokit._formats.tables import as_text, find_column, read_table
from cytokit._study.same_scale import select_scaled
from cytokit.methods.cluster import METHODS
from cytokit.tl._cluster import fit_labels

_OLD = ("cluster", "originalcluster", "oldcluster", "clusterid", "metacluster")
_NEW = ("name", "newcluster", "celltype", "population", "label", "annotation")


def name_clusters(
    adata: AnnData,
    names: Mapping[Any, Any] | pd.Series | pd.DataFrame | PathLike | None = None,
    *,
    groupby: str = schema.CLUSTER,
    key_added: str = "cell_type",
    copy: bool = False,
) -> AnnData | None:
    """Name clusters, and merge those that get the same name. The clusters themselves are kept.

    Parameters
    ----------
    adata
        Clustered cells or supercells.
    names
        ``{cluster: name}``, ``{name: [clusters]}``, or a table or file with the columns ``cluster`` and
        ``name``. A cluster that is left out or blank keeps its label, and one named ``None`` in a dict
        gets none. Without ``names``, they come from ``ck.get.cluster_names``.
    groupby
        The column of clusters.
    key_added
        The column to write.
    copy
        Return a changed copy instead.

    Returns
    -------
    ``obs[key_added]``, with its categories in the order in which they were named.
    """
    adata = adapter.writable(adata, copy, key_added)
    clusters = adapter.categorical(adata, groupby, "Run ck.tl.cluster first, or name another column.")
    renamed: dict[str, str | None] = {}
    for cluster, name in _pairs(get.cluster_names(adata, groupby) if names is None else names, groupby):
        if cluster not in clusters.categories:
            raise missing(f"cluster in obs[{groupby!r}] called", cluster, clusters.categories)
        if renamed.setdefault(cluster, name) != name:
            raise InputError(
                f"Cluster {cluster!r} is named both {renamed[cluster]!r} and {name!r}. Keep one."
            )
    renamed |= {cluster: cluster for cluster in clusters.categories if cluster not in renamed}
    populations = pd.Index([name for name in renamed.values() if name is not None]).unique()
    codes = populations.get_indexer([*(renamed[cluster] for cluster in clusters.categories), None])
    before = colours.label_colours(adata, groupby)
    inherited = {name: before[cluster] for cluster, name in reversed(renamed.items()) if name is not None}
    labels = pd.Categorical.from_codes(codes[clusters.codes], populations)
    colours.write_labels(adata, key_added, labels, inherited)
    wrote = f"{len(populations)} populations in obs[{key_added!r}]"
    provenance.record(adata, f"name_clusters:{key_added}", wrote, groupby=groupby, names=renamed)
    return adata if copy else None


def subcluster(
    adata: AnnData,
    population: str | int | Sequence[str | int],
    *,
    groupby: str = schema.CLUSTER,
    method: Any = None,
    n_clusters: int | None = None,
    layer: str | None = None,
    markers: Markers = None,
    key_added: str = "subcluster",
    rng: Rng = 0,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Cluster one population on its own, and put its parts back among the other labels.

    Parameters
    ----------
    adata
        Labelled cells or supercells.
    population
        The label to split. Several are pooled first.
    groupby
        The column of labels.
    method, n_clusters, layer, markers, key_added, rng, n_jobs, copy
        As in `cluster`.

    Returns
    -------
    ``obs[key_added]``: the old labels, with ``"T.0"``, ``"T.1"``, ... in place of ``"T"``.
    """
    adata = adapter.writable(adata, copy, key_added)
    labels = adapter.categorical(adata, groupby)
    chosen = [str(name) for name in np.atleast_1d(np.asarray(population, object))]
    for name in chosen:
        if name not in labels.categories:
            raise missing("population", name, labels.categories)
    cells = select_scaled(adata, layer=layer, markers=markers, mask_obs=labels.isin(chosen))
    seed = resolve_seed(rng)
    estimator = METHODS.resolve(method, seed=seed, n_clusters=n_clusters)
    with use_cores(n_jobs):
        parts = fit_labels(estimator, cells)
    new = [f"{'+'.join(chosen)}.{part}" for part in range(parts.max() + 1)]
    if taken := set(new) & set(labels.categories):
        raise InputError(f"obs[{groupby!r}] already has a label {min(taken)!r}. Rename it first.")
    others = [name for name in labels.categories if name not in chosen]
    at = min(map(labels.categories.get_loc, chosen))
    labels = labels.set_categories([*others[:at], *new, *others[at:]])
    codes = labels.codes.astype(np.int32)
    codes[cells.rows] = np.where(parts < 0, -1, at + parts)
    colours.write_labels(adata, key_added, pd.Categorical.from_codes(codes, labels.categories))
    provenance.record(
        adata,
        f"subcluster:{key_added}",
        f"{' + '.join(chosen)} in {len(new)} parts in obs[{key_added!r}]",
        **describe(estimator),
        groupby=groupby,
        population=chosen,
        markers=cells.markers,
        layer=layer,
        seed=seed,
    )
    return adata if copy else None


def _pairs(names: Any, groupby: str) -> list[tuple[str, str | None]]:
    """List (cluster, name) from any form of ``names``."""
    if isinstance(names, Mapping | pd.Series):
        pairs: list[tuple[str, str | None]] = []
        for key, value in names.items():
            if pd.api.types.is_list_like(value):
                pairs += [(as_text(cluster), as_text(key)) for cluster in value]
            elif value != "":
                pairs.append((as_text(key), None if pd.isna(value) else as_text(value)))
        return pairs
    table = read_table(names, what="table of names", expect=(*_OLD, *_NEW))
    old = find_column(table, (groupby, *_OLD)) or table.columns[0]
    rest = table.drop(columns=old)
    new = find_column(rest, _NEW) or (rest.columns[0] if rest.shape[1] == 1 else None)
    if new is None:
        raise InputError(
            f"{table.attrs['source']} needs the columns 'cluster' and 'name', with a name in it."
        )
    return [(cluster, name) for cluster, name in zip(table[old], table[new], strict=True) if name]

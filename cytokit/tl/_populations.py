"""From clusters to populations: naming, merging and splitting."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit import get
from cytokit._core import adapter, colours, provenance, schema
from cytokit._core.adapter import Markers
from cytokit._core.clusterings import cluster_labels, fingerprint_of, forget_numbers, number_key
from cytokit._core.errors import InputError, missing
from cytokit._core.layers import spares_x
from cytokit._core.method import describe
from cytokit._core.parallel import use_cores
from cytokit._core.seeds import Rng, resolve_seed
from cytokit._formats.names import NameSource, read_names
from cytokit._study.same_scale import select_scaled
from cytokit.methods.cluster import METHODS
from cytokit.tl._cluster import fit_labels


def name_clusters(
    adata: AnnData,
    names: NameSource | None = None,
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
        ``name``. A cluster is given by its number or by the name that it has. One that is left out or
        blank keeps its label, and one named ``"drop"`` or ``None`` gets none. Without ``names``, they
        come from ``ck.get.cluster_names``.
    groupby
        The column of clusters.
    key_added
        The column to write.
    copy
        Return a changed copy instead.

    Returns
    -------
    ``obs[key_added]``, with its categories in the order in which they were named. If that replaces the
    clusters, their numbers stay in ``obs[groupby + "_number"]``.

    Examples
    --------
    >>> cells = ck.datasets.example()
    >>> ck.tl.cluster(cells, n_clusters=6)
    >>> ck.tl.name_clusters(cells)  # the proposed names
    >>> ck.tl.name_clusters(cells, {"T cells": ["0", "1"], "drop": ["5"]})  # or your own
    """
    adata = adapter.writable(adata, copy, key_added)
    clusters = adapter.categorical(adata, groupby, "Run ck.tl.cluster first, or name another column.")
    before, names = (
        colours.label_colours(adata, groupby),
        read_names(get.cluster_names(adata, groupby) if names is None else names, groupby),
    )
    if names.clustering not in (None, fingerprint_of(adata, groupby) or names.clustering):
        raise InputError(
            f"These names were made for other clusters than those in obs[{groupby!r}], so they would go "
            "to the wrong cells. Name the present clusters or, if you are sure, delete the table's column "
            "'clustering'."
        )
    numbers = adapter.categorical(adata, number_key(groupby) if number_key(groupby) in adata.obs else groupby)
    labels_now = cluster_labels(numbers, clusters)
    renamed: dict[str, str | None] = {}
    for key, name in names.pairs:
        meant = [key] if key in labels_now else [at for at, label in labels_now.items() if label == key]
        if not meant:
            raise missing(f"cluster in obs[{groupby!r}] called", key, [*clusters.categories, *labels_now])
        for number in meant:
            if renamed.setdefault(number, name) != name:
                raise InputError(f"Cluster {key!r} is named both {renamed[number]!r} and {name!r}. Keep one.")
    renamed |= {number: label for number, label in labels_now.items() if number not in renamed}
    populations = pd.Index([name for name in renamed.values() if name is not None]).unique()
    codes = populations.get_indexer([*(renamed[number] for number in numbers.categories), None])
    inherited = {name: before.get(str(labels_now[at])) for at, name in reversed(renamed.items()) if name}
    if key_added == groupby:
        adata.obs[number_key(groupby)] = numbers
    colours.write_labels(
        adata, key_added, pd.Categorical.from_codes(codes[numbers.codes], populations), inherited
    )
    wrote = f"{len(populations)} populations in obs[{key_added!r}]"
    provenance.record(adata, f"name_clusters:{key_added}", wrote, groupby=groupby, names=renamed)
    return adata if copy else None


@spares_x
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

    Examples
    --------
    >>> cells = ck.datasets.example()
    >>> ck.tl.subcluster(cells, "CD4 T cells", groupby="label", n_clusters=2)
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
    forget_numbers(adata, key_added)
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

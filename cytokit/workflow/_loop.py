"""What a user makes of a first result: renaming, merging, dropping, and going into one population."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit import get, tl
from cytokit._core import adapter, colours, provenance, schema
from cytokit._core.clusterings import cluster_labels, fingerprint_of, number_key
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.log import quiet
from cytokit._formats.names import CLUSTERING, DROP, Names
from cytokit._study.plan import StudyPlan
from cytokit.workflow._analysis import CELL_TYPE, GATE, LINEAGE, label_keys, shared_gate
from cytokit.workflow._folder import key_of
from cytokit.workflow._large.study import LargeStudy
from cytokit.workflow._populations import Labelling, Populations, once
from cytokit.workflow._sample import SampleFiles
from cytokit.workflow._samples import join_samples

_NUMBER = number_key(schema.CLUSTER)


def find_populations(
    plan: StudyPlan,
    results: dict[str, SampleFiles],
    large: LargeStudy | None,
    labelling: Labelling,
    names: Names | None,
    parent: Sequence[str],
    earlier: str | None,
) -> tuple[Populations, Names]:
    """Label the supercells, or reuse their labels, and go into the ``parent``. Gives the names yet to apply.

    ``earlier`` is the fingerprint of the clusters that the user last saw in this folder.
    """
    key = labelling.key([files.key for files in results.values()], plan.samples)
    folder = next(iter(results.values())).folder
    if large:
        found = large.label(labelling, key)
    else:
        found = Populations.of(join_samples(plan.samples, results), results, [key])
        step = partial(labelling.apply, mask=shared_gate(found.supercells))
        once(step, found.supercells, folder / f"{key}.labels.npz")
    if parent:
        applied = None
        if names and _are_for_all_cells(names, found.supercells, parent, earlier):
            apply_names(found, names, earlier=None)
            names, applied = None, names
        inside, samples = _parent_mask(found.supercells, parent), adapter.samples(found.supercells)
        shared = shared_gate(found.supercells)
        weights = pd.Series(adapter.weights(found.supercells))
        sizes = [
            (weights * mask).groupby(samples, observed=True).sum()
            for mask in (inside, True if shared is None else shared | inside)
        ]
        found.keep(inside)
        if large:  # which keeps the cell types, as they are now named, with the new clusters
            found = large.label(labelling, key_of(key, found.digest, applied), found)
        else:
            found.keys.append(key := key_of(key, found.digest))
            once(labelling.cluster, found.supercells, folder / f"{key}.labels.npz")
        found.parent_shares = sizes[0] / sizes[1]
        provenance.record(
            found.supercells, "parent", f"analysing {listing(parent)}", populations=list(parent)
        )
    return found, names or Names([])


def _are_for_all_cells(names: Names, supercells: AnnData, parent: Sequence[str], earlier: str | None) -> bool:
    """Tell the names of the first clustering from those of the clusters within the parent."""
    first = fingerprint_of(supercells, schema.CLUSTER)
    if names.clustering:
        return names.clustering == first
    return earlier == first or bool(set(parent) & {name for _, name in names.pairs})


def _parent_mask(supercells: AnnData, parent: Sequence[str]) -> np.ndarray:
    """Find populations by name: a gate, else a lineage, a cell type, a cluster or a cluster's number."""
    keys = [key for key in label_keys(supercells) if key != GATE]
    columns = [adapter.categorical(supercells, key) for key in (*keys, _NUMBER)]
    gates = list(get.gates(supercells).labels.values()) if GATE in label_keys(supercells) else []
    mask = np.zeros(supercells.n_obs, bool)
    for name in parent:
        labels = next((labels for labels in columns if name in labels.categories), None)
        if name in gates or (labels is None and gates and "/" in name):
            mask |= get.gate_mask(supercells, name).to_numpy()
        elif labels is not None:
            mask |= labels == name
        else:
            raise missing(
                "population", name, [*gates, *(it for labels in columns for it in labels.categories)]
            )
    return mask


def apply_names(found: Populations, names: Names, earlier: str | None) -> None:
    """Rename clusters and cell types. A cluster that the user names becomes a cell type of that name."""
    supercells = found.supercells
    present = fingerprint_of(supercells, schema.CLUSTER)
    numbers = adapter.categorical(supercells, _NUMBER)
    labels = cluster_labels(numbers, adapter.categorical(supercells, schema.CLUSTER))
    by_number = any(key.isdecimal() for key, _ in names.pairs)
    if (names.clustering or (by_number and earlier) or present) != present:
        raise InputError(
            "The names were made for other clusters than this run finds, since its files or options have "
            "changed. They would go to the wrong cells. Run without names=, and edit the new names.csv."
        )
    types = {
        key: adapter.categorical(supercells, key) for key in (LINEAGE, CELL_TYPE) if key in supercells.obs
    }
    known = {*labels, *labels.values(), *(name for column in types.values() for name in column.categories)}
    if unknown := [key for key, _ in names.pairs if key not in known]:
        raise missing("cluster or cell type", unknown[0], sorted(filter(None, known)))

    dropped, renamed_types = np.zeros(supercells.n_obs, bool), dict[str, str | None]()
    for key, column in types.items():
        if own := [pair for pair in names.pairs if pair[0] in column.categories and pair[0] not in labels]:
            dropped |= column.isin([old for old, new in own if new is None])
            _rename(supercells, key, dict(own))
            renamed_types |= dict(own)
    # A cluster may bear its cell type's name. A row with its number then has the last word on it.
    numbered = {labels[old] for old, _ in names.pairs if old in labels} & renamed_types.keys()
    own = [(old, new) for old, new in names.pairs if old in {*labels, *labels.values()} - numbered]
    if own := [(old, new) for old, new in own if new != labels.get(old, old) or _is_shared(new, own)]:
        with quiet():
            tl.name_clusters(supercells, Names(own), key_added=schema.CLUSTER)
        dropped |= numbers.notna() & supercells.obs[schema.CLUSTER].isna().to_numpy()
        _make_cell_types(supercells, sorted({new for _, new in own if new}))
    found.names = table_of_names(supercells, labels, renamed_types)
    if names.pairs:
        share = np.average(dropped, weights=adapter.weights(supercells))
        wrote = f"{len(names.pairs)} applied, and {share:.1%} of the cells dropped"
        provenance.record(supercells, "names", wrote, dropped=share)
    found.keep(~dropped)


def _is_shared(name: str | None, pairs: list[tuple[str, str | None]]) -> bool:
    return sum(new == name for _, new in pairs) > 1


def _rename(supercells: AnnData, key: str, changes: dict[str, str | None]) -> None:
    column, before = adapter.categorical(supercells, key), colours.label_colours(supercells, key)
    new = [changes.get(name, name) for name in column.categories]
    names = pd.Index(list(filter(None, new))).unique()
    labels = pd.Categorical.from_codes(names.get_indexer([*new, None])[column.codes], names)
    colours.write_labels(
        supercells, key, labels, {name: before[old] for old, name in changes.items() if name}
    )


def _make_cell_types(supercells: AnnData, names: list[str]) -> None:
    """Give the cells of named clusters that name as their type, within the lineage that most of them have."""
    clusters, weights = adapter.categorical(supercells, schema.CLUSTER), adapter.weights(supercells)
    blank = pd.Series(pd.Categorical.from_codes(np.full(len(clusters), -1), []))
    types = pd.Categorical(supercells.obs.get(CELL_TYPE, blank)).copy()
    types = types.add_categories([name for name in names if name not in types.categories])
    for name in names:
        types[clusters == name] = name
        if LINEAGE in supercells.obs:
            lineages, own = supercells.obs[LINEAGE].array.copy(), types == name
            commonest = np.bincount(lineages.codes[own] + 1, weights[own], 1).argmax() - 1
            lineages[own] = lineages.categories[commonest] if commonest >= 0 else np.nan
            supercells.obs[LINEAGE] = lineages
    colours.write_labels(supercells, CELL_TYPE, adapter.used_labels(types))


def table_of_names(
    supercells: AnnData,
    suggested: dict[str, str | None] | None = None,
    renamed_types: Mapping[str, str | None] | None = None,
) -> pd.DataFrame:
    """List every cluster with its present name, and the renamed cell types, to edit and pass again."""
    numbers = adapter.categorical(supercells, _NUMBER if _NUMBER in supercells.obs else schema.CLUSTER)
    now = cluster_labels(numbers, adapter.categorical(supercells, schema.CLUSTER))
    suggested = suggested or now
    sizes = np.bincount(numbers.codes + 1, adapter.weights(supercells), len(now) + 1)[1:]
    rows = [
        (number, name or DROP, suggested[number], round(100 * size / sizes.sum(), 2))
        for (number, name), size in zip(now.items(), sizes, strict=True)
    ]
    rows += [(old, new or DROP, old, np.nan) for old, new in (renamed_types or {}).items()]
    table = pd.DataFrame(rows, columns=[schema.CLUSTER, "name", "suggested", "percent"])
    return table.assign(**{CLUSTERING: fingerprint_of(supercells, schema.CLUSTER)})

"""What a user makes of a first result: renaming, merging, dropping, and going into one population."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xxhash
from anndata import AnnData

from cytokit import get, tl
from cytokit._core import adapter, colours, layers, provenance, schema
from cytokit._core.clusterings import cluster_labels, fingerprint_of, number_key
from cytokit._core.errors import InputError, listing, missing
from cytokit._core.log import quiet
from cytokit._formats.names import CLUSTERING, DROP, Names
from cytokit.workflow._analysis import CELL_TYPE, GATE, LINEAGE, label_keys, trunk
from cytokit.workflow._folder import key_of
from cytokit.workflow._populations import Labelling, once

_NUMBER = number_key(schema.CLUSTER)


@dataclass
class Populations:
    """A run's supercells on their way from labels to what is analysed."""

    supercells: AnnData
    #: Where they are among the joined supercells of all samples.
    rows: np.ndarray | slice = field(default_factory=lambda: slice(None))
    #: The keys of the files that a later run can reuse.
    keys: list[str] = field(default_factory=list)
    #: The table of names for the next run.
    names: pd.DataFrame | None = None
    #: The share of each sample that the parent holds.
    parent_shares: pd.Series | None = None

    def places(self, sizes: Mapping[str, int]) -> dict[str, np.ndarray]:
        """Say where each sample's supercells are now, given how many it had; -1 for those that are gone."""
        places = np.full(sum(sizes.values()), -1)
        places[self.rows] = np.arange(self.supercells.n_obs)
        return dict(zip(sizes, np.split(places, np.cumsum(list(sizes.values()))[:-1]), strict=True))

    @property
    def digest(self) -> str:
        """Sum up which supercells are left."""
        return "all" if isinstance(self.rows, slice) else xxhash.xxh3_128_hexdigest(self.rows.data)

    def keep(self, mask: np.ndarray) -> None:
        """Let go of the other supercells."""
        if not mask.any():
            raise InputError("That leaves no cells to analyse. Check names= and parent=.")
        if not mask.all():
            whole = self.supercells
            self.rows = np.flatnonzero(mask) if isinstance(self.rows, slice) else self.rows[mask]
            latest = layers.current_layer(whole)
            self.supercells = whole[mask].copy()
            self.supercells.X = self.supercells.layers[latest]


def find_populations(
    supercells: AnnData,
    labelling: Labelling,
    key: str,
    folder: Path,
    names: Names | None,
    parent: Sequence[str],
    earlier: str | None,
) -> Populations:
    """Label the supercells, or reuse their labels, and follow the user's ``names`` and ``parent``.

    ``earlier`` is the fingerprint of the clusters that the user last saw in this folder.
    """
    found = Populations(supercells, keys=[key])
    once(partial(labelling.apply, mask=shared_gate(supercells)), supercells, folder / f"{key}.labels.npz")
    if parent:
        if names and _are_for_all_cells(names, supercells, parent, earlier):
            _apply_names(found, names, earlier=None)
            names = None
        inside, samples = _parent_mask(found.supercells, parent), adapter.samples(found.supercells)
        shared = shared_gate(found.supercells)
        weights = pd.Series(adapter.weights(found.supercells))
        sizes = [
            (weights * mask).groupby(samples, observed=True).sum()
            for mask in (inside, True if shared is None else shared | inside)
        ]
        found.parent_shares = sizes[0] / sizes[1]
        found.keep(inside)
        found.keys.append(key := key_of(key, found.digest))
        once(labelling.cluster, found.supercells, folder / f"{key}.labels.npz")
        provenance.record(
            found.supercells, "parent", f"analysing {listing(parent)}", populations=list(parent)
        )
    _apply_names(found, names or Names([]), earlier)
    return found


def shared_gate(supercells: AnnData) -> np.ndarray | None:
    """Mark the supercells in the `trunk` of their gates, if they have one."""
    if GATE not in label_keys(supercells) or not (path := trunk(get.gates(supercells))):
        return None
    return get.gate_mask(supercells, path).to_numpy()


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


def _apply_names(found: Populations, names: Names, earlier: str | None) -> None:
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

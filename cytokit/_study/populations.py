"""Which cells a population holds. Gates may overlap, and gates and cell types have parents."""

import re
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, colours, provenance, schema
from cytokit._core.errors import InputError, listing, missing
from cytokit._study.makeup import COARSER, MEMBERS, Pieces, combinations, gate_slots, pattern_bytes
from cytokit.methods.gates import GateTree
from cytokit.methods.gates.shapes import Path

#: A population's name, a column and a name, or the name of a boolean column.
Parent: TypeAlias = str | tuple[str, str] | None

#: Past this, ``groupby`` is a column of measurements or of cell names, given by mistake.
MAX_POPULATIONS = 10_000


@dataclass(frozen=True)
class Populations:
    """Populations as unions of atoms: the sets of cells that no population divides."""

    names: pd.Index
    atom_of: np.ndarray  # of each piece; -1 is in no population, but counts towards the total
    holds: np.ndarray | None = None  # atoms x populations, unless they are the same
    parents: pd.Index | None = None  # each population's parent; empty text for all cells
    parent_holds: np.ndarray | None = None
    counted: np.ndarray | None = None  # the pieces that belong to the total, if not all do
    tree: GateTree | None = None

    @property
    def n_atoms(self) -> int:
        """The number of atoms."""
        return len(self.names if self.holds is None else self.holds)

    @property
    def disjoint(self) -> bool:
        """Whether no cell is in two populations."""
        return self.holds is None or self.holds.sum(axis=1).max(initial=0) <= 1

    def within(self, inside: np.ndarray) -> "Populations":
        """Keep only some pieces, and the populations that still have cells."""
        atom_of = np.where(inside, self.atom_of, -1)
        used = np.bincount(atom_of.astype(np.intp) + 1, minlength=self.n_atoms + 1)[1:] > 0
        counted = inside if self.counted is None else inside & self.counted
        if self.holds is None:
            return Populations(self.names[used], np.append(np.cumsum(used) - 1, -1)[atom_of], counted=counted)
        return replace(self, atom_of=atom_of, counted=counted).only(self.holds[used].any(axis=0))

    def only(self, kept: np.ndarray) -> "Populations":
        """Keep some of the populations of a tree."""
        assert self.holds is not None and self.parents is not None and self.parent_holds is not None
        return replace(
            self,
            names=self.names[kept],
            holds=self.holds[:, kept],
            parents=self.parents[kept],
            parent_holds=self.parent_holds[:, kept],
        )

    def under(self, lineage: list[str]) -> "Populations":
        """Let the total stand in for the gates that hold all of it."""
        return (
            self
            if self.parents is None
            else replace(self, parents=self.parents.where(~self.parents.isin(lineage), ""))
        )

    def partitions(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Deal the populations into sets that do not overlap: their numbers, and each atom's place there."""
        if self.holds is None:
            return [(np.arange(len(self.names)), np.append(np.arange(len(self.names)), -1))]
        sets: list[tuple[list[int], np.ndarray]] = []
        for at, atoms in enumerate(np.vstack([self.holds, np.zeros(len(self.names), bool)]).T):
            if (free := next((one for one in sets if (one[1][atoms] < 0).all()), None)) is None:
                sets.append(free := ([], np.full(len(atoms), -1)))
            free[1][atoms] = len(free[0])
            free[0].append(at)
        return [(np.array(numbers), places) for numbers, places in sets]


def gate_key(adata: AnnData, groupby: object) -> str | None:
    """Name the gating that ``groupby`` stands for, whole or in one layer, if its members are known."""
    if not isinstance(groupby, str):
        return None
    key = re.sub(r"_layer\d+$", "", groupby) if groupby in adata.obs else groupby
    return key if key + MEMBERS in gate_slots(adata) and (key != groupby or key not in adata.obs) else None


def population_colours(adata: AnnData, groupby: str | None) -> dict[str, Any]:
    """Colour the populations as other plots do. A gate has the colour that it has in its layer."""
    own = colours.label_colours(adata, groupby) if groupby and groupby in adata.obs else {}
    if (key := gate_key(adata, groupby)) is None:
        return own
    layers = [colours.label_colours(adata, name) for name in adata.obs if gate_key(adata, name) == key]
    return colours.assign(_tree(adata, key).labels.values(), own, *layers) | own


def slots_behind(adata: AnnData, groupby: object) -> list[str]:
    """List the columns and arrays that decide a ``groupby``'s populations."""
    if not isinstance(groupby, str):
        return []
    return [groupby, COARSER.get(groupby, ""), f"{gate_key(adata, groupby)}{MEMBERS}"]


def gate_members(adata: AnnData, tree: GateTree, key: str) -> np.ndarray:
    """Give each row's bits: the first says that it was gated at all, the others follow ``tree.paths``."""
    packed = adata.obsm.get(key + MEMBERS)
    if packed is None or packed.shape[1] != len(tree) // 8 + 1 or packed.dtype != np.uint8:
        raise InputError(
            f"obsm['{key}{MEMBERS}'] does not hold these gates' cells. Run ck.tl.gate on this object."
        )
    return np.asarray(packed)


def find_populations(
    cells: Pieces, groupby: str | pd.Categorical | None, coarser: str | None = None
) -> Populations:
    """Find the populations of a column, of a gating, or of labels given row by row."""
    adata = cells.adata
    if groupby is None:
        return Populations(pd.Index(["all"]), np.zeros(adata.n_obs, np.int8)[cells.rows])
    if isinstance(groupby, pd.Categorical):
        return Populations(groupby.categories, groupby.codes[cells.rows])
    if groupby not in adata.obs and provenance.stored(adata, f"{groupby}_tree") is not None:
        return gate_populations(cells, groupby)
    labels = cells.labels(adapter.column(adata, groupby).name)
    if len(labels.categories) > MAX_POPULATIONS:
        raise InputError(
            f"obs[{groupby!r}] has {len(labels.categories):,} values, and at most {MAX_POPULATIONS:,} "
            "populations are tabulated. Name a column of clusters, gates or cell types."
        )
    if (key := gate_key(adata, groupby)) and (layer := _gate_layer(cells, key, groupby, labels)):
        return layer
    above = re.sub(r"(?<=_layer)\d+$", lambda depth: str(int(depth[0]) - 1), groupby)
    if parents := next(
        (name for name in (above, coarser, COARSER.get(groupby)) if name != groupby and name in adata.obs),
        None,
    ):
        return _nested(
            labels,
            cells.labels(parents),
            split=coarser is not None,
            proper=coarser is None and groupby in COARSER,
        )
    return Populations(labels.categories, labels.codes)


def gate_populations(cells: Pieces, key: str) -> Populations:
    """Find every gate's true members."""
    tree = _tree(cells.adata, key)
    gate_members(cells.adata, tree, key)
    patterns = cells.labels(key + MEMBERS)
    bits, labels = (
        np.unpackbits(pattern_bytes(patterns.categories), axis=1, bitorder="little").astype(bool),
        tree.labels,
    )
    place = {path: at for at, path in enumerate([(), *labels])}
    return Populations(
        pd.Index(labels.values()),
        patterns.codes,
        bits[:, 1 : len(labels) + 1],
        pd.Index([labels.get(path[:-1], "") for path in labels]),
        bits[:, [place[path[:-1]] for path in labels]],
        None if bits[:, 0].all() else bits[patterns.codes, 0],
        tree,
    )


def find_parent(cells: Pieces, parent: str | tuple[str, str]) -> tuple[np.ndarray, list[str]]:
    """Find a population's pieces, wherever its name occurs. For a gate, list it and the gates above it."""
    adata = cells.adata
    if isinstance(parent, tuple | list):
        if len(parent) != 2:
            raise InputError(f"parent= takes one population, or a column and a population, not {parent!r}.")
        key, name = parent[0], str(parent[1])
        found = find_populations(cells, key)
        if name not in found.names:
            name = found.tree.labels[found.tree.find(name)] if found.tree else name
        if name not in found.names:
            raise missing(f"{key!r} population", name, found.names)
        at = found.names.get_loc(name)
        atoms = np.arange(found.n_atoms) == at if found.holds is None else found.holds[:, at]
        return np.append(atoms, False)[found.atom_of], _lineage(found.tree, name)
    parent = str(parent)  # clusters are named by numbers
    if parent in adata.obs and pd.api.types.is_bool_dtype(adata.obs[parent]):
        return cells.labels(parent).isin(["True"]), []
    levels = _names_by_column(cells)
    found_in = {key: find_parent(cells, (key, parent)) for key, names in levels.items() if parent in names}
    if not found_in:
        raise missing("population", parent, (name for names in levels.values() for name in names[:200]))
    first, *others = found_in.values()
    if any((other[0] != first[0]).any() for other in others):
        raise InputError(
            f"The columns {listing(found_in)} each have a population {parent!r}. "
            f"Say which, as in parent={(next(iter(found_in)), parent)!r}."
        )
    return first


def _tree(adata: AnnData, key: str) -> GateTree:
    return GateTree.from_json(provenance.stored(adata, f"{key}_tree"))


def _names_by_column(cells: Pieces) -> dict[str, pd.Index]:
    adata = cells.adata
    keys = [name.removesuffix(MEMBERS) for name in gate_slots(adata)]
    levels = {key: pd.Index(_tree(adata, key).labels.values()) for key in keys if key not in adata.obs}
    for key, column in adata.obs.items():
        if column.dtype.kind == "O" and key not in (schema.SAMPLE, schema.SUPERCELL):
            levels[key] = cells.labels(key).categories
    return levels


def _lineage(tree: GateTree | None, name: str) -> list[str]:
    if tree is None:
        return []
    path: Path = tree.find(name)
    return [label for other, label in tree.labels.items() if other == path[: len(other)]]


def _gate_layer(cells: Pieces, key: str, column: str, labels: pd.Categorical) -> Populations | None:
    """Give a layer's gates all their members, unless the column has been edited since gating."""
    gates = gate_populations(cells, key)
    layers = provenance.steps(cells.adata).get(f"gate:{key}", {}).get("layers", [])
    depth = int(column.rpartition("_layer")[2])
    # Subsetting drops a gate from the categories if its cells are all shown in another's colour.
    names = pd.Index(layers[depth - 1] if 0 < depth <= len(layers) else labels.categories)
    names = labels.categories if set(names) == set(labels.categories) else names
    if not (names.isin(gates.names).all() and labels.categories.isin(names).all()):
        return None
    layer = gates.only(gates.names.get_indexer(names))
    assert layer.holds is not None
    agrees = np.column_stack([layer.holds[:, names.get_indexer(labels.categories)], ~layer.holds.any(axis=1)])
    return layer if agrees[layer.atom_of, labels.codes].all() else None


def _nested(labels: pd.Categorical, coarse: pd.Categorical, split: bool, proper: bool) -> Populations:
    """Put labels under coarser ones. One that has several parents is split by them, or else gets none."""
    atom_of, examples = combinations([labels.codes, coarse.codes])
    child, above = labels.codes[examples], coarse.codes[examples]
    titles, populations = [*coarse.categories, ""], []
    for code, name in enumerate(labels.categories):
        own = child == code
        parents = np.unique(above[own])
        if split and len(parents) > 1:
            populations += [
                (f"{titles[one]}/{name}" if one >= 0 else name, own & (above == one), one) for one in parents
            ]
        else:
            # A population that is its whole parent would be 100% of it everywhere.
            has_parent = len(parents) == 1 and not (proper and (own == (above == parents[0])).all())
            populations.append((name, own, parents[0] if has_parent else -1))
    if not populations:
        return Populations(labels.categories, labels.codes)
    names, holds, parent_of = zip(*populations, strict=True)
    parent_holds = np.column_stack([(above == one) | (one < 0) for one in parent_of])
    return Populations(
        pd.Index(names),
        atom_of,
        np.column_stack(holds),
        pd.Index([titles[one] for one in parent_of]),
        parent_holds,
    )

"""What each supercell is made of, so that labels which were made on cells keep their exact counts.

A *kind* is one combination of the labels that supercells mix. ``obsm["supercell_makeup"]`` counts each
supercell's cells of each kind, and a table of the same name in ``uns["cytokit"]`` has a row per kind: for
each mixed column, the label of the cells and that which their supercell was given.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from cytokit._core import adapter, provenance, schema
from cytokit._core.log import logger

MAKEUP = "supercell_makeup"
MEMBERS = "_members"
#: The column whose labels are the parents of another's, and are written with them.
COARSER = {"cell_type": "lineage"}
_CELL, _SUPERCELL = "cell ", "supercell "
#: Steps that are recorded under a column's name, but leave its cells where they are.
_KEEPING = ("differential_", "name_clusters", "expand")


@dataclass(frozen=True)
class Pieces:
    """The rows of an AnnData, with each supercell split into its kinds of cells."""

    adata: AnnData
    rows: np.ndarray | slice
    shares: np.ndarray | None = None  # of the row's cells
    kinds: np.ndarray | None = None

    @property
    def weights(self) -> np.ndarray:
        """The cells in each piece."""
        weights = adapter.weights(self.adata)[self.rows]
        return weights if self.shares is None else (weights * self.shares).round(9)

    def labels(self, name: str) -> pd.Categorical:
        """Label the pieces by an ``obs`` column, or by a pattern of gates in ``obsm``."""
        own = row_labels(self.adata, name)[self.rows]
        if self.kinds is None or name not in mixed_labels(self.adata):
            return own
        table = provenance.stored(self.adata, MAKEUP)
        cell, given = (
            pd.Categorical(table[side + name]).take(self.kinds, allow_fill=True)
            for side in (_CELL, _SUPERCELL)
        )
        given = given.set_categories(cell.categories)
        names = _present_names(given, own, (cell.codes >= 0) | (given.codes >= 0))
        if names is None or (name.endswith(MEMBERS) and names != list(cell.categories)):
            logger.warning(
                "%r was overwritten, or these supercells were joined without the record of their cells. Each "
                "counts wholly towards its own label.",
                name,
            )
            return own
        lost = pd.Index(names).dropna().unique().difference(own.categories, sort=False)
        levels = pd.Index(
            pd.unique(np.array([*(names if len(lost) else ()), *own.categories], object))
        ).dropna()
        renamed = np.append(levels.get_indexer(pd.Index(names, dtype=object)), -1)[cell.codes]
        codes = np.where(cell.codes == given.codes, own.set_categories(levels).codes, renamed)
        return pd.Categorical.from_codes(codes, levels.astype(str))


def pieces(adata: AnnData, wanted: Iterable[object] | None = None) -> Pieces:
    """Split the supercells, if they mix one of the wanted columns or, by default, any."""
    if MAKEUP not in adata.obsm:
        return Pieces(adata, slice(None))
    counts, table = sparse.csr_array(adata.obsm[MAKEUP]), provenance.stored(adata, MAKEUP)
    if table is None or len(table) != counts.shape[1]:
        logger.warning(
            "These supercells were joined without the record of their cells' labels, so each counts wholly "
            "towards its commonest. For exact counts, join the cells first and then make the supercells."
        )
        return Pieces(adata, slice(None))
    if wanted is not None and not set(wanted) & set(mixed_labels(adata)):
        return Pieces(adata, slice(None))
    lengths = np.diff(counts.indptr)
    rows, whole = np.repeat(np.arange(adata.n_obs), lengths), np.flatnonzero(lengths == 0)
    shares = counts.data / np.bincount(rows, counts.data)[rows]
    kinds = np.append(counts.indices, np.full(len(whole), -1))
    return Pieces(adata, np.append(rows, whole), np.append(shares, np.ones(len(whole))), kinds)


def mixed_labels(adata: AnnData) -> list[str]:
    """List the labels that were made on cells and that some supercell mixes."""
    table, steps = provenance.stored(adata, MAKEUP), list(provenance.steps(adata))
    later = steps[steps.index("supercells") + 1 :] if "supercells" in steps else []
    redone = {step.partition(":")[2] for step in later if not step.startswith(_KEEPING)}
    redone |= {COARSER.get(name, "") for name in redone}
    names = [name.removeprefix(_CELL) for name in (() if table is None else table) if name.startswith(_CELL)]
    return [
        name
        for name in names
        if not {name, name.removesuffix(MEMBERS), name.rpartition("_layer")[0]} & redone - {""}
    ]


def gate_slots(adata: AnnData) -> list[str]:
    """List the ``obsm`` arrays in which ``ck.tl.gate`` keeps a bit for each gate."""
    return [
        name
        for name in adata.obsm
        if name.endswith(MEMBERS)
        and provenance.stored(adata, name.removesuffix(MEMBERS) + "_tree") is not None
    ]


def row_labels(adata: AnnData, name: str) -> pd.Categorical:
    """Give each row's own label. A pattern of gates is named by its bytes, in hexadecimal."""
    if name in adata.obs or name not in adata.obsm:
        return adapter.categorical(adata, name)
    packed = np.asarray(adata.obsm[name], np.uint8)
    words = np.zeros((len(packed), -(-packed.shape[1] // 4) * 4), np.uint8)
    words[:, : packed.shape[1]] = packed
    codes, examples = combinations(list(words.view(np.uint32).T))
    patterns = pd.Categorical.from_codes(codes, [row.tobytes().hex() for row in packed[examples]])
    return patterns.reorder_categories(patterns.categories.sort_values())


def pattern_bytes(patterns: pd.Index) -> np.ndarray:
    """Turn the names of patterns of gates back into patterns x bytes."""
    return np.frombuffer(bytes.fromhex("".join(patterns)), np.uint8).reshape(len(patterns), -1)


def combinations(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Give each distinct row of columns of 32-bit codes a number, and find an example of each."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        codes <<= 32
        codes += column
        codes = pd.factorize(codes, size_hint=256)[0]  # pandas would make room for a million kinds
    examples = np.empty(codes.max(initial=-1) + 1, np.intp)
    examples[codes] = np.arange(len(codes))
    return codes, examples


def record_makeup(
    supercells: AnnData,
    groups: np.ndarray,
    weights: np.ndarray,
    mixed: Mapping[str, tuple[pd.Categorical, np.ndarray]],
) -> None:
    """Write the makeup, given each mixed column's labels of the cells and codes of the supercells."""
    slots = supercells.uns.get(schema.UNS, {})
    supercells.uns[schema.UNS] = {name: value for name, value in slots.items() if name != MAKEUP}
    if not mixed:
        return
    used = groups >= 0
    groups, columns = groups[used], {}
    for name, (labels, winners) in mixed.items():
        columns[_CELL + name] = labels[used]
        columns[_SUPERCELL + name] = pd.Categorical.from_codes(winners[groups], dtype=labels.dtype)
    kinds, examples = combinations([column.codes for column in columns.values()])
    kinds, shape = kinds.astype(np.int32), (supercells.n_obs, len(examples))
    supercells.obsm[MAKEUP] = sparse.csr_matrix((weights[used], (groups, kinds)), shape)
    table = pd.DataFrame({name: column[examples] for name, column in columns.items()})
    provenance.store(supercells, MAKEUP, table.rename(index=str))


def exact_slots(supercells: AnnData) -> dict[str, Any]:
    """Give what exact counts need beside ``obs``, as plain arrays and tables, for `join_exact_slots`."""
    slots: dict[str, Any] = {name: np.asarray(supercells.obsm[name]) for name in gate_slots(supercells)}
    if MAKEUP in supercells.obsm:
        counts = sparse.csr_array(supercells.obsm[MAKEUP])
        slots[MAKEUP] = counts.data, counts.indices, counts.indptr, provenance.stored(supercells, MAKEUP)
    return slots


def join_exact_slots(joined: AnnData, parts: Sequence[Mapping[str, Any]], n_rows: Sequence[int]) -> None:
    """Give supercells that were joined sample by sample the `exact_slots` of those samples."""
    for name in {name for part in parts for name in part} - {MAKEUP}:
        joined.obsm[name] = np.vstack([part[name] for part in parts])
    if not (tables := [part[MAKEUP][3] for part in parts if MAKEUP in part]):
        return
    blocks = [
        sparse.csr_matrix(tuple(part[MAKEUP][:3]), (n, len(part[MAKEUP][3])))
        if MAKEUP in part
        else sparse.csr_matrix((n, 0))
        for part, n in zip(parts, n_rows, strict=True)
    ]
    joined.obsm[MAKEUP] = sparse.block_diag(blocks, "csr")
    table = pd.concat(tables, ignore_index=True)
    for name in table:
        levels = dict.fromkeys(
            level for part in tables if name in part for level in part[name].cat.categories
        )
        table[name] = pd.Categorical(table[name], list(levels))
    provenance.store(joined, MAKEUP, table.rename(index=str))


def _present_names(given: pd.Categorical, own: pd.Categorical, known: np.ndarray) -> list[str | None] | None:
    """Say what each label is called now, or nothing if the column was not merely renamed or merged."""
    before, after = given.codes[known], own.codes[known]
    now = np.full(len(given.categories) + 1, -2)
    now[before] = after
    if (now[before] != after).any() or now[-1] >= 0:
        return None
    # A label that won no supercell shows its new name only by its place among the categories.
    won = now[:-1] >= 0
    in_place = len(own.categories) == len(won) and (now[:-1][won] == np.flatnonzero(won)).all()
    fallback = own.categories if in_place else given.categories
    return [
        name if code == -2 else None if code < 0 else own.categories[code]
        for name, code in zip(fallback, now, strict=False)
    ]

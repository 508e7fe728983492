"""From cells to supercells."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xxhash
from anndata import AnnData

from cytokit._core import adapter, provenance, schema
from cytokit._core.adapter import Markers, Mask, Selection
from cytokit._core.errors import InputError, missing
from cytokit._core.layers import spares_x
from cytokit._core.method import describe, weight_argument
from cytokit._core.parallel import map_chunks, map_samples, use_cores
from cytokit._core.seeds import Rng, resolve_seed, sample_seed
from cytokit._study.assemble import cell_names
from cytokit._study.makeup import MEMBERS, row_labels
from cytokit._study.populations import gate_key
from cytokit._study.same_scale import select_scaled
from cytokit.methods.supercells import METHODS
from cytokit.methods.supercells.tree import cut
from cytokit.tl._aggregate import STATISTICS, aggregate_rows

_TREE = "supercell_tree"


@spares_x
def supercells(
    adata: AnnData,
    *,
    gamma: float = 20,
    method: Any = None,
    statistic: str = "mean",
    within: str | Sequence[str] = (),
    layer: str | None = None,
    markers: Markers = None,
    mask_obs: Mask = None,
    rng: Rng = 0,
    n_jobs: int | None = None,
) -> AnnData:
    """Group each sample's similar cells into supercells, which every later step takes as weighted cells.

    The idea is that of SuperCellCyto (Putri et al. 2024). The merge tree stays with the cells, so a
    second call with another ``gamma`` only cuts it again.

    Parameters
    ----------
    adata
        Transformed cells.
    gamma
        The average number of cells in a supercell: a sample of n cells gets round(n / gamma), and at least 1.
    method
        ``"blockward"`` (the default), ``"walktrap"`` (the published algorithm), or a configured estimator
        from `ck.methods.supercells`.
    statistic
        ``"mean"`` or ``"median"``. With means, pseudobulk values equal those of the cells.
    within
        ``obs`` columns whose labels must never share a supercell, or ``"gate"`` for every gate of
        ``ck.tl.gate``. Each group is then treated as a sample is. Counts are exact without this; it
        makes the labels' marker means exact too.
    layer
        The values to group by, instead of ``X``.
    markers
        The markers to group by. By default, those whose role is ``type`` or ``marker``.
    mask_obs
        The cells to use, as booleans or the name of a boolean column. The others get no supercell.
    rng
        The seed. Each sample derives its own from its name.
    n_jobs
        The cores to use; all by default.

    Returns
    -------
    The supercells, with every channel of ``X`` and of each layer aggregated. ``obs["supercell_size"]``
    counts their cells. Other ``obs`` columns hold the commonest label (which may be "missing"), or the
    mean of measurements. ``obsm["supercell_makeup"]`` keeps the exact counts of labels and gates that
    supercells mix, and all tables and tests use it. The cells get
    ``obs["supercell"]`` and ``obsm["supercell_tree"]``.

    Examples
    --------
    >>> cells = ck.datasets.example()
    >>> supercells = ck.tl.supercells(cells)
    >>> round(cells.n_obs / supercells.n_obs)
    20
    """
    if not gamma >= 1:
        raise InputError(f"gamma is the number of cells in a supercell, so at least 1, not {gamma}.")
    if statistic not in STATISTICS:
        raise missing("statistic", statistic, STATISTICS)
    within, seed = [within] if isinstance(within, str) else list(within), resolve_seed(rng)
    adata = adapter.writable(adata, copy=False)
    cells = select_scaled(adata, layer=layer, markers=markers, mask_obs=mask_obs)
    estimator = METHODS.resolve(method, seed=seed)
    strata = _strata(adata, cells, within)

    with use_cores(n_jobs):
        tree = _merge_tree(adata, cells, strata, estimator)
        groups, names = _cut_samples(cells, strata, tree, gamma)
        adata.obs[schema.SUPERCELL] = cells.labels(groups, names)
        n_cells, markers, groups = len(groups), cells.markers, cells.spread(groups, -1)
        del cells, tree  # they may be copies, which need not wait through the last part
        result = aggregate_rows(adata, groups, names, statistic)

    params = {"gamma": gamma, "statistic": statistic, "within": within, "layer": layer, "seed": seed}
    wrote = f"{n_cells:,} cells became {len(names):,} supercells; obs['supercell'] links them"
    provenance.record(adata, "supercells", wrote, markers=markers, **params, **describe(estimator))
    provenance.store(result, "steps", provenance.stored(adata, "steps"))
    return result


Strata = dict[str, list[np.ndarray | slice]]


def _strata(adata: AnnData, cells: Selection, within: list[str]) -> Strata:
    """List, for each sample, the sets of rows that get a tree of their own."""
    if not within:
        return {sample: [rows] for sample, rows in cells.by_sample.items()}
    slots = {key: key + MEMBERS if gate_key(adata, key) == key else key for key in within}
    labels = pd.DataFrame({key: row_labels(adata, slot).codes[cells.rows] for key, slot in slots.items()})
    return {
        sample: [part.index.to_numpy() for _, part in labels.iloc[rows].groupby(within)]
        for sample, rows in cells.by_sample.items()
    }


def _merge_tree(adata: AnnData, cells: Selection, strata: Strata, estimator: Any) -> np.ndarray:
    """Build the trees, unless the stored ones were built from exactly this input."""
    fingerprint = xxhash.xxh3_128(provenance.to_json([describe(estimator), list(strata)]).encode())
    for rows in (rows for parts in strata.values() for rows in parts):
        fingerprint.update(repr(rows).encode() if isinstance(rows, slice) else rows.tobytes())
    for digest in map_chunks(lambda rows: xxhash.xxh3_128_digest(cells.values[rows]), len(cells.values)):
        fingerprint.update(digest)
    fingerprint.update(np.ascontiguousarray(cells.weights).data)

    def seal(tree: np.ndarray) -> str:
        return fingerprint.hexdigest() + xxhash.xxh3_64_hexdigest(tree.data)

    if _TREE in adata.obsm:
        tree = np.ascontiguousarray(adata.obsm[_TREE][cells.rows])
        if provenance.stored(adata, _TREE) == seal(tree):
            return tree

    work = {
        sample: [(cells.values[rows], cells.weights[rows]) for rows in parts]
        for sample, parts in strata.items()
    }
    trees = map_samples(
        partial(_fit_sample, estimator),
        work,
        size=lambda parts: sum(len(values) for values, _ in parts),
        title="Supercells",
    )
    tree = np.empty((len(cells.values), 2), np.int32)
    for sample, parts in strata.items():
        for rows, part_tree in zip(parts, trees[sample], strict=True):
            tree[rows] = part_tree
    adata.obsm[_TREE] = cells.spread(tree, -1)
    provenance.store(adata, _TREE, seal(tree))
    return tree


def _fit_sample(estimator: Any, sample: str, parts: list[tuple[np.ndarray, np.ndarray]]) -> list[np.ndarray]:
    seed = estimator.get_params().get("random_state")
    own = METHODS.resolve(estimator, random_state=None if seed is None else sample_seed(seed, sample))
    return [own.fit(values, **weight_argument(own, weights)).tree_ for values, weights in parts]


def _cut_samples(
    cells: Selection, strata: Strata, tree: np.ndarray, gamma: float
) -> tuple[np.ndarray, pd.Index]:
    groups, counts, total = np.empty(len(cells.values), np.int32), dict.fromkeys(strata, 0), 0
    for sample, parts in strata.items():
        for rows in parts:
            n_groups = max(1, round(adapter.count_rows(rows) / gamma))
            groups[rows] = cut(tree[rows], n_groups) + total
            counts[sample] += n_groups
            total += n_groups
    return groups, supercell_names(counts)


def supercell_names(counts: Mapping[str, int], *, packed: bool = False) -> pd.Index:
    """Name each sample's supercells ``<sample>_sc0``, ``<sample>_sc1``, and so on."""
    samples = pd.Categorical(list(counts), list(counts)).repeat(list(counts.values()))
    return cell_names(
        samples, np.concatenate([np.arange(count) for count in counts.values()]), "_sc", packed=packed
    )

"""Manual gates."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, colours, provenance
from cytokit._core.adapter import Mask
from cytokit._core.errors import InputError, listing
from cytokit._core.log import logger, progress
from cytokit._core.parallel import map_threads, use_cores
from cytokit._core.row_blocks import Rows, row_blocks
from cytokit._study.axes import AxisReader
from cytokit._study.sample_gates import ONE_SAMPLE, for_study, group_leaders, plan
from cytokit.methods.gates import GateTree
from cytokit.methods.gates.logic import Name
from cytokit.methods.gates.membership import deepest, memberships, pack, tally
from cytokit.methods.gates.shapes import Path


def gate(
    adata: AnnData,
    gates: GateTree,
    *,
    populations: Sequence[Name] | Sequence[Sequence[Name]] | None = None,
    sample_map: Mapping[str, str] | None = None,
    mask_obs: Mask = None,
    key_added: str = "gate",
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Apply manual gates to every sample.

    Each gate reads ``layers["raw"]`` through the compensation and scale that it was drawn on, so it does
    not matter which steps have run. Only a gate written with plain marker names reads ``X``.

    Where populations overlap, a cell is labelled by the deepest one that holds it, and by the first of
    those on a tie. ``ck.get.gate_mask`` and ``ck.get.gate_counts`` know every population that it is in.

    Parameters
    ----------
    adata
        Cells.
    gates
        A tree from ``ck.io.read_gates``, ``ck.pl.draw_gates`` or ``ck.methods.gates``.
    populations
        A list of populations for each layer, or one list for a single layer. By default, layer n holds the
        populations that are n gates deep.
    sample_map
        The gates' name for any sample that cannot be matched by its file name or keywords.
    mask_obs
        Gate only these cells.
    key_added
        The start of every slot's name, so that several raters' gates can sit side by side.
    n_jobs
        The number of threads; by default, every core.
    copy
        Return a new AnnData instead of changing this one.

    Returns
    -------
    Sets ``obs["gate_layer1"]``, ``obs["gate_layer2"]`` and so on, coarse to fine and missing where a cell is
    in none of a layer's populations; ``obsm["gate_members"]``, a bit for each population; and the tree in
    ``uns``, which ``ck.get.gates`` gives back.

    Examples
    --------
    Gates usually come from ``ck.io.read_gates``. These are written out, on the scale of ``X``.

    >>> cells = ck.datasets.example()
    >>> tree = ck.methods.gates.GateTree()
    >>> _ = tree.add("T", ck.methods.gates.Rectangle({"CD3": (2, None)}))
    >>> _ = tree.add_quadrants("CD4", "CD8", at=(2, 2), parent="T")
    >>> ck.tl.gate(cells, tree)
    >>> counts = ck.get.gate_counts(cells)
    """
    if not isinstance(gates, GateTree) or not gates:
        raise InputError("gates= takes a GateTree with at least one gate, as from ck.io.read_gates(path).")
    adata = adapter.writable(adata, copy, key_added)
    reader, paths = AxisReader(adata), gates.paths
    choices = [paths] if populations is None else _chosen_layers(gates, populations)
    tree, matches = for_study(gates, reader, sample_map)
    samples, chosen = adapter.samples(adata), adapter.mask_rows(adata, mask_obs)
    leaders = group_leaders(tree, reader, adapter.group_rows(samples[chosen]))
    plans = {leader: plan(tree, reader, leader) for leader in dict.fromkeys(leaders.values())}
    if ungated := [sample for sample, leader in leaders.items() if not plans[leader]]:
        if len(ungated) == len(leaders):
            raise InputError(f"The workspace has no gates for {listing(ungated)}. {ONE_SAMPLE}")
        logger.warning("The workspace has no gates for %s, whose labels are missing.", listing(ungated))

    groups = pd.Categorical([leaders.get(sample) for sample in samples.categories]).take(samples.codes)
    blocks = row_blocks(groups, reader.block_size, chosen)
    packed = np.zeros((adata.n_obs, len(paths) // 8 + 1), np.uint8)
    winners = np.full((len(choices), adata.n_obs), -1, np.int32)

    def fill(block: tuple[str, Rows]) -> None:
        sample, rows = block
        masks = memberships(plans[sample], reader.block(sample, rows), adapter.count_rows(rows))
        packed[rows] = pack(masks, [(), *paths])
        for winner, choice in zip(winners, choices, strict=True):
            winner[rows] = deepest(masks, choice)

    with use_cores(n_jobs):
        for start in progress(range(0, len(blocks), 32), "gate", unit="batch"):
            map_threads(fill, blocks[start : start + 32])

    labels = gates.labels
    if populations is None:
        depths = range(1, max(map(len, paths)) + 1)
        columns = [_at_depth(winners[0], labels, depth) for depth in depths]
    else:
        names = [[labels[path] for path in choice] for choice in choices]
        columns = list(map(pd.Categorical.from_codes, winners, names))
    _compare_counts(adata, packed, gates, matches)
    _write(adata, key_added, tree.with_axes(reader.pin), packed, columns)
    last = f" to obs['{key_added}_layer{len(columns)}']" if len(columns) > 1 else ""
    provenance.record(
        adata,
        f"gate:{key_added}",
        f"obs['{key_added}_layer1']{last}, from {len(paths)} populations",
        n_populations=len(paths),
        layers=[column.categories for column in columns],
        matches=matches,
    )
    return adata if copy else None


def _chosen_layers(gates: GateTree, populations: Sequence) -> list[list[Path]]:
    if isinstance(populations, str):
        populations = [populations]
    if all(
        isinstance(item, str) or (isinstance(item, tuple) and item in gates.gates) for item in populations
    ):
        populations = [populations]
    if not all(len(layer) and not isinstance(layer, str) for layer in populations):
        raise InputError(
            "populations= takes a list of names for each layer, as in [['T', 'B'], ['CD4', 'CD8']]."
        )
    return [list(dict.fromkeys(map(gates.find, layer))) for layer in populations]


def _at_depth(winners: np.ndarray, labels: dict[Path, str], depth: int) -> pd.Categorical:
    """Label each cell by the ancestor, at this depth, of its deepest population."""
    code = {path: at for at, path in enumerate(path for path in labels if len(path) == depth)}
    lookup = np.array(
        [*(code.get(path[:depth], -1) for path in labels), -1], np.min_scalar_type(-len(code) - 1)
    )
    return pd.Categorical.from_codes(lookup.take(winners), [labels[path] for path in code], validate=False)


def _compare_counts(adata: AnnData, packed: np.ndarray, gates: GateTree, matches: Mapping[str, str]) -> None:
    """Warn where a whole file's counts are far from those that the workspace stored."""
    for sample, rows in adapter.group_rows(adapter.samples(adata)).items() if gates.files else ():
        stored = gates.files[matches[sample]].counts if matches.get(sample) in gates.files else {}
        if stored.get(()) != adapter.count_rows(rows):
            continue
        own = packed[rows]
        counts = dict(
            zip([(), *gates.paths], tally(own, np.zeros(len(own)), 1, np.ones(len(own)))[0], strict=False)
        )
        far = [
            f"{path[-1]} has {counts[path]:,.0f} cells, not {count:,}"
            for path, count in stored.items()
            if count > 0 and abs(counts.get(path, count) - count) > max(20, 0.1 * count)
        ]
        if far and counts[()] == stored[()]:
            logger.warning(
                "Sample %r differs from the workspace: %s. Is it the same file?", sample, "; ".join(far[:3])
            )


def _write(
    adata: AnnData, key: str, tree: GateTree, packed: np.ndarray, columns: list[pd.Categorical]
) -> None:
    text = tree.to_json()
    adata.obsm[f"{key}_members"] = packed
    for name in [name for name in adata.obs if re.fullmatch(rf"{re.escape(key)}_layer\d+", str(name))]:
        del adata.obs[name]
        adata.uns.pop(f"{name}_colors", None)
    for number, column in enumerate(columns, 1):
        colours.write_labels(adata, f"{key}_layer{number}", column)
    provenance.store(adata, f"{key}_tree", text)

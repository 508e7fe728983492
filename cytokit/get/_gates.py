"""What `ck.tl.gate` found: the tree, each population's cells, and their counts."""

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, provenance
from cytokit._core.errors import InputError
from cytokit._study.makeup import MEMBERS, Pieces, pattern_bytes, pieces
from cytokit._study.populations import gate_members as members
from cytokit.methods.gates import GateTree
from cytokit.methods.gates.logic import Name
from cytokit.methods.gates.membership import tally, unpack

#: What the parent of a first gate is called.
ROOT = "root"


def gates(adata: AnnData, *, key: str = "gate") -> GateTree:
    """Give the gates that were applied.

    Parameters
    ----------
    adata
        Cells after ``ck.tl.gate``.
    key
        Its ``key_added``.

    Returns
    -------
    A copy of the tree. Adjustments are under the study's sample names, and gates that were written with
    plain marker names carry the compensation and scale that ``X`` was on.
    """
    if (text := provenance.stored(adata, f"{key}_tree")) is None:
        raise InputError(f"There are no gates under {key!r}. Run ck.tl.gate first.")
    return GateTree.from_json(text)


def gate_mask(adata: AnnData, population: Name, *, key: str = "gate") -> pd.Series:
    """Tell which cells are in a population, whatever other populations they are in too.

    Parameters
    ----------
    adata
        Cells after ``ck.tl.gate``.
    population
        Its name or, where names repeat, enough of its path: ``"CD4/IFNg+"``.
    key
        The ``key_added`` of ``ck.tl.gate``.

    Returns
    -------
    True or False for each cell, for ``mask_obs=`` or ``adata[mask]``. A supercell goes with the
    commonest of its cells; ``parent=`` counts exactly.
    """
    tree = gates(adata, key=key)
    path = tree.find(population)
    mask = unpack(members(adata, tree, key), 1 + tree.paths.index(path))
    return pd.Series(mask, adata.obs_names, name=tree.labels[path])


def gate_counts(adata: AnnData, *, key: str = "gate") -> pd.DataFrame:
    """Count each population's cells in each sample. A cell counts in every population that holds it.

    Parameters
    ----------
    adata
        Cells after ``ck.tl.gate``, their supercells, or any subset of either.
    key
        The ``key_added`` of ``ck.tl.gate``.

    Returns
    -------
    A row per ``sample`` and ``population`` (the gate's own name): its ``parent`` (``"root"`` for a first
    gate), ``count``, ``percent_of_parent``, ``percent_of_total``, its ``label`` in ``obs`` and its whole
    ``path``. A sample has no row for a population that it has no gate for.
    """
    tree, samples = gates(adata, key=key), adapter.samples(adata)
    cells, packed = gated_pieces(adata, tree, key)
    totals = tally(packed, samples.codes[cells.rows], len(samples.categories), cells.weights)
    labels, rows = tree.labels, []
    for sample, row in zip(samples.categories, totals, strict=True):
        count = dict(zip([(), *labels], row, strict=False))
        rows += [
            (
                sample,
                path[-1],
                (ROOT, *path)[-2],
                count[path],
                count[path[:-1]],
                row[0],
                labels[path],
                "/".join(path),
            )
            for path in (tree.gates_of(sample) if row[0] else ())
        ]
    shares = ["percent_of_parent", "percent_of_total"]
    table = pd.DataFrame(rows, columns=["sample", "population", "parent", "count", *shares, "label", "path"])
    for share in shares:
        table[share] = 100 * table["count"] / table[share]
    return table.astype({"count": np.int64}) if (table["count"] % 1 == 0).all() else table


def gated_pieces(adata: AnnData, tree: GateTree, key: str) -> tuple[Pieces, np.ndarray]:
    """Split supercells whose cells differ in their gates, and give each piece's gates as packed bits."""
    cells, packed = pieces(adata, [key + MEMBERS]), members(adata, tree, key)
    if cells.kinds is not None:
        patterns = cells.labels(key + MEMBERS)
        packed = pattern_bytes(patterns.categories)[patterns.codes]
    return cells, packed

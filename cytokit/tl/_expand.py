"""From supercells back to cells."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, provenance, schema
from cytokit._core.errors import InputError, missing
from cytokit.methods.blocks.groups import group_sizes

_REMEDY = "Pass the supercells that the latest ck.tl.supercells call on these cells returned."


def expand(
    supercells: AnnData,
    cells: AnnData,
    key: str | Sequence[str],
    *,
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Give each cell the labels, scores or coordinates of its supercell.

    Parameters
    ----------
    supercells
        What `supercells` returned, or a subset of it.
    cells
        The cells it was made from, or a subset of them.
    key
        One or more ``obs`` columns or ``obsm`` arrays of the supercells.
    key_added
        Another name for the result of a single key.
    copy
        Return a copy of the cells instead of writing to them.

    Returns
    -------
    Writes ``cells.obs[key]`` or ``cells.obsm[key]``, missing for cells whose supercell is not there.

    Examples
    --------
    >>> cells = ck.datasets.example()
    >>> supercells = ck.tl.supercells(cells)
    >>> ck.tl.annotate(supercells)
    >>> ck.tl.expand(supercells, cells, "cell_type")
    """
    keys = [key] if isinstance(key, str) else list(key)
    if key_added is not None and len(keys) > 1:
        raise InputError("key_added names one result. Expand the keys one by one, or leave it out.")
    for name in keys:
        if name not in supercells.obs and name not in supercells.obsm:
            raise missing("supercell column or obsm array", name, [*supercells.obs, *supercells.obsm])
        if (key_added or name) in (schema.SUPERCELL_SIZE, schema.SUPERCELL):
            raise InputError(
                f"obs[{key_added or name!r}] has a meaning of its own on cells. Pass key_added=."
            )
    rows = _supercell_rows(supercells, cells)

    cells = adapter.writable(cells, copy, key_added)
    for name in keys:
        target = key_added or name
        if name in supercells.obs:
            cells.obs[target] = _take(supercells.obs[name], rows)
        else:
            values = np.asarray(supercells.obsm[name])
            cells.obsm[target] = pd.api.extensions.take(values, rows, allow_fill=True)
        if f"{name}_colors" in supercells.uns:
            cells.uns[f"{target}_colors"] = supercells.uns[f"{name}_colors"]
    wrote = f"{', '.join([key_added] if key_added else keys)} for {(rows >= 0).sum():,} cells"
    provenance.record(cells, f"expand:{key_added or ','.join(keys)}", wrote, key=keys)
    return cells if copy else None


def _supercell_rows(supercells: AnnData, cells: AnnData) -> np.ndarray:
    """Find each cell's row among the supercells, and refuse supercells of another cut."""
    remedy = "Call expand(supercells, cells, key), with the cells that ck.tl.supercells was given."
    links = pd.Categorical(adapter.column(cells, schema.SUPERCELL, remedy))
    if not supercells.obs_names.is_unique:
        raise InputError(
            "Supercell names repeat. Give each sample its own obs['sample'] and make them again."
        )
    rows = np.append(supercells.obs_names.get_indexer(links.categories), -1)[links.codes]
    if cells.n_obs and (rows < 0).all():
        raise InputError(f"None of these cells belongs to these supercells. {_REMEDY}")
    ours, theirs = (provenance.steps(adata).get("supercells") for adata in (supercells, cells))
    other_cut = (
        ours and theirs and any(ours[name] != theirs[name] for name in ("gamma", "markers", "options"))
    )
    sizes = group_sizes(rows, supercells.n_obs, adapter.weights(cells))
    if other_cut or (sizes > adapter.weights(supercells) * (1 + 1e-9)).any():
        raise InputError(f"These cells have since been grouped into other supercells. {_REMEDY}")
    return rows


def _take(column: pd.Series, rows: np.ndarray) -> object:
    """Repeat a column's values, in a type that can hold the missing ones and be written to h5ad."""
    if not pd.api.types.is_numeric_dtype(column):
        column = column.astype("category")
    elif (rows < 0).any() and not pd.api.types.is_float_dtype(column):
        column = column.convert_dtypes()
    return column.array.take(rows, allow_fill=True)

"""Building an AnnData of millions of cells without needless copies."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from anndata import AnnData

from cytokit._core import provenance, schema

_NO_CELLS = pd.DataFrame(index=pd.Index([], str), columns=pd.Index([], str))


def cell_names(
    samples: pd.Categorical, numbers: np.ndarray, separator: str = "_", *, packed: bool = False
) -> pd.Index:
    """Name cells ``<sample>_<number>``, given numbers that are unique within each sample.

    ``packed`` names take a quarter of the memory on pandas 2, where anndata will not write them.
    """
    text = pa.large_string()
    prefixes = pa.array(list(samples.categories), text).take(samples.codes)
    names = pc.binary_join_element_wise(prefixes, pa.array(numbers).cast(text), pa.scalar(separator, text))
    return pd.Index(
        pd.arrays.ArrowStringArray(names) if packed else names.to_pandas(deduplicate_objects=False)
    )


def names_by_file(samples: pd.Categorical, counts: Sequence[int]) -> pd.Index:
    """Name the cells of files, given each file's sample. A sample's numbers run on from file to file."""
    seen, shifts, start = Counter[int](), [], 0
    for sample, count in zip(samples.codes.tolist(), counts, strict=True):
        shifts.append(start - seen[sample])
        seen[sample] += count
        start += count
    return cell_names(samples.repeat(counts), np.arange(start) - np.repeat(shifts, counts))


def new_cells(
    raw: np.ndarray, x: np.ndarray, obs: Mapping[str, Any], names: pd.Index, var: pd.DataFrame
) -> AnnData:
    """Wrap values as read and a copy of them to work on."""
    # The cells join an empty object, because AnnData's constructor would check each of their names.
    cells = AnnData(obs=_NO_CELLS.copy(), var=var.copy())
    cells.obs.index = pd.RangeIndex(0)  # which the first column extends at no cost
    for name, column in obs.items():
        cells.obs[name] = column
    cells.obs.index = names
    cells.X, cells.layers[schema.RAW] = x, raw
    return cells


def announce(cells: AnnData) -> AnnData:
    """Record the reading as the first step."""
    n_samples = len(cells.obs[schema.SAMPLE].cat.categories)
    n_markers = sum(role in schema.MARKER_ROLES for role in cells.var[schema.ROLE].tolist())
    wrote = f"{cells.n_obs:,} events, {cells.n_vars} channels ({n_markers} markers)"
    wrote += f", {n_samples:,} samples" if n_samples > 1 else ""
    provenance.record(cells, "read", wrote, n_events=cells.n_obs, n_samples=n_samples, n_markers=n_markers)
    return cells

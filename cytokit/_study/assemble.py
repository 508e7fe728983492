"""Building an AnnData of millions of cells without needless copies."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from anndata import AnnData

from cytokit._core import provenance, schema
from cytokit._core.adapter import count_rows

#: A stretch of a file's events, or some of them in rising order.
Events: TypeAlias = slice | np.ndarray

_CHUNK = 65_536


def cell_names(
    samples: pd.Categorical, numbers: np.ndarray, separator: str = "_", *, packed: bool = False
) -> pd.Index:
    """Name cells ``<sample>_<number>``, given numbers that are unique within each sample.

    ``packed`` names take a quarter of the memory on pandas 2, where anndata will not write them.
    """
    text = pa.large_string()
    prefixes, joint = pa.array(list(samples.categories), text), pa.scalar(separator, text)
    # All at once, Arrow would take four times the names' size, and hand none of it back to the system.
    ends, letters = np.zeros(len(numbers) + 1, np.int64), bytearray()
    for start in range(0, len(numbers), _CHUNK):
        rows = slice(start, start + _CHUNK)
        part = pc.binary_join_element_wise(
            prefixes.take(samples.codes[rows]), pa.array(numbers[rows]).cast(text), joint
        )
        _, offsets, content = part.buffers()
        own_ends = np.frombuffer(offsets, np.int64, len(part) + 1)[1:]
        ends[1:][rows] = own_ends + len(letters)
        letters += memoryview(content)[: own_ends[-1]]
    names = pa.LargeStringArray.from_buffers(len(numbers), pa.py_buffer(ends), pa.py_buffer(letters))
    return pd.Index(
        pd.arrays.ArrowStringArray(names) if packed else names.to_pandas(deduplicate_objects=False)
    )


def names_by_file(
    samples: pd.Categorical, sizes: Sequence[int], chosen: Sequence[Sequence[Events]]
) -> pd.Index:
    """Name some cells of files, given each file's sample and size. A sample's numbers run on across files."""
    counts = [sum(map(count_rows, parts)) for parts in chosen]
    numbers, seen, start = np.empty(sum(counts), np.uint32), Counter[int](), 0
    for sample, size, parts in zip(samples.codes.tolist(), sizes, chosen, strict=True):
        for part in parts:
            numbers[start : start + count_rows(part)] = np.r_[part] + seen[sample]
            start += count_rows(part)
        seen[sample] += size
    return cell_names(samples.repeat(counts), numbers)


def new_cells(
    raw: np.ndarray, x: np.ndarray, obs: Mapping[str, Any], names: pd.Index, var: pd.DataFrame
) -> AnnData:
    """Wrap values as read and a copy of them to work on."""
    cells = without_values(obs, names, var)
    cells.X, cells.layers[schema.RAW] = x, raw
    return cells


def without_values(obs: Mapping[str, Any], names: pd.Index, var: pd.DataFrame) -> AnnData:
    """Make an object of cells that have no values yet."""
    # The cells join an empty object, because AnnData's constructor would check each of their names.
    cells = AnnData(obs=pd.DataFrame(index=pd.Index([], str), columns=pd.Index([], str)), var=var.copy())
    cells.obs.index = pd.RangeIndex(0)  # which the first column extends at no cost
    for name, column in obs.items():
        cells.obs[name] = column
    cells.obs.index = names
    return cells


def announce(cells: AnnData, **options: int) -> AnnData:
    """Record the reading as the first step."""
    n_samples = len(cells.obs[schema.SAMPLE].cat.categories)
    n_markers = sum(role in schema.MARKER_ROLES for role in cells.var[schema.ROLE].tolist())
    wrote = f"{cells.n_obs:,} events, {cells.n_vars} channels ({n_markers} markers)"
    wrote += f", {n_samples:,} samples" if n_samples > 1 else ""
    counts = {"n_events": cells.n_obs, "n_samples": n_samples, "n_markers": n_markers}
    provenance.record(cells, "read", wrote, **counts, **options)
    return cells

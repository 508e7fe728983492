"""The sample of a study's events on which its decisions rest. Files and cells in memory give the same one."""

import numpy as np
from anndata import AnnData

from cytokit._core import adapter, schema

_EVENTS = 200_000
_FEWEST, _MOST = 256, 40_000
#: A file is read in this many stretches, spread over its run.
_STRETCHES = 16
#: A stretch of rows that are heavier than this holds too few of them, so their cells are drawn evenly.
_HEAVY = 50


def stretches(n_events: int, n_samples: int) -> list[slice]:
    """Choose the events of one of a study's samples."""
    size = int(np.clip(_EVENTS // n_samples, _FEWEST, _MOST)) // _STRETCHES
    if n_events <= size * _STRETCHES:
        return [slice(0, n_events)]
    starts = np.linspace(0, n_events - size, _STRETCHES).astype(int)
    return [slice(start, start + size) for start in starts.tolist()]


def probe_rows(adata: AnnData) -> dict[str, np.ndarray]:
    """Choose the rows of each sample. A supercell is drawn as often as its cells would be."""
    samples, chosen = adapter.group_rows(adapter.samples(adata)), {}
    weights = adapter.weights(adata) if schema.SUPERCELL_SIZE in adata.obs else None
    are_heavy = weights is not None and weights.sum() > _HEAVY * len(weights)
    for sample, rows in samples.items():
        totals = None if weights is None else np.cumsum(weights[rows])
        count = adapter.count_rows(rows) if totals is None else max(1, int(totals[-1]))
        picks = np.r_[tuple(stretches(count, len(samples)))]
        if are_heavy:
            picks = np.linspace(0, count - 1, len(picks)).astype(int)
        if totals is not None:
            picks = np.searchsorted(totals, picks + 0.5).clip(max=len(totals) - 1)
        chosen[sample] = picks + rows.start if isinstance(rows, slice) else rows[picks]
    return chosen


def probe(adata: AnnData, values: np.ndarray) -> np.ndarray:
    """Take the chosen rows of all samples."""
    return values[np.concatenate([np.arange(0), *probe_rows(adata).values()])]


def spread_of_cells(values: np.ndarray, limit: int) -> np.ndarray:
    """Take at most ``limit`` rows, evenly."""
    return values[:: max(1, -(-len(values) // limit))]

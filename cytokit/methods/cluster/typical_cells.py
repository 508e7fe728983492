"""The typical cell of each group."""

from collections.abc import Sequence

import numpy as np

from cytokit.methods.blocks.groups import group_quantiles
from cytokit.methods.blocks.positivity import BACKGROUND, SPLIT, UNKNOWN, Call, call_markers
from cytokit.methods.blocks.sampling import spaced_cells

#: The scaled levels under which a marker is negative, and over which it is positive. Between is dim.
NEGATIVE, POSITIVE = 0.3, 0.4


def profiles(
    values: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    *,
    scaled: bool,
    calls: Sequence[Call] | None = None,
) -> np.ndarray:
    """Take each group's medians.

    If ``scaled``, 0 is a marker's negative cells and 1 its brightest, and its threshold lies between
    `NEGATIVE` and `POSITIVE`. The ``calls`` are by default made from these cells.
    """
    medians = group_quantiles(values, groups, int(groups.max()) + 1, 0.5, weights)
    if not scaled:
        return medians
    cells = values.take(spaced_cells(weights, 30_000), axis=0)
    # A rare population may be brighter than that quantile.
    tops = np.maximum(np.quantile(cells, 0.99, axis=0), medians.max(axis=0))
    for at, call in enumerate(calls or call_markers(cells)):
        medians[:, at] = np.interp(medians[:, at], _landmarks(call, tops[at]), [0, NEGATIVE, POSITIVE, 1])
    return medians


def _landmarks(call: Call, top: float) -> np.ndarray:
    start, end = call.threshold - 0.1 * call.unit, call.threshold + 0.1 * call.unit
    if call.call == UNKNOWN:
        start, end = min(start, call.zero + BACKGROUND * call.unit), end + 0.3 * call.unit
    top = top if call.call == SPLIT else max(top, call.positive)
    return np.array(
        [min(call.negative, start - 0.1 * call.unit), start, end, max(top, end + 0.1 * call.unit)]
    )

"""Split cells into compact blocks, from the top down, by a quick k-means at each step."""

import numpy as np

from cytokit.methods.blocks.jit import bare_kernel, inline
from cytokit.methods.blocks.nearest import search, to_panels
from cytokit.methods.blocks.simd import LANES, prefetch
from cytokit.methods.supercells.ward import cheapest

_TRAINING_ROWS = 24  # for each centre


def partition(values: np.ndarray, rows: np.ndarray, limit: int, seed: int) -> np.ndarray:
    """Reorder ``rows`` into blocks of at most ``limit``, and return the blocks' edges."""
    is_edge = np.zeros(len(rows) + 1, bool)
    is_edge[[0, -1]] = True
    draws = np.random.default_rng(seed).random(_TRAINING_ROWS * LANES)
    centres, lightness = to_panels(values[:1]), np.empty(LANES, np.float32)
    tally, sides = np.empty(LANES + 1, np.int64), np.empty((len(rows), 2), np.int32)
    _partition(values, rows, limit, is_edge, draws, centres, lightness, tally, sides)
    return np.flatnonzero(is_edge)


@bare_kernel
def _partition(
    values: np.ndarray,
    rows: np.ndarray,
    limit: int,
    is_edge: np.ndarray,
    draws: np.ndarray,
    centres: np.ndarray,
    lightness: np.ndarray,
    tally: np.ndarray,
    sides: np.ndarray,
) -> None:
    start = 0
    while start < len(rows):
        stop = start + 1
        while not is_edge[stop]:
            stop += 1
        if stop - start > limit:
            ways = min(LANES, 1 + 3 * (stop - start) // (2 * limit))
            _train(values, rows[start:stop], ways, draws, centres, lightness)
            _split(values, rows[start:stop], centres, is_edge[start:stop], tally, sides)
        else:
            start = stop


@inline
def _train(
    values: np.ndarray,
    rows: np.ndarray,
    ways: int,
    draws: np.ndarray,
    centres: np.ndarray,
    lightness: np.ndarray,
) -> None:
    """Place centres by online k-means on random rows; the first rows start a centre each.

    Rows join by Ward's cost: by distance, the first centre to average out its noise would take them all.
    """
    for side in range(LANES):
        lightness[side] = 1
        for marker in range(values.shape[1]):
            centres[0, marker, side] = 0 if side < ways else np.inf
    for step in range(_TRAINING_ROWS * ways):
        row, side = rows[int(draws[step] * len(rows))], step
        if step >= ways:
            side = cheapest(centres, lightness, ways, values, row, 1)[0]
            lightness[side] /= 1 + lightness[side]
        for marker in range(values.shape[1]):
            gap = values[np.uintp(row), marker] - centres[0, marker, np.uintp(side)]
            centres[0, marker, np.uintp(side)] += lightness[side] * gap


@inline
def _split(
    values: np.ndarray,
    rows: np.ndarray,
    centres: np.ndarray,
    is_edge: np.ndarray,
    tally: np.ndarray,
    sides: np.ndarray,
) -> None:
    """Sort rows by their nearest centre, and mark where one centre's rows end."""
    for at in range(len(rows)):
        prefetch(values, rows[min(at + 12, len(rows) - 1)])
        sides[at, 0], sides[at, 1] = search(centres, values, rows[at])[0], rows[at]
    for side in range(LANES + 1):
        tally[side] = 0
    for at in range(len(rows)):
        tally[sides[at, 0] + 1] += 1
    if tally[sides[0, 0] + 1] == len(rows):  # identical cells: any split will do
        is_edge[len(rows) // 2] = True
    for side in range(LANES):
        tally[side + 1] += tally[side]
        is_edge[tally[side] % len(rows)] = True
    for at in range(len(rows)):
        rows[tally[sides[at, 0]]] = sides[at, 1]
        tally[sides[at, 0]] += 1

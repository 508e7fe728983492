"""Applying an alignment to cells: the curves, the blended shifts and the floors, in one pass over memory.

The kernel turns 64 cells at a time into a *tile* of markers x cells, so that one vector holds the same
marker of 16 cells, and all that is worked out about them stays in the processor's nearest cache.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from cytokit.methods.batch.curves import N_KNOTS, MarkerGrid
from cytokit.methods.blocks.jit import bare_kernel, frozen, inline
from cytokit.methods.blocks.simd import LANES, aligned, load, splat, store, where_less

_TILE = 4 * LANES
_START, _PER_STEP, _LOW, _HIGH, _FLOOR, _RISE = range(6)


class Blend(NamedTuple):
    """The clusters' shifts, which a cell shares by the softmax of ``slopes @ place + offsets``.

    Its *place* is where its curves put it, clipped to the limits and measured from the lower one.
    """

    limits: tuple[np.ndarray, np.ndarray]
    slopes: np.ndarray  # clusters x markers
    offsets: np.ndarray
    shifts: np.ndarray  # clusters x markers

    def shifts_at(self, places: np.ndarray) -> np.ndarray:
        """Give the shifts of a few places."""
        return softmax(places @ self.slopes.T + self.offsets, axis=1) @ self.shifts


def move_cells(
    values: np.ndarray, rows: np.ndarray, grid: MarkerGrid, curves: np.ndarray, blend: Blend, out: np.ndarray
) -> None:
    """Write ``grid.move(values, grid.shifts(curves, values) + blended shifts)`` for some rows to ``out``."""
    n_clusters, n_markers = blend.slopes.shape
    floors = np.where(grid.floored, 0, np.inf), np.broadcast_to(grid.rise, n_markers)
    markers = np.column_stack([grid.start, 1 / grid.step, *blend.limits, *floors])
    # A curve as its first value and its change of slope at each knot, which needs no look-up by cell.
    bends = np.column_stack([curves[:, 0], np.diff(np.diff(curves), prepend=0)])
    # A row of ones in a tile adds the offsets, and one in a table totals the weights.
    to_logits = np.column_stack([blend.slopes, blend.offsets])
    to_shifts = np.vstack([blend.shifts.T, np.ones(n_clusters)])
    heights = n_markers, n_markers, n_markers + 1, n_clusters, n_markers + 1
    tiles = [aligned(height * _TILE) for height in heights]
    for tile in tiles:
        tile.fill(1)
    tables = map(frozen, (markers, bends, to_logits, to_shifts))
    _move(out, frozen(values), frozen(rows, np.intp), *tables, *tiles)


@bare_kernel
def _move(
    out: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    markers: np.ndarray,
    bends: np.ndarray,
    to_logits: np.ndarray,
    to_shifts: np.ndarray,
    cells: np.ndarray,
    warped: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    shifts: np.ndarray,
) -> None:
    n_markers, zero = len(markers), splat(0)
    for first in range(0, len(rows), _TILE):
        n_cells = min(_TILE, len(rows) - first)
        for cell in range(n_cells):
            row = np.uintp(rows[first + cell])
            for marker in range(n_markers):
                cells[np.uintp(marker * _TILE + cell)] = values[row, marker]

        for at in range(0, len(cells), LANES):
            marker = at // _TILE
            value, last = load(cells, at), splat(N_KNOTS - 1)
            position = (value - splat(markers[marker, _START])) * splat(markers[marker, _PER_STEP])
            position, shift = where_less(position, last, position, last), splat(bends[marker, 0])
            for knot in range(N_KNOTS - 1):
                past = position - splat(knot)
                shift = shift + splat(bends[marker, knot + 1]) * where_less(past, zero, zero, past)
            value, low, high = value + shift, splat(markers[marker, _LOW]), splat(markers[marker, _HIGH])
            store(warped, at, value)
            store(places, at, where_less(value, low, zero, where_less(value, high, value, high) - low))

        _multiply(to_logits, places, weights)
        for lane in range(0, _TILE, LANES):
            top = load(weights, lane)
            for at in range(lane, len(weights), _TILE):
                logit = load(weights, at)
                top = where_less(top, logit, logit, top)
            for at in range(lane, len(weights), _TILE):
                store(weights, at, _exp(load(weights, at) - top))
        _multiply(to_shifts, weights, shifts)

        for at in range(0, len(cells), LANES):
            value = load(cells, at)
            moved = load(warped, at) + load(shifts, at) / load(shifts, len(cells) + at % _TILE)
            most = value * splat(markers[at // _TILE, _RISE])
            held = where_less(moved, zero, zero, where_less(moved, most, moved, most))
            store(warped, at, where_less(value, splat(markers[at // _TILE, _FLOOR]), moved, held))

        for cell in range(n_cells):
            row = np.uintp(rows[first + cell])
            for marker in range(n_markers):
                out[row, marker] = warped[np.uintp(marker * _TILE + cell)]


@bare_kernel
def _multiply(table: np.ndarray, tile: np.ndarray, product: np.ndarray) -> None:
    for row in range(len(table)):
        a = b = c = d = splat(0)
        for column in range(table.shape[1]):
            factor, at = splat(table[row, column]), column * _TILE
            a, b = a + factor * load(tile, at), b + factor * load(tile, at + LANES)
            c, d = c + factor * load(tile, at + 2 * LANES), d + factor * load(tile, at + 3 * LANES)
        store(product, row * _TILE, a)
        store(product, row * _TILE + LANES, b)
        store(product, row * _TILE + 2 * LANES, c)
        store(product, row * _TILE + 3 * LANES, d)


@inline
def _exp(power: Any) -> Any:
    """Give e to a power of at most 0, within 1e-5: a series for a 64th of the power, squared six times."""
    least, one = splat(-30), splat(1)  # any lower would end in slow subnormal numbers
    small = where_less(power, least, least, power) * splat(1 / 64)
    result = one + small * (one + small * (splat(1 / 2) + small * splat(1 / 6)))
    for _ in range(6):
        result = result * result
    return result

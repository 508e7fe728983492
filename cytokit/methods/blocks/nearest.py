"""The nearest of a set of centres, by exact Euclidean distance.

Centres are held in *panels*, an array of panels x markers x lanes: one vector then holds the same
marker of 16 centres, and a search measures 16 distances at a time whatever the number of markers.
"""

from typing import Any

import numpy as np

from cytokit._core.parallel import map_chunks
from cytokit.methods.blocks.jit import bare_kernel, frozen, inline
from cytokit.methods.blocks.simd import LANES, aligned, lane_numbers, load, lowest, splat, where_less


def nearest_centre(values: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find each row's nearest centre, the first on a tie, and its squared distance."""
    values, panels = frozen(values), to_panels(centres)
    if values.shape[1] != panels.shape[1]:
        raise ValueError(f"The cells have {values.shape[1]} markers, but the centres {panels.shape[1]}.")
    labels, distances = np.empty(len(values), np.int32), np.empty(len(values), np.float32)
    map_chunks(lambda rows: _assign(values[rows], panels, labels[rows], distances[rows]), len(values))
    return labels, distances


def to_panels(centres: np.ndarray) -> np.ndarray:
    """Lay centres out for searching. Spare lanes are infinitely far from everything."""
    n_centres, n_markers = centres.shape
    padded = np.full((-(-n_centres // LANES) * LANES, n_markers), np.inf, np.float32)
    padded[:n_centres] = centres
    turned = padded.reshape(-1, LANES, n_markers).transpose(0, 2, 1)
    panels = aligned(turned.size).reshape(turned.shape)
    panels[:] = turned
    return panels


@inline
def panel_distances(panels: np.ndarray, panel: int, values: np.ndarray, row: int) -> Any:
    """Measure the squared distances from one row to the centres of one panel."""
    n_markers = panels.shape[1]
    total, other = splat(0), splat(0)
    for marker in range(n_markers):
        gap = load(panels, (panel * n_markers + marker) * LANES) - splat(values[np.uintp(row), marker])
        total, other = other, total + gap * gap  # two sums in turn: each waits half as often
    return total + other


@inline
def first_lowest(scores: Any, positions: Any) -> tuple[int, float]:
    """Of the lanes with the lowest score, give the smallest position, and that score."""
    score = lowest(scores)
    return int(lowest(where_less(splat(score), scores, splat(np.inf), positions))), score


@inline
def search(panels: np.ndarray, values: np.ndarray, row: int) -> tuple[int, float]:
    """Find one row's nearest centre and its squared distance."""
    best, best_at, at = splat(np.inf), splat(0), lane_numbers()
    for panel in range(len(panels)):
        distances = panel_distances(panels, panel, values, row)
        best_at = where_less(distances, best, at, best_at)
        best = where_less(distances, best, distances, best)
        at = at + splat(LANES)
    return first_lowest(best, best_at)


@inline
def _add_square(sums: Any, gap: Any) -> Any:
    return sums[1], sums[0] + gap * gap


@inline
def _keep_nearer(best: Any, sums: Any, at: Any) -> Any:
    found = sums[0] + sums[1]
    return where_less(found, best[0], found, best[0]), where_less(found, best[0], at, best[1])


@bare_kernel
def _assign(values: np.ndarray, panels: np.ndarray, labels: np.ndarray, distances: np.ndarray) -> None:
    """Do `search` for four rows at a time, which share each load of a panel."""
    n_markers, last = panels.shape[1], np.uintp(len(values) - 1)
    for row in range(0, len(values), 4):
        a, b = np.uintp(row), min(np.uintp(row + 1), last)
        c, d = min(np.uintp(row + 2), last), min(np.uintp(row + 3), last)
        best_a = best_b = best_c = best_d = splat(np.inf), splat(0)
        at = lane_numbers()
        for panel in range(len(panels)):
            sums_a = sums_b = sums_c = sums_d = splat(0), splat(0)
            for marker in range(n_markers):
                centres = load(panels, (panel * n_markers + marker) * LANES)
                sums_a = _add_square(sums_a, centres - splat(values[a, marker]))
                sums_b = _add_square(sums_b, centres - splat(values[b, marker]))
                sums_c = _add_square(sums_c, centres - splat(values[c, marker]))
                sums_d = _add_square(sums_d, centres - splat(values[d, marker]))
            best_a, best_b = _keep_nearer(best_a, sums_a, at), _keep_nearer(best_b, sums_b, at)
            best_c, best_d = _keep_nearer(best_c, sums_c, at), _keep_nearer(best_d, sums_d, at)
            at = at + splat(LANES)
        for own, best in (a, best_a), (b, best_b), (c, best_c), (d, best_d):
            labels[own], distances[own] = first_lowest(best[0], best[1])

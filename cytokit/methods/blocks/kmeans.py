"""Weighted k-means: k-means++ starts (Arthur & Vassilvitskii 2007), then Lloyd's iterations."""

import numpy as np

from cytokit.methods.blocks.groups import group_means
from cytokit.methods.blocks.jit import bare_kernel, frozen
from cytokit.methods.blocks.nearest import nearest_centre, panel_distances, to_panels
from cytokit.methods.blocks.simd import LANES, load, store, where_less


def kmeans(
    values: np.ndarray,
    n_centres: int,
    rng: np.random.Generator,
    *,
    weights: np.ndarray | None = None,
    max_iter: int = 100,
    tolerance: float = 1e-4,
) -> tuple[np.ndarray, np.ndarray]:
    """Return centres and labels. There are fewer centres than asked for if there are fewer distinct rows."""
    starts = spread_starts(values, n_centres, rng, weights)
    return lloyd(values, starts, weights=weights, max_iter=max_iter, tolerance=tolerance)


def lloyd(
    values: np.ndarray,
    centres: np.ndarray,
    *,
    weights: np.ndarray | None = None,
    max_iter: int = 100,
    tolerance: float = 1e-4,
) -> tuple[np.ndarray, np.ndarray]:
    """Improve given centres until a round gains less than ``tolerance``. A centre without rows stays put."""
    labels, distances = nearest_centre(values, centres)
    misfit = np.average(distances, weights=weights)
    for _ in range(max_iter):
        means = group_means(values, labels, len(centres), weights)
        centres = np.where(np.isnan(means), centres, means).astype(np.float32)
        labels, distances = nearest_centre(values, centres)
        before, misfit = misfit, np.average(distances, weights=weights)
        if misfit >= before * (1 - tolerance):
            break
    return centres, labels


def spread_starts(
    values: np.ndarray, n_centres: int, rng: np.random.Generator, weights: np.ndarray | None = None
) -> np.ndarray:
    """Draw distinct rows, each with a chance in step with its squared distance from those drawn."""
    weights = np.ones(len(values)) if weights is None else weights
    chosen: list[np.ndarray] = []
    # The rows take the lanes here, for the few centres of a draw would leave most of them idle.
    panels, chances = to_panels(values), weights
    distances = np.full(len(panels) * LANES, np.inf, np.float32)
    while len(chosen) < n_centres and (running := chances.cumsum())[-1] > 0:
        # Once there are many, several at a time seldom collide, and one search measures them all.
        count = min(max(1, len(chosen) // 16), n_centres - len(chosen))
        drawn = values[np.searchsorted(running, rng.random(count) * running[-1], "right")]
        chosen.extend({row.tobytes(): row for row in drawn}.values())
        _bring_nearer(panels, frozen(drawn), distances)
        chances = weights * distances[: len(values)]
    return np.array(chosen, np.float32)


@bare_kernel
def _bring_nearer(panels: np.ndarray, centres: np.ndarray, distances: np.ndarray) -> None:
    for panel in range(len(panels)):
        least = load(distances, panel * LANES)
        for centre in range(len(centres)):
            found = panel_distances(panels, panel, centres, centre)
            least = where_less(found, least, found, least)
        store(distances, panel * LANES, least)

"""The online self-organising map of FlowSOM (Van Gassen et al. 2015)."""

import numpy as np

from cytokit._core.log import progress
from cytokit.methods.blocks.jit import frozen, kernel
from cytokit.methods.blocks.nearest import search, to_panels
from cytokit.methods.blocks.sampling import draw_cells, subsample
from cytokit.methods.blocks.simd import LANES, load, lowest, splat, store, where_less

#: Steps whose cells are gathered at once, which spares the kernel a cache miss at each.
_BATCH = 8192


def train_som(
    values: np.ndarray,
    shape: tuple[int, int],
    rng: np.random.Generator,
    *,
    weights: np.ndarray | None = None,
    passes: int = 10,
    max_steps: int | None = 1_000_000,
    rates: tuple[float, float] = (0.05, 0.01),
) -> np.ndarray:
    """Return the codes, nodes x markers, in the order of `som_grid`. `nearest_centre` maps cells to them.

    Each step draws a cell, and moves every code within a shrinking radius of its nearest one towards it.
    There are ``passes`` steps for each cell, up to ``max_steps``.
    """
    weights = np.ones(len(values)) if weights is None else weights
    grid = som_grid(shape)
    apart = np.abs(grid[:, None] - grid).max(axis=2)
    starts = rng.permutation(subsample(weights, len(grid), rng)[0])
    panels = to_panels(values[np.resize(starts, len(grid))])
    padded = frozen(np.pad(frozen(apart), ((0, 0), (0, -len(grid) % LANES)), constant_values=np.inf))
    widest = np.quantile(apart, 0.67)

    n_steps = int(min(passes * max(weights.sum(), len(values)), max_steps or np.inf))
    draws = draw_cells(weights, n_steps, rng)
    for start in progress(range(0, n_steps, _BATCH), "Training the SOM"):
        cells = values.take(draws[start : start + _BATCH], axis=0)
        done = np.arange(start, start + len(cells)) / n_steps
        rate = rates[0] + (rates[1] - rates[0]) * done
        _train(panels, frozen(cells), padded, frozen(np.floor(widest * (1 - done)) + 0.5), frozen(rate))
    return panels.transpose(0, 2, 1).reshape(-1, values.shape[1])[: len(grid)].copy()


def som_grid(shape: tuple[int, int]) -> np.ndarray:
    """Give each node's column and row on the map. The column changes fastest."""
    return np.indices(shape[::-1]).reshape(2, -1)[::-1].T


@kernel
def _train(
    panels: np.ndarray, cells: np.ndarray, apart: np.ndarray, radii: np.ndarray, rates: np.ndarray
) -> None:
    n_panels, n_markers, _ = panels.shape
    for step in range(len(cells)):
        winner, _ = search(panels, cells, step)
        radius, rate = splat(radii[step]), splat(rates[step])
        for panel in range(n_panels):
            away = load(apart, (winner * n_panels + panel) * LANES)
            if lowest(away) < radii[step]:
                for marker in range(n_markers):
                    at = (panel * n_markers + marker) * LANES
                    code = load(panels, at)
                    moved = code + rate * (splat(cells[np.uintp(step), marker]) - code)
                    store(panels, at, where_less(away, radius, moved, code))

"""Two-dimensional maps of cells: UMAP, and placing all cells on the map of a sample."""

from collections.abc import Callable

import numpy as np

from cytokit._core.log import progress
from cytokit._core.parallel import map_threads
from cytokit.methods.blocks.graphs import fuzzy_graph, memberships
from cytokit.methods.blocks.jit import bare_kernel, frozen, inline
from cytokit.methods.blocks.neighbours import BLOCK, Neighbourhoods, nearest_neighbours
from cytokit.methods.blocks.sampling import draw_cells, subsample

_NEGATIVES = 5


def map_all(
    fit: Callable[[np.ndarray, np.ndarray], np.ndarray],
    values: np.ndarray,
    weights: np.ndarray,
    max_cells: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Fit a map to at most ``max_cells``, and put every other cell among its nearest ten of those."""
    rows, weights = subsample(weights, max_cells, rng)
    reference = values[rows]
    fitted = fit(reference, weights).astype(np.float32)
    positions = np.empty((len(values), 2), np.float32)
    positions[rows] = fitted
    search, is_left = Neighbourhoods(reference), np.ones(len(values), bool)
    is_left[rows] = False
    for start in progress(range(0, len(values) * is_left.any(), BLOCK), "Placing cells"):
        block = start + np.flatnonzero(is_left[start : start + BLOCK])
        neighbours, distances = search.find(10, values[block], exact=False, effort=1024)
        around, pulls = fitted[neighbours], memberships(distances)
        # A plain mean would strand a cell between islands. Reweighting draws it to the geometric median.
        shares = pulls
        for _ in range(4):
            spot = np.einsum("ij,ijk->ik", shares, around) / shares.sum(axis=1, keepdims=True)
            offsets = around - spot[:, None]
            apart = np.hypot(offsets[..., 0], offsets[..., 1])
            shares = pulls / (apart + 0.005 * fitted.std() + 1e-9)
        positions[block] = spot
    return positions


def umap(
    values: np.ndarray, weights: np.ndarray, rng: np.random.Generator, *, n_neighbors: int, min_dist: float
) -> np.ndarray:
    """Lay cells out by UMAP (McInnes, Healy & Melville 2018), from their first two principal components.

    Negative samples are drawn by weight, so that a supercell claims room for its cells.
    """
    graph = fuzzy_graph(*nearest_neighbours(values, n_neighbors - 1, effort=2048))
    n_epochs = 500 if len(values) <= 10_000 else 200
    graph.data[graph.data * n_epochs < 1] = 0
    graph.eliminate_zeros()
    heads, tails = frozen(graph.tocoo(copy=False).row, np.int32), frozen(graph.indices, np.int32)
    strengths, forces = frozen(graph.data), _force_table(min_dist)
    positions = principal_plane(values, weights)
    positions = 10 * positions / (np.ptp(positions, axis=0) + 1e-9) + rng.normal(0, 1e-4, positions.shape)
    positions = np.ascontiguousarray(positions, np.float32)
    pool = frozen(draw_cells(weights, 2**20, rng), np.int32)

    # Each part moves its own cells, and sees the others as they were when the epoch began. The parts are
    # fixed, so the map does not depend on the cores.
    bounds = np.linspace(0, len(values), min(8, len(values) // 5000 + 1) + 1).astype(int)
    edges = np.searchsorted(heads, bounds)
    for epoch in progress(range(n_epochs), "UMAP"):
        offsets = rng.integers(len(pool), size=len(bounds))

        def move(part: int, epoch: int = epoch, offsets: np.ndarray = offsets) -> np.ndarray:
            links, own = slice(edges[part], edges[part + 1]), positions.copy()  # noqa: B023
            rate = np.float32(1 - epoch / n_epochs)
            _epoch(
                own, heads[links], tails[links], strengths[links], forces, pool, offsets[part], epoch, rate
            )
            return own[bounds[part] : bounds[part + 1]]

        positions = np.concatenate(map_threads(move, range(len(bounds) - 1)))
    return positions


def principal_plane(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Project cells on their first two principal components."""
    centred = values - np.average(values, axis=0, weights=weights)
    axes = np.linalg.eigh((centred.T * weights) @ centred)[1][:, :-3:-1]
    return np.pad(centred @ axes, ((0, 0), (0, 2 - axes.shape[1])))


def _force_table(min_dist: float) -> np.ndarray:
    """Tabulate attraction and repulsion by the top 16 bits of a squared distance, which spares the powers."""
    from scipy.optimize import curve_fit

    x = np.linspace(0, 3, 300)[1:]
    target = np.exp(-np.maximum(x - min_dist, 0))
    (a, b), _ = curve_fit(lambda x, a, b: 1 / (1 + a * x ** (2 * b)), x, target)
    squared = ((np.arange(0x7F80, dtype=np.uint32) << 16) + 0x8000).view(np.float32).astype(float)
    closeness = 1 / (1 + a * squared**b)
    forces = np.zeros((2**16, 2))
    forces[: len(squared), 0] = -2 * a * b * squared ** (b - 1) * closeness
    forces[: len(squared), 1] = 2 * b * closeness / (0.001 + squared)
    return frozen(forces)


@inline
def _push(dx: np.float32, dy: np.float32, forces: np.ndarray, kind: int) -> tuple:
    force = forces[np.float32(dx * dx + dy * dy).view(np.uint32) >> np.uint32(16), kind]
    limit = np.float32(4)
    return min(max(force * dx, -limit), limit), min(max(force * dy, -limit), limit)


@bare_kernel
def _epoch(
    positions: np.ndarray,
    heads: np.ndarray,
    tails: np.ndarray,
    strengths: np.ndarray,
    forces: np.ndarray,
    pool: np.ndarray,
    drawn: int,
    epoch: int,
    rate: np.float32,
) -> None:
    for link in range(len(heads)):
        if int((epoch + 1) * strengths[link]) == int(epoch * strengths[link]):
            continue  # a link has its turn in proportion to its strength
        head, tail = np.uint32(heads[link]), np.uint32(tails[link])
        x, y = positions[head, 0], positions[head, 1]
        dx, dy = _push(x - positions[tail, 0], y - positions[tail, 1], forces, 0)
        # Twice, for the link's mirror image would pull this end too.
        dx, dy = dx + dx, dy + dy
        for _ in range(_NEGATIVES):
            drawn = (drawn + 1) & (len(pool) - 1)
            other = np.uint32(pool[drawn])
            away = _push(x - positions[other, 0], y - positions[other, 1], forces, 1)
            dx, dy = dx + away[0], dy + away[1]
        positions[head, 0], positions[head, 1] = x + rate * dx, y + rate * dy

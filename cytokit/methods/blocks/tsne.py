"""t-SNE (van der Maaten & Hinton 2008), with the Barnes-Hut approximation (van der Maaten 2014).

The tree is a k-d tree whose leaves are *panels* of 16 points, which walk it together. A panel is repelled by
the centre of each branch that is far from it, and by each point of the panels that are near.
"""

from typing import Any

import numpy as np

from cytokit._core.log import progress
from cytokit._core.parallel import map_chunks
from cytokit.methods.blocks.graphs import links_of, neighbour_graph
from cytokit.methods.blocks.jit import bare_kernel, inline, summing_kernel
from cytokit.methods.blocks.layout import principal_plane
from cytokit.methods.blocks.neighbours import nearest_neighbours
from cytokit.methods.blocks.simd import LANES, load, splat, store

_EXAGGERATION, _EARLY_ROUNDS = 12, 125
_ROUNDS_PER_SORT = 25
#: A branch is far when its squared distance is so many times the two mean squared radii.
_FAR = 12
_CHUNK = 512 * LANES


def tsne(
    values: np.ndarray, rng: np.random.Generator, *, perplexity: float = 30, thorough: bool = False
) -> np.ndarray:
    """Lay cells out from their first two principal components, at the rate of Belkina et al. 2019.

    ``thorough`` takes 800 rounds for 500, and a momentum of 0.95 for the usual 0.8. The map then spreads
    further, and keeps more neighbours.
    """
    n_iterations, momentum = (800, 0.95) if thorough else (500, 0.8)
    n_cells = len(values)
    start = principal_plane(values, np.ones(n_cells))
    if n_cells < 4:
        return start.astype(np.float32)
    start = 1e-4 * start / (start[:, 0].std() or 1) + rng.normal(0, 1e-7, start.shape)
    rows = _tiling(start.T)  # linked cells then lie close together in memory
    links = links_of(_joint_affinities(values[rows], min(perplexity, (n_cells - 1) / 3)))
    positions = np.ascontiguousarray(start[rows].T, np.float32)
    velocity, gains = np.zeros_like(positions), np.ones_like(positions)
    for iteration in progress(range(n_iterations), "t-SNE"):
        if iteration % _ROUNDS_PER_SORT == 0:
            order = _tiling(positions)
        early = iteration < _EARLY_ROUNDS
        exaggeration = _EXAGGERATION if early else 1
        gradient = exaggeration * _attraction(positions, links) - _repulsion(positions, order)
        gains = np.where(velocity * gradient < 0, gains + 0.2, np.maximum(gains * 0.8, 0.01))
        velocity = (0.5 if early else momentum) * velocity - n_cells / exaggeration * gains * gradient
        positions += velocity.clip(-5, 5, out=velocity)
    return (positions.T - positions.mean(axis=1))[np.argsort(rows)]


def affinities(distances: np.ndarray, perplexity: float) -> np.ndarray:
    """Give each row Gaussian shares of its neighbours, as wide as makes their entropy log(perplexity)."""
    beyond = distances**2 - distances[:, :1] ** 2
    beyond /= np.maximum(beyond[:, -1:], 1e-30)
    log_rate = np.full((len(beyond), 1), 4, np.float32)
    for step in 4 * 0.5 ** np.arange(14, dtype=np.float32):  # bisection
        costs = np.minimum(beyond * np.exp(log_rate), 40)
        shares = np.exp(-costs)
        total = shares.sum(axis=1, keepdims=True)
        entropy = np.log(total) + np.einsum("ij,ij->i", shares, costs)[:, None] / total
        log_rate += np.where(entropy > np.log(perplexity), step, -step)
    return shares / total


def _joint_affinities(values: np.ndarray, perplexity: float) -> Any:
    neighbours, distances = nearest_neighbours(values, max(1, int(3 * perplexity)), exact=False, effort=2048)
    shares = map_chunks(lambda rows: affinities(distances[rows], perplexity), len(values), 1024)
    graph = neighbour_graph(neighbours, np.concatenate(shares) / (2 * len(values)))
    return graph + graph.T


def _count_leaves(n_points: int) -> int:
    """Round the number of panels up to a power of two. The last leaves may be empty."""
    return 1 << ((n_points - 1) // LANES).bit_length()


def _tiling(positions: np.ndarray) -> np.ndarray:
    """Order points as a k-d tree: each run of 16, 32, 64 ... is one side of the run twice its length."""
    n_points = positions.shape[1]
    order, size = np.arange(n_points), LANES * _count_leaves(n_points)
    while size > LANES:
        points, starts = positions.take(order, axis=1), np.arange(0, n_points, size)
        spans = np.maximum.reduceat(points, starts, axis=1) - np.minimum.reduceat(points, starts, axis=1)
        keys = np.full(len(starts) * size, np.inf, np.float32)
        keys[:n_points] = np.where(np.repeat(spans[0] > spans[1], size)[:n_points], *points)
        places = (keys.reshape(-1, size).argpartition(size // 2, axis=1) + starts[:, None]).ravel()
        order, size = order[places[places < n_points]], size // 2
    return order


def _attraction(positions: np.ndarray, links: tuple) -> np.ndarray:
    starts, others, strengths = links
    points, pull = np.stack([*positions], axis=1), np.empty_like(positions)
    map_chunks(
        lambda rows: _attract(points, starts, others, strengths, rows.start, rows.stop, pull),
        len(points),
        _CHUNK,
    )
    return pull


def _repulsion(positions: np.ndarray, order: np.ndarray) -> np.ndarray:
    n_points = len(order)
    tiled = positions.take(np.append(order, order[-1:].repeat(-n_points % LANES)), axis=1)
    tree, sums = np.zeros((2 * _count_leaves(n_points), 4)), np.empty((3, tiled.shape[1]), np.float32)
    _sum_up(tiled, n_points, tree)
    tree = tree.astype(np.float32)
    map_chunks(lambda rows: _repel(tiled, n_points, tree, rows.start, rows.stop, sums), n_points, _CHUNK)
    push = np.empty_like(positions)
    push[0, order], push[1, order] = sums[:2, :n_points] / (sums[2, :n_points].sum() - n_points)
    return push


@summing_kernel
def _attract(
    points: np.ndarray,
    starts: np.ndarray,
    others: np.ndarray,
    strengths: np.ndarray,
    first: int,
    stop: int,
    pull: np.ndarray,
) -> None:
    flat = points.ravel()
    for point in range(first, stop):
        x, y, sum_x, sum_y = points[point, 0], points[point, 1], np.float32(0), np.float32(0)
        for link in range(np.uintp(starts[point]), np.uintp(starts[point + 1])):
            other = np.uintp(2) * others[link]
            dx, dy = x - flat[other], y - flat[other + np.uintp(1)]
            force = strengths[link] / (np.float32(1) + dx * dx + dy * dy)
            sum_x, sum_y = sum_x + force * dx, sum_y + force * dy
        pull[0, point], pull[1, point] = sum_x, sum_y


@bare_kernel
def _sum_up(tiled: np.ndarray, n_points: int, tree: np.ndarray) -> None:
    """Give each branch its centre, mean squared radius and size. Branch n has the children 2n and 2n + 1."""
    for point in range(n_points):
        leaf, x, y = len(tree) // 2 + point // LANES, np.float64(tiled[0, point]), np.float64(tiled[1, point])
        for column, term in enumerate((x, y, x * x + y * y, 1.0)):
            tree[leaf, column] += term
    for branch in range(len(tree) - 1, 0, -1):
        for column in range(4):
            tree[branch // 2, column] += tree[branch, column]
        size = tree[branch, 3]
        if size > 0:
            x, y = tree[branch, 0] / size, tree[branch, 1] / size
            tree[branch, 0], tree[branch, 1], tree[branch, 2] = x, y, tree[branch, 2] / size - x * x - y * y


@inline
def _add_push(sums: tuple, dx: Any, dy: Any, mass: Any) -> tuple:
    closeness = splat(1) / (splat(1) + dx * dx + dy * dy)
    force = mass * closeness * closeness
    return sums[0] + force * dx, sums[1] + force * dy, sums[2] + mass * closeness


@bare_kernel
def _repel(
    tiled: np.ndarray, n_points: int, tree: np.ndarray, first: int, stop: int, sums: np.ndarray
) -> None:
    """Sum each point's push along x and y, and its kernel, which counts the point itself."""
    width, n_leaves = tiled.shape[1], len(tree) // 2
    for start in range(first, stop, LANES):
        xs, ys, own = load(tiled, start), load(tiled, width + start), n_leaves + start // LANES
        total, branch = (splat(0), splat(0), splat(0)), 1
        while True:
            at = np.uintp(branch)
            x, y = tree[at, 0], tree[at, 1]
            gap_x, gap_y = tree[own, 0] - x, tree[own, 1] - y
            reach = np.float32(_FAR) * (tree[own, 2] + tree[at, 2])
            if np.float32(1) + gap_x * gap_x + gap_y * gap_y > reach or tree[at, 3] == 0:
                total = _add_push(total, xs - splat(x), ys - splat(y), splat(tree[at, 3]))
            elif branch < n_leaves:
                branch *= 2
                continue
            else:
                for step in range(int(tree[at, 3])):
                    point = np.uintp((branch - n_leaves) * LANES + step)
                    total = _add_push(
                        total, xs - splat(tiled[0, point]), ys - splat(tiled[1, point]), splat(1)
                    )
            branch += 1
            branch //= branch & -branch  # the next sibling, of this branch or of one above it
            if branch == 1:
                break
        for row in range(3):
            store(sums, row * width + start, total[row])

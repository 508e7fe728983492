"""The loops over cells of the search for gates.

A cell's *share* in a blurred gate rises from 0 to 1 across the nearest edge. Only the nearest counts, in one
gate or in several, so that nothing is gained by drawing an edge twice.
"""

import numpy as np

from cytokit.methods.blocks.jit import inline, kernel, summing_kernel

#: The bins on each axis of a histogram.
_BINS = 8
_STEPS = 24


@kernel
def box_distances(
    values: np.ndarray, low: np.ndarray, high: np.ndarray, units: np.ndarray, out: np.ndarray
) -> None:
    """Give each cell's squared distance from a box."""
    for row in range(len(values)):
        total = np.float32(0)
        for column in range(len(low)):
            value = values[row, column]
            gap = max(low[column] - value, value - high[column], np.float32(0)) * units[column]
            total += gap * gap
        out[row] = total


@inline
def _share(depth: float) -> float:
    depth = min(max(depth, -1.0), 1.0)
    return 0.5 + depth * (0.75 - 0.25 * depth * depth)


@kernel
def pass_through(
    x: np.ndarray, y: np.ndarray, angles: np.ndarray, offsets: np.ndarray, blur: float, shares: np.ndarray
) -> None:
    """Lower the cells' shares to those that they have in one more gate."""
    for edge in range(len(angles)):
        a, b, c = np.cos(angles[edge]) / blur, np.sin(angles[edge]) / blur, offsets[edge] / blur
        for at in range(len(x)):
            shares[at] = min(shares[at], _share(c - a * x[at] - b * y[at]))


@summing_kernel
def rate_pairs(
    points: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    n_targets: int,
    cuts: np.ndarray,
    pairs: np.ndarray,
    beta2: float,
    total: float,
    out: np.ndarray,
) -> None:
    """Score each pair of markers by the best F of any set of the bins of its histogram."""
    bins, own = np.zeros((len(points), len(rows)), np.uint8), weights[rows]
    for column in range(len(points)):
        values, found = points[column][rows], bins[column]
        for cut in cuts[column].astype(np.float32):
            for at in range(len(rows)):
                found[at] += np.uint8(values[at] > cut)
    split, counts = np.searchsorted(rows, n_targets), np.zeros((2, _BINS * _BINS))
    for pair in range(len(pairs)):
        x, y = bins[pairs[pair, 0]], bins[pairs[pair, 1]]
        counts[:] = 0
        for at in range(len(rows)):
            counts[np.uintp(at >= split), np.uintp(x[at] * _BINS + y[at])] += own[at]
        for at in range(_BINS * _BINS):
            counts[1, at] += counts[0, at]
        score = 0.0
        for _ in range(4):  # a bin helps if its purity is above a share of the score (Dinkelbach's iteration)
            hits = taken = 0.0
            for at in range(_BINS * _BINS):
                helps = (1 + beta2) * counts[0, at] > score * counts[1, at]
                hits, taken = hits + helps * counts[0, at], taken + helps * counts[1, at]
            score = (1 + beta2) * hits / (beta2 * total + taken)
        out[pair] = score


@kernel
def climb(
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    shares: np.ndarray,
    n_targets: int,
    angles: np.ndarray,
    offsets: np.ndarray,
    blur: float,
    beta2: float,
    total: float,
    edge_cost: float,
) -> tuple[float, int]:
    """Raise the F score by resilient steps (Riedmiller and Braun 1993), then drop edges that do not pay.

    ``shares`` are the cells' in the other gates. Give the score, and how many edges are left at the front.
    """
    n_edges, score = len(angles), 0.0
    sizes, last = np.full((2, n_edges), 0.3 * blur), np.zeros((2, n_edges))
    sizes[1] = 0.02
    for iteration in range(_STEPS + n_edges + 1):
        cosines, sines, reaches = np.cos(angles) / blur, np.sin(angles) / blur, offsets / blur
        # For targets and for others: the weight inside, its slopes, and what each edge alone keeps out.
        sums, slopes, freed = np.zeros(2), np.zeros((2, 2, len(angles))), np.zeros((2, len(angles)))
        for at in range(len(x)):
            least, second, nearest = 1.0, 1.0, 0
            for edge in range(n_edges):
                depth = reaches[edge] - cosines[edge] * x[at] - sines[edge] * y[at]
                nearest = edge if depth < least else nearest
                least, second = min(least, depth), min(second, max(least, depth))
            kind, share = int(at >= n_targets), _share(least)
            sums[kind] += weights[at] * min(share, shares[at])
            if share < shares[at]:
                slope = weights[at] * max(1 - least * least, 0)
                slopes[kind, 0, nearest] += slope
                slopes[kind, 1, nearest] += slope * (sines[nearest] * x[at] - cosines[nearest] * y[at])
                freed[kind, nearest] += weights[at] * (min(_share(second), shares[at]) - share)
        size = beta2 * total + sums[0] + sums[1]
        score = (1 + beta2) * sums[0] / size
        if iteration >= _STEPS:
            rivals = (1 + beta2) * (sums[0] + freed[0]) / (size + freed[0] + freed[1])
            if n_edges == 0 or score - rivals[:n_edges].max() > edge_cost:
                break
            idle, n_edges = rivals[:n_edges].argmax(), n_edges - 1
            angles[idle], offsets[idle] = angles[n_edges], offsets[n_edges]
            continue
        for part in range(2):
            for edge in range(n_edges):
                sign = np.sign((1 + beta2 - score) * slopes[0, part, edge] - score * slopes[1, part, edge])
                turn = sign * last[part, edge]
                sizes[part, edge] *= 1.25 if turn > 0 else 0.5 if turn < 0 else 1.0
                sizes[part, edge] = min(sizes[part, edge], 0.1 if part else 0.5)
                (angles if part else offsets)[edge] += sign * sizes[part, edge]
                last[part, edge] = sign
    return score, n_edges

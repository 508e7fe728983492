"""Finding a few convex gates, each on two markers, that hold a population and little else.

The aim is that of hypergate (Becht et al. 2019, Bioinformatics 35:301), an F score of purity and yield, but
the method is not. Each gate is a polygon whose edges are blurred, so that the score has a gradient and an
edge settles midway between the cells that it divides. Gates are added one by one; then each in turn is taken
out and the best for its place is sought among all pairs of markers.
"""

from dataclasses import dataclass, replace

import numpy as np

from cytokit.methods.blocks.jit import frozen, kernel
from cytokit.methods.blocks.sampling import subsample

_EDGES, _BINS = 8, 8
_MOST_TARGETS, _MOST_OTHERS = 4000, 12_000
#: How many pairs of markers get a polygon, of those whose histograms promise most.
_SHORTLIST = 4
#: Half the width of an edge's blur, in a marker's spread, for one target. It shrinks with their cube root.
_BLUR = 2.0
#: An edge must be worth this many targets.
_EDGE_COST = 0.5
#: A marker's spread is that of the targets, and this much of everyone's, since negatives can be all zero.
_MIX = 0.25
_SWEEPS = 2


@dataclass(frozen=True)
class Step:
    """A gate: the points whose projection on each of some directions is at most an offset."""

    columns: tuple[int, int]
    angles: np.ndarray
    offsets: np.ndarray


def search(
    values: np.ndarray,
    is_target: np.ndarray,
    weights: np.ndarray,
    max_gates: int,
    beta: float,
    rng: np.random.Generator,
) -> list[tuple[tuple[int, int], np.ndarray]]:
    """Give the two columns and the vertices of each gate, the one that removes most cells first."""
    targets = np.flatnonzero(is_target)
    chosen, target_weights = _sample(weights[targets], np.ones(len(targets)), _MOST_TARGETS, rng)
    own, everyone = values[targets[chosen]], values[:: max(len(values) // 4096, 1)]
    centre = np.median(own, axis=0)
    spread = np.sqrt(own.var(axis=0) + _MIX**2 * everyone.var(axis=0))
    spread[spread == 0] = 1

    # The cells that are hardest to tell from the targets are the likeliest to be drawn.
    others, distances = np.flatnonzero(~is_target), np.empty(len(values), np.float32)
    low, high = np.quantile(own, [0.02, 0.98], axis=0)
    _distances(frozen(values), frozen(low), frozen(high), frozen(1 / spread), distances)
    kept, other_weights = _sample(weights[others], 1 / (0.1 + distances[others]), _MOST_OTHERS, rng)
    points = (np.vstack([own, values[others[kept]]]) - centre) / spread
    fit = _Fit(frozen(points.T), np.concatenate([target_weights, other_weights]), len(own), beta)

    box = (np.array([values.min(axis=0), values.max(axis=0)]) - centre) / spread
    box += np.outer([-0.1, 0.1], box[1] - box[0] + 1)
    return [
        (
            step.columns,
            _vertices(step, box[:, step.columns]) * spread[[*step.columns]] + centre[[*step.columns]],
        )
        for step in fit.in_order(fit.strategy(max_gates))
    ]


def _sample(
    weights: np.ndarray, preference: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw rows, preferred ones more often, and give weights that restore everyone's share."""
    rows, drawn = subsample(weights * preference, size, rng)
    drawn = drawn / preference[rows]
    return rows, drawn * weights.sum() / drawn.sum()


class _Fit:
    """Standardised cells, as markers x cells with the targets first."""

    def __init__(self, points: np.ndarray, weights: np.ndarray, n_targets: int, beta: float) -> None:
        self.points, self.weights, self.n_targets, self.beta = points, weights, n_targets, beta
        self.total = weights[:n_targets].sum()
        self.blur = _BLUR * n_targets ** (-1 / 3)
        self.edge_cost = _EDGE_COST / n_targets + 1e-4
        self.pairs = np.column_stack(np.triu_indices(len(points), 1))

    def strategy(self, max_gates: int) -> list[Step]:
        """Add gates while they help, then let each give way to a better one."""
        steps: list[Step] = []
        for later in reversed(range(max_gates)):
            # While more gates are to come, a lost target counts for more than a stray cell.
            steps.append(self._best(self._passing(steps), self.beta * (1 + bool(later)))[1])
        for sweep in range(_SWEEPS + 1):
            for at in range(len(steps)):
                weights = self._passing(steps[:at] + steps[at + 1 :])
                score, steps[at] = self._polish(steps[at], weights, self.beta)
                if sweep < _SWEEPS:
                    rival_score, rival = self._best(weights, self.beta)
                    steps[at] = rival if rival_score > score else steps[at]
        kept = [step for step in steps if len(step.angles)]
        return kept or steps[:1]

    def in_order(self, steps: list[Step]) -> list[Step]:
        """Put first, at each level, the gate that lets fewest cells through."""
        ordered: list[Step] = []
        while steps:
            totals = [self._passing([*ordered, step]).sum() for step in steps]
            ordered.append(steps.pop(int(np.argmin(totals))))
        return ordered

    def _passing(self, steps: list[Step]) -> np.ndarray:
        """Give the weight with which each cell gets through some blurred gates."""
        weights = self.weights.copy()
        for step in steps:
            x, y = (self.points[column] for column in step.columns)
            _pass(x, y, step.angles, step.offsets, self.blur, weights)
        return weights

    def _best(self, weights: np.ndarray, beta: float) -> tuple[float, Step]:
        """Find the best further gate for the cells that have these weights left."""
        rows = np.flatnonzero(weights)
        own = rows[rows < self.n_targets]
        own = own if len(own) else np.arange(self.n_targets)
        ordered = np.sort(self.points[:, own[:: len(own) // 512 + 1]], axis=1)
        cuts = ordered[:, (np.array([0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99]) * ordered.shape[1]).astype(int)]
        cuts += np.array([-1, 0, 0, 0, 0, 0, 1]) * self.blur / 2
        promise = np.empty(len(self.pairs))
        _promise(self.points, rows, weights, self.n_targets, cuts, self.pairs, beta**2, self.total, promise)

        angles = np.arange(_EDGES) * 2 * np.pi / _EDGES
        directions = np.column_stack([np.cos(angles), np.sin(angles)])
        found = []
        for x, y in self.pairs[np.argsort(-promise, kind="stable")[:_SHORTLIST]].tolist():
            reaches = np.sort(directions @ self.points[[x, y]][:, own[:: len(own) // 512 + 1]], axis=1)
            start = Step((x, y), angles, reaches[:, int(0.98 * reaches.shape[1])] + self.blur / 2)
            found.append(self._polish(start, weights, beta))
        return max(found, key=lambda entry: entry[0])

    def _polish(self, step: Step, weights: np.ndarray, beta: float) -> tuple[float, Step]:
        """Move a gate's edges uphill, drop those that do not pay, and give the score less their cost."""
        rows = np.flatnonzero(weights)
        x, y = (self.points[column, rows] for column in step.columns)
        cells = x, y, weights[rows], int(np.searchsorted(rows, self.n_targets))
        angles, offsets = step.angles.copy(), step.offsets.copy()
        score, n_edges = _climb(*cells, angles, offsets, self.blur, beta**2, self.total, self.edge_cost)
        return score - self.edge_cost * n_edges, replace(
            step, angles=angles[:n_edges], offsets=offsets[:n_edges]
        )


def _vertices(step: Step, box: np.ndarray) -> np.ndarray:
    """Cut a box by each of a gate's edges."""
    (left, bottom), (right, top) = box
    corners = np.array([(left, bottom), (right, bottom), (right, top), (left, top)])
    for angle, offset in zip(step.angles, step.offsets, strict=True):
        beyond = corners @ [np.cos(angle), np.sin(angle)] - offset
        cut = []
        for at in range(len(corners)):
            if (beyond[at - 1] > 0) != (beyond[at] > 0):
                cut.append(
                    corners[at] + (corners[at - 1] - corners[at]) * beyond[at] / (beyond[at] - beyond[at - 1])
                )
            if beyond[at] <= 0:
                cut.append(corners[at])
        corners = np.array(cut) if len(cut) > 2 else corners
    return corners


@kernel
def _distances(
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


@kernel
def _pass(
    x: np.ndarray, y: np.ndarray, angles: np.ndarray, offsets: np.ndarray, blur: float, weights: np.ndarray
) -> None:
    for edge in range(len(angles)):
        a, b, c = np.cos(angles[edge]) / blur, np.sin(angles[edge]) / blur, offsets[edge] / blur
        for at in range(len(x)):
            depth = min(max(c - a * x[at] - b * y[at], -1.0), 1.0)
            weights[at] *= 0.5 + depth * (0.75 - 0.25 * depth * depth)


@kernel
def _promise(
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
        for at in range(len(rows)):
            for cut in cuts[column]:
                bins[column, at] += points[column, rows[at]] > cut
    split, counts = np.searchsorted(rows, n_targets), np.zeros((2, _BINS * _BINS))
    for pair in range(len(pairs)):
        x, y = bins[pairs[pair, 0]], bins[pairs[pair, 1]]
        counts[:] = 0
        for at in range(len(rows)):
            counts[np.uintp(at >= split), np.uintp(x[at] * _BINS + y[at])] += own[at]
        score = 0.0
        for _ in range(4):  # a bin helps if its purity is above a share of the score (Dinkelbach's iteration)
            hits = taken = 0.0
            for at in range(_BINS * _BINS):
                if (1 + beta2) * counts[0, at] > score * (counts[0, at] + counts[1, at]):
                    hits, taken = hits + counts[0, at], taken + counts[0, at] + counts[1, at]
            score = (1 + beta2) * hits / (beta2 * total + taken)
        out[pair] = score


@kernel
def _climb(
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    n_targets: int,
    angles: np.ndarray,
    offsets: np.ndarray,
    blur: float,
    beta2: float,
    total: float,
    edge_cost: float,
) -> tuple[float, int]:
    """Raise the blurred F score by resilient steps (Riedmiller and Braun 1993), and prune edges."""
    n_edges, score = len(angles), 0.0
    sizes, last = np.full((2, n_edges), 0.3 * blur), np.zeros((2, n_edges))
    sizes[1] = 0.02
    depths, shares = np.empty(n_edges), np.empty(n_edges)
    for iteration in range(25 + len(angles)):
        cosines, sines = np.cos(angles) / blur, np.sin(angles) / blur
        sums, slopes, freed = np.zeros(2), np.zeros((2, 2, len(angles))), np.zeros((2, len(angles)))
        is_pruning = iteration >= 24
        for at in range(len(x)):
            kind, weight, n_shut, shut = int(at >= n_targets), weights[at], 0, 0
            for edge in range(n_edges):
                depth = depths[edge] = offsets[edge] / blur - cosines[edge] * x[at] - sines[edge] * y[at]
                if depth <= -0.999:
                    n_shut, shut = n_shut + 1, edge
                    if n_shut > is_pruning:
                        break
                elif depth < 1:
                    shares[edge] = 0.5 + depth * (0.75 - 0.25 * depth * depth)
                    weight *= shares[edge]
            if n_shut:
                freed[kind, shut] += weight * (n_shut == 1)
                continue
            sums[kind] += weight
            for edge in range(n_edges if weight < weights[at] else 0):
                if depths[edge] < 1:
                    without = weight / shares[edge]
                    slope = without * (1 - depths[edge] ** 2)
                    slopes[kind, 0, edge] += slope
                    slopes[kind, 1, edge] += slope * (sines[edge] * x[at] - cosines[edge] * y[at])
                    freed[kind, edge] += without - weight
        size = beta2 * total + sums[0] + sums[1]
        score = (1 + beta2) * sums[0] / size
        if is_pruning:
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

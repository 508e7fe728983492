"""Finding a few convex gates, each on two markers, that hold a population and little else.

The aim is that of hypergate (Becht et al. 2019, Bioinformatics 35:301), an F score of purity and yield, but
the method is not. Each gate is a polygon whose edges are blurred, so that the score has a gradient and an
edge settles midway between the cells that it divides. Gates are added one by one; then each in turn is taken
out and the best for its place is sought among all pairs of markers.
"""

from dataclasses import dataclass, replace

import numpy as np

from cytokit.methods.blocks.jit import frozen
from cytokit.methods.blocks.sampling import subsample
from cytokit.methods.gates.search_kernels import box_distances, climb, pass_through, rate_pairs

_EDGES = 8
_MOST_TARGETS, _MOST_OTHERS = 4000, 12_000
#: How many pairs of markers get a polygon, of those whose histograms promise most.
_SHORTLIST = 3
#: Half the width of an edge's blur, in a marker's spread, for one target. It shrinks with their cube root.
_BLUR = 2.0
#: An edge must be worth this many targets, and a gate twice that and this much of the score.
_EDGE_COST, _GATE_COST = 0.5, 0.001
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
    box_distances(frozen(values), frozen(low), frozen(high), frozen(1 / spread), distances)
    kept, other_weights = _sample(weights[others], 1 / (0.1 + distances[others]), _MOST_OTHERS, rng)
    points = (np.vstack([own, values[others[kept]]]) - centre) / spread
    fit = _Fit(frozen(points.T), np.concatenate([target_weights, other_weights]), len(own), float(beta))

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
            if not len(steps[-1].angles):
                break
        sweeps = _SWEEPS
        while sweeps >= 0:  # the last only polishes
            has_changed, n_steps, steps = False, len(steps), _merged(steps)
            steps += [Step((0, 1), np.empty(0), np.empty(0))] * (len(steps) < n_steps and sweeps > 0)
            for at in range(len(steps)):
                shares = self._passing(steps[:at] + steps[at + 1 :])
                score, steps[at] = self._polish(steps[at], shares, self.beta)
                if sweeps:
                    rival_score, rival = self._best(shares, self.beta)
                    has_changed |= rival_score > score + self.edge_cost + _GATE_COST
                    steps[at] = rival if rival_score > score else steps[at]
            sweeps = sweeps - 1 if has_changed else min(sweeps - 1, 0)
        steps = _merged(steps)
        while len(steps) > 1:
            scores = [self._score(steps[:at] + steps[at + 1 :]) for at in range(len(steps))]
            if self._score(steps) - max(scores) > 2 * self.edge_cost + _GATE_COST:
                break
            del steps[int(np.argmax(scores))]
        return steps

    def _score(self, steps: list[Step]) -> float:
        weights = self._passing(steps) * self.weights
        return (
            (1 + self.beta**2) * weights[: self.n_targets].sum() / (self.beta**2 * self.total + weights.sum())
        )

    def in_order(self, steps: list[Step]) -> list[Step]:
        """Put first, at each level, the gate that lets fewest cells through."""
        ordered: list[Step] = []
        while steps:
            totals = [self._passing([*ordered, step]) @ self.weights for step in steps]
            ordered.append(steps.pop(int(np.argmin(totals))))
        return ordered

    def _passing(self, steps: list[Step]) -> np.ndarray:
        """Give each cell's share in some blurred gates."""
        shares = np.ones(len(self.weights))
        for step in steps:
            x, y = (self.points[column] for column in step.columns)
            pass_through(x, y, step.angles, step.offsets, self.blur, shares)
        return shares

    def _best(self, shares: np.ndarray, beta: float) -> tuple[float, Step]:
        """Find the best further gate for cells that have these shares in the others."""
        rows, weights = np.flatnonzero(shares), shares * self.weights
        own = rows[rows < self.n_targets]
        own = own if len(own) else np.arange(self.n_targets)
        ordered = np.sort(self.points[:, own[:: len(own) // 512 + 1]], axis=1)
        cuts = ordered[:, (np.array([0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99]) * ordered.shape[1]).astype(int)]
        cuts += np.array([-1, 0, 0, 0, 0, 0, 1]) * self.blur / 2
        promise = np.empty(len(self.pairs))
        rate_pairs(self.points, rows, weights, self.n_targets, cuts, self.pairs, beta**2, self.total, promise)

        angles = np.arange(_EDGES) * 2 * np.pi / _EDGES
        directions = np.column_stack([np.cos(angles), np.sin(angles)])
        found = []
        for x, y in self.pairs[np.argsort(-promise, kind="stable")[:_SHORTLIST]].tolist():
            reaches = np.sort(directions @ self.points[[x, y]][:, own[:: len(own) // 512 + 1]], axis=1)
            start = Step((x, y), angles, reaches[:, int(0.98 * reaches.shape[1])] + self.blur / 2)
            found.append(self._polish(start, shares, beta))
        return max(found, key=lambda entry: entry[0])

    def _polish(self, step: Step, shares: np.ndarray, beta: float) -> tuple[float, Step]:
        """Move a gate's edges uphill, drop those that do not pay, and give the score less their cost."""
        rows = np.flatnonzero(shares)
        x, y = (self.points[column, rows] for column in step.columns)
        cells = x, y, self.weights[rows], shares[rows], int(np.searchsorted(rows, self.n_targets))
        angles, offsets = step.angles.copy(), step.offsets.copy()
        score, n_edges = climb(*cells, angles, offsets, self.blur, beta**2, self.total, self.edge_cost)
        return score - self.edge_cost * n_edges, replace(
            step, angles=angles[:n_edges], offsets=offsets[:n_edges]
        )


def _merged(steps: list[Step]) -> list[Step]:
    """Join gates on the same two markers, which leaves room for another."""
    merged: dict[tuple[int, int], Step] = {}
    for step in steps:
        if other := merged.get(step.columns):
            step = Step(step.columns, np.r_[other.angles, step.angles], np.r_[other.offsets, step.offsets])
        merged[step.columns] = step
    return list(merged.values())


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

"""Survival trees that split by the log-rank test, and how to read any tree that is held as arrays."""

from dataclasses import dataclass

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from cytokit._core.errors import require_count
from cytokit._core.parallel import map_chunks
from cytokit._core.storage import Storable
from cytokit.methods.blocks.jit import bare_kernel, frozen, inline
from cytokit.methods.outcome.survival import Outcome

#: As in randomForestSRC, more distinct event times than this are pooled.
_MAX_TIMES = 150
TREES_PER_TASK = 64


@dataclass
class TreeArrays(Storable):
    """Trees x nodes. Node 0 is the root; a value above the threshold goes to ``child + 1``; leaves have 0."""

    feature: np.ndarray
    child: np.ndarray
    threshold: np.ndarray
    value: np.ndarray

    def predict(self, values: np.ndarray) -> np.ndarray:
        """Average the trees' leaf values for each row."""
        totals = np.zeros(len(values))
        nodes = (
            frozen(self.feature, np.int32),
            frozen(self.child, np.int32),
            frozen(self.threshold, np.float64),
        )
        _add_leaves(frozen(values), *nodes, frozen(self.value, np.float64), totals)
        return totals / len(self.child)


def grow_forest(
    values: np.ndarray,
    outcome: Outcome,
    n_trees: int,
    rng: np.random.Generator,
    *,
    n_candidates: int | None = None,
    min_leaf: int = 3,
    bootstrap: bool = True,
) -> tuple[TreeArrays, np.ndarray]:
    """Grow trees whose leaves hold mortality, and give trees x subjects: how often each was drawn."""
    require_count("n_trees", n_trees, 100_000)
    require_count("min_leaf", min_leaf)
    n_subjects, n_features = values.shape
    times = np.unique(outcome.time[outcome.event])
    times = times[np.linspace(0, len(times) - 1, min(len(times), _MAX_TIMES)).astype(int)]
    slots = np.searchsorted(times, outcome.time, "right")
    columns = frozen(values.T)
    orders = frozen(np.argsort(columns, axis=1), np.uint32)
    ranks = np.empty(orders.shape, np.uint32)
    np.put_along_axis(ranks, orders, np.arange(n_subjects), axis=1)
    subjects = frozen([np.lexsort((~outcome.event, slots)), slots, outcome.event], np.uint32)
    draws = np.ones((n_trees, n_subjects))
    if bootstrap:
        picks = rng.integers(n_subjects, size=draws.shape) + n_subjects * np.arange(n_trees)[:, None]
        draws = np.bincount(picks.ravel(), minlength=draws.size).reshape(draws.shape).astype(float)
    shape = n_trees, 2 * max(1, n_subjects // min_leaf)
    trees = TreeArrays(*(np.zeros(shape, kind) for kind in (np.int32, np.int32, np.float32, np.float64)))
    seeds = rng.integers(2**31, size=n_trees)
    tried = min(n_features, n_candidates or int(np.ceil(np.sqrt(n_features))))

    def grow(part: slice) -> None:
        scratch = (
            np.arange(n_features),
            np.zeros((5, 2 * n_subjects + 2), np.uint32),
            np.zeros((4, len(times) + 16)),
            np.zeros(n_subjects // 64 + 1, np.uint64),
        )
        outputs = (array[part] for array in vars(trees).values())
        _grow(columns, orders, ranks, subjects, draws[part], seeds[part], tried, min_leaf, *scratch, *outputs)

    map_chunks(grow, n_trees, TREES_PER_TASK)
    n_nodes = trees.child.max() + 2
    return TreeArrays(*(array[:, :n_nodes].copy() for array in vars(trees).values())), draws


@bare_kernel
def _add_leaves(
    values: np.ndarray,
    feature: np.ndarray,
    child: np.ndarray,
    threshold: np.ndarray,
    value: np.ndarray,
    totals: np.ndarray,
) -> None:
    for tree in range(len(child)):
        for row in range(len(values)):
            node = 0
            while child[tree, node]:
                node = child[tree, node] + (values[row, feature[tree, node]] > threshold[tree, node])
            totals[row] += value[tree, node]


@inline
def next_state(state: int) -> int:
    """Step a congruential generator: ample for shuffling, and far quicker to compile than numpy's."""
    return (state * 48_271 + 1) % 2_147_483_647


@bare_kernel
def _grow(
    columns: np.ndarray,
    orders: np.ndarray,
    ranks: np.ndarray,
    subjects: np.ndarray,
    draws: np.ndarray,
    seeds: np.ndarray,
    n_candidates: int,
    min_leaf: int,
    deck: np.ndarray,
    numbers: np.ndarray,
    curves: np.ndarray,
    marks: np.ndarray,
    feature: np.ndarray,
    child: np.ndarray,
    threshold: np.ndarray,
    value: np.ndarray,
) -> None:
    """Split nodes in turn. A node's subjects are adjacent in ``members``, by time and events first."""
    by_time, slots, events = subjects[0], subjects[1], subjects[2]
    members, queue, reach, starts, stops = numbers[0], numbers[1], numbers[2], numbers[3], numbers[4]
    for tree in range(len(draws)):
        weights, state, stops[0] = draws[tree], seeds[tree], 0
        for row in by_time:
            members[stops[0]] = row
            stops[0] += weights[row] > 0
        node, n_nodes = 0, 1
        while node < n_nodes:
            rows = members[starts[node] : stops[node]]
            total, n_times, value[tree, node] = _describe(
                rows, slots, events, weights, reach, curves, slots[by_time[-1]]
            )
            best = 0.0
            for tried in range(n_candidates if n_times and total >= 2 * min_leaf else 0):
                state = next_state(state)
                pick = tried + (state * (len(deck) - tried) >> 31)
                column = deck[pick]
                deck[pick], deck[tried] = deck[tried], column
                _sort(rows, ranks[column], orders[column], marks, queue)
                statistic, cut = _best_cut(
                    queue[: len(rows)],
                    columns[column],
                    events,
                    weights,
                    reach,
                    curves,
                    n_times,
                    total,
                    min_leaf,
                )
                if statistic > best:
                    best, feature[tree, node], threshold[tree, node] = statistic, column, cut
            if best > 0:
                below = above = 0
                for row in rows:
                    rows[below] = queue[above] = row
                    is_above = columns[feature[tree, node], row] > threshold[tree, node]
                    below, above = below + 1 - is_above, above + is_above
                for at in range(above):
                    rows[below + at] = queue[at]
                starts[n_nodes], stops[n_nodes + 1] = starts[node], stops[node]
                stops[n_nodes] = starts[n_nodes + 1] = starts[node] + below
                child[tree, node] = n_nodes
                n_nodes += 2
            node += 1


@bare_kernel
def _describe(
    rows: np.ndarray,
    slots: np.ndarray,
    events: np.ndarray,
    weights: np.ndarray,
    reach: np.ndarray,
    curves: np.ndarray,
    n_slots: int,
) -> tuple[float, int, float]:
    """Give a node's size, number of event times and mortality.

    ``reach`` gets how many of those times each subject is at risk for. A time adds ``f L (Y - L)`` to the
    log-rank variance if ``L`` of its ``Y`` subjects go left; ``curves`` gets the running sums of the
    Nelson-Aalen hazard, of ``f`` and of ``f Y``.
    """
    hazard, factors, products = curves[0], curves[1], curves[2]
    total = mortality = deaths = size = 0.0
    for row in rows:
        total += weights[row]
    n_times, last, remaining = 0, -1, total
    for row in rows:
        if events[row]:
            if slots[row] != last:
                n_times, last, deaths, size = n_times + 1, slots[row], 0.0, remaining
            deaths += weights[row]
            hazard[n_times] = hazard[n_times - 1] + deaths / size
            factor = deaths * (size - deaths) / (size * size * (size - 1 + (size == 1)))
            factors[n_times] = factors[n_times - 1] + factor
            products[n_times] = products[n_times - 1] + factor * size
            mortality += weights[row] / size * (n_slots + 1 - last)
        reach[row] = n_times
        remaining -= weights[row]
    return total, n_times, mortality


@inline
def _sort(
    rows: np.ndarray, ranks: np.ndarray, order: np.ndarray, marks: np.ndarray, queue: np.ndarray
) -> None:
    """Sort some subjects by a feature, by marking their ranks as bits and reading those back."""
    for row in rows:
        marks[ranks[row] >> 6] |= np.uint64(1) << np.uint64(ranks[row] & 63)
    count = 0
    for word in range(len(marks)):
        while marks[word]:
            queue[count] = order[64 * word + np.int64(trailing_zeros(marks[word]))]
            marks[word] &= marks[word] - np.uint64(1)
            count += 1


@bare_kernel
def _best_cut(
    rows: np.ndarray,
    column: np.ndarray,
    events: np.ndarray,
    weights: np.ndarray,
    reach: np.ndarray,
    curves: np.ndarray,
    n_times: int,
    total: float,
    min_leaf: int,
) -> tuple[float, np.float32]:
    """Move sorted subjects to the left one by one, and give the largest log-rank statistic and its cut."""
    hazard, factors, products, overlap = curves[0], curves[1], curves[2], curves[3]  # overlap sums f L
    n_blocks = np.uintp(n_times // 8 + 1)  # whole vectors, so that no loop has a remainder
    for time in range(8 * (n_times // 8 + 1)):
        overlap[time] = 0
    best = passed = excess = variance = 0.0
    cut = previous = np.float32(0)
    for row in rows:
        here, weight = column[row], weights[row]
        if total - passed < min_leaf:
            break
        if passed >= min_leaf and here > previous and variance > 1e-9 and excess**2 > best * variance + 1e-9:
            middle = np.float32((previous + here) / 2)
            best, cut = excess**2 / variance, middle if middle < here else previous
        own = factors[reach[row]]
        variance += weight * (products[reach[row]] - 2 * overlap[reach[row]] - weight * own)
        for time in range(n_blocks * np.uintp(8)):
            overlap[time] += weight * (factors[time] if factors[time] < own else own)
        excess += weight * (events[row] - hazard[reach[row]])
        passed, previous = passed + weight, here
    return best, cut

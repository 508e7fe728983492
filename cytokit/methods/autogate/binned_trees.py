"""A random forest (Breiman 2001) on binned values, made to label millions of cells in a blink."""

import numpy as np

from cytokit._core.parallel import map_threads
from cytokit._core.storage import Storable
from cytokit.methods.blocks.jit import frozen, inline, kernel
from cytokit.methods.blocks.simd import LANES, load, store

_BINS = 256
_SMALLEST_LEAF = 3
_BLOCK = 256  # rows that descend a tree together, so that their memory reads overlap


class Forest(Storable):
    """Trees that split by entropy, each grown on its own draw of the rows and half of the markers a split.

    All nodes share flat arrays. An inner node's children are ``child`` and ``child + 1``;
    a leaf has ``~child`` as its row of ``shares``.
    """

    def __init__(
        self,
        values: np.ndarray,
        labels: np.ndarray,
        weights: np.ndarray,
        rng: np.random.Generator,
        *,
        n_classes: int,
        n_trees: int,
    ) -> None:
        self.n_classes = n_classes
        edges = _bin_edges(values)
        bins = np.array(
            map_threads(lambda at: edges[at].searchsorted(values[:, at]), range(len(edges))), np.uint8
        )

        def grow(rng: np.random.Generator) -> tuple[np.ndarray, ...]:
            repeats = rng.poisson(1, len(labels))
            repeats[np.unique(labels, return_index=True)[1]] += 1  # no tree goes without a class
            return _tree(bins, edges, labels, weights * repeats, n_classes, rng)

        marker, threshold, child, shares = zip(*map_threads(grow, rng.spawn(n_trees)), strict=True)
        self.roots = np.cumsum([0, *map(len, child)], dtype=np.int32)[:-1]
        first_leaves = np.cumsum([0, *map(len, shares)])[:-1]
        moved = zip(child, self.roots, first_leaves, strict=True)
        self.child = np.concatenate([np.where(c < 0, c - leaf, c + root) for c, root, leaf in moved])
        self.child = self.child.astype(np.int32)
        self.marker, self.threshold = np.concatenate(marker), np.concatenate(threshold)
        self.shares = np.pad(np.concatenate(shares) / n_trees, [(0, 0), (0, -self.n_classes % LANES)])

    def votes(self, values: np.ndarray, slope: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """Give each class's share of the votes on ``slope * values + offset``, as rows x classes."""
        threshold = ((self.threshold - offset[self.marker]) / slope[self.marker]).astype(np.float32)
        tally = np.zeros((len(values), self.shares.shape[1]), np.float32)
        _vote(frozen(values), self.roots, self.marker, threshold, self.child, self.shares, tally)
        return tally[:, : self.n_classes]


def _bin_edges(values: np.ndarray) -> np.ndarray:
    """Space half of each marker's edges by rank and half by value, so that tails are resolved too."""
    ordered = np.sort(values[:: -(-len(values) // 4096)], axis=0)
    by_rank = ordered[np.linspace(0, len(ordered) - 1, _BINS // 2 - 1).astype(int)]
    by_value = np.linspace(by_rank[1], ordered[-1], _BINS // 2, dtype=np.float32)
    return np.sort(np.concatenate([by_rank, by_value]).T)


def _tree(
    bins: np.ndarray,
    edges: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    n_classes: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, ...]:
    rows = np.flatnonzero(weights)
    n_markers = len(bins)
    offers = rng.permuted(np.tile(np.arange(n_markers), (127, 1)), axis=1)[:, : max(3, -(-n_markers // 2))]
    nodes = np.zeros((2 * len(rows), 6), np.int32)
    scratch = np.zeros((_BINS + 2, n_classes + 1))
    labels, weights = frozen(labels, np.int32), frozen(weights, np.float64)
    size = _grow(bins, labels, weights, rows, frozen(offers, np.int32), nodes, scratch)
    start, stop, child, marker, below, above = nodes[:size].T
    leaves = np.flatnonzero(child == 0)
    leaves = leaves[np.argsort(start[leaves])]
    child[leaves] = ~np.arange(len(leaves))
    shares = np.zeros((len(leaves), n_classes), np.float32)
    np.add.at(
        shares, (np.repeat(np.arange(len(leaves)), (stop - start)[leaves]), labels[rows]), weights[rows]
    )
    threshold = (edges[marker, below] + edges[marker, above - 1]) / 2  # the middle of any empty stretch
    return marker.astype(np.uint32), threshold, child, shares / shares.sum(axis=1, keepdims=True)


@inline
def _xlogx(value: float) -> float:
    return value * np.log(value) if value > 1e-9 else 0.0


@kernel
def _grow(
    bins: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    offers: np.ndarray,
    nodes: np.ndarray,
    histogram: np.ndarray,
) -> int:
    """Split nodes in turn, reordering ``rows`` so that each node's are adjacent, and count the nodes.

    A node is its rows' start and stop, its child, its marker, and the occupied bins beside its cut.
    """
    nodes[0, 1] = len(rows)
    node, size = 0, 1
    while node < size:
        start, stop = nodes[node, 0], nodes[node, 1]
        best, marker = 1e-6, -1
        for offer in offers[node % len(offers)]:
            gain, below, above = _best_cut(bins[offer], labels, weights, rows[start:stop], histogram)
            if gain < 0:
                break
            if gain > best:
                best, marker = gain, offer
                nodes[node, 3], nodes[node, 4], nodes[node, 5] = marker, below, above
        if marker >= 0:
            middle = start
            for at in range(start, stop):
                row = rows[at]
                rows[at], rows[middle] = rows[middle], row
                middle += bins[marker, row] <= nodes[node, 4]
            nodes[node, 2] = size
            nodes[size, 0], nodes[size, 1] = start, middle
            nodes[size + 1, 0], nodes[size + 1, 1] = middle, stop
            size += 2
        node += 1
    return size


@inline
def _best_cut(
    bins: np.ndarray, labels: np.ndarray, weights: np.ndarray, rows: np.ndarray, table: np.ndarray
) -> tuple[float, int, int]:
    """Give the largest fall in entropy (-1 for a pure node) and the bins beside that cut.

    ``table`` is zeroed scratch: bins x classes, then a column of row counts and a row for each side's totals.
    """
    count, left, right = table.shape[1] - 1, _BINS, _BINS + 1
    for row in rows:
        table[bins[row], labels[row]] += weights[row]
        table[bins[row], count] += 1
        table[right, labels[row]] += weights[row]
    total = 0.0
    for label in range(count):
        total += table[right, label]
    best, below, above, previous = -1.0, 0, 0, 0
    passed = passed_rows = change = 0.0
    for at in range(_BINS):
        if table[at, count] == 0:
            continue
        if _SMALLEST_LEAF <= passed_rows <= len(rows) - _SMALLEST_LEAF:
            gain = change + _xlogx(total) - _xlogx(passed) - _xlogx(total - passed)
            if gain > best:
                best, below, above = gain, previous, at
        for label in range(count):
            weight = table[at, label]
            if weight > 0:
                change -= _xlogx(table[left, label]) + _xlogx(table[right, label])
                table[left, label] += weight
                table[right, label] -= weight
                change += _xlogx(table[left, label]) + _xlogx(table[right, label])
                passed += weight
                table[at, label] = 0
        passed_rows += table[at, count]
        table[at, count], previous = 0, at
    pure = table[left, labels[rows[0]]] >= total * (1 - 1e-9)
    for label in range(count):
        table[left, label] = table[right, label] = 0
    return -1.0 if pure else max(best, 0.0), below, above


@kernel
def _vote(
    values: np.ndarray,
    roots: np.ndarray,
    marker: np.ndarray,
    threshold: np.ndarray,
    child: np.ndarray,
    shares: np.ndarray,
    tally: np.ndarray,
) -> None:
    width = shares.shape[1]
    active, at = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.uint32)
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK]
        for root in roots:
            for row in range(len(block)):
                active[row], at[row] = row, root
            n_active = len(block) if child[root] >= 0 else 0
            while n_active:
                kept = 0
                for position in range(n_active):
                    cell = active[position]
                    node = at[cell]
                    node = np.uint32(child[node] + (block[cell, marker[node]] > threshold[node]))
                    at[cell], active[np.uintp(kept)] = node, cell
                    kept += child[node] >= 0
                n_active = kept
            for row in range(len(block)):
                for lane in range(0, width, LANES):
                    here = (start + row) * width + lane
                    store(tally, here, load(tally, here) + load(shares, ~child[at[row]] * width + lane))

"""Our default: Ward's tree, built in blocks and in rounds so that its time grows in step with the cells."""

from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from cytokit._core.errors import InputError
from cytokit._core.method import Method
from cytokit._core.parallel import map_threads
from cytokit.methods.blocks.groups import group_means, group_sizes
from cytokit.methods.blocks.jit import frozen
from cytokit.methods.supercells.partition import partition
from cytokit.methods.supercells.tree import LAST, follow, highest
from cytokit.methods.supercells.ward import ward_blocks

_SHRINK = 3
#: So many clusters lie so close that half-sized blocks do as well, and so many single cells can shrink more.
_CROWD, _FIRST_SHRINK = 100_000, 5
_PART_ROWS = 16_384
_LARGEST = 1e12  # beyond it, squared distances would overflow float32


@dataclass(kw_only=True)
class BlockWard(Method):
    """Ward's tree on all markers, built in blocks: linear time, and rare populations stay apart.

    Each round splits the clusters so far into compact blocks, builds the exact Ward tree of each,
    and accepts only the cheapest two thirds of all those merges. The next round draws other blocks,
    so a cell that a border cut off from its kind waits for them instead of joining strangers.
    The clusters that a round leaves alone also get blocks of their own, where rare cells can meet.
    Rounds of over 100,000 clusters use blocks of half the size, and a first round that large accepts four
    fifths of its merges.

    Parameters
    ----------
    block_size
        The most clusters in a block. Larger blocks come closer to exact Ward, and take longer.
    """

    name = "blockward"

    block_size: int = 256
    random_state: int | None = None

    def fit(self, values: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        """Build ``tree_``."""
        if self.block_size < 16:
            raise InputError(f"block_size must be at least 16, not {self.block_size}.")
        rng = np.random.default_rng(self.random_state)
        if (largest := max(-values.min(), values.max())) > _LARGEST:
            values = values / largest
        weights = np.ones(len(values)) if sample_weight is None else sample_weight
        leaders, floor = np.arange(len(values), dtype=np.int32), np.float32(0)
        self.tree_ = np.empty((len(values), 2), np.int32)
        while len(leaders) > 1:
            joins, costs, stays = self._round(frozen(values), frozen(weights, np.float64), rng)
            # Later rounds rank above earlier ones. The bits of positive floats sort as the floats do.
            costs += floor
            self.tree_[leaders, 0], self.tree_[leaders, 1] = leaders[joins], costs.view(np.int32)
            floor = costs.max(where=~stays, initial=floor)
            leaders, groups = leaders[stays], follow(joins, stays)
            values = group_means(values, groups, len(leaders), weights, np.float32)
            weights = group_sizes(groups, len(leaders), weights)
        self.tree_[leaders[0]] = leaders[0], LAST
        return self

    def _round(
        self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give whom each cluster would join, at what cost, and whether it stays apart for now."""
        joins, costs = np.empty(len(values), np.int32), np.empty(len(values), np.float32)
        seed, part_size = int(rng.integers(2**31)), max(_PART_ROWS, self.block_size)
        is_crowded = len(values) > _CROWD
        block_size = self.block_size // 2 if is_crowded else self.block_size
        shrink = _FIRST_SHRINK if is_crowded and len(values) == len(self.tree_) else _SHRINK

        def split(rows: np.ndarray, limit: int) -> list[np.ndarray]:
            return np.split(rows, partition(values, rows, max(limit, part_size), seed)[1:-1])

        def merge_part(rows: np.ndarray) -> None:
            ward_blocks(values, weights, rows, partition(values, rows, block_size, seed), joins, costs)

        def merge(rows: np.ndarray) -> None:
            # Only the first split has to wait for one thread; the parts that follow fit the cache.
            parts = chain(*map_threads(lambda large: split(large, 0), split(rows, len(rows) // 4)))
            map_threads(merge_part, sorted(parts, key=len, reverse=True))

        merge(np.arange(len(values), dtype=np.int32))
        n_blocks = int(np.count_nonzero(costs == np.inf))
        stays = highest(costs, 1 if n_blocks == 1 else max(n_blocks, len(costs) // shrink))
        if n_blocks > 1:
            # A rare population is scattered over the blocks. Among the strays alone, its cells can meet.
            dearest, strays = costs.max(where=~stays, initial=0), stays.copy()
            strays[joins[~stays]] = False
            rows = np.flatnonzero(strays).astype(np.int32)
            if len(rows) > 1:
                merge(rows)
                stays[rows] = costs[rows] > dearest
        return joins, costs, stays

"""Exact weighted Ward trees of small blocks, by the nearest-neighbour chain (Murtagh 1983).

Clusters wait in a pool that is laid out for vector searches. The chain takes them out of it, each
the nearest to the one before, until the last two are each other's nearest; they merge and go back.
"""

import numpy as np

from cytokit.methods.blocks.jit import bare_kernel, inline
from cytokit.methods.blocks.nearest import first_lowest, panel_distances, to_panels
from cytokit.methods.blocks.simd import LANES, lane_numbers, load, prefetch, splat, where_less


def ward_blocks(
    values: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    edges: np.ndarray,
    joins: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Write whom each of ``rows`` joins in its block, and at what cost: infinite for the block's last."""
    room = np.diff(edges).max() + LANES
    chain = np.full((room, values.shape[1]), np.inf, np.float32)
    numbers, leaders = np.ones((3, room), np.float32), np.empty((2, room), np.int32)
    _run_chains(values, weights, rows, edges, joins, costs, to_panels(chain), chain, numbers, leaders)


@bare_kernel
def _run_chains(
    values: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    edges: np.ndarray,
    joins: np.ndarray,
    costs: np.ndarray,
    pool: np.ndarray,
    chain: np.ndarray,
    numbers: np.ndarray,
    leaders: np.ndarray,
) -> None:
    # Lightness is 1 / weight; a link is the cost of merging with the cluster before in the chain.
    pool_lightness, lightness, link = numbers[0], numbers[1], numbers[2]
    pool_leader, leader = leaders[0], leaders[1]
    for block in range(len(edges) - 1):
        waiting, top = edges[block + 1] - edges[block], -1
        for slot in range(waiting):
            row, ahead = rows[edges[block] + slot], rows[min(edges[block] + slot + 12, len(rows) - 1)]
            prefetch(values, ahead), prefetch(weights, ahead), prefetch(joins, row), prefetch(costs, row)
            _put(pool, slot, values, row)
            pool_lightness[slot], pool_leader[slot] = 1 / weights[row], row
        while waiting or top > 0:
            slot, cost = waiting - 1, np.inf
            if top >= 0:
                slot, cost = cheapest(pool, pool_lightness, waiting, chain, top, lightness[top])
            if top <= 0 or cost < link[top]:
                top, waiting = top + 1, waiting - 1
                lightness[top], leader[top], link[top] = pool_lightness[slot], pool_leader[slot], cost
                pool_lightness[slot], pool_leader[slot] = pool_lightness[waiting], pool_leader[waiting]
                _take(pool, slot, waiting, chain, top)
                continue
            heavy, light = (top, top - 1) if lightness[top] < lightness[top - 1] else (top - 1, top)
            joins[leader[light]], costs[leader[light]] = leader[heavy], link[top]
            share = lightness[heavy] / (lightness[heavy] + lightness[light])
            for marker in range(values.shape[1]):
                chain[heavy, marker] += share * (chain[light, marker] - chain[heavy, marker])
            _put(pool, waiting, chain, heavy)
            pool_lightness[waiting], pool_leader[waiting] = share * lightness[light], leader[heavy]
            top, waiting = top - 2, waiting + 1
        joins[leader[0]], costs[leader[0]] = leader[0], np.inf


@inline
def cheapest(
    pool: np.ndarray, pool_lightness: np.ndarray, waiting: int, values: np.ndarray, row: int, lightness: float
) -> tuple[int, float]:
    """Find the waiting cluster whose merge with a row adds least to the sum of squares."""
    best, best_at, at = splat(np.inf), splat(0), lane_numbers()
    for panel in range((waiting + LANES - 1) // LANES):
        spread = load(pool_lightness, panel * LANES) + splat(lightness)
        cost = panel_distances(pool, panel, values, row) / spread
        best_at = where_less(cost, best, at, best_at)
        best = where_less(cost, best, cost, best)
        at = at + splat(LANES)
    return first_lowest(best, best_at)


@inline
def _put(pool: np.ndarray, slot: int, source: np.ndarray, row: int) -> None:
    panel, lane = np.uintp(slot // LANES), np.uintp(slot % LANES)
    for marker in range(pool.shape[1]):
        pool[panel, marker, lane] = source[np.uintp(row), marker]


@inline
def _take(pool: np.ndarray, slot: int, last: int, chain: np.ndarray, top: int) -> None:
    """Move a cluster from the pool to the chain, and the pool's last cluster into the gap."""
    panel, lane = np.uintp(slot // LANES), np.uintp(slot % LANES)
    last_panel, last_lane = np.uintp(last // LANES), np.uintp(last % LANES)
    for marker in range(pool.shape[1]):
        chain[np.uintp(top), marker] = pool[panel, marker, lane]
        pool[panel, marker, lane] = pool[last_panel, marker, last_lane]
    pool[last_panel, 0, last_lane] = np.inf

"""Nearest neighbours by Euclidean distance, exact or approximate.

The reference is split into *buckets* around k-means centres. A query reads the buckets with the nearest
centres first, and skips each one that geometry shows to hold nothing nearer than what it has found.
The approximate search stops after a fixed number of cells.
"""

from functools import cached_property

import numpy as np

from cytokit._core.log import progress
from cytokit._core.parallel import map_threads
from cytokit.methods.blocks.groups import group_majority
from cytokit.methods.blocks.jit import frozen, kernel
from cytokit.methods.blocks.kmeans import lloyd
from cytokit.methods.blocks.nearest import first_lowest, nearest_centre, panel_distances, to_panels
from cytokit.methods.blocks.simd import LANES, lane_numbers, load, lowest, splat, store, where_less

#: Up to this many reference cells, the search is exact unless the caller says otherwise.
EXACT_UP_TO = 30_000
#: So many queries at a time share the cache well, and take little memory.
BLOCK = 131_072


def nearest_neighbours(
    reference: np.ndarray,
    k: int,
    queries: np.ndarray | None = None,
    *,
    exact: bool | None = None,
    effort: int = 4096,
) -> tuple[np.ndarray, np.ndarray]:
    """Find each query's ``k`` nearest reference rows and their distances (not squared), nearest first.

    Without ``queries``, find each reference row's neighbours other than itself. ``k`` is cut to the number
    of rows there are. An approximate search reads about ``effort`` cells for each query.
    """
    return Neighbourhoods(reference).find(k, queries, exact=exact, effort=effort)


class Neighbourhoods:
    """A reference that is laid out once, for queries that come in blocks."""

    def __init__(self, reference: np.ndarray) -> None:
        self.reference = frozen(reference)

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray, tuple[np.ndarray, ...]]:
        centres, bucket = _buckets(self.reference)
        return centres, bucket, _lay_out(self.reference, centres, bucket)

    def find(
        self, k: int, queries: np.ndarray | None, *, exact: bool | None, effort: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Do as `nearest_neighbours`."""
        own = queries is None
        queries = self.reference if queries is None else frozen(queries)
        k = min(k, len(self.reference) - own)
        indices = np.zeros((len(queries), k), np.int32)
        distances = np.full((len(queries), k), np.inf, np.float32)
        if k == 0:
            return indices, distances
        exact = len(self.reference) <= EXACT_UP_TO if exact is None else exact
        centres, bucket, layout = self._index
        # Queries from one bucket read the same cells, which then stay in the cache.
        order = np.argsort(bucket if own else nearest_centre(queries, centres)[0], kind="stable")
        budget = max(8 * k, 512 if exact else effort)

        def search(rows: np.ndarray) -> None:
            _search(queries, rows, own, exact, budget, indices, distances, *layout)

        for start in progress(range(0, len(order), BLOCK), "Finding neighbours"):
            block = order[start : start + BLOCK]
            map_threads(search, np.array_split(block, len(block) // 2048 + 1))
        return indices, np.sqrt(distances, out=distances)


def neighbour_vote(reference: np.ndarray, labels: np.ndarray, queries: np.ndarray, k: int = 5) -> np.ndarray:
    """Give each query the commonest label of its nearest reference rows, which may be -1 for noise.

    Nearer neighbours settle a tie, and a query that is in the reference keeps its label.
    """
    search, winners = Neighbourhoods(reference), np.empty(len(queries), np.intp)
    for start in progress(range(0, len(queries), BLOCK), "Labelling cells"):
        indices, distances = search.find(k, queries[start : start + BLOCK], exact=False, effort=1024)
        votes = np.where(distances == 0, 2 * k, 1) + 0.5 ** np.arange(1, indices.shape[1] + 1)
        voter = np.repeat(np.arange(len(indices)), indices.shape[1])
        found = group_majority(labels[indices].ravel() + 1, voter, len(indices), votes.ravel())[0]
        winners[start : start + BLOCK] = found - 1
    return winners


def _buckets(reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    n_buckets = min(int(len(reference) ** 0.5 * 1.5), len(reference) // 64 + 1, 2048)
    rows = np.random.default_rng(0).permutation(len(reference))[: 48 * n_buckets]
    centres, _ = lloyd(reference[rows], reference[rows[:n_buckets]], max_iter=4)
    used, bucket = np.unique(nearest_centre(reference, centres)[0], return_inverse=True)
    return centres[used], bucket


def _lay_out(reference: np.ndarray, centres: np.ndarray, bucket: np.ndarray) -> tuple[np.ndarray, ...]:
    """Put each bucket's cells in panels of its own, with what `_search` needs to skip it."""
    from scipy.spatial.distance import cdist

    sizes = np.bincount(bucket)
    edges = np.r_[0, np.cumsum(-(-sizes // LANES))]
    order = np.argsort(bucket, kind="stable")
    slots = np.arange(len(order)) + np.repeat(edges[:-1] * LANES - (sizes.cumsum() - sizes), sizes)
    members = np.full(edges[-1] * LANES, -1, np.int32)
    members[slots] = order
    panels = np.full((edges[-1], reference.shape[1], LANES), np.inf, np.float32)
    panels[slots // LANES, :, slots % LANES] = reference[order]
    return to_panels(centres), frozen(cdist(centres, centres)), panels, edges, members


@kernel
def _search(
    queries: np.ndarray,
    rows: np.ndarray,
    own: bool,
    exact: bool,
    budget: int,
    indices: np.ndarray,
    distances: np.ndarray,
    centres: np.ndarray,
    between: np.ndarray,
    panels: np.ndarray,
    edges: np.ndarray,
    members: np.ndarray,
) -> None:
    last = indices.shape[1] - 1
    unread, lanes = np.empty(len(centres) * LANES, np.float32), np.empty(LANES, np.float32)
    for row in rows:
        for panel in range(len(centres)):
            store(unread, panel * LANES, panel_distances(centres, panel, queries, row))
        home, to_home, read, swept, worst = -1, 0.0, 0, 0, np.float32(np.inf)
        for _ in range(len(between)):
            if read < budget or worst == np.inf:
                best, best_at, at = splat(np.inf), splat(0), lane_numbers()
                for panel in range(len(centres)):
                    these = load(unread, panel * LANES)
                    best_at = where_less(these, best, at, best_at)
                    best = where_less(these, best, these, best)
                    at = at + splat(LANES)
                bucket = first_lowest(best, best_at)[0]
            elif exact:  # the order no longer pays for itself
                while swept < len(between) - 1 and unread[swept] == np.inf:
                    swept += 1
                bucket = swept
            else:
                break
            to_centre, unread[bucket] = unread[bucket], np.inf
            if home < 0:
                home, to_home = bucket, to_centre
            read += (edges[bucket + 1] - edges[bucket]) * LANES
            # A bucket lies beyond the plane half-way between its centre and the query's own.
            lead = 0.9999 * to_centre - to_home
            if worst == 0 or (lead > 0 and lead * lead > 4 * between[home, bucket] ** 2 * worst):
                continue
            for panel in range(edges[bucket], edges[bucket + 1]):
                found = panel_distances(panels, panel, queries, row)
                if lowest(found) >= worst:
                    continue
                store(lanes, 0, found)
                for lane in range(LANES):
                    distance, member = lanes[lane], members[panel * LANES + lane]
                    if distance < worst and not (own and member == row):
                        to = last
                        while to > 0 and distances[row, to - 1] > distance:
                            distances[row, to] = distances[row, to - 1]
                            indices[row, to] = indices[row, to - 1]
                            to -= 1
                        distances[row, to], indices[row, to] = distance, member
                        worst = distances[row, last]

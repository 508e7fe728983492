"""Weighted graphs of neighbours, and their communities."""

from typing import Any

import numpy as np

from cytokit._core.parallel import map_chunks, map_threads
from cytokit.methods.blocks.jit import frozen, inline, kernel
from cytokit.methods.blocks.simd import prefetch


def neighbour_graph(neighbours: np.ndarray, strengths: np.ndarray) -> Any:
    """Make the sparse matrix that links each row to its neighbours. Links of no strength are left out."""
    from scipy.sparse import csr_array

    n_rows, k = neighbours.shape
    # SciPy would widen every index to the type of these.
    starts = np.arange(n_rows + 1, dtype=np.int32 if neighbours.size < 2**31 else np.int64) * k
    graph = csr_array((strengths.ravel(), neighbours.ravel(), starts), (n_rows, n_rows), copy=True)
    graph.eliminate_zeros()
    return graph


def components(first: np.ndarray, second: np.ndarray, n_nodes: int) -> np.ndarray:
    """Label the connected parts of a graph, given the two ends of each link."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(first)), (first, second)), (n_nodes, n_nodes))
    return connected_components(graph, directed=False)[1]


def jaccard(neighbours: np.ndarray) -> np.ndarray:
    """Score each link by the Jaccard index of its two ends' sets of neighbours."""
    neighbours, shared = frozen(neighbours, np.int32), np.zeros(neighbours.shape, np.float32)
    map_chunks(lambda rows: _count_shared(neighbours, rows.start, rows.stop, shared), len(neighbours), 8192)
    return shared / (2 * neighbours.shape[1] - shared)


def memberships(distances: np.ndarray) -> np.ndarray:
    """Give UMAP's strength of each link: 1 for the nearest, then falling so that they sum to log2(k + 1)."""
    nearest = np.where(distances > 0, distances, np.inf).min(axis=1, keepdims=True, initial=np.inf)
    beyond = np.maximum(distances - nearest, 0)
    beyond /= np.maximum(beyond[:, -1:], 1e-30)
    log_rate = np.zeros((len(distances), 1), np.float32)
    for step in 4 * 0.5 ** np.arange(12, dtype=np.float32):  # bisection
        total = np.exp(-beyond * np.exp(log_rate)).sum(axis=1, keepdims=True)
        log_rate += np.where(total > np.log2(distances.shape[1] + 1), step, -step)
    return np.exp(-beyond * np.exp(log_rate))


def fuzzy_graph(neighbours: np.ndarray, distances: np.ndarray) -> Any:
    """Make UMAP's symmetric graph, which is also scanpy's (McInnes, Healy & Melville 2018)."""
    graph = neighbour_graph(neighbours, memberships(distances))
    mirrored = graph.T.tocsr()
    return graph + mirrored - graph * mirrored


def weigh_nodes(graph: Any, weights: np.ndarray) -> Any:
    """Make a graph symmetric, with each node's links counted once for every cell that it stands for."""
    scaled = graph * (weights / weights.mean())[:, None]
    return ((scaled + scaled.T) / 2).tocsr()


def cluster_links(graph: Any, labels: np.ndarray) -> np.ndarray:
    """Total a symmetric graph's links within and between clusters, as rows of first, second and strength."""
    from scipy.sparse import coo_array, triu

    links = graph.tocoo()
    first, second = labels[links.row], labels[links.col]
    kept = (first >= 0) & (second >= 0)
    totals = triu(coo_array((links.data[kept], (first[kept], second[kept])), (labels.max() + 1,) * 2).tocsr())
    return np.column_stack([totals.row, totals.col, totals.data])


def louvain(graph: Any, rng: np.random.Generator, *, resolution: float = 1, n_starts: int = 1) -> np.ndarray:
    """Find the communities of a symmetric graph: the most modular of several runs (Blondel et al. 2008)."""
    runs = map_threads(lambda rng: _louvain_once(graph, resolution, rng), rng.spawn(n_starts))
    return max(runs, key=lambda run: run[0])[1]


def links_of(graph: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give a sparse graph as kernels take it: where each node's links start, their targets and strengths."""
    return frozen(graph.indptr, np.uint32), frozen(graph.indices, np.uint32), frozen(graph.data)


def merge_nodes(graph: Any, groups: np.ndarray) -> Any:
    """Make each group of nodes one node. The links within it become a loop."""
    from scipy.sparse import csr_array

    n_groups, members = groups.max() + 1, np.argsort(groups, kind="stable")
    starts = np.zeros(n_groups + 1, np.int32)
    targets, strengths = np.empty(graph.nnz, np.int32), np.empty(graph.nnz, np.float32)
    _merge_links(links_of(graph), groups.astype(np.uint32), members, starts, targets, strengths)
    return csr_array((strengths[: starts[-1]], targets[: starts[-1]], starts), (n_groups, n_groups))


@inline
def tally(
    links: tuple, node: int, skip: int, group: np.ndarray, pull: np.ndarray, touched: np.ndarray, count: int
) -> int:
    """Add a node's links, but that to ``skip``, to the pull of each group. List and count the new groups."""
    starts, targets, strengths = links
    for link in range(starts[node], starts[node + 1]):
        if targets[link] != skip and strengths[link] > 0:
            other = group[targets[link]]
            touched[np.uintp(count)] = other
            count += pull[other] == 0
            pull[other] += strengths[link]
    return count


@inline
def prefetch_links(links: tuple, node: int) -> None:
    """Start fetching a node's links, for nodes in random order would each wait for memory."""
    for link in range(links[0][node], links[0][node + 1], 16):
        prefetch(links[1], link)
        prefetch(links[2], link)


def _louvain_once(graph: Any, resolution: float, rng: np.random.Generator) -> tuple[float, np.ndarray]:
    labels = np.arange(graph.shape[0])
    while graph.nnz:
        n_nodes, degrees = graph.shape[0], frozen(graph.sum(axis=1), np.float64)
        community = np.arange(n_nodes, dtype=np.uint32)
        _move_nodes(links_of(graph), degrees, resolution / degrees.sum(), rng.permutation(n_nodes), community)
        used, community = np.unique(community, return_inverse=True)
        if len(used) == n_nodes:
            shares = degrees / degrees.sum()
            return graph.trace() / degrees.sum() - resolution * shares @ shares, labels
        labels, graph = community[labels], merge_nodes(graph, community)
    return 0, labels


@kernel
def _count_shared(neighbours: np.ndarray, start: int, stop: int, shared: np.ndarray) -> None:
    marked_by = np.zeros(len(neighbours), np.int32)
    for row in range(start, stop):
        for at in range(neighbours.shape[1]):
            marked_by[neighbours[row, at]] = row + 1
        for at in range(neighbours.shape[1]):
            other, count = neighbours[row, at], 0
            for theirs in range(neighbours.shape[1]):
                count += marked_by[np.uint32(neighbours[other, theirs])] == row + 1
            shared[row, at] = count


@kernel
def _merge_links(
    links: tuple,
    groups: np.ndarray,
    members: np.ndarray,
    starts: np.ndarray,
    targets: np.ndarray,
    strengths: np.ndarray,
) -> None:
    pull, touched, n_touched = np.zeros(len(starts)), np.zeros(len(starts), np.uint32), 0
    for place, node in enumerate(members):
        prefetch_links(links, members[min(place + 4, len(members) - 1)])
        n_touched, group = tally(links, node, -1, groups, pull, touched, n_touched), groups[node]
        if place + 1 == len(members) or groups[members[place + 1]] != group:
            for at in range(n_touched):
                other, link = touched[at], starts[group] + at
                targets[link], strengths[link], pull[other] = other, pull[other], 0
            starts[group + 1], n_touched = starts[group] + n_touched, 0


@kernel
def _move_nodes(
    links: tuple, degrees: np.ndarray, penalty: float, order: np.ndarray, community: np.ndarray
) -> None:
    """Move each node to the neighbouring community that gains most, until a sweep gains next to nothing."""
    totals, pull, touched = np.zeros(len(order)), np.zeros(len(order)), np.zeros(len(order) + 1, np.uint32)
    for node in range(len(order)):
        totals[node] = degrees[node]
    gained = np.inf
    while gained * penalty > 1e-4:
        gained = 0.0
        for node in order:
            n_touched, home = tally(links, node, node, community, pull, touched, 0), community[node]
            totals[home] -= degrees[node]
            staying = pull[home] - penalty * degrees[node] * totals[home]
            best, most = home, staying
            for at in range(n_touched):
                other = touched[at]
                gain = pull[other] - penalty * degrees[node] * totals[other]
                if gain > most:
                    best, most = other, gain
                pull[other] = 0
            totals[best] += degrees[node]
            community[node] = best
            gained += most - staying

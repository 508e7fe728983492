"""Weighted graphs of neighbours, and their communities."""

import random
from threading import Lock
from typing import Any

import numpy as np

from cytokit._core.parallel import map_chunks, map_threads
from cytokit.methods.blocks.jit import frozen, kernel

#: igraph has one random generator for the whole process.
_IGRAPH = Lock()


def neighbour_graph(neighbours: np.ndarray, strengths: np.ndarray) -> Any:
    """Make the sparse matrix that links each row to its neighbours. Links of no strength are left out."""
    from scipy.sparse import csr_array

    n_rows, k = neighbours.shape
    parts = strengths.ravel(), neighbours.ravel(), np.arange(n_rows + 1) * k
    graph = csr_array(parts, (n_rows, n_rows), copy=True)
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
    return (graph + graph.T - graph * graph.T).tocsr()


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


def leiden(
    graph: Any, rng: np.random.Generator, *, resolution: float = 1, n_iterations: int = 2
) -> np.ndarray:
    """Find the communities of a symmetric graph with igraph's Leiden algorithm (Traag et al. 2019)."""
    import igraph
    from scipy.sparse import triu

    edges = triu(graph, 1).tocoo()
    network = igraph.Graph(graph.shape[0], list(zip(edges.row.tolist(), edges.col.tolist(), strict=True)))
    with _IGRAPH:
        igraph.set_random_number_generator(random.Random(int(rng.integers(2**31))))
        try:
            found = network.community_leiden(
                "modularity", edges.data.tolist(), resolution=resolution, n_iterations=n_iterations
            )
        finally:
            igraph.set_random_number_generator(random)
    return np.array(found.membership)


def _louvain_once(graph: Any, resolution: float, rng: np.random.Generator) -> tuple[float, np.ndarray]:
    labels = np.arange(graph.shape[0])
    while graph.nnz:
        n_nodes, degrees = graph.shape[0], frozen(graph.sum(axis=1), np.float64)
        links = frozen(graph.indptr, np.int64), frozen(graph.indices, np.int32), frozen(graph.data)
        community = np.arange(n_nodes)
        _move_nodes(*links, degrees, resolution / degrees.sum(), rng.permutation(n_nodes), community)
        used, community = np.unique(community, return_inverse=True)
        if len(used) == n_nodes:
            shares = degrees / degrees.sum()
            return graph.trace() / degrees.sum() - resolution * shares @ shares, labels
        member = neighbour_graph(community[:, None], np.ones(n_nodes))[:, : len(used)]
        labels, graph = community[labels], (member.T.tocsr() @ (graph @ member)).tocsr()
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
def _move_nodes(
    starts: np.ndarray,
    targets: np.ndarray,
    strengths: np.ndarray,
    degrees: np.ndarray,
    penalty: float,
    order: np.ndarray,
    community: np.ndarray,
) -> None:
    """Move each node to the neighbouring community that gains most, until a sweep gains next to nothing."""
    totals, pull, touched = np.zeros(len(order)), np.zeros(len(order)), np.zeros(len(order) + 1, np.int32)
    for node in range(len(order)):
        totals[node] = degrees[node]
    gained = np.inf
    while gained * penalty > 1e-4:
        gained = 0.0
        for node in order:
            n_touched, home = 0, community[node]
            for link in range(starts[node], starts[node + 1]):
                if targets[link] != node and strengths[link] > 0:
                    other = community[np.uint32(targets[link])]
                    touched[n_touched] = other
                    n_touched += pull[other] == 0
                    pull[other] += strengths[link]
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

"""The Leiden algorithm for modularity (Traag, Waltman & van Eck 2019).

Nodes move between communities, each community is split into well-connected parts, and the parts become the
nodes of the next level. As in igraph, a level whose parts are all single nodes merges whole communities.
"""

from typing import Any

import numpy as np

from cytokit.methods.blocks.graphs import links_of, merge_nodes, prefetch_links, tally
from cytokit.methods.blocks.jit import frozen, kernel

#: How far a node may stray from its best part, in units of link strength: the paper's theta.
_RANDOMNESS = 0.01


def leiden(
    graph: Any, rng: np.random.Generator, *, resolution: float = 1, n_iterations: int = 2
) -> np.ndarray:
    """Find the communities of a symmetric sparse graph. Each iteration starts from the one before."""
    labels = np.arange(graph.shape[0])
    for _ in range(n_iterations if graph.sum() > 0 else 0):
        labels = _iterate(graph, labels, resolution / float(graph.sum()), rng)
    return labels


def _iterate(graph: Any, community: np.ndarray, penalty: float, rng: np.random.Generator) -> np.ndarray:
    node_of_row = np.arange(graph.shape[0])
    while True:
        n_nodes, degrees = graph.shape[0], frozen(graph.sum(axis=1), np.float64)
        links, community = links_of(graph), community.astype(np.uint32)
        _move(links, degrees, penalty, rng.permutation(n_nodes), community)
        community = np.unique(community, return_inverse=True)[1]
        if community.max() + 1 == n_nodes:
            return community[node_of_row]
        part = np.arange(n_nodes, dtype=np.uint32)
        _refine(links, degrees, penalty, rng.permutation(n_nodes), rng.random(n_nodes), community, part)
        if (part == np.arange(n_nodes)).all():
            part = community
        _, first, part = np.unique(part, return_index=True, return_inverse=True)
        graph, community, node_of_row = merge_nodes(graph, part), community[first], part[node_of_row]


@kernel
def _move(
    links: tuple, degrees: np.ndarray, penalty: float, queue: np.ndarray, community: np.ndarray
) -> None:
    """Give each queued node its best community, or an empty one. A move queues the neighbours left behind."""
    starts, targets, _ = links
    n_nodes = len(queue)
    totals, pull, sizes = np.zeros(n_nodes), np.zeros(n_nodes), np.zeros(n_nodes, np.int32)
    touched, empty = np.zeros(n_nodes + 1, np.uint32), np.zeros(n_nodes, np.uint32)
    for node in range(n_nodes):
        totals[community[node]] += degrees[node]
        sizes[community[node]] += 1
    n_empty = 0
    for other in range(n_nodes):
        empty[n_empty] = other
        n_empty += sizes[other] == 0
    settled, head, tail = np.zeros(n_nodes, np.bool_), 0, n_nodes
    while head < tail:
        node, head = queue[head % n_nodes], head + 1
        home, cost, settled[node] = community[node], penalty * degrees[node], True
        prefetch_links(links, queue[(head + 4) % n_nodes])
        n_touched = tally(links, node, node, community, pull, touched, 0)
        totals[home] -= degrees[node]
        sizes[home] -= 1
        # The margin keeps rounding from passing a node to and fro for ever.
        best, most = home, pull[home] - cost * totals[home] + 1e-9 * degrees[node]
        for at in range(n_touched):
            other = touched[at]
            gain, pull[other] = pull[other] - cost * totals[other], 0
            if gain > most:
                best, most = other, gain
        if most < 0 and sizes[home]:
            n_empty -= 1
            best = empty[n_empty]
        totals[best] += degrees[node]
        sizes[best] += 1
        if best == home:
            continue
        community[node] = best
        if sizes[home] == 0:
            empty[n_empty], n_empty = home, n_empty + 1
        for link in range(starts[node], starts[node + 1]):
            other = targets[link]
            if settled[other] and community[other] != best:
                queue[tail % n_nodes], tail, settled[other] = other, tail + 1, False


@kernel
def _refine(
    links: tuple,
    degrees: np.ndarray,
    penalty: float,
    order: np.ndarray,
    draws: np.ndarray,
    community: np.ndarray,
    part: np.ndarray,
) -> None:
    """Let each node that is still alone join a part of its community, if both are well connected to that."""
    starts, targets, strengths = links
    n_nodes = len(order)
    wholes, totals, outward = np.zeros(n_nodes), np.zeros(n_nodes), np.zeros(n_nodes)
    for node in range(n_nodes):
        wholes[community[node]] += degrees[node]
        totals[node] = degrees[node]
        for link in range(starts[node], starts[node + 1]):
            other = targets[link]
            outward[node] += strengths[link] * ((other != node) & (community[other] == community[node]))
    pull, gains, touched = np.zeros(n_nodes), np.zeros(n_nodes), np.zeros(n_nodes + 1, np.uint32)
    joined = np.zeros(n_nodes, np.bool_)
    for place, node in enumerate(order):
        prefetch_links(links, order[min(place + 4, n_nodes - 1)])
        whole, cost = wholes[community[node]], penalty * degrees[node]
        if joined[node] or outward[node] < cost * (whole - degrees[node]):
            continue
        n_touched, most = tally(links, node, node, part, pull, touched, 0), 0.0
        for at in range(n_touched):
            other = touched[at]  # a part has the number of its first node
            fits = community[other] == community[node]
            fits &= outward[other] >= penalty * totals[other] * (whole - totals[other])
            gains[at] = pull[other] - cost * totals[other] if fits else -1.0
            most = max(most, gains[at])
        total = np.exp(-most / _RANDOMNESS)  # the odds of staying alone
        for at in range(n_touched):
            is_close = gains[at] >= max(0, most - 20 * _RANDOMNESS)
            gains[at] = np.exp((gains[at] - most) / _RANDOMNESS) if is_close else 0.0
            total += gains[at]
        left = draws[node] * total
        for at in range(n_touched):
            other = touched[at]
            if 0 <= left < gains[at]:
                part[node], joined[other] = other, True
                totals[other] += degrees[node]
                outward[other] += outward[node] - 2 * pull[other]
            left, pull[other] = left - gains[at], 0

"""Quorum's trees of merges, and the one tree that they agree on."""

import numpy as np

from cytokit.methods.blocks.groups import group_means
from cytokit.methods.blocks.jit import bare_kernel
from cytokit.methods.blocks.merging import cut_tree

#: Groups that share less than this of their neighbours are simply apart, and distance alone ranks them.
APART = 1e-3
#: Under this power of size a small distinct population outlasts the halves of a large one. Ward's is 1.
SIZE_POWER = 0.4
CONTACT_POWER = 0.75

#: A tree's merges, and its leaf for each fine cluster.
Tree = tuple[np.ndarray, np.ndarray]


def link_strengths(shares: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Weigh each link by its lighter end, or a heavy row would bind whatever lies nearest."""
    return np.minimum(shares[:, None], shares[neighbours]) / max(neighbours.shape[1], 1)


def grow_tree(
    points: np.ndarray, shares: np.ndarray, neighbours: np.ndarray, strengths: np.ndarray, leaves: np.ndarray
) -> np.ndarray:
    """Merge groups of cells two at a time, and return the pairs as the columns of a SciPy linkage.

    The cheapest pair goes first. Its cost rises with distance and size, as Ward's does. It falls with
    *contact*, the share of neighbours that lie in the other group, so that a stretched population is joined
    before a gap is bridged.
    """
    n_leaves = int(leaves.max()) + 1
    sizes, means = np.bincount(leaves, shares), group_means(points, leaves, n_leaves, shares)
    pairs = leaves.take(neighbours) + leaves[:, None] * n_leaves
    links = np.bincount(pairs.ravel(), strengths.ravel(), n_leaves**2).reshape(n_leaves, n_leaves)
    costs, merges = np.empty(links.shape), np.empty((n_leaves - 1, 2), np.int32)
    _merge_cheapest(sizes, means, (links + links.T) / 2, costs, np.arange(n_leaves), merges)
    return merges


@bare_kernel
def _merge_cheapest(
    sizes: np.ndarray,
    means: np.ndarray,
    links: np.ndarray,
    costs: np.ndarray,
    nodes: np.ndarray,
    merges: np.ndarray,
) -> None:
    """Fill in the merges. A group that has joined another has size 0."""
    n_leaves, kept, joined = len(sizes), 0, 0
    for step in range(n_leaves - 1):
        changed, least = kept, np.inf
        for one in range(n_leaves):
            for other in range(one + 1, n_leaves if sizes[one] > 0 else 0):
                if sizes[other] == 0:
                    continue
                if step == 0 or one == changed or other == changed:
                    distance = 0.0
                    for axis in range(means.shape[1]):
                        distance += (means[one, axis] - means[other, axis]) ** 2
                    size = sizes[one] * sizes[other] / (sizes[one] + sizes[other])
                    contact = links[one, other] / size + APART
                    costs[one, other] = distance * size**SIZE_POWER / contact**CONTACT_POWER
                if costs[one, other] < least:
                    kept, joined, least = one, other, costs[one, other]
        merges[step, 0], merges[step, 1], nodes[kept] = nodes[kept], nodes[joined], n_leaves + step
        sizes[kept] += sizes[joined]
        part, sizes[joined] = sizes[joined] / sizes[kept], 0
        for axis in range(means.shape[1]):
            means[kept, axis] += part * (means[joined, axis] - means[kept, axis])
        for other in range(n_leaves):
            links[kept, other] = links[other, kept] = links[kept, other] + links[joined, other]


def lateness(trees: list[Tree]) -> np.ndarray:
    """Tell, for each two fine clusters, how late the trees join them on average: from 0 to 1."""
    total = np.zeros((len(trees[0][1]),) * 2, np.float32)
    for merges, leaves in trees:
        steps = np.zeros((len(merges) + 1,) * 2, np.float32)
        _fill_steps(merges, np.arange(len(steps)), steps)
        total += steps.take(leaves, axis=0).take(leaves, axis=1)
    return total / len(trees)


@bare_kernel
def _fill_steps(merges: np.ndarray, nodes: np.ndarray, steps: np.ndarray) -> None:
    """Note, for each two leaves, the share of the merges that it takes to join them."""
    n_leaves = len(nodes)
    for step in range(n_leaves - 1):
        for one in range(n_leaves):
            for other in range(n_leaves if nodes[one] == merges[step, 0] else 0):
                if nodes[other] == merges[step, 1]:
                    steps[one, other] = steps[other, one] = (step + 1) / n_leaves
        for one in range(n_leaves):
            if nodes[one] == merges[step, 0] or nodes[one] == merges[step, 1]:
                nodes[one] = n_leaves + step


def agreed_populations(votes: list[np.ndarray], quorum: float) -> np.ndarray:
    """Group the fine clusters so that, on average, a quorum of the votes parts any two groups."""
    joins = consensus(np.mean([vote[:, None] != vote for vote in votes], axis=0))
    return cut_tree(joins, 1 + int((joins[:, 2] >= quorum - 1e-9).sum()))


def consensus(late: np.ndarray, populations: np.ndarray | None = None) -> np.ndarray:
    """Join the fine clusters in the trees' average order, finishing each population before any two meet."""
    from scipy.cluster.hierarchy import linkage

    if len(late) == 1:
        return np.empty((0, 4))
    if populations is not None:
        late = late + (populations[:, None] != populations)
    return linkage(late[np.triu_indices(len(late), 1)], "average")

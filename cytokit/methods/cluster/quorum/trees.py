"""Quorum's trees of merges, and their vote."""

from collections.abc import Callable

import numpy as np

from cytokit.methods.blocks.groups import group_means
from cytokit.methods.blocks.jit import bare_kernel
from cytokit.methods.blocks.moments import Moments

#: Groups that share less than this of their neighbours are simply apart, and distance alone ranks them.
APART = 1e-3
#: Under this power of size a small distinct population outlasts the halves of a large one. Ward's is 1.
SIZE_POWER = 0.4


def link_strengths(shares: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Weigh each link by its lighter end, or a large supercell would bind whatever lies nearest."""
    return np.minimum(shares[:, None], shares[neighbours]) / max(neighbours.shape[1], 1)


def grow_tree(
    points: np.ndarray, shares: np.ndarray, neighbours: np.ndarray, strengths: np.ndarray, leaves: np.ndarray
) -> np.ndarray:
    """Merge groups of cells two at a time, and return the pairs as the columns of a SciPy linkage.

    The cheapest pair goes first. Its cost rises with distance and size, as Ward's does. It falls with
    *contact*, the share of neighbours that lie in the other group, so that a stretched population is joined
    before a gap is bridged; and with the groups' spread along their axis, so that outliers' trails go early.
    """
    n_leaves = int(leaves.max()) + 1
    sizes, means = np.bincount(leaves, shares), group_means(points, leaves, n_leaves, shares)
    pairs = leaves.take(neighbours) + leaves[:, None] * n_leaves
    links = np.bincount(pairs.ravel(), strengths.ravel(), n_leaves**2).reshape(n_leaves, n_leaves)
    offsets = points - means.astype(np.float32).take(leaves, axis=0)
    variances = group_means(np.square(offsets, out=offsets), leaves, n_leaves, shares)
    costs, merges = np.empty(links.shape), np.empty((n_leaves - 1, 2), np.int32)
    _merge_cheapest(sizes, means, variances, (links + links.T) / 2, costs, np.arange(n_leaves), merges)
    return merges


@bare_kernel
def _merge_cheapest(
    sizes: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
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
                    distance, spread = 0.0, 0.0
                    for axis in range(means.shape[1]):
                        gap = means[one, axis] - means[other, axis]
                        distance += gap * gap
                        spread += gap * gap * (variances[one, axis] + variances[other, axis])
                    size = sizes[one] * sizes[other] / (sizes[one] + sizes[other])
                    distance /= 1 + spread / (distance + 1e-30) / 4
                    costs[one, other] = distance * size**SIZE_POWER / (links[one, other] / size + APART)
                if costs[one, other] < least:
                    kept, joined, least = one, other, costs[one, other]
        merges[step, 0], merges[step, 1], nodes[kept] = nodes[kept], nodes[joined], n_leaves + step
        sizes[kept] += sizes[joined]
        part, sizes[joined] = sizes[joined] / sizes[kept], 0
        for axis in range(means.shape[1]):
            gap, wider = (
                means[joined, axis] - means[kept, axis],
                variances[joined, axis] - variances[kept, axis],
            )
            means[kept, axis] += part * gap
            variances[kept, axis] += part * (wider + (1 - part) * gap * gap)
        for other in range(n_leaves):
            links[kept, other] = links[other, kept] = links[kept, other] + links[joined, other]


def vote(ballots: np.ndarray, sizes: np.ndarray, n_clusters: int) -> tuple[np.ndarray, np.ndarray]:
    """Combine clusterings, trees x fine clusters, whose numbers need not correspond.

    Return the votes, fine clusters x clusters, and each cluster's *support*: the mean, over the trees, of
    its F1 with the most similar cluster of that tree.
    """
    from scipy.optimize import linear_sum_assignment

    n_trees, n_fine = ballots.shape
    # Clusters are numbered through all the trees, and a table has a row for each.
    rows, masses = ballots + n_clusters * np.arange(n_trees)[:, None], np.tile(sizes, n_trees)
    totals = np.bincount(rows.ravel(), masses, n_trees * n_clusters)[:, None] + 1e-30

    def similarities(labels: np.ndarray) -> np.ndarray:
        shared = np.bincount((rows * n_clusters + labels).ravel(), 2 * masses, totals.size * n_clusters)
        both = totals + np.bincount(labels, sizes, n_clusters)
        return (shared.reshape(both.shape) / both).reshape(n_trees, n_clusters, n_clusters)

    labels = max(ballots, key=lambda ballot: similarities(ballot).max(axis=1).sum())
    for _ in range(2):
        matches = np.concatenate([linear_sum_assignment(f1, maximize=True)[1] for f1 in similarities(labels)])
        cast = matches[rows] + n_clusters * np.arange(n_fine)
        votes = np.bincount(cast.ravel(), minlength=n_fine * n_clusters).reshape(n_fine, n_clusters)
        votes = votes + 0.5 * np.eye(n_clusters)[labels]
        labels = votes.argmax(axis=1)
    return votes, similarities(labels).max(axis=1).mean(axis=0)


def separation_measure(
    points: np.ndarray, shares: np.ndarray, fine: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Make the function that tells, for a merging of the fine clusters, how far apart each cluster lies.

    This is Ashman's D: standard deviations from its closest rival, along their axis. The halves of one
    Gaussian score 2.7, and those of an even smear 3.5.
    """
    parts, n_rows = Moments.of(points, fine, fine.max() + 1, shares), np.bincount(fine)
    squares = parts.scatters + np.einsum("g,gi,gj->gij", parts.sizes, parts.means, parts.means)

    def separations(labels: np.ndarray) -> np.ndarray:
        members = labels == np.arange(labels.max() + 1)[:, None]
        averaging = members / (members @ parts.sizes)[:, None]
        means = averaging * parts.sizes @ parts.means
        covariances = np.tensordot(averaging, squares, 1) - means[:, None] * means[..., None]
        axes = means[:, None] - means
        variances, gaps = np.abs((axes @ covariances * axes).sum(axis=2)), (axes**2).sum(axis=2)
        np.fill_diagonal(gaps, np.inf)
        nearest = (gaps / np.sqrt((variances + variances.T) / 2 + 1e-12)).min(axis=1)
        return nearest / (1 + 5 / (members @ n_rows))  # a handful of cells look apart by chance

    return separations

"""Cutting a tree of merges, and choosing where."""

import numpy as np

from cytokit.methods.blocks.modes import renumber, roots


def cut_tree(merges: np.ndarray, n_clusters: int) -> np.ndarray:
    """Label the leaves of a SciPy linkage, undoing its last merges until there are ``n_clusters``.

    Only the order of the merges counts, so ties and inversions in their heights do no harm.
    """
    n_leaves = len(merges) + 1
    done = max(0, n_leaves - n_clusters)
    parents = np.arange(n_leaves + done)
    parents[merges[:done, :2].astype(np.intp)] = np.arange(n_leaves, n_leaves + done)[:, None]
    return renumber(roots(parents)[:n_leaves])


def line_residuals(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Give the residuals of a least-squares line."""
    x, y = x - x.mean(), y - y.mean()
    return y - x * (x @ y) / (x @ x) if x.any() else y


def elbow(y: np.ndarray) -> int:
    """Find the position at which a second line should start, for the least absolute residual of the two."""
    x = np.arange(len(y))

    def misfit(at: int) -> float:
        return sum(np.abs(line_residuals(x[part], y[part])).sum() for part in (slice(at), slice(at, None)))

    return min(range(1, len(y) - 1), key=misfit, default=len(y) - 1)

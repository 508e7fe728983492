"""Climbing a density: each cell links to a denser one, and the cells that reach one mode are a cluster."""

import numpy as np


def density_ranks(density: np.ndarray) -> np.ndarray:
    """Rank cells from the densest. Earlier rows win ties, so that links to denser cells form no cycle."""
    ranks = np.empty(len(density), np.int32)
    ranks[np.argsort(-density, kind="stable")] = np.arange(len(density))
    return ranks


def first_denser(neighbours: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Link each cell to the first of its neighbours that is denser, or else to itself."""
    cells = np.arange(len(ranks))
    choices = np.column_stack([cells, neighbours])
    return choices[cells, (ranks[choices] < ranks[:, None]).argmax(axis=1)]


def roots(parents: np.ndarray) -> np.ndarray:
    """Follow each cell's links to the cell that links to itself."""
    while not np.array_equal(parents, higher := parents.take(parents)):
        parents = higher
    return parents


def renumber(labels: np.ndarray) -> np.ndarray:
    """Close the gaps between label numbers, keeping their order. Noise stays -1."""
    used = np.zeros(labels.max(initial=-1) + 2, bool)
    used[labels] = True
    return np.append(used[:-1].cumsum() - 1, -1)[labels]

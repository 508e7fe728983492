"""The cells that Quorum sets aside, so that they claim no cluster."""

import numpy as np

from cytokit.methods.blocks.graphs import components
from cytokit.methods.blocks.groups import group_means
from cytokit.methods.blocks.neighbours import nearest_neighbours
from cytokit.methods.blocks.sampling import spaced_cells
from cytokit.methods.cluster.quorum.space import SMALLEST

_NEIGHBOURS = 15
#: The variance, averaged over the axes of the space, from which a group is diffuse. A population has under 1.
_DIFFUSE = 3


def without_strays(
    values: np.ndarray, points: np.ndarray, weights: np.ndarray, cells: np.ndarray, fewest: int
) -> tuple[np.ndarray, np.ndarray]:
    """Mark the rows that are in no trail and have enough cells within two radii, and give their neighbours.

    ``weights`` are the rows' own, and ``cells`` what they stand for as a sample.
    """
    neighbours, distances = nearest_neighbours(points, _NEIGHBOURS, exact=False, effort=1500)
    near = distances < 2 * np.sqrt(points.shape[1])
    usual = weights + (weights[neighbours] * near).sum(axis=1) >= SMALLEST
    usual &= ~_in_trails(_off_scale(values, cells), points, cells, neighbours, near)
    if usual.sum() < max(fewest, len(usual) / 2):
        usual[:] = True
    # A link to a stray becomes one to the cell itself.
    neighbours = np.where(usual[neighbours], neighbours, np.arange(len(usual))[:, None])
    return usual, (usual.cumsum() - 1)[neighbours[usual]]


def _off_scale(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Mark the rows that lie outside the bulk on most markers at once, as aggregates and dead cells do.

    Rare populations lie outside it too, but on the one or two markers that define them.
    """
    low, high = np.quantile(values[spaced_cells(cells, 2000)], [0.04, 0.96], axis=0).astype(np.float32)
    varies = high > low
    return (((values < low) | (values > high)) & varies).sum(axis=1) >= max(3, varies.sum() / 2)


def _in_trails(
    off_scale: np.ndarray, points: np.ndarray, cells: np.ndarray, neighbours: np.ndarray, near: np.ndarray
) -> np.ndarray:
    """Mark the off-scale rows that hang together in diffuse groups. A compact group may be a population."""
    rows = np.flatnonzero(off_scale)
    in_trail = np.zeros(len(points), bool)
    if len(rows):
        first, place = np.nonzero(near[rows] & off_scale[neighbours[rows]])
        second = np.searchsorted(rows, neighbours[rows[first], place])
        groups = components(first, second, len(rows))
        offsets = points[rows] - group_means(points[rows], groups, groups.max() + 1, cells[rows])[groups]
        variances = group_means(offsets**2, groups, groups.max() + 1, cells[rows]).mean(axis=1)
        in_trail[rows] = variances[groups] > _DIFFUSE
    return in_trail

"""A first line for each batch and marker, which brings populations near enough to be matched."""

import numpy as np

from cytokit.methods.batch.curves import N_KNOTS, MarkerGrid
from cytokit.methods.blocks.kmeans import kmeans
from cytokit.methods.blocks.ranges import Ranges
from cytokit.methods.blocks.restain import N_CELLS, Line, Restaining

_MOST_STRETCH = 2
_FEWEST_CELLS, _ANCHOR_CELLS, _ANCHOR_CLUSTERS = 150, 5000, 16
#: A line must bring this share of a batch home. Cells of other types can be forced to fit, but less well.
_AT_HOME = 1 / 3
#: In SDs of the noise within clusters, which are tighter than gated populations.
_LEAST_SPREAD = 2.25


def starting_curves(
    parts: list[np.ndarray], ends: np.ndarray, varying: np.ndarray, grid: MarkerGrid, rng: np.random.Generator
) -> list[np.ndarray]:
    """Put each marker's two ``ends`` where most batches have them, given each batch's typical cells.

    A range that no staining explains means a missing population, and ends that cannot be compared. Such a
    batch takes the shift that both ends agree on, and is then fitted to the populations of the fullest batch.
    """
    goal, ranges = np.median(ends, axis=0), np.maximum(np.ptp(ends, axis=1), 1e-6)
    slopes = np.ptp(goal, axis=0) / ranges
    is_odd = ((slopes >= _MOST_STRETCH) | (slopes <= 1 / _MOST_STRETCH)).any(axis=1)
    if not is_odd.all():  # or a stain that failed in one of two batches would halve the other's
        goal = np.median(ends[~is_odd], axis=0)
        slopes = np.ptp(goal, axis=0) / ranges
    offsets = goal[0] - slopes * ends[:, 0]
    slopes[is_odd] = 1
    offsets[is_odd] = np.clip(0, (goal - ends).min(axis=1), (goal - ends).max(axis=1))[is_odd]

    usable = [batch for batch, part in enumerate(parts) if len(part) >= _FEWEST_CELLS]
    anchor = max(usable, key=lambda batch: (not is_odd[batch], np.log(ranges[batch]).sum()), default=0)
    if strays := [batch for batch in usable if is_odd[batch] and batch != anchor]:
        drawn = rng.permutation(parts[anchor])[:_ANCHOR_CELLS]
        known = _populations((drawn * slopes[anchor] + offsets[anchor]).astype(np.float32), rng)
        for batch in strays:
            cells = rng.permutation(parts[batch])[:N_CELLS]
            slopes[batch], offsets[batch] = _line_home(cells, offsets[batch], known)
    knots = grid.start[:, None] + grid.step[:, None] * np.arange(N_KNOTS)
    curves = (slopes[..., None] - 1) * knots + offsets[..., None]
    return list((curves * varying[..., None]).astype(np.float32))


def _populations(cells: np.ndarray, rng: np.random.Generator) -> Restaining:
    labels = kmeans(cells, _ANCHOR_CLUSTERS, rng, max_iter=10)[1]
    return Restaining(Ranges(cells, labels, np.arange(len(cells)), np.bincount(labels)), cells[:N_CELLS])


def _line_home(cells: np.ndarray, shift: np.ndarray, known: Restaining) -> Line:
    """Give the line that takes a batch to the known populations, or else the ``shift`` of its ends."""
    cells, same = cells + shift, np.ones_like(shift)
    if (before := known.share_at_home(cells)) >= _AT_HOME:
        return same, shift
    if not (line := known.search(cells, _LEAST_SPREAD)):
        # It is one population. If that is a new one, its shift may well be its phenotype.
        return same, shift * (before > _AT_HOME / 5)
    slope, offset = line
    is_home = known.share_at_home(cells * slope + offset) > max(_AT_HOME, 1.5 * before)
    return (slope, slope * shift + offset) if is_home else (same, shift)

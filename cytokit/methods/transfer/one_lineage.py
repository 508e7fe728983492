"""Naming groups of pre-gated cells, which cannot show how an antibody reads in the cytometer."""

from collections.abc import Sequence

import numpy as np

from cytokit.methods.blocks.density import quantiles
from cytokit.methods.blocks.groups import group_means
from cytokit.methods.blocks.labelling import softmax
from cytokit.methods.blocks.positivity import BACKGROUND, Call, are_one_lineage, call_markers
from cytokit.methods.transfer.groups import Groups

#: Where negative and positive cells lie in a usual panel, in steps of an arcsinh scale, and the SD of that.
_LEVELS, _DOUBTS = (0.3, 3.6), (0.6, 1.3)
_FREEDOM = 4
_ROUNDS = 10
#: Cells of other lineages show each marker's two levels once they are more than this share.
_IMPURITY = 0.02


def by_usual_levels(
    cells: np.ndarray,
    groups: Groups,
    reference: np.ndarray,
    labels: np.ndarray,
    calls: Sequence[Call] | None,
    is_known: bool | None,
) -> tuple[np.ndarray, np.ndarray] | None:
    """Give each group's chance of being each population, and its misfit; or ``None`` if not pre-gated.

    The ``reference`` has negative cells at 0 and positive ones at 1. Unless it ``is_known`` that the cells
    are of one lineage, their markers must show it.
    """
    calls, sizes = calls or call_markers(cells), groups.sizes
    if not is_known and not are_one_lineage(cells, calls):
        return None
    steps = (groups.centres - [call.zero for call in calls]) / [call.unit for call in calls]
    shares = prior = np.maximum(np.bincount(labels) / len(labels), 1e-100)
    profiles = np.nan_to_num(group_means(reference, labels, len(prior)))
    expected, doubt = (np.interp(profiles, (0, 1), ends) for ends in (_LEVELS, _DOUBTS))
    squares = ((steps[:, None] - expected) / doubt) ** 2
    fits = groups.log_odds - (np.log(doubt) + (_FREEDOM + 1) / 2 * np.log1p(squares / _FREEDOM)).sum(axis=2)
    for _ in range(_ROUNDS):
        # A dim or bright stain misleads all groups alike, so each listens to the others more than usual.
        chances = softmax(fits + np.log(shares) + np.log(shares * prior) / 2)
        shares = 0.1 * prior + 0.9 * np.average(chances, axis=0, weights=sizes)
    others = np.average(_are_other_lineages(steps, chances @ profiles, sizes), weights=sizes)
    if not is_known and others > _IMPURITY:
        return None

    # Being brighter than usual does not make cells another population.
    best = chances.argmax(axis=1)
    misfit = (np.abs(np.minimum(steps, _LEVELS[1] + _DOUBTS[1]) - expected[best]) / doubt[best]).max(axis=1)
    if np.average(steps, axis=0, weights=sizes).max() < BACKGROUND:
        # Cells with no stain at all might be anything whose marker is dim.
        misfit[groups.named < 0.5] = np.inf
    return chances, misfit


def _are_other_lineages(steps: np.ndarray, profiles: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Mark the groups that differ from the usual cell on two markers, as their ``profiles`` foretell."""
    seen, expected = (
        table - [quantiles(marker, np.array([0.5]), sizes)[0] for marker in table.T]
        for table in (steps, profiles)
    )
    return ((np.abs(expected) > 0.5) & (seen * np.sign(expected) > 1.5)).sum(axis=1) >= 2

"""A few weighted rows that stand for many."""

import numpy as np

from cytokit.methods.blocks.groups import group_sizes
from cytokit.methods.blocks.nearest import nearest_centre
from cytokit.methods.blocks.sampling import by_priority, draw_cells

_CENTRES = 128


def importance(values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Score what each row could matter to a clustering, after Bachem, Lucic & Krause 2017.

    Half of the total goes by weight. The rest goes to rows that lie far from some random rows, or near one
    that few others are near. A rare population does one or the other.
    """
    nearest, distances = nearest_centre(values, values[draw_cells(weights, _CENTRES, rng)])
    parts = weights, weights, weights * distances, weights / group_sizes(nearest, _CENTRES, weights)[nearest]
    return np.sum([part / (part.sum() or 1) for part in parts], axis=0)


def draw_by_importance(
    scores: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Choose at most ``size`` distinct rows, and give the chance that each had (priority sampling)."""
    if len(scores) <= size:
        return np.arange(len(scores)), np.ones(len(scores))
    rows, threshold = by_priority(scores, size, rng)
    return rows, (scores[rows] / threshold).clip(max=1)


def bundle(groups: np.ndarray, weights: np.ndarray, load: float) -> tuple[np.ndarray, np.ndarray]:
    """Tie each group's rows, as they come, into bundles that weigh about ``load``; every group gets one.

    Gives each row's bundle, and the row that holds each bundle's middle cell. Bundles are numbered in the
    order of those rows.
    """
    order, totals = np.argsort(groups, kind="stable"), np.bincount(groups, weights)
    groups, ends = groups[order], weights[order].cumsum()
    within = (ends - weights[order] / 2 - (totals.cumsum() - totals)[groups]) / totals[groups]
    places = (within * np.maximum(1, np.round(totals / load))[groups]).astype(np.intp)
    numbers = np.append(0, (np.diff(groups) != 0) | (np.diff(places) != 0)).cumsum()
    sizes = np.bincount(numbers, weights[order])
    middles = order[np.searchsorted(ends, sizes.cumsum() - sizes / 2)]
    bundles = np.empty(len(order), np.int32)
    bundles[order] = np.argsort(np.argsort(middles))[numbers]
    return bundles, np.sort(middles)

"""Choosing arcsinh cofactors from the values themselves.

Every rule here is a ratio of intensities, so another gain or range gives cofactors that differ by just that.
"""

from typing import NamedTuple

import numpy as np

#: Negative cells reach about this many standard deviations from their centre. A scale that is linear that far
#: shows them as one peak; a narrower one splits them in two, and a wider one hides dim cells among them.
_SPREADS = 2.5
#: In a normal peak, a twentieth of one side lies further out than this many standard deviations.
_TAIL, _TAIL_IN_SPREADS = 0.05, 1.96
_HALF_WIDTH = 1.18
_FEWEST = 20
#: A peak this many times further from zero than the values below zero reach is of positive cells.
_POSITIVE = 12
#: How much wider than the firmer evidence a lowest peak is believed to be.
_WIDER = 3


class Cofactor(NamedTuple):
    """A channel's cofactor, and the grounds for it."""

    value: float
    reason: str


def estimate_cofactors(values: np.ndarray) -> list[Cofactor]:
    """Make each column's scale linear across the cells that lack the marker.

    Values below zero come from those cells alone, however few they are, so their spread is measured there.
    Autofluorescence and logarithmic amplifiers lift them above zero, so it is also measured on the lower side
    of the densest peak. Where that may be a peak of positive cells, the other channels set a limit.
    """
    below, centre, peak = np.array([_spreads(column) for column in np.sort(values.T)]).reshape(-1, 3).T
    own = np.where(centre > _POSITIVE * below, below, np.clip(peak, below, _WIDER * below))
    spreads = np.where(below > 0, own, peak)
    known = spreads[spreads > 0]
    usual = np.quantile(known, 0.5, method="lower") if len(known) else 1 / _SPREADS
    # Where nothing reaches zero, as behind logarithmic amplifiers, a channel's own peak is all there is.
    usual, limit = (np.median(own[below > 0]),) * 2 if below.any() else (usual, _WIDER * usual)
    borrowed = (below == 0) & ((peak == 0) | (peak > limit))
    spreads = np.where(borrowed, np.where(peak > 0, limit, usual), spreads)
    return [
        Cofactor(
            float(f"{_SPREADS * spread:.7g}"),
            "no negative cells were seen, so it follows the other channels"
            if is_borrowed
            else f"{_SPREADS} times the spread of the negative cells",
        )
        for spread, is_borrowed in zip(spreads, borrowed, strict=True)
    ]


def _spreads(ordered: np.ndarray) -> tuple[float, float, float]:
    """Measure the spread below zero, and the centre and lower spread of the densest peak; 0 if unknown."""
    ordered = ordered[np.isfinite(ordered)].astype(np.float64)
    if len(ordered) < 2:
        return 0, 0, 0
    n_below = np.searchsorted(ordered, 0)
    enough = n_below >= max(_FEWEST, 0.001 * len(ordered))
    below = -ordered[int(_TAIL * n_below)] / _TAIL_IN_SPREADS if enough else 0
    # Instruments that cannot go below their lowest channel pile events up on it, and that is no peak.
    # Nor are zeros that stand for no reading.
    floor = ordered[0]
    ordered = ordered[(ordered > floor) & (ordered != 0)]
    if len(ordered) < _FEWEST:
        return below, 0, 0
    start, stop = _densest(ordered)
    middle = (start + stop) // 2
    spread = (ordered[middle] - ordered[int(_TAIL * middle)]) / _TAIL_IN_SPREADS
    if start == 0 and not below:  # a peak that leans on the floor has only its upper side
        spread = max(spread, (ordered[stop] - floor) / _HALF_WIDTH, floor)
    # Over-correction throws cells far below zero, and a scale that wide would hide the positive ones.
    core = max((ordered[stop] - ordered[start]) / (2 * _HALF_WIDTH), abs(ordered[middle])) or np.inf
    return min(below, _WIDER * core), ordered[middle], min(spread, _WIDER * core)


def _densest(ordered: np.ndarray) -> tuple[int, int]:
    """Find the first and last value of the densest peak, as far as it has half its height.

    On a linear axis that is the negative peak even if it holds few cells, since brighter peaks are wider.
    """
    count = max(_FEWEST // 2, len(ordered) // 12)
    while not (spans := ordered[count:] - ordered[:-count]).all() and 2 * count < len(ordered):
        count *= 2  # whole numbers tie
    top = spans.argmin()
    thin = np.flatnonzero(spans > 2 * spans[top])
    before, after = thin[thin < top], thin[thin > top]
    start = before[-1] + count // 2 if len(before) else 0
    return int(start), int((after[0] if len(after) else len(spans) - 1) + count // 2)

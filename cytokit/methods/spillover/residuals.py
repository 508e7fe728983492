"""Spillover that is left in stained samples after compensation or unmixing.

Spillover is light, so it is proportional to its source in every single cell. Among the cells that are
brightest in the source, those without the target's own marker then lie on a line through the negative cells,
hardly wider than noise. Two markers on one cell also rise together, but far more loosely, and never fall.
"""

from typing import NamedTuple

import numpy as np

_FEWEST, _MOST = 60, 1500


class Residual(NamedTuple):
    """A pair of channels that is not corrected well."""

    source: int
    target: int
    #: The fraction of the source that is left in the target; negative if too much was taken out.
    slope: float
    #: How far that moves the brightest cells, in standard deviations of the target's negative ones.
    shift: float
    #: That shift in widths of the line.
    tightness: float


def find_residuals(values: np.ndarray, spreads: np.ndarray) -> list[Residual]:
    """Test every ordered pair of columns of linear values, given the SD of each one's negative cells."""
    if len(values) < 2 * _FEWEST:
        return []
    centres = _lowest_peak(values[:: -(-len(values) // 10_000)])[0]
    centres = np.where(centres < 5 * spreads, centres, 0)  # every cell may be positive
    values = values - centres
    bright = [_brightest(column, spread) for column, spread in zip(values.T, spreads, strict=True)]
    found = [it for at, rows in enumerate(bright) for it in _test(values[rows], at, centres, spreads)]
    # Another marker of the same cells shows the same error. It goes once the clearest pair is mended.
    kept: list[Residual] = []
    for pair in sorted(found, key=lambda it: (it.slope > 0, -abs(it.tightness))):
        cells = values[bright[pair.source]]
        for known in kept:
            cells[:, known.target] -= known.slope * cells[:, known.source]
        kept += [it for it in _test(cells, pair.source, centres, spreads) if it.target == pair.target]
    return kept


def _brightest(column: np.ndarray, spread: float) -> np.ndarray:
    """Choose clearly positive cells, brightest first, without the very top: aggregates glow everywhere."""
    order = np.argsort(-column)[max(3, len(column) // 1000) :]
    rows = order[column[order] > max(column[order[_FEWEST // 2]] / 8, 10 * spread)]
    return rows[:: max(1, -(-len(rows) // _MOST))]


def _test(cells: np.ndarray, source: int, centres: np.ndarray, spreads: np.ndarray) -> list[Residual]:
    cells = cells[cells[:, source] > 0]
    if len(cells) < _FEWEST:
        return []
    upper, _, lower = np.array_split(cells, 3)
    (slopes, widths), (dimmer, _) = (_lowest_peak(it / it[:, [source]]) for it in (upper, lower))
    level = np.median(upper[:, source])
    span = level / np.median(lower[:, source])
    shifts, tightness = slopes * level / spreads, slopes / widths
    is_over = (shifts < -2) & (tightness < -1) & (shifts + centres / spreads < -1)
    # A dim marker that all these cells share would make the dimmer third's slope `span` times as steep.
    is_line = np.abs(dimmer - slopes) < slopes * (span**0.4 - 1)
    is_tight = tightness > np.clip(1.2 * np.sqrt(np.abs(shifts)), 4, 8)
    is_under = (shifts > 3) & is_line & is_tight & (slopes < 1)
    return [
        Residual(source, int(at), float(slopes[at]), float(shifts[at]), float(tightness[at]))
        for at in np.flatnonzero(is_over | is_under)
        if at != source
    ]


def _lowest_peak(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the centre of each column's densest low values, and their spread on the lower side."""
    ordered, count, columns = np.sort(values, axis=0), len(values) // 4, np.arange(values.shape[1])
    middle = (ordered[count:] - ordered[:-count])[: len(values) // 2].argmin(axis=0) + count // 2
    centres = ordered[middle, columns]
    return centres, np.maximum(centres - ordered[(0.32 * middle).astype(int), columns], 1e-9)

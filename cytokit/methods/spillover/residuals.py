"""Spillover that is left in stained samples after compensation or unmixing.

Spillover is light, so it is proportional to its source in every single cell. Among the cells that are
brightest in the source, those without the target's own marker then lie on a line through the negative cells,
hardly wider than noise. Two markers on one cell also rise together, but far more loosely, and never fall.
"""

from typing import NamedTuple

import numpy as np

from cytokit.methods.spillover.autofluorescence import robust_sd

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
    bright = [_brightest(column, spread) for column, spread in zip(values.T, spreads, strict=True)]
    # Zero is where the cells without the source lie, since the error itself moves all the others.
    few, centres = values[:: -(-len(values) // 3000)], []
    for column, spread in zip(few.T, spreads, strict=True):
        centre = _lowest_peak(few[column <= max(5 * spread, np.quantile(column, 0.1))])[0]
        centres.append(np.where(centre < 5 * spreads, centre, 0))  # every cell may be positive
    found = [it for at, rows in enumerate(bright) for it in _test(values[rows], at, centres[at], spreads)]
    # Another marker of the same cells shows the same error. It goes once the clearest pair is mended.
    kept: list[Residual] = []
    for pair in sorted(found, key=lambda it: (it.slope > 0, -abs(it.tightness))):
        cells, centre = values[bright[pair.source]], centres[pair.source].copy()
        for known in kept:
            cells[:, known.target] -= known.slope * cells[:, known.source]
            centre[known.target] = centres[known.source][known.target]
        kept += [it for it in _test(cells, pair.source, centre, spreads) if it.target == pair.target]
    return kept


def _brightest(column: np.ndarray, spread: float) -> np.ndarray:
    """Choose clearly positive cells, brightest first, without the very top: aggregates glow everywhere."""
    order = np.argsort(-column)[max(3, len(column) // 1000) :]
    rows = order[column[order] > max(column[order[_FEWEST // 2]] / 8, 10 * spread)]
    return rows[:: max(1, -(-len(rows) // _MOST))]


def _test(cells: np.ndarray, source: int, centres: np.ndarray, spreads: np.ndarray) -> list[Residual]:
    cells = cells[cells[:, source] > centres[source]] - centres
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
    for at in np.flatnonzero((shifts > 3) & is_line):  # one side of a broad peak can be narrow by chance
        ratios = upper[:, at] / upper[:, source]
        tightness[at] = slopes[at] / max(robust_sd(ratios[ratios < 2 * slopes[at]]), 1e-9)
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

"""Where each marker's negative cells end, if it has both kinds.

The rules work in steps of an arcsinh scale, on which background lies within about one step of zero. A peak is
never cut: a threshold needs a valley, a shoulder, or cells that the other markers set apart.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cytokit._core.parallel import library_threads
from cytokit.methods.blocks.peaks import prominent_peaks

SPLIT, NEGATIVE, POSITIVE, UNKNOWN = "split", "all negative", "all positive", "unknown"

#: Background reaches this far, and cells beyond `CLEAR` are positive unless the data show otherwise.
BACKGROUND, CLEAR = 1.0, 2.3
FEWEST = 30
#: Nearly all the cells of a dim but positive peak lie beyond this.
_DIM = 0.8
_STEP, _BANDWIDTH = 0.05, 0.18
#: How many standard errors make a valley or a shoulder more than noise.
_SURE = 3.5
#: The steps between negative and bright cells in a usual panel.
_USUAL_SPAN = 5.0
VALLEY, TWO_PEAKS = "a valley between two peaks", "dim and bright peaks, both above background"
SHOULDER, APART = "a shoulder beyond the negative peak", "cells that the other markers set apart"


class Call(NamedTuple):
    """What is known of one marker. Its levels are on the scale of the values."""

    call: str
    #: Where positive cells begin. Unless the call is a split, this is only where they would.
    threshold: float
    reason: str
    #: The typical negative and positive cell, and where dim cells end and bright ones begin.
    negative: float
    positive: float
    bright: float
    #: One step of an arcsinh scale, and the middle of background.
    unit: float = 1.0
    zero: float = 0.0

    @property
    def is_controlled(self) -> bool:
        """Tell whether a control tube set the threshold, which then stays as it is."""
        return self.reason.endswith("control")


class Curve:
    """The density of one marker, in steps, counted in distinct rows so that its noise is known."""

    def __init__(self, steps: np.ndarray) -> None:
        from scipy.ndimage import gaussian_filter1d

        self.ordered = np.sort(steps).clip(-8, 14)
        distinct = 1 + np.count_nonzero(np.diff(self.ordered))
        runs = np.diff(np.flatnonzero(np.diff(self.ordered, prepend=-np.inf, append=np.inf)))
        # Supercells are drawn many times each. Whole counts tie as well, but in few and long runs.
        self.repeats = float(np.clip(np.median(runs), 1, 50)) if distinct > 20 else 1.0
        self.size = len(steps) / self.repeats
        # Their means are also sharper than cells, and show dents that the cells do not have.
        width = _BANDWIDTH * max(1.5 if self.repeats > 1 else 1, (2000 / self.size) ** 0.2)
        first = np.floor(self.ordered[0] / _STEP) - 10
        binned = np.bincount(np.rint(self.ordered / _STEP - first).astype(int))
        counts = np.append(binned, np.zeros(10)) / self.repeats
        self.grid = (first + np.arange(len(counts))) * _STEP
        smooth = gaussian_filter1d(counts, width / _STEP, mode="constant")
        #: The cells under the kernel, whose variance is their number.
        self.cells = smooth * 2 * np.sqrt(np.pi) * width / _STEP

    def quantile(self, share: float) -> float:
        """Give the value under which a share of the cells lies."""
        return float(self.ordered[int(share * (len(self.ordered) - 1))])

    def median(self, low: float = -np.inf, high: float = np.inf) -> float:
        """Give the median of the cells between two values, or the nearest cell."""
        start, stop = np.searchsorted(self.ordered, [low, high], "right")
        return float(self.ordered[min((start + stop) // 2, len(self.ordered) - 1)])

    def landscape(self) -> tuple[np.ndarray, np.ndarray]:
        """Find the peaks that stand out from noise, and the middle of each valley between them."""
        stable = 2 * np.sqrt(self.cells)  # its standard error is 1 everywhere
        found, rise = prominent_peaks(stable)
        sure = (rise > _SURE * np.sqrt(2)) & (rise > 0.06 * stable[found])
        sure &= self.cells[found] > 2e-4 * self.size
        peaks = np.union1d(found[sure], [stable.argmax()])
        valleys = []
        for left, right in pairwise(peaks):
            part = stable[left:right]
            floor = part.min() + 0.15 * (min(stable[left], stable[right]) - part.min())
            valleys.append(self.grid[left + np.flatnonzero(part <= floor)].mean())
        return self.grid[peaks], np.array(valleys)

    def clarity(self, valley: float) -> float:
        """Measure how deep a valley is, and how many cells lie on its smaller side."""
        at = int(np.searchsorted(self.grid, valley))
        depth = 1 - np.sqrt(self.cells[at] / min(self.cells[: at + 1].max(), self.cells[at:].max()))
        below = np.searchsorted(self.ordered, valley) / len(self.ordered)
        return float(depth * np.sqrt(min(below, 1 - below)))

    def shoulder(self, start: float) -> float:
        """Find where, beyond ``start``, the density stops falling as a single peak's would; else NaN."""
        kept = np.flatnonzero((self.grid >= start) & (self.cells > max(5, 2e-4 * self.size)))
        if len(kept) < 3:
            return np.nan
        grid, logs = self.grid[kept], np.log(self.cells[kept])
        hull, at = logs.copy(), 0
        while at < len(kept) - 1:  # the logarithm of one peak is concave, and so is its own hull
            slopes = (logs[at + 1 :] - logs[at]) / (grid[at + 1 :] - grid[at])
            to = at + 1 + int(slopes.argmax())
            hull[at:to] = logs[at] + slopes.max() * (grid[at:to] - grid[at])
            at = to
        gaps = hull - logs - _SURE / np.sqrt(np.exp(hull))
        return float(grid[gaps.argmax()]) if gaps.max() > 0.3 else np.nan


def call_markers(
    values: np.ndarray, graded: np.ndarray | None = None, *, arcsinh: bool = False
) -> list[Call]:
    """Call each column of some cells that need no weights.

    A ``graded`` marker, such as CD45, has dim cells that are not negative. Unless the values are known to be
    ``arcsinh``, the place of background and the size of a step are judged from the whole panel.
    """
    zeros, units = _arcsinh_axes(values) if arcsinh else _axes(values)
    return call_on_axes(values, zeros, units, graded)


def call_on_axes(
    values: np.ndarray,
    zeros: np.ndarray,
    units: np.ndarray,
    graded: np.ndarray | None = None,
    columns: Sequence[int] | None = None,
) -> list[Call]:
    """Call some columns, by default all, given each one's background and the size of its step."""
    steps = np.asfortranarray((values - zeros) / units)
    centred, calls = steps - steps.mean(axis=0), []
    precision, expected = _from_other_markers(centred)
    # Cells that glow are raised in every channel. If some channels are dark, a raised one is stained.
    is_dark = np.quantile(np.median(steps[:: 1 + len(steps) // 2000], axis=0), 0.2) < 0.5
    for at in range(len(units)) if columns is None else columns:
        zero, unit = zeros[at], units[at]
        own = _without_over_correction(steps, centred, precision, at)
        call = _call(own, expected[:, at], graded is not None and graded[at], is_dark)
        cut, negative, positive, bright = (float(zero + unit * level) for level in (call[1], *call[3:6]))
        calls.append(Call(call.call, cut, call.reason, negative, positive, bright, float(unit), float(zero)))
    return calls


def are_one_lineage(cells: np.ndarray, calls: Sequence[Call]) -> bool:
    """Tell whether cells look pre-gated: most markers have them all on one side, and few divide them."""
    above = (cells > [call.threshold for call in calls]).mean(axis=0)
    divides = (above > 0.07) & (above < 0.93) & [call.call != UNKNOWN for call in calls]
    return bool(divides.mean() < 0.45 and (divides & [call.reason == VALLEY for call in calls]).mean() < 0.26)


def _call(steps: np.ndarray, expected: np.ndarray, graded: bool, is_dark: bool) -> Call:
    if len(steps) < FEWEST:
        return Call(UNKNOWN, CLEAR, "there are too few cells", 0, 2 * CLEAR, 2 * CLEAR)
    curve = Curve(steps)
    peaks, valleys = curve.landscape()
    # Compensation spreads negative cells as far above zero as below it.
    background = max(BACKGROUND, -curve.quantile(0.01))
    real = (peaks[1:] > background + 0.2) & (valleys > 0.4)
    if (sure := real & (peaks[1:] > background + 0.8)).any():
        real = sure  # a hump just above background is autofluorescence
    valleys, above = valleys[real], peaks[1:][real]
    if len(valleys) > 1 and not graded:  # a dent in the negative peak, or a few empty events under it
        clarity = np.array([curve.clarity(valley) for valley in valleys])
        first = np.argmax(clarity >= 0.4 * clarity.max())
        valleys, above = valleys[first:], above[first:]
    lowest = curve.median(high=valleys[0]) if len(valleys) else float(peaks[0])

    def split(cut: float, reason: str) -> Call:
        higher = valleys[valleys > cut + 0.8]
        positive = curve.median(low=cut)
        bright = higher[-1] if len(higher) else max(cut, (cut + curve.median(low=positive)) / 2)
        return Call(
            SPLIT,
            cut,
            reason,
            curve.median(high=cut),
            positive,
            cut if graded and not len(higher) else bright,
        )

    if len(valleys):
        is_dim = lowest > 1.4 if graded else lowest > 2.8 or (lowest > 2 and above[-1] - lowest < 1.8)
        if not is_dim:
            cut = valleys[0]
            if cut > curve.quantile(0.98):  # the tail of the many drags the valley up to a few positive cells
                cut = min(
                    cut, max(lowest + 0.62 * (above[0] - lowest), 2 * lowest - curve.quantile(0.001), CLEAR)
                )
            return split(max(cut, min(BACKGROUND, above[0] / 2)), VALLEY)
        cut = min(CLEAR, curve.quantile(0.01), lowest / 2)
        return Call(POSITIVE, cut, TWO_PEAKS, 0, curve.median(), valleys[-1])
    peak = (
        float(curve.grid[curve.cells.argmax()])
        if peaks[0] > background
        else curve.median(high=background + 0.5)
    )
    cut, middle = min(CLEAR, peak / 2), curve.median()
    if peak > CLEAR and curve.quantile(0.02) > background:
        return Call(POSITIVE, cut, "one peak, well above background", 0, peak, max(cut, peak - 1.5))
    if is_dark and middle > 1.4 and curve.quantile(0.05) > _DIM:
        cut = float(np.clip(curve.quantile(0.01), 0.6, middle / 2))
        return Call(POSITIVE, cut, "one peak, clear of background", 0, middle, max(CLEAR, middle - 1.5))
    if peak > CLEAR:
        if not np.isnan(apart := _set_apart(steps, expected, 0.15)):
            return split(max(background, apart), APART)
        return Call(UNKNOWN, cut, "one broad peak that reaches down to background", 0, peak, peak)
    end = max(background, 2 * peak - curve.quantile(0.003))
    top = curve.quantile(1 - max(0.002, 5 / curve.size if curve.size > 10 else 0))
    if top > end + 0.5:
        if (bend := curve.shoulder(max(peak + 0.3, 0.6))) < top - 0.5:
            return split(max(end, min(bend, (peak + top) / 2)), SHOULDER)
        if not np.isnan(cut := _set_apart(steps, expected, 0.5)):
            return split(
                max(cut, min(end, cut + 0.5) if background > 1 or curve.quantile(0.01) < -0.3 else 0.6),
                APART,
            )
    if peak >= 1.4 or (curve.median() > 0.8 and curve.quantile(0.98) > peak + 1):
        return Call(UNKNOWN, 2.0, "one peak, between background and clearly positive", 0.5, 3.5, max(top, 3))
    cut = max(CLEAR, min(end, 4))
    if curve.quantile(0.98) < max(end, CLEAR):
        return Call(NEGATIVE, cut, "one peak, at background", peak, cut + CLEAR, cut + 1)
    return Call(UNKNOWN, cut, "one peak with a tail", peak, cut + 1.5, cut + 1)


def _from_other_markers(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the markers' precision matrix, and predict each from all the others by least squares."""
    with library_threads(1):
        precision = np.linalg.inv(centred.T @ centred / len(centred) + 0.01 * np.eye(centred.shape[1]))
        return precision, centred - centred @ (precision / precision.diagonal())


def _without_over_correction(
    steps: np.ndarray, centred: np.ndarray, precision: np.ndarray, at: int
) -> np.ndarray:
    """Give a marker's values, with the cells that too much compensation threw below background put back.

    Spread lifts as many cells of a population as it sinks. So cells are over-corrected if those that resemble
    them in the other markers are hardly ever lifted.
    """
    own = steps[:, at]
    is_sunk = own < -BACKGROUND
    if is_sunk.sum() < max(FEWEST, 0.01 * len(own)) or steps.shape[1] < 2:
        return own
    of_others = precision - np.outer(precision[at], precision[at]) / precision[at, at]  # leaves this one out
    with library_threads(1):
        likeness = centred @ (of_others @ centred[is_sunk].mean(axis=0))
    alike = own[np.argsort(likeness)[-is_sunk.sum() :]]
    is_one_sided = (alike > BACKGROUND).sum() < 0.2 * (alike < -BACKGROUND).sum()
    return np.where(is_sunk, 0, own) if is_one_sided else own


def _set_apart(steps: np.ndarray, expected: np.ndarray, share: float) -> float:
    """Find a cut between a share of cells that other markers expect to be low, and those expected highest."""
    ranked = steps[np.argsort(expected, kind="stable")]
    low, high = ranked[: int(share * len(ranked))], ranked[-max(FEWEST, len(ranked) // 50) :]
    (middle, end), (start, positive) = np.quantile(low, [0.5, 0.9]), np.quantile(high, [0.25, 0.5])
    is_apart = start > end and positive - middle > 1.2 and middle < BACKGROUND
    return max(end, middle + 0.4 * (positive - middle)) if is_apart else np.nan


def _arcsinh_axes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Put background at zero, unless it is raised in nearly all markers, as in counts of antibody tags."""
    raised = np.quantile(np.quantile(values, 0.25, axis=0), 0.3, method="lower")
    ones = np.ones(values.shape[1])
    return (raised if 0 < raised < 2 and values.min() >= 0 and len(ones) > 3 else 0) * ones, ones


def _axes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find background and the size of a step for values on a scale that is not known."""
    low, top = np.quantile(values, [0.02, 0.995], axis=0)
    ones = np.ones(len(low))
    is_standard = np.abs(values.mean(axis=0)).max() < 0.15 and np.abs(values.std(axis=0) - 1).max() < 0.15
    if not is_standard and 2 < top.max() < 13:
        return _arcsinh_axes(values)
    spans = np.maximum(top - low, 1e-6)
    unit = (
        spans / _USUAL_SPAN
        if is_standard
        else max(top.max() - np.median(low), 1e-6) / (_USUAL_SPAN + 1) * ones
    )
    floors = np.array([Curve(column).landscape()[0][0] for column in ((values - low) / unit).T]) * unit + low
    return (floors if is_standard else np.quantile(floors, 0.3, method="lower") * ones), unit

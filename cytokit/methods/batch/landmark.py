"""Landmark normalisation: gaussNorm."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cytokit._core.errors import InputError, listing, require_count
from cytokit._core.log import logger
from cytokit._core.parallel import map_threads
from cytokit.methods.batch.base import Correction, Layout
from cytokit.methods.blocks.density import density

MAX_LANDMARKS = 5
#: Grid points on each side of a peak that its score looks at.
_REACH = 25


@dataclass(kw_only=True)
class GaussNorm(Correction):
    """Move each marker's density peaks to their median places, by Gaussian bumps (flowStats' gaussNorm).

    Markers are treated one by one; give the sample as the batch to normalise each sample. True shifts in
    intensity are erased too. Cells piled up at a marker's lowest or highest value, such as mass cytometry's
    zeros, are ignored and stay put. Where no batch has all of a marker's landmarks, fewer are used.
    The fit has ``landmarks_``, the places that each marker's peaks go to, and each batch's ``confidence_``.

    Parameters
    ----------
    n_landmarks
        The peaks to align, up to 5: one number, or one for each marker, where 0 leaves a marker alone.
    landmarks
        The places for each marker's peaks, instead of the medians.
    min_height
        Peaks lower than this share of the highest are ignored.
    min_distance
        Of two peaks closer than this share of the range, the weaker is ignored.
    """

    name = "landmark"
    citation = "Hahne et al. 2010, Cytometry A 77:121"

    n_landmarks: int | Sequence[int] = 2
    landmarks: Sequence[Sequence[float]] | None = None
    min_height: float = 0.05
    min_distance: float = 0.05

    def _fit(self, values: np.ndarray, members: list[np.ndarray], layout: Layout) -> None:
        counts = self._landmark_counts(values.shape[1])
        ends = np.array([values.min(axis=0), values.max(axis=0)])
        self.piles_ = np.where([np.count_nonzero(values == end, axis=0) > 1 for end in ends], ends, np.nan)
        self.widths_ = np.ones((len(members), len(counts)))

        def find(batch: int) -> list[np.ndarray]:
            weights, found = layout.weights[members[batch]], []
            for marker, column in enumerate(np.ascontiguousarray(values[members[batch]].T)):
                free = (column != self.piles_[:, marker, None]).all(axis=0)
                column, sizes = column[free], weights[free]
                if counts[marker] and len(column) and np.ptp(column) > 0 and sizes.sum() > 1:
                    squares = sizes @ (column - np.average(column, weights=sizes)) ** 2
                    self.widths_[batch, marker] = np.sqrt(squares / (sizes.sum() - 1))
                    found.append(self._scored_peaks(*density(column, sizes)))
                else:
                    found.append(np.empty((2, 0)))
            return found

        by_marker = list(zip(*map_threads(find, range(len(members))), strict=True))
        if self.landmarks is None:
            self.landmarks_ = [_median_places(*pair) for pair in zip(by_marker, counts, strict=True)]
        else:
            self.landmarks_ = [np.sort(np.array(places, float, ndmin=1)) for places in self.landmarks]
        # For each marker, batches x landmarks: where the batch has that landmark, or NaN.
        self.matches_ = [
            np.array([_best_match(places, scores, base) for places, scores in found])
            for found, base in zip(by_marker, self.landmarks_, strict=True)
        ]
        self.confidence_ = pd.Series(_confidence(np.hstack(self.matches_)), self.batches_)
        if folded := [name for batch, name in enumerate(self.batches_) if self._reorders(batch, ends)]:
            logger.warning(
                "In batch %s the landmarks move so far that some cells change their order. "
                "Check the densities, or ask for fewer landmarks.",
                listing(folded),
            )

    def _correct(self, values: np.ndarray, batch: int, labels: dict[str, np.ndarray]) -> np.ndarray:
        return np.where((values == self.piles_[:, None]).any(axis=0), values, self._warp(values, batch))

    def _warp(self, values: np.ndarray, batch: int) -> np.ndarray:
        columns = values.T.astype(np.float64, order="C")
        for column, base, matches, width in zip(
            columns, self.landmarks_, self.matches_, self.widths_[batch], strict=True
        ):
            found = ~np.isnan(matches[batch])
            _register(column, matches[batch, found], base[found], width)
        return columns.T

    def _reorders(self, batch: int, ends: np.ndarray) -> bool:
        return bool((np.diff(self._warp(np.linspace(ends[0], ends[1], 200), batch), axis=0) < 0).any())

    def _scored_peaks(self, grid: np.ndarray, heights: np.ndarray) -> np.ndarray:
        """Give the places and scores of the peaks that count. Tall, sharp peaks score highest."""
        before, here, after, beyond = (heights[at : len(heights) - 3 + at] for at in range(4))
        peaks = 1 + np.flatnonzero((here > before) & (here >= after) & (here > beyond))
        scores, last = np.zeros(len(peaks)), None
        for number, peak in enumerate(peaks):
            if heights[peak] >= self.min_height * heights[peaks].max():
                drops = heights[peak] - heights[max(peak - _REACH, 0) : peak + _REACH + 1]
                scores[number] = max(0, heights[peak] * np.minimum(drops, 3 * drops).sum())
            # As in the original, a peak below zero has no rival.
            if (
                last is None
                or grid[peaks[last]] < 0
                or peak - peaks[last] >= self.min_distance * (len(grid) - 1)
            ):
                last = number
            elif scores[number] > scores[last]:
                scores[last], last = 0, number
            else:
                scores[number] = 0
        return np.array([grid[peaks], scores])[:, scores > 0]

    def _landmark_counts(self, n_markers: int) -> list[int]:
        counts = np.atleast_1d(self.n_landmarks).tolist()
        if self.landmarks is not None:
            counts = [np.size(places) for places in self.landmarks]
        elif np.ndim(self.n_landmarks) == 0:
            counts *= n_markers
        if len(counts) != n_markers:
            raise InputError(f"Landmarks are given for {len(counts)} markers, but {n_markers} are corrected.")
        for count in filter(None, counts):
            require_count("n_landmarks", count, MAX_LANDMARKS)
        if not (0 <= self.min_height <= 1 and 0 < self.min_distance <= 1):
            raise InputError("min_height and min_distance are shares: give them values above 0, up to 1.")
        return counts


def _median_places(peaks: Sequence[np.ndarray], count: int) -> np.ndarray:
    """Take the median place of each landmark. A batch with too few adds each to the nearest."""
    best = [np.sort(places[np.argsort(-scores, kind="stable")[:count]]) for places, scores in peaks]
    count = max(map(len, best))
    if count == 0:
        return np.empty(0)
    full = np.array([places for places in best if len(places) == count])
    rest = np.array([place for places in best if len(places) < count for place in places])
    nearest = np.abs(rest[:, None] - full.mean(axis=0)).argmin(axis=1)
    return np.array([np.median([*full[:, at], *rest[nearest == at]]) for at in range(count)])


def _best_match(places: np.ndarray, scores: np.ndarray, base: np.ndarray) -> np.ndarray:
    """Pair peaks with landmarks in order, for the greatest total of squared score over distance."""
    distances = np.abs(places[:, None] - base)
    gains = scores[:, None] ** 2 / np.where(distances == 0, 0.01, distances)
    # best[k] is the best pairing of the peaks so far with the first k landmarks.
    best = [(0.0, np.full(len(base), np.nan))] * (len(base) + 1)
    for place, gain in zip(places, gains, strict=True):
        earlier = list(best)
        for at in range(len(base)):
            paired = earlier[at][0] + gain[at], np.where(np.arange(len(base)) == at, place, earlier[at][1])
            best[at + 1] = max(earlier[at + 1], best[at], paired, key=lambda option: option[0])
    return best[-1][1]


def _register(values: np.ndarray, places: np.ndarray, goals: np.ndarray, width: float) -> None:
    """Shift all values in place, and add a bump at each landmark for the rest of its way."""
    shifts = goals - places
    if len(shifts) < 2:
        values += shifts.sum()
        return
    common = (shifts.min() + shifts.max()) / 2
    values += common * (len(shifts) > 2)  # the original shifts first with many landmarks, last with two
    for place, shift in zip(places, shifts, strict=True):
        values += (shift - common) * np.exp(-0.5 * np.log(2.7182) * ((values - place) / width) ** 2)
    values += common * (len(shifts) == 2)


def _confidence(matches: np.ndarray) -> np.ndarray:
    """Mark a batch down for each landmark that it lacks, or has where few other batches do."""
    confidence = 0.6 ** np.isnan(matches).sum(axis=1)
    for places in matches.T:
        if (found := ~np.isnan(places)).sum() > 1:
            grid, heights = density(places[found])
            crowd = heights[np.abs(grid - places[found, None]).argmin(axis=1)]
            confidence[found] *= np.select(
                [crowd < crowd.mean() / 4, crowd < crowd.mean() / 3], [0.7, 0.8], 1
            )
    return confidence

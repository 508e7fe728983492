"""Where each known population lies: how far a new sample has drifted, and which of its cells are new."""

import numpy as np
from numpy.typing import ArrayLike

from cytokit._core.storage import Storable
from cytokit.methods.blocks.labelling import UNKNOWN, Labels
from cytokit.methods.blocks.ranks import SortedGroups

_QUARTILES = (0.25, 0.5, 0.75)
_FEWEST_CELLS = 10
#: How far past a population's edge, in tail lengths, a group of cells or one cell stops belonging to it.
_GROUP_GAP, _CELL_GAP = 0.6, 4.0
#: The most that staining may stretch or shrink a marker. More would let a new population pass for an old one.
_MOST_STRETCH = 0.3


class Ranges(Storable):
    """Each population's range on each marker, from drawn ``rows`` of labelled cells."""

    def __init__(self, values: np.ndarray, labels: np.ndarray, rows: np.ndarray, shares: np.ndarray) -> None:
        self.shares = shares / shares.sum()
        levels = (0.01, 0.1, *_QUARTILES, 0.9, 0.99)
        ordered = SortedGroups(values[rows], labels[rows], len(shares))
        quantiles, present = ordered.quantiles(levels).astype(float), ordered.sizes > 0
        lowest, low, *_, high, highest = quantiles.transpose(1, 0, 2)
        self.quartiles = quantiles[:, 2:-2]
        within = np.sqrt(np.mean(((high - low)[present] / 2.56) ** 2, axis=0))
        # Markers that are dark in every population get the panel's usual noise, not their own.
        self.noise = np.maximum(within / 2, max(np.quantile(within, 0.75), 1e-6))
        distinct = np.bincount(labels[np.unique(rows)], minlength=len(shares))  # supercells are drawn often
        doubt = 2 * self.noise / np.sqrt(np.maximum(distinct, 1))[:, None]
        self.edges = np.array([lowest - doubt, highest + doubt])
        # A gate leaves a sharp edge, and nothing of that population should lie past it; a long tail may grow.
        self.tails = np.array([low - lowest, highest - high]) + self.noise
        # Where a population is negative, darker cells are just as negative.
        self.negative = np.abs(lowest) < 0.15 * highest.max(axis=0)

    def drift(self, values: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fit the ``slope * value + offset`` for each marker that moves a sample onto the known ranges."""
        ordered = SortedGroups(values, labels, len(self.shares))
        return self._drift(ordered.quantiles(_QUARTILES), ordered.sizes)

    def distance(self, values: np.ndarray, slope: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """Measure how far a `drift` moves cells on each marker, in SDs of the noise."""
        return np.abs(values * slope + offset - values).mean(axis=0) / self.noise

    def _drift(self, found: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        usable = (sizes >= _FEWEST_CELLS) & (self.shares > 0)
        slope, offset = np.ones(len(self.noise)), np.zeros(len(self.noise))
        if usable.sum() < 3:  # with fewer, drift cannot be told from a new population
            return slope.astype(np.float32), offset.astype(np.float32)
        found, known = (np.concatenate(table[usable], dtype=float) for table in (found, self.quartiles))
        shares = np.minimum(sizes / sizes.sum(), self.shares)[usable].repeat(len(_QUARTILES))
        gaps = known - found
        for _ in range(3):
            # A quartile that the others cannot explain may belong to strangers in that population.
            trust = 1 / (1 + np.square(((slope * found + offset - known) / self.noise) ** 2))
            trust /= shares @ trust
            centre, shift = shares @ (trust * found), shares @ (trust * gaps)
            leverage = trust * (found - centre)
            stretch = (
                shares @ (leverage * gaps) / (shares @ (leverage * (found - centre)) + self.noise**2 / 4)
            )
            stretch = np.clip(stretch, -_MOST_STRETCH, _MOST_STRETCH)
            slope, offset = 1 + stretch, shift - stretch * centre
        return slope.astype(np.float32), offset.astype(np.float32)

    def limits(self, values: np.ndarray, labels: np.ndarray, restained: bool = False) -> np.ndarray:
        """Set the lowest and highest values that each population may have, from typical cells of a sample.

        Single cells are noisy, so the limits are wide. But where the cells past an edge are mostly far past
        it, or form a second mode, they are a population of their own, and the limit is drawn in to part them.
        A ``restained`` sample says nothing of how bright its positive cells should be.
        """
        ordered = SortedGroups(values, labels, len(self.shares))
        found, sizes = ordered.quantiles(_QUARTILES), ordered.sizes
        (slope, offset), blur = self._drift(found, sizes), self._extra_noise(found, sizes)
        # Lower sides are mirrored, so that outwards is upwards on both.
        outward = np.array([-1, 1])[:, None, None]
        edges, tails = outward * self.edges + 2 * blur, self.tails + blur
        drifted = np.maximum(edges, edges + outward * ((self.edges - offset) / slope - self.edges))
        limits = drifted + _CELL_GAP * tails
        # So many cells lie at or beyond each of these, which leaves few edges to look at.
        fewest = np.ceil(fewest_strangers(sizes))
        reach = outward * ordered.at(np.column_stack([fewest - 1, sizes - fewest])).swapaxes(0, 1)
        far, strayed = drifted + _GROUP_GAP * tails, reach > edges + self.noise / 2
        for side, label, marker in np.argwhere((strayed | (reach > far)) & (sizes >= fewest)[:, None]):
            at = side, label, marker
            cells = ordered[label][marker] if side else -ordered[label][marker, ::-1]
            n_past, n_far = len(cells) - cells.searchsorted([drifted[at], far[at]], "right")
            if n_far >= max(n_past / 2, fewest[label]):
                limits[at] = drifted[at]
            elif strayed[at]:
                limits[at] = min(limits[at], valley_beyond(cells, edges[at], self.noise[marker] + blur))
        limits *= outward
        limits[0, self.negative] = -np.inf
        if restained:
            medians = self.quartiles[:, 1]
            known = medians[self.shares > 0]
            limits[1, medians > (known.min(axis=0) + known.max(axis=0) + self.noise) / 2] = np.inf
        return limits.astype(np.float32)

    def _extra_noise(self, found: np.ndarray, sizes: np.ndarray) -> float:
        """Measure how much noisier a sample is on its usual marker, as cells are than supercells."""
        usable = (sizes >= _FEWEST_CELLS) & (self.shares > 0)
        if not usable.any():
            return 0
        now, before = (np.ptp(quartiles[usable], axis=1) / 1.35 for quartiles in (found, self.quartiles))
        return float(np.sqrt(max(0, np.median(np.mean(now**2 - before**2, axis=0)))))


def withhold(values: np.ndarray, found: Labels, limits: np.ndarray) -> Labels:
    """Make cells unknown, with no confidence, if they are outside the limits of their population."""
    labels, scores = found
    outside = (values < limits[0].take(labels, axis=0)) | (values > limits[1].take(labels, axis=0))
    strangers = np.flatnonzero(outside) // values.shape[1]
    strangers = strangers[labels[strangers] != UNKNOWN]
    labels[strangers], scores[strangers] = UNKNOWN, 0
    return labels, scores


def fewest_strangers(n_cells: ArrayLike) -> np.ndarray:
    """Give how many of a population's cells must stray before they are taken for a group of their own."""
    return 5 + 0.01 * np.asarray(n_cells)


def valley_beyond(ordered: np.ndarray, edge: float, noise: float) -> float:
    """Find where to part a second mode beyond ``edge`` from the sorted cells within; else give infinity."""
    n_home = np.searchsorted(ordered, edge)
    home, away = ordered[n_home // 2], ordered[(n_home + len(ordered)) // 2]
    if n_home < max(_FEWEST_CELLS, len(ordered) / 10) or away - home < 2 * noise:
        return np.inf
    points, reach = np.linspace(home, away, 17), (away - home) / 6
    heights = np.searchsorted(ordered, points + reach) - np.searchsorted(ordered, points - reach)
    lowest, peak = heights.min(), min(heights[0], heights[-1])
    is_clear = lowest < 0.7 * peak and peak - lowest > 3 * np.sqrt(peak + lowest)
    return max(edge, points[heights.argmin()]) if is_clear else np.inf

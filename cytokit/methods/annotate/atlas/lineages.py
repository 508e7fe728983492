"""Telling lineages apart: a mixture whose classes are held to the atlas, and learn their look from the cells.

A class's weight for a cell has two factors for each marker: how well the value agrees with the atlas, and how
usual it is among the class's own cells. The second gives each lineage its own autofluorescence and spread.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from cytokit.methods.annotate.atlas.classes import DOUBLET, NOTHING, Class
from cytokit.methods.annotate.atlas.panel import EITHER, PRESENT
from cytokit.methods.blocks.jit import bare_kernel, frozen
from cytokit.methods.blocks.labelling import softmax
from cytokit.methods.blocks.positivity import (
    BACKGROUND,
    CLEAR,
    FEWEST,
    POSITIVE,
    SPLIT,
    UNKNOWN,
    VALLEY,
)

BINS = 64
#: How gradually, in steps of the scale, a cell passes a threshold.
SOFTNESS = 0.15
#: How well a negative, a dim and a bright cell agree with each level, in a definition and as a usual marker.
_DEFINING = {
    "+": (0.001, 1, 1), "-": (1, 0.005, 0.001), "hi": (0.001, 0.02, 1), "lo": (1, 1, 0.001),
    "dim": (0.001, 1, 0.02), EITHER: (1, 1, 1),
}  # fmt: skip
_USUAL = {
    "+": (0.05, 1, 1), "-": (1, 0.05, 0.005), "hi": (0.02, 0.2, 1), "lo": (1, 0.5, 0.05),
    "dim": (0.1, 1, 0.1), EITHER: (1, 1, 1),
}  # fmt: skip
_ROUNDS = 6
#: Markers are not independent within a class, so what is learnt from them counts this much.
_TRUST = 0.6
#: The cells that a class needs before its own look counts as much as the atlas's.
_IMAGINED = 15


class Mixture:
    """The fit of the classes to cells that need no weights. ``calls`` has its final thresholds."""

    def __init__(self, cells: np.ndarray, classes: list[Class], calls: pd.DataFrame) -> None:
        self.classes, self.calls = classes, calls.copy()
        low, high = np.quantile(cells, [0.001, 0.9998], axis=0)
        self.low = np.minimum(low, calls["negative"]).to_numpy(np.float32)
        top = np.maximum(high, calls["threshold"] + calls["unit"]).to_numpy(np.float32)
        self.width = np.maximum(top - self.low, 1e-6) / BINS
        self._centres = self.low[:, None] + (np.arange(BINS) + 0.5) * self.width[:, None]
        self._bins = np.clip((cells - self.low) / self.width, 0, BINS - 1).astype(np.uint8)
        self._levels = np.array([kind.levels for kind in classes]).T
        defining = np.array(
            [[(kind.conditions or {}).get(at, EITHER) for kind in classes] for at in range(len(calls))]
        )
        usual = np.where(defining == EITHER, np.array([kind.usual for kind in classes]).T, EITHER)
        self._usual, self._defining = _weights(usual, _USUAL), _weights(defining, _DEFINING)
        self._glows = (usual == "-") & [kind.is_large for kind in classes]
        self._is_common = np.array([kind.prior == 1 for kind in classes])
        self._is_doublet = np.array([kind.lineage == DOUBLET for kind in classes])
        self._named = np.array(
            [bool(kind.conditions) and kind.lineage not in (DOUBLET, NOTHING) for kind in classes]
        )
        self._cells, self._first, self.is_absent = frozen(cells), calls, np.zeros(len(classes), bool)

    def fit(self, rounds: int = _ROUNDS) -> None:
        """Set the ``table`` of log weights by marker, bin and class, and the cells' ``chances``."""
        priors = np.array([kind.prior for kind in self.classes])
        handicaps = np.array([kind.handicap for kind in self.classes])
        counts, shares = np.zeros((*self._centres.shape, len(priors)), np.float32), priors / priors.sum()
        for done in range(rounds + 1):
            agreement, defining = self._agreement()
            expected = agreement / agreement.sum(axis=1, keepdims=True)
            sizes = counts[0].sum(axis=0)
            learnt = (self._smoothed(counts) + _IMAGINED * expected) / (sizes + _IMAGINED)
            # Only what the atlas leaves open is learnt: the agreement has already counted the rest.
            look = np.log(learnt + 0.02 * expected + 1e-6) - _IMAGINED / (sizes + _IMAGINED) * np.log(
                agreement
            )
            self.table = frozen(np.log(agreement) + min(_TRUST, 2 / np.sqrt(len(look))) * look)
            self.log_prior = frozen(np.log(shares))
            self.chances = softmax(self.logits(self.table, self.log_prior))
            meets = np.exp(self.logits(np.log(defining), 0 * priors))
            meets[:, -1] = 1 - (meets * self._named).max(axis=1)  # the cells of no lineage
            meets *= self.chances
            if done == rounds:
                break
            counts[:] = 0
            _count(self._bins, frozen(meets), counts)
            shares = handicaps * (counts[0].sum(axis=0) + 20 * priors) / len(meets)
            if done >= rounds // 2:
                self._rule_out(counts)
            shares[self.is_absent] = 1e-20
            self._move_thresholds()
            clear = (self.calls["zero"] + CLEAR * self.calls["unit"]).where(~self.calls["fixed"], -np.inf)
            self.calls["bright"] = np.maximum(self.calls["bright"], clear)

    def logits(self, table: np.ndarray, start: np.ndarray) -> np.ndarray:
        """Sum a table over the markers of each fitted cell."""
        return sum_table(self._cells, self.low, self.width, table, start)

    def _rule_out(self, counts: np.ndarray) -> None:
        """Drop the classes that have only taken in strays, given the cells that meet each definition."""
        sizes, given = counts[0].sum(axis=0), self.chances.sum(axis=0)
        for at in np.flatnonzero(self._named):
            kind = self.classes[at]
            least = max(0.4 * given[at], kind.least * len(self.chances))
            self.is_absent[at] |= not least <= sizes[at] <= kind.most * len(self.chances)
            kin = sum(
                size for size, other in zip(sizes, self.classes, strict=True) if other.lineage == kind.lineage
            )
            if (column := kind.must_be_clear) is not None and kin - sizes[at] < 0.05 * kin:
                zero, unit = self.calls[["zero", "unit"]].iloc[column]
                clear = counts[column, self._centres[column] > zero + CLEAR * unit, at].sum()
                self.is_absent[at] |= clear < 0.6 * sizes[at]

    def _agreement(self) -> tuple[np.ndarray, np.ndarray]:
        """Weigh each bin for each class, by all its levels and by its definition alone."""
        cut, bright, negative, positive, unit = (
            self.calls[name].to_numpy()[:, None]
            for name in ("threshold", "bright", "negative", "positive", "unit")
        )
        soft = SOFTNESS * unit * np.where(self.calls["call"] == UNKNOWN, 2, 1)[:, None]

        def states(cut: np.ndarray) -> np.ndarray:
            above, high = (expit((self._centres - at) / soft) for at in (cut, np.maximum(bright, cut)))
            return np.stack([1 - above, above - high, high], axis=2)

        usual, defining = states(cut) @ self._usual, states(cut) @ self._defining
        # Large cells glow and bind antibodies, so they are negative until nearer the positive cells.
        # A doublet, too, needs each of its markers in full.
        is_split = (self.calls["call"] == SPLIT).to_numpy()[:, None]
        raised = np.maximum(cut, np.minimum(negative + 0.6 * (positive - negative), cut + is_split * unit))
        usual = np.where(self._glows[:, None], states(raised) @ self._usual, usual)
        defining = np.where(self._is_doublet, states(raised) @ self._defining, defining)
        return usual * defining, defining

    def _smoothed(self, counts: np.ndarray) -> np.ndarray:
        gaps = (
            np.subtract.outer(np.arange(BINS), np.arange(BINS))
            * (self.width / self.calls["unit"].to_numpy())[:, None, None]
        )
        kernels = np.exp(-0.5 * (gaps / 0.25) ** 2)
        return (kernels / kernels.sum(axis=1, keepdims=True)) @ counts

    def _move_thresholds(self) -> None:
        """Where a marker shows no valley, end its negatives where the lineages that lack it end."""
        counts = np.zeros((*self._centres.shape, len(self.classes)), np.float32)
        _count(self._bins, frozen(self.chances), counts)
        sizes = counts[0].sum(axis=0)
        below, is_there = counts.cumsum(axis=1) / np.maximum(sizes, 1e-9), sizes >= FEWEST
        for at, call in enumerate(self._first.itertuples()):
            if (
                call.reason == VALLEY
                or call.call == POSITIVE
                or call.reason.endswith("control")
                or call.fixed
            ):
                continue
            # A class that was chosen by this marker is no control for it.
            free = np.array([at not in (kind.conditions or ()) for kind in self.classes])
            lacks = self._named & is_there & free & (self._levels[at] == "-")
            if not lacks.any():  # the common lineages that have little of it will do
                lacks = self._named & is_there & free & self._is_common & (self._levels[at] == "lo")
            lacks = (
                lacks
                if lacks.any() or call.call != SPLIT
                else self._named & is_there & (self._levels[at] == "-")
            )
            if (
                sizes[lacks].sum() < 0.02 * sizes.sum()
                or not (others := is_there & ~lacks & ~self._is_doublet).any()
            ):
                # With no lineage to show what negative looks like, only clear signal counts.
                self.calls.at[call.Index, "threshold"] = max(call.threshold, call.zero + 2 * call.unit)
                continue
            pooled = np.average(below[at][:, lacks], axis=1, weights=sizes[lacks])
            negative, end, far = self._centres[at, np.searchsorted(pooled, [0.5, 0.9, 0.98])]
            medians = self._centres[at, (below[at] < 0.5).sum(axis=0).clip(max=BINS - 1)]
            has = others & self._named & np.isin(self._levels[at], PRESENT) & (medians > end)
            positive = np.average(medians[has], weights=sizes[has]) if has.any() else medians[others].max()
            if positive > max(end, negative + call.unit, call.zero + 1.5 * call.unit):
                floor = call.zero + call.unit * (BACKGROUND if call.call == SPLIT else 0.6)
                between = np.clip(far, *(negative + np.array([0.4, 0.55]) * (positive - negative)))
                cut = max(end, between, min(call.threshold, floor))
                bright = max(positive - call.unit / 2, (cut + positive) / 2)
                for name, value in {"call": SPLIT, "threshold": float(cut), "bright": float(bright)}.items():
                    self.calls.at[call.Index, name] = value


def _weights(levels: np.ndarray, table: dict[str, tuple]) -> np.ndarray:
    """Look up markers x classes of levels, as markers x (negative, dim, bright) x classes."""
    return np.array([[table[level] for level in row] for row in levels]).transpose(0, 2, 1)


def sum_table(
    cells: np.ndarray, low: np.ndarray, width: np.ndarray, table: np.ndarray, start: np.ndarray
) -> np.ndarray:
    """Add to ``start`` the table's row for each marker's bin, as cells x classes."""
    sums = np.empty((len(cells), len(start)), np.float32)
    _sum_table(frozen(cells), frozen(low), frozen(1 / width), frozen(table), frozen(start), sums)
    return sums


@bare_kernel
def _sum_table(
    cells: np.ndarray,
    low: np.ndarray,
    scale: np.ndarray,
    table: np.ndarray,
    start: np.ndarray,
    sums: np.ndarray,
) -> None:
    for cell in range(len(cells)):
        row = sums[cell]
        for kind in range(len(start)):
            row[kind] = start[kind]
        for marker in range(len(low)):
            place = (cells[cell, marker] - low[marker]) * scale[marker]
            weights = table[marker, int(min(max(place, 0), table.shape[1] - 1))]
            for kind in range(len(start)):
                row[kind] += weights[kind]


@bare_kernel
def _count(bins: np.ndarray, chances: np.ndarray, counts: np.ndarray) -> None:
    for cell in range(len(bins)):
        row = chances[cell]
        for marker in range(bins.shape[1]):
            totals = counts[marker, bins[cell, marker]]
            for kind in range(len(row)):
                totals[kind] += row[kind]

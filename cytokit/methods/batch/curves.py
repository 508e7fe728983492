"""Smooth increasing curves, one a marker, that carry a batch's values onto the common scale."""

from dataclasses import dataclass

import numpy as np

from cytokit._core.storage import Storable

N_KNOTS = 16
_LEAST_SLOPE = 0.25
#: How fast values may rise from a floor where many cells lie.
STEEPEST_RISE = 3

_steps = np.diff(np.eye(N_KNOTS), axis=0)
_bends = np.diff(_steps, axis=0)
#: Where there are no data, a curve goes straight, then levels off to a shift, and a tiny batch stays put.
_PENALTY = 5 * _bends.T @ _bends + 0.75 * _steps.T @ _steps + 0.01 * np.eye(N_KNOTS)


@dataclass
class MarkerGrid(Storable):
    """Evenly spaced knots on each marker. A curve is a shift at each knot, an array of markers x knots."""

    start: np.ndarray
    step: np.ndarray
    #: The markers that are never negative, as in mass cytometry. Their zeros stay zero.
    floored: np.ndarray
    #: How fast each marker's values may rise from that floor.
    rise: np.ndarray | float = STEEPEST_RISE

    def shifts(self, curves: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Read the shift of each value from its marker's curve."""
        slot, right = self._locate(values)
        below = curves.take(slot)
        return below + (curves.take(slot + 1) - below) * right

    def move(self, values: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """Add shifts, but neither below a floor nor off it."""
        moved = values + shifts
        if self.floored.any():
            held = np.minimum(np.maximum(moved, 0), self.rise * values)
            np.copyto(moved, held, where=self.floored & (values >= 0))
        return moved

    def fit(self, values: np.ndarray, shifts: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Fit curves to the shifts wanted at some values, by penalised least squares."""
        n_markers, (slot, right) = len(self.start), self._locate(values)
        left, slot = 1 - right, slot.ravel()

        def total(terms: np.ndarray, offset: int = 0) -> np.ndarray:
            sums = np.bincount(slot + offset, (weights * terms).ravel(), n_markers * N_KNOTS)
            return sums.reshape(n_markers, N_KNOTS, 1)

        beside = total(left * right) * np.eye(N_KNOTS, k=1)
        normal = (total(left**2) + total(right**2, 1)) * np.eye(N_KNOTS) + beside + beside.mT
        curves = np.linalg.solve(normal + _PENALTY, total(left * shifts) + total(right * shifts, 1))[..., 0]
        return self._increasing(curves).astype(np.float32)

    def _locate(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the knot below each value, as a flat position in the curves, and the way to the next."""
        position = np.clip((values - self.start) / self.step, 0, N_KNOTS - 1)
        knot = np.minimum(np.floor(position), N_KNOTS - 2)
        return knot.astype(np.intp) + N_KNOTS * np.arange(len(self.start)), position - knot

    def _increasing(self, curves: np.ndarray) -> np.ndarray:
        """Mend any stretch where a curve would reorder cells, or nearly."""
        slack = (1 - _LEAST_SLOPE) * self.step[:, None] * np.arange(N_KNOTS)
        rising = curves + slack
        from_above = np.minimum.accumulate(rising[:, ::-1], axis=1)[:, ::-1]
        return (np.maximum.accumulate(rising, axis=1) + from_above) / 2 - slack

"""Compensation by non-negative least squares (Chevrier et al. 2018, Cell Systems 6:612)."""

import numpy as np
from scipy.sparse import csr_array

from cytokit.methods.blocks.jit import frozen, kernel

#: Events that are solved side by side, one in each lane of the processor's vectors.
_LANES = 64
_MOST_SWEEPS = 60
#: An event is solved once no value moves by more than this share of its total.
_TOLERANCE = 1e-10


class NonNegativeSolver:
    """For each event ``y``, the ``x >= 0`` that makes ``|x @ spillover - y|`` least.

    Metals spill a few per cent into a few channels, so coordinate descent on the sparse normal equations
    gains a digit or two with each sweep. Events on which it stalls go to SciPy's active-set solver.
    """

    def __init__(self, spillover: np.ndarray) -> None:
        self.spillover = np.asarray(spillover, np.float64)
        gram = self.spillover @ self.spillover.T
        scale = np.diag(gram)[:, None]
        self._terms = [
            frozen(part, kind)
            for rows in map(csr_array, (self.spillover / scale, np.eye(len(gram)) - gram / scale))
            for part, kind in ((rows.indptr, np.int64), (rows.indices, np.int64), (rows.data, np.float64))
        ]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Compensate events x channels. An event with a missing value is missing in all channels."""
        values = frozen(values)
        out, stalled = np.empty(values.shape, np.float32), np.zeros(len(values), bool)
        _descend(values, out, stalled, *self._terms)
        if stalled.any():
            from scipy.optimize import nnls

            out[stalled] = [nnls(self.spillover.T, event)[0] for event in values[stalled]]
        return out


@kernel
def _descend(
    values: np.ndarray,
    out: np.ndarray,
    stalled: np.ndarray,
    spill_starts: np.ndarray,
    spill_columns: np.ndarray,
    spill: np.ndarray,
    pull_starts: np.ndarray,
    pull_columns: np.ndarray,
    pull: np.ndarray,
) -> None:
    n_events, n_channels = values.shape
    x, target = np.zeros((n_channels, _LANES)), np.zeros((n_channels, _LANES))
    new, moved, total = np.zeros(_LANES), np.zeros(_LANES), np.zeros(_LANES)
    for first in range(0, n_events, _LANES):
        count = min(_LANES, n_events - first)
        total[:] = 0
        for channel in range(n_channels):
            for lane in range(count):
                x[channel, lane] = values[first + lane, channel]
                total[lane] += abs(x[channel, lane])
        target[:] = 0
        for channel in range(n_channels):
            for at in range(spill_starts[channel], spill_starts[channel + 1]):
                _add(target[channel], x[spill_columns[at]], spill[at])
        for _ in range(_MOST_SWEEPS):
            moved[:] = 0
            for channel in range(n_channels):
                own, start = x[channel], target[channel]
                for lane in range(len(new)):
                    new[lane] = start[lane]
                for at in range(pull_starts[channel], pull_starts[channel + 1]):
                    _add(new, x[pull_columns[at]], pull[at])
                for lane in range(len(new)):
                    value = new[lane] if new[lane] > 0 else 0.0
                    moved[lane] += abs(value - own[lane])
                    own[lane] = value
            n_stalled = 0
            for lane in range(count):
                stalled[first + lane] = moved[lane] > _TOLERANCE * total[lane]
                n_stalled += stalled[first + lane]
            if not n_stalled:
                break
        for lane in range(count):
            is_whole = np.isfinite(total[lane])
            for channel in range(n_channels):
                out[first + lane, channel] = x[channel, lane] if is_whole else np.nan


@kernel
def _add(sums: np.ndarray, values: np.ndarray, weight: float) -> None:
    for lane in range(len(sums)):
        sums[lane] += weight * values[lane]

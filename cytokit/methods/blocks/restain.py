"""Moving a sample that was stained quite otherwise onto known populations, one line for each marker."""

import numpy as np

from cytokit._core.storage import Storable
from cytokit.methods.blocks.gaussians import best_line
from cytokit.methods.blocks.labelling import softmax
from cytokit.methods.blocks.ranges import Ranges

N_CELLS = 600
_ENDS = 0.05, 0.95
_ROUNDS = 8
_FREEDOM = 5
_MOST_STRETCH = 3
#: A sample is moved only if that makes its values twice as likely, marker for marker.
_LEAST_GAIN = np.log(2)
#: Its populations must then spread over this many noise SDs on some marker. One alone fits anywhere.
_LEAST_SPREAD = 1.5
#: If this share of a sample fits as it is, its staining is the same, and the other cells are new ones.
_AT_HOME = 0.05

Line = tuple[np.ndarray, np.ndarray]


class Restaining(Storable):
    """The populations as a mixture of Student's t distributions, from typical known ``cells``."""

    def __init__(self, ranges: Ranges, cells: np.ndarray) -> None:
        present = ranges.shares > 0
        low, self.centres, high = ranges.quartiles[present].swapaxes(0, 1)
        self.spreads = np.hypot((high - low) / 1.35, ranges.noise / 2)
        self.shares, self.noise = ranges.shares[present], ranges.noise
        self.ends = np.quantile(cells, _ENDS, axis=0)
        own = self._weigh(cells, self.shares)[0]
        self.own_fit, self.usual_fit = own.mean(), np.quantile(own, 0.25)

    def line(self, cells: np.ndarray) -> Line | None:
        """Give the ``slope * value + offset`` that typical cells of a sample need, if they plainly do."""
        as_it_is = self._weigh(cells, self.shares)[0].mean()
        if as_it_is > self.own_fit - _LEAST_GAIN or self.share_at_home(cells) > _AT_HOME:
            return None
        return self.search(cells, _LEAST_SPREAD, as_it_is + _LEAST_GAIN)

    def share_at_home(self, cells: np.ndarray) -> float:
        """Give the share of cells that fit as well as three quarters of the known ones do."""
        return float((self._weigh(cells, self.shares)[0] > self.usual_fit).mean())

    def search(self, cells: np.ndarray, least_spread: float, least_fit: float = -np.inf) -> Line | None:
        """Search for the line under which cells are likeliest, unless they are one population.

        They are if no marker's populations spread over ``least_spread`` noise SDs.
        """
        low, high = np.quantile(cells, _ENDS, axis=0)
        same = np.ones(len(low))
        stretch = np.ptp(self.ends, axis=0) / np.maximum(high - low, 1e-6)
        stretch = stretch.clip(1 / _MOST_STRETCH, _MOST_STRETCH)
        starts = (same, 0 * same), (same, self.ends[0] - low), (stretch, self.ends[0] - stretch * low)
        fit, shares, line = max((self._climb(cells, *start) for start in starts), key=lambda found: found[0])
        spread = np.sqrt(shares @ (self.centres - shares @ self.centres) ** 2) / self.noise
        return line if fit > least_fit and spread.max() > least_spread else None

    def _weigh(self, cells: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give each cell's log density for a marker, its chances, and its squared distances."""
        squares = ((cells[:, None] - self.centres) / self.spreads) ** 2
        logs = np.log(shares) - np.log(self.spreads).sum(axis=1)
        logs = logs - (_FREEDOM + 1) / 2 * np.log1p(squares / _FREEDOM).sum(axis=2)
        return np.logaddexp.reduce(logs, axis=1) / cells.shape[1], softmax(logs), squares

    def _climb(
        self, cells: np.ndarray, slope: np.ndarray, offset: np.ndarray
    ) -> tuple[float, np.ndarray, Line]:
        """Fit the line and the frequencies by EM."""
        fit, chances, squares = self._weigh(cells * slope + offset, self.shares)
        for _ in range(_ROUNDS):
            pulls = chances[..., None] * (_FREEDOM + 1) / (_FREEDOM + squares) / self.spreads**2
            weights = pulls.sum(axis=1)
            goals = (pulls * self.centres).sum(axis=1) / weights
            slope, offset = best_line(cells, goals, weights, _MOST_STRETCH)
            shares = 0.7 * chances.mean(axis=0) + 0.3 * self.shares
            fit, chances, squares = self._weigh(cells * slope + offset, shares)
        line = slope.astype(np.float32), offset.astype(np.float32)
        return fit.mean() + np.log(slope).mean(), chances.mean(axis=0), line

"""flowFP fingerprints."""

from dataclasses import dataclass

import numpy as np

from cytokit._core.errors import require_count
from cytokit.methods.outcome.cohort import Cohort, Tube
from cytokit.methods.outcome.features.base import Features
from cytokit.methods.outcome.features.clusters import readable_names


@dataclass(kw_only=True)
class FlowFP(Features):
    """A sample's share of cells in each of many boxes that hold equally many training cells.

    Each box is halved at the median of its marker of highest variance, so markers need comparable scales.
    flowFP parts tied values by tiny offsets; here ties stay together, on the side that halves best.

    Parameters
    ----------
    depth
        The number of halvings, which give ``2 ** depth`` boxes. It is lowered to leave 8 pooled cells a box.
    n_cells
        The number of training cells to pool.
    on
        The markers to split on; by default, the type markers.
    medians
        Also take the median of every marker in every box.
    """

    name = "flowfp"
    citation = "Rogers & Holyst 2009, Adv Bioinformatics 2009:193947"

    depth: int = 8
    n_cells: int = 200_000

    def _fit(self, cohort: Cohort) -> list[str]:
        require_count("depth", self.depth, 14)
        pool = self._pool(cohort, self.n_cells)
        depth = max(1, min(self.depth, int(np.log2(len(pool))) - 3))
        # A binary heap: box 1 is everything, and box b splits into 2b and 2b + 1.
        self.axes_, self.cuts_ = np.zeros(2**depth, np.intp), np.full(2**depth, np.inf, np.float32)
        boxes = {1: pool}
        for box in range(1, 2**depth):
            cells = boxes.pop(box)
            if len(cells):
                axis = self.axes_[box] = cells.var(axis=0, dtype=np.float64).argmax()
                cut = np.median(cells[:, axis])
                if (cells[:, axis] < cut).sum() > (cells[:, axis] > cut).sum():
                    cut = np.nextafter(cut, -np.inf)
                self.cuts_[box] = cut
            above = cells[:, self.axes_[box]] > self.cuts_[box]
            boxes[2 * box], boxes[2 * box + 1] = cells[~above], cells[above]
        return readable_names(pool, self._descend(pool), 2**depth, self._defining_markers, "box")

    def _assign(self, tube: Tube) -> np.ndarray:
        return self._descend(self._defining(tube))

    def _descend(self, values: np.ndarray) -> np.ndarray:
        boxes, starts = np.ones(len(values), np.intp), np.arange(len(values)) * values.shape[1]
        while boxes[0] < len(self.cuts_):
            boxes = 2 * boxes + (values.take(starts + self.axes_[boxes]) > self.cuts_[boxes])
        return boxes - len(self.cuts_)

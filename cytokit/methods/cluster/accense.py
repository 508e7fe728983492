"""ACCENSE: the density peaks of a t-SNE map."""

from dataclasses import dataclass

import numpy as np

from cytokit._core.errors import require_positive
from cytokit.methods.blocks.downsampling import downsample_by_density
from cytokit.methods.blocks.jit import frozen
from cytokit.methods.blocks.modes import renumber
from cytokit.methods.blocks.nearest import nearest_centre
from cytokit.methods.blocks.neighbours import neighbour_vote
from cytokit.methods.blocks.sampling import subsample
from cytokit.methods.blocks.tsne import tsne
from cytokit.methods.cluster.base import Clusterer
from cytokit.methods.cluster.landscape import plateau_peaks


@dataclass(kw_only=True)
class ACCENSE(Clusterer):
    """Cells are thinned where they are crowded, mapped by t-SNE, and given to the nearest density peak.

    This follows the publication's outline, with DensVM's search for the bandwidth. The later application
    clusters the map by k-means or DBSCAN instead.

    Parameters
    ----------
    perplexity
        That of t-SNE.
    max_cells
        About the most cells on the map, drawn by density from four times as many. They vote on the others.
    """

    name = "accense"
    citation = "Shekhar, Brodin, Davis & Chakraborty 2014, PNAS 111:202"
    scaling = "Maps 10,000 cells, which vote on the rest"
    verified = "Follows the publication's outline; planted populations only"

    perplexity: float = 30
    max_cells: int = 10_000

    def _fit(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        require_positive("perplexity", self.perplexity)
        rows, weights = subsample(weights, 4 * self.max_cells, rng)
        if len(rows) > self.max_cells:
            kept = downsample_by_density(values[rows], self.max_cells, rng, weights=weights)
            rows = rows[kept] if len(kept) else rows[:1]
            weights = np.ones(len(rows))  # the draw has used them
        self.reference_ = frozen(values[rows])
        self.map_ = tsne(self.reference_, rng, perplexity=self.perplexity)
        self.reference_labels_ = renumber(nearest_centre(self.map_, plateau_peaks(self.map_, weights))[0])
        return self._assign(values)

    def _assign(self, values: np.ndarray) -> np.ndarray:
        return neighbour_vote(self.reference_, self.reference_labels_, values)

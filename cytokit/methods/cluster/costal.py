"""CosTaL: Leiden communities among neighbours by cosine, weighed by Tanimoto's coefficient."""

from dataclasses import dataclass

import numpy as np

from cytokit._core.errors import require_count, require_positive
from cytokit.methods.blocks.geometry import directions
from cytokit.methods.blocks.graphs import cluster_links, neighbour_graph, weigh_nodes
from cytokit.methods.blocks.leiden import leiden
from cytokit.methods.blocks.neighbours import nearest_neighbours, neighbour_vote
from cytokit.methods.cluster.base import SampledClusterer


@dataclass(kw_only=True)
class CosTaL(SampledClusterer):
    """Communities in a graph that finds neighbours by angle, and then weighs them by brightness too.

    Angles are taken at zero, so give it transformed values that have not been centred.

    Parameters
    ----------
    n_neighbors
        The neighbours of each cell. More give fewer clusters; Liu et al. 2025 use 30.
    resolution
        Higher gives more clusters.
    n_iterations
        The rounds of the Leiden algorithm.
    max_cells
        The most cells in the graph. They vote on the others.
    """

    name = "costal"
    citation = "Li et al. 2023, Brief Bioinform 24:bbad157"
    scaling = "Fits 100,000 cells, which vote on the rest"
    verified = "Labels of the original: mean ARI 0.84 on the gated panel, as between its own seeds"

    n_neighbors: int = 10
    resolution: float = 0.8
    n_iterations: int = 10
    max_cells: int = 100_000

    def _cluster(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        require_count("n_neighbors", self.n_neighbors, 1000)
        require_positive("resolution", self.resolution)
        neighbours, _ = nearest_neighbours(directions(values), self.n_neighbors)
        graph = neighbour_graph(neighbours, tanimoto(values, neighbours))
        graph = weigh_nodes(graph + graph.T - graph * graph.T, weights)
        labels = leiden(graph, rng, resolution=self.resolution, n_iterations=self.n_iterations)
        self.graph_ = cluster_links(graph, labels)
        return labels

    def _assign(self, values: np.ndarray) -> np.ndarray:
        return neighbour_vote(directions(self.reference_), self.reference_labels_, directions(values))


def tanimoto(values: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Score each link by x.y / (x.x + y.y - x.y): at least 0, and 1 between two rows of zeros."""
    products = np.empty(neighbours.shape, np.float32)
    for place, others in enumerate(neighbours.T):
        products[:, place] = np.einsum("ij,ij->i", values, values[others])
    squares = np.einsum("ij,ij->i", values, values)
    unions = squares[:, None] + squares[neighbours] - products
    return np.divide(products, unions, out=np.ones_like(products), where=unions > 0).clip(0, 1)

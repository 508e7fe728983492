"""PhenoGraph and Leiden: communities in a graph of neighbours."""

from dataclasses import dataclass

import numpy as np

from cytokit._core.errors import InputError, require_count, require_positive
from cytokit.methods.blocks.graphs import (
    cluster_links,
    fuzzy_graph,
    jaccard,
    louvain,
    neighbour_graph,
    weigh_nodes,
)
from cytokit.methods.blocks.leiden import leiden
from cytokit.methods.blocks.neighbours import nearest_neighbours
from cytokit.methods.cluster.base import SampledClusterer


@dataclass(kw_only=True)
class PhenoGraph(SampledClusterer):
    """Louvain communities in a graph whose links weigh the neighbours that two cells share.

    Parameters
    ----------
    n_neighbors
        The neighbours of each cell. More give fewer clusters.
    resolution
        Above 1 gives more clusters.
    min_size
        Communities of no more cells than this are noise.
    n_starts
        Runs of Louvain, of which the most modular is kept. The original goes on until 20 bring no gain.
    max_cells
        The most cells in the graph. Their nearest five vote on each of the others.
    """

    name = "phenograph"
    citation = "Levine et al. 2015, Cell 162:184"
    scaling = "Fits 100,000 cells, which vote on the rest"
    verified = "The phenograph package: equal graph, and ARI 0.99 on 3,000 Levine cells"

    n_neighbors: int = 30
    resolution: float = 1.0
    min_size: float = 10
    n_starts: int = 6
    max_cells: int = 100_000

    def _cluster(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        require_count("n_neighbors", self.n_neighbors, 1000)
        require_positive("resolution", self.resolution)
        neighbours, _ = nearest_neighbours(values, self.n_neighbors)
        graph = weigh_nodes(neighbour_graph(neighbours, jaccard(neighbours)), weights)
        labels = louvain(graph, rng, resolution=self.resolution, n_starts=self.n_starts)
        large = np.bincount(labels, weights) > self.min_size
        if not large.any():
            raise InputError(f"PhenoGraph found no community of over {self.min_size} cells. Lower min_size.")
        labels = np.where(large, large.cumsum() - 1, -1)[labels]
        self.graph_ = cluster_links(graph, labels)
        return labels


@dataclass(kw_only=True)
class Leiden(SampledClusterer):
    """Leiden communities in scanpy's graph of neighbours, built on the markers themselves.

    Parameters
    ----------
    n_neighbors
        The size of a neighbourhood, with the cell itself.
    resolution
        Higher gives more clusters.
    max_cells
        The most cells in the graph. Their nearest five vote on each of the others.
    """

    name = "leiden"
    citation = "Traag, Waltman & van Eck 2019, Sci Rep 9:5233"
    scaling = "Fits 100,000 cells, which vote on the rest"
    verified = "As modular as leidenalg's result, on a graph equal to scanpy's"

    n_neighbors: int = 15
    resolution: float = 1.0
    max_cells: int = 100_000

    def _cluster(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        require_count("n_neighbors", self.n_neighbors, 1000)
        require_positive("resolution", self.resolution)
        graph = fuzzy_graph(*nearest_neighbours(values, max(1, self.n_neighbors - 1)))
        graph = weigh_nodes(graph, weights)
        labels = leiden(graph, rng, resolution=self.resolution)
        self.graph_ = cluster_links(graph, labels)
        return labels

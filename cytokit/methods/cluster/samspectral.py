"""SamSPECTRAL: spectral clustering of small communities that cover the cells evenly."""

from dataclasses import dataclass

import numpy as np

from cytokit._core.errors import InputError, require_count, require_positive
from cytokit._core.parallel import map_chunks
from cytokit.methods.blocks.geometry import directions, gaussian_kernel, squared_distances, unit_range
from cytokit.methods.blocks.jit import bare_kernel, frozen
from cytokit.methods.blocks.kmeans import kmeans
from cytokit.methods.blocks.merging import line_residuals
from cytokit.methods.blocks.modes import renumber
from cytokit.methods.blocks.nearest import nearest_centre, to_panels
from cytokit.methods.blocks.simd import LANES, lane_numbers, load, lowest, splat, where_less
from cytokit.methods.cluster.base import SampledClusterer

_EIGENVALUES = 60


@dataclass(kw_only=True)
class SamSPECTRAL(SampledClusterer):
    """Spectral clusters of communities of cells, joined where they are well connected.

    It was made for a few markers. With dozens, most communities touch no other, and their cells are noise:
    lower ``sigma``. The package has no default for that or ``separation``; these are from Liu et al. 2025.

    Parameters
    ----------
    sigma
        Two cells conduct exp(-2 sigma d²), with markers scaled from 0 to 1. Higher gives more clusters.
    separation
        A cluster joins another if their best link is this share of its best inner one. Higher joins fewer.
    n_spectral
        The spectral clusters before joining. By default, the knee in the eigenvalues, and at least 15.
    n_communities
        Roughly the most communities.
    n_starts
        The k-means++ starts, where the original makes 1,000 random ones.
    max_cells
        The most cells to cluster, for time grows with their square. They vote on the others.
    """

    name = "samspectral"
    citation = "Zare, Shooshtari, Gupta & Brinkman 2010, BMC Bioinformatics 11:403"
    scaling = "Fits 20,000 cells, which vote on the rest"
    verified = "Labels of SamSPECTRAL 1.37 in R: ARI 0.83 to 0.94 on three gated sets"

    sigma: float = 150
    separation: float = 0.39
    n_spectral: int | None = None
    n_communities: int = 3000
    n_starts: int = 10

    def _cluster(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        require_positive("sigma", self.sigma)
        require_positive("separation", self.separation)
        require_count("n_communities", self.n_communities, 10_000)
        if self.n_spectral is not None:
            require_count("n_spectral", self.n_spectral, self.n_communities, "n_communities")
        order = rng.permutation(len(values))
        points = unit_range(values[order], values.min(axis=0), values.max(axis=0))
        points -= points.mean(axis=0)
        community, reach = faithful_sample(points, self.n_communities)
        links = conductances(points, weights[order], community, reach, self.sigma)
        connected = np.flatnonzero(links.any(axis=1))
        if len(connected) == 0:
            raise InputError("SamSPECTRAL found no links between cells. Lower sigma, or use fewer markers.")
        labels = np.full(len(links), -1)
        links = links[np.ix_(connected, connected)]
        labels[connected] = connect(links, self._spectral_clusters(links, rng), self.separation)
        return labels[community][np.argsort(order)]

    def _spectral_clusters(self, links: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        from scipy.linalg import eigh
        from scipy.sparse.csgraph import connected_components

        n_parts, part = connected_components(links > 0, directed=False)
        n_wanted = self.n_spectral or _EIGENVALUES
        if n_parts >= n_wanted:  # each has an eigenvalue of 1, so the eigenvectors only tell them apart
            return part
        scale, found = links.sum(axis=1) ** -0.5, []
        for rows in (np.flatnonzero(part == number) for number in range(n_parts)):
            block = links[np.ix_(rows, rows)] * scale[rows] * scale[rows, None]
            values, vectors = eigh(block, subset_by_index=(max(0, len(rows) - n_wanted), len(rows) - 1))
            values[-1] = 1 + 1e-12  # so that rounding cannot rank a part's first vector below a second
            found += [(value, rows, vector) for value, vector in zip(values, vectors.T, strict=True)]
        found = sorted(found, key=lambda item: -item[0])[:n_wanted]
        found = found[: self.n_spectral or max(15, n_parts, knee(np.array([item[0] for item in found])))]
        embedding = np.zeros((len(links), len(found)))
        for column, (_, rows, vector) in enumerate(found):
            embedding[rows, column] = vector
        embedding = frozen(directions(embedding))
        starts = [kmeans(embedding, len(found), rng) for _ in range(self.n_starts)]
        return renumber(min(starts, key=lambda start: nearest_centre(embedding, start[0])[1].sum())[1])


def faithful_sample(points: np.ndarray, most: int) -> tuple[np.ndarray, float]:
    """Let each unclaimed cell in turn claim those within a reach, tuned to give about ``most`` groups."""
    points, (n_cells, n_markers) = frozen(points), points.shape
    n_distinct, reach, attempts = len(np.unique(points, axis=0)), 0.5 * most ** (-1 / n_markers), 0
    while True:
        community = np.empty(n_cells, np.int32)
        count = _claim(points, reach**2, to_panels(np.full(points.shape, np.inf, np.float32)), community)
        attempts += 1
        if count <= 1.1 * most and (count > 0.475 * most or count == n_distinct or attempts >= 50):
            return community, reach
        reach *= (count / most) ** (1 / n_markers)


def conductances(
    points: np.ndarray, weights: np.ndarray, community: np.ndarray, reach: float, sigma: float
) -> np.ndarray:
    """Sum the kernel over the cells of each two communities. For far ones, their founders stand in."""
    order = np.argsort(community, kind="stable")
    points, weights = points[order], weights[order].astype(np.float32)
    edges = np.r_[0, np.bincount(community).cumsum()]
    founders, sizes = points[edges[:-1]], np.add.reduceat(weights, edges[:-1])
    near = np.triu(squared_distances(founders, founders) <= (4 * reach) ** 2, 1)
    links = np.triu(gaussian_kernel(founders, founders, 2 * sigma) * sizes * sizes[:, None], 1)
    owner = community[order]

    def sum_exactly(group: slice) -> None:
        partners = near[group].any(axis=0)
        if not partners.any():
            return
        theirs = np.flatnonzero(partners[owner])
        others, sums = points[theirs], np.zeros((group.stop - group.start, len(theirs)), np.float32)
        for start in range(edges[group.start], edges[group.stop], 128):
            ours = slice(start, min(start + 128, edges[group.stop]))
            members = (owner[ours] == np.arange(group.start, group.stop)[:, None]) * weights[ours]
            sums += members @ gaussian_kernel(points[ours], others, 2 * sigma)
        exact = np.add.reduceat(
            sums * weights[theirs], np.unique(owner[theirs], return_index=True)[1], axis=1
        )
        links[group, partners] = np.where(near[group, partners], exact, links[group, partners])

    map_chunks(sum_exactly, len(founders), 16)
    return np.round(links + links.T.astype(np.float64), 6)


def knee(eigenvalues: np.ndarray) -> int:
    """Count the eigenvalues up to where they leave 1 and meet the line that the others follow."""
    x = np.arange(len(eigenvalues))

    def misfit(at: int) -> float:
        return np.abs(1 - eigenvalues[:at]).sum() + np.abs(line_residuals(x[at:], eigenvalues[at:])).sum()

    if len(x) < 4:
        return len(x)
    at = min(range(2, len(x) - 1), key=misfit)
    above = eigenvalues >= np.polyval(np.polyfit(x[at:], eigenvalues[at:], 1), x)
    return at + 1 + int(above[at - 1 :].argmax())


def connect(links: np.ndarray, labels: np.ndarray, separation: float) -> np.ndarray:
    """Join clusters by their strongest links: first pairs that draw each other, then one-sided ones."""
    order = np.argsort(labels, kind="stable")
    starts = np.unique(labels[order], return_index=True)[1]
    best = np.maximum.reduceat(np.maximum.reduceat(links[order], starts)[:, order], starts, axis=1)
    inner = best.diagonal().copy()
    np.fill_diagonal(best, 0)
    while True:
        pull = best / np.maximum(inner, 1e-30)[:, None]
        if len(mutual := np.argwhere(np.minimum(pull, pull.T) >= 1)):
            guest, host = mutual[0]
        elif len(drawn := np.flatnonzero(pull.max(axis=1) >= separation)):
            guest, host = drawn[0], pull[drawn[0]].argmax()
        else:
            return renumber(labels)
        inner[host] = max(inner[host], inner[guest], best[guest, host])
        best[host] = best[:, host] = np.maximum(best[host], best[guest])
        best[guest] = best[:, guest] = best[host, host] = 0
        labels = np.where(labels == guest, host, labels)


@bare_kernel
def _claim(points: np.ndarray, limit: float, founders: np.ndarray, community: np.ndarray) -> int:
    """Put each cell with the first founder whose squared gap on every marker is below the limit."""
    n_founders, n_markers = 0, points.shape[1]
    for row in range(len(points)):
        community[row] = n_founders
        for panel in range((n_founders + LANES - 1) // LANES):
            widest = splat(0)
            for marker in range(n_markers):
                gap = load(founders, (panel * n_markers + marker) * LANES) - splat(points[row, marker])
                widest = where_less(widest, gap * gap, gap * gap, widest)
            lane = lowest(where_less(widest, splat(limit), lane_numbers(), splat(LANES)))
            if lane < LANES:
                community[row] = panel * LANES + int(lane)
                break
        if community[row] == n_founders:
            for marker in range(n_markers):
                founders[n_founders // LANES, marker, n_founders % LANES] = points[row, marker]
            n_founders += 1
    return n_founders

"""CytoNorm."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytokit._core.errors import InputError, listing, require_count
from cytokit._core.log import logger
from cytokit._core.parallel import map_threads
from cytokit.methods.batch.base import Correction, Layout, chunks, control_batches
from cytokit.methods.blocks.density import quantiles
from cytokit.methods.blocks.jit import kernel
from cytokit.methods.blocks.sampling import subsample
from cytokit.methods.cluster import FlowSOM

_SOM_CELLS = 1_000_000


@dataclass(kw_only=True)
class CytoNorm(Correction):
    """Match each marker's quantiles between batches within FlowSOM's metaclusters, by monotone splines.

    It learns from the control specimens that every batch has. Without controls, all of a batch's cells
    stand in for one, which assumes that the batches hold similar samples. It follows the R package's
    source, and its quantiles and splines equal R's.

    Parameters
    ----------
    n_clusters
        The metaclusters, found on the type markers unless clusters are given. They must not split by
        batch: if they do, ask for fewer. 1 is plain quantile normalisation.
    grid
        The map's width and height.
    n_quantiles
        How many evenly spaced quantiles are matched.
    min_cells
        A batch with no more control cells than this in a cluster is left alone there.
    reference
        The batch whose quantiles are the goal, instead of the mean of all.
    limits
        Values that every spline keeps fixed, such as ``(0, 8)``. By default they are each marker's lowest
        and highest value in the study, so corrected values stay in that range. R's default is none, ``()``,
        which can throw cells far out if they lie beyond the controls' quantiles.
    """

    name = "cytonorm"
    citation = "Van Gassen et al. 2020, Cytometry A 97:268"
    accepts = ("control", "cluster")
    recalls = ("cluster",)

    n_clusters: int = 10
    grid: tuple[int, int] = (15, 15)
    n_quantiles: int = 99
    min_cells: int = 50
    reference: str | None = None
    limits: Sequence[float] | None = None
    random_state: int | None = None

    def _fit(self, values: np.ndarray, members: list[np.ndarray], layout: Layout) -> None:
        require_count("n_quantiles", self.n_quantiles, 1000)
        reference, is_control = self._batch_number(self.reference), _control_cells(layout)
        clusters, n_clusters = self._cluster(values, np.flatnonzero(is_control), layout)
        levels = np.arange(1, self.n_quantiles + 1) / (self.n_quantiles + 1)
        limits = (
            np.c_[values.min(axis=0), values.max(axis=0)] if self.limits is None else np.array(self.limits)
        )

        def measure(rows: np.ndarray) -> np.ndarray:
            table = np.full((n_clusters, values.shape[1], len(levels) + limits.shape[-1]), np.nan)
            for cluster in range(n_clusters):
                part = rows[clusters[rows] == cluster]
                if (weights := layout.weights[part]).sum() > max(self.min_cells, 0):
                    found = np.array([quantiles(at, levels, weights) for at in values[part].T])
                    is_flat = (np.ptp(found, axis=1, keepdims=True) == 0) & (self.limits is None)
                    table[cluster] = np.c_[found, np.where(is_flat, found[:, :1], limits)]
            return table

        knots = np.array(map_threads(measure, members))
        self.fitted_ = ~np.isnan(knots[..., 0, 0])
        mean = np.nansum(knots, axis=0) / np.maximum(self.fitted_.sum(axis=0), 1)[:, None, None]
        self.knots_, self.goal_ = knots, mean if reference is None else knots[reference].copy()
        if reference is not None:
            self.fitted_ &= self.fitted_[reference]
        if len(unfitted := self.batches_[~self.fitted_.any(axis=1)]):
            logger.warning(
                "Batch %s has too few cells in every cluster, and is left as it is.", listing(unfitted)
            )

    def _correct(self, values: np.ndarray, batch: int, labels: dict[str, np.ndarray]) -> np.ndarray:
        clusters = labels["cluster"] if "cluster" in labels else self._predict(values)
        corrected = values.copy()
        for cluster in np.flatnonzero(self.fitted_[batch]):
            if len(rows := np.flatnonzero(clusters == cluster)):
                corrected[rows] = monotone_splines(
                    self.knots_[batch, cluster], self.goal_[cluster], values[rows]
                )
        return corrected

    def _cluster(self, values: np.ndarray, controls: np.ndarray, layout: Layout) -> tuple[np.ndarray, int]:
        """Label the control cells, and give the rest -1."""
        clusters = np.full(len(values), -1)
        if "cluster" in layout.labels:
            clusters[controls] = layout.labels["cluster"].codes[controls]
            return clusters, len(self.levels_["cluster"])
        self.lineage_ = np.arange(values.shape[1])[layout.lineage]
        self.flowsom_ = None
        if self.n_clusters != 1:
            rng = np.random.default_rng(self.random_state)
            rows, weights = subsample(layout.weights[controls], _SOM_CELLS, rng)
            flowsom = FlowSOM(n_clusters=self.n_clusters, grid=self.grid, random_state=self.random_state)
            cells = values[controls[rows]][:, layout.lineage]
            self.flowsom_ = flowsom.fit(cells, sample_weight=weights).without_cells()
        map_threads(lambda part: clusters.put(part, self._predict(values[part])), chunks(controls))
        return clusters, self.n_clusters

    def _predict(self, values: np.ndarray) -> np.ndarray:
        if self.flowsom_ is None:
            return np.zeros(len(values), int)
        return self.flowsom_.predict(values.take(self.lineage_, axis=1))


def _control_cells(layout: Layout) -> np.ndarray:
    if "control" not in layout.labels:
        return np.ones(len(layout.batches), bool)
    runs = control_batches(layout, "CytoNorm")
    everywhere = runs.all(axis=1).to_numpy()
    if not everywhere.any():
        lacking = runs.columns[~runs.loc[runs.sum(axis=1).idxmax()]] if len(runs) else runs.columns
        raise InputError(
            f"CytoNorm needs one control specimen in every batch, but batch {listing(lacking)} lacks it. "
            "Give a specimen the same name in each batch, or leave out control_key= to pool all samples."
        )
    return np.append(everywhere, False)[layout.labels["control"].codes]


def monotone_splines(knots: np.ndarray, goals: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Send cells x markers through each marker's knots to its goals, as R's ``splinefun("monoH.FC")`` does.

    Tied knots share their mean goal, the ends go on straight, and a marker with one distinct knot is kept.
    """
    order = np.argsort(knots, axis=1)
    knots, goals = (np.take_along_axis(table, order, axis=1) for table in (knots, goals))
    columns = np.array(values.T, np.float32, order="C")
    _apply_splines(knots, goals, columns, np.empty((3, knots.shape[1])), np.empty(len(values), np.uint32))
    return columns.T


@kernel
def _apply_splines(
    knots: np.ndarray, goals: np.ndarray, columns: np.ndarray, work: np.ndarray, lefts: np.ndarray
) -> None:
    x, y, slopes = work[0], work[1], work[2]
    for marker in range(len(columns)):
        n, ties = 0, 0
        for at in range(knots.shape[1]):
            if n == 0 or knots[marker, at] > x[n - 1]:
                x[n], y[n], n, ties = knots[marker, at], 0.0, n + 1, 0
            ties += 1
            y[n - 1] += (goals[marker, at] - y[n - 1]) / ties
        if n < 2:
            continue
        _fritsch_carlson(x, y, slopes, n)
        # All cells bisect in step, so that none waits for its own last comparison.
        lefts[:], span = 0, n - 1
        while span > 1:
            half = np.uint32(span // 2)
            for row in range(len(lefts)):
                lefts[row] += half * np.uint32(x[lefts[row] + half] <= columns[marker, row])
            span -= span // 2
        for row in range(len(lefts)):
            value, left = np.float64(columns[marker, row]), np.intp(lefts[row])
            width = x[left + 1] - x[left]
            inside = min(max(value, x[0]), x[n - 1])
            t, secant = (inside - x[left]) / width, (y[left + 1] - y[left]) / width
            bulge = (1 - t) * ((1 - t) * (slopes[left] - secant) - t * (slopes[left + 1] - secant))
            beyond = (value - inside) * (slopes[0] if value < inside else slopes[n - 1])
            columns[marker, row] = y[left] + width * t * (secant + bulge) + beyond


@kernel
def _fritsch_carlson(x: np.ndarray, y: np.ndarray, slopes: np.ndarray, n: int) -> None:
    """Set each slope to the mean of the secants beside it, and reduce those that would overshoot."""
    before = (y[1] - y[0]) / (x[1] - x[0])
    for at in range(n - 1):
        secant = (y[at + 1] - y[at]) / (x[at + 1] - x[at])
        slopes[at], slopes[at + 1], before = (before + secant) / 2, secant, secant
    for at in range(n - 1):
        secant = (y[at + 1] - y[at]) / (x[at + 1] - x[at])
        if secant == 0:
            slopes[at] = slopes[at + 1] = 0
            continue
        alpha, beta = slopes[at] / secant, slopes[at + 1] / secant
        first, second = 2 * alpha + beta - 3, alpha + 2 * beta - 3
        if first > 0 and second > 0 and alpha * (first + second) < first * first:
            reduced = 3 * secant / np.sqrt(alpha * alpha + beta * beta)
            slopes[at], slopes[at + 1] = reduced * alpha, reduced * beta

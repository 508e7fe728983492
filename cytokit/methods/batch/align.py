"""The default batch correction: populations are brought together, and their sizes are left alone."""

from dataclasses import dataclass, replace

import numpy as np

from cytokit._core.errors import InputError, listing, require_count
from cytokit._core.log import logger, progress
from cytokit._core.parallel import map_threads
from cytokit.methods.batch.base import Correction, Layout, thin
from cytokit.methods.batch.curves import N_KNOTS, STEEPEST_RISE, MarkerGrid
from cytokit.methods.batch.matching import Profile, align, nearness, pair_up
from cytokit.methods.batch.moving import Blend, move_cells
from cytokit.methods.batch.start import starting_curves
from cytokit.methods.blocks.groups import group_means, group_sizes
from cytokit.methods.blocks.kmeans import kmeans
from cytokit.methods.blocks.nearest import nearest_centre

_LEAST_PER_BATCH = 3000
_CLUSTERED_CELLS = 20_000
_CELLS_PER_CLUSTER = 100
_FIRST_CLUSTERS = 8
#: Where the usual batch has hardly any zeros, a batch with less background may rise this fast from its own.
_RISE_TO_BACKGROUND = 20


@dataclass
class _Sample:
    """The cells that a fit looks at. The lists have an entry for each batch."""

    cells: list[np.ndarray]
    picks: list[np.ndarray]  # positions in `cells`, where a heavy supercell comes up several times
    conditions: list[np.ndarray]  # 0 where it is unknown
    n_conditions: int
    clustered: list[np.ndarray]  # the few that place the clusters

    @classmethod
    def draw(
        cls,
        values: np.ndarray,
        members: list[np.ndarray],
        layout: Layout,
        size: int,
        rng: np.random.Generator,
    ) -> "_Sample":
        limit = max(_LEAST_PER_BATCH, size // len(members))
        picked = [thin(rows, layout.weights, limit, rng) for rows in members]
        distinct, picks = zip(*(np.unique(rows, return_inverse=True) for rows in picked), strict=True)
        condition = layout.labels.get("condition")
        codes = np.full(len(values), -1, np.int8) if condition is None else condition.codes
        share = min(1, _CLUSTERED_CELLS / sum(map(len, picked)))
        return cls(
            [values.take(rows, axis=0) for rows in distinct],
            list(picks),
            [codes[rows].astype(np.intp) + 1 for rows in distinct],
            int(codes.max()) + 2,
            [rng.permutation(own)[: int(np.ceil(share * len(own)))] for own in picks],
        )

    def pool(self, parts: list[np.ndarray]) -> np.ndarray:
        """Stack the clustered rows of each batch's array."""
        return np.vstack([part.take(at, axis=0) for part, at in zip(parts, self.clustered, strict=True)])


@dataclass(kw_only=True)
class PopulationAlignment(Correction):
    """Align the populations that batches share, by a curve for each marker and a shift for each population.

    It needs no control samples. It first finds each batch's populations among those of the fullest batch.
    Each round then clusters the cells as corrected so far, more finely than the last, and compares the
    batches' quantiles *within* clusters and conditions, so that abundance is never taken for intensity.
    A smooth increasing curve for each batch and marker explains what it can; the rest becomes a shift of
    each cluster, blended between clusters. A population that other batches lack follows the curves only.
    Zeros of a marker that is never negative stay zero, and a marker constant in a batch is left as it is.

    Parameters
    ----------
    n_clusters
        The most clusters. More of them guard rarer populations, and correct a little less.
    n_rounds
        How often to cluster and align. The later half of the rounds have all the clusters, and are averaged.
    max_shift
        How far apart two batches may have one population, as a share of a marker's range, once the shift
        common to all their cells is gone. Populations further apart are taken to be different.
    max_cells
        The cells that the fit looks at, shared equally between batches. Each gives at least 3,000.
    """

    name = "align"
    accepts = ("condition",)
    protects_unasked = True

    n_clusters: int = 48
    n_rounds: int = 8
    max_shift: float = 0.4
    max_cells: int = 100_000
    random_state: int | None = None

    def _fit(self, values: np.ndarray, members: list[np.ndarray], layout: Layout) -> None:
        self._check_options()
        rng = np.random.default_rng(self.random_state)
        sample = _Sample.draw(values, members, layout, self.max_cells, rng)
        cells, batches = sample.cells, range(len(members))
        parts = [own.take(picks, axis=0) for own, picks in zip(cells, sample.picks, strict=True)]
        self._measure_markers(sample, np.median([np.quantile(part, 0.05, axis=0) for part in parts], axis=0))
        self.curves_, say = starting_curves(parts, self.varying_, self.grid_, self.max_shift, rng)
        places = [
            self._place(own + self.grid_.shifts(curves, own))
            for own, curves in zip(cells, self.curves_, strict=True)
        ]
        most = np.clip(sum(map(len, sample.clustered)) // _CELLS_PER_CLUSTER, 1, self.n_clusters)
        # Fine clusters slice a population, and hide its shift. Coarse ones come first, and take that out.
        sizes = (
            np.geomspace(most, min(most, _FIRST_CLUSTERS), self.n_rounds // 2 + 1)[::-1].round().astype(int)
        )
        blends: list[Blend] = []
        for turn in progress(range(self.n_rounds), "Aligning batches", unit="round"):
            if blends:
                places = map_threads(
                    lambda at: self._place_moved(cells[at], self.grid_, at, blends[at]), batches
                )
            curves, n_clusters = self.curves_, sizes[min(turn, len(sizes) - 1)]
            self._align(sample, places, kmeans(sample.pool(places), n_clusters, rng, max_iter=10)[0], say)
            if (n_earlier := turn + 1 - len(sizes)) > 0:
                self._recall(curves, blends, n_earlier / (n_earlier + 1))
            blends[:] = map(self._blend, batches)
        if len(apart := self.batches_[self.shared_ < 0.25]):
            logger.warning(
                "Batch %s has few populations in common with the others, so little can be corrected there. "
                "Check its size, panel and scale.",
                listing(apart),
            )

    def _correct_rows(
        self, values: np.ndarray, batch: int, rows: np.ndarray, labels: dict[str, np.ndarray], out: np.ndarray
    ) -> None:
        move_cells(values, rows, self.grid_, self.curves_[batch], self._blend(batch), out)

    def _blend(self, batch: int) -> Blend:
        """Share out the shifts by a mixture of round Gaussians, in the space where cells are clustered."""
        centres = self.centres_[batch]
        offsets = self.log_counts_[batch] - (centres**2).sum(axis=1) / (2 * self.blur_)
        return Blend(self.limits_, centres * self.scale_ / self.blur_, offsets, self.shifts_[batch])

    def _align(self, sample: _Sample, places: list[np.ndarray], centres: np.ndarray, say: np.ndarray) -> None:
        """Fit the whole correction anew, with the cells in the clusters that they have come to."""
        batches, shape = range(len(places)), (len(centres), sample.n_conditions)
        labels, distances = zip(*map_threads(lambda part: nearest_centre(part, centres), places), strict=True)
        counts = np.array([group_sizes(labels[at][sample.picks[at]], len(centres)) for at in batches])
        groups = pair_up(centres, counts, self.max_shift / 2)
        self.log_counts_ = np.log(counts + 0.01, dtype=np.float32)
        # Twice the variance within clusters: soft enough to leave no seams between them.
        misfit = np.concatenate([distances[at][sample.picks[at]] for at in batches]).mean()
        self.blur_ = float(2 * misfit / centres.shape[1] + 1e-6)

        def profile(batch: int) -> Profile:
            strata = np.ravel_multi_index((groups[labels[batch]], sample.conditions[batch]), shape)
            picks = sample.picks[batch]
            return Profile.of(
                sample.cells[batch].take(picks, axis=0), strata[picks], shape, self.varying_[batch]
            )

        def own_centres(batch: int) -> np.ndarray:
            """Find where a batch has each cluster after its curves, which is where new cells are compared."""
            nothing = np.zeros((1, centres.shape[1]))
            free = replace(self.grid_, floored=np.zeros_like(self.grid_.floored))
            still = Blend(self.limits_, nothing, np.zeros(1), nothing)
            warped = self._place_moved(sample.cells[batch], free, batch, still)
            means = group_means(warped, labels[batch], len(centres), np.bincount(sample.picks[batch]))
            return np.where(np.isnan(means), centres, means).astype(np.float32)

        profiles, near = map_threads(profile, batches), nearness(centres, groups, self.blur_)
        self.curves_, self.shifts_, self.shared_ = align(
            profiles, say, near, self.curves_, self.grid_, self.max_shift / 2
        )
        self.centres_ = map_threads(own_centres, batches)

    def _recall(self, curves: list[np.ndarray], blends: list[Blend], share: float) -> None:
        """Mix in a share of the correction so far, so that no one clustering decides it."""
        for batch, blend in enumerate(blends):
            shifts = blend.shifts_at(self.centres_[batch] / np.where(self.scale_ > 0, self.scale_, 1))
            self.curves_[batch] += share * (curves[batch] - self.curves_[batch])
            self.shifts_[batch] += share * (shifts - self.shifts_[batch])

    def _measure_markers(self, sample: _Sample, background: np.ndarray) -> None:
        """Lay out the knots, and the space in which cells are clustered, given the usual low ends."""
        lowest = np.array([part.min(axis=0) for part in sample.cells])
        self.varying_ = lowest < [part.max(axis=0) for part in sample.cells]
        low, high = np.quantile(sample.pool(sample.cells), [0.002, 0.998], axis=0).astype(np.float32)
        # Dim markers are not stretched to match bright ones, which would make clusters of their noise.
        span = np.maximum(high - low, np.float32(np.quantile(high - low, 0.75) or 1))
        rise = np.where(background > span / 30, _RISE_TO_BACKGROUND, STEEPEST_RISE).astype(np.float32)
        self.grid_ = MarkerGrid(low, span / (N_KNOTS - 1), lowest.min(axis=0) >= 0, rise)
        self.limits_ = low - span / 10, high + span / 10
        # A marker that many batches lack would split every population by batch.
        usable = np.average(self.varying_, axis=0, weights=list(map(len, sample.picks))) > 0.75
        self.scale_ = (usable | ~usable.any()) / span

    def _place(self, values: np.ndarray) -> np.ndarray:
        """Turn values, in place, into their position in the space where cells are clustered."""
        low, high = self.limits_
        np.minimum(np.maximum(values, low, out=values), high, out=values)
        values -= low
        values *= self.scale_
        return values

    def _place_moved(self, cells: np.ndarray, grid: MarkerGrid, batch: int, blend: Blend) -> np.ndarray:
        moved = np.empty(cells.shape, np.float32)
        move_cells(cells, np.arange(len(cells)), grid, self.curves_[batch], blend, moved)
        return self._place(moved)

    def _check_options(self) -> None:
        require_count("n_clusters", self.n_clusters, 200)
        require_count("n_rounds", self.n_rounds, 100)
        require_count("max_cells", self.max_cells)
        if not 0 <= self.max_shift <= 1:
            raise InputError(f"max_shift is a share of a marker's range, from 0 to 1, not {self.max_shift}.")

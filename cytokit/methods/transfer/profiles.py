"""cytokit's own label transfer: learn how each antibody reads in the cytometer, then compare populations.

Both sides are put on a scale where a marker's negative cells are at 0 and its positive ones at 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from cytokit._core.parallel import map_threads
from cytokit.methods.blocks.gaussians import class_covariances, log_densities
from cytokit.methods.blocks.groups import group_means
from cytokit.methods.blocks.kmeans import kmeans
from cytokit.methods.blocks.labelling import (
    UNKNOWN,
    Labeller,
    Labels,
    label_chunks,
    likeliest,
    softmax,
    typical_rows,
    weights_or_ones,
)
from cytokit.methods.blocks.levels import negative_and_positive, two_levels
from cytokit.methods.blocks.nearest import nearest_centre
from cytokit.methods.blocks.positivity import FEWEST, Call
from cytokit.methods.transfer.groups import Groups
from cytokit.methods.transfer.lineages import Lineages
from cytokit.methods.transfer.one_lineage import by_usual_levels
from cytokit.methods.transfer.single_cells import SingleCells, with_kin
from cytokit.methods.transfer.twins import join_twins, separations

MOST_CELLS, _MATCHED_CELLS = 30_000, 15_000
#: A marker's response curve may bend where the signal leaves the background, and at the positive level.
_BENDS = (0.1, 1)
#: How much of a population's spread over single cells remains between the means of groups of them.
_GROUP_SPREAD = 0.85
#: The SD by which the technologies disagree on a well resolved marker: at the start, and at the least.
_FIRST_NOISE, _LEAST_NOISE = 0.25, 0.1
#: Above this, cells are simply positive: being brighter still does not make them a new population.
_BRIGHT = 1.25
#: A group this far from its population, in SDs, counts half in the fit.
_STRANGE = 3.5
#: Cells of a lineage that the reference lacks count as this many SDs away.
_LACKING = 8
#: A group within this many SDs of an aberrant population, on every marker, may have its name.
_ALIKE = 2
#: The reference's own frequencies keep this much of the prior.
_PRIOR_KEPT = 0.1


@dataclass(kw_only=True)
class ProfileTransfer(Labeller):
    """Fits each antibody's response in the cytometer, then matches groups of cells to population profiles.

    Each reference population is a Gaussian. EM alternates between assigning groups of cytometry cells to
    them and fitting the populations' frequencies, the noise and a rising curve for each marker. Dim markers
    count less. A group's verdict then stands for all similar populations, and each cell's own values choose
    among them. Where the atlas knows the cells' lineage, populations that look like it are favoured, and the
    cells are unknown if none does. One lineage holds too few populations to fit curves to, so its groups are
    compared with the levels that are usual in a cytometer. All samples share the fit, and new files are
    labelled by it.

    Parameters
    ----------
    n_groups
        The cells are grouped by k-means once for each number, and take the mean verdict of their groups.
    rounds
        The rounds of EM.
    max_misfit
        Cells are unknown if their groups lie further than this, in SDs, from their likeliest population.
        Those whose lineage is known may lie twice as far.
    min_separation
        Populations that lie fewer SDs apart than this in the reference share one number, as ``joined_``
        gives them. At 0.7, over a third of their cells would be confused. 0 keeps all apart.
    """

    name: ClassVar[str] = "profiles"

    n_groups: tuple[int, ...] = (50, 100, 200)
    rounds: int = 15
    max_misfit: float = 4
    min_separation: float = 0.7

    single_cells_ = None  # a model that was saved without this step labels by groups alone

    def fit(
        self,
        counts: np.ndarray,
        labels: np.ndarray,
        cells: np.ndarray,
        sample_weight: np.ndarray | None = None,
        *,
        lineages: Lineages | None = None,
        calls: Sequence[Call] | None = None,
    ) -> Self:
        """Learn from the reference's antibody counts and population numbers, and from cytometry ``cells``.

        The cells' ``lineages`` and the study's ``calls`` of the markers come from the whole panel.
        """
        rng = self._rng()
        rows = typical_rows(weights_or_ones(cells, sample_weight), MOST_CELLS, rng)
        cells = np.asarray(cells, np.float32)[rows]
        lineages = lineages.at(rows) if lineages else Lineages.unknown(len(rows), labels.max() + 1)
        jobs = zip(np.atleast_1d(self.n_groups), rng.spawn(np.size(self.n_groups)), strict=True)
        groupings = map_threads(lambda job: kmeans(cells, *job, max_iter=15), jobs)
        self.centres_ = [centres for centres, _ in groupings]
        groups = Groups(cells, groupings, lineages)

        reference, is_one = _on_unit_scale(counts), lineages.are_one()
        found = None if is_one is False else by_usual_levels(cells, groups, reference, labels, calls, is_one)
        chances, misfit = found or self._by_fitted_curves(cells, groups, reference, labels, lineages.aberrant)
        # Cells of a known lineage may lie twice as far away, as those from another tissue do.
        misfit = np.maximum(misfit / (1 + groups.named), _LACKING * groups.lacking)
        chances = with_kin(chances, reference, labels) * np.exp(groups.log_odds)
        verdicts = np.column_stack([chances, misfit]).astype(np.float32) / len(self.centres_)
        self.verdicts_ = np.split(verdicts, np.cumsum([len(centres) for centres in self.centres_])[:-1])

        verdicts = self._verdict(cells := cells[:: -(-len(cells) // _MATCHED_CELLS)])
        known = verdicts[:, -1] <= self.max_misfit
        known |= known.sum() < FEWEST
        self.single_cells_ = SingleCells(reference, labels, cells[known], verdicts[known, :-1])
        self.separations_ = separations(reference, labels)
        self.joined_ = join_twins(self.separations_, self.min_separation)
        return self

    def _by_fitted_curves(
        self,
        cells: np.ndarray,
        groups: Groups,
        reference: np.ndarray,
        labels: np.ndarray,
        aberrant: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give each group's chance of being each population, and its misfit in SDs."""
        low, high, bright = negative_and_positive(cells)
        dimness = np.minimum(np.median(high - low) / (high - low), 100) ** 2
        model = _Profiles(reference, labels, dimness, bright)
        centres = (groups.centres - low) / (high - low)
        chances, misfits = model.assign(centres, 0)
        groups.free(aberrant[chances.argmax(axis=1)] & (misfits.max(axis=1) < _ALIKE))
        chances, misfits = model.assign(centres, groups.log_odds)
        first = np.linalg.norm(misfits, axis=1)
        weights = np.sqrt(groups.sizes) * (1.001 - groups.lacking)  # large groups must not drown small ones
        for _ in range(self.rounds):
            # A group that was strange at the start stays out of the fit, or the curves would bend to it.
            trust = 1 / (1 + (np.maximum(np.linalg.norm(misfits, axis=1), first) / _STRANGE) ** 12)
            model.refit(centres, chances, weights * np.maximum(trust, groups.named / 2))
            chances, misfits = model.assign(centres, groups.log_odds)
        # A marker on which most groups miss says little about any one of them.
        return chances, np.linalg.norm(misfits / np.maximum(2 * np.median(misfits, axis=0), 1), axis=1)

    def _verdict(self, cells: np.ndarray) -> np.ndarray:
        """Give each cell its groups' mean chance of being each population, and lastly their misfit."""
        groupings = zip(self.centres_, self.verdicts_, strict=True)
        return np.sum([own.take(nearest_centre(cells, centres)[0], axis=0) for centres, own in groupings], 0)

    def _label(self, values: np.ndarray, weights: np.ndarray) -> Labels:
        together = (
            np.eye(self.joined_.max() + 1, dtype=np.float32)[self.joined_] if self.single_cells_ else None
        )

        def label(chunk: np.ndarray) -> Labels:
            chances = (verdict := self._verdict(chunk))[:, :-1]
            if self.single_cells_:
                chances = self.single_cells_.chances(chunk, chances) @ together
            labels, scores = likeliest(chances)
            strangers = verdict[:, -1] > self.max_misfit
            labels[strangers], scores[strangers] = UNKNOWN, 0
            return labels, scores

        return label_chunks(label, values)


def _on_unit_scale(counts: np.ndarray) -> np.ndarray:
    """Transform counts as a cytometer's values are: linear in the background, logarithmic above it."""
    probe = counts[:: -(-len(counts) // MOST_CELLS)]
    background, top = np.quantile(probe, [0.3, 0.99], axis=0)
    cofactor = np.maximum(top / 15, background + 1).astype(np.float32)
    low, high = two_levels(np.arcsinh(probe / cofactor))
    # An antibody that stains nothing in the reference must not have its noise blown up.
    return (np.arcsinh(counts / cofactor) - low) / np.maximum(high - low, 1.5)


class _Profiles:
    """The reference's populations, as the cytometer is expected to see them."""

    def __init__(
        self, reference: np.ndarray, labels: np.ndarray, dimness: np.ndarray, bright: np.ndarray
    ) -> None:
        sizes = np.bincount(labels)
        self.means = np.nan_to_num(group_means(reference, labels, len(sizes)))
        self.spreads = class_covariances(reference, labels, self.means)
        self.basis = np.stack([self.means, *(np.maximum(self.means - bend, 0) for bend in _BENDS)], axis=2)
        self.prior = self.shares = np.maximum(sizes / len(labels), 1e-300)
        self.gain, self.dimness = np.ones(len(dimness)), dimness
        self.noise = np.diag((_FIRST_NOISE * dimness * (1 + bright)) ** 2)
        self.tolerance = _FIRST_NOISE * np.maximum(dimness, 1) * (1 + bright)

    def assign(self, groups: np.ndarray, log_odds: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """Give each group's chance of being each population, and its SDs from the likeliest by marker."""
        spreads = self.spreads * np.outer(self.gain, self.gain)
        densities = log_densities(groups, self.means, _GROUP_SPREAD * spreads + self.noise)
        chances = softmax(np.log(self.shares) + log_odds + densities)
        # Judged without the fitted noise, which a new population would inflate to hide in.
        best = chances.argmax(axis=1)
        allowed = spreads.diagonal(axis1=1, axis2=2)[best] / 3 + self.tolerance**2
        gaps = np.minimum(groups, _BRIGHT) - np.minimum(self.means[best], _BRIGHT)
        return chances, np.abs(gaps) / np.sqrt(allowed)

    def refit(self, groups: np.ndarray, chances: np.ndarray, weights: np.ndarray) -> None:
        """Fit the frequencies, each marker's curve and the noise to the groups as they are assigned."""
        masses = chances * (weights / weights.sum())[:, None]
        shares, totals = masses.sum(axis=0), masses.T @ groups
        self.shares = _PRIOR_KEPT * self.prior + (1 - _PRIOR_KEPT) * shares
        # Ridge regression towards the identity, on a constant and the basis.
        design = np.concatenate([np.ones_like(self.basis[..., :1]), self.basis], axis=2)
        ridge = 1.5e-3 * np.eye(design.shape[2])
        normal = np.einsum("k,kja,kjb->jab", shares, design, design) + ridge
        targets = np.einsum("kj,kja->ja", totals, design) + ridge[1]
        terms = np.linalg.solve(normal, targets[..., None])[..., 0]
        slopes = np.clip(terms[:, 1:].cumsum(axis=1), 0, 2)
        curves = np.einsum("kja,ja->kj", self.basis, np.diff(slopes, axis=1, prepend=0))
        self.means, self.gain = curves + totals.sum(axis=0) - shares @ curves, slopes[:, 1]
        gaps = ((groups - self.means[:, None]) * np.sqrt(masses.T)[..., None]).reshape(-1, groups.shape[1])
        self.noise = gaps.T @ gaps + np.diag((_LEAST_NOISE * self.dimness) ** 2)

"""A first line for each batch and marker, which brings populations near enough to be matched.

Each batch is clustered by itself, and its clusters are laid on those of the fullest batch. Of the ways to do
that, the one wins that explains them best by the likeliest change of staining. The markers' quantiles are not
matched, because a missing lineage changes those. Values here are in units of a bright marker's range.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import entr, softmax

from cytokit._core.parallel import map_threads
from cytokit.methods.batch.curves import N_KNOTS, MarkerGrid
from cytokit.methods.blocks.kmeans import kmeans
from cytokit.methods.blocks.ranks import SortedGroups

_CELLS, _CLUSTERS, _CELLS_PER_CLUSTER = 3000, 16, 30
#: A population has so many votes, which clusters within about that width of each other share.
_VOTES, _WIDTH = 6, 0.25
#: A cluster with this share of its batch has half its votes. Much rarer ones are often doublets.
_RARE = 0.04
#: How far a cluster usually is from its match on a marker, once the staining is undone.
_NOISE = 0.07
#: The usual log slope of a whole batch, that of one marker beside it, and the usual lift of a background.
_BATCH_SLOPE, _MARKER_SLOPE, _LIFT = 0.5, 0.3, 0.07
#: A shift of both ends of a marker is cut to this before the search.
_REACH = 0.2
_STEPS = 4
#: A batch whose matches hold this much of the fullest one's votes has a full say in the common scale.
_FULL = 0.6

#: The lines that are tried, and the log slopes that all of a batch's markers may have in common.
_LOG_SLOPES = np.linspace(-1.4, 1.4, 19, dtype=np.float32).repeat(15)
_LIFTS = np.tile(np.sinh(np.linspace(-2.5, 2.5, 15, dtype=np.float32)) / 9, 19)
_COMMON = np.linspace(-1, 1, 9, dtype=np.float32)


class _Clusters(NamedTuple):
    medians: np.ndarray
    shares: np.ndarray

    @property
    def votes(self) -> np.ndarray:
        """Weigh the clusters so that each population counts about the same, however many it fills."""
        distances = np.abs(self.medians[:, None] - self.medians).max(axis=2)
        alike = np.exp(-((distances / _WIDTH) ** 2) / 2).sum(axis=1)
        return _VOTES * self.shares / (self.shares + _RARE) / alike


def starting_curves(
    parts: list[np.ndarray], varying: np.ndarray, grid: MarkerGrid, max_shift: float, rng: np.random.Generator
) -> tuple[list[np.ndarray], np.ndarray]:
    """Give the curves that bring batches of cells to their middle, and each one's say in where that is.

    A batch of few populations has little say, for the others would be squeezed to fit what little it shows.
    """
    parts, streams = [part[rng.permutation(len(part))[:_CELLS]] for part in parts], rng.spawn(len(parts))
    ranges = [np.ptp(np.quantile(part, [0.002, 0.998], axis=0), axis=0) for part in parts]
    unit = np.float32(np.quantile(np.quantile(ranges, 0.75, axis=1), 0.9, method="higher") or 1)
    batches = map_threads(lambda at: _clusters(parts[at] / unit, streams[at]), range(len(parts)))
    fullest = int(np.argmax([batch.votes.sum() for batch in batches]))

    fullness = np.full(len(parts), batches[fullest].votes.sum())

    def lines(at: int) -> np.ndarray:
        found, usable = np.tile([[1.0], [0.0]], len(grid.start)), varying[at] & varying[fullest]
        if at != fullest and usable.any():
            own, known = (batches[i]._replace(medians=batches[i].medians[:, usable]) for i in (at, fullest))
            far = _out_of_reach(own.medians, known.medians)
            slopes, offsets, matches = _restaining(own._replace(medians=own.medians - far), known)
            fullness[at] = _Clusters(known.medians[matches], own.shares).votes.sum()
            if not _is_new(own, known.medians[matches], slopes, offsets + far, max_shift):
                found[:, usable] = slopes, offsets + far
        return found

    slopes, offsets = np.swapaxes(map_threads(lines, range(len(parts))), 0, 1)
    say = np.minimum(1, fullness / (_FULL * fullness[fullest])) ** 2
    say /= say.sum()
    knots = grid.start[:, None] + grid.step[:, None] * np.arange(N_KNOTS)
    in_fullest = (knots - unit * offsets[..., None]) / slopes[..., None]
    middle = in_fullest * (say @ slopes)[:, None] + unit * (say @ offsets)[:, None]
    return list(((middle - knots) * varying[..., None]).astype(np.float32)), say


def _clusters(cells: np.ndarray, rng: np.random.Generator) -> _Clusters:
    labels = kmeans(cells, np.clip(len(cells) // _CELLS_PER_CLUSTER, 1, _CLUSTERS), rng, max_iter=10)[1]
    ordered = SortedGroups(cells, labels, _CLUSTERS)
    filled = ordered.sizes > 0
    medians, shares = ordered.quantiles([0.5])[filled, 0], ordered.sizes[filled] / len(cells)
    return _Clusters(medians, shares.astype(np.float32))


def _out_of_reach(own: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Give the excess of any shift that both ends of a marker agree on, which no missing lineage explains."""
    gaps = own.min(axis=0) - known.min(axis=0), own.max(axis=0) - known.max(axis=0)
    agreed = np.clip(0, np.minimum(*gaps), np.maximum(*gaps))
    return agreed - agreed.clip(-_REACH, _REACH)


def _restaining(own: _Clusters, known: _Clusters) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the slopes and offsets that take ``known`` clusters to a batch's ``own``, and their matches.

    From several guesses at once, it weighs the lines given the matches, and the matches given the lines.
    """
    (n_own, n_markers), n_known = own.medians.shape, len(known.medians)
    slopes = np.exp(_LOG_SLOPES)
    offsets = _LIFTS * np.sqrt(slopes)
    misses = own.medians.T[:, :, None, None] - (known.medians.T[:, None, :, None] * slopes + offsets)
    # A line that squeezes the known clusters together must come nearer, or that alone would pass for a fit.
    misses /= _NOISE * np.minimum(1, np.sqrt(slopes))
    fits = _log_t(misses).reshape(n_markers, -1, len(slopes))
    priors = softmax(
        _log_t(_LIFTS / _LIFT) - ((_LOG_SLOPES - _COMMON[:, None]) / _MARKER_SLOPE) ** 2 / 2, axis=1
    )
    abundance, largest, votes = np.log(known.shares), own.shares.argmax(), own.votes

    # Each guess is that the largest cluster is one of the known ones.
    chances = np.zeros((n_known, n_own, n_known), np.float32)
    chances[:, largest] = np.eye(n_known) * _VOTES / 2 / votes[largest]
    for _ in range(_STEPS):
        logs = (chances * votes[:, None]).reshape(n_known, -1) @ fits  # markers x guesses x lines
        tops = logs.max(axis=2, keepdims=True)
        likelihoods = np.exp(np.maximum(logs - tops, -30))
        evidence = (np.log(likelihoods @ priors.T) + tops).sum(axis=0) - (_COMMON / _BATCH_SLOPE) ** 2 / 2
        scores = evidence.max(axis=1) + (chances * abundance + entr(chances)).sum(axis=2) @ votes
        lines = likelihoods * priors[evidence.argmax(axis=1)]
        lines /= lines.sum(axis=2, keepdims=True)
        logs = (lines @ fits.mT).sum(axis=0).reshape(chances.shape) + abundance
        chances = softmax(np.maximum(logs - logs.max(axis=2, keepdims=True), -30), axis=2)  # no subnormals
    best = scores.argmax()
    return lines[:, best] @ slopes, lines[:, best] @ offsets, chances[best].argmax(axis=1)


def _is_new(
    own: _Clusters, matched: np.ndarray, slopes: np.ndarray, offsets: np.ndarray, max_shift: float
) -> bool:
    """Tell whether a batch holds cells of its own, which lines have forced onto others.

    Then its matches explain less than half of how its clusters differ, and are far off on some marker.
    """
    centre, common = own.shares @ own.medians, np.median(slopes)
    left = own.shares @ (own.medians - matched * slopes - offsets) ** 2 / slopes
    whole = own.shares @ (own.medians - centre) ** 2 / slopes
    shifts = (centre - common * own.shares @ matched) / np.sqrt(common)
    return bool(left.sum() > whole.sum() / 2 and np.abs(shifts - np.median(shifts)).max() > max_shift)


def _log_t(values: np.ndarray) -> np.ndarray:
    """Give the log density of Student's t with four degrees of freedom, less a constant, in place."""
    values *= values
    values += 4
    np.log(values, out=values)
    values *= -2.5
    return values

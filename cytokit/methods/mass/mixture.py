"""Debarcoding by the odds that an event is one cell of one sample.

Zunder's method compares channels as they are, so a dim one loses cells and hides doublets. Here each sample
has its own level in each channel, with negatives that rise with a cell's size. An event may also be a cell
of one sample with a second of another, a code that the key does not use, or debris without a barcode. Levels,
spreads and the shares of all these are fitted to the acquisition, and an event is kept if one code is
clearly likelier than all else together.
"""

from itertools import combinations
from math import comb
from typing import NamedTuple

import numpy as np

from cytokit._core.parallel import map_chunks
from cytokit.methods.blocks.jit import frozen, inline, kernel
from cytokit.methods.mass.codes import Assignment, on_scale, read_codes
from cytokit.methods.mass.levels import channel_levels, column_quantiles

_FIT_EVENTS = 40_000
_ROUNDS = 3
_MOST_UNUSED = 200
#: Tails are normal up to this many SDs, and exponential beyond.
_KNEE = 2.5
_LEAST_SD = 0.2
#: Debris soaks up some of every barcode.
_DEBRIS_SD = 0.8
#: An event is kept above the first chance of being its code's cell, and below the second of being another's.
_SURE, _MIX_UP = 0.6, 0.1
#: A sample's levels count as much as those of all samples once it has this many cells.
_FEW = 10
#: A hypothesis this far behind the best, in log odds, is dropped.
_HOPELESS = 15


class _Model(NamedTuple):
    key: np.ndarray  # codes x channels, the unused codes last
    levels: np.ndarray  # codes x channels
    slopes: np.ndarray  # by channel: how its negatives rise with a cell's size
    on_sd: np.ndarray
    off_sd: np.ndarray
    blank: np.ndarray  # the negative level of each channel
    shares: np.ndarray  # of the codes
    size_sd: float
    doublet_odds: float
    debris_odds: float


def debarcode_mixture(counts: np.ndarray, key: np.ndarray) -> Assignment:
    """Assign events x barcode channels to the rows of a key."""
    key = np.ascontiguousarray(key)
    values, sizes = frozen(on_scale(counts)), key.sum(axis=1)
    some = np.arange(0, len(values), max(1, -(-len(values) // _FIT_EVENTS)))
    some = some[np.isfinite(values[some]).all(axis=1)]
    possible, used = _possible_codes(key), set(map(bytes, key))
    negative, span = channel_levels(values[some], key if possible is None else possible)
    scaled = (values - negative) / span
    possible = _commonest_codes(scaled[some] > 0.5, sizes) if possible is None else possible
    every_code = np.vstack([key, *[code for code in possible if bytes(code) not in used][:_MOST_UNUSED]])
    first = read_codes(scaled, every_code, sizes)
    codes, is_single = first.codes, (first.codes >= 0) & (first.separation >= 0.3)
    if is_single[some].sum() >= _FEW:
        labels, odds = np.where(is_single, codes, -1)[some], (0.05, 0.01)
        for _ in range(_ROUNDS):
            model = _fit(values[some], labels, every_code, *odds)
            best, (single, doublet, debris) = _classify(values[some], first.codes[some], model)
            if np.sum(single > 0.5) < _FEW:
                break
            labels = np.where(single > 0.5, best, -1)
            odds = (doublet.sum() + 1) / single.sum(), (debris.sum() + 1) / single.sum()
        codes, (single, doublet, debris) = _classify(values, first.codes, model)
        is_single = (single > _SURE) & (1 - single - doublet - debris < _MIX_UP)
        codes = np.where(is_single, codes, first.codes)
    return Assignment(
        np.where(codes < len(key), codes, -1), first.separation, is_single, np.full(len(key), np.nan)
    )


def _possible_codes(key: np.ndarray) -> np.ndarray | None:
    """List the patterns that have as many positives as some code, unless they are too many."""
    n_channels, sizes = key.shape[1], np.unique(key.sum(axis=1)).tolist()
    if sum(comb(n_channels, size) for size in sizes) > len(key) + _MOST_UNUSED:
        return None
    chosen = (code for size in sizes for code in combinations(range(n_channels), size))
    return np.array([np.isin(range(n_channels), code) for code in chosen])


def _commonest_codes(seen: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    patterns, uses = np.unique(seen[np.isin(seen.sum(axis=1), sizes)], axis=0, return_counts=True)
    return patterns[np.argsort(-uses, kind="stable")]


def _fit(values: np.ndarray, labels: np.ndarray, key: np.ndarray, doublets: float, debris: float) -> _Model:
    """Fit levels and spreads to the cells that have a label."""
    values, labels = values[labels >= 0], labels[labels >= 0]
    is_on, counts = key[labels], np.bincount(labels, minlength=len(key))
    on, off = column_quantiles(values, is_on), column_quantiles(values, ~is_on)
    levels = np.where(key, on, off)
    for code in np.flatnonzero(counts):
        own = np.median(values[labels == code], axis=0)
        levels[code] += (own - levels[code]) * counts[code] / (counts[code] + _FEW)
    # Left free, a code that has no cells would move over to some kind of doublet or to the debris.
    limit = off + 0.3 * (on - off)
    levels = np.where(key, np.maximum(levels, limit), np.minimum(levels, limit))
    residuals = values - levels[labels]
    sizes = residuals.mean(axis=1, where=is_on, keepdims=True)
    slopes = np.sum(residuals * sizes, axis=0, where=~is_on) / (np.sum(sizes**2 * ~is_on, axis=0) + 1e-9)
    slopes = slopes.clip(0, 1)
    # Only the tails that face each other matter. 2.05 is the normal's 98th percentile.
    n_on = is_on.sum(axis=1, keepdims=True)
    within = (residuals - sizes) * np.sqrt(n_on / np.maximum(n_on - 1, 1))
    on_sd = -column_quantiles(within, is_on & (n_on > 1), 0.02) / 2.05
    size_sd = max(-np.quantile(sizes, 0.02) / 2.05, _LEAST_SD)
    off_sd = column_quantiles(residuals - slopes * sizes, ~is_on, 0.98) / 2.05
    shares = (counts + 0.5) / (counts + 0.5).sum()
    return _Model(
        key,
        levels,
        slopes,
        on_sd.clip(_LEAST_SD),
        off_sd.clip(_LEAST_SD),
        off,
        shares,
        size_sd,
        doublets,
        debris,
    )


def _classify(values: np.ndarray, guesses: np.ndarray, model: _Model) -> tuple[np.ndarray, np.ndarray]:
    """Give each event's likeliest code, and the chances that it is one such cell, a doublet, or debris."""
    values, guesses = frozen(values), frozen(guesses, np.int64)
    terms: tuple = (
        frozen(model.key, bool),
        *(frozen(part, np.float64) for part in model[1:-3]),
        *map(float, model[-3:]),
    )
    codes, chances = np.empty(len(values), np.int64), np.empty((len(values), 3))
    map_chunks(
        lambda rows: _weigh(values[rows], guesses[rows], codes[rows], chances[rows], *terms), len(values)
    )
    return codes, chances.T


@inline
def _cost(sds: float) -> float:
    """Give minus the log density of a value that lies this many SDs towards the other level."""
    bent = min(max(sds, 0.0), _KNEE)
    return bent * (sds - bent / 2)


@inline
def _cell_cost(
    own: np.ndarray,
    levels: np.ndarray,
    chosen: np.ndarray,
    scales: np.ndarray,
    widths: np.ndarray,
    size_sd: float,
) -> tuple[float, float]:
    """Give the cost of taking some channels for one cell's positives, and that cell's likeliest size."""
    precision, size = 1 / size_sd**2, 0.0
    for channel in range(len(own)):
        weight = chosen[channel] * scales[channel] ** 2
        precision += weight
        size += weight * (own[channel] - levels[channel])
    size /= precision
    cost = _cost(abs(size) / size_sd) + np.log(precision * size_sd**2) / 2
    for channel in range(len(own)):
        misfit = _cost(abs(own[channel] - levels[channel] - size) * scales[channel])
        cost += chosen[channel] * (misfit + widths[channel])
    return cost, size


@kernel
def _weigh(
    values: np.ndarray,
    guesses: np.ndarray,
    codes: np.ndarray,
    chances: np.ndarray,
    key: np.ndarray,
    levels: np.ndarray,
    slopes: np.ndarray,
    on_sd: np.ndarray,
    off_sd: np.ndarray,
    blank: np.ndarray,
    shares: np.ndarray,
    size_sd: float,
    doublet_odds: float,
    debris_odds: float,
) -> None:
    n_codes, n_channels = key.shape
    on_scale, off_scale, priors = 1 / on_sd, 1 / off_sd, -np.log(shares)
    widths = np.log(on_sd / off_sd)  # what being positive costs in itself
    debris_sd = np.maximum(off_sd, _DEBRIS_SD)
    debris_width = np.log(debris_sd / off_sd).sum() / 2
    costs, added = np.empty(n_codes), np.empty(n_channels, np.bool_)
    unexplained, excess = np.empty(n_channels), np.empty(n_channels)
    highest_off = (
        np.array([np.max(levels[:, at] * ~key[:, at]) for at in range(n_channels)]) + 3 * size_sd * slopes
    )
    for event in range(len(values)):
        own, best, least, its_size = values[event], -1, np.inf, 0.0
        for channel in range(n_channels):  # the least that it costs to call a channel negative
            unexplained[channel] = _cost((own[channel] - highest_off[channel]) * off_scale[channel])
        for turn in range(n_codes):
            code = turn + max(guesses[event], 0)
            code -= n_codes * (code >= n_codes)
            bound = 0.0
            for channel in range(n_channels):
                bound += unexplained[channel] * (not key[code, channel])
            costs[code] = np.inf
            if bound < least + _HOPELESS:
                cost, size = _cell_cost(own, levels[code], key[code], on_scale, widths, size_sd)
                for channel in range(n_channels):
                    above = own[channel] - max(levels[code, channel] + slopes[channel] * size, 0)
                    cost += _cost(above * off_scale[channel]) * (not key[code, channel])
                costs[code] = cost + priors[code]
                if costs[code] < least:
                    best, least, its_size = code, costs[code], size
        codes[event], chances[event] = best, 0
        if best < 0:  # a value is missing
            continue
        singles, doublets, debris = 0.0, 0.0, debris_width - least
        for channel in range(n_channels):
            above = own[channel] - max(levels[best, channel] + slopes[channel] * its_size, 0)
            excess[channel] = _cost(above * off_scale[channel]) * (not key[best, channel])
            debris += _cost((own[channel] - blank[channel]) / debris_sd[channel])
        for code in range(n_codes):
            if costs[code] < least + _HOPELESS:
                singles += np.exp(least - costs[code])
            gain = 0.0
            for channel in range(n_channels):
                added[channel] = key[code, channel] and not key[best, channel]
                gain += excess[channel] * added[channel]
            if gain > 1:  # else a second cell explains nothing
                gain -= _cell_cost(own, levels[code], added, on_scale, widths, size_sd)[0]
                doublets += doublet_odds * shares[code] * np.exp(min(gain, 100))
        debris = debris_odds * np.exp(min(-debris, 100))
        total = singles + doublets + debris
        chances[event, 0], chances[event, 1], chances[event, 2] = 1 / total, doublets / total, debris / total

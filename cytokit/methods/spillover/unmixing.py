"""From detectors to dyes: by least squares, or with each cell's own autofluorescence."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from cytokit.methods.blocks.jit import frozen, kernel
from cytokit.methods.blocks.simd import LANES, load, splat, store, where_less
from cytokit.methods.spillover.autofluorescence import AutofluorescenceLibrary, robust_sd
from cytokit.methods.spillover.leaks import fit_leaks

#: Turns events x detectors into events x rows of the spectra.
Solver: TypeAlias = Callable[[np.ndarray], np.ndarray]

#: A dye that reads this many standard deviations from zero may as well be there as not.
_DOUBT = 2.0


def least_squares(spectra: np.ndarray, weights: np.ndarray | None = None) -> Solver:
    """Fit the spectra to each event, with a weight for each detector or with none."""
    roots = np.ones(spectra.shape[1]) if weights is None else np.sqrt(weights)
    inverse = roots[:, None] * np.linalg.pinv(spectra * roots)
    return lambda light: light.astype(np.float64) @ inverse


def poisson_weights(light: np.ndarray) -> np.ndarray:
    """Weigh each detector by one over its mean, as the variance of counted light grows with it.

    A dark detector still has electronic noise, so no mean counts as less than the quietest one's spread.
    """
    light = light[np.isfinite(light).all(axis=1)].astype(np.float64)
    spreads = robust_sd(light)
    return 1 / np.maximum(light.mean(axis=0), min(spreads[spreads > 0], default=1))


def restore_clipped(light: np.ndarray, spectra: np.ndarray, top: float) -> np.ndarray:
    """Fill in, in place, what detectors at the ``top`` of their range would have read, from the others.

    Otherwise the light that they miss would be made up for with other dyes.
    """
    rows = np.flatnonzero(light.max(axis=1, initial=0) > 0.999 * top) if top else np.arange(0)
    is_clipped = np.abs(light[rows] - top) < 0.001 * top
    for pattern in np.unique(is_clipped, axis=0):
        if 0 < pattern.sum() < len(pattern) - len(spectra):
            own = rows[(is_clipped == pattern).all(axis=1)]
            amounts = light[own][:, ~pattern] @ np.linalg.pinv(spectra[:, ~pattern])
            light[np.ix_(own, pattern)] = np.maximum(amounts @ spectra[:, pattern], top)
    return light


class _Kind(NamedTuple):
    """One kind of glow, as the dyes of a panel see it."""

    offset: np.ndarray  # what its mean adds to the dyes
    leak: np.ndarray  # how the light that no dye explains predicts the rest of the dyes' error
    spreads: np.ndarray  # of that error, once it is taken out
    correlations: np.ndarray
    brightness: float  # as an amount of the usual glow


def per_cell(
    dyes: np.ndarray,
    glow: np.ndarray,
    library: AutofluorescenceLibrary,
    denoise: bool,
    sample: np.ndarray | None = None,
) -> Solver:
    """Give each event the likeliest kind of autofluorescence, and fit the dyes by generalised least squares.

    The kind is chosen on the light that no mix of dyes could explain, so no stain can sway the choice. The
    last column of the result is the amount of ``glow`` in what the dyes leave. For ``denoise``, see
    `_share_noise`. Given some events of the ``sample``, it leaves the means of its populations alone.
    """
    n_dyes = len(dyes)
    inverse, unexplained = np.linalg.pinv(dyes), np.linalg.svd(dyes)[2][n_dyes:].T
    to_glow, plain = glow / (glow @ glow), np.linalg.pinv(np.vstack([dyes, glow]))
    noise = np.sqrt(plain[:, -1] ** 2 @ library.covariances.diagonal(axis1=1, axis2=2).min(axis=0))
    kinds, whiteners, centres, priors = [], [], [], []
    for mean, covariance, share in zip(library.means, library.covariances, library.shares, strict=True):
        root = np.linalg.cholesky(unexplained.T @ covariance @ unexplained)
        whiten = np.linalg.inv(root).T
        leak = whiten.T @ unexplained.T @ covariance @ inverse
        errors = inverse.T @ covariance @ inverse - leak.T @ leak
        spreads = np.sqrt(np.diag(errors))
        correlations, brightness = errors / np.outer(spreads, spreads), float(max(mean @ plain[:, -1], noise))
        kinds.append(
            _Kind(frozen(mean @ inverse), frozen(leak), frozen(spreads), frozen(correlations), brightness)
        )
        whiteners.append(whiten)
        centres.append(mean @ unexplained @ whiten)
        priors.append(2 * (np.log(np.diag(root)).sum() - np.log(share)))
    project = frozen(np.column_stack([inverse, to_glow, plain, unexplained]))
    usual = unexplained.shape[1] + 2 * (2 * unexplained.shape[1]) ** 0.5  # the top of a chi-square
    whiten, centre, prior, in_dyes = map(
        frozen, (np.hstack(whiteners), np.array(centres), np.array(priors), dyes @ to_glow)
    )

    def solve(light: np.ndarray, denoise: bool = denoise) -> np.ndarray:
        parts = light.astype(np.float32, copy=False) @ project
        out, ordinary, rest = np.split(parts, [n_dyes + 1, 2 * n_dyes + 2], axis=1)
        misfits = (rest @ whiten).reshape(len(light), *centre.shape)
        misfits -= centre
        squares = np.einsum("ikd,ikd->ik", misfits, misfits)
        chosen = (squares + prior).argmin(axis=1)
        for number, kind in enumerate(kinds):
            rows = np.flatnonzero(chosen == number)
            amounts = out[rows, :n_dyes] - kind.offset - misfits[rows, number] @ kind.leak
            # Bright stains bring noise of their own, for which the unstained cells' weights are wrong.
            # A misfit that bright glow does not account for moves the cell towards ordinary least squares.
            allowed = usual * (ordinary[rows, n_dyes] / kind.brightness).clip(1) ** 2
            doubt = 1 - (allowed / squares[rows, number].clip(allowed)) ** 2
            amounts += doubt[:, None] * (ordinary[rows, :n_dyes] - amounts)
            out[rows, n_dyes] -= amounts @ in_dyes
            if denoise:
                _share_noise(amounts, kind.spreads, kind.correlations)
            out[rows, :n_dyes] = amounts
        return out

    if not denoise or sample is None or len(sample := sample[np.isfinite(sample).all(axis=1)]) < 10:
        return solve
    denoised, plainly = solve(sample)[:, :n_dyes], solve(sample, False)[:, :n_dyes]
    leaks = fit_leaks(denoised, plainly - denoised, library.shares @ [kind.spreads for kind in kinds])

    def solve_in_sample(light: np.ndarray) -> np.ndarray:
        out = solve(light)
        out[:, :n_dyes] += leaks(out[:, :n_dyes])
        return out

    return solve_in_sample


@kernel
def _share_noise(amounts: np.ndarray, spreads: np.ndarray, correlations: np.ndarray) -> None:
    """Take out of each dye the part of its noise that the cell's other, absent dyes show.

    Dyes with like spectra have correlated errors, and what an absent dye reads is its error. The further a
    dye reads from zero, the more variance of its own it is given, until it tells nothing. With M the inverse
    of that covariance, (M z)[j] / M[j, j] is z[j] less its regression on all the others. A dye's own value
    enters its result with a weight of exactly 1, so nothing is shrunk to zero and there is no threshold.
    """
    n, one, zero = len(spreads), splat(1.0), splat(0.0)
    # Each lane is a cell. Below the diagonal, `lower` holds L of L D L', and `upper` its inverse, transposed.
    lower, upper = np.empty(n * n * LANES, np.float32), np.empty(n * n * LANES, np.float32)
    z, pivots = np.empty(n * LANES, np.float32), np.empty(n * LANES, np.float32)
    row, solved = np.empty(n * LANES, np.float32), np.empty(n * LANES, np.float32)
    for start in range(0, len(amounts), LANES):
        count = min(LANES, len(amounts) - start)
        for lane in range(LANES):
            for j in range(n):
                z[j * LANES + lane] = amounts[start + min(lane, count - 1), j] / spreads[j]
        for i in range(n):
            value = load(z, i * LANES)
            square = value * value * splat(_DOUBT**-2)
            square = where_less(square, splat(20.0), square, splat(20.0))
            sixth = square * square * square
            pivot = splat(1.02) + sixth * sixth
            for j in range(i):
                entry = splat(correlations[i, j])
                for k in range(j):
                    entry = entry - load(row, k * LANES) * load(lower, (j * n + k) * LANES)
                store(row, j * LANES, entry)
                factor = entry * load(pivots, j * LANES)
                store(lower, (i * n + j) * LANES, factor)
                pivot = pivot - entry * factor
                value = value - factor * load(solved, j * LANES)
            store(pivots, i * LANES, one / pivot)
            store(solved, i * LANES, value)
            store(upper, (i * n + i) * LANES, one)
            for j in range(i):
                entry = zero
                for k in range(j, i):
                    entry = entry - load(lower, (i * n + k) * LANES) * load(upper, (j * n + k) * LANES)
                store(upper, (j * n + i) * LANES, entry)
        for j in range(n):
            above, below = zero, zero
            for i in range(j, n):
                entry = load(upper, (j * n + i) * LANES)
                weighted = entry * load(pivots, i * LANES)
                above, below = above + weighted * load(solved, i * LANES), below + weighted * entry
            store(z, j * LANES, above / below * splat(spreads[j]))
        for lane in range(count):
            for j in range(n):
                amounts[start + lane, j] = z[j * LANES + lane]

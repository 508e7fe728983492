"""OpenCyto's gates from flowClust's mixtures of t distributions (Lo et al. 2008, Cytometry A 73:321).

As in OpenCyto, they have four degrees of freedom and no Box-Cox transform. A fit sees at most 20,000 cells,
and k-means starts from a fixed seed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cytokit._core.errors import InputError, missing
from cytokit.methods.blocks.degate import Cut
from cytokit.methods.blocks.ellipsoids import Ellipsoids, expand, posteriors, variance_floor
from cytokit.methods.blocks.kmeans import kmeans
from cytokit.methods.blocks.sampling import subsample
from cytokit.methods.gates import Axis, Ellipse, Gate, Polygon
from cytokit.methods.templates.cuts import highest_peaks

_MOST_CELLS, _DOF = 20_000, 4.0
#: The weight, in cells, of the prior on a component's share and on its scatter.
_SHARE_WEIGHT, _SCATTER_WEIGHT = 10, 4
_CUTPOINTS = ("boundary", "min_density", "quantile", "posterior_mean", "prior_density")

Cells = tuple[np.ndarray, np.ndarray]


class Component(NamedTuple):
    """One t distribution, and its share of the cells."""

    share: float
    mean: np.ndarray
    scatter: np.ndarray


class Prior(NamedTuple):
    """What all samples together say of each component (Finak et al. 2012, Adv Bioinformatics 2012:356132)."""

    means: np.ndarray
    #: How far a sample's mean may stray, as a covariance.
    leeway: np.ndarray
    scatter: np.ndarray


def n_components(k: int | None = None, neg: int | None = None, pos: int | None = None, **_: object) -> int:
    """Count the components that a row asks for."""
    k = neg + pos if neg is not None and pos is not None else 2 if k is None else k
    if k != int(k) or not max(neg or 1, pos or 0) <= k <= 30:
        raise InputError(f"K must be a whole number from 1 to 30, and no less than neg or pos, not {k}.")
    return int(k)


def estimate_prior(samples: Sequence[Cells], k: int) -> Prior | None:
    """Do as ``prior_flowClust``. On one marker, that takes at least ``k`` peaks among the samples."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    n_markers = samples[0][0].shape[1]
    if n_markers == 1:
        tops = np.concatenate([highest_peaks(values[:, 0], weights, 2)[:k] for values, weights in samples])
        if len(set(tops)) < k:
            return None
        variance = np.full((k, 1, 1), (np.median([values.std() for values, _ in samples]) / k) ** 2 + 1e-12)
        return Prior(np.sort(_kmeans(tops[:, None], np.ones(len(tops)), k)[0], axis=0), variance, variance)
    totals = np.array([weights.sum() for _, weights in samples])
    centres: list[np.ndarray] = []
    sizes, scatters = np.zeros(k), np.zeros((k, n_markers, n_markers))
    for at in np.argsort(-totals, kind="stable"):  # the largest sample's clusters number the others'
        values, weights = _fewer(samples[at], _MOST_CELLS // 4)
        own, labels = _kmeans(values, weights, k)
        order = linear_sum_assignment(cdist(centres[0] if centres else own, own))[1]
        centres.append(own[order])
        for cluster, label in enumerate(order):
            offsets, mass = values - own[label], weights * (labels == label) * totals[at] / weights.sum()
            sizes[cluster] += mass.sum()
            scatters[cluster] += offsets.T * mass @ offsets
    shares = np.sort(totals)[::-1] / totals.sum()
    means = np.einsum("s,skm->km", shares, centres)
    leeway = np.einsum("s,ski,skj->kij", shares, centres - means, centres - means)
    return Prior(means, _invertible(leeway), _invertible(scatters / np.maximum(sizes, 1)[:, None, None]))


def components(values: np.ndarray, weights: np.ndarray, k: int, prior: Prior | None) -> list[Component]:
    """Fit a mixture, and give its components from the lowest on the first marker."""
    values, weights = _fewer((values, weights), _MOST_CELLS)
    centre, unit = values.mean(axis=0, dtype=float), values.std(axis=0, dtype=float) + 1e-12
    scaled, areas = (values - centre) / unit, np.outer(unit, unit)
    if prior:
        prior = Prior((prior.means - centre) / unit, prior.leeway / areas, prior.scatter / areas)
    fit = _fit(scaled, weights, k, prior)
    parts = map(Component, fit.shares, fit.means * unit + centre, fit.scatters * areas)
    return sorted(parts, key=lambda part: part.mean[0])


def mixture_cut(
    values: np.ndarray,
    weights: np.ndarray,
    prior: Prior | None = None,
    *,
    k: int | None = None,
    neg: int | None = None,
    pos: int | None = None,
    cutpoint_method: str | None = None,
    quantile: float = 0.99,
    cutpoint_min: float = -np.inf,
    cutpoint_max: float = np.inf,
) -> Cut:
    """Cut above the ``neg`` lowest components, or with ``pos=0`` at a quantile of them all."""
    from scipy.optimize import brentq
    from scipy.stats import t

    k, neg = n_components(k, neg, pos), neg or 1
    method = cutpoint_method or ("quantile" if pos == 0 else "boundary")
    if method not in _CUTPOINTS:
        raise missing("cutpoint_method", method, _CUTPOINTS)
    if not 0 < quantile < 1:
        raise InputError(f"quantile must be between 0 and 1, not {quantile}.")
    if method not in ("quantile", "posterior_mean") and not 0 < neg < k:
        raise InputError(f"A cut above {neg} of {k} components has none beyond it. Raise K, or write pos=0.")
    if method == "prior_density":
        if not prior:
            raise InputError("cutpoint_method='prior_density' needs the preprocessing prior_flowClust.")
        # The priors are equally wide and equally likely, so they cross halfway.
        return Cut(float(np.clip(prior.means[neg - 1 : neg + 1].mean(), cutpoint_min, cutpoint_max)), "prior")
    parts = components(values[:, None], weights, k, prior)
    shares, means, sds = np.array([(part.share, part.mean[0], part.scatter[0, 0] ** 0.5) for part in parts]).T
    cut = means[:neg][-1]
    between = values[(cut < values) & (values < means[: neg + 1][-1])]
    each = shares * t.pdf(between[:, None], _DOF, means, sds)
    if method == "quantile":
        ends = np.sort(t.ppf(quantile, _DOF, means, sds))
        cut = brentq(
            lambda x: t.cdf(x, _DOF, means, sds) @ shares - quantile, ends[0] - sds[0], ends[-1] + sds[0]
        )
    elif method == "min_density" and len(between):
        cut = between[each.sum(axis=1).argmin()]
    elif method == "boundary" and len(between):
        below, above = (np.sort(between[each.argmax(axis=1) == label]) for label in (neg - 1, neg))
        cut = np.mean([*below[-1:], *above[:1]] or cut)
    return Cut(float(np.clip(cut, cutpoint_min, cutpoint_max)), f"mixture {method}")


def mixture_region(
    axes: Sequence[Axis],
    values: np.ndarray,
    weights: np.ndarray,
    prior: Prior | None = None,
    *,
    k: int = 2,
    target: tuple[float, float] | None = None,
    quantile: float = 0.9,
    transitional: bool = False,
    translation: float = 0.25,
    transitional_angle: float | None = None,
) -> Gate:
    """Enclose the component nearest ``target``, else the largest; or take the plot's corner beyond it."""
    parts = components(values, weights, n_components(k), prior)
    part = min(parts, key=lambda part: -part.share if target is None else np.linalg.norm(part.mean - target))
    reach = reach_of(quantile)
    if not transitional:
        return Ellipse(axes, part.mean, part.scatter, reach)
    squares, directions = np.linalg.eigh(part.scatter)
    rising = 1 if transitional_angle is not None or directions[:, 1].prod() > 0 else 0
    angle = (
        np.arctan2(*np.abs(directions[::-1, rising])) if transitional_angle is None else transitional_angle
    )
    along, across = np.sqrt(-2 * np.log(1 - quantile) * squares[[rising, 1 - rising]])
    forward = np.array([np.cos(angle), np.sin(angle)])
    middle, sideways = part.mean + translation * along * forward, across * forward[::-1] * [-1, 1]
    first, last = middle + sideways, middle - sideways
    margin = values.std(axis=0, ddof=1)
    corner = np.where(forward >= 0, values.max(axis=0) + margin, values.min(axis=0) - margin)
    keeps = np.array([True, False]) == ((forward[0] >= 0) == (forward[1] >= 0))
    return Polygon(
        axes[0], axes[1], [first, np.where(keeps, first, corner), corner, np.where(keeps, corner, last), last]
    )


def reach_of(quantile: float) -> float:
    """Give the squared distance within which this share of a bivariate t lies. It is twice an F variable."""
    if not 0 < quantile < 1:
        raise InputError(f"A quantile must be between 0 and 1, not {quantile}.")
    return _DOF * ((1 - quantile) ** (-2 / _DOF) - 1)


def _fit(values: np.ndarray, weights: np.ndarray, k: int, prior: Prior | None) -> Ellipsoids:
    """Run EM from k-means or, as flowClust does, from the prior to the posterior's mode."""
    terms, floor, n_markers = expand(values), variance_floor(values), values.shape[1]
    if prior:
        fit = Ellipsoids(np.full(len(prior.means), 1 / len(prior.means)), prior.means, prior.scatter, _DOF)
    else:
        labels = kmeans(values.astype(np.float32), k, np.random.default_rng(0), weights=weights)[1]
        masses = weights * (labels == np.unique(labels)[:, None])
        fit = Ellipsoids.from_sums(masses @ terms.T, masses.sum(axis=1), floor, _DOF)
    (n_rounds, tolerance), likelihood = (500, 1e-5) if prior else (200, 1e-5 * n_markers), np.inf
    for _ in range(n_rounds):
        joint, distances = fit.expect(terms)
        chances, densities = posteriors(joint)
        before, likelihood = likelihood, weights @ densities / weights.sum()
        if abs(likelihood - before) < tolerance:
            break
        sizes, trust = chances @ weights, chances * weights * (_DOF + n_markers) / (_DOF + distances)
        if prior:
            fit = _towards_prior(fit, prior, values, sizes, trust)
        else:
            kept = sizes >= min(2, sizes.max())
            fit = Ellipsoids.from_sums(trust[kept] @ terms.T, sizes[kept], floor, _DOF)
    return fit


def _towards_prior(
    fit: Ellipsoids, prior: Prior, values: np.ndarray, sizes: np.ndarray, trust: np.ndarray
) -> Ellipsoids:
    """Take the M step under the prior. ``trust`` is each cell's weight in each component's mean."""
    precisions, pulls = np.linalg.inv(fit.scatters), np.linalg.inv(prior.leeway)
    means = np.linalg.solve(
        trust.sum(axis=1)[:, None, None] * precisions + pulls,
        precisions @ (trust @ values)[..., None] + pulls @ prior.means[..., None],
    )[..., 0]
    offsets = values - means[:, None]
    scatters = (offsets * trust[..., None]).mT @ offsets + prior.scatter
    scatters /= (sizes + _SCATTER_WEIGHT + values.shape[1] + 1)[:, None, None]
    return Ellipsoids((sizes + _SHARE_WEIGHT) / (sizes + _SHARE_WEIGHT).sum(), means, scatters, _DOF)


def _fewer(cells: Cells, size: int) -> Cells:
    rows, weights = subsample(cells[1], size, np.random.default_rng(0))
    return cells[0][rows], weights


def _kmeans(values: np.ndarray, weights: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Take the best of ten starts."""
    rng = np.random.default_rng(0)
    fits = [kmeans(values.astype(np.float32), k, rng, weights=weights)[:2] for _ in range(10)]
    centres, labels = min(fits, key=lambda fit: weights @ np.square(values - fit[0][fit[1]]).sum(axis=1))
    return np.resize(centres.astype(float), (k, values.shape[1])), labels


def _invertible(matrices: np.ndarray) -> np.ndarray:
    squares = np.linalg.eigvalsh(matrices)
    floor = np.where(squares[:, 0] > 1e-12 * squares[:, -1], 0, np.maximum(1e-6, 1e-12 * squares[:, -1]))
    return matrices + floor[:, None, None] * np.eye(matrices.shape[1])

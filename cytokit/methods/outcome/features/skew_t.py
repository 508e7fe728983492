"""Mixtures of multivariate t or restricted skew-t distributions (Pyne et al. 2009), fitted by EM.

A component is ``mean + skew * |U| + e``. Given ``W ~ Gamma(dof / 2, rate dof / 2)``, ``U`` has variance
``1 / W`` and ``e`` has covariance ``scatter / W``. Without skew it is the t distribution.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from math import lgamma, log, pi

import numpy as np

from cytokit._core.parallel import map_chunks
from cytokit._core.storage import Storable
from cytokit.methods.blocks.kmeans import kmeans

_DOF_RANGE, _DOF_STEP = (2.0, 200.0), 2 ** (1 / 3)
_CDF_REACH, _CDF_POINTS = 8, 8192


@dataclass
class MixtureComponent(Storable):
    """One skew-t distribution and its share of the cells. Its methods take markers x cells."""

    share: float
    mean: np.ndarray
    scatter: np.ndarray
    skew: np.ndarray
    dof: float

    def geometry(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, float]:
        """Give squared distances, positions along the skew, the spread about those, and log det / 2."""
        root = np.linalg.cholesky(self.scatter + np.outer(self.skew, self.skew))
        whiten = np.linalg.inv(root)
        white, direction = whiten @ (cells - self.mean[:, None]), whiten @ self.skew
        spread = np.sqrt(max(1 - direction @ direction, 1e-12))
        return np.einsum("ij,ij->j", white, white), direction @ white, spread, np.log(root.diagonal()).sum()

    def log_density(self, geometry: tuple) -> np.ndarray:
        """Evaluate the distribution at the cells whose `geometry` is given."""
        distances, along, spread, half_log_det = geometry
        n_markers, dof = len(self.mean), self.dof
        constant = lgamma((dof + n_markers) / 2) - lgamma(dof / 2) - n_markers / 2 * log(dof * pi)
        result = constant - half_log_det - (dof + n_markers) / 2 * np.log1p(distances / dof)
        if self.skew.any():
            result += log(2) + _log_t_cdf(along / spread / np.sqrt(dof + distances), dof + n_markers)
        return result

    def latent_moments(self, geometry: tuple) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give each cell's expected ``W``, ``W |U|`` and ``W U²``."""
        distances, along, spread, _ = geometry
        shape, rate = (self.dof + len(self.mean)) / 2, (self.dof + distances) / 2
        tilt = along / spread / np.sqrt(2 * rate)
        log_cdf = _log_t_cdf(tilt, 2 * shape)
        first = shape / rate * np.exp(_log_t_cdf(tilt, 2 * shape + 2) - log_cdf)
        log_edge = lgamma(shape + 0.5) - lgamma(shape) - (shape + 0.5) * np.log1p(tilt**2) - log_cdf
        second = along * first + spread * np.exp(log_edge) / np.sqrt(2 * pi * rate)
        return first, second, along * second + spread**2


@dataclass
class Mixture(Storable):
    """Fitted components, with the log-likelihood and the BIC (larger is better) of their cells."""

    components: list[MixtureComponent]
    log_likelihood: float = np.nan
    bic: float = np.nan

    def predict(self, values: np.ndarray) -> np.ndarray:
        """Give each row its most probable component."""

        def label(rows: slice) -> np.ndarray:
            cells = np.ascontiguousarray(values[rows].T, np.float64)
            joint = [log(part.share) + part.log_density(part.geometry(cells)) for part in self.components]
            return np.argmax(joint, axis=0).astype(np.int32)

        return np.concatenate(map_chunks(label, len(values), 8192))


def fit_mixture(
    values: np.ndarray,
    n_components: int,
    rng: np.random.Generator,
    *,
    weights: np.ndarray | None = None,
    skewed: bool = False,
    dof: float | None = 4,
    max_iter: int = 200,
    tolerance: float = 1e-5,
) -> Mixture:
    """Run EM from k-means, until a round raises the log-likelihood per value by less than ``tolerance``.

    ``dof=None`` estimates each component's degrees of freedom. A component that falls under two cells is
    dropped. A round takes cells x components x markers², so fit a subsample of a large study.
    """
    weights = np.ones(len(values)) if weights is None else weights
    cells = np.ascontiguousarray(values.T, np.float64)
    # Keeps a marker that is constant in a component, as mass cytometry's zeros are, from collapsing it.
    floor = np.diag(1e-4 * cells.var(axis=1) + 1e-12)
    labels = kmeans(values, n_components, rng, weights=weights)[1]
    memberships = [weights * (labels == label) for label in np.unique(labels)]
    parts = [_start(cells, mass, floor, skewed, dof or 4) for mass in memberships]
    fit = -np.inf
    for step in range(max_iter + 1):
        total = sum(part.share for part in parts)
        parts = [replace(part, share=part.share / total) for part in parts]
        geometries = [part.geometry(cells) for part in parts]
        joint = np.array([log(p.share) + p.log_density(g) for p, g in zip(parts, geometries, strict=True)])
        masses = np.exp(joint - (top := joint.max(axis=0)))
        before, fit = fit, float(weights @ (top + np.log(sums := masses.sum(axis=0))))
        if abs(fit - before) < tolerance * weights.sum() * len(cells) or step == max_iter:
            break
        masses *= weights / sums
        least = min(2, masses.sum(axis=1).max())
        parts = [
            _update(
                part if dof or step % 3 else _tune_dof(part, geometry, mass), geometry, cells, mass, floor
            )
            for part, geometry, mass in zip(parts, geometries, masses, strict=True)
            if mass.sum() >= least
        ]
    n_markers = len(cells)
    each = 1 + n_markers * (1 + skewed) + n_markers * (n_markers + 1) / 2 + (dof is None)
    return Mixture(parts, fit, 2 * fit - (len(parts) * each - 1) * log(weights.sum()))


def _start(
    cells: np.ndarray, mass: np.ndarray, floor: np.ndarray, skewed: bool, dof: float
) -> MixtureComponent:
    share = mass / mass.sum()
    mean = cells @ share
    centred = cells - mean[:, None]
    scatter = (centred * share) @ centred.T + floor
    # No skew is a fixed point of EM, so each marker starts with some, towards its longer tail.
    skew = skewed * np.sign((centred * centred * centred) @ share) * np.sqrt(scatter.diagonal()) / 2
    return MixtureComponent(mass.sum(), mean - skew * np.sqrt(2 / pi), scatter, skew, dof)


def _tune_dof(part: MixtureComponent, geometry: tuple, mass: np.ndarray) -> MixtureComponent:
    """Move the degrees of freedom one step up or down, if that fits the component's cells better."""
    steps = np.clip(part.dof * _DOF_STEP ** np.array([0, -1, 1]), *_DOF_RANGE).round(6)
    options = [replace(part, dof=float(dof)) for dof in steps]
    return max(options, key=lambda option: mass @ option.log_density(geometry))


def _update(
    part: MixtureComponent, geometry: tuple, cells: np.ndarray, mass: np.ndarray, floor: np.ndarray
) -> MixtureComponent:
    """Take the M step, which is a weighted regression of the cells on 1 and ``|U|``."""
    if part.skew.any():
        first, second, third = (mass * moment for moment in part.latent_moments(geometry))
    else:
        first = mass * (part.dof + len(cells)) / (part.dof + geometry[0])
        second, third = np.zeros_like(mass), mass
    centred = cells - part.mean[:, None]
    gram = np.array([[first.sum(), second.sum()], [second.sum(), third.sum()]])
    products = np.array([centred @ first, centred @ second])
    shift, skew = fitted = np.linalg.solve(gram, products)
    scatter = ((centred * first) @ centred.T - fitted.T @ products) / mass.sum()
    return MixtureComponent(mass.sum(), part.mean + shift, scatter + floor, skew, part.dof)


def _log_t_cdf(tilt: np.ndarray, dof: float) -> np.ndarray:
    """Look up the log of Student's distribution function at ``tilt * sqrt(dof)``."""
    table = _cdf_table(dof)
    position = (np.clip(np.arcsinh(tilt) / _CDF_REACH, -1, 1) + 1) * (_CDF_POINTS - 2) / 2
    left = position.astype(np.intp)
    below = table[left]
    return below + (table[left + 1] - below) * (position - left)


@lru_cache(maxsize=128)
def _cdf_table(dof: float) -> np.ndarray:
    from scipy.special import stdtr

    tilts = np.sinh((np.arange(_CDF_POINTS) * 2 / (_CDF_POINTS - 2) - 1) * _CDF_REACH)
    return np.log(np.maximum(stdtr(dof, tilts * np.sqrt(dof)), 1e-300))

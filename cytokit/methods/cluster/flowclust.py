"""flowClust."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import lgamma, log, pi

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cytokit._core.errors import InputError, require_positive
from cytokit._core.log import progress
from cytokit._core.parallel import map_chunks
from cytokit._core.storage import Storable
from cytokit.methods.blocks.ellipsoids import posteriors
from cytokit.methods.blocks.jit import frozen
from cytokit.methods.blocks.moments import Moments
from cytokit.methods.blocks.sampling import subsample
from cytokit.methods.cluster.base import Clusterer
from cytokit.methods.cluster.kmeans import KMeans

_POWERS = 0.1, 10
_NUDGE = np.float32(1.111e-6)  # the original adds this, since the Jacobian is infinite at 0
_NEGLIGIBLE = 1e-4  # a smaller posterior is left out of the M step
_CHUNK = 512


@dataclass(kw_only=True)
class FlowClust(Clusterer):
    """A mixture of t distributions after one Box-Cox transformation, fitted by EM.

    It is fitted to ``max_cells`` cells and labels all. Cells on the margins are kept, as in the benchmark of
    Liu et al. and unlike the package's default. Outliers keep their label: see `outliers` and `uncertainty`.
    ``mixture_`` has the fitted ``power``, ``log_likelihood``, ``bic`` and ``icl``.

    Parameters
    ----------
    n_clusters
        The number of components. ``None`` fits every number up to ``max_clusters`` and takes the best BIC.
    max_clusters
        The most components that are tried.
    dof
        The degrees of freedom, ν. A large number, up to 10,000, gives Gaussians.
    power
        Box and Cox's λ, from 0.1 to 10; 1 leaves the values as they are. ``None`` estimates it.
    max_cells
        The most cells that are fitted.
    max_iter, tolerance
        EM stops after this many rounds, or when the log-likelihood changes by less than this share.
    """

    name = "flowclust"
    citation = "Lo, Brinkman & Gottardo 2008, Cytometry A 73:321"
    scaling = "Fits 20,000 cells; the mixture labels the rest"
    verified = (
        "flowClust 3.41.1 from the same start, on 3 panel sets: ARI 0.99 to 1, the same λ and likelihood"
    )

    n_clusters: int | None = 10
    max_clusters: int = 20
    dof: float = 4
    power: float | None = None
    max_cells: int = 20_000
    max_iter: int = 500
    tolerance: float = 1e-5

    def _fit(self, values: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        require_positive("dof", self.dof, 1e4)
        if self.power is not None and not _POWERS[0] <= self.power <= _POWERS[1]:
            raise InputError(f"power must be None or from 0.1 to 10, not {self.power!r}.")
        rows, weights = subsample(weights, self.max_cells, rng)
        # A constant marker would drive the power to its limit.
        self.varying_ = np.flatnonzero(np.ptp(values[rows], axis=0) > 0)
        if len(self.varying_) == 0:
            raise InputError("flowclust needs cells that differ, but these are all the same.")
        cells = values[rows][:, self.varying_]
        tried = [self.n_clusters] if self.n_clusters else range(1, min(self.max_clusters, len(cells)) + 1)
        fits = [self.fit_from(cells, weights, _start(cells, weights, k, rng)) for k in tried]
        self.mixture_ = max(fits, key=lambda fit: fit.bic)
        if self.n_clusters is None:
            self.evidence_ = pd.DataFrame(
                [(len(fit.shares), fit.bic, fit.icl) for fit in fits], columns=["n_clusters", "bic", "icl"]
            ).drop_duplicates("n_clusters")
        return self._assign(values)

    def _count_fine(self) -> int:
        return len(self.mixture_.shares)

    def _assign(self, values: np.ndarray) -> np.ndarray:
        return self._judge(values)[0]

    def outliers(self, values: ArrayLike, level: float = 0.9) -> np.ndarray:
        """Tell which cells lie outside the contour that holds ``level`` of their cluster."""
        from scipy.special import fdtri

        n_markers = len(self.varying_)
        return self._judge(frozen(values))[2] > n_markers * fdtri(n_markers, self.dof, level)

    def uncertainty(self, values: ArrayLike) -> np.ndarray:
        """Give each cell's chance of belonging to another cluster than its own."""
        return 1 - self._judge(frozen(values))[1]

    def _judge(self, values: np.ndarray) -> list[np.ndarray]:
        """Give each cell's component, its posterior there, and its squared distance from it."""

        def judge(rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            cells = _raised(*_logs(values[rows][:, self.varying_], self.mixture_.unit), self.mixture_.power)
            chances, distances, _ = self.mixture_.expect(cells)
            best = chances.argmax(axis=0)
            return best.astype(np.int32), chances.max(axis=0), distances[best, np.arange(len(best))]

        return [np.concatenate(parts) for parts in zip(*map_chunks(judge, len(values)), strict=True)]

    def fit_from(self, values: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> "BoxCoxMixture":
        """Run EM from a partition. The power is refitted every round until it rests, then every tenth."""
        unit = float(np.sqrt(np.mean(np.square(values + _NUDGE, dtype=np.float64))))
        signs, logs = _logs(values, unit)
        total, n_markers = weights.sum(), values.shape[1]
        log_sum = float(weights @ logs.sum(axis=1, dtype=float))

        def log_jacobian(power: float) -> float:
            return (power - 1) * log_sum + total * n_markers * log(power / unit)

        def maximise(power: float) -> BoxCoxMixture:
            cells = _raised(signs, logs, power)
            moments = Moments.of(cells[rows], parts, len(sizes), masses * pulls)
            # A marker that is all zeros in a component must not collapse it.
            floor = np.diag(1e-6 * cells.var(axis=0, dtype=float) + 1e-30)
            scatters = moments.scatters / sizes[:, None, None] + floor
            return BoxCoxMixture(unit, power, self.dof, sizes / sizes.sum(), moments.means, scatters)

        def profile(power: float) -> float:
            return log_jacobian(power) - sizes @ np.linalg.slogdet(maximise(power).scatters)[1] / 2

        rows, parts, masses, pulls = np.arange(len(values)), labels, weights, 1.0
        power, moved, fit = self.power or 1.0, np.inf, -np.inf
        for step in progress(range(self.max_iter), self.name, unit="round"):
            parts = (np.cumsum(np.bincount(parts) > 0) - 1).astype(np.int16)[parts]
            sizes = np.bincount(parts, masses)
            if self.power is None and step and (moved > 1e-3 or step % 10 == 0):
                before, power = power, _climb(profile, power)
                moved = abs(log(power / before))
            mixture = maximise(power)
            chances, distances, densities = mixture.expect(_raised(signs, logs, power))
            last, fit = fit, float(weights @ densities) + log_jacobian(power)
            if abs(fit - last) < self.tolerance * abs(fit):
                break
            parts, rows = np.nonzero(chances > _NEGLIGIBLE)
            masses = chances[parts, rows] * weights[rows]
            pulls = (self.dof + n_markers) / (self.dof + distances[parts, rows])
        n_free = len(sizes) * (1 + n_markers * (n_markers + 3) / 2) - 1 + (self.power is None)
        bic = 2 * fit - n_free * log(total)
        entropy = -float((chances * np.log(np.maximum(chances, 1e-30))).sum(axis=0) @ weights)
        return replace(mixture, log_likelihood=fit, bic=bic, icl=bic - 2 * entropy)


@dataclass
class BoxCoxMixture(Storable):
    """Components on the scale ``sign(x) |x / unit| ** power``, which is Box and Cox's, rescaled."""

    unit: float
    power: float
    dof: float
    shares: np.ndarray
    means: np.ndarray
    scatters: np.ndarray
    log_likelihood: float = np.nan
    bic: float = np.nan
    icl: float = np.nan

    def expect(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give posteriors and squared distances, as components x cells, and each cell's log density."""
        (n_parts, n_markers), dof = self.means.shape, self.dof
        whiten = np.linalg.inv(np.linalg.cholesky(self.scatters))
        affine = (
            np.dstack([whiten, -whiten @ self.means[..., None]]).reshape(-1, n_markers + 1).astype(np.float32)
        )
        distances = np.empty((n_parts, len(cells)), np.float32)

        def measure(rows: slice) -> None:  # one product whitens the cells for every component
            padded = np.ones((rows.stop - rows.start, n_markers + 1), np.float32)
            padded[:, :-1] = cells[rows]
            white = (affine @ padded.T).reshape(n_parts, n_markers, -1)
            np.einsum("kjn,kjn->kn", white, white, out=distances[:, rows])

        map_chunks(measure, len(cells), _CHUNK)
        np.fmin(distances, 1e30, out=distances)
        heights = np.log(self.shares) + np.log(whiten.diagonal(axis1=1, axis2=2)).sum(axis=1)
        joint = heights.astype(np.float32)[:, None] - (dof + n_markers) / 2 * np.log1p(distances / dof)
        chances, densities = posteriors(joint)
        constant = lgamma((dof + n_markers) / 2) - lgamma(dof / 2) - n_markers / 2 * log(dof * pi)
        return chances, distances, densities.astype(np.float64) + constant


def _start(cells: np.ndarray, weights: np.ndarray, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    standard = (cells - cells.mean(axis=0)) / cells.std(axis=0)
    start = KMeans(n_clusters=n_clusters, n_starts=10, random_state=int(rng.integers(2**31)))
    return start.fit(standard, sample_weight=weights).labels_


def _logs(values: np.ndarray, unit: float) -> tuple[np.ndarray, np.ndarray]:
    nudged = np.ascontiguousarray(values + _NUDGE)
    return np.sign(nudged), np.log(np.maximum(np.abs(nudged) / unit, 1e-30))


def _raised(signs: np.ndarray, logs: np.ndarray, power: float) -> np.ndarray:
    return signs * np.exp(np.minimum(power * logs, 40))


def _climb(profile: Callable[[float], float], power: float, reach: float = 0.03) -> float:
    """Take one Newton step up a function of the power, in its logarithm."""
    lower, here, higher = (profile(power * float(np.exp(side * reach))) for side in (-1, 0, 1))
    slope, bend = (higher - lower) / (2 * reach), (2 * here - higher - lower) / reach**2
    step = slope / bend if bend > 0 else np.sign(slope)
    return float(np.clip(power * np.exp(np.clip(step, -0.5, 0.5)), *_POWERS))

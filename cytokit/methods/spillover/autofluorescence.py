"""The light of unstained cells: a few kinds of glow, each with its mean and the ways in which it varies."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cytokit._core.storage import Storable
from cytokit.methods.blocks.kmeans import kmeans

FEWEST_CELLS = 100
_MOST_CELLS, _MOST_KINDS = 20_000, 12
#: A kind's own covariance counts as much as the whole tube's once it has this many cells.
_TRUSTED = 30


def robust_sd(values: np.ndarray) -> np.ndarray:
    """Give each column's standard deviation as its median absolute deviation shows it."""
    return 1.4826 * np.median(np.abs(values - np.median(values, axis=0)), axis=0)


def cosines(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Compare each spectrum on the left with each on the right."""
    left, right = (it / np.linalg.norm(it, axis=-1, keepdims=True).clip(1e-30) for it in (left, right))
    return left @ right.T


def split_variance(light: np.ndarray, noise: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Split a covariance into what the detectors share, which is glow, and each detector's own noise.

    This is factor analysis. It keeps the factors that stand above the largest that chance would give
    (Marchenko and Pastur 1967), so a few hundred cells serve for 64 detectors.
    """
    covariance = np.atleast_2d(np.cov(light.T))
    n_detectors, variances = len(covariance), np.diag(covariance)
    least = 1e-6 * variances + 1e-9 * variances.max() + 1e-12
    if noise is None:
        noise = 1 / np.diag(np.linalg.inv(covariance + np.diag(1e-3 * variances + least)))
    chance, most = (1 + np.sqrt(n_detectors / len(light))) ** 2, -(-n_detectors // 4)
    for _ in range(6):
        scale = np.sqrt(noise)
        sizes, directions = np.linalg.eigh(covariance / np.outer(scale, scale))
        excess = np.where(sizes > chance, sizes - 1, 0)[-most:]
        factors = scale[:, None] * directions[:, -most:] * np.sqrt(excess)
        noise = np.maximum(variances - (factors**2).sum(axis=1), 0.2 * noise + least)
    return factors @ factors.T, noise


@dataclass
class AutofluorescenceLibrary(Storable):
    """A Gaussian mixture over the detectors. It knows no dyes, so it outlives changes to their spectra."""

    means: np.ndarray  # kinds x detectors
    covariances: np.ndarray  # kinds x detectors x detectors
    shares: np.ndarray

    @classmethod
    def learn(cls, light: np.ndarray, dyes: np.ndarray) -> Self:
        """Group unstained cells by colour and brightness, without those that carry one of the ``dyes``."""
        light = light[:: -(-len(light) // _MOST_CELLS)].astype(np.float64)
        added, glow = light - np.median(light, axis=0), light.mean(axis=0)
        carried = cosines(added, dyes).max(axis=1) > np.maximum(0.95, cosines(added, glow))
        light = light[~carried] if carried.mean() < 0.5 else light
        shared, noise = split_variance(light)
        places = light / np.sqrt(noise)
        sizes = np.linalg.norm(places, axis=1, keepdims=True).clip(1e-9) / np.sqrt(len(noise))
        n_kinds = int(np.clip(np.sqrt(len(light) / 40), 2, _MOST_KINDS))
        labels = kmeans(places / sizes * np.log1p(sizes), n_kinds, np.random.default_rng(0))[1]

        # The last kind is for cells unlike any that were seen: it may have any amount of any glow.
        kinds = [(glow, 10 * shared + np.diag(noise) + 100 * np.outer(glow, glow), 0.01)]
        for label in np.flatnonzero(np.bincount(labels) >= 10):
            cells = light[labels == label]
            mean, trust = cells.mean(axis=0), len(cells) / (len(cells) + _TRUSTED)
            brightness = np.linalg.norm(mean) / max(np.linalg.norm(glow), np.sqrt(noise.sum()))
            own_shared, own_noise = split_variance(cells, noise)
            covariance = (
                trust * (own_shared + np.diag(own_noise))
                + (1 - trust) * np.diag(noise * max(brightness, 1))
                # Samples differ from the unstained tube, so every kind may vary a little as the others do.
                + (0.01 + 0.3 * (1 - trust)) * brightness**2 * shared
                + 0.1 * np.outer(mean, mean)
            )
            kinds.insert(-1, (mean, covariance, len(cells) / len(light)))
        return cls(*map(np.array, zip(*kinds, strict=True)))

    def on_detectors(self, columns: np.ndarray) -> Self:
        """Keep some detectors, in the given order."""
        return type(self)(self.means[:, columns], self.covariances[:, columns][:, :, columns], self.shares)

"""One Gaussian for each population."""

import numpy as np

#: A population's covariance is shrunk to the pooled one as if it had this many cells more.
_BORROWED_CELLS = 20


def class_covariances(values: np.ndarray, labels: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Give each class's covariance about its mean. Small classes borrow the shape of all."""
    residuals = values - means[labels]
    scatter = np.array([(own := residuals[labels == label]).T @ own for label in range(len(means))], float)
    sizes = np.bincount(labels, minlength=len(means))[:, None, None]
    return (scatter + _BORROWED_CELLS * scatter.sum(axis=0) / max(len(labels), 1)) / (sizes + _BORROWED_CELLS)


def log_densities(values: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Evaluate every Gaussian at every row, less a constant, as rows x classes."""
    whiten = np.linalg.inv(np.linalg.cholesky(covariances))
    affine = np.concatenate([whiten, -whiten @ means[..., None]], axis=2).astype(values.dtype)
    padded = np.column_stack([values, np.ones(len(values), values.dtype)])
    white = (padded @ affine.reshape(-1, padded.shape[1]).T).reshape(len(values), *means.shape)
    log_scales = np.log(whiten.diagonal(axis1=1, axis2=2)).sum(axis=1).astype(values.dtype)
    return log_scales - np.einsum("nkj,nkj->nk", white, white) / 2


def best_line(
    cells: np.ndarray, centres: np.ndarray, precisions: np.ndarray, most_stretch: float = np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """Fit each marker's ``slope * value + offset`` that makes cells likeliest about their ``centres``.

    All three are cells x markers. The likelihood counts the stretch, so squeezing the cells is no gain.
    """
    middle, goal = (np.average(table, axis=0, weights=precisions) for table in (cells, centres))
    own = (precisions * (cells - middle) ** 2).sum(axis=0) + 1e-9
    shared = (precisions * (cells - middle) * (centres - goal)).sum(axis=0)
    slope = (shared + np.sqrt(shared**2 + 4 * own * len(cells))) / (2 * own)
    slope = slope.clip(1 / most_stretch, most_stretch)
    return slope, goal - slope * middle

"""Harmony (Korsunsky et al. 2019), through harmonypy."""

from typing import Any

import numpy as np

from cytokit._core.errors import InputError
from cytokit._core.parallel import available_cores

#: Harmony's ridge penalty, as a share of the cells that a batch is expected to have in a cluster.
_PENALTY = 0.2


def harmonise(
    values: np.ndarray, batches: np.ndarray, *, seed: int, weights: np.ndarray | None = None, **options: Any
) -> np.ndarray:
    """Correct cells x features for batches, given as numbers. ``options`` are ``run_harmony``'s.

    harmonypy counts every row once. With ``weights`` its soft clusters stand, and its last step,
    which estimates and removes each cluster's batch effects, is done again with the weights.
    """
    try:
        from harmonypy import run_harmony
    except ImportError as error:
        raise InputError(
            "Harmony needs the package harmonypy, which has no ready-made build for Windows. Install "
            'Microsoft\'s C++ Build Tools and run: pip install "harmonypy>=2.1". Or use another method=, '
            "such as the default."
        ) from error

    present, batches = np.unique(batches, return_inverse=True)
    if len(present) < 2 or len(values) < 3:
        return values.astype(np.float32)
    # harmonypy never returns unless there are more cells than clusters.
    options["nclust"] = min(
        options.get("nclust") or max(2, min(round(len(values) / 30), 100)), len(values) - 1
    )
    # Features x cells is the layout that harmonypy assumes when the matrix is square.
    fit = run_harmony(
        values.T,
        {"batch": batches},
        "batch",
        alpha=_PENALTY,
        random_state=seed,
        ncores=available_cores(),
        verbose=False,
        **options,
    )
    if weights is None or (weights == 1).all():
        return np.ascontiguousarray(fit.Z_corr, np.float32)
    return _remove_batch_terms(values, batches, fit.R, weights)


def _remove_batch_terms(
    values: np.ndarray, batches: np.ndarray, membership: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """In each soft cluster, ridge-regress the values on a free intercept and the batches."""
    members = [np.flatnonzero(batches == batch) for batch in range(batches.max() + 1)]
    observed = np.array([weights[rows] @ membership[rows] for rows in members])[..., None]
    sums = np.array([membership[rows].T @ (values[rows] * weights[rows, None]) for rows in members])
    expected = observed.sum(axis=0) * observed.sum(axis=1, keepdims=True) / observed.sum()
    penalty = _PENALTY * expected + np.finfo(np.float32).tiny
    pull = penalty / (observed + penalty)
    intercept = (pull * sums).sum(axis=0) / np.maximum((pull * observed).sum(axis=0), np.finfo(float).tiny)
    effects = (sums - observed * intercept) / (observed + penalty)
    corrected = values.astype(np.float32)
    for rows, effect in zip(members, effects, strict=True):
        corrected[rows] -= membership[rows] @ effect
    return corrected

"""The gating methods of a template, with OpenCyto's names and defaults (Finak et al. 2014).

A *cut* takes one marker's values and gives a threshold. A *shape* also takes its axes, and gives a gate.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cytokit._core.errors import InputError
from cytokit.methods.blocks.degate import degate
from cytokit.methods.blocks.density import quantiles
from cytokit.methods.gates import Axis, Gate, Polygon
from cytokit.methods.templates import cuts, mixtures, quadrants


def singlets(
    axes: Sequence[Axis],
    values: np.ndarray,
    weights: np.ndarray,
    *,
    prediction_level: float = 0.99,
    wider_gate: bool = False,
    maxit: int = 5,
) -> Gate:
    """Regress height on area with Huber's weights, as R's ``rlm``, and keep the prediction band."""
    from scipy.stats import t

    if not 0 < prediction_level < 1:
        raise InputError(f"prediction_level must be between 0 and 1, not {prediction_level}.")
    area, height = values.T
    design = np.column_stack([np.ones(len(area)), area - area.mean()])

    def fit(weights: np.ndarray) -> np.ndarray:
        return design @ np.linalg.pinv(design.T * weights @ design) @ (height * weights @ design)

    fitted = fit(weights)
    for _ in range(max(maxit, 1)):
        misses = np.abs(height - fitted)
        scale = max(float(quantiles(misses, 0.5, weights)) / 0.6745, 1e-12)
        trust = 1.345 * scale / np.maximum(misses, 1.345 * scale)
        fitted = fit(weights * trust)
    ends = [area.argmin(), area.argmax()]
    leverage = (design[ends] @ np.linalg.pinv(design.T * weights @ design) * design[ends]).sum(axis=1)
    spread = scale * np.sqrt(leverage + (1 / trust[ends] if wider_gate else 1))
    reach = t.ppf((1 + prediction_level) / 2, weights.sum() - 2) * spread
    corners = [(area[ends[end]], fitted[ends[end]] + side * reach[end]) for end, side in _CORNERS]
    return Polygon(axes[0], axes[1], corners)


_CORNERS = ((0, -1), (0, 1), (1, 1), (1, -1))

CUTS: dict[str, Callable[..., Any]] = {
    "mindensity": cuts.min_density,
    "mindensity2": cuts.min_density2,
    "flowdensity": degate,
    "quantile": cuts.quantile,
    "tail": cuts.tail,
    "flowclust": mixtures.mixture_cut,
}
QUADRANTS: dict[str, Callable[..., Any]] = {
    "quadseq": quadrants.sequential,
    "quadtmix": quadrants.from_mixture,
}
SHAPES: dict[str, Callable[..., Any]] = {
    "singlet": singlets,
    "flowclust": mixtures.mixture_region,
    **QUADRANTS,
}

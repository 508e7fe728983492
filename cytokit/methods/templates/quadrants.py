"""OpenCyto's quadrants whose four parts need not meet at one point."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cytokit._core.errors import InputError
from cytokit.methods.blocks.degate import FEWEST_CELLS
from cytokit.methods.gates import Axis, Gate, Polygon, Quadrant
from cytokit.methods.templates.cuts import highest_peaks, min_density
from cytokit.methods.templates.mixtures import components, n_components, reach_of


@dataclass(frozen=True)
class Quadrants:
    """Four gates, by their signs."""

    parts: dict[str, Gate]


def sequential(
    axes: Sequence[Axis],
    values: np.ndarray,
    weights: np.ndarray,
    *,
    gfunc: str = "mindensity",
    gate_range: tuple[float, float] | None = None,
    adjust: float = 2,
) -> Quadrants:
    """Cut the marker whose two peaks lie further apart, and then the other on each side of that cut."""
    if gfunc not in ("mindensity", "gate_mindensity"):
        raise InputError(f"gFunc can only be 'mindensity', not {gfunc!r}.")
    tops = [tuple(highest_peaks(column, weights, adjust)[:2]) for column in values.T]
    first = int(np.ptp(tops[1]) > np.ptp(tops[0]))

    def cut(at: int, rows: np.ndarray) -> float:
        rows = rows if weights[rows].sum() >= FEWEST_CELLS else np.ones(len(rows), bool)
        return min_density(
            values[rows, at], weights[rows], gate_range=gate_range, adjust=adjust, peaks=tops[at]
        )[0]

    main = cut(first, np.ones(len(values), bool))
    parts: dict[str, Gate] = {}
    for sign, rows in ("+", values[:, first] >= main), ("-", values[:, first] < main):
        other = cut(1 - first, rows)
        for signs in (f"{side}{sign}" if first else f"{sign}{side}" for side in "+-"):
            parts[signs] = Quadrant(axes[0], axes[1], (other, main) if first else (main, other), signs)
    return Quadrants(parts)


def from_mixture(
    axes: Sequence[Axis],
    values: np.ndarray,
    weights: np.ndarray,
    *,
    k: int = 2,
    quantile1: float = 0.8,
    quantile3: float = 0.8,
) -> Quadrants:
    """Box in the highest component and the rightmost. Where the boxes overlap, a diagonal parts them."""
    parts = components(values, weights, n_components(k), None)
    upper, right = max(parts, key=lambda part: part.mean[1]), parts[-1]
    inner = [
        part.mean + np.sqrt(part.scatter.diagonal() * reach_of(share)) * towards
        for part, share, towards in ((upper, quantile1, [1, -1]), (right, quantile3, [-1, 1]))
    ]
    low, high = np.array([inner[1][0], inner[0][1]]), np.array([inner[0][0], inner[1][1]])
    low, high = (np.where(low >= high, (low + high) / 2, own) for own in (low, high))
    span = np.vstack([values, low, high])
    (x0, y0), (x1, y1) = (
        span.min(axis=0) - np.ptp(span, axis=0) / 2,
        span.max(axis=0) + np.ptp(span, axis=0) / 2,
    )
    return Quadrants(
        {
            "-+": Polygon(axes[0], axes[1], [(x0, y1), (x0, low[1]), low, high, (high[0], y1)]),
            "++": Quadrant(axes[0], axes[1], tuple(high), "++"),
            "+-": Polygon(axes[0], axes[1], [high, (x1, high[1]), (x1, y0), (low[0], y0), low]),
            "--": Quadrant(axes[0], axes[1], tuple(low), "--"),
        }
    )

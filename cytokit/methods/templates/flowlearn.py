"""flowLearn (Lux et al. 2018, Bioinformatics 34:2245): move thresholds by warping one density onto another.

The authors' densities start at 0 and end with each sample. Here they span a sample's cells at both ends,
which keeps negative values, and the nearest prototype is chosen on one grid for all.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cytokit._core.log import progress
from cytokit._core.parallel import map_threads
from cytokit.methods.blocks.degate import FEWEST_CELLS
from cytokit.methods.blocks.density import N_POINTS, density, quantiles, smooth
from cytokit.methods.blocks.jit import bare_kernel
from cytokit.methods.gates import Axis, Gate, Rectangle
from cytokit.methods.gates.shapes import Path
from cytokit.methods.templates.cells import GatedSample, Placement

#: The rule of a gate that could only be copied.
COPIED = "copied"

#: One marker's values, and their weights.
Column = tuple[np.ndarray, np.ndarray]
#: A grid, and the heights of a density on it.
Curve = tuple[np.ndarray, np.ndarray]


def learn_gates(
    known: Mapping[str, Mapping[Path, Gate]], samples: Mapping[str, GatedSample]
) -> list[Placement]:
    """Add gates to every sample, given the gated samples' own, in dependency order. Only thresholds move."""
    placements = []
    others = [sample for sample in samples if sample not in known]
    for path, first in progress(next(iter(known.values())).items(), "Moving gates", unit="gate"):
        gates: dict[str, Any] = dict.fromkeys(others, first) | {s: own[path] for s, own in known.items()}
        name = "/".join(path)
        if not isinstance(first, Rectangle):
            placements += [Placement(sample, name, "", np.nan, COPIED) for sample in others]
        for at, axis in enumerate(first.axes if isinstance(first, Rectangle) else ()):
            cells = {sample: samples[sample].cells(path[:-1], [axis]) for sample in samples}
            columns = {sample: (places[:, 0], weights) for sample, (places, weights) in cells.items()}
            curves = common_densities(columns)[1]
            prototypes = [sample for sample in known if sample in curves and _is_like(gates[sample], first)]
            own = {sample: _own_density(columns[sample]) for sample in curves}
            for sample in others:
                limits, rule = first.ranges[at][1], COPIED  # type: ignore[attr-defined]
                if prototypes and sample in curves:
                    nearest = min(prototypes, key=lambda name: np.abs(curves[name] - curves[sample]).sum())
                    limits = _moved(gates[nearest].ranges[at][1], axis, own[nearest], own[sample])
                    ranges, rule = gates[sample].ranges, f"warped from {nearest}"
                    gates[sample] = Rectangle([*ranges[:at], (axis, limits), *ranges[at + 1 :]])
                placements += [
                    Placement(sample, name, str(axis.channel), x, rule) for x in limits if x is not None
                ]
        for sample, gate in gates.items():
            samples[sample].add(path, gate)
    return placements


def common_densities(
    cells: Mapping[str, Column],
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Give one grid, and on it the smoothed density of each sample whose values and weights are enough."""
    usable = {sample: own for sample, own in cells.items() if own[1].sum() >= FEWEST_CELLS}
    ends = np.array(
        [quantiles(values, [0.002, 0.998], weights) for values, weights in usable.values()] or [np.arange(2)]
    )
    low, high = ends[:, 0].min(), ends[:, 1].max()
    limits = low - (margin := (high - low) / 10 or 1), high + margin
    curves = map_threads(lambda own: smooth(density(*own, limits=limits)[1]), usable.values())
    return np.linspace(*limits, N_POINTS), dict(zip(usable, curves, strict=True))


def warp(curve: np.ndarray, prototype: np.ndarray) -> np.ndarray:
    """Give, for each point of the prototype, the mean position of the curve's points that are aligned to it.

    This is derivative dynamic time warping with Myers' step pattern I-d, smoothed (R's ``typeIds``).
    """
    n = len(curve)
    cost, total = np.full((2, n + 2, n + 2), np.inf)  # two rows and columns of padding
    cost[2:, 2:] = np.abs(_derivative(curve)[:, None] - _derivative(prototype))
    _cheapest_steps(cost, total, steps := np.zeros((n, n), np.int8))
    path = [(n - 1, n - 1)]
    while path[-1] != (0, 0):
        i, j = path[-1]
        path += [[(i - 1, j), (i - 2, j - 1)], [(i - 1, j - 1)], [(i, j - 1), (i - 1, j - 2)]][steps[i, j]]
    own, theirs = np.array(path).T
    return np.bincount(theirs, own) / np.bincount(theirs)


def medoids(distances: np.ndarray, k: int) -> list[int]:
    """Choose ``k`` rows by Kaufman and Rousseeuw's PAM: add the best in turn, then swap while that helps."""

    def costs(kept: Sequence[int]) -> np.ndarray:
        totals = np.minimum(distances, distances[list(kept)].min(axis=0, initial=np.inf)).sum(axis=1)
        totals[list(kept)] = np.inf
        return totals

    chosen: list[int] = []
    while len(chosen) < k:
        chosen.append(int(costs(chosen).argmin()))
    while True:
        swaps = np.array([costs(chosen[:at] + chosen[at + 1 :]) for at in range(k)])
        at, row = divmod(int(swaps.argmin()), len(distances))
        if swaps[at, row] >= swaps[at, chosen[at]]:
            return sorted(chosen)
        chosen[at] = row


@bare_kernel
def _cheapest_steps(cost: np.ndarray, total: np.ndarray, steps: np.ndarray) -> None:
    total[2, 2] = cost[2, 2]
    for i in range(3, len(cost)):
        for j in range(2, len(cost)):
            steep = total[i - 2, j - 1] + 1.5 * (cost[i - 1, j] + cost[i, j])
            even = total[i - 1, j - 1] + 2 * cost[i, j]
            flat = total[i - 1, j - 2] + 1.5 * (cost[i, j - 1] + cost[i, j])
            total[i, j] = best = min(steep, even, flat)
            steps[i - 2, j - 2] = (steep > best) * (1 + (even > best))


def _derivative(curve: np.ndarray) -> np.ndarray:
    return np.pad(curve[1:-1] - curve[:-2] + (curve[2:] - curve[:-2]) / 4, 1, mode="edge")


def _is_like(gate: Gate, other: Any) -> bool:
    return isinstance(gate, Rectangle) and [a.channel for a in gate.axes] == [a.channel for a in other.axes]


def _own_density(cells: Column) -> Curve:
    """Give a grid that spans one sample's cells, and its density there as if that span were 1."""
    grid, curves = common_densities({"": cells})
    return grid, curves[""] * np.ptp(grid)


def _moved(limits: Sequence[float | None], axis: Axis, prototype: Curve, sample: Curve) -> list[float | None]:
    """Take a prototype's limits to a sample. One that lies outside the cells keeps its distance from them."""
    (old, before), (new, after) = prototype, sample
    aligned = new[0] + (new[1] - new[0]) * warp(after, before)

    def move(limit: float) -> float:
        place = float(axis.as_places(limit))
        place = np.interp(place, old, aligned) + place - np.clip(place, old[0], old[-1])
        return (
            float(axis.value(place) if axis.units == "instrument" else place) if np.isfinite(place) else limit
        )

    return [None if limit is None else move(limit) for limit in limits]

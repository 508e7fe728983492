"""Gates' outlines and names on a plot."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke

from cytokit.get._planes import GatedStudy, Plane
from cytokit.methods.gates import Not
from cytokit.methods.gates.logic import shapes
from cytokit.methods.gates.shapes import Path
from cytokit.pl import _style

#: More samples' own outlines than this would hide the cells.
_MAX_OUTLINES = 24
_THIN: dict[str, Any] = {"linewidth": 0.5}
_BOLD: dict[str, Any] = {"linewidth": 1.1, "path_effects": [withStroke(linewidth=2.5, foreground="white")]}


def draw_outlines(
    ax: Axes, study: GatedStudy, plane: Plane, paths: Sequence[Path], among: np.ndarray | bool = True
) -> None:
    """Outline those of the gates that are on the plot's axes, each with its percentage of its parent."""
    regions, inked = {}, plane.counts > 0
    if inked.ndim == 1:  # a histogram is inked up to the height of its curves
        curves = [
            np.asarray(line.get_ydata()) for line in ax.lines if np.size(line.get_ydata()) == plane.bins
        ]
        inked = np.max([np.zeros(plane.bins), *curves], axis=0)[:, None] > np.linspace(
            *ax.get_ylim(), plane.bins
        )
    for path in paths:
        outlines = _outlines(study, plane, path)
        for points, is_negated in outlines:
            look = _THIN if len(outlines) > 2 else _BOLD
            ax.plot(*points.T, "k--" if is_negated else "k-", transform=ax.transAxes, **look)
        if outlines:
            points = np.vstack([points for points, _ in outlines])
            regions[path] = np.array([points.min(axis=0), points.max(axis=0)])
    written: list[np.ndarray] = []
    inches = min(ax.bbox.size) / ax.figure.dpi
    for path, region in regions.items():
        percent = study.percent(path, among)
        size = np.minimum(np.array([0.065 * max(5, len(path[-1])) + 0.08, 0.32]) / inches, 1)
        others = [other for key, other in regions.items() if key != path]
        written.append(box := _quiet_spot(size, region, inked, others, written))
        ax.text(
            box[:, 0].mean(),
            box[:, 1].mean(),
            _style.literal(path[-1] if np.isnan(percent) else f"{path[-1]}\n{percent:.3g}%"),
            transform=ax.transAxes,
            ha="center",
            va="center",
            fontsize=8,
            bbox={"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1},
            in_layout=False,
        )


def _outlines(study: GatedStudy, plane: Plane, path: Path) -> list[tuple[np.ndarray, bool]]:
    """Trace the different forms that a gate has in the samples shown, and say which are negated."""
    outlines: dict[bytes, tuple[np.ndarray, bool]] = {}
    for sample in plane.sources:
        gate = study.tree.adjustments.get(sample, {}).get(path, study.tree.gates[path])
        for shape in shapes(gate) if gate and len(outlines) < _MAX_OUTLINES else ():
            if directions := plane.directions(shape, sample):
                points = plane.fractions(shape.outline(), directions).clip(0, 1)
                outlines[points.round(3).tobytes()] = points, isinstance(gate, Not)
    return list(outlines.values())


def _quiet_spot(
    size: np.ndarray,
    region: np.ndarray,
    inked: np.ndarray,
    others: list[np.ndarray],
    written: list[np.ndarray],
) -> np.ndarray:
    """Find a box in or beside a gate that hides few cells, and lies on no other gate or name."""
    (low, high), gap = region, 0.025
    xs, ys = np.transpose([(low + high - size) / 2, high - size - gap, low + gap])
    above, below = high + gap, low - size - gap
    starts = [(x, y) for y in (*ys[1:], above[1], below[1]) for x in xs]
    starts += [(x, y) for x in (above[0], below[0]) for y in ys]
    boxes = [np.array([start, start + size]) for start in np.clip(starts, 0, 1 - size)]

    def cost(box: np.ndarray) -> float:
        def overlap(other: np.ndarray) -> float:
            return np.prod((np.minimum(box[1], other[1]) - np.maximum(box[0], other[0])).clip(0) / size)

        (left, bottom), (right, top) = (box * len(inked)).astype(int)
        hidden = inked[left : right + 1, bottom : top + 1].mean()
        astride = 1 - abs(2 * overlap(region) - 1)
        on_others = sum(map(overlap, others)) * (1 - overlap(region))
        return hidden + 5 * sum(map(overlap, written)) + on_others + astride / 2 - overlap(region) / 20

    return min(boxes, key=cost)

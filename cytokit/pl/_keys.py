"""What tells a reader what is what: legends, colour bars, and names beside points."""

from collections.abc import Iterable, Mapping, Sequence
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox, offset_copy

from cytokit._core.colours import PALETTE
from cytokit.pl import _panels, _style

#: Inches: the height of a legend's line, the width of a letter, and the widest that a legend should be.
_LINE, _LETTER, _WIDEST = 0.17, 0.065, 5.5
#: Where a name may sit, in points from its dot: beside it if there is room, else further off.
_OFFSETS = [
    (side * dx, dy) for dx, dy in [(5, 0), (4, 8), (4, -8), (12, 17), (12, -17), (20, 27)] for side in (1, -1)
]


def dot(colour: Any, label: str = "") -> Line2D:
    """Make a legend's sample of a colour."""
    return Line2D([], [], linestyle="", marker="o", markersize=6, color=colour, label=label)


def legend(
    target: Axes | Figure, colours: Mapping[str, Any], title: str | None = None, most: int = len(PALETTE)
) -> None:
    """Put a legend of up to ``most`` colours on the right. A figure of our own grows to hold it."""
    if not 0 < len(colours) <= most:
        return
    figure, names = _panels.figure_of(target), list(map(_style.literal, colours))
    slot = target.get_subplotspec() if isinstance(target, Axes) else None
    room = target.figure.bbox.height / figure.dpi / (slot.get_gridspec().nrows if slot else 1)
    fitting = ceil(len(names) / max(4, (room - 0.8) // _LINE))
    ncols = max(1, min(fitting, int(_WIDEST / (0.35 + _LETTER * max(map(len, names))))))
    place: dict[str, Any] = {"loc": "outside right upper"}
    if isinstance(target, Axes):
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    key = target.legend(
        list(map(dot, colours.values())),
        names,
        title=title and _style.literal(title),
        ncols=ncols,
        frameon=False,
        fontsize=8,
        title_fontsize=9,
        alignment="left",
        handlelength=1,
        handletextpad=0.3,
        columnspacing=0.8,
        labelspacing=0.4,
        **place,
    )
    if _panels.is_ours(figure) and target.figure is figure:
        width, height = np.divide(key.get_window_extent().size, figure.dpi)
        taller = max(1, (height + 0.7) / room)
        figure.set_size_inches(figure.get_figwidth() + width, figure.get_figheight() * taller)


def colour_bar(shades: ScalarMappable, ax: Axes | list[Axes], label: str = "", **options: Any) -> Colorbar:
    """Put a colour bar on the right, of the same size however large the plot is."""
    panels = ax if isinstance(ax, list) else [ax]
    figure = panels[0].figure
    inches = Bbox.union([panel.bbox for panel in panels]).height / figure.dpi
    bar = figure.colorbar(shades, ax=ax, shrink=min(0.8, 1.7 / inches), aspect=14, pad=0.02, **options)
    bar.set_label(_style.literal(label), fontsize=9)
    bar.ax.tick_params(labelsize=8)
    bar.ax.spines[:].set_visible(False)
    return bar


def row_notes(ax: Axes, heights: Iterable[float], notes: Iterable[str]) -> None:
    """Write a note to the right of each row. The ticks of a second axis would cost several times as much."""
    edge = offset_copy(ax.get_yaxis_transform(), _panels.figure_of(ax), x=4, units="points")
    for height, note in zip(heights, notes, strict=True):
        ax.text(1, height, note, transform=edge, va="center_baseline", size=9)


def name_points(ax: Axes, points: np.ndarray, names: Sequence[str], size: float = 8) -> None:
    """Label the first points, each in the first spot that covers no point and no other label."""
    if not len(names):
        return
    figure = _panels.figure_of(ax)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    ax.apply_aspect()
    pixels, per_point = ax.transData.transform(points), figure.dpi / 72
    look: dict[str, Any] = {"textcoords": "offset points", "va": "center", "size": size, "in_layout": False}
    taken: list[Bbox] = []
    for name, point, pixel in zip(map(_style.literal, names), points, pixels, strict=False):
        trial = ax.annotate(name, point, (0, 0), **look)
        width, height = trial.get_window_extent().size
        trial.remove()
        for dx, dy in _OFFSETS:
            left, middle = pixel + per_point * np.array([dx, dy]) - [width * (dx < 0), 0]
            box = Bbox.from_bounds(left, middle - height / 2, width, height)
            covers = box.count_overlaps(taken) or box.padded(2 * per_point).count_contains(pixels)
            if not covers and ax.bbox.count_contains(box.corners()) == 4:
                taken.append(box)
                line = {"arrowstyle": "-", "color": _style.MUTED, "linewidth": 0.6, "shrinkA": 0}
                leader = line | {"relpos": (float(dx < 0), 0.5)} if abs(dy) > 10 else None
                ax.annotate(
                    name, point, (dx, dy), ha="left" if dx > 0 else "right", arrowprops=leader, **look
                )
                break

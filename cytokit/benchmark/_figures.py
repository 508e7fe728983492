"""The figures of the comparisons. Each draws a table that the result also gives."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import cycle, product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter
from matplotlib.transforms import Bbox

from cytokit._core.errors import InputError
from cytokit.pl import _keys, _panels, _style
from cytokit.pl._matrix import draw_matrix
from cytokit.pl._order import chosen

_SHAPES = "osD^v"


def ordered(methods: Iterable[str], order: Sequence[str] | None) -> list[str]:
    """Take the user's order of methods, if there is one."""
    return chosen(order, methods, "method")


def dots(
    spreads: Mapping[str, pd.DataFrame], methods: list[str], palette: Mapping[str, Any] | None
) -> Figure:
    """Draw a row for each method, in a panel for each layer and measure. A bar is the mean of the dots."""
    first = next(iter(spreads.values()))
    datasets, layers = first["dataset"].unique(), first["labels"].unique()
    colours = _style.palette(datasets, palette)
    offsets = np.linspace(-0.3, 0.3, len(datasets) + 2)[1:-1]
    n_panels, height = len(layers) * len(spreads), 1.3 + 0.27 * len(methods)
    panels = _panels.grid(None, n_panels, "panel", width=2.8, height=height, sharey=True, sharex=True)
    figure = _panels.figure_of(panels[0])
    places = np.arange(len(methods))
    for ax, (key, measure) in zip(panels, product(layers, spreads), strict=True):
        rows = spreads[measure][spreads[measure]["labels"] == key]
        means = rows.groupby("method")["mean"].mean().reindex(methods)
        ax.barh(places, means, 0.8, color="0.9")
        for dataset, offset in zip(datasets, offsets, strict=True):
            own = rows[rows["dataset"] == dataset].set_index("method").reindex(methods)
            ax.hlines(places + offset, own["min"], own["max"], color=colours[str(dataset)], linewidth=1)
            ax.scatter(own["mean"], places + offset, 14, color=colours[str(dataset)], zorder=3, clip_on=False)
        for place in places[means.isna()]:
            ax.text(0.02, place, "no result", va="center", fontsize=8, color="0.4")
        _style.title(ax, key)
        ax.set(xlabel=measure, ylim=(len(methods) - 0.5, -0.5))
    panels[0].set_xlim(min(0, *(table["min"].min() for table in spreads.values())), 1)
    panels[0].set_yticks(places, map(_style.literal, methods))
    if len(datasets) > 1:
        handles = [_keys.dot(colours[str(name)]) for name in datasets]
        names, columns = map(_style.literal, datasets), min(6, 3 * len(panels) // 2)
        figure.legend(handles, names, loc="outside lower center", ncols=columns, frameon=False, fontsize=9)
    return figure


def heatmap(
    table: pd.DataFrame,
    legend: str,
    worst_best: tuple[float, float],
    text: Callable[[float], str],
    ax: Axes | None,
) -> Axes:
    """Draw methods x criteria with the numbers written in, the best darkest."""
    n_rows, n_columns = table.shape
    longest = max(len(str(name)) for name in table.columns)
    ax = _panels.axes(ax, 2.4 + 0.36 * n_columns, 0.9 + 0.055 * longest + 0.25 * n_rows)
    low, high = sorted(worst_best)
    shading: dict[str, Any] = {
        "cmap": "Blues" if worst_best[0] == low else "Blues_r",
        "vmin": low,
        "vmax": high,
    }
    draw_matrix(ax, table, lambda value: "–" if np.isnan(value) else text(value), **shading)
    _style.title(ax, legend)
    return ax


def ranks(table: pd.DataFrame, order: Sequence[str] | None, ax: Axes | None) -> Axes:
    """Draw a table of ranks."""
    shown = table.drop(columns="rank_sum").loc[ordered(table.index, order)]
    return heatmap(shown, "Rank", (len(table), 1), "{:g}".format, ax)


def trade_off(summary: pd.DataFrame, measure: str, title: str, ax: Axes | None) -> Axes:
    """Draw a named dot for each method. An open one left some runs unfinished, which flatters its time."""
    table = summary.dropna(subset=["seconds", measure]).sort_values("seconds")
    if table.empty:
        raise InputError(f"No run has a score of {measure!r}, so there is nothing to draw.")
    ax, seconds, scores = _panels.axes(ax, 7, 4 + 0.05 * len(table)), table["seconds"], table[measure]
    leads = scores > scores.cummax().shift(fill_value=-np.inf)
    ax.step(seconds[leads], scores[leads], where="post", color=_style.BLUE, linewidth=1, alpha=0.5)
    edges = [_style.BLUE if is_best else "0.45" for is_best in leads]
    is_open = table.get("unfinished", 0 * seconds) > 0
    ax.scatter(seconds, scores, 28, facecolors=np.where(is_open, "white", edges), edgecolors=edges, zorder=3)
    note = " (open dots: some runs did not finish)" if is_open.any() else ""
    ax.set(xscale="log", xlabel=f"Seconds a run{note}", ylabel=title)
    ax.set_xlim(seconds.min() / 4, seconds.max() * 3)
    ax.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    ax.margins(y=0.1)
    _name_dots(ax, np.column_stack([seconds, scores]), list(table.index))
    return ax


def _name_dots(ax: Axes, places: np.ndarray, names: list[str]) -> None:
    """Put each name at the nearest place round its dot that covers no other name or dot."""
    _panels.figure_of(ax).draw_without_rendering()
    taken = [Bbox([centre - 4, centre + 4]) for centre in ax.transData.transform(places)]
    spots = [(side * 5, rise) for rise in (0, 7, -7, 14, -14, 22, -22) for side in (1, -1)]
    for place, name in zip(places, names, strict=True):
        text = ax.annotate(_style.literal(name), place, (0, 0), textcoords="offset points", fontsize=8)
        text.set(va="center", in_layout=False, bbox={"color": "white", "pad": 0}, zorder=2.5)
        for spot in [*spots, spots[0]]:
            text.set(position=spot, ha="left" if spot[0] > 0 else "right")
            if not (box := text.get_window_extent()).count_overlaps(taken) and box.x0 > ax.bbox.x0:
                break
        taken.append(box)
        if abs(spot[1]) > 7:
            thread = {"arrowstyle": "-", "color": "0.6", "linewidth": 0.5, "shrinkA": 0}
            ax.annotate("", place, spot, textcoords="offset points", arrowprops=thread)


def lines(
    table: pd.DataFrame,
    notes: Mapping[Any, str],
    order: Sequence[str] | None,
    palette: Mapping[str, Any] | None,
    ax: Axes | None,
    title: str | None = None,
) -> Axes:
    """Draw a line for each row, with the legend beside the axes."""
    methods, colours = ordered(table.index, order), _style.palette(table.index, palette)
    ax = _panels.axes(ax, 7, max(3.6, 0.8 + 0.2 * len(methods)))
    drawn = [
        ax.plot(table.columns, table.loc[method], color=colours[method], marker=shape, markersize=4)[0]
        for method, shape in zip(methods, cycle(_SHAPES))
    ]
    names = [_style.literal(method) + notes.get(method, "") for method in methods]
    look = {"frameon": False, "fontsize": 9, "title_fontsize": 9, "alignment": "left"}
    ax.legend(drawn, names, title=title, loc="upper left", bbox_to_anchor=(1, 1), **look)
    return ax

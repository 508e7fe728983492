"""Responses to a stimulus, by marker or by combination."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from cytokit._core.errors import InputError, missing, require_count
from cytokit.methods.stimulation import read_combinations
from cytokit.pl import _keys, _panels, _style
from cytokit.pl._order import chosen

#: The y-axis is linear within this percentage of zero, and logarithmic beyond.
_LINEAR = 0.01
#: Points: the height of a marker's row of signs.
_ROW = 11


def responses(
    table: pd.DataFrame,
    *,
    color: str | None = None,
    top: int = 15,
    order: Sequence[str] | None = None,
    palette: Mapping[str, Any] | None = None,
    ax: _panels.Panels = None,
) -> Axes | Figure:
    """Show each subject's share of cells above background, with a panel for each stimulus.

    Filled dots are responders, and lines are medians. Combinations run from the most markers to the fewest,
    over a grid in which a black dot is a positive marker.

    Parameters
    ----------
    table
        From ``ck.tl.responses``.
    color
        A column of groups to set side by side.
    top
        Of more populations than this, those with the most responders are shown.
    order
        The populations to show instead, from the left.
    palette
        Colours by group.
    ax
        Where to draw: one axes for each stimulus.

    Returns
    -------
    The axes for one stimulus, else the figure.
    """
    needed = {"population", "net_percent", "responder"}
    if not isinstance(table, pd.DataFrame) or not needed <= set(table.columns) or table.empty:
        raise InputError("There is nothing to draw. Give the table from ck.tl.responses.")
    if color is not None and color not in table:
        raise missing("column", color, table.columns)
    require_count("top", top)
    names = list(map(str, pd.Categorical(table["population"]).categories))
    markers, signs = read_combinations(names) or ([], np.empty((len(names), 0), bool))
    shown = _leading(table, names, signs, top) if order is None else chosen(order, names, "population")
    groups = pd.Categorical([""] * len(table) if color is None else table[color]).remove_unused_categories()
    colours = _style.palette(groups.categories.astype(str), palette)
    table = table.assign(x=pd.Index(shown).get_indexer(table["population"].astype(str)), slot=groups.codes)
    key = table.attrs.get("stimulus_key")
    stimuli = list(table.groupby(key, observed=True, sort=False)) if key in table else [("", table)]
    width = max(3.2, 1.2 + len(shown) * (0.3 + 0.14 * len(colours)))
    height = 3 + len(markers) * _ROW / 72 / len(stimuli)
    panels = _panels.grid(ax, len(stimuli), "stimulus", width=width, height=height, ncols=1, sharey=True)
    for panel, (stimulus, part) in zip(panels, stimuli, strict=True):
        _draw(panel, part[(part["x"] >= 0) & part["net_percent"].notna()], list(colours.values()), len(shown))
        _style.title(panel, f"{stimulus}{': ' * bool(str(stimulus))}filled dots are responders")
        if not markers:
            panel.set_xticks(range(len(shown)), map(_style.literal, shown), **_style.SLANTED)
        elif panel is panels[-1] or ax is not None:
            _draw_signs(panel, markers, signs[list(map(names.index, shown))])
    if color is not None:
        _keys.legend(panels[0], colours, color)
    return _panels.drawn(panels)


def _leading(table: pd.DataFrame, names: list[str], signs: np.ndarray, top: int) -> list[str]:
    scores = table.groupby(table["population"].astype(str)).agg({"responder": "sum", "net_percent": "median"})
    best = scores.sort_values(["responder", "net_percent"], ascending=False).index[:top]
    return [names[at] for at in np.argsort(-signs.sum(axis=1), kind="stable") if names[at] in best]


def _draw(ax: Axes, table: pd.DataFrame, colours: list[Any], n_columns: int) -> None:
    step, rng = 0.8 / len(colours), np.random.default_rng(0)
    ax.set_yscale("symlog", linthresh=_LINEAR, linscale=0.5)
    for slot, colour in enumerate(colours):
        own, shift = table[table["slot"] == slot], (slot + 0.5) * step - 0.4
        faces = np.where(own["responder"].to_numpy(bool, na_value=False)[:, None], to_rgba(colour), 1)
        xs = own["x"] + shift + rng.uniform(-0.27, 0.27, len(own)) * step
        ax.scatter(xs, own["net_percent"], 14, faces, edgecolors=[colour], linewidths=0.7, zorder=2)
        medians = own.groupby("x")["net_percent"].median()
        ax.hlines(medians, medians.index + shift - 0.42 * step, medians.index + shift + 0.42 * step, "black")
    for column in range(1, n_columns, 2):
        ax.axvspan(column - 0.5, column + 0.5, color="#F3F3F3", linewidth=0, zorder=0)
    ax.axhline(0, color=_style.MUTED, linewidth=0.8, zorder=1)
    ax.yaxis.set_major_formatter(lambda value, _: f"{value:g}".replace("-", "−"))
    ax.set(xlim=(-0.5, n_columns - 0.5), xticks=[])
    ax.set_ylabel("% of parent, less background", fontsize=9)


def _draw_signs(ax: Axes, markers: list[str], signs: np.ndarray) -> None:
    figure = _panels.figure_of(ax)
    for row, (marker, positive) in enumerate(zip(markers, signs.T, strict=True), 1):
        below = offset_copy(ax.get_xaxis_transform(), figure, y=-_ROW * row, units="points")
        for xs, colour in (np.flatnonzero(positive), "black"), (np.flatnonzero(~positive), _style.FAINT):
            ax.plot(
                xs, 0 * xs, "o", color=colour, markersize=5.5, transform=below, clip_on=False, scaley=False
            )
        ax.text(-0.6, 0, _style.literal(marker), transform=below, ha="right", va="center", fontsize=8)

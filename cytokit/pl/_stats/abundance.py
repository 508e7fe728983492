"""Plots of how large the populations are in each sample."""

from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from cytokit._core.adapter import Mask
from cytokit._core.errors import InputError
from cytokit.get._stats.tally import Parent, tally
from cytokit.pl import _style
from cytokit.pl._stats.common import LEGEND_BESIDE, MAX_NAMED, Lineup, chosen, read_results, stars


def abundance(
    adata: AnnData,
    groupby: str,
    condition_key: str,
    *,
    subject_key: str | None = None,
    results: pd.DataFrame | None = None,
    contrast: str | None = None,
    populations: str | Sequence[str] | None = None,
    parent: Parent = None,
    mask_obs: Mask = None,
    order: Sequence[str] | None = None,
    palette: Mapping[str, Any] | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Draw each population's percentage by condition: a dot per sample and a bar at each group's mean.

    Parameters
    ----------
    adata, groupby, parent, mask_obs
        As in ``ck.get.frequencies``, which gives the table. ``parent`` defaults to that of the ``results``.
    condition_key
        The sample column along the x-axis: groups, or a quantity such as age.
    subject_key
        A sample column, such as the patient, whose samples are joined by lines.
    results, contrast
        A table from ``ck.tl.differential_abundance``, whose FDRs are written above the panels. Of several
        contrasts the strongest is named, unless ``contrast`` picks one.
    populations
        The panels to draw.
    order, palette
        The levels of ``condition_key`` to show, from the left, and their colours.
    ax
        Where to draw: one axes for each population.

    Returns
    -------
    The figure, with a panel per population.
    """
    if parent is None and results is not None:
        parent = results.attrs.get("parent")
    cells = tally(adata, groupby, mask_obs, parent)
    lineup = Lineup.of(cells, condition_key, order)
    names = chosen(populations, cells.populations, "population")
    percent = 100 * cells.table(cells.frequencies).iloc[lineup.rows]
    verdicts = {} if results is None else _verdicts(read_results(results, contrast))
    pairs = None if subject_key is None else cells.sheet([subject_key])[subject_key].iloc[lineup.rows]
    levels = [] if lineup.groups is None else lineup.groups.categories
    titles = [fill(name, 22) + verdicts.get(name, "") for name in names]
    height = 2 + 0.16 * max(title.count("\n") for title in titles) + 0.04 * max(map(len, levels), default=0)
    figure, panels = _panels(ax, len(names), 1.1 + 0.42 * (len(levels) or 3), height)
    colours = _style.label_colours(adata, condition_key) if adata.obs[condition_key].dtype.kind == "O" else {}
    colours = _style.palette(levels, colours | dict(palette or {}))
    for name, title, panel in zip(names, titles, panels, strict=True):
        _draw_samples(panel, lineup, percent[name].to_numpy(), pairs, colours)
        panel.set_title(_style.literal(title), fontsize=9)
        if (place := panel.get_subplotspec()) is None or place.is_first_col():
            panel.set_ylabel(_denominator(parent))
    return figure


def composition(
    adata: AnnData,
    groupby: str,
    condition_key: str | None = None,
    *,
    parent: Parent = None,
    mask_obs: Mask = None,
    order: Sequence[str] | None = None,
    palette: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each sample as a stacked bar of its populations.

    Parameters
    ----------
    adata, groupby, parent, mask_obs
        As in ``ck.get.frequencies``, which gives the table.
    condition_key
        The sample column that the bars are grouped or sorted by.
    order, palette
        The populations to show, from the top, and their colours. All other cells are grey.
    ax
        Where to draw.

    Returns
    -------
    The axes.
    """
    cells = tally(adata, groupby, mask_obs, parent)
    lineup = Lineup.of(cells, condition_key)
    names = chosen(
        order,
        cells.populations[cells.counts.any(axis=0)] if order is None else cells.populations,
        "population",
    )
    percent = 100 * cells.table(cells.frequencies).iloc[lineup.rows][names]
    colours = _style.label_colours(adata, groupby, palette)
    layers = [(name, percent[name].fillna(0).to_numpy(), colours[name]) for name in names]
    if (rest := (100 - percent.sum(axis=1, min_count=1)).fillna(0).to_numpy()).max() > 1e-6:
        layers.append(("unlabelled" if order is None else "other", rest, "#DDDDDD"))

    legend_columns = -(-len(layers) // 18)
    legend_width = legend_columns * (0.6 + 0.065 * max(len(name) for name, _, _ in layers))
    ax = _style.axes(ax, 1 + 0.2 * np.clip(len(percent), 12, MAX_NAMED) + legend_width, 4.4)
    crowded = len(percent) > MAX_NAMED
    sides = lineup.positions[:, None] + (0.5 if crowded else 0.45) * np.array([-1, 1, 1, -1])
    top = np.full(len(percent), 100.0)
    handles = []
    for name, heights, colour in layers:
        corners = np.stack([sides, top[:, None] - np.outer(heights, [0, 0, 1, 1])], axis=2)
        bars = PolyCollection(
            list(corners), facecolor=colour, linewidth=0, antialiased=not crowded, label=name
        )
        handles.append(ax.add_collection(bars))
        top = top - heights
    ax.set(ylim=(0, 100), ylabel=_denominator(parent))
    lineup.label(ax)
    ax.legend(
        handles,
        [_style.literal(name) for name, _, _ in layers],
        title=_style.literal(groupby),
        ncols=legend_columns,
        **LEGEND_BESIDE,
    )
    return ax


def _panels(
    ax: Axes | Sequence[Axes] | None, n_panels: int, width: float, height: float
) -> tuple[Figure, list[Axes]]:
    if ax is None:
        columns = int(np.clip(np.ceil(np.sqrt(2 * n_panels)), 4, max(2, 16 // width)))
        return _style.grid(n_panels, ncols=columns, width=width, height=height)
    panels = list(np.ravel(np.array(ax, object)))
    if len(panels) != n_panels:
        raise InputError(
            f"{n_panels} populations need as many axes, not {len(panels)}. Pick some with populations=."
        )
    return panels[0].get_figure(root=True), panels


def _draw_samples(
    ax: Axes, lineup: Lineup, values: np.ndarray, pairs: pd.Series | None, colours: Mapping[str, Any]
) -> None:
    if lineup.groups is None:
        x, colour = np.asarray(lineup.quantity), [_style.BLUE]
        ax.set_xlabel(_style.literal(lineup.condition))
    else:
        codes, levels = lineup.groups.codes, lineup.groups.categories
        # The golden ratio spreads dots evenly. A pair shares its offset, so its line keeps its true slope.
        units = np.arange(len(codes)) if pairs is None else pd.factorize(pairs)[0]
        x = codes + (0.4 if pairs is None else 0.2) * ((units * 0.618 + 0.5) % 1 - 0.5)
        colour = to_rgba_array([colours[level] for level in levels])[codes]
        means = pd.Series(values).groupby(codes).mean()
        ax.hlines(means, means.index - 0.3, means.index + 0.3, "black", linewidth=1.3, zorder=3)
        ax.set_xticks(range(len(levels)), map(_style.literal, levels))
        if max(map(len, levels)) > 7:
            for label in ax.get_xticklabels():
                label.set(rotation=45, ha="right", rotation_mode="anchor")
        ax.set_xlim(-0.6, len(levels) - 0.4)
    if pairs is not None:
        points = np.column_stack([x, values])
        lines = [points[rows] for rows in pairs.groupby(pairs.to_numpy()).indices.values()]
        ax.add_collection(
            LineCollection(lines, color=_style.MUTED, linewidth=min(0.8, 80 / len(x)), zorder=1)
        )
    ax.scatter(x, values, np.clip(1200 / len(x), 3, 20), colour, linewidth=0, alpha=0.85, zorder=2)
    highest = np.nanmax(values, initial=0) or 1
    ax.set_ylim(-0.04 * highest, 1.08 * highest)


def _verdicts(results: pd.DataFrame) -> dict[str, str]:
    """Write each population's smallest FDR as further lines of a title."""
    several = results["contrast"].nunique() > 1
    return {
        row.population: "\nnot tested"
        if np.isnan(row.fdr)
        else f"\nFDR {row.fdr:.2g} {stars(row.fdr)}".rstrip() + (f"\n{row.contrast}" if several else "")
        for row in results.sort_values("p_value").drop_duplicates("population").itertuples()
    }


def _denominator(parent: Parent) -> str:
    return _style.literal(
        f"% of {'cells' if parent is None else parent if isinstance(parent, str) else parent[1]}"
    )

"""Plots of how large the populations are in each sample."""

from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from cytokit._core.adapter import Mask
from cytokit._core.errors import InputError
from cytokit._study.populations import population_colours
from cytokit._study.tally import ALL_CELLS, Parent, ShareOf, tally
from cytokit._study.totals import numbers_of_cells
from cytokit.pl import _keys, _panels, _style
from cytokit.pl._order import chosen
from cytokit.pl._stats.common import MAX_NAMED, Lineup, read_results, stars

_MAX_LISTED = 200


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
    share_of: ShareOf | None = None,
    total_key: str | None = None,
    mask_obs: Mask = None,
    order: Sequence[str] | None = None,
    palette: Mapping[str, Any] | None = None,
    ncols: int | None = None,
    ax: _panels.Panels = None,
) -> Figure:
    """Draw each population's percentage or number by condition: a dot per sample, a bar at each mean.

    Parameters
    ----------
    adata, groupby, parent, share_of, total_key, mask_obs
        As in ``ck.tl.differential_abundance``. The denominator defaults to that of the ``results``, and
        ``ck.get.frequencies`` gives the table of shares.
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
        The levels of ``condition_key`` to show, from the left, and their colours. By default the control
        comes first: the level that the contrast subtracts, or one with a name such as "mock".
    ncols
        The panels in a row.
    ax
        Where to draw: one axes for each population.

    Returns
    -------
    The figure, with a panel per population.
    """
    tests = None
    if results is not None:
        tests = read_results(results, contrast, share_of=share_of)
        parent = results.attrs.get("parent") if parent is None else parent
        kind = next(iter(tests.get("share_of", ())), "all")
        total_key = total_key or (tests["denominator"].iloc[0] if kind == "absolute" else None)
        share_of = share_of or ("parent" if kind == "parent" else "all")
    cells = tally(adata, groupby, mask_obs, parent)
    share_of = "all" if total_key else share_of or ("all" if cells.found.tree is None else "parent")
    lineup = Lineup.of(cells, condition_key, order, tests)
    names = chosen(populations, cells.populations, "population")
    scale = 100 if total_key is None else numbers_of_cells(cells, total_key)[:, None]
    values = cells.table(scale * cells.shares(share_of)).iloc[lineup.rows]
    units = pd.Series(total_key or list(map(_percent_of, cells.denominators(share_of))), cells.populations)
    verdicts = {} if tests is None else _verdicts(tests)
    subjects = None
    if subject_key is not None:
        subjects = pd.factorize(cells.sheet([subject_key])[subject_key].iloc[lineup.rows])[0]
    levels = [] if lineup.groups is None else lineup.groups.categories
    titles = [fill(name, 20) + verdicts.get(name, "") for name in names]
    height = 2 + 0.16 * max(title.count("\n") for title in titles) + 0.04 * max(map(len, levels), default=0)
    width = 1.1 + 0.42 * (len(levels) or 3)
    ncols = ncols or int(np.clip(np.ceil(np.sqrt(2 * len(names))), 4, max(2, 16 // width)))
    panels = _panels.grid(ax, len(names), "population", ncols=ncols, width=width, height=height)
    colours = _style.palette(
        levels, _style.label_colours(adata, condition_key, palette) if len(levels) else {}
    )
    for name, title, panel in zip(names, titles, panels, strict=True):
        _draw_samples(panel, lineup, values[name].to_numpy(), subjects, colours)
        _style.title(panel, title, 9)
        if _panels.starts_row(panel) or units[names].nunique() > 1:
            panel.set_ylabel(_style.literal(fill(units[name], 22)))
        if total_key:
            panel.yaxis.set_major_formatter(EngFormatter(sep=""))
    return _panels.figure_of(panels[0])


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
    if not cells.found.disjoint and not cells.found.only(cells.populations.isin(names)).disjoint:
        raise InputError(
            f"Some gates of {groupby!r} hold the same cells, so they cannot be stacked. Name gates that do "
            "not overlap with order=, or draw them side by side with ck.pl.abundance."
        )
    colours = population_colours(adata, groupby) | _style.own_colours(palette)
    layers = [(name, percent[name].fillna(0).to_numpy(), colours[name]) for name in names]
    if (rest := (100 - percent.sum(axis=1, min_count=1)).fillna(0).to_numpy()).max() > 1e-6:
        name = "unlabelled" if order is None else "other"
        layers.append((f"({name})" if name in names else name, rest, _style.FAINT))

    ax = _panels.axes(ax, 1 + lineup.width, 3.8 + lineup.margin)
    # Crowded bars touch, and those of a group are then one shape, which is much quicker to draw.
    crowded = len(percent) > MAX_NAMED
    x = np.add.outer(lineup.positions, [-0.5, 0.5] if crowded else [-0.45, 0.45]).ravel()
    shapes = np.split(np.arange(len(x)), 2 + 2 * np.flatnonzero(x[2::2] - x[1:-1:2] > 1e-6))
    upper = np.column_stack([x, np.full(len(x), 100.0)])
    for _, heights, colour in layers:
        lower = upper - np.outer(heights.repeat(2), [0, 1])
        outlines = [np.vstack([upper[shape], lower[shape[::-1]]]) for shape in shapes]
        ax.add_collection(PolyCollection(outlines, facecolor=colour, linewidth=0, antialiased=not crowded))
        upper = lower
    ax.set(ylim=(0, 100), ylabel=_style.literal(_percent_of(cells.whole)))
    lineup.label(ax)
    _keys.legend(ax, {name: colour for name, _, colour in layers}, groupby, most=_MAX_LISTED)
    return ax


def _draw_samples(
    ax: Axes, lineup: Lineup, values: np.ndarray, subjects: np.ndarray | None, colours: Mapping[str, Any]
) -> None:
    if lineup.groups is None:
        x, colour = np.asarray(lineup.quantity), [_style.BLUE]
        ax.set_xlabel(_style.literal(lineup.condition))
    else:
        codes, levels = lineup.groups.codes, lineup.groups.categories
        # The golden ratio spreads dots evenly. A pair shares its offset, so its line keeps its true slope.
        units = np.arange(len(codes)) if subjects is None else subjects
        x = codes + (0.4 if subjects is None else 0.2) * ((units * 0.618 + 0.5) % 1 - 0.5)
        colour = to_rgba_array([colours[level] for level in levels])[codes]
        means = pd.Series(values).groupby(codes).mean()
        ax.hlines(means, means.index - 0.3, means.index + 0.3, "black", linewidth=1.3, zorder=3)
        slant = _style.SLANTED if max(map(len, levels)) > 7 else {}
        ax.set_xticks(range(len(levels)), map(_style.literal, levels), **slant)
        ax.set_xlim(-0.6, len(levels) - 0.4)
    if subjects is not None:
        ranked = np.argsort(subjects, kind="stable")[np.count_nonzero(subjects < 0) :]
        breaks = 1 + np.flatnonzero(np.diff(subjects[ranked]))
        path = np.insert(np.column_stack([x, values])[ranked], breaks, np.nan, axis=0)
        ax.plot(*path.T, color=_style.MUTED, linewidth=min(0.8, 80 / len(x)), zorder=1)
    ax.scatter(x, values, np.clip(1200 / len(x), 3, 20), colour, linewidth=0, alpha=0.85, zorder=2)
    highest = np.nanmax(values, initial=0) or 1
    ax.set_ylim(-0.04 * highest, 1.08 * highest)
    ax.locator_params("y", nbins=4, steps=[1, 2, 5, 10])


def _verdicts(results: pd.DataFrame) -> dict[str, str]:
    """Write each population's smallest FDR as further lines of a title."""
    several = results["contrast"].nunique() > 1
    return {
        row.population: "\nnot tested"
        if np.isnan(row.fdr)
        else f"\nFDR {f'{row.fdr:.2g}' if row.fdr else '< 1e-300'} {stars(row.fdr)}".rstrip()
        + (f"\n{row.contrast}" if several else "")
        for row in results.sort_values("p_value").drop_duplicates("population").itertuples()
    }


def _percent_of(whole: str) -> str:
    return f"% of {'cells' if whole == ALL_CELLS else whole}"

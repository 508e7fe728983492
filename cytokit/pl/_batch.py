"""The evidence for a batch correction."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure, SubFigure

from cytokit._core.colours import assign
from cytokit._core.errors import InputError
from cytokit.pl import _keys, _panels, _style
from cytokit.pl._order import chosen
from cytokit.tl._batch_evidence import STAGES, BatchEvidence

_SHOWN_MARKERS = 6


def batch_correction(
    evidence: BatchEvidence,
    markers: str | Sequence[str] | None = None,
    *,
    order: Sequence[str] | None = None,
    palette: Mapping[str, Any] | None = None,
) -> Figure:
    """Show before and after: each marker's distance between batches, the samples, and densities by batch.

    Parameters
    ----------
    evidence
        From ``ck.tl.evaluate_batch_correction``.
    markers
        The markers whose densities are drawn. By default six: any that got worse, then those in which the
        batches differed most.
    order
        The batches to colour, in the legend's order. The others are grey.
    palette
        Colours by batch.

    Returns
    -------
    The figure. The numbers are the tables of ``evidence``.
    """
    ranked = _checked(evidence).markers.sort_values(["worse", "before"], ascending=False).index
    shown = list(ranked[:_SHOWN_MARKERS]) if markers is None else chosen(markers, ranked, "marker")
    known = assign(evidence.densities["batch"].unique(), evidence.colours)
    colours = known | _style.own_colours(palette)
    colours = {name: colours[name] for name in chosen(order, known, "batch")}

    columns = _panels.balanced_columns(max(len(shown), 1), _SHOWN_MARKERS)
    heights = [3.3, 2.9 * -(-len(shown) // columns) or 0.01]
    figure = _panels.new_figure(12, max(sum(heights), 0.16 * len(ranked) + 1))
    parts = figure.add_gridspec(2, 2, width_ratios=[1, 3.1], height_ratios=heights)
    batch_emd(evidence, ax=figure.add_subfigure(parts[:, 0]).subplots())
    _draw_samples(figure.add_subfigure(parts[0, 1]), evidence, colours)
    _draw_densities(figure.add_subfigure(parts[1, 1]), evidence, shown, columns, colours)
    for ax in figure.axes:
        _panels.tidy(ax, size=8)
    return figure


def batch_emd(
    evidence: BatchEvidence,
    *,
    order: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how far apart the batches are in each marker, before and after. Markers that got worse are red.

    Parameters
    ----------
    evidence
        From ``ck.tl.evaluate_batch_correction``.
    order
        The markers to draw, from the top. By default all, from the most affected down.
    ax
        Draw here.

    Returns
    -------
    The axes. The numbers are those of ``evidence.markers``.
    """
    table = _checked(evidence).markers.sort_values("before", ascending=False)
    table = table.loc[chosen(order, table.index, "marker")]
    ax, rows = _panels.axes(ax, 4.2, 0.17 * len(table) + 1.2), np.arange(len(table))
    colours = np.where(table["worse"], _style.ACCENT, _style.BLUE)
    ax.hlines(rows, table["before"], table["after"], list(colours), lw=1, alpha=0.5)
    ax.scatter(table["before"], rows, 26, "white", edgecolors="0.35", zorder=3, label="before")
    for worse, part in table.assign(row=rows).groupby("worse"):
        label = "after: worse" if worse else "after"
        ax.scatter(part["after"], part["row"], 26, colours[part["row"]], zorder=4, label=label)
    ax.set_yticks(rows, map(_style.literal, table.index))
    for text, worse in zip(ax.get_yticklabels(), table["worse"], strict=True):
        text.set(color=_style.ACCENT if worse else "black")
    ax.set(xlim=(0, None), ylim=(len(table) - 0.4, -0.6), xlabel="EMD between batches")
    ax.legend(
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=3,
        frameon=False,
        fontsize=8,
        handletextpad=0,
        columnspacing=0.6,
    )
    return ax


def _checked(evidence: BatchEvidence) -> BatchEvidence:
    if not isinstance(evidence, BatchEvidence):
        raise InputError("This plot draws the result of ck.tl.evaluate_batch_correction(adata, batch_key).")
    return evidence


def _draw_samples(figure: SubFigure, evidence: BatchEvidence, colours: dict[str, Any]) -> None:
    has_legend = len(colours) <= _style.MAX_COLOURS
    *panels, notes = figure.subplots(1, 3, width_ratios=[1, 1, 0.9 if has_legend else 1.4])
    reach = 1.15 * np.abs(evidence.mds[["MDS1", "MDS2"]].to_numpy(float)).max(initial=1e-9)
    for ax, stage in zip(panels, STAGES, strict=True):
        places = evidence.mds[evidence.mds["stage"] == stage]
        faces = [colours.get(name, _style.MUTED) for name in places["batch"]]
        size = 40 if len(places) < 200 else 10
        ax.scatter(places["MDS1"], places["MDS2"], size, faces, edgecolors="white", linewidths=0.4)
        ax.set(xlim=(-reach, reach), ylim=(-reach, reach), xlabel="MDS 1", aspect="equal")
        _style.title(ax, f"samples, {stage}")
        ax.set_visible(len(places) > 0)
    panels[0].set_ylabel("MDS 2")
    if has_legend:
        _keys.legend(panels[1], colours, evidence.batch_key)
    rows = [
        f"{name:<17}{before:>7.3g}{after:>7.3g}"
        for name, before, after, _ in evidence.scores.round(3).itertuples()
    ]
    text = "\n".join([f"{'before':>24}{'after':>7}", *rows])
    notes.text(1, 1, text, family="monospace", fontsize=8, ha="right", va="top", linespacing=1.6)
    notes.set_axis_off()


def _draw_densities(
    figure: SubFigure, evidence: BatchEvidence, markers: Sequence[str], columns: int, colours: dict[str, Any]
) -> None:
    grid = figure.add_gridspec(max(2, 2 * -(-len(markers) // columns)), columns)
    curves = evidence.densities.groupby(["marker", "stage"])
    for position, marker in enumerate(markers):
        row, column = divmod(position, columns)
        upper = figure.add_subplot(grid[2 * row, column])
        panels = upper, figure.add_subplot(grid[2 * row + 1, column], sharex=upper, sharey=upper)
        for ax, stage in zip(panels, STAGES, strict=True):
            table = curves.get_group((marker, stage))
            batches = table["batch"].unique()
            # The root keeps positive cells in sight beside a tall peak of negative ones.
            lines = np.column_stack([table["value"], np.sqrt(table["density"])]).reshape(len(batches), -1, 2)
            shades = [colours.get(name, _style.MUTED) for name in batches]
            ax.add_collection(
                LineCollection(list(lines), colors=shades, lw=1.2 if len(batches) < 10 else 0.5)
            )
            ax.set_yticks([])
            ax.locator_params("x", nbins=3, steps=[1, 2, 5, 10])
            ax.set_ylabel(f"√density, {stage}" if column == 0 else "", fontsize=9)
        upper.autoscale()
        upper.set_ylim(bottom=0)
        upper.xaxis.set_visible(False)
        colour = _style.ACCENT if marker in evidence.worse else "black"
        _style.title(upper, marker, color=colour)

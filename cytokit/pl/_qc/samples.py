"""The figure that shows which samples are bad."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from cytokit._core import schema
from cytokit._core.errors import require_count
from cytokit._study.quality import FINDINGS, quality_summary
from cytokit.get._qc import samples
from cytokit.pl import _keys, _panels, _style
from cytokit.pl._order import chosen

#: Each filter has the same colour in every figure.
FINDING_COLOURS = _style.palette(
    ["flowcut", "doublet", "debris", "margin", "low_dna", "dead", "missing", "bead", "gaussian", "gate"]
)
_STATUS_COLOURS = {"suspect": _style.ACCENT, "unordered": "#555555", "ok": "#555555"}
_CHECK_NAMES = {
    "held_back": "filter held back",
    "unsteady": "unsteady run",
    "shifted": "marker shifted",
    "time_order": "not in time order",
}


def sample_quality(
    adata: AnnData,
    *,
    groupby: str | Sequence[str] | None = None,
    threshold: float = 3,
    min_cells: int = 200,
    order: Sequence[str] | None = None,
    max_samples: int = 40,
    palette: Mapping[str, Any] | None = None,
) -> Figure:
    """Show which samples are bad, and why: flags, cell counts, removals and shifted markers, worst first.

    Parameters
    ----------
    adata, groupby, threshold, min_cells
        As in ``ck.get.sample_quality``.
    order
        The samples to draw, from the top.
    max_samples
        Without ``order``, draw at most this many.
    palette
        Colours by filter.

    Returns
    -------
    The figure. Its numbers are in ``ck.get.sample_quality``, ``event_filters`` and ``marker_shifts``.
    """
    require_count("max_samples", max_samples)
    summary = quality_summary(adata)
    everything, scores = samples.judge(
        summary, samples.peer_codes(adata, summary, groupby), threshold, min_cells
    )
    if order is None:
        badness = everything.assign(n_flags=everything[list(samples.CHECKS[:-1])].sum(axis=1))
        shown = badness.sort_values(["n_flags", "time_order", "worst_score"], ascending=False).index[
            :max_samples
        ]
    else:
        shown = pd.Index(chosen(order, everything.index, "sample"))
    table, scores = everything.loc[shown], scores.loc[shown].dropna(axis=1, how="all")

    widths = [1.4, 1.2, 1.6] + ([max(1.2, 0.16 * scores.shape[1])] if scores.size else [])
    size = sum(widths) + 1.5 + 0.07 * shown.str.len().max(), 2.6 + 0.18 * len(table)
    figure = _panels.new_figure(*size)
    flags, counts, removals, *shifts = figure.subplots(ncols=len(widths), width_ratios=widths, sharey=True)
    _draw_flags(flags, table)
    _draw_bars(counts, 0, table["n_kept"], color=np.where(table["few_cells"], _style.ACCENT, _style.MUTED))
    counts.set_xlim(0, 1.05 * table["n_kept"].max() or 1)
    _style.title(counts, "Good cells")
    counts.xaxis.set_major_formatter(EngFormatter(sep=""))
    _draw_removals(removals, table, summary.get("qc_filters"), FINDING_COLOURS | _style.own_colours(palette))
    if shifts:
        _draw_shifts(shifts[0], scores, threshold)
    for panel in flags, counts, removals, *shifts:
        panel.spines[["top", "right", "left"]].set_visible(False)
        panel.tick_params(labelsize=8, left=False)
        panel.yaxis.set_visible(panel is flags)  # hidden ticks would still be laid out, slowly
    flags.set_ylim(len(table) - 0.5, -0.5)
    n_suspect = (everything["status"] == "suspect").sum()
    excerpt = f" ({len(table)} drawn)" if len(table) < len(everything) else ""
    figure.suptitle(f"Suspect samples: {n_suspect:,} of {len(everything):,}{excerpt}", fontsize=11)
    return figure


def _draw_flags(ax: Axes, table: pd.DataFrame) -> None:
    raised = table[list(samples.CHECKS)].to_numpy()
    rows, columns = np.indices(raised.shape).reshape(2, -1)
    colours = np.where(raised, [_style.ACCENT] * (raised.shape[1] - 1) + ["#555555"], _style.FAINT)
    ax.scatter(columns, rows, np.where(raised, 50, 6).ravel(), colours.ravel())
    names = [_CHECK_NAMES.get(check, check.replace("_", " ")) for check in samples.CHECKS]
    ax.set_xticks(range(len(names)), names, rotation=90)
    ax.set_xlim(-0.6, len(names) - 0.4)
    ax.set_yticks(range(len(table)), map(_style.literal, table.index))
    for label, status in zip(ax.get_yticklabels(), table["status"], strict=True):
        label.set_color(_STATUS_COLOURS[status])
    _style.title(ax, "Flags")


def _draw_removals(
    ax: Axes, table: pd.DataFrame, filters: pd.DataFrame | None, colours: Mapping[str, Any]
) -> None:
    shares = table[["percent_removed"]].set_axis(["flowcut"], axis=1)
    if filters is not None:
        counts = filters.astype({schema.SAMPLE: str, "filter": str}).pivot(
            index=schema.SAMPLE, columns="filter", values="n_removed"
        )
        shares = 100 * counts.reindex(table.index).fillna(0).div(table["n_events"], axis=0)
    shares = shares[[name for name in FINDINGS if name in shares and shares[name].any()]]
    starts = shares.cumsum(axis=1) - shares
    for name in shares:
        _draw_bars(ax, starts[name], shares[name], color=colours[name], label=FINDINGS[name])
    ax.set_xlim(0, max(5, 1.05 * table["percent_removed"].max()))
    _style.title(ax, "Removed (%)")
    if shares.size:
        ax.figure.legend(loc="outside lower center", ncols=5, frameon=False, fontsize=8, handlelength=1)


def _draw_bars(ax: Axes, starts: Any, lengths: pd.Series, **look: Any) -> None:
    """Draw a bar in each row, as one artist: ``barh`` makes one of each."""
    x = np.reshape(np.asarray(starts), (-1, 1)) + np.outer(lengths, [0, 1, 1, 0])
    y = np.arange(len(lengths))[:, None] + [-0.4, -0.4, 0.4, 0.4]
    ax.add_collection(PolyCollection(list(np.dstack([x, y])), linewidth=0, **look))


def _draw_shifts(ax: Axes, scores: pd.DataFrame, threshold: float) -> None:
    image = ax.imshow(
        scores,
        _style.DIVERGING,
        Normalize(-2 * threshold, 2 * threshold),
        aspect="auto",
        interpolation="nearest",
    )
    rows, columns = np.nonzero(scores.abs().to_numpy() > threshold)
    ax.scatter(columns, rows, 14, "black", edgecolors="white", linewidths=0.6)
    ax.set_xticks(range(scores.shape[1]), map(_style.literal, scores.columns), rotation=90)
    _style.title(ax, "Against the others")
    bar = _keys.colour_bar(image, ax)
    bar.set_ticks([-threshold, 0, threshold], labels=["dimmer", "alike", "brighter"], fontsize=8)

"""The beads and the barcodes of raw mass cytometry."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from cytokit import get
from cytokit._core import schema
from cytokit._core.errors import InputError, listing, missing
from cytokit._study.barcodes import BIN_WIDTH, POOL, SEPARATIONS
from cytokit._study.beads import TRACES
from cytokit.get._mass import result
from cytokit.pl import _panels, _style

_MOST_NAMES, _MOST_POOLS = 30, 4


def beads(adata: AnnData, *, ax: _panels.Panels = None) -> Figure:
    """Draw the beads over time, before and after normalisation, with one acquisition after another.

    Parameters
    ----------
    adata
        Events after ``ck.pp.normalize_beads``.
    ax
        Two axes to draw on.

    Returns
    -------
    The figure. Each line joins medians of one mass, and its baseline is dotted. Flagged samples are orange.
    """
    table, baseline = get.beads(adata), get.bead_baseline(adata)["counts"]
    traces = result(adata, TRACES, "normalize_beads")
    if traces.empty:
        raise InputError("No sample has beads to draw. ck.get.beads says why each was left alone.")
    traces["place"] = table.index.get_indexer(traces[schema.SAMPLE])
    width = min(6 + 0.25 * len(table), 13)
    longest = max(map(len, table.index))
    is_crowded = len(table) * longest > 11 * width
    height = 2.6 + 0.03 * min(longest, 60) * is_crowded
    panels = _panels.grid(ax, 2, "stage", width=width, height=height, ncols=1, sharex=True, sharey=True)
    colours = _style.palette(baseline.index)
    for panel, stage in zip(panels, ("before", "after"), strict=True):
        for mass, own in traces.groupby("mass"):
            breaks = np.flatnonzero(np.diff(own["place"])) + 1
            x, y = (
                np.insert(it.to_numpy(float), breaks, np.nan)
                for it in (own["place"] + own["time"], own[stage])
            )
            panel.plot(x, y, color=colours[str(mass)], linewidth=1.2, label=str(mass))
            panel.axhline(baseline[mass], color=colours[str(mass)], linewidth=0.6, linestyle=":")
        panel.vlines(
            range(1, len(table)), 0, 1, _style.FAINT, linewidth=0.6, transform=panel.get_xaxis_transform()
        )
        panel.set(xlim=(0, len(table)), yscale="log", ylabel="bead counts")
        _style.title(panel, f"{stage.capitalize()} normalisation")
    low, high = traces[["before", "after"]].min(axis=None), traces[["before", "after"]].max(axis=None)
    for panel in panels:
        panel.set_ylim(low / 1.25, high * 1.25)
        panel.yaxis.set_major_locator(
            LogLocator(subs=(1, 2, 5) if high > 5 * low else (1, 1.5, 2, 3, 4, 5, 7))
        )
        panel.yaxis.set_major_formatter(StrMethodFormatter("{x:.0f}"))
        panel.yaxis.set_minor_formatter(NullFormatter())
    named = np.flatnonzero(table["flagged"] | (len(table) <= _MOST_NAMES))[:_MOST_NAMES]
    panels[1].set_xticks(
        named + 0.5, map(_style.literal, table.index[named]), **_style.SLANTED if is_crowded else {}
    )
    for label, is_flagged in zip(panels[1].get_xticklabels(), table["flagged"].iloc[named], strict=True):
        label.set_color(_style.ACCENT if is_flagged else "black")
    if len(table) > _MOST_NAMES or not is_crowded:
        panels[1].set_xlabel("time within each acquisition" if len(table) > 1 else "time")
    panels[0].legend(title="mass", loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    return _panels.figure_of(panels[0])


def barcodes(adata: AnnData, pool: str | None = None, *, ax: _panels.Panels = None) -> Figure:
    """Draw each barcoded sample's cells and yield, and how far its positive channels are from its negatives.

    Parameters
    ----------
    adata
        Events after ``ck.pp.debarcode``.
    pool
        The acquisition to show; by default all, if there are at most four.
    ax
        Two axes for each acquisition.

    Returns
    -------
    The figure. A well barcoded sample has a hill of kept events that stands clear of zero.
    """
    table, histograms = get.barcodes(adata), result(adata, SEPARATIONS, "debarcode")
    pools = list(table.index.unique(POOL))
    if pool is not None and pool not in pools:
        raise missing("pool", pool, pools)
    if pool is None and len(pools) > _MOST_POOLS:
        raise InputError(f"There are {len(pools)} pools. Choose one of {listing(pools)} with pool=.")
    pools = pools if pool is None else [pool]
    height = 1.2 + 0.22 * max(6, *(len(table.loc[name]) for name in pools))
    panels = _panels.grid(ax, 2 * len(pools), "half of a pool", width=4.2, height=height, ncols=2)
    for name, left, right in zip(pools, panels[::2], panels[1::2], strict=True):
        own = pd.DataFrame(table.loc[name])
        _draw_yields(left, own)
        _draw_separations(right, own, histograms[histograms[POOL] == name])
        _style.title(left, f"{name}: {own['share'].sum():.0%} of events assigned")
        for panel in left, right:
            panel.set_ylim(len(own) - 0.4, -0.6)
            panel.set_yticks(range(len(own)), map(_style.literal, own.index))
    return _panels.figure_of(panels[0])


def _draw_yields(ax: Axes, table: pd.DataFrame) -> None:
    bars = ax.barh(range(len(table)), table["n_cells"], color=_style.BLUE)
    ax.bar_label(bars, [f"{share:.0%}" for share in table["yield"]], padding=3, size=8)
    ax.set(
        xlim=(0, 1.18 * max(table["n_cells"].max(), 1)), xlabel="cells (% of the events that fit the code)"
    )
    ax.locator_params("x", nbins=5)


def _draw_separations(ax: Axes, table: pd.DataFrame, histograms: pd.DataFrame) -> None:
    rows = table.index.get_indexer(histograms[schema.BARCODE])
    totals = histograms["kept"] + histograms["left_out"]
    # The pile of doublets at zero may be cut off, so that it does not flatten the cells.
    tallest = np.maximum(
        histograms["kept"].groupby(rows).transform("max"), totals.groupby(rows).transform("max") / 3
    )
    x = histograms["separation"].to_numpy()[:, None] + np.array([-1, 1, 1, -1]) * BIN_WIDTH / 2
    for counts, colour in (totals, _style.MUTED), (histograms["kept"], _style.BLUE):
        y = rows[:, None] + 0.42 - np.outer((counts / tallest).clip(upper=1), [0, 0, 0.84, 0.84])
        ax.add_collection(
            PolyCollection(list(np.dstack([x, y])), facecolor=colour, linewidth=0, antialiased=False)
        )
    places = np.arange(len(table))
    ax.vlines(table["cutoff"], places - 0.42, places + 0.42, _style.ACCENT, linewidth=1)
    ax.set(xlim=(0, max(1, x.max(initial=0))), xlabel="separation of positive from negative channels")
    keys = [Patch(color=_style.BLUE, label="kept"), Patch(color=_style.MUTED, label="left out")]
    keys += [Patch(color=_style.ACCENT, label="cutoff")] * bool(table["cutoff"].notna().any())
    ax.legend(
        handles=keys, loc="lower center", bbox_to_anchor=(0.5, 0.98), ncols=3, frameon=False, fontsize=9
    )

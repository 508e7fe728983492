"""The figures that show which events of one sample were marked."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from cytokit._core import adapter, provenance, schema
from cytokit._core.adapter import Markers
from cytokit._core.errors import InputError, listing, missing
from cytokit._study import quality as summary
from cytokit._study.quality import FINDINGS
from cytokit.get._qc import flowcut as flowcut_tables
from cytokit.methods.blocks.density import density
from cytokit.methods.qc import clock, segments
from cytokit.methods.qc.flowcut import LOW_DENSITY, REASONS
from cytokit.methods.qc.landmarks import thinned
from cytokit.pl import _keys, _panels, _rulers, _style
from cytokit.pl._order import chosen
from cytokit.pl._panels import Panels
from cytokit.pl._qc.samples import FINDING_COLOURS

_MOST_DOTS = 30_000
_COLOURS = {
    "kept": "#8FB8D6",
    "removed": "#222222",
    "low density": "#E69F00",
    "before": "#CC79A7",
    "after": "#882255",
}


def flowcut(
    adata: AnnData,
    sample: str | None = None,
    *,
    markers: Markers = None,
    key: str = "flowcut",
    palette: Mapping[str, Any] | None = None,
    ax: Panels = None,
) -> Axes | Figure:
    """Draw each channel over time with the events that flowCut marked, and the scores with their cut-off.

    Solid lines are the segment means before and after, dashed ones the 2nd and 98th percentiles.
    A title gives the drift before and after, the largest remaining jump in brackets, and a star if only the
    worst channels were scored and this is one.

    Parameters
    ----------
    adata
        Cells after ``ck.pp.flowcut``, with the marked events still among them.
    sample
        Needed if there are several.
    markers
        The channels to draw; by default all that were followed.
    key
        The ``key_added`` of the run.
    palette
        Colours for ``"kept"``, ``"removed"``, ``"low density"``, ``"before"`` and ``"after"``.
    ax
        Where to draw: one axes for each marker. The scores are then left out.

    Returns
    -------
    The figure, or ``ax`` if that is one. Its numbers are in ``ck.get.flowcut``.
    """
    reports = flowcut_tables.flowcut(adata, key=key)
    sample, rows = _whole_sample(adata, sample, reports["n_events"], f"{key}_reason")
    report, step = reports.loc[sample], provenance.steps(adata)[f"flowcut:{key}"]
    values, reasons = adapter.matrix(adata, step["layer"])[rows], adata.obs[f"{key}_reason"].iloc[rows]
    kept, sparse = reasons.isna().to_numpy(), (reasons == REASONS[LOW_DENSITY]).to_numpy()
    kinds = {"kept": kept, "removed": ~kept & ~sparse, "low density": sparse}
    stages = {"before": ~sparse, "after": kept} if report["n_runs"] and kept.any() else {}
    colours = _COLOURS | _style.own_colours(palette)

    # Out of time order, a segment has no place on the time axis.
    across, axis_name = np.arange(len(values)), "event number"
    if report["time_channel"] and not report["flags"].startswith("F"):
        time = clock.time_axis(values, adapter.marker_columns(adata, report["time_channel"]))[0]
        across, axis_name = clock.unwrap(time, step["monotonic_fix"]), report["time_channel"]

    channels = flowcut_tables.flowcut(adata, per="channel", key=key)
    figures = {row.marker: row for row in channels[channels[schema.SAMPLE] == sample].itertuples()}
    if markers is None:
        markers = adata.var_names.intersection(list(figures) or step["markers"])
    columns = adapter.marker_columns(adata, markers)
    n_panels = len(columns) + bool(report["n_runs"] and ax is None)
    n_columns = _panels.balanced_columns(n_panels, 6 if n_panels > 12 else 4)
    panels = _panels.grid(
        ax, n_panels, "marker", ncols=n_columns, width=2.7, height=2 + 0.8 * n_columns / n_panels
    )

    dots, scales = thinned(np.arange(len(values)), _MOST_DOTS), _rulers.known_scales(adata, step["layer"])
    for panel, name, channel in zip(
        panels, adata.var_names[columns], segments.by_channel(values, columns), strict=False
    ):
        for kind, mask in kinds.items():
            _dots(panel, across, channel, dots[mask[dots]], colours[kind])
        for stage, mask in stages.items():
            _draw_trend(panel, across[mask], channel[mask], step["segment"], colours[stage])
        title = name
        if row := figures.get(name):
            star = " *" if step["use_only_worst_channels"] and row.scored else ""
            title += f"{star}\n{row.drift_before:.3f} / {row.drift_after:.3f} ({row.jump:.3f})"
        _style.title(panel, title, 9)
        panel.set_xlabel(_style.literal(axis_name), fontsize=8)
        panel.locator_params(nbins=4, steps=[1, 2, 5, 10])
        _shorten_numbers(panel.xaxis, across)
        _crop_to_bulk(panel.set_ylim, channel[dots])
        _rulers.instrument_ticks(panel.yaxis, scales.get(name))
    if ax is not None:
        return _panels.drawn(panels)

    if report["n_runs"]:
        scores = flowcut_tables.flowcut(adata, per="segment", key=key)
        _draw_scores(panels[-1], scores[scores[schema.SAMPLE] == sample])
    figure = _panels.figure_of(panels[0])
    verdict = f"{report['status']} {report['flags']}".strip()
    figure.suptitle(_style.literal(f"{sample}: {verdict}, {report['percent_removed']:.2f}% removed"), size=11)
    keys = [_keys.dot(colours[kind], kind) for kind in kinds]
    keys += [Line2D([], [], color=colours[stage], label=f"means {stage}") for stage in stages]
    figure.legend(handles=keys, loc="outside lower center", ncols=5, frameon=False, fontsize=8)
    return figure


def event_filters(
    adata: AnnData,
    sample: str | None = None,
    *,
    order: Sequence[str] | None = None,
    palette: Mapping[str, Any] | None = None,
    ax: Panels = None,
) -> Figure:
    """Draw, for each event filter, the events that reached it and those that it removed.

    Parameters
    ----------
    adata
        Cells after ``ck.pp.quality_control``, with the marked events still among them.
    sample
        Needed if there are several.
    order
        The filters to draw.
    palette
        Colours by filter.
    ax
        Where to draw: one axes for each filter.

    Returns
    -------
    The figure. Its numbers are in ``ck.get.event_filters``.
    """
    table = summary.event_filters(adata)
    totals = provenance.stored(adata, "qc_samples").set_index(schema.SAMPLE)["n_events"]
    sample, rows = _whole_sample(adata, sample, totals, "qc_reason")
    table, rows = table[table[schema.SAMPLE] == sample].set_index("filter"), thinned(rows, _MOST_DOTS)
    used = provenance.steps(adata)["quality_control"]["channels"]
    used = {name: channels for name, channels in used.items() if name != "missing"}
    if not used:
        raise InputError("These files' channels support no event filter, so there is none to draw.")
    values, reasons = adapter.matrix(adata)[rows], adata.obs["qc_reason"].iloc[rows]
    # A filter with one channel of its own is shown against the size of the cells, or their DNA.
    size = next((used[name][:1] for name in ("debris", "low_dna") if name in used), list(adata.var_names[:1]))
    colours = FINDING_COLOURS | _style.own_colours(palette)
    shown = chosen(order, used, "filter")
    panels = _panels.grid(
        ax, len(shown), "filter", ncols=_panels.balanced_columns(len(shown), 5), width=2.9, height=2.8
    )
    for panel, name in zip(panels, shown, strict=True):
        channels, earlier = used[name], list(used)[: list(used).index(name)]
        pair = [*size, channels[0]] if name in ("bead", "dead") or len(channels) == 1 else channels[:2]
        x, y = (values[:, adapter.marker_columns(adata, channel)[0]] for channel in pair)
        removed = (reasons == name).to_numpy()
        _dots(panel, x, y, np.flatnonzero(~reasons.isin([*earlier, name])), _style.MUTED)
        _dots(panel, x, y, np.flatnonzero(removed), colours[name], boldness=3)
        row = table.loc[name]
        outcome = f"{row['percent_removed']:.1f}%" if row["status"] == "applied" else row["status"]
        _style.title(panel, f"{FINDINGS[name][0].upper()}{FINDINGS[name][1:]}: {outcome}")
        panel.set(xlabel=_style.literal(pair[0]), ylabel=_style.literal(pair[1]))
        _shorten_numbers(panel.xaxis, x)
        _shorten_numbers(panel.yaxis, y)
        _crop_to_bulk(panel.set_ylim, y)
        for ruler, channel in zip((panel.xaxis, panel.yaxis), pair, strict=True):
            marker = adata.var_names[adapter.marker_columns(adata, channel)[0]]
            _rulers.instrument_ticks(ruler, _rulers.known_scales(adata).get(marker))
    figure = _panels.figure_of(panels[0])
    if ax is None:
        figure.suptitle(_style.literal(sample), fontsize=11)
    return figure


def _whole_sample(
    adata: AnnData, sample: str | None, n_events: pd.Series, key: str
) -> tuple[str, np.ndarray]:
    """Find the rows that a step looked at in one sample, and insist that all are still there."""
    groups = adapter.group_rows(adapter.samples(adata))
    names = [name for name in groups if name in n_events.index]
    if sample is None and len(names) != 1:
        raise InputError(f"This figure shows one sample. Name one of {listing(names)} with sample=.")
    sample = names[0] if sample is None else str(sample)
    if sample not in names:
        raise missing("checked sample", sample, names)
    rows = np.arange(adata.n_obs)[groups[sample]]
    if key in adata.obs:
        rows = rows[(adata.obs[key].iloc[rows] != "masked").to_numpy()]
    if key not in adata.obs or len(rows) != n_events[sample]:
        raise InputError(
            f"This figure needs all {n_events[sample]:,} events of {sample!r}. Draw it before removing any."
        )
    return sample, rows


def _dots(ax: Axes, x: np.ndarray, y: np.ndarray, rows: np.ndarray, colour: Any, boldness: float = 1) -> None:
    size = boldness * (1 if len(x) > 5000 else 2)
    ax.plot(x[rows], y[rows], ".", color=colour, ms=size, mew=0, rasterized=True)


def _shorten_numbers(axis: Axis, values: np.ndarray) -> None:
    if (values > 2000).any():
        axis.set_major_formatter(EngFormatter(sep=""))


def _crop_to_bulk(set_limits: Callable[..., object], values: np.ndarray) -> None:
    """Keep a few extreme events from flattening the picture."""
    if len(values := values[np.isfinite(values)]):
        low, high = np.quantile(values, [0.001, 0.999])
        if high > low:
            set_limits(low - 0.08 * (high - low), high + 0.08 * (high - low))


def _draw_trend(ax: Axes, time: np.ndarray, channel: np.ndarray, segment: int, colour: Any) -> None:
    trend, edges = segments.trend([channel], None, segment), segments.segment_edges(len(time), segment)
    ax.plot(np.add.reduceat(time, edges[:-1]) / np.diff(edges), trend.means[0], color=colour, lw=1.3)
    ax.hlines([trend.low[0], trend.high[0]], time.min(), time.max(), colour, "dashed", lw=0.8)


def _draw_scores(ax: Axes, table: pd.DataFrame) -> None:
    for (number, run), colour in zip(table.groupby("run"), (_style.BLUE, _style.ACCENT), strict=False):
        ax.plot(*density(run["score"].to_numpy()), color=colour, label=f"run {number}")
        ax.axvline(run["cutoff"].iloc[0], color=colour, ls="dashed", lw=1)
    if table["run"].max() > 1:
        ax.legend(frameon=False, fontsize=8)
    ax.set_title("Density of summed measures\nand the cut-off", fontsize=9)
    ax.set_xlabel("segment score", fontsize=8)
    ax.set_yticks([])

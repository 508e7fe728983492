"""The figures that show which samples are bad."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from cytokit._core import schema
from cytokit._core.errors import InputError, missing
from cytokit.get._qc import plates, samples
from cytokit.get._qc.summary import quality_summary
from cytokit.methods.qc.cohort import LEVELS
from cytokit.pl import _style
from cytokit.pl._qc.parts import FINDING_COLOURS, add_legend, balanced_columns

_STATUS_COLOURS = {"suspect": _style.ACCENT, "unordered": "#555555", "ok": "#555555"}
_CHECK_NAMES = {
    "held_back": "filter held back",
    "unsteady": "unsteady run",
    "shifted": "marker shifted",
    "time_order": "not in time order",
}
_MOST_PLATES = 48
_PLATE_FORMATS = ((2, 3), (3, 4), (4, 6), (6, 8), (8, 12), (16, 24))


def sample_quality(
    adata: AnnData,
    *,
    groupby: str | Sequence[str] | None = None,
    threshold: float = 3,
    min_cells: int = 100,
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
        shown = pd.Index([str(name) for name in order]).unique()
        for name in shown.difference(everything.index):
            raise missing("sample", name, everything.index)
    table, scores = everything.loc[shown], scores.loc[shown].dropna(axis=1, how="all")

    widths = [1.4, 1.2, 1.6] + ([max(1.2, 0.16 * scores.shape[1])] if scores.size else [])
    size = sum(widths) + 1.5 + 0.07 * shown.str.len().max(), 2.6 + 0.18 * len(table)
    figure, (flags, counts, removals, *shifts) = plt.subplots(
        ncols=len(widths), figsize=size, width_ratios=widths, sharey=True, layout="constrained"
    )
    _draw_flags(flags, table)
    counts.barh(
        range(len(table)), table["n_kept"], color=np.where(table["few_cells"], _style.ACCENT, _style.MUTED)
    )
    counts.set_title("Good cells", fontsize=10)
    counts.xaxis.set_major_formatter(EngFormatter(sep=""))
    _draw_removals(removals, table, summary.get("qc_filters"), FINDING_COLOURS | dict(palette or {}))
    if shifts:
        _draw_shifts(shifts[0], scores, threshold)
    for panel in flags, counts, removals, *shifts:
        panel.spines[["top", "right", "left"]].set_visible(False)
        panel.tick_params(labelsize=8, left=False)
    flags.set_ylim(len(table) - 0.5, -0.5)
    n_suspect = (everything["status"] == "suspect").sum()
    excerpt = f" ({len(table)} drawn)" if len(table) < len(everything) else ""
    figure.suptitle(f"Suspect samples: {n_suspect:,} of {len(everything):,}{excerpt}", fontsize=11)
    return figure


def plate(
    adata: AnnData,
    color: str = "n_kept",
    *,
    well_key: str | None = None,
    plate_key: str | None = None,
    groupby: str | Sequence[str] | None = None,
    order: Sequence[str] | None = None,
    palette: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes | Figure:
    """Draw the samples in their wells, which shows up edge effects and bad rows. Suspect wells are ringed.

    Parameters
    ----------
    adata, well_key, plate_key, groupby
        As in ``ck.get.plate``.
    color
        A column of ``ck.get.plate``, or a marker, for its median.
    order
        The plates to draw.
    palette
        Colours by label, for a column of text.
    ax
        Draw one plate here.

    Returns
    -------
    The axes for one plate, else the figure.
    """
    table = plates.plate(adata, well_key=well_key, plate_key=plate_key, groupby=groupby)
    if color not in table:
        summary = quality_summary(adata)
        rows = summary["qc_markers"].assign(median=summary["qc_quantiles"][:, list(LEVELS).index(0.5)])
        if color not in set(rows["marker"]):
            raise missing("column or marker", color, [*table.columns, *rows["marker"].unique()])
        table[color] = rows[rows["marker"] == color].set_index(schema.SAMPLE)["median"]
    known = list(table["plate"].unique())
    names = known if order is None else list(map(str, order))
    for name in set(names) - set(known):
        raise missing("plate", name, known)
    if len(names) > (most := _MOST_PLATES if ax is None else 1):
        raise InputError(f"There is room for {most} of the {len(names)} plates. Choose with order=.")
    columns = balanced_columns(len(names), 3)
    panels = [ax] if ax else _style.grid(len(names), ncols=columns, width=4.8, height=3.2)[1]
    target: Any = panels[0] if len(panels) == 1 else panels[0].figure

    values = table[color]
    if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values):
        scale = plt.cm.ScalarMappable(Normalize(values.min(), values.max()), _style.SEQUENTIAL)
        faces = [tuple(face) for face in scale.to_rgba(values.to_numpy(float, na_value=np.nan))]
        panels[0].figure.colorbar(scale, ax=panels, label=_style.literal(color), shrink=0.7)
    else:
        if color in adata.obs:
            colours = _style.label_colours(adata, color, palette)
        else:
            colours = _style.palette(sorted(set(values.map(str))), palette)
        faces = [colours.get(str(value), _style.MUTED) for value in values]
        add_legend(target, colours, color)
    table = table.assign(face=faces)
    # A few wells in a corner say little about the plate, and most plates have 96.
    last = table[["row", "column"]].max().to_numpy()
    shape = next(size for size in _PLATE_FORMATS[0 if len(table) >= 6 else 4 :] if (last <= size).all())
    for panel, name in zip(panels, names, strict=True):
        _draw_plate(panel, table[table["plate"] == name], *shape)
        panel.set_title(_style.literal(name), fontsize=10)
    return target


def _draw_flags(ax: Axes, table: pd.DataFrame) -> None:
    raised = table[list(samples.CHECKS)].to_numpy()
    rows, columns = np.indices(raised.shape).reshape(2, -1)
    colours = np.where(raised, [_style.ACCENT] * (raised.shape[1] - 1) + ["#555555"], "#DDDDDD")
    ax.scatter(columns, rows, np.where(raised, 50, 6).ravel(), colours.ravel())
    names = [_CHECK_NAMES.get(check, check.replace("_", " ")) for check in samples.CHECKS]
    ax.set_xticks(range(len(names)), names, rotation=90)
    ax.set_xlim(-0.6, len(names) - 0.4)
    ax.set_yticks(range(len(table)), map(_style.literal, table.index))
    for label, status in zip(ax.get_yticklabels(), table["status"], strict=True):
        label.set_color(_STATUS_COLOURS[status])
    ax.set_title("Flags", fontsize=10)


def _draw_removals(
    ax: Axes, table: pd.DataFrame, filters: pd.DataFrame | None, colours: Mapping[str, Any]
) -> None:
    shares = table[["percent_removed"]].set_axis(["flowcut"], axis=1)
    if filters is not None:
        counts = filters.astype({schema.SAMPLE: str, "filter": str}).pivot(
            index=schema.SAMPLE, columns="filter", values="n_removed"
        )
        shares = 100 * counts.reindex(table.index).fillna(0).div(table["n_events"], axis=0)
    shares = shares[[name for name in samples.FINDINGS if name in shares and shares[name].any()]]
    starts = shares.cumsum(axis=1) - shares
    for name in shares:
        ax.barh(
            range(len(table)),
            shares[name],
            left=starts[name],
            color=colours[name],
            label=samples.FINDINGS[name],
        )
    ax.set_xlim(0, max(5, 1.05 * table["percent_removed"].max()))
    ax.set_title("Removed (%)", fontsize=10)
    if shares.size:
        ax.figure.legend(loc="outside lower center", ncols=5, frameon=False, fontsize=8, handlelength=1)


def _draw_shifts(ax: Axes, scores: pd.DataFrame, threshold: float) -> None:
    image = ax.imshow(scores, _style.DIVERGING, Normalize(-2 * threshold, 2 * threshold), aspect="auto")
    rows, columns = np.nonzero(scores.abs().to_numpy() > threshold)
    ax.scatter(columns, rows, 14, "black", edgecolors="white", linewidths=0.6)
    ax.set_xticks(range(scores.shape[1]), map(_style.literal, scores.columns), rotation=90)
    ax.set_title("Against the others", fontsize=10)
    bar = ax.figure.colorbar(image, ax=ax, shrink=min(1, 12 / len(scores)), aspect=12, pad=0.02)
    bar.set_ticks([-threshold, 0, threshold], labels=["dimmer", "alike", "brighter"], fontsize=8)


def _draw_plate(ax: Axes, wells: pd.DataFrame, n_rows: int, n_columns: int) -> None:
    def circles(places: np.ndarray, size: float, **look: Any) -> None:
        ax.add_collection(
            EllipseCollection(
                size, size, 0, units="xy", offsets=places, offset_transform=ax.transData, **look
            )
        )

    places = wells[["column", "row"]].to_numpy(float)
    circles(
        np.indices((n_columns, n_rows)).reshape(2, -1).T + 1, 0.72, facecolors="none", edgecolors="#DDDDDD"
    )
    circles(places, 0.72, facecolors=list(wells["face"]))
    if (suspect := wells["status"].eq("suspect").to_numpy(bool)).any():
        circles(places[suspect], 0.9, facecolors="none", edgecolors=_style.ACCENT, linewidths=1.8)
        ax.set_xlabel("ringed: suspect", fontsize=8, color=_style.ACCENT)
    ax.set(xlim=(0.4, n_columns + 0.6), ylim=(n_rows + 0.6, 0.4), aspect="equal")
    ax.set_xticks(range(1, n_columns + 1))
    ax.set_yticks(range(1, n_rows + 1), ascii_uppercase[:n_rows])
    ax.tick_params(length=0, labelsize=8 if n_rows <= 8 else 6, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)

"""Ridge, ECDF and box plots of markers by any grouping."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from cytokit._core import schema
from cytokit._core.adapter import Markers, Mask
from cytokit._core.errors import InputError
from cytokit.get._qc.distributions import marker_densities, marker_quantiles
from cytokit.methods.scales import Scale
from cytokit.pl import _keys, _panels, _rulers, _style
from cytokit.pl._order import chosen
from cytokit.pl._panels import Panels

_MAX_ROWS = 300


def ridge(
    adata: AnnData,
    markers: Markers = None,
    *,
    groupby: str = schema.SAMPLE,
    color: str | None = None,
    layer: str | None = None,
    mask_obs: Mask = None,
    order: Sequence[str] | None = None,
    palette: Mapping[str, Any] | None = None,
    ax: Panels = None,
) -> Axes | Figure:
    """Stack the densities of each marker, a row per group, each drawn to the same height.

    Markers that cytokit transformed are shown on their scale, with ticks in instrument units.

    Parameters
    ----------
    adata
        Cells, or supercells, which count by their size.
    markers
        A panel for each; by default all.
    groupby
        The ``obs`` column of the rows.
    color
        An ``obs`` column to colour by. A group that holds several of its values gets a curve for each.
    layer
        Read this layer instead of ``X``.
    mask_obs
        Draw these cells only.
    order
        The groups to draw, from the top.
    palette
        Colours by label.
    ax
        Where to draw: one axes for each marker.

    Returns
    -------
    The axes for one marker, else the figure. The numbers are those of ``ck.get.marker_densities``.
    """
    table = marker_densities(
        adata, markers, groupby=[groupby, color or groupby], layer=layer, mask_obs=mask_obs
    )
    layout = _Layout.of(adata, table, layer, order, palette)
    panels = layout.row_panels(ax)
    for panel, part in layout.fill(panels):
        values, heights = (
            part[name].to_numpy().reshape(len(layout.rows), -1) for name in ("value", "density")
        )
        tops = layout.rows[:, None] - 1.25 * heights / np.maximum(heights.max(axis=1, keepdims=True), 1e-300)
        feet = layout.rows[:, None]
        outlines = np.dstack([np.pad(values, [(0, 0), (1, 1)], "edge"), np.hstack([feet, tops, feet])])
        faces = to_rgba_array(layout.colours, 0.3 if layout.is_split else 0.65)
        panel.add_collection(
            PolyCollection(list(outlines), facecolors=faces, edgecolors=layout.colours, lw=0.7)
        )
        panel.set_ylim(len(layout.groups) - 0.8, -1.4)
        panel.margins(x=0)
    return layout.finish(panels, legend=color not in (None, groupby))


def box(
    adata: AnnData,
    markers: Markers = None,
    *,
    groupby: str = schema.SAMPLE,
    color: str | None = None,
    layer: str | None = None,
    mask_obs: Mask = None,
    order: Sequence[str] | None = None,
    palette: Mapping[str, Any] | None = None,
    ax: Panels = None,
) -> Axes | Figure:
    """Draw the median, the quartiles, and the 5th and 95th percentiles of each marker, a row per group.

    Parameters
    ----------
    adata, markers, groupby, color, layer, mask_obs, order, palette, ax
        As in ``ck.pl.ridge``.

    Returns
    -------
    The axes for one marker, else the figure. The numbers are those of ``ck.get.marker_quantiles``.
    """
    table = marker_quantiles(
        adata, markers, groupby=[groupby, color or groupby], layer=layer, mask_obs=mask_obs
    )
    layout = _Layout.of(adata, table, layer, order, palette)
    by_row = pd.Series(layout.rows).groupby(layout.rows)
    thickness = 0.75 / by_row.transform("size").to_numpy()
    bottoms = layout.rows - 0.375 + by_row.cumcount().to_numpy() * thickness
    panels = layout.row_panels(ax, per_row=by_row.size().max() ** 0.7)
    inks = list(map(_style.ink, layout.colours))
    for panel, part in layout.fill(panels):
        lowest, lower, median, upper, highest = part.to_numpy().T
        panel.hlines(bottoms + thickness / 2, lowest, highest, layout.colours, lw=0.9)
        boxes = [
            [(left, bottom), (right, bottom), (right, top), (left, top)]
            for left, right, bottom, top in zip(lower, upper, bottoms, bottoms + thickness, strict=True)
        ]
        panel.add_collection(PolyCollection(boxes, facecolors=layout.colours, edgecolors="none"))
        panel.vlines(median, bottoms, bottoms + thickness, inks, lw=1.2, zorder=3)
        panel.set_ylim(len(layout.groups) - 0.4, -0.6)
    return layout.finish(panels, legend=color not in (None, groupby))


def ecdf(
    adata: AnnData,
    markers: Markers = None,
    *,
    groupby: str = schema.SAMPLE,
    color: str | None = None,
    layer: str | None = None,
    mask_obs: Mask = None,
    order: Sequence[str] | None = None,
    palette: Mapping[str, Any] | None = None,
    ax: Panels = None,
) -> Axes | Figure:
    """Overlay the cumulative distributions of each marker, a line per group. Any number of groups fits.

    Parameters
    ----------
    adata, markers, groupby, color, layer, mask_obs, order, palette, ax
        As in ``ck.pl.ridge``.

    Returns
    -------
    The axes for one marker, else the figure. The numbers are those of ``ck.get.marker_quantiles``.
    """
    shares = np.linspace(0.0025, 0.9975, 200)
    keys = [groupby, color or groupby]
    table = marker_quantiles(adata, markers, groupby=keys, q=shares, layer=layer, mask_obs=mask_obs)
    layout = _Layout.of(adata, table, layer, order, palette)
    columns = _panels.balanced_columns(len(layout.markers), 7)
    panels = layout.panels(ax, *((4.5, 3.4) if len(layout.markers) == 1 else (2.1, 1.8)), columns)
    for panel, part in layout.fill(panels):
        lines = [np.column_stack([values, shares]) for values in part.to_numpy()]
        panel.add_collection(LineCollection(lines, colors=layout.colours, lw=1, alpha=0.85))
        panel.set_ylim(0, 1.02)
    for panel in _with_y_axis(panels):
        panel.set(ylabel="share of cells", yticks=[0, 0.5, 1])
    return layout.finish(panels, legend=True)


@dataclass(frozen=True)
class _Layout:
    """Where each curve of a table goes, and in what colour. Every marker has the same curves."""

    table: pd.DataFrame
    markers: pd.Index
    groups: pd.Index
    rows: np.ndarray  # each curve's position among the groups
    colours: list[Any]  # each curve's colour
    legend: dict[str, Any]
    scales: Mapping[str, Scale]

    @classmethod
    def of(
        cls,
        adata: AnnData,
        table: pd.DataFrame,
        layer: str | None,
        order: Sequence[str] | None,
        palette: Mapping[str, Any] | None,
    ) -> "_Layout":
        groupby, color = table.index.names[0], table.index.names[-2]
        groups = pd.Index(chosen(order, table.index.unique(0), f"{groupby} called"), name=groupby)
        rows = groups.get_indexer(table.index.get_level_values(0))
        table = table.iloc[np.argsort(rows, kind="stable")[np.count_nonzero(rows < 0) :]]
        curves = table.index.droplevel(-1).unique()
        shown = curves.get_level_values(-1)
        colours = {
            name: colour
            for name, colour in _style.label_colours(adata, color, palette).items()
            if name in shown
        }
        rows = groups.get_indexer(curves.get_level_values(0))
        own, scales = [colours[name] for name in shown], _rulers.known_scales(adata, layer)
        return cls(table, table.index.unique(-1), groups, rows, own, colours, scales)

    @property
    def is_split(self) -> bool:
        return len(self.rows) > len(self.groups)

    def panels(self, ax: Panels, width: float, height: float, columns: int) -> list[Axes]:
        return _panels.grid(ax, len(self.markers), "marker", ncols=columns, width=width, height=height)

    def row_panels(self, ax: Panels, per_row: float = 1) -> list[Axes]:
        """Make panels with a named row for each group."""
        if len(self.groups) > _MAX_ROWS:
            raise InputError(
                f"{len(self.groups):,} rows cannot be read; the limit is {_MAX_ROWS}. "
                "Choose some with order=, group by another column, or use ck.pl.ecdf."
            )
        columns = _panels.balanced_columns(len(self.markers), 10)
        names_width = 0.5 + 0.07 * self.groups.str.len().max()
        width = max(1.15, 3 / columns, 6 / (columns + 1)) + names_width / columns
        panels = self.panels(ax, width, 0.9 + 0.17 * per_row * len(self.groups), columns)
        for panel in panels:
            panel.spines["left"].set_visible(False)
        for panel in _with_y_axis(panels):
            panel.set_yticks(range(len(self.groups)), map(_style.literal, self.groups))
            panel.tick_params(axis="y", length=0, labelsize=8)
        return panels

    def fill(self, panels: list[Axes]) -> Iterator[tuple[Axes, pd.DataFrame]]:
        """Pair each panel with its marker's part of the table."""
        for panel, (marker, part) in zip(panels, self.table.groupby(level=-1, sort=False), strict=True):
            _style.title(panel, marker)
            yield panel, part
            panel.autoscale_view(scaley=False)
            if marker in self.scales:
                _rulers.instrument_ticks(panel.xaxis, self.scales[marker])
                panel.tick_params("x", labelsize=8)
            elif len(panels) > 2:
                is_long = np.abs(panel.get_xlim()).max() >= 1000  # such numbers would run together
                panel.locator_params("x", nbins=2 if is_long else 4, min_n_ticks=1, steps=[1, 2, 5, 10])

    def finish(self, panels: list[Axes], legend: bool) -> Axes | Figure:
        target = _panels.drawn(panels)
        if legend:
            _keys.legend(
                target if _panels.is_ours(_panels.figure_of(target)) else panels[-1],
                self.legend,
                self.table.index.names[-2],
            )
        return target


def _with_y_axis(panels: list[Axes]) -> list[Axes]:
    """In a grid of our own, keep the y-axis of the first column only. Shared axes are slow to lay out."""
    if _panels.is_ours(_panels.figure_of(panels[0])):
        for panel in panels:
            panel.yaxis.set_visible(_panels.starts_row(panel))
    return [panel for panel in panels if panel.yaxis.get_visible()]

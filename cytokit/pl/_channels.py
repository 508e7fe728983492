"""Every channel on its scale."""

from textwrap import fill

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cytokit import get
from cytokit._core import adapter, schema
from cytokit._study.design import uncorrected_layer
from cytokit._study.probe import probe_rows
from cytokit.methods.gates import display
from cytokit.methods.gates.axes import Axis
from cytokit.methods.scales import Arcsinh
from cytokit.pl import _panels, _style

_BINS = 96
_MOST_SAMPLES = 12


def channels(
    adata: AnnData, *, markers: adapter.Markers = None, ncols: int = 6, ax: _panels.Panels = None
) -> Axes | Figure:
    """Show what each channel was taken for, and its cells on the scale that it got.

    Markers are blue and other channels grey; thin lines are single samples. The shaded band, within one
    cofactor of zero, is where the scale is linear. Negative cells should form one peak in it.

    Parameters
    ----------
    adata
        Cells, after ``ck.pp.arcsinh``.
    markers
        The channels to show. By default all but bookkeeping and a detector's second measures.
    ncols
        The panels in a row.
    ax
        One axes for each channel.

    Returns
    -------
    The figure, or the axes if there is one channel. ``ck.get.channels`` has the table.
    """
    table, values = get.channels(adata), adapter.matrix(adata, uncorrected_layer(adata))
    shown = np.flatnonzero(~table[schema.KIND].isin(["auxiliary", "duplicate", "width"]))
    shown = shown if markers is None else adapter.marker_columns(adata, markers)
    samples = [values[rows] for rows in probe_rows(adata).values()]
    panels = _panels.grid(ax, len(shown), "channel", width=2.3, height=1.85, ncols=ncols)
    for panel, column in zip(panels, shown, strict=True):
        _draw(panel, [sample[:, column] for sample in samples], table.iloc[column])
    return _panels.drawn(panels)


def _draw(ax: Axes, samples: list[np.ndarray], row: pd.Series) -> None:
    everything = np.concatenate([np.zeros(0), *samples])
    everything, cofactor = everything[np.isfinite(everything)], row[schema.COFACTOR]
    low, high = np.quantile(everything, [0.001, 0.9995]) if len(everything) else (0, 1)
    if cofactor > 0:
        low, high = min(low, -1.0), max(high, 2.0)
    edges = np.linspace(low, high + (high == low), _BINS + 1)
    middles = (edges[1:] + edges[:-1]) / 2

    def curve(values: np.ndarray) -> np.ndarray:
        counts = np.convolve(np.histogram(values, edges)[0], [1, 3, 4, 3, 1], "same")
        return np.sqrt(counts / max(1, len(values)))  # the root keeps rare positives visible

    colour = _style.BLUE if row[schema.ROLE] in schema.MARKER_ROLES else "#808080"
    ax.fill_between(middles, curve(everything), color=colour, alpha=0.45, linewidth=0)
    for sample in samples[:: -(-len(samples) // _MOST_SAMPLES)] if len(samples) > 1 else ():
        ax.plot(middles, curve(sample), color=colour, linewidth=0.4, alpha=0.7)
    what = row[schema.ROLE] if row[schema.ROLE] in schema.MARKER_ROLES else row[schema.KIND].replace("_", " ")
    if cofactor > 0:
        scale = Arcsinh(cofactor)
        labelled = display.ticks(Axis(row[schema.CHANNEL], scale=scale, ends=(float(low), float(high))))[0]
        ax.set_xticks(scale.forward(list(labelled)), list(labelled.values()))
        ax.axvspan(*np.arcsinh([-1, 1]), color=_style.FAINT, alpha=0.5, linewidth=0, zorder=0)
        what += f", cofactor {float(f'{cofactor:.3g}'):,g}"
    else:
        ax.locator_params(axis="x", nbins=3)
    ax.set(xlim=edges[[0, -1]], ylim=(0, None), yticks=[])
    ax.spines["left"].set_visible(False)
    ax.tick_params(labelsize=8)
    _style.title(ax, f"{row[schema.MARKER][:26]}\n{what}", size=9)
    why = row[schema.REASON].partition("; cofactor")[0]
    ax.set_xlabel(_style.literal(fill(why, 36)), fontsize=7, color="#555555")

"""Pairs of channels in stained cells, where errors of compensation and unmixing show."""

import numpy as np
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from cytokit import get, pp
from cytokit._core import adapter
from cytokit._core.errors import InputError, listing
from cytokit._core.log import quiet
from cytokit._formats.matrices import matrix_entry, read_spillover
from cytokit._formats.tables import Table
from cytokit._study.channels import detector_columns, detectors
from cytokit._study.control_tubes import raw_values
from cytokit._study.linear_probe import linear_probe, negative_spreads
from cytokit._study.probe import probe, spread_of_cells
from cytokit.methods.gates import display
from cytokit.methods.gates.axes import Axis
from cytokit.methods.scales import Arcsinh
from cytokit.pl import _keys, _panels, _style

_CELLS, _MOST_CHANNELS, _GAP = 20_000, 80, 2
_MARKS = {"over-corrected": "#CC3399", "under-corrected": _style.ACCENT}


def nxn(
    adata: AnnData, *, markers: adapter.Markers = None, mask_obs: adapter.Mask = None, ax: Axes | None = None
) -> Axes:
    """Draw every channel against every other, and frame the pairs that look over- or under-corrected.

    Each channel is on an arcsinh scale that fits its negative cells, and thin lines mark zero. In a good
    panel, the cells with one marker stay level with the negative cells in the other.

    Parameters
    ----------
    adata
        Compensated or unmixed cells, on any scale. Up to 20,000 from all the samples are drawn.
    markers
        The channels to draw; by default the markers and the viability dye.
    mask_obs
        The cells to draw from, such as ``"qc_pass"``.
    ax
        The axes to draw on. All the panels are one picture, which is what keeps it quick.

    Returns
    -------
    The axes. ``ck.get.spillover_errors`` lists the framed pairs.
    """
    values, columns = linear_probe(adata, markers, mask_obs, _CELLS)
    names, n = adata.var_names[columns].tolist(), len(columns) - 1
    if not 1 <= n < _MOST_CHANNELS or not len(values):
        raise InputError(
            f"This needs cells, and 2 to {_MOST_CHANNELS} channels, not {listing(names)}. Use markers=."
        )
    inches = float(np.clip(9 / n, 0.42, 1.6))
    bins = int(np.clip(min(100 * inches, np.sqrt(len(values))), 40, 120))
    shown = np.arcsinh(values / (2.5 * negative_spreads(values)))
    low, high = _limits(shown)
    places, zeros = (((it - low) / (high - low) * bins).clip(0, bins - 1).astype(int) for it in (shown, 0))
    places, step = np.ascontiguousarray(places.T), bins + _GAP
    picture = np.full((n * step, n * step, 3), 255, np.uint8)
    colours = colormaps[_style.SEQUENTIAL](np.arange(256), bytes=True)[:, :3]
    for row in range(n):
        for column in range(row + 1):
            counts = np.bincount(places[row + 1] * bins + places[column], minlength=bins**2).reshape(
                bins, bins
            )
            panel = np.full((bins, bins, 3), 243, np.uint8)
            panel[zeros[row + 1]] = panel[:, zeros[column]] = 200
            shades = np.log(counts[counts > 0]) / np.log(counts.max(initial=2))
            panel[counts > 0] = colours[(255 * shades).astype(int)]
            picture[row * step : row * step + bins, column * step : column * step + bins] = panel[::-1]

    ax = _panels.axes(ax, 1.2 + inches * n, 1.0 + inches * n)
    ax.imshow(picture, extent=(0, n, n, 0), interpolation="antialiased", interpolation_stage="rgba")
    labels = list(map(_style.literal, names))
    ax.set_xticks(np.arange(n) + 0.5, labels[:-1], **(_style.SLANTED if inches < 1 else {}))
    ax.set_yticks(np.arange(n) + 0.5, labels[1:])
    _panels.frameless(ax)
    for at, label in enumerate(labels[:-1] if n > 8 else ()):  # the foot of a long column is far away
        ax.text(at + 0.1, at - 0.06, label, size=8, va="bottom", in_layout=at == 0)
    errors = get.spillover_errors(adata, markers=names, mask_obs=mask_obs)
    for source, target, verdict in errors[["source", "target", "verdict"]].to_numpy():
        column, row = sorted(map(names.index, (source, target)))
        frame = Rectangle((column, row - 1), bins / step, bins / step, fill=False, clip_on=False)
        ax.add_patch(frame).set(edgecolor=_MARKS[verdict], linewidth=1.8)
    if marks := [
        _keys.dot(it, verdict) for verdict, it in _MARKS.items() if verdict in set(errors["verdict"])
    ]:
        ax.legend(handles=marks, loc="upper right", frameon=False)
    return ax


def spillover_edit(
    adata: AnnData,
    source: str,
    target: str,
    value: float,
    *,
    spillover: Table | None = None,
    ax: _panels.Panels = None,
) -> Figure:
    """Draw two channels before and after one entry of the spillover matrix is changed.

    The orange line is the median of the target in cells that have the source. It is level when the entry is
    right, unless they have both markers. ``ck.pp.edit_spillover`` makes the change.

    Parameters
    ----------
    adata
        Cells with their raw values.
    source, target
        The channel of the dye that spills, and the channel that it spills into, by marker or detector.
    value
        The fraction to try: 0.12 for 12%.
    spillover
        The matrix; by default the files' own, if they all have the same.
    ax
        Two axes.

    Returns
    -------
    The figure.
    """
    before = read_spillover(_shared_matrix(adata) if spillover is None else spillover)
    columns, pair = (
        detector_columns(adata, list(before.columns)),
        [adapter.marker_columns(adata, it)[0] for it in (source, target)],
    )
    if (columns < 0).any():
        raise InputError(f"The matrix needs {listing(before.columns[columns < 0])}, which these cells lack.")
    known = dict(zip(columns, before.columns, strict=True))
    entry = matrix_entry(before, *(known.get(at, detectors(adata)[at]) for at in pair))
    with quiet():
        after = pp.edit_spillover(before, *entry, value)
    raw = spread_of_cells(probe(adata, raw_values(adata)), _CELLS)[:, columns]
    raw, sides = raw[np.isfinite(raw).all(axis=1)], before.columns.get_indexer(entry)
    both = np.concatenate([raw @ np.linalg.pinv(it.to_numpy())[:, sides] for it in (before, after)])
    cofactors = 2.5 * np.minimum(*map(negative_spreads, np.split(both, 2)))
    shown = np.arcsinh(both / cofactors)
    ends = np.transpose(_limits(shown))
    panels = _panels.grid(ax, 2, "matrix", width=3.6, height=3.4, sharex=True, sharey=True)
    for panel, points, matrix, when in zip(
        panels, np.split(shown, 2), (before, after), ("Now", "Changed"), strict=True
    ):
        counts = np.histogramdd(points.clip(*ends.T), 110, ends.tolist())[0].T
        panel.imshow(
            counts, _style.SEQUENTIAL, "log", aspect="auto", origin="lower", extent=tuple(ends.ravel())
        )
        bright = points[points[:, 0] > 1.2]
        steps = np.digitize(bright[:, 0], np.linspace(ends[0, 0], ends[0, 1], 16))
        middles = [np.median(bright[steps == it], axis=0) for it in np.flatnonzero(np.bincount(steps) >= 20)]
        panel.plot(*np.reshape(middles, (-1, 2)).T, color=_style.ACCENT, linewidth=1.5)
        panel.axhline(0, color=_style.MUTED, linewidth=0.6, zorder=0)
        for axis, at, cofactor, limits in zip((panel.xaxis, panel.yaxis), pair, cofactors, ends, strict=True):
            scale = Arcsinh(float(cofactor))
            ticks = display.ticks(Axis(detectors(adata)[at], scale=scale, ends=tuple(limits)))[0]
            axis.set_ticks(scale.forward(list(ticks)), list(ticks.values()))
            axis.set_label_text(_style.literal(adata.var_names[at]))
        _style.title(panel, f"{when}: {matrix.at[entry]:.2%}")
    return _panels.figure_of(panels[0])


def _limits(shown: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.quantile(shown, [0.001, 0.9995], axis=0)
    return np.minimum(low, -1) - 0.3, np.maximum(high, 2) + 0.3


def _shared_matrix(adata: AnnData) -> Table:
    first, *others = (get.spillover(adata, sample) for sample in adapter.group_rows(adapter.samples(adata)))
    if first is None or not all(first.equals(other) for other in others):
        raise InputError(
            "The files have different matrices or none. Give one as spillover=, or keep one sample."
        )
    return first

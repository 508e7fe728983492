"""Spectra, and the tables that judge a panel."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import SymLogNorm

from cytokit import get
from cytokit._formats.tables import Table
from cytokit._study.control_tubes import Controls
from cytokit._study.controls import GOOD, notes_of
from cytokit._study.unmixing import Unmixing, read_spectra
from cytokit._vocabulary.tags import pulse
from cytokit.pl import _keys, _panels, _style
from cytokit.pl._matrix import draw_matrix


def spectra(
    spectra: Table | Unmixing, *, other: Table | Unmixing | None = None, ax: Axes | None = None
) -> Axes:
    """Draw each dye's spectrum on a line of its own, in the order of their peaks.

    A dye whose control was not good is orange, with its verdict beside it.

    Parameters
    ----------
    spectra
        Dyes x detectors, as a DataFrame, a file or a model.
    other
        Spectra to draw over them as dashed lines, such as another day's or another carrier's.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    table, notes = read_spectra(spectra), spectra if isinstance(spectra, Unmixing) else notes_of(spectra)
    table = table.iloc[np.argsort(table.to_numpy().argmax(axis=1), kind="stable")]
    judged = None if notes is None else notes.verdicts
    verdicts = {} if judged is None else dict(zip(judged["dye"], judged["verdict"], strict=True))
    second = None if other is None else _side(get.matrix_differences(spectra, other), "second", table)
    ax = _panels.axes(ax, max(5, 2.5 + 0.125 * table.shape[1]), 1.2 + 0.27 * len(table))
    places, floors, remarks = np.arange(table.shape[1]), -np.arange(len(table)), []
    for floor, (dye, row) in zip(floors, table.iterrows(), strict=True):
        verdict, height = verdicts.get(dye, GOOD), 0.95 / row.abs().max()
        colour = _style.BLUE if verdict == GOOD else _style.ACCENT
        ax.fill_between(
            places, floor, floor + height * row, facecolor=(colour, 0.45), edgecolor=colour, linewidth=0.7
        )
        if second is not None:
            ax.plot(places, floor + height * second.loc[dye], "--", color="black", linewidth=0.7)
        remarks.append(pulse(row.idxmax()).detector + ("" if verdict == GOOD else f": {verdict[:60]}"))
    names = [pulse(name).detector for name in table.columns]
    lasers = np.array([name.rstrip("0123456789") for name in names])
    if len(set(lasers)) < len(names) / 3:
        for edge in np.flatnonzero(lasers[1:] != lasers[:-1]):
            ax.axvline(edge + 0.5, color=_style.FAINT, linewidth=0.8, zorder=0)
    ax.set_xticks(places, map(_style.literal, names), rotation=90)
    ax.set_yticks(floors + 0.3, map(_style.literal, table.index))
    ax.set(xlim=(-0.5, len(names) - 0.5), ylim=(floors[-1] - 0.2, 1.1))
    _panels.frameless(ax)
    ax.tick_params("x", labelsize=7)
    _keys.row_notes(ax, floors + 0.3, remarks)
    return ax


def similarity(spectra: Table | Unmixing, *, ax: Axes | None = None) -> Axes:
    """Draw how alike each two spectra are, with the panel's complexity in the title.

    Parameters
    ----------
    spectra
        Dyes x detectors, as a DataFrame, a file or a model.
    ax
        The axes to draw on.

    Returns
    -------
    The axes. ``ck.get.similarity`` has the table.
    """
    order = np.argsort(read_spectra(spectra).to_numpy().argmax(axis=1), kind="stable")
    table = get.similarity(spectra).iloc[order, order]
    title = f"Similarity of the spectra; complexity {get.complexity(spectra):.1f}"
    table = table.where(np.tri(len(table), k=-1, dtype=bool))
    text = lambda it: f"{it:.2f}".lstrip("0") if it >= 0.5 else ""  # noqa: E731
    return _heatmap(ax, table, text, title, "cosine", cmap="Blues", vmin=0, vmax=1)


def spreading(
    controls: Controls,
    matrix: Table | Unmixing | None = None,
    *,
    unstained: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the spillover spreading matrix. A dark row is a dye that spreads; a dark column, one that suffers.

    Parameters
    ----------
    controls, matrix, unstained
        As in ``ck.get.spreading``, which has the table.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    table = get.spreading(controls, matrix, unstained=unstained)
    top = max(np.quantile(table.fillna(0), 0.99), 1e-9)
    text = lambda it: _short(it) if it >= top / 4 else ""  # noqa: E731
    ax = _heatmap(
        ax, table, text, "Spillover spreading", "spread per root of signal", cmap="Oranges", vmin=0, vmax=top
    )
    ax.set(xlabel="into", ylabel="from")
    return ax


def stain_indices(
    controls: Controls,
    matrix: Table | Unmixing | None = None,
    *,
    unstained: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each control's stain indices. Off the diagonal, red is under- and blue is over-corrected.

    Parameters
    ----------
    controls, matrix, unstained
        As in ``ck.get.stain_indices``, which has the table.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.
    """
    table = get.stain_indices(controls, matrix, unstained=unstained)
    top = max(table.abs().max().max(), 10)
    shading = {"cmap": _style.DIVERGING, "norm": SymLogNorm(1, 0.3, vmin=-top, vmax=top)}
    ax = _heatmap(
        ax, table, lambda it: _short(it) if abs(it) >= 1 else "", "Stain indices", "stain index", **shading
    )
    ax.set(xlabel="channel", ylabel="control")
    return ax


def matrix_differences(first: Table | Unmixing, second: Table | Unmixing, *, ax: Axes | None = None) -> Axes:
    """Draw how a second spillover matrix, or set of spectra, differs from a first, in percentage points.

    Parameters
    ----------
    first, second
        DataFrames, tables in files, FCS files or models.
    ax
        The axes to draw on.

    Returns
    -------
    The axes. ``ck.get.matrix_differences`` has the table.
    """
    table = _side(get.matrix_differences(first, second), "difference", read_spectra(first))
    table = 100 * table.dropna(how="all").dropna(how="all", axis=1)
    top = max(table.abs().max().max(), 1)
    text = lambda it: _short(it) if abs(it) >= top / 5 else ""  # noqa: E731
    shading = {"cmap": _style.DIVERGING, "vmin": -top, "vmax": top}
    return _heatmap(ax, table, text, "The second matrix less the first", "percentage points", **shading)


def _side(differences: pd.DataFrame, column: str, like: pd.DataFrame) -> pd.DataFrame:
    return differences.pivot(index="dye", columns="detector", values=column).reindex_like(like)


def _short(value: float) -> str:
    return f"{value:.1f}" if abs(value) < 9.95 else f"{value:.0f}"


def _heatmap(
    ax: Axes | None, table: pd.DataFrame, text: Callable[[float], str], title: str, key: str, **shading: Any
) -> Axes:
    side, size = (0.36, 8) if max(table.shape) <= 20 else (0.24, 6)
    ax = _panels.axes(ax, 2.6 + side * table.shape[1], 1.8 + side * len(table))
    _keys.colour_bar(draw_matrix(ax, table, text, size, **shading), ax, key)
    _style.title(ax, title)
    return ax

"""A spillover matrix."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cytokit._formats.matrices import read_spillover
from cytokit._formats.tables import Table
from cytokit.pl import _keys, _panels, _style
from cytokit.pl._matrix import draw_matrix


def spillover(matrix: Table, *, ax: Axes | None = None) -> Axes:
    """Draw the percentage of each stain's signal that each other channel receives.

    Parameters
    ----------
    matrix
        A matrix from ``ck.pp.estimate_spillover`` or ``ck.get.spillover``, or its file.
    ax
        Where to draw.

    Returns
    -------
    The axes. A stain's own channel is grey.
    """
    from matplotlib import colormaps

    table = read_spillover(matrix)
    if isinstance(matrix, pd.DataFrame) and set(matrix.index) <= set(table.index):
        table = table.loc[matrix.index]
    percents = 100 * table.mask(table.index.to_numpy()[:, None] == table.columns.to_numpy())
    cell, size = (0.42, 8) if max(table.shape) <= 16 else (0.26, 6.5)
    ax = _panels.axes(ax, 2.2 + cell * table.shape[1], 1.4 + cell * len(table))
    top = max(np.nan_to_num(percents.abs()).max(), 0.1)
    is_signed = (percents < -0.05).any(axis=None)
    colours = colormaps[_style.DIVERGING if is_signed else "Reds"].with_extremes(
        bad=_style.MUTED, under="white"
    )
    image = draw_matrix(
        ax, percents, _rounded, size, cmap=colours, vmin=-top if is_signed else 1e-6, vmax=top
    )
    ax.set_xticks(np.arange(table.shape[1]) + 0.5, minor=True)
    ax.set_yticks(np.arange(len(table)) + 0.5, minor=True)
    ax.grid(which="minor", color=_style.FAINT, linewidth=0.4)
    ax.tick_params(which="minor", length=0)
    ax.set(xlabel="channel that receives", ylabel="stain")
    _keys.colour_bar(image, ax, "spillover (%)")
    return ax


def _rounded(percent: float) -> str:
    return f"{percent:.{int(abs(percent) < 9.95)}f}" if abs(percent) >= 0.05 else ""

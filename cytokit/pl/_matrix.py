"""A small table as coloured squares with their numbers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from cytokit.pl import _panels, _style


def draw_matrix(
    ax: Axes, table: pd.DataFrame, text: Callable[[float], str], size: float = 8, **shading: Any
) -> AxesImage:
    """Draw a table with the names of its rows and columns, and write ``text`` of each value on it."""
    values = table.to_numpy(float)
    image = ax.imshow(values, aspect="auto", interpolation="nearest", **shading)
    papers = image.to_rgba(values)
    for (row, column), value in np.ndenumerate(values):
        if words := text(value):
            ink = "black" if np.isnan(value) else _style.ink(papers[row, column])
            ax.text(column, row, words, ha="center", va="center", size=size, color=ink, in_layout=False)
    columns = list(map(_style.literal, table.columns))
    ax.set_xticks(range(len(columns)), columns, **(_style.SLANTED if max(map(len, columns)) > 2 else {}))
    ax.set_yticks(range(len(table)), map(_style.literal, table.index))
    _panels.frameless(ax)
    return image

"""True populations against the labels that they were given."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from cytokit import get
from cytokit._core.errors import InputError, missing
from cytokit.pl import _style


def confusion(
    data: AnnData | pd.DataFrame,
    label_key: str | None = None,
    key: str | None = None,
    *,
    order: Sequence[str] | None = None,
    cmap: str = "Blues",
    ax: Axes | None = None,
) -> Axes:
    """Draw the percentage of each true population that was given each label.

    Parameters
    ----------
    data
        Cells or supercells, or a table as from ``ck.get.confusion``.
    label_key, key
        For an AnnData, its two columns of labels.
    order
        The true populations to show, from the top.
    cmap
        The colours of the percentages.
    ax
        Where to draw.

    Returns
    -------
    The axes.
    """
    if isinstance(data, pd.DataFrame):
        table = data
    elif label_key is None or key is None:
        raise InputError(
            "Name the two columns to compare, as in confusion(cells, 'gate_layer2', 'cell_type')."
        )
    else:
        table = get.confusion(data, label_key, key)
    if order is not None:
        if unknown := [name for name in order if name not in table.index]:
            raise missing("population", unknown[0], table.index)
        first = [name for name in order if name in table]
        table = table.loc[list(order), [*first, *table.columns.drop(first)]]
    sizes = table.sum(axis=1)
    percents = 100 * table.div(sizes, axis=0).to_numpy()
    n_rows, n_columns = table.shape
    cell = 0.3 if max(table.shape) <= 30 else 0.2
    ax = _style.axes(ax, 4 + cell * n_columns, 2.2 + cell * n_rows)
    image = ax.imshow(percents, cmap=cmap, vmin=0, vmax=100, aspect="auto")
    for row, column in np.argwhere(percents >= 0.5):
        colour = "white" if np.mean(image.cmap(percents[row, column] / 100)[:3]) < 0.55 else "black"
        ax.text(
            column,
            row,
            f"{percents[row, column]:.0f}",
            ha="center",
            va="center",
            size=25 * cell,
            color=colour,
        )
    ax.set_xticks(
        range(n_columns), map(_style.literal, table.columns), rotation=45, ha="right", rotation_mode="anchor"
    )
    ax.set_yticks(range(n_rows), [f"{_style.literal(name)} ({size:,.0f})" for name, size in sizes.items()])
    ax.set(xlabel="given label", ylabel="true population (cells)")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.figure.colorbar(image, ax=ax, label="% of the true population", shrink=0.6)
    return ax

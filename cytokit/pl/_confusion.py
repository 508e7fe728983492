"""True populations against the labels that they were given."""

from collections.abc import Sequence

import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from cytokit import get
from cytokit._core.errors import InputError
from cytokit.pl import _keys, _panels
from cytokit.pl._matrix import draw_matrix
from cytokit.pl._order import chosen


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
        table = data.rename(index=str, columns=str)
    elif label_key is None or key is None:
        raise InputError(
            "Name the two columns to compare, as in confusion(cells, 'gate_layer2', 'cell_type')."
        )
    else:
        table = get.confusion(data, label_key, key)
    if table.empty:
        raise InputError("No cell has a true label, so there is nothing to compare.")
    if order is not None:
        rows = chosen(order, table.index, "population")
        first = [name for name in rows if name in table]
        table = table.loc[rows, [*first, *table.columns.drop(first)]]
    sizes = table.sum(axis=1)
    percents = 100 * table.div(sizes, axis=0)
    percents.index = [f"{name} ({size:,.0f})" for name, size in sizes.items()]
    n_rows, n_columns = table.shape
    cell, size = (0.3, 7.5) if max(table.shape) <= 30 else (0.23, 6.5)
    left, below = (max(len(str(name)) for name in names) for names in (percents.index, table.columns))
    ax = _panels.axes(ax, 1.6 + 0.07 * left + cell * n_columns, 1 + 0.05 * below + cell * max(n_rows, 6))
    image = draw_matrix(ax, percents, _rounded, size, cmap=cmap, vmin=0, vmax=100)
    ax.set(xlabel="given label", ylabel="true population (cells)")
    _keys.colour_bar(image, ax, "% of the true population")
    return ax


def _rounded(percent: float) -> str:
    return f"{percent:.0f}" if percent > 0.5 else ""

"""Samples in the wells of their plates."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import EllipseCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from cytokit._core import schema
from cytokit._core.errors import InputError, missing
from cytokit._study.quality import quality_summary
from cytokit.get._qc import plates
from cytokit.methods.qc.cohort import LEVELS
from cytokit.pl import _keys, _panels, _style
from cytokit.pl._order import chosen

_MOST_PLATES = 48
_PLATE_FORMATS = ((2, 3), (3, 4), (4, 6), (6, 8), (8, 12), (16, 24))


def plate(
    adata: AnnData,
    color: str = "n_kept",
    *,
    well_key: str | None = None,
    plate_key: str | None = None,
    groupby: str | Sequence[str] | None = None,
    order: Sequence[str] | None = None,
    palette: Mapping[str, Any] | None = None,
    ax: _panels.Panels = None,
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
        Where to draw: one axes for each plate.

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
    names = chosen(order, table["plate"], "plate")
    if len(names) > _MOST_PLATES:
        raise InputError(f"There is room for {_MOST_PLATES} of the {len(names)} plates. Choose with order=.")
    panels = _panels.grid(
        ax, len(names), "plate", ncols=_panels.balanced_columns(len(names), 3), width=4.3, height=3.3
    )
    target = _panels.drawn(panels)

    values = table[color]
    if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values):
        scale = ScalarMappable(Normalize(values.min(), values.max()), _style.SEQUENTIAL)
        _keys.colour_bar(scale, panels, color)  # first, for it widens the scale if all values are equal
        faces = [tuple(face) for face in scale.to_rgba(values.to_numpy(float, na_value=np.nan))]
    else:
        if color in adata.obs:
            colours = _style.label_colours(adata, color, palette)
        else:
            colours = _style.palette(sorted(set(values.map(str))), palette)
        faces = [colours.get(str(value), _style.MUTED) for value in values]
        _keys.legend(target if ax is None else panels[-1], colours, color)
    table = table.assign(face=faces)
    # A few wells in a corner say little about the plate, and most plates have 96.
    last = table[["row", "column"]].max().to_numpy()
    shape = next(size for size in _PLATE_FORMATS[0 if len(table) >= 6 else 4 :] if (last <= size).all())
    for panel, name in zip(panels, names, strict=True):
        _draw_plate(panel, table[table["plate"] == name], *shape)
        _style.title(panel, name, pad=18)
    return target


def _draw_plate(ax: Axes, wells: pd.DataFrame, n_rows: int, n_columns: int) -> None:
    def circles(places: np.ndarray, size: float, **look: Any) -> None:
        ax.add_collection(
            EllipseCollection(
                size, size, 0, units="xy", offsets=places, offset_transform=ax.transData, **look
            )
        )

    places = wells[["column", "row"]].to_numpy(float)
    circles(
        np.indices((n_columns, n_rows)).reshape(2, -1).T + 1, 0.72, facecolors="none", edgecolors=_style.FAINT
    )
    circles(places, 0.72, facecolors=list(wells["face"]))
    if (suspect := wells["status"].eq("suspect").to_numpy(bool)).any():
        circles(places[suspect], 0.9, facecolors="none", edgecolors=_style.ACCENT, linewidths=1.8)
        ax.annotate(
            "ringed: suspect",
            (0.5, 0),
            xycoords="axes fraction",
            ha="center",
            va="top",
            size=8,
            color=_style.ACCENT,
        )
    ax.set(xlim=(0.4, n_columns + 0.6), ylim=(n_rows + 0.6, 0.4), aspect="equal")
    ax.set_xticks(range(1, n_columns + 1))
    ax.set_yticks(range(1, n_rows + 1), ascii_uppercase[:n_rows])
    ax.tick_params(labeltop=True, labelbottom=False)
    _panels.frameless(ax, 8 if n_rows <= 8 else 6)

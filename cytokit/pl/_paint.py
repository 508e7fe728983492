"""Dots on a map, coloured by labels or by numbers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import to_rgba_array

from cytokit._core.adapter import used_labels
from cytokit._core.errors import InputError
from cytokit.pl import _keys, _style
from cytokit.pl._order import chosen

_MAX_LABELS = 200


def paint(
    adata: AnnData, name: str, values: Any, order: Sequence[str] | None, palette: Mapping[str, Any] | None
) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """Give the colour arguments of a scatter plot, and the legend's colours if the values are labels."""
    if not isinstance(values, pd.Categorical):
        values = np.asarray(values)
        if np.isnan(values).all():
            raise InputError(f"{name!r} is missing for all of these cells. Colour by something else.")
        low, high = np.nanquantile(values, [0.01, 0.995])
        return {"c": values, "cmap": _style.SEQUENTIAL, "vmin": low, "vmax": high}, None
    shown = chosen(order, (used_labels(values) if order is None else values).categories, "group")
    if len(shown) > _MAX_LABELS:
        raise InputError(f"obs[{name!r}] has {len(shown):,} groups. Choose up to {_MAX_LABELS} with order=.")
    colours = _style.label_colours(adata, name, palette)
    legend = {label: colours[label] for label in shown}
    return {"c": to_rgba_array([*legend.values(), _style.FAINT])[values.set_categories(shown).codes]}, legend


def bare(ax: Axes, title: str) -> None:
    """Leave only a title: a map's coordinates mean nothing."""
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(False)
    _style.title(ax, title)


def explain(ax: Axes, dots: ScalarMappable, legend: dict[str, Any] | None) -> None:
    """Add the legend from `paint`, or else a colour bar."""
    if legend is None:
        _keys.colour_bar(dots, ax)
    else:
        _keys.legend(ax, legend, most=_MAX_LABELS)

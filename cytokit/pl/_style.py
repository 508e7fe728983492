"""The look that all plots share."""

from collections.abc import Iterable, Mapping
from typing import Any

import matplotlib.pyplot as plt
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cytokit._core import colours, schema

BLUE = colours.PALETTE[0]
MUTED = "#B0B0B0"
ACCENT = "#D55E00"
SEQUENTIAL = "viridis"
DIVERGING = "RdBu_r"


def palette(labels: Iterable[object], chosen: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Colour labels in order, but for those that the user has ``chosen`` a colour for."""
    return colours.assign(labels) | {str(name): colour for name, colour in (chosen or {}).items()}


def label_colours(adata: AnnData, key: str, chosen: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Colour an ``obs`` column as in every other plot. An object without ``obs["sample"]`` is one sample."""
    if key == schema.SAMPLE and key not in adata.obs:
        return palette([schema.ONLY_SAMPLE], chosen)
    return colours.label_colours(adata, key) | palette((), chosen)


def literal(text: object) -> str:
    """Keep matplotlib from reading dollar signs in a user's name as mathematics."""
    return str(text).replace("$", r"\$")


def axes(ax: Axes | None, width: float = 5, height: float = 4) -> Axes:
    """Use the caller's axes, or make a figure of this size in inches."""
    return ax if ax is not None else grid(1, width=width, height=height)[1][0]


def grid(
    n_panels: int, *, ncols: int = 4, width: float = 2.8, height: float = 2.4, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """Make a figure of equal panels, each of this size in inches."""
    ncols = max(1, min(ncols, n_panels))
    rows = max(1, -(-n_panels // ncols))
    figure, panels = plt.subplots(
        rows, ncols, figsize=(ncols * width, rows * height), layout="constrained", squeeze=False, **shared
    )
    for panel in panels.flat:
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=9)
    for spare in panels.flat[n_panels:]:
        spare.remove()
    return figure, list(panels.flat[:n_panels])

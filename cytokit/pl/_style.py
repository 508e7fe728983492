"""The look that all plots share: colours and text."""

from collections.abc import Iterable, Mapping
from textwrap import fill
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import is_color_like, to_rgb

from cytokit._core import colours, schema
from cytokit._core.errors import InputError

BLUE = colours.PALETTE[0]
ACCENT = "#D55E00"
MUTED, FAINT = "#B0B0B0", "#DDDDDD"
#: The letters of one point that fit above an inch of axes, with its share of the margins.
_LETTERS = 155
SEQUENTIAL = "viridis"
DIVERGING = "RdBu_r"
#: A reader cannot match more colours than this with a legend.
MAX_COLOURS = 15
SLANTED: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}


def own_colours(chosen: Mapping[str, Any] | None) -> dict[str, Any]:
    """Check the user's ``palette=``."""
    if chosen is None:
        return {}
    if not hasattr(chosen, "items") or not all(is_color_like(colour) for _, colour in chosen.items()):
        raise InputError(f"palette= takes colours by label, such as {{'B cells': 'red'}}, not {chosen!r}.")
    return {str(name): colour for name, colour in chosen.items()}


def palette(labels: Iterable[object], chosen: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Colour labels in order, but for those that the user has ``chosen`` a colour for."""
    return colours.assign(labels) | own_colours(chosen)


def label_colours(adata: AnnData, key: str, chosen: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Colour an ``obs`` column as in every other plot. An object without ``obs["sample"]`` is one sample."""
    if key == schema.SAMPLE and key not in adata.obs:
        return palette([schema.ONLY_SAMPLE], chosen)
    return colours.label_colours(adata, key) | own_colours(chosen)


def ink(paper: Any) -> str:
    """Choose black or white, whichever is legible on a colour."""
    return "black" if np.dot(to_rgb(paper), [0.3, 0.59, 0.11]) > 0.55 else "white"


def literal(text: object) -> str:
    """Keep matplotlib from reading dollar signs in a user's name as mathematics."""
    return str(text).replace("$", r"\$")


def title(ax: Axes, text: object, size: float = 10, **look: Any) -> None:
    """Write a title at a fixed height, which spares matplotlib from measuring the ticks at each draw.

    Lines that would run into the next panel's title are wrapped.
    """
    letters = max(20, int(_LETTERS * ax.bbox.width / ax.figure.dpi / size))
    lines = (fill(line, letters) for line in str(text).splitlines())
    ax.set_title(literal("\n".join(lines)), fontsize=size, y=1, **look)

"""Ticks in instrument units, on axes whose coordinates are transformed values."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
from anndata import AnnData
from matplotlib.axis import Axis as Ruler
from matplotlib.ticker import FixedLocator

from cytokit._core.errors import InputError
from cytokit._study.scale import channel_scales
from cytokit.methods.gates import Axis, display
from cytokit.methods.scales import Scale

#: Inches from one label to the next.
_ROOM = 0.22


def known_scales(adata: AnnData, layer: str | None = None) -> Mapping[str, Scale]:
    """Give the scale of each marker that cytokit transformed. Other values are shown as they are."""
    with suppress(InputError):
        return channel_scales(adata, layer)
    return {}


def instrument_ticks(ruler: Ruler, scale: Scale | None) -> None:
    """Label an axis whose limits are set in decades of intensity, if its values are on a scale."""
    if scale is None:
        return
    low, high = sorted(map(float, ruler.get_view_interval()))
    inches = ruler.axes.bbox.size["xy".index(ruler.axis_name)] / ruler.axes.figure.dpi  # type: ignore[attr-defined]
    labelled, small = display.ticks(Axis("shown", scale, ends=(low, high)), min(_ROOM / inches, 0.3))
    values = sorted(labelled)
    ruler.set_ticks(scale.forward(np.array(values)), [labelled[value] for value in values])
    # Small ticks cost more to draw than all else in a narrow panel, and cannot be read there.
    ruler.set_minor_locator(FixedLocator(scale.forward(small).tolist() if inches > 2 else []))
    ruler.set_view_interval(low, high, ignore=True)

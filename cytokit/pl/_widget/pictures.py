"""Cells as the page draws them: an image, contour lines or a curve, from 0 to 1 across what is on show."""

import json
from base64 import b64encode
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib import colormaps

from cytokit.methods.blocks.groups import group_sizes
from cytokit.methods.gates import Axis, display
from cytokit.methods.gates.shapes import Path
from cytokit.pl import _style
from cytokit.pl._widget.tally import Tally

#: For each axis, the two fractions of its length between which it is on show.
Window = tuple[tuple[float, float], ...]
_MOST_CONTOUR_BINS = 160


def picture(
    tally: Tally, parent: Path, read: list[Axis], shown: list[Axis], window: Window, style: str, pixels: int
) -> dict[str, Any]:
    """Draw a population on a plot that is so many pixels wide. ``read`` are the sample's own axes."""
    if parent not in tally.members:
        return {}
    members = tally.members[parent]

    def draw() -> dict[str, Any]:
        dot = 1.5 if members.size > 200_000 or pixels < 200 else 2 if members.size > 2000 else 3
        bins = 256 if len(shown) == 1 else int(np.clip(pixels / dot, 32, 600))
        bins = min(bins, _MOST_CONTOUR_BINS) if style == "contour" and len(shown) == 2 else bins
        counts = _count(tally, members.rows, read, shown, window, bins)
        if counts.ndim == 1:
            curve = display.smoothed(counts)
            return {"curve": np.minimum(curve / display.peak(curve), 1.1).round(4).tolist()}
        if style == "contour":
            return _contours(counts)
        shades = np.ma.masked_invalid(display.shades(counts))
        return {"image": _png(colormaps[_style.SEQUENTIAL](shades, bytes=True))}

    return members.once((*read, *shown, window, style, pixels), draw)


def _count(
    tally: Tally, rows: np.ndarray, read: list[Axis], shown: list[Axis], window: Window, bins: int
) -> np.ndarray:
    """Count the cells in each pixel. They pile up at an axis's ends, but not where a zoom cuts it."""
    columns = [tally.values(axis).take(rows) for axis in read]
    edges = [
        display.from_fraction(axis, np.linspace(*ends, bins + 1))
        for axis, ends in zip(shown, window, strict=False)
    ]
    pixels = display.find_pixels(columns, edges)
    for values, cuts, (low, high) in zip(columns, edges, window, strict=False):
        if low > 0:
            pixels[values < cuts[0]] = -1
        if high < 1:
            pixels[values > cuts[-1]] = -1
    weights = None if tally.weights is None else tally.weights[rows]
    return group_sizes(pixels, bins ** len(read), weights).reshape((bins,) * len(read))


def _contours(counts: np.ndarray) -> dict[str, Any]:
    """Trace lines of equal probability, and show the cells outside the last as dots."""
    from contourpy import contour_generator

    density, levels = display.contours(counts)
    middles = (np.arange(len(counts)) + 0.5) / len(counts)
    tracer = contour_generator(middles, middles, density.T, line_type="Separate")
    dots = np.zeros((*counts.shape, 4), np.uint8)
    dots[(counts > 0) & (density < levels.min(initial=np.inf)), 3] = 170
    lines = [np.array(line).round(3).tolist() for level in levels for line in tracer.lines(level)]
    # As text, because a widget would search nested lists for buffers, number by number.
    return {"lines": json.dumps(lines), "dots": _png(dots)}


def _png(colours: np.ndarray) -> str:
    from PIL import Image

    top_row_first = np.ascontiguousarray(colours.transpose(1, 0, 2)[::-1])
    Image.fromarray(top_row_first).save(file := BytesIO(), "png", compress_level=1)
    return f"data:image/png;base64,{b64encode(file.getvalue()).decode()}"

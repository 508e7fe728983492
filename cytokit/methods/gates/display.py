"""Showing an axis: its scale and ends, its ticks, and the pixel that each cell falls in."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cytokit.methods.gates.axes import Axis
from cytokit.methods.gates.kernels import find_bins
from cytokit.methods.gates.scales import Linear, Log
from cytokit.methods.scales import Arcsinh, Biexponential, Logicle, Scale

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def biexponential_for(values: np.ndarray) -> Logicle:
    """Choose a logicle scale that reaches the brightest cells and shows the negative ones as one cloud."""
    top = max(float(np.max(values, initial=0, where=np.isfinite(values))), 1000.0)
    scale = Logicle.estimate(values, t=top, m=float(np.clip(np.log10(top) - 0.9, 3.5, 8)))
    return replace(scale, w=max(scale.w, 0.5))


def with_ends(axis: Axis, clouds: Sequence[np.ndarray], corners: np.ndarray) -> Axis:
    """End an axis so that it takes in each cloud of values but its strays, and gates' corners nearby."""
    if None not in axis.ends:
        return axis
    finite = [places[np.isfinite(places)] for places in map(axis.place, clouds)]
    zero = axis.place([0.0] if axis.scale else [])
    tails = [np.quantile(places, [0.0005, 0.9995]) for places in finite if len(places)]
    extremes = np.concatenate([zero[np.isfinite(zero)], *tails]) if tails else np.array([0.0, 1.0])
    low, high = extremes.min(), extremes.max()
    marks = axis.place(corners)
    marks = marks[np.abs(marks - (low + high) / 2) < high - low]
    low, high = marks.min(initial=low), marks.max(initial=high)
    margin = 0.05 * (high - low) or 0.5
    bottom, top = axis.place([-np.inf, np.inf])
    return replace(axis, ends=(float(max(low - margin, bottom)), float(min(high + margin, top))))


def rescaled(axis: Axis, kind: str, width: float) -> Axis:
    """Put an axis with ends on another kind of scale. ``width`` is a cofactor, or FlowJo's width basis."""
    low, high = axis.span
    high = max(high, 1e-3)
    scale: Scale
    if kind == "biex":
        scale = Biexponential(-max(width, 1), 0, max(np.log10(high) - 1, 3), high)
        low = -np.inf
    elif kind == "log":
        scale, low = Log(high, 5), max(low, min(1, high / 1e3), high / 1e6)
    else:
        scale = Arcsinh(width) if kind == "arcsinh" else Linear(high)
        low = min(low, -0.02 * high) if kind == "linear" else min(low, -width)
    bottom, top = scale.forward(np.array([low, high])).tolist()
    return replace(axis, scale=scale, ends=(bottom, top))


def width_of(scale: Scale | None) -> float | None:
    """Give the ``width`` at which `rescaled` looks like a scale that is linear around zero."""
    if isinstance(scale, Biexponential):
        return -scale.width
    return 10 ** (2 * scale.w) if isinstance(scale, Logicle) else getattr(scale, "cofactor", None)


def zoomed(axis: Axis, window: Sequence[float]) -> Axis:
    """End an axis at two fractions of its length."""
    low, high = np.array(axis.ends, float)
    return replace(axis, ends=(low + window[0] * (high - low), low + window[1] * (high - low)))


def to_fraction(axis: Axis, values: np.ndarray) -> np.ndarray:
    """Say how far along an axis with ends some values lie. Those far beyond it come a little beyond."""
    low, high = np.array(axis.ends, float)
    places = np.array(values, float)
    if axis.scale:
        finite = np.isfinite(places)
        places[finite] = axis.scale.forward(places[finite])
    return np.clip((places - low) / (high - low), -1, 2)


def from_fraction(axis: Axis, fractions: np.ndarray) -> np.ndarray:
    """Give the values that lie these fractions along an axis with ends."""
    low, high = np.array(axis.ends, float)
    return axis.value(low + np.asarray(fractions) * (high - low))


def ticks(axis: Axis, room: float = 0.085) -> tuple[dict[float, str], np.ndarray]:
    """Give the labelled values of an axis with ends, ``room`` of its length apart, and its small ticks."""
    low, high = axis.span
    powers = np.arange(-3, np.log10(max(abs(low), abs(high), 1e-3)) + 1)[::-1].astype(int)
    decades = {
        sign * 10.0**power: f"{'−' * (sign < 0)}10{str(power).translate(_SUPERSCRIPTS)}"
        for sign in (1, -1)
        for power in powers
    }
    labelled: dict[float, str] = {}
    for value, label in ({0.0: "0"} | decades).items():
        here, *taken = to_fraction(axis, np.array([value, *labelled]))
        needed = room * (1.53 if value < 0 else 1)  # a minus makes the label wider
        if low <= value <= high and all(abs(here - other) > needed for other in taken):
            labelled[value] = label
    if axis.scale and not isinstance(axis.scale, Linear) and len(labelled) > 1:
        small = np.outer(list(decades), np.arange(1, 10))
        small = small[np.abs(to_fraction(axis, small[:, -1]) - to_fraction(axis, small[:, 0])) > 0.04]
        return labelled, small[(low <= small) & (small <= high)]
    rough = (high - low) * room / 0.5525
    step = next(step for step in np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(rough)) if step >= rough)
    unit, suffix = (1e6, "M") if step >= 5e5 else (1e3, "K") if step >= 5e3 else (1, "")
    values = np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step
    if axis.scale and not isinstance(axis.scale, Linear):  # even steps crowd towards the top of such a scale
        places, kept = to_fraction(axis, values), list[int]()
        for at, place in enumerate(places):
            kept += [at] * bool(not kept or place - places[kept[-1]] > 1.53 * room)
        values = values[kept]
    return {
        value: f"{value / unit:g}{suffix}".replace("-", "−") if value else "0" for value in values.tolist()
    }, np.empty(0)


def find_pixels(columns: Sequence[np.ndarray], edges: Sequence[np.ndarray]) -> np.ndarray:
    """Find each cell's pixel number, the last axis fastest. Strays go on the border, and NaN gets -1."""
    pixels = find_bins(columns[0], edges[0][:-1])
    for values, cuts in zip(columns[1:], edges[1:], strict=True):
        pixels = pixels * (len(cuts) - 1) + find_bins(values, cuts[:-1])
    pixels[np.logical_or.reduce(list(map(np.isnan, columns)))] = -1
    return pixels


def shades(counts: np.ndarray) -> np.ndarray:
    """Give each pixel that holds cells the density around it, from 0 to 1 on a log scale; NaN elsewhere."""
    from scipy.ndimage import gaussian_filter

    if not (held := counts > 0).any():
        return np.full(counts.shape, np.nan)
    density = np.log1p(gaussian_filter(counts / counts[held].min(), len(counts) / 100))
    # A pile of zeros or of cells off the scale would leave all else one colour.
    top = np.quantile(density[held], 0.995)
    return np.where(held, np.minimum(density / top, 1), np.nan)


def smoothed(counts: np.ndarray) -> np.ndarray:
    """Smooth a histogram by Silverman's rule, within bounds. The piles at its two ends stay as they are."""
    from scipy.ndimage import gaussian_filter1d

    inner, curve = counts[1:-1].astype(float), counts.astype(float)
    if total := inner.sum():
        lower, upper = np.searchsorted(inner.cumsum(), [total / 4, total * 3 / 4])
        width = np.clip(0.67 * (upper - lower) * total**-0.2, len(counts) / 128, len(counts) / 40)
        curve[1:-1] = gaussian_filter1d(inner, width)
    return curve


def peak(curve: np.ndarray) -> float:
    """Give the height of a histogram's mode. The piles at its ends count only if there is nothing else."""
    return float(curve[1:-1].max(initial=0) or curve.max() or 1)


def contours(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give a smooth density, and its levels that hold 95%, 85% and so on to 5% of the cells."""
    from scipy.ndimage import gaussian_filter

    width = len(counts) * np.clip(0.08 * max(counts.sum(), 1) ** (-1 / 6), 0.008, 0.035)
    density = gaussian_filter(counts.astype(float), width)
    order = np.argsort(density, axis=None)
    below = counts.ravel()[order].cumsum()
    levels = density.ravel()[order[np.searchsorted(below, np.arange(0.05, 1, 0.1) * below[-1])]]
    return density, np.unique(levels[levels > 0])

"""RchyOptimyx's picture."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from cytokit._core.errors import InputError
from cytokit.pl import _keys, _panels, _style


def phenotype_hierarchy(
    steps: pd.DataFrame, *, cmap: str = _style.SEQUENTIAL, ax: Axes | None = None
) -> Axes:
    """Draw the best orders of gating, from all cells at the top to the target phenotypes.

    Parameters
    ----------
    steps
        The result of ``ck.tl.rchyoptimyx``, or the ``hierarchy_`` of a model's RchyOptimyx step.
    cmap
        The colour map of the scores.
    ax
        The axes to draw on.

    Returns
    -------
    The axes. Boxes are coloured by score. A line names the marker that it adds, and is thicker the more
    that raises the score; it is dashed if the score falls.
    """
    from cytokit.methods.outcome.phenotypes import terms_of

    if len(steps) == 0 or not {"parent", "population", "added", "n_markers", "score", "change"} <= set(steps):
        raise InputError("This is not a hierarchy. Make one with ck.tl.rchyoptimyx.")
    places = _lay_out(steps)
    widest, depth = steps.groupby("n_markers")["population"].nunique().max(), steps["n_markers"].max()
    ax = _panels.axes(ax, max(4.5, 1.5 + 1.6 * widest), 1 + depth * (0.85 + 0.03 * depth))
    first = steps.loc[steps["n_markers"].idxmin()]
    scores = {first["parent"]: first["score"] - first["change"]} | dict(
        steps[["population", "score"]].to_numpy()
    )
    shades = ScalarMappable(Normalize(min(scores.values()), max(scores.values())), colormaps[cmap])
    taken: list[np.ndarray] = []
    largest = steps["change"].abs().max() or 1
    for parent, child, added, change in steps[["parent", "population", "added", "change"]].to_numpy():
        start, stop = np.array(places[parent]), np.array(places[child])
        style = {"lw": 0.8 + 4 * max(change, 0) / largest, "ls": "-" if change >= 0 else "--"}
        ax.plot(*np.transpose([start, stop]), color=_style.MUTED, zorder=1, **style)
        paper = {"facecolor": "white", "edgecolor": "none", "pad": 0.8}
        spots = [start + share * (stop - start) for share in (0.45, 0.6, 0.32, 0.7)]
        free = (
            at
            for at in spots
            if not any((np.abs(at - other) < [0.45 / widest, 0.12]).all() for other in taken)
        )
        taken.append(next(free, spots[0]))
        ax.annotate(_style.literal(added), tuple(taken[-1]), size=7, ha="center", va="center", bbox=paper)
    for name, place in places.items():
        colour, terms = shades.to_rgba(scores[name]), terms_of(name) or [name]
        label = _style.literal("\n".join(" ".join(terms[at : at + 2]) for at in range(0, len(terms), 2)))
        box = {"facecolor": colour, "edgecolor": "none", "boxstyle": "round,pad=0.35"}
        ax.text(*place, label, size=8, color=_style.ink(colour), ha="center", va="center", bbox=box)
    ax.set(xlim=(0, 1), ylim=(depth + 0.4, -0.3))
    ax.set_axis_off()
    _keys.colour_bar(shades, ax, "score")
    return ax


def _lay_out(steps: pd.DataFrame) -> dict[str, tuple[float, float]]:
    """Space each level evenly, in the order of its parents' positions, which keeps lines from crossing."""
    places = {steps.loc[steps["n_markers"].idxmin(), "parent"]: (0.5, 0.0)}
    for depth, (_, level) in enumerate(steps.groupby("n_markers"), 1):
        pull = pd.Series([places[parent][0] for parent in level["parent"]], level["population"])
        names = pull.groupby(level=0, sort=False).mean().sort_values(kind="stable").index
        places |= {name: ((at + 0.5) / len(names), depth) for at, name in enumerate(names)}
    return places

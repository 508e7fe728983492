"""The volcano plot."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox

from cytokit._core.colours import assign
from cytokit.pl import _style
from cytokit.pl._stats.common import LEGEND_BESIDE, chosen, read_results

#: Where a label may sit, in points from its dot: beside it if there is room, else further off.
_OFFSETS = [
    (side * dx, dy) for dx, dy in [(5, 0), (4, 8), (4, -8), (12, 17), (12, -17), (20, 27)] for side in (1, -1)
]


def volcano(
    results: pd.DataFrame,
    *,
    fdr: float = 0.05,
    contrast: str | None = None,
    max_labels: int = 15,
    order: Sequence[str] | None = None,
    palette: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each test's effect against its p-value, with the discoveries coloured by population.

    Parameters
    ----------
    results
        A table from ``ck.tl.differential_abundance`` or ``ck.tl.differential_state``. An F-test has no
        effect, so it is placed by the range of its groups' means.
    fdr
        Tests under this FDR are discoveries.
    contrast
        One value of the table's ``contrast`` column. By default all are drawn together.
    max_labels
        How many of the strongest discoveries to name, as far as there is room.
    order, palette
        The populations to show, and their colours.
    ax
        Where to draw.

    Returns
    -------
    The axes.
    """
    table = read_results(results, contrast)
    colours = assign(table["population"], results.attrs.get("colours", {})) | _style.palette((), palette)
    populations = chosen(order, table["population"].unique(), "population")
    table = table[table["population"].isin(populations) & table["p_value"].notna()].sort_values("p_value")
    x, meaning = _horizontal(table)
    y = -np.log10(np.maximum(table["p_value"].to_numpy(), np.finfo(float).tiny))
    found = (table["fdr"] < fdr).to_numpy()
    hits = table[found]
    with_hits = [name for name in populations if name in set(hits["population"])]
    has_legend = "marker" in table and 0 < len(with_hits) <= 15

    ax = _style.axes(ax, 5.6 + (0.6 + 0.065 * max(map(len, with_hits)) if has_legend else 0), 4.6)
    ax.axvline(0, color=_style.MUTED, linewidth=0.6, zorder=0)
    ax.scatter(x[~found], y[~found], 14, _style.MUTED, linewidth=0, alpha=0.7)
    ax.scatter(x[found], y[found], 26, [colours[name] for name in hits["population"]], linewidth=0)
    lowest, highest = y[found].min(initial=np.inf), y[~found].max(initial=0)
    if highest < lowest < np.inf:  # with several families, no one line divides them
        ax.axhline((highest + lowest) / 2, color=_style.MUTED, linewidth=0.8, linestyle="--", zorder=0)
    reach = 1.25 * (abs(x).max(initial=0) or 1)
    ax.set_xlim(-reach if table["effect"].notna().any() else 0, reach)
    ax.set_ylim(0, 1.08 * y.max(initial=2))
    ax.set(xlabel=_style.literal(meaning), ylabel="−log₁₀ p")
    ax.set_title(f"{found.sum():,} of {len(table):,} tests at FDR < {fdr:g}", fontsize=10)
    if has_legend:
        dots = [
            Line2D([], [], marker="o", linestyle="", markersize=5, color=colours[name]) for name in with_hits
        ]
        ax.legend(dots, map(_style.literal, with_hits), **LEGEND_BESIDE)

    parts = ["marker"] if "marker" in table else []
    parts += ([] if has_legend else ["population"]) + (
        ["contrast"] if table["contrast"].nunique() > 1 else []
    )
    names = [", ".join(row) for row in hits[parts].head(max_labels).to_numpy()]
    _name_points(ax, np.column_stack([x, y])[found], names)
    return ax


def _horizontal(table: pd.DataFrame) -> tuple[np.ndarray, str]:
    contrasts = table["contrast"].unique()
    about = f" ({contrasts[0]})" if len(contrasts) == 1 else ""
    if table["effect"].notna().all():
        return table["effect"].to_numpy(float), f"effect{about}"
    means = table.filter(regex="^mean_")
    if means.shape[1] > 1:
        return (means.max(axis=1) - means.min(axis=1)).to_numpy(), f"range of the group means{about}"
    return table["statistic"].to_numpy(), f"F{about}"


def _name_points(ax: Axes, points: np.ndarray, names: list[str]) -> None:
    """Label the first points, each in the first spot that covers no point and no other label."""
    if not names:
        return
    figure = ax.get_figure(root=True)
    assert figure is not None
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    pixels, per_point = ax.transData.transform(points), figure.dpi / 72
    taken: list[Bbox] = []
    for name, point, pixel in zip(names, points, pixels, strict=False):
        label = ax.annotate(
            _style.literal(name), point, (0, 0), textcoords="offset points", va="center", fontsize=8
        )
        width, height = label.get_window_extent().size
        label.remove()
        for dx, dy in _OFFSETS:
            left, middle = pixel + per_point * np.array([dx, dy]) - [width * (dx < 0), 0]
            box = Bbox.from_bounds(left, middle - height / 2, width, height)
            inside = ax.bbox.count_contains(box.corners()) == 4
            if (
                inside
                and not box.count_overlaps(taken)
                and not box.padded(2 * per_point).count_contains(pixels)
            ):
                taken.append(box)
                leader = {"arrowstyle": "-", "color": _style.MUTED, "linewidth": 0.6, "shrinkA": 0}
                ax.annotate(
                    _style.literal(name),
                    point,
                    (dx, dy),
                    textcoords="offset points",
                    ha="left" if dx > 0 else "right",
                    va="center",
                    fontsize=8,
                    arrowprops=leader | {"relpos": (float(dx < 0), 0.5)} if abs(dy) > 10 else None,
                    in_layout=False,
                )
                break

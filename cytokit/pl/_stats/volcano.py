"""The volcano plot."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cytokit._core.colours import assign
from cytokit.pl import _keys, _panels, _style
from cytokit.pl._order import chosen
from cytokit.pl._stats.common import read_results


def volcano(
    results: pd.DataFrame,
    *,
    fdr: float = 0.05,
    contrast: str | None = None,
    share_of: str | None = None,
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
    share_of
        Of a table with both denominators, ``"parent"`` (the default) or ``"all"``.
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
    table = read_results(results, contrast, share_of=share_of)
    colours = assign(table["population"], results.attrs.get("colours", {})) | _style.own_colours(palette)
    populations = chosen(order, table["population"].unique(), "population")
    table = table[table["population"].isin(populations) & table["p_value"].notna()].sort_values("p_value")
    x, meaning = _horizontal(table)
    y = -np.log10(np.maximum(table["p_value"].to_numpy(), np.finfo(float).tiny))
    found = (table["fdr"] < fdr).to_numpy()
    hits = table[found]
    with_hits = sorted(set(hits["population"]), key=populations.index)
    has_legend = "marker" in table and 0 < len(with_hits) <= _style.MAX_COLOURS

    ax = _panels.axes(ax, 5.6, 4.6)
    ax.axvline(0, color=_style.MUTED, linewidth=0.6, zorder=0)
    ax.scatter(x[~found], y[~found], 14, _style.MUTED, linewidth=0, alpha=0.7)
    ax.scatter(x[found], y[found], 26, [colours[name] for name in hits["population"]], linewidth=0)
    lowest, highest = y[found].min(initial=np.inf), y[~found].max(initial=0)
    if highest < lowest < np.inf:  # with several families, no one line divides them
        cutoff = np.clip(-np.log10(fdr * found.mean()), highest, lowest)  # Benjamini and Hochberg's
        ax.axhline(cutoff, color=_style.MUTED, linewidth=0.8, linestyle="--", zorder=0)
    reach = 1.25 * (abs(x).max(initial=0) or 1)
    ax.set_xlim(-reach if table["effect"].notna().any() else 0, reach)
    ax.set_ylim(0, 1.08 * y.max(initial=2))
    ax.set(xlabel=_style.literal(meaning), ylabel="−log₁₀ p")
    _style.title(ax, f"{found.sum():,} of {len(table):,} tests at FDR < {fdr:g}")
    if has_legend:
        _keys.legend(ax, {name: colours[name] for name in with_hits}, "population")

    parts = ["marker"] if "marker" in table else []
    parts += ([] if has_legend else ["population"]) + (
        ["contrast"] if table["contrast"].nunique() > 1 else []
    )
    names = [", ".join(row) for row in hits[parts].head(max_labels).to_numpy()]
    _keys.name_points(ax, np.column_stack([x, y])[found], names)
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

"""The heatmap of markers by sample."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from cytokit._core import adapter
from cytokit._core.adapter import Mask
from cytokit._core.errors import InputError, require_count
from cytokit._study.tally import tally
from cytokit.pl import _keys, _panels, _style
from cytokit.pl._order import chosen
from cytokit.pl._stats.common import Lineup, read_results, stars


def state_heatmap(
    adata: AnnData,
    groupby: str | None,
    condition_key: str,
    *,
    results: pd.DataFrame,
    contrast: str | None = None,
    populations: str | Sequence[str] | None = None,
    max_rows: int = 40,
    statistic: Literal["mean", "median"] | None = None,
    layer: str | None = None,
    mask_obs: Mask = None,
    order: Sequence[str] | None = None,
    cmap: str = _style.DIVERGING,
    ax: Axes | None = None,
) -> Axes:
    """Draw the values behind the strongest tests of state: samples by markers, with stars for the FDR.

    Each row is scaled to z-scores. A sample with too few cells to have been tested is grey.

    Parameters
    ----------
    adata, groupby, statistic, layer, mask_obs
        As in ``ck.get.pseudobulk``, which gives the table. ``statistic`` and ``layer`` default to those
        that the ``results`` were made with.
    condition_key
        The sample column that the samples are grouped or sorted by.
    results, contrast
        A table from ``ck.tl.differential_state``. Of several contrasts the strongest counts, unless
        ``contrast`` picks one.
    populations
        Show only these, from the top.
    max_rows
        How many tests to show.
    order
        The levels of ``condition_key`` to show, from the left. By default the control comes first.
    cmap
        The colours of the values.
    ax
        Where to draw.

    Returns
    -------
    The axes.
    """
    require_count("max_rows", max_rows)
    tests = read_results(results, contrast, "marker")
    shown = _strongest(tests, populations, max_rows)
    options = results.attrs.get("options", {})
    statistic = statistic or options.get("statistic", "mean")
    cells = tally(adata, groupby, mask_obs)
    lineup = Lineup.of(cells, condition_key, order, tests)
    chosen(shown["population"], cells.populations, f"{groupby!r} population")
    at, (marker_of, markers) = (
        cells.populations.get_indexer(shown["population"]),
        pd.factorize(shown["marker"]),
    )
    summaries = cells.summarise(
        statistic, adapter.marker_columns(adata, markers), layer or results.attrs.get("layer")
    )
    enough = cells.counts.T[at] >= options.get("min_cells", 1)
    values = np.ma.masked_invalid(np.where(enough, summaries[at, :, marker_of], np.nan)[:, lineup.rows])
    scores = (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, ddof=1, keepdims=True)

    one_population = shown["population"].nunique() == 1
    names = shown["marker"] if one_population else shown["population"] + ": " + shown["marker"]
    width = 2.1 + 0.07 * names.str.len().max() + lineup.width
    ax = _panels.axes(ax, width, 0.7 + lineup.margin + 0.19 * max(len(shown), 8))
    heights = np.arange(len(shown)) + 0.4 * pd.factorize(shown["population"])[0]
    (x, columns), (y, rows) = _edges(lineup.positions), _edges(heights)
    mesh, squares = np.full((len(y) - 1, len(x) - 1), np.nan), np.ix_(rows, columns)
    mesh[squares] = np.where(np.ma.getmaskarray(scores), 0, np.nan)
    ax.pcolormesh(x, y, mesh.copy(), cmap=ListedColormap([_style.MUTED]))
    mesh[squares] = scores.filled(np.nan)
    image = ax.pcolormesh(x, y, mesh, cmap=cmap, vmin=-2.5, vmax=2.5)
    ax.set_ylim(heights[-1] + 0.5, -0.5)
    ax.set_yticks(heights, map(_style.literal, names))
    ax.set_ylabel(_style.literal(shown["population"].iloc[0]) if one_population else "")
    _keys.row_notes(ax, heights, map(stars, shown["fdr"]))
    _panels.frameless(ax, 8)
    lineup.label(ax)
    _keys.colour_bar(image, ax, f"{statistic}, z-score\nFDR: * < 0.05, ** < 0.01, *** < 0.001", extend="both")
    return ax


def _edges(centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the edges of a mesh with gaps between groups, and the place of each centre in it."""
    edges = np.unique(np.add.outer(centres, [-0.5, 0.5]).round(6))
    return edges, np.searchsorted(edges, centres) - 1


def _strongest(results: pd.DataFrame, populations: str | Sequence[str] | None, max_rows: int) -> pd.DataFrame:
    """Pick the smallest p-values, and list them by population, from the largest effect to the smallest."""
    names = chosen(populations, results["population"].unique(), "population")
    tested = results[results["population"].isin(names) & results["p_value"].notna()]
    shown = (
        tested.sort_values("p_value", kind="stable").drop_duplicates(["population", "marker"]).head(max_rows)
    )
    if shown.empty:
        raise InputError("There is no test to draw. The results' note column says why none was made.")
    shown = shown.assign(place=shown["population"].map(names.index))
    return shown.sort_values(["place", "effect"], ascending=[True, False])

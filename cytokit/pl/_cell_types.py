"""Biaxial plots of what decided each cell type."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cytokit import get
from cytokit._core import adapter, provenance
from cytokit._core.errors import InputError
from cytokit._study.atlas import atlas_labels
from cytokit.methods.blocks.sampling import spaced_cells
from cytokit.pl import _panels, _style
from cytokit.pl._order import chosen

_DOTS = 6000


def cell_type_evidence(
    adata: AnnData,
    cell_types: str | Sequence[str] | None = None,
    *,
    key: str = "cell_type",
    palette: Mapping[str, Any] | None = None,
    ax: _panels.Panels = None,
) -> Axes | Figure:
    """Show each of the atlas's cell types among its parent's cells, with the thresholds that decided.

    The axes are on the scale of the values that were named. ``ck.get.cell_type_evidence`` gives the numbers.

    Parameters
    ----------
    adata
        Cells or supercells, named by ``ck.tl.annotate`` without a table.
    cell_types
        The types to show, by default the lineages. One name shows every step down to that type.
    key
        The column that ``ck.tl.annotate`` wrote.
    palette
        Colours by cell type.
    ax
        Axes to draw on, one for each type.

    Returns
    -------
    The figure, or the axes if there is one panel.
    """
    tree, evidence = get.cell_types(adata, key), get.cell_type_evidence(adata, key)
    if tree.empty:
        raise InputError("The atlas named none of these cells, so there is nothing to show.")
    if isinstance(cell_types, str):
        names = _path(tree, chosen([cell_types], tree.index, "cell type")[0])
    else:
        names = chosen(
            cell_types,
            tree.index[tree["lineage"] == tree.index] if cell_types is None else tree.index,
            "cell type",
        )
    layer = provenance.steps(adata).get(f"annotate:{key}", {}).get("layer")
    labels, weights = (
        atlas_labels(adata, key, get.label_model(adata, key).estimator, layer),
        adapter.weights(adata),
    )
    seen = adata.obs[f"{key}_score"].notna().to_numpy()
    markers = list(evidence["marker"].unique())
    values = adapter.matrix(adata, layer)
    columns = dict(zip(markers, adapter.marker_columns(adata, markers), strict=True))
    colours = _style.palette(tree.index, _style.label_colours(adata, key, palette))

    def cells(mask: np.ndarray, size: int) -> pd.DataFrame:
        rows = np.flatnonzero(mask)
        rows = np.unique(rows[spaced_cells(weights[rows], size)]) if len(rows) else rows
        return pd.DataFrame(values[rows][:, list(columns.values())], columns=markers)

    def within(name: str) -> np.ndarray:
        return labels.isin([other for other in tree.index if name in _path(tree, other)])

    panels = _panels.grid(
        ax, len(names), "cell type", width=2.5, height=2.6, ncols=_panels.balanced_columns(len(names), 4)
    )
    for panel, name in zip(panels, names, strict=True):
        parent = tree["parent"][name]
        own, among = within(name), within(parent) if pd.notna(parent) else seen
        share = weights[own].sum() / weights[among].sum()
        shown, others = cells(own, max(400, int(share * _DOTS))), cells(among & ~own, _DOTS)
        _draw(panel, shown, others, _conditions(evidence, name), colours[name])
        panel.yaxis.set_label_coords(-0.14 if np.abs(panel.get_ylim()).max() < 100 else -0.3, 0.5)
        _style.title(panel, f"{name}\n{share:.1%} of {parent if pd.notna(parent) else 'all cells'}", 9)
    return _panels.drawn(panels)


def _path(tree: pd.DataFrame, name: str) -> list[str]:
    parent = tree["parent"][name]
    return [*(_path(tree, parent) if pd.notna(parent) else []), name]


def _conditions(evidence: pd.DataFrame, name: str) -> pd.DataFrame:
    """Take a type's first definition. A remainder, such as other T cells, has none."""
    return evidence[(evidence["cell_type"] == name) & (evidence["definition"] == 1)].set_index("marker")


def _draw(ax: Axes, own: pd.DataFrame, others: pd.DataFrame, conditions: pd.DataFrame, colour: Any) -> None:
    """Draw on the definition's first two markers, or else on those that set the cells apart best."""
    both = pd.concat([own, others])
    apart = ((own.mean() - others.mean()).abs() / both.std()).fillna(0).sort_values(ascending=False)
    x, y = [*dict.fromkeys([*conditions.index, *apart.index]), None][:2]
    if y is None:
        ax.hist([own[x], others[x]], 60, stacked=True, color=[colour, "0.8"], histtype="stepfilled")
    else:
        for cells, shade in (others, "0.78"), (own, colour):
            ax.scatter(cells[x], cells[y], 2.5, color=shade, linewidths=0, rasterized=True)
    for marker, line, set_label, set_limits in (
        (x, ax.axvline, ax.set_xlabel, ax.set_xlim),
        (y, ax.axhline, ax.set_ylabel, ax.set_ylim),
    ):
        if marker is None:
            continue
        is_used = marker in conditions.index
        cuts = conditions.loc[marker, ["above", "below"]].dropna().tolist() if is_used else []
        for cut in cuts:
            line(cut, color="0.15", linewidth=0.8, linestyle="--")
        ends = [*both[marker].quantile([0.002, 0.999]), *cuts]
        margin = 0.06 * np.ptp(ends) or 1
        set_limits(min(ends) - margin, max(ends) + margin)
        set_label(_style.literal(marker + (conditions["level"][marker] if is_used else "")))

"""Cells on an embedding."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cytokit import get
from cytokit._core import adapter, schema
from cytokit._core.adapter import Mask
from cytokit._core.errors import InputError, require_count
from cytokit.methods.blocks.sampling import subsample
from cytokit.pl import _panels, _style
from cytokit.pl._paint import bare, explain, paint

_MAX_PANELS = 100


def embedding(
    adata: AnnData,
    color: str | Sequence[str] = schema.CLUSTER,
    *,
    basis: str = "umap",
    groupby: str | None = None,
    layer: str | None = None,
    mask_obs: Mask = None,
    order: Sequence[str] | None = None,
    palette: Mapping[str, Any] | None = None,
    max_cells: int = 100_000,
    ncols: int | None = None,
    ax: _panels.Panels = None,
) -> Axes | Figure:
    """Draw a UMAP or t-SNE, coloured by groups or by markers. A supercell's area follows its size.

    Where there are more groups than colours can tell apart, those that lie together are numbered on the map.

    Parameters
    ----------
    adata, basis, layer, mask_obs
        As in ``ck.get.embedding``, which gives the table.
    color
        An ``obs`` column or a marker. Several make a panel each.
    groupby
        An ``obs`` column, such as the condition, whose groups make a panel each.
    order
        The groups to colour, in the legend's order. Others are grey.
    palette
        Colours of groups.
    max_cells
        The most cells that are drawn, chosen at random.
    ncols
        The panels in a row.
    ax
        Where to draw: one axes for each panel.

    Returns
    -------
    The axes, or the figure if there are several panels.
    """
    names = [color] if isinstance(color, str) else list(color)
    columns = names if groupby is None else [*names, groupby]
    table = get.embedding(adata, columns, basis=basis, layer=layer, mask_obs=mask_obs)
    require_count("max_cells", max_cells)
    rng = np.random.default_rng(0)
    kept, weights = subsample(table[schema.SUPERCELL_SIZE].to_numpy(), max_cells, rng)
    shuffled = rng.permutation(len(kept))  # or the last sample would cover the others
    table, weights = table.reset_index(drop=True).iloc[kept[shuffled]], weights[shuffled]
    positions = table.iloc[:, :2].to_numpy()
    areas = np.clip(30_000 / len(table), 0.5, 25) * weights / weights.mean()
    shape = "o" if areas.max() > 10 else "8"  # a small octagon looks round, and is quicker to draw

    parts = {"": slice(None)} if groupby is None else table.groupby(groupby, observed=True).indices
    n_panels = len(names) * len(parts)
    if not 1 <= n_panels <= _MAX_PANELS:
        raise InputError(f"That makes {n_panels:,} panels, and a figure takes from 1 to {_MAX_PANELS}.")
    paints = [paint(adata, name, table[name].array, order, palette) for name in names]
    is_large = n_panels == 1 or any(len(legend or ()) > _style.MAX_COLOURS for _, legend in paints)
    ncols = ncols or (len(parts) if 1 < len(parts) <= 6 else 2 if is_large else 4)
    side, shared = 4.6 if is_large else 2.9, {"sharex": True, "sharey": True}
    panels = _panels.grid(ax, n_panels, "panel", ncols=ncols, width=side, height=side, **shared)
    unused = iter(panels)
    for name, (shades, legend) in zip(names, paints, strict=True):
        tags = _tags(positions, table[name].array, list(legend or ()))
        for part, rows in parts.items():
            panel, own = next(unused), shades | {"c": shades["c"][rows]}
            x, y = positions[rows].T
            dots = panel.scatter(x, y, areas[rows], marker=shape, lw=0, rasterized=True, **own)
            bare(panel, name if groupby is None else f"{name}: {part}")
            for tag, (left, up) in tags.values():
                paper = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5}
                panel.text(left, up, tag, size=7, ha="center", va="center", bbox=paper, in_layout=False)
        explain(panel, dots, legend and {_entry(label, tags): colour for label, colour in legend.items()})
    panels[0].set_xlabel(_style.literal(table.columns[0].removesuffix(" 1")), loc="left", fontsize=9)
    return _panels.drawn(panels)


def _tags(positions: np.ndarray, labels: Any, shown: list[str]) -> dict[str, tuple[str, np.ndarray]]:
    """Give each compact group a short tag and the place for it, if there are many groups."""
    if len(shown) <= _style.MAX_COLOURS:
        return {}

    def spread(points: np.ndarray) -> float:
        return np.median(np.hypot(*(points - np.median(points, axis=0)).T))

    rows, widest, are_numbers = (
        adapter.group_rows(labels),
        spread(positions) / 2,
        all(map(str.isdecimal, shown)),
    )
    return {
        label: (label if are_numbers else str(number), np.median(positions[rows[label]], axis=0))
        for number, label in enumerate(shown, 1)
        if label in rows and spread(positions[rows[label]]) < widest
    }


def _entry(label: str, tags: dict[str, tuple[str, np.ndarray]]) -> str:
    return f"{tags[label][0]}: {label}" if label in tags and tags[label][0] != label else label

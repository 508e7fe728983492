"""A colour for each label, which it keeps in every column, subset and plot.

They are kept as scanpy keeps them, in ``uns[key + "_colors"]``. So its plots match ours, and anndata
trims the list when a subset loses a label.
"""

from collections.abc import Iterable, Mapping
from itertools import chain, cycle
from typing import Any

import pandas as pd
from anndata import AnnData

from cytokit._core import adapter

#: Okabe and Ito's seven colours. Each later one lies as far in OKLab as it can from grey and from those
#: before it, for normal sight and for simulated protanopia and deuteranopia alike.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#5a1e00", "#3c0087"),
    *("#a50f5a", "#8778f0", "#2d5a00", "#4be187", "#69005a", "#5a3cb4", "#1e5a69", "#965a4b", "#b4c3ff"),
    *("#964b96", "#78b478", "#a51e00", "#b4f0a5", "#b4d23c", "#2d3c78", "#f0b4d2", "#ff694b", "#4b69e1"),
    *("#693c3c", "#2d96d2", "#3c8787", "#1e2da5", "#b487ff", "#96e1ff", "#d269d2", "#a5964b", "#ff8796"),
    *("#2d961e", "#69002d", "#8778b4", "#d296d2", "#f0c3a5", "#5a4b87", "#d26969", "#d24b96", "#875a78"),
    *("#c3b45a", "#e196ff", "#87784b", "#87f078", "#00a5b4", "#b44b00", "#784bc3", "#69d2c3", "#965ac3"),
    *("#5af0c3", "#00c396", "#004b96", "#873c2d", "#780f87", "#78691e"),
)


def label_colours(adata: AnnData, key: str) -> dict[str, Any]:
    """Colour the labels of an ``obs`` column. Like scanpy, choose on first use and keep the choice."""
    names, kept = adapter.categorical(adata, key).categories, _kept(adata, key)
    return kept if len(kept) == len(names) else _choose(adata, key, names, kept)


def write_labels(
    adata: AnnData, key: str, labels: pd.Categorical, inherited: Mapping[str, Any] | None = None
) -> None:
    """Write a column of labels with its colours. ``inherited`` has colours for names that are new."""
    before = _kept(adata, key)
    adata.obs[key] = labels
    _choose(adata, key, labels.categories, before, inherited or {})


def assign(labels: Iterable[object], *wishes: Mapping[str, Any]) -> dict[str, str]:
    """Give each label the first colour wished for it that no other has, else the palette's next free one."""
    colours = dict.fromkeys(map(str, labels), "")
    taken: set[str] = set()
    for name, colour in chain.from_iterable(wish.items() for wish in wishes):
        if colours.get(name) == "" and isinstance(colour, str) and colour not in taken:
            colours[name] = str(colour)
            taken.add(colour)
    free = chain((colour for colour in PALETTE if colour not in taken), cycle(PALETTE))
    return {name: colour or next(free) for name, colour in colours.items()}


def _choose(
    adata: AnnData, key: str, names: pd.Index, own: Mapping[str, Any], *last: Mapping[str, Any]
) -> dict[str, str]:
    colours = assign(names, own, *(_kept(adata, other) for other in adata.obs if other != key), *last)
    if not adata.is_view:  # writing would turn it into a copy
        adata.uns[f"{key}_colors"] = list(colours.values())
    return colours


def _kept(adata: AnnData, key: str) -> dict[str, Any]:
    if key not in adata.obs or f"{key}_colors" not in adata.uns:
        return {}
    return dict(zip(adapter.categorical(adata, key).categories, adata.uns[f"{key}_colors"], strict=False))

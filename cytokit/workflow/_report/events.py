"""The events that the page can plot: a fair sample, filled up for rare populations, in a byte a value."""

from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit import get, tl
from cytokit._core import adapter, schema
from cytokit._core.errors import InputError
from cytokit._study.design import uncorrected_layer
from cytokit._study.probe import probe_rows
from cytokit._study.scale import channel_scales
from cytokit.methods.gates import display
from cytokit.methods.gates.axes import Axis

_FAIR, _PER_POPULATION, _MAPPED = 12_000, 300, 4000
_BINS = 64


@dataclass(frozen=True)
class Events:
    """Events from all samples, on their scale."""

    values: np.ndarray
    #: Each event's row among the labelled cells or supercells; -1 if it was not analysed.
    rows: np.ndarray
    #: Why quality control removed it, if that has run.
    reasons: pd.Categorical | None
    samples: pd.Categorical

    @classmethod
    def of(cls, adata: AnnData, mask: str | None) -> Self:
        """Draw them from the labelled object itself."""
        rows = np.concatenate(list(probe_rows(adata).values()))
        reasons = adata.obs["qc_reason"].array[rows] if mask and "qc_reason" in adata.obs else None
        analysed = adata.obs[mask].to_numpy(bool)[rows] if mask else True
        values = adapter.matrix(adata, uncorrected_layer(adata))[rows]
        return cls(values, np.where(analysed, rows, -1), reasons, adapter.samples(adata)[rows])

    def choose(self, members: list[np.ndarray]) -> tuple[np.ndarray, int]:
        """Pick events, given each population's among them all. The first so many are a fair sample."""
        order = np.random.default_rng(0).permutation(np.flatnonzero(self.rows >= 0))
        rare = [order[own[order]][:_PER_POPULATION] for own in members]
        return pd.unique(np.concatenate([order[:_FAIR], *rare])), min(len(order), _FAIR)


def packed(values: np.ndarray) -> str:
    """Write bytes as text."""
    return b64encode(values.astype(np.uint8).tobytes()).decode()


class Axes:
    """The range and ticks of each channel, the same in every figure."""

    def __init__(self, adata: AnnData, events: Events) -> None:
        self.table, self.events, self.scales = get.channels(adata), events, {}
        with suppress(InputError):
            self.scales = channel_scales(adata, uncorrected_layer(adata))
        some = np.nan_to_num(events.values[:: -(-len(events.values) // 50_000)], posinf=0, neginf=0)
        low, high = np.quantile(some.astype(float), [0.0005, 0.9998], axis=0)
        is_arcsinh = self.table[schema.COFACTOR].to_numpy() > 0
        low, high = np.where(is_arcsinh, low.clip(max=-0.3), low), np.where(is_arcsinh, high.clip(2), high)
        margin = 0.03 * (high - low) + (high == low)
        self.low, self.high = low - margin, high + margin

    def share(self, values: Any, column: int) -> np.ndarray:
        """Say how far along a channel's axis some values lie."""
        return np.nan_to_num((values - self.low[column]) / (self.high[column] - self.low[column])).clip(
            0, 0.999
        )

    def channel(self, column: int, chosen: np.ndarray | None) -> dict[str, Any]:
        """Describe a channel for the page, with the values of the chosen events."""
        name, low, high = self.table.index[column], float(self.low[column]), float(self.high[column])
        if scale := self.scales.get(name):
            labelled = display.ticks(Axis(name, scale=scale, ends=(low, high)))[0]
            ticks = dict(zip(scale.forward(np.array(list(labelled))), labelled.values(), strict=True))
        else:
            from matplotlib.ticker import MaxNLocator

            ticks = {at: _short(at) for at in MaxNLocator(4).tick_values(low, high) if low <= at <= high}
        shown, last = [], -1.0
        for place, label in sorted((float(self.share(at, column)), label) for at, label in ticks.items()):
            shown.append((place, label if place - last > 0.17 else ""))
            last = place if shown[-1][1] else last
        values = (
            None if chosen is None else packed(256 * self.share(self.events.values[chosen, column], column))
        )
        return {"name": name, "ticks": shown, "values": values}

    def decision(self, column: int) -> dict[str, Any]:
        """Add what a channel was taken for, and its histogram unless it is only bookkeeping."""
        row = self.table.iloc[column]
        is_marker = row[schema.ROLE] in schema.MARKER_ROLES
        what = row[schema.ROLE] if is_marker else row[schema.KIND].replace("_", " ")
        what += f", cofactor {float(f'{row[schema.COFACTOR]:.3g}'):,g}" if row[schema.COFACTOR] > 0 else ""
        if row[schema.KIND] in ("auxiliary", "duplicate", "width"):
            return {}
        bins = (_BINS * self.share(self.events.values[:, column], column)).astype(int)
        why = row[schema.REASON].partition("; cofactor")[0].partition("cofactor: ")[0]
        return {
            "marker": is_marker,
            "what": what,
            "reason": why,
            "counts": np.bincount(bins, minlength=_BINS),
        }


def cell_map(adata: AnnData, rows: np.ndarray) -> dict[str, str] | None:
    """Place some rows on the object's own map, or else on a UMAP of them."""
    own = next((name for name in ("X_umap", "X_tsne") if name in adata.obsm), None)
    if own and np.isfinite(places := np.asarray(adata.obsm[own], float)[rows, :2]).all():
        name = "UMAP" if own == "X_umap" else "t-SNE"
    else:
        distinct, back = np.unique(rows, return_inverse=True)
        some = AnnData(adapter.matrix(adata)[np.ix_(distinct, adapter.marker_columns(adata, None))])
        try:
            tl.umap(some, max_cells=_MAPPED)
        except InputError:  # too few cells or markers
            return None
        name, places = "UMAP", some.obsm["X_umap"][back]
    low, high = np.quantile(places, [0.0005, 0.9995], axis=0)
    places = 6 + 243 * (places - low) / (high - low + 1e-9)
    if schema.SUPERCELL_SIZE in adata.obs:  # its cells would all lie on one point
        places += np.random.default_rng(0).normal(0, 1.2, places.shape)
    x, y = places.clip(0, 255).T
    return {"name": name, "x": packed(x), "y": packed(y)}


def _short(value: float) -> str:
    size, unit = next((pair for pair in ((1e6, "M"), (1e3, "K")) if abs(value) >= pair[0]), (1, ""))
    return f"{value / size + 0:.4g}{unit}"

"""From a population to a strategy for sorting it."""

from collections.abc import Iterable
from numbers import Integral

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.adapter import Markers, Mask
from cytokit._core.errors import InputError, missing
from cytokit._core.layers import spares_x
from cytokit._core.log import logger
from cytokit._study.axes import AxisReader
from cytokit._study.same_scale import select_scaled
from cytokit.methods.gates import Axis, GateTree, Polygon
from cytokit.methods.gates.axes import WORKING
from cytokit.methods.gates.kernels import in_polygon
from cytokit.methods.gates.search import search

_FEWEST_CELLS, _MOST_GATES, _MOST_MARKERS = 10, 16, 500
#: One cell in so many is kept from the fit, to measure the gates on.
_HELD_OUT = 5


@spares_x
def find_gates(
    adata: AnnData,
    groupby: str,
    population: str | int | Iterable[str | int],
    *,
    max_gates: int = 4,
    beta: float = 1.0,
    markers: Markers = None,
    layer: str | None = None,
    mask_obs: Mask = None,
    rng: np.random.Generator | int = 0,
) -> GateTree:
    """Find a short strategy of two-marker gates that isolates a population, as for a sort.

    Each gate is a convex polygon. The gates are fitted to four fifths of the cells, and their purity and
    yield are measured on the other fifth. The aim is that of hypergate (Becht et al. 2019, Bioinformatics
    35:301), which finds a box of thresholds by another method.

    Parameters
    ----------
    adata
        Transformed cells. Supercells work too, but their means are easier to separate than single cells.
    groupby
        The ``obs`` column of labels, such as ``"cluster"``. Cells without a label count as contaminants.
    population
        The label to isolate, or several to be sorted together.
    max_gates
        The most gates to use. There are fewer if more would not help.
    beta
        How many times as much yield matters as purity: 0.5 gives purer cells, and 2 more of them.
    markers
        The channels that the sorter will have. By default, scatter and all markers but state markers.
    layer
        The values to gate instead of ``X``. After a batch correction, give ``"arcsinh"``: a sorter sees
        uncorrected values.
    mask_obs
        The cells that the strategy starts from, such as live single cells.
    rng
        The seed that chooses the cells to fit.

    Returns
    -------
    A tree for ``ck.tl.gate`` and ``ck.io.write_gates``, whose last gate is named after the population.
    Its ``scores`` has a row for each gate: the markers ``x`` and ``y``, and the ``purity``, ``yield`` and
    ``f1`` of the held-out cells that pass it and those above it. ``adata`` is not changed.

    Examples
    --------
    >>> cells = ck.datasets.example()
    >>> strategy = ck.tl.find_gates(cells, "label", "Regulatory T cells", max_gates=2)
    >>> purity = strategy.scores["purity"]
    >>> ck.tl.gate(cells, strategy)
    """
    if not isinstance(max_gates, Integral) or not 1 <= max_gates <= _MOST_GATES:
        raise InputError(f"max_gates= takes a whole number from 1 to {_MOST_GATES}, not {max_gates!r}.")
    if not 0.01 <= beta <= 100:
        raise InputError(f"beta= takes a number from 0.01 to 100, not {beta!r}.")
    labels = adapter.categorical(adata, groupby)
    is_one = isinstance(population, str) or not isinstance(population, Iterable)
    wanted = list(map(str, [population] if is_one else population))  # type: ignore[arg-type]
    for label in wanted:
        if label not in labels.categories:
            raise missing(f"population in obs[{groupby!r}] called", label, labels.categories)
    name = " + ".join(wanted)
    if markers is None:
        markers = list(adata.var_names[adapter.marker_columns(adata, None, (*schema.TYPE_ROLES, "scatter"))])
    cells = select_scaled(adata, layer=layer, markers=markers, mask_obs=mask_obs)
    if not 2 <= len(cells.markers) <= _MOST_MARKERS:
        raise InputError(
            f"Gates need 2 to {_MOST_MARKERS} markers, not {len(cells.markers)}. Choose with markers=."
        )
    is_target = labels.isin(wanted)[cells.rows]
    if min(is_target.sum(), (~is_target).sum()) < _FEWEST_CELLS:
        raise InputError(
            f"It takes at least {_FEWEST_CELLS} cells in {name!r} and as many outside it, and there "
            f"are {is_target.sum():,} and {(~is_target).sum():,}. Check population and mask_obs."
        )

    generator, is_held = np.random.default_rng(rng), np.zeros(len(is_target), bool)
    for rows in np.flatnonzero(is_target), np.flatnonzero(~is_target):
        is_held[generator.choice(rows, len(rows) // _HELD_OUT, replace=False, shuffle=False)] = True
    fitted = np.flatnonzero(~is_held)
    found = search(
        cells.values[fitted], is_target[fitted], cells.weights[fitted], int(max_gates), beta, generator
    )

    tree, parent, scores = GateTree(), None, []
    reader, rows = AxisReader(adata), np.flatnonzero(is_held)
    total = cells.weights[rows] @ is_target[rows]
    for at, ((first, second), vertices) in enumerate(found, 1):
        x, y = (str(marker) for marker in cells.markers[[first, second]])
        axes = [reader.pin(Axis(marker, layer=layer or WORKING)) for marker in (x, y)]
        parent = tree.add(
            name if at == len(found) else f"{x} vs {y}", Polygon(axes[0], axes[1], vertices), parent
        )
        rows = rows[in_polygon(cells.values[rows, first], cells.values[rows, second], vertices)]
        hits, taken = cells.weights[rows] @ is_target[rows], cells.weights[rows].sum()
        scores.append((parent[-1], x, y, hits / (taken or 1), hits / total, 2 * hits / (taken + total)))
    tree.scores = pd.DataFrame(scores, columns=["gate", "x", "y", "purity", "yield", "f1"])
    logger.info(
        "find_gates: %d for %r, with %.1f%% purity and %.1f%% yield on %s held-out cells of it",
        len(found),
        name,
        *100 * tree.scores[["purity", "yield"]].iloc[-1],
        f"{total:,.0f}",
    )
    return tree

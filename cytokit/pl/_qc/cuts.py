"""The figure that shows the cuts of quality control on the events of several samples."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from anndata import AnnData
from matplotlib.figure import Figure

from cytokit import tl
from cytokit._core import adapter, log, provenance, schema
from cytokit._core.errors import InputError, require_count
from cytokit._study import cuts
from cytokit._study.probe import probe_rows
from cytokit.methods.gates.logic import Or, shapes
from cytokit.methods.gates.shapes import Gate
from cytokit.pl import _panels, _style
from cytokit.pl._biaxial import biaxial
from cytokit.pl._order import chosen

_KEY = "cleaning"


def cleaning_gates(adata: AnnData, *, order: Sequence[str] | None = None, max_samples: int = 4) -> Figure:
    """Draw the cuts of quality control: a column for each gate, on the events that reached it.

    The first row pools all samples, with each one's outline; if groups of samples have cuts of their own,
    each group has such a row. The rows below show single samples, from the one that lost least to the one
    that lost most. A gate that unites several regions has a column for each. The plots and their percentages
    are of up to 40,000 events of each sample.

    Parameters
    ----------
    adata
        Cells after ``ck.pp.quality_control``, with the marked events still among them.
    order
        The samples to draw below the pooled rows.
    max_samples
        Without ``order``, draw at most this many.

    Returns
    -------
    The figure. Its gates are in ``ck.get.cleaning_gates``, and its counts in ``ck.get.event_filters``.
    """
    require_count("max_samples", max_samples)
    gates, rows = cuts.cleaning_gates(adata), probe_rows(adata)
    if not any(map(shapes, gates.gates.values())):
        raise InputError(
            "Quality control found nothing to cut in these files, so there are no gates to draw."
        )
    facts = provenance.stored(adata, "qc_samples").astype({schema.SAMPLE: str}).set_index(schema.SAMPLE)
    facts = facts[facts.index.isin(list(rows))]
    is_cleaned = "qc_pass" not in adata.obs or (
        adata.obs["qc_pass"].all() and adata.n_obs < facts["n_events"].sum()
    )
    if is_cleaned or (adapter.weights(adata) != 1).any():
        raise InputError("This figure needs the events that were marked too. Draw it before removing any.")
    ranked = (facts["n_kept"] / facts["n_events"]).sort_values(ascending=False, kind="stable").index
    if order is None:
        shown = list(ranked[np.unique(np.linspace(len(ranked) - 1, 0, max_samples).round().astype(int))])
    else:
        shown = chosen(order, ranked, "sample")

    cells = adata[np.concatenate(list(rows.values()))].copy()
    with log.quiet():
        tl.gate(cells, gates, key_added=_KEY)
    groups = cuts.cut_groups(adata)["cut_group"].reindex(ranked).dropna().astype(int)
    pools = {f"Group {number}": list(own.index) for number, own in groups.groupby(groups)}
    lines = [(_pool_title(name, own), own) for name, own in pools.items()]
    lines = lines or [("All samples", list(rows))] * (len(rows) > 1)
    lines += [(f"{name} (group {groups[name]})" if name in groups else name, [name]) for name in shown]
    planes = [{path: _planes(gate) for path, gate in gates.gates_of(own[0]).items()} for _, own in lines]
    slots = [
        (path, at) for path in gates.paths for at in range(max(len(own.get(path, ())) for own in planes))
    ]
    panels = _panels.grid(None, len(lines) * len(slots), "gate", ncols=len(slots), width=2.7, height=2.6)
    for panel, (((title, samples), own), (path, at)) in zip(
        panels, product(zip(lines, planes, strict=True), slots), strict=True
    ):
        if at >= len(own.get(path, ())):
            panel.set_axis_off()
            continue
        x, *y = own[path][at]
        mask = np.asarray(adapter.samples(cells).isin(samples))
        biaxial(cells, x, *y, population=path[:-1] or None, mask_obs=mask, key=_KEY, ax=panel)
        panel.tick_params(labelsize=7)
        _style.title(panel, title, 9)
    return _panels.figure_of(panels[0])


def _pool_title(name: str, samples: list[str]) -> str:
    return f"{name}: {len(samples)} sample{'s' * (len(samples) > 1)}"


def _planes(gate: Gate) -> list[list[str]]:
    """Name the channels of each plot that a gate is drawn on."""
    drawn = shapes(gate) if isinstance(gate, Or) else shapes(gate)[:1]
    return [[str(axis.channel) for axis in shape.axes[:2]] for shape in drawn]

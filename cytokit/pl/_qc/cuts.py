"""The figure that shows the cuts of quality control on the events of several samples."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData
from matplotlib.figure import Figure

from cytokit import tl
from cytokit._core import adapter, log, provenance, schema
from cytokit._core.errors import InputError, require_count
from cytokit._study import cuts
from cytokit._study.probe import probe_rows
from cytokit.methods.gates.logic import shapes
from cytokit.pl import _panels, _style
from cytokit.pl._biaxial import biaxial
from cytokit.pl._order import chosen

_KEY = "cleaning"


def cleaning_gates(adata: AnnData, *, order: Sequence[str] | None = None, max_samples: int = 4) -> Figure:
    """Draw the cuts of quality control: a column for each gate, on the events that reached it.

    The first row pools all samples, with each one's outline. The rows below it show single samples, from
    the one that lost least to the one that lost most. The plots and their percentages are of up to 40,000
    events of each sample.

    Parameters
    ----------
    adata
        Cells after ``ck.pp.quality_control``, with the marked events still among them.
    order
        The samples to draw below the first row.
    max_samples
        Without ``order``, draw at most this many.

    Returns
    -------
    The figure. Its gates are in ``ck.get.cleaning_gates``, and its counts in ``ck.get.event_filters``.
    """
    require_count("max_samples", max_samples)
    gates, rows = cuts.cleaning_gates(adata), probe_rows(adata)
    planes = {path: shapes(gate)[0].axes[:2] for path, gate in gates.gates.items() if shapes(gate)}
    if not planes:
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
    samples = [None, *shown] if len(rows) > 1 else shown

    cells = adata[np.concatenate(list(rows.values()))].copy()
    with log.quiet():
        tl.gate(cells, gates, key_added=_KEY)
    panels = _panels.grid(None, len(samples) * len(planes), "gate", ncols=len(planes), width=2.7, height=2.6)
    slots = [(sample, path) for sample in samples for path in planes]
    for panel, (sample, path) in zip(panels, slots, strict=True):
        x, *y = (str(axis.channel) for axis in planes[path])
        biaxial(cells, x, *y, population=path[:-1] or None, sample=sample, key=_KEY, ax=panel)
        panel.tick_params(labelsize=7)
        _style.title(panel, "All samples" if sample is None else sample, 9)
    return _panels.figure_of(panels[0])

"""Absolute numbers of cells, from counting beads or the volume that was measured."""

import json
from contextlib import suppress

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, provenance, schema
from cytokit._core.adapter import Mask
from cytokit._core.errors import InputError, listing
from cytokit._core.log import logger
from cytokit._study.records import records_by_sample
from cytokit._study.tally import Parent, Tally, tally
from cytokit._study.totals import amounts

#: Fewer beads than this leave a counting error of over 10%.
_FEW_BEADS = 100


def total_cells(
    adata: AnnData,
    *,
    beads: Parent = None,
    beads_added: float | str | None = None,
    volume: float | str | None = None,
    dilution: float | str = 1,
    mask_obs: Mask = None,
    key_added: str = "total_cells",
    copy: bool = False,
) -> AnnData | None:
    """Find how many cells each sample's events stand for, for ``differential_abundance(total_key=)``.

    With beads, an event stands for ``beads_added / beads counted`` cells. Without, it stands for one cell
    in the volume that the instrument measured. Call this before removing any events. Later subsets, masks
    and parents are allowed for by the test.

    Parameters
    ----------
    beads
        The counting beads: a gate, a label in any column, or the name of a boolean column.
    beads_added
        The beads that were put in the tube. This, ``volume`` and ``dilution`` are each a number, or a
        sample column.
    volume
        In microlitres. With beads, it is the volume of sample in the tube; without it the result is cells
        per tube. Without beads, it is the volume that was measured, by default the files' ``$VOL``.
    dilution
        A factor for the result, such as 10 if a tenth of the organ was stained.
    mask_obs
        The events to count as cells, such as ``"qc_pass"``. Beads are counted outside it too. If it leaves
        out the stretches of time that flowCut removed, so do the beads and the measured volume.
    key_added
        The column to write.
    copy
        Return a new AnnData instead of changing this one.

    Returns
    -------
    Sets ``obs["total_cells"]``, with one value a sample: cells per microlitre, or per tube.

    Examples
    --------
    The instrument measured 50 microlitres of a tenfold dilution.

    >>> cells = ck.datasets.example()
    >>> ck.tl.total_cells(cells, volume=50, dilution=10)
    >>> question = {"design": "~ condition", "contrast": ("condition", "disease", "healthy")}
    >>> table = ck.tl.differential_abundance(cells, "label", total_key="total_cells", **question)
    """
    if (beads is None) != (beads_added is None):
        raise InputError("Counting beads need both beads= and beads_added=. For the volume, give neither.")
    adata = adapter.writable(adata, copy, key_added)
    events = tally(adata, None)

    def count(mask: Mask, parent: Parent = None) -> np.ndarray:
        found = tally(adata, None, mask, parent)
        return pd.Series(found.totals, found.samples).reindex(events.samples, fill_value=0).to_numpy()

    cells, steady = count(mask_obs), _steady_flow(adata, mask_obs)
    each = amounts(events, dilution, "dilution")
    if beads is None or beads_added is None:
        measured = _recorded_volumes(events) if volume is None else amounts(events, volume, "volume")
        each /= measured * count(steady) / events.totals
    else:
        counted = count(steady, beads)
        if (counted == 0).any():
            raise InputError(
                f"Sample {listing(events.samples[counted == 0])} has no beads in {beads!r}. "
                "Check that gate, or leave out those samples."
            )
        if (few := counted < _FEW_BEADS).any():
            logger.warning(
                "Sample %s has under %d beads, so its numbers are rough.",
                listing(events.samples[few]),
                _FEW_BEADS,
            )
        each *= (
            amounts(events, beads_added, "beads_added")
            / counted
            / amounts(events, 1 if volume is None else volume, "volume")
        )
        with suppress(InputError):  # the mask may have left no beads
            cells = cells - count(mask_obs, beads)
    adata.obs[key_added] = (cells * each)[events.sample_of]
    unit = "per tube" if beads is not None and volume is None else "per µL"
    options = {"beads": beads, "beads_added": beads_added, "volume": volume, "dilution": dilution}
    known = dict(zip(events.samples, np.column_stack([cells * each, each]), strict=True))
    provenance.record(
        adata,
        f"total_cells:{key_added}",
        f"obs[{key_added!r}], in cells {unit}",
        **options,
        unit=unit,
        total_and_per_event=known,
    )
    return adata if copy else None


def _steady_flow(adata: AnnData, mask_obs: Mask) -> str | None:
    """Name flowCut's column, if the mask has none of the events that it removed."""
    if mask_obs is None or schema.FLOWCUT_PASS not in adata.obs:
        return None
    passed = adata.obs[schema.FLOWCUT_PASS].to_numpy(bool, na_value=True)
    return schema.FLOWCUT_PASS if passed[adapter.mask_rows(adata, mask_obs)].all() else None


def _recorded_volumes(events: Tally) -> np.ndarray:
    """Read ``$VOL``, which is in nanolitres."""
    records = records_by_sample(events.adata)
    files = [records.get(sample, []) for sample in events.samples]
    texts = [[json.loads(file.keywords).get("$VOL", "") for file in own] or [""] for own in files]
    volumes = (
        np.array([np.sum(pd.to_numeric(np.array(own, object), errors="coerce")) for own in texts]) / 1000
    )
    if (unknown := ~(volumes > 0)).any():
        raise InputError(
            f"Sample {listing(events.samples[unknown])} has no $VOL in its file. Give the microlitres "
            "that were measured as volume=, or use counting beads."
        )
    return volumes

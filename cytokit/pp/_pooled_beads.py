"""A mass cytometer's spillover, from single-metal beads that were pooled in one tube."""

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter
from cytokit._core.adapter import Markers
from cytokit._core.errors import InputError, listing
from cytokit._core.log import logger
from cytokit._study.channels import detectors
from cytokit._study.metals import ion_counts, metals, reach
from cytokit._study.probe import spread_of_cells
from cytokit.methods.mass import spillover
from cytokit.methods.mass.codes import MOST_CHANNELS

_PROBE = 50_000
#: Thousands of beads a metal, which fix its medians far better than one day's spill repeats on the next.
_MOST_EVENTS = 250_000


def are_pooled_beads(cells: AnnData) -> bool:
    """Tell mass cytometry controls in one tube, or with several metals in a tube, from a tube a metal."""
    if len(columns := list(metals(cells))) < 2:
        return False
    counts, tubes = ion_counts(cells), adapter.group_rows(adapter.samples(cells)).values()
    found = (spillover.single_metals(spread_of_cells(counts[rows], _PROBE)[:, columns]) for rows in tubes)
    return len(tubes) == 1 or any(len(spillover.stained_channels(tube)) > 2 for tube in found)


def spillover_from_pooled_beads(cells: AnnData, stained: Markers = None) -> pd.DataFrame:
    """Give stained channels x all mass channels. By default the events show which channels are stained."""
    isotopes, counts = metals(cells), ion_counts(cells)
    columns = list(isotopes)
    names = np.array(detectors(cells))[columns]
    if len(counts) > _MOST_EVENTS:
        counts = counts[np.sort(np.random.default_rng(0).choice(len(counts), _MOST_EVENTS, replace=False))]
    counts = counts if len(columns) == cells.n_vars else counts.take(columns, axis=1)
    found = spillover.single_metals(spread_of_cells(counts, _PROBE))
    if stained is None:
        sources = spillover.stained_channels(found)
    else:
        sources = np.flatnonzero(np.isin(columns, adapter.marker_columns(cells, stained)))
    if (share := np.isin(found, sources).mean() if len(found) else 0) < 0.25 or len(sources) < 2:
        raise InputError(
            f"These are not pooled single-metal beads: {share:.0%} of the events carry just one of "
            f"{len(sources)} metals. Give the tube of beads that were each stained with one antibody."
        )
    if len(sources) > MOST_CHANNELS:
        raise InputError(f"At most {MOST_CHANNELS} metals can be pooled, not {len(sources)}. Split the pool.")
    beads = spillover.sort_beads(counts, sources)
    sizes = np.bincount(beads + 1, minlength=len(columns) + 1)[1:]
    if len(few := sources[sizes[sources] < spillover.FEWEST_BEADS]):
        raise InputError(
            f"There are fewer than {spillover.FEWEST_BEADS} clean beads of {listing(names[few])}. "
            "Acquire more events, or name the other channels with detectors=."
        )
    is_stain = adapter.channel_kinds(cells)[columns] == "stain"
    if stained is None and len(absent := np.setdiff1d(np.flatnonzero(is_stain), sources)):
        logger.warning("The pool has no beads of %s, whose spill stays unknown.", listing(names[absent]))
    logger.info("estimate_spillover: %s metals, from %s pooled beads", len(sources), f"{sizes.sum():,}")
    matrix = spillover.bead_spillover(counts, beads, sources, reach(list(isotopes.values())))
    return pd.DataFrame(matrix, names[sources], names)

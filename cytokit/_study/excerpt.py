"""Reading part of a study: some of each sample's events, or some of the channels."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData

from cytokit._core import adapter, schema
from cytokit._core.adapter import Markers
from cytokit._core.errors import InputError, listing
from cytokit._core.log import logger
from cytokit._core.seeds import sample_seed
from cytokit._study.plan import StudyPlan
from cytokit._study.records import stored_records


def draw_events(n_events: int, most: int, seed: int, sample: str) -> np.ndarray:
    """Draw a sample's events at random, in their order. Other samples have no bearing on the draw."""
    rng = np.random.default_rng(sample_seed(seed, sample))
    return np.sort(rng.choice(n_events, min(most, n_events), replace=False, shuffle=False))


def read_capped(plan: StudyPlan, most: int, seed: int) -> AnnData:
    """Read at most so many events of each sample, from all of its files."""
    drawn = {name: draw_events(count, most, seed, name) for name, count in plan.n_events.items()}
    seen, chosen = Counter[str](), []
    for file in plan.files:
        first, seen[file.sample] = seen[file.sample], seen[file.sample] + file.n_events
        start, stop = np.searchsorted(drawn[file.sample], [first, seen[file.sample]])
        chosen.append([drawn[file.sample][start:stop] - first])
    return plan.read_events(chosen, named=True)


def capped_rows(cells: AnnData, most: int, seed: int) -> np.ndarray:
    """Mark the rows that `read_capped` would read."""
    drawn = np.zeros(cells.n_obs, bool)
    for sample, rows in adapter.group_rows(adapter.samples(cells)).items():
        own = np.r_[rows]
        drawn[own[draw_events(len(own), most, seed, sample)]] = True
    return drawn


def channel_columns(cells: AnnData, channels: Markers) -> np.ndarray:
    """Find channels by any of their names, in the order of the file."""
    if channels is not None and len(channels) == 0:
        raise InputError("channels= is empty. Name at least one channel, or leave it out.")
    return np.sort(adapter.marker_columns(cells, channels))


def with_channels(plan: StudyPlan, channels: Markers) -> StudyPlan:
    """Keep the named channels, and those without which they could not be compensated."""
    header = plan.read_events([[]] * len(plan.files), named=False)
    named, detectors, var = channel_columns(header, channels), plan.var[schema.CHANNEL], plan.var.copy()
    linked = _linked_by_spillover(header)
    needed = np.flatnonzero(detectors.isin(linked)) if linked & set(detectors.iloc[named]) else named
    if len(others := np.setdiff1d(needed, named)):
        logger.warning(
            "Also read %s, with the role 'other', because compensation needs them.",
            listing(var.index[others]),
        )
        var.loc[var.index[others], schema.ROLE] = "other"
    kept = np.union1d(named, others).tolist()
    files = tuple(file._replace(columns=tuple(file.columns[at] for at in kept)) for file in plan.files)
    return replace(plan, files=files, var=var.iloc[kept])


def _linked_by_spillover(header: AnnData) -> set[str]:
    """List the detectors that spill or are spilt into, in any file."""
    linked: set[str] = set()
    for record in stored_records(header):
        matrix: pd.DataFrame | None = None
        with suppress(InputError):  # compensating will say what is wrong with it
            matrix = record.spillover()
        if matrix is not None:
            spills = matrix.to_numpy() != np.eye(len(matrix))
            linked.update(matrix.columns[spills.any(axis=0) | spills.any(axis=1)])
    return linked

"""Many small files go through each step together, since Python's own work would outweigh their arithmetic."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cytokit import tl
from cytokit._core import adapter, layers, schema, storage
from cytokit._core.errors import InputError
from cytokit._core.files import file_digest
from cytokit._core.log import collecting
from cytokit._study.plan import StudyPlan
from cytokit.workflow import _sample
from cytokit.workflow._sample import Cleaning, Outcome, Recipe, SampleFiles, SampleSummary, process_sample

_MOST_EVENTS, _MOST_SAMPLES = 200_000, 25


def in_lots(plan: StudyPlan, samples: Iterable[str]) -> list[list[str]]:
    """Deal samples into lots that are about as much work as one large file."""
    lots, total, sizes = list[list[str]](), 0, plan.n_events
    for sample in samples:
        total += sizes[sample]
        if not lots or total > _MOST_EVENTS or len(lots[-1]) == _MOST_SAMPLES:
            lots.append([])
            total = sizes[sample]
        lots[-1].append(sample)
    return lots


def process_lot(folder: Path, name: str, job: tuple[StudyPlan, Recipe]) -> dict[str, Outcome]:
    """Do as `process_sample` for each sample: together, unless one of them needs a word of its own."""
    plan, recipe = job
    jobs = {sample: (plan.select(sample), recipe.of_sample(sample)) for sample in plan.n_events}
    if 1 < len(jobs) == len(plan.files) and recipe.gates is None:
        with suppress(_NotTogether), layers.sharing_x():
            return _together(folder, plan, recipe, jobs)
    return {sample: process_sample(folder, sample, own) for sample, own in jobs.items()}


class _NotTogether(Exception):
    """A sample has a fault, a warning, labels of its own or an earlier result."""


def _together(
    folder: Path, plan: StudyPlan, recipe: Recipe, jobs: dict[str, tuple[StudyPlan, Recipe]]
) -> dict[str, Outcome]:
    outcomes = {}
    try:
        for sample, (own, its_recipe) in jobs.items():
            cleaning, key = its_recipe.keys(own, digests := [file_digest(own.files[0].path)])
            outcomes[sample] = Outcome(digests, key, cleaning)
            if _sample.cleaning_path(folder, cleaning).exists():
                raise _NotTogether
        with collecting() as warnings:
            cells = _sample.clean_cells(plan, recipe.preparation, recipe.quality_control)
            reasons, of_cleaning = _sample.take_reasons(cells), _sample.for_supercells(cells)
            if len(cells.obs.columns) > 1:
                raise _NotTogether
            supercells = tl.supercells(cells, gamma=recipe.gamma, mask_obs=reasons.isna(), rng=recipe.seed)
    except (InputError, OSError) as error:
        raise _NotTogether from error
    events, rows = (adapter.group_rows(adapter.samples(it)) for it in (cells, supercells))
    if warnings or len(rows) < len(jobs):
        raise _NotTogether

    links, uns = cells.obs[schema.SUPERCELL].array.codes, _sample.for_supercells(supercells)
    obs = supercells.obs.drop(columns=schema.SAMPLE)
    for sample, tables in _by_sample(of_cleaning, list(jobs)).items():
        own, at, outcome = reasons[events[sample]], rows[sample], outcomes[sample]
        assert isinstance(at, slice)
        found = Cleaning(own, of_cleaning | tables, [])
        storage.save(found, _sample.cleaning_path(folder, outcome.cleaning), compress=False)
        arrays = {name: supercells.layers[name][at] for name in layers.layer_names(supercells)}
        arrays |= {schema.SUPERCELL: (links[events[sample]] - at.start).clip(-1), "qc_reason": own.codes}
        sizes = obs.iloc[at].reset_index(drop=True)
        summary = SampleSummary(sizes, supercells.var, uns | tables, list(own.categories), [], {})
        SampleFiles(folder, outcome.key).write(arrays, summary)
    return outcomes


def _by_sample(uns: dict[str, Any], samples: list[str]) -> dict[str, dict[str, Any]]:
    """Split the tables that have rows for each sample."""
    parts: dict[str, dict[str, Any]] = {sample: {} for sample in samples}
    for name, table in uns.items():
        if isinstance(table, pd.DataFrame) and schema.SAMPLE in table:
            owners = table[schema.SAMPLE].to_numpy(object)
            for sample, part in parts.items():
                part[name] = table.take(rows := np.flatnonzero(owners == sample)).reset_index(drop=True)
                if name == "qc_markers":
                    part["qc_quantiles"] = uns["qc_quantiles"][rows]
    return parts

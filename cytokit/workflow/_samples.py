"""All the samples of a run: doing those that are not yet done, and joining their supercells."""

import json
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

import numpy as np
import pandas as pd
from anndata import AnnData
from pandas.api.types import union_categoricals

from cytokit import pp
from cytokit._core import adapter, provenance, schema, storage
from cytokit._core.errors import InputError
from cytokit._core.files import replacing
from cytokit._core.log import logger, progress, recall
from cytokit._core.parallel import map_samples
from cytokit._study.makeup import join_exact_slots
from cytokit._study.plan import StudyPlan
from cytokit._study.probe import stretches
from cytokit._study.records import FILES
from cytokit.tl._supercells import supercell_names
from cytokit.workflow._sample import GATE_COUNTS, Outcome, Recipe, SampleFiles
from cytokit.workflow._small_files import in_lots, process_lot

_MEMORY = 2.5e9  # bytes, for all the samples in progress
_COPIES = 7  # what a sample takes for each byte of its events
_PROCESS = 3e8
_MANY_FILES, _SMALL_FILE = 150, 1e7


def process_samples(plan: StudyPlan, recipe: Recipe, folder: Path, client: Any) -> dict[str, Outcome]:
    """Give every sample a result, or do all the others and then name those that cannot have one."""
    # What the sheet says of a whole sample joins later, so that editing it redoes nothing here.
    bare = replace(plan, table=plan.table.drop(columns=plan.samples.columns))
    files = defaultdict(list)
    for file in plan.files:
        files[file.sample].append(file.path)
    stamps, known, outcomes = (
        {sample: _stamp(own) for sample, own in files.items()},
        _known_digests(folder),
        {},
    )
    for sample, stamp in stamps.items():
        if digests := known.get(stamp):
            cleaning, key = recipe.of_sample(sample).keys(bare.select(sample), digests)
            if SampleFiles(folder, key).exist():
                outcomes[sample] = Outcome(digests, key, cleaning, reused=True)

    lots = lots_of(plan, [sample for sample in files if sample not in outcomes])
    work = {lot[0]: (bare.select(lot), recipe.of_sample(*lot)) for lot in lots}
    for done in map_samples(
        partial(process_lot, folder),
        work,
        size=lambda job: sum(job[0].n_events.values()),
        title="Samples",
        unit="sample" if len(lots) == len(files) - len(outcomes) else "group",
        client=client,
        **choose_workers(plan, len(files) - len(outcomes)),
    ).values():
        outcomes |= done
    with replacing(folder / "digests.json") as temporary:
        temporary.write_text(json.dumps({stamps[sample]: one.digests for sample, one in outcomes.items()}))

    problems = plan.unreadable | {sample: one.problem for sample, one in outcomes.items() if one.problem}
    if problems:
        raise unusable_samples(problems, "The work on the others is kept, but there are no new results.")
    if not all(SampleFiles(folder, one.key).exist() for one in outcomes.values()):
        raise InputError(f"The workers' results are not in {folder}. Use a folder that all machines share.")
    n_reused = sum(one.reused for one in outcomes.values())
    logger.info("samples: %s done, %s kept from an earlier run", len(outcomes) - n_reused, n_reused)
    return {sample: outcomes[sample] for sample in files}


def lots_of(plan: StudyPlan, samples: list[str]) -> list[list[str]]:
    """Give the samples that a worker does at a time: one, unless they are many."""
    return in_lots(plan, samples) if len(samples) >= _MANY_FILES else [[sample] for sample in samples]


def choose_workers(plan: StudyPlan, n_samples: int) -> dict[str, Any]:
    """Decide on the kind of workers, and on how many fit in memory."""
    sizes = 4 * len(plan.var) * np.array(list(plan.n_events.values()))
    # On small files Python's own work, which threads cannot share, outweighs the arithmetic.
    separate = n_samples >= _MANY_FILES and np.median(sizes) < _SMALL_FILE
    each = _COPIES * max(1, sizes.max()) + _PROCESS * separate
    return {"prefer": "processes" if separate else "threads", "max_workers": max(1, int(_MEMORY / each))}


def unusable_samples(problems: Mapping[str, str], consequence: str) -> InputError:
    """Build the error that names every sample at fault."""
    lines = [f"- sample {sample!r}: {problem}" for sample, problem in problems.items()]
    remedy = "Replace these files, or leave their samples out with exclude=, and run again."
    return InputError("\n".join(["Some samples cannot be used:", *lines, f"{consequence} {remedy}"]))


def join_samples(sheet: pd.DataFrame, results: Mapping[str, SampleFiles]) -> AnnData:
    """Join the supercells. To spare memory, the layers before the transformed one stay on disk."""
    summaries = [
        storage.load(files.summary) for files in progress(results.values(), "Joining", unit="sample")
    ]
    recall(warning for summary in summaries for warning in summary.warnings)
    counts = [len(summary.obs) for summary in summaries]
    obs = pd.DataFrame(index=supercell_names(dict(zip(results, counts, strict=True)), packed=True))
    obs[schema.SAMPLE] = pd.Categorical(list(results), list(results)).repeat(counts)
    for name, column in sheet.items():
        obs[name] = column.array.repeat(counts)
    for name in dict.fromkeys(name for summary in summaries for name in summary.obs):
        obs[name] = join_column([summary.obs for summary in summaries], name)

    first = summaries[0]
    scale = next(name for name in next(iter(results.values())).layer_names() if name in schema.SCALES)
    values = join_layer(results, scale)
    supercells = AnnData(values, obs, first.var, {schema.UNS: first.uns}, layers={scale: values})
    join_tables(supercells, [summary.uns for summary in summaries])
    join_exact_slots(supercells, [summary.exact for summary in summaries], counts)
    return supercells


def join_tables(supercells: AnnData, parts: list[dict[str, Any]]) -> None:
    """Give joined supercells the tables of files, gates and quality that their parts had."""
    for name in {FILES, GATE_COUNTS} & parts[0].keys():
        table = pd.concat([part[name] for part in parts], ignore_index=True)
        provenance.store(supercells, name, table.rename(index=str))
    pp.store_quality(supercells, parts)


def join_layer(results: Mapping[str, SampleFiles], layer: str) -> np.ndarray:
    """Read one layer of every sample's supercells."""
    parts = [files.array(layer) for files in results.values()]
    values, start = np.empty((sum(map(len, parts)), parts[0].shape[1]), np.float32), 0
    while parts:  # letting go of each part as it is placed, so that the layer is never held twice
        part = parts.pop(0)
        values[start : start + len(part)] = part
        start += len(part)
    return values


def join_column(tables: list[pd.DataFrame], name: str) -> Any:
    """Join one column of the samples' tables; where a table lacks it, it is missing."""
    example = next(table[name] for table in tables if name in table)
    parts = [table[name] if name in table else example[:0].reindex(table.index) for table in tables]
    if example.dtype != "category":
        return pd.concat(parts, ignore_index=True).array
    if len({part.cat.categories.dtype for part in parts}) > 1:  # pandas has two types for text
        parts = [part.cat.rename_categories(part.cat.categories.astype(str)) for part in parts]
    return union_categoricals(parts)


def _stamp(paths: list[Path]) -> str:
    """Describe files by what changes whenever they do, so that unchanged ones need not be read again."""
    states = [(path, path.stat()) for path in paths]
    return "; ".join(
        f"{path} {state.st_size} {state.st_mtime_ns} {state.st_ctime_ns}" for path, state in states
    )


def _known_digests(folder: Path) -> dict[str, list[str]]:
    with suppress(FileNotFoundError, ValueError):
        return json.loads((folder / "digests.json").read_bytes())
    return {}


@dataclass
class ProbeMarks(storage.Storable):
    """Each of the probe's events' supercell within its sample, and why it was removed."""

    supercells: np.ndarray
    reasons: pd.Categorical


def probe_marks(
    probe: AnnData, plan: StudyPlan, results: Mapping[str, SampleFiles], path: Path
) -> ProbeMarks:
    """Look up what became of the probe's events, unless the file has it from an earlier run."""
    if is_zipfile(path):
        return storage.load(path)
    supercells, codes, totals = np.empty(probe.n_obs, np.int32), np.empty(probe.n_obs, np.int8), plan.n_events
    for sample, own in adapter.group_rows(adapter.samples(probe)).items():
        events = np.r_[tuple(stretches(totals[sample], len(totals)))]
        with storage.open_arrays(results[sample].arrays) as arrays:
            supercells[own], codes[own] = arrays[schema.SUPERCELL][events], arrays["qc_reason"][events]
    reasons = storage.load(results[sample].summary).reasons
    marks = ProbeMarks(supercells, pd.Categorical.from_codes(codes, reasons))
    storage.save(marks, path, compress=False)
    return marks
